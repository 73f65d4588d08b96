"""Values from NIST, R (lm, car, sandwich, clubSandwich) and a textbook."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import inferreg as ir

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{i}" for i in range(1, 6)
]
LM = [
    "diabetes",
    "grunfeld_factor",
    "prostate",
    "prostate_factor",
    "prostate_train",
    "weighted_grunfeld",
]
ROBUST = ["grunfeld", "grunfeld_firm_effects", "grunfeld_gm", "grunfeld_weighted", "petersen"]
COVARIANCES = {
    **{kind: {"cov": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")},
    "newey_west_4": {"cov": "HAC", "lags": 4},
    "cluster_firm": {"cov": "CR1", "cluster": "firm"},
    "cluster_year": {"cov": "CR1", "cluster": "year"},
    "twoway": {"cov": "CR1", "cluster": ["firm", "year"]},
    "CR2_firm": {"cov": "CR2", "cluster": "firm"},
    "CR2_year": {"cov": "CR2", "cluster": "year"},
}
OTHER_CONVENTIONS = {"newey_west_4_adjust", "cluster_firm_CR0", "twoway_multi0"}


def load(reference, name):
    """R's values, the rows that R used, and a function that fits the same model."""
    values = json.loads((reference / "values" / f"{name}.json").read_text())
    if values["data"] == "diabetes.csv":
        data = ir.datasets.diabetes()
    else:
        data = pd.read_csv(reference / "data" / values["data"])
    if name.endswith("train"):
        data = data[data["train"]]
    if name.endswith("gm"):
        data = data[data["firm"] == "General Motors"]
    if "gleason" in data:
        data = data.assign(grade=data["gleason"].clip(upper=8))
    if values["weights"]:
        data = data.assign(w=1 / data["value"])
    formula = values["formula"].replace("factor(pmin(gleason, 8))", "C(grade)")
    weights = "w" if values["weights"] else None
    return values, data, lambda **options: ir.ols(formula, data, weights=weights, **options)


def in_r_order(table, r):
    """R sorts labels without regard to case."""
    terms = [term.replace("(Intercept)", "Intercept") for term in r["terms"]]
    terms = [re.sub(r"^firm(.+)", r"firm[T.\1]", term) for term in terms]
    return table.loc[[re.sub(r"^factor.*(\d)$", r"C(grade)[T.\1]", term) for term in terms]]


def close(ours, theirs):
    assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-8)


@pytest.mark.parametrize("name", NIST)
def test_nist_digits_are_reached(reference, name):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    fit = ir.ols(certified["formula"], reference / "nist" / f"{name}.csv")
    for key, ours in (("coef", fit.coef), ("se", fit.std_error)):
        exact = np.array(certified[key], float)
        error = np.abs(ours.to_numpy() - exact) / np.where(exact == 0, 1, np.abs(exact))
        assert error.max() <= 10 ** -certified["digits_required"][key]
    close([fit.sigma, fit.r_squared], [certified["resid_sd"], certified["r2"]])


@pytest.mark.parametrize("name", LM)
def test_the_table_and_summary_match_lm(reference, name):
    r, _, fitted = load(reference, f"lm_{name}")
    fit = fitted()
    columns = ["coef", "se", "t", "p", "ci_low", "ci_high"]
    close(in_r_order(fit.table(), r).drop(columns="df").T, [r[key] for key in columns])
    close(
        [fit.n_obs, fit.df_resid, fit.sigma, fit.r_squared, fit.adj_r_squared, fit.log_likelihood],
        [r[key] for key in ("n", "df_resid", "sigma", "r2", "adj_r2", "loglik")],
    )
    close([fit.aic + 2, fit.bic + np.log(fit.n_obs)], [r["aic"], r["bic"]])
    overall = fit.test().iloc[0][["statistic", "restrictions", "df", "p_value"]]
    close(overall, [r["f"][key] for key in ("statistic", "df1", "df2", "p")])
    for kind, errors in r["se_hc"].items():
        close(in_r_order(fitted(cov=kind).std_error, r), errors)


@pytest.mark.parametrize("name", LM)
def test_anova_and_diagnostics_match_car(reference, name):
    r, _, fitted = load(reference, f"lm_{name}")
    fit = fitted()
    anova = fit.anova()[["sum_sq", "df", "statistic", "p_value"]]
    close(anova.T, [r["anova2"][key] for key in ("ss", "df", "F", "p")])
    close(fit.vif(), r["vif"]["gvif"])
    columns = ["leverage", "cooks_distance", "standardized_residual", "studentized_residual"]
    close(fit.influence()[columns].T, [r[key] for key in ("hat", "cooks", "rstandard", "rstudent")])
    if r["bptest"]:
        ours, theirs = fit.residual_tests.by_predictors, r["bptest"]["koenker"]
        close([ours.statistic, ours.p_value], [theirs["statistic"], theirs["p"]])


@pytest.mark.parametrize("name", LM)
def test_prediction_intervals_match_lm(reference, name):
    r, data, fitted = load(reference, f"lm_{name}")
    expected = r["predict"]
    new = data.loc[np.array(expected["rows"]) - 1]
    for kind, key in (("mean", "conf"), ("observation", "pred")):
        ours = fitted().predict_interval(new, kind=kind)
        close(ours.T, [expected["fit"], expected[f"{key}_low"], expected[f"{key}_high"]])


@pytest.mark.parametrize("name", ROBUST)
def test_robust_covariances_match_sandwich_and_clubsandwich(reference, name):
    r, _, fitted = load(reference, f"robust_{name}")
    for key in r["cov"].keys() - OTHER_CONVENTIONS:
        expected, fit = r["cov"][key], fitted(**COVARIANCES[key])
        errors = np.array(expected["se"], float)
        assert_allclose(in_r_order(fit.std_error, r), errors, rtol=1e-8, err_msg=key)
        scale = np.outer(errors, errors)
        matrix = in_r_order(in_r_order(fit.covariance, r).T, r)
        assert_allclose(matrix / scale, expected["vcov"] / scale, atol=1e-8, err_msg=key)
        if "df" in expected:
            close(in_r_order(fit.table(), r)[["df", "p_value"]].T, [expected["df"], expected["p"]])


def test_table_3_2_of_the_elements_of_statistical_learning(reference):
    book = json.loads((reference / "values" / "esl_prostate_tables.json").read_text())
    data, names = pd.read_csv(reference / "data" / "prostate.csv"), book["terms"][1:]
    data[names] = (data[names] - data[names].mean()) / data[names].std()
    table = ir.ols("lpsa ~ " + " + ".join(names), data[data["train"]]).table()
    expected = [book["table_3_2"][key] for key in ("coef", "se", "z")]
    assert_allclose(table[["estimate", "std_error", "statistic"]].T, expected, atol=0.005, rtol=0)


def test_no_house_alone_in_its_level_earns_a_robust_p_value(reference):
    path = reference / "data" / "ames.csv"
    formula = "log(SalePrice) ~ `Gr Liv Area` + Neighborhood + `Roof Matl` + `Condition 2`"
    fit = ir.ols(formula, path, cov="HC1")
    alone = ["Neighborhood[T.Landmrk]", "Roof Matl[T.Membran]", "Condition 2[T.RRAe]"]
    assert fit.table().loc[alone, "p_value"].isna().all()
    assert np.isfinite(fit.table().loc["Gr Liv Area", "p_value"])
