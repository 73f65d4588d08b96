"""Any table survives being saved; any text gives a result or an InferregError."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from data_support import assert_same_fit, mixed_table
from hypothesis import example, given, settings
from hypothesis import strategies as st

import inferreg as ir
from inferreg.data.cells.values import READERS, read_cells
from inferreg.data.readers import delimited, files

TABLE = mixed_table(30).assign(t=pd.date_range("2024-01-01", periods=30))
TABLE.loc[2, "x"] = TABLE.loc[5, "g"] = None
LABELS = st.text("abXé日 ,;|\"'\n\t#=-", max_size=6).map(lambda text: f"q{text}q")


def joined(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, columns = draw(st.integers(25, 90)), {}
    for name in draw(st.lists(LABELS, min_size=1, max_size=4, unique=True)):
        match draw(st.sampled_from(["real", "rounded", "whole", "boolean", "date", "label"])):
            case "real":
                values = rng.standard_normal(n) * 10.0 ** draw(st.integers(-20, 20))
            case "rounded":
                values = rng.uniform(0, 900, n).round(draw(st.integers(0, 4)))
            case "whole":
                values = pd.array(rng.integers(-5, 10 ** draw(st.integers(1, 15)), n))
            case "boolean":
                values = pd.array(rng.random(n) < 0.5)
            case "date":
                values = pd.to_datetime(rng.integers(0, 2e9, n), unit="s")
            case _:
                values = rng.choice(
                    draw(st.lists(LABELS | st.just("NA"), min_size=1, max_size=3)) + ["b"], n
                )
        columns[name] = pd.Series(values).mask(rng.random(n) < draw(st.sampled_from([0, 0.08])))
    return pd.DataFrame(columns).assign(y=rng.standard_normal(n))


def fit_of_file(content, in_parts, formula="y ~ .", read=None):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if in_parts:
            patch.setattr(files, "LARGE_BYTES", 0)
            patch.setattr(delimited, "PART_BYTES", max(len(content) // 3, 8))
        path = Path(folder) / ("t.parquet" if content.startswith(b"PAR1") else "t.csv")
        path.write_bytes(content)
        fit = ir.ols(formula, path, read=read)
        fit.table(), ir.read_table(path, **(read or {})), fit.predict(path, read=read)
        return fit


@settings(max_examples=40)
@given(
    tables(),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", "parquet"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_a_table_written_and_read_back_gives_the_same_fit(frame, form, quoting, end, in_parts):
    if form == "parquet":
        content = frame.to_parquet(row_group_size=20)
    else:
        options = {"sep": form[0], "decimal": form[1], "quoting": quoting, "lineterminator": end}
        content = frame.to_csv(index=False, **options).encode()
    assert_same_fit(fit_of_file(content, in_parts), ir.ols("y ~ .", frame), 1e-8)


CELLS = ["1", "2.5", "-3", "1,5", "1e999", "1e300", "NA", "", " ", "a", "b", "Total", "2024-02-30",
         "2024-01-31", "1/2/03", "true", "5 kg", "$", '"', "#", "é",
         "9" * 20, "```", "sep=;"]  # fmt: skip
ROWS = st.lists(st.sampled_from(CELLS) | st.integers(0, 9).map(str), min_size=2, max_size=2)
FILES = (
    st.binary(max_size=40)
    | st.text(max_size=40).map(str.encode)
    | joined([*CELLS, "y", *",,,,;\t\n\n\n\r\0"], 50).map(str.encode)
    | st.lists(ROWS.map(",".join), max_size=9).map(lambda r: "\n".join(["y,x", *r]).encode())
)
OPTIONS = [None, None, {"header_row": 2}, {"sep": "space"}, {"na": ["1", "a"]}, {"decimal": ","}]


@settings(max_examples=150)
@given(FILES, st.booleans(), st.sampled_from(["y ~ .", "y ~ C(x)"]), st.sampled_from(OPTIONS))
def test_any_file_gives_a_fit_or_a_message(content, in_parts, formula, read):
    with suppress(ir.InferregError):
        assert np.isfinite(fit_of_file(content, in_parts, formula, read).coef).all()


CALLS = [
    "I",
    "C",
    "log",
    "scale",
    "center",
    "poly",
    "ns",
    "bs",
    "cr",
    "Q",
    "c",
    "ifelse",
    "exp",
    "",
]
LEAVES = ["x", "z", "k", "g", "t", "y", ".", "0", "1", "2", "4", "1e308", "'a'", "TRUE", "pi"]
INFIX = ["+", "-", "*", ":", "/", "^", " %in% ", "==", ">", "&", ",", ",df=", ",ref=", ",knots="]
TREES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.tuples(inner, st.sampled_from(INFIX), inner).map("".join)
        | st.tuples(st.sampled_from(CALLS), inner).map(lambda call: "{}({})".format(*call))
    ),
    max_leaves=6,
)
FORMULAS = (
    st.text(max_size=20)
    | (TREES | joined([*CALLS, *LEAVES, *INFIX, *"()()[]{}`'~!= ²"], 10)).map("y ~ {}".format)
    | st.tuples(TREES, TREES).map(" ~ ".join)
)


@settings(max_examples=300)
@given(FORMULAS)
@example("y ~ x")
def test_any_formula_gives_a_fit_or_a_message(formula):
    with suppress(ir.InferregError):
        fit = ir.ols(formula, TABLE)
        assert np.isfinite(fit.coef).all()
        assert fit.predict(TABLE).count() >= fit.n_obs


@settings(max_examples=100)
@given(st.lists(joined([*"0123456789" * 2, *".,-+e/ :$%()−", "2024-01-", " Jan ", "inf"], 8)))
def test_reading_cells_in_bulk_is_the_same_as_one_by_one(cells):
    cells = [cell.strip() for cell in cells]
    for form, reader in READERS.items():
        expected = np.array([reader(cell) for cell in cells], dtype=float)
        np.testing.assert_allclose(read_cells(pa.array(cells, pa.string()), form), expected, 1e-15)
