import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import inferreg as ir


def sample(n, p):
    """With a filled column far from zero, and an empty one. No two are alike in any fold."""
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, (n, p)) * (rng.random((n, p)) < 0.3)
    x[:, 0], x[:, -1] = 1e6 + rng.normal(size=n), 0
    return x, x[:, :5] @ [1, 3, -3, 2, 2] + rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("shape", [(150, 20), (60, 900)])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (ir.lasso, {}),
        (ir.lasso, {"unpenalized": [1, 2], "penalty_factor": {3: 0.2}}),
        (ir.elastic_net, {"l1_ratio": 0.5, "standardize": False}),
        (ir.ridge, {"unpenalized": [1]}),
        (ir.group_lasso, {}),
    ],
)
def test_a_sparse_matrix_gives_the_dense_fit(shape, model, options):
    x, y, w = sample(*shape)
    options = options | {"y": y, "weights": w, "folds": 3}
    if model is ir.group_lasso:
        options["groups"] = np.arange(shape[1]) // 4
    ours, dense = model(X=sparse.csc_matrix(x), **options), model(X=x, **options)
    assert ours.optimality < 1e-6
    assert ours.lam == pytest.approx(dense.lam)
    assert_allclose(ours.cv["mse"], dense.cv["mse"], rtol=5e-3)
    assert_allclose(ours.fitted, dense.fitted, rtol=0, atol=1e-5)
    assert_allclose(ours.predict(sparse.coo_array(x[:5])), dense.predict(x[:5]), rtol=0, atol=1e-5)


@pytest.mark.parametrize("shape", [(150, 20), (60, 900)])
def test_a_ridge_fit_can_be_pickled(shape):
    x, y, _ = sample(*shape)
    fit = ir.ridge(X=sparse.csr_array(x), y=y, folds=3)
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.predict(x[:5]), fit.predict(x[:5]))
    assert_allclose(copy.path, fit.path)


def test_without_an_intercept_nothing_is_centred():
    x, y, _ = sample(60, 400)
    options = {"y": y - x[:, 0], "intercept": False, "lam": 0.1}
    ours, dense = (ir.lasso(X=own, **options) for own in (sparse.csr_array(x[:, 1:]), x[:, 1:]))
    assert_allclose(ours.coef, dense.coef, atol=1e-6)


def test_rows_are_dropped_and_clustered_as_for_a_dense_matrix():
    x, y, w = sample(150, 8)
    y[3], w[7] = np.nan, 0
    options = {"y": y, "weights": w, "cluster": np.arange(150) // 3}
    ours, dense = (ir.ols(X=own, **options) for own in (sparse.csr_array(x), x))
    assert ours.n_obs == 148
    assert_allclose(ours.table(), dense.table(), rtol=1e-8)
    assert ours.residuals.index.equals(dense.residuals.index)


def test_intervals_and_comparisons_are_those_of_the_dense_matrix():
    x, y, _ = sample(60, 320)
    options = {"y": y, "lambdas": [1, 0.5, 0.2], "folds": 4}
    fits = [ir.lasso(X=own, **options) for own in (sparse.csr_array(x), x)]
    ours, dense = fits[0].predict_interval(sparse.csr_array(x[:4])), fits[1].predict_interval(x[:4])
    assert_allclose(ours, dense, rtol=0, atol=1e-5)
    table = ir.compare(dict(zip("ab", fits, strict=True))).table()
    assert_allclose(table.loc["a", "rmse"], table.loc["b", "rmse"], rtol=1e-6)


def test_a_large_matrix_is_never_expanded():
    rng, n, p = np.random.default_rng(0), 4_000, 12_000
    x = sparse.csr_array((np.ones(12 * n), (np.arange(12 * n) % n, rng.integers(p, size=12 * n))))
    y = x[:, :30].sum(axis=1) * 3 + rng.normal(size=n)
    options = {"y": y, "lambdas": [0.1, 0.08, 0.06], "folds": 3}
    ir.lasso(X=x[:50], y=y[:50], lam=0.1)  # loads the kernels
    tracemalloc.start()
    fit = ir.lasso(X=x, **options)
    assert_allclose(fit.predict(x), fit.fitted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * p / 10
    with pytest.raises(ir.InferregError, match="dense form"):
        fit.infer()


def test_a_gap_in_a_sparse_matrix_is_located():
    x, y, _ = sample(30, 5)
    x[4, 2] = np.nan
    with pytest.raises(ir.InferregError, match="nan in row 5, column 3"):
        ir.lasso(X=sparse.csr_array(x), y=y)


def test_collinear_dummies_are_solved_exactly_where_descent_stalls():
    rng = np.random.default_rng(0)
    inner = rng.integers(300, size=400)
    x = np.column_stack([np.eye(300)[inner], np.eye(30)[inner // 10], np.eye(200)[inner % 200]])
    y = rng.normal(size=300)[inner] + 0.01 * rng.normal(size=400)
    ours, dense = (ir.lasso(X=own, y=y, lam=1e-5) for own in (sparse.csr_array(x), x))
    assert ours.optimality < 1e-6
    assert_allclose(ours.fitted, dense.fitted, atol=1e-6)
