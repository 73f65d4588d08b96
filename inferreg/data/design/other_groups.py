"""Columns that the model does not use, and that could name groups of related rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.time_order import date_orders
from inferreg.data.sources.source import Chunk, Source

_MOST_COLUMNS = 60


def _values_at(rows: Array, chunk: Chunk) -> pd.DataFrame:
    local = rows[(rows >= chunk.offset) & (rows < chunk.offset + chunk.size)] - chunk.offset
    return pd.DataFrame(
        {
            name: (chunk.labels(name).text() if c.kind == "text" else chunk.numbers(name))[local]
            for name, c in chunk.columns.items()
        }
    )


def possible_groups(source: Source, names: Iterable[str], rows: Array) -> pd.DataFrame:
    """Those that hold labels, dates or whole numbers, at these rising positions."""
    source = source.readable(list(names)[:_MOST_COLUMNS])
    if not source.columns:
        return pd.DataFrame()
    table = pd.concat(source.map(partial(_values_at, rows)), ignore_index=True)
    measured = (name for name, column in source.columns.items() if column.kind == "number")
    return table.drop(columns=[name for name in measured if np.any(table[name].dropna() % 1)])


@dataclass(frozen=True)
class OtherColumns:
    """Those of a table that the model does not use. Once pickled, there are none."""

    table: Source
    used: Source

    def __reduce__(self) -> tuple[Any, ...]:
        return OtherColumns, (self.used, self.used)

    def date_orders(self) -> dict[str, str]:
        return date_orders(self.table)

    def groups(self, rows: Array) -> pd.DataFrame:
        names = (name for name in self.table.names if name not in self.used.columns)
        return possible_groups(self.table, names, rows)
