import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalized_support import least_squares, plain_fit, predicted, sample
from scipy import stats

import inferreg as ir

NOISES = {
    "gaussian": lambda rng, x: rng.standard_normal(len(x)),
    "skewed": lambda rng, x: rng.exponential(size=len(x)) - 1,
    "unequal": lambda rng, x: rng.standard_normal(len(x)) * (0.2 + np.abs(x[:, 1])),
}


def draw(rng, n, noise):
    x = rng.standard_normal((n, 5))
    return x, x[:, :3] @ [2, 1, -1] + NOISES[noise](rng, x)


def inside(table, y):
    return ((table["low"] <= y) & (y <= table["high"])).to_numpy()


@pytest.mark.parametrize("model", ["ols", "lasso"])
def test_intervals_are_those_of_cv_plus(model):
    x, y = sample(n=65)
    new, x, y = x[60:], x[:60], y[:60]
    w, new_w, lows, highs = np.linspace(1, 3, 60), np.arange(1.0, 6), [], []
    fit = ir.ols(X=x, y=y, weights=w) if model == "ols" else ir.lasso(X=x, y=y, weights=w, lam=0.2)
    labels = fit.held_out.split
    for i in range(60):
        kept = labels != labels[i]
        coef = least_squares(x[kept], y[kept], w=w[kept])
        if model == "lasso":
            coef = plain_fit(x[kept], y[kept], 0.2, 1, w[kept])
        reach = abs(y[i] - predicted(coef, x[i])) * np.sqrt(w[i] / new_w)
        lows.append(predicted(coef, new) - reach)
        highs.append(predicted(coef, new) + reach)
    table = fit.predict_interval(new, 0.9, "conformal", weights=new_w)
    assert_allclose(table["low"], np.sort(lows, axis=0)[math.floor(0.1 * 61) - 1], rtol=1e-8)
    assert_allclose(table["high"], np.sort(highs, axis=0)[math.ceil(0.9 * 61) - 1], rtol=1e-8)


@pytest.mark.parametrize("noise", NOISES)
def test_coverage_holds_under_any_noise_at_little_cost_in_width(noise):
    rng, results = np.random.default_rng(0), {"conformal": [], "conformal_scaled": []}
    for _ in range(15):
        (x, y), (new, new_y) = draw(rng, 200, noise), draw(rng, 500, noise)
        fit = ir.lasso(X=x, y=y, folds=5)
        for kind, rows in results.items():
            table = fit.predict_interval(new, 0.9, kind)
            rows.append((inside(table, new_y).mean(), (table["high"] - table["low"]).mean()))
    for rows in results.values():
        coverage, width = np.mean(rows, axis=0)
        assert 0.88 <= coverage <= 0.93
        assert width <= 1.2 * 2 * 1.645


@pytest.mark.parametrize("n", [1_000, 12_000])
def test_scaled_intervals_cover_the_noisiest_rows_too(n):
    rng = np.random.default_rng(0)
    (x, y), (new, new_y) = draw(rng, n, "unequal"), draw(rng, 5_000, "unequal")
    fit, noisiest = ir.ols(X=x, y=y), np.abs(new[:, 1]) > 1.28
    plain, scaled = (
        inside(fit.predict_interval(new, 0.9, kind), new_y)
        for kind in ("conformal", "conformal_scaled")
    )
    assert_allclose([plain.mean(), scaled.mean()], 0.9, atol=0.02)
    assert plain[noisiest].mean() < 0.75
    assert scaled[noisiest].mean() > 0.86


def test_large_data_gets_one_split_whose_coverage_varies_little():
    rng = np.random.default_rng(0)
    for _ in range(8):
        x, y = draw(rng, 10_001, "gaussian")
        table = ir.ols(X=x, y=y).predict_interval(x[:50], 0.8, "conformal")
        reach = (table["high"] - table["low"]) / 2
        assert np.ptp(reach) < 1e-12
        assert 2 * stats.norm.cdf(reach[0]) - 1 == pytest.approx(0.8, abs=0.02)


def test_many_folds_on_large_data_leave_scores_enough():
    x, y = draw(np.random.default_rng(0), 10_500, "gaussian")
    table = ir.ridge(X=x, y=y, lam=1e-4, folds=120).predict_interval(x[:5], 0.99)
    assert_allclose(table["high"] - table["low"], 2 * 2.576, rtol=0.1)


def test_too_few_rows_give_an_infinite_interval():
    x, y = sample(n=15)
    with pytest.warns(ir.InferregWarning, match="too few rows"):
        table = ir.ridge(X=x, y=y).predict_interval(x[:2])
    assert np.isinf(table[["low", "high"]]).all(axis=None)


@pytest.mark.parametrize(
    "options", [{"cluster": np.arange(60) // 5}, {"folds": ir.forward_folds(3)}]
)
def test_dependent_rows_void_the_guarantee(options):
    x, y = sample()
    with pytest.warns(ir.InferregWarning, match="guarantee"):
        ir.lasso(X=x, y=y, **options).predict_interval(x[:2])
