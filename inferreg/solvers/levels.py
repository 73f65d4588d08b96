"""Sums by level, and back from levels to rows. `levels` has a column for each grouping."""

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.compiled import kernel


@kernel
def _add_rows(totals: Array, levels: Array, values: Array, weights: Array) -> None:
    for i in range(levels.shape[0]):
        for f in range(levels.shape[1]):
            level = levels[i, f]
            for j in range(values.shape[1]):
                totals[level, j] += weights[i] * values[i, j]


@kernel
def _take_effects(values: Array, levels: Array, effects: Array) -> None:
    for i in range(levels.shape[0]):
        for f in range(levels.shape[1]):
            level = levels[i, f]
            for j in range(values.shape[1]):
                values[i, j] -= effects[level, j]


def _plain(array: Array) -> Array:
    """Contiguous and writable, so that one compiled version serves every call."""
    return np.require(array, requirements=["C", "W"])


def add_by_level(totals: Array, levels: Array, values: Array, weights: Array) -> Array:
    _add_rows(totals, _plain(levels), _plain(values), _plain(weights))
    return totals


def level_totals(levels: Array, values: Array, size: int) -> Array:
    ones = np.ones((len(levels), 1))
    return add_by_level(np.zeros((size, 1)), levels, ones, values)[:, 0]


def take_effects(values: Array, levels: Array, effects: Array) -> Array:
    """In place, each row less the effects of its levels."""
    _take_effects(values, _plain(levels), _plain(effects))
    return values


def summed_effects(levels: Array, effects: Array) -> Array:
    return take_effects(np.zeros((len(levels), effects.shape[1])), levels, -effects)


@kernel
def _cross(
    own: Array, others: Array, weights: Array, starts: Array, columns: Array, totals: Array
) -> None:
    """`starts` comes with the first row of each of `own`'s levels, and leaves with their cells."""
    order, free = np.empty(len(own), np.int64), starts.copy()
    for i in range(len(own)):
        order[free[own[i]]] = i
        free[own[i]] += 1
    place, cells = np.full(others.max() + 1, -1), 0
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
    _cross(_plain(own), _plain(others), _plain(weights), starts, columns, totals)
    return sparse.csr_array((totals[: starts[-1]], columns[: starts[-1]], starts), shape)
