"""The Gaussian log-likelihood, and what follows from its curvature."""

import math

from scipy import special

from inferreg.inference.tables import critical_value


def log_likelihood(rss: float, n: int, log_weights: float) -> float:
    """At the best noise variance, RSS/n. Row i has variance sigma²/w_i. An exact fit has none."""
    if rss <= 0:
        return math.nan
    return (log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2


def information_criteria(log_likelihood: float, df: float, n: int) -> tuple[float, float]:
    """AIC and BIC. `df` counts coefficients only, as statsmodels does; R adds one for sigma."""
    return 2 * df - 2 * log_likelihood, math.log(n) * df - 2 * log_likelihood


def sigma_interval(rss: float, n: int, df: float, level: float) -> tuple[float, float]:
    """Exact, from the chi-squared distribution; or Wald's, where `df` is infinite."""
    z = float(critical_value(level, math.inf))
    if math.isinf(df):
        sigma, margin = math.sqrt(rss / n), z / math.sqrt(2 * n)
        return sigma * max(1 - margin, 0), sigma * (1 + margin)
    low, high = (math.sqrt(rss / special.chdtri(df, (1 + side * level) / 2)) for side in (-1, 1))
    return low, high


def normal_coverage(n: int, rank: int, level: float) -> float:
    """How often the MLE's asymptotic interval covers, when the model is true."""
    reach = critical_value(level, math.inf) * math.sqrt((n - rank) / n)
    return float(1 - 2 * special.stdtr(n - rank, -reach))
