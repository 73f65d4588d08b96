"""A caution's remedy can be pasted, and the caution then goes."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from report_support import quick, run
from scipy import signal
from support import message

import inferreg as ir

pytestmark = pytest.mark.usefixtures("blank_charts")
KEYWORD = re.compile(r'\b(formula|cov|lags|intervals)=("[^"]*"|\d+)')
FLAG = re.compile(r"--(formula|cov|lags|intervals) ('[^']*'|\w+)")


def table(response, n=300):
    rng = np.random.default_rng(0)
    x, z, e = rng.normal(size=(3, n))
    columns = {"x": x, "z": z, "k": rng.integers(1, 5, n), "g": np.arange(n) % 8, "e": e}
    columns |= {"x2": x**2, "xz": x * z, "near": x + 1e-3 * z, "id": np.arange(n)}
    columns |= {"drift": signal.lfilter([1], [1, -0.6], e), "who": np.arange(n) % 15}
    return pd.DataFrame(columns).eval(f"y = {response}")


# The caution, the response, the formula and any other options.
CASES = [
    ("nonlinearity", "x + x**2 + e", "y ~ x + z", {}),
    ("nonlinearity", "x + z + x * z + e", "y ~ x + z", {}),
    ("nonlinearity", "exp(0.6 * x + 0.4 * z + 0.2 * e)", "y ~ x + z", {}),
    ("nonlinearity", "x * who / 5 + who + e", "y ~ x + C(who)", {}),
    ("unequal_variance", "x + e * exp(x / 2)", "y ~ x", {"cov": "classical"}),
    ("serial_correlation", "x + drift", "y ~ x", {"cov": "classical", "time": "id"}),
    ("too_few_lags", "drift", "y ~ id", {"lags": 1}),
    ("stored_term", "x + x2 + e", "y ~ x + x2", {}),
    ("stored_term", "x + xz + e", "y ~ x + z + xz", {}),
    ("number_codes", "x + 3 * (k == 2) + e", "y ~ x + k", {}),
    ("number_codes", "x + e", "y ~ x + id", {}),
    ("collinearity", "x + e", "y ~ x + near", {}),
    ("collinearity", "x + e", "y ~ x + near", {"focus": "x"}),
    ("collinearity", "x + e", "y ~ x + near", {"focus": "near"}),
    ("few_clusters", "x + e", "y ~ x", {"cluster": "g", "cov": "CR1"}),
    ("few_effective_clusters", "x + e", "y ~ I(x * (who < 3))", {"cluster": "who", "cov": "CR1"}),
    ("normal_interval_short", "x + e", "y ~ x", {"cluster": "g", "intervals": "normal"}),
]


def cautions(notes):
    return {note["code"]: note["message"] for note in notes if note["severity"] == "caution"}


@pytest.mark.parametrize(("code", "response", "formula", "options"), CASES)
def test_following_a_remedy_clears_its_caution(code, response, formula, options):
    arguments = {"formula": formula, "data": table(response), **options}
    before = quick(**arguments)
    assert code in cautions(map(vars, before.notes))
    name, value = KEYWORD.search(message(before, code)).groups()
    after = quick(**arguments | {name: json.loads(value)})
    assert code not in cautions(map(vars, after.notes))


@pytest.mark.parametrize(("code", "response", "formula", "options"), CASES[::3])
def test_on_the_command_line_too(code, response, formula, options, tmp_path, monkeypatch):
    def report(remedies):
        given = {"formula": formula, "models": "ols", "sections": "data", **options}
        flags = {f"--{name}": value for name, value in given.items()} | remedies
        words = [word for pair in flags.items() for word in pair]
        assert run("report", "t.csv", *words, "--json", "r.json").exit_code == 0
        return cautions(json.loads((tmp_path / "r.json").read_text())["notes"])

    monkeypatch.chdir(tmp_path)
    table(response).to_csv("t.csv", index=False)
    flag, value = shlex.split(FLAG.search(report({})[code])[0])
    assert code not in report({flag: value})


def test_skewed_noise_is_a_caution_only_with_few_rows_and_its_remedy_clears_it():
    skewed = "exp(0.1 * x + 2 * e)"
    said = message(quick("y ~ x", table(skewed, 50)), "non_normality")
    formula = said.split('formula="')[1].split('"')[0]
    assert not message(quick(formula, table(skewed, 50)), "non_normality")
    assert not message(quick("y ~ x", table(skewed)), "non_normality")


def test_an_identifier_is_taken_out_of_the_formula_and_not_subtracted():
    said = message(quick("y ~ x + id + z", table("x + e")), "number_codes")
    assert 'formula="y ~ x + z"' in said


def test_a_curve_that_no_simple_change_removes_gets_no_false_promise():
    said = message(quick("y ~ x", table("exp(2 * x) + 5 * sin(6 * x) + e / 100")), "nonlinearity")
    assert "None of the simple changes" in said


@pytest.mark.parametrize(
    ("formula", "offered"),
    [
        ("y ~ z + copy + x", "y ~ z + x"),
        ("y~z+copy", "y~z"),
        ("y ~ z + copy + I(x + copy + k)", "y ~ z + I(x + copy + k)"),
        ("y ~ z * (x + copy + k)", "y ~ z * (x + copy + k) - copy"),
        ("y ~ z + copy + copy:x", "y ~ z + copy + copy:x - copy"),
    ],
)
def test_dropping_a_redundant_column_leaves_the_other_terms_alone(formula, offered):
    data = table("x + e").eval("copy = z")
    fit = ir.ols(formula, data)
    assert f'formula="{offered}"' in message(fit, "aliased")
    assert np.asarray(ir.ols(offered, data).predict(data)) == pytest.approx(fit.predict(data))
