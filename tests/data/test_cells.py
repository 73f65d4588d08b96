"""What a column's cells are taken to mean."""

import numpy as np
import pandas as pd
import pytest
from support import codes, message

import inferreg as ir


@pytest.fixture
def column(saved):
    """Reads the cells as the first column of a file."""

    def read(cells, sep=",", **options):
        rows = [f'"{cell}"{sep}{"ab"[i % 2]}' for i, cell in enumerate(cells)]
        return ir.read_table(saved("\n".join([f"v{sep}label", *rows])), **options)["v"]

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", "-.5", "4."], [1000, 2, -0.5, 4]),
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "0,25"], [1234.5, 12, 0.25]),
        (["1 234,5", "1\u202f000", "2"], [1234.5, 1000, 2]),
        (["1'234.5", "1’000", "2"], [1234.5, 1000, 2]),
        (["12,34,567", "1,00,000", "2"], [1234567, 100000, 2]),
        (["−1.5", "(2.5)", "3.5-"], [-1.5, -2.5, -3.5]),
        (["$1,200.50", "-$4", "($5)"], [1200.5, -4, -5]),
        (["12%", "0.5%", "-3 %"], [12, 0.5, -3]),
        (["１２", "\u200b3", "4\u00a0"], [12, 3, 4]),
        (["0.1234567890123456789", "1", "2"], [0.1234567890123456789, 1, 2]),
    ],
)
def test_numbers_as_people_write_them(cells, values, column):
    assert column(cells).tolist() == values


@pytest.mark.parametrize("gap", ["", " ", "NA", "NaN", "nan", "N/A", "#N/A", "#DIV/0!", "#VALUE!"])
def test_missing_numbers(gap, column):
    np.testing.assert_array_equal(column(["1.5", gap, "3"]), [1.5, np.nan, 3])


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024", "31-Jan-24",
     "January 31, 2024", "2024-01-31T02:00:00+02:00", "1/31/2024 12:00 AM", "2024年1月31日"],
)  # fmt: skip
def test_dates_as_people_write_them(cell, column):
    assert column([cell, cell]).tolist() == [pd.Timestamp("2024-01-31")] * 2


def test_a_date_that_reads_two_ways_needs_the_order(saved):
    path = saved("y,t\n1,01/02/2024\n2,03/04/2024\n4,05/06/2024\n")
    with pytest.raises(ir.InferregError, match="'01/02/2024' in row 1.*date_order"):
        ir.ols("y ~ t", path)
    assert ir.read_table(path, date_order="dmy")["t"][0] == pd.Timestamp("2024-02-01")
    assert ir.read_table(path, date_order="mdy")["t"][0] == pd.Timestamp("2024-01-02")


def test_a_number_that_reads_two_ways_needs_the_mark_unless_another_column_shows_it(saved):
    path = saved("y;x\n1;1.500\n2;2.250\n4;3.125\n")
    with pytest.raises(ir.InferregError, match="'1.500' in row 1.*decimal.*[=:]"):
        ir.ols("y ~ x", path)
    assert ir.read_table(path, decimal=",")["x"][0] == 1500
    assert ir.read_table(saved("y;x\n1,5;1.500\n2;2.250\n"))["x"][0] == 1500
    assert ir.read_table(saved("y;x\n1.5;1.500\n2;2.250\n"))["x"][0] == 1.5


def test_a_thousands_comma_that_is_assumed_draws_a_caution(column):
    with pytest.warns(ir.InferregWarning, match="thousands comma.*decimal.*[=:]"):
        assert column(["1,500", "2,250"]).tolist() == [1500, 2250]


@pytest.mark.parametrize(
    "cell", ["?", "-", "<0.1", "see note", "1.2.3", "12 kg", "inf", "-Infinity"]
)
@pytest.mark.parametrize("row", [1, 12, 60])
def test_a_stray_cell_is_refused_with_its_place(cell, row, table, saved):
    table = table.astype({"x": object})
    table.loc[row - 1, "x"] = cell
    for data in (table, saved(table[["x", "y"]].to_csv(index=False))):
        with pytest.raises(ir.InferregError, match=rf"'x'.* row {row}\b"):
            ir.ols("y ~ .", data)
        assert ir.ols("y ~ x", data, read={"na": cell}).n_obs == 59


