"""Mixed models against lme4's values, dense algebra, and the exact tests of balanced designs."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from grouped_support import Dense, ones, panel, reference_case, with_x
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import codes, message

import inferreg as ir
from inferreg.data.formula.rewriting import with_replaced
from inferreg.solvers import mixed as remainder

DATA = panel(1)
DATA["y"] += (
    np.sin(3 * DATA["worker"]) * DATA["x"] + np.cos(DATA["firm"].str[1].astype(int) * 2) * DATA["x"]
)
X = np.column_stack([np.ones(len(DATA)), DATA["x"], DATA["z"]])
TERMS = {
    "(1 | worker)": [("worker", ones)],
    "(x | worker)": [("worker", with_x)],
    "(x || worker)": [("worker", ones), ("worker", lambda rows: rows[["x"]].to_numpy())],
    "(1 | worker) + (1 + x | firm) + (1 | year)": [
        ("worker", ones),
        ("firm", with_x),
        ("year", ones),
    ],
}


def covariances(fit):
    return fit.components.covariances


@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("name", ["dyestuff2", "pastes", "penicillin", "sleepstudy", "wagepan"])
def test_lme4s_values(reference, name, method):
    case, data = reference_case(reference, f"mixed_{name}")
    fit, theirs = ir.mixed(case["formula"], data, method), case[method]
    assert fit.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=1e-8)
    for column, tolerance in (("estimate", 1e-6), ("std_error", 1e-5), ("df", 1e-4)):
        assert_allclose(fit.table()[column], theirs["terms"][column], tolerance)
    parts = pd.DataFrame(theirs["components"])
    sizes = [np.sqrt(c.diagonal()) for c in covariances(fit)]
    assert_allclose(np.r_[(*sizes, fit.sigma)], parts["sdcor"][parts["var2"].isna()], 1e-4)
    assert_allclose(fit.correlations["correlation"], parts["sdcor"][parts["var2"].notna()], 1e-3)
    assert_allclose(fit.predict(data.head(6)), theirs["first_fitted"], 1e-5)
    assert ("variance_zero" in codes(fit)) == theirs["singular"]
    assert all(note.severity == "info" for note in fit.notes)


@pytest.mark.parametrize(("method", "weights"), [("reml", None), ("ml", "w")])
@pytest.mark.parametrize("random", TERMS)
def test_dense_algebra(random, method, weights):
    fit = ir.mixed(f"y ~ x + z + {random}", DATA, method, weights=weights)
    w, reml = DATA["w"].to_numpy() if weights else 1.0, method == "reml"
    dense = Dense(DATA, X, TERMS[random], covariances(fit), fit.sigma, w)
    assert fit.log_likelihood == pytest.approx(dense.log_likelihood(reml), abs=1e-9)
    assert_allclose(fit.coef, dense.coef, 1e-9)
    assert_allclose(fit.covariance, dense.covariance, 1e-8)
    assert_allclose(fit.predict(DATA), X @ dense.coef + dense.z @ dense.effects, atol=1e-9)
    table, effects = fit.group_effects(), np.eye(len(dense.effects))
    errors = np.sqrt(dense.error_variances(np.zeros((len(effects), 3)), effects))
    assert_allclose(np.sort(table["estimate"]), np.sort(dense.effects), atol=1e-9)
    assert_allclose(np.sort(table["std_error"].fillna(0)), np.sort(errors), atol=1e-8)
    rng = np.random.default_rng(0)
    for _ in range(6):  # no nearby variances fit better
        moves = [np.eye(len(c)) + 0.01 * rng.normal(size=c.shape) for c in covariances(fit)]
        moved = [m @ c @ m.T for m, c in zip(moves, covariances(fit), strict=True)]
        assert (
            Dense(DATA, X, TERMS[random], moved, fit.sigma, w).log_likelihood(reml)
            < fit.log_likelihood + 1e-9
        )
    assert {check.status for check in fit.cross_check(0.95)} == {"agrees"}


def test_intervals_tell_a_known_group_from_a_new_one():
    random = "(1 | worker) + (1 + x | firm) + (1 | year)"
    fit = ir.mixed(f"y ~ x + z + {random}", DATA)
    dense = Dense(DATA, X, TERMS[random], covariances(fit), fit.sigma)
    new = pd.DataFrame(
        {"x": 1.5, "z": 0.5, "worker": [3, 99, 3], "firm": ["f1", "f1", "new"], "year": 2001}
    )
    x, z = np.tile([1, 1.5, 0.5], (3, 1)), dense.z_of(new)
    unknown = [0, covariances(fit)[0][0, 0], x[0, :2] @ covariances(fit)[1] @ x[0, :2]]
    with pytest.warns(ir.InferregWarning, match="2 rows with no known level"):
        mean = fit.predict_interval(new, kind="mean")
    assert_allclose(mean["prediction"], x @ dense.coef + z @ dense.effects, 1e-9)
    errors = np.sqrt(dense.error_variances(x, z) + unknown)
    critical = (mean["high"] - mean["prediction"]) / errors
    assert_allclose(critical, critical[0], 1e-8)
    assert stats.norm.ppf(0.975) < critical[0] < stats.t.ppf(0.975, 3)
    assert (fit.predict_interval(new)["high"] > mean["high"]).all()
    assert fit.predict(new[["x", "z"]])[0] == pytest.approx(x[0] @ dense.coef)


def nested(outer=160, seed=0):
    rng = np.random.default_rng(seed)
    school, room = np.arange(4 * outer) // 4, np.arange(4 * outer) // 2
    x = rng.normal(size=4 * outer)
    y = (
        x
        + rng.normal(size=outer)[school]
        + rng.normal(size=2 * outer)[room]
        + rng.normal(size=len(x))
    )
    return pd.DataFrame({"school": school, "room": room % 2, "own": room, "x": x, "y": y})


def test_many_nested_levels_are_factorised_in_blocks(monkeypatch):
    monkeypatch.setattr(remainder, "MOST_CROSSED", 100)
    monkeypatch.setattr("inferreg.noise.mixed.MOST_SHARED", 0)
    data = nested()
    fit = ir.mixed("y ~ x + (1 | school/room)", data)
    dense = Dense(
        data, with_x(data), [("own", ones), ("school", ones)], covariances(fit), fit.sigma
    )
    assert fit.log_likelihood == pytest.approx(dense.log_likelihood(True), abs=1e-8)
    errors = np.sqrt(dense.error_variances(np.zeros((480, 2)), np.eye(480)))
    assert_allclose(np.sort(fit.group_effects()["std_error"]), np.sort(errors), 1e-8)
    exact = 1.96 * np.sqrt(dense.error_variances(with_x(data), dense.z))
    table, notes = fit.predictor().table(data, "mean")
    assert (table["high"] - table["prediction"] > exact).all()
    assert [note.code for note in notes] == ["effects_taken_apart"]
    with pytest.raises(ir.InferregError, match="the limit is 100"):
        ir.mixed("y ~ x + (1 | own) + (1 | other)", data.assign(other=data.index % 159))


def split_plot(seed=0):
    rng = np.random.default_rng(seed)
    plot, dose = (part.ravel() for part in np.indices((12, 3)))
    y = 2 * rng.normal(size=12)[plot] + 0.5 * dose + rng.normal(size=36)
    return pd.DataFrame(
        {"plot": plot, "seed": np.array(list("abc"))[plot % 3], "dose": dose, "y": y}
    )


def test_a_split_plot_has_the_tests_of_its_analysis_of_variance():
    data = split_plot()
    fit = ir.mixed("y ~ seed * C(dose) + (1 | plot)", data)
    plots = data.groupby("plot").agg({"y": "mean", "seed": "first"})
    between = stats.f_oneway(*(rows["y"] for _, rows in plots.groupby("seed")))
    full, fewer = (smf.ols(f"y ~ C(plot) + {t}", data).fit() for t in ("seed:C(dose)", "C(dose)"))
    table = fit.anova()
    assert_allclose(table["df_resid"], [9, 18, 18], 1e-5)
    assert_allclose(table.iloc[0][["statistic", "p_value"]], between, 1e-5)
    assert_allclose(table.iloc[2][["statistic", "p_value"]], full.compare_f_test(fewer)[:2], 1e-5)
    whole_plots = ir.ols("y ~ seed", plots)
    for ask in ("means", "contrasts"):
        assert_allclose(getattr(fit, ask)("seed"), getattr(whole_plots, ask)("seed"), 1e-5)
    inside = np.sqrt(full.scale)
    outside = np.sqrt(whole_plots.sigma**2 - inside**2 / 3)
    assert_allclose(fit.variance_components["sd"], [outside, inside], 1e-6)
    assert fit.icc == pytest.approx(outside**2 / (outside**2 + inside**2), 1e-6)


def test_sleepstudys_profile_intervals_are_those_of_lme4s_confint(reference):
    case, data = reference_case(reference, "mixed_sleepstudy")
    table = ir.mixed(case["formula"], data, "ml").variance_components
    expected = [[14.382, 37.716], [3.801, 8.753], [22.898, 28.858]]
    assert_allclose(table[["conf_low", "conf_high"]], expected, atol=1e-3)
    assert table[["group", "term"]].values.tolist()[1:] == [["Subject", "Days"], ["Residual", ""]]


@pytest.mark.parametrize("spread", [1, 0])
def test_at_each_end_of_an_interval_the_profile_has_fallen_by_its_quantile(spread):
    data = split_plot()
    data["y"] -= (1 - spread) * 0.9 * data.groupby("plot")["y"].transform("mean")
    with warnings.catch_warnings(action="error"):
        fit = ir.mixed("y ~ 1 + (1 | plot)", data)
    table = fit.variance_intervals(0.9)

    def fall(row, end, other):
        sd, sigma = (end, other) if row == 0 else (other, end)
        dense = Dense(data, ones(data), [("plot", ones)], [np.array([[sd**2]])], sigma)
        return 2 * (fit.log_likelihood - dense.log_likelihood(True))

    for row, ends in enumerate(table[["conf_low", "conf_high"]].to_numpy()):
        for end in ends[ends > 0]:
            least = optimize.minimize_scalar(lambda v: fall(row, end, v), bounds=(1e-6, 9))  # noqa: B023
            assert least.fun == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-3)
    assert (table["conf_low"][0] == table["sd"][0] == 0) == (spread == 0)
    assert fit.group_effects()["conf_low"].isna().all() == (spread == 0)
    assert ("estimated as zero" in message(fit, "variance_zero")) == (spread == 0)


def test_a_profile_goes_past_the_saddle_where_other_effects_have_no_variance():
    data = pd.read_csv(Path(__file__).parents[1] / "cases" / "saddle.csv")
    fit = ir.mixed("y ~ a + b + (1 + a + b | g)", data)
    x, end = np.c_[np.ones(48), data[["a", "b"]]], fit.variance_components["conf_high"][0]
    same, y = data["g"].to_numpy() == data[["g"]].to_numpy(), data["y"].to_numpy()

    def fall(free):
        z = x @ [[end, 0, 0], [*free[:2], 0], free[2:5]]
        v = same * (z @ z.T) + np.exp(free[5]) * np.eye(48)
        products = np.c_[x, y].T @ np.linalg.solve(v, np.c_[x, y])
        root = np.linalg.cholesky(products).diagonal()
        deviance = np.linalg.slogdet(v)[1] + 2 * np.log(root[:3]).sum() + root[3] ** 2
        return deviance + 45 * np.log(2 * np.pi) + 2 * fit.log_likelihood

    starts = np.random.default_rng(0).normal(size=(8, 6)) / 3
    least = min(optimize.minimize(fall, start).fun for start in starts)
    assert least == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize(("unit", "origin"), [(1e-7, 0), (1e6, 0), (1, 1e6)])
def test_units_and_origins_change_nothing(unit, origin):
    moved = DATA.assign(x=DATA["x"] * unit + origin, y=DATA["y"] * 1e5)
    found, expected = (ir.mixed("y ~ x + z + (x | worker)", data, "ml") for data in (moved, DATA))
    columns = ["statistic", "df"]
    assert_allclose(found.table()[columns][1:], expected.table()[columns][1:], 1e-6)
    assert found.log_likelihood + len(DATA) * np.log(1e5) == pytest.approx(
        expected.log_likelihood, abs=1e-6
    )
    assert_allclose(found.predict(moved), expected.predict(DATA) * 1e5, 1e-5)


def test_groups_far_larger_than_the_noise_are_fitted_exactly():
    data = split_plot()
    data["y"] += 1e4 * np.sin(data["plot"])
    fit = ir.mixed("y ~ dose + (1 | plot)", data)
    assert fit.sigma == pytest.approx(
        np.sqrt(smf.ols("y ~ dose + C(plot)", data).fit().scale), 1e-5
    )
    assert_allclose(fit.table()["df"], [11, 23], 1e-3)
    assert not fit.notes


def test_a_likelihood_ratio_refits_by_ml_only_where_the_terms_differ():
    def fit(formula, method="reml"):
        return ir.mixed(formula, DATA, method)

    larger, fewer, simpler = (
        "y ~ x + z + (x | worker)",
        "y ~ x + (x | worker)",
        "y ~ x + z + (1 | worker)",
    )
    gain = 2 * (fit(larger, "ml").log_likelihood - fit(fewer, "ml").log_likelihood)
    table = fit(larger).likelihood_ratio(fit(fewer))
    assert_allclose(table.iloc[0], [gain, 1, stats.chi2.sf(gain, 1)], 1e-6)
    assert "refitted" in table.attrs["method"]
    gain = 2 * (fit(larger).log_likelihood - fit(simpler).log_likelihood)
    expected = [gain, 2, stats.chi2.sf(gain, [1, 2]).mean()]
    assert_allclose(fit(larger).likelihood_ratio(fit(simpler)).iloc[0], expected, 1e-6)
    plain = ir.ols("y ~ x + z", DATA)
    gain = 2 * (fit(simpler, "ml").log_likelihood - plain.log_likelihood)
    expected = [gain, 1, stats.chi2.sf(gain, 1) / 2]
    assert_allclose(fit(simpler, "ml").likelihood_ratio(plain).iloc[0], expected, 1e-6)
    assert fit(simpler, "ml").aic == pytest.approx(plain.aic - gain + 2)
    with pytest.raises(ir.InferregError, match="on the larger fit"):
        fit(simpler).likelihood_ratio(fit(larger))
    with pytest.raises(ir.InferregError, match="not nested"):
        fit(larger).likelihood_ratio(fit("y ~ x + (1 | firm)"))


@pytest.mark.parametrize(
    "formula", ["y ~ x + C(worker) + (1 | worker)", "y ~ x + (1 | worker) + (1 | twin)"]
)
def test_variances_that_the_data_cannot_tell_apart_are_cautioned(formula):
    assert "'worker'" in message(
        ir.mixed(formula, DATA.assign(twin=-DATA["worker"])), "variance_unidentified"
    )


def test_a_missing_random_slope_is_found_and_its_formula_given():
    rng = np.random.default_rng(0)
    g, x = np.arange(300) // 10, rng.normal(size=300)
    data = pd.DataFrame(
        {"g": g, "x": x, "y": rng.normal(size=30)[g] * (1 + x) + rng.normal(size=300)}
    )
    check = ir.mixed("y ~ x + (1 | g)", data).diagnostics().loc["slope_varies"]
    assert (check["verdict"], check["remedy"]) == (
        "problem",
        'Let it vary, with formula="y ~ x + (1 + x | g)".',
    )
    assert (
        ir.mixed("y ~ x + (1 + x | g)", data).diagnostics().loc["slope_varies", "verdict"] == "ok"
    )


def test_where_the_model_holds_clustered_errors_agree_with_it_however_large_the_groups_effects():
    rng = np.random.default_rng(0)
    g, t = np.arange(600) // 12, np.arange(600) % 12
    own = 10 * rng.normal(size=(2, 50))[:, g]
    data = pd.DataFrame(
        {"g": g, "t": t, "arm": g % 2, "y": own[0] + own[1] * t + rng.normal(size=600)}
    )
    check = ir.mixed("y ~ t * arm + (t | g)", data).diagnostics().loc["slope_varies"]
    assert check["statistic"] == pytest.approx(np.sqrt(48 / 50), 1e-5)  # as for two samples of 25


def test_cell_means_are_tested_as_with_an_intercept():
    found = (ir.mixed(f"y ~ {zero} kind + (1 | worker)", DATA).test() for zero in ("0 +", ""))
    assert_allclose(*found, 1e-5)


def test_a_remedy_leaves_the_random_effects_as_they_are():
    formula = with_replaced("y ~ t + z + (t | g)", {"t": "C(t)", "z": ""})
    assert formula == "y ~ C(t) + (t | g)"
    assert with_replaced("y ~ t + z | g", {"t": "ns(t, 3)", "z": ""}) == "y ~ ns(t, 3) | g"


def test_a_remedy_leaves_a_test_as_it_is():
    assert with_replaced("y ~ t + (t > 2)", {"t": "log(t)"}) == "y ~ log(t) + (t > 2)"


def test_a_redundant_column_is_left_out():
    data = DATA.assign(total=DATA["x"] + DATA["z"])
    fit, expected = (ir.mixed(f"y ~ x + z{more} + (x | worker)", data) for more in (" + total", ""))
    assert fit.aliased == ["total"]
    assert_allclose(fit.predict_interval(data), expected.predict_interval(data), 1e-6)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x", "needs a random effect"),
        ("y ~ x * (1 | worker)", "can only be added"),
        ("y ~ x + (0 | worker)", "Nothing varies"),
        ("y ~ x + (1 | worker) + (x | worker)", "in two terms"),
        ("y ~ x + (1 | worker:year)", "cannot be told from the residual"),
        ("y ~ x + (1 | same)", "has one level"),
        ("y ~ x + (same | worker)", "it is constant"),
        ("region ~ x + (1 | worker)", "constant within each group"),
        ("y ~ x + (C(year) * kind | firm)", "the limit is 45"),
    ],
)
def test_a_refusal_says_why(formula, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.mixed(formula, DATA.assign(same=2))
