import mpmath
import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from solver_support import awkward

import inferreg as ir

LAMBDAS = np.array([30, 1, 0.03, 1e-4])


def augmented(z, y, k, w, free=(), intercept=True):
    """Ridge as least squares with a made-up row for each penalised column; intercept first."""
    penalty = np.sqrt(k) * np.diag(np.r_[0, ~np.isin(np.arange(z.shape[1]), free)])
    rows = np.column_stack([np.full(len(y), float(intercept)), z]) * np.sqrt(w)[:, None]
    return np.linalg.lstsq(np.vstack([rows, penalty]), np.r_[y * np.sqrt(w), 0 * penalty[0]])[0]


def deviations(x, w):
    spread = np.sqrt(np.average((x - np.average(x, 0, w)) ** 2, 0, w))
    return np.where(np.ptp(x, axis=0) > 0, spread, 1)


@pytest.mark.parametrize("p", [8, 60, 260])
@pytest.mark.parametrize("flaw", ["none", "duplicate", "constant", "dummies"])
def test_the_primal_and_dual_forms_solve_the_augmented_problem(p, flaw):
    x, y = awkward(0, 30, p, 0.9, flaw)
    w = np.random.default_rng(1).uniform(0.2, 3, 30)
    scale = deviations(x, w)
    path = ir.ridge(X=x, y=y, weights=w, lambdas=LAMBDAS, folds=2).path
    for lam, coef in zip(LAMBDAS, path.to_numpy(), strict=True):
        expected = augmented(x / scale, y, w.sum() * lam, w) / np.r_[1, scale]
        np.testing.assert_allclose(coef, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("p", [8, 260])
def test_effective_df_is_the_trace_of_the_smoother(p):
    x, y = awkward(0, 30, p, 0.9, "duplicate")
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    smoother = z @ np.linalg.solve(z.T @ z + 30 * 0.2 * np.eye(p), z.T)
    assert ir.ridge(X=x, y=y, lam=0.2).effective_df == pytest.approx(1 + smoother.trace(), 1e-10)


@pytest.mark.parametrize("p", [6, 25, 260])
@pytest.mark.parametrize(("free", "intercept"), [((), True), ((0, 3), True), ((), False)])
def test_leave_one_out_equals_a_refit_without_each_row(p, free, intercept):
    n, lambdas = 12, LAMBDAS[[0, 3]]
    x, y = awkward(2, n, p, 0.7, "duplicate")
    w = np.random.default_rng(3).uniform(0.2, 3, n)
    z, expected = x / deviations(x, w), []
    for lam in lambdas:
        coefs = np.array(
            [
                augmented(z, y, w.sum() * lam, w * (np.arange(n) != i), free, intercept)
                for i in range(n)
            ]
        )
        expected.append(np.average((y - coefs[:, 0] - (z * coefs[:, 1:]).sum(axis=1)) ** 2, 0, w))
    fit = ir.ridge(
        X=x, y=y, weights=w, lambdas=lambdas, folds="loo", unpenalized=free, intercept=intercept
    )
    np.testing.assert_allclose(fit.cv["mse"], expected, rtol=1e-7)


def test_leave_one_out_over_many_blocks_matches_scikit_learn():
    x, y = awkward(4, 60_000, 40, 0.9, "none")
    peer = RidgeCV(len(y) * LAMBDAS, store_cv_results=True).fit(x / x.std(axis=0), y)
    cv = ir.ridge(X=x, y=y, lambdas=LAMBDAS, folds="loo").cv
    np.testing.assert_allclose(cv["mse"], peer.cv_results_.mean(axis=0), rtol=1e-9)
    errors = peer.cv_results_.std(axis=0, ddof=1) / np.sqrt(len(y))
    np.testing.assert_allclose(cv["std_error"], errors, rtol=1e-8)


@pytest.mark.parametrize("p", [25, 260])
def test_leave_one_out_keeps_its_digits_as_a_wide_fit_nears_interpolation(p):
    x, y = awkward(5, 12, p, 0.5, "none")
    z, errors = x / x.std(axis=0), []
    for i in range(12):
        rest = np.arange(12) != i
        centre, mean = z[rest].mean(axis=0), y[rest].mean()
        slopes = np.linalg.lstsq(z[rest] - centre, y[rest] - mean, rcond=1e-10)[0]
        errors.append(y[i] - mean - (z[i] - centre) @ slopes)
    cv = ir.ridge(X=x, y=y, lambdas=[1e-12, 1e-15, 0], folds="loo").cv
    np.testing.assert_allclose(cv["mse"], np.mean(np.square(errors)), rtol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(40, 6), (10, 16), (10, 260)])
