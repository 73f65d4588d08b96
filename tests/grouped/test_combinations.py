"""Features combine: robust errors, imputation and comparison, with random or absorbed effects."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from grouped_support import Dense, ones, panel, with_x
from numpy.testing import assert_allclose
from support import codes, message
from typer.testing import CliRunner

import inferreg as ir
from inferreg.cli.commands import app

DATA = panel(3)
DATA["y"] += np.sin(3 * DATA["worker"]) * DATA["x"] + np.cos(2 * DATA["region"])
DATA["fold"] = np.random.default_rng(0).permutation(len(DATA)) % 4
GAPPY = DATA.assign(x=DATA["x"].mask(np.random.default_rng(1).random(len(DATA)) < 0.2))
X = np.column_stack([np.ones(len(DATA)), DATA["x"], DATA["z"]])
MIXED, ABSORBED = "y ~ x + z + (1 | worker)", "y ~ x + z | worker"
IMPUTED = {"missing": "multiple", "imputations": 4}
NESTED = {
    "(1 | worker)": ("worker", [("worker", ones)]),
    "(x | worker)": ("worker", [("worker", with_x)]),
    "(1 | worker) + (1 | region)": ("region", [("worker", ones), ("region", ones)]),
}


def inverse_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors / np.sqrt(values) @ vectors.T


def dense_sandwich(dense, labels, kind):
    """On whitened rows: CR1, or CR2 with Bell and McCaffrey's df. It gives errors and df."""
    x, e = (inverse_root(dense.v) @ part for part in (dense.x, dense.residual))
    (n, p), members = x.shape, [labels == label for label in np.unique(labels)]
    pulls, left = x @ dense.covariance, np.eye(n) - x @ dense.covariance @ x.T
    if kind == "CR1":
        g = len(members)
        squares = sum((e[at] @ pulls[at]) ** 2 for at in members)
        return np.sqrt(squares * g / (g - 1) * (n - 1) / (n - p)), np.full(p, g - 1)
    adjusted = [inverse_root(left[np.ix_(at, at)]) @ pulls[at] for at in members]
    squares = sum((e[at] @ a) ** 2 for at, a in zip(members, adjusted, strict=True))
    reach = np.array([left[:, at] @ a for at, a in zip(members, adjusted, strict=True)])
    k = np.einsum("gnj,hnj->jgh", reach, reach)
    return np.sqrt(squares), np.einsum("jgg->j", k) ** 2 / np.sum(k**2, axis=(1, 2))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["CR1", "CR2"])
@pytest.mark.parametrize("effects", NESTED)
def test_a_mixed_models_sandwich_is_that_of_its_whitened_rows(effects, kind, weights):
    cluster, terms = NESTED[effects]
    fit = ir.mixed(f"y ~ x + z + {effects}", DATA, cluster=cluster, cov=kind, weights=weights)
    w = DATA["w"].to_numpy() if weights else 1.0
    dense = Dense(DATA, X, terms, fit.components.covariances, fit.sigma, w)
    errors, df = dense_sandwich(dense, DATA[cluster].to_numpy(), kind)
    assert_allclose(fit.coef, dense.coef, rtol=1e-9)
    assert_allclose(fit.table()[["std_error", "df"]].T, [errors, df], rtol=1e-8)


def test_the_whitening_holds_where_groups_differ_a_thousand_times_more_than_rows():
    data = DATA.assign(y=DATA["y"] + 3000 * np.sin(DATA["worker"]))
    fit = ir.mixed(MIXED, data, cluster="worker")
    dense = Dense(data, X, [("worker", ones)], fit.components.covariances, fit.sigma)
    errors, _ = dense_sandwich(dense, data["worker"].to_numpy(), "CR2")
    assert_allclose(fit.std_error, errors, rtol=1e-6)


