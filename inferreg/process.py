"""Settings of the whole process, borrowed so that overlapping calls leave them as they were."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Held while a library that saves and restores such a setting is at work, as matplotlib does.
process_settings = threading.RLock()

_limiting_blas = threading.Lock()
_ignoring: ContextVar[bool] = ContextVar("ignoring", default=False)


class _MatchesWhileIgnoring(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _ignoring.get()


class _IgnoredHere(Warning, metaclass=_MatchesWhileIgnoring):
    """In a filter: every warning of a thread that is in `warnings_ignored`, and no other."""


@contextmanager
def warnings_ignored(message: str = "") -> Iterator[None]:
    """On this thread alone. `catch_warnings` would silence every thread, and undo their filters."""
    filters: Any = warnings.filters
    entry, token = ("ignore", re.compile(message), _IgnoredHere, None, 0), _ignoring.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _ignoring.reset(token)
        with suppress(ValueError):  # the user has reset the filters
            filters.remove(entry)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """BLAS's own threads would fight ours, and spin on after each small product.

    Of overlapping calls only the first sets the limit: a later one would take it for the user's
    own, and restore it. Nor can the last restore it, since only the thread that set it may.
    """
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield
