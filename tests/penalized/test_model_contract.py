"""What every model promises, and how each refuses a bad request."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalized_support import sample
from scipy import stats
from support import codes

import inferreg as ir
from inferreg.inference.tables import COLUMNS

FORMULA = "body_mass_g ~ species + sex + log(bill_length_mm) + flipper_length_mm"
SELECTING = [ir.ridge, ir.lasso, ir.elastic_net, ir.best_subset]
every_model = pytest.mark.parametrize("model", [ir.mle, ir.ols, *SELECTING])
X, Y = sample()


@every_model
def test_every_fit_offers_the_same_things(model):
    data = ir.datasets.penguins().rename(index=lambda i: f"row {i}")
    fit = model(FORMULA, data)
    assert fit.coef.index.equals(ir.ols(FORMULA, data).coef.index)
    assert tuple(fit.table().columns[:7]) == COLUMNS
    assert fit.table()["estimate"].equals(fit.coef)
    prediction = fit.predict(data[data.columns[::-1]])
    assert prediction.index.equals(data.index)
    residuals = (data["body_mass_g"] - prediction).dropna()
    assert fit.n_obs == len(residuals) == 333
    spread = np.sqrt(np.mean(residuals**2))
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(residuals, 0, spread).sum())
    for kind in (None, "conformal", "conformal_scaled"):
        table = fit.predict_interval(data, kind=kind)
        assert table.columns.tolist() == ["prediction", "low", "high"]
        assert table["prediction"].equals(prediction)
        assert 0.93 < data["body_mass_g"].between(table["low"], table["high"]).sum() / 333 < 0.98
    assert all(isinstance(note, ir.Note) for note in fit.notes)
    assert "flipper_length_mm" in repr(fit)
    assert "<table" in fit._repr_html_()


@every_model
def test_arrays_a_table_and_a_file_give_one_fit(model, tmp_path):
    data = pd.DataFrame(X, columns=[f"x{j + 1}" for j in range(6)]).assign(y=Y)
    data.to_csv(tmp_path / "data.csv", index=False)
    expected = model(X=X, y=Y).coef
    for source in (data, tmp_path / "data.csv"):
        pd.testing.assert_series_equal(model("y ~ .", source).coef, expected, rtol=1e-9)
    assert model(X=X, y=Y).coef.equals(expected)


@every_model
def test_a_fit_ignores_later_changes_to_its_data_and_results(model):
    x, y = X.copy(), Y.copy()
    fit, expected = model(X=x, y=y), model(X=X, y=Y).predict_interval(X, kind="conformal")
    coef = fit.coef
    x[:], y[:], coef[:] = 0, 0, 0
    assert_allclose(fit.predict_interval(X, kind="conformal"), expected)


@pytest.mark.parametrize("model", SELECTING)
def test_a_constant_response_is_its_own_prediction(model):
    fit = model(X=X, y=np.full(60, 0.1))
    assert fit.selected == []
    assert_allclose(fit.predict(X), 0.1)
    assert np.isnan(fit.log_likelihood)
    assert "constant_response" in codes(fit)


@pytest.mark.parametrize("model", SELECTING)
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lam": -1}, "lam"),
        ({"lam": np.nan}, "lam"),
        ({"lam": "min"}, "lam"),
        ({"lam": [1, 2]}, "lam"),
        ({"folds": 1}, "folds"),
        ({"folds": 2.5}, "folds"),
        ({"folds": [1, 2, 3]}, "folds"),
        ({"folds": np.zeros(60)}, "folds"),
        ({"rule": "best"}, "1se"),
        ({"seed": -1}, "seed"),
        ({"unpenalized": "x11"}, "Did you mean 'x1'"),
        ({"unpenalized": 1.5}, "unpenalized"),
        ({"unpenalized": [True, False]}, "unpenalized"),
        ({"unpenalized": range(6)}, "no term to penalise"),
        ({"weights": -np.ones(60)}, "negative"),
        ({"cluster": np.ones(60)}, "cluster"),
    ],
)
def test_a_bad_option_is_named(model, options, words):
    with pytest.raises(ir.InferregError, match=words):
        model(X=X, y=Y, **options)


@pytest.mark.parametrize(
    ("call", "options", "words"),
    [
        (ir.lasso, {"lambdas": []}, "empty"),
        (ir.lasso, {"lambdas": [1, [2, 3]]}, "lambda"),
        (ir.lasso, {"standardize": "no"}, "True or False"),
        (ir.lasso, {"relax": 0.5}, "True or False"),
        (ir.lasso, {"folds": "loo"}, "ridge alone"),
        (ir.ridge, {"solver": "newton"}, "solver"),
        (ir.ridge, {"folds": "loo", "cluster": np.arange(60) // 6}, "clusters"),
        (ir.elastic_net, {"l1_ratio": 1.5}, "l1_ratio"),
        (ir.best_subset, {"max_size": -1}, "max_size"),
        (ir.best_subset, {"time_limit": 0}, "time_limit"),
        (ir.compare, {"models": ["forest"]}, "lasso"),
        (ir.compare, {"models": 3}, "model"),
        (ir.compare, {"folds": 2}, "3 folds"),
        (ir.compare, {"folds": "loo"}, "ridge alone"),
        (ir.compare, {"test": X}, "test|pair"),
    ],
)
def test_an_option_of_one_model_is_checked(call, options, words):
    with pytest.raises(ir.InferregError, match=words):
        call(X=X, y=Y, **options)


@pytest.mark.parametrize(
    ("model", "ask", "words"),
    [
        (ir.lasso, lambda fit: fit.infer("bootstrap"), "debiased"),
        (ir.lasso, lambda fit: fit.infer(level=95), "level"),
        (ir.lasso, lambda fit: fit.infer(sigma=0), "sigma"),
        (ir.lasso, lambda fit: fit.lam_for("stata"), "glmnet"),
        (ir.lasso, lambda fit: fit.sampling_covariance(), "for ridge"),
        (ir.lasso, lambda fit: fit.reseeded(), "no random folds"),
        (ir.lasso, lambda fit: fit.predict_interval(X, kind="mean"), "conformal"),
        (ir.ridge, lambda fit: fit.infer("polyhedral"), "plain lasso"),
        (ir.ridge, lambda fit: fit.infer("split"), "every term"),
        (ir.ridge, lambda fit: fit.stability(), "every term"),
    ],
)
def test_a_question_that_does_not_apply_is_refused(model, ask, words):
    fit = model(X=X, y=Y, lam=0.1)
    with pytest.raises(ir.InferregError, match=words):
        ask(fit)
