"""A large report does less optional work, by counts, and says so."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ar_design

import inferreg as ir
from inferreg.studies import scoring

pytestmark = pytest.mark.usefixtures("blank_charts")
SECTIONS = ["comparison", "regularization"]


def sample(n, p):
    rng = np.random.default_rng(0)
    x = ar_design(rng, n, p, 0.5)
    return {"X": x, "y": x[:, ::20].sum(axis=1) + rng.standard_normal(n)}


def messages(analysis, code):
    return " ".join(note.message for note in analysis.notes if note.code == code)


@pytest.mark.parametrize("thorough", [False, True])
def test_only_a_thorough_report_chooses_lambda_again(thorough):
    analysis = ir.analyze(**sample(60, 4), models="lasso", sections=SECTIONS, thorough=thorough)
    record = json.loads(analysis.to_json())["models"]["lasso"]["tuning"]["reseeding"]
    assert ("Over 10 different sets of folds" in analysis.to_html()) == thorough
    assert not messages(analysis, "work_reduced")
    if thorough:
        chosen = [ir.lasso(**sample(60, 4), seed=seed).lam for seed in range(10)]
        assert [record["lam_low"], record["lam_high"]] == pytest.approx([min(chosen), max(chosen)])
    else:
        assert record is None


def test_the_training_variation_is_restored(monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_WORK", 0)
    quick, whole = (ir.compare(**sample(60, 4), models=["ols"], thorough=t) for t in (False, True))
    assert "thorough=True" in messages(quick, "training_variation_left_out")
    assert not messages(whole, "training_variation_left_out")
    assert whole.table().loc["ols", "std_error"] > quick.table().loc["ols", "std_error"]


def test_a_shorter_audit_says_that_it_is_less_precise():
    analysis = ir.analyze(**sample(400, 200), models="ols", sections="audit")
    repeats = {
        row["method"]: row["repeats"] for row in json.loads(analysis.to_json())["audit"]["methods"]
    }
    said = f"{repeats['lasso_refit']} repeats of the lasso's methods, not 50, so it is less precise"
    assert said in messages(analysis, "audit_reduced")
    assert analysis.to_html().count("so it is less precise") == 1


def test_a_large_comparison_tunes_on_three_inner_folds():
    data, labels = sample(1_000, 101), np.arange(1_000) % 7
    quick, whole = (
        ir.compare(**data, folds=labels, models="lasso", thorough=t) for t in (False, True)
    )
    assert "3 inner folds. thorough=True" in messages(quick, "work_reduced")
    assert not messages(whole, "work_reduced")
    for result, inner in ((quick, 3), (whole, 6)):
        misses = []
        for outer in range(7):
            seen, others = labels != outer, np.delete(np.arange(7), outer)
            folds = np.searchsorted(others, labels[seen]) % inner
            fit = ir.lasso(X=data["X"][seen], y=data["y"][seen], folds=folds)
            misses += list(data["y"][~seen] - fit.predict(data["X"][~seen]))
        expected = np.sqrt(np.mean(np.square(misses)))
        assert result.table().loc["lasso", "rmse"] == pytest.approx(expected, rel=1e-10)


def audited(analysis):
    methods = json.loads(analysis.to_json())["audit"]["methods"]
    return {row["method"]: row["repeats"] for row in methods}


def test_a_report_audits_only_the_interval_that_it_states():
    usual, whole = (ir.analyze(**sample(60, 4), thorough=t) for t in (False, True))
    assert audited(usual) == {"ols": 1_000}
    assert "only the stated kind of interval (thorough=True" in messages(usual, "audit_limits")
    assert {"mle", "ols", "HC3", "lasso_refit", "split"} <= set(audited(whole))
    alone, among = (json.loads(a.to_json())["audit"]["methods"] for a in (usual, whole))
    assert alone[0] in among


def test_the_audit_stops_once_its_verdict_is_settled(monkeypatch):
    rng = np.random.default_rng(1)
    data = {"X": rng.standard_normal((40, 150)), "y": rng.standard_normal(40), "models": "lasso"}
    early = ir.analyze(**data)
    assert 10 <= audited(early)["debiased"] < 30
    assert f"has {audited(early)['debiased']} repeats" in messages(early, "audit_reduced")
    monkeypatch.setattr("inferreg.studies.coverage._is_settled", lambda *_: False)
    late = ir.analyze(**data)
    assert audited(late)["debiased"] > 30
    verdicts = (json.loads(a.to_json())["audit"]["verdicts"] for a in (early, late))
    assert [each[0]["short"] for each in verdicts] == [False, False]


@pytest.mark.parametrize(
    ("options", "has_view"), [({}, False), ({"focus": "x0"}, True), ({"thorough": True}, True)]
)
def test_a_large_imputed_view_needs_a_focus_or_a_thorough_report(options, has_view, monkeypatch):
    monkeypatch.setattr("inferreg.models.fitting._MOST_VALUES", 100)
    data = sample(60, 4)
    table = pd.DataFrame(data["X"]).add_prefix("x").assign(y=data["y"])
    table.loc[:9, "x1"] = np.nan
    page = ir.analyze("y ~ .", table, sections="sensitivity", **options).to_html()
    assert ("pooled over 20 imputations" in page) == has_view
    assert ("There is no imputed analysis" in page) != has_view
