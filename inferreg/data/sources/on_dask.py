"""Tasks on the parts of a table, run by Dask: on the current cluster, or else on its threads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any

from inferreg.data.sources.parts import Part
from inferreg.parallel import in_order

_TASKS_AT_ONCE = 128  # bounds the results that wait on a cluster to be merged

Pair = tuple[Callable[[Part], Any], Part]  # a task, and the part that it reads


class _Opaque:
    """Hides a task's arguments from Dask, which would otherwise search and hash them."""

    __name__ = "inferreg"

    def __init__(self, run: Callable[..., list[Any]]) -> None:
        self.run = run

    def __call__(self, *arguments: Any) -> list[Any]:
        return self.run(*arguments)


def _in_turn(pairs: Sequence[Pair]) -> list[Any]:
    return [task(part) for task, part in pairs]


def _alone(task: Callable[[Part], Any], part: Part) -> list[Any]:
    return [task(part)]


def on_dask(pairs: Sequence[Pair]) -> Iterator[Any]:
    """Each task's result, in order. Dask runs a task again if its worker is lost."""
    import dask

    places = [part.placement() for _, part in pairs]
    if any(place.pending is not None for place in places):
        jobs = [
            dask.delayed(_Opaque(partial(_alone, task)))(part.placement().pending)
            for task, part in pairs
        ]
    elif any(place.local for place in places):
        yield from in_order(lambda pair: pair[0](pair[1]), pairs)
        return
    else:
        runs = groupby(pairs, lambda pair: id(pair[1].placement().shared or pair))
        jobs = [dask.delayed(_Opaque(partial(_in_turn, list(run))))() for _, run in runs]
    for start in range(0, len(jobs), _TASKS_AT_ONCE):
        yield from chain.from_iterable(dask.compute(*jobs[start : start + _TASKS_AT_ONCE]))
