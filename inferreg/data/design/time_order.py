"""Whether the rows are in the order of their dates, for methods that take them as a series."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.survey import MOST_LABELS
from inferreg.data.design.periods import are_periods, times_in
from inferreg.data.sources.source import Chunk, Source
from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy

# Names of numbers that count time: any that can stand alone, and then ever finer parts of a year.
_CALENDAR = (
    "f?year|yr|fy|jahr|année|año|time|timestamp|date|period|wave|visit|t", "season", "quarter|qtr",
    "month|mo?nth|mon|mo", "week|wk", "day|weekday|dow", "shift", "hour|hr", "minute",
)  # fmt: skip


def calendar_rank(name: str) -> int | None:
    """0 for a name such as 'year' or 'fiscal_year', more for finer ones, and None for the rest."""
    forms = (rf"((fiscal|calendar|survey|obs)[_. ]?)?({words})" for words in _CALENDAR)
    return next(
        (i for i, form in enumerate(forms) if re.fullmatch(form, name, re.IGNORECASE)), None
    )


def _turning_points(chunk: Chunk) -> dict[str, Array]:
    """For each column, its ends, its first rise and its first fall."""
    found = {}
    for name in chunk.columns:
        values = times_in(chunk, name, ())
        values = values[~np.isnan(values)]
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
    if column.kind == "text":
        return 0 < column.distinct < MOST_LABELS and are_periods(column.examples)
    return column.kind == "date" or (
        column.kind == "number" and calendar_rank(column.name) is not None
    )


def time_columns(source: Source) -> Source:
    """The table's dates, its labels such as 2021Q3, and its numbers that are named like 'year'."""
    top = replace(source, parts=source.parts[:1], sizes=source.sizes[:1]).readable(source.names)
    known = {**top.columns, **source.columns}
    source = source.readable([n for n in source.names if n in known and _is_time(known[n])])
    return replace(source, columns={n: c for n, c in source.columns.items() if _is_time(c)})


def date_orders(source: Source) -> dict[str, str]:
    """'rising', 'falling' or 'mixed', for each of the table's columns of dates, and its index.

    A number named like 'year' counts only where it is in order: it may as well be an attribute.
    """
    orders = {}
    if isinstance(source.index, pd.DatetimeIndex | pd.PeriodIndex):
        orders["the index"] = _order(source.index.dropna().asi8)
    if (source := time_columns(source)).columns:
        parts = list(source.map(_turning_points))
        for name, column in source.columns.items():
            order = _order(np.concatenate([part[name] for part in parts]))
            if column.kind != "number" or order != "mixed":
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
