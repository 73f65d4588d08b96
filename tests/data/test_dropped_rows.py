"""The account of rows left out, and weights and clusters that stay in step with the rest."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from data_support import assert_same_fit
from numpy.testing import assert_allclose
from support import codes, message

import inferreg as ir
from inferreg.data.design.request import read_design
from inferreg.data.rows.screening import Dropped
from inferreg.options.declared import Request


@pytest.fixture
def gappy(table):
    table["w"], table["firm"] = 1.0 + table["k"], [f"f{i % 12}" for i in range(60)]
    table.loc[[0, 1], "y"] = table.loc[[1, 2, 3], "x"] = table.loc[4, "w"] = np.nan
    table.loc[5, "firm"] = None
    table.loc[[3, 6, 7], "w"] = 0
    table.loc[[7, 8], "x"] = 0
    table.loc[9, "h"] = None  # not in the model
    return table


def test_every_row_is_counted_once_by_cause_and_column(gappy):
    design = read_design(Request("y ~ log(x)", gappy, weights="w", cluster="firm"))
    assert design.origin.dropped == (
        Dropped("missing", 6, {"x": 3, "y": 2, "w": 1, "firm": 1}),
        Dropped("zero_weight", 2, {"w": 2}),
        Dropped("undefined", 1, {"log(x)": 1}),
    )
    assert (design.origin.rows_read, design.n_obs) == (60, 51)
    assert "'log(x)'" in message(design, "undefined_transform")


@pytest.mark.parametrize(
    "given",
    [
        lambda column: column.name,
        lambda column: column.to_numpy(),
        lambda column: column.tolist(),
        lambda column: column[::-1],
    ],
    ids=["names", "arrays", "lists", "series in another order"],
)
def test_weights_and_clusters_lose_the_same_rows(given, gappy):
    fit = ir.ols(
        "y ~ log(x)", gappy, weights=given(gappy["w"]), cluster=given(gappy["firm"]), cov="CR1"
    )
    used = gappy[9:]
    model = smf.wls("y ~ np.log(x)", used, weights=used["w"])
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(used["firm"])[0]})
    assert_allclose(fit.coef, expected.params, 1e-10)
    assert_allclose(fit.std_error, expected.bse, 1e-10)
    assert list(fit.influence().index) == list(used.index)


def test_arrays_lose_rows_as_a_table_does(gappy):
    named = gappy.rename(columns={"x": "x1", "z": "x2"})
    fit = ir.ols(X=gappy[["x", "z"]].to_numpy(), y=gappy["y"].to_numpy(), weights=gappy["w"])
    assert_same_fit(fit, ir.ols("y ~ x1 + x2", named, weights="w"))


def test_losing_many_rows_is_a_caution_that_names_the_columns(table):
    table.loc[:1, "x"] = np.nan
    assert "missing_rows" in codes(ir.ols("y ~ .", table))
    table.loc[:29, "z"] = np.nan
    with pytest.warns(ir.InferregWarning, match=r"30 of 60 rows.*'z' \(30\) and 'x' \(2\)"):
        ir.ols("y ~ .", table)


def test_losing_every_row_says_why(table):
    table.loc[:29, "x"] = table.loc[30:, "z"] = np.nan
    for formula in ("y ~ x + z", "y ~ scale(x) + z"):
        with pytest.raises(ir.InferregError, match=r"No row can be used.*'x' \(30\)"):
            ir.ols(formula, table)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.r_[1, -2, np.ones(58)], r"row 2 is negative \(-2\)"),
        (np.r_[np.inf, np.ones(59)], "infinite"),
        (np.ones(59), "59 values, but the data has 60 rows"),
        ("g", "'g' is text"),
        (2.0, "one value for each row"),
    ],
)
def test_bad_weights_are_refused(weights, cause, table):
    with pytest.raises(ir.InferregError, match=cause):
        ir.ols("y ~ x", table, weights=weights)
