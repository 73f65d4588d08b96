"""Whether the rows are in the order of their dates, for methods that take them as a series."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy

_NAMED_AS_TIME = re.compile("year|yr|time|date|period|quarter|month|week|day|t", re.IGNORECASE)


def _turning_points(chunk: Chunk) -> dict[str, Array]:
    """For each column, its ends, its first rise and its first fall."""
    found = {}
    for name in chunk.columns:
        values = chunk.numbers(name)[~np.isnan(chunk.numbers(name))]
        moves = np.diff(values)
        turns = np.r_[np.flatnonzero(moves > 0)[:1], np.flatnonzero(moves < 0)[:1]]
        kept = np.unique(np.r_[0, turns, turns + 1, len(values) - 1])
        found[name] = values[kept] if len(values) else values
    return found


def _order(values: Array) -> str:
    rises, falls = np.any(np.diff(values) > 0), np.any(np.diff(values) < 0)
    if rises:
        return "mixed" if falls else "rising"
    return "falling" if falls else ""


def _is_time(column: Column) -> bool:
    counts_time = column.kind == "number" and _NAMED_AS_TIME.fullmatch(column.name)
    return not column.fault and (column.kind == "date" or bool(counts_time))


def date_orders(source: Source) -> dict[str, str]:
    """'rising', 'falling' or 'mixed', for each of the table's columns of dates, and its index.

    A number named like 'year' counts only where it is in order: it may as well be an attribute.
    """
    source, orders = replace(source, extras={}), {}
    if isinstance(source.index, pd.DatetimeIndex | pd.PeriodIndex):
        orders["the index"] = _order(source.index.dropna().asi8)
    try:
        top = replace(source, parts=source.parts[:1], sizes=source.sizes[:1]).surveyed(source.names)
        known = {**top.columns, **source.columns}
        names = [name for name in source.names if _is_time(known[name])]
        columns = source.surveyed(names).columns if names else {}
    except InferregError:  # in a column that the model does not use
        columns = source.columns
    if columns := {name: column for name, column in columns.items() if _is_time(column)}:
        parts = list(replace(source, columns=columns).map(_turning_points))
        for name, column in columns.items():
            order = _order(np.concatenate([part[name] for part in parts]))
            if column.kind == "date" or order != "mixed":
                orders[f"'{name}'"] = order
    return {name: order for name, order in orders.items() if order}


def date_order_notes(orders: Mapping[str, str], allowed: Sequence[str], user: str) -> list[Note]:
    """A caution unless some column of dates is in an `allowed` order."""
    message = (
        f"{user} take the rows as they come, but the dates in {listing(orders, 3)} are not in "
        f"increasing order. Sort the rows by date, or name its column in {Remedy('time')}."
    )
    unordered = orders and not set(orders.values()) & set(allowed)
    return [remark("dates_out_of_order", message)] if unordered else []