@pytest.mark.parametrize("dtype", [object, str])
def test_small_whole_numbers_stay_numbers_once_the_stray_cell_is_missing(dtype, table):
    table["k"] = pd.Series([*table["k"][1:], "?"], dtype=dtype)
    assert list(ir.ols("y ~ k", table, read={"na": "?"}).coef.index) == ["Intercept", "k"]


def test_an_infinity_in_a_dataframe_is_refused(table):
    table.loc[6, "y"] = -np.inf
    with pytest.raises(ir.InferregError, match=r"'y' has an infinite value \(-inf\) in row 7"):
        ir.ols("y ~ x", table)


def test_a_stray_cell_does_not_matter_in_a_column_that_is_not_used(table):
    table["z"] = [*table["z"][1:], "?"]
    assert ir.ols("y ~ . - z", table).n_obs == 60


def test_a_code_for_missing_matches_however_it_is_written(column):
    assert column(["1", "-999", "-999.0", "2"], na=-999).isna().tolist() == [0, 1, 1, 0]


def test_na_is_a_label_in_text_until_the_user_says_otherwise(table, saved):
    path = saved(table.replace({"g": {"a": "NA", "b": "None"}}).to_csv(index=False))
    fit = ir.ols("y ~ g", path)
    assert (fit.n_obs, list(fit.coef.index)) == (60, ["Intercept", "g[T.None]", "g[T.c]"])
    assert 'read={"na": "NA"}' in message(fit, "na_label")
    assert ir.ols("y ~ g", path, read={"na": ["NA"]}).n_obs == (table["g"] != "a").sum()


@pytest.mark.parametrize("other", ["CAFÉ", "café.", "cafe\u0301", "ｃａｆé"])
def test_a_word_is_one_label_however_it_is_typed(other, table):
    fit = ir.ols("y ~ g", table.replace({"g": {"a": "café", "b": other}}))
    is_c = table["g"] == "c"
    assert codes(fit) == {"labels_merged"}
    assert abs(fit.coef.iloc[1]) == pytest.approx(abs(np.diff(table.groupby(is_c)["y"].mean())[0]))


def test_long_identifiers_stay_distinct(table, saved):
    table["firm"] = 10**18 + table["k"]
    expected = ir.ols("y ~ x", table, cluster="k").std_error
    for data in (table, table.convert_dtypes(), saved(table.to_csv(index=False))):
        np.testing.assert_allclose(ir.ols("y ~ x", data, cluster="firm").std_error, expected)


def test_codes_with_leading_zeros_are_noted_unless_used_as_labels(table, saved):
    path = saved(table.assign(k=table["k"].map("{:03}".format)).to_csv(index=False))
    assert "C(k)" in message(ir.ols("y ~ k", path), "leading_zeros")
    assert "leading_zeros" not in codes(ir.ols("y ~ C(k)", path))


def test_numbers_stored_as_text_are_numbers_unless_they_are_a_few_codes(table):
    fit = ir.ols("y ~ x + k", table.astype({"x": str, "k": str}))
    assert list(fit.coef.index) == ["Intercept", "x", "k[T.1]", "k[T.2]", "k[T.3]"]
    assert {"numbers_as_text", "numbers_as_labels"} <= codes(fit)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_date_counts_days_since_1970(unit, zone, table):
    moments = pd.to_datetime(19_000 + table["k"], unit="D").dt.as_unit(unit)
    moments = moments.dt.tz_localize("UTC").dt.tz_convert(zone)
    fit = ir.ols("y ~ k", table.assign(k=moments))
    slope, intercept = np.polyfit(19_000.0 + table["k"], table["y"], 1)
    np.testing.assert_allclose(fit.coef, [intercept, slope], 1e-8)


def test_complex_numbers_are_not_read_as_a_number_and_a_unit(table):
    with pytest.raises(ir.InferregError, match="complex"):
        ir.ols("y ~ x", table.assign(x=table["x"] * 1j))
