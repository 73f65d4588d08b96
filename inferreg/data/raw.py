"""One part of one column, from pandas or Arrow, brought to one of three plain forms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.data.cells import MISSING_TOKENS


@dataclass(frozen=True)
class Raw:
    """`values` is a numeric array (kinds number, boolean and date) or Arrow text with nulls."""

    kind: str  # number, boolean, date, text or category
    values: Any
    order: tuple[str, ...] = ()  # a category's declared levels


def label_of(value: Any) -> str:
    """A value as a level's name. Whole numbers read the same whether stored as 4 or 4.0."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(value) < 1e17:
        return str(int(value))
    return str(value).strip()


def raw_column(column: Any, na: tuple[str, ...] = ()) -> Raw:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            return Raw("text", _trimmed(column, na))
        exact = pa.types.is_integer(column.type) and column.null_count
        column = pd.Series(pd.arrays.ArrowExtensionArray(column)) if exact else column.to_pandas()
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
        return Raw("number", _without(column, na))
    return _from_pandas(pd.Series(column, copy=False), na)


def _from_pandas(series: pd.Series, na: tuple[str, ...]) -> Raw:
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "iu":
        return raw_column(pa.chunked_array(pa.array(series)), na)
    if isinstance(series.dtype, pd.CategoricalDtype):
        order = tuple(label_of(level) for level in series.cat.categories)
        codes = series.cat.codes.to_numpy()
        text = pa.array(order, pa.string()).take(pa.array(codes, mask=codes < 0))
        return Raw("category", _trimmed(text, na), order)
    if series.dtype == object:
        series = series.infer_objects()
    kind = series.dtype.kind
    if kind in "iu" and not series.hasnans:
        return Raw("number", _without(series.to_numpy(np.dtype(f"{kind}8")), na))
    if kind in "iu" and series.astype(float).abs().max() >= 2**53:
        return Raw("text", pa.array(series).cast(pa.string()))  # long identifiers stay distinct
    if kind in "fiub":
        values = series.to_numpy(np.float64, na_value=np.nan)
        return Raw("boolean", values) if kind == "b" else Raw("number", _without(values, na))
    if kind == "M":
        moments = pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
        return Raw("date", (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))
    if kind == "m":
        return Raw("number", series.to_numpy() / np.timedelta64(1, "D"))
    if not isinstance(series.dtype, pd.StringDtype):
        series = series.astype(object).map(label_of, na_action="ignore").astype("str")
    return Raw("text", _trimmed(pa.array(series, pa.large_string()), na))


def _without(values: Any, na: tuple[str, ...]) -> Any:
    """Numbers with the user's codes for missing, such as -999, blanked."""
    if not na:
        return values
    codes = pd.to_numeric(pd.Series(na), errors="coerce").dropna().to_numpy()
    blank = np.isin(values, codes)
    return np.where(blank, np.nan, values) if blank.any() else values


def _blanked(text: Any, tokens: tuple[str, ...]) -> Any:
    blank = pc.is_in(text, pa.array(tokens, text.type))
    return pc.if_else(blank, None, text) if pc.any(blank).as_py() else text


def _trimmed(text: Any, na: tuple[str, ...]) -> Any:
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return _blanked(pc.utf8_trim_whitespace(text), ("", *na))


def plain_numbers(text: Any, na: tuple[str, ...]) -> Any:
    """The text as float64 if all of it is ordinary numbers or missing; otherwise None."""
    for tokens in ((), MISSING_TOKENS):
        try:
            numbers = (_blanked(text, tokens) if tokens else text).cast(pa.float64())
        except pa.ArrowInvalid:
            continue
        return _without(numbers.to_numpy(zero_copy_only=False), na)
    return None
