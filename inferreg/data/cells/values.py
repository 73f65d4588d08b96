"""What the text of a cell can mean. Each reader returns None for text that it cannot read."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.arrays import Array

MISSING_TOKENS = (
    "NA", "N/A", "na", "n/a", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "<NA>", "NaT",
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
)  # fmt: skip

PLACEHOLDER = re.compile(r"[-–—?.*_/]+|n\.?[ad]\.?|missing|unknown", re.IGNORECASE)

_PLAIN: dict[int, int | None] = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))  # invisible
_PLAIN |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width forms
_PLAIN |= dict.fromkeys(map(ord, "−–‒‐‑"), ord("-"))
_PLAIN |= dict.fromkeys(map(ord, "\u00a0\u202f\u2009\u3000"), ord(" "))
_PLAIN |= {ord("’"): ord("'"), ord("￥"): ord("¥")}
_PLAIN |= {zero + digit: ord("0") + digit for zero in (0x660, 0x6F0) for digit in range(10)}

_SYMBOL = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺%‰]|°[CF]?)"
_USUAL = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,30})?")  # most figures, which need no reader to tell
_WORD = r"(?:[^\W\d_]{1,8}\.?(?:/[^\W\d_]{1,4})?[²³]?)"
_FORMATTED = re.compile(
    rf"(?P<sign>[-+(]?) *(?P<before>{_SYMBOL}|[A-Z]{{3}} )? *(?P<inner>[-+(]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?(?:[eE][-+]?[0-9]+)?)"
    rf"(?P<close>[-)]?) *(?P<after>{_SYMBOL}|{_WORD})?(?P<end>\)?)"
)


def _digits(point: str, group: str) -> re.Pattern[str]:
    groups = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    return re.compile(rf"(?:[0-9]*|{groups}|{lakhs})(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?")


DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}


def _formatted(text: str) -> re.Match[str] | None:
    return _FORMATTED.fullmatch(text.translate(_PLAIN)) if len(text) < 60 else None


def unit_of(text: str) -> str:
    """The currency sign, per cent sign or unit typed beside a number."""
    match = _formatted(text)
    return ((match["before"] or "") + (match["after"] or "")).strip() if match else ""


def is_symbol(unit: str) -> bool:
    return bool(re.fullmatch(_SYMBOL, unit))


def _number(text: str, point: str) -> float | None:
    if re.fullmatch(r"[-+−]?(inf|infinity|∞)", text, re.IGNORECASE):
        return math.inf
    match = _formatted(text)
    if not match or not DIGITS[point].fullmatch(match["digits"]):
        return None
    sign = match["sign"] + match["inner"] + match["close"] + match["end"]
    if sign not in ("", "+", "-", "()"):
        return None
    value = float(re.sub(rf"[^-+0-9eE{point}]", "", match["digits"]).replace(",", "."))
    return -value if sign in ("-", "()") else value


_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_TIME = (
    r"(?:[T ,]+(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_DATES = [
    re.compile(pattern + _TIME, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<y>\d{4}|\d\d)",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[- ]?(?P<name>[a-z]{3,9})[-., ]*(?P<y>\d{4}|\d\d)",
        r"(?P<name>[a-z]{3,9})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    )
]


POSIX_YEAR = 1969


def month_number(word: str) -> int:
    """From 1; or 0 if the word starts no month's name."""
    return next((i for i, name in enumerate(_MONTHS, 1) if name.startswith(word.lower())), 0)


def _date(text: str, day_first: bool, first_year: int = POSIX_YEAR) -> float | None:
    """Days since 1970-01-01. A two-digit year is one of the hundred from `first_year`."""
    plain = text.translate(_PLAIN)
    match = next(filter(None, (pattern.fullmatch(plain) for pattern in _DATES)), None)
    if match is None:
        return None
    part = match.groupdict()
    if "first" in part:
        order = ("first", "second") if day_first else ("second", "first")
        part["d"], part["m"] = part[order[0]], part[order[1]]
    if "name" in part:
        part["m"] = str(month_number(part["name"]))
    year = int(part["y"])
    if len(part["y"]) == 2:
        year = first_year + (year - first_year) % 100
    hour, minute = int(part["H"] or 0), int(part["M"] or 0)
    if part["half"]:
        hour = hour % 12 + (12 if part["half"].upper() == "PM" else 0)
    try:
        moment = datetime(year, int(part["m"]), int(part["d"]), hour, minute, tzinfo=UTC)
    except ValueError:
        return None
    zone = part["zone"] or "+0"
    offset = (abs(int(zone)) * 3600 + int(part["zone_minutes"] or 0) * 60) * int(zone[0] + "1")
    return (moment.timestamp() + float(part["S"] or 0) - offset) / 86_400


