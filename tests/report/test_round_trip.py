"""Whatever `analyze` accepts survives saving, loading, rendering and predicting."""

import numpy as np
import pandas as pd
import pytest
from report_support import rows_of, shops
from support import codes

import inferreg as ir
from inferreg import registry

pytestmark = pytest.mark.usefixtures("blank_charts")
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


def reloaded(analysis, path):
    analysis.to_json(path)
    loaded = ir.load(path)
    assert loaded.to_json() == analysis.to_json()
    assert loaded.to_html() == analysis.to_html()
    assert loaded.notes == analysis.notes
    return loaded


def refusal(seed, formula, options):
    if formula.endswith("~ 0"):
        return "no terms and no intercept"
    if formula.endswith("~ 1") and options["models"] != "ols":
        return "no term to penalise"
    return "too few rows" if seed in (19, 42, 51) else None  # of nine


@pytest.mark.parametrize("seed", range(60))
def test_a_loaded_analysis_is_the_same_and_predicts_as_each_live_fit(seed, tmp_path):
    formula, data, options = drawn(seed)
    if cause := refusal(seed, formula, options):
        with pytest.raises(ir.InferregError, match=cause):
            ir.analyze(formula, data, **options)
        return
    loaded = reloaded(analysis := ir.analyze(formula, data, **options), tmp_path / "results.json")
    new, options = table(8, seed=1000).assign(w=1), options | {"l1_ratio": 0.5}  # a report's mix
    if seed == 24:  # given lags, a report takes these folds; a lone best subset has no such option
        options["folds"] = ir.forward_folds(2)
    has_mle = seed not in (29, 57)  # these have no more rows than coefficients
    for model in options["models"].split(","):
        if model == "ols" and not has_mle:
            assert "mle_does_not_exist" in codes(loaded)
            continue
        taken = ("weights", "cluster", *registry.MODELS[model].options)
        fit = getattr(ir, model)(formula, data, **{k: options[k] for k in taken if k in options})
        found = loaded.predict(new, model)
        assert found.notna().any()
        pd.testing.assert_series_equal(found, fit.predict(new), rtol=1e-9)
        if model == "ols":
            found = loaded.predict_interval(new, kind="observation")
            expected = analysis.fits["ols"].predict_interval(new, kind="observation")
            pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def test_a_model_without_an_intercept_shows_no_row_for_one(tmp_path):
    analysis = ir.analyze("sales ~ 0 + staff + area", shops(), sections="regularization")
    rows = rows_of(reloaded(analysis, tmp_path / "results.json").to_html(), "side-by-side")
    assert [row[0] for row in rows] == ["staff", "area"]
