"""A table that can be read again, part by part, on threads or on a Dask cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column, ColumnMetadata, TableContext, infer_column
from inferreg.data.cells.raw import RawColumn, blanked, label_of, raw_column, without_codes
from inferreg.data.cells.survey import Survey, Tally, survey_part, tallied
from inferreg.data.cells.values import MISSING_TOKENS, POSIX_YEAR, read_cells
from inferreg.data.cells.zones import from_the_clock, on_the_clock
from inferreg.data.sources.names import Names, repeated_names
from inferreg.data.sources.parts import Part, Stored, on_dask
from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, with_audience
from inferreg.options.declared import ReadOptions
from inferreg.parallel import in_order

T = TypeVar("T")
Uses = Mapping[str, bool]  # columns, with True for those that are read as labels
use_cluster: ContextVar[bool] = ContextVar("use_cluster", default=False)


@dataclass(frozen=True)
class Labels:
    """Labels as codes into `names`; -1 is missing."""

    codes: Array
    names: Sequence[str]

    @classmethod
    def of(cls, values: Array, name: Callable[[Any], str] = label_of) -> "Labels":
        codes, distinct = pd.factorize(values)
        return cls(codes, [name(value) for value in distinct])

    def text(self) -> Array:
        return np.array([*self.names, None], dtype=object)[self.codes]

    def counts(self, rows: Array) -> Counter[str]:
        """Of each label, among these rows."""
        found, times = Counter[str](), np.bincount(self.codes[rows] + 1, minlength=1)[1:]
        for code in np.flatnonzero(times).tolist():
            found[self.names[code]] += int(times[code])
        return found

    def recoded(self, positions: Mapping[str, int]) -> Array:
        """Codes under another numbering; -1 for a label that is missing or has none."""
        return np.array([positions.get(name, -1) for name in self.names] + [-1])[self.codes]


@dataclass
class Chunk:
    """One part's cells, converted when asked for."""

    cells: Stored
    columns: Mapping[str, Column]
    offset: int
    size: int
    na: tuple[str, ...] = ()
    _numbers: dict[str, Array] = field(default_factory=dict, init=False)
    _labels: dict[str, Labels] = field(default_factory=dict, init=False)
    _gaps: dict[str, Array] = field(default_factory=dict, init=False)

    def _raw(self, name: str) -> RawColumn:
        na = () if self.columns[name].is_derived else self.na
        return raw_column(self.cells[name][: self.size], na)

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            values, column = np.asarray(self._as_numbers(name), np.float64), self.columns[name]
            if column.clock:
                values = from_the_clock(values, column.clock)
            values = values if column.rescale == 1 else values * column.rescale
            if column.fills and not column.fills_labels:
                gaps = self._gaps[name] = np.isnan(values)
                values = np.where(gaps, np.array(column.fills)[self._turns(column)], values)
            self._numbers[name] = values
        return self._numbers[name]

    def _turns(self, column: Column) -> Array:
        return np.arange(self.offset, self.offset + self.size) % len(column.fills)

    def gaps(self, name: str) -> Array:
        """The rows in which a column with `fills` takes one."""
        (self.labels if self.columns[name].fills_labels else self.numbers)(name)
        return self._gaps[name]

    def decimals(self, name: str) -> Array:
        """As `numbers`; but a float32 is the shortest decimal that it could have been typed as."""
        if not self.columns[name].single:
            return self.numbers(name)
        text = pa.array(self.numbers(name).astype(np.float32)).cast(pa.string())
        return text.cast(pa.float64()).to_numpy()

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            labels, column = self._as_labels(name), self.columns[name]
            if column.respelled:
                labels = Labels(labels.codes, [column.respelled.get(n, n) for n in labels.names])
            if column.fills_labels:
                gaps = self._gaps[name] = labels.codes < 0
                codes = np.where(gaps, len(labels.names) + self._turns(column), labels.codes)
                labels = Labels(codes, [*labels.names, *map(str, column.fills)])
            self._labels[name] = labels
        return self._labels[name]

    def _as_numbers(self, name: str) -> Array:
        if marked := self.columns[name].marks:
            return self.gaps(marked)
        raw, form = self._raw(name), self.columns[name].form
        if isinstance(raw.values, np.ndarray):
            return raw.values
        if codes := self.columns[name].described.codes:
            labels = _text_labels(raw.values)
            return np.array([*(codes[label] for label in labels.names), np.nan])[labels.codes]
        if form == "." and (plain := raw.plain_numbers(self.na)) is not None:
            return plain
        encoded = raw.values.dictionary_encode()
        values = read_cells(encoded.dictionary, form, self.columns[name].first_year)
        values = without_codes(values, self.na) if form in ".," else values
        return np.r_[values, np.nan][encoded.indices.fill_null(-1).to_numpy()]

    def _as_labels(self, name: str) -> Labels:
        raw, column = self._raw(name), self.columns[name]
        kind = column.kind if raw.kind == "text" else raw.kind
        if isinstance(raw.values, np.ndarray):
            if kind == "number":
                values = raw.values
                if column.fills and not column.fills_labels:
                    values = self.numbers(name).astype(values.dtype)
                return Labels.of(values, lambda v: column.value_names.get(v) or label_of(v))
        elif column.kind == "text" or column.fault:
            return _text_labels(raw.values)
        elif kind == "number" and column.tally.inexact:
            return _text_labels(blanked(raw.values, MISSING_TOKENS))
        elif column.spelled:
            return _text_labels(pc.if_else(np.isnan(self.numbers(name)), None, raw.values))
        return Labels.of(self.numbers(name), partial(value_label, kind, column.zone))

    def values(self, name: str, as_labels: bool) -> Array:
        return self.labels(name).text() if as_labels else self.numbers(name)

    def missing(self, name: str, as_labels: bool) -> Array:
        return self.labels(name).codes < 0 if as_labels else np.isnan(self.numbers(name))


