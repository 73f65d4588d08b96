"""Files and streams when things go wrong, and rendering from several threads."""

import os
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest
from report_support import quick, run, shops

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")
COMMAND = [sys.executable, "-m", "inferreg"]
REPORT = ("report", "shops.csv", "-y", "sales", "--models", "ols", "--sections", "data")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops().to_csv("shops.csv", index=False)
    return tmp_path


STOPPED_ON_CLOSING = """
import signal, tempfile
from inferreg.cli import main

def close(self, *error):
    self.close()
    signal.raise_signal(signal.SIGTERM)

tempfile._TemporaryFileWrapper.__exit__ = close
main()
"""


def test_a_stop_just_as_the_copy_is_complete_removes_it_too(folder):
    (scratch := folder / "scratch").mkdir()
    process = subprocess.run(
        [sys.executable, "-c", STOPPED_ON_CLOSING, "fit", "-", "-y", "sales"],
        input=Path("shops.csv").read_bytes(),
        env=os.environ | {"TMPDIR": str(scratch)},
        check=False,
    )
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_request_to_stop_removes_the_copy_of_the_data(stop, folder):
    (scratch := folder / "scratch").mkdir()
    number = getattr(signal, stop)
    with subprocess.Popen(
        [*COMMAND, "report", "-", "-y", "sales"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(Path("shops.csv").read_bytes())
        process.stdin.close()
        while process.poll() is None and not any(
            p.stat().st_size > 99 for p in scratch.glob("tmp*")
        ):
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_output_keeps_its_permissions(mode):
    for name in ("report.html", "results.json"):
        Path(name).touch()
        Path(name).chmod(mode)
    assert run(*REPORT, "--json", "results.json").exit_code == 0
    for status in map(os.stat, ("report.html", "results.json")):
        assert (status.st_mode & 0o777, status.st_size > 0) == (mode, True)


@pytest.mark.parametrize(
    "flags", [("-o", "/dev/full", "--json", "old"), ("-o", "old", "--json", "/dev/full")]
)
def test_if_one_output_cannot_be_written_neither_is(flags, folder):
    Path("old").write_text("earlier")
    result = run(*REPORT, *flags)
    assert (result.exit_code, Path("old").read_text()) == (2, "earlier")
    assert "No space left" in result.stderr
    assert {path.name for path in folder.iterdir()} == {"shops.csv", "old"}


@pytest.mark.parametrize("earlier", [{}, {"report.html": "earlier"}])
def test_if_the_second_output_cannot_be_put_in_place_the_first_is_undone(
    earlier, folder, monkeypatch
):
    for name, text in earlier.items():
        Path(name).write_text(text)
    usual = Path.replace

    def replace(self, target):
        if target.name == "results.json":
            raise PermissionError(1, "Operation not permitted")
        return usual(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    assert run(*REPORT, "--json", "results.json").exit_code == 2
    assert {p.name: p.read_text() for p in folder.iterdir() if p.name != "shops.csv"} == earlier


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("words", [("fit", "shops.csv", "-y", "sales"), ("--help",)])
def test_a_full_standard_output_gives_a_message_and_exit_2(words, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, env=environment
        )
    assert result.returncode == 2
    assert result.stderr.endswith(b"cannot be written: No space left on device.\n")


def test_threads_render_and_save_alike_and_leave_settings_alone(folder):
    analysis = quick("sales ~ .", shops(), sections="estimates,checks")
    expected = analysis.to_html()

    def work(_):
        analysis.to_json("results.json")
        return analysis.to_html("report.html")

    with matplotlib.rc_context({"font.size": 23, "svg.fonttype": "path"}):
        before = dict(matplotlib.rcParams.copy()), list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            pages = set(pool.map(work, range(8)))
        assert (dict(matplotlib.rcParams.copy()), warnings.filters) == before
    assert pages == {expected} == {Path("report.html").read_text(encoding="utf-8")}
    assert len(list(folder.iterdir())) == 3
