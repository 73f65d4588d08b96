"""Tables that Python already holds: pandas, Polars, Arrow, dictionaries and records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.data.cells.columns import Described
from inferreg.data.sources.names import checked_names
from inferreg.data.sources.parts import Part, Stored, Wanted
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.notes import Note, remark
from inferreg.options.declared import ReadOptions

Locate = Callable[[Sequence[int]], list[str]]  # see `Part.places`
_PART_VALUES = 1 << 23  # parts of a table in memory are views, so they can be large


@dataclass(frozen=True)
class Slice(Part):
    columns: Stored
    rows: slice
    owner: pd.DataFrame | None = None  # keeps a pandas table's copy-on-write protection alive
    locate: Locate | None = None  # by positions in the whole table

    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        return {name: self.columns[name][self.rows] for name in wanted.names}, ()

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        if self.locate is None:
            return super().places(rows, size)
        return self.locate([self.rows.start + row for row in rows])


def from_columns(
    columns: Stored,
    options: ReadOptions,
    label: str,
    owner: pd.DataFrame | None = None,
    locate: Locate | None = None,
) -> Source:
    n_rows = len(next(iter(columns.values())))
    step = min(max(_PART_VALUES // len(columns), 1000), 1 << 17)
    starts = range(0, n_rows or 1, step)
    parts = [Slice(columns, slice(at, at + step), owner, locate) for at in starts]
    return Source(tuple(columns), parts, options, label)


def frame_columns(frame: pd.DataFrame, names: Sequence[str]) -> Stored:
    if set(frame.dtypes) == {np.dtype(float)} and len(frame) < frame.shape[1]:
        return dict(zip(names, frame.to_numpy().T, strict=True))  # thousands of Series are slow
    return {
        name: series.to_numpy() if series.dtype == np.float64 else series.array
        for name, (_, series) in zip(names, frame.items(), strict=True)
    }


def table_source(data: Any, options: ReadOptions) -> Source:
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "lazy"):
        data = data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _arrow_source(data, options)
    # A snapshot. Under copy-on-write, it is the user's later writes that make the copy.
    copies_on_write = (
        int(pd.__version__.partition(".")[0]) > 2 or pd.options.mode.copy_on_write is True
    )
    frame = _as_frame(data).copy(deep=not copies_on_write)
    columns = frame_columns(frame, checked_names(frame.columns, "The table"))
    return replace(from_columns(columns, options, "a DataFrame", frame), index=frame.index)


def data_names(schema: pa.Schema) -> list[str]:
    """The columns of an Arrow table, less those in which pandas or Dask kept an unnamed index."""
    return [n for n in schema.names if not n.startswith(("__index_level_", "__null_dask_index"))]


def arrow_descriptions(schema: pa.Schema) -> dict[str, Described]:
    """What the schema, and any record that pandas left in it, says of each column."""
    saved = schema.pandas_metadata or {}
    categoricals = {
        c["field_name"] for c in saved.get("columns", ()) if c["pandas_type"] == "categorical"
    }
    described = {}
    for field in schema:
        name, about = field.name.strip(), Described()
        if pa.types.is_dictionary(field.type):
            # Polars lists a Categorical's levels as it happened to meet them.
            if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
                about = Described(ordered=False)
            elif not (saved or field.type.ordered):
                message = f"The levels of '{name}' are in their stored order, and not sorted."
                about = Described(notes=(remark("level_order", message),))
        elif field.name in categoricals:
            message = f"Column '{name}' is categorical. Its levels are sorted: no order was stored."
            about = Described(categorical=True, notes=(remark("level_order", message),))
        if field.name in saved.get("index_columns", ()):
            about = replace(about, is_index=True)
        if about != Described():
            described[name] = about
    return described


def _arrow_source(table: Any, options: ReadOptions) -> Source:
    stored = data_names(table.schema)
    names = checked_names(stored, "The table")
    columns = dict(zip(names, table.select(stored).columns, strict=True))
    source = from_columns(columns, options, "an Arrow table")
    return replace(source, described=arrow_descriptions(table.schema))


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
