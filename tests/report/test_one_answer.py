"""A report chooses one inference, states it everywhere, and is right by default."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import signal, stats

import inferreg as ir
from inferreg.analysis import recording, steps
from inferreg.models.penalties import RidgeFit
from inferreg.report.document import document

pytestmark = pytest.mark.usefixtures("blank_charts")

CASES = Path(__file__).parents[1] / "cases" / "one-answer"
ENDS = ["conf_low", "conf_high"]


def report(formula, data, **options):
    sections = ["estimates", "sensitivity", "checks", "crosscheck", "methods"]
    model = "mixed" if "(1 |" in formula else "ols"
    return ir.analyze(formula, data, **{"models": model, "sections": sections} | options)


def codes(found, severity=None):
    return {note.code for note in found.notes if severity in (None, note.severity)}


def series(rng, n, rho):
    return signal.lfilter([1], [1, -rho], rng.normal(size=n + 100))[100:] * np.sqrt(1 - rho**2)


def random_study(seed):
    """Each seed has its own mix of faults, groups and options."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(8, 25)
    g = np.repeat(np.arange(groups), 6)
    n, by_group = len(g), seed % 3 == 0
    d = 1.0 * (g < groups // 3 if by_group else rng.permutation(n) < n // 4)
    data = pd.DataFrame({"d": d, "x": rng.normal(size=n), "h": rng.choice(list("abc"), n)})
    noise = rng.normal(size=n) * (1 + rng.choice([0, 2]) * d)
    noise += rng.choice([0, 1]) * rng.normal(size=groups)[g]
    data = data.assign(y=0.6 * d + 0.3 * data["x"] + noise, g=g, w=rng.uniform(0.5, 2, n))
    data["t"] = np.arange(n)
    options = [
        {}, {"cluster": "g"}, {"cov": "HC1"}, {"weights": "w"}, {"time": "t"},
        {"intervals": "normal"}, {"cov": "classical"},
    ][seed % 7]  # fmt: skip
    groupings = ["", "" if by_group else " | g", " + (1 | g)" * (seed % 7 < 2)][seed // 7 % 3]
    return (
        f"y ~ d + x + h{groupings}",
        data,
        options | {"focus": ["d", "h"]} if seed % 2 else options,
    )


def figures_of(table, row, *keys):
    return [table.rows[row].cells[key].value for key in keys]


@pytest.mark.parametrize("seed", range(21))
def test_a_quantity_has_one_interval_and_one_p_value_wherever_it_appears(seed):
    formula, data, options = random_study(seed)
    analysis = report(formula, data, **options)
    stated, level = analysis.table(), "95% normal CI" if "intervals" in options else "95% CI"
    d, tables = stated.loc["d"], {t.name: t for t in document(analysis._results).tables}
    assert set(analysis.checks["status"]) <= {"agrees", "convention"}

    findings = analysis.findings.set_index(analysis.findings["columns"].map(":".join))
    for name in "dx":
        step = findings.loc[name, "estimate"] / stated.loc[name, "estimate"]
        ends = np.sort(findings.loc[name, ENDS].to_numpy(float) / step)
        assert ends == pytest.approx(stated.loc[name, ENDS].to_numpy())
        assert findings.loc[name, "p_value"] == pytest.approx(stated.loc[name, "p_value"])

    row = 0 if "focus" in options or "Intercept" not in stated.index else 1
    keys = "Std. error", f"{level}|low", f"{level}|high", "p"
    wanted = d[["std_error", *ENDS, "p_value"]].tolist()
    assert figures_of(tables["coefficients"], row, *keys) == pytest.approx(wanted)
    statements = [row.cells for row in tables["statements"].rows]
    (of_d,) = (cells for cells in statements if cells["Comparison"].startswith("d:"))
    assert [of_d[key].value for key in ("95% CI|low", "95% CI|high", "p")] == pytest.approx(
        wanted[1:]
    )
    assert figures_of(tables["terms"], 0, "p") == pytest.approx([d["p_value"]])
    of_h = analysis._results.findings[list(findings.index).index("h")]
    assert of_h.by_comparison or figures_of(tables["terms"], 2, "p") == pytest.approx(
        [of_h.p_value]
    )
    pairs = sorted(
        analysis.fits["mle" if "intervals" in options else list(analysis.fits)[-1]].contrasts("h")[
            "p_value"
        ]
    )
    assert sorted(findings.loc["h", "p_value"]) == pytest.approx(pairs)

    exported = pd.read_csv(io.StringIO(ir.export_table(analysis, "csv")), index_col=0)
    assert exported.loc["d", "std_error"] == pytest.approx(d["std_error"])
    if "sensitivity" in tables and "intervals" not in options:
        (low,) = (key for key in tables["sensitivity"].rows[row].cells if "(stated)|low" in key)
        assert figures_of(tables["sensitivity"], row, low) == pytest.approx([d["conf_low"]])
    if "other-intervals" in tables:
        assert tables["other-intervals"].footnote.startswith("An alternative")
    by_chance = findings[findings["sentence"].str.contains("That is not statistically significant")]
    assert not (by_chance["conf_low"] * by_chance["conf_high"] > 0).any()


def noisy_arm(seed=0, n=120, treated=15):
    rng = np.random.default_rng(seed)
    d = 1.0 * (rng.permutation(n) < treated)
    return pd.DataFrame({"d": d, "y": d + rng.normal(size=n) * (1 + 2 * d)})


def test_unequal_variance_gives_welchs_error_with_no_caution_and_the_mle_stays():
    data = noisy_arm()
    analysis = report("y ~ d", data, focus="d")
    arms = [data.loc[data["d"] == arm, "y"] for arm in (1, 0)]
    assert analysis.table().loc["d", "statistic"] == pytest.approx(
        stats.ttest_ind(*arms, equal_var=False).statistic
    )
    assert not codes(analysis, "caution")
    plain = smf.ols("y ~ d", data).fit()
    assert analysis.table("mle")["std_error"].tolist() == pytest.approx(
        plain.bse * np.sqrt(plain.df_resid / plain.nobs)
    )
    page = analysis.to_html()
    assert "residual variance was unequal" in page and "with normal intervals" in page


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC3"])
def test_a_named_covariance_stands(cov):
    data = noisy_arm()
    theirs = smf.ols("y ~ d", data).fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)
    analysis = report("y ~ d", data, focus="d", cov=cov)
    assert analysis.findings.loc[0, ENDS].tolist() == pytest.approx(theirs.conf_int().loc["d"])
    assert ("unequal_variance" in codes(analysis, "caution")) == (cov == "classical")


def test_a_balanced_experiment_keeps_its_classical_interval():
    data = noisy_arm(treated=0).assign(d=np.arange(120) % 2)
    theirs = smf.ols("y ~ d", data).fit().conf_int().loc["d"]
    assert report("y ~ d", data).table().loc["d", ENDS].tolist() == pytest.approx(theirs)


def test_a_correction_that_withholds_a_finding_shows_its_own_interval():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 9))).add_prefix("x")
    rest = smf.ols("x0 ~ " + " + ".join(data.columns[1:]), data).fit()
    data["y"] = rest.resid + 2.3 * rest.bse["x1"] * data["x1"]
    analysis = report("y ~ . - x0", data, cov="classical")
    found = analysis._results.findings[0]
    assert (found.status, found.low > 0) == ("multiplicity", True)
    margin = stats.t.isf(0.025 / 9, rest.df_resid) * found.std_error  # with the overall test
    assert found.corrected_low == pytest.approx(found.estimate - margin)
    assert re.search(
        r"multiple testing \(95% CI −\S+ to \S+, p = 0\.2", analysis.findings["sentence"][0]
    )


