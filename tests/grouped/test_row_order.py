"""Without `time=`, a lag is never taken from a row that is plainly not the one before."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import grunfeld, macrodata
from support import codes

import inferreg as ir

NEWEST_FIRST = Path(__file__).parents[1] / "cases" / "safety" / "newest_first.csv"
FIRMS, QUARTERS = grunfeld.load_pandas().data, macrodata.load_pandas().data
SERIES = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 2)), columns=["x", "y"])
MONTHS = pd.date_range("2015-01-01", periods=48, freq="MS")
TIMED = {
    "dates": SERIES.assign(when=MONTHS),
    "an index": SERIES.set_axis(MONTHS),
    "periods": SERIES.set_axis(MONTHS.to_period()),
    "labels": SERIES.assign(when=MONTHS.strftime("%Y-%m")),
    "either order of day and month": SERIES.assign(when=MONTHS.strftime("%m/%d/%Y")),
    "names of months": SERIES.assign(when=MONTHS.strftime("%b %Y")),
    "an index of text": SERIES.set_axis(MONTHS.strftime("%Y-%m-%d")),
    "short names": SERIES.assign(mnth=MONTHS.month, fy=MONTHS.year),
    "years": SERIES.assign(Year=range(1970, 2018)),
    "years and months": SERIES.assign(month=MONTHS.month, year=MONTHS.year),
    "days and hours": SERIES.assign(date=MONTHS[:2].repeat(24), hour=[*range(24)] * 2),
}


def lagged_slope(data, x="x", y="y", by=None):
    earlier = data.groupby(by)[x].shift() if by else data[x].shift()
    return pytest.approx(np.polyfit(earlier.dropna(), data[y][earlier.notna()], 1)[0])


def test_a_panel_that_runs_newest_first_asks_for_its_time():
    formula = "y ~ lag(x, by=firm) | firm + year"
    with pytest.raises(ir.InferregError, match='newest first.*time="year"'):
        ir.ols(formula, NEWEST_FIRST)
    assert ir.ols(formula, NEWEST_FIRST, time="year").coef.item() == pytest.approx(1.99883903062)


@pytest.mark.parametrize("form", TIMED)
def test_a_series_is_fitted_and_predicted_only_in_its_order(form):
    fit = ir.ols("y ~ lag(x)", data := TIMED[form])
    assert fit.coef.iloc[1] == lagged_slope(SERIES)
    assert all(note.severity == "info" for note in fit.notes)
    for call in (lambda rows: ir.ols("diff(y) ~ x", rows), fit.predict):
        with pytest.raises(ir.InferregError, match="newest first"):
            call(data[::-1])
        with pytest.raises(ir.InferregError, match="out of order"):
            call(data.sample(frac=1, random_state=0))


PANELS = {
    "by firm": FIRMS,
    "by year": FIRMS.sort_values("year", kind="stable"),
    "unbalanced": FIRMS.drop([0, 1, 39, 60]),
    "with no time": FIRMS.drop(columns="year"),
    "in an index": FIRMS.set_index(["firm", "year"]),
}


@pytest.mark.parametrize("form", PANELS)
def test_a_lag_does_not_cross_from_one_unit_into_the_next(form):
    with pytest.raises(ir.InferregError, match="cross from one 'firm'.*by=firm"):
        ir.ols("invest ~ lag(value)", data := PANELS[form])
    fit = ir.ols("invest ~ lag(value, by=firm)", data := data.reset_index())
    assert fit.coef.iloc[1] == lagged_slope(data, "value", "invest", "firm")


def test_units_are_known_by_their_rows_or_by_the_model_whatever_they_are_called():
    data = FIRMS.rename(columns={"firm": "q"})
    with pytest.raises(ir.InferregError, match="by=q"):
        ir.ols("invest ~ lag(value)", data)
    with pytest.raises(ir.InferregError, match="by=q"):
        ir.ols("invest ~ lag(value) | q", data.drop(columns="year"))
    two = pd.concat([FIRMS.assign(plant="a"), FIRMS.assign(plant="b")])
    with pytest.raises(ir.InferregError, match="by=firm:plant"):
        ir.ols("invest ~ lag(value, by=firm)", two)


def test_one_series_is_not_mistaken_for_a_panel_or_for_disorder():
    fit = ir.ols("cpi ~ lag(unemp) | quarter", QUARTERS)
    assert fit.n_obs == len(QUARTERS) - 1 and "lag_across_gap" not in codes(fit)
    rng = np.random.default_rng(1)
    for columns in (
        {"month": MONTHS.month},
        {"year": MONTHS.year},
        {"time": rng.uniform(1, 9, 48), "region": rng.choice(["a", "b"], 48)},
        {"when": MONTHS, "state": ["low"] * 24 + ["high"] * 24},
        {"born": MONTHS[rng.integers(0, 48, 48)], "t": range(48)},
    ):
        assert ir.ols("y ~ lag(x)", SERIES.assign(**columns)).coef.iloc[1] == lagged_slope(SERIES)


def test_a_lag_across_a_missing_period_draws_a_caution():
    assert "lag_across_gap" in codes(ir.ols("invest ~ lag(value, by=firm)", FIRMS.drop(7)))


def test_a_panel_is_known_by_times_that_start_again_though_no_one_column_names_its_units():
    data = FIRMS.assign(a=FIRMS["firm"].factorize()[0] % 3, b=FIRMS["firm"].factorize()[0] // 3)
    with pytest.raises(ir.InferregError, match=r"one series of 'year' into the next.*by=\.\.\."):
        ir.ols("invest ~ lag(value)", data.drop(columns="firm"))
    twice = FIRMS.rename(columns={"firm": "q"}).iloc[[0, *range(len(FIRMS))]]
    with pytest.raises(ir.InferregError, match="by=q"):
        ir.ols("invest ~ lag(value)", twice)


@pytest.mark.parametrize(
    "columns",
    [
        {"month": MONTHS[::-1].strftime("%b-%y")},
        {"date": MONTHS[:2].repeat(24), "slot": [*range(24)] * 2},
        {"date": MONTHS[:16].repeat(3), "shift": ["early", "late", "night"] * 16},
    ],
)
def test_times_that_cannot_confirm_the_order_draw_a_caution(columns):
    assert "row_order_unknown" in codes(ir.ols("y ~ lag(x)", SERIES.assign(**columns)))


def test_a_fiscal_year_may_start_in_july_and_a_repeated_row_hides_no_disorder():
    data = SERIES.assign(year=MONTHS.year, month=(MONTHS.month + 5) % 12 + 1)
    assert ir.ols("y ~ lag(x)", data).coef.iloc[1] == lagged_slope(SERIES)
    shuffled = FIRMS.iloc[[0, *range(len(FIRMS))]].sample(frac=1, random_state=0)
    with pytest.raises(ir.InferregError, match="out of order"):
        ir.ols("invest ~ lag(value, by=firm)", shuffled)
