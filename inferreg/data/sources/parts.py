"""What a source asks of each run of its rows, and how Dask runs tasks on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from inferreg.notes import Note

if TYPE_CHECKING:
    from dask.delayed import Delayed


Stored = Mapping[str, Any]  # column name to a pandas, NumPy or Arrow column
_TASKS_AT_ONCE = 128  # bounds the results that wait on a cluster to be merged


@dataclass(frozen=True, kw_only=True)
class Part:
    file_name: str = ""  # within a folder of files
    is_local: bool = False  # only this machine has its file
    cursor: object = None  # neighbours that share one are best loaded together, in order
    pending: "Delayed | None" = None  # a Dask task that gives the part to load

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        """The columns, and what the reader decided while loading them."""
        raise NotImplementedError

    def reload(self, names: Sequence[str], size: int, plain: frozenset[str]) -> Stored:
        """Once a survey has found its `size` in rows, and which columns are `plain` numbers."""
        return self.load(names)[0]

    def only(self, names: Sequence[str]) -> "Part":
        """A part that holds no cell of any other column."""
        return self

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        """Where a person finds these of its `size` rows, such as "line 21"; or nothing."""
        return ["" for _ in rows]


Pair = tuple[Callable[[Part], Any], Part]  # a task, and the part that it reads


def on_dask(pairs: Sequence[Pair]) -> Iterator[Any]:
    """Each task's result, in order. Dask runs a task again if its worker is lost."""
    import dask

    def job(run: Sequence[Pair]) -> Any:
        """A closure hides a task's arguments from Dask, which would search and hash them."""
        (first, part), key = run[0], f"inferreg-{uuid4()}"
        if part.pending is not None:
            return dask.delayed(lambda made: [first(made)])(part.pending, dask_key_name=key)
        return dask.delayed(lambda: [task(part) for task, part in run])(dask_key_name=key)

    jobs = [job(list(run)) for _, run in groupby(pairs, lambda pair: id(pair[1].cursor or pair))]
    for start in range(0, len(jobs), _TASKS_AT_ONCE):
        yield from chain.from_iterable(dask.compute(*jobs[start : start + _TASKS_AT_ONCE]))
