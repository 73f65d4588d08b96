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
from inferreg.data.formula.expression import evaluate
from inferreg.data.formula.groups import Group
from inferreg.data.formula.shifts import Clock, Shift
from inferreg.data.formula.terms import column_uses, require_numbers
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import listing


def _unit_codes(screen: Screen, coding: Coding, chunk: Chunk) -> Array:
    codes, known = np.full(chunk.size, -1), screen.keep(chunk)
    codes[known] = coding.codes(chunk, known)
    return codes


def unit_codes(source: Source, by: Group) -> Array:
    """Each row's unit; -1 where it is missing."""
    source = replace(source, columns={name: source.columns[name] for name in by})
    if not (by and all(column.present for column in source.columns.values())):
        return np.full(source.n_rows, -1 if by else 0)
    screen = Screen(dict.fromkeys(by, True), None, ())
    coding = codings_of(source, screen, [by])[by]
    return np.concatenate(list(source.map(partial(_unit_codes, screen, coding))))


def _part(shift: Shift, clock: Clock | None, chunk: Chunk) -> tuple[Array, Array]:
    """Each row's value and time."""
    times = np.arange(chunk.offset, chunk.offset + chunk.size, dtype=float)
    if clock:
        times = times_in(chunk, clock.column, clock.order)
    return np.array(evaluate(shift.value, chunk), dtype=float), times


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
    if not all(column.present for column in source.columns.values()):
        return np.full(source.n_rows, np.nan)
    values, times = map(np.concatenate, zip(*source.map(partial(_part, shift, clock)), strict=True))
    groups = unit_codes(source, shift.by)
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


def with_shifts(source: Source, shifts: Sequence[Shift], clock: Clock | None) -> Source:
    """Without a clock, the rows are taken as they come."""
    for shift in shifts:
        source = source.with_numbers(shift.name, _shifted(source, shift, clock))
    return source
