"""Multiplying the response by a power of two multiplies every result by it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import inferreg as ir

DATA = ir.datasets.diabetes().head(150)
FORMULA = "progression ~ ."
every_scale = pytest.mark.parametrize("k", [2.0**-455, 2.0**-270, 2.0**70, 2.0**270, 2.0**455])


def scaled(k):
    return DATA.assign(progression=DATA["progression"] * k)


@every_scale
@pytest.mark.parametrize(
    ("model", "folds"),
    [("lasso", 10), ("ridge", 10), ("ridge", "loo"), ("elastic_net", 10), ("best_subset", 10)],
)
def test_the_one_standard_error_rule(model, folds, k):
    plain, fit = (
        getattr(ir, model)(FORMULA, d, folds=folds, rule="1se") for d in (DATA, scaled(k))
    )
    assert plain.selected
    assert_allclose(fit.coef / k, plain.coef, 1e-7)


@every_scale
def test_the_comparison(k):
    plain, found = (ir.compare(FORMULA, d, models="ols,lasso") for d in (DATA, scaled(k)))
    assert_allclose(found.table() / k, plain.table(), 1e-7)
    assert found.tied == plain.tied


@every_scale
def test_scaled_conformal_intervals(k):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 300)
    y = x * rng.normal(1, 0.5, 300)
    plain, found = (
        ir.ols(X=x, y=y * m).predict_interval(x, kind="conformal_scaled") for m in (1, k)
    )
    assert np.ptp(plain["high"] - plain["low"]) > 5
    assert_allclose(found / k, plain, 1e-7)
