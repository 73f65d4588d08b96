"""Work on threads, with results in a fixed order so that sums repeat exactly."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from inferreg.process import single_blas_thread
from inferreg.progress import weighed

T = TypeVar("T")
R = TypeVar("R")

_PREFIX = "inferreg-worker"
_MOST_THREADS = 8  # each holds a block, so this also bounds a pass's memory


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return min(available or os.cpu_count() or 1, _MOST_THREADS)


def _in_worker() -> bool:
    return threading.current_thread().name.startswith(_PREFIX)


def in_order(task: Callable[[T], R], items: Sequence[T], threads: bool = True) -> Iterator[R]:
    """`task` of each item, computed a few items ahead. A nested call stays on its thread."""
    return weighed(_computed(task, items, threads), [1] * len(items))


def _computed(task: Callable[[T], R], items: Sequence[T], threads: bool) -> Iterator[R]:
    workers = min(cores(), len(items))
    if workers < 2 or not threads or _in_worker():
        yield from map(task, items)
        return
    pending: deque[Future[R]] = deque()
    with single_blas_thread():
        pool = ThreadPoolExecutor(workers, _PREFIX)
        try:
            for item in items:
                pending.append(pool.submit(task, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
