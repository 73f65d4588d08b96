"""A table that can be read again, part by part, on threads or on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells import READERS
from inferreg.data.columns import Column, Context, only_forms, settle
from inferreg.data.options import ReadOptions
from inferreg.data.raw import Raw, label_of, plain_numbers, raw_column
from inferreg.data.survey import Survey, Tally, survey_part
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.notes import Note
from inferreg.parallel import in_order

T = TypeVar("T")
Cells = Mapping[str, Any]  # column name to a pandas, NumPy or Arrow column
# Loads the named columns of one part. A Dask partition is a delayed object that yields one.
Part = Callable[[Sequence[str]], Cells]

use_cluster: ContextVar[bool] = ContextVar("use_cluster", default=False)
_ALL = slice(None)
_TASKS_AT_ONCE = 128  # bounds the results that wait on a cluster to be merged


class NotedCells(dict[str, Any]):
    """A part's cells, with what the reader decided while loading them."""

    def __init__(self, cells: Cells, notes: Sequence[Note]) -> None:
        super().__init__(cells)
        self.notes = notes


@dataclass(frozen=True)
class Labels:
    """Labels as codes into `names`; -1 is missing."""

    codes: Array
    names: Sequence[str]

    @classmethod
    def of(cls, values: Array, name: Callable[[Any], str] = label_of) -> "Labels":
        codes, distinct = pd.factorize(values)
        return cls(codes, [name(value) for value in distinct])

    def recoded(self, positions: Mapping[str, int]) -> Array:
        """Codes under another numbering; -1 for a label that is missing or has none."""
        return np.array([positions.get(name, -1) for name in self.names] + [-1])[self.codes]


@dataclass
class Chunk:
    """One part's cells, converted when asked for."""

    cells: Cells
    columns: Mapping[str, Column]
    offset: int
    size: int
    na: tuple[str, ...] = ()
    _numbers: dict[str, Array] = field(default_factory=dict)

    def _raw(self, name: str) -> Raw:
        raw = raw_column(self.cells[name], self.na)
        return raw if len(raw.values) == self.size else replace(raw, values=raw.values[: self.size])

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            self._numbers[name] = np.asarray(self._convert(name), np.float64)
        return self._numbers[name]

    def _convert(self, name: str) -> Array:
        raw, form = self._raw(name), self.columns[name].form
        if isinstance(raw.values, np.ndarray):
            return raw.values
        if form == "." and (plain := plain_numbers(raw.values, self.na)) is not None:
            return plain
        labels = _text_labels(raw)
        values = [READERS[form](cell) for cell in labels.names]
        return np.array([*values, None], dtype=np.float64)[labels.codes]

    def labels(self, name: str) -> Labels:
        raw, column = self._raw(name), self.columns[name]
        kind = column.kind if raw.kind == "text" else raw.kind
        too_long = kind == "number" and max(-column.tally.low, column.tally.high) >= 2**53
        if not isinstance(raw.values, np.ndarray):
            if column.kind == "text" or column.fault or too_long:
                return _text_labels(raw)
        elif too_long:
            return Labels.of(raw.values)
        namer = {"boolean": lambda value: str(bool(value)), "date": date_label}.get(kind, label_of)
        return Labels.of(self.numbers(name), namer)

    def missing(self, name: str, as_labels: bool) -> Array:
        return self.labels(name).codes < 0 if as_labels else np.isnan(self.numbers(name))


def date_label(days: float) -> str:
    moment = np.datetime64(round(days * 86_400), "s")
    return str(moment).removesuffix("T00:00:00")


def _text_labels(raw: Raw) -> Labels:
    encoded = raw.values.dictionary_encode()
    return Labels(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.tolist())


