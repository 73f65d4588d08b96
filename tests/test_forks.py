"""Work in other processes gives what it would have given in one."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import inferreg as ir
from inferreg.notes import addressing
from inferreg.parallel import ForkedTask, forked_map

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_the_work_is_done_elsewhere_and_comes_back_in_order():
    found = forked_map(lambda item: (item, os.getpid()), range(5))
    assert [item for item, _ in found] == list(range(5))
    assert [pid == os.getpid() for _, pid in found] == [True, False, True, False, True]


def test_an_error_is_raised_here_and_nothing_is_printed_there(capfd):
    with pytest.raises(ZeroDivisionError):
        ForkedTask(lambda: 1 / 0).result()
    assert capfd.readouterr().err == ""


def test_the_work_of_a_process_that_dies_is_done_again():
    here = os.getpid()
    assert ForkedTask(lambda: "done" if os.getpid() == here else os._exit(9)).result() == "done"


@pytest.mark.parametrize(("n", "p"), [(120, 4), (40, 210)])
def test_the_command_gives_the_bytes_of_one_process(tmp_path, n, p):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
    data["y"] = 2 * data["x0"] + rng.standard_normal(n)
    data.loc[: n // 6, "x1"] = np.nan
    data.to_csv(path := tmp_path / "data.csv", index=False)
    words = ["report", path, "-f", "y ~ .", "--json", "results.json"]
    subprocess.run([sys.executable, "-m", "inferreg", *words], cwd=tmp_path, check=True)
    with addressing("shell"):
        analysis = ir.analyze("y ~ .", path)
    assert (tmp_path / "results.json").read_text(encoding="utf-8") == analysis.to_json()
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == analysis.to_html()
