"""Tables that Python already holds: pandas, Polars, Arrow, Dask, dictionaries and records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.data.sources.names import checked_names
from inferreg.data.sources.parts import Part, Placement, Stored, Wanted
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.notes import Note
from inferreg.options.declared import ReadOptions

_PART_VALUES = 1 << 23  # parts of a table in memory are views, so they can be large


@dataclass(frozen=True)
class _Slice(Part):
    columns: Stored
    rows: slice
    owner: pd.DataFrame | None = None  # keeps a pandas table's copy-on-write protection alive

    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        return {name: self.columns[name][self.rows] for name in wanted.names}, ()


@dataclass(frozen=True)
class _DaskPart(Part):
    place: Placement

    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        assert self.place.pending is not None
        return self.place.pending.compute().load(wanted)

    def placement(self) -> Placement:
        return self.place


def from_columns(
    columns: Stored, options: ReadOptions, label: str, owner: pd.DataFrame | None = None
) -> Source:
    n_rows = len(next(iter(columns.values())))
    step = min(max(_PART_VALUES // len(columns), 1000), 1 << 17)
    parts = [_Slice(columns, slice(at, at + step), owner) for at in range(0, n_rows or 1, step)]
    return Source(tuple(columns), parts, options, label)


def _frame_columns(frame: pd.DataFrame, names: Sequence[str]) -> Stored:
    if set(frame.dtypes) == {np.dtype(float)} and len(frame) < frame.shape[1]:
        return dict(zip(names, frame.to_numpy().T, strict=True))  # thousands of Series are slow
    return {
        name: series.to_numpy() if series.dtype == np.float64 else series.array
        for name, (_, series) in zip(names, frame.items(), strict=True)
    }


def table_source(data: Any, options: ReadOptions) -> Source:
    library = type(data).__module__.partition(".")[0]
    if library.startswith("dask") and hasattr(data, "columns") and data.ndim == 2:
        return _dask_source(data, options)
    if library == "polars" and hasattr(data, "lazy"):
        data = data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _arrow_source(data, options)
    frame = _as_frame(data).copy(deep=False)  # a snapshot: the user's later writes make a copy
    columns = _frame_columns(frame, checked_names(frame.columns, "The table"))
    return replace(from_columns(columns, options, "a DataFrame", frame), index=frame.index)


def data_names(schema: pa.Schema) -> list[str]:
    """The columns of an Arrow table, less those in which pandas or Dask kept an unnamed index."""
    return [n for n in schema.names if not n.startswith(("__index_level_", "__null_dask_index"))]


def declares_levels(schema: pa.Schema, field: pa.Field) -> bool:
    """Whether a dictionary's order was chosen: it is ordered, or was a pandas Categorical."""
    return b"pandas" in (schema.metadata or {}) or getattr(field.type, "ordered", False)


def _arrow_source(table: Any, options: ReadOptions) -> Source:
    schema, stored = table.schema, data_names(table.schema)
    names = checked_names(stored, "The table")
    columns = dict(zip(names, table.select(stored).columns, strict=True))
    unordered = frozenset(f.name.strip() for f in schema if not declares_levels(schema, f))
    return replace(from_columns(columns, options, "an Arrow table"), unordered=unordered)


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


def _fingerprint(frame: pd.DataFrame) -> tuple[int, int]:
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return len(frame), int(hashes @ np.arange(1, 2 * len(hashes), 2, dtype=np.uint64))


def _partition(names: Sequence[str], expected: tuple[int, int], frame: pd.DataFrame) -> _Slice:
    if _fingerprint(frame) != expected:
        raise InferregError(
            "The Dask DataFrame gives different rows than when the fit began. Call .persist() on "
            "it, and fit the model again."
        )
    return _Slice(_frame_columns(frame, names), slice(None))


def _dask_source(data: Any, options: ReadOptions) -> Source:
    import dask

    names = checked_names(data.columns, "The table")
    partitions = data.to_delayed()
    prints = dask.compute(*map(dask.delayed(_fingerprint), partitions))
    parts = [
        _DaskPart(Placement(pending=dask.delayed(partial(_partition, names, expected))(part)))
        for part, expected in zip(partitions, prints, strict=True)
    ]
    return Source(names, parts, options, "a Dask DataFrame", in_memory=False)