@dataclass(frozen=True)
class Source:
    """Named columns in parts. `surveyed` settles their types, after which `map` reads them."""

    names: tuple[str, ...]
    parts: Sequence[Any]
    options: ReadOptions
    label: str  # for the report: a file's name, or the kind of table
    notes: tuple[Note, ...] = ()
    index: Any = None  # the user's row labels
    sep: str | None = None
    typed: bool = True
    in_memory: bool = True
    digest: Callable[[], str] | None = None  # SHA-256 of the files
    sizes: tuple[int, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    # Weights, cluster or fold labels that the user gave as arrays, as further columns.
    extras: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def _run(self, tasks: Sequence[Callable[[Part], T]], only: slice = _ALL) -> Iterator[T]:
        """Each task on its own part."""
        pairs = list(zip(tasks, self.parts, strict=True))[only]
        if not (hasattr(self.parts[0], "dask") or use_cluster.get()):
            yield from in_order(lambda pair: pair[0](pair[1]), pairs)
            return
        import dask

        for start in range(0, len(pairs), _TASKS_AT_ONCE):
            batch = pairs[start : start + _TASKS_AT_ONCE]
            yield from dask.compute(*(dask.delayed(_Task(task))(part) for task, part in batch))

    def map(self, task: Callable[[Chunk], T], only: slice = _ALL) -> Iterator[T]:
        """`task` of each part's surveyed columns, in order."""
        offsets = np.cumsum([0, *self.sizes]).tolist()
        stored = [name for name in self.columns if name not in self.extras]
        tasks = []
        for offset, size in zip(offsets, self.sizes, strict=False):
            extras = {name: values[offset : offset + size] for name, values in self.extras.items()}
            chunk = Chunk(extras, self.columns, offset, size, self.options.na)
            tasks.append(partial(_read, task, chunk, stored or self.names[:1]))
        return self._run(tasks, only)

    def surveyed(self, names: Sequence[str]) -> "Source":
        """This source, with the types of the named columns settled over all its parts."""
        surveys, sizes, notes = self._surveys(names or self.names[:1])
        for name, values in self.extras.items():
            if len(values) != sum(sizes):
                raise InferregError(
                    f"{name} has {len(values):,} values, but the data has {sum(sizes):,} rows."
                )
            surveys[name] = survey_part(raw_column(values), 0, ())

        @cache
        def evidence() -> frozenset[str]:
            complete = surveys.keys() >= set(self.names)
            every = surveys if complete else self._surveys(self.names)[0]
            return frozenset(form for survey in every.values() for form in only_forms(survey))

        context = Context(self.options, self.sep, self.typed, evidence)
        columns = {name: settle(name, survey, context) for name, survey in surveys.items()}
        return replace(self, sizes=tuple(sizes), columns=columns, notes=notes)

    def _surveys(self, names: Sequence[str]) -> tuple[dict[str, Survey], list[int], Any]:
        merged: dict[str, Survey] = {}
        sizes: list[int] = []
        notes = dict.fromkeys(self.notes)
        task = partial(_survey, names, self.options.na)
        for size, surveys, noted in self._run([task] * len(self.parts)):
            for name, survey in surveys.items():
                merged[name] = merged[name] + _moved(survey, sum(sizes)) if sizes else survey
            sizes.append(size)
            notes |= dict.fromkeys(noted)
        return merged, sizes, tuple(notes)


@dataclass(eq=False)
class _Task:
    """Hides a task's arguments from Dask, which would otherwise search and hash them."""

    run: Callable[[Part], Any]

    def __call__(self, part: Part) -> Any:
        return self.run(part)


def _read(task: Callable[[Chunk], T], chunk: Chunk, names: Sequence[str], part: Part) -> T:
    return task(replace(chunk, cells={**part(names), **chunk.cells}, _numbers={}))


def _survey(names: Sequence[str], na: tuple[str, ...], part: Part) -> tuple[int, Any, Any]:
    cells = part(names)
    surveys = {name: survey_part(raw_column(cells[name], na), 0, na) for name in names}
    return len(cells[names[0]]), surveys, getattr(cells, "notes", ())


def _moved(survey: Survey, rows: int) -> Survey:
    """The survey with its row numbers counted from the top of the table."""

    def moved(record: Any, *names: str) -> Any:
        cells = {name: getattr(record, name) for name in names if getattr(record, name)}
        changes = {name: (row + rows, text) for name, (row, text) in cells.items()}
        return replace(record, **changes) if changes else record

    tallies: dict[str, Tally] = {
        form: moved(tally, "stray", "infinite") for form, tally in survey.tallies.items()
    }
    return moved(replace(survey, tallies=tallies), "two_ways", "dressed")


def _loose(name: str) -> str:
    return name.strip().casefold()


class Names:
    """Finds the column that a user means: exactly, or else without regard to case or spaces."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all = tuple(names)
        self._near: dict[str, list[str]] = {}
        for name in names:
            self._near.setdefault(_loose(name), []).append(name)

    def get(self, name: str) -> str | None:
        near = self._near.get(_loose(name), [])
        if name.strip() in near:
            return name.strip()
        if len(near) > 1:
            raise InferregError(f"'{name}' could be column {quoted(near)}. Spell it exactly.")
        return near[0] if near else None

    def find(self, name: str, hint: str = "") -> str:
        if (found := self.get(name)) is not None:
            return found
        advice = suggestion(name, self.all) or f" The columns are {quoted(self.all, 10)}."
        raise InferregError(f"There is no column '{name}'.{advice}{hint}")


def checked_names(names: Sequence[Any], where: str) -> tuple[str, ...]:
    trimmed = tuple(str(name).strip() for name in names)
    repeated = pd.Index(trimmed)[pd.Index(trimmed).duplicated()].unique()
    if len(repeated):
        raise InferregError(f"{where} has duplicate column names: {quoted(repeated)}. Rename them.")
    if not trimmed:
        raise InferregError(f"{where} has no columns.")
    return trimmed
