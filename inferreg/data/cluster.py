"""Tasks on the parts of a table, run by Dask: on the current cluster, or else on its threads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any

from inferreg.parallel import in_order

_TASKS_AT_ONCE = 128  # bounds the results that wait on a cluster to be merged

Pair = tuple[Callable[[Any], Any], Any]  # a task, and the part that it reads


class _Opaque:
    """Hides a task's arguments from Dask, which would otherwise search and hash them."""

    __name__ = "inferreg"

    def __init__(self, run: Callable[..., list[Any]]) -> None:
        self.run = run

    def __call__(self, *arguments: Any) -> list[Any]:
        return self.run(*arguments)


def _in_turn(pairs: Sequence[Pair]) -> list[Any]:
    return [task(part) for task, part in pairs]


def _alone(task: Callable[[Any], Any], part: Any) -> list[Any]:
    return [task(part)]


def on_dask(pairs: Sequence[Pair]) -> Iterator[Any]:
    """Each task's result, in order. Dask runs a task again if its worker is lost."""
    import dask

    if pairs and dask.is_dask_collection(pairs[0][1]):
        jobs = [dask.delayed(_Opaque(partial(_alone, task)))(part) for task, part in pairs]
    elif any(hasattr(part, "file") and part.file.temporary for _, part in pairs):
        yield from in_order(lambda pair: pair[0](pair[1]), pairs)  # only this machine has the copy
        return
    else:
        # Parts that share a cursor stay together, so that their row group is decoded once.
        runs = groupby(pairs, lambda pair: id(getattr(pair[1], "cursor", None) or pair))
        jobs = [dask.delayed(_Opaque(partial(_in_turn, list(run))))() for _, run in runs]
    for start in range(0, len(jobs), _TASKS_AT_ONCE):
        yield from chain.from_iterable(dask.compute(*jobs[start : start + _TASKS_AT_ONCE]))
