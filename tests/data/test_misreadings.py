"""Ordinary data that is easily misread gives the right answer, or a refusal that says why."""

import datetime as dt
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pyarrow import feather
from scipy import sparse
from support import codes, message

import inferreg as ir
from inferreg.data.readers import delimited, files

SAFETY = Path(__file__).parents[1] / "cases" / "safety"
NOW = dt.date.today().year


def slope(x, y):
    return pytest.approx(np.polyfit(np.asarray(x, float), y, 1)[0], rel=1e-9)


def test_births_with_two_digit_years_are_in_the_past():
    fit = ir.ols("y ~ born", SAFETY / "born.csv")
    assert fit.coef["born"] == pytest.approx(-0.00271293868408, rel=1e-10)
    assert "1950 to 1999" in message(fit, "two_digit_years")
    new = fit.predict({"born": ["25/06/55", "25/06/03"]})
    assert new.equals(fit.predict({"born": ["1955-06-25", "2003-06-25"]}))
    assert_allclose(fit.predict(SAFETY / "born.csv"), fit.fitted)


def dated(table, first, last):
    return pd.Series(
        pd.date_range(f"{first}-01-13", f"{last}-12-25", periods=len(table)).round("D")
    )


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%m/%d/%y %H:%M"])
@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("d", -70, -60), ("d", -90, -20), ("d", -30, 0), ("d", -2, 8), ("dob", -98, -91)],
)
def test_two_digit_years_are_read_so_that_the_column_makes_sense(
    table, saved, form, name, first, last
):
    dates = dated(table, NOW + first, NOW + last)
    path = saved(table.assign(**{name: dates.dt.strftime(form)}).to_csv(index=False))
    assert ir.read_table(path)[name].tolist() == dates.tolist()


@pytest.mark.parametrize(("first", "last"), [(-2, 30), (-99, 0), (3, 8), (4, 23)])
def test_an_unclear_century_is_refused_until_it_is_given(table, saved, first, last):
    dates = dated(table, NOW + first, NOW + last)
    path = saved(table.assign(d=dates.dt.strftime("%d/%m/%y")).to_csv(index=False))
    with pytest.raises(ir.InferregError, match="two-digit years.*first_year"):
        ir.ols("y ~ d", path)
    fit = ir.ols("y ~ d", path, read={"first_year": NOW + first})
    assert fit.coef["d"] == slope((dates - dates[0]).dt.days, table["y"])
    assert "extrapolation" not in codes(fit) and ir.ols("y ~ x", path).n_obs == 60


def test_a_year_that_comes_first_is_not_taken_for_a_day(table, saved):
    dates = pd.date_range("2024-01-01", periods=60).strftime("%y-%m-%d")
    with pytest.raises(ir.InferregError, match="if the year comes first"):
        ir.ols(
            "y ~ d", saved(table.assign(d=dates).to_csv(index=False)), read={"date_order": "dmy"}
        )


SECONDS = np.arange(60) * 1301 + 7
CLOCKS = {
    "hours": lambda s: f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}",
    "pandas": lambda s: str(pd.Timedelta(seconds=s)),
    "AM and PM": lambda s: (dt.datetime(2000, 1, 1) + dt.timedelta(0, s)).strftime("%I:%M:%S %p"),
    "stopwatch": lambda s: f"{s // 60}:{s % 60:02}.0",
}


@pytest.mark.parametrize("form", CLOCKS)
def test_times_in_text_are_seconds_as_they_are_in_a_workbook(table, saved, form):
    path = saved(table.assign(t=list(map(CLOCKS[form], SECONDS.tolist()))).to_csv(index=False))
    fit = ir.ols("y ~ t", path)
    assert fit.coef["t"] == slope(SECONDS, table["y"]) and "seconds" in message(fit, "durations")
    assert ir.ols("t ~ y", path).coef["y"] == slope(table["y"], SECONDS)
    assert ir.read_table(path)["t"].dt.total_seconds().tolist() == SECONDS.tolist()
    new = {"t": ["01:00:00"] * 4}
    assert_allclose(fit.predict(new), fit.coef @ [1, 3600])


