"""The penalties. Each solves its own path, and knows which lambdas are worth trying."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.groups import Groups, Whitened
from inferreg.solvers.lasso import lasso_path
from inferreg.solvers.problem import Problem
from inferreg.solvers.ridge import ridge_df, ridge_path, ridge_violation

_GRID_SIZE = 100
_MOST_DECOMPOSED = 1_000  # active columns; beyond, the lasso's are taken to be independent


class Penalty(Protocol):
    selects: ClassVar[bool]  # whether it sets coefficients to zero

    @property
    def shares(self) -> tuple[float, float]:
        """Of lambda, on the absolute values and on the squares. Either may be far below 1e-16."""

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> tuple[Array, Array]:
        """A solution for each decreasing lambda, and any violation of optimality that it saw.

        An iterative solver may stop once that is below the `tolerance`.
        """

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        """The worst violation along a path."""

    def grid(self, problem: Problem) -> Array:
        """Lambdas from nearly the empty model to nearly least squares."""

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        """The trace of the smoother at the solution `b`, over the penalised columns."""

    def sizes(self, problem: Problem, b: Array) -> Array:
        """For each column, the size of the coefficient that the penalty acts on."""


@dataclass(frozen=True)
class Ridge:
    selects: ClassVar[bool] = False
    shares: ClassVar[tuple[float, float]] = (0, 1)

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> tuple[Array, Array]:
        return ridge_path(problem, lambdas), np.zeros(len(lambdas))

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        return float(ridge_violation(problem, b, lambdas).max())

    def grid(self, problem: Problem) -> Array:
        values = problem.eigenvalues if len(problem.eigenvalues) else np.ones(1)
        return np.geomspace(1e3 * values.max(), 1e-3 * values.min(), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        return float(ridge_df(problem.eigenvalues, np.array([lam]))[0])

    def sizes(self, problem: Problem, b: Array) -> Array:
        return np.abs(b)


def _largest(problem: Problem, pulls: Array) -> float:
    """Or 1, where there is nothing to explain."""
    is_rounding = np.abs(problem.c * problem.strength).max(initial=0) <= 1e-14 * np.sqrt(problem.yy)
    return 1.0 if is_rounding else float(pulls.max(initial=0)) or 1.0


def _led_up_to(
    problem: Problem, lambdas: Array, top: float, solve: Callable[[Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """A path is quickest from nearby, so it starts near the `top`. Zero is least squares."""
    positive, violation = lambdas[lambdas > 0], np.zeros(len(lambdas))
    lead = top * 0.6 ** np.arange(1, 20)
    lead = lead[lead > 2 * positive[0]] if len(positive) else lead
    b, worst = solve(np.r_[lead, positive])
    b, violation[: len(positive)] = b[len(lead) :], worst[len(lead) :]
    if len(positive) < len(lambdas):
        b = np.vstack([b, ridge_path(problem, np.zeros(1))])
    return b, violation


@dataclass(frozen=True)
class ElasticNet:
    selects: ClassVar[bool] = True
    shares: tuple[float, float]  # the first is above zero

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> tuple[Array, Array]:
        solve = partial(lasso_path, problem, shares=self.shares, tolerance=tolerance)
        return _led_up_to(problem, lambdas, self._top(problem), solve)

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        return float(seen.max())

    def grid(self, problem: Problem) -> Array:
        top = self._top(problem)
        return np.geomspace(top, top * (1e-2 if problem.wide else self._depth(problem)), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        """Given the selected columns: Tibshirani and Taylor (2012)."""
        l2, active = lam * self.shares[1], int(np.count_nonzero(b))
        if not l2 and active > _MOST_DECOMPOSED:
            return float(min(active, problem.n - problem.free_df))
        return float(ridge_df(problem.active_eigenvalues(b), np.array([l2]))[0])

    def sizes(self, problem: Problem, b: Array) -> Array:
        return np.abs(b)

    def _top(self, problem: Problem) -> float:
        """The least lambda at which every penalised coefficient is zero."""
        return _largest(problem, np.abs(problem.c) / problem.strength) / self.shares[0]

    def _depth(self, problem: Problem) -> float:
        """Unscaled small columns enter late, and the ridge part ignores the response's units."""
        sizes = problem.deviation * problem.unscale
        least, most = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
        ridge = self._top(problem) * self.shares[1] / least**2
        return max(min(1e-4 * least / most, 1e-3 / max(ridge, 1)), 1e-6)


@dataclass(frozen=True)
class GroupLasso:
    selects: ClassVar[bool] = True
    shares: ClassVar[tuple[float, float]] = (1, 0)
    groups: Groups

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> tuple[Array, Array]:
        white = Whitened.of(self.groups, problem)
        top = _largest(problem, white.pulls(problem.c))
        return _led_up_to(problem, lambdas, top, partial(white.path, tolerance=tolerance))

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        return float(seen.max())

    def grid(self, problem: Problem) -> Array:
        """It starts a hair above the first group's entry, so that rounding cannot let that in."""
        top = _largest(problem, Whitened.of(self.groups, problem).pulls(problem.c)) * (1 + 1e-12)
        return np.geomspace(top, top * (1e-2 if problem.wide else 1e-4), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        if not lam:
            return float(len(problem.active_eigenvalues(b)))
        return Whitened.of(self.groups, problem).degrees(b, lam)

    def sizes(self, problem: Problem, b: Array) -> Array:
        """The root mean square of its group's part of the fit, for each dimension of that."""
        return Whitened.of(self.groups, problem).sizes(b)


RIDGE, LASSO = Ridge(), ElasticNet((1.0, 0.0))


def mixture(l1_ratio: float, unit: float = 1) -> Penalty:
    """The mix that acts, on a response of deviation `unit`, as `l1_ratio` would on one of 1."""
    l1, l2 = l1_ratio * unit, 1 - l1_ratio
    total = 1 if unit == 1 else l1 + l2
    return ElasticNet((l1 / total, l2 / total)) if l1_ratio else RIDGE
