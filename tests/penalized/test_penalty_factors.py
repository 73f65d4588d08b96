import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalized_support import plain_fit, sample
from support import ar_design

import inferreg as ir

X, Y = sample()
FACTORS = np.array([0.5, 1, 4, 2, 0.1, 1])


@pytest.mark.parametrize(("model", "power"), [(ir.lasso, 1), (ir.ridge, 0.5)])
def test_a_factor_is_a_change_of_the_columns_unit(model, power):
    unit = X.std(axis=0) * FACTORS**power
    expected = plain_fit(X / unit, Y, 0.2, int(power), standardize=False) / np.r_[1, unit]
    assert_allclose(model(X=X, y=Y, lam=0.2, penalty_factor=FACTORS).coef, expected, atol=1e-8)


@pytest.mark.parametrize("width", [6, 900])
def test_the_elastic_net_weighs_both_penalties_by_the_factor(width):
    x, y = sample(p=width)
    factors = np.random.default_rng(0).uniform(0.2, 5, width)
    coef = ir.elastic_net(X=x, y=y, lam=0.1, l1_ratio=0.6, penalty_factor=factors).coef.to_numpy()
    b, gradient = coef[1:] * x.std(axis=0), (y - coef[0] - x @ coef[1:]) @ x / x.std(axis=0) / 60
    pull = gradient / (0.1 * factors) - 0.4 * b
    assert_allclose(pull[b != 0], 0.6 * np.sign(b[b != 0]), rtol=1e-7)
    assert np.all(np.abs(pull[b == 0]) <= 0.6 + 1e-9)


def test_a_mapping_names_terms_and_zero_and_infinity_mean_always_and_never():
    data, formula = ir.datasets.penguins(), "body_mass_g ~ species + sex + bill_depth_mm"
    fit = ir.lasso(formula, data, lam=500, penalty_factor={"species": 0, "sex": np.inf})
    assert fit.penalty_factor.tolist() == [0, 0, np.inf, 1]
    expected = ir.ols("body_mass_g ~ species", data.dropna()).coef
    assert_allclose(fit.coef, [*expected, 0, 0])
    assert ir.lasso(formula, data, lam=0, penalty_factor={"sex": np.inf}).coef["sex[T.male]"] == 0


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([1, 2], "2 values, but the model has 6"),
        ({"x9": 1}, "not a term"),
        ([1, 1, 1, 1, 1, -1], "0 or more"),
        ("adaptiv", "adaptive"),
        ([0] * 6, "no term to penalise"),
    ],
)
def test_bad_factors_are_refused(given, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.lasso(X=X, y=Y, penalty_factor=given)


def test_each_fold_learns_its_own_adaptive_factors():
    folds, lambdas = np.arange(60) % 3, [0.3, 0.03]
    fit = ir.lasso(X=X, y=Y, penalty_factor="adaptive", folds=folds, lambdas=lambdas)
    errors = np.zeros(2)
    for held in (folds == k for k in range(3)):
        own = ir.lasso(X=X[~held], y=Y[~held], penalty_factor="adaptive", lam=0.3)
        errors += [np.sum((Y[held] - own.predict(X[held], lam=lam)) ** 2) for lam in lambdas]
    assert_allclose(fit.cv["mse"], errors / 60)
    again = ir.lasso(X=X, y=Y, penalty_factor=fit.penalty_factor, lam=fit.lam)
    assert_allclose(again.coef, fit.coef)


@pytest.mark.parametrize("model", [ir.lasso, ir.group_lasso])
def test_the_adaptive_lasso_keeps_fewer_false_terms(model):
    rng, false = np.random.default_rng(0), np.zeros(2)
    for _ in range(8):
        x = ar_design(rng, 150, 30)
        y = x[:, [0, 10, 20]] @ [3, -2, 1.5] + rng.normal(size=150)
        for i, factor in enumerate([None, "adaptive"]):
            kept = set(model(X=x, y=y, penalty_factor=factor, folds=5).selected)
            assert kept >= {"x1", "x11", "x21"}
            false[i] += len(kept) - 3
    assert false[1] < false[0] / 2


@pytest.mark.parametrize("factor", ["adaptive", {"x1": 3, "x2": np.inf, "x3": 0}])
def test_a_report_checks_and_states_the_factors(factor, tmp_path):
    models = "ridge,lasso,group_lasso,elastic_net"
    analysis = ir.analyze(
        X=X, y=Y, penalty_factor=factor, models=models, folds=3, sections="methods"
    )
    assert set(analysis.checks["status"]) == {"agrees"}
    analysis.to_json(tmp_path / "r.json")
    said = "penalties are adaptive" if factor == "adaptive" else "by 3 for x1 and infinity for x2"
    assert said in ir.load(tmp_path / "r.json").to_html()