def test_new_times_are_brought_to_the_unit_of_the_fit(table):
    fit = ir.ols("y ~ t", table.assign(t=pd.to_timedelta(SECONDS, "s")))
    expected = np.polyval(np.polyfit(SECONDS, table["y"], 1), 600)
    for times in (["00:10:00"], ["00:10:00"] * 4):
        assert_allclose(fit.predict({"t": times}), expected)
    with pytest.raises(ir.InferregError, match="has times here"):
        ir.ols("y ~ x", table).predict({"x": ["00:10:00"] * 4})


@pytest.mark.parametrize("form", ["{:02}:00", "{:02}:00:00"])
def test_the_hours_of_a_day_are_labels(table, form):
    assert len(ir.ols("y ~ t", table.assign(t=[form.format(i % 24) for i in range(60)])).coef) == 24


def test_a_time_of_two_figures_needs_its_format_unless_it_is_a_label(table, saved):
    times = [f"{s // 3600}:{s // 60 % 60:02}" for s in SECONDS]
    path = saved(table.assign(t=times, shift=["08:00", "16:00"] * 30).to_csv(index=False))
    with pytest.raises(ir.InferregError, match="two ways.*time_format"):
        ir.ols("y ~ t", path)
    for form, unit in {"h:m": 60, "m:s": 1}.items():
        fit = ir.ols("y ~ t", path, read={"time_format": form})
        assert fit.coef["t"] == slope(SECONDS // 60 * unit, table["y"])
    assert "shift[T.16:00]" in ir.ols("y ~ .", path).coef


@pytest.mark.parametrize("kind", [pa.time32("s"), pa.time64("us"), pa.time64("ns")])
def test_a_stored_time_of_day_is_seconds(table, tmp_path, kind):
    times = pa.array(SECONDS.astype(np.int32), pa.time32("s")).cast(kind)
    pq.write_table(pa.table({"t": times, "y": table["y"]}), tmp_path / "t.parquet")
    assert ir.ols("y ~ t", tmp_path / "t.parquet").coef["t"] == slope(SECONDS, table["y"])


def test_a_key_below_the_table_is_left_out():
    fit = ir.ols("North ~ Year", SAFETY / "legend_rows.csv", read={"na": ":"})
    assert fit.coef.tolist() == pytest.approx([-298.150526316, 0.152030075188], rel=1e-10)
    assert fit.n_obs == 20 and "2 lines" in message(fit, "footnote")


FOOTERS = {
    "key": [[], ["Key"], ["p", "provisional"], ["e", "estimate"]],
    "numbered": [[], ["1", "Revised in March"], ["2", "Excludes the islands"]],
    "notes at once": [["Notes:"], ["a", "Revised in March"]],
    "marks": [["* provisional"], ["(a) Revised"], ["p = provisional"]],
    "commas": [[], ["Source: offices of Leeds", " York", " Hull", " Bath", " and Ely"]],
    "a quote": [['Note: sizes are for 5" screens']],
    "with a year": [["Source: Smith", " 2020"], ["Last updated", "2024-03-01"]],
    "codes": [[], ["Key"], ["male", "1"], ["female", "2"]],
    "set in": [[], [], ["", "Figures are rounded to two places"]],
}


@pytest.mark.parametrize("form", ["ragged", "padded", "in parts", "workbook"])
@pytest.mark.parametrize("footer", FOOTERS)
def test_so_are_footnotes_of_every_shape(table, tmp_path, monkeypatch, footer, form):
    data, path = table[["k", "x", "y"]], tmp_path / "t.csv"
    rows = [list(data), *data.astype(object).to_numpy().tolist(), *FOOTERS[footer]]
    padded = pd.DataFrame([row + [""] * (max(map(len, rows)) - len(row)) for row in rows])
    if form == "in parts":
        monkeypatch.setattr(files, "LARGE_BYTES", 0)
        monkeypatch.setattr(delimited, "PART_BYTES", 600)
    if form == "workbook":
        padded.to_excel(path := tmp_path / "t.xlsx", header=False, index=False)
    elif form == "padded":
        padded.to_csv(path, header=False, index=False)
    else:
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    fit = ir.ols("y ~ x + k", path)
    assert_allclose(fit.coef, smf.ols("y ~ x + k", data).fit().params)
    assert "footnote" in codes(fit) and "missing_rows" not in codes(fit)


@pytest.mark.parametrize(
    "last", ["Wales,,", "Wales,NA,NA", ",,\nWales,3,", ",,\nNew South Wales,,"]
)
def test_a_last_row_with_gaps_is_still_data(saved, last):
    assert (
        len(ir.read_table(saved(f"region,a,b\nKent,1,2\nFife,2,5\nCork,4,4\nBute,5,1\n{last}")))
        == 5
    )


@pytest.mark.parametrize(
    ("last", "cause"), [("Wales,3", "line 6 has 2"), ("Wales,oops,3", "'oops'")]
)
def test_a_damaged_last_row_is_still_refused(saved, last, cause):
    with pytest.raises(ir.InferregError, match=cause):
        ir.ols("b ~ a", saved(f"region,a,b\nKent,1,2\nFife,2,5\nCork,4,4\nBute,5,1\n{last}"))


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    "last",
    [
        "Well 7 by the river,a,<0.1",
        "Key West,a,",
        "#11,c,none",
        "A: low,c,4+",
        "Notes,c,3",
        "7,b,no",
    ],
)
def test_a_last_row_that_is_like_the_others_is_never_a_note(saved, gap, last):
    rows = [f"Well {i} by the road,{'ab'[i % 2]},{i}.5" for i in range(8)]
    assert len(ir.read_table(saved("\n".join(["site,type,lead", *rows, gap + last, last])))) == 10


