"""Whatever `analyze` accepts survives saving, loading, rendering and predicting."""

import numpy as np
import pandas as pd
import pytest
from report_support import shops

import inferreg as ir

TERMS = [
    "staff", "area", "town", "C(staff)", "log(area)", "scale(area)", "poly(area, 2)", "bs(area, 4)",
    "ns(area, 3)", "cr(area, 4)", "town:area", "town*staff", "I(2 * staff)", "I(area > 90)", "one",
    "opened", "C(shop)",
]  # fmt: skip
ERRORS = [
    {}, {}, {"cov": "HC3"}, {"cov": "HC1", "weights": "w"}, {"weights": "w"}, {"lags": 2},
    {"cluster": "firm"}, {"cluster": "firm", "cov": "CR2"}, {"cluster": ["firm", "staff"]},
]  # fmt: skip
MODELS = [
    {"models": "ols"}, {"models": "ols", "solver": "gd"}, {"models": "ols,lasso", "lam": 0.3},
    {"models": "ridge", "lambdas": [1, 0.1, 0]}, {"models": "ols,best_subset", "max_size": 2},
    {"models": "ols,elastic_net", "relax": True, "lambdas": [1, 0.1]},
    {"models": "ols,ridge", "standardize": False, "folds": 2},
    {"models": "lasso,ridge", "folds": ir.forward_folds(2), "rule": "1se"},
]  # fmt: skip
SECTIONS = ["estimates", "checks", "regularization", "selection", "predictions", "audit"]


def table(n, seed):
    rng = np.random.default_rng(seed)
    data = shops(n, seed).assign(
        w=rng.integers(0, 6, n),
        firm=np.arange(n) % 7,
        shop=np.arange(n) // 2,
        one=1,
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
    )
    data.loc[3, "area"] = np.nan
    return data


def drawn(seed):
    rng = np.random.default_rng(seed)

    def one_of(items):
        return items[rng.integers(len(items))]

    left = one_of(["sales", "sales", "log(sales)", "I(3 * staff + 1)"])
    terms = [one_of(["0", "1"]), *rng.choice(TERMS, rng.integers(0, 4), replace=False)]
    sections = ["data", "sensitivity", "crosscheck", "methods", one_of(SECTIONS)]
    options = {**one_of(ERRORS), **one_of(MODELS), "sections": sections, "repeats": 2}
    return f"{left} ~ {' + '.join(terms)}", table(one_of([9, 16, 50]), seed), options


def assert_survives(analysis, path):
    analysis.to_json(path)
    loaded, new = ir.load(path), table(8, seed=1000).assign(w=1)
    assert loaded.to_json() == analysis.to_json()
    assert loaded.to_html() == analysis.to_html()
    assert loaded.notes == analysis.notes
    pd.testing.assert_series_equal(loaded.predict(new), analysis.predict(new))
    return loaded, new


@pytest.mark.parametrize("batch", range(4))
def test_any_analysis_survives(batch, tmp_path):
    accepted = 0
    for seed in range(15 * batch, 15 * batch + 15):
        formula, data, options = drawn(seed)
        try:
            analysis = ir.analyze(formula, data, **options)
        except ir.InferregError:
            continue
        accepted += 1
        loaded, new = assert_survives(analysis, tmp_path / "results.json")
        if "mle" in set(analysis.checks["model"]):
            same = {k: options[k] for k in ("cov", "weights", "lags", "cluster") if k in options}
            fit = ir.ols(formula, data, solver=options.get("solver", "direct"), **same)
            found = loaded.predict_interval(new, model="ols")
            pd.testing.assert_frame_equal(found, fit.predict_interval(new), rtol=1e-9)
    assert accepted >= 8


def test_a_model_without_an_intercept_shows_no_row_for_one(tmp_path):
    analysis = ir.analyze("sales ~ 0 + staff + area", shops(), sections="regularization")
    assert "Intercept" not in assert_survives(analysis, tmp_path / "results.json")[0].to_html()
