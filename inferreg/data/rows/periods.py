"""Times as evenly counted periods, so that a gap is seen as one, and lags over those periods."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.values import month_number
from inferreg.data.cells.zones import days_of, on_the_clock
from inferreg.data.formula.algebra import Group
from inferreg.data.formula.encoding import Clock
from inferreg.data.formula.expression import Shift, evaluate
from inferreg.data.formula.terms import require_numeric_uses
from inferreg.data.rows.levels import Rows, SortedValues, codings_of
from inferreg.data.rows.screening import Screen
from inferreg.data.sources.source import Chunk, Source, value_label
from inferreg.formatting import count, listing, quoted, short
from inferreg.notes import InferregError, Note, remark

_SLACK = 0.06  # of a step: 1969.08 and 1969.17 are a month apart, and so are 1969.17 and 1969.25
_PERIOD = re.compile(r"(\d{4})[-_ /.]?([QMHSW]?)(\d{1,2})", re.IGNORECASE)
_YEAR_LAST = re.compile(r"([a-z]{3,9}|[QH]\d)[-_ /.]*(\d{4})", re.IGNORECASE)
_CODED = ("yyyyq", "yyyymm", "yyyymmdd")
_IN_A_YEAR = {"Q": 4, "M": 12, "": 12, "H": 2, "S": 2}


def _period(label: str) -> int | None:
    """Of a label such as 2021Q3, 2021-07, Q3 2021 or Jul 2021, counted by the calendar."""
    if turned := _YEAR_LAST.fullmatch(label):
        label = f"{turned[2]}-{month_number(turned[1]) or turned[1]}"
    if (part := _PERIOD.fullmatch(label)) and int(part[3]) <= _IN_A_YEAR.get(part[2].upper(), -1):
        return int(part[1]) * _IN_A_YEAR[part[2].upper()] + int(part[3])
    return None


def are_periods(labels: Sequence[str]) -> bool:
    return None not in map(_period, labels)


def _label_times(labels: Sequence[str], name: str, order: Sequence[str]) -> Array:
    """Labels that are not periods of the calendar need a declared order."""
    if are_periods(labels):
        return np.array(list(map(_period, labels)))
    places = {label: i for i, label in enumerate(order)}
    if unknown := [label for label in labels if label not in places]:
        raise InferregError(
            f"The times in '{name}' cannot be put in order: it has {quoted(unknown, 3)}. Give "
            "numbers, dates, labels such as 2021Q3, or a categorical whose levels are in order."
        )
    return np.array([places[label] for label in labels])


def times_in(chunk: Chunk, name: str, order: Sequence[str] = ()) -> Array:
    """As numbers, with NaN for a missing one."""
    column = chunk.columns[name]
    if column.fault:
        raise InferregError(column.fault)
    if column.kind != "text":
        return chunk.numbers(name)
    labels = chunk.labels(name)
    return np.r_[_label_times(labels.names, name, order), np.nan][labels.codes]


def _coded_days(times: Array, form: str) -> Array:
    """Of numbers such as 20213, 202107 or 20210715; NaN for one that is no date of that form."""
    years, rest = np.divmod(times, 10 ** (len(form) - 4))
    months, days = np.divmod(rest, 100) if form == "yyyymmdd" else (rest, 1)
    months = 3 * months - 2 if form == "yyyyq" else months
    is_date = (times % 1 == 0) & (years >= 1700) & (years <= 2200) & (days >= 1)
    parts = pd.DataFrame({"year": years, "month": months, "day": days})
    if not np.all(is_date & (months >= 1) & (months <= 12)):
        return np.full(len(times), np.nan)
    return days_of(pd.to_datetime(parts, errors="coerce"))


def kind_of(times: Array, kind: str) -> str:
    """Numbers are read as dates only if every one is such a date, and some step is over one."""
    for form in _CODED if kind == "number" and np.any(np.diff(times) > 1) else ():
        if np.isfinite(_coded_days(times, form)).all():
            return form
    return kind


def _counted(times: Array, unit: str, kind: str, zone: str) -> Array:
    """Distinct times in a unit; NaN for one that it cannot count."""
    if kind in _CODED:
        times = _coded_days(times, kind)
    elif kind != "date" or (len(times) > 1 and np.diff(times).min() < 0.9):
        return times  # within a day, a change of the clocks is no gap
    if np.isnan(times).any():
        return times
    days = np.array([on_the_clock(time, zone) for time in times.tolist()]) if zone else times
    dates = np.floor(days).astype("datetime64[D]")
    if unit == "months":
        return dates.astype("datetime64[M]").astype(float)
    if unit == "weekdays":
        return np.where(np.is_busday(dates), np.busday_count("1970-01-01", dates), np.nan)
    return days


def _step(counts: Array) -> float | None:
    """The length of a period, if every move is a whole number of them, and most are one."""
    moves = np.diff(counts)
    if not np.all(moves > 0):
        return None
    single = moves < 1.5 * moves.min()
    step = float(moves[single].mean())
    steps = moves / step
    is_even = np.all(np.abs(steps - np.round(steps)) <= 2 * _SLACK)
    return step if is_even and single.mean() >= 0.5 else None


def clock_of(times: Array, column: Column) -> Clock:
    """`times` are distinct, and rise."""
    units, kind = ["plain"], kind_of(times, column.kind)
    if kind in ("date", *_CODED) and len(times) > 1:
        days = _counted(times, "plain", kind, column.zone)
        least = np.diff(days).min()
        if least > 26:
            units = ["months", "plain"]
        elif 0.9 < least < 1.1 and np.ptp(days) > 7:
            units = ["weekdays", "plain"]
    for unit in units if len(times) > 1 else ():
        if step := _step(_counted(times, unit, kind, column.zone)):
            return Clock(column.name, unit, step, kind, column.order)
    return Clock(column.name, "order", 1, kind, column.order)


def periods_of(times: Array, clock: Clock, column: Column) -> Array:
    """The period of each of these distinct, rising times, counted from the first."""
    if clock.unit == "order":
        return np.arange(len(times))
    steps = np.diff(_counted(times, clock.unit, clock.kind, column.zone)) / clock.step
    if not np.all((np.abs(steps - np.round(steps)) <= 2 * _SLACK) & (steps > 0.5)):
        cause = f"The times in '{column.name}' are not whole periods apart"
        raise InferregError(f"{cause}, as they were in the fit.")
    return np.r_[0, np.cumsum(np.round(steps))].astype(np.int64)[: len(times)]


def _length(clock: Clock) -> str:
    if clock.kind not in ("date", *_CODED):
        return short(clock.step, 3)
    if clock.unit != "plain":
        return count(round(clock.step), clock.unit.removesuffix("s"))
    for name, days in (("day", 1), ("hour", 1 / 24), ("minute", 1 / 1440)):
        if clock.step > 0.99 * days:
            return f"{short(clock.step / days, 3)} {name}{'s' if clock.step > 1.01 * days else ''}"
    return f"{short(clock.step * 86_400, 3)} seconds"


def period_notes(times: Array, periods: Array, clock: Clock, column: Column) -> list[Note]:
    if len(times) < 2:
        return []
    if clock.unit == "order":
        message = (
            f"The times in '{column.name}' are not evenly spaced, so each counts as one period "
            "after the one before, however far apart they are. If lags should follow the "
            "calendar, give a column that counts the periods."
        )
        return [remark("uneven_times", message, [column.name])]
    form = f" (read as {clock.kind})" if clock.kind in _CODED else ""
    length = "" if clock.kind == "text" else f", in periods of {_length(clock)}"
    message = f"The rows are ordered by '{column.name}'{form}{length}."
    if not len(gaps := np.flatnonzero(np.diff(periods) > 1)):
        return [remark("time_order", message)]
    last, where = times[gaps[0]], ""
    if column.kind != "text":
        label = value_label("date", column.zone, last) if column.kind == "date" else f"{last:.12g}"
        where = f", first after {label}"
    message += (
        f" No row falls in {count(int(periods[-1]) + 1 - len(periods), 'period')}{where}. A gap "
        "counts as time that passed, so the rows on its two sides are not neighbours."
    )
    if 2 * len(periods) > periods[-1]:
        return [remark("time_gaps", message)]
    remedy = "If the numbers are codes, give dates, or a column that counts the periods."
    return [Note("time_gaps", "caution", f"{message} {remedy}")]


class TimeColumn:
    """The column that `time=` names, over every row: one that is dropped leaves a gap."""

    def __init__(self, source: Source, name: str) -> None:
        column = source.columns[name]
        alone = source.narrowed(column)
        (found,) = alone.distinct(lambda chunk: [pd.unique(times_in(chunk, name, column.order))])
        if not len(times := np.sort(found[~np.isnan(found)])):
            raise InferregError(f"Column '{name}' has no values, so it cannot order the rows.")
        self.distinct = SortedValues(times)
        self.clock = clock_of(times, column)
        self.periods = periods_of(times, self.clock, column)
        self.notes = period_notes(times, self.periods, self.clock, column)

    def codes(self, chunk: Chunk, rows: Rows) -> Array:
        return self.distinct.positions(times_in(chunk, self.clock.column, self.clock.order)[rows])

    def counts(self, source: Source, screen: Screen) -> Array:
        """The rows used at each time."""
        counts = np.zeros(len(self.periods), dtype=np.int64)
        for codes in source.map(screen.applied(self.codes)):
            np.add.at(counts, codes, 1)
        return counts


def unit_codes(source: Source, by: Group) -> Array:
    """Each row's unit; -1 where it is missing."""
    source = source.narrowed(*(source.columns[name] for name in by))
    if not (by and all(column.present for column in source.columns.values())):
        return np.full(source.n_rows, -1 if by else 0)
    screen = Screen(dict.fromkeys(by, True), None, ())
    coding = codings_of(source, screen, [by])[by]
    coded = screen.applied(lambda chunk, rows: [rows, coding.codes(chunk, rows)])
    known, codes = source.gather(coded)
    units = np.full(source.n_rows, -1)
    units[known] = codes
    return units


