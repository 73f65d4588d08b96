"""The lasso and elastic-net path, by the solver that suits the problem's form."""

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.level_lasso import level_path
from inferreg.solvers.level_problem import LevelProblem
from inferreg.solvers.problem import Problem
from inferreg.solvers.sparse import SparseProblem
from inferreg.solvers.sparse_descent import sparse_path
from inferreg.solvers.wide import RowProblem
from inferreg.solvers.working_set import working_set_path

_UNSOLVED = 1e-7  # of lambda; a problem with many levels then goes to the usual solver
_MOST_GRAM = 800  # columns


def lasso_path(
    problem: Problem, lambdas: Array, shares: tuple[float, float], tolerance: float
) -> tuple[Array, Array]:
    """A solution for each positive lambda, and its worst KKT violation relative to lambda.

    `shares` are those of lambda on the absolute values, and on the squares. Only a sparse problem
    stops at the `tolerance`; the others are solved exactly.
    """
    penalties = np.outer(lambdas, shares)
    most = problem.width if shares[1] else problem.n + 1
    if not problem.width:
        return np.zeros((len(lambdas), 0)), np.zeros(len(lambdas))
    if isinstance(problem, LevelProblem):
        b, violation, are_independent = level_path(problem, penalties)
        is_usable = are_independent or tolerance > _UNSOLVED  # a fold needs only predictions
        if is_usable and np.all(violation <= _UNSOLVED * penalties[:, 0]):
            return b, violation / lambdas
    if isinstance(problem, SparseProblem):
        b, violation = sparse_path(problem, penalties, tolerance)
    elif isinstance(problem, RowProblem) and problem.width > _MOST_GRAM:
        b, violation = working_set_path(problem, problem.y, penalties, most)
    else:
        gram, strength = problem.gram, problem.strength
        b, violation = ActiveSet.empty().solve(gram, problem.c, penalties, most, -1, strength)
    return b, violation / lambdas
