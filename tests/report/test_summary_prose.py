import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from report_support import claimed, finding, findings, quick, section, shops, text_of
from support import codes, message

import inferreg as ir


def interval(fit, contrast):
    test = fit.t_test(contrast)
    return np.r_[test.effect, test.conf_int()[0]]


def assert_states(sentence, expected):
    """A sentence is rounded to a twentieth of its range's width, or finer."""
    assert claimed(sentence) == pytest.approx(expected, abs=(expected[2] - expected[1]) / 20)


def test_a_slope_and_a_level_are_stated_in_the_datas_units():
    data = shops()
    analysis, fit = quick("sales ~ .", data), smf.ols("sales ~ staff + area + town", data).fit()
    assert "area is higher by 10, sales is on average" in finding(analysis, "area")
    assert_states(finding(analysis, "area"), 10 * interval(fit, "area"))
    assert "town is west rather than east" in finding(analysis, "town")
    assert_states(finding(analysis, "town"), interval(fit, "town[T.west]"))
    assert "not evidence of cause" in repr(analysis)


@pytest.mark.parametrize(("log", "base"), [("log", np.e), ("log10", 10), ("log2", 2)])
def test_logs_become_percentages(log, base):
    data = shops()
    analysis = quick(f"{log}(sales) ~ log(area) + town + staff", data)
    fit = smf.ols(f"np.{log}(sales) ~ np.log(area) + town + staff", data).fit()
    assert "area is 10% higher, sales is typically" in finding(analysis, "area")
    growth = base ** (np.log(1.1) * interval(fit, [0, 0, 0, 1, 0]))
    assert_states(finding(analysis, "area"), 100 * (growth - 1))
    assert_states(finding(analysis, "town"), 100 * (base ** interval(fit, "town[T.west]") - 1))


def test_a_term_in_an_interaction_says_where_its_partner_is():
    data = shops()
    data["sales"] += 0.1 * data["area"] * data["staff"]
    sentence = finding(quick("sales ~ area * staff + town", data), "area")
    staff = int(re.search(r"where staff is (\d+); the size depends on staff", sentence).group(1))
    fit = smf.ols("sales ~ area * staff + town", data).fit()
    assert_states(sentence, 10 * interval(fit, f"area + {staff} * area:staff"))


def test_a_polynomial_is_stated_between_two_values_and_never_term_by_term():
    data = shops()
    data["sales"] += 0.004 * data["area"] ** 2
    sentence = finding(quick("sales ~ area + I(area^2) + staff + town", data), "area")
    end, start = map(float, re.search(r"is ([\d.]+) rather than ([\d.]+),", sentence).groups())
    fit = smf.ols("sales ~ area + I(area**2) + staff + town", data).fit()
    assert_states(sentence, interval(fit, [0, 0, 0, end - start, end**2 - start**2, 0]))
    assert "bend" in sentence


def test_a_column_that_cannot_be_held_fixed_is_named():
    data = shops().eval("total = staff + area")
    assert "total, which must change with it" in finding(quick("sales ~ .", data), "staff")


def test_pure_noise_gives_no_findings():
    """Each data set has a 5% chance of some finding; unadjusted tests would give one in 64%."""
    reported = 0
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=(60, 21))
        reported += bool(
            findings(
                quick("y ~ .", pd.DataFrame(noise).add_prefix("x").rename(columns={"x0": "y"}))
            )
        )
    assert reported <= 2


def test_a_slope_that_one_outlier_makes_is_a_caution_and_no_finding():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=40), "y": rng.normal(size=40)})
    data.loc[16] = [15, 15]
    assert smf.ols("y ~ x", data).fit().pvalues["x"] < 1e-8
    analysis = quick("y ~ x", data)
    assert not findings(analysis)
    assert "row 17" in message(analysis, "rests_on_one_row")
    assert "rests on a single row" in text_of(section(analysis.to_html(), "summary"))


def test_a_claim_that_needs_the_normal_approximation_is_withheld():
    data = pd.DataFrame({"x": range(7), "y": [0.0, 2.0, 0.5, 1.0, 3.5, 1.5, 3.0]})
    assert ir.mle("y ~ x", data).table().loc["x", "p_value"] < 0.05
    assert smf.ols("y ~ x", data).fit().pvalues["x"] > 0.05
    analysis = quick("y ~ x", data, sections="estimates")
    assert not findings(analysis)
    assert "Clear only under the normal approximation" in analysis.to_html()


def test_a_claim_that_robust_errors_overturn_is_withheld():
    rng = np.random.default_rng(0)
    noisy = np.arange(400) < 30
    noise = rng.normal(size=400) * np.where(noisy, 12, 1)
    noise[noisy] -= noise[noisy].mean()
    data = pd.DataFrame({"x": noisy * 1.0, "y": 3 * noisy + noise})
    model = smf.ols("y ~ x", data)
    assert model.fit().pvalues["x"] < 0.001 < 0.05 < model.fit(cov_type="HC3").pvalues["x"]
    analysis = quick("y ~ x", data)
    assert not findings(analysis)
    assert {"rests_on_covariance", "unequal_variance"} <= codes(analysis)


def test_the_first_screen_is_plain_and_bounded():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 8))).add_prefix("x")
    data["y"] = (
        5 * data.sum(axis=1) + data["x1"] ** 2 + rng.exponential(size=200) * np.exp(data["x0"])
    )
    data["twin"] = data["x7"]
    data.loc[:58, "x3"] = np.nan
    analysis = quick("y ~ .", data)
    summary = section(analysis.to_html(), "summary")
    assert sum(note.severity == "caution" for note in analysis.notes) > 3
    assert len(findings(analysis)) == 5
    assert summary.count("<li>") == 5 + 3
    assert "141 of 200 rows were used. 59 were left out for missing values, in x3." in summary
    assert not re.search(r"[Α-ω]|p-value|\bp [<=]", text_of(summary))
    assert all(
        note.message in text_of(section(analysis.to_html(), "notes")) for note in analysis.notes
    )


def test_the_stated_error_is_that_of_held_out_rows():
    data = shops()
    train, test = data[:80], data[80:]
    errors = test["sales"] - smf.ols("sales ~ staff + area + town", train).fit().predict(test)
    stated = re.search(
        r"miss by ([\d.]+), against ([\d.]+)", repr(quick("sales ~ .", train, test=test))
    )
    expected = [np.mean(errors**2), np.mean((test["sales"] - train["sales"].mean()) ** 2)]
    assert list(map(float, stated.groups())) == pytest.approx(np.sqrt(expected), rel=5e-3)


def test_a_large_error_in_a_logged_response_is_a_factor_and_not_a_percentage():
    x, e = np.random.default_rng(0).standard_normal((2, 200))
    data = pd.DataFrame({"x": x, "y": np.exp(x + e)})
    train, test = data[:100], data[100:]
    errors = np.log(test["y"]) - smf.ols("np.log(y) ~ x", train).fit().predict(test)
    stated = re.search(r"a factor of ([\d.]+),", repr(quick("log(y) ~ x", train, test=test)))
    assert float(stated[1]) == pytest.approx(np.exp(np.sqrt(np.mean(errors**2))), rel=5e-3)


def test_a_model_worse_than_the_mean_is_not_recommended():
    assert "Guessing the mean predicts clearly better" in repr(quick("sales ~ 0 + area", shops()))


def test_a_fixed_penalty_is_not_said_to_be_cross_validated():
    page = ir.analyze("sales ~ .", shops(), lam=0.5, sections="methods").to_html()
    assert "best subset, at a fixed penalty." in page
