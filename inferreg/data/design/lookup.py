"""Single rows as the user has them: where each is in the file, and what its cells say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Described
from inferreg.data.cells.raw import label_of, raw_column
from inferreg.data.design.screening import Screen
from inferreg.data.sources.parts import Part, Wanted
from inferreg.data.sources.source import Chunk, Source, date_label
from inferreg.results.rows import INDEX

_MOST_PARTS = 20  # of a large file, that are read again to list the rows left out
_LONGEST = 80  # characters of a cell

Loss = tuple[int, str, list[str]]  # a row's position, the cause, and the columns at fault


def number_text(value: Any) -> str:
    text = label_of(value)
    return f"{value:.10g}" if "." in text and len(text) > 12 else text


def _cell_text(cell: Any, described: Described) -> str:
    """`cell` is a column of one row."""
    raw = raw_column(cell)
    if not isinstance(raw.values, np.ndarray):
        text = raw.values[0].as_py() or ""
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
    if np.isnan(value := raw.values[0]):
        return ""
    if raw.kind == "date":
        return date_label(value, raw.zone)
    if raw.duration:
        return str(pd.Timedelta(days=value).round("ms"))
    if raw.kind == "boolean":
        return str(bool(value))
    return described.value_names.get(value) or number_text(value)


def _cells(columns: dict[str, Described], rows: list[int], part: Part) -> list[dict[str, str]]:
    stored = part.load(Wanted(list(columns)))[0]
    return [
        {name: _cell_text(stored[name][row : row + 1], about) for name, about in columns.items()}
        for row in rows
    ]


def _losses(screen: Screen, most: int, chunk: Chunk) -> list[Loss]:
    lost, found = np.flatnonzero(~screen.keep(chunk))[:most], dict[int, Loss]()
    for cause, failures in screen.failures(chunk):
        for name, failed in failures:
            for row in lost[failed[lost]].tolist():
                _, first_cause, columns = found.setdefault(row, (chunk.offset + row, cause, []))
                columns += [name] if cause == first_cause else []
    return [found[row] for row in lost.tolist()]


@dataclass(frozen=True)
class Lookup:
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

    def places(self, rows: Array) -> list[str]:
        if self.source.index is not None:
            labels = self.source.index[rows].to_frame().astype(str).to_numpy()
            return [INDEX + ", ".join(map(str, parts)) for parts in labels]
        parts, sizes = self.source.parts, self.source.sizes
        return [place for i, own in self._by_part(rows) for place in parts[i].places(own, sizes[i])]

    def cells(self, names: Sequence[str], rows: Array) -> list[dict[str, str]]:
        columns = {name: self.source.described.get(name, Described()) for name in names}
        parts = self.source.parts
        tasks = [(partial(_cells, columns, own), parts[i]) for i, own in self._by_part(rows)]
        return [row for found in self.source.run(tasks) for row in found]

    def left_out(self, most: int) -> list[Loss]:
        """The first of the rows that are not used."""
        lost = np.subtract(self.source.sizes, self.kept)
        parts = np.flatnonzero((lost > 0) & (np.cumsum(lost) - lost < most))[:_MOST_PARTS]
        if not len(parts):
            return []
        found = self.source.map(partial(_losses, self.screen, most), only=parts.tolist())
        return [loss for own in found for loss in own][:most]
