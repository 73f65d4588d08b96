import json
import re
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from report_support import quick, shops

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
    assert (document["format_version"], document["formula"]) == (2, FORMULA)
    assert (document["data"]["rows_read"], document["data"]["rows_used"]) == (120, 120)
    fit = smf.ols("np.log(sales) ~ staff + town", shops()).fit()
    assert document["models"]["mle"]["log_likelihood"] > fit.llf
    assert document["models"]["lasso"]["lam"] > 0
    assert {"term", "estimate"} <= set(document["models"]["ridge"]["terms"][0])
    assert {"model", "quantity", "status", "difference"} <= set(document["checks"][0])
    assert set(document["notes"][0]) == {"code", "severity", "message", "names", "rows"}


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
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "newer"),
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
def test_parts_that_contradict_each_other_are_refused(saved, tmp_path, place, change):
    document = parent = json.loads(saved[1].read_text())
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


def places(part, path):
    """The path to everything in it. Of a list, the last item stands for the others."""
    yield path
    keys = part if isinstance(part, dict) else range(len(part))[-1:] if type(part) is list else ()
    for key in keys:
        yield from places(part[key], (*path, key))


def answers(analysis):
    kinds = ("conformal_scaled", "mean")
    return np.hstack([analysis.predict_interval(shops(3), kind=k).to_numpy(float) for k in kinds])


def with_damage(text, place, value, path):
    document = json.loads(text)
    reduce(getitem, place[:-1], document)[place[-1]] = value
    path.write_text(json.dumps(document))
    return path


WRONG = {dict: {}, list: [], str: "x", int: 99, float: -1.5, bool: "x", type(None): [1.5]}
# No other part of a file says what these numbers should be, so only their absence can be seen.
UNCHECKABLE = re.compile(r"conformal members \d+ (coef|noise|scaled_scores)|geometry basis")


# Damage that loading does not notice yet, though the answers change.
@pytest.fixture(scope="module")
def small():
    analysis = quick(FORMULA, shops())
    return analysis.to_json(), answers(analysis)


@pytest.mark.parametrize("key", ["encoding", "models", "linear", "data"])
def test_damage_is_refused_as_such_or_changes_no_prediction(small, tmp_path, blank_charts, key):
    (text, expected), path, refused = small, tmp_path / "damaged.json", 0
    document = json.loads(text)
    for place in places(document[key], (key,)):
        was, name = reduce(getitem, place, document), " ".join(map(str, place))
        is_free = type(was) is float and UNCHECKABLE.search(name)
        for value in [None] if is_free else [None, WRONG[type(was)]]:
            if value == was:
                continue
            try:
                analysis = ir.load(with_damage(text, place, value, path))
                found = answers(analysis)
                analysis.to_html(sections="data") if key in ("encoding", "data") else repr(analysis)
            except ir.InferregError as error:
                is_sound = (name, value) == ("models ols conformal", None)  # as with two folds
                cause = "no conformal scores" if is_sound else f"'{path}' is damaged"
                assert cause in str(error), (name, value)
                refused += 1
            else:
                np.testing.assert_array_equal(found, expected, f"{name} = {value}")
    assert refused
