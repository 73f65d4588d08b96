"""The error and the warning that users see."""

import difflib
from collections.abc import Iterable

from inferreg.formatting import escaped


class InferregError(ValueError):
    """A mistake in the data or the request. The message says what to do about it."""

    def __str__(self) -> str:
        return escaped(super().__str__())


class InferregWarning(UserWarning):
    """A result was computed, but there is a reason to be careful with it.

    `code` is that of its note. The message starts with it too, so that a filter can name it.
    """

    def __init__(self, message: str = "", code: str = "") -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.code, escaped(self.args[0])]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest known name, or nothing if none is near."""
    by_key = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold()[:200], by_key, n=1, cutoff=0.55)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""
