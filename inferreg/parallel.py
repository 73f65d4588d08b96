"""Threads and forks, with results in a fixed order so that sums repeat; and the process's settings.

Those settings are borrowed so that overlapping calls leave them as they were. A fork serves where
threads would queue for the interpreter. Only the command allows it, and only on Linux: a library
must not fork its user's process.
"""

import gc
import multiprocessing
import os
import re
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

from inferreg.progress import not_while_forking

# Held while a library that saves and restores such a setting is at work, as matplotlib does.
process_settings = threading.RLock()

_controller = cache(ThreadpoolController)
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


T = TypeVar("T")
R = TypeVar("R")

_PREFIX = "inferreg-worker"
_MOST_THREADS = 8  # each holds a block, so this also bounds a pass's memory

forking_allowed: ContextVar[bool] = ContextVar("forking_allowed", default=False)


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return min(available or os.cpu_count() or 1, _MOST_THREADS)


def in_order(task: Callable[[T], R], items: Sequence[T], threads: bool = True) -> Iterator[R]:
    """`task` of each item, computed a few items ahead. A nested call stays on its thread."""
    workers = min(cores(), len(items))
    if workers < 2 or not threads or threading.current_thread().name.startswith(_PREFIX):
        yield from map(task, items)
        return
    with single_blas_thread():
        pool = ThreadPoolExecutor(workers, _PREFIX)
        submitted = (pool.submit(task, item) for item in items)
        try:
            pending = deque(islice(submitted, 2 * workers))
            for _ in items:
                pending.extend(islice(submitted, 1))
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def can_fork() -> bool:
    return forking_allowed.get() and sys.platform == "linux" and cores() > 1


def _serve(task: Callable[[], Any], answers: Connection, other_end: Connection) -> None:
    other_end.close()
    sys.stderr = sys.__stderr__  # not through the line of progress, whose thread was not copied
    forking_allowed.set(False)
    gc.freeze()
    with suppress(BaseException):  # the parent then does the task, and meets the same error
        value = task()
        gc.collect()  # which removes any temporary file that the task made
        answers.send(value)


class ForkedTask(Generic[R]):
    """A task under way. It must change nothing that is needed later, and give what pickles."""

    def __init__(self, task: Callable[[], R]) -> None:
        context = multiprocessing.get_context("fork")
        self._task, (self._answers, theirs) = task, context.Pipe(duplex=False)
        arguments = task, theirs, self._answers
        self._child = context.Process(target=_serve, args=arguments, daemon=True)
        # There may be no room for another process.
        with not_while_forking, theirs, suppress(OSError):
            self._child.start()

    def result(self) -> R:
        with self._answers, suppress(EOFError, OSError):
            return self._answers.recv()
        return self._task()


def forked_map(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`task` of each item, with every other one in a fork. Only where `can_fork`."""
    forked = ForkedTask(lambda: [task(item) for item in items[1::2]])
    found: list[Any] = list(items)
    found[::2], found[1::2] = [task(item) for item in items[::2]], forked.result()
    return found
