"""Numbers and lists as text, and users' text made safe for a terminal or a spreadsheet."""

import codecs
import math
import re
import sys
from collections.abc import Iterable

MISSING = "–"
MOST_LISTED = 6


def figure(value: float | None, digits: int = 4) -> str:
    """`value` to `digits` significant digits; whole digits are never rounded away."""
    if value is None or math.isnan(value):
        return MISSING
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    if not 1e-4 <= abs(value) < 1e10:
        return f"{value:.{digits - 1}e}"
    rounded = float(f"{value:.{digits - 1}e}")
    return f"{value:,.{max(digits - 1 - _magnitude(rounded), 0)}f}"


def short(value: float, digits: int = 4) -> str:
    """As `figure`, without trailing zeros: for values from the data rather than estimates."""
    text = figure(value, digits)
    if abs(value) < 10_000:
        text = text.replace(",", "")  # a year has no separator
    digits_shown, e, exponent = text.partition("e")
    return (digits_shown.rstrip("0").rstrip(".") if "." in text else digits_shown) + e + exponent


def to_precision(value: float, uncertainty: float, digits: int = 2) -> str:
    """`value` down to the place of the last of `digits` significant digits of `uncertainty`."""
    if not (math.isfinite(value) and 0 < uncertainty < math.inf):
        return figure(value)
    places = digits - 1 - _magnitude(uncertainty)
    if places > 7 or abs(value) >= 1e10:
        kept = _magnitude(value) + places if value else 0
        return f"{value:.{min(max(kept, 1), 15)}e}"
    return f"{round(value, max(places, 0)) + 0.0:,.{max(places, 0)}f}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return MISSING
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def percent(share: float, places: int = 0) -> str:
    return f"{100 * share:,.{places}f}%" if math.isfinite(share) else MISSING


def level_text(level: float) -> str:
    return f"{100 * level:g}%"


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], most: int = MOST_LISTED) -> str:
    """'a, b and c'; past `most` items, 'a, b and 7 more'."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(items: Iterable[object], most: int = MOST_LISTED) -> str:
    return listing((f"'{item}'" for item in items), most)


def row_list(positions: Iterable[int]) -> str:
    """'rows 3 and 8' from 0-based positions: users count data rows from 1."""
    numbers = [int(position) + 1 for position in positions]
    return f"{'row' if len(numbers) == 1 else 'rows'} {listing(numbers)}"


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


# Control characters but for newline and tab, and those that reorder the text after them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A spreadsheet may start a cell after any of these separators, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[-=+@＝＋－＠])""")
_NEGATIVE = re.compile(r"-(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_PLAINER = {"²": "^2", "³": "^3", "–": "-", "−": "-", "×": "x", "…": "...", "√": "sqrt"}

PLAINLY = "inferreg.plainly"  # as `errors`, for an encoding that lacks a character


def _plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _PLAINER.get(character) or ascii(character)[1:-1], error.start + 1


codecs.register_error(PLAINLY, _plainly)


def escaped(text: str) -> str:
    """With each control character spelt out, as Python would."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def for_console(text: str) -> str:
    """Text that `print` can always write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return escaped(text).encode(encoding, PLAINLY).decode(encoding)


def for_spreadsheet(text: str) -> str:
    """With an apostrophe wherever a formula could start. A negative number is left as one."""
    return text if _NEGATIVE.fullmatch(text) else _FORMULA.sub(r"\1'", escaped(text))