def test_a_coefficient_within_an_interaction_says_where_it_holds():
    analysis = report("body_mass_g ~ sex * bill_depth_mm", ir.datasets.penguins())
    (table,) = (t for t in document(analysis._results).tables if t.name == "coefficients")
    assert [row.cells["Term"].partition(", ")[2] for row in table.rows] == [
        "", "where bill_depth_mm is 0", "where sex is female", "",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "formula", "options", "term", "expected"),
    [
        ("npk", "yield ~ block + N + P + K", {"focus": "N"}, "N", [2.135, 9.099]),
        ("did", "y ~ treat:post + x1 | id + period", {"focus": "post"}, "treat:post", [4.8506]),
        ("organ", "Rate ~ treated:after | State + Quarter", {"focus": "after", "cluster": "State"},
         "treated:after", [-0.022459]),
    ],
)  # fmt: skip
def test_real_studies_state_one_right_finding(reference, name, formula, options, term, expected):
    analysis = report(formula, reference / "data" / f"{name}.csv", **options)
    (found,) = analysis.findings[
        ~analysis.findings["sentence"].str.contains("It is a covariate")
    ].itertuples()
    figures = [found.conf_low, found.conf_high] if expected[1:] else [found.estimate]
    assert figures == pytest.approx(expected, rel=3e-4)
    assert np.isnan(analysis.table().loc[term, "conf_low"]) == (name == "organ") != found.claimed


