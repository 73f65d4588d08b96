"""What a file stores beside its values: types, labels, zones, levels and layout."""

import datetime as dt
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from data_support import assert_as_statsmodels, assert_same_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import codes, message

import inferreg as ir
from inferreg.data.readers import delimited, files, parquet

COLUMNS = {
    "float32": lambda k: (k / 10).astype("float32"),
    "nullable": lambda k: k.astype("Int16").mask(k.index == 5),
    "boolean": lambda k: k > 1,
    "text": lambda k: k.map(dict(enumerate("dbca"))),
    "levels": lambda k: pd.Categorical(k.map(dict(enumerate("dbca"))), list("czdba")),
    "ordered": lambda k: pd.Categorical(k.map(dict(enumerate("dbca"))), list("bdca"), ordered=True),
    "integer levels": lambda k: (5 * k).astype("category"),
    "float levels": lambda k: (k / 10).astype("float32").astype("category"),
    "boolean levels": lambda k: (k > 1).astype("category"),
    "dates": lambda k: pd.Timestamp("2024-03-29") + pd.to_timedelta(k, "D"),
    "zoned": lambda k: COLUMNS["dates"](k).dt.tz_localize("Europe/Paris"),
    "durations": lambda k: pd.to_timedelta(k, "h"),
}
INDEXES = {
    "plain": lambda frame: frame,
    "named": lambda frame: frame.set_axis(pd.Index(frame.index**2, name="id")),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "dates": lambda frame: frame.set_axis(pd.date_range("2020", periods=len(frame), name="when")),
    "two": lambda frame: frame.set_index([(frame.index % 3).rename("g"), frame.index.rename("i")]),
}


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3),
    st.sampled_from(list(INDEXES)),
    st.sampled_from(["t.parquet", "large.parquet", "t.feather", "t.arrows"]),
    st.integers(0, 99),
)
def test_a_frame_and_the_file_saved_from_it_give_one_fit(
    tmp_path_factory, kinds, index, name, seed
):
    rng = np.random.default_rng(seed)
    columns = {f"c{j}": COLUMNS[k](pd.Series(rng.integers(0, 4, 50))) for j, k in enumerate(kinds)}
    frame = INDEXES[index](pd.DataFrame({"y": rng.normal(size=50), **columns}))
    path = tmp_path_factory.mktemp("saved") / name
    if name == "t.arrows":
        table = pa.Table.from_pandas(frame)
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write(table)
    else:
        frame.to_feather(path) if name == "t.feather" else frame.to_parquet(path, row_group_size=20)
    with pytest.MonkeyPatch.context() as patch:
        if name == "large.parquet":
            patch.setattr(files, "LARGE_BYTES", 0)
            patch.setattr(parquet, "PART_VALUES", 160)
        fit, expected = ir.ols("y ~ .", path), ir.ols("y ~ .", frame)
        assert_same_fit(fit, expected, 1e-7)
        assert_allclose(fit.predict(frame), expected.predict(path), 1e-7)


def test_an_append_only_delta_table_is_read_with_a_caution(table, tmp_path):
    table.to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").write_text('{"add": {"path": "part-0.parquet"}}')
    assert "Delta Lake" in message(ir.ols("y ~ x", tmp_path), "table_with_a_log")


@pytest.mark.parametrize(
    "right", ["I(d > 0.1)", "I(d >= 0.1)", "I(d == 0.2)", "I(d %in% c(0.1, 0.3))", "C(d)",
              "I(floor(10 * d))", "C(d, ref=0.3)"],
)  # fmt: skip
def test_a_float32_is_compared_and_named_as_it_was_typed(right, table):
    typed = table.assign(d=np.array([0.1, 0.2, 0.3, 0.7 - 0.7])[table["k"]])
    single = typed.astype({"d": "float32"})
    fit = ir.ols(f"y ~ {right}", single)
    assert_same_fit(fit, ir.ols(f"y ~ {right}", typed))
    assert_allclose(fit.predict(typed), fit.predict(single))


