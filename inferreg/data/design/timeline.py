"""The column that `time=` names: its distinct values, its clock, and the rows in each period."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.levels import Rows, Sorted, distinct_over
from inferreg.data.design.periods import clock_of, period_notes, periods_of, times_in
from inferreg.data.design.screening import Screen
from inferreg.data.formula.shifts import Clock
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.notes import Note


@dataclass(frozen=True, eq=False)
class Times:
    """Those of every row, used or not: a row that is dropped leaves a gap."""

    clock: Clock
    distinct: Sorted
    periods: Array
    notes: list[Note]

    @classmethod
    def of(cls, source: Source, name: str) -> "Times":
        column = source.columns[name]
        alone = replace(source, columns={name: column})
        (found,) = distinct_over(alone, partial(_distinct_times, name, column.order), 1)
        if not len(times := np.sort(found[~np.isnan(found)])):
            raise InferregError(f"Column '{name}' has no values, so it cannot order the rows.")
        clock = clock_of(times, column)
        periods = periods_of(times, clock, column)
        return cls(clock, Sorted(times), periods, period_notes(times, periods, clock, column))

    def codes(self, chunk: Chunk, rows: Rows) -> Array:
        return self.distinct.positions(times_in(chunk, self.clock.column, self.clock.order)[rows])

    def counts(self, source: Source, screen: Screen) -> Array:
        """The rows used at each time."""
        counts = np.zeros(len(self.periods), dtype=np.int64)
        for codes in source.map(partial(_used_codes, self, screen)):
            np.add.at(counts, codes, 1)
        return counts


def _distinct_times(name: str, order: tuple[str, ...], chunk: Chunk) -> list[Array]:
    return [pd.unique(times_in(chunk, name, order))]


def _used_codes(times: Times, screen: Screen, chunk: Chunk) -> Array:
    return times.codes(chunk, screen.keep(chunk))