def test_pupils_are_clustered_by_their_schools_unasked(reference):
    data = pd.read_csv(reference / "data" / "hsb.csv")
    analysis = report("MathAch ~ SES + Sector", data, focus="Sector")
    assert analysis.findings["std_error"][0] == pytest.approx(0.317, rel=0.01)


def test_replicates_within_a_phase_get_their_own_variance(reference):
    data = reference / "data" / "obrien_kaiser.csv"
    analysis = report("score ~ treatment * phase + (1 | id)", data, focus="treatment")
    test = analysis.fits["mixed"].anova().loc["treatment:phase"]
    assert test[["df", "df_resid", "statistic"]].tolist() == pytest.approx([4, 26, 5.43], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("licorice", "pacu30min_throatPain ~ treat", {"focus": "treat"}),
        ("garcia", "liking ~ prot2 * sexism", {"focus": "prot2"}),
        ("stagg", "y ~ post + x1 | id + year", {"focus": "post", "cluster": "id"}),
    ],
)
def test_real_studies_draw_no_false_alarm(reference, name, formula, options):
    assert not codes(report(formula, reference / "data" / f"{name}.csv", **options), "caution")


def clustered(seed, groups=20, treated=8, size=12):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    y = rng.normal(size=groups)[g] + rng.normal(size=len(g))
    frame = {"y": y, "d": 1.0 * (g < treated), "x": rng.normal(size=len(g)), "school": g}
    return pd.DataFrame(frame).sample(frac=1, random_state=0)


def test_undeclared_clusters_give_the_t_test_of_their_means():
    data = clustered(0, treated=10)
    means = data.groupby("school").mean()
    theirs = smf.ols("y ~ d", means).fit().conf_int().loc["d"]
    analysis = report("y ~ d", data, focus="d")
    assert analysis.table().loc["d", ENDS].tolist() == pytest.approx(theirs)
    assert "errors_chosen" in codes(analysis) and not codes(analysis, "caution")


def test_a_code_is_a_factor_unless_that_would_absorb_the_focus():
    data = clustered(1).rename(columns={"school": "patient"})
    theirs = smf.ols("y ~ x + C(patient)", data).fit().params["x"]
    assert report("y ~ x + patient", data, focus="x").table().loc["x", "estimate"] == pytest.approx(
        theirs
    )
    assert "I(patient)" in report("y ~ x + I(patient)", data, focus="x").table().index
    between = report("y ~ d + patient", data, focus="d")
    assert "number_codes" in codes(between, "caution") and "d" in between.table().index


@pytest.mark.parametrize("formula", ["y ~ d + x", "y ~ d + x + (1 | school)"])
def test_one_treated_cluster_has_no_interval_and_the_other_terms_do(formula):
    fit = (ir.mixed if "|" in formula else ir.ols)(
        formula, clustered(0, treated=1), cluster="school"
    )
    assert fit.table()["conf_low"].isna().tolist() == [False, True, False]
    assert "term_within_cluster" in codes(fit, "caution")


def test_two_way_errors_are_no_smaller_than_either_ways_on_the_fewer_df():
    data = clustered(2).assign(year=lambda rows: rows.index % 6)
    both, *each = (
        ir.ols("y ~ d + x", data, cluster=way).table()
        for way in (["school", "year"], "school", "year")
    )
    assert all((both["std_error"] >= one["std_error"] * (1 - 1e-12)).all() for one in each)
    assert both["df"].tolist() == pytest.approx(np.minimum(each[0]["df"], each[1]["df"]))


