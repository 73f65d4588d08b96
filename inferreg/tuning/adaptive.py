"""Penalty factors that a first fit gives: Zou (2006), and Bühlmann and van de Geer (2011, 2.8)."""

import numpy as np

from inferreg.solvers.problem import Problem
from inferreg.solvers.ridge import ridge_df
from inferreg.tuning.paths import FOLD_TOLERANCE, fit_path
from inferreg.tuning.penalties import Penalty

_MOST_USED = 0.6  # of the rows, by a first fit that selects; beyond it, GCV is erratic


def adaptive_factors(problem: Problem, pilot: Penalty) -> tuple[float, ...]:
    """The response's deviation over each coefficient's size, and infinite where that is zero.

    The first fit has the lambda of least generalised cross-validation, which needs no folds. So a
    training set learns its factors from its own rows alone.
    """
    lambdas = pilot.grid(problem)[::2]
    b = fit_path(problem, lambdas, pilot, tolerance=FOLD_TOLERANCE).b
    used = np.count_nonzero(b, axis=1) if pilot.selects else ridge_df(problem.eigenvalues, lambdas)
    left = 1 - (used + problem.free_df) / problem.n
    is_allowed = left > (1 - _MOST_USED if pilot.selects else 0)
    errors = np.where(is_allowed, problem.mean_squares(b) / np.maximum(left, 1e-9) ** 2, np.inf)
    sizes = pilot.sizes(problem, b[errors.argmin()])
    factors = np.full(problem.width, np.inf)
    np.divide(np.sqrt(problem.yy), sizes, out=factors, where=sizes > 0)
    factors[problem.free] = 0
    return tuple(factors.tolist())
