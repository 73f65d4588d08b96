import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report_support import quick, run, section, shops

import inferreg as ir
from inferreg.crosscheck import checks
from inferreg.inference.estimates import Estimates
from inferreg.registry import LOG_PREDICTORS, LOG_RESPONSE, MODELS

pytestmark = pytest.mark.usefixtures("blank_charts")


def disagreements(table):
    return {(r.model, r.quantity) for r in table.itertuples() if r.status == "disagrees"}


def corrupt_table(monkeypatch, column, factor):
    honest = Estimates.table

    def table(self, *args):
        result = honest(self, *args)
        result[column] *= factor
        return result

    monkeypatch.setattr(Estimates, "table", table)


def test_a_corrupted_fit_shows_on_the_first_screen_and_exits_3(monkeypatch, tmp_path):
    corrupt_table(monkeypatch, "estimate", 1 + 1e-6)
    data, page, saved = (tmp_path / name for name in ("shops.csv", "report.html", "results.json"))
    shops().to_csv(data, index=False)
    result = run("report", data, "-y", "sales", "-o", page, "--json", saved, "--sections", "data")
    assert result.exit_code == 3
    assert "disagrees" in section(page.read_text(encoding="utf-8"), "summary")
    table = pd.DataFrame(json.loads(saved.read_text())["checks"])
    assert disagreements(table) == {("mle", "coefficients"), ("ols", "coefficients")}
    assert run("render", saved, "-o", page).exit_code == 3


@pytest.mark.parametrize(
    ("column", "quantity"),
    [("std_error", "standard errors"), ("conf_low", "intervals"), ("p_value", "p-values")],
)
def test_each_quantity_is_checked_on_its_own(monkeypatch, column, quantity):
    corrupt_table(monkeypatch, column, 1 + 1e-6)
    assert disagreements(quick("sales ~ .", shops()).checks) == {
        ("mle", quantity),
        ("ols", quantity),
    }


@pytest.mark.parametrize("model", ["ridge", "lasso", "elastic_net"])
def test_a_corrupted_penalised_fit_fails_its_optimality_conditions(model):
    fit = getattr(ir, model)("sales ~ .", shops(), lam=0.5)
    wrong = replace(fit, beta=fit.beta * 1.001)
    assert {check.status for check in fit.cross_check(0.95)} == {"agrees"}
    assert {check.status for check in wrong.cross_check(0.95)} == {"disagrees"}


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC0"}, {"cov": "HC3", "weights": "w"}, {"cluster": "g"}, {"cluster": ["g", "h"]},
        {"cluster": "g", "cov": "CR2"}, {"cov": "HAC", "lags": 3}, {"standardize": False},
        {"unpenalized": "staff", "weights": "w"}, {"relax": True}, {"intercept": False},
    ],
    ids=str,
)  # fmt: skip
def test_honest_fits_agree(options):
    rng = np.random.default_rng(0)
    data = shops().assign(w=rng.uniform(1, 3, 120), g=np.arange(120) // 4, h=np.arange(120) % 23)
    table = quick("sales ~ staff + area + town", data, models=None, **options).checks
    assert set(table["status"]) == {"agrees"}
    assert set(table["model"]) == set(MODELS) - {"mixed", "gls", LOG_PREDICTORS, LOG_RESPONSE}


@pytest.mark.parametrize("name", ["epoch_seconds", "year_cubic", "sum_column", "perfect_fit"])
def test_hard_designs_raise_no_false_alarm(cases, name):
    assert not disagreements(quick(cases[name]["formula"], cases[name]["path"], models=None).checks)


def test_where_statsmodels_loses_digits_the_rows_decide():
    x = np.linspace(-9, -3, 80)
    data = pd.DataFrame({"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.003, 80)})
    table = quick("y ~ " + " + ".join(f"I(x**{k})" for k in range(1, 12)), data).checks
    assert set(table.query("quantity == 'coefficients'")["status"]) == {"reference_unreliable"}
    assert not disagreements(table)


def test_a_check_on_a_subset_says_so_and_still_tests_all_rows(monkeypatch):
    monkeypatch.setattr(checks, "_MOST_ROWS", 50)
    table = quick("sales ~ .", shops(), models=["ols", "lasso"]).checks
    assert set(table["status"]) == {"agrees"}
    whole = table["quantity"] == "optimality"
    assert set(table["model"][whole]) == {"mle", "ols", "lasso"}
    assert table["detail"][~whole].str.contains("subset of 50 of the 120 rows").all()