def test_robust_errors_of_a_persistent_series_cover():
    covered = []
    for rng in map(np.random.default_rng, range(150)):
        data = pd.DataFrame({"y": series(rng, 100, 0.8), "t": np.arange(100)})
        low, high = ir.ols("y ~ t", data, time="t", cov="robust").conf_int().loc["t"]
        covered.append(low < 0 < high)
    assert np.mean(covered) > 0.9


def test_one_outlier_in_a_rare_level_of_a_mixed_model_makes_no_finding():
    data = clustered(3).assign(d=lambda rows: 1.0 * (np.arange(len(rows)) < 4))
    data.iloc[0, 0] += 25
    assert ir.mixed("y ~ d + (1 | school)", data).table().loc["d", "p_value"] < 1e-4
    analysis = report("y ~ d + (1 | school)", data, focus="d")
    assert not analysis.findings["claimed"].any()
    assert set(analysis.checks.query("against == 'formula'")["status"]) == {"agrees"}


def test_imputed_values_follow_their_clusters():
    data = clustered(4)
    data["x"] = 3 * np.random.default_rng(4).normal(size=20)[data["school"]] + data["x"]
    gaps = np.arange(len(data)) % 3 == 0
    options = {"cluster": "school", "missing": "multiple", "imputations": 3}
    fit = ir.ols("y ~ x", data.assign(x=data["x"].mask(gaps)), **options)
    drawn = fit.dataset.imputations.draws[0][0]["x"]
    assert np.std(drawn - data["x"][gaps]) < 1.8  # √2 given the cluster, and over 3 without it


def test_the_mle_with_absorbed_effects_has_the_likelihood_within_groups():
    data = clustered(5, groups=60, size=2)
    changes = data.sort_values("school").groupby("school")[["y", "x"]].diff().dropna() / np.sqrt(2)
    theirs, fit = smf.ols("y ~ 0 + x", changes).fit(), ir.mle("y ~ x | school", data)
    assert fit.sigma == pytest.approx(np.sqrt(theirs.ssr / 60))
    assert fit.std_error["x"] == pytest.approx(theirs.bse["x"] * np.sqrt(59 / 60))


def test_a_two_wave_panel_predicts_with_the_t_interval():
    data = clustered(5, groups=60, size=2)
    theirs = smf.ols("y ~ x + C(school)", data).fit().get_prediction(data.head())
    ours = report("y ~ x | school", data, cov="classical").predict_interval(data.head())
    assert ours[["low", "high"]].to_numpy() == pytest.approx(theirs.conf_int(obs=True))


def test_predictions_take_the_recommended_model_and_follow_unequal_noise(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(90, 60))).add_prefix("x")
    data["y"] = 2 * data["x0"] + rng.normal(size=90)
    analysis = report("y ~ .", data, models=["ols", "lasso"], sections="data")
    analysis.to_json(tmp_path / "r.json")
    assert analysis.recommended == "lasso"
    for found in analysis, ir.load(tmp_path / "r.json"):
        assert found.predict(data).tolist() == pytest.approx(analysis.fits["lasso"].fitted)
    widths = (
        report("y ~ d", noisy_arm(treated=40)).predict_interval({"d": [0, 1]}).eval("high - low")
    )
    assert widths[1] > 2 * widths[0]


def test_infer_is_robust_by_default():
    data = noisy_arm().assign(x=np.random.default_rng(1).normal(size=120))
    theirs = smf.ols("y ~ d + x", data).fit(cov_type="HC2").bse[1:]
    assert ir.lasso("y ~ d + x", data).infer()["std_error"].tolist() == pytest.approx(theirs)


def test_a_confounded_null_on_wide_data_is_not_claimed():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(80, 120))
    d, y = (x[:, :10].sum(axis=1) * 0.6 + rng.normal(size=80) for _ in "dy")
    fit = ir.lasso("y ~ .", pd.DataFrame(x).add_prefix("x").assign(d=d, y=y))
    assert fit.infer("debiased").loc["d", "p_holm"] < 0.05
    assert fit.infer().loc["d", "p_value"] > 0.05 < fit.infer(focus="d").loc["d", "p_value"]


