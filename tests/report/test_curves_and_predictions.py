"""Curves in a report and in the comparison; and the predictions that a report then gives."""

import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report_support import first_screen, rows_of, run
from scipy import sparse
from support import codes

import inferreg as ir

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")
QUICK = {"purpose": "predict", "sections": ["comparison", "predictions"]}


def bent(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, arm = rng.uniform(0, 10, n), rng.normal(size=n), rng.integers(2, size=n)
    y = -((x - 4) ** 2) / 5 + z + arm + 0.5 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "arm": arm, "y": y})


def prices(n=400, seed=0):
    rng = np.random.default_rng(seed)
    size, age = rng.lognormal(0, 0.7, n), rng.uniform(0, 50, n)
    price = 100 * size**0.8 * np.exp(-age / 25 + 0.25 * rng.normal(size=n))
    return pd.DataFrame({"size": size, "age": age, "price": price})


def reloaded(analysis, tmp_path):
    analysis.to_json(tmp_path / "r.json")
    return ir.load(tmp_path / "r.json")


def test_each_candidate_is_refitted_and_taken_back_within_its_fold():
    data = prices().assign(fold=np.arange(400) % 4)
    formulas = {
        "additive": "price ~ s(size) + s(age)",
        "log_predictors": "price ~ s(log(size)) + s(age)",
        "log_response": "log(price) ~ s(log(size)) + s(age)",
    }
    result = ir.compare("price ~ size + age", data, folds="fold")
    assert result.recommended == "log_response"
    for name, formula in formulas.items():
        missed = []
        for fold, new in data.groupby("fold"):
            # The knots come from every row, so those held out stay with next to no weight.
            weights = np.where(data.fold == fold, 1e-12, 1)
            fit = ir.additive(formula, data, weights=weights, weight_type="precision")
            found = fit.predict(new)
            if name == "log_response":
                found = np.exp(found) * np.exp(fit.residuals[data.fold != fold]).mean()
            missed += list(new.price - found)
        expected = np.sqrt(np.mean(np.square(missed)))
        assert result.table().loc[name, "rmse"] == pytest.approx(expected, rel=0.02)