_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?|(?P<minus>-))?(?P<first>\d+):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)? ?(?P<half>[AP]M)?",
    re.IGNORECASE | re.ASCII,
)


def _seconds(text: str, hours_first: bool) -> float | None:
    """Of a duration, or since midnight. `hours_first` says what 12:30 is, if it could be either."""
    if not (match := _CLOCK.fullmatch(text.translate(_PLAIN))):
        return None
    first, second = int(match["first"]), int(match["second"])
    if match["half"]:
        first = first % 12 + (12 if match["half"].upper() == "PM" else 0)
    if match["third"] or match["half"] or match["days"]:
        seconds = 3600 * first + 60 * second + int(match["third"] or 0)
    else:
        seconds = (60 * first + second) * (60 if hours_first and not match["fraction"] else 1)
    total = seconds + float((match["fraction"] or "0").replace(",", "."))
    return 86_400 * int(match["days"] or 0) + (-total if match["minus"] else total)


# Named for the option that selects each: --decimal, --date-order and --time-format.
READERS: dict[str, Callable[..., float | None]] = {
    ".": partial(_number, point="."),
    ",": partial(_number, point=","),
    "dmy": partial(_date, day_first=True),
    "mdy": partial(_date, day_first=False),
    "h:m": partial(_seconds, hours_first=True),
    "m:s": partial(_seconds, hours_first=False),
    "boolean": lambda text: {"true": 1.0, "false": 0.0}.get(text.lower()),
}
TIME_FORMS = ("h:m", "m:s")


def is_value(text: str) -> bool:
    """Whether the text is a number or a date, as opposed to a name such as '1st' or 'price'."""
    unit = unit_of(text)
    readings = (READERS[form](text) for form in (".", ",", "dmy", "mdy"))
    return (not unit or is_symbol(unit)) and any(value is not None for value in readings)


def is_figure(text: str) -> bool:
    """A value, or a time. Times may also head columns, so a header is not judged by this."""
    return bool(_USUAL.fullmatch(text)) or is_value(text) or _seconds(text, True) is not None


_EXPONENT = r"([eE][-+]?[0-9]+)?"
_BARE_NUMBER = rf"^[-+]?[.,]?[0-9]([0-9.,]{{0,40}}[0-9])?\.?{_EXPONENT}$"
_ISO_DATE = r"^[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?$"
_NOT_ASCII = r"[^\x00-\x7f]"
_MAYBE_NUMBER = rf"{_NOT_ASCII}|(?i:^[-+]?inf)|^[^0-9a-z]*[0-9][0-9.,' ]*{_EXPONENT}[^0-9]*$"
_MAYBE_TIME = r"(?i)^[-−]?(\d+ days?,? \+?)?\p{Nd}+[:：]"
_DATE_START = r"\d+[-/.] ?\d+[-/.]|\d\d?(st|nd|rd|th|\.)?[- ]?[a-z]{3}|[a-z]+\.? \d"
_MAYBE_DATE = rf"(?i){_NOT_ASCII}|^({_DATE_START})"


def matching(text: Any, pattern: str) -> Array:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def read_cells(text: Any, form: str, first_year: int = POSIX_YEAR) -> Array:
    """What `READERS[form]` makes of each trimmed cell, with NaN where it makes nothing."""
    # Arrow reads the usual spellings and rules out plain words; only the rest go through Python.
    values, reader = np.full(len(text), np.nan), READERS[form]
    if form in DIGITS:
        bare = matching(text, _BARE_NUMBER)  # only digits and marks
        valid = bare & matching(text, f"^[-+]?{DIGITS[form].pattern}$")
        digits = pc.replace_substring(text.filter(valid), "," if form == "." else ".", "")
        values[valid] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
        left = ~bare & matching(text, _MAYBE_NUMBER)
    elif form == "boolean":
        left = matching(text, "(?i)^(true|false)$")
    elif form in TIME_FORMS:
        left = matching(text, _MAYBE_TIME)
    else:
        reader = partial(reader, first_year=first_year)
        iso = matching(text, _ISO_DATE)
        try:
            moments = pc.ascii_rtrim(text.filter(iso), "Z").cast(pa.timestamp("us"))
            values[iso] = moments.cast(pa.int64()).to_numpy() / 86_400e6
        except pa.ArrowInvalid:  # such as 30 February
            iso = np.zeros_like(iso)
        left = ~iso & matching(text, _MAYBE_DATE)
    if left.any():
        values[left] = np.array([*map(reader, text.filter(left).tolist())], np.float64)
    return values
