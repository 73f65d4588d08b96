"""Without `time=`, `lag` and `diff` take the rows as they come. This checks that they may."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.zones import days_of
from inferreg.data.design.lags import unit_codes
from inferreg.data.design.other_groups import possible_groups
from inferreg.data.design.periods import clock_of, periods_of, times_in
from inferreg.data.design.time_order import (
    calendar_rank,
    date_order_notes,
    date_orders,
    time_columns,
)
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
_ONE_SERIES = "If the rows are one series, in order already, pass a column that counts them as {}."


@dataclass(frozen=True, eq=False)
class _Time:
    names: tuple[str, ...]  # several, such as a year and a month
    values: Array
    kind: str = "number"
    in_index: bool = False

    @property
    def remedy(self) -> str:
        if self.names[1:]:
            return f"join {quoted(self.names)} in one column and pass it as {Remedy('time')}"
        if self.in_index:
            return f"make the index a column and pass it as {Remedy('time')}"
        return f"pass {Remedy('time', self.names[0])}"

    @property
    def steps(self) -> Array | None:
        """Each row's period, if the times are evenly spaced but for gaps."""
        known, column = ~np.isnan(self.values), Column("", self.kind, 0)
        distinct, at = np.unique(self.values[known], return_inverse=True)
        if (clock := clock_of(distinct, column)).unit == "order":
            return None
        periods = np.full(len(known), np.nan)
        periods[known] = periods_of(distinct, clock, column)[at]
        return periods


def _index_levels(source: Source) -> list[pd.Index]:
    index = source.index
    return [] if index is None else [index.get_level_values(i) for i in range(index.nlevels)]


def _combined(*columns: Array) -> Array:
    """A number for each combination, in their order; NaN where one is missing."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.groupby(list(table)).ngroup().to_numpy(float)


def _times(source: Source) -> list[_Time]:
    """Those that may order the rows, the likeliest first."""
    found, dated = [], time_columns(source)
    for level in _index_levels(source):
        level = level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level
        if isinstance(level, pd.DatetimeIndex):
            days = days_of(level.tz_convert(None) if level.tz else level)
            found.append(_Time((str(level.name or "index"),), days, "date", True))
        elif level.dtype.kind in "fiu" and calendar_rank(str(level.name)) is not None:
            found.append(_Time((str(level.name),), level.to_numpy(float), in_index=True))
    for name, column in dated.columns.items():
        values = np.concatenate(list(dated.map(partial(times_in, name=name, order=()))))
        found.append(_Time((name,), values, column.kind))
    found.sort(key=lambda time: (time.kind != "date", calendar_rank(time.names[0]) or 0))
    # A year is finer with its month, and a date with its hour.
    finer = [time for time in found[1:] if calendar_rank(time.names[0]) and time.kind == "number"]
    if finer and not pd.Series(found[0].values).is_unique:
        names = tuple(time.names[0] for time in (found[0], *finer))
        found.insert(1, _Time(names, _combined(*(time.values for time in (found[0], *finer)))))
    return found


def _moves(values: Array, groups: Array) -> Array:
    """From each row to the next of its group."""
    known = ~np.isnan(values + groups)
    order = np.argsort(groups[known], kind="stable")
    return np.diff(values[known][order])[np.diff(groups[known][order]) == 0]


def _repeats(values: Array, groups: Array) -> float:
    """The share of the rows whose time their group has had before."""
    pairs = _combined(values, groups)
    return 1 - (np.nanmax(pairs, initial=-1) + 1) / max(np.count_nonzero(~np.isnan(pairs)), 1)


def _units(source: Source, names: Iterable[str]) -> Iterator[tuple[str, Array]]:
    """Columns that could name a panel's units, with each row's code. Likely names come first."""
    columns = {str(level.name): level.to_numpy() for level in _index_levels(source) if level.name}
    listed = sorted(names, key=lambda name: not _NAMED_AS_UNIT.fullmatch(name))
    columns |= possible_groups(source, listed, np.arange(source.n_rows)).to_dict("series")
    for name, values in columns.items():
        codes, distinct = pd.factorize(values)
        if 1 < len(distinct) <= len(codes) / 2 and calendar_rank(name) is None:
            yield name, codes


def _crossing(shift: Shift, unit: str, time: _Time | None) -> InferregError:
    by = ":".join(map(quote_name, (*shift.by, unit)))
    also = f", and {time.remedy}" if time else ""
    return InferregError(
        f"'{shift.name}' would cross from one '{unit}' into the next. Write by={by} inside its "
        f"brackets{also}. {_ONE_SERIES.format(Remedy('time'))}"
    )


def _disordered(shift: Shift, time: _Time, how: str) -> InferregError:
    within = f" within each {quoted(shift.by)}" if shift.by else ""
    return InferregError(
        f"By {quoted(time.names)}, the rows run {how}{within}, so '{shift.name}' would not look "
        f"one period back. Sort them oldest first, or {time.remedy}."
    )


def _gap_notes(shift: Shift, time: _Time, groups: Array) -> list[Note]:
    if (steps := time.steps) is None or not np.any(_moves(steps, groups) > 1):
        return []
    message = (
        f"Some periods of {quoted(time.names)} have no row, and '{shift.name}' reaches across them "
        f"to the row before. If they count as time that passed, {time.remedy}."
    )
    return [remark("lag_across_gap", message)]


def _checked(
    shift: Shift, source: Source, times: Sequence[_Time], known: Sequence[Group]
) -> list[Note]:
    """The first time that is evidently the rows' own decides. Others may be mere attributes."""
    groups = unit_codes(source, shift.by).astype(float)
    groups[groups < 0] = np.nan
    dated = {name for time in times for name in time.names}
    others = [name for name in source.names if name not in dated]
    for time in times:
        if not np.any(moves := _moves(time.values, groups)):
            continue
        if np.all(moves > 0):
            return _gap_notes(shift, time, groups)
        repeats = _repeats(time.values, groups)
        for name, codes in _units(source, others) if repeats > 0.25 else ():
            if not _repeats(time.values, _combined(groups, codes)):
                raise _crossing(shift, name, time)
        if np.all(moves <= 0):
            raise _disordered(shift, time, "newest first")
        wraps = calendar_rank(time.names[0]) and np.sum(moves < 0) == 1  # as at a year's end
        if not (repeats or wraps or time.steps is None):
            raise _disordered(shift, time, "out of order")
    if shift.by:
        return []
    named = [name for name in others if (name,) in known or _NAMED_AS_UNIT.fullmatch(name)]
    for name, codes in _units(source, named):
        size = codes.max() + 1
        in_runs, in_turns = np.count_nonzero(np.diff(codes)) < size, codes[size:] == codes[:-size]
        if in_runs or in_turns.all():
            raise _crossing(shift, name, None)
    return date_order_notes(date_orders(source), ["rising"], "lag and diff")


def row_order_notes(
    shifts: Sequence[Shift], source: Source, known: Sequence[Group] = ()
) -> list[Note]:
    """Rows that are plainly out of order are refused. `known` are the model's other groups."""
    if not shifts:
        return []
    times, alike = _times(source), {shift.by: shift for shift in reversed(shifts)}
    notes = [note for shift in alike.values() for note in _checked(shift, source, times, known)]
    message = (
        "lag and diff take the rows as they come, each one period after the one before. To order "
        f"them by a column, and to see gaps, pass {Remedy('time')}."
    )
    return [remark("time_order", message), *notes]
