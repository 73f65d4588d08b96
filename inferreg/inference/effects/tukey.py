"""Tukey's adjustment for all pairs of k means, as a function of a pair's t statistic.

The tail of the studentized range is integrated directly. SciPy's takes it from 1, which leaves
no digit of a small p-value, and needs milliseconds for each pair.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from inferreg.arrays import Array
from inferreg.inference.tables import critical_value, two_sided_p

_WIDEST = 52.0  # a range of normals beyond this has a chance below 1e-290
_NODES = 600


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
    return lambda at: np.where(at < _WIDEST, spline(np.minimum(at, _WIDEST)), -np.inf)


def _tail(q: float, k: int, df: float) -> float:
    """An average over u, the log of the estimated deviation as a share of the true one."""
    if not (np.isfinite(q) and df > 0):
        return np.nan
    if df > 1e9:
        return float(np.exp(_log_range_tail(k)(np.array(q))))
    spread, peak = 1 / np.sqrt(2 * df), -np.log1p(q * q / (2 * df)) / 2
    top = min(9 * spread, np.log(_WIDEST / max(q, 1e-9)))
    u, step = np.linspace(peak - 9 * spread - 30 / df, top, _NODES, retstep=True)
    half = df / 2
    scale = np.log(2) + half * (np.log(half) - 1) - special.gammaln(half)
    if half > 1e4:  # Stirling's series, since the terms above cancel
        scale = np.log(2 * half / np.pi) / 2 - 1 / (12 * half)
    log_density = scale + half * (2 * u - np.expm1(2 * u))
    return float(abs(step) * np.exp(log_density + _log_range_tail(k)(q * np.exp(u))).sum())


def tukey_p(statistic: Any, k: int, df: Any) -> Array:
    if k <= 2:
        return np.asarray(two_sided_p(statistic, df))
    pairs = np.broadcast(np.sqrt(2) * np.abs(statistic), df)
    return np.minimum(np.reshape([_tail(q, k, d) for q, d in pairs], pairs.shape), 1)


@lru_cache(maxsize=256)
def tukey_critical(level: float, k: int, df: float) -> float:
    """It lies between the unadjusted value and Bonferroni's."""
    from scipy.optimize import brentq

    low = float(critical_value(level, df))
    if k <= 2 or not np.isfinite(low):
        return low
    high = float(critical_value(1 - (1 - level) / (k * (k - 1)), df))
    return float(brentq(lambda t: tukey_p(t, k, df) - (1 - level), low, high, xtol=1e-12))
