"""Exact medians of columns that are read in parts, in two passes and little memory."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.screening import Screen
from inferreg.data.sources.source import Chunk, Source

_RUNS = 128  # that each part's sorted values are cut into


def _present(chunk: Chunk, name: str, keep: Array) -> Array:
    values = chunk.numbers(name)[keep]
    return np.asarray(values[~np.isnan(values)])


def _runs(screen: Screen, names: Sequence[str], chunk: Chunk) -> list[Array]:
    """For each column, three rows: each run's least value, its greatest, and its length."""
    keep, found = screen.keep(chunk), []
    for values in (np.sort(_present(chunk, name, keep)) for name in names):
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


def _tallies(screen: Screen, brackets: Mapping[str, Sequence[float]], chunk: Chunk) -> list[Array]:
    """Distinct values and their counts, with those outside the bracket taken as infinite."""
    keep, found = screen.keep(chunk), []
    for name, (low, high) in brackets.items():
        values = _present(chunk, name, keep)
        values = np.where(values < low, -np.inf, np.where(values > high, np.inf, values))
        found.append(np.array(np.unique(values, return_counts=True)))
    return found


def medians(source: Source, screen: Screen, names: Sequence[str]) -> dict[str, float]:
    """Over the rows that pass the screen. A column with no value there has none."""
    if not names:
        return {}
    sketches = map(np.hstack, zip(*source.map(partial(_runs, screen, names)), strict=True))
    brackets = {n: _bracket(runs) for n, runs in zip(names, sketches, strict=True) if runs.size}
    tallies = map(np.hstack, zip(*source.map(partial(_tallies, screen, brackets)), strict=True))
    found = {}
    for name, (values, counts) in zip(brackets, tallies, strict=True):
        order, n = np.argsort(values), counts.sum()
        middle = np.searchsorted(np.cumsum(counts[order]), [(n - 1) // 2, n // 2], "right")
        found[name] = float(values[order][middle].mean())
    return found
