"""A penalised fit at each of a decreasing list of lambdas."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem
from inferreg.solvers.ridge import ridge_df
from inferreg.tuning.penalties import Penalty

_FURTHER = 25  # lambdas added when the best is the last


@dataclass(frozen=True)
class Path:
    problem: Problem
    penalty: Penalty
    relaxed: bool
    lambdas: Array
    b: Array  # on the problem's scale
    violation: Array  # of the optimality conditions, as far as the solver saw

    def coefs(self, rows: slice | list[int] = slice(None)) -> Array:
        return self.problem.restore(self.b[rows])

    def optimality(self) -> float:
        return self.penalty.optimality(self.problem, self.lambdas, self.b, self.violation)

    def effective_df(self, index: int) -> float:
        """The trace of the smoother, given the selected columns (Tibshirani and Taylor, 2012)."""
        l2 = 0.0 if self.relaxed else self.lambdas[index] * self.penalty.shares[1]
        values = self.penalty.eigenvalues(self.problem, self.b[index])
        return self.problem.free_df + float(ridge_df(values, np.array([l2]))[0])


def fit_path(problem: Problem, lambdas: Array, penalty: Penalty, relax: bool = False) -> Path:
    b, violation = penalty.solve(problem, lambdas)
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
