"""Sun and Abraham's estimator, against statsmodels with a dummy for each cell, and fixest."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import codes, message

import inferreg as ir

FORMULA = "y ~ on + x | id + year"


def panel(starts=(2, 4, 5, 99), units=48, seed=0):
    """The effect grows with time since adoption, which misleads two-way effects."""
    rng = np.random.default_rng(seed)
    unit, time = (part.ravel() for part in np.indices((units, 7)))
    start = np.array(starts)[unit % len(starts)]
    data = pd.DataFrame({"id": unit, "year": 2000 + time, "start": start, "since": time - start})
    data = data.assign(on=1 * (time >= start), x=rng.normal(size=len(data)), w=1.0 + unit % 3)
    noise = rng.normal(size=units)[unit] + rng.normal(size=len(data))
    return data.assign(y=data["on"] * (1 + data["since"]) + data["x"] + 0.3 * time + noise)


def by_dummies(data, weights=1.0, **errors):
    """statsmodels' fit, and the contrasts of each period and then of their average."""
    data = data.assign(weight=weights)
    is_cell = (data["start"] < 99) & (data["since"] != -1)
    cells = data[is_cell].groupby(["start", "since"])["weight"].sum().reset_index()
    names = [f"c{i}" for i in cells.index]
    for name, cell in zip(names, cells.itertuples(), strict=True):
        data[name] = 1 * ((data["start"] == cell.start) & (data["since"] == cell.since))
    formula = f"y ~ x + C(id) + C(year) + {' + '.join(names)}"
    fit = smf.wls(formula, data, weights=data["weight"]).fit(**errors)
    which = [cells["since"] == since for since in np.unique(cells["since"])] + [cells["since"] >= 0]
    shares = np.array([w * cells["weight"] / cells["weight"][w].sum() for w in which])
    return fit, np.pad(shares, ((0, 0), (len(fit.params) - len(names), 0)))


def stated(study):
    return pd.concat([study.table(), study.overall])


@pytest.mark.parametrize("weighted", [False, True])
def test_each_period_the_average_and_the_joint_test(weighted):
    data = panel().sample(frac=1, random_state=0)
    study = ir.event_study(FORMULA, data, "on", cov="classical", weights="w" if weighted else None)
    fit, contrasts = by_dummies(data, data["w"] if weighted else 1.0)
    assert study.table().index.tolist() == [-5, -4, -3, -2, 0, 1, 2, 3, 4]
    assert_allclose(stated(study)["estimate"], fit.t_test(contrasts).effect)
    assert_allclose(stated(study)["std_error"], fit.t_test(contrasts).sd)
    assert_allclose(study.pretrend["p_value"], fit.f_test(contrasts[:4]).pvalue)


def test_it_matches_fixest(reference):
    case = json.loads((reference / "values/staggered_stagg.json").read_text())
    path = reference / "data/stagg.csv"
    study = ir.event_study(case["formula"], path, treatment="post", cluster="id", cov="CR1")
    assert study.table().index.tolist() == case["periods"]["since"]
    for name in ("estimate", "std_error"):
        assert_allclose(stated(study)[name], [*case["periods"][name], case["overall"][name]], 1e-6)


def test_the_units_are_the_clusters_by_default():
    usual, named = (ir.event_study(FORMULA, panel(), "on", cluster=way) for way in (None, "id"))
    assert_allclose(stated(usual), stated(named))
    assert "CR2, clustered by id (48)" in repr(usual) and usual.plot().axes


def test_a_row_that_is_left_out_still_dates_its_units_adoption():
    data = panel()
    data.loc[(data["since"] == 0) & (data["id"] < 8), "y"] = np.nan
    fit, contrasts = by_dummies(data.dropna())
    assert_allclose(stated(ir.event_study(FORMULA, data, "on"))["estimate"], contrasts @ fit.params)


def test_units_that_are_always_treated_are_left_out():
    data = panel((0, 2, 4, 99))
    study, (fit, contrasts) = (
        ir.event_study(FORMULA, data, "on"),
        by_dummies(data.query("start > 0")),
    )
    assert_allclose(stated(study)["estimate"], contrasts @ fit.params)
    assert "Always treated, and so left out: 12 levels of 'id'" in message(study, "event_study")


def test_where_all_are_treated_the_last_to_adopt_are_the_controls():
    data = panel((2, 3, 5))
    study = ir.event_study(FORMULA, data, "on")
    fit, contrasts = by_dummies(data.query("year < 2005").replace({"start": {5: 99}}))
    assert_allclose(stated(study)["estimate"], contrasts @ fit.params)
    assert "the last to adopt are the controls" in message(study, "event_study")


