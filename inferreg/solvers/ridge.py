"""The ridge path, from one eigendecomposition."""

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.level_problem import LevelProblem
from inferreg.solvers.problem import Problem

_LEAST_BY_LEVELS = 1e-9  # a lambda, beside the variances, that settles any redundant column


def ridge_path(problem: Problem, lambdas: Array) -> Array:
    if isinstance(problem, LevelProblem):
        size = np.max((problem.deviation * problem.unscale) ** 2)
        if lambdas.min() > _LEAST_BY_LEVELS * size:
            return problem.ridge_path(lambdas)
    weights = problem.effects / (problem.eigenvalues + lambdas[:, None])
    return np.ascontiguousarray(problem.along_eigenvectors(weights))


def ridge_df(values: Array, lambdas: Array) -> Array:
    """The trace of the smoother, for each lambda, from the eigenvalues."""
    return (values / (values + lambdas[:, None])).sum(axis=1)


def ridge_violation(problem: Problem, b: Array, lambdas: Array) -> Array:
    """The largest entry of the gradient, relative to its largest entry at zero.

    Ridge's lambda has no units, unlike the lasso's, so it cannot serve as the yardstick.
    """
    gradient = problem.c - problem.times(b) - lambdas[:, None] * b
    return np.abs(gradient).max(axis=1, initial=0) / (np.abs(problem.c).max(initial=0) or 1)
