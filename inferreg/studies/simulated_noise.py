"""The audit's noise: as large as the residuals, and as dependent as the fit declares."""

import math
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array

Ways = tuple[Array, ...]  # each row's cluster, for each way of clustering
_MOST = 0.99  # of a correlation


def _shared_part(residuals: Array, labels: Array) -> float:
    """The mean correlation between two rows of one cluster."""
    sizes, sums = np.bincount(labels), np.bincount(labels, residuals)
    pairs, squares = sizes @ (sizes - 1), residuals @ residuals
    return max((sums @ sums - squares) / pairs / (squares / len(labels)), 0) if pairs else 0.0


def _persistence(residuals: Array, labels: Array) -> float:
    """The correlation of neighbouring rows within a cluster, apart from what they all share."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    apart = (residuals - (np.bincount(labels, residuals) / sizes)[labels])[order]
    if not apart @ apart > 1e-12 * (residuals @ residuals):
        return 0.0
    found = (apart[1:] * apart[:-1])[np.diff(labels[order]) == 0].sum() / (apart @ apart)
    # Taking out each cluster's mean lowers it by one over the cluster's size.
    found += np.count_nonzero(sizes > 1) / sizes[sizes > 1].sum()
    return float(np.clip(found, -_MOST, _MOST))


def _autoregressive(draws: Array, labels: Array, persistence: float) -> Array:
    """A stationary AR(1) series of unit variance along each cluster's rows."""
    from scipy import signal

    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts = np.cumsum(sizes) - sizes
    shocks = draws * math.sqrt(1 - persistence**2)
    shocks[starts] = draws[starts]
    series = signal.lfilter([1], [1, -persistence], shocks)
    # Remove what each cluster inherits from the one before it.
    steps = np.arange(len(draws)) - np.repeat(starts, sizes) + 1
    series -= persistence**steps * np.repeat(np.r_[0, series[starts[1:] - 1]], sizes)
    return np.asarray(series[np.argsort(order)])


@dataclass(frozen=True)
class Noise:
    """In rows times the root of their weight."""

    scales: Array
    wild: bool
    seed: int
    ways: Ways
    is_series: bool
    shared: tuple[float, ...] = ()  # the part of the variance that each way's clusters share
    persistence: float = 0.0  # of the rest, along the series or the first way's clusters

    @classmethod
    def of(
        cls, residuals: Array, sigma: float, ways: Ways, is_series: bool, wild: bool, seed: int
    ) -> "Noise":
        n, is_series = len(residuals), is_series and not ways
        if wild:
            return cls(residuals, wild, seed, ways, is_series)
        shared = np.array([_shared_part(residuals, labels) for labels in ways], float)
        shared *= _MOST / max(shared.sum(), _MOST)
        labels = ways[0] if ways else np.zeros(n, dtype=int)
        persistence = _persistence(residuals, labels) if ways or is_series else 0.0
        if ways and persistence < 2 / math.sqrt(n):  # the order within a cluster may mean nothing
            persistence = 0.0
        return cls(np.full(n, sigma), wild, seed, ways, is_series, tuple(shared), persistence)

    @property
    def variance(self) -> float:
        return float(np.mean(self.scales**2))

    @property
    def _run(self) -> int:
        """The neighbouring rows of a series that share a sign."""
        return math.isqrt(len(self.scales)) if self.is_series else 1

    def draw(self, repeat: int) -> Array:
        # [seed, 0] is the stream of the bare seed, which may have made a user's simulated columns.
        rng, n = np.random.default_rng([self.seed, repeat + 1]), len(self.scales)
        if self.wild:
            units = self.ways[0] if self.ways else np.arange(n) // self._run
            return self.scales * rng.choice([-1.0, 1.0], units.max() + 1)[units]
        noise = rng.standard_normal(n)
        if self.persistence:
            labels = self.ways[0] if self.ways else np.zeros(n, dtype=int)
            noise = _autoregressive(noise, labels, self.persistence)
        noise *= math.sqrt(1 - sum(self.shared))
        for labels, share in zip(self.ways, self.shared, strict=True):
            noise += math.sqrt(share) * rng.standard_normal(labels.max() + 1)[labels]
        return self.scales * noise

    @property
    def description(self) -> str:
        size = f"of standard deviation {math.sqrt(self.variance):.4g}"
        if self.wild:
            each = f" for each run of {self._run:,} rows" if self.is_series else ""
            each = " for each cluster" if self.ways else each
            return f"The errors are the fit's own residuals with random signs{each}, {size}."
        if self.is_series:
            serial = f"neighbouring rows are correlated {self.persistence:.2f}"
            return f"The errors are normal, {size}, and {serial}, as their residuals are."
        if not self.ways:
            return f"The errors are normal, {size}."
        shares = " and ".join(f"{share:.0%}" for share in self.shared)
        rest = f"; the rest is correlated {self.persistence:.2f} between neighbouring rows"
        alike = f"As in the residuals, a cluster's rows share {shares} of its variance"
        return f"The errors are normal, {size}. {alike}{rest if self.persistence else ''}."
