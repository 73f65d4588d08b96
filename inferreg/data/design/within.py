"""What is known of absorbed effects, once they have been taken out of a design's columns.

Each column becomes its residual on the effects, plus a constant: the mean over rows of what they
took. Least squares with an intercept then has the slopes of the fit with dummies (Frisch, Waugh
and Lovell), and its intercept is the average effect, so adjusted means are that fit's too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping


@dataclass(frozen=True, eq=False)
class Within:
    """Arrays over levels hold those of each grouping in turn."""

    raw: Design
    effects: Array  # for each level, what it takes from [x, y]
    solve: Callable[[Array], Array]  # for effects, from each level's weighted sums
    weights: Array  # of each level's rows
    # A sum of one effect from each grouping has a variance, in units of the noise's, of the sum of
    # `own` plus the squared length of the sum of `shared`. That is None if it is too large to keep.
    own: Array
    shared: Array | None
    null: Array  # its sum over a row's levels is zero only if their effect can be estimated
    rank: int  # of the dummies
    nested: tuple[Grouping, ...]  # in a way of clustering
    nested_rank: int
    lost: Array  # positions in [x, y] of the columns that the effects give exactly
    spreads: Array  # of each of [x, y], before absorbing
    error: Array  # how far each of [x, y] may be from its exact residual
    tss: float  # of the response about its mean, before absorbing
    mean_scale: float  # the error of the average effect, over that of a weighted mean
    shortfall: float  # the largest group mean that is left, relative to its column's spread


def level_starts(groupings: Sequence[Grouping]) -> Array:
    return np.cumsum([0, *(grouping.size for grouping in groupings)])


def levels_of(groupings: Sequence[Grouping], block: Block) -> Array:
    """A column for each grouping: each row's position among the levels of all of them."""
    levels = np.empty((len(block), len(groupings)), dtype=np.int64)
    for i, (grouping, start) in enumerate(zip(groupings, level_starts(groupings), strict=False)):
        np.add(block.groups[:, grouping.position], start, out=levels[:, i])
    return levels
