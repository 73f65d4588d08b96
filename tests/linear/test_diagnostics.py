"""Verdicts on the assumptions, and the sensitivity table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linear_support import close, sample
from scipy import signal, stats
from statsmodels.stats.diagnostic import het_breuschpagan

import inferreg as ir

DEPARTURES = {
    "nonlinearity": lambda x, e, size: e + size * x**2 / 4,
    "unequal_variance": lambda x, e, size: e * np.exp(size * x / 3),
    "non_normality": lambda x, e, size: e + size * e**2 / 4,
    "serial_correlation": lambda x, e, size: signal.lfilter([1], [1, -size / 2], e),
}


def departing(code, n, size, **options):
    x, z, e = np.random.default_rng(0).standard_normal((3, n))
    data = {"x": x, "z": z, "y": x + z + DEPARTURES[code](x, e, size)}
    return ir.ols("y ~ x + z", data, **options).diagnostics()


def problems(table):
    return table.index[table["verdict"] == "problem"].tolist()


@pytest.mark.parametrize("code", DEPARTURES)
def test_a_large_departure_is_a_problem_with_a_remedy(code):
    table = departing(code, 1000, 1)
    assert problems(table) == [code]
    assert table.loc[code, "remedy"] != "None needed."
    assert table.loc[code, "consequence"] != "None."


@pytest.mark.parametrize("code", DEPARTURES)
def test_a_slight_departure_in_large_data_is_minor_however_clear(code):
    table = departing(code, 100_000, 0.1)
    assert table.loc[code, "p_value"] < 1e-8
    assert table.loc[code, "verdict"] == "minor"
    assert 0 < table.loc[code, "size"] < 0.1
    assert problems(table) == []


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_true_model_is_seldom_faulted(weights):
    tables = []
    for seed in range(80):
        data = sample(100, seed)
        noise = np.random.default_rng([seed, 1]).standard_normal(100)
        data["y"] = data["a"] + noise / np.sqrt(data[weights] if weights else 1)
        tables.append(ir.ols("y ~ a + b + g", data, weights=weights).diagnostics())
    table = pd.concat(tables)
    assert (table["verdict"] == "problem").sum() <= 6  # four tests at 1%, 80 times: 3 are expected
    serial = table.loc["serial_correlation", "p_value"]
    assert stats.kstest(serial, "uniform").pvalue > 0.01


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_statistics_are_those_of_the_whitened_regression(weights):
    data = sample().assign(y=lambda d: d["y"] + 0.4 * d["b"] ** 2)
    w = data[weights] if weights else np.ones(120)
    plain, curved = (smf.wls(f, data, weights=w).fit() for f in ("y ~ a+b", "y ~ a+b+I(b**2)"))
    tests = ir.ols("y ~ a + b", data, weights=weights).residual_tests
    spread = het_breuschpagan(plain.wresid, plain.model.exog)[:2]
    close([tests.by_predictors.statistic, tests.by_predictors.p_value], spread)
    influence = sm.OLS(plain.model.wendog, plain.model.wexog).fit().get_influence()
    normality = stats.jarque_bera(influence.resid_studentized_internal)
    close([tests.normality.statistic, tests.normality.p_value], normality)
    statistic, p_value, _ = curved.compare_f_test(plain)
    curve = tests.curvature
    close([curve.statistic, curve.p_value], [statistic, 3 * p_value])  # RESET and two squares
    close(curve.size, 1 - curved.ssr / plain.ssr)
    assert curve.where == "b"


def test_reset_finds_a_missing_interaction():
    data = sample(300).assign(y=lambda d: (3 + d["a"]) * (3 + d["w"]) + 0.1 * d["b"])
    plain = smf.ols("y ~ a + w", data).fit()
    curved = smf.ols("y ~ a + w + I(f**2) + I(f**3)", data.assign(f=plain.fittedvalues)).fit()
    row = ir.ols("y ~ a + w", data).diagnostics().loc["nonlinearity"]
    assert (row["test"], row["verdict"]) == ("RESET", "problem")
    close(row["statistic"], curved.compare_f_test(plain)[0])


def test_right_weights_clear_unequal_variance_and_wrong_ones_cause_it():
    x, e, log_w = np.random.default_rng(0).standard_normal((3, 1000))
    unequal, equal = {"x": x, "y": x + e * np.exp(x / 2)}, {"x": x, "y": x + e}
    assert "unequal_variance" in problems(ir.ols("y ~ x", unequal).diagnostics())
    assert problems(ir.ols("y ~ x", unequal, weights=np.exp(-x)).diagnostics()) == []
    row = ir.ols("y ~ x", equal, weights=np.exp(log_w)).diagnostics().loc["unequal_variance"]
    assert row["verdict"] == "problem"
    assert "with the weights" in row["finding"]


@pytest.mark.parametrize(
    ("code", "options", "verdict"),
    [
        ("unequal_variance", {"cov": "HC3"}, "handled"),
        ("serial_correlation", {"cov": "HC3"}, "problem"),
        ("serial_correlation", {"cov": "HAC"}, "handled"),
        ("serial_correlation", {"cluster": np.arange(1000) // 25}, "handled"),
        ("serial_correlation", {"cluster": np.arange(1000) % 40}, "problem"),
    ],
)
def test_only_the_right_covariance_handles_a_departure(code, options, verdict):
    assert departing(code, 1000, 1, **options).loc[code, "verdict"] == verdict


def test_the_correlation_that_fixed_effects_cause_is_not_blamed_on_the_data():
    data = sample(200).assign(pair=np.arange(200) // 2)
    table = ir.ols("y ~ a + b + g + C(pair)", data).diagnostics()
    assert table.loc["serial_correlation", "verdict"] == "ok"


@pytest.mark.parametrize(
    ("response", "offered"),
    [("y", True), ("log(grown)", False), ("negative", False), ("mirrored", False)],
)
def test_a_log_of_the_response_is_offered_only_where_it_can_help(response, offered):
    x, e = np.random.default_rng(0).standard_normal((2, 500))
    y = np.exp(x / 2 + e / 4)
    data = {"x": x, "y": y, "grown": np.exp(y), "negative": y - 1, "mirrored": 50 - y}
    table = ir.ols(f"{response} ~ x", data).diagnostics().loc[["nonlinearity", "unequal_variance"]]
    assert len(problems(table)) == 2
    assert table["remedy"].str.contains("log of the response").tolist() == [offered] * 2


def test_rows_sorted_by_the_response_are_recognised():
    table = ir.ols("y ~ b", sample().sort_values("y")).diagnostics()
    assert "sorted by the response" in table.loc["serial_correlation", "finding"]


@pytest.mark.parametrize(
    ("column", "value"), [("y", 9999), ("y", 1e12), ("a", 99), ("a", 99_999_999)]
)
def test_a_code_for_a_missing_value_is_traced_to_its_row(column, value):
    data = sample(500)
    data.loc[41, column] = value
    row = ir.ols("y ~ a + b", data).diagnostics().loc["influential_rows"]
    assert row["verdict"] == "problem"
    assert "row 42" in row["finding"]


@pytest.mark.parametrize(("apart", "verdict"), [(0.1, "minor"), (0.01, "problem")])
def test_overlap_is_a_problem_only_where_it_widens_an_interval_thirtyfold(apart, verdict):
    data = sample().assign(near=lambda d: d["a"] + apart * d["w"])
    widening = 1 / np.sqrt(1 - data["a"].corr(data["near"]) ** 2)
    assert (widening > 30) == (verdict == "problem")
    assert ir.ols("y ~ a + near", data).diagnostics().loc["collinearity", "verdict"] == verdict


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + a", "y ~ a + b", "y ~ g"])
@pytest.mark.parametrize("n", [4, 5, 30])
def test_tiny_models_get_every_verdict(formula, n):
    fit = ir.ols(formula, sample(30).head(n))
    assert fit.diagnostics()["verdict"].isin(["ok", "minor", "problem"]).tolist() == [True] * 6
    close(fit.sensitivity()[["classical_low", "classical_high"]], fit.conf_int())


@pytest.mark.parametrize("model", [ir.ols, ir.mle])
@pytest.mark.parametrize("formula", ["y ~ a + b + g", "y ~ 0 + a + g"])
@pytest.mark.parametrize("robust", [{}, {"cluster": "site", "cov": "CR2"}])
def test_the_sensitivity_table_is_three_real_fits(model, formula, robust):
    data = sample(300)
    fit = model(formula, data, weights="w", **robust)
    worst = fit.influence()["cooks_distance"].nlargest(3).index
    views = {
        "classical": ir.ols(formula, data, weights="w"),
        "robust": ir.ols(formula, data, weights="w", **robust or {"cov": "HC3"}),
        "trimmed": ir.ols(formula, data.drop(worst), weights="w"),
    }
    table = fit.sensitivity(0.9)
    for name, view in views.items():
        close(table[[f"{name}_low", f"{name}_high"]], view.conf_int(0.9))
    assert ", ".join(map(str, worst)) in repr(table)


def test_a_conclusion_that_rests_on_one_row_is_marked():
    data = sample().assign(noise=np.random.default_rng(3).standard_normal(120))
    data.loc[0, ["noise", "y"]] = 12, 25
    fit = ir.ols("y ~ a + b + noise", data)
    assert fit.table().loc["noise", "p_value"] < 0.001
    assert fit.sensitivity().query("changes").index.tolist() == ["noise"]


def test_a_level_lost_with_the_influential_rows_has_no_trimmed_interval():
    data = sample(200)
    data.loc[[0, 1], ["g", "y"]] = [["z", 20], ["z", -20]]
    table = ir.ols("y ~ a + g", data).sensitivity()
    assert table.query("trimmed_low.isna()").index.tolist() == ["g[T.z]"]
