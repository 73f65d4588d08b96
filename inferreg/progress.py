"""Long work says what it is doing, and a terminal or a notebook shows that with the time left."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
Show = Callable[[str], object]

_ENOUGH_SHARE, _ENOUGH_SECONDS = 0.02, 0.5  # of a loop, to estimate the rest from
_INTERVAL = 0.5  # seconds between lines

# A copy of the process that was made amid a line could inherit a lock that nothing will release.
not_while_forking = threading.Lock()


@dataclass(eq=False)
class _Loop:
    started: float
    is_whole: bool  # nothing of any length follows it
    done: float = 0.0  # as a share of the loop
    current: float = 0.0  # the share of the item in hand
    furthest: float = 0.0  # that has been shown


@dataclass
class Progress:
    step: str = "Starting"
    loops: list[_Loop] = field(default_factory=list)  # the outermost first

    def line(self, now: float) -> str:
        """The step and the time left, at the pace so far."""
        loops, done = list(self.loops), 0.0
        for loop in reversed(loops):
            done = loop.done + loop.current * done
        if loops and loops[0].is_whole:  # or it would fall back between a step's passes
            done = loops[0].furthest = max(done, loops[0].furthest)
        if done < _ENOUGH_SHARE or (spent := now - loops[0].started) < _ENOUGH_SECONDS:
            return self.step
        where = "" if loops[0].is_whole else " in this pass"
        return f"{self.step}: about {_rounded(spent * (1 - done) / done)} left{where}"


def _rounded(seconds: float) -> str:
    if seconds > 90:
        return f"{round(seconds / 60):,} min"
    return f"{5 * round(seconds / 5) if seconds > 15 else max(math.ceil(seconds), 1)} s"


watched: ContextVar[Progress | None] = ContextVar("watched", default=None)


def announce(step: str) -> None:
    if progress := watched.get():
        progress.step = step


def tracked(items: Iterable[T], weights: Sequence[float], is_whole: bool = False) -> Iterator[T]:
    """The items, as each takes its weight's share of the work. Loops within subdivide that."""
    if not (progress := watched.get()):
        yield from items
        return
    total = sum(weights) or 1
    shares = iter(weight / total for weight in weights)
    loop = _Loop(time.monotonic(), is_whole, 0.0, next(shares, 0))
    progress.loops.append(loop)
    try:
        for item in items:
            yield item
            loop.done, loop.current = loop.done + loop.current, next(shares, 0)
    finally:
        progress.loops.remove(loop)


def counted(items: Sequence[T]) -> Iterator[T]:
    return tracked(items, [1] * len(items))


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda line: live.update(line, refresh=True)


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """Not by rich, whose live display would need ipywidgets."""
    handle = sys.modules["IPython.display"].DisplayHandle()
    handle.display({"text/plain": ""}, raw=True)
    try:
        yield lambda line: handle.update({"text/plain": line}, raw=True)
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _is_notebook() -> bool:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


@contextmanager
def showing_progress(patience: float = 2) -> Iterator[None]:
    """After `patience` seconds, and erased at the end. A pipe or a user's thread gets none."""
    stream = sys.__stderr__  # unless the user has put something else in its place
    is_open = stream and stream is sys.stderr and not stream.closed
    is_seen = _is_notebook() or (is_open and sys.stderr.isatty())
    if watched.get() or not is_seen or threading.current_thread() is not threading.main_thread():
        yield
        return
    progress, finished = Progress(), threading.Event()

    def keep_showing() -> None:
        if finished.wait(patience):
            return
        with ExitStack() as stack:
            with not_while_forking:
                show = stack.enter_context(_in_notebook() if _is_notebook() else _in_terminal())
            while not finished.is_set():
                with not_while_forking:
                    show(progress.line(time.monotonic()))
                finished.wait(_INTERVAL)

    ticker = threading.Thread(target=keep_showing, daemon=True)
    token = watched.set(progress)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
        watched.reset(token)
