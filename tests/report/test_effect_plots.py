"""Effect plots show the fit where the data is, with the data."""

import json

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from report_support import quick, shops


def curves(analysis, variable, by=""):
    saved = json.loads(analysis.to_json())["curves"]
    return [curve for curve in saved if (curve["variable"], curve["by"]) == (variable, by)]


def test_adjusted_means_are_drawn_with_their_rows():
    data = shops()
    fit = smf.ols("sales ~ staff + area + town", data).fit()
    means = {town: fit.predict(data.assign(town=town)).mean() for town in sorted(set(data.town))}
    (curve,) = curves(quick("sales ~ .", data), "town")
    assert curve["labels"] == list(means)
    assert_allclose(curve["mean"], list(means.values()))
    dots = zip(
        data["town"].map(curve["labels"].index), data["town"].map(means) + fit.resid, strict=True
    )
    assert_allclose(list(zip(curve["points_x"], curve["points_y"], strict=True)), sorted(dots))


def test_an_interaction_has_a_line_for_each_level_over_that_levels_own_values():
    data = shops(300).query("town != 'west' or area < 90")
    data = data.eval("sales = sales + 0.4 * area * (town == 'west')")
    analysis = quick("sales ~ area * town + staff", data, sections="estimates")
    fit = smf.ols("sales ~ area * town + staff", data).fit()
    lines = curves(analysis, "area", "town")
    assert len(analysis.figure("interaction:area:town").axes[0].lines) == len(lines) == 3
    for line in lines:
        areas = data.loc[data["town"] == line["by_value"], "area"]
        assert areas.min() <= min(line["values"]) < max(line["values"]) <= areas.max()
        at = {"area": line["values"], "town": line["by_value"], "staff": data["staff"].mean()}
        assert_allclose(line["mean"], fit.predict(pd.DataFrame(at)))


def test_a_predictor_that_the_others_all_but_fix_is_not_moved_far_from_them():
    x, gap, noise = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"a": x, "b": x + 1e-3 * gap, "y": 2 * gap + noise})
    assert abs(smf.ols("y ~ a + b", data).fit().params["a"]) > 1000
    (curve,) = curves(quick("y ~ a + b", data), "a")
    assert np.abs([curve["low"], curve["high"]]).max() < 1.5 * data["y"].abs().max()
