"""A named control, a 0/1 outcome, and groups that a number keeps apart."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from report_support import about, figures, first_screen, interval
from scipy import stats
from support import codes, message

import inferreg as ir


def arms(labels=("high", "low", "placebo"), n=25):
    data = pd.DataFrame({"arm": np.repeat(labels, n)})
    noise = np.random.default_rng(3).normal(size=len(data))
    return data.assign(y=noise - 0.9 * (data["arm"] == labels[0]))


@pytest.mark.parametrize(
    ("labels", "term"),
    [
        (("high", "low", "placebo"), "arm"),
        (("high", "low", "0_Control"), "arm"),
        (("high", "control", "PBO"), "arm"),
        (("high", "placebo", "usual"), "C(arm, ref='usual')"),
    ],
)
def test_each_arm_is_stated_against_the_control_by_dunnetts_method(labels, term):
    data = arms(labels)
    analysis = ir.analyze(f"y ~ {term}", data, focus="arm", cov="classical")
    *others, control = (data.loc[data["arm"] == label, "y"] for label in labels)
    theirs = stats.dunnett(*others, control=control, random_state=0)
    assert_allclose(analysis.findings["estimate"], [y.mean() - control.mean() for y in others])
    assert_allclose(analysis.findings["p_value"], theirs.pvalue, atol=2e-4)
    assert analysis.findings["claimed"].tolist() == list(theirs.pvalue < 0.05)
    assert "Dunnett" in first_screen(analysis) and "Tukey" not in analysis.to_html()


@pytest.mark.parametrize(
    ("labels", "term"),
    [(("a", "b", "birth control"), "arm"), (("a", "b", "c"), "C(arm, levels=['c', 'b', 'a'])")],
)
def test_without_a_control_all_pairs_are_compared(labels, term):
    assert len(ir.analyze(f"y ~ {term}", arms(labels), focus="arm").findings) == 3


def test_a_dose_that_dunnetts_method_finds_is_claimed_without_the_overall_test(reference):
    formula = "weight ~ C(dose, ref=0) + gesttime + number"
    first = ir.analyze(formula, reference / "data/litter.csv", focus="dose").findings.iloc[0]
    assert first["claimed"] and first["p_value"] == pytest.approx(0.031606, abs=2e-4)


def events(n, slope=0.05):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"drug": rng.integers(2, size=n), "risk": rng.normal(size=n)})
    return data.assign(ill=1 * (rng.random(n) < 0.25 - 0.12 * data["drug"] + slope * data["risk"]))


@pytest.mark.parametrize("n", [40, 600, 30_000])
def test_a_binary_outcome_is_stated_as_rates_with_robust_errors(n):
    data = events(n)
    analysis = ir.analyze("ill ~ drug + risk", data, focus="drug")
    theirs = smf.ols("ill ~ drug + risk", data).fit(cov_type="HC2")
    first = analysis.findings.iloc[0]
    assert_allclose(
        first[["estimate", "std_error"]].tolist(), [theirs.params["drug"], theirs.bse["drug"]]
    )
    for _, rows in data.groupby("drug"):
        assert f"({rows['ill'].mean():.1%} of {len(rows):,})" in first["sentence"]
    points = first["sentence"].partition(" percentage points")[0].split()[-1]
    assert float(points) == pytest.approx(100 * abs(theirs.params["drug"]), abs=0.5)
    assert not [note for note in analysis.notes if note.severity == "caution"]


def test_fitted_rates_beyond_zero_and_one_are_counted():
    data = events(600, slope=0.3)
    outside = (~smf.ols("ill ~ drug + risk", data).fit().fittedvalues.between(0, 1)).sum()
    analysis = ir.analyze("ill ~ drug + risk", data, focus="drug")
    assert f"{outside} fitted values lie outside 0 to 1" in first_screen(analysis)
    assert "fitted_beyond_rates" not in codes(ir.ols("ill ~ drug", data))


def scores(n=1_500):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"score": rng.uniform(20, 100, n)}).eval("award = 1 * (score >= 50)")
    gap = data["score"] - 50
    return data.assign(y=0.1 * gap + data["award"] * (3 + 0.2 * gap) + rng.normal(size=n))


def test_a_threshold_is_stated_as_the_jump_at_its_cut():
    data = scores()
    analysis = ir.analyze("y ~ award * score", data, focus="award", cov="classical")
    theirs = interval(smf.ols("y ~ award * I(score - 50)", data).fit(), [0, 1, 0, 0])
    assert_allclose(figures(about(analysis, "award")), [theirs])
    assert analysis.findings["sentence"][0].startswith("At score = 50,")
    assert analysis.findings["claimed"].sum() == 1
    dots = analysis.figure("interaction:score:award").axes[0].collections[1].get_offsets()
    lowest = data[data["award"] == 0].sort_values("score")[: -(-(data["award"] == 0).sum() // 20)]
    assert_allclose(dots[0], lowest[["score", "y"]].mean())


def test_the_senates_jump(reference):
    path, formula = reference / "data/senate.csv", "vote ~ treatment * margin"
    first = ir.analyze(formula, path, focus="treatment", cov="HC3").findings.iloc[0]
    assert_allclose(first[["estimate", "std_error"]].tolist(), [6.044, 0.900], atol=5e-4)


def ages(young, old):
    rng = np.random.default_rng(4)
    age = np.r_[rng.uniform(*young, 200), rng.uniform(*old, 200)]
    data = pd.DataFrame({"user": np.repeat([0, 1], 200), "age": age})
    return data.assign(y=data["user"] * 0.1 * age + rng.normal(size=400))


def test_groups_are_compared_only_where_both_have_rows():
    data = ages((20, 50), (40, 90))
    analysis = ir.analyze("y ~ user * age", data, focus="user", cov="classical")
    at = float(analysis.findings["sentence"][0].removeprefix("At age = ").partition(",")[0])
    assert 44 <= at <= 46 and "partial_overlap" in codes(analysis)
    theirs = smf.ols("y ~ user * age", data).fit()
    assert_allclose(figures(analysis.findings[:1])[0], interval(theirs, [0, 1, 0, at]))


def test_groups_that_are_far_apart_get_no_difference():
    analysis = ir.analyze("y ~ user * age", ages((20, 30), (60, 90)), focus="user")
    assert about(analysis, "user")["estimate"].isna().all()
    assert not about(analysis, "user")["claimed"].any()
    assert "no value of 'age' in common" in message(analysis, "no_overlap")


def test_groups_that_were_drawn_alike_keep_their_average():
    data = ages((20, 90), (20, 90))
    analysis = ir.analyze("y ~ user * age", data, focus="user", cov="classical")
    theirs = interval(smf.ols("y ~ user * age", data).fit(), [0, 1, 0, data["age"].mean()])
    assert_allclose(figures(analysis.findings[:1])[0], theirs)


def test_a_threshold_in_dates_is_at_the_first_one_after_it():
    data = scores().assign(day=pd.date_range("2020-01-01", periods=1_500, freq="7D"))
    data["law"] = 1 * (data["day"] >= "2031-01-01")
    first = ir.analyze("y ~ law * day", data, focus="law").findings["sentence"][0]
    assert first.startswith(f"At day = {data.query('law == 1')['day'].min():%Y-%m-%d},")


def test_a_wide_gap_is_no_threshold():
    analysis = ir.analyze("y ~ user + age", ages((20, 30), (34, 44)), focus="user")
    assert codes(analysis) & {"threshold", "no_overlap"} == {"no_overlap"}


def test_a_fits_contrast_at_a_threshold_is_the_jump():
    theirs = smf.ols("y ~ award * I(score - 50)", data := scores()).fit()
    fit = ir.ols("y ~ award * score", data)
    found = fit.contrasts("award").loc["1 - 0 | 50", ["estimate", "conf_low", "conf_high"]]
    assert_allclose(found.tolist(), interval(theirs, [0, 1, 0, 0]))
    assert_allclose(fit.means("award")["estimate"], theirs.params.iloc[:2].cumsum())


def test_a_fits_contrast_keeps_to_the_values_that_the_levels_share():
    theirs = smf.ols("y ~ user * age", data := ages((20, 50), (40, 90))).fit()
    found = ir.ols("y ~ user * age", data).contrasts("user")
    at = float(found.index[0].removeprefix("1 - 0 | "))
    assert 44 <= at <= 46
    assert_allclose(found["estimate"], theirs.params @ [0, 1, 0, at])


def test_a_fit_compares_levels_that_are_far_apart_only_where_it_is_told_to():
    theirs = smf.ols("y ~ user * age", data := ages((20, 30), (60, 90))).fit()
    fit, middle = ir.ols("y ~ user * age", data), data["age"].mean()
    for ask in (fit.means, fit.contrasts):
        with pytest.raises(ir.InferregError, match="no value of 'age' in common"):
            ask("user")
    for how in ({"at": {"age": middle}}, {"average": "balanced"}):
        assert_allclose(fit.contrasts("user", **how)["estimate"], theirs.params @ [0, 1, 0, middle])


def test_a_level_that_is_not_asked_about_does_not_limit_the_others():
    data = ages((20, 90), (20, 90))
    data["user"] = np.where(data["age"] > 89, "c", np.where(data["user"], "b", "a"))
    theirs = smf.ols("y ~ user * age", data).fit()
    found = ir.ols("y ~ user * age", data).contrasts("user", at=["a", "b"])
    assert_allclose(
        found.loc["b - a", "estimate"], theirs.params @ [0, 1, 0, 0, data.age.mean(), 0]
    )
