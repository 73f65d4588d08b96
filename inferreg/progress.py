"""Long work says what it is doing; the command line shows it, and the library stays silent."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(step: str) -> None:
    if show := listener.get():
        show(step)
