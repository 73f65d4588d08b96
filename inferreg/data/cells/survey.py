"""A summary of a column that merges across parts, so that its type is settled on all of it."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.arrays import Array
from inferreg.data.cells import values as reading
from inferreg.data.cells.raw import RawColumn, without_codes
from inferreg.data.cells.values import MISSING_TOKENS, READERS, TIME_FORMS, matching
from inferreg.data.cells.zones import years_of, zone_of

MOST_LABELS = 20_000  # distinct labels remembered in a survey
FEW_NUMBERS = 50  # up to this many distinct numbers stored as text, all are remembered
_HEAD = 64
# A point that cannot be a thousands separator, as in 1.5 or 0.125 but not 1.250.
_DECIMAL_POINT = r"^[-+]?(0[0-9]*|[0-9]{4,})?\.|\.([0-9]{0,2}|[0-9]{4,})$|\..*[eE]"

Located = tuple[int, str]  # a row's position, and its text
Distinct = dict[str, None]  # distinct cells, in order of appearance


@dataclass(frozen=True)
class Tally:
    """The cells that one way of reading understands."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    last: float = math.nan
    infinite: Located | None = None
    stray: Located | None = None  # the first cell that it does not understand

    @property
    def inexact(self) -> bool:
        """Whether whole numbers are too long for float64 to tell them apart."""
        return max(-self.low, self.high) >= 2**53

    def followed_by(self, other: "Tally", above: int = 0) -> "Tally":
        """`other` counts its rows from a place that has so many `above` it."""
        count, total = self.count + other.count, self.total + other.total
        low, high = min(self.low, other.low), max(self.high, other.high)
        infinite = self.infinite or _moved(other.infinite, above)
        stray = self.stray or _moved(other.stray, above)
        return Tally(count, low, high, total, other.last, infinite, stray)


@dataclass(frozen=True)
class Survey:
    kinds: frozenset[str]
    present: int  # cells that are not empty
    tallies: dict[str, Tally]  # by reader; "." also holds values that were stored as numbers
    tokens: int = 0  # cells such as NA
    words: Distinct = field(default_factory=dict)  # cells that no reader understands
    values: Distinct = field(default_factory=dict)  # some of those that one does
    units: frozenset[str] = frozenset()
    two_ways: Located | None = None  # a cell such as 1,234 or 01/02/2024
    formatted: Located | None = None  # a number with separators, a unit or an unusual sign
    order: tuple[str, ...] = ()
    zones: frozenset[str] = frozenset()
    stored_as: frozenset[str] = frozenset()  # float32 or duration
    short_years: frozenset[int] = frozenset()  # of dates that give only two digits

    def followed_by(self, other: "Survey", above: int) -> "Survey":
        forms = self.tallies | other.tallies
        return Survey(
            self.kinds | other.kinds,
            self.present + other.present,
            {form: self.tally(form).followed_by(other.tally(form), above) for form in forms},
            self.tokens + other.tokens,
            _joined(self.words, other.words),
            _joined(self.values, other.values),
            self.units | other.units,
            self.two_ways or _moved(other.two_ways, above),
            self.formatted or _moved(other.formatted, above),
            _joined_order(self.order, other.order),
            self.zones | other.zones,
            self.stored_as | other.stored_as,
            self.short_years | other.short_years,
        )

    def tally(self, form: str) -> Tally:
        return self.tallies.get(form) or Tally()

    def only_forms(self) -> set[str]:
        """Those of '.', ',', 'dmy' and 'mdy' that read the whole column while their rival fails."""
        tallies = self.tallies if "text" in self.kinds else {}
        whole = {form for form, t in tallies.items() if 0 < t.count == self.present - self.tokens}
        rivals = {".": ",", ",": ".", "dmy": "mdy", "mdy": "dmy"}
        return {form for form, rival in rivals.items() if form in whole and rival not in whole}


def _moved(cell: Located | None, rows: int) -> Located | None:
    return cell and (cell[0] + rows, cell[1])


def _joined(first: Distinct, second: Distinct) -> Distinct:
    if len(first) >= MOST_LABELS or second.keys() <= first.keys():
        return first
    return dict.fromkeys(islice(first | second, MOST_LABELS))