def test_a_long_last_cell_is_not_a_footer(saved):
    remark = "\n".join(["some words of a long remark"] * 70)
    table = ir.read_table(saved(f'a,b,remark\n1,2,x\n2,5,y\n3,4,z\n4,1,"{remark}"\n'))
    assert table["remark"][3] == remark


def test_a_codebook_is_passed_over_but_data_with_gaps_is_not(table, tmp_path):
    book = pd.DataFrame({"No": [1, 2, 3], "Variable": list("gyx"), "Description": "some words"})
    data = table[["g", "y"]].assign(y=table["y"].mask(table.index < 6))
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
        for name, sheet in {"one": book, "two": data, "three": data.tail(9)}.items():
            sheet.to_excel(writer, sheet_name=name, index=False, na_rep="NA")
    assert (len(ir.read_table(path)), ir.ols("y ~ g", path).n_obs) == (60, 54)


def test_the_sheet_is_the_one_that_has_the_formulas_columns():
    path = SAFETY / "data_sheet.xlsx"
    fit = ir.ols("Hills ~ Coast", path)
    assert fit.coef.tolist() == pytest.approx([4.58354919875, 0.382324710567], rel=1e-10)
    assert_allclose(fit.predict(path), fit.fitted)
    assert list(ir.read_table(path)) == ["Year", "Coast", "Hills"]
    with pytest.raises(ir.InferregError, match="no column 'Plain'.*sheet 'Table 1'.*\"sheet\""):
        ir.ols("Plain ~ Coast", path)


