"""The audit under dependent noise, and its verdicts on single terms."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from linear_support import COVARIANCES, close, sample
from scipy import signal, stats
from statsmodels.datasets import grunfeld
from support import codes, message

import inferreg as ir
from inferreg.inference.selection.full_model import IntervalOptions
from inferreg.options.declared import checked
from inferreg.studies.coverage import run_audit
from inferreg.studies.linear_repeats import run_least_squares
from inferreg.studies.simulation import Noise, Runs, Study, Truth, audited_rows

SMALL_SAMPLE = {"HC2_effective": {"cov": "robust"}, "two-way CR2": {"cluster": ["site", "day"]}}


def audit_of(fit, repeats=2000, focus=(), **options):
    """Of least squares alone."""
    regression = fit.estimates
    study = Study(
        IntervalOptions(0.95, focus=focus), regression.choice, regression.choice.kind == "HAC"
    )
    return run_audit(regression.design, (repeats, 0), checked(**options), study)


def verdict(audit, method, scope):
    return audit.verdicts.query("method == @method and scope == @scope").iloc[0]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("name", [*COVARIANCES, *SMALL_SAMPLE])
def test_each_repeats_interval_is_that_of_a_real_fit(name, weights):
    data, options = sample(), {"weights": weights, **(COVARIANCES | SMALL_SAMPLE)[name]}
    regression = ir.ols("y ~ a + b + g", data, **options).estimates
    truth, runs = Truth.of(regression.design, name == "HAC", False, 0), Runs()
    run_least_squares(runs, truth, Study(IntervalOptions(0.95), regression.choice), 2)
    response = truth.with_noise(truth.noise.draw(1)).gather().y
    table = ir.ols("y ~ a + b + g", data.assign(y=response), **options).table().iloc[1:]
    found = runs.intervals[
        {"classical": "ols", "two-way": "CR1", "two-way CR2": "CR2"}.get(name, name)
    ][1]
    close(found.width, table["conf_high"] - table["conf_low"], 1e-8)
    close(found.error, table["estimate"] - truth.coef[1:], 1e-8)


def test_the_noise_has_the_covariance_that_it_states():
    labels = np.array([1, 0, 1, 0, 0, 2, 1])
    noise = Noise(np.full(7, 2.0), False, 0, (labels,), False, (0.3,), 0.8)
    steps = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    expected = 4 * (labels[:, None] == labels) * (0.3 + 0.7 * 0.8 ** abs(steps[:, None] - steps))
    close(np.cov([noise.draw(r) for r in range(10_000)], rowvar=False), expected, 0, 0.17)


def test_its_dependence_is_that_of_the_residuals():
    rng, labels = np.random.default_rng(0), np.arange(20_000) % 2000
    clustered = rng.standard_normal(2000)[labels] + rng.standard_normal(20_000)
    noise = Noise.of(clustered, 1, (labels,), False, False, 0)
    assert (*noise.shared, noise.persistence) == pytest.approx((0.5, 0), abs=0.03)
    series = signal.lfilter([1], [1, -0.7], rng.standard_normal(20_000))
    assert Noise.of(series, 1, (), True, False, 0).persistence == pytest.approx(0.7, abs=0.02)
    signs = replace(noise, wild=True).draw(0)
    assert (pd.Series(signs).groupby(labels).nunique() == 1).all()


def test_one_short_term_is_found_among_many_that_hold():
    rng, school = np.random.default_rng(0), np.arange(400) // 10
    x = np.column_stack([rng.standard_normal((400, 20)), school < 4])
    y = rng.standard_normal(40)[school] + rng.standard_normal(400)
    audit = audit_of(ir.ols(X=x, y=y, cluster=school), focus=[0, 20])
    assert audit.table().loc["CR1", "coverage"] > 0.94
    worst = verdict(audit, "CR1", "worst")
    assert (worst["term"], worst["short"]) == ("x21", True)
    hits = round(worst["coverage"] * 2000)
    limit = stats.binomtest(hits, 2000, alternative="less").proportion_ci(1 - 0.025 / 21).high
    assert worst["high"] == pytest.approx(limit)
    focus = audit.verdicts.query("method == 'CR1' and scope == 'focus'")
    assert focus.set_index("term")["short"].to_dict() == {"x1": False, "x21": True}
    assert not audit.verdicts.loc["CR2", "short"].any()
    assert "CR1 falls short for x21" in repr(audit)


def test_the_worst_of_many_sound_terms_is_not_called_short():
    rng = np.random.default_rng(0)
    audit = audit_of(ir.ols(X=rng.standard_normal((300, 100)), y=rng.standard_normal(300)), 100)
    worst = verdict(audit, "ols", "worst")
    assert worst["coverage"] < 0.91
    assert not worst["short"]


@pytest.mark.parametrize("noise", ["gaussian", "wild"])
def test_a_declared_series_is_simulated_as_one(noise):
    x, y = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal((2, 900)))
    table = audit_of(ir.ols(X=x[:, None], y=y, lags=12), noise=noise).table()
    assert table.loc["ols", "coverage"] < 0.85 < 0.9 < table.loc["HAC", "coverage"]


def test_a_sample_keeps_small_clusters_whole_and_a_series_in_one_run():
    x = np.random.default_rng(0).standard_normal((12_000, 2))
    pairs = ir.ols(X=x[:, :1], y=x[:, 1], cluster=np.arange(12_000) // 2).design
    sampled = audited_rows(pairs, False, 0)
    assert np.bincount(sampled.gather().groups[:, 0]).tolist() == [2] * sampled.clusters[0].size
    assert sampled.n_obs == 5000
    series = audited_rows(ir.ols(X=x[:, :1], y=x[:, 1]).design, True, 0)
    assert series.gather().rows.tolist() == list(range(5000))


def test_with_too_few_clusters_to_split_the_rest_still_runs():
    audit = ir.audit("y ~ a + b", sample(), cluster=np.arange(120) % 5, focus="a", repeats=4)
    assert audit.table().index.tolist()[3:] == ["CR1", "CR2", "lasso_refit", "debiased"]
    assert "split is skipped in 4 repeats for want of clusters" in message(audit, "audit_limits")


def grunfeld_page(**options):
    data = grunfeld.load_pandas().data
    page = ir.analyze("invest ~ value + capital", data, models="ols", sections="audit", **options)
    return html.unescape(page.to_html())


def test_on_grunfeld_the_audit_agrees_with_the_cautions():
    assert "confidence interval fell short" in grunfeld_page(cluster="firm", cov="CR1")
    assert "confidence interval fell short" in grunfeld_page(cov="classical")


def test_a_shortfall_in_the_summarys_own_interval_is_a_caution():
    x, y = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((2, 80)))
    options = {"models": "ols", "sections": "audit", "repeats": 100, "focus": "x1"}
    assert "audit_short" in codes(ir.analyze(X=x[:, None], y=y, lags=3, **options))
    assert "audit_short" not in codes(ir.analyze(X=x[:, None], y=y, **options))


def test_ridges_two_squared_biases_are_told_apart():
    data, options = ir.datasets.diabetes(), {"sections": "regularization,audit", "repeats": 3}
    page = ir.analyze("progression ~ .", data, models="ridge", **options).to_html()
    assert "for the simulated coefficients, so it can differ widely from an estimate" in page


def test_the_error_of_ridges_squared_bias_matches_its_spread():
    rng, found = np.random.default_rng(0), []
    x = rng.standard_normal((100, 4))
    for _ in range(150):
        model = ir.ridge(X=x, y=x.sum(axis=1) + 3 * rng.standard_normal(100), lam=1)
        tuning = model.record(0.95, np.ones(4)).tuning
        found.append((tuning.squared_bias[tuning.chosen], tuning.squared_bias_error))
    estimates, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.2)


def audit_conclusion(formula, data, **options):
    page = ir.analyze(formula, data, models="ols", sections="audit", repeats=100, **options)
    return re.search("In simulations on this design, the stated[^<]*", page.to_html())[0]


def test_a_sound_focus_is_not_blamed_for_its_controls():
    rng, g = np.random.default_rng(0), np.arange(400) // 10
    x, y = rng.standard_normal((2, 400))
    data = pd.DataFrame({"x": x, "y": y, "g": g, "rare": g < 2, "solo": g == 5})
    said = audit_conclusion("y ~ x + rare", data, cluster="g", cov="CR1", focus="x", purpose="both")
    assert (
        "no significant shortfall for the terms of interest, but fell short for some covariates"
        in said
    )
    said = audit_conclusion("y ~ x + C(g)", data, cluster="g")
    assert "no significant shortfall, on average or for any single term" in said
    said = audit_conclusion("y ~ x + solo", data, cluster="g", focus="solo", purpose="both")
    assert "could not be audited" in said


def test_the_audit_counts_the_terms_that_it_cannot_judge():
    rng, g = np.random.default_rng(0), np.arange(120) // 10
    x, y = rng.standard_normal((2, 120))
    data = pd.DataFrame({"x": x, "y": y, "g": g, "third": g == 2, "fifth": g == 4})
    audit = ir.audit("y ~ third + x + fifth", data, cluster="g", repeats=10)
    assert "not judged for 2 terms that one cluster holds" in audit.notes[0].message
