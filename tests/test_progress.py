import sys
import threading
from types import SimpleNamespace

import inferreg as ir
from inferreg import progress


def test_a_line_has_the_step_and_the_time_so_far():
    assert progress.Progress("Working", started=3).line(15.2) == "Working: 12 s so far"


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
    assert shown[1].startswith("Starting: ") and shown[-1] == ""


def test_a_pipe_gets_no_progress(capsys):
    with progress.showing_progress(patience=0):
        assert progress.watched.get() is None
    assert capsys.readouterr().err == ""


def test_standard_error_may_be_anything_that_writes(monkeypatch):
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=len))
    assert ir.ols("progression ~ bmi", ir.datasets.diabetes()).n_obs == 442
