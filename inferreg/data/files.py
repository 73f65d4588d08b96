"""Opening whatever the user names as data: a file, a folder, standard input or a table."""

import hashlib
import math
import os
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.data.columns import column_notes
from inferreg.data.delimited import Snapshot, as_utf8, text_parts
from inferreg.data.layout import Layout
from inferreg.data.options import ReadOptions, read_options
from inferreg.data.source import Cells, Chunk, Source, checked_names
from inferreg.data.spreadsheet import read_sheet
from inferreg.data.tables import from_columns, table_source
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.notes import Note, caution, info, warn

LARGE_BYTES = 32 << 20  # larger data is read again on each pass, not held
_PARQUET_PART_VALUES = 1 << 22
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_IN_FOLDERS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *_PARQUET)


def open_source(data: Any, options: ReadOptions) -> Source:
    if hasattr(data, "read") and not hasattr(data, "columns"):
        raise InferregError("Pass the file's path, or a DataFrame, rather than an open file.")
    if not isinstance(data, str | os.PathLike):
        return table_source(data, options)
    if str(data) == "-":
        return _stream_source(sys.stdin.buffer, "standard input", options)
    path = Path(data).expanduser()
    try:
        if path.is_dir():
            return _folder_source(path, options)
        if path.is_file():
            return _file_source(path, options, hold=path.stat().st_size <= LARGE_BYTES)
        with path.open("rb") as stream:  # a pipe, or nothing at all
            return _stream_source(stream, path.name, options)
    except FileNotFoundError:
        near = os.listdir(path.parent) if path.parent.is_dir() else []
        raise InferregError(f"There is no file '{data}'.{suggestion(path.name, near)}") from None
    except OSError as error:
        raise InferregError(f"'{data}' cannot be read: {error.strerror or error}.") from None


