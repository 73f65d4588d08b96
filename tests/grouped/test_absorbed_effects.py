"""Absorbed effects give what dummies give: by fixest's values, statsmodels and our own fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from grouped_support import dummies, panel, reference_case
from numpy.testing import assert_allclose
from support import codes, message

import inferreg as ir
from inferreg.data.design.grouping import joining_rows
from inferreg.solvers import fixed_effects as effects

DATA = panel(2)
FORMS = {
    "worker": "C(worker)",
    "worker + firm": "C(worker) + firm",
    "year + worker + firm": "C(worker) + firm + C(year)",
    "region:year + worker": "C(worker) + C(region):C(year)",
}
SLOPES = ["x", "z"]


def both(effects="year + worker + firm", terms="x + z", fit=ir.ols, **options):
    formulas = f"y ~ {terms} | {effects}", f"y ~ {FORMS[effects]} + {terms}"
    return [fit(formula, DATA, **options) for formula in formulas]


@pytest.mark.parametrize("name", ["fatalities", "fatalities_weighted", "wagepan_two_waves"])
def test_fixests_values(reference, name):
    case, data = reference_case(reference, f"absorbed_{name}")
    data = data[data["year"] >= (case["from_year"] or 0)]
    for cov, errors in case["se"].items():
        cluster = case["cluster"] if cov == "CR1" else None
        fit = ir.ols(case["formula"], data, weights=case["weights"], cov=cov, cluster=cluster)
        assert (fit.coef.index.tolist(), fit.n_obs) == (case["terms"], case["n"])
        assert_allclose([fit.coef, fit.std_error], [case["coef"], errors], 1e-9)
        assert fit.within_r_squared == pytest.approx(case["within_r_squared"], 1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("form", FORMS)
def test_statsmodels_with_dummies(form, weights):
    model = smf.wls(f"y ~ x + z + {FORMS[form]}", DATA, weights=DATA[weights] if weights else 1)
    for cov in ("classical", "HC1", "HC2", "HC3"):
        fit = ir.ols(f"y ~ x + z | {form}", DATA, weights=weights, cov=cov)
        theirs = model.fit(cov_type=cov.replace("classical", "nonrobust"))
        assert_allclose(
            [fit.coef, fit.std_error], [theirs.params[SLOPES], theirs.bse[SLOPES]], 1e-9
        )
    found = [fit.df_resid, fit.log_likelihood, fit.aic, fit.r_squared, fit.adj_r_squared]
    assert_allclose(
        found, [theirs.df_resid, theirs.llf, theirs.aic, theirs.rsquared, theirs.rsquared_adj]
    )
    assert_allclose(fit.predict(DATA), theirs.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"weights": "w", "cov": "HC1"}])
def test_means_contrasts_and_slopes_are_those_of_dummies(options):
    fits = both(terms="x * kind + z", **options)
    for ask in (
        lambda fit: fit.means("kind"),
        lambda fit: fit.means("x", at=[-1, 2]),
        lambda fit: fit.contrasts("kind"),
        lambda fit: fit.slopes("x", by="kind"),
        lambda fit: fit.test("x = z"),
    ):
        pd.testing.assert_frame_equal(*map(ask, fits), rtol=1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
def test_rows_and_predictions_are_those_of_dummies(weights):
    fits, new = both(weights=weights), DATA.assign(firm=DATA["firm"].to_numpy()[::-1], x=1.5)
    for ask in (
        lambda fit: fit.influence(),
        lambda fit: fit.predict_interval(new, kind="mean"),
        lambda fit: fit.predict_interval(new),
        lambda fit: fit.sensitivity().loc[SLOPES, ["classical_low", "trimmed_low", "trimmed_high"]],
    ):
        pd.testing.assert_frame_equal(*(pd.DataFrame(ask(fit)) for fit in fits), rtol=1e-7)


def test_the_mle_is_that_of_dummies_but_for_the_rows_that_the_effects_take():
    absorbed, plain = both(fit=ir.mle)
    factor = np.sqrt(plain.n_obs / (plain.df_resid + len(SLOPES)))
    assert_allclose(absorbed.std_error, plain.std_error[SLOPES] * factor, 1e-8)
    assert absorbed.log_likelihood == pytest.approx(plain.log_likelihood)
    assert "normal_interval_short" not in codes(absorbed)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("form", ["worker", "year + worker + firm"])
@pytest.mark.parametrize("cluster", ["worker", "firm"])
def test_cr2_and_the_bootstrap_are_those_of_dummies(form, cluster, weights):
    absorbed, plain = both(form, cluster=cluster, cov="CR2", weights=weights)
    pd.testing.assert_frame_equal(absorbed.table(), plain.table().loc[SLOPES], rtol=1e-7)
    found, expected = (fit.bootstrap("z", 99).iloc[0, -3:] for fit in (absorbed, plain))
    assert_allclose(found, expected, 1e-7)


def test_the_bootstrap_by_row_is_that_of_dummies():
    assert_allclose(*(fit.bootstrap("z", 99).dropna(axis=1) for fit in both()), 1e-7)


@pytest.mark.parametrize(
    ("cluster", "uncounted"),
    [("kind", 0), ("region", 23), ("firm", 5), (["worker", "year"], 24 + 5 - 2)],
)
def test_cr1_does_not_count_effects_within_the_clusters(cluster, uncounted):
    absorbed, plain = both(cluster=cluster, cov="CR1")
    factor = np.sqrt(plain.df_resid / (plain.df_resid + uncounted))
    assert_allclose(absorbed.std_error, plain.std_error[SLOPES] * factor, 1e-9)


def test_the_hidden_intercept_draws_no_caution_under_two_way_clusters():
    fit = ir.ols("y ~ x | worker + year", DATA, cluster=["worker", "year"])
    assert fit.std_error["x"] > 0 and not {"covariance_not_psd", "variance_undefined"} & codes(fit)


def test_a_difference_in_differences_is_stated_without_its_absorbed_parts():
    data = DATA.assign(treated=DATA["worker"] % 2, after=1 * (DATA["year"] > 2001))
    data["y"] += 6 * data["treated"] * data["after"]
    formula = "y ~ treated * after | worker + year"
    analysis = ir.analyze(formula, data, models="ols", sections="data", focus="treated")
    theirs = smf.ols("y ~ treated:after + C(worker) + C(year)", data).fit()
    assert_allclose(analysis.findings["estimate"][0], theirs.params["treated:after"], 1e-9)
    assert "has no estimate" not in repr(analysis) and "absorb 'treated'" not in repr(analysis)


def test_dummies_within_the_clusters_point_to_the_bar():
    fit = ir.ols("y ~ x + C(worker) + z", DATA, cluster="worker", cov="CR1")
    assert 'formula="y ~ x + z | worker"' in message(fit, "nested_dummies")
    better = ir.ols("y ~ x + z | worker", DATA, cluster="worker", cov="CR1")
    excess = fit.std_error["x"] / better.std_error["x"] - 1
    assert f"{excess:.0%} larger" in message(fit, "nested_dummies")
    assert "nested_dummies" not in codes(ir.ols("y ~ x + firm", DATA, cluster="worker", cov="CR1"))


def test_means_say_that_clustered_errors_miss_the_level():
    with pytest.warns(ir.InferregWarning, match="overall level"):
        ir.ols("y ~ kind | worker", DATA, cluster="worker").means("kind")


def test_group_effects_are_the_dummies_coefficients():
    table = ir.ols("y ~ x | worker + firm", DATA).group_effects()
    theirs = smf.ols("y ~ 0 + C(worker) + C(firm) + x", DATA).fit().params
    assert_allclose(table["estimate"].drop("firm[f0]"), theirs[:-1], 1e-9)
    assert table.loc["firm[f0]", ["estimate", "group", "level"]].tolist() == [0, "firm", "f0"]


def rank_of(data, groups):
    return np.linalg.matrix_rank(np.hstack([dummies(data[g], data[g].unique()) for g in groups]))


def test_groups_that_are_not_connected_cost_fewer_degrees_of_freedom():
    data = DATA.assign(firm=DATA["firm"] + (DATA["worker"] % 2).astype(str))
    fit = ir.ols("y ~ x | worker + firm", data)
    assert fit.df_resid == len(data) - 1 - rank_of(data, ["worker", "firm"]) == len(data) - 35
    assert "2 of their 36 effects" in message(fit, "effects_not_connected")
    with pytest.warns(ir.InferregWarning, match="not connected"):
        found = fit.predict({"x": [0, 0], "worker": [0, 0], "firm": ["f10", "f11"]})
    assert found.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "groups", [("age", "year", "cohort"), ("worker", "region", "firm"), ("age", "worker", "year")]
)
def test_relations_among_three_groupings_are_counted(groups):
    data = DATA.assign(cohort=DATA["worker"] % 4, age=DATA["year"] - DATA["worker"] % 4)
    fit = ir.ols(f"y ~ x | {' + '.join(groups)}", data)
    assert fit.df_resid == fit.n_obs - 1 - rank_of(data, groups) and fit.n_obs == len(data)


def test_rows_alone_in_a_group_go_until_none_is():
    chain = pd.DataFrame({"worker": [90, 90, 91], "firm": ["f0", "new", "new"], "x": 1.0, "y": 5.0})
    fit = ir.ols("y ~ x | worker + firm", pd.concat([DATA, chain]), cov="HC1")
    assert "3 of" in message(fit, "singletons")
    pd.testing.assert_frame_equal(
        fit.table(), ir.ols("y ~ x | worker + firm", DATA, cov="HC1").table()
    )
    assert ir.ols("y ~ x | worker", pd.concat([DATA, chain])).n_obs == len(DATA) + 2


@pytest.mark.parametrize("form", ["worker + year", "worker + firm + year"])
def test_a_predictor_that_the_effects_give_is_named(form):
    data = DATA.assign(age=DATA["year"] - 1970.3 + np.sin(DATA["worker"]))
    data["rest"] = data["age"] - data["x"]
    fit = ir.ols(f"y ~ age + x + rest + kind | {form}", data)
    assert fit.aliased == ["age", "rest"]
    assert "absorb 'age'" in message(fit, "absorbed_predictor")
    assert "'rest' follows from 'x' within groups" in message(fit, "aliased")
    expected = ir.ols(f"y ~ x + kind | {form}", data)
    pd.testing.assert_frame_equal(fit.table(), expected.table(), rtol=1e-8)
    pd.testing.assert_frame_equal(fit.means("kind"), expected.means("kind"), rtol=1e-8)
    assert_allclose(fit.predict(data), expected.predict(data), atol=1e-8)
    assert fit.slopes("age")["estimate"].isna().all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: ir.ols("y ~ x | firm", data),
        lambda data: ir.ols("y ~ lag(x, by=firm:worker)", data, time="year"),
        lambda data: ir.ols("y ~ x", data, cluster="firm"),
        lambda data: ir.mixed("y ~ x + (1 | firm)", data),
    ],
)
def test_a_slip_in_a_groups_label_makes_no_group_of_its_own(fit):
    slip = DATA.index == DATA.index[DATA["firm"] == "f1"][0]
    found = fit(DATA.assign(firm=DATA["firm"].mask(slip, "F1.")))
    assert "'F1.' (1 row) as 'f1'" in message(found, "labels_merged")
    assert_allclose(found.table(), fit(DATA).table())


def test_a_large_offset_or_unit_costs_no_digits():
    data = DATA.assign(x=DATA["x"] * 1e-9, z=DATA["z"] + 1e6, y=DATA["y"] + 1e4 * DATA["worker"])
    found, expected = (ir.ols("y ~ x + z | worker + firm", d).table() for d in (data, DATA))
    assert_allclose(found["statistic"], expected["statistic"], 1e-8)


def jobs(reach):
    """A ring of 400 firms. A worker's second firm is within `reach` of the first."""
    rng = np.random.default_rng(0)
    first = np.arange(1200) % 400
    firm = np.column_stack([first, first, (first + rng.integers(1, reach + 1, 1200)) % 400]).ravel()
    x = rng.normal(size=3600) + np.sin(firm / 64)
    y = x + np.cos(firm / 64) + rng.normal(size=3600)
    return pd.DataFrame({"worker": np.arange(3600) // 3, "firm": firm, "x": x, "y": y})


@pytest.mark.parametrize("reach", [1, 399])
def test_many_levels_well_or_badly_mixed(reach, monkeypatch):
    data, calls, splu = jobs(reach), [], effects.splu
    monkeypatch.setattr(effects, "splu", lambda *a, **k: calls.append(1) or splu(*a, **k))
    fit = ir.ols("y ~ x | worker + firm", data)
    table = np.column_stack([data[["x", "y"]], dummies(data["firm"], range(1, 400))])
    table -= np.repeat(table.reshape(1200, 3, -1).mean(axis=1), 3, axis=0)
    expected = np.linalg.lstsq(np.delete(table, 1, axis=1), table[:, 1])[0][0]
    assert fit.coef["x"] == pytest.approx(expected, 1e-10)
    assert (fit.df_resid, bool(calls)) == (3600 - 1200 - 399 - 1, reach == 1)
    assert "not_absorbed" not in codes(fit)


def test_a_solution_that_falls_short_is_cautioned(monkeypatch):
    monkeypatch.setattr(effects, "_MOST_STEPS", 3)
    analysis = ir.analyze("y ~ x | worker + firm", jobs(1), models="ols", sections="data")
    assert {"not_absorbed", "cross_check_disagrees"} <= codes(analysis)


@pytest.mark.parametrize("form", ["worker", "year + worker + firm"])
def test_held_out_error_is_that_of_refitting_without_each_fold(form):
    fit = ir.ridge(f"y ~ x + z | {form}", DATA, weights="w", folds=4)
    rows = fit.design.gather()
    piece = fit.by_fold.folds.fold_of(np.arange(len(DATA)), rows.groups)
    table = ir.compare(f"y ~ x + z | {form}", DATA, weights="w", folds=4, models="ols").table()
    for model, terms in (("ols", " + x + z"), ("mean", "")):
        errors = pd.concat(
            DATA["y"][piece == k]
            - smf.wls(f"y ~ {FORMS[form]}{terms}", (rest := DATA[piece != k]), weights=rest["w"])
            .fit()
            .predict(DATA[piece == k])
            for k in range(1, 5)
        )
        expected = np.sqrt(np.average(errors**2, weights=DATA["w"][errors.index]))
        assert table.loc[model, "rmse"] == pytest.approx(expected, 1e-9)
        if model == "ols":  # which is ridge with no penalty, scored from the moments alone
            flat = ir.ridge(f"y ~ x + z | {form}", DATA, weights="w", folds=4, lambdas=[1e-12, 1])
            assert flat.cv["mse"].iloc[-1] == pytest.approx(expected**2, 1e-8)


def test_held_out_data_is_scored_with_the_fitted_effects():
    train, test = DATA[DATA["year"] < 2003], DATA[DATA["year"] >= 2003]
    table = ir.compare("y ~ x + z | worker", train, test=test, models="ols").table()
    errors = test["y"] - smf.ols("y ~ x + z + C(worker)", train).fit().predict(test)
    assert table.loc["ols", "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-9)


@pytest.mark.parametrize("fit", [ir.lasso, ir.ridge])
def test_a_penalty_leaves_the_effects_alone(fit):
    absorbed = fit("y ~ x + z | worker", DATA, lam=0.3, standardize=False)
    plain = fit("y ~ x + z + C(worker)", DATA, lam=0.3, standardize=False, unpenalized="C(worker)")
    assert_allclose(absorbed.coef, plain.coef[SLOPES], 1e-7)
    assert_allclose(absorbed.predict(DATA), plain.predict(DATA), atol=1e-7)
    assert absorbed.effective_df == pytest.approx(plain.effective_df)


def test_a_new_group_has_no_prediction():
    fit = ir.ols("y ~ x | worker", DATA)
    with pytest.warns(ir.InferregWarning, match="'99' in 'worker'"):
        found = fit.predict(pd.DataFrame({"x": 0, "worker": [3.0, 99, np.nan]}))
    assert found.isna().tolist() == [False, True, True]


def test_a_likelihood_ratio_is_that_of_dummies():
    (larger, plain), (smaller, fewer) = both(), both(terms="x")
    assert_allclose(larger.likelihood_ratio(smaller), plain.likelihood_ratio(fewer), 1e-8)
    with pytest.raises(ir.InferregError, match="same absorbed effects"):
        larger.likelihood_ratio(ir.ols("y ~ x | worker", DATA))


def test_a_curve_is_seen_within_groups_and_two_waves_are_not_serial():
    rng = np.random.default_rng(0)
    g = np.arange(400) // 2
    x = rng.normal(size=200)[g] * 3 + rng.normal(size=400) * 0.3
    data = pd.DataFrame({"g": g, "x": x, "y": x + g + rng.normal(size=400)})
    assert set(ir.ols("y ~ x | g", data).diagnostics()["verdict"]) == {"ok"}
    bent = ir.ols("y ~ x | g", data.assign(y=data["y"] + x**2 / 2)).diagnostics()
    assert bent.loc["nonlinearity", "verdict"] == "problem"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ir.ols("y ~ x | worker | firm", DATA), "one '|'"),
        (lambda: ir.ols("y ~ x | worker[year]", DATA), "Slopes cannot be absorbed"),
        (lambda: ir.compare("y ~ x | worker", DATA, folds="region"), "whole levels of 'worker'"),
        (lambda: ir.compare("y ~ x | year", DATA, time="year", folds="forward:3"), "of 'year'"),
        (lambda: ir.compare("y ~ x + (1 | worker)", DATA, models="lasso"), "cannot fit"),
        (lambda: ir.analyze("y ~ x | worker", DATA, focus="worker"), "makes the groups"),
        (lambda: ir.ols("y ~ x | log(worker)", DATA), "not a column of groups"),
        (lambda: ir.ols("y ~ x | wroker", DATA), "Did you mean 'worker'"),
        (lambda: ir.ols("y ~ x | worker:year", DATA), "alone in a group"),
        (lambda: ir.ols("y ~ x + (1 | firm) | worker", DATA), "not both"),
        (lambda: ir.ols("y ~ x | worker", DATA, intercept=False), "hold the intercept"),
        (lambda: ir.ols("y ~ x", DATA).group_effects(), "no absorbed effects"),
        (lambda: ir.lasso("y ~ x + z | worker", DATA).infer(), "Use ols"),
        (lambda: ir.ridge("y ~ x | worker", DATA, folds="loo"), "Give a number"),
        (lambda: ir.audit("y ~ x | worker", DATA), "does not simulate"),
        (lambda: ir.ols("y ~ x | worker", jobs(1)).bootstrap("x"), "limit is 1,000 levels"),
        (lambda: ir.ols("y ~ x | worker", jobs(1), cluster="firm", cov="CR2"), 'cov="CR1"'),
    ],
)
def test_a_refusal_says_why(call, words):
    with pytest.raises(ir.InferregError) as raised:
        call()
    assert words in str(raised.value)


def test_the_rows_that_join_levels_are_the_earliest_that_would():
    first, second = np.random.default_rng(0).integers(0, 60, (2, 150))
    sets, expected = np.arange(120), []
    for row, (a, b) in enumerate(zip(first, second + 60, strict=True)):
        if sets[a] != sets[b]:
            sets[sets == sets[a]] = sets[b]
            expected.append(row)
    assert sorted(joining_rows(first, second)) == expected