@pytest.mark.parametrize(
    "periods",
    [
        lambda t: 1990 + 5 * t,
        lambda t: (201910 + t).where(t < 3, 201998 + t),
        lambda t: pd.to_datetime({"year": 2020, "month": t + 1, "day": 1}),
        lambda t: t.map(lambda i: f"Q{i % 4 + 1} {2020 + i // 4}"),
    ],
)
def test_periods_are_counted_however_they_are_written(periods):
    data = panel()
    found = ir.event_study(FORMULA, data.assign(year=periods(data["year"] - 2000)), "on")
    pd.testing.assert_frame_equal(found.table(), ir.event_study(FORMULA, data, "on").table())


def lapsing():
    data = panel()
    return data.assign(on=data["on"].mask((data["id"] == 0) & (data["year"] == 2006), 0))


@pytest.mark.parametrize(
    ("formula", "data", "cause"),
    [
        (FORMULA, lapsing(), "switches off again in 1 level of 'id'"),
        ("y ~ on + x | id", panel(), "absorb the unit and then the period"),
        ("y ~ on * x | id + year", panel(), "as one term"),
        (FORMULA, panel().eval("on = 2 * on"), "must be 0 or 1"),
        (FORMULA, panel((3,)), "No period has both"),
    ],
)
def test_what_is_no_event_study_is_refused(formula, data, cause):
    with pytest.raises(ir.InferregError, match=cause):
        ir.event_study(formula, data, "on")


@pytest.mark.parametrize(
    ("formula", "focus"),
    [
        (FORMULA, "on"),
        (FORMULA, None),
        ("y ~ on + x | year + id", "on"),
        ("y ~ on + x + C(year) | id", "on"),
        ("y ~ C(on) + x + C(id) + C(year)", "on"),
    ],
)
def test_a_report_states_the_average_with_two_way_effects_as_the_alternative(formula, focus):
    data = panel()
    analysis = ir.analyze(formula, data, focus=focus, purpose="estimate", cluster="id")
    rows = analysis.findings[analysis.findings["columns"] == ("on",)]
    fit, contrasts = by_dummies(data)
    two_way = smf.ols("y ~ on + x + C(id) + C(year)", data).fit().params["on"]
    assert_allclose(rows["estimate"], [contrasts[-1] @ fit.params, two_way])
    assert rows["claimed"].tolist() == [True, False] and "events" in analysis.figures
    assert set(analysis.checks["status"]) <= {"agrees", "convention"}


@pytest.mark.parametrize("labels", [("no", "yes"), ("before", "after"), ("control", "active")])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_treatment_with_labels_has_the_right_direction(labels, sign):
    data = panel().eval(f"y = {sign} * y")
    fit, contrasts = by_dummies(data)
    named = data.assign(on=np.array(labels)[data["on"]])
    first = ir.analyze(FORMULA, named, focus="on").findings.iloc[0]
    is_forward = labels[1] in first["sentence"].partition(" than ")[0]
    assert first["estimate"] * (2 * is_forward - 1) == pytest.approx(contrasts[-1] @ fit.params)


def test_a_saved_report_is_the_same(tmp_path):
    analysis = ir.analyze(FORMULA, panel(), focus="on")
    analysis.to_json(tmp_path / "r.json")
    assert ir.load(tmp_path / "r.json").to_html() == analysis.to_html()


def test_one_time_of_adoption_keeps_two_way_effects():
    analysis = ir.analyze(FORMULA, panel((3, 99)), focus="on")
    assert not codes(analysis) & {"event_study", "staggered_adoption", "treatment_reverses"}


@pytest.mark.parametrize(
    ("formula", "data", "code"),
    [
        (FORMULA, lapsing(), "treatment_reverses"),
        ("y ~ on * x | id + year", panel(), "staggered_adoption"),
    ],
)
def test_a_report_cautions_where_it_has_only_two_way_effects(formula, data, code):
    assert "even in sign" in message(ir.analyze(formula, data, focus="on"), code)


def test_the_interval_covers_the_true_average():
    truth = panel().query("on == 1")["since"].mean() + 1
    found = [ir.event_study(FORMULA, panel(seed=seed), "on").overall for seed in range(100)]
    assert pd.concat(found).eval(f"conf_low < {truth} < conf_high").sum() >= 90