def test_a_folds_own_responses_do_not_choose_its_smoothness():
    data = bent().assign(fold=np.arange(300) % 3)
    changed = data.assign(y=data.y + 9 * np.sin(3 * data.x) * (data.fold == 0))
    options = {"models": ["additive"], "folds": "fold", **QUICK}
    fits = (ir.analyze("y ~ x + z", rows, **options).fits["additive"] for rows in (data, changed))
    one, other = (fit.outer_coefs for fit in fits)
    assert_allclose(one[0], other[0], rtol=1e-5, atol=1e-7)
    assert not np.allclose(one[1], other[1], rtol=0.1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_held_out_arrays_score_as_a_table_does(form):
    data, test = prices(), prices(200, seed=1)
    test.loc[0, "price"] = -5  # which a logged model can still be scored on
    pair = form(test[["size", "age"]].to_numpy()), test.price.to_numpy()
    found = ir.compare(X=data[["size", "age"]].to_numpy(), y=data.price.to_numpy(), test=pair)
    assert_allclose(found.table(), ir.compare("price ~ .", data, test=test).table(), rtol=1e-6)
    assert found.recommended == "log_response" and "200 rows" in repr(found)


def test_held_out_data_is_scored_on_the_responses_own_scale():
    data, test = prices(), prices(200, seed=1)
    test.loc[0, "size"] = 0  # which has no log, so no model is scored on it
    table = ir.compare("price ~ .", data, test=test).table()
    fit = ir.additive("log(price) ~ s(log(size)) + s(age)", data)
    mean = np.exp(fit.predict(test[1:])) * np.exp(fit.residuals).mean()
    for name, found in (
        ("log_response", mean),
        ("ols", ir.ols("price ~ .", data).predict(test[1:])),
    ):
        assert table.rmse[name] == pytest.approx(np.sqrt(np.mean((test.price[1:] - found) ** 2)))


@pytest.mark.parametrize(
    ("name", "response", "mgcv"),
    [("concrete", "compressive_strength", 5.96), ("auto", "mpg", 2.73)],
)
def test_the_recommended_model_comes_close_to_mgcv(reference, name, response, mgcv):
    result = ir.compare(f"{response} ~ .", reference / "data" / f"{name}.csv")
    assert result.table().loc[result.recommended, "rmse"] < 1.03 * mgcv


def test_straight_truths_seldom_get_curves():
    def recommended(seed):
        data = bent(150, seed)
        data["y"] += (data.x - 4) ** 2 / 5 + data.x / 5
        return ir.compare("y ~ .", data, models=["ols", "additive"]).recommended

    assert sum(recommended(seed) == "additive" for seed in range(40)) <= 4


def test_curves_are_a_default_only_where_the_rows_are_enough():
    assert "additive" in ir.compare("y ~ .", bent(60)).verdicts
    assert "additive" not in ir.compare("y ~ .", bent(40)).verdicts
    assert "additive" not in ir.compare("y ~ arm", bent()).verdicts
    assert "additive" not in ir.analyze("y ~ .", bent(), focus="arm").fits


def test_a_report_predicts_with_the_curves_that_it_recommends(tmp_path):
    data, new = bent(), bent(20, seed=1)
    analysis = ir.analyze("y ~ x + z + arm", data, **QUICK)
    assert analysis.recommended == "additive"
    assert "use the additive model" in (said := first_screen(analysis))
    assert "It is curved in x." in said and "not linear" not in said
    assert set(analysis.checks["status"]) == {"agrees"}
    assert {"additive:effect:x", "additive:effect:z"} <= set(analysis.figures)
    expected = ir.additive("y ~ s(x) + s(z) + arm", data).predict(new)
    saved = reloaded(analysis, tmp_path)
    assert saved.to_html() == analysis.to_html()
    assert_allclose(saved.predict(new), expected)
    assert_allclose(saved.predict(new, model="ols"), ir.ols("y ~ .", data).predict(new))
    new.to_csv(tmp_path / "new.csv", index=False)
    printed = run("predict", tmp_path / "r.json", tmp_path / "new.csv", "--interval", "auto").stdout
    table = pd.read_csv(io.StringIO(printed))[["prediction", "low", "high"]]
    assert_allclose(table, analysis.predict_interval(new))


def test_a_recommended_log_model_predicts_the_mean_of_the_response_itself(tmp_path):
    data, new = prices(), prices(4000, seed=1)
    analysis = reloaded(ir.analyze("price ~ .", data, **QUICK), tmp_path)
    assert analysis.recommended == "log_response"
    fit = ir.additive("log(price) ~ s(log(size)) + s(age)", data)
    table = analysis.predict_interval(new)
    assert_allclose(table.prediction, np.exp(fit.predict(new)) * np.exp(fit.residuals).mean())
    held = new.price.between(table.low, table.high).groupby(pd.qcut(table.prediction, 5)).mean()
    assert held.min() > 0.92 and table.low.min() > 0


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}, {"cov": "HC3"}])
@pytest.mark.parametrize("effects", ["", " | firm"])
def test_a_focus_is_adjusted_for_smooth_controls(tmp_path, effects, options):
    data = bent().assign(firm=np.arange(300) % 30)
    data["arm"] = (data.z + (data.x - 5).abs() > 2.5).astype(int)
    data["y"] = -((data.x - 5) ** 2) / 2 + data.arm + np.random.default_rng(1).normal(size=300)
    formula = f"y ~ arm + s(x){effects}"
    analysis = ir.analyze(formula, data, focus="arm", **options)
    (finding, *_) = analysis.findings.itertuples()
    assert finding.conf_low < 1 < finding.conf_high < 2 and finding.claimed
    assert ir.ols("y ~ arm + x", data).coef["arm"] < -1
    assert finding.estimate == pytest.approx(ir.additive(formula, data).coef["arm"])
    assert set(analysis.checks["status"]) == {"agrees"} and "step_skipped" not in codes(analysis)
    page = reloaded(analysis, tmp_path).to_html()
    assert page == analysis.to_html() and "effect:x" in analysis.figures
    assert "smooth term" not in page + ir.export_table(analysis, labels={})
    assert "Rises until about" in str(rows_of(page, "smooths"))


def test_a_smooths_finding_tells_its_shape():
    analysis = ir.analyze("y ~ s(x) + z", bent(), labels={"x": "dose <b>"})
    assert re.search(r"As dose <b> increases, y rises until about (3\.[6-9]|4)", repr(analysis))
    assert "dose <b>" not in analysis.to_html()


def test_the_command_fits_a_smooth_unasked(tmp_path):
    bent().to_csv(tmp_path / "d.csv", index=False)
    words = "fit", tmp_path / "d.csv", "-f", "y ~ s(x) + z"
    assert "Additive model" in run(*words).stdout
    (row,) = json.loads(run(*words, "--show", "smooths", "--format", "json").stdout)
    assert row["term"] == "s(x)" and row["shape"].startswith("rises until")


@pytest.mark.parametrize("fault", ["coefficients", "optimality"])
def test_the_cross_check_sees_a_wrong_fit(fault):
    fit = ir.additive("y ~ s(x) + z", bent())
    least = fit.estimates.fit
    change = {"shifted_coef": least.shifted_coef * 1.001}
    change = change if fault == "coefficients" else {"ridge": least.ridge * 1.1}
    wrong = replace(fit, estimates=replace(fit.estimates, fit=replace(least, **change)))
    assert {check.status for check in fit.cross_check(0.95)} == {"agrees"}
    assert fault in [c.quantity for c in wrong.cross_check(0.95) if c.status == "disagrees"]


