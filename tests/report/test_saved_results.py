import json

import numpy as np  # noqa: F401  (a formula uses it)
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from report_support import shops

import inferreg as ir

FORMULA = "log(sales) ~ scale(staff) + ns(area, 3) + town"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """An analysis, and its file; the data is gone."""
    folder = tmp_path_factory.mktemp("saved")
    shops().to_csv(folder / "shops.csv", index=False)
    analysis = ir.analyze(FORMULA, folder / "shops.csv", repeats=3)
    (folder / "shops.csv").unlink()
    analysis.to_json(folder / "results.json")
    return analysis, folder / "results.json"


def test_the_file_is_strict_json_with_the_promised_keys(saved):
    document = json.loads(saved[1].read_text(), parse_constant=pytest.fail)
    assert (document["format_version"], document["formula"]) == (1, FORMULA)
    assert (document["data"]["rows_read"], document["data"]["rows_used"]) == (120, 120)
    fit = smf.ols("np.log(sales) ~ staff + town", shops()).fit()
    assert document["models"]["mle"]["log_likelihood"] > fit.llf
    assert document["models"]["lasso"]["lam"] > 0
    assert {"term", "estimate"} <= set(document["models"]["ridge"]["terms"][0])
    assert {"model", "quantity", "status", "difference"} <= set(document["checks"][0])
    assert set(document["notes"][0]) == {"code", "severity", "message"}


def test_a_round_trip_gives_the_same_report_and_file(saved):
    analysis, path = saved
    assert ir.load(path).to_html() == analysis.to_html()
    assert ir.load(path).to_json() == path.read_text()


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("mle", "mean"),
        ("ols", "observation"),
        ("ols", "conformal"),
        ("ridge", "conformal"),
        ("lasso", "conformal_scaled"),
        ("best_subset", "conformal"),
    ],
)
def test_loaded_predictions_are_those_of_the_fit(saved, model, kind):
    new = shops(15, seed=1)
    expected = getattr(ir, model)(FORMULA, shops()).predict_interval(new, 0.9, kind)
    loaded = ir.load(saved[1]).predict_interval(new, 0.9, kind, model)
    pd.testing.assert_frame_equal(loaded, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        (lambda text: "[1, 2]", "not an inferreg results file"),
        (lambda text: text.replace('"rows_used"', '"rows"'), "'rows_used' is missing"),
        (lambda text: text.replace('"op": "scale"', '"op": "eval"'), "eval"),
    ],
)
def test_an_unusable_file_names_its_fault(saved, tmp_path, change, cause):
    (tmp_path / "bad.json").write_text(change(saved[1].read_text()))
    with pytest.raises(ir.InferregError, match=cause):
        ir.load(tmp_path / "bad.json").predict(shops(3))


def reverse(items):
    return items[::-1]


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("models mle terms", lambda terms: terms[:-1]),
        ("models lasso terms", reverse),
        ("encoding terms", reverse),
        ("encoding factors 2 levels", reverse),
        ("encoding factors 0 node learned", lambda _: [None, 1]),
        ("encoding intercept", lambda _: False),
        ("models ols sigma", lambda _: None),
        ("models mle sigma", lambda sigma: 2 * sigma),
        ("models ols prediction_df", lambda _: None),
        ("models ols terms 1 estimate", lambda estimate: -estimate),
        ("models lasso terms 1 estimate", lambda _: None),
        ("models lasso lam", lambda lam: 2 * lam),
        ("models lasso conformal members 0 scores", reverse),
        ("models lasso conformal members 0 coef", lambda coef: [None, *coef[1:]]),
        ("linear", lambda _: None),
        ("linear geometry at_shift", lambda _: None),
        ("linear geometry basis", lambda rows: rows[1:]),
        ("linear covariance", lambda _: "HC3"),
        ("comparison best", lambda _: "forest"),
        ("selection terms", reverse),
        ("data rows_read", lambda rows: rows + 1),
        ("linear geometry at_shift", lambda value: value + 0.01),
        ("linear geometry shift", reverse),
        ("models lasso conformal members 0 scaled_scores", reverse),
        ("models lasso terms", lambda terms: [*terms, terms[1] | {"estimate": None}]),
        ("encoding factors 0 node learned", lambda pair: [pair[0], -pair[1]]),
        ("encoding factors 1 node learned", reverse),
        ("encoding factors 0 node args 0 text", lambda _: "area"),
        ("level", lambda _: 95),
    ],
)
def test_parts_that_contradict_each_other_are_refused(
    saved, tmp_path, place, change, first_release
):
    document = parent = json.loads(saved[1].read_text())
    if first_release:
        del document["encoding"]["names"], document["skipped"]
    *keys, last = (int(key) if key.isdigit() else key for key in place.split())
    for key in keys:
        parent = parent[key]
    parent[last] = change(parent[last])
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ir.InferregError, match="damaged"):
        ir.load(tmp_path / "bad.json")


def test_best_subset_counts_an_unpenalised_term_once():
    options = {"models": "best_subset", "unpenalized": "staff", "lam": 0, "sections": "data"}
    model = json.loads(ir.analyze("sales ~ .", shops(), **options).to_json())["models"]
    expected = smf.ols("sales ~ staff + area + town", shops()).fit()
    assert model["best_subset"]["aic"] == pytest.approx(expected.aic, rel=1e-12)


@settings(max_examples=150)
@given(st.data())
def test_any_damage_gives_a_result_or_our_own_error(saved, tmp_path_factory, data):
    document = parent = json.loads(saved[1].read_text())
    key = data.draw(st.sampled_from(["encoding", "models", "linear", "data"]))
    while isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 5)):
        parent = parent[key]
        key = data.draw(
            st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent)))
        )
    parent[key] = data.draw(st.sampled_from([None, [], {}, "x", 99, -1, [1.5]]))
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        analysis = ir.load(path)
        table = analysis.predict_interval(shops(3), kind="conformal_scaled")
        analysis.predict_interval(shops(3), kind="mean")
        analysis.to_html(sections="data")
    except ir.InferregError:
        return
    assert len(table) == 3
