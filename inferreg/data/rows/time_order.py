"""Whether rows that are taken as they come are in order of time, and are a single series."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.survey import MOST_LABELS
from inferreg.data.formula.algebra import Groups
from inferreg.data.formula.expression import Shift
from inferreg.data.formula.parsing import quote_name
from inferreg.data.rows.inputs import possible_groups
from inferreg.data.rows.periods import are_periods, clock_of, periods_of, times_in, unit_codes
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import table_source
from inferreg.formatting import listing, quoted
from inferreg.notes import InferregError, Note, Remedy, remark

# Names of numbers that count time: any that can stand alone, and then ever finer parts of a year.
_CALENDAR = (
    "f?year|yr|fy|jahr|année|año|time|timestamp|date|period|wave|visit|t", "season", "quarter|qtr",
    "month|mo?nth|mon|mo", "week|wk", "day|weekday|dow", "shift", "hour|hr", "minute",
)  # fmt: skip
_NAMED_AS_UNIT = re.compile(
    r"(.*[_. ])?(id|nr|unit|entity|firm|company|country|state|county|region|city|town|store|shop"
    r"|site|station|subject|patient|person|household|product|ticker|symbol)([_. ]?(id|code|name))?",
    re.IGNORECASE,
)
_MANY, _FEW = 0.25, 0.05  # as shares of the rows, whose time has occurred before


def calendar_rank(name: str) -> int | None:
    """0 for a name such as 'year' or 'fiscal_year', more for finer ones, and None for the rest."""
    forms = (rf"((fiscal|calendar|survey|obs)[_. ]?)?({words})" for words in _CALENDAR)
    ranks = (i for i, form in enumerate(forms) if re.fullmatch(form, name, re.IGNORECASE))
    return next(ranks, None)


def _turning_points(values: Array) -> Array:
    """The ends, the first rise and the first fall."""
    moves = np.diff(values := values[~np.isnan(values)])
    turns = np.r_[np.flatnonzero(moves > 0)[:1], np.flatnonzero(moves < 0)[:1]]
    return values[np.unique(np.r_[0, turns, turns + 1, len(values) - 1])] if len(values) else values


def _order(values: Array) -> str:
    rises, falls = np.any(np.diff(values) > 0), np.any(np.diff(values) < 0)
    if rises:
        return "mixed" if falls else "rising"
    return "falling" if falls else ""


def _is_time(column: Column) -> bool:
    if column.kind == "text":
        return 0 < column.distinct < MOST_LABELS and are_periods(column.examples)
    is_count = column.kind == "number" and calendar_rank(column.name) is not None
    return column.kind == "date" or is_count


def time_columns(source: Source) -> Source:
    """The table's dates, its labels such as 2021Q3, and its numbers that are named like 'year'."""
    top = replace(source, parts=source.parts[:1], sizes=source.sizes[:1]).readable(source.names)
    known = {**top.columns, **source.columns}
    source = source.readable([n for n in source.names if n in known and _is_time(known[n])])
    return replace(source, columns={n: c for n, c in source.columns.items() if _is_time(c)})


def date_orders(source: Source) -> dict[str, str]:
    """'rising', 'falling' or 'mixed', for each of the table's columns of dates, and its index."""
    orders = {}
    if isinstance(source.index, pd.DatetimeIndex | pd.PeriodIndex):
        orders["the index"] = _order(source.index.dropna().asi8)
    if (source := time_columns(source)).columns:
        turns = source.gather(lambda c: [_turning_points(times_in(c, name)) for name in c.columns])
        for (name, column), order in zip(source.columns.items(), map(_order, turns), strict=True):
            # A number named like 'year' counts only if in order: it may as well be an attribute.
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


@dataclass(frozen=True, eq=False)
class CandidateTime:
    names: tuple[str, ...]  # several, such as a year and a month
    values: Array
    kind: str = "number"
    in_index: bool = False

    @property
    def is_cyclic(self) -> bool:
        """As months and hours are."""
        return self.kind == "number" and bool(calendar_rank(self.names[0]))

    @property
    def remedy(self) -> str:
        if self.names[1:]:
            return f"join {quoted(self.names)} in one column and pass it as {Remedy('time')}"
        if self.in_index:
            return f"make the index a column and pass it as {Remedy('time')}"
        return f"pass {Remedy('time', self.names[0])}"

    @property
    def periods(self) -> Array | None:
        """Each row's, if the times are evenly spaced but for gaps."""
        known, column = ~np.isnan(self.values), Column("", self.kind, 0)
        distinct, at = np.unique(self.values[known], return_inverse=True)
        if (clock := clock_of(distinct, column)).unit == "order":
            return None
        periods = np.full(len(known), np.nan)
        periods[known] = periods_of(distinct, clock, column)[at]
        return periods