def test_the_default_interval_follows_unequal_noise_and_is_no_wider_under_equal_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(1, 10, 5600), rng.normal(size=5600)
    for spread in (x / 3, 1.0):
        data = pd.DataFrame({"x": x, "y": x - 20 + spread * noise})
        analysis, new = ir.analyze("y ~ x", data[:600], focus="x"), data[600:]
        table, plain = (analysis.predict_interval(new, kind=k) for k in (None, "observation"))
        assert new.y.between(table.low, table.high).groupby(pd.qcut(new.x, 5)).mean().min() > 0.91
        assert (table.high - table.low).mean() < 1.15 * (plain.high - plain.low).mean()


def test_a_response_that_was_never_negative_gets_no_negative_figure(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 5, 200)})
    data["y"] = np.maximum(data.x - 1 + rng.normal(size=200), 0)
    new, options = {"x": [0, 1, 5]}, {"models": ["ols"], **QUICK}
    analysis = reloaded(ir.analyze("y ~ x", data, **options), tmp_path)
    table, textbook = (analysis.predict_interval(new, kind=k) for k in (None, "observation"))
    assert table.low.tolist()[:2] == [0, 0] and table.low[2] > 0
    assert_allclose(table.prediction, np.maximum(textbook.prediction, 0))
    assert table.prediction.equals(analysis.predict(new))
    assert_allclose(textbook, ir.ols("y ~ x", data, cov="robust").predict_interval(new))
    data.loc[0, "y"] = -0.01
    assert ir.analyze("y ~ x", data, **options).predict_interval(new).low[0] < 0


@pytest.mark.parametrize(("log", "base"), [("log", np.e), ("log10", 10)])
def test_a_logged_response_is_given_on_its_own_scale_and_named(tmp_path, log, base):
    data, new, formula = prices(), prices(5, seed=1), f"{log}(price) ~ log(size) + age"
    fit = ir.ols(formula, data)
    analysis = reloaded(ir.analyze(formula, data, focus="age"), tmp_path)
    median = base ** fit.predict(new)
    mean = median * np.mean(base**fit.residuals)
    for source in (fit, analysis):
        table = source.predict_interval(new)
        assert_allclose(table[["low_original", "high_original"]], base ** table[["low", "high"]])
        assert_allclose(table[["prediction_original", "mean_original"]], np.c_[median, mean])
        assert "prediction_original is a median" in repr(table)
        for name, expected in (("mean", mean), ("median", median)):
            pd.testing.assert_series_equal(
                source.predict(new, original=name), expected.rename(name)
            )
    with pytest.raises(ir.InferregError, match="written as log"):
        ir.lasso("price ~ .", data).predict(new, original="mean")


def test_a_series_interval_goes_around_its_latest_fit():
    t = np.arange(300.0)
    data = pd.DataFrame({"t": t, "y": (t / 60) ** 2 + np.random.default_rng(0).normal(size=300)})
    table = ir.analyze("y ~ t", data, time="t", **QUICK).predict_interval({"t": [300]})
    assert_allclose(table.high - table.prediction, table.prediction - table.low)
    assert table.low[0] < 25 < table.high[0]


def test_a_fall_is_told_though_its_end_is_uncertain():
    rng = np.random.default_rng(2)
    x = np.r_[rng.uniform(0, 1, 4), rng.uniform(1, 4, 150)]
    data = {"x": x, "y": 8 * np.exp(-x) + rng.normal(size=154) * np.where(x < 1, 5, 0.4)}
    assert ir.additive("y ~ s(x)", data, cov="robust").smooths["shape"].item().startswith("falls")


def test_a_test_without_power_is_not_given_as_no_trend():
    data = bent().assign(site=np.arange(300) % 4)
    (smooth,) = ir.additive("y ~ s(x)", data, cluster="site").smooths.itertuples()
    assert np.isnan(smooth.p_value) and smooth.shape.endswith("then falls")


def test_the_page_and_tables_say_what_they_leave_out_of_the_smooths():
    data = bent()
    page = ir.analyze("y ~ s(x) + z", data).to_html()
    assert "The smooths were not examined in this way" in page
    assert 'id="sensitivity"' not in ir.analyze("y ~ s(x) + z", data, focus="x").to_html()
    assert "model model" not in ir.analyze("y ~ z + arm", data).to_html()
    table = ir.export_table([ir.ols("y ~ x", data), ir.additive("y ~ s(x)", data)])
    assert re.search(r"Smooths \(effective df\) \|\s*\| x \(\d", table)
