"""Numbering the levels of grouping columns, of which there may be millions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.raw import label_of
from inferreg.data.cells.survey import sorted_labels
from inferreg.data.formula.algebra import Group, Groups
from inferreg.data.formula.encoding import Input
from inferreg.data.rows.inputs import input_of
from inferreg.data.rows.screening import Screen
from inferreg.data.sources.source import Chunk, Source
from inferreg.notes import InferregError

Rows = Array | slice


def _is_plain(column: Column) -> bool:
    """Its labels are its numbers, so they need never be made into text."""
    formatted = column.fault or column.spelled or column.value_names or column.single
    return column.kind == "number" and not (formatted or column.tally.inexact)


@dataclass(frozen=True, eq=False)
class SortedValues:
    """Distinct numbers, rising."""

    values: Array

    @cached_property
    def _table(self) -> Array | None:
        """For whole numbers that are not far apart, each one's position."""
        offsets = self.values - self.values[0]
        if offsets[-1] > 8 * len(offsets) + 10_000 or np.any(self.values % 1):
            return None
        table = np.zeros(int(offsets[-1]) + 1, dtype=np.int64)
        table[offsets.astype(np.int64)] = np.arange(len(offsets))
        return table

    def positions(self, values: Array) -> Array:
        if not len(values):
            return np.zeros(0, dtype=np.int64)
        if self._table is not None:
            return self._table[(values - self.values[0]).astype(np.int64)]
        codes, distinct = pd.factorize(values)
        return np.searchsorted(self.values, distinct)[codes]


class Levels:
    """Of one column: its numbers, or else its labels."""

    def __init__(self, column: Column, found: Array) -> None:
        self.item = input_of(column)
        self.numbers = SortedValues(np.sort(found)) if _is_plain(column) else None
        labels = [] if self.numbers else sorted_labels(set(found.tolist()))
        self.positions = {label: i for i, label in enumerate(labels)}

    def __len__(self) -> int:
        return len(self.numbers.values if self.numbers else self.positions)

    def codes(self, chunk: Chunk, rows: Rows) -> Array:
        if self.numbers:
            return self.numbers.positions(chunk.numbers(self.item.name)[rows])
        return chunk.labels(self.item.name).recoded(self.positions)[rows]

    def labels(self) -> list[str]:
        if self.numbers:
            return list(map(label_of, self.numbers.values.tolist()))
        return list(self.positions)


@dataclass(frozen=True, eq=False)
class Coding:
    """Of a group: its one column, or the combinations that occur of its several."""

    levels: tuple[Levels, ...]
    cells: SortedValues | None = None

    def __len__(self) -> int:
        return len(self.cells.values if self.cells else self.levels[0])

    @property
    def columns(self) -> Group:
        return tuple(item.name for item in self.inputs)

    def codes(self, chunk: Chunk, rows: Rows) -> Array:
        """Before the cells are known, codes among all possible combinations."""
        codes = self.levels[0].codes(chunk, rows)
        for levels in self.levels[1:]:
            codes = codes * len(levels) + levels.codes(chunk, rows)
        return self.cells.positions(codes) if self.cells else codes

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(levels.item for levels in self.levels)

    def labels(self) -> tuple[tuple[str, ...], ...]:
        """For each column, its label in each level."""
        if not self.cells:
            return (tuple(self.levels[0].labels()),)
        codes = np.unravel_index(self.cells.values, [len(levels) for levels in self.levels])
        pairs = zip(self.levels, codes, strict=True)
        return tuple(tuple(np.array(levels.labels(), dtype=object)[at]) for levels, at in pairs)


def _distinct_in(chunk: Chunk, name: str, rows: Array) -> Array:
    if _is_plain(chunk.columns[name]):
        return pd.unique(chunk.numbers(name)[rows])
    labels = chunk.labels(name)
    return np.array(labels.names, dtype=object)[pd.unique(labels.codes[rows])]


def codings_of(source: Source, screen: Screen, groups: Groups) -> dict[Group, Coding]:
    """Over the rows that pass the screen."""
    names = list(dict.fromkeys(name for group in groups for name in group))
    labels = screen.applied(lambda chunk, rows: [_distinct_in(chunk, n, rows) for n in names])
    found = source.distinct(labels) if names else []
    levels = {name: Levels(source.columns[name], v) for name, v in zip(names, found, strict=True)}
    codings = {group: Coding(tuple(levels[name] for name in group)) for group in groups}
    crossed = [coding for group, coding in codings.items() if len(group) > 1]
    for coding in crossed:
        if math.prod(map(len, coding.levels)) >= 2**62:
            cause = f"'{':'.join(coding.columns)}' has too many possible combinations."
            raise InferregError(f"{cause} Join those columns into one.")
    cells = screen.applied(lambda chunk, rows: [pd.unique(c.codes(chunk, rows)) for c in crossed])
    for coding, occurring in zip(crossed, source.distinct(cells) if crossed else (), strict=True):
        codings[coding.columns] = replace(coding, cells=SortedValues(np.sort(occurring)))
    return codings


def _rows_alone(source: Source, screen: Screen, codings: Sequence[Coding]) -> Array:
    """Positions of the rows that are alone in a group, or would be once those are gone."""

    def coded_rows(chunk: Chunk) -> list[Array]:
        kept = np.flatnonzero(screen.keep(chunk))
        rows = slice(None) if len(kept) == chunk.size else kept
        return [kept + chunk.offset, *(coding.codes(chunk, rows) for coding in codings)]

    if len(codings) == 1:  # no row need be kept
        counts, last = np.zeros((2, len(codings[0])), dtype=np.int64)
        for rows, codes in source.map(coded_rows):
            np.add.at(counts, codes, 1)
            last[codes] = rows
        return np.sort(last[counts == 1])
    rows, *columns = source.gather(coded_rows)
    tallies, kept = [np.bincount(codes) for codes in columns], np.ones(len(rows), dtype=bool)
    while any(np.any(tally == 1) for tally in tallies):
        pairs = list(zip(tallies, columns, strict=True))
        alone = kept & np.any([(tally == 1)[codes] for tally, codes in pairs], axis=0)
        kept &= ~alone
        for tally, codes in pairs:
            np.subtract.at(tally, codes[alone], 1)
    return rows[~kept]


def without_singletons(
    source: Source, screen: Screen, absorbed: Groups, groups: Groups = ()
) -> tuple[Screen, dict[Group, Coding]]:
    """The screen, now without rows alone in an absorbed group; and the levels of what is left."""
    codings = codings_of(source, screen, groups := groups or absorbed)
    if absorbed and len(alone := _rows_alone(source, screen, [codings[g] for g in absorbed])):
        screen = replace(screen, alone=("' or '".join(map(":".join, absorbed)), alone))
        codings = codings_of(source, screen, groups)
    return screen, codings
