"""The columns that `lag` and `diff` make. They see every row, whether or not the model uses it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.levels import Coding, codings_of
from inferreg.data.design.periods import periods_of, times_in
from inferreg.data.design.screening import Screen
from inferreg.data.design.time_order import date_order_notes, date_orders
from inferreg.data.formula.expression import evaluate
from inferreg.data.formula.shifts import Clock, Shift
from inferreg.data.formula.terms import column_uses, require_numbers
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy


def _part(
    shift: Shift, clock: Clock | None, screen: Screen, coding: Coding | None, chunk: Chunk
) -> tuple[Array, Array, Array]:
    """Each row's value, time and group; the group is -1 where it is missing."""
    times = np.arange(chunk.offset, chunk.offset + chunk.size, dtype=float)
    if clock:
        times = times_in(chunk, clock.column, clock.order)
    groups, known = np.full(chunk.size, -1), screen.keep(chunk)
    groups[known] = coding.codes(chunk, known) if coding else 0
    return np.array(evaluate(shift.value, chunk), dtype=float), times, groups


def _repeated(shift: Shift, clock: Clock, first: int, second: int) -> InferregError:
    same = listing([f"'{name}'" for name in (clock.column, *shift.by)])
    remedy = "Remove or merge such rows."
    if not shift.by:
        remedy = f"For a panel, name the column of its units: {shift.name[:-1]}, by=...)."
    return InferregError(
        f"Rows {first + 1:,} and {second + 1:,} have the same {same}, so '{shift.name}' has no one "
        f"earlier row. {remedy}"
    )


def _shifted(source: Source, shift: Shift, clock: Clock | None) -> Array:
    for name, as_labels in column_uses(shift.value, {}).items():
        if not as_labels:
            require_numbers(source.columns[name], f"'{shift.name}'")
    needed = [*shift.columns(), *([clock.column] if clock else [])]
    source = replace(source, columns={name: source.columns[name] for name in needed})
    screen = Screen(dict.fromkeys(shift.by, True), None, ())
    if not all(column.present for column in source.columns.values()):
        return np.full(source.n_rows, np.nan)
    coding = codings_of(source, screen, [shift.by])[shift.by] if shift.by else None
    parts = source.map(partial(_part, shift, clock, screen, coding))
    values, times, groups = map(np.concatenate, zip(*parts, strict=True))
    rows = np.flatnonzero((groups >= 0) & ~np.isnan(times))
    if clock:
        distinct, at = np.unique(times[rows], return_inverse=True)
        periods = periods_of(distinct, clock, source.columns[clock.column])[at]
    else:
        periods = pd.Series(rows).groupby(groups[rows]).cumcount().to_numpy()
    # One number orders the rows by group and period, with room between groups for the lag.
    keys = groups[rows] * (periods.max(initial=0) + shift.steps + 1) + periods
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    if clock and len(twins := np.flatnonzero(np.diff(keys) == 0)):
        raise _repeated(shift, clock, *rows[twins[0] : twins[0] + 2])
    before = np.searchsorted(keys, keys - shift.steps)
    found = keys[before] == keys - shift.steps
    earlier = np.full(len(values), np.nan)
    earlier[rows[found]] = values[rows[before[found]]]
    with np.errstate(invalid="ignore"):
        result = values - earlier if shift.is_difference else earlier
    return np.where(np.isfinite(result), result, np.nan)


def row_order_notes(shifts: Sequence[Shift], source: Source) -> list[Note]:
    """For shifts that no column of times orders."""
    if not shifts:
        return []
    message = (
        "lag and diff take the rows as they come, each one period after the one before. To order "
        f"them by a column, and to see gaps, pass {Remedy('time')}."
    )
    notes = [remark("time_order", message)]
    if not any(shift.by for shift in shifts):
        notes += date_order_notes(date_orders(source), ["rising"], "lag and diff")
    return notes


def with_shifts(source: Source, shifts: Sequence[Shift], clock: Clock | None) -> Source:
    """Without a clock, the rows are taken as they come."""
    for shift in shifts:
        source = source.with_numbers(shift.name, _shifted(source, shift, clock))
    return source
