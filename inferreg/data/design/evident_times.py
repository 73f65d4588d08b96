"""The columns of a table, or of its index, that may be the times of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.design.periods import clock_of, periods_of, times_in
from inferreg.data.design.time_order import calendar_rank, time_columns
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import table_source
from inferreg.formatting import quoted
from inferreg.options.remedies import Remedy


@dataclass(frozen=True, eq=False)
class EvidentTime:
    names: tuple[str, ...]  # several, such as a year and a month
    values: Array
    kind: str = "number"
    in_index: bool = False

    @property
    def is_cyclic(self) -> bool:
        """As months and hours are."""
        return self.kind == "number" and bool(calendar_rank(self.names[0]))

    @property
    def remedy(self) -> str:
        if self.names[1:]:
            return f"join {quoted(self.names)} in one column and pass it as {Remedy('time')}"
        if self.in_index:
            return f"make the index a column and pass it as {Remedy('time')}"
        return f"pass {Remedy('time', self.names[0])}"

    @property
    def periods(self) -> Array | None:
        """Each row's, if the times are evenly spaced but for gaps."""
        known, column = ~np.isnan(self.values), Column("", self.kind, 0)
        distinct, at = np.unique(self.values[known], return_inverse=True)
        if (clock := clock_of(distinct, column)).unit == "order":
            return None
        periods = np.full(len(known), np.nan)
        periods[known] = periods_of(distinct, clock, column)[at]
        return periods


def combined(*columns: Array) -> Array:
    """A number for each combination, in their order; NaN where one is missing."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.groupby(list(table)).ngroup().to_numpy(float)


def index_source(source: Source) -> Source | None:
    """The levels of a pandas index, as the columns of a table."""
    if (index := source.index) is None or isinstance(index, pd.RangeIndex):
        return None
    levels = (index.get_level_values(i) for i in range(index.nlevels))
    columns = {
        str(level.name or "index"): level.to_timestamp() if hasattr(level, "asfreq") else level
        for level in levels
    }
    table = table_source(pd.DataFrame(columns), source.options)
    return table.surveyed(table.names)


def _roughness(values: Array) -> tuple[int, float]:
    moves = np.diff(values[~np.isnan(values)])
    turns = min(np.count_nonzero(moves < 0), np.count_nonzero(moves > 0))
    return int(turns), float(np.std(np.abs(moves))) if len(moves) else 0


def _times_of(source: Source, in_index: bool) -> Iterator[EvidentTime]:
    """A date such as 01/02/2024 is read in whichever way makes the smoother series."""
    dated = time_columns(source)
    for name, column in dated.columns.items():
        readings = []
        for form in (
            ("dmy", "mdy") if column.kind == "date" and column.from_text else (column.form,)
        ):
            alone = replace(dated, columns={name: replace(column, form=form)})
            readings.append(np.concatenate(list(alone.map(partial(times_in, name=name, order=())))))
        values = min(readings, key=lambda own: (np.isnan(own).sum(), *_roughness(own)))
        yield EvidentTime((name,), values, column.kind, in_index)


def evident_times(source: Source) -> list[EvidentTime]:
    """The likeliest first."""
    index = index_source(source)
    found = [*(_times_of(index, True) if index else ()), *_times_of(source, False)]
    found.sort(key=lambda time: (time.kind != "date", calendar_rank(time.names[0]) or 0))
    # A year is finer with its month, and a date with its hour.
    finer = [time for time in found[1:] if time.is_cyclic]
    if finer and not pd.Series(found[0].values).is_unique:
        names, values = zip(*((t.names[0], t.values) for t in (found[0], *finer)), strict=True)
        found.insert(1, EvidentTime(names, combined(*values)))
    return found
