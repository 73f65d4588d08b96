"""Tables that Python already holds: pandas, Polars, Arrow, Dask, dictionaries and records."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.arrays import Array
from inferreg.data.cells.columns import ColumnMetadata
from inferreg.data.sources.names import checked_names
from inferreg.data.sources.parts import Part, Stored
from inferreg.data.sources.source import Source
from inferreg.notes import InferregError, Note, remark
from inferreg.options.declared import ReadOptions
from inferreg.options.public import call_returned

Locate = Callable[[Sequence[int]], list[str]]  # see `Part.places`
_PART_VALUES = 1 << 23  # parts of a table in memory are views, so they can be large


def _shared_memory(column: Any) -> Iterator[Any]:
    """The bytes of a column of numbers, which may be those of an array that the user still has."""
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        column = pa.array(column)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        is_fixed = pa.types.is_primitive(column.type) and not pa.types.is_null(column.type)
        width = column.type.bit_width // 8 if is_fixed else 0
        for chunk in getattr(column, "chunks", [column]) if width else ():
            start, size = chunk.offset * width, len(chunk) * width
            yield chunk.buffers()[1].slice(start, size) if size else b""
    elif _holds_numbers(column):
        yield np.ascontiguousarray(column)


def _holds_numbers(column: Any) -> bool:
    is_numpy = isinstance(column, np.ndarray | pd.arrays.NumpyExtensionArray)
    return is_numpy and column.dtype.kind in "fiub"


@dataclass(frozen=True)
class TablePart(Part):
    columns: Stored
    rows: slice
    owner: pd.DataFrame | None = None  # keeps a pandas table's copy-on-write protection alive
    locate: Locate | None = None  # by positions in the whole table
    returned: Event | None = None  # no column is checked twice before that
    _checksums: dict[str, list[int]] = field(default_factory=dict)  # when first loaded

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        cells = {name: self.columns[name][self.rows] for name in names}
        may_have_changed = self.returned is None or self.returned.is_set()
        for name in (name for name in cells if may_have_changed or name not in self._checksums):
            found = list(map(zlib.crc32, _shared_memory(cells[name])))
            if self._checksums.setdefault(name, found) != found:
                raise InferregError(
                    f"Column '{name}' has changed since the fit was made, through an array that "
                    "shares its memory. Fit the model again."
                )
        return cells, ()

    def only(self, names: Sequence[str]) -> "TablePart":
        # A copy starts its checksums afresh, so this is the last check.
        self.load(names)
        columns = {name: self.columns[name] for name in names}
        return TablePart(columns, self.rows, None, self.locate, file_name=self.file_name)

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        if self.locate is None:
            return super().places(rows, size)
        return self.locate([self.rows.start + row for row in rows])


def from_columns(
    cells: Stored, read: ReadOptions, label: str, owner: pd.DataFrame | None, locate: Locate | None
) -> Source:
    n_rows = len(next(iter(cells.values())))
    step = min(max(_PART_VALUES // len(cells), 1000), 1 << 17)
    starts, returned = range(0, n_rows or 1, step), call_returned.get()
    parts = [TablePart(cells, slice(at, at + step), owner, locate, returned) for at in starts]
    return Source(tuple(cells), parts, read, label)


def frame_columns(frame: pd.DataFrame, names: Sequence[str]) -> Stored:
    if set(frame.dtypes) == {np.dtype(float)} and len(frame) < frame.shape[1]:
        return dict(zip(names, frame.to_numpy().T, strict=True))  # thousands of Series are slow
    return {name: _kept(series) for name, (_, series) in zip(names, frame.items(), strict=True)}


def _kept(series: pd.Series) -> Any:
    """Numbers are checked as they are read. Anything else is copied, or else cannot change."""
    if series.dtype == np.float64:
        return series.to_numpy()
    return series.array if _holds_numbers(series.array) else series.array.copy()


def table_source(data: Any, options: ReadOptions) -> Source:
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "lazy"):
        data = data.lazy().collect()
        too_wide = (name for name, kind in data.schema.items() if str(kind).endswith("Int128"))
        data = data.cast(dict.fromkeys(too_wide, str)).to_arrow()  # Arrow has no such type
    if isinstance(data, pa.Table | pa.RecordBatch):
        schema, stored = data.schema, set(data_names(data.schema))
        kept = (c for name, c in zip(schema.names, data.columns, strict=True) if name in stored)
        named = dict(zip(checked_names(data_names(schema), "The table"), kept, strict=True))
        source = from_columns(named, options, "an Arrow table", None, None)
        return replace(source, described=arrow_descriptions(schema))
    # A snapshot. Under copy-on-write, it is the user's later writes that make the copy.
    version = int(pd.__version__.partition(".")[0])
    copies_on_write = version > 2 or pd.options.mode.copy_on_write is True
    frame = _as_frame(data).copy(deep=not copies_on_write)
    columns = frame_columns(frame, checked_names(frame.columns, "The table"))
    return replace(from_columns(columns, options, "a DataFrame", frame, None), index=frame.index)


def data_names(schema: pa.Schema) -> list[str]:
    """The columns of an Arrow table, less those in which pandas or Dask kept an unnamed index."""
    return [n for n in schema.names if not n.startswith(("__index_level_", "__null_dask_index"))]


def arrow_descriptions(schema: pa.Schema) -> dict[str, ColumnMetadata]:
    """What the schema, and any record that pandas left in it, says of each column."""
    saved = schema.pandas_metadata or {}
    listed = saved.get("columns", ())
    categoricals = {c["field_name"] for c in listed if c["pandas_type"] == "categorical"}
    described = {}
    for column in schema:
        name, about = column.name.strip(), ColumnMetadata()
        if pa.types.is_dictionary(column.type):
            # Polars lists a Categorical's levels as it happened to meet them.
            if any(key.startswith(b"_PL_CATEGORICAL") for key in column.metadata or ()):
                about = ColumnMetadata(ordered=False)
            elif not (saved or column.type.ordered):
                message = f"The levels of '{name}' are in their stored order, and not sorted."
                about = ColumnMetadata(notes=(remark("level_order", message),))
        elif column.name in categoricals:
            message = f"Column '{name}' is categorical. Its levels are sorted: no order was stored."
            about = ColumnMetadata(categorical=True, notes=(remark("level_order", message),))
        if column.name in saved.get("index_columns", ()):
            about = replace(about, is_index=True)
        if about != ColumnMetadata():
            described[name] = about
    return described


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[data.name or 0])
    if isinstance(data, Mapping) and all(map(pd.api.types.is_scalar, data.values())):
        data = [data]
    records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if records or isinstance(data, Mapping) or getattr(getattr(data, "dtype", 0), "names", None):
        try:
            return pd.DataFrame(data)
        except (ValueError, TypeError) as error:
            raise InferregError(f"The data does not form a table: {error}.") from None
    raise InferregError(
        f"The data is a {type(data).__name__}, but must be a table with named columns or the path "
        "of a file. For arrays, pass X= and y=."
    )


class _DaskPart(Part):
    """After a shuffle or a merge, Dask may order a partition's rows differently each time.

    So each row's hash is kept where it was computed, and later passes restore that order.
    """

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        """Only without a `pending` task, which would give a `TablePart` in its place."""
        cause = "That needs the rows, and a pickled fit does not keep a Dask DataFrame."
        raise InferregError(f"{cause} Ask before pickling, or fit the model again.")

    def only(self, names: Sequence[str]) -> Part:
        return _DaskPart()  # a task holds whatever its partition was made from


def _row_hashes(positions: list[int], frame: pd.DataFrame) -> Array:
    used = frame.iloc[:, positions]
    used = used.astype(dict.fromkeys(used.columns[used.dtypes == "object"], str))  # such as lists
    return pd.util.hash_pandas_object(used, index=False).to_numpy()


def _fingerprint(hashes: Array) -> tuple[int, int]:
    return len(hashes), int(hashes @ np.arange(1, 2 * len(hashes), 2, dtype=np.uint64))


def _as_first_seen(
    names: Sequence[str], positions: list[int], expected: tuple[int, int], first: Array, frame: Any
) -> TablePart:
    hashes = _row_hashes(positions, frame)
    if len(hashes) == len(first) and not np.array_equal(hashes, first):
        order = np.empty(len(first), dtype=np.int64)
        order[np.argsort(first, kind="stable")] = np.argsort(hashes, kind="stable")
        frame, hashes = frame.iloc[order], hashes[order]
    if _fingerprint(hashes) != expected:
        cause = "The Dask DataFrame gives different rows than when the fit began."
        raise InferregError(f"{cause} Call .persist() on it, and fit the model again.")
    return TablePart(frame_columns(frame, names), slice(None))


def _dask_parts(data: Any, names: Sequence[str], used: Sequence[str]) -> list[Part]:
    import dask

    positions = [j for j, name in enumerate(names) if name in set(used)]
    partitions = data.to_delayed()
    hashes = dask.persist(*map(dask.delayed(partial(_row_hashes, positions)), partitions))
    prints = dask.compute(*map(dask.delayed(_fingerprint), hashes))
    restore = (dask.delayed(partial(_as_first_seen, names, positions, p)) for p in prints)
    tasks = zip(restore, hashes, partitions, strict=True)
    return [_DaskPart(pending=task(first, partition)) for task, first, partition in tasks]


def dask_source(data: Any, options: ReadOptions) -> Source:
    names = checked_names(data.columns, "The table")
    label, parts_for = "a Dask DataFrame", partial(_dask_parts, data, names)
    return Source(names, (), options, label, in_memory=False, parts_for=parts_for)
