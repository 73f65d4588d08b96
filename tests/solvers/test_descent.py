import numpy as np
import pytest
from solver_support import awkward
from support import codes, message

import inferreg as ir
from inferreg.solvers import gradient

SOLVERS = pytest.mark.parametrize("solver", ["gd", "sgd"])


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(gradient, "_MOST_STEPS", 5000)


def least_squares(x, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), x]), y)[0]


@SOLVERS
def test_descent_reaches_least_squares_on_diabetes(solver):
    data = ir.datasets.diabetes()
    x, y = data.drop(columns="progression").to_numpy(float), data["progression"].to_numpy(float)
    fit, expected = ir.ols("progression ~ .", data, solver=solver), least_squares(x, y)
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-6)
    assert "converged" in codes(fit)


@SOLVERS
@pytest.mark.parametrize(("n", "p"), [(200, 8), (20, 40), (20, 300)])
@pytest.mark.parametrize("flaw", ["duplicate", "constant", "scales"])
def test_descent_reaches_the_direct_ridge_solution(solver, n, p, flaw):
    x, y = awkward(0, n, p, 0.5, flaw)
    options = {"lam": p / 30, "weights": np.linspace(0.1, 4, n), "unpenalized": [4]}
    fit, direct = (ir.ridge(X=x, y=y, solver=name, **options) for name in (solver, "direct"))
    np.testing.assert_allclose(fit.coef, direct.coef, rtol=1e-6)
    assert "converged" in codes(fit)


@SOLVERS
def test_one_row_of_huge_leverage_does_not_make_it_diverge(solver):
    x, y = awkward(1, 2000, 6, 0.3, "none")
    x[7, :2] = 300, -200
    fit = ir.ols(X=x, y=y, solver=solver)
    np.testing.assert_allclose(fit.coef, least_squares(x, y), rtol=1e-6)


def test_sgd_runs_over_several_blocks_of_sorted_rows():
    x, y = awkward(2, 60_000, 40, 0.3, "none")
    order = np.argsort(x[:, 0])
    fit = ir.ols(X=x[order], y=y[order], solver="sgd")
    np.testing.assert_allclose(fit.coef, least_squares(x, y), rtol=1e-6)


def test_the_trace_descends_from_the_empty_model_to_the_optimum():
    x, y = awkward(3, 80, 6, 0.8, "none")
    objective = ir.ols(X=x, y=y, solver="gd").trace["objective"]
    coef = least_squares(x, y)
    assert objective.iloc[0] == pytest.approx(y.var() / 2)
    assert objective.iloc[-1] == pytest.approx(np.mean((y - coef[0] - x @ coef[1:]) ** 2) / 2)
    assert objective.diff().max() <= 1e-14


def test_sgd_repeats_under_its_seed():
    x, y = awkward(4, 200, 6, 0.5, "none")
    first, again, other = (ir.ols(X=x, y=y, solver="sgd", seed=seed).trace for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)


@SOLVERS
def test_failure_to_converge_is_a_caution(solver, few_steps):
    x, y = awkward(5, 100, 6, 1 - 1e-8, "none")
    assert 'solver="direct"' in message(ir.ols(X=x, y=y, solver=solver), "not_converged")


@SOLVERS
def test_a_small_gradient_on_columns_of_unlike_size_is_not_taken_for_convergence(solver, few_steps):
    x, y = awkward(6, 100, 6, 0.5, "none")
    x[:, 0] = y * 1e15 + x[:, 0] * 1e15
    fit = ir.ridge(X=x, y=y, lam=0.1, standardize=False, solver=solver)
    direct = ir.ridge(X=x, y=y, lam=0.1, standardize=False)
    assert "not_converged" in codes(fit) or np.allclose(fit.coef, direct.coef, 1e-6, 0)
