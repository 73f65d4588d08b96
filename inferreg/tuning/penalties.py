"""The penalties. Each solves its own path, and knows which lambdas are worth trying.

All are lambda times a sum of absolute values and half a sum of squares, in some `shares`. The
effective df, the cross-check and the translation to other tools rely on that form.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.lasso import lasso_path
from inferreg.solvers.problem import Problem
from inferreg.solvers.ridge import ridge_path, ridge_violation

_GRID_SIZE = 100


class Penalty(Protocol):
    selects: ClassVar[bool]  # whether it sets coefficients to zero

    @property
    def shares(self) -> tuple[float, float]:
        """Of lambda, on the absolute values and on the squares. Either may be far below 1e-16."""

    def solve(self, problem: Problem, lambdas: Array) -> tuple[Array, Array]:
        """A solution for each decreasing lambda, and any violation of optimality that it saw."""

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        """The worst violation along a path."""

    def grid(self, problem: Problem) -> Array:
        """Lambdas from nearly the empty model to nearly least squares."""

    def eigenvalues(self, problem: Problem, b: Array) -> Array:
        """Of the columns that are free to move at the solution `b`."""


@dataclass(frozen=True)
class Ridge:
    selects: ClassVar[bool] = False
    shares: ClassVar[tuple[float, float]] = (0, 1)

    def solve(self, problem: Problem, lambdas: Array) -> tuple[Array, Array]:
        return ridge_path(problem, lambdas), np.zeros(len(lambdas))

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        return float(ridge_violation(problem, b, lambdas).max())

    def grid(self, problem: Problem) -> Array:
        values = problem.spectrum[0] if len(problem.spectrum[0]) else np.ones(1)
        return np.geomspace(1e3 * values.max(), 1e-3 * values.min(), _GRID_SIZE)

    def eigenvalues(self, problem: Problem, b: Array) -> Array:
        return problem.spectrum[0]


@dataclass(frozen=True)
class ElasticNet:
    selects: ClassVar[bool] = True
    shares: tuple[float, float]  # the first is above zero

    def solve(self, problem: Problem, lambdas: Array) -> tuple[Array, Array]:
        positive, violation = lambdas[lambdas > 0], np.zeros(len(lambdas))
        # An active set is quickest from nearby, so lead up to a distant first lambda.
        lead = self._top(problem) * 0.6 ** np.arange(1, 20)
        lead = lead[lead > 2 * positive[0]] if len(positive) else lead
        b, worst = lasso_path(problem, np.r_[lead, positive], self.shares)
        b, violation[: len(positive)] = b[len(lead) :], worst[len(lead) :]
        if len(positive) < len(lambdas):
            b = np.vstack([b, ridge_path(problem, np.zeros(1))])
        return b, violation

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        return float(seen.max())

    def grid(self, problem: Problem) -> Array:
        top = self._top(problem)
        return np.geomspace(top, top * (1e-2 if problem.wide else self._depth(problem)), _GRID_SIZE)

    def eigenvalues(self, problem: Problem, b: Array) -> Array:
        values = np.linalg.eigvalsh(problem.submatrix(np.flatnonzero(b)))
        return values[values > 1e-14 * values.max(initial=0)]

    def _top(self, problem: Problem) -> float:
        """The least lambda at which every penalised coefficient is zero."""
        top = float(np.abs(problem.c).max(initial=0))
        return (top if top > 1e-14 * np.sqrt(problem.yy) else 1.0) / self.shares[0]

    def _depth(self, problem: Problem) -> float:
        """Unscaled small columns enter late, and the ridge part ignores the response's units."""
        sizes = problem.deviation * problem.unscale
        least, most = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
        ridge = self._top(problem) * self.shares[1] / least**2
        return max(min(1e-4 * least / most, 1e-3 / max(ridge, 1)), 1e-6)


RIDGE, LASSO = Ridge(), ElasticNet((1.0, 0.0))


def mixture(l1_ratio: float, unit: float = 1) -> Penalty:
    """The mix that acts, on a response of deviation `unit`, as `l1_ratio` would on one of 1."""
    l1, l2 = l1_ratio * unit, 1 - l1_ratio
    total = 1 if unit == 1 else l1 + l2
    return ElasticNet((l1 / total, l2 / total)) if l1_ratio else RIDGE
