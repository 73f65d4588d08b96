"""Exact medians of columns that are read in parts, in two passes and little memory."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.screening import Screen
from inferreg.data.sources.source import Chunk, Source

_RUNS = 128  # that each part's sorted values are cut into
Present = Callable[[Iterable[str], Chunk], Iterator[Array]]  # each column's values in a part


def _present(
    screen: Screen, filled: Collection[str], names: Iterable[str], chunk: Chunk
) -> Iterator[Array]:
    keep = screen.without(filled).keep(chunk)
    for name in names:
        values = chunk.numbers(name)
        yield values[keep & ~np.isnan(values) & screen.is_defined(chunk, name)]


def _runs(present: Present, names: Sequence[str], chunk: Chunk) -> list[Array]:
    """For each column, three rows: each run's least value, its greatest, and its length."""
    found = []
    for values in map(np.sort, present(names, chunk)):
        edges = np.unique(np.arange(_RUNS + 1) * len(values) // _RUNS)
        found.append(np.array([values[edges[:-1]], values[edges[1:] - 1], np.diff(edges)]))
    return found


def _bracket(runs: Array) -> tuple[float, float]:
    """No value is below its run's least, or above its greatest. So the middle ones lie between."""
    ends, n = [], runs[2].sum()
    for values, rank in ((runs[0], (n - 1) // 2), (runs[1], n // 2)):
        order = np.argsort(values)
        ends.append(values[order][np.searchsorted(np.cumsum(runs[2][order]), rank, "right")])
    return ends[0], ends[1]


def _tallies(
    present: Present, brackets: Mapping[str, Sequence[float]], chunk: Chunk
) -> list[Array]:
    """Distinct values and their counts, with those outside the bracket taken as infinite."""
    found = []
    for values, (low, high) in zip(present(brackets, chunk), brackets.values(), strict=True):
        values = np.where(values < low, -np.inf, np.where(values > high, np.inf, values))
        found.append(np.array(np.unique(values, return_counts=True)))
    return found


def medians(
    source: Source, screen: Screen, filled: Collection[str], names: Sequence[str]
) -> dict[str, float]:
    """Over the rows that pass the screen once some columns are `filled`, if any has a value."""
    present = partial(_present, screen, filled)
    if not names:
        return {}
    sketches = map(np.hstack, zip(*source.map(partial(_runs, present, names)), strict=True))
    brackets = {n: _bracket(runs) for n, runs in zip(names, sketches, strict=True) if runs.size}
    tallies = map(np.hstack, zip(*source.map(partial(_tallies, present, brackets)), strict=True))
    found = {}
    for name, (values, counts) in zip(brackets, tallies, strict=True):
        order, n = np.argsort(values), counts.sum()
        middle = np.searchsorted(np.cumsum(counts[order]), [(n - 1) // 2, n // 2], "right")
        found[name] = float(values[order][middle].mean())
    return found
