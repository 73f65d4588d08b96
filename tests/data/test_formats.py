"""File formats, encodings and the kinds of table that Python holds."""

import gzip
import io
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data_support import assert_as_statsmodels, assert_same_fit

import inferreg as ir

FORMULA = "y ~ x + z + k + g"
WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.feather": lambda frame, path: frame.to_feather(path),
    "t.dta": lambda frame, path: frame.to_stata(path, write_index=False),
}
TABLES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "category": lambda frame: frame.astype({"g": "category"}),
    "sparse": lambda frame: frame.astype({"k": pd.SparseDtype(int, 0)}),
    "decimals": lambda frame: frame.assign(z=[Decimal(str(z)) for z in frame["z"]]),
    "repeated index": lambda frame: frame.set_axis([7] * len(frame)),
    "two-level index": lambda frame: frame.set_index(["h", frame.index]),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "polars categorical": lambda f: pl.from_pandas(f).cast({"g": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow views": lambda f: pa.table(
        {**f, "g": pa.array(pa.array(f["g"]).tolist(), pa.string_view())}
    ),
    "dictionary": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
}


@pytest.fixture
def gappy(table):
    table.loc[3, "x"], table.loc[8, "g"] = np.nan, None
    return table


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_fit(name, gappy, tmp_path):
    WRITERS[name](gappy, tmp_path / name)
    assert_as_statsmodels(ir.ols("y ~ .", tmp_path / name), FORMULA + " + h", gappy)


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_the_same_fit(kind, gappy):
    assert_same_fit(ir.ols(FORMULA, TABLES[kind](gappy)), ir.ols(FORMULA, gappy))


def test_standard_input_can_be_read_again(table, monkeypatch):
    piped = io.TextIOWrapper(io.BytesIO(table.to_csv(index=False).encode()))
    monkeypatch.setattr(sys, "stdin", piped)
    assert_same_fit(ir.ols(FORMULA, "-", cov="HC3"), ir.ols(FORMULA, table, cov="HC3"))


@pytest.mark.parametrize("sheet", ["Second", "second", 2])
def test_a_sheet_is_chosen_by_name_or_number(sheet, table, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table[:20].to_excel(book, sheet_name="First", index=False)
        table[20:].to_excel(book, sheet_name="Second", index=False)
    assert ir.ols(FORMULA, tmp_path / "t.xlsx", read={"sheet": sheet}).n_obs == 40
    with pytest.raises(ir.InferregError, match="Its sheets are 'First' and 'Second'"):
        ir.read_table(tmp_path / "t.xlsx", sheet="Third")


def test_a_spreadsheet_number_is_never_read_as_thousands(tmp_path):
    pd.DataFrame({"a": [1.234, 2.345], "b": ["1,5", "2,5"]}).to_excel(tmp_path / "t.xlsx")
    assert ir.read_table(tmp_path / "t.xlsx")["a"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_needs_no_option(encoding, saved):
    assert list(ir.read_table(saved("größe,b\n1,2\n".encode(encoding)))) == ["größe", "b"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_another_encoding_is_asked_for_and_never_guessed(encoding, name, saved):
    content = ("a,b\n" + "1,x\n" * 5000 + "2,café\n").encode(encoding)
    path = saved(gzip.compress(content) if name.endswith("gz") else content, name)
    with pytest.raises(ir.InferregError, match="encoding.*cp1252.*utf-16"):
        ir.read_table(path)
    assert ir.read_table(path, encoding=encoding)["b"].iloc[-1] == "café"


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.feather", "t.dta"])
def test_a_truncated_file_is_named(name, table, tmp_path):
    path = tmp_path / name
    WRITERS[name](table, path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ir.InferregError, match=name):
        ir.ols(FORMULA, path)


def test_a_format_that_is_not_read_is_named(saved):
    with pytest.raises(ir.InferregError, match=r"\.rds file.*save it as CSV"):
        ir.read_table(saved(b"X\n\0\xff", "survey.rds"))


def test_a_missing_file_gets_a_suggestion(saved):
    with pytest.raises(ir.InferregError, match="Did you mean 'sales.csv'"):
        ir.read_table(saved("a\n1\n", "sales.csv").with_name("sale.csv"))


@pytest.mark.parametrize(
    "read",
    [{"sep": ";;"}, {"decimal": "'"}, {"encoding": "rot13"}, {"header_row": 0}, {"seperator": ";"}],
)
def test_a_bad_option_is_named(read, saved):
    with pytest.raises(ir.InferregError, match=next(iter(read))):
        ir.ols("a ~ b", saved("a,b\n1,2\n"), read=read)


def test_a_fit_keeps_the_table_as_it_was(table):
    frame = pd.concat([table] * 10, ignore_index=True)
    fit, expected = ir.ols(FORMULA, frame), ir.ols(FORMULA, frame.copy()).influence()
    frame.loc[:, "x"] = 0.0
    pd.testing.assert_frame_equal(fit.influence(), expected)
