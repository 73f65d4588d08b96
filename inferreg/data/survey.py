"""A summary of a column that merges across parts, so that its type is settled on all of it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from inferreg.arrays import Array
from inferreg.data.cells import MISSING_TOKENS, READERS, unit_of
from inferreg.data.raw import Raw, plain_numbers

MOST_LABELS = 20_000  # distinct labels remembered in a survey
_THREE_DECIMALS = r"^[-+]?([1-9][0-9]{0,2}(\.[0-9]{3})+|[0-9]+)$"

Cell = tuple[int, str]  # a row's position, and its text


def _earlier(first: Cell | None, second: Cell | None) -> Cell | None:
    return first or second


@dataclass(frozen=True)
class Tally:
    """The cells that one way of reading understands."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    last: float = math.nan
    infinite: Cell | None = None
    stray: Cell | None = None  # the first cell that it does not understand

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.count + other.count,
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            other.last,
            _earlier(self.infinite, other.infinite),
            _earlier(self.stray, other.stray),
        )


@dataclass(frozen=True)
class Survey:
    kinds: frozenset[str]
    present: int  # cells that are not empty
    tallies: dict[str, Tally]  # by reader; "." also holds values that were stored as numbers
    tokens: int = 0  # cells such as NA
    words: Counter[str] = field(default_factory=Counter)  # cells that no reader understands
    values: Counter[str] = field(default_factory=Counter)  # a few of those that one does
    units: frozenset[str] = frozenset()
    two_ways: Cell | None = None  # a cell such as 1,234 or 01/02/2024
    dressed: Cell | None = None  # a number with separators, a unit or an unusual sign
    order: tuple[str, ...] = ()

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.kinds | other.kinds,
            self.present + other.present,
            {form: self.tally(form) + other.tally(form) for form in self.tallies | other.tallies},
            self.tokens + other.tokens,
            _bounded(self.words + other.words),
            _bounded(self.values + other.values),
            self.units | other.units,
            _earlier(self.two_ways, other.two_ways),
            _earlier(self.dressed, other.dressed),
            tuple(dict.fromkeys(self.order + other.order)),
        )

    def tally(self, form: str) -> Tally:
        return self.tallies.get(form, Tally())


def _bounded(counts: Counter[str]) -> Counter[str]:
    return counts if len(counts) <= MOST_LABELS else Counter(dict(counts.most_common(MOST_LABELS)))


def _tally(values: Array, offset: int, stray: Cell | None = None) -> Tally:
    if not len(values):
        return Tally()
    last = float(values[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        total, infinite = float(values.sum(dtype=np.float64)), None
        if not math.isfinite(total):
            where = np.flatnonzero(np.isinf(values))
            infinite = (offset + int(where[0]), str(values[where[0]])) if len(where) else None
            values = values[~np.isnan(values)]
            total = float(values.sum(dtype=np.float64))
    if not len(values):
        return Tally(stray=stray)
    return Tally(
        len(values), float(values.min()), float(values.max()), total, last, infinite, stray
    )


def survey_part(raw: Raw, offset: int, na: tuple[str, ...]) -> Survey:
    """Survey the part of a column whose first cell is in row `offset`."""
    if raw.kind in ("number", "boolean", "date"):
        tally = _tally(raw.values, offset)
        return Survey(frozenset([raw.kind] if tally.count else []), tally.count, {".": tally})
    text = raw.values
    present = len(text) - text.null_count
    kinds = frozenset([raw.kind] if present else [])
    if raw.kind == "category":
        words = Counter(
            {c["values"]: c["counts"] for c in text.drop_null().value_counts().tolist()}
        )
        return Survey(kinds, present, {}, words=_bounded(words), order=raw.order)
    numbers = plain_numbers(text, na)
    stray = None if numbers is None else _first_decimal_point(text, numbers, offset)
    if numbers is None or (stray is None and not _whole(text)):
        return _survey_text(text, offset, kinds)
    tally = _tally(numbers, offset)
    tokens = present - tally.count
    seen = Counter(text[:200].drop_null().tolist())
    return Survey(
        kinds,
        present,
        {".": tally, ",": Tally(stray=stray) if stray else tally},
        tokens,
        values=Counter({cell: n for cell, n in seen.items() if cell not in MISSING_TOKENS}),
        units=frozenset([""] if tally.count else []),
    )


def _whole(text: Any) -> bool:
    return not pc.any(pc.match_substring(text, ".")).as_py()


def _first_decimal_point(text: Any, numbers: Array, offset: int) -> Cell | None:
    """The first cell whose point cannot be a thousands separator, such as 1.5 or 0.125."""
    for size in (64, len(text)):
        head = text[:size]
        grouped = pc.match_substring_regex(head, _THREE_DECIMALS)
        decimal = pc.and_not(pc.match_substring(head, "."), grouped).fill_null(False)
        where = np.flatnonzero(decimal.to_numpy(zero_copy_only=False) & ~np.isnan(numbers[:size]))
        if len(where):
            return offset + int(where[0]), text[int(where[0])].as_py()
    return None


def _survey_text(text: Any, offset: int, kinds: frozenset[str]) -> Survey:
    """Try every reader on each distinct cell."""
    encoded = text.dictionary_encode()  # in order of first appearance
    cells = encoded.dictionary.tolist()
    codes = encoded.indices.fill_null(len(cells)).to_numpy()
    counts = np.bincount(codes, minlength=len(cells) + 1)
    token = np.array([cell in MISSING_TOKENS for cell in cells] + [True])

    def first(flags: Array) -> Cell | None:
        where = np.flatnonzero(flags[codes])
        return (offset + int(where[0]), cells[codes[where[0]]]) if len(where) else None

    read = {
        form: np.array([reader(cell) for cell in cells] + [None], dtype=np.float64)
        for form, reader in READERS.items()
    }
    understood = np.any([~np.isnan(values) for values in read.values()], axis=0)
    numeric = ~(np.isnan(read["."]) & np.isnan(read[","]))
    with np.errstate(invalid="ignore"):
        two_ways = (abs(read["."] - read[","]) > 0) | (abs(read["dmy"] - read["mdy"]) > 0)
    bare = np.array([not cell.strip("0123456789.eE+-") and cell[-1] != "-" for cell in cells] + [1])
    return Survey(
        kinds,
        int(counts[:-1].sum()),
        {f: _tally(v[codes], offset, first(np.isnan(v) & ~token)) for f, v in read.items()},
        int(counts[:-1][token[:-1]].sum()),
        _bounded(Counter({cells[i]: int(counts[i]) for i in np.flatnonzero(~understood[:-1])})),
        _bounded(Counter({cells[i]: int(counts[i]) for i in np.flatnonzero(understood)})),
        frozenset(unit_of(cells[i]) for i in np.flatnonzero(numeric)),
        first(two_ways),
        first(numeric & (bare == 0)),
    )
