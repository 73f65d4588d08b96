"""statsmodels as a live oracle, on its bundled data sets and under each covariance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linear_support import close, dense_cr2, same_table, sample

import inferreg as ir

BUNDLED = [
    "anes96", "cancer", "ccard", "committee", "copper", "cpunish", "engel", "fair", "longley",
    "randhie", "scotland", "spector", "stackloss", "statecrime", "strikes",
]  # fmt: skip
FORMULA = "y ~ a + b + g"
weighted_or_not = pytest.mark.parametrize("weights", [None, "w"])


def theirs(data, weights, formula=FORMULA):
    return smf.wls(formula, data, weights=data[weights] if weights else 1.0)


@pytest.mark.parametrize("name", BUNDLED)
def test_ols_and_mle_agree_on_the_bundled_data(name):
    bundle = getattr(sm.datasets, name).load_pandas()
    x, y = pd.DataFrame(bundle.exog), bundle.endog
    model = sm.OLS(y, x.assign(Intercept=1.0)[["Intercept", *x]])
    data, expected = x.assign(response=y), model.fit()
    fit, mle = ir.ols("response ~ .", data), ir.mle("response ~ .", data)
    same_table(fit.table(), expected)
    close(fit.covariance, expected.cov_params())
    close(fit.predict(data), expected.fittedvalues, atol=1e-9 * y.std())
    close(
        [fit.sigma**2, fit.log_likelihood, fit.aic, fit.bic, fit.r_squared, fit.adj_r_squared],
        [
            getattr(expected, key)
            for key in ["scale", "llf", "aic", "bic", "rsquared", "rsquared_adj"]
        ],
    )
    close(fit.test().iloc[0][["statistic", "p_value"]], [expected.fvalue, expected.f_pvalue])
    variance = expected.ssr / expected.nobs
    fixed = {"cov_type": "fixed scale", "cov_kwds": {"scale": variance}, "use_t": False}
    same_table(mle.table(), model.fit(**fixed))
    close([mle.sigma**2, mle.log_likelihood], [variance, expected.llf])


@weighted_or_not
@pytest.mark.parametrize(
    "formula",
    ["y ~ a * g", "y ~ a:g + b", "y ~ np.log(w) + I(a ** 2) + C(site)", "y ~ 0 + a + b", "y ~ 1"],
)
def test_formulas_span_the_same_model(formula, weights):
    data = sample()
    fit, expected = ir.ols(formula, data, weights=weights), theirs(data, weights, formula).fit()
    close(np.sort(fit.table()["statistic"]), np.sort(expected.tvalues))
    close([fit.log_likelihood, fit.aic], [expected.llf, expected.aic])
    close(
        [fit.r_squared, fit.adj_r_squared], [expected.rsquared, expected.rsquared_adj], atol=1e-14
    )


@weighted_or_not
@pytest.mark.parametrize("model", [ir.ols, ir.mle])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC", "CR1", "two-way"])
def test_robust_tables_agree(kind, model, weights):
    data = sample(seed=1)
    options, cov_type, settings = {
        "HAC": ({"lags": 5}, "HAC", {"maxlags": 5, "use_correction": False}),
        "CR1": ({"cluster": "site", "cov": "CR1"}, "cluster", {"groups": data["site"]}),
        "two-way": (
            {"cluster": ["site", "day"], "cov": "CR1"},
            "cluster",
            {"groups": data[["site", "day"]]},
        ),
    }.get(kind, ({"cov": kind}, kind, {}))
    expected = theirs(data, weights, "y ~ a + b").fit(
        cov_type=cov_type, cov_kwds=settings, use_t=model is ir.ols
    )
    fit = model("y ~ a + b", data, weights=weights, **options)
    same_table(fit.table(), expected)
    close(fit.covariance, expected.cov_params())


@weighted_or_not
@pytest.mark.parametrize("formula", [FORMULA, "y ~ a + b + C(site)"])
def test_cr2_is_the_textbook_formula(formula, weights):
    data = sample()
    model = theirs(data, weights, formula)
    fit = ir.ols(formula, data, weights=weights, cluster="site", cov="CR2")
    rows = model.exog, model.endog, model.weights, data["site"].to_numpy()
    slopes = np.eye(len(fit.coef))[-2:]
    for name, contrast in zip("ab", slopes, strict=True):
        variance, df = dense_cr2(*rows, contrast[None])
        close(fit.table().loc[name, ["std_error", "df"]], [np.sqrt(variance.item()), df])
    covariance, df = dense_cr2(*rows, slopes)
    b = fit.coef[["a", "b"]].to_numpy()
    statistic = b @ np.linalg.solve(covariance, b) * (df - 1) / (2 * df)
    close(fit.test("a = 0, b = 0").iloc[0][["statistic", "df"]], [statistic, df - 1])


@weighted_or_not
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_intervals_for_the_mean_and_a_new_row_agree(level, weights):
    data, new = sample(), sample(9, seed=1)
    fit, w = ir.ols(FORMULA, data, weights=weights), new[weights] if weights else 1.0
    expected = theirs(data, weights).fit().get_prediction(new, weights=w).summary_frame(1 - level)
    for kind, key in (("mean", "mean"), ("observation", "obs")):
        columns = ["mean", f"{key}_ci_lower", f"{key}_ci_upper"]
        close(fit.predict_interval(new, level, kind), expected[columns])


def test_the_interval_for_the_mean_follows_the_covariance():
    data, new = sample(), sample(9, seed=1)
    result = theirs(data, None).fit(cov_type="HC3", use_t=False)
    expected = result.get_prediction(new).conf_int()
    ours = ir.mle(FORMULA, data, cov="HC3").predict_interval(new, kind="mean")
    close(ours[["low", "high"]], expected)


@weighted_or_not
def test_influence_is_that_of_the_whitened_regression(weights):
    data = sample().rename(index=lambda i: f"row {i}")
    model = theirs(data, weights)
    expected = sm.OLS(model.wendog, model.wexog).fit().get_influence()
    table = ir.ols(FORMULA, data, weights=weights).influence()
    assert table.index.equals(data.index)
    close(table["leverage"], expected.hat_matrix_diag)
    close(table["standardized_residual"], expected.resid_studentized_internal)
    close(table["studentized_residual"], expected.resid_studentized_external)
    close(table["cooks_distance"], expected.cooks_distance[0])
    close(table[["fitted", "residual"]].T, [model.fit().fittedvalues, model.fit().resid])


@weighted_or_not
def test_vif_and_condition_number_come_from_the_correlations(weights):
    data = sample()
    model, fit = theirs(data, weights), ir.ols(FORMULA, data, weights=weights)
    covariance = np.cov(model.exog[:, 1:].T, aweights=model.weights)
    r = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    general = np.linalg.det(r[:2, :2]) * np.linalg.det(r[2:, 2:]) / np.linalg.det(r)
    close(fit.vif()[["g", "a", "b"]], [general, *np.linalg.inv(r).diagonal()[2:]])
    close(fit.diagnostics().loc["collinearity", "statistic"], np.sqrt(np.linalg.cond(r)))