@pytest.mark.parametrize("groups", ["", " | channel"])
def test_averages_use_the_weights(groups):
    data = pd.read_csv(CASES / "weighted_average.csv")
    fit = ir.ols(f"spend ~ variant * channel{groups}", data, weights="visits")
    theirs = smf.wls("spend ~ variant * channel", data, weights=data["visits"]).fit()
    means = [
        np.average(theirs.predict(data.assign(variant=level)), weights=data["visits"])
        for level in sorted(set(data["variant"]))
    ]
    assert fit.means("variant")["estimate"].tolist() == pytest.approx(means)
    assert fit.contrasts("variant")["estimate"].item() == pytest.approx(0.850423959403)


def test_a_margin_that_effects_or_an_empty_cell_hide_has_no_estimate():
    data = clustered(6).assign(year=lambda rows: rows.index % 4).eval("after = 1 * (year > 1)")
    panel = ir.ols("y ~ d:after + x | school + year", data)
    assert panel.contrasts("after")["estimate"].isna().all()
    assert panel.slopes("x")["estimate"].notna().all()
    nested = ir.ols("y ~ d + d:high", data.assign(high=data["d"] * data["after"]))
    assert nested.contrasts("high")["estimate"].isna().all()
    assert nested.contrasts("high", by="d")["estimate"].isna().tolist() == [True, False]


def test_equal_models_of_a_series_seldom_have_a_clear_winner():
    def has_winner(data):
        return "worse" in map(
            ir.compare(["y ~ a", "y ~ b"], data, time="t").verdicts.get, ["y ~ a", "y ~ b"]
        )

    assert not has_winner(CASES / "tie.csv")
    studies = [
        pd.DataFrame({name: series(rng, 150, 0.9) for name in "abe"}).assign(t=np.arange(150))
        for rng in map(np.random.default_rng, range(40))
    ]
    assert sum(has_winner(data.eval("y = a + b + e")) for data in studies) <= 5
    assert sum(has_winner(data.eval("y = 3 * a + e / 3")) for data in studies[:10]) >= 5


@pytest.mark.parametrize("formula", ["y ~ x + C(school)", "y ~ x | school"])
def test_groups_of_two_rows_raise_no_alarm_of_unequal_variance(formula):
    fits = (ir.ols(formula, clustered(seed, groups=40, size=2)) for seed in range(20))
    assert sum(fit.diagnostics().loc["unequal_variance", "verdict"] != "ok" for fit in fits) <= 1


def test_one_outlier_does_not_make_ages_look_like_codes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": np.r_[np.repeat(np.arange(20, 40), 8), 45], "y": rng.normal(size=161)}
    )
    data.loc[160, "y"] = 40
    assert "number_codes" not in codes(report("y ~ age", data))


def test_statsmodels_is_credited_only_with_what_it_checked():
    analysis = ir.analyze(
        "body_mass_g ~ species + sex",
        ir.datasets.penguins(),
        models="group_lasso",
        sections="methods",
    )
    assert set(analysis.checks["against"]) == {"rows"}
    assert "against statsmodels" not in analysis.to_html()


@pytest.mark.parametrize(
    ("formula", "options", "target"),
    [
        (
            "y ~ d + x",
            {"cluster": "school"},
            "inferreg.inference.covariance.cr2.Satterthwaite.each",
        ),
        (
            "y ~ d + x",
            {"cov": "robust"},
            "inferreg.inference.covariance.base.RowDegrees._of_weights",
        ),
        (
            "y ~ d + x + (1 | school)",
            {"cov": "classical"},
            "inferreg.noise.mixed.MixedDegrees.each",
        ),
    ],
)
def test_the_plain_formula_catches_wrong_degrees_of_freedom(formula, options, target, monkeypatch):
    monkeypatch.setattr(target, lambda self, t, *more: 11.0 if more else np.full(len(t), 11.0))
    checks = report(formula, clustered(7), **options).checks.query("status == 'disagrees'")
    assert checks["quantity"].str.contains("degrees of freedom").tolist() == [True]


