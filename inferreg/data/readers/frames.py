"""A file as a DataFrame, read as the fitting functions read it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column, column_notes
from inferreg.data.cells.zones import UTC, is_local, moments_of
from inferreg.data.readers.files import open_source, without_totals
from inferreg.notes import remark, warn
from inferreg.options.declared import read_options
from inferreg.options.public import public
from inferreg.options.remedies import addressing


def _as_written(column: Column) -> bool:
    """Text; and whole numbers so long that float64 would run them together."""
    long = column.kind == "number" and column.tally.inexact and column.digits
    return column.kind == "text" or bool(column.fault) or long


def _for_pandas(column: Column, values: Array) -> Any:
    if _as_written(column):
        levels = list(dict.fromkeys(filter(None, column.order)))
        return pd.Categorical(values, levels) if levels else pd.Series(values).infer_objects()
    if column.kind == "date":
        moments, zoned = moments_of(values), is_local(column.zone) and not column.from_text
        return moments.tz_localize(UTC).tz_convert(column.zone) if zoned else moments
    if column.seconds and column.from_text:
        return pd.to_timedelta(values * column.seconds, unit="s")
    if column.single:
        return values.astype(np.float32)
    if column.kind == "boolean":
        gaps = np.isnan(values)
        return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
    whole = column.kind == "number" and not column.tally.inexact and np.all(values % 1 == 0)
    return values.astype(np.int64) if whole else values


@public
def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    na: str | Sequence[str] | None = None,
    date_order: str | None = None,
    first_year: int | None = None,
    time_format: str | None = None,
) -> pd.DataFrame:
    """Read a data file as the fitting functions do.

    Parameters
    ----------
    path
        A CSV, TSV (either may be gzipped), Excel, Parquet, Feather, Stata, SPSS or SAS file; a
        folder of CSV or Parquet files; or "-" for standard input.
    {options}

    Returns
    -------
    DataFrame
        Its ``attrs["notes"]`` lists what the reader decided, and ``attrs["labels"]`` has any
        variable labels. A column that cannot be read as numbers or dates stays text, with a
        warning, and is refused if a model uses it.

    Examples
    --------
    >>> from importlib.resources import files
    >>> read_table(files("inferreg.datasets") / "penguins.csv")["body_mass_g"].count().item()
    342
    """
    given = {"sep": sep, "decimal": decimal, "encoding": encoding, "header_row": header_row}
    dates = {"date_order": date_order, "first_year": first_year, "time_format": time_format}
    options = read_options({**given, "sheet": sheet, "na": na, **dates})
    with addressing("read_table"):
        source = open_source(path, options)
        source = without_totals(source.surveyed(source.names))
        columns = list(source.columns.values())
        as_labels = {column.name: _as_written(column) for column in columns}
        parts = list(
            source.map(lambda chunk: {n: chunk.values(n, a) for n, a in as_labels.items()})
        )
        notes = [*source.notes, *column_notes(columns)]
    frame = pd.DataFrame(
        {c.name: _for_pandas(c, np.concatenate([p.pop(c.name) for p in parts])) for c in columns}
    )
    notes += [remark("unreadable_column", column.fault) for column in columns if column.fault]
    frame = frame.astype({c.name: "category" for c in columns if c.described.categorical})
    frame.attrs["notes"] = list(map(str, notes))
    frame.attrs["labels"] = {c.name: c.described.title for c in columns if c.described.title}
    warn(notes)
    return frame
