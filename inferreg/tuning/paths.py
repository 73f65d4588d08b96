"""A penalised fit at each of a decreasing list of lambdas."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem
from inferreg.tuning.penalties import Penalty

_FURTHER = 25  # lambdas added when the best is the last
# Violations of optimality at which an iterative solver stops. A fold only helps to choose lambda.
_TOLERANCE, FOLD_TOLERANCE = 1e-9, 5e-4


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
        lam = 0.0 if self.relaxed else float(self.lambdas[index])
        return self.problem.free_df + self.penalty.degrees(self.problem, self.b[index], lam)


def fit_path(
    problem: Problem,
    lambdas: Array,
    penalty: Penalty,
    relax: bool = False,
    tolerance: float = _TOLERANCE,
) -> Path:
    b, violation = penalty.solve(problem, lambdas, tolerance)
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
