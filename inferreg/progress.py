"""Long work says what it is doing and how far it has come. Only what is shown reads the clock."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_ENOUGH_SHARE, _ENOUGH_SECONDS = 0.02, 0.5  # of a loop, to estimate the rest from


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


def weighed(items: Iterable[T], weights: Sequence[float], is_whole: bool = False) -> Iterator[T]:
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
    return weighed(items, [1] * len(items))