def _joined_order(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Parts that each sorted their own levels give all the levels sorted."""
    if first == second:
        return first
    levels = tuple(dict.fromkeys(first + second))
    both_sorted = all(list(order) == sorted_labels(order) for order in (first, second))
    return tuple(sorted_labels(levels)) if both_sorted else levels


def sorted_labels(labels: Collection[str], order: Sequence[str] = ()) -> list[str]:
    """In their declared order; failing that by value if all are numbers, or else as text."""
    try:
        ranked = sorted(sorted(labels), key=float)
    except ValueError:
        ranked = sorted(labels)
    if not order:
        return ranked
    return [label for label in dict.fromkeys([*order, *ranked]) if label in labels]


def _distinct(text: Any) -> Distinct:
    cells = text[: MOST_LABELS + 1].to_numpy(zero_copy_only=False)
    return {cell: None for cell in cells.tolist() if cell is not None}


def tallied(values: Array, stray: Located | None = None) -> Tally:
    if not len(values):
        return Tally()
    last, infinite = float(values[-1]), None
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(values.sum(dtype=np.float64))
        if not math.isfinite(total):
            where = np.flatnonzero(np.isinf(values))
            infinite = (int(where[0]), str(values[where[0]])) if len(where) else None
            values = values[~np.isnan(values)]
            total = float(values.sum(dtype=np.float64))
    if not len(values):
        return Tally(stray=stray)
    low, high = float(values.min()), float(values.max())
    return Tally(len(values), low, high, total, last, infinite, stray)


def survey_part(raw: RawColumn, na: tuple[str, ...]) -> Survey:
    """Survey one part of a column. Rows are counted from the part's first."""
    if raw.kind in ("number", "boolean", "date"):
        tally = tallied(raw.values)
        if not tally.count:
            return Survey(frozenset(), 0, {".": tally})
        survey = Survey(frozenset([raw.kind]), tally.count, {".": tally}, units=frozenset([""]))
        if raw.duration or raw.values.dtype == np.float32:
            return replace(survey, stored_as=frozenset(["duration" if raw.duration else "float32"]))
        return replace(survey, zones=frozenset([raw.zone])) if raw.zone else survey
    text: pa.Array = raw.values
    present = len(text) - text.null_count
    kinds = frozenset([raw.kind] if present else [])
    kinds |= {"number"} if raw.mixed and present else set()
    if raw.kind in ("category", "unreadable"):
        return Survey(kinds, present, {}, words=_distinct(text.unique()), order=raw.order)
    numbers = raw.plain_numbers(na)
    if numbers is None:
        return _survey_text(text, kinds, na)
    head = text[:_HEAD].to_numpy(zero_copy_only=False).tolist()
    point = _first_decimal_point(text, head, numbers)
    if not point and pc.match_substring(text, ".").true_count:
        return _survey_text(text, kinds, na)
    seen = dict.fromkeys(filter(None, head))
    if len(seen) <= FEW_NUMBERS + 1 and len(text) > _HEAD:
        seen = _distinct(text.unique()[: 4 * FEW_NUMBERS])
    for token in seen.keys() & MISSING_TOKENS:
        del seen[token]
    tally = tallied(numbers)
    tallies = {".": tally, ",": Tally(stray=point) if point else tally}
    units = frozenset([""] if tally.count else [])
    return Survey(kinds, present, tallies, present - tally.count, values=seen, units=units)


def _first_decimal_point(text: Any, head: list[str | None], numbers: Array) -> Located | None:
    for row, cell in enumerate(head):
        if cell and "." in cell and re.search(_DECIMAL_POINT, cell) and not np.isnan(numbers[row]):
            return row, cell
    if len(text) == len(head) or not pc.match_substring(text, ".").true_count:
        return None
    where = np.flatnonzero(matching(text.fill_null(""), _DECIMAL_POINT) & ~np.isnan(numbers))
    return (int(where[0]), text[int(where[0])].as_py()) if len(where) else None


def _survey_text(text: Any, kinds: frozenset[str], na: tuple[str, ...]) -> Survey:
    """Try every reader on each distinct cell."""
    encoded = text.dictionary_encode()  # in order of first appearance
    cells = encoded.dictionary
    codes = encoded.indices.fill_null(len(cells)).to_numpy()  # an empty cell has the last code

    def first(flags: Array) -> Located | None:
        where = np.flatnonzero(np.r_[flags, False][codes])
        return (int(where[0]), text[int(where[0])].as_py()) if len(where) else None

    read = {form: reading.read_cells(cells, form) for form in READERS}
    token = pc.is_in(cells, pa.array(MISSING_TOKENS, cells.type)).to_numpy(zero_copy_only=False)
    token |= np.isnan(without_codes(read["."], na)) & ~np.isnan(read["."])
    for values in read.values():
        values[token] = np.nan
    understood = np.any([~np.isnan(values) for values in read.values()], axis=0)
    numeric = ~(np.isnan(read["."]) & np.isnan(read[","]))
    with np.errstate(invalid="ignore", over="ignore"):
        rivals = ((".", ","), ("dmy", "mdy"), TIME_FORMS)
        two_ways = np.any([abs(read[one] - read[other]) > 0 for one, other in rivals], axis=0)
    days = np.fmin(read["dmy"], read["mdy"])
    dates = cells.filter(~np.isnan(days))
    short = days[~np.isnan(days)][~matching(dates, r"^[^:]*\p{Nd}{4}")]
    timed = dates.filter(matching(dates, ":"))
    endings = pc.replace_substring_regex(timed, r"^.*?\d(:\d\d)+[.\d]*", "").unique().tolist()
    unitless = numeric & matching(cells, r"^[-+(]?[0-9., ]+[-)]?$")
    units = set(map(reading.unit_of, cells.filter(numeric & ~unitless).tolist()))
    return Survey(
        kinds,
        len(text) - text.null_count,
        {f: tallied(np.r_[v, np.nan][codes], first(np.isnan(v) & ~token)) for f, v in read.items()},
        int(np.r_[token, False][codes].sum()),
        _distinct(cells.filter(~understood)),
        _distinct(cells.filter(understood)),
        frozenset(units | ({""} if unitless.any() else set())),
        first(two_ways),
        first(numeric & ~matching(cells, r"^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$")),
        zones=frozenset(filter(None, (zone_of(f":00{end}") for end in endings))),
        short_years=frozenset((years_of(short) % 100).tolist()),
    )
