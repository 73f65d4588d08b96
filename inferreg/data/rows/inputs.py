"""Where the rows came from, and their columns read again: as inputs, as cells, and if dropped."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.cells.columns import Column, ColumnMetadata
from inferreg.data.cells.raw import label_of, raw_column
from inferreg.data.formula.encoding import MISSING_LEVEL, Encoding, Factor, Input
from inferreg.data.formula.terms import column_uses
from inferreg.data.rows.screening import Dropped, Filled, Screen
from inferreg.data.sources.parts import Part, Stored
from inferreg.data.sources.source import Chunk, Labels, Source, nameless, value_label
from inferreg.options.declared import DROP

_MOST_COLUMNS = 60  # that are looked through for groups
_MOST_PARTS = 20  # of a large file, that are read again to list the rows left out
_LONGEST = 80  # characters of a cell
INDEX = "index "  # starts a place that is a label in a pandas index
Loss = tuple[int, str, list[str]]  # a row's position, the cause, and the columns at fault


def input_of(column: Column, known: tuple[float, float] | None = None) -> Input:
    """`known` is the range of the rows used, where that is not the whole column's."""
    if column.marks:
        return Input(column.name, column.kind, 0, 1, marks=column.marks)
    if column.kind == "text" or column.fault or column.spelled or column.value_names:
        codes, names = tuple(map(float, column.value_names)), tuple(column.value_names.values())
        return Input(column.name, "text", codes=codes, names=names)
    low, high = known or (column.tally.low, column.tally.high)
    return Input(column.name, column.kind, low, high, column.zone, column.seconds)


def as_used(column: Column, known: tuple[float, float] | None, factors: Sequence[Factor]) -> Input:
    """With its one fill, if it has one. `factors` are those that use the column."""
    item = input_of(column, known)
    if len(column.fills) == 1:
        fill = math.nan if column.fills_labels else float(column.fills[0])
        item = replace(item, is_filled=True, fill=fill)
    is_plain = all(f.categorical and f.node.args[0].op == "column" for f in factors)
    has_further = any(f.pooled or MISSING_LEVEL in f.levels for f in factors)
    if item.kind != "text" and is_plain and has_further:
        return replace(item, kind="text", stored=item.kind)
    return item


def level_name(item: Input, value: Any) -> str:
    """The label that a value of this input has as a level."""
    return str(value) if item.kind == "text" else value_label(item.kind, item.zone, value)


@dataclass(frozen=True)
class InputRows:
    """Text is held as labels, and everything else as numbers. No value is missing."""

    items: Mapping[str, Input]
    values: Mapping[str, Array]
    size: int
    w: Array | None = None

    @property
    def weights(self) -> Array:
        return np.ones(self.size) if self.w is None else self.w

    def numbers(self, name: str) -> Array:
        return np.asarray(self.values[name], np.float64)

    def decimals(self, name: str) -> Array:
        return self.numbers(name)

    def labels(self, name: str) -> Labels:
        return Labels.of(self.values[name], partial(level_name, self.items[name]))

    def take(self, rows: Array) -> "InputRows":
        w = None if self.w is None else self.w[rows]
        return InputRows(self.items, {n: v[rows] for n, v in self.values.items()}, len(rows), w)

    def with_all(self, fixed: Mapping[str, Any]) -> "InputRows":
        """The same rows, with each of these columns set to one value."""
        filled = {name: np.repeat(np.array([value]), self.size) for name, value in fixed.items()}
        return replace(self, values={**self.values, **filled})


def _values(items: Sequence[Input], rows: Array, chunk: Chunk) -> dict[str, Array]:
    return {
        i.name: (chunk.labels(i.name).text() if i.kind == "text" else chunk.decimals(i.name))[rows]
        for i in items
    }


def _table_at(source: Source, rows: Array, read: Callable[[Array, Chunk], Stored]) -> pd.DataFrame:
    """Indexed by these positions in the source. Only the parts that have them are read."""

    def table(chunk: Chunk) -> pd.DataFrame:
        here = rows[(rows >= chunk.offset) & (rows < chunk.offset + chunk.size)]
        return pd.DataFrame(read(here - chunk.offset, chunk), index=here)

    parts = np.unique(np.searchsorted(np.cumsum(source.sizes), rows, side="right")).tolist()
    return pd.concat(source.map(table, only=parts or [0]))


