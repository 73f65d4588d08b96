import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solver_support import FLAWS, awkward, violation
from support import codes

import inferreg as ir

seeds = st.integers(0, 2**32)
correlations = st.sampled_from([0, 0.5, 0.95, 0.9999])
mixes = st.sampled_from([1, 1, 0.999, 0.5, 0.05])


def assert_optimal(fit, x, y, **options):
    assert violation(fit, x, y, **options) <= 1e-6
    assert fit.optimality <= 1e-6
    assert "not_optimal" not in codes(fit)


@pytest.mark.parametrize("flaw", FLAWS)
@settings(max_examples=15)
@given(seeds, st.integers(6, 120), st.integers(5, 60), correlations, mixes)
def test_the_whole_path_is_optimal(flaw, seed, n, p, rho, l1_ratio):
    x, y = awkward(seed, n, p, rho, flaw)
    assert_optimal(ir.elastic_net(X=x, y=y, l1_ratio=l1_ratio, folds=3), x, y)


@pytest.mark.parametrize("flaw", FLAWS)
@settings(max_examples=4)
@given(seeds, st.integers(6, 50), st.sampled_from([300, 900, 2000]), correlations, mixes)
def test_the_whole_path_is_optimal_on_wide_data(flaw, seed, n, p, rho, l1_ratio):
    x, y = awkward(seed, n, p, rho, flaw)
    assert_optimal(ir.elastic_net(X=x, y=y, l1_ratio=l1_ratio, folds=2), x, y)


@settings(max_examples=60)
@given(
    seeds,
    st.sampled_from([8, 40, 1000]),
    st.sampled_from([flaw for flaw in FLAWS if flaw != "scales"]),
    st.sampled_from([1, 0.5]),
    st.fixed_dictionaries({"standardize": st.booleans(), "intercept": st.booleans()}),
    st.sampled_from([(), (0,), (1, 2, 3)]),
)
def test_it_is_optimal_with_weights_and_every_option(seed, p, flaw, l1_ratio, options, free):
    x, y = awkward(seed, 30, p, 0.8, flaw)
    w = np.random.default_rng(seed).uniform(0.1, 5, len(y))
    fit = ir.elastic_net(
        X=x, y=y, weights=w, l1_ratio=l1_ratio, lam=0.01, unpenalized=free, **options
    )
    assert_optimal(fit, x, y, w=w, free=free, **options)


@pytest.mark.parametrize("p", [30, 1200])
@pytest.mark.parametrize("flaw", ["none", "duplicate", "ties"])
def test_a_small_lambda_far_from_the_others_is_solved(p, flaw):
    x, y = awkward(1, 40, p, 0.9, flaw)
    assert_optimal(ir.lasso(X=x, y=y, lambdas=[50, 1e-5], folds=2), x, y)


@pytest.mark.parametrize("p", [30, 1200])
def test_a_lambda_lost_in_rounding_carries_a_caution(p):
    x, y = awkward(2, 40, p, 0.9, "none")
    fit = ir.lasso(X=x, y=y, lam=1e-17)
    assert violation(fit, x, y) > 1e-6
    assert "not_optimal" in codes(fit)


@pytest.mark.parametrize("p", [10, 1200])
def test_the_path_starts_where_the_first_column_enters(p):
    x, y = awkward(3, 40, p, 0.5, "none")
    path = ir.lasso(X=x, y=y, folds=2).path
    top = np.abs((y - y.mean()) @ (x / x.std(axis=0))).max() / len(y)
    assert path.index[0] == pytest.approx(top, rel=1e-12)
    assert not path.iloc[0, 1:].any() and path.iloc[1, 1:].any()


@pytest.mark.parametrize(("p", "l1_ratio"), [(12, 1), (80, 1), (1200, 1), (1200, 0.5), (400, 0)])
def test_held_out_error_is_that_of_separate_fits_to_each_training_set(p, l1_ratio):
    x, y = awkward(4, 45, p, 0.5, "constant")
    folds, lambdas = np.arange(45) % 4, np.geomspace(2, 0.02, 30)
    w = np.random.default_rng(0).uniform(0.5, 2, 45)
    options = {"l1_ratio": l1_ratio, "lambdas": lambdas}
    losses = np.zeros(len(lambdas))
    for fold in range(4):
        out = folds == fold
        part = ir.elastic_net(X=x[~out], y=y[~out], weights=w[~out], lam=lambdas[-1], **options)
        assert violation(part, x[~out], y[~out], w[~out]) <= 1e-6
        path = part.path.to_numpy()
        losses += (path[:, :1] + path[:, 1:] @ x[out].T - y[out]) ** 2 @ w[out]
    fit = ir.elastic_net(X=x, y=y, weights=w, folds=folds, **options)
    np.testing.assert_allclose(fit.cv["mse"], losses / w.sum(), rtol=1e-9)


def test_the_grid_goes_on_when_its_last_lambda_is_best():
    x, y = awkward(5, 40, 1000, 0.3, "exact_response")
    fit = ir.lasso(X=x, y=y, folds=5)
    assert fit.lam < 0.01 * fit.path.index[0]
    again = ir.lasso(X=x, y=y, folds=5, lambdas=fit.path.index)
    np.testing.assert_allclose(fit.cv["mse"], again.cv["mse"], rtol=1e-6)
    assert_optimal(fit, x, y)


@pytest.mark.parametrize("flaw", ["none", "duplicate", "dummies", "all_duplicates"])
@pytest.mark.parametrize(("n", "l1_ratio"), [(400, 0.5), (150, 0.05), (400, 0.999)])
def test_an_elastic_net_of_many_columns_is_optimal_from_an_earlier_factor(flaw, n, l1_ratio):
    x, y = awkward(0, n, 240, 0.9, flaw)
    fit = ir.elastic_net(X=x, y=y, l1_ratio=l1_ratio, folds=2)
    assert np.count_nonzero(fit.path.iloc[-1]) > 100
    assert_optimal(fit, x, y)
