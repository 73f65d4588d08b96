"""A term of many levels has solvers of its own. They must agree with the usual ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet

import inferreg as ir
from inferreg.moments import products
from inferreg.solvers import problem
from inferreg.tuning.fold_data import LevelFoldData


def table(seed, rare=False):
    """With `rare`, the reference level and many others have one row, so some folds lack them."""
    rng, n = np.random.default_rng(seed), 600
    code = np.r_[np.arange(160), rng.integers(60 if rare else 0, 160, n - 160)]
    x, z = rng.standard_normal(n) + code / 50, rng.standard_normal(n)
    y = 2 * x + rng.standard_normal(160)[code] + rng.standard_normal(n)
    columns = {"x": x, "z": 100 * z + 1e4, "y": y, "w": rng.uniform(0.2, 5, n)}
    labels = {"g": [f"L{i:03}" for i in code], "h": rng.choice(list("abc"), n)}
    return pd.DataFrame(columns | labels).assign(of_level=np.sin(code))


CASES = [
    ("y ~ x + g + h", {}),
    ("y ~ g", {}),
    ("y ~ g + x + of_level", {"weights": "w"}),
    ("y ~ 0 + g + x", {}),
    ("y ~ x + z + g + h", {"unpenalized": ["x", "h"]}),
    ("y ~ z + x:g", {}),
    ("y ~ x + g + z", {"penalty_factor": {"g": 3, "z": 0.5}}),
]


@pytest.mark.parametrize("model", [ir.ridge, ir.lasso, ir.elastic_net, ir.group_lasso])
@pytest.mark.parametrize(("formula", "options"), CASES)
@pytest.mark.parametrize("rare", [False, True])
def test_the_fit_is_that_of_the_usual_solver(monkeypatch, model, formula, options, rare):
    data, options = table(0, rare), options | {"folds": 4}
    options |= {"l1_ratio": 0.5} if model is ir.elastic_net else {}
    with monkeypatch.context() as patch:
        patch.setattr(problem, "ActiveSet", None)  # so that the usual solver cannot step in
        by_levels = model(formula, data, **options)
    monkeypatch.setattr(products, "_FEWEST_LEVELS", 10**6)
    usual = model(formula, data, **options)
    assert [isinstance(fit.by_fold, LevelFoldData) for fit in (by_levels, usual)] == [
        True,
        False,
    ]
    close = 1e-3 if model is ir.group_lasso else 1e-7  # its folds stop at a tolerance
    np.testing.assert_allclose(by_levels.cv["mse"], usual.cv["mse"], rtol=close)
    np.testing.assert_allclose(
        by_levels.predict(data), usual.predict(data, lam=by_levels.lam), atol=1e-6
    )
    assert by_levels.optimality < 1e-7
    if by_levels.lam == pytest.approx(usual.lam):
        assert by_levels.effective_df == pytest.approx(usual.effective_df, rel=1e-6)


@pytest.mark.parametrize("mix", [0.3, 1.0])
def test_against_scikit_learn(mix):
    data = table(1)
    fit = ir.elastic_net("y ~ x + g", data, l1_ratio=mix, lam=0.02)
    x = pd.get_dummies(data[["x", "g"]], drop_first=True).to_numpy(float)
    theirs = ElasticNet(alpha=0.02, l1_ratio=mix, tol=1e-13, max_iter=10**5)
    theirs.fit(x / x.std(axis=0), data["y"])
    np.testing.assert_allclose(fit.coef[1:], theirs.coef_ / x.std(axis=0), atol=1e-7)


def test_a_wide_term_whose_columns_overlap_is_solved_as_usual():
    fit = ir.lasso("y ~ C(g, Sum)", table(2), lam=0.05)
    assert not isinstance(fit.by_fold, LevelFoldData)
    assert fit.optimality < 1e-7


def test_of_two_duplicates_the_lasso_keeps_one_and_says_so():
    fit = ir.lasso("y ~ x + I(2 * x) + g", table(3), folds=3)
    assert np.count_nonzero(fit.coef.iloc[1:3]) == 1
    assert "selection_not_unique" in {note.code for note in fit.notes}


@pytest.mark.parametrize("model", [ir.ridge, ir.lasso, ir.group_lasso])
def test_a_fit_can_be_pickled(model):
    fit = model("y ~ x + g", table(4), folds=3)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)


def test_unpenalized_columns_that_are_nearly_redundant_both_count():
    data, gap = table(5), np.random.default_rng(1).standard_normal(600)
    data = data.assign(near=data["x"] + 1e-8 * gap, y=data["y"] + gap)
    data["apart"] = data["near"] - data["x"]
    near, apart = (
        ir.lasso(f"y ~ x + {name} + g", data, unpenalized=["x", name], lam=0.03)
        for name in ("near", "apart")
    )
    np.testing.assert_allclose(near.predict(data), apart.predict(data), atol=1e-5)
