"""A large report does less optional work, by counts, and says so."""

import json

import numpy as np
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
