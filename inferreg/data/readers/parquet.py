"""Parquet files: held when small, and otherwise read in parts of a bounded size."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from inferreg.data.readers.snapshot import Snapshot, decoding
from inferreg.data.sources.names import checked_names
from inferreg.data.sources.parts import Part, Stored
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import arrow_descriptions, data_names, table_source
from inferreg.notes import Note
from inferreg.options.declared import ReadOptions

PART_VALUES = 1 << 20
_LAG = 8  # how many parts one thread may fall behind another


def _reader(file: Snapshot) -> Any:
    file.check()
    # In nanoseconds, a date such as 9999-12-31 would wrap round.
    return pyarrow.parquet.ParquetFile(
        file.path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


class _Cursor:
    """A place in a large row group, which can only be decoded from its start.

    The group's parts share it. They are asked for nearly in order, so a pass decodes it once.
    """

    def __init__(self, file: Snapshot, group: int, step: int, count: int) -> None:
        self.file, self.group, self.step, self.count = file, group, step, count
        self._lock = threading.Lock()
        self._columns: Sequence[str] = ()
        self._batches: Iterator[Any] = iter(())
        self._next = count
        self._passed: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, (self.file, self.group, self.step, self.count)

    def batch(self, number: int, columns: Sequence[str]) -> Any:
        self.file.check()
        with self._lock:
            if columns != self._columns or (number < self._next and number not in self._passed):
                self._batches = _reader(self.file).iter_batches(
                    self.step, [self.group], columns, use_threads=False
                )
                self._columns, self._next, self._passed = columns, 0, {}
            at, self._next = self._next, self.count  # if interrupted, start again next time
            for position in range(at, number + 1):
                self._passed[position] = next(self._batches)
                self._passed.pop(position - _LAG, None)
            self._next = max(at, number + 1)
            if self._next == self.count:
                self._batches = iter(())
            return self._passed.pop(number)


@dataclass(frozen=True)
class _Part(Part):
    """Whole row groups; or with a cursor, one batch of a large group."""

    file: Snapshot
    stored: dict[str, str]  # our trimmed names, and the file's
    groups: Sequence[int] = ()
    batch: int = 0
    cursor: _Cursor | None = field(default=None, kw_only=True)

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        columns = [self.stored[name] for name in names]
        with decoding(f"'{self.file.path.name}'", "Parquet"):
            if self.cursor:
                table = self.cursor.batch(self.batch, columns)
            else:
                table = _reader(self.file).read_row_groups(self.groups, columns, use_threads=False)
        return {name: table[self.stored[name]] for name in names}, ()


def _parts(file: Snapshot, stored: dict[str, str], sizes: Sequence[int]) -> Iterator[_Part]:
    step = max(PART_VALUES // max(len(stored), 8), 1)
    groups, rows = list[int](), 0
    for group, size in enumerate(sizes):
        if groups and rows + size > step:
            yield _Part(file, stored, groups)
            groups, rows = [], 0
        if size > step:
            cursor = _Cursor(file, group, step, -(-size // step))
            yield from (_Part(file, stored, (), i, cursor=cursor) for i in range(cursor.count))
        else:
            groups.append(group)
            rows += size
    if groups:
        yield _Part(file, stored, groups)


def parquet_source(file: Snapshot, where: str, options: ReadOptions, held_values: int) -> Source:
    """The file's table, in memory if it has at most `held_values` cells."""
    with decoding(where, "Parquet"), _reader(file) as reader:
        schema: pa.Schema = reader.schema_arrow
        stored, meta = data_names(schema), reader.metadata
        names = checked_names(stored, where)
        if meta.num_rows * len(names) <= held_values:
            return table_source(reader.read(), options)
    sizes = [meta.row_group(group).num_rows for group in range(meta.num_row_groups)]
    parts = list(_parts(file, dict(zip(names, stored, strict=True)), sizes))
    described = arrow_descriptions(schema)
    return Source(names, parts, options, where, in_memory=False, described=described)