def _shifted(source: Source, shift: Shift, clock: Clock | None) -> Array:
    require_numeric_uses(shift.value, source.columns, f"'{shift.name}'")
    needed = [*shift.columns(), *([clock.column] if clock else [])]
    source = source.narrowed(*(source.columns[name] for name in needed))
    if not all(column.present for column in source.columns.values()):
        return np.full(source.n_rows, np.nan)

    def values_and_times(chunk: Chunk) -> list[Array]:
        times = times_in(chunk, clock.column, clock.order) if clock else np.zeros(chunk.size)
        return [np.array(evaluate(shift.value, chunk), dtype=float), times]

    values, times = source.gather(values_and_times)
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
        first, second = rows[twins[0] : twins[0] + 2] + 1
        same = listing(f"'{name}'" for name in (clock.column, *shift.by))
        as_panel = f"For a panel, name the column of its units: {shift.name[:-1]}, by=...)."
        raise InferregError(
            f"Rows {first:,} and {second:,} have the same {same}, so '{shift.name}' has no one "
            f"earlier row. {'Remove or merge such rows.' if shift.by else as_panel}"
        )
    before = np.searchsorted(keys, keys - shift.steps)
    found = keys[before] == keys - shift.steps
    earlier = np.full(len(values), np.nan)
    earlier[rows[found]] = values[rows[before[found]]]
    with np.errstate(invalid="ignore"):
        result = values - earlier if shift.is_difference else earlier
    return np.where(np.isfinite(result), result, np.nan)


def with_shifts(source: Source, shifts: Sequence[Shift], clock: Clock | None) -> Source:
    """They see every row, used or not. Without a clock, the rows are taken as they come."""
    for shift in shifts:
        source = source.with_numbers(shift.name, _shifted(source, shift, clock))
    return source