def value_label(kind: str, zone: str, value: Any) -> str:
    """Of a number, a boolean or a date."""
    if kind == "date":
        moment = np.datetime64(round(on_the_clock(value, zone) * 86_400), "s")
        return str(moment).removesuffix("T00:00:00")
    return str(bool(value)) if kind == "boolean" else label_of(value)


def _text_labels(text: Any) -> Labels:
    encoded = text.dictionary_encode()
    names = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    return Labels(encoded.indices.fill_null(-1).to_numpy(), names)


@dataclass(frozen=True)
class Source:
    """Named columns in parts. `surveyed` settles their types, after which `map` reads them."""

    names: tuple[str, ...]
    parts: Sequence[Part]
    options: ReadOptions
    label: str  # for the report: a file's name, or the kind of table
    notes: tuple[Note, ...] = ()
    index: pd.Index | None = None  # the user's row labels
    sep: str | None = None
    other_names: Mapping[str, int] = field(default_factory=dict)  # see `TableLayout`
    hint: str = ""  # on where else a column that it lacks may be
    typed: bool = True
    in_memory: bool = True
    described: Mapping[str, ColumnMetadata] = field(default_factory=dict)
    # Where the parts depend on the columns in use: makes them, when those are first named.
    parts_for: Callable[[Sequence[str]], Sequence[Part]] | None = None
    digest: Callable[[], str] | None = None  # SHA-256 of the files
    sizes: tuple[int, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    # Weights, cluster or fold labels that the user gave as arrays, as further columns.
    extras: Mapping[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """Pickled, it has only the surveyed columns."""
        names = tuple(name for name in self.names if name in self.columns) or self.names[:1]
        described = {name: about for name, about in self.described.items() if name in names}
        parts, index = [part.only(names) for part in self.parts], nameless(self.index)
        kept = {"names": names, "parts": parts, "index": index, "described": described}
        return vars(self) | kept | {"other_names": {}}

    @property
    def finder(self) -> Names:
        return Names(self.names, self.other_names, self.hint)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def on_cluster(self) -> bool:
        from_dask = self.parts[0].pending is not None
        return from_dask or (use_cluster.get() and not self.in_memory)

    def run(self, pairs: Sequence[tuple[Callable[[Part], T], Part]]) -> Iterator[T]:
        """Each task on its part."""
        pairs = [(with_audience(task), part) for task, part in pairs]
        if self.on_cluster and not any(part.is_local for _, part in pairs):
            yield from on_dask(pairs)
            return
        yield from in_order(lambda pair: pair[0](pair[1]), pairs)
        if not self.in_memory:  # Arrow would keep its freed pages, which NumPy cannot use
            pa.default_memory_pool().release_unused()

    def map(self, task: Callable[[Chunk], T], only: Iterable[int] | None = None) -> Iterator[T]:
        """`task` of each part's surveyed columns, in order; or of the parts numbered in `only`."""
        offsets = np.cumsum([0, *self.sizes]).tolist()
        made = {*self.extras, *(name for name, column in self.columns.items() if column.marks)}
        stored = [name for name in self.columns if name not in made] or self.names[:1]
        plain = frozenset(n for n, c in self.columns.items() if c.plain and c.kind == "number")

        def read(chunk: Chunk, part: Part) -> T:
            cells = part.reload(stored, chunk.size, plain)
            return task(replace(chunk, cells={**cells, **chunk.cells}))

        pairs = []
        for i in range(len(self.parts)) if only is None else only:
            offset, size = offsets[i], self.sizes[i]
            extras = {name: values[offset : offset + size] for name, values in self.extras.items()}
            chunk = Chunk(extras, self.columns, offset, size, self.options.na)
            pairs.append((partial(read, chunk), self.parts[i]))
        return self.run(pairs)

    def total(self, task: Callable[[Chunk], T]) -> T:
        """The sum of `task` over the parts; a tuple is summed item by item."""
        return reduce(added, self.map(task))

    def gather(self, task: Callable[[Chunk], Sequence[Array]]) -> list[Array]:
        """Each of the task's arrays, joined over the parts along its last axis."""
        return [np.concatenate(parts, axis=-1) for parts in zip(*self.map(task), strict=True)]

    def distinct(self, task: Callable[[Chunk], Sequence[Array]]) -> list[Array]:
        """The distinct values in each of the task's arrays. They are merged as they pile up."""
        piles: dict[int, list[Array]] = {}
        for part in self.map(task):
            for i, values in enumerate(part):
                (pile := piles.setdefault(i, [])).append(values)
                if sum(map(len, pile)) > 2 * len(pile[0]) + 1_000_000:
                    pile[:] = [pd.unique(np.concatenate(pile))]
        return [pd.unique(np.concatenate(pile)) for pile in piles.values()]

    def narrowed(self, *columns: Column) -> "Source":
        """With only these columns, read as they say."""
        return replace(self, columns={column.name: column for column in columns})

    def surveyed(self, names: Sequence[str]) -> "Source":
        """This source, with the types of the named columns settled over all its parts."""
        names = names or self.names[:1]
        repeated = repeated_names(self.names)
        if used := dict.fromkeys(repeated[name] for name in names if name in repeated):
            message = f"The data has duplicate column names: {quoted(used)}. Rename them."
            raise InferregError(message)
        if self.parts_for:
            return replace(self, parts=self.parts_for(names), parts_for=None).surveyed(names)
        surveys, sizes, notes = self._surveys(names)
        na = self.options.na
        for name, values in self.extras.items():
            if len(values) != sum(sizes):
                given = f"{name.strip('()')} has {len(values):,} values"
                raise InferregError(f"{given}, but the data has {sum(sizes):,} rows.")
            surveys[name] = survey_part(raw_column(values, na), na)

        @cache
        def evidence() -> frozenset[str]:
            complete = surveys.keys() >= set(self.names)
            every = surveys if complete else self._surveys(self.names)[0]
            return frozenset(form for survey in every.values() for form in survey.only_forms())

        context = TableContext(self.options, self.sep, self.typed, evidence, self.described)
        columns = {name: infer_column(name, survey, context) for name, survey in surveys.items()}
        source = replace(self, sizes=tuple(sizes), columns=columns, notes=notes)
        # The survey's range of dates is of two-digit years in the usual century.
        for name in (name for name, column in columns.items() if column.first_year != POSIX_YEAR):
            alone = source.narrowed(columns[name])
            tallies = alone.map(lambda chunk: tallied(chunk.numbers(*chunk.columns)))
            columns[name] = replace(columns[name], tally=reduce(Tally.followed_by, tallies))
        return source

    def readable(self, names: Sequence[str]) -> "Source":
        """With those of these columns that can be read. The model needs none of them."""
        repeated, plain = repeated_names(self.names), replace(self, extras={})
        found: Iterable[Column] = ()
        if names := [name for name in names if name not in repeated]:
            with suppress(InferregError):  # a part of the file that only they are in is damaged
                found = plain.surveyed(names).columns.values()
        # Dates that could be read two ways are read in one.
        columns = {c.name: c for c in found if c.present and (c.is_unsettled or not c.fault)}
        return replace(plain, columns={n: replace(c, fault="") for n, c in columns.items()})

    def with_numbers(self, name: str, values: Array) -> "Source":
        """A surveyed source, with one more column."""
        tally = tallied(values)
        column = Column(name, "number", tally.count, tally=tally, is_derived=True)
        extras = {**self.extras, name: values}
        return replace(self, extras=extras, columns={**self.columns, name: column})

    def _surveys(self, names: Sequence[str]) -> tuple[dict[str, Survey], list[int], Any]:
        merged: dict[str, Survey] = {}
        sizes: list[int] = []
        notes = dict.fromkeys(self.notes)
        sized = zip_longest(self.parts, self.sizes)
        pairs = [(partial(_survey, names, size, self.options.na), part) for part, size in sized]
        for size, surveys, noted in self.run(pairs):
            above = sum(sizes)
            for name, survey in surveys.items():
                merged[name] = merged[name].followed_by(survey, above) if sizes else survey
            sizes.append(size)
            notes |= dict.fromkeys(noted)
        return merged, sizes, tuple(notes)


def added(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(map(added, left, right))
    return None if left is None else left + right


def nameless(index: pd.Index | None) -> pd.Index | None:
    """The index if it only numbers the rows, as after sorting or filtering. Any other is data."""
    return index if index is not None and index.dtype.kind == "i" and not index.name else None


def _survey(
    names: Sequence[str], size: int | None, na: tuple[str, ...], part: Part
) -> tuple[int, dict[str, Survey], Sequence[Note]]:
    cells, notes = part.load(names)
    surveys = {name: survey_part(raw_column(cells[name][:size], na), na) for name in names}
    return len(cells[names[0]][:size]), surveys, notes
