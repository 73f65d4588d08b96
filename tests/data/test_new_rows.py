"""Prediction: columns by name, and one answer for each row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import inferreg as ir


def test_an_unseen_level_is_never_the_reference(cases):
    case = cases["unseen_level"]
    fit = ir.ols(case["formula"], case["path"])
    with pytest.warns(ir.InferregWarning) as warned:
        predicted = fit.predict(pd.DataFrame(case["options"]["new_rows"]))
    assert_allclose(predicted, np.array(case["expect"]["predictions"], dtype=float), 1e-12)
    said = " ".join(str(warning.message) for warning in warned)
    assert "'south' in 'g'" in said and "missing or undefined value in 'g'" in said


def test_columns_are_matched_by_name_and_the_index_is_kept(table):
    new = table[["g", "h", "z", "x"]][5:9].set_axis(list("pqqs"))
    expected = smf.ols("y ~ x * g + z", table).fit().predict(new)
    predicted = ir.ols("y ~ x * g + z", table).predict(new.rename(columns=str.upper))
    pd.testing.assert_series_equal(predicted, expected, check_names=False)


@pytest.mark.parametrize("right", ["scale(x) * g", "poly(x, 3)", "ns(x, 3) + C(k)", "bs(z, 5):h"])
def test_one_row_is_encoded_as_it_was_in_the_fit(right, table):
    fit = ir.ols(f"y ~ {right}", table)
    everything = fit.predict(table)
    assert ((table["y"] - everything) ** 2).sum() == pytest.approx(fit.sigma**2 * fit.df_resid)
    for new in (table[7:8], table.iloc[7], table.iloc[7].to_dict(), pl.from_pandas(table[7:8])):
        assert fit.predict(new).item() == pytest.approx(everything[7], rel=1e-12)


@pytest.mark.parametrize(
    "call", ["log(x)", "poly(log(x), 2)", "ns(sqrt(x), 3)", "C(floor(log(x)))"]
)
def test_a_missing_or_undefined_value_gives_nan(call, table):
    with pytest.warns(ir.InferregWarning, match="No prediction .* 2 rows"):
        predicted = ir.ols(f"y ~ {call}", table).predict({"x": [2, None, -1, 3]})
    assert predicted.isna().tolist() == [False, True, True, False]


def test_a_file_gets_an_answer_for_every_row(table, saved):
    fit = ir.ols("y ~ x + g", table)
    predicted = fit.predict(saved("g,x\na,1\n,\nb,2\nb,NA\nTotal,3\n"))
    assert predicted.isna().tolist() == [False, True, False, True, True]
    assert ir.ols("y ~ x", table).predict(saved("x\n1\n\n2\n")).isna().tolist() == [0, 1, 0]


def test_a_row_that_is_taken_for_units_draws_a_caution(table, saved):
    with pytest.warns(ir.InferregWarning, match="holds units"):
        assert len(ir.ols("y ~ x + z", table).predict(saved("x,z\ncm,\n1,2\n2,1\n3,1\n"))) == 3


def test_no_rows_give_no_answers(table):
    assert ir.ols("y ~ poly(x, 2) + g", table).predict(table[:0]).empty


def test_a_level_is_the_same_however_the_new_rows_store_it(table, saved):
    fit, expected = ir.ols("y ~ C(k)", table), table.groupby("k")["y"].mean()[[1, 3]]
    stored = ([1, 3], [1.0, 3.0], ["1", "3"], pd.Categorical([1, 3], [3, 1]))
    for new in (*({"k": values} for values in stored), saved("k\n1.0\n3.0\n")):
        assert_allclose(fit.predict(new), expected)


def test_labels_that_look_like_numbers_stay_labels(table, saved):
    fit = ir.ols("y ~ g", table.replace({"g": {"a": "01", "b": "NA", "c": "other"}}))
    means = table.groupby("g")["y"].mean()
    assert_allclose(fit.predict(saved("g\n01\nNA\n")), means[["a", "b"]])
    assert_allclose(fit.predict(saved("g\nNA\nNA\n")), means[["b", "b"]])


def test_dates_may_come_as_text_but_not_as_numbers(table):
    fit = ir.ols("y ~ t", table.assign(t=pd.date_range("2024-01-01", periods=60)))
    expected = np.polyval(np.polyfit(np.arange(60), table["y"], 1), 30)
    assert fit.predict({"t": "2024-01-31"}).item() == pytest.approx(expected)
    with pytest.raises(ir.InferregError, match="held dates in the fit"):
        fit.predict({"t": 45_322})


def test_extrapolation_draws_a_caution(table):
    with pytest.warns(ir.InferregWarning, match="'x' lies outside"):
        ir.ols("y ~ x + z", table).predict({"x": 50, "z": 0})


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ({"x": 1}, "no column 'z'"),
        ({"x": "high", "z": 1}, "'x' is text"),
        ({"x": np.inf, "z": 1}, "infinite"),
        (np.ones((2, 3)), "3 columns, but the fit uses 2"),
    ],
)
def test_unusable_new_rows_get_their_cause(new, cause, table):
    with pytest.raises(ir.InferregError, match=cause):
        ir.ols("y ~ x + z", table).predict(new)
