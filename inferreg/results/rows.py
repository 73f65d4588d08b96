"""The records of single rows, and of the response's values. Their fields may only be added to."""

from dataclasses import dataclass, replace
from math import nan

from inferreg.arrays import Array

ROUTINE = {"influential", "example"}
INDEX = "index "  # starts a place that is a label in a pandas index


@dataclass(frozen=True)
class NamedRow:
    """A row that the report mentions."""

    row: int  # counted from 1
    place: str  # such as "line 21"; empty if the data has nothing but the count
    reasons: list[str]  # of finding, check, pinned, wild, influential and example
    cells: dict[str, str]  # some of its columns, as the data has them
    share: float = nan  # of the residual sum of squares, that leaving it out would remove

    @property
    def needs_checking(self) -> bool:
        """Every report has its examples, and rows that are the most influential."""
        return not set(self.reasons) <= ROUTINE

    def withheld(self) -> "NamedRow":
        """Its share stays only as a caution gives it: all its digits would single out a dot."""
        place = "" if self.place.startswith(INDEX) else self.place
        share = round(self.share, 2) if self.needs_checking else nan
        return replace(self, place=place, cells={}, share=share)


@dataclass(frozen=True)
class LeftOutRow:
    row: int
    place: str
    cause: str  # as in `Dropped`
    columns: list[str]


@dataclass(frozen=True)
class Distribution:
    """Of the response, over the sampled rows and without weights."""

    quantiles: Array  # the least, the three quartiles, and the greatest
    mean: float
    sd: float
    edges: Array  # of a histogram
    counts: Array
