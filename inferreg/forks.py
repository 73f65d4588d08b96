"""Work that is set aside to a copy of this process, since threads would queue for the interpreter.

Only the command allows it, and only on Linux: a library must not fork its user's process.
"""

import gc
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from inferreg.parallel import cores
from inferreg.progress import counted
from inferreg.status import not_while_forking

T = TypeVar("T")
R = TypeVar("R")

allowed: ContextVar[bool] = ContextVar("allowed", default=False)


def can_fork() -> bool:
    return allowed.get() and sys.platform == "linux" and cores() > 1


def _serve(task: Callable[[], Any], answers: Connection, other_end: Connection) -> None:
    other_end.close()
    sys.stderr = sys.__stderr__  # not through the line of progress, whose thread was not copied
    allowed.set(False)
    gc.freeze()
    with suppress(BaseException):  # the parent then does the task, and meets the same error
        value = task()
        gc.collect()  # which removes any temporary file that the task made
        answers.send(value)


class Aside(Generic[R]):
    """A task under way. It must change nothing that is needed later, and give what pickles."""

    def __init__(self, task: Callable[[], R]) -> None:
        context = multiprocessing.get_context("fork")
        self._task, (self._answers, theirs) = task, context.Pipe(duplex=False)
        self._copy = context.Process(target=_serve, args=(task, theirs, self._answers), daemon=True)
        with (
            not_while_forking,
            theirs,
            suppress(OSError),
        ):  # there may be no room for another process
            self._copy.start()

    @property
    def is_ready(self) -> bool:
        return self._answers.poll()

    def result(self) -> R:
        with self._answers, suppress(EOFError, OSError):
            return self._answers.recv()
        return self._task()


def in_halves(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`task` of each item, with every other one set aside. Only where `can_fork`."""
    aside = Aside(lambda: [task(item) for item in items[1::2]])
    found: list[Any] = list(items)
    found[::2], found[1::2] = [task(item) for item in counted(items[::2])], aside.result()
    return found
