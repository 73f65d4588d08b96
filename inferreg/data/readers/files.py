"""Reading whatever the user names as data: a file, a folder, standard input or a table."""

import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column, column_notes
from inferreg.data.cells.zones import UTC, is_local, moments_of
from inferreg.data.readers.delimited import as_utf8, text_parts
from inferreg.data.readers.layout import held_text
from inferreg.data.readers.snapshot import Snapshot, decoding, digest
from inferreg.data.readers.spreadsheet import ColumnCheck, sheet_source
from inferreg.data.readers.statistical import PACKAGES, statistical_source
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import dask_source, table_source
from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, addressing, remark, suggestion, warn
from inferreg.options.declared import ReadOptions, read_options
from inferreg.options.public import public

LARGE_BYTES = 32 << 20  # larger data is read again on each pass, not held
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_UNREAD = (
    ".zip", ".bz2", ".xz", ".zst", ".7z", ".json", ".jsonl", ".rds", ".rda", ".rdata", ".mat",
    ".npy", ".npz", ".pkl", ".h5", ".db", ".sqlite", ".numbers", ".pdf",
)  # fmt: skip
_READ = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")
_EXPORT = "Export the table to Parquet with a tool that reads its log, or pass it as a DataFrame."


def open_source(data: Any, options: ReadOptions, needs: ColumnCheck | None = None) -> Source:
    """Of a workbook's sheets, it prefers one that has what the caller `needs`."""
    if hasattr(data, "read") and not hasattr(data, "columns"):
        raise InferregError("Pass the file's path, or a DataFrame, rather than an open file.")
    if type(data).__module__.startswith("dask") and hasattr(data, "columns") and data.ndim == 2:
        return dask_source(data, options)
    if not isinstance(data, str | os.PathLike):
        return table_source(data, options)
    if str(data) == "-":
        return _stream_source(sys.stdin.buffer, "standard input", options)
    if not str(data) or "\0" in str(data) or "\n" in str(data):
        raise InferregError(f"{str(data)[:40]!r} is not the path of a file.")
    path = Path(os.path.expanduser(data))
    try:
        if path.is_dir():
            return _folder_source(path, options)
        if path.is_file():
            return _file_source(path, options, path.stat().st_size <= LARGE_BYTES, needs)
        with path.open("rb") as stream:  # a pipe, or nothing at all
            return _stream_source(stream, path.name, options)
    except FileNotFoundError:
        near = os.listdir(path.parent) if path.parent.is_dir() else []
        raise InferregError(f"There is no file '{data}'.{suggestion(path.name, near)}") from None
    except OSError as error:
        raise InferregError(f"'{data}' cannot be read: {error.strerror or error}.") from None


def _stream_source(stream: IO[bytes], label: str, options: ReadOptions) -> Source:
    copy = as_utf8(stream, label, options, zipped=False)
    source = _text_source(copy, label, options, may_hold=True)
    return replace(source, label=label, digest=partial(digest, [copy]))


