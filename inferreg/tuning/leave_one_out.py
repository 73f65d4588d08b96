"""Ridge's leave-one-out error for every lambda, from one decomposition and one pass.

A row's held-out residual is e / (1 - h). That is exact for the fit that keeps the full data's
column scales and its k = n * lambda. Both e and 1 - h are taken as least squares' values plus
what the penalty adds, so that neither cancels as the fit nears interpolation.
"""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.solvers.problem import Problem
from inferreg.tuning.validation import Curve

_PINNED = 1e-9  # a row is fitted exactly if its residual and 1 - h are both this small
_RUN = 512  # rows at a time, so that the products stay in cache


@dataclass(frozen=True)
class _Smoother:
    centre: Array  # of [x, y]
    basis: Array  # makes the centred columns orthonormal; the unpenalised directions are last
    effects: Array  # the response in that basis
    shrinkage: Array  # of each direction, at each lambda
    free: int
    intercept: bool
    weight: float
    spread: float  # of the response

    def losses(self, block: Block) -> Array:
        """The weighted means of the squared held-out errors, and of their squares.

        The errors are in a unit near the response's spread, so that fourth powers stay in range.
        """
        runs = (block.take(slice(at, at + _RUN)) for at in range(0, len(block), _RUN))
        return np.sum([self._losses(run) for run in runs], axis=0)

    def _losses(self, block: Block) -> tuple[Array, Array]:
        u, share = (block.x - self.centre[:-1]) @ self.basis, block.weights / self.weight
        plain = block.y - self.centre[-1] - u @ self.effects
        room = 1 / share - self.intercept - row_squares(u)  # 1 - h, over the row's share
        pinned = (np.abs(room * share) < _PINNED) & (np.abs(plain) <= _PINNED * self.spread)
        plain[pinned] = room[pinned] = 0
        if self.free:  # a row with an unpenalised term to itself has no held-out prediction
            u[pinned & (row_squares(u[:, : -self.free]) * share < _PINNED)] = 0
        errors = u @ (self.effects[:, None] * self.shrinkage)
        errors += plain[:, None]
        rooms = np.square(u, out=u) @ self.shrinkage
        rooms += room[:, None]
        errors /= np.maximum(rooms, np.where(pinned, 1e-300, 1e-14 / share)[:, None], out=rooms)
        errors /= share[:, None] * power_of_two(self.spread)
        losses = np.square(errors, out=errors)
        return share @ losses, share @ np.square(losses, out=rooms)


def leave_one_out(design: Design, problem: Problem, lambdas: Array, weight: float) -> Curve:
    (values, vectors), free = problem.spectrum, len(problem.free_y)
    lengths = np.sqrt(values)
    basis = np.vstack([problem.directions((vectors / lengths).T), problem.free_directions()])
    lambdas = np.maximum(lambdas, 1e-40 * values.min(initial=1))  # zero is taken as a limit
    smoother = _Smoother(
        problem.centre,
        basis[:, 1:].T,
        np.r_[problem.effects / lengths, problem.free_y],
        np.vstack([lambdas / (values[:, None] + lambdas), np.zeros((free, len(lambdas)))]),
        free,
        problem.scaling.intercept,
        weight,
        float(np.sqrt(problem.yy + problem.free_y @ problem.free_y)),
    )
    mse, second = design.total(smoother.losses)
    error = np.sqrt(np.maximum(second - mse**2, 0) / (design.n_obs - 1))
    return Curve(*np.array([mse, error]) * power_of_two(smoother.spread) ** 2)
