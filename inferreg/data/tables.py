"""Tables that Python already holds: pandas, Polars, Arrow, Dask, dictionaries and records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.data.options import ReadOptions
from inferreg.data.source import Cells, Source, checked_names
from inferreg.errors import InferregError

_PART_VALUES = 1 << 23  # parts of a table in memory are views, so they can be large


@dataclass(frozen=True)
class _Slice:
    columns: Cells
    rows: slice
    owner: Any = None  # keeps a pandas table's copy-on-write protection alive

    def __call__(self, names: Sequence[str]) -> Cells:
        return {name: self.columns[name][self.rows] for name in names}


def from_columns(columns: Cells, options: ReadOptions, label: str, owner: Any = None) -> Source:
    n_rows = len(next(iter(columns.values())))
    step = min(max(_PART_VALUES // len(columns), 1000), 1 << 17)
    parts = [_Slice(columns, slice(at, at + step), owner) for at in range(0, n_rows or 1, step)]
    return Source(tuple(columns), parts, options, label)


def _frame_columns(frame: pd.DataFrame, names: Sequence[str]) -> Cells:
    if set(frame.dtypes) == {np.dtype(float)} and len(frame) < frame.shape[1]:
        return dict(zip(names, frame.to_numpy().T, strict=True))  # thousands of Series are slow
    return {
        name: series.to_numpy() if series.dtype == np.float64 else series.array
        for name, (_, series) in zip(names, frame.items(), strict=True)
    }


def table_source(data: Any, options: ReadOptions) -> Source:
    library = type(data).__module__.partition(".")[0]
    if library.startswith("dask"):
        return _dask_source(data, options)
    if library == "polars":
        data = (data.collect() if hasattr(data, "collect") else data).to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        names = checked_names(data.column_names, "The table")
        return from_columns(dict(zip(names, data.columns, strict=True)), options, "an Arrow table")
    frame = _as_frame(data).copy(deep=False)  # a snapshot: the user's later writes make a copy
    columns = _frame_columns(frame, checked_names(frame.columns, "The table"))
    return replace(from_columns(columns, options, "a DataFrame", frame), index=frame.index)


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping) and not any(map(np.ndim, data.values())):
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
        dask.delayed(partial(_partition, names, expected))(partition)
        for partition, expected in zip(partitions, prints, strict=True)
    ]
    return Source(names, parts, options, "a Dask DataFrame", in_memory=False)
