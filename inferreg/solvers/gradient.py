"""GD and SGD for least squares and ridge. Both step by the curvature, and stop on the gradient."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.solvers.problem import Problem

TOLERANCE = 1e-13  # the gradient's norm, relative to its norm at zero
_MOST_STEPS = 200_000
_MOST_PRODUCTS = 4e9  # multiplications; bounds the work on a large problem
_BATCH = 32
Advance = Callable[[Array, Array], Array]  # from b and its gradient, to the next b
Blocks = Callable[[], Iterable[Array]]


@dataclass(frozen=True)
class Descent:
    solver: str
    b: Array
    trace: Array  # rows of iteration (epoch, for SGD), objective and relative gradient norm
    converged: bool


def _descend(solver: str, problem: Problem, l2: float, most: int, advance: Advance) -> Descent:
    # Measured in each column's own units, or a large column would hide the others' errors.
    sizes = problem.deviation * problem.unscale
    units = 1 / np.where(sizes > 0, sizes, 1)
    b, start = np.zeros(problem.width), float(np.linalg.norm(problem.c * units)) or 1.0
    trace, next_record = [], 0.0
    for iteration in range(most + 1):
        gradient = problem.times(b[None])[0] + l2 * b - problem.c
        size = float(np.linalg.norm(gradient * units)) / start
        done = size <= TOLERANCE or iteration == most
        if done or iteration >= next_record:  # geometrically spaced, so that it stays small
            trace.append((iteration, max(problem.yy + b @ (gradient - problem.c), 0) / 2, size))
            next_record = 1.03 * iteration
        if done:
            break
        b = advance(b, gradient)
    return Descent(solver, b, np.array(trace), size <= TOLERANCE)


def gradient_descent(problem: Problem, l2: float) -> Descent:
    """Fixed steps of 1/L, where L is the largest curvature."""
    step = 1 / (problem.eigenvalues.max(initial=0) + l2 or 1)
    most = int(min(_MOST_STEPS, _MOST_PRODUCTS / max(problem.width, 1) ** 2))
    return _descend("gd", problem, l2, most, lambda b, gradient: b - step * gradient)


def stochastic_descent(problem: Problem, l2: float, blocks: Blocks, seed: int) -> Descent:
    """Shuffled mini-batches with averaging, and the variance reduction of Johnson and Zhang (2013).

    `blocks` yields the problem's rows, scaled so that the mean of z z' is G. Each block corrects
    its mini-batch gradients by the full gradient where it began, and proposes the average of its
    second half. Plain SGD would stall at a noise floor; this reaches the exact solution. The
    proposal is scaled to minimise the whole objective, since a block of sorted rows overshoots.
    """
    batch = max(_BATCH, problem.n // 1000)
    longest = max(row_squares(z).max() for z in blocks())
    step = 1 / (problem.eigenvalues.max(initial=0) + longest / batch + l2 or 1)
    per_epoch = -(-problem.n // batch)
    most = min(_MOST_STEPS / per_epoch, _MOST_PRODUCTS / (problem.n * max(problem.width, 1)))
    rng = np.random.default_rng(seed)

    def proposal(z: Array, gradient: Array) -> Array:
        move, total = np.zeros((2, len(gradient)))
        for start in range(0, len(z), batch):
            rows = z[start : start + batch]
            move -= step * ((rows @ move) @ rows / batch + l2 * move + gradient)
            if 2 * (start + batch) > len(z):
                total += move
        return total

    def epoch(b: Array, gradient: Array) -> Array:
        for z in blocks():
            move = proposal(z[rng.permutation(len(z))], gradient)
            move /= np.abs(move).max(initial=0) or 1
            change = problem.times(move[None])[0] + l2 * move
            length = -(move @ gradient) / curvature if (curvature := move @ change) > 0 else 0
            b, gradient = b + length * move, gradient + length * change
        return b

    return _descend("sgd", problem, l2, max(int(most), 10), epoch)
