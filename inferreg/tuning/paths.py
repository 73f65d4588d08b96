"""A penalised fit at each of a decreasing list of lambdas, and the default list."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.lasso import lasso_path
from inferreg.solvers.problem import Problem
from inferreg.solvers.ridge import ridge_df, ridge_path, ridge_violation

GRID_SIZE = 100
_FURTHER = 25  # lambdas added when the best is the last


@dataclass(frozen=True)
class Path:
    problem: Problem
    l1_ratio: float
    relaxed: bool
    lambdas: Array
    b: Array  # on the problem's scale
    violation: Array  # of the optimality conditions; ridge's is computed when asked for

    def coefs(self, rows: slice | list[int] = slice(None)) -> Array:
        return self.problem.restore(self.b[rows])

    def optimality(self) -> float:
        if self.l1_ratio == 0:
            return float(ridge_violation(self.problem, self.b, self.lambdas).max())
        return float(self.violation.max())

    def effective_df(self, index: int) -> float:
        """The trace of the smoother, given the selected columns (Tibshirani and Taylor, 2012)."""
        l2 = self.lambdas[index] * (1 - self.l1_ratio) * (not self.relaxed)
        if self.l1_ratio == 0:
            values = self.problem.spectrum[0]
        else:
            values = np.linalg.eigvalsh(self.problem.submatrix(np.flatnonzero(self.b[index])))
            values = values[values > 1e-14 * values.max(initial=0)]
        return self.problem.free_df + float(ridge_df(values, np.array([l2]))[0])


def fit_path(problem: Problem, lambdas: Array, l1_ratio: float, relax: bool = False) -> Path:
    violation = np.zeros(len(lambdas))
    if l1_ratio == 0:
        return Path(problem, 0, False, lambdas, ridge_path(problem, lambdas), violation)
    positive = lambdas[lambdas > 0]
    # An active set is quickest when it starts from nearby, so lead up to a distant first lambda.
    lead = top_lambda(problem, l1_ratio) * 0.6 ** np.arange(1, 20)
    lead = lead[lead > 2 * positive[0]] if len(positive) else lead
    b, worst = lasso_path(problem, np.r_[lead, positive], l1_ratio)
    b, violation[: len(positive)] = b[len(lead) :], worst[len(lead) :]
    if len(positive) < len(lambdas):
        b = np.vstack([b, ridge_path(problem, np.zeros(1))])
    if relax:
        refits: dict[bytes, Array] = {}
        for row in b:
            columns = np.flatnonzero(row)
            if columns.tobytes() not in refits:
                refits[columns.tobytes()] = problem.refit(columns)
            row[:] = refits[columns.tobytes()]
    return Path(problem, l1_ratio, relax, lambdas, b, violation)


def top_lambda(problem: Problem, l1_ratio: float) -> float:
    """The least lambda at which every penalised coefficient is zero."""
    top = float(np.abs(problem.c).max(initial=0))
    return (top if top > 1e-14 * np.sqrt(problem.yy) else 1.0) / l1_ratio


def default_grid(problem: Problem, l1_ratio: float) -> Array:
    """Lambdas from nearly the empty model to nearly least squares."""
    if l1_ratio == 0:
        values = problem.spectrum[0] if len(problem.spectrum[0]) else np.ones(1)
        return np.geomspace(1e3 * values.max(), 1e-3 * values.min(), GRID_SIZE)
    top = top_lambda(problem, l1_ratio)
    return np.geomspace(top, top * (1e-2 if problem.wide else _depth(problem, l1_ratio)), GRID_SIZE)


def _depth(problem: Problem, l1_ratio: float) -> float:
    """Unscaled small columns enter late, and the ridge part ignores the response's units."""
    sizes = problem.deviation * problem.unscale
    least, most = (sizes[sizes > 0].min(), sizes.max()) if sizes.any() else (1.0, 1.0)
    ridge = top_lambda(problem, l1_ratio) * (1 - l1_ratio) / least**2
    return max(min(1e-4 * least / most, 1e-3 / max(ridge, 1)), 1e-6)


def further_grid(lambdas: Array) -> Array:
    """The grid continued a hundredfold lower. Beyond that, rounding swamps the KKT conditions."""
    return np.r_[lambdas, np.geomspace(lambdas[-1], lambdas[-1] / 100, _FURTHER + 1)[1:]]
