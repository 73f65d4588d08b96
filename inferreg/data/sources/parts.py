"""What a source asks of each run of its rows, whatever holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from inferreg.notes import Note

if TYPE_CHECKING:
    from dask.delayed import Delayed

Stored = Mapping[str, Any]  # column name to a pandas, NumPy or Arrow column


@dataclass(frozen=True)
class Wanted:
    """The columns to load from a part, and what a survey has already found out."""

    names: Sequence[str]
    size: int | None = None  # the part's rows of data
    plain: frozenset[str] = frozenset()  # columns of ordinary numbers


@dataclass(frozen=True)
class Placement:
    """Where a part can be loaded."""

    local: bool = False  # only this machine has its file
    shared: object = None  # neighbours with the same one are best loaded together, in order
    pending: "Delayed | None" = None  # a Dask task that gives the part to load


class Part(Protocol):
    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        """The columns, and what the reader decided while loading them."""

    def placement(self) -> Placement:
        return Placement()

    def only(self, names: Sequence[str]) -> "Part":
        """A part that holds no cell of any other column."""
        return self

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        """Where a person finds these of its `size` rows, such as "line 21"; or nothing."""
        return ["" for _ in rows]
