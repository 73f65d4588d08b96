"""Numbers and lists as people read them."""

import math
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