def test_unstandardised_columns_of_very_unlike_size_keep_their_digits(n, p):
    x, y = awkward(6, n, p, 0.5, "none")
    x[:, :3] *= [1e-4, 1e9, 1e4]
    with mpmath.workdps(60):
        z, centred = mpmath.matrix(x - x.mean(axis=0)), mpmath.matrix(y - y.mean())
        expected = z.T * mpmath.lu_solve(z * z.T + n * 0.1 * mpmath.eye(n), centred)
    fit = ir.ridge(X=x, y=y, lam=0.1, standardize=False)
    np.testing.assert_allclose(fit.coef.iloc[1:], list(map(float, expected)), rtol=1e-6)


def exact_ridge(x, y, lam, free=(), scale_rows=None):
    """Intercept first, from the normal equations of the float64 data in 100-digit arithmetic."""
    z = mpmath.matrix(np.column_stack([np.ones(len(y)), x]))
    gram, scaled = z.T * z, x if scale_rows is None else scale_rows
    for j in set(range(x.shape[1])) - set(free):
        gram[j + 1, j + 1] += len(scaled) * mpmath.mpf(lam) * scaled[:, j].var()
    return mpmath.lu_solve(gram, z.T * mpmath.matrix(y))


def exact_losses(x, y, coef):
    errors = mpmath.matrix(np.column_stack([np.ones(len(y)), x])) * coef - mpmath.matrix(y)
    return float(mpmath.norm(errors) ** 2)


def collinear(name):
    rng = np.random.default_rng(0)
    if name == "years":
        t = np.arange(1990.0, 2020)
        return t[:, None] ** [1, 2, 3], (t - 2004) ** 3 / 100 + rng.standard_normal(30)
    if name == "powers":  # as NIST's Filip
        t = np.linspace(-9, -3, 30)
        return t[:, None] ** np.arange(1, 11), np.sin(3 * t) + rng.normal(0, 0.003, 30)
    x, y = awkward(0, 30, 5, 0.5, "none")
    return np.column_stack([x, x[:, 0].astype(np.float32)]), y


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("name", ["years", "powers", "rounded copy"])
@mpmath.workdps(100)
def test_ill_conditioned_columns_keep_their_digits(name, free):
    (x, y), folds = collinear(name), np.arange(30) % 3
    lambdas = [1e-3, 1e-9, 1e-13, 1e-20]
    fit = ir.ridge(X=x, y=y, lambdas=lambdas, folds=folds, unpenalized=free)
    for lam, coef, mse in zip(lambdas, fit.path.to_numpy(), fit.cv["mse"], strict=True):
        expected = np.array(exact_ridge(x, y, lam, free), dtype=float).ravel()
        scale = np.r_[1, x.std(axis=0)]
        assert np.abs((coef - expected) * scale).max() <= 1e-8 * np.abs(expected * scale).max()
        losses = (
            exact_losses(x[out], y[out], exact_ridge(x[~out], y[~out], lam, free))
            for out in folds == np.arange(3)[:, None]
        )
        assert mse == pytest.approx(sum(losses) / 30, rel=1e-6)
    rss = exact_losses(x, y, exact_ridge(x, y, fit.lam, free))
    assert fit.log_likelihood == pytest.approx(-15 * (np.log(2 * np.pi * rss / 30) + 1), abs=1e-5)


@mpmath.workdps(100)
def test_leave_one_out_keeps_its_digits_on_ill_conditioned_columns():
    x, y = collinear("years")
    losses = (
        exact_losses(x[out], y[out], exact_ridge(x[~out], y[~out], 1e-13, scale_rows=x))
        for out in np.eye(30, dtype=bool)
    )
    cv = ir.ridge(X=x, y=y, lambdas=[1e-13], folds="loo").cv
    assert cv["mse"][0] == pytest.approx(sum(losses) / 30, rel=1e-8)


@mpmath.workdps(60)
def test_smooth_wide_data_keeps_its_digits():
    rng = np.random.default_rng(0)
    x = np.exp(-((np.linspace(0, 1, 260) - rng.random((12, 1))) ** 2))
    y, z = rng.standard_normal(12), (x - x.mean(axis=0)) / x.std(axis=0)
    exact = mpmath.matrix(z)
    dual = mpmath.lu_solve(exact * exact.T + 12e-12 * mpmath.eye(12), mpmath.matrix(y - y.mean()))
    expected = np.array(exact.T * dual, dtype=float).ravel()
    slopes = ir.ridge(X=x, y=y, lam=1e-12).coef.iloc[1:] * x.std(axis=0)
    np.testing.assert_allclose(slopes, expected, atol=1e-7 * np.abs(expected).max())
