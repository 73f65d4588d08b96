"""Without `time=`, `lag` and `diff` take the rows as they come. This checks that they may."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.evident_times import EvidentTime, combined, evident_times, index_source
from inferreg.data.design.lags import unit_codes
from inferreg.data.design.other_groups import possible_groups
from inferreg.data.design.periods import are_periods
from inferreg.data.design.time_order import calendar_rank, date_order_notes, date_orders
from inferreg.data.formula.groups import Group
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.shifts import Shift
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy

_NAMED_AS_UNIT = re.compile(
    r"(.*[_. ])?(id|nr|unit|entity|firm|company|country|state|county|region|city|town|store|shop"
    r"|site|station|subject|patient|person|household|product|ticker|symbol)([_. ]?(id|code|name))?",
    re.IGNORECASE,
)
_MANY, _FEW = 0.25, 0.05  # as shares of the rows, whose time has occurred before


def _moves(values: Array, groups: Array) -> Array:
    """From each row to the next of its group."""
    known = ~np.isnan(values + groups)
    order = np.argsort(groups[known], kind="stable")
    return np.diff(values[known][order])[np.diff(groups[known][order]) == 0]


def _repeats(values: Array, groups: Array) -> float:
    """The share of the rows whose time their group has had before."""
    pairs = combined(values, groups)
    return 1 - (np.nanmax(pairs, initial=-1) + 1) / max(np.count_nonzero(~np.isnan(pairs)), 1)


def _units(source: Source, names: Iterable[str]) -> Iterator[tuple[str, Array, bool]]:
    """What could name a panel's units, with each row's code, and whether they are numbers."""
    rows, index = np.arange(source.n_rows), index_source(source)
    listed = sorted(names, key=lambda name: not _NAMED_AS_UNIT.fullmatch(name))
    tables = (
        [possible_groups(index, (name for name in index.names if name != "index"), rows)]
        if index
        else []
    )
    for table in (*tables, possible_groups(source, listed, rows)):
        for name, values in table.items():
            codes, distinct = pd.factorize(values)
            if 1 < len(distinct) <= len(codes) / 2 and calendar_rank(str(name)) is None:
                yield str(name), codes, values.dtype.kind == "f"


def _crossing(shift: Shift, unit: str | None, time: EvidentTime | None) -> InferregError:
    into = f"'{unit}'" if unit else f"series of {quoted(time.names if time else ())}"
    by = ":".join([*map(quote_name, shift.by), quote_name(unit) if unit else "..."])
    also = f", and {time.remedy}" if time else ""
    return InferregError(
        f"'{shift.name}' would cross from one {into} into the next. Write by={by} inside its "
        f"brackets{also}. If the rows are one series, in order already, pass a column that counts "
        f"them as {Remedy('time')}."
    )


def _disordered(shift: Shift, time: EvidentTime, how: str) -> InferregError:
    within = f" within each {quoted(shift.by)}" if shift.by else ""
    return InferregError(
        f"By {quoted(time.names)}, the rows run {how}{within}, so '{shift.name}' would not look "
        f"one period back. Sort them oldest first, or {time.remedy}."
    )


def _gap_notes(shift: Shift, time: EvidentTime, groups: Array) -> list[Note]:
    if (periods := time.periods) is None or not np.any(_moves(periods, groups) > 1):
        return []
    message = (
        f"Some periods of {quoted(time.names)} have no row, and '{shift.name}' reaches across them "
        f"to the row before. If they count as time that passed, {time.remedy}."
    )
    return [remark("lag_across_gap", message)]


def _refuse_panel(
    shift: Shift, source: Source, time: EvidentTime, groups: Array, named: Sequence[str]
) -> None:
    """Where times recur. If they never fall, a number that tells them apart may be a finer time."""
    moves = _moves(time.values, groups)
    for name, codes, is_number in _units(source, (n for n in source.names if n not in time.names)):
        may_be_finer = is_number and name not in named and np.all(moves >= 0)
        if not may_be_finer and _repeats(time.values, combined(groups, codes)) < _FEW:
            raise _crossing(shift, name, time)
    fewer, more = sorted([np.sum(moves < 0), np.sum(moves > 0)])
    starts_again = 0 < fewer <= more / 2 and np.mean(moves == 0) < _FEW
    if starts_again and not (time.is_cyclic or time.names[1:]):
        raise _crossing(shift, None, time)


def _unsettled_notes(shift: Shift, source: Source, times: Sequence[EvidentTime]) -> list[Note]:
    """No time shows that the rows are in order, nor that they are not."""
    if notes := date_order_notes(date_orders(source), ["rising"], "lag and diff"):
        return notes
    named = source.readable([name for name in source.names if calendar_rank(name) is not None])
    unread = [n for n, c in named.columns.items() if c.distinct > 1 and not are_periods(c.examples)]
    steady = [t.names[0] for t in times if not t.is_cyclic and np.all(np.diff(t.values) >= 0)]
    message = (
        f"'{shift.name}' takes the rows as one series, oldest first, which "
        f"{quoted(steady[:1] + unread)} cannot confirm. If they are not, pass {Remedy('time')}, "
        "and write by= for the units of a panel."
    )
    return [remark("row_order_unknown", message)] if steady or unread else []


def _checked(
    shift: Shift, source: Source, times: Sequence[EvidentTime], known: Sequence[Group]
) -> list[Note]:
    """The first time that is evidently the rows' own decides. Others may be mere attributes."""
    groups = unit_codes(source, shift.by).astype(float)
    groups[groups < 0] = np.nan
    moving = [(time, moves) for time in times if np.any(moves := _moves(time.values, groups))]
    named = [name for name in source.names if (name,) in known or _NAMED_AS_UNIT.fullmatch(name)]
    rising = next((time for time, moves in moving if np.all(moves > 0)), None)
    for time, moves in moving:
        if time is rising:
            return _gap_notes(shift, time, groups)
        if (repeats := _repeats(time.values, groups)) > _MANY and not rising:
            _refuse_panel(shift, source, time, groups, named)
        if np.all(moves <= 0):
            finest = next((t for t in times if t.names[1:] and t.names[0] == time.names[0]), time)
            raise _disordered(shift, finest, "newest first")
        wraps = time.is_cyclic and np.sum(moves < 0) == 1  # as at a year's end
        if time.names[1:]:  # as in a fiscal year, whose months need not start with the first
            wraps = np.all(_moves(times[0].values, groups) >= 0)
        if not (repeats > _FEW or wraps or time.periods is None):
            raise _disordered(shift, time, "out of order")
    for name, codes, _ in () if shift.by else _units(source, named):
        size = codes.max() + 1
        in_runs, in_turns = np.count_nonzero(np.diff(codes)) < size, codes[size:] == codes[:-size]
        if in_runs or in_turns.all():
            raise _crossing(shift, name, None)
    return _unsettled_notes(shift, source, [time for time, _ in moving])


def row_order_notes(
    shifts: Sequence[Shift], source: Source, known: Sequence[Group] = ()
) -> list[Note]:
    """Rows that are plainly out of order are refused. `known` are the model's other groups."""
    if not shifts:
        return []
    times, alike = evident_times(source), {shift.by: shift for shift in reversed(shifts)}
    notes = [note for shift in alike.values() for note in _checked(shift, source, times, known)]
    message = (
        "lag and diff take the rows as they come, each one period after the one before. To order "
        f"them by a column, and to see gaps, pass {Remedy('time')}."
    )
    return [remark("time_order", message), *notes]
