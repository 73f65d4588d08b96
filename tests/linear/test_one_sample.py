import numpy as np
import pandas as pd
import pytest
from linear_support import close, sample
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from support import codes, message

import inferreg as ir


@pytest.mark.parametrize(("hits", "n"), [(0, 20), (1, 20), (37, 100), (499, 500), (8, 8)])
def test_a_proportion_has_walds_and_wilsons_intervals(hits, n):
    values = np.arange(n) < hits
    fit = ir.proportion(values)
    row = fit.table(0.9).loc["p"]
    close(row.iloc[:2], [hits / n, np.sqrt(hits * (n - hits) / n**3)])
    close(row[["conf_low", "conf_high"]], proportion_confint(hits, n, 0.1))
    wilson = proportion_confint(hits, n, 0.1, "wilson")
    close(row[["wilson_low", "wilson_high"]], wilson, atol=1e-15)
    close(fit.log_likelihood, stats.bernoulli.logpmf(values, hits / n).sum())
    assert ("wald_unreliable" in codes(fit)) == (hits != 37)


@pytest.mark.parametrize(
    ("values", "success"),
    [
        ([1, 0, 0, None, 0], None),
        (np.array([1, -1, -1, np.nan, -1]), None),
        (pd.Series([True, False, False, None, False], dtype="boolean"), None),
        (np.ma.array([1, 0, 0, 1, 0], mask=[0, 0, 0, 1, 0]), None),
        (pd.Categorical(["yes", "no", "maybe", None, "no"]), "yes"),
        ([0, 1, 1, None, 1], 0),
    ],
)
def test_outcomes_in_any_form_give_one_proportion(values, success):
    fit = ir.proportion(values, success)
    assert (fit.coef["p"], fit.n_obs) == (0.25, 4)
    assert "1 of 5 rows" in message(fit, "missing_rows")


@pytest.mark.parametrize(
    ("values", "success", "words"),
    [
        ([1, 2, 1], None, "success="),
        ([-1, 0, 1], None, "success="),
        (["Yes", "No"], "yes", "'Yes' and 'No'"),
        (["a", "b"], ["a"], "one value"),
        ([None], None, "no values"),
        ([[0, 1], [1, 1]], None, "one sequence"),
    ],
)
def test_unclear_outcomes_are_refused(values, success, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.proportion(values, success)


def test_a_gaussian_mean_is_the_mle_of_a_mean_alone():
    data = sample()
    fit, regression = ir.gaussian_mean(data["y"]), ir.mle("y ~ 1", data)
    close(fit.table(0.8), regression.table(0.8))
    close(fit.log_likelihood, stats.norm.logpdf(data["y"], *stats.norm.fit(data["y"])).sum())


def test_several_columns_are_jointly_gaussian():
    data = sample()[["a", "b", "y"]]
    data.loc[4, "b"] = np.nan
    fit, complete = ir.gaussian_mean(data), data.dropna()
    law = stats.multivariate_normal(complete.mean(), complete.cov(ddof=0))
    close(fit.coef, law.mean)
    close(fit.covariance, law.cov / 119)
    close(fit.log_likelihood, law.logpdf(complete).sum())
    assert ir.gaussian_mean(data.to_numpy()).coef.index.tolist() == ["x1", "x2", "x3"]


@pytest.mark.parametrize("sigma", [[2, 5], {"b": 5, "a": 2}, pd.Series({"b": 5, "a": 2})])
def test_a_known_sigma_is_matched_in_order_or_by_name(sigma):
    data = sample(4)[["a", "b"]]
    fit = ir.gaussian_mean(data, sigma)
    close(fit.std_error, [1, 2.5])
    close(fit.log_likelihood, stats.norm.logpdf(data, data.mean(), [2, 5]).sum())
    assert not fit.notes


def test_a_large_offset_costs_the_mean_no_digits():
    fit = ir.gaussian_mean(1e15 + np.array([1.0, 2, 3, 6]))
    close(fit.table().iloc[0, :2], [1e15 + 3, np.sqrt(3.5 / 4)], 1e-15)
    assert "normal_interval_short" in codes(fit)


@pytest.mark.parametrize("values", [[0.1] * 7, {"a": [1, 2, 4, 7], "b": [0.1, 0.2, 0.4, 0.7]}])
def test_a_mean_without_spread_has_no_likelihood(values):
    fit = ir.gaussian_mean(values)
    assert np.isnan(fit.log_likelihood)
    assert "exact_fit" in codes(fit)


@pytest.mark.parametrize(
    ("values", "sigma", "words"),
    [
        ([3.0], None, "Pass sigma"),
        ([], 1, "no values"),
        ([1, np.inf], None, "infinite"),
        ({"g": ["a", "b"]}, None, "text"),
        ([1, 2], 0, "positive"),
        ([1, 2], 1e200, "sigma"),
        ([1, 2], [1, 2], "one for each"),
        ({"a": [1, 2]}, {"b": 1}, "must name 'a'"),
    ],
)
def test_what_has_no_gaussian_mean_is_refused(values, sigma, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.gaussian_mean(values, sigma)
