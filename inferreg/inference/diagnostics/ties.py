"""What ties the residuals of two rows: a cluster that they share, or an absorbed effect."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.within import level_starts


@dataclass(frozen=True, eq=False)
class Ties:
    """Its methods take pairs of rows, as two arrays like `Block.groups`."""

    ways: int
    totals: dict[int, Array]  # for each absorbed grouping, by position, its levels' weights

    @classmethod
    def of(cls, design: Design) -> "Ties":
        weights = design.within.weights if design.within else np.zeros(0)
        parts = np.split(weights, level_starts(design.absorbed)[1:-1])
        totals = {g.position: part for g, part in zip(design.absorbed, parts, strict=False)}
        return cls(len(design.clusters), totals)

    @property
    def width(self) -> int:
        """The columns of `Block.groups` that it needs."""
        return max([self.ways, *(position + 1 for position in self.totals)])

    def are_apart(self, first: Array, second: Array) -> Array:
        return np.all(first[:, : self.ways] != second[:, : self.ways], axis=1)

    def by_effects(self, first: Array, second: Array, weights: Array) -> Array:
        """The hat matrix's entries beyond the intercept's, as if the groupings were even.

        `weights` are the products of the two rows' weights.
        """
        ties = np.zeros(len(first))
        for at, totals in self.totals.items():
            ties += (first[:, at] == second[:, at]) / totals[first[:, at]] - 1 / totals.sum()
        return ties * np.sqrt(weights)
