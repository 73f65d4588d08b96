"""Running steps in order, with some set aside to another process until they are needed."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from inferreg.models.base import Fit
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, Note, remark
from inferreg.parallel import ForkedTask
from inferreg.progress import announce

_SKIPPED = "step_skipped"

T = TypeVar("T")
Noted = tuple[T, Sequence[Note]]
Fits = dict[str, Fit]
Main = WaldFit | None  # the one with standard errors, if it was asked for
Tested = WaldFit | None  # the fit that the findings come from


@dataclass(frozen=True)
class Step:
    gives: str
    run: Callable[..., Noted[Any]]
    optional: str = ""  # its name in the note, if the report can do without it
    demanded_by: str = ""  # an option that makes it necessary after all
    forked: str = ""  # what it does, if it may run in another process


@contextmanager
def skipping(what: str, notes: list[Note], is_optional: object = True) -> Iterator[None]:
    """Work that the report can do without must not cost the report, however it fails."""
    try:
        yield
    except Exception as error:
        if not is_optional:
            raise
        why = str(error)
        if not isinstance(error, InferregError):
            why = f"It failed with {type(error).__name__}: {why.rstrip('.')}."
        notes.append(remark(_SKIPPED, f"Skipped {what}. {why}"))


def _outcome(step: Step, inputs: Sequence[Any], is_demanded: bool) -> Noted[Any]:
    notes: list[Note] = []
    with skipping(step.optional, notes, step.optional and not is_demanded):
        return step.run(*inputs)
    return None, notes


@dataclass
class Run:
    found: dict[str, Any]
    said: dict[str, Sequence[Note]] = field(default_factory=dict)  # in the order of the steps
    _pending: dict[str, tuple[Step, ForkedTask[Noted[Any]]]] = field(default_factory=dict)

    def _value(self, name: str) -> Any:
        if name in self._pending:
            step, forked = self._pending.pop(name)
            announce(step.forked)
            self.found[name], self.said[name] = forked.result()
        return self.found[name]

    def take(self, step: Step, forks: bool = False) -> None:
        inputs = [self._value(name) for name in inspect.signature(step.run).parameters]
        task = partial(_outcome, step, inputs, step.demanded_by in self.found["asked"].given)
        if step.forked and forks:
            self._pending[step.gives], self.said[step.gives] = (step, ForkedTask(task)), []
        else:
            self.found[step.gives], self.said[step.gives] = task()

    def finish(self, steps: Sequence[Step], forks: bool, meanwhile: Callable[[], object]) -> None:
        """`meanwhile` fills the wait for those that were set aside."""
        for step in steps:
            self.take(step, forks)
        announce("Gathering the results")
        meanwhile()
        for name in list(self._pending):
            self._value(name)

    @property
    def notes(self) -> list[Note]:
        return [note for said in self.said.values() for note in said]

    @property
    def skipped(self) -> dict[str, str]:
        pairs = ((name, note) for name, said in self.said.items() for note in said)
        return {name: note.message for name, note in pairs if note.code == _SKIPPED}
