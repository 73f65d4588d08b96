"""Cross-validation: over a list of candidates, by leaving one row out, and around a whole fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Split
from inferreg.moments.products import Moments
from inferreg.notes import InferregError
from inferreg.parallel import in_order
from inferreg.solvers.problem import Problem
from inferreg.solvers.smoothness import smoothness
from inferreg.tuning.fold_data import FoldData

_PINNED = 1e-9  # a row is fitted exactly if its residual and 1 - h are both this small
_RUN = 512  # rows at a time, so that the products stay in cache


@dataclass(frozen=True)
class Curve:
    """Candidates run from the simplest to the most complex."""

    mse: Array
    std_error: Array

    @property
    def minimum(self) -> int:
        """The simplest of those whose error is least, to within rounding."""
        return int(np.argmax(self.mse <= self.mse.min() * (1 + 1e-12)))

    @property
    def one_se(self) -> int:
        best = self.minimum
        return int(np.argmax(self.mse <= self.mse[best] + np.nan_to_num(self.std_error[best])))

    def choose(self, rule: str) -> int:
        return self.minimum if rule == "min" else self.one_se


def cross_validate(
    data: FoldData,
    splits: list[Split],
    candidates: Callable[[tuple[int, ...]], Array],
    threads: bool = False,
) -> Curve:
    """`candidates` fits to the training folds, and gives a row of coefficients for each.

    The mean and its standard error are cv.glmnet's: folds count in proportion to their weight.
    """

    def held_out(training: tuple[int, ...]) -> list[Array]:
        coefs, folds = candidates(training), (fold for its, fold in splits if its == training)
        return [data.held_out_errors(training, fold, coefs) / data.weights[fold] for fold in folds]

    trainings = list(dict.fromkeys(training for training, _ in splits))
    errors = np.vstack(list(in_order(held_out, trainings, threads or data.worth_threads)))
    share = data.weights[[fold for _, fold in splits]]
    share = share / share.sum()
    mse = share @ errors
    unit = power_of_two(errors.max(axis=0))  # their squares could leave float64's range
    variance = share @ ((errors - mse) / unit) ** 2 / (len(splits) - 1 or np.nan)
    return Curve(mse, unit * np.sqrt(variance))


def leave_one_out(design: Design, problem: Problem, lambdas: Array, weight: float) -> Curve:
    """Ridge's leave-one-out error for every lambda, from one decomposition and one pass.

    A row's held-out residual is e / (1 - h). That is exact for the fit that keeps the full data's
    column scales and its k = n * lambda. Both e and 1 - h are taken as least squares' values plus
    what the penalty adds, so that neither cancels as the fit nears interpolation.
    """
    # A pass takes what it needs of the problem, which is too large to send with it.
    (values, vectors), free = problem.spectrum, len(problem.free_y)
    centre, intercept = problem.centre, problem.scaling.intercept
    spread = float(np.sqrt(problem.yy + problem.free_y @ problem.free_y))  # of the response
    unit = power_of_two(spread)  # of the errors, so that fourth powers stay in range
    # The basis makes the centred columns orthonormal; the unpenalised directions are last.
    directions = problem.directions((vectors / np.sqrt(values)).T), problem.free_directions()
    basis = np.vstack(directions)[:, 1:].T
    effects = np.r_[problem.effects / np.sqrt(values), problem.free_y]
    lambdas = np.maximum(lambdas, 1e-40 * values.min(initial=1))  # zero is taken as a limit
    shrinkage = np.pad(lambdas / (values[:, None] + lambdas), ((0, free), (0, 0)))

    def losses(block: Block) -> Iterator[tuple[Array, Array]]:
        """Each run's part of the means of the squared held-out errors, and of their squares."""
        for run in (block.take(slice(at, at + _RUN)) for at in range(0, len(block), _RUN)):
            u, share = (run.x - centre[:-1]) @ basis, run.weights / weight
            plain = run.y - centre[-1] - u @ effects
            room = 1 / share - intercept - row_squares(u)  # 1 - h, over the row's share
            pinned = (np.abs(room * share) < _PINNED) & (np.abs(plain) <= _PINNED * spread)
            plain[pinned] = room[pinned] = 0
            if free:  # a row with an unpenalised term to itself has no held-out prediction
                u[pinned & (row_squares(u[:, :-free]) * share < _PINNED)] = 0
            errors = u @ (effects[:, None] * shrinkage)
            errors += plain[:, None]
            rooms = np.square(u, out=u) @ shrinkage
            rooms += room[:, None]
            errors /= np.maximum(rooms, np.where(pinned, 1e-300, 1e-14 / share)[:, None], out=rooms)
            errors /= share[:, None] * unit
            squares = np.square(errors, out=errors)
            yield share @ squares, share @ np.square(squares, out=rooms)

    mse, second = design.total(lambda block: np.sum(list(losses(block)), axis=0))
    error = np.sqrt(np.maximum(second - mse**2, 0) / (design.n_obs - 1))
    return Curve(mse * unit**2, error * unit**2)


class Procedure(Protocol):
    def fit(self, data: FoldData, within: tuple[int, ...]) -> Array:
        """Coefficients, intercept first, from the folds `within` and no others."""


def smooth_fit(design: Design, sums: Moments, ridge: Array | None = None) -> tuple[Array, Array]:
    absorbed = design.within.rank - 1 if design.within else 0
    return smoothness(sums, design.encoding.bends, design.encoding.intercept, absorbed, ridge)


@dataclass(frozen=True, eq=False)
class LeastSquaresProcedure:
    """Any smooths are penalised: by `ridge`, or else as the training folds alone decide."""

    ridge: Array | None = None

    def fit(self, data: FoldData, within: tuple[int, ...]) -> Array:
        if data.design.encoding.smooths:
            return smooth_fit(data.design, data.moments(within), self.ridge)[1]
        return data.least_squares(within).coef


@dataclass(frozen=True)
class MeanProcedure:
    def fit(self, data: FoldData, within: tuple[int, ...]) -> Array:
        moments = data.response_moments(within)
        mean = moments.shift[-1] + moments.products[0, -1] / moments.weight
        return np.r_[mean, np.zeros(data.design.width)]


def outer_fits(data: FoldData, procedure: Procedure) -> Array:
    """A row of coefficients for each split, from a model tuned without its held-out fold."""
    if len(data.folds.tested) < 3 and not data.folds.forward:
        raise InferregError(
            "Comparisons and conformal intervals tune a model inside each fold, so they need at "
            f"least 3 folds{' and 3 clusters' if data.design.clusters else ''}."
        )
    # The first runs here, so that any further pass over the rows is made once, and in parallel.
    first, *others = (training for training, _ in data.folds.splits())
    fit = partial(procedure.fit, data)
    return np.array([fit(first), *in_order(fit, others, data.worth_threads)])
