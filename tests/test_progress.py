import sys
import threading
from types import SimpleNamespace

import pytest

import inferreg as ir
from inferreg import progress


@pytest.fixture
def watched(monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: 0))
    token = progress.watched.set(progress.Progress("Working"))
    yield progress.watched.get()
    progress.watched.reset(token)


def test_the_estimate_follows_weights_and_inner_loops(watched):
    lines = []
    for _ in progress.tracked("ab", [1, 3], is_whole=True):
        lines += [watched.line(12) for _ in progress.counted("xy")]
    # An eighth, a quarter and five eighths were done in 12 seconds.
    assert lines == ["Working", *(f"Working: about {left} s left" for left in (85, 35, 8))]
    assert watched.line(12) == "Working"


def test_a_loop_of_unknown_sequel_speaks_only_for_itself(watched):
    lines = [watched.line(600) for _ in progress.counted("ab")]
    assert lines[1] == "Working: about 10 min left in this pass"


def test_a_notebook_gets_a_line_that_is_erased(monkeypatch):
    shown, has_line = [], threading.Event()

    class Handle:
        def update(self, content, raw):
            shown.append(content["text/plain"])
            if shown[-1]:
                has_line.set()

        display = update

    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(DisplayHandle=Handle))
    with progress.showing_progress(patience=600):
        pass
    assert shown == []
    with progress.showing_progress(patience=0):
        assert has_line.wait(60)
        ir.lasso("progression ~ .", ir.datasets.diabetes())
        assert progress.watched.get().step == "Fitting lasso"
    assert (shown[1], shown[-1]) == ("Starting", "")


def test_a_pipe_gets_no_progress(capsys):
    with progress.showing_progress(patience=0):
        assert progress.watched.get() is None
    assert capsys.readouterr().err == ""


def test_standard_error_may_be_anything_that_writes(monkeypatch):
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=len))
    assert ir.ols("progression ~ bmi", ir.datasets.diabetes()).n_obs == 442
