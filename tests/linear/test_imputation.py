import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from support import codes, message

import inferreg as ir


def at_random(seed, n, kind="line"):
    """Gaps that go with the response. Gives the data, the formula, and a term whose truth is 1."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x, is_b = 0.5 * z + rng.normal(size=n), rng.random(n) < special.expit(z)
    formula, term, mean = {
        "line": ("y ~ x + z", "x", x + z),
        "product": ("y ~ x * z", "x:z", x + x * z),
        "square": ("y ~ x + I(x^2) + z", "I(x^2)", x**2 + z),
        "log": ("y ~ log(size) + z", "log(size)", x + z),
        "skewed": ("y ~ size + z", "size", np.exp(x) + z),
        "labels": ("y ~ g * z", "g[T.b]", is_b * (1 + z)),
    }[kind]
    y = mean + rng.normal(size=n)
    data = pd.DataFrame({"x": x, "size": np.exp(x), "g": np.where(is_b, "b", "a")})
    data[rng.random(n) < special.expit(2.5 * (y - y.mean()) / y.std() - 0.8)] = np.nan
    return data.assign(z=z, y=y), formula, term


def test_airquality_agrees_with_mice(reference):
    values = json.loads((reference / "values" / "imputed_airquality.json").read_text())
    theirs, path = pd.DataFrame(values["terms"]), reference / "data" / values["data"]
    for imputations in (20, 100):
        fit = ir.ols(values["formula"], path, missing="multiple", imputations=imputations)
        gaps = fit.table()[["estimate", "std_error"]].to_numpy() - theirs[["estimate", "std.error"]]
        assert gaps.abs().div(theirs["std.error"], axis=0).to_numpy().max() < 1 / 3
    assert fit.n_obs == 153


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_the_pooling_is_rubins_with_barnard_and_rubins_df(cov):
    data, formula, _ = at_random(0, 80, "product")
    fit = ir.ols(formula, data, missing="multiple", imputations=6, cov=cov)
    imputations, fits = fit.dataset.imputations, []
    for block in (imputations.completed(i).gather() for i in range(6)):
        assert_allclose(block.x[:, 2], block.x[:, 0] * block.x[:, 1])
        assert_allclose(block.x[data["x"].notna(), 0], data["x"].dropna())
        model = sm.OLS(block.y, sm.add_constant(block.x))
        fits.append(model.fit(cov_type=cov.replace("classical", "nonrobust")))
    coefs, within = (
        np.array([f.params for f in fits]),
        np.mean([f.cov_params() for f in fits], axis=0),
    )
    between = (1 + 1 / 6) * np.cov(coefs.T)
    share = between.diagonal() / (within + between).diagonal()
    df = 1 / (share**2 / 5 + 79 / (77 * 76 * (1 - share)))
    increase, table = share / (1 - share), fit.table()
    assert_allclose(table["estimate"], coefs.mean(axis=0))
    assert_allclose(fit.covariance, within + between)
    assert_allclose(table["df"], df)
    assert_allclose(table["fmi"], (increase + 2 / (df + 3)) / (increase + 1))
    assert_allclose(table["conf_high"], table["estimate"] + stats.t.ppf(0.975, df) * fit.std_error)
    b, inverse = coefs.mean(axis=0)[1:], np.linalg.inv(within[1:, 1:])
    expected = b @ inverse @ b / (3 + np.trace(between[1:, 1:] @ inverse))
    assert fit.test()["statistic"].item() == pytest.approx(expected)


def test_intervals_cover_where_those_of_complete_rows_fall_short():
    covered = np.zeros(2)
    for seed in range(120):
        data, formula, term = at_random(seed, 250)
        for i, options in enumerate([{}, {"missing": "multiple", "imputations": 5}]):
            low, high = ir.ols(formula, data, **options).conf_int().loc[term]
            covered[i] += (low < 1 < high) / 120
    assert covered[0] < 0.7
    assert 0.9 < covered[1] < 0.995


@pytest.mark.parametrize("kind", ["product", "square", "log", "labels"])
def test_transforms_and_interactions_are_recovered(kind):
    data, formula, term = at_random(0, 8000, kind)
    dropped, imputed = (
        ir.ols(formula, data, **options).table().loc[term]
        for options in ({}, {"missing": "multiple", "imputations": 8})
    )
    assert abs(imputed["estimate"] - 1) < 2.5 * imputed["std_error"]
    assert abs(dropped["estimate"] - 1) > 3 * dropped["std_error"]


def test_a_skewed_number_is_imputed_on_the_log_scale_or_cautioned():
    data, formula, term = at_random(0, 3000, "skewed")
    fit = ir.ols(formula, data, missing="multiple", imputations=8)
    assert abs(fit.coef[term] - 1) < 2.5 * fit.std_error[term]
    assert "imputed_as_normal" not in codes(fit)
    shifted = data[:300].assign(size=data["size"] - 1)
    assert "imputed_as_normal" in codes(ir.ols(formula, shifted, missing="multiple"))


def test_a_seed_repeats_and_complete_data_is_left_alone():
    data, formula, _ = at_random(0, 60)
    first, again, other = (
        ir.mle(formula, data, missing="multiple", seed=s).coef for s in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    whole = data.dropna()
    assert ir.ols(formula, whole, missing="multiple").table().equals(ir.ols(formula, whole).table())


def test_a_response_is_imputed_only_under_classical_errors():
    data, formula, _ = at_random(0, 60)
    data.loc[:9, "y"] = np.nan
    fit = ir.ols(formula, data, missing="multiple")
    assert (fit.n_obs, fit.residuals.count(), fit.fitted.count()) == (60, 50, 60)
    assert ir.ols(formula, data, missing="multiple", cluster=np.arange(60) // 2).n_obs == 50


def test_columns_in_an_exact_relation_are_not_imputed():
    data, *_ = at_random(0, 100)
    fit = ir.ols("y ~ x + z + total", data.assign(total=data["x"] + data["z"]), missing="multiple")
    assert "'x' and 'total'" in message(fit, "not_imputed")
    assert fit.n_obs == data["x"].count()


def test_what_needs_one_data_set_is_refused():
    data, formula, _ = at_random(0, 60)
    fit = ir.ols(formula, data, missing="multiple", imputations=3)
    assert "few_imputations" in codes(fit)
    assert np.isnan(fit.log_likelihood)
    for ask in (
        lambda: fit.bootstrap("x"),
        lambda: fit.likelihood_ratio(ir.ols("y ~ z", data)),
        lambda: ir.lasso(formula, data, missing="multiple"),
    ):
        with pytest.raises(ir.InferregError, match='missing="multiple"'):
            ask()
    with pytest.raises(ir.InferregError, match="pooled over several completed data sets"):
        fit.predict_interval(data, kind="conformal")


def test_a_level_that_has_no_response_gets_no_coefficient():
    data = ir.datasets.penguins()
    data.loc[data["species"] == "Gentoo", "body_mass_g"] = np.nan
    fit = ir.ols("body_mass_g ~ species + sex", data, missing="multiple")
    assert "species[T.Gentoo]" not in fit.coef
    assert "varies in no complete row" in message(fit, "not_imputed")


@pytest.mark.parametrize("term", ["I(x == 2)", "I(x %in% c(2))", "I((x >= 2) & (x <= 2))"])
def test_a_number_that_is_tested_keeps_its_own_values(term):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 5, 3000)
    y = 2 * (x == 2) + rng.normal(size=3000)
    data = {"x": np.where(rng.random(3000) < special.expit(y - 1), np.nan, x), "y": y}
    fit = ir.ols(f"y ~ {term}", data, missing="multiple", imputations=8)
    assert abs(fit.coef[term] - 2) < 2.5 * fit.std_error[term]


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_unequal_noise_draws_a_caution(cov):
    data, formula, _ = at_random(0, 600)
    options = {"missing": "multiple", "imputations": 3, "cov": cov}
    assert "imputed_as_equal_noise" not in codes(ir.ols(formula, data, **options))
    data["y"] += np.exp(data["z"]) * np.random.default_rng(1).normal(size=600)
    assert "imputed_as_equal_noise" in codes(ir.ols(formula, data, **options))
