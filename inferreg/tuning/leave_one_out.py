"""Ridge's leave-one-out error for every lambda, from one decomposition and one pass.

A row's held-out residual is e / (1 - h). That is exact for the fit that keeps the full data's
column scales and its k = n * lambda.
"""

from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design import Block, Design
from inferreg.solvers.problem import Problem
from inferreg.tuning.validation import Curve


def _losses(
    centre: Array, directions: Array, inverse: Array, effects: Array, base: float, weight: float,
    block: Block,
) -> tuple[Array, Array]:  # fmt: skip
    u = (block.x - centre[:-1]) @ directions
    share = block.weights / weight
    residuals = (block.y - centre[-1])[:, None] - u @ (effects[:, None] * inverse)
    leverage = np.square(u, out=u) @ inverse
    leverage += base
    leverage *= share[:, None]
    residuals /= np.maximum(1 - leverage, 1e-14)
    losses = np.square(residuals, out=residuals)
    return share @ losses, share @ np.square(losses)


def leave_one_out(design: Design, problem: Problem, lambdas: Array, weight: float) -> Curve:
    values, vectors = problem.spectrum
    directions = np.vstack([problem.directions(vectors.T), problem.free_directions()])[:, 1:].T
    inverse = np.vstack(
        [1 / (values[:, None] + lambdas), np.ones((len(problem.free_y), len(lambdas)))]
    )
    effects = np.r_[problem.c @ vectors, problem.free_y]
    base = float(problem.scaling.intercept)
    mse, second = design.total(
        partial(_losses, problem.centre, directions, inverse, effects, base, weight)
    )
    return Curve(mse, np.sqrt(np.maximum(second - mse**2, 0) / (design.n_obs - 1)))
