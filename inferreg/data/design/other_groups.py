"""Columns that the model does not use, and that could name groups of related rows."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError

_MOST_COLUMNS = 60


def _values_at(rows: Array, chunk: Chunk) -> pd.DataFrame:
    local = rows[(rows >= chunk.offset) & (rows < chunk.offset + chunk.size)] - chunk.offset
    return pd.DataFrame(
        {
            name: (chunk.labels(name).text() if c.kind == "text" else chunk.numbers(name))[local]
            for name, c in chunk.columns.items()
        }
    )


def other_groups(source: Source, used: Collection[str], rows: Array) -> pd.DataFrame:
    """Their values at these rising positions: labels, dates and whole numbers."""
    names = [name for name in source.names if name not in used][:_MOST_COLUMNS]
    with suppress(InferregError):  # a fault in a column that the model does not use
        surveyed = replace(source, extras={}).surveyed(names).columns.values() if names else ()
        if columns := {c.name: c for c in surveyed if c.kind != "empty" and not c.fault}:
            parts = replace(source, extras={}, columns=columns).map(partial(_values_at, rows))
            table = pd.concat(parts, ignore_index=True)
            measured = (n for n, c in columns.items() if c.kind == "number")
            return table.drop(columns=[n for n in measured if np.any(table[n].dropna() % 1)])
    return pd.DataFrame()