def test_saved_levels_with_all_of_a_float32s_digits_still_match(table):
    single = table.assign(d=(table["k"] / 10).astype("float32"))
    widened = ir.ols("y ~ C(d)", single.astype({"d": float}))
    assert "C(d)[T.0.20000000298023224]" in widened.coef
    assert_allclose(widened.predict(single), table.groupby("k")["y"].transform("mean"))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "+05:30", "UTC"])
@pytest.mark.parametrize("test", [">= '2024-05-16'", "<= '2024-05-16'", "== '2024-05-16'"])
def test_a_typed_date_is_in_the_columns_zone(zone, test, table, tmp_path):
    days = pd.date_range("2024-05-01", periods=30).repeat(2)
    zoned, formula = table.assign(day=days.tz_localize(zone)), f"y ~ I(day {test})"
    expected = ir.ols(formula, table.assign(day=days))
    zoned.to_csv(tmp_path / "t.csv", index=False)
    for data in (zoned, tmp_path / "t.csv"):
        fit = ir.ols(formula, data)
        assert_same_fit(fit, expected)
        assert_allclose(
            fit.predict(table.assign(day=days.astype(str))),
            expected.predict(zoned.assign(day=days)),
        )
    analysis = ir.analyze(formula, zoned, models="ols", sections="data")
    assert "2024-05-01 to 2024-05-30" in analysis.to_html()
    analysis.to_json(tmp_path / "r.json")
    in_utc = zoned.assign(day=zoned["day"].dt.tz_convert("UTC"))
    assert_allclose(ir.load(tmp_path / "r.json").predict(in_utc), fit.predict(zoned))


def test_a_typed_date_that_cannot_be_placed_is_cautioned(table, tmp_path):
    days = pd.date_range("2024-03-01", periods=60, tz="Europe/Paris")
    table.assign(day=days).to_csv(tmp_path / "t.csv", index=False)
    fit = ir.ols("y ~ I(day >= '2024-04-02')", tmp_path / "t.csv")
    assert "several offsets" in message(fit, "typed_date")
    placed = ir.ols("y ~ I(day >= '2024-04-02 00:00+02:00')", tmp_path / "t.csv")
    assert_as_statsmodels(placed, "y ~ late", table.assign(late=np.arange(60) >= 32))
    assert "holds no dates" in message(ir.ols("y ~ I(k > '2024-04-02')", table), "typed_date")


@pytest.mark.parametrize("large", [False, True])
def test_labels_keep_their_spelling_across_parts_and_in_predictions(large, saved, monkeypatch):
    if large:
        monkeypatch.setattr(files, "LARGE_BYTES", 0)
        monkeypatch.setattr(delimited, "PART_BYTES", 100)
    ids = np.repeat(["1", "2", "NA", "1.10", "01", "1.1"], 12)
    frame = pd.DataFrame({"id": ids, "y": np.random.default_rng(0).normal(size=72).round(2)})
    fit = ir.ols("y ~ C(id)", saved(frame.to_csv(index=False)))
    means = frame.groupby("id")["y"].mean()
    assert (fit.n_obs, len(fit.coef)) == (60, 5)
    assert_allclose(fit.predict(saved("id\n1.10\n01\n", "new.csv")), means[["1.10", "01"]])


def test_one_spelling_of_each_number_is_that_number(saved):
    fit = ir.ols("y ~ C(d)", saved("d,y\n1.0,1\n1.0,2\n2.50,4\n2.50,7\n"))
    assert fit.predict({"d": [1, 2.5]}).tolist() == pytest.approx([1.5, 5.5])