def test_the_audit_simulates_the_noise_that_was_found_and_cautions_of_the_stated_interval():
    options = {"focus": "d", "sections": "audit", "repeats": 60}
    chosen, named = (
        report("y ~ d", noisy_arm(), **options, cov=cov) for cov in (None, "classical")
    )
    assert (chosen._results.audit.stated, chosen._results.audit.simulates) == (
        "HC2_effective",
        ["unequal_variance"],
    )
    assert ["audit_short" in codes(found) for found in (chosen, named)] == [False, True]


def test_folds_that_cannot_be_made_do_not_cost_the_report():
    formula = "y ~ z + f + lag(y, by=a) | c:b"
    options = {"time": "t", "cluster": ["a", "t"], "thorough": True}  # which tries other folds
    analysis = ir.analyze(formula, CASES / "few_rows_in_a_fold.csv", **options)
    assert analysis.fits["ols"].n_obs == 29
    assert "a fold has no row left" in analysis.to_html()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (RidgeFit, "of"),
        (RidgeFit, "cross_check"),
        (steps, "compare_fits"),
        (recording, "held_out_predictions"),
    ],
)
def test_optional_work_that_fails_is_skipped_and_said(owner, name, monkeypatch):
    def fail(*given):
        raise np.linalg.LinAlgError("Singular matrix")

    monkeypatch.setattr(owner, name, fail)
    analysis = ir.analyze("y ~ d + x", clustered(8), sections="predictions")
    (note,) = (note for note in analysis.notes if note.code == "step_skipped")
    assert "LinAlgError" in note.message and "Singular matrix" in analysis.to_html()


@pytest.mark.parametrize("order", [["firm", "year"], ["year", "firm"]])
@pytest.mark.parametrize("time", [None, "year"])
def test_a_persistent_panel_is_clustered_by_its_units_and_not_its_years(order, time):
    rng, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(360), 30)
    x, y = (np.concatenate([series(rng, 30, 0.8) for _ in range(12)]) for _ in "xy")
    data = pd.DataFrame({"x": x, "y": y, "firm": firm, "year": 1990 + year}).sort_values(order)
    expected = ir.ols("y ~ x | firm + year", data, cluster="firm").table()
    pd.testing.assert_frame_equal(report("y ~ x | firm + year", data, time=time).table(), expected)


def test_a_heaped_measurement_is_no_cluster_but_the_person_is(reference):
    analysis = report(
        "lwage ~ union + married + educ", reference / "data" / "wagepan.csv", focus="union"
    )
    assert analysis.fits["ols"].estimates.covariance.label == "CR2, clustered by nr (545)"


def test_rows_with_an_imputed_response_do_not_keep_clusters_from_being_found():
    data = clustered(0).assign(y=lambda rows: rows["y"].mask(np.arange(len(rows)) % 5 == 0))
    analysis = report("y ~ d", data, focus="d", missing="multiple", imputations=3)
    pd.testing.assert_frame_equal(analysis.table(), ir.ols("y ~ d", data, cluster="school").table())


def test_a_formula_that_is_tested_against_another_gains_no_random_effect():
    data = (
        clustered(0, groups=40)
        .eval("pair = school // 2")
        .eval("d = school % 2")
        .drop(columns="school")
    )
    assert "formula_amended" in codes(report("y ~ d + (1 | pair)", data))
    assert "formula_amended" not in codes(
        report("y ~ d + (1 | pair)", data, against="y ~ 1 + (1 | pair)")
    )


def test_a_late_step_in_a_series_has_an_interval_that_covers():
    covered = []
    for rng in map(np.random.default_rng, range(150)):
        data = pd.DataFrame({"y": series(rng, 120, 0.7), "t": np.arange(120)}).eval(
            "d = 1 * (t >= 108)"
        )
        low, high = ir.ols("y ~ d", data, time="t", cov="robust").conf_int().loc["d"]
        covered.append(low < 0 < high)
    assert np.mean(covered) > 0.9


def test_robust_errors_by_time_do_not_hide_a_panels_units():
    data = clustered(0).assign(year=lambda rows: rows.index % 12)
    assert "grouped_residuals" in codes(report("y ~ d", data, time="year", cov="robust"), "caution")
