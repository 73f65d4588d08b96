"""Sums by level, and back from levels to rows. `levels` has a column for each grouping."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.compiled import kernel


@kernel
def _add_rows(totals: Array, levels: Array, columns: Array, weights: Array) -> None:
    for i in range(levels.shape[0]):
        for f in range(levels.shape[1]):
            level, weight = np.uint64(levels[i, f]), weights[i]
            for j in range(len(columns)):
                totals[level, j] += weight * columns[j, i]


@kernel
def _take_effects(columns: Array, levels: Array, effects: Array) -> None:
    for i in range(levels.shape[0]):
        for f in range(levels.shape[1]):
            level = np.uint64(levels[i, f])
            for j in range(len(columns)):
                columns[j, i] -= effects[level, j]


def _plain(array: Array) -> Array:
    """Contiguous and writable, so that one compiled version serves every call."""
    return np.require(array, requirements=["C", "W"])


def add_by_level(totals: Array, levels: Array, values: Array, weights: Array) -> Array:
    """Like the others here, it is quickest if `values` is stored a column at a time."""
    _add_rows(totals, _plain(levels), _plain(values.T), _plain(weights))
    return totals


def level_totals(levels: Array, values: Array, size: int) -> Array:
    return sum((np.bincount(column, values, size) for column in levels.T), np.zeros(size))


def less_effects(values: Array, levels: Array, effects: Array) -> Array:
    """Each row less the effects of its levels. `values` may be overwritten."""
    _take_effects(columns := _plain(values.T), _plain(levels), _plain(effects))
    return columns.T


def summed_effects(levels: Array, effects: Array) -> Array:
    return -less_effects(np.zeros((effects.shape[1], len(levels))).T, levels, effects)


@kernel
def _cross(
    own: Array, others: Array, weights: Array, starts: Array, columns: Array, totals: Array,
    scratch: tuple[Array, Array, Array],
) -> None:  # fmt: skip
    """`starts` comes with the first row of each of `own`'s levels, and leaves with their cells."""
    order, free, place = scratch
    for i in range(len(own)):
        order[free[own[i]]] = i
        free[own[i]] += 1
    cells = 0
    for level in range(len(starts) - 1):
        first, starts[level] = starts[level], cells
        for at in range(first, free[level]):
            i = order[at]
            for f in range(others.shape[1]):
                other = others[i, f]
                if place[other] < starts[level]:
                    place[other], columns[cells], totals[cells] = cells, other, 0.0
                    cells += 1
                totals[place[other]] += weights[i]
    starts[-1] = cells


def cross_table(
    own: Array, others: Array, weights: Array, shape: tuple[int, int]
) -> sparse.csr_array:
    """The weight of the rows that have each pair of levels."""
    starts = np.r_[0, np.cumsum(np.bincount(own, minlength=shape[0]))]
    columns, totals = np.empty(others.size, dtype=np.int64), np.empty(others.size)
    scratch = np.empty(len(own), np.int64), starts.copy(), np.full(shape[1], -1)
    _cross(_plain(own), _plain(others), _plain(weights), starts, columns, totals, scratch)
    return sparse.csr_array((totals[: starts[-1]], columns[: starts[-1]], starts), shape)


def pair_table(levels: Array, weights: Array, sizes: Sequence[int]) -> sparse.csr_array:
    """As `cross_table`, for each grouping with each later one: the upper triangle."""
    starts, rows = np.cumsum([0, *sizes]), []
    for f, size in enumerate(sizes):
        own, later, width = levels[:, f] - starts[f], levels[:, f + 1 :], starts[-1] - starts[f + 1]
        if size * width > len(levels):
            rows.append(cross_table(own, later, weights, (size, starts[-1])))
            continue
        cells = (own * width - starts[f + 1])[:, None] + later  # few enough to count directly
        counted = level_totals(cells, weights, size * width).reshape(size, width)
        rows.append(
            sparse.hstack([sparse.csr_array((size, starts[f + 1])), sparse.csr_array(counted)])
        )
    return sparse.vstack(rows, format="csr")
