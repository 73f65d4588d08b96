"""The ridge path, from one eigendecomposition."""

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem


def ridge_path(problem: Problem, lambdas: Array) -> Array:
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
