"""A formula or a column name runs no code, and a formula that is too large is refused early."""

import subprocess
import sys

import pytest

import inferreg as ir
from inferreg.data.formula.expression import Node, evaluate

TOUCH = "__import__('pathlib').Path('ran').touch()"


@pytest.mark.parametrize(
    "call",
    [TOUCH, f"I({TOUCH})", f"{{{TOUCH}}}", f"C(g, {TOUCH})", f"Q({TOUCH})", f"`{TOUCH}`",
     "open('ran', 'w')", "np.save('ran', x)", "x.to_csv('ran')", "I(x.values)", "I(x[0])",
     "I([v for v in x])", "I((lambda: x)())", "I(x if x else z)", "I((v := x))", "log(*x)",
     "log(**x)", "I(f'{x}')", "I(9 ** 9 ** 9 ** 9)", "secret", "log(secret)", "I(x * secret)"],
)  # fmt: skip
def test_only_listed_operations_on_columns_are_allowed(call, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(globals(), "secret", table["z"])
    secret = table["z"]  # noqa: F841
    for formula in (f"y ~ {call}", f"{call} ~ k"):
        with pytest.raises(ir.InferregError):
            ir.ols(formula, table)
    assert not list(tmp_path.iterdir())


def test_names_and_labels_stay_text(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"x` + {TOUCH} + `z"
    frame = table.rename(columns={"x": name}).replace({"g": {"c": f"{{{TOUCH}}}"}})
    fit = ir.ols("y ~ .", frame)
    assert {name, f"g[T.{{{TOUCH}}}]"} <= set(fit.coef.index)
    assert fit.predict(frame).notna().all()
    assert not list(tmp_path.iterdir())


def test_a_saved_tree_can_only_name_listed_operations():
    with pytest.raises(ir.InferregError, match="'eval' is not an operation"):
        evaluate(Node("eval", (Node("number", numbers=(1.0,)),), TOUCH), None)


CAPPED = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import numpy as np, pandas as pd, inferreg as ir

rng = np.random.default_rng(0)
wide = pd.DataFrame(rng.random((100, 81))).add_prefix("x").rename(columns={"x80": "y"})
row = np.arange(300_000)
tall = pd.DataFrame({"y": rng.random(len(row)), "id": row // 3, "a": row % 4001, "b": row % 3001})
tall["name"] = "n" + tall["id"].astype(str)
for formula, data in [
    ("y ~ name", tall),
    ("y ~ C(id)", tall),
    ("y ~ C(a):C(b)", tall),
    ("y ~ C(a) + C(b)", tall),
    ("y ~ (.)^6", wide),
    ("y ~ " + "*".join(wide.columns[:40]), wide),
    ("y ~ " + ":".join(f"bs(x{j}, 50)" for j in range(8)), wide),
    ("y ~ " + "(" * 5000 + "x1" + ")" * 5000, wide),
    ("y ~ I(" + "-" * 5000 + "x1)", wide),
    ("y ~ " + "x1 + " * 300_000 + "x2", wide),
]:
    try:
        ir.ols(formula, data)
    except ir.InferregError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's")
def test_past_the_limits_a_model_is_refused_within_two_gigabytes():
    answers = subprocess.check_output([sys.executable, "-c", CAPPED], text=True).splitlines()
    assert len(answers) == 10
    assert all("limit" in answer or "more than 50 deep" in answer for answer in answers)


def test_a_long_sum_is_within_the_limits(table):
    assert len(ir.ols("y ~ " + "x + z + " * 1500 + "k", table).coef) == 4
