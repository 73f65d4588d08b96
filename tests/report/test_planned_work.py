"""A large report does less optional work, by counts, and says so."""

import json

import numpy as np
import pytest
from support import ar_design

import inferreg as ir
from inferreg.studies import scoring
from inferreg.tuning.lambdas import LambdaSearch
from inferreg.tuning.penalties import LASSO

pytestmark = pytest.mark.usefixtures("blank_charts")
SECTIONS = ["comparison", "regularization"]


def sample(n=300, p=110):
    rng = np.random.default_rng(0)
    x = ar_design(rng, n, p, 0.5)
    return {"X": x, "y": x[:, ::20].sum(axis=1) + rng.standard_normal(n)}


def messages(analysis, code):
    return " ".join(note.message for note in analysis.notes if note.code == code)


def test_shorter_refits_are_stated_and_give_the_same_figures():
    quick, whole = (
        ir.analyze(**sample(), sections=SECTIONS, thorough=thorough) for thorough in (False, True)
    )
    assert "the lasso and the elastic net" in messages(quick, "work_reduced")
    assert "thorough=True" in messages(quick, "work_reduced")
    assert "leave out the small λ" in quick.to_html()
    assert not messages(whole, "work_reduced")
    ours, theirs = (json.loads(analysis.to_json()) for analysis in (quick, whole))
    for score, other in zip(*(r["comparison"]["scores"] for r in (ours, theirs)), strict=True):
        assert score["rmse"] == pytest.approx(other["rmse"], rel=1e-10)
    assert ours["models"]["lasso"]["tuning"] == theirs["models"]["lasso"]["tuning"]


def test_a_search_goes_below_its_floor_if_its_error_has_not_turned_up():
    model = ir.lasso(**sample())
    lambdas, chosen = model.tuned.path.lambdas, model.tuned.index
    for floor, searched in ((lambdas[chosen - 5], len(lambdas)), (model.tuned.floor, None)):
        found = LambdaSearch((LASSO,), floor=floor).tune(model.by_fold)
        assert found.lam == model.tuned.lam
        assert len(found.curve.mse) == (searched or np.count_nonzero(lambdas >= floor) + 1)
    assert lambdas[-10] < model.tuned.floor < model.tuned.lam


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