def possible_groups(source: Source, names: Iterable[str], rows: Array) -> pd.DataFrame:
    """Those that hold labels, dates or whole numbers, at these rising positions."""
    source = source.readable(list(names)[:_MOST_COLUMNS])
    if not (is_text := {name: c.kind == "text" for name, c in source.columns.items()}):
        return pd.DataFrame()
    table = _table_at(
        source, rows, lambda at, chunk: {n: chunk.values(n, is_text[n])[at] for n in is_text}
    ).reset_index(drop=True)
    measured = (name for name, column in source.columns.items() if column.kind == "number")
    return table.drop(columns=[name for name in measured if np.any(table[name].dropna() % 1)])


def number_text(value: Any) -> str:
    text = label_of(value)
    return f"{value:.10g}" if "." in text and len(text) > 12 else text


def _cell_text(cell: Any, described: ColumnMetadata) -> str:
    """`cell` is a column of one row."""
    raw = raw_column(cell)
    if not isinstance(raw.values, np.ndarray):
        text = raw.values[0].as_py() or ""
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
    if np.isnan(value := raw.values[0]):
        return ""
    if raw.kind != "number":
        return value_label(raw.kind, raw.zone, value)
    if raw.duration:
        return str(pd.Timedelta(days=value).round("ms"))
    return described.value_names.get(value) or number_text(value)


def _cells(columns: dict[str, ColumnMetadata], rows: list[int], part: Part) -> list[dict[str, str]]:
    stored = part.load(list(columns))[0]
    return [{n: _cell_text(stored[n][row : row + 1], columns[n]) for n in columns} for row in rows]


def _losses(screen: Screen, most: int, chunk: Chunk) -> list[Loss]:
    lost, found = np.flatnonzero(~screen.keep(chunk))[:most], dict[int, Loss]()
    for cause, failures in screen.failures(chunk):
        for name, failed in failures:
            for row in lost[failed[lost]].tolist():
                _, first_cause, columns = found.setdefault(row, (chunk.offset + row, cause, []))
                columns += [name] if cause == first_cause else []
    return [found[row] for row in lost.tolist()]


@dataclass(frozen=True)
class RowLookup:
    """Rows are named by rising positions in the source."""

    source: Source  # surveyed for the columns in use
    screen: Screen
    kept: Sequence[int]  # the rows used, in each part

    @property
    def used(self) -> list[str]:
        return [name for name in self.source.names if name in self.source.columns]

    def _by_part(self, rows: Array) -> Iterator[tuple[int, list[int]]]:
        starts = np.cumsum([0, *self.source.sizes])
        parts = np.searchsorted(starts, rows, side="right") - 1
        for i in np.unique(parts).tolist():
            yield i, (rows[parts == i] - starts[i]).tolist()

    def inputs(self, items: Sequence[Input], rows: Array) -> pd.DataFrame:
        return _table_at(self.source, rows, partial(_values, items))

    def map_inputs(self, items: Sequence[Input], task: Callable[[InputRows], Any]) -> Iterator[Any]:
        """A task on these inputs, over each part's usable rows."""
        weights, named = self.screen.weights, {item.name: item for item in items}

        def on_part(chunk: Chunk, keep: Array) -> list[Any]:
            if not len(kept := np.flatnonzero(keep)):
                return []
            w = None if weights is None else chunk.numbers(weights)[kept]
            return [task(InputRows(named, _values(items, kept, chunk), len(kept), w))]

        return chain.from_iterable(self.source.map(self.screen.applied(on_part)))

    def gaps(self, names: Sequence[str]) -> dict[str, Array]:
        """For each of these columns, which of the rows used were filled."""
        task = self.screen.applied(lambda chunk, rows: [chunk.gaps(name)[rows] for name in names])
        return dict(zip(names, self.source.gather(task), strict=True))

    def places(self, rows: Array) -> list[str]:
        if self.source.index is not None:
            labels = self.source.index[rows].to_frame().astype(str).to_numpy()
            return [INDEX + ", ".join(map(str, parts)) for parts in labels]
        parts, sizes = self.source.parts, self.source.sizes
        found = ((p, i) for i, here in self._by_part(rows) for p in parts[i].places(here, sizes[i]))
        return [" of ".join(filter(None, [place, parts[i].file_name])) for place, i in found]

    def cells(self, names: Sequence[str], rows: Array) -> list[dict[str, str]]:
        columns = {name: self.source.described.get(name, ColumnMetadata()) for name in names}
        parts = self.source.parts
        tasks = [(partial(_cells, columns, here), parts[i]) for i, here in self._by_part(rows)]
        return [row for found in self.source.run(tasks) for row in found]

    def left_out(self, most: int) -> list[Loss]:
        """The first of the rows that are not used."""
        lost = np.subtract(self.source.sizes, self.kept)
        parts = np.flatnonzero((lost > 0) & (np.cumsum(lost) - lost < most))[:_MOST_PARTS]
        found = self.source.map(partial(_losses, self.screen, most), only=parts.tolist())
        return [loss for losses in found for loss in losses][:most]