def _file_source(path: Path, options: ReadOptions, hold: bool, needs: ColumnCheck | None) -> Source:
    file, where, suffix = Snapshot(path), f"'{path.name}'", path.suffix.lower()
    if suffix in _UNREAD:
        raise InferregError(
            f"{where} is a {suffix} file, which inferreg does not read. Unpack it or save it as "
            "CSV (gzipped or not), Excel, Parquet or Feather; in Python, pass a DataFrame."
        )
    if suffix in _WORKBOOKS:
        source = sheet_source(path, where, options, needs)
    elif suffix in _PARQUET:
        from inferreg.data.readers.parquet import parquet_source  # which is slow to import

        source = parquet_source(file, where, options, LARGE_BYTES // 4 if hold else 0)
    elif suffix in (".feather", ".arrow", ".arrows", ".ipc"):
        source = table_source(_arrow_table(path, where), options)
    elif suffix in PACKAGES:
        source = statistical_source(path, where, options)
    elif suffix == ".gz" or options.encoding not in (None, "utf-8", "utf-8-sig"):
        with file.open() as stream:
            copy = as_utf8(stream, where, options, zipped=suffix == ".gz")
        source = _text_source(copy, where, options, hold)
    else:
        source = _text_source(file, where, options, hold)
    return replace(source, label=path.name, index=None, digest=partial(digest, [file]))


def _arrow_table(path: Path, where: str) -> pa.Table:
    from pyarrow import feather

    with decoding(where, "Feather"):
        content = path.read_bytes()
        if content.startswith(b"FEA1"):  # version 1, which is not Arrow's own format
            table = feather.read_table(pa.BufferReader(content))
        else:
            reader = pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream
            table = reader(pa.py_buffer(content)).read_all()
        table.validate(full=True)
    return table


def _text_source(file: Snapshot, where: str, options: ReadOptions, may_hold: bool) -> Source:
    layout, parts = text_parts(file, where, options)
    sep = parts[0].sep
    if may_hold and file.path.stat().st_size <= LARGE_BYTES:
        whole = replace(parts[0], stop=parts[-1].stop, last=True)
        table, notes = whole.read()
        locate = partial(whole.places, size=table.num_rows)
        return replace(held_text(table, layout, notes, options, locate), sep=sep)
    source = Source(layout.names, parts, options, where, layout.notes, sep=sep, typed=False)
    return replace(source, in_memory=False, other_names=layout.other_names)


def _folder_source(folder: Path, options: ReadOptions) -> Source:
    paths, notes = data_files(folder)
    hold = sum(path.stat().st_size for path in paths) <= LARGE_BYTES
    sources = [_file_source(path, options, hold, None) for path in paths]
    first = sources[0]
    for source in sources:
        if differing := sorted(set(source.names) ^ set(first.names)):
            cause = f"'{first.label}' and '{source.label}' do not have the same columns"
            raise InferregError(f"{cause}: only one of them has {quoted(differing)}.")
    names = [path.relative_to(folder).as_posix() for path in paths]
    notes.append(remark("folder", f"The data is {quoted(names, 4)}, in that order."))
    inner = (name for path in paths for name in path.relative_to(folder).parts[:-1])
    if keys := sorted({name.partition("=")[0] for name in inner if "=" in name} - {*first.names}):
        message = (
            f"{quoted(keys)} is only in the names of subfolders, so it is not a column. To use "
            "it, pass dask.dataframe.read_parquet(folder) as the data."
        )
        notes.append(remark("partition_columns", message))
    parts = [replace(p, file_name=n) for n, s in zip(names, sources, strict=True) for p in s.parts]
    notes += dict.fromkeys(note for source in sources for note in source.notes)
    typed, in_memory = all(s.typed for s in sources), all(s.in_memory for s in sources)
    whole = replace(first, parts=parts, notes=tuple(notes), typed=typed, in_memory=in_memory)
    files = [Snapshot(path) for path in paths]
    return replace(whole, label=folder.resolve().name, digest=partial(digest, files))


def without_totals(source: Source) -> Source:
    """Leave out a last row that is the sum of those above it, whatever it is called."""
    stored = (column for name, column in source.columns.items() if name not in source.extras)
    tallies = [c.tally for c in stored if c.kind == "number" and math.isfinite(c.tally.last)]
    # The total of n positive values is half the column's sum, and its largest value by far.
    sums = [t for t in tallies if t.count > 5 and math.isclose(2 * t.last, t.total, rel_tol=1e-4)]
    largest = [t for t in sums if t.last == t.high and t.low >= 0 and t.last > 1]
    if len(sums) < 2 or 2 * len(sums) <= len(tallies) or not largest or source.options.every_row:
        return source
    final = max(i for i, size in enumerate(source.sizes) if size)
    sizes = tuple(size - (i == final) for i, size in enumerate(source.sizes))
    note = remark("totals_row", "The last row is the sum of the rows above it, and is left out.")
    extras = {name: values[:-1] for name, values in source.extras.items()}
    shorter = replace(source, sizes=sizes, notes=(*source.notes, note), extras=extras)
    return shorter.surveyed([name for name in source.columns if name not in extras])


def _numbered(path: Path) -> list[Any]:
    """A key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def data_files(folder: Path) -> tuple[list[Path], list[Note]]:
    everything = sorted(sorted(folder.rglob("*")), key=_numbered)
    files = (path for path in everything if path.is_file() and path.name.lower().endswith(_READ))
    paths = [p for p in files if not any(name[0] in "._" for name in p.relative_to(folder).parts)]
    if not paths:
        raise InferregError(f"The folder '{folder}' holds no CSV, TSV or Parquet files.")
    logs = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", ".metadata.json": "an Iceberg"}
    kinds = (kind for path in everything for end, kind in logs.items() if path.name.endswith(end))
    if (kind := next(kinds, None)) is None:
        return paths, []
    what = f"The folder '{folder.resolve().name}' is {kind} table"
    for entry in (path for path in everything if path.match("_delta_log/*.json")):
        if re.search(rb'"remove"\s*:', entry.read_bytes()):
            raise InferregError(f"{what}, and still holds rows that were removed. {_EXPORT}")
    message = f"{what}. All its files are read, with any rows that its log has removed. {_EXPORT}"
    return paths, [remark("table_with_a_log", message)]


def _as_written(column: Column) -> bool:
    """Text; and whole numbers so long that float64 would run them together."""
    long = column.kind == "number" and column.tally.inexact and column.digits
    return column.kind == "text" or bool(column.fault) or long


def _for_pandas(column: Column, values: Array) -> Any:
    if _as_written(column):
        levels = list(dict.fromkeys(filter(None, column.order)))
        return pd.Categorical(values, levels) if levels else pd.Series(values).infer_objects()
    if column.kind == "date":
        moments, zoned = moments_of(values), is_local(column.zone) and not column.from_text
        return moments.tz_localize(UTC).tz_convert(column.zone) if zoned else moments
    if column.seconds and column.from_text:
        return pd.to_timedelta(values * column.seconds, unit="s")
    if column.single:
        return values.astype(np.float32)
    if column.kind == "boolean":
        gaps = np.isnan(values)
        return pd.arrays.BooleanArray(values == 1, gaps) if gaps.any() else values == 1
    whole = column.kind == "number" and not column.tally.inexact and np.all(values % 1 == 0)
    return values.astype(np.int64) if whole else values


@public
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
    first_year: int | None = None,
    time_format: str | None = None,
) -> pd.DataFrame:
    """Read a data file as the fitting functions do.

    Parameters
    ----------
    path
        A CSV, TSV (either may be gzipped), Excel, Parquet, Feather, Stata, SPSS or SAS file; a
        folder of CSV or Parquet files; or "-" for standard input.

    Returns
    -------
    DataFrame
        Its ``attrs["notes"]`` lists what the reader decided, and ``attrs["labels"]`` has any
        variable labels. A column that cannot be read as numbers or dates stays text, with a
        warning, and is refused if a model uses it.

    Examples
    --------
    >>> from importlib.resources import files
    >>> read_table(files("inferreg.datasets") / "penguins.csv")["body_mass_g"].count().item()
    342
    """
    given = {"sep": sep, "decimal": decimal, "encoding": encoding, "header_row": header_row}
    dates = {"date_order": date_order, "first_year": first_year, "time_format": time_format}
    options = read_options({**given, "sheet": sheet, "na": na, **dates})
    with addressing("read_table"):
        source = open_source(path, options)
        source = without_totals(source.surveyed(source.names))
        columns = list(source.columns.values())
        as_labels = {column.name: _as_written(column) for column in columns}
        parts = list(source.map(lambda c: {n: c.values(n, a) for n, a in as_labels.items()}))
        notes = [*source.notes, *column_notes(columns)]
    joined = ((column, np.concatenate([p.pop(column.name) for p in parts])) for column in columns)
    frame = pd.DataFrame({column.name: _for_pandas(column, values) for column, values in joined})
    notes += [remark("unreadable_column", column.fault) for column in columns if column.fault]
    frame = frame.astype({c.name: "category" for c in columns if c.described.categorical})
    frame.attrs["notes"] = list(map(str, notes))
    frame.attrs["labels"] = {c.name: c.described.title for c in columns if c.described.title}
    warn(notes)
    return frame