def _digest(files: Sequence[Snapshot]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open() as stream:
            hashlib.file_digest(stream, lambda: digest)  # type: ignore[arg-type]
    return digest.hexdigest()


def _stream_source(stream: IO[bytes], label: str, options: ReadOptions) -> Source:
    copy = as_utf8(stream, label, options, zipped=False)
    source = _text_source(copy, label, options, hold=copy.path.stat().st_size <= LARGE_BYTES)
    return replace(source, label=label, digest=partial(_digest, [copy]))


def _file_source(path: Path, options: ReadOptions, hold: bool) -> Source:
    file, where, suffix = Snapshot(path), f"'{path.name}'", path.suffix.lower()
    if suffix in _WORKBOOKS:
        table, layout, notes = read_sheet(path, where, options)
        source = _held_text(table, layout, notes, options)
    elif suffix in _PARQUET:
        source = _decoded(lambda: _parquet_source(file, where, options, hold), where, "Parquet")
    elif suffix in (".feather", ".arrow", ".ipc"):
        reader = partial(pa.ipc.open_file, pa.py_buffer(path.read_bytes()))
        source = table_source(_decoded(lambda: reader().read_all(), where, "Feather"), options)
    elif suffix == ".dta":
        source = table_source(_decoded(lambda: pd.read_stata(path), where, "Stata"), options)
    elif suffix == ".gz" or options.encoding not in (None, "utf-8", "utf-8-sig"):
        with file.open() as stream:
            copy = as_utf8(stream, where, options, zipped=suffix == ".gz")
        source = _text_source(
            copy, where, options, hold and copy.path.stat().st_size <= LARGE_BYTES
        )
    else:
        source = _text_source(file, where, options, hold)
    return replace(source, label=path.name, index=None, digest=partial(_digest, [file]))


def _decoded(read: Callable[[], Any], where: str, kind: str) -> Any:
    try:
        return read()
    except InferregError:
        raise
    except (ValueError, OSError, struct.error, pa.ArrowException) as error:
        raise InferregError(f"{where} cannot be read as a {kind} file: {error}") from None


def _text_source(file: Snapshot, where: str, options: ReadOptions, hold: bool) -> Source:
    parts = text_parts(file, where, options)
    layout, sep = parts[0].layout, parts[0].sep
    if hold:
        tables, notes = zip(*(part.read() for part in parts), strict=True)
        source = _held_text(pa.concat_tables(tables), layout, sum(notes, []), options)
        return replace(source, sep=sep)
    return Source(
        layout.names, parts, options, where, layout.notes, sep=sep, typed=False, in_memory=False
    )


def _held_text(table: pa.Table, layout: Layout, notes: list[Note], options: ReadOptions) -> Source:
    """A table of text in memory, less the unnamed, empty columns that margins leave."""
    columns = dict(zip(layout.names, table.columns, strict=True))
    for name in layout.unnamed:
        if not pc.any(pc.not_equal(pc.utf8_trim_whitespace(columns[name]), "")).as_py():
            del columns[name]
    source = from_columns(columns, options, "")
    return replace(source, notes=(*layout.notes, *notes), typed=False)


@dataclass(frozen=True)
class _ParquetPart:
    file: Snapshot
    group: int
    rows: range  # within the group
    stored: dict[str, str]  # our trimmed names, and the file's

    def __call__(self, names: Sequence[str]) -> Cells:
        table = _decoded(lambda: self._read(names), f"'{self.file.path.name}'", "Parquet")
        return {name: table[self.stored[name]] for name in names}

    def _read(self, names: Sequence[str]) -> pa.Table:
        import pyarrow.parquet

        with self.file.open() as stream:
            reader = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            wanted = [self.stored[name] for name in names]
            batches = reader.iter_batches(self.rows.step, [self.group], wanted, use_threads=False)
            # A row group cannot be entered in the middle, so a large one is decoded up to here.
            for _ in range(self.rows.start // self.rows.step):
                next(batches)
            return pa.Table.from_batches([next(batches)])


def _parquet_source(file: Snapshot, where: str, options: ReadOptions, hold: bool) -> Source:
    import pyarrow.parquet

    reader = pyarrow.parquet.ParquetFile(file.path)
    stored = [name for name in reader.schema_arrow.names if not name.startswith("__index_level_")]
    names, meta = checked_names(stored, where), reader.metadata
    if not meta.num_rows or (hold and 8 * meta.num_rows * len(names) <= 2 * LARGE_BYTES):
        return table_source(reader.read(stored), options)
    parts = []
    for group in range(meta.num_row_groups):
        size = meta.row_group(group).num_rows
        step = math.ceil(size / math.ceil(size * len(names) / _PARQUET_PART_VALUES)) if size else 1
        parts += [
            _ParquetPart(file, group, range(at, size, step), dict(zip(names, stored, strict=True)))
            for at in range(0, size, step)
        ]
    return Source(names, parts, options, where, in_memory=False)


def _folder_source(folder: Path, options: ReadOptions) -> Source:
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and path.name.lower().endswith(_IN_FOLDERS) and path.name[0] not in "._"
    )
    if not paths:
        raise InferregError(f"The folder '{folder}' holds no CSV, TSV or Parquet files.")
    hold = sum(path.stat().st_size for path in paths) <= LARGE_BYTES
    sources = [_file_source(path, options, hold) for path in paths]
    first = sources[0]
    for source in sources:
        if differing := sorted(set(source.names) ^ set(first.names)):
            raise InferregError(
                f"'{first.label}' and '{source.label}' do not have the same columns: only one of "
                f"them has {quoted(differing)}."
            )
    note = info("folder", f"The data is {quoted((path.name for path in paths), 4)}, in that order.")
    return replace(
        first,
        parts=[part for source in sources for part in source.parts],
        label=folder.resolve().name,
        notes=(note, *dict.fromkeys(note for source in sources for note in source.notes)),
        in_memory=all(source.in_memory for source in sources),
        digest=partial(_digest, [Snapshot(path) for path in paths]),
    )


def without_totals(source: Source) -> Source:
    """Leave out a last row that is the sum of those above it, whatever it is called."""
    tallies = [
        column.tally
        for name, column in source.columns.items()
        if column.kind == "number"
        and math.isfinite(column.tally.last)
        and name not in source.extras
    ]
    # The total of n positive values is half the column's sum, and its largest value by far.
    sums = [t for t in tallies if t.count > 5 and math.isclose(2 * t.last, t.total, rel_tol=1e-4)]
    largest = [t for t in sums if t.last == t.high and t.low >= 0 and t.last > 1]
    if len(sums) < 2 or 2 * len(sums) <= len(tallies) or not largest or source.options.every_row:
        return source
    final = max(i for i, size in enumerate(source.sizes) if size)
    sizes = tuple(size - (i == final) for i, size in enumerate(source.sizes))
    note = caution("totals_row", "The last row is the sum of the rows above it, and is left out.")
    return replace(source, sizes=sizes, notes=(*source.notes, note))


def _frame(chunk: Chunk) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, column in chunk.columns.items():
        if column.kind == "text" or column.fault:
            labels = chunk.labels(name)
            text = pd.array(np.array([*labels.names, None], dtype=object)[labels.codes], "str")
            levels = list(dict.fromkeys(column.order))
            columns[name] = pd.Categorical(text, levels) if levels else text
            continue
        values = chunk.numbers(name)
        if column.kind == "date":
            columns[name] = pd.to_datetime(np.round(values * 86_400e3), unit="ms")
        elif column.kind == "boolean":
            columns[name] = pd.array(values, "Float64").astype("boolean")
        else:
            columns[name] = values
    return pd.DataFrame(columns)


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    na: str | Sequence[str] | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Read a data file as the fitting functions do.

    Parameters
    ----------
    path
        A CSV, TSV (either may be gzipped), Excel, Parquet, Feather or Stata file; a folder of
        CSV or Parquet files; or "-" for standard input.
    sep, decimal, date_order
        The field separator, the decimal mark, and "dmy" or "mdy". Found from the data by default.
    encoding
        The text encoding, if it is not UTF-8.
    header_row, sheet
        The row that holds the column names, counted from 1, and a sheet's name or number.
    na
        Further text that means a missing value.

    Returns
    -------
    DataFrame
        Its ``attrs["notes"]`` lists what the reader decided. A column that cannot be read as
        numbers or dates stays text, with a warning, and is refused if a model uses it.

    Examples
    --------
    >>> from inferreg import datasets
    >>> read_table(datasets._path("penguins"))["body_mass_g"].count().item()
    342
    """
    given = {"sep": sep, "decimal": decimal, "encoding": encoding, "header_row": header_row}
    options = read_options(given | {"sheet": sheet, "na": na, "date_order": date_order})
    source = open_source(path, options)
    source = without_totals(source.surveyed(source.names))
    frame = pd.concat(source.map(_frame), ignore_index=True)
    columns = list(source.columns.values())
    for column in columns:
        values = frame[column.name]
        if column.fault or values.hasnans:
            continue
        if column.kind == "boolean":
            frame[column.name] = values.astype(bool)
        elif column.kind == "number" and (values % 1 == 0).all() and values.abs().max() < 2**53:
            frame[column.name] = values.astype(np.int64)
    faults = [caution("unreadable_column", column.fault) for column in columns if column.fault]
    frame.attrs["notes"] = [str(note) for note in (*source.notes, *column_notes(columns), *faults)]
    warn([*source.notes, *column_notes(columns), *faults])
    return frame
