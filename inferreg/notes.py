"""Notes: what was decided on the user's behalf, and what to be careful about."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from inferreg.catalogue import CATALOGUE
from inferreg.errors import InferregWarning
from inferreg.inert import escaped

_MOST_ALIKE = 5


@dataclass(frozen=True)
class Note:
    """A remark on a result.

    Attributes
    ----------
    code : str
        A stable name for the kind of remark, for programs to test.
    severity : str
        "info" or "caution".
    message : str
        The cause and the remedy, for people to read.
    """

    code: str
    severity: str
    message: str

    def __str__(self) -> str:
        return f"{'Caution' if self.severity == 'caution' else 'Note'}: {escaped(self.message)}"


def remark(code: str, message: str) -> Note:
    """A note with the severity that the catalogue gives its code."""
    return Note(code, CATALOGUE[code].severity, message)


def condensed(notes: Sequence[Note]) -> tuple[Note, ...]:
    """The notes, with no more than a few of any one kind."""
    total, seen = Counter(note.code for note in notes), Counter[str]()
    kept = []
    for note in notes:
        seen[note.code] += 1
        others = total[note.code] - _MOST_ALIKE
        if seen[note.code] == _MOST_ALIKE and others:
            kept.append(
                replace(note, message=f"{note.message} The like holds for {others:,} more.")
            )
        elif seen[note.code] <= _MOST_ALIKE:
            kept.append(note)
    return tuple(kept)


_collector: ContextVar[list[Note] | None] = ContextVar("collector", default=None)


@contextmanager
def collected() -> Iterator[list[Note]]:
    """Gathers the cautions that would have been warnings, for the caller to pass on."""
    notes: list[Note] = []
    token = _collector.set(notes)
    try:
        yield notes
    finally:
        _collector.reset(token)


def _levels_to_the_user() -> int:
    """The `stacklevel`, for our caller, of the nearest code that is not the package's."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("inferreg."):
        frame, level = frame.f_back, level + 1
    return level


def warn(notes: Iterable[Note]) -> None:
    """Issue each caution as a warning, at the user's line."""
    for note in (note for note in notes if note.severity == "caution"):
        if (collector := _collector.get()) is None:
            warning = InferregWarning(note.message, note.code)
            warnings.warn(warning, stacklevel=_levels_to_the_user())
        else:
            collector.append(note)
