"""Adjustments for a choice among contrasts, as functions of one contrast's t statistic.

The tails of Tukey's and Dunnett's statistics are integrated directly. SciPy's take them from 1,
which leaves no digit of a small p-value, and need milliseconds for each contrast.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import special

from inferreg.arrays import Array, root
from inferreg.inference.covariance.base import Covariance
from inferreg.inference.tables import critical_value, f_test_p, two_sided_p

_WIDEST = 52.0  # a range of normals beyond this has a chance below 1e-290
_NODES = 600
_BINS = 4_000
_DEGREE = 16  # of a polynomial in the df


@lru_cache(maxsize=64)
def _log_range_tail(k: int) -> Callable[[Array], Array]:
    """The log of P(the range of k standard normals exceeds w), as a function of w."""
    from scipy.interpolate import CubicSpline

    w = np.r_[np.linspace(0, 10, 500, endpoint=False), np.linspace(10, _WIDEST, 200)]
    step = 0.08
    z = w[:, None] / 2 + np.arange(-10, 10, step)  # the greatest of the k
    below = special.log_ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((k - 1) * np.log1p(-np.exp(special.log_ndtr(z - w[:, None]) - below)))
    density = k * np.exp((k - 1) * below - z**2 / 2) / np.sqrt(2 * np.pi)
    spline = CubicSpline(w, np.log(step * np.sum(density * some_far, axis=1)))
    return lambda at: np.where(at >= _WIDEST, -np.inf, spline(at))


def _tukey_tail(q: Array, k: int, df: Array) -> Array:
    """An average over u, the log of the estimated deviation as a share of the true one."""
    q, half = np.where(np.isfinite(q), q, np.nan), np.where(df > 0, np.minimum(df, 1e9), np.nan) / 2
    spread, peak = 1 / np.sqrt(4 * half), -np.log1p(q * q / (4 * half)) / 2
    top, log_tail = np.minimum(9 * spread, np.log(_WIDEST / q.clip(1e-9))), _log_range_tail(k)
    u, step = np.linspace(peak - 9 * spread - 15 / half, top, _NODES, retstep=True)
    scale = np.log(2) + half * (np.log(half) - 1) - special.gammaln(half)
    stirling = np.log(2 * half / np.pi) / 2 - 1 / (12 * half)  # for where those terms cancel
    log_density = np.where(half > 1e4, stirling, scale) + half * (2 * u - np.expm1(2 * u))
    average = abs(step) * np.exp(log_density + log_tail((q * np.exp(u)).T).T).sum(axis=0)
    return np.where(df > 1e9, np.exp(log_tail(q)), average)


def _reaches(correlation: Array) -> Array:
    """Over directions on a sphere, how often the longest projection has each length, and any does.

    Correlated t statistics are projections of one spherical vector, whose squared length is an F.
    """
    from scipy.stats import qmc

    values, vectors = np.linalg.eigh(correlation)
    power = int(np.clip(22 - np.log2(len(values)), 10, 17))
    z = special.ndtri(qmc.Sobol(len(values), scramble=False).random_base2(power) + 0.5 / 2**power)
    loadings = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
    sizes = np.abs(z @ loadings.T) / np.linalg.norm(z, axis=1, keepdims=True)
    return np.array([np.histogram(s, _BINS, (0, 1))[0] for s in (sizes.max(axis=1), sizes)])


def _dunnett_tail(statistic: float, k: int, df: float, reaches: Array) -> float:
    """Bonferroni's bound, times the share of it that is not counted twice."""
    f = (statistic * _BINS / (np.arange(_BINS) + 0.5)) ** 2 / k
    longest, each = reaches @ (
        special.chdtrc(k, k * f) if np.isinf(df) else special.fdtrc(k, df, f)
    )
    return float(k * two_sided_p(statistic, df) * (longest / each if each else 1))


@dataclass(frozen=True)
class Allowance:
    """For having picked a contrast among many. Without a name, there was no choice."""

    name: str = ""  # Tukey, Dunnett, Scheffé or Bonferroni
    size: int = 1  # levels for Tukey's, dimensions for Scheffé's, and otherwise contrasts
    reaches: Array | None = field(default=None, hash=False)

    @classmethod
    def for_pairs(cls, k: int) -> "Allowance":
        return cls("Tukey", k) if k > 2 else cls()

    @classmethod
    def for_any(cls, q: int) -> "Allowance":
        """It holds for every contrast in a space of q dimensions."""
        return cls("Scheffé", q) if q > 1 else cls()

    @classmethod
    def for_these(cls, covariance: Covariance, t: Array) -> "Allowance":
        """Dunnett's (1955), with the correlations that these contrasts have in the fit."""
        matrix = covariance.whole(t := t[covariance.variances(t) > 0])
        if len(t) < 2:
            return cls()
        errors = root(matrix.diagonal())
        return cls("Dunnett", len(t), _reaches(matrix / np.outer(errors, errors)))

    def p_value(self, statistic: Any, df: Any) -> Any:
        """Of one contrast; or but for Scheffé's, of an array of them."""
        if self.name == "Tukey":
            p: Any = _tukey_tail(np.sqrt(2) * np.abs(statistic), self.size, np.asarray(df))
        elif self.name == "Scheffé":
            p = f_test_p(statistic**2 / self.size, self.size, df)
        elif self.reaches is not None:
            p = np.vectorize(_dunnett_tail, excluded={3})(statistic, self.size, df, self.reaches)
        else:
            p = self.size * two_sided_p(statistic, df)
        return np.minimum(p, 1) if np.ndim(p) else float(np.minimum(p, 1))

    def critical(self, level: float, df: float) -> float:
        find = _critical if self.reaches is None else _critical.__wrapped__
        return find(self, level, float(df))

    def criticals(self, level: float, df: Array) -> Array:
        """Each is a search, so many within one doubling of the df are interpolated, to rounding."""
        found, octaves = np.full(len(df), np.nan), 2 ** np.floor(np.log2(df))
        exact = np.vectorize(lambda one: np.log(self.critical(level, one)), otypes=[float])
        for low in np.unique(octaves[octaves > 0]):
            values, places = np.unique(df[octaves == low], return_inverse=True)
            fitted = partial(np.polynomial.Chebyshev.interpolate, exact, _DEGREE, [low, 2 * low])
            found[octaves == low] = (fitted() if len(values) > _DEGREE else exact)(values)[places]
        return np.exp(found)


@lru_cache(maxsize=256)
def _critical(allowance: Allowance, level: float, df: float) -> float:
    """But for Scheffé's, it lies between the unadjusted value and Bonferroni's."""
    low, k = float(critical_value(level, df)), allowance.size
    if allowance.name == "Scheffé":
        f = special.chdtri(k, 1 - level) / k if np.isinf(df) else special.fdtri(k, df, level)
        return float(np.sqrt(k * f))
    if not (allowance.name and np.isfinite(low)):
        return low
    from scipy.optimize import brentq

    high = float(critical_value(1 - (1 - level) / k**2, df))
    return float(brentq(lambda t: allowance.p_value(t, df) - 1 + level, low / 2, high, xtol=1e-12))