def combined(*columns: Array) -> Array:
    """A number for each combination, in their order; NaN where one is missing."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.groupby(list(table)).ngroup().to_numpy(float)


def index_source(source: Source) -> Source | None:
    """The levels of a pandas index, as the columns of a table."""
    if (index := source.index) is None or isinstance(index, pd.RangeIndex):
        return None
    levels = (index.get_level_values(i) for i in range(index.nlevels))
    named = ((str(level.name or "index"), level) for level in levels)
    columns = {name: v.to_timestamp() if hasattr(v, "asfreq") else v for name, v in named}
    table = table_source(pd.DataFrame(columns), source.options)
    return table.surveyed(table.names)


def _roughness(values: Array) -> tuple[int, float]:
    moves = np.diff(values[~np.isnan(values)])
    turns = min(np.count_nonzero(moves < 0), np.count_nonzero(moves > 0))
    return int(turns), float(np.std(np.abs(moves))) if len(moves) else 0


def _times_of(source: Source, in_index: bool) -> Iterator[CandidateTime]:
    """A date such as 01/02/2024 is read in whichever way makes the smoother series."""
    dated = time_columns(source)
    for name, column in dated.columns.items():
        forms = ("dmy", "mdy") if column.kind == "date" and column.from_text else (column.form,)
        alone = (dated.narrowed(replace(column, form=form)) for form in forms)
        readings = (np.concatenate(list(s.map(partial(times_in, name=name)))) for s in alone)
        values = min(readings, key=lambda times: (np.isnan(times).sum(), *_roughness(times)))
        yield CandidateTime((name,), values, column.kind, in_index)


def candidate_times(source: Source) -> list[CandidateTime]:
    """The likeliest first."""
    index = index_source(source)
    found = [*(_times_of(index, True) if index else ()), *_times_of(source, False)]
    found.sort(key=lambda time: (time.kind != "date", calendar_rank(time.names[0]) or 0))
    # A year is finer with its month, and a date with its hour.
    finer = [time for time in found[1:] if time.is_cyclic]
    if finer and not pd.Series(found[0].values).is_unique:
        names, values = zip(*((t.names[0], t.values) for t in (found[0], *finer)), strict=True)
        found.insert(1, CandidateTime(names, combined(*values)))
    return found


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
    tables = [possible_groups(source, listed, rows)]
    if index:
        tables.insert(0, possible_groups(index, (n for n in index.names if n != "index"), rows))
    for table in tables:
        for name, values in table.items():
            codes, distinct = pd.factorize(values)
            if 1 < len(distinct) <= len(codes) / 2 and calendar_rank(str(name)) is None:
                yield str(name), codes, values.dtype.kind == "f"


def _crossing(shift: Shift, unit: str | None, time: CandidateTime | None) -> InferregError:
    into = f"'{unit}'" if unit else f"series of {quoted(time.names if time else ())}"
    by = ":".join([*map(quote_name, shift.by), quote_name(unit) if unit else "..."])
    also = f", and {time.remedy}" if time else ""
    return InferregError(
        f"'{shift.name}' would cross from one {into} into the next. Write by={by} inside its "
        f"brackets{also}. If the rows are one series, in order already, pass a column that counts "
        f"them as {Remedy('time')}."
    )


def _disordered(shift: Shift, time: CandidateTime, how: str) -> InferregError:
    within = f" within each {quoted(shift.by)}" if shift.by else ""
    return InferregError(
        f"By {quoted(time.names)}, the rows run {how}{within}, so '{shift.name}' would not look "
        f"one period back. Sort them oldest first, or {time.remedy}."
    )


def _gap_notes(shift: Shift, time: CandidateTime, groups: Array) -> list[Note]:
    if (periods := time.periods) is None or not np.any(_moves(periods, groups) > 1):
        return []
    message = (
        f"Some periods of {quoted(time.names)} have no row, and '{shift.name}' reaches across them "
        f"to the row before. If they count as time that passed, {time.remedy}."
    )
    return [remark("lag_across_gap", message, [*time.names, shift.name])]


def _refuse_panel(
    shift: Shift, source: Source, time: CandidateTime, groups: Array, named: Sequence[str]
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


def _unsettled_notes(shift: Shift, source: Source, times: list[CandidateTime]) -> list[Note]:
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
    return [remark("row_order_unknown", message, [shift.name])] if steady or unread else []


def _checked(shift: Shift, source: Source, times: list[CandidateTime], known: Groups) -> list[Note]:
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


def row_order_notes(shifts: Sequence[Shift], source: Source, known: Groups = ()) -> list[Note]:
    """Rows that are plainly out of order are refused. `known` are the model's other groups."""
    if not shifts:
        return []
    times, alike = candidate_times(source), {shift.by: shift for shift in reversed(shifts)}
    notes = [note for shift in alike.values() for note in _checked(shift, source, times, known)]
    cause = "lag and diff take the rows as they come, each one period after the one before."
    remedy = f"To order them by a column, and to see gaps, pass {Remedy('time')}."
    return [remark("time_order", f"{cause} {remedy}"), *notes]
