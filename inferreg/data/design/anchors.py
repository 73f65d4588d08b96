"""Rows that are never held out, so that each group's effect can be estimated in every fold."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.connections import connections

_POSITION_BITS, _RANDOM_BITS = 36, 16
PieceOf = Callable[[Array, Array], Array]


def _keys(
    groupings: Sequence[Grouping], first: PieceOf | None, seed: int, block: Block
) -> list[Array]:
    """A key for each row, whose last bits are its position; and its levels."""
    positions = np.arange(block.start, block.start + len(block))
    mixed = positions.astype(np.uint64) + np.uint64(seed % 2**24 << _POSITION_BITS)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    rank = (mixed >> np.uint64(64 - _RANDOM_BITS)).astype(np.int64)
    if first:
        rank += first(positions, block.groups) << _RANDOM_BITS
    return [rank << _POSITION_BITS | positions, *(block.groups[:, g.position] for g in groupings)]


def anchor_rows(
    design: Design, groupings: Sequence[Grouping], seed: int, first: PieceOf | None = None
) -> Array:
    """Rising positions among the rows used: at random, but from the lowest piece of `first`.

    With several groupings, they also keep connected whatever levels the whole data connects.
    """
    largest, *others = ordered = sorted(groupings, key=lambda grouping: -grouping.size)
    parts = design.map(partial(_keys, ordered, first, seed))
    if not others:
        least = np.full(largest.size, np.iinfo(np.int64).max)
        for keys, codes in parts:
            np.minimum.at(least, codes, keys)
        return np.sort(least % 2**_POSITION_BITS)
    keys, own, *theirs = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    needed = [
        connections(own[order], codes[order], (largest.size, other.size)).joining
        for codes, other in zip(theirs, others, strict=True)
    ]
    return np.sort(order[np.any(needed, axis=0)])