def test_a_later_sheet_of_data_is_found_too(table, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table[["k", "z"]].to_excel(book, sheet_name="first", index=False)
        table[["x", "y"]].to_excel(book, sheet_name="second", index=False)
    assert ir.ols("y ~ x", tmp_path / "t.xlsx").coef["x"] == slope(table["x"], table["y"])


MOMENT = dt.datetime(2020, 3, 16, 17, 46, 40)
SAS_SECONDS = (MOMENT - dt.datetime(1960, 1, 1)).total_seconds()


@pytest.mark.parametrize(
    ("format", "stored", "expected"),
    [
        ("DTDATE9.", SAS_SECONDS, MOMENT),
        ("E8601DZ25.", SAS_SECONDS, MOMENT),
        ("NLDATM30.", SAS_SECONDS, MOMENT),
        ("NLDATE20.", SAS_SECONDS // 86_400, dt.datetime(2020, 3, 16)),
        ("BEST12.", 22_000, 22_000),
    ],
)
def test_the_dates_of_sas_are_dates(table, tmp_path, format, stored, expected):
    data = table[["x", "y"]].assign(d=float(stored))
    pyreadstat.write_xport(data, tmp_path / "t.xpt", variable_format={"d": format})
    assert ir.read_table(tmp_path / "t.xpt")["d"][0] == expected


@pytest.mark.parametrize(
    ("name", "writer", "format"),
    [
        ("t.xpt", "write_xport", "DATE9."),
        ("t.sav", "write_sav", "DATE11"),
        ("t.dta", "write_dta", "%td"),
    ],
)
def test_an_impossible_date_matters_only_if_it_is_used(table, tmp_path, name, writer, format):
    data, path = table[["x", "y"]].assign(d=9e15 + table["k"]), tmp_path / name
    getattr(pyreadstat, writer)(data, path, variable_format={"d": format})
    assert ir.ols("y ~ x", path).coef["x"] == slope(table["x"], table["y"])
    with pytest.raises(ir.InferregError, match="'d' has the format.*row 1 is no date"):
        ir.ols("y ~ d", path)


def test_so_does_a_column_of_a_type_that_cannot_be_fitted(table):
    nowhere = pa.array([0] * 60, pa.timestamp("s", "Mars/Base"))
    with_zone = pa.table(table[["x", "y"]]).append_column("odd", nowhere)
    wide = pl.from_pandas(table).with_columns(odd=pl.Series(range(60), dtype=pl.Int128))
    for data in (table.assign(odd=1j), with_zone, wide):
        fit = ir.ols("y ~ x", data, cov="HAC")
        assert fit.coef["x"] == slope(table["x"], table["y"]) and len(fit.diagnostics())
    for data in (table.assign(odd=1j), with_zone):
        with pytest.raises(ir.InferregError, match="'odd' has a type"):
            ir.ols("y ~ odd", data)


def test_korean_text_in_an_spss_file(table, tmp_path):
    pyreadstat.write_sav(table[["y"]].assign(g=["QQQQ", "ZZZZ"] * 30), path := tmp_path / "t.sav")
    content = path.read_bytes().replace(b"QQQQ", "서울".encode("euc-kr"))
    path.write_bytes(content)
    with pytest.raises(ir.InferregError, match="Name the right one with encoding="):
        ir.read_table(path)
    assert ir.read_table(path, encoding="euc-kr")["g"][0] == "서울"
    declared = struct.pack("<i", 5) + b"UTF-8", struct.pack("<i", 6) + b"EUC-KR"
    path.write_bytes(
        content.replace(*declared).replace(*(struct.pack("<i", n) for n in (65001, 51949)))
    )
    assert ir.read_table(path)["g"][0] == "서울"


@pytest.mark.filterwarnings("ignore:Feather V1:DeprecationWarning")
def test_the_first_version_of_feather(table, tmp_path):
    feather.write_feather(table[["x", "y"]], tmp_path / "t.feather", version=1)
    assert ir.ols("y ~ x", tmp_path / "t.feather").coef["x"] == slope(table["x"], table["y"])


def with_labels(table, counts):
    return table.assign(g=np.repeat(list(counts), list(counts.values())))


@pytest.mark.parametrize(
    ("counts", "levels", "code"),
    [
        ({"North": 29, "north": 1, "South": 30}, ["North", "South"], "labels_merged"),
        ({"M": 29, "m": 1, "F": 30}, ["F", "M"], "labels_merged"),
        (
            {"New York": 20, "New\u00a0 York.": 20, "no": 8, "No": 12},
            ["New York", "No"],
            "labels_merged",
        ),
        ({"ｶﾞｽ": 5, "ガス": 25, "水": 30}, ["ガス", "水"], "labels_merged"),
        ({"AA": 40, "Aa": 19, "aa": 1}, ["AA", "Aa", "aa"], None),
        ({"AABB": 30, "AaBb": 29, "aabb": 1}, ["AABB", "AaBb", "aabb"], None),
        ({"x10²": 30, "x102": 1, "low": 29}, ["low", "x102", "x10²"], None),
        ({"Adh/Adh": 40, "Adh/adh": 19, "adh/adh": 1}, ["Adh/Adh", "Adh/adh", "adh/adh"], None),
        ({"AA type": 59, "aa type": 1}, ["AA type", "aa type"], None),
        ({"CDe": 58, "cde": 1, "cDE": 1}, ["CDe", "cDE", "cde"], "similar_labels"),
        ({"Rht": 30, "rht": 30}, ["Rht", "rht"], "similar_labels"),
        ({"in MBps": 30, "in Mbps": 30}, ["in MBps", "in Mbps"], "similar_labels"),
        ({"CO": 30, "Co": 20, "Ni": 10}, ["CO", "Co", "Ni"], "similar_labels"),
        ({"BRCA1": 30, "Brca1": 30}, ["BRCA1", "Brca1"], "similar_labels"),
    ],
)
def test_labels_are_merged_only_where_they_are_plainly_the_same(table, counts, levels, code):
    data = with_labels(table, counts)
    fit = ir.ols("y ~ 0 + g", data)
    assert list(fit.coef.index) == [f"g[{level}]" for level in levels]
    assert codes(fit) & {"labels_merged", "similar_labels"} == ({code} if code else set())
    assert_allclose(fit.predict(data), fit.fitted)


def test_a_slip_counts_in_its_level_in_the_fit_and_in_new_rows(table):
    typed = with_labels(table, {"North": 29, "north": 1, "South": 30})
    theirs = smf.ols("y ~ g + x", typed.replace("north", "North")).fit()
    for data in (typed, typed.astype({"g": "category"})):
        assert_allclose((fit := ir.ols("y ~ g + x", data)).coef, theirs.params)
    new = pd.DataFrame({"g": ["SOUTH.", "Southern"], "x": 1.0})
    assert fit.predict(new)[0] == pytest.approx(theirs.params.sum()) and np.isnan(
        fit.predict(new)[1]
    )
    assert ir.ols("y ~ I(g == 'north') + x", typed).coef.iloc[1] == pytest.approx(
        -theirs.params.iloc[1]
    )
    assert len(ir.ols("y ~ C(g, levels=['North', 'north'])", typed).coef) == 3


def test_identifiers_in_which_case_counts_stay_apart(table):
    ids = [f"{a}{b}{c}Q" for a in "aA" for b in "bB" for c in "cCdDeEf"] + ["abc", "ABC"]
    fit = ir.ols("y ~ x", table.assign(g=ids * 2), cluster="g")
    assert "clustered by g (30)" in repr(fit)


def test_influence_has_the_offset_in_its_fitted_values():
    fit = ir.ols("y ~ x + offset(o)", SAFETY / "offset.csv")
    assert fit.influence()["fitted"][0] == pytest.approx(100.453450942, rel=1e-10)
    data = pd.read_csv(SAFETY / "offset.csv").set_axis(["same"] * fit.n_obs)
    data.iloc[3, 2] = np.nan
    table = ir.ols("y ~ x + offset(o)", data, missing="multiple").influence()
    assert_allclose(table["fitted"] + table["residual"], data["y"].dropna())


@pytest.mark.parametrize("missing", ["multiple", "indicator"])
@pytest.mark.parametrize("gaps_in", [0, 2])
def test_a_sparse_x_has_its_gaps_filled_as_a_dense_one_does(table, missing, gaps_in):
    values = table[["x", "z", "y"]].to_numpy(copy=True)
    values[:9, gaps_in] = np.nan
    x, y = values[:, :2], values[:, 2]
    ours, dense = (ir.ols(X=form(x), y=y, missing=missing) for form in (sparse.csr_array, np.array))
    assert ours.n_obs == (51 if (missing, gaps_in) == ("indicator", 2) else 60)
    assert_allclose(ours.table(), dense.table())


@pytest.mark.parametrize("term", ["poly(x, 2)", "ns(x, 3)", "scale(x)", "z"])
def test_rows_that_absorbing_drops_teach_nothing(table, term):
    kept = table.assign(z=table["z"].mask(table.index < 5))
    alone = kept.tail(9).assign(g=list("rstuvwxyz"), x=50.0, z=50.0)
    fits = (
        ir.ols(f"y ~ {term} | g", d, missing="indicator") for d in (pd.concat([kept, alone]), kept)
    )
    assert_allclose(*(fit.table() for fit in fits), rtol=1e-8)


SHARING = {
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "Arrow": pa.table,
    "Polars": pl.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("change", [lambda x: np.negative(x, out=x), np.ndarray.sort])
@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.parametrize("form", SHARING)
def test_a_change_through_shared_memory_never_gives_a_wrong_answer(monkeypatch, form, kind, change):
    monkeypatch.setattr("inferreg.data.design.build.HELD_VALUES", 0)
    x, y = np.random.default_rng(0).normal(0, 9, (2, 500)).astype(kind)
    fit = ir.ols("y ~ x", SHARING[form]({"x": x, "y": y}))
    before = fit.residuals
    change(x)
    try:
        assert fit.residuals.equals(before) and form == "pandas" and pd.__version__ < "3"
    except ir.InferregError as error:
        assert "'x' has changed since the fit" in str(error)