@dataclass(frozen=True)
class Balance:
    """One column's mean, or one level's share, among the rows of each kind that have a value."""

    column: str
    level: str | None
    kept: float
    dropped: float
    dropped_rows: int
    gap: float  # in standard deviations: the root of the mean of the two variances


def _gap(means: Sequence[float] | Array, variance: float) -> float:
    return (means[1] - means[0]) / math.sqrt(variance) if variance > 0 else 0 * means[1]


def _of_number(name: str, centre: float, sums: Array) -> Balance:
    n, total, squares = sums.T
    means, variances = centre + ratio(total, n), ratio(squares, n) - ratio(total, n) ** 2
    return Balance(name, None, means[0], means[1], int(n[1]), _gap(means, variances.mean()))


def _of_labels(name: str, kept: Counter[str], lost: Counter[str]) -> Balance:
    """For the level whose share differs most."""
    n_kept, n_lost = kept.total(), lost.total() or math.nan
    levels = (kept + lost).most_common()
    shares = {level: (kept[level] / n_kept, lost[level] / n_lost) for level, _ in levels}
    level = max(shares, key=lambda level: np.nan_to_num(round(np.ptp(shares[level]), 12)))
    variance = sum(share * (1 - share) for share in shares[level]) / 2
    return Balance(name, level, *shares[level], lost.total(), _gap(shares[level], variance))


def balance(lookup: RowLookup, encoding: Encoding) -> list[Balance]:
    """Of each of the model's columns, in one pass."""
    source, screen = lookup.source, lookup.screen
    uses = column_uses(*(factor.node for factor in (encoding.response, *encoding.factors)))
    uses = {name: labels for name, labels in uses.items() if not source.columns[name].marks}
    centres = {name: source.columns[name].tally.low for name in uses if not uses[name]}

    def tally(chunk: Chunk, name: str, rows: Array) -> Array | Counter[str]:
        if uses[name]:
            return chunk.labels(name).counts(rows)
        values = chunk.numbers(name)[rows] - centres[name]
        values = values[~np.isnan(values)]
        return np.array([len(values), values.sum(), values @ values])

    def tallies(chunk: Chunk, kept: Array) -> tuple[Any, ...]:
        wanted = replace(screen, incomplete={}, calls=(), alone=None).keep(chunk)
        lost = wanted & ~replace(screen, alone=None).keep(chunk)
        return tuple((tally(chunk, name, kept), tally(chunk, name, lost)) for name in uses)

    return [
        _of_labels(name, *both) if uses[name] else _of_number(name, centres[name], np.array(both))
        for name, both in zip(uses, source.total(screen.applied(tallies)), strict=True)
    ]


@dataclass(frozen=True)
class Origin:
    """Where the rows came from."""

    label: str
    formula: str
    rows_read: int
    dropped: tuple[Dropped, ...] = ()
    index: pd.Index | None = None  # the user's row labels
    # The model's input columns, before encoding, at the given source positions.
    inputs: Callable[[Array], pd.DataFrame] | None = None
    # A task on some of those columns, over all rows used; see `RowLookup.map_inputs`.
    map_inputs: Callable[[Sequence[Input], Callable[[Any], Any]], Iterator[Any]] | None = None
    has_formula: bool = False  # that the user wrote, and so can change
    titles: Mapping[str, str] = field(default_factory=dict)  # the file's labels for its columns
    date_orders: Callable[[], Mapping[str, str]] = dict  # see `time_order`
    other_groups: Callable[[Array], pd.DataFrame] | None = None  # see `OtherColumns`
    missing: str = DROP
    filled: Filled | None = None
    in_memory: bool = True  # or else each pass reads a file
    lookup: RowLookup | None = None  # None for a plain matrix
    lost_index: bool = False
    counts: str = ""  # the column of frequency weights
    copied: Array | None = None  # the rows that they make, up to each of the data's

    def __getstate__(self) -> dict[str, Any]:
        """Pickled, it keeps no labels of rows."""
        index = nameless(self.index)
        lost = self.lost_index or index is not self.index
        return vars(self) | {"index": index, "lost_index": lost}
