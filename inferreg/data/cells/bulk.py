"""The readers of `values`, applied to many cells at once.

Arrow reads the usual spellings and rules out plain words; only the rest go through Python.
"""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.arrays import Array
from inferreg.data.cells.values import DIGITS, POSIX_YEAR, READERS, TIME_FORMS

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_BARE_NUMBER = rf"^[-+]?[.,]?[0-9]([0-9.,]{{0,40}}[0-9])?\.?{_EXPONENT}$"
_ISO_DATE = r"^[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?$"
_NOT_ASCII = r"[^\x00-\x7f]"
_MAYBE_NUMBER = rf"{_NOT_ASCII}|(?i:^[-+]?inf)|^[^0-9a-z]*[0-9][0-9.,' ]*{_EXPONENT}[^0-9]*$"
_MAYBE_TIME = r"(?i)^[-−]?(\d+ days?,? \+?)?\p{Nd}+[:：]"
_MAYBE_DATE = (
    rf"(?i){_NOT_ASCII}|^(\d+[-/.] ?\d+[-/.]|\d\d?(st|nd|rd|th|\.)?[- ]?[a-z]{{3}}|[a-z]+\.? \d)"
)


def matching(text: Any, pattern: str) -> Array:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def read_cells(text: Any, form: str, first_year: int = POSIX_YEAR) -> Array:
    """What `READERS[form]` makes of each trimmed cell, with NaN where it makes nothing."""
    values, reader = np.full(len(text), np.nan), READERS[form]
    if form in DIGITS:
        left = ~_bare_numbers(text, form, values) & matching(text, _MAYBE_NUMBER)
    elif form == "boolean":
        left = matching(text, "(?i)^(true|false)$")
    elif form in TIME_FORMS:
        left = matching(text, _MAYBE_TIME)
    else:
        reader = partial(reader, first_year=first_year)
        left = ~_iso_dates(text, values) & matching(text, _MAYBE_DATE)
    if left.any():
        values[left] = np.array([*map(reader, text.filter(left).tolist())], np.float64)
    return values


def _bare_numbers(text: Any, point: str, values: Array) -> Array:
    """Fill in the cells that are only digits and marks, and say which those are."""
    bare = matching(text, _BARE_NUMBER)
    valid = bare & matching(text, f"^[-+]?{DIGITS[point].pattern}$")
    digits = pc.replace_substring(text.filter(valid), "," if point == "." else ".", "")
    values[valid] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return bare


def _iso_dates(text: Any, values: Array) -> Array:
    iso = matching(text, _ISO_DATE)
    try:
        moments = pc.ascii_rtrim(text.filter(iso), "Z").cast(pa.timestamp("us"))
    except pa.ArrowInvalid:  # such as 30 February
        return np.zeros_like(iso)
    values[iso] = moments.cast(pa.int64()).to_numpy() / 86_400e6
    return iso