def test_clusters_mend_the_interval_of_a_slope_that_was_wrongly_taken_as_fixed():
    rng, g, covered = np.random.default_rng(0), np.repeat(np.arange(20), 12), []
    for _ in range(100):
        x, (level, slope) = rng.normal(size=240), rng.normal(size=(2, 20))
        data = {"g": g, "x": x, "y": level[g] + slope[g] * x + rng.normal(size=240)}
        fits = (ir.mixed("y ~ x + (1 | g)", data, cluster=by) for by in (None, "g"))
        covered.append([fit.table()["p_value"]["x"] > 0.05 for fit in fits])
    modelled, robust = np.mean(covered, axis=0)
    assert modelled < 0.75 and robust >= 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": "firm"}, "levels of 'worker' lie in several clusters"),
        ({"cov": "HC3"}, 'use cluster="worker"'),
        ({"cov": "CR2"}, "needs cluster="),
    ],
)
def test_errors_that_would_ignore_the_groups_are_refused(options, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.mixed(MIXED, DATA, **options)


def test_a_ratio_in_a_mixed_model_has_the_delta_methods_error():
    fit = ir.mixed(MIXED, DATA)
    dense = Dense(DATA, X, [("worker", ones)], fit.components.covariances, fit.sigma)
    _, a, b = dense.coef
    gradient = np.array([0, 1 / b, -a / b**2])
    expected = a / b, np.sqrt(gradient @ dense.covariance @ gradient)
    assert_allclose(fit.derive("x / z").iloc[0][["estimate", "std_error"]], expected, rtol=1e-8)
    with pytest.raises(ir.InferregError, match="variance_components"):
        fit.derive("x / sigma")


def completed_sets(fit):
    imputations = fit.dataset.imputations
    blocks = (imputations.completed(i).as_read.gather() for i in range(imputations.number))
    return [DATA.assign(x=block.x[:, 0]) for block in blocks]


def rubin(coefs, variances):
    between = (1 + 1 / len(coefs)) * np.var(coefs, axis=0, ddof=1)
    return np.mean(coefs, axis=0), np.sqrt(np.mean(variances, axis=0) + between)


def test_imputed_absorbed_effects_are_statsmodels_dummies_pooled():
    fit = ir.ols(ABSORBED, GAPPY, **IMPUTED)
    each = [smf.ols("y ~ x + z + C(worker)", data).fit() for data in completed_sets(fit)]
    expected = rubin([f.params[-2:] for f in each], [f.bse[-2:] ** 2 for f in each])
    assert_allclose([fit.coef, fit.std_error], expected, rtol=1e-8)
    new = DATA.iloc[:20]
    found = np.mean([f.predict(new) for f in each], axis=0)
    assert_allclose(fit.predict(new), found, atol=0.02)  # effects and slopes are averaged apart
    assert_allclose(fit.fitted, np.mean([f.fittedvalues for f in each], axis=0), atol=0.05)


@pytest.mark.parametrize("cluster", [None, "worker"])
def test_an_imputed_mixed_model_is_its_fits_to_the_completed_sets_pooled(cluster):
    fit = ir.mixed(MIXED, GAPPY, cluster=cluster, **IMPUTED)
    each = [ir.mixed(MIXED, data, cluster=cluster) for data in completed_sets(fit)]
    expected = rubin([f.coef for f in each], [f.std_error**2 for f in each])
    assert_allclose([fit.coef, fit.std_error], expected, rtol=1e-5)
    variances = np.mean([f.components.deviations()["sd"] ** 2 for f in each], axis=0)
    assert_allclose(fit.variance_components["sd"] ** 2, variances, rtol=1e-5)
    effects = [f.group_effects() for f in each]
    expected = rubin([t["estimate"] for t in effects], [t["std_error"] ** 2 for t in effects])
    assert_allclose(fit.group_effects()["std_error"], expected[1], rtol=1e-4)
    assert_allclose(fit.group_effects()["estimate"], expected[0], atol=0.05)


@pytest.mark.parametrize(("fit", "formula"), [(ir.ols, "y ~ x | g"), (ir.mixed, "y ~ x + (1 | g)")])
def test_imputed_values_follow_their_groups(fit, formula):
    """x varies mostly between groups. Draws that ignored them would pull the slope towards zero."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    x = 4 * rng.normal(size=300)[g] + rng.normal(size=1200)
    y = x + 5 * rng.normal(size=300)[g] + 2 * rng.normal(size=1200)
    whole = pd.DataFrame({"g": g, "x": x, "y": y})
    imputed = fit(formula, whole.assign(x=whole["x"].mask(rng.random(1200) < 0.3)), **IMPUTED)
    assert imputed.n_obs == 1200
    assert imputed.coef["x"] == pytest.approx(fit(formula, whole).coef["x"], abs=0.1)


@pytest.mark.parametrize(
    ("formula", "column", "words"),
    [
        ("y ~ x + region + (1 | worker)", "region", "whole group"),
        ("y ~ z + (z | worker)", "z", "slope"),
    ],
)
def test_a_gap_that_the_groups_would_have_to_share_drops_its_row(formula, column, words):
    data = DATA.assign(**{column: DATA[column].mask(DATA.index < 2)})
    fit = ir.mixed(formula, data, **IMPUTED)
    assert fit.n_obs == len(DATA) - 2
    assert words in message(fit, "not_imputed")


def held_out_rmse(fit_to, data, scored):
    errors = pd.concat(
        rows["y"] - fit_to(data[data["fold"] != fold]).predict(rows)
        for fold, rows in data.groupby("fold")
    )
    return np.sqrt(np.mean(errors[scored] ** 2))


@pytest.mark.parametrize("formula", [MIXED, "y ~ x + z + (x | worker) + (1 | firm)"])
def test_a_mixed_candidate_is_fitted_again_without_each_fold(formula):
    fits = {"mixed": ir.mixed(formula, DATA), "plain": ir.ols("y ~ x + z", DATA)}
    result = ir.compare(fits, folds=DATA["fold"])
    expected = held_out_rmse(lambda rows: ir.mixed(formula, rows), DATA, DATA.index)
    assert result.table()["rmse"]["mixed"] == pytest.approx(expected, rel=1e-5)
    assert result.best == "mixed"


def test_a_mixed_candidate_predicts_known_and_new_groups_in_held_out_data():
    is_held = (DATA["fold"] == 0) | (DATA["worker"] < 3)
    fit, test = ir.mixed("y ~ x + z + (x | worker)", DATA[~is_held]), DATA[is_held]
    found = ir.compare({"mixed": fit}, test=test).table()["rmse"]["mixed"]
    assert found == pytest.approx(np.sqrt(np.mean((test["y"] - fit.predict(test)) ** 2)), rel=1e-5)


def test_clusters_hold_out_whole_groups_from_a_mixed_candidate():
    formulas, data = [MIXED, "y ~ x + z"], DATA.assign(y=DATA["y"] + 9 * np.sin(DATA["worker"]))
    by_row, by_group = (ir.compare(formulas, data, cluster=by) for by in (None, "worker"))
    assert by_group.table()["rmse"][MIXED] > 2 * by_row.table()["rmse"][MIXED]
    assert "compared_within_groups" in codes(by_row) - codes(by_group)


def test_an_imputed_candidate_is_scored_on_complete_rows_and_never_sees_their_response():
    """With a rich model and many gaps, imputing once from every response would flatter it."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(80, 6)), columns=list("abcdef"))
    data = x.mask(rng.random(x.shape) < 0.1).assign(y=rng.normal(size=80), fold=np.arange(80) % 4)
    formula, options = "y ~ a + b + c + d + e + f", {"missing": "multiple", "imputations": 20}
    fits = {"imputed": ir.ols(formula, data, **options)}
    result = ir.compare(fits, folds=data["fold"])
    expected = held_out_rmse(
        lambda rows: ir.ols(formula, rows, **options), data, data.dropna().index
    )
    assert result.table()["rmse"]["imputed"] == pytest.approx(expected, rel=0.02)
    assert result.table()["train_rmse"]["imputed"] < 0.95 * expected


def test_incomplete_rows_train_an_imputed_candidate_though_another_cannot_use_them():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("x")
    data = x.assign(y=x.sum(axis=1) + rng.normal(size=100), x0=x["x0"].mask(x.index >= 40))
    result = ir.compare(
        {"complete": ir.ols("y ~ .", data), "imputed": ir.ols("y ~ .", data, **IMPUTED)}
    )
    rmse = result.table()["rmse"]
    assert rmse["imputed"] < 0.9 * rmse["complete"]
    assert "(60)" in message(result, "compared_imputed")


@pytest.mark.parametrize(
    ("formula", "data", "options", "said"),
    [
        (MIXED, DATA, {"cluster": "worker", "derive": "x / z"}, "using the CR2 estimator"),
        (MIXED, GAPPY, IMPUTED | {"cov": "classical"}, "Standard errors were model-based"),
        (ABSORBED, GAPPY, IMPUTED | {"cluster": "worker"}, "Fixed effects for worker"),
    ],
)
def test_each_combination_is_reported_checked_and_saved(tmp_path, formula, data, options, said):
    analysis = ir.analyze(formula, data, **options)
    assert set(analysis.checks["status"]) <= {"agrees", "convention"}
    analysis.to_json(tmp_path / "r.json")
    loaded, (name, fit) = ir.load(tmp_path / "r.json"), list(analysis.fits.items())[-1]
    assert said in loaded.to_html(sections="estimates,sensitivity,checks,methods")
    assert_allclose(loaded.table(name), fit.table())
    assert_allclose(
        loaded.predict_interval(DATA, model=name).iloc[:, :3], fit.predict_interval(DATA)
    )


@pytest.mark.parametrize(
    ("fit", "formula", "data", "options"),
    [(ir.ols, ABSORBED, GAPPY, IMPUTED), (ir.mixed, MIXED, DATA, {})],
)
def test_with_few_clusters_a_finding_has_cr2s_interval(fit, formula, data, options):
    options = options | {"cluster": "region"}
    analysis = ir.analyze(formula, data, focus="z", **options)
    finding, expected = analysis.findings.iloc[0], fit(formula, data, cov="CR2", **options)
    step = finding["estimate"] / expected.coef["z"]
    ends = finding[["conf_low", "conf_high"]].astype(float) / step
    assert_allclose(ends, expected.conf_int().loc["z"], rtol=1e-6)
    view = json.loads(analysis.to_json())["linear"]["sensitivity"][-1]
    assert_allclose([view["small_sample_low"], view["small_sample_high"]], ends, rtol=1e-6)


@pytest.mark.parametrize("test", [None, panel(4)])
def test_a_mixed_models_report_shows_its_candidates(test):
    analysis = ir.analyze(MIXED, DATA, candidates="y ~ x + z", test=test)
    page = analysis.to_html(sections="comparison")
    rmse = ir.compare([MIXED, "y ~ x + z"], DATA, test=test).table()["rmse"][MIXED]
    assert f"{rmse:.2f}" in page.split('id="table-formulas"')[1]
    assert "no other model" not in page and "formulas fitted by" not in page


def test_absorbed_effects_can_be_compared_with_and_without_imputation():
    fits = {"imputed": ir.ols(ABSORBED, GAPPY, **IMPUTED), "complete": ir.ols(ABSORBED, GAPPY)}
    result, alone = ir.compare(fits), ir.compare({"complete": fits["complete"]})
    assert result.table()["rmse"]["complete"] == pytest.approx(alone.table()["rmse"]["complete"])
    assert f"({GAPPY['x'].isna().sum()})" in message(result, "compared_imputed")


def test_a_candidate_that_a_fold_is_too_small_for_is_named():
    with pytest.raises(ir.InferregError, match="'slopes' cannot be refitted to its training rows"):
        ir.compare({"slopes": ir.mixed("y ~ x + (x | worker)", DATA)}, folds="forward:5")


def test_the_command_line_has_them_too(tmp_path):
    GAPPY.to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", str(tmp_path / "t.csv"), "-f", MIXED, "--format", "json", "--derive", "x / z"]
    found = json.loads(
        CliRunner().invoke(app, [*words, "--cluster", "worker", "--cov", "CR1"]).stdout
    )
    expected = ir.mixed(MIXED, GAPPY, cluster="worker", cov="CR1").derive("x / z")
    assert found[0]["std_error"] == pytest.approx(expected["std_error"].item(), rel=1e-6)


def test_many_levels_are_saved_compactly_and_exactly(tmp_path):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(2000), 2)
    data = pd.DataFrame(rng.normal(size=(4000, 5)), columns=list("abcdy")).assign(g=g)
    analysis = ir.analyze("y ~ a + b + c + d | g", data, models="ols", sections="data")
    saved = json.loads(analysis.to_json(tmp_path / "r.json"))
    assert len(json.dumps(saved["groups"])) < 2000 * (5 * 11 + 10)  # 8 bytes are 10.7 characters
    found = ir.load(tmp_path / "r.json").predict_interval(data, model="ols")
    assert_allclose(found, analysis.fits["ols"].predict_interval(data), rtol=1e-12)
    taken = saved["groups"]["tables"][0]["taken"]
    taken["packed"] = taken["packed"][:-400]
    (tmp_path / "r.json").write_text(json.dumps(saved))
    with pytest.raises(ir.InferregError, match="damaged"):
        ir.load(tmp_path / "r.json")
