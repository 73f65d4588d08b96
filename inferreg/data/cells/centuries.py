"""The century of dates that give two digits of their year."""

import re
from collections.abc import Collection
from datetime import date

_AHEAD = 10  # years that a column which starts in the past may plausibly run into the future
_FAR_AHEAD = 30  # dates that could all lie within so many years may be maturities, say
_LEAST_GAP = 5  # years without a date, to tell where a column ends and where it begins
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|geburt|naissance|nacimiento", re.IGNORECASE)


def first_year_of(years: Collection[int], name: str) -> int | None:
    """The year of the earliest date, or None if the column would make sense in several ways.

    The dates are taken to lie as close together as they can, and to end as late as is plausible.
    """
    now, rising = date.today().year, sorted(years)
    gap, first = max((b - a, b) for a, b in zip([rising[-1] - 100, *rising], rising, strict=False))
    is_past, span = _BIRTH.search(name), 100 - gap
    latest = now if is_past else now + _AHEAD
    start = latest - span - (latest - span - first) % 100
    are_days = 1 <= rising[0] <= 3 and 28 <= rising[-1] <= 31  # as in 24-01-31
    if are_days or (not is_past and start + 100 + span <= now + _FAR_AHEAD):
        return None
    return start if now - 100 < start <= now + 1 and gap >= _LEAST_GAP else None
