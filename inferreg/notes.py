"""What the user is told: errors, notes on what was decided for them, cautions and remedies."""

import difflib
import inspect
import json
import shlex
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeVar

from inferreg.catalogue import CATALOGUE
from inferreg.formatting import MOST_LISTED, escaped
from inferreg.registry import METHODS, READING

T = TypeVar("T")

CLEAR = 0.01  # the p-value below which a check sees a departure
_MOST_ALIKE = 5
_NOT_THE_USERS = ("inferreg.", "contextlib")  # a context manager that decorates adds a frame
Audience = Literal["python", "read_table", "shell"]
_audience: ContextVar[Audience] = ContextVar("audience", default="python")
_OTHER_FLAGS = {"kind": "interval", "method": "show"}  # of predict_interval and infer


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
    names : tuple of str
        The columns and terms that the message quotes, in its order. A report shows their labels.
    rows : tuple of int
        The first rows of the data that it is about, counted from 1.
    """

    code: str
    severity: str
    message: str
    names: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{'Caution' if self.severity == 'caution' else 'Note'}: {escaped(self.message)}"


def remark(code: str, message: str, names: Iterable[str] = (), rows: Iterable[int] = ()) -> Note:
    """A note with the severity that the catalogue gives its code."""
    said = (str(name) for name in names if f"'{name}'" in message)  # a long list is cut
    quoted = tuple(sorted(set(said), key=lambda name: message.index(f"'{name}'")))
    listed = tuple(map(int, islice(rows, MOST_LISTED)))
    return Note(code, CATALOGUE[code].severity, message, quoted, listed)


def condensed(notes: Sequence[Note]) -> tuple[Note, ...]:
    """The notes, with no more than a few of any one kind."""
    total, seen = Counter(note.code for note in notes), Counter[str]()
    kept = []
    for note in notes:
        seen[note.code] += 1
        others = total[note.code] - _MOST_ALIKE
        if seen[note.code] == _MOST_ALIKE and others:
            message = f"{note.message} The like holds for {others:,} more."
            kept.append(replace(note, message=message))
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


def warn(notes: Iterable[Note]) -> None:
    """Issue each caution as a warning, at the user's line."""
    for note in (note for note in notes if note.severity == "caution"):
        if (collector := _collector.get()) is None:
            frame, level = inspect.currentframe(), 1
            while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
                frame, level = frame.f_back, level + 1
            warnings.warn(InferregWarning(note.message, note.code), stacklevel=level)
        else:
            collector.append(note)


def warned(answer: T, notes: Iterable[Note]) -> T:
    warn(notes)
    return answer


@dataclass(frozen=True)
class Diagnostic:
    code: str
    check: str
    test: str
    statistic: float
    p_value: float
    size: float  # of the departure; see `inference.diagnostics`
    verdict: str  # ok; minor (detectable, but small); handled (by the covariance); or problem
    finding: str
    consequence: str = "None."
    remedy: str = "None needed."
    is_sorted: bool = False  # the rows are, by the response
    names: tuple[str, ...] = ()  # as in `Note`, of the finding and the remedy
    rows: tuple[int, ...] = ()

    def notes(self) -> list[Note]:
        message = f"{self.finding} {self.consequence} {self.remedy}"
        if self.is_sorted:
            return [remark("sorted_by_response", message)]
        is_problem = self.verdict == "problem"
        return [remark(self.code, message, self.names, self.rows)] if is_problem else []

    def found(
        self, verdict: str, finding: str, consequence: str = consequence, remedy: str = remedy
    ) -> "Diagnostic":
        said = replace(self, finding=finding, consequence=consequence, remedy=remedy)
        return replace(said, verdict=verdict)

    def judged(self, large: bool, finding: str, consequence: str, remedy: str) -> "Diagnostic":
        """The verdict of a test, given what to say if it finds a large departure."""
        if not self.p_value < CLEAR:
            return self
        if not large:
            return self.found("minor", finding, "Too small to matter much.", self.remedy)
        return self.found("problem", finding, consequence, remedy)

    def handled(self, remedy: str) -> "Diagnostic":
        if self.verdict != "problem":
            return self
        return self.found("handled", self.finding, "The chosen errors allow for it.", remedy)


def flag_words(option: str, value: object = None) -> list[str]:
    """An option and its value, as words of a command line."""
    name = "label" if option == "labels" else option.replace("_", "-")
    if isinstance(value, Mapping):
        return flag_words(option, [f"{column}={text}" for column, text in value.items()])
    if value is None:
        return [f"--{name}"]
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    if isinstance(value, list | tuple):
        return [word for item in value for word in flag_words(option, item)]
    return [f"--{name}={value}"] if str(value).startswith("-") else [f"--{name}", str(value)]


@dataclass(frozen=True)
class Remedy:
    """An option to try, spelt for whoever will read it: `cov="HC3"`, or `--cov HC3`."""

    option: str
    value: str | int | Sequence[str | float] | None = None  # None leaves the value to the user

    def __str__(self) -> str:
        if _audience.get() == "shell":
            flag = self.option if self.value in METHODS else _OTHER_FLAGS.get(self.option)
            return shlex.join(flag_words(flag or self.option, self.value))
        value = "" if self.value is None else json.dumps(self.value, ensure_ascii=False)
        value = str(self.value) if isinstance(self.value, bool) else value
        if self.option in READING and _audience.get() == "python":
            return f'read={{"{self.option}": {value or "..."}}}'
        return f"{self.option}={value}"


def bootstrap_of(term: str) -> str:
    if _audience.get() == "shell":
        return f"inferreg fit --show bootstrap {Remedy('focus', str(term))}"
    return f"the fit's bootstrap({json.dumps(str(term), ensure_ascii=False)})"


@contextmanager
def addressing(audience: Audience) -> Iterator[None]:
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


def _run_for(audience: Audience, task: Callable[[Any], Any], item: Any) -> Any:
    with addressing(audience):
        return task(item)


def with_audience(task: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The task, still addressing this audience when another thread or machine runs it."""
    return partial(_run_for, _audience.get(), task)
