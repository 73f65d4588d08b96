"""The deviance of a mixed model, by REML or ML, as a function of unconstrained parameters.

A term's factor is lower triangular. Its diagonal may be zero or negative, so a variance of zero is
an ordinary smooth minimum, and no edge of the search. Each entry is a sinh, which is linear while
a level's rows barely see the effect, and logarithmic once they see it well.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inferreg.arrays import Array
from inferreg.inference.mixed.layout import Layout
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.mixed import Marginal

_LARGEST = 25  # parameter, far past where any digit is left


@dataclass(frozen=True)
class Reduced:
    """The likelihood's parts. `root` is the Cholesky factor of m'V⁻¹m."""

    root: Array
    log_volume: float  # of V; for REML, with that of the coefficients' information

    @property
    def rss(self) -> float:
        """As a share of that of least squares."""
        return float(self.root[-1, -1] ** 2)


@dataclass(frozen=True, eq=False)
class Criterion:
    layout: Layout
    marginal: Marginal
    fit: LeastSquares  # without the random effects
    is_reml: bool

    @property
    def df(self) -> int:
        return self.fit.df_resid if self.is_reml else self.fit.n

    @cached_property
    def places(self) -> list[tuple[slice, Array, Array]]:
        """For each term: its parameters, and their rows and columns in its factor."""
        places, end = [], 0
        for term in self.layout.terms:
            rows, columns = np.tril_indices(len(term.names))
            places.append((slice(end, end := end + len(rows)), rows, columns))
        return places

    @cached_property
    def units(self) -> list[float]:
        """For each term, the deviation that is as large as the noise in a level's mean."""
        return [math.sqrt(term.grouping.size / self.layout.rows) for term in self.layout.terms]

    def factors(self, x: Array) -> list[Array]:
        """For each term, in units of the noise."""
        factors, x = [], np.clip(x, -_LARGEST, _LARGEST)
        for (own, rows, columns), unit in zip(self.places, self.units, strict=True):
            factor = np.zeros((rows[-1] + 1, rows[-1] + 1))
            sizes = np.where(rows == columns, 1, np.cosh(x[own][rows == columns])[rows])
            factor[rows, columns] = unit * np.sinh(x[own]) * sizes
            factors.append(factor)
        return factors

    def parameters(self, factors: Sequence[Array]) -> Array:
        parts = []
        for factor, (_, rows, columns), unit in zip(factors, self.places, self.units, strict=True):
            sizes = np.where(rows == columns, 1, np.hypot(1, factor.diagonal() / unit)[rows])
            parts.append(np.arcsinh(factor[rows, columns] / unit / sizes))
        return np.concatenate(parts)

    def reduced(self, factors: Sequence[Array]) -> Reduced | None:
        """None where the variances are so large that no digit of the noise is left."""
        try:
            products, log_volume = self.marginal.reduced(self.layout.by_grouping(factors))
            root = np.linalg.cholesky(products)
        except (np.linalg.LinAlgError, RuntimeError):
            return None
        return Reduced(root, log_volume + 2 * self.is_reml * np.log(root.diagonal()[:-1]).sum())

    def deviance(self, factors: Sequence[Array], sigma: float | None = None) -> float:
        """Less that of least squares; at the best `sigma`, unless one is given."""
        if not (reduced := self.reduced(factors)):
            return math.inf
        if sigma is None:
            return reduced.log_volume + self.df * math.log(reduced.rss)
        share = sigma**2 * self.df / self.fit.rss
        return reduced.log_volume + self.df * (math.log(share) + reduced.rss / share - 1)

    def __call__(self, x: Array) -> float:
        return self.deviance(self.factors(x))

    def log_likelihood(self, deviance: float) -> float:
        fit, constant = self.fit, 0.0
        if self.is_reml:  # REML depends on the columns' units, which the orthonormal ones hide
            constant = -2 * float(np.log(np.abs(fit.basis[fit.kept].diagonal())).sum())
        constant += self.df * (1 + math.log(2 * math.pi * fit.rss / self.df)) - fit.log_weights
        return -(deviance + constant) / 2