@pytest.mark.parametrize("size", [200_000, 3_000_000])
def test_a_long_cell_in_an_unused_column_is_no_error(size, table, saved):
    remarks = ["a, b " * (size // 5), *["short"] * 59]
    path = saved(table.assign(remarks=remarks).to_csv(index=False))
    assert_as_statsmodels(ir.ols("y ~ x", path), "y ~ x", table)


WRITERS = {
    "t.dta": pyreadstat.write_dta,
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda *args, **options: pyreadstat.write_sav(*args, compress=True, **options),
    "t.xpt": pyreadstat.write_xport,
    "t.por": pyreadstat.write_por,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_statistical_packages_file_gives_the_same_fit_and_its_labels(name, table, tmp_path):
    days = pd.Series([dt.date(2024, 1, 1) + dt.timedelta(int(k) ** 3) for k in table["k"]])
    frame = table.drop(columns="k").assign(day=days).rename(columns=str.upper)
    frame.loc[3, "X"] = np.nan
    WRITERS[name](frame, tmp_path / name, column_labels={"X": "Area <b>", "Y": "Sales"})
    expected = ir.ols("Y ~ .", frame.assign(DAY=pd.to_datetime(days)))
    assert_same_fit(ir.ols("Y ~ .", tmp_path / name), expected)
    assert ir.read_table(tmp_path / name).attrs["labels"] == {"X": "Area <b>", "Y": "Sales"}
    analysis = ir.analyze("Y ~ X", tmp_path / name, models="ols", sections="data")
    assert json.loads(analysis.to_json())["data"]["labels"] == {"X": "Area <b>", "Y": "Sales"}
    assert "X (Area &lt;b&gt;)" in analysis.to_html()


def test_declared_missing_values_are_missing(table, tmp_path):
    coded = table.assign(
        k=table["k"].mask(table.index < 4, 98), x=table["x"].mask(table.index == 9, -1)
    )
    pyreadstat.write_sav(
        coded,
        tmp_path / "t.sav",
        missing_ranges={"k": [{"lo": 97, "hi": 99}], "x": [-1]},
        variable_value_labels={"k": {0: "none", 1: "few", 2: "some", 3: "many", 98: "refused"}},
    )
    fit = ir.ols("y ~ x + k", tmp_path / "t.sav")
    assert list(fit.coef.index)[2:] == ["k[T.few]", "k[T.some]", "k[T.many]"]
    assert_as_statsmodels(fit, "y ~ x + C(k)", table[4:].drop(9))
    tagged = table.astype({"x": object})
    tagged.loc[5, "x"] = "a"
    pyreadstat.write_dta(tagged, tmp_path / "t.dta", missing_user_values={"x": ["a"]})
    assert_as_statsmodels(ir.ols("y ~ x", tmp_path / "t.dta"), "y ~ x", table.drop(5))


def test_a_labelled_code_is_cautioned_and_can_be_named_as_missing(table, tmp_path):
    table.loc[4, "k"] = 99
    table.to_stata(tmp_path / "t.dta", value_labels={"k": {99: "refused"}})
    with pytest.warns(ir.InferregWarning, match="99 'refused'"):
        assert_as_statsmodels(ir.ols("y ~ k", tmp_path / "t.dta"), "y ~ k", table)
    for na in ("refused", 99):
        fit = ir.ols("y ~ k", tmp_path / "t.dta", read={"na": na})
        assert_as_statsmodels(fit, "y ~ k", table.drop(4))
    as_kinds = ir.ols("y ~ C(k)", tmp_path / "t.dta")
    assert as_kinds.coef.index[-1] == "C(k)[T.refused]"
    assert_allclose(as_kinds.predict(tmp_path / "t.dta"), table.groupby("k")["y"].transform("mean"))


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_statas_dates_are_those_that_pandas_reads(unit, tmp_path):
    frame = pd.DataFrame({"t": pd.to_datetime(["1955-08-13 10:30", "2024-12-30 00:00", None])})
    frame[:2].to_stata(tmp_path / "t.dta", convert_dates={"t": unit}, write_index=False)
    found = ir.read_table(tmp_path / "t.dta")
    assert found["t"].tolist() == pd.read_stata(tmp_path / "t.dta")["t"].tolist()
    assert "days since 1970" in found.attrs["notes"][0]


def test_times_in_a_sheet_and_in_a_frame_predict_alike(table, tmp_path):
    book, minutes = openpyxl.Workbook(), [20, 95, 61, 1700, 400, 33]
    book.active.append(["took", "y"])
    for taken, y in zip(minutes, table["y"], strict=False):
        book.active.append([dt.timedelta(minutes=taken) if taken > 60 else dt.time(0, taken), y])
    book.save(tmp_path / "t.xlsx")
    fit, frame = (
        ir.ols("y ~ took", tmp_path / "t.xlsx"),
        table[:6].assign(took=60 * np.array(minutes)),
    )
    assert_as_statsmodels(fit, "y ~ took", frame)
    assert "seconds" in message(fit, "durations")
    assert ir.read_table(tmp_path / "t.xlsx")["took"].tolist() == list(
        pd.to_timedelta(minutes, "m")
    )
    assert_allclose(fit.predict({"took": pd.to_timedelta(minutes, "m")}), fit.predict(frame))


def test_a_merged_title_and_header_are_not_data(table, tmp_path):
    book = openpyxl.Workbook()
    for row in (["A survey"], [], ["x", "z", "y"], [], *table[["x", "z", "y"]].to_numpy().tolist()):
        book.active.append(row)
    for cells in ("A1:C2", "A3:A4", "B3:B4", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    fit = ir.ols("y ~ .", tmp_path / "t.xlsx")
    assert_as_statsmodels(fit, "y ~ x + z", table)
    assert "merged_cells" not in codes(fit)


@pytest.mark.parametrize("right", ["k", "C(k)", "I(k == 'high')"])
def test_labelled_numbers_predict_alike_in_any_form(right, table, tmp_path):
    ends = table[table["k"].isin([0, 3])]
    for name, rows in (("all.dta", table), ("ends.dta", ends)):
        rows.to_stata(tmp_path / name, value_labels={"k": {0: "low", 3: "high"}}, write_index=False)
    analysis = ir.analyze(f"y ~ {right}", tmp_path / "all.dta", models="ols", sections="data")
    analysis.to_json(tmp_path / "r.json")
    expected = ir.ols(f"y ~ {right}".replace("'high'", "3"), table).predict(ends)
    for new in (ends, tmp_path / "ends.dta"):
        assert_allclose(ir.load(tmp_path / "r.json").predict(new), expected)


def test_a_label_named_as_missing_is_not_also_taken_as_a_code(table, tmp_path):
    table.to_stata(tmp_path / "t.dta", value_labels={"k": {0: "1", 1: "2", 2: "3", 3: "4+"}})
    assert ir.ols("y ~ k", tmp_path / "t.dta", read={"na": "3"}).n_obs == (table["k"] != 2).sum()


def test_one_labelled_top_value_is_cautioned(table, tmp_path):
    table.to_stata(tmp_path / "t.dta", value_labels={"k": {3: "Refused"}})
    with pytest.warns(ir.InferregWarning, match="3 'Refused'"):
        ir.ols("y ~ k", tmp_path / "t.dta")


@pytest.mark.parametrize(
    ("name", "format"),
    [("t.sav", "MOYR8"), ("t.sav", "QYR8"), ("t.xpt", "MONYY7."), ("t.xpt", "YYQ6.")],
)
def test_months_and_quarters_are_dates(name, format, tmp_path):
    WRITERS[name](
        pd.DataFrame({"T": [dt.date(2020, 4, 1)]}), tmp_path / name, variable_format={"T": format}
    )
    assert ir.read_table(tmp_path / name)["T"].tolist() == [pd.Timestamp("2020-04-01")]
