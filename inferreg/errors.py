"""The error and the warning that users see, and checks of their arguments."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InferregError(ValueError):
    """A mistake in the data or the request. The message says what to do about it."""


class InferregWarning(UserWarning):
    """A result was computed, but there is a reason to be careful with it."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest known name, or nothing if none is near."""
    by_key = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_key, n=1, cutoff=0.55)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    """The allowed spelling of `value`, matched without regard to case, '-' or '_'."""
    for option in allowed:
        if str(value).casefold().replace("-", "_") == option.casefold().replace("-", "_"):
            return option
    raise InferregError(f"{name} is {value!r}, but must be one of: {', '.join(allowed)}.")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InferregError(f"{name} is {value!r}, but must be a whole number, {least} or more.")
    return int(value)


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, ends included."""
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    bounds = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    raise InferregError(f"{name} is {value!r}, but must be a number, {bounds}.")


def positive(name: str, value: Any) -> float:
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    raise InferregError(f"{name} is {value!r}, but must be a positive number.")


def confidence_level(level: Any) -> float:
    if isinstance(level, Real) and 0 < float(level) < 1:
        return float(level)
    raise InferregError(f"level is {level!r}, but must lie between 0 and 1, such as 0.95.")
