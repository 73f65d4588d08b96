"""Tests of the model's assumptions, each with a measure of the departure's size, in one pass."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from inferreg.arrays import Array
from inferreg.data.design import Block
from inferreg.inference.influence import Influential, cooks_distance
from inferreg.inference.regression import Regression
from inferreg.inference.scores import Whitened
from inferreg.inference.tables import f_test_p, two_sided_p
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.problem import whitener

_MOST_SQUARED = 100  # columns whose squares are tried


@dataclass(frozen=True)
class Outcome:
    test: str
    statistic: float
    p_value: float
    size: float
    where: str = ""


@dataclass(frozen=True)
class _Lagged:
    """The sum of products of neighbours, with the ends that join it to the next block."""

    total: float
    first: float
    last: float

    def __add__(self, other: "_Lagged") -> "_Lagged":
        return _Lagged(self.total + other.total + self.last * other.first, self.first, other.last)


def _sums(fit: LeastSquares, squared: Array, centre: float, block: Block) -> tuple:
    rows, root = Whitened.of(fit, block), np.sqrt(block.weights)
    e = rows.residual / np.sqrt(fit.rss / fit.n)
    spread = (
        np.sqrt((fit.tss - fit.rss) / fit.weight) if fit.tss > fit.rss * (1 + 1e-12) else np.inf
    )
    fitted = (block.y - rows.residual / root - centre) / spread
    z = np.column_stack([np.ones(len(e)), fitted, fitted**2, rows.u / root[:, None], e**2])
    scaled = (block.x[:, squared - 1] - fit.shift[squared]) / fit.spreads[squared]
    curves = np.column_stack([fitted**2, fitted**3, scaled**2]) * root[:, None]
    return (
        z.T @ z,
        rows.u.T @ curves,
        curves.T @ curves,
        e @ curves,
        np.array([np.sum(e**power) for power in (1, 2, 3, 4)]) / fit.n,
        _Lagged(e[1:] @ e[:-1], e[0], e[-1]),
        Influential.of(block, cooks_distance(fit, rows)),
    )


@dataclass(frozen=True)
class ResidualTests:
    by_predictors: Outcome
    by_fitted: Outcome
    curvature: Outcome
    normality: Outcome
    skewness: float
    serial: Outcome
    influential: Influential


def residual_tests(regression: Regression) -> ResidualTests:
    """For a fit with some residual."""
    fit, encoding, n = regression.fit, regression.design.encoding, regression.fit.n
    plain = [
        span.stop
        for term, span in zip(encoding.terms, encoding.spans, strict=True)
        if len(term.factors) == len(span) == 1 and not encoding.factors[term.factors[0]].categorical
    ]
    squared = np.intersect1d(plain, fit.kept).astype(int)[:_MOST_SQUARED]
    centre = regression.design.pivot[-1]
    spread, cross, curves, pull, powers, lagged, influential = regression.design.total(
        partial(_sums, fit, squared, centre)
    )
    names = [encoding.coefficient_names[j] for j in squared]
    mean, second, third, fourth = powers
    variance = second - mean**2 or np.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    jarque_bera = n / 6 * (skewness**2 + kurtosis**2 / 4)
    rho = lagged.total / n
    return ResidualTests(
        _koenker(spread, np.r_[3 : 3 + fit.rank], "the predictors"),
        _koenker(spread, np.r_[1, 2], "the fitted value"),
        _curvature(fit, curves - cross.T @ cross, curves.diagonal(), pull, names),
        Outcome("Jarque-Bera", jarque_bera, special.chdtrc(2, jarque_bera), kurtosis),
        skewness,
        Outcome(
            "lag-1 autocorrelation", rho * n**0.5, float(two_sided_p(rho * n**0.5, np.inf)), rho
        ),
        influential,
    )


def _koenker(products: Array, columns: Array, where: str) -> Outcome:
    """Koenker's (1981) form of the Breusch-Pagan test: n R² of the squared residuals.

    The size is the standard deviation of the explained variance, as a share of the mean variance.
    """
    n = products[0, 0]
    centred = products - np.outer(products[0], products[0]) / n
    columns = columns[centred.diagonal()[columns] > 1e-10 * products.diagonal()[columns]]
    explained = centred[-1, columns] @ whitener(centred[np.ix_(columns, columns)])
    if not len(explained) or centred[-1, -1] <= 1e-10 * n:
        return Outcome("Breusch-Pagan", 0.0, 1.0, 0.0, where)
    statistic, df = n * (explained @ explained) / centred[-1, -1], len(explained)
    size = np.sqrt(max(statistic - df, 0) * centred[-1, -1]) / n
    return Outcome("Breusch-Pagan", statistic, special.chdtrc(df, statistic), size, where)


def _curvature(
    fit: LeastSquares, left: Array, before: Array, pull: Array, names: list[str]
) -> Outcome:
    """The strongest of Ramsey's RESET and each column's square, with Bonferroni's correction.

    The size is the share of the residual variance that the curve would explain.
    """
    outcomes = []
    trials = [("RESET", "the fitted value", [0, 1])]
    for test, where, columns in trials + [
        ("added square", f"'{x}'", [j]) for j, x in enumerate(names, 2)
    ]:
        columns = [j for j in columns if left[j, j] > 1e-9 * before[j]]
        explained = pull[columns] @ whitener(left[np.ix_(columns, columns)])
        q, share = len(explained), min(explained @ explained / fit.n, 1 - 1e-12)
        if 0 < q < fit.df_resid:
            statistic = share / (1 - share) * (fit.df_resid - q) / q
            outcomes.append(
                Outcome(test, statistic, f_test_p(statistic, q, fit.df_resid - q), share, where)
            )
    if not outcomes:
        return Outcome("RESET", np.nan, np.nan, 0.0)
    worst = min(outcomes, key=lambda outcome: (outcome.p_value, -outcome.size))
    return Outcome(
        worst.test, worst.statistic, min(worst.p_value * len(outcomes), 1), worst.size, worst.where
    )
