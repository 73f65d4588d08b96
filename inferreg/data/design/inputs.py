"""The model's input columns before encoding, in a form that its factors can be evaluated on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.raw import label_of
from inferreg.data.design.screening import Screen
from inferreg.data.formula.encoding import MISSING_LEVEL, Encoding, Factor, Input
from inferreg.data.sources.source import Chunk, Labels, Source, date_label


def input_of(column: Column, known: tuple[float, float] | None = None) -> Input:
    """`known` is the range of the rows used, where that is not the whole column's."""
    if column.marks:
        return Input(column.name, column.kind, 0, 1, marks=column.marks)
    if column.kind == "text" or column.fault or column.spelled or column.value_names:
        codes, names = tuple(map(float, column.value_names)), tuple(column.value_names.values())
        return Input(column.name, "text", codes=codes, names=names)
    low, high = known or (column.tally.low, column.tally.high)
    return Input(column.name, column.kind, low, high, column.zone, column.seconds)


def as_used(item: Input, column: Column, factors: Sequence[Factor]) -> Input:
    """With its one fill, if it has one. `factors` are those that use the column."""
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
    if item.kind == "text":
        return str(value)
    if item.kind == "date":
        return date_label(value, item.zone)
    return str(bool(value)) if item.kind == "boolean" else label_of(value)


@dataclass(frozen=True)
class InputRows:
    """Text is held as labels, and everything else as numbers. No value is missing."""

    items: Mapping[str, Input]
    values: Mapping[str, Array]
    size: int

    def numbers(self, name: str) -> Array:
        return np.asarray(self.values[name], np.float64)

    def decimals(self, name: str) -> Array:
        return self.numbers(name)

    def labels(self, name: str) -> Labels:
        return Labels.of(self.values[name], partial(level_name, self.items[name]))

    def take(self, rows: Array) -> "InputRows":
        return InputRows(self.items, {n: v[rows] for n, v in self.values.items()}, len(rows))

    def with_all(self, fixed: Mapping[str, Any]) -> "InputRows":
        """The same rows, with each of these columns set to one value."""
        filled = {name: np.repeat(np.array([value]), self.size) for name, value in fixed.items()}
        return replace(self, values={**self.values, **filled})


def _values(items: Sequence[Input], rows: Array, chunk: Chunk) -> dict[str, Array]:
    return {
        i.name: (chunk.labels(i.name).text() if i.kind == "text" else chunk.decimals(i.name))[rows]
        for i in items
    }


def _frame_at(encoding: Encoding, rows: Array, chunk: Chunk) -> pd.DataFrame:
    local = rows[(rows >= chunk.offset) & (rows < chunk.offset + chunk.size)] - chunk.offset
    return pd.DataFrame(_values(encoding.inputs, local, chunk), index=local + chunk.offset)


def input_rows(source: Source, encoding: Encoding, rows: Array) -> pd.DataFrame:
    """At the given positions in the source."""
    parts = np.unique(np.searchsorted(np.cumsum(source.sizes), rows, side="right")).tolist()
    return pd.concat(source.map(partial(_frame_at, encoding, rows), only=parts or [0]))


def _on_part(
    screen: Screen, items: Sequence[Input], task: Callable[[InputRows], Any], chunk: Chunk
) -> list[Any]:
    kept = np.flatnonzero(screen.keep(chunk))
    rows = InputRows({item.name: item for item in items}, _values(items, kept, chunk), len(kept))
    return [task(rows)] if len(kept) else []


def map_inputs(
    source: Source, screen: Screen, items: Sequence[Input], task: Callable[[InputRows], Any]
) -> Iterator[Any]:
    """A task on these inputs, over each part's usable rows."""
    for results in source.map(partial(_on_part, screen, items, task)):
        yield from results
