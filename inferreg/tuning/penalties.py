"""The penalties, each of which knows the lambdas worth trying, and their paths."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.group_lasso import ColumnGroups, GroupProblem
from inferreg.solvers.problem import Problem, Solved

_GRID_SIZE = 100
_MOST_DECOMPOSED = 1_000  # active columns; beyond, the lasso's are taken to be independent
_FURTHER = 25  # lambdas added when the best is the last
# Violations of optimality at which an iterative solver stops. A fold only helps to choose lambda.
_TOLERANCE, FOLD_TOLERANCE = 1e-9, 5e-4


class Penalty(ABC):
    selects: ClassVar[bool] = True  # whether it sets coefficients to zero
    # Of lambda, on the absolute values and on the squares. Either may be far below 1e-16.
    shares: tuple[float, float]

    @abstractmethod
    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> Solved:
        """A solution for each decreasing lambda, and any violation of optimality that it saw.

        An iterative solver may stop once that is below the `tolerance`.
        """

    @abstractmethod
    def grid(self, problem: Problem) -> Array:
        """Lambdas from nearly the empty model to nearly least squares."""

    @abstractmethod
    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        """The trace of the smoother at the solution `b`, over the penalised columns."""

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        """The worst violation along a path."""
        return float(seen.max())

    def sizes(self, problem: Problem, b: Array) -> Array:
        """For each column, the size of the coefficient that the penalty acts on."""
        return np.abs(b)


def ridge_df(values: Array, lambdas: Array | float) -> Array:
    """The trace of the smoother, for each lambda, from the eigenvalues."""
    return (values / np.add.outer(lambdas, values)).sum(axis=-1)


@dataclass(frozen=True)
class Ridge(Penalty):
    selects = False
    shares = (0, 1)

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> Solved:
        return problem.ridge_path(lambdas), np.zeros(len(lambdas))

    def optimality(self, problem: Problem, lambdas: Array, b: Array, seen: Array) -> float:
        """The largest entry of the gradient, relative to its largest entry at zero."""
        # Ridge's lambda has no units, unlike the lasso's, so it cannot serve as the yardstick.
        gradient = problem.c - problem.times(b) - lambdas[:, None] * b
        return float(np.abs(gradient).max(initial=0) / (np.abs(problem.c).max(initial=0) or 1))

    def grid(self, problem: Problem) -> Array:
        values = problem.eigenvalues if len(problem.eigenvalues) else np.ones(1)
        return np.geomspace(1e3 * values.max(), 1e-3 * values.min(), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        return float(ridge_df(problem.eigenvalues, lam))


def _largest(problem: Problem, scores: Array) -> float:
    """Or 1, where there is nothing to explain."""
    is_rounding = np.abs(problem.c * problem.strength).max(initial=0) <= 1e-14 * np.sqrt(problem.yy)
    return 1.0 if is_rounding else float(scores.max(initial=0)) or 1.0


def _led_in(problem: Problem, lambdas: Array, top: float, fit: Callable[[Array], Solved]) -> Solved:
    """A path is quickest from nearby, so it starts near the `top`. Zero is least squares."""
    positive, violation = lambdas[lambdas > 0], np.zeros(len(lambdas))
    lead = top * 0.6 ** np.arange(1, 20)
    lead = lead[lead > 2 * positive[0]] if len(positive) else lead
    b, worst = fit(np.r_[lead, positive])
    b, violation[: len(positive)] = b[len(lead) :], worst[len(lead) :]
    if len(positive) < len(lambdas):
        b = np.vstack([b, problem.ridge_path(np.zeros(1))])
    return b, violation


@dataclass(frozen=True)
class ElasticNet(Penalty):
    shares: tuple[float, float]  # the first is above zero

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> Solved:
        if not problem.width:
            return np.zeros((len(lambdas), 0)), np.zeros(len(lambdas))

        def solve(lambdas: Array) -> Solved:
            b, violation = problem.lasso_path(np.outer(lambdas, self.shares), tolerance)
            return b, violation / lambdas

        return _led_in(problem, lambdas, self._top(problem), solve)

    def grid(self, problem: Problem) -> Array:
        top = self._top(problem)
        return np.geomspace(top, top * (1e-2 if problem.wide else self._depth(problem)), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        """Given the selected columns: Tibshirani and Taylor (2012)."""
        l2, active = lam * self.shares[1], int(np.count_nonzero(b))
        if not l2 and active > _MOST_DECOMPOSED:
            return float(min(active, problem.n - problem.free_df))
        return float(ridge_df(problem.active_eigenvalues(b), l2))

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
class GroupLasso(Penalty):
    shares = (1, 0)
    groups: ColumnGroups

    def solve(self, problem: Problem, lambdas: Array, tolerance: float) -> Solved:
        white = GroupProblem(self.groups, problem)
        top = _largest(problem, white.scores(problem.c))
        return _led_in(problem, lambdas, top, partial(white.path, tolerance=tolerance))

    def grid(self, problem: Problem) -> Array:
        """It starts a hair above the first group's entry, so that rounding cannot let that in."""
        scores = GroupProblem(self.groups, problem).scores(problem.c)
        top = _largest(problem, scores) * (1 + 1e-12)
        return np.geomspace(top, top * (1e-2 if problem.wide else 1e-4), _GRID_SIZE)

    def degrees(self, problem: Problem, b: Array, lam: float) -> float:
        if not lam:
            return float(len(problem.active_eigenvalues(b)))
        return GroupProblem(self.groups, problem).degrees(b, lam)

    def sizes(self, problem: Problem, b: Array) -> Array:
        """The root mean square of its group's part of the fit, for each dimension of that."""
        return GroupProblem(self.groups, problem).sizes(b)


RIDGE, LASSO = Ridge(), ElasticNet((1.0, 0.0))


def mixture(l1_ratio: float, unit: float = 1) -> Penalty:
    """The mix that acts, on a response of deviation `unit`, as `l1_ratio` would on one of 1."""
    l1, l2 = l1_ratio * unit, 1 - l1_ratio
    total = 1 if unit == 1 else l1 + l2
    return ElasticNet((l1 / total, l2 / total)) if l1_ratio else RIDGE


@dataclass(frozen=True)
class Path:
    """A penalised fit at each of a decreasing list of lambdas."""

    problem: Problem
    penalty: Penalty
    relaxed: bool
    lambdas: Array
    b: Array  # on the problem's scale
    violation: Array  # of the optimality conditions, as far as the solver saw

    def coefs(self, rows: slice | list[int] = slice(None)) -> Array:
        return self.problem.restore(self.b[rows])

    def effective_df(self, index: int) -> float:
        lam = 0.0 if self.relaxed else float(self.lambdas[index])
        return self.problem.free_df + self.penalty.degrees(self.problem, self.b[index], lam)


def fit_path(
    problem: Problem, lambdas: Array, penalty: Penalty, relax: bool = False, tol: float = _TOLERANCE
) -> Path:
    b, violation = penalty.solve(problem, lambdas, tol)
    relax = relax and penalty.selects
    if relax:
        refits: dict[bytes, Array] = {}
        for row in b:
            columns = np.flatnonzero(row)
            if columns.tobytes() not in refits:
                refits[columns.tobytes()] = problem.refit(columns)
            row[:] = refits[columns.tobytes()]
    return Path(problem, penalty, relax, lambdas, b, violation)


def further_grid(lambdas: Array) -> Array:
    """The grid continued a hundredfold lower. Beyond that, rounding swamps the KKT conditions."""
    return np.r_[lambdas, np.geomspace(lambdas[-1], lambdas[-1] / 100, _FURTHER + 1)[1:]]
