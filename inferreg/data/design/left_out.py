"""How the rows that were left out for want of a value differ from those that were kept."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.screening import Screen
from inferreg.data.sources.source import Chunk, Source


@dataclass(frozen=True)
class Balance:
    """One column's mean, or one level's share, among the rows of each kind that have a value."""

    column: str
    level: str | None
    kept: float
    dropped: float
    dropped_rows: int
    spread: float  # the root of the mean of the two variances


def _sums(values: Array) -> Array:
    values = values[~np.isnan(values)]
    return np.array([len(values), values.sum(), values @ values])


def _tallies(
    screen: Screen, numbers: dict[str, float], labels: Sequence[str], chunk: Chunk
) -> tuple[Array, list[list[Counter[str]]]]:
    kept = screen.keep(chunk)
    wanted = replace(screen, incomplete={}, calls=(), alone=None).keep(chunk)
    lost = wanted & ~replace(screen, alone=None).keep(chunk)
    sums = [
        [_sums(chunk.numbers(name)[rows] - centre) for rows in (kept, lost)]
        for name, centre in numbers.items()
    ]
    counts = [[chunk.labels(name).counts(rows) for rows in (kept, lost)] for name in labels]
    return np.reshape(sums, (-1, 2, 3)), counts


def _of_number(name: str, centre: float, sums: Array) -> Balance:
    n, total, squares = sums.T
    if not n[1]:
        return Balance(name, None, centre + total[0] / n[0], math.nan, 0, math.nan)
    means, variances = centre + total / n, squares / n - (total / n) ** 2
    return Balance(name, None, means[0], means[1], int(n[1]), math.sqrt(max(variances.mean(), 0)))


def _of_labels(name: str, kept: Counter[str], lost: Counter[str]) -> Balance:
    """For the level whose share differs most."""
    shares = {
        level: (kept[level] / kept.total(), lost[level] / (lost.total() or math.nan))
        for level, _ in (kept + lost).most_common()
    }
    level = max(shares, key=lambda level: np.nan_to_num(round(np.ptp(shares[level]), 12)))
    spread = math.sqrt(sum(share * (1 - share) for share in shares[level]) / 2)
    return Balance(name, level, *shares[level], lost.total(), spread)


def balance(source: Source, screen: Screen, uses: dict[str, bool]) -> list[Balance]:
    """`uses` is True for the columns of labels. One pass."""
    numbers = {name: source.columns[name].tally.low for name in uses if not uses[name]}
    labels = [name for name in uses if uses[name]]
    sums, counts = (
        np.zeros((len(numbers), 2, 3)),
        [(Counter[str](), Counter[str]()) for _ in labels],
    )
    for own_sums, own_counts in source.map(partial(_tallies, screen, numbers, labels)):
        sums += own_sums
        for (kept, lost), (more_kept, more_lost) in zip(counts, own_counts, strict=True):
            kept += more_kept
            lost += more_lost
    found = {n: _of_number(n, numbers[n], own) for n, own in zip(numbers, sums, strict=True)}
    found |= {n: _of_labels(n, *own) for n, own in zip(labels, counts, strict=True)}
    return [found[name] for name in uses]
