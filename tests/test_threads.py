"""Calls that overlap leave the process's settings as the user had them."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from inferreg.parallel import warnings_ignored

OVERLAPPING = """
import threading, warnings
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info

import inferreg as ir
from inferreg.analysis import recording

data, measure = ir.datasets.diabetes(), recording.column_deviations
arrived, released = ({width: threading.Event() for width in (1, 2)} for _ in range(2))

def settings():
    return [pool["num_threads"] for pool in threadpool_info()], list(warnings.filters)

def analyze(formula):
    return ir.analyze(formula, data, models="ols", sections="data")

def held_up(pieces):
    arrived[pieces.design.width].set()
    assert released[pieces.design.width].wait(120)
    return measure(pieces)

analyze("progression ~ bmi")  # imports add filters of their own
recording.column_deviations, before, calls = held_up, settings(), {}
with ThreadPoolExecutor(2) as pool:
    for width, formula in {1: "progression ~ bmi", 2: "progression ~ bmi + bp"}.items():
        calls[width] = pool.submit(analyze, formula)
        assert arrived[width].wait(120)
    meanwhile = settings()
    for width, call in calls.items():
        released[width].set()
        call.result()
assert meanwhile != before
assert settings() == before, (settings(), before)
"""


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="BLAS would have one thread anyway")
def test_the_analysis_that_starts_first_may_end_first():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", OVERLAPPING], env=environment, check=True)


def test_warnings_are_ignored_on_one_thread_alone_and_anothers_filter_stays():
    def users_thread():
        warnings.filterwarnings("error", "the user's own")
        warnings.warn("not ours to hide", stacklevel=1)

    with pytest.warns(UserWarning) as seen:
        before = list(warnings.filters)
        with warnings_ignored(), ThreadPoolExecutor(1) as pool:
            warnings.warn("ours", stacklevel=1)
            pool.submit(users_thread).result()
        assert warnings.filters[0][1].pattern == "the user's own"
        assert warnings.filters[1:] == before
    assert [str(warning.message) for warning in seen] == ["not ours to hide"]
