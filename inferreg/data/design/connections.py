"""Which levels of two groupings are joined by rows, as workers and firms are by jobs."""

from typing import NamedTuple

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel


class Connections(NamedTuple):
    size: int  # connected sets
    first: Array  # the set of each level of the first grouping
    second: Array
    joining: Array  # rows enough to connect each set: the earliest that would


@kernel
def _join(first: Array, second: Array, parent: Array, joins: Array) -> None:
    """Union and find. Afterwards each level's parent is the lowest level of its set."""
    for i in range(len(first)):
        a, b = first[i], second[i]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
        joins[i] = a != b
    for level in range(len(parent)):
        parent[level] = parent[parent[level]]


def connections(first: Array, second: Array, sizes: tuple[int, int]) -> Connections:
    """From each row's two levels. Every level must have a row."""
    parent, joins = np.arange(sum(sizes)), np.zeros(len(first), dtype=bool)
    _join(np.require(first, np.int64, ["C", "W"]), np.int64(sizes[0]) + second, parent, joins)
    number = np.cumsum(parent == np.arange(len(parent))) - 1
    sets = number[parent]
    return Connections(int(number[-1]) + 1, sets[: sizes[0]], sets[sizes[0] :], joins)
