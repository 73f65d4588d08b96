"""Least squares on a design, by elimination or by descent."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import MOST_COLUMNS, Design, check_size
from inferreg.formatting import count, listing, quoted
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance
from inferreg.inference.estimates import Estimates
from inferreg.moments.products import combined, moments
from inferreg.notes import InferregError
from inferreg.solvers.gradient import Descent, gradient_descent, stochastic_descent
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.problem import GramProblem, Problem, Scaling
from inferreg.tuning.validation import smooth_fit


class NoMaximum(InferregError):
    """The likelihood is unbounded, because the model can fit the rows exactly."""


_solved: WeakKeyDictionary[Design, LeastSquares] = WeakKeyDictionary()


def regress(
    design: Design, choice: CovarianceChoice, solver: str = "direct", seed: int = 0
) -> Estimates:
    n, intercept = design.n_obs, design.encoding.intercept
    columns = design.width + intercept
    if design.sparse and n > design.width:
        check_size(n, design.width)
    fit = None
    if columns <= (n if design.sparse and columns > MOST_COLUMNS else max(2 * n, 500)):
        if design not in _solved:  # each of a report's models asks for that of the same design
            # Effects that were found by iteration leave no digits for the precise form to keep.
            work, ridge = np.inf if design.absorbed[1:] else n * columns**2, None
            sums = cache(partial(moments, design))
            if design.encoding.smooths:
                ridge = smooth_fit(design, sums(False))[0]
            _solved[design] = least_squares(sums, intercept, work, partial(combined, design), ridge)
        fit = _solved[design]
    if fit and (within := design.within):
        spreads = fit.spreads.copy()  # a lost column keeps a size, against which rounding is judged
        spreads[within.lost + 1] = within.spreads[within.lost]
        fit = replace(fit, spreads=spreads, absorbed=within.rank - 1)
    if fit is None or fit.df_resid < 1:
        effects = f" and {count(design.within.rank - 1, 'more effect')}" if design.within else ""
        raise NoMaximum(
            f"There are too few rows: {n:,}, for {count(columns, 'coefficient')}{effects}. "
            "The model fits them exactly whatever the truth, so the MLE does not exist and no "
            "inference exists. Use fewer terms, or ridge or lasso."
        )
    if not fit.rank:
        raise InferregError(f"Every term is zero in every row: {listing(design.encoding.names)}.")
    # A variance that leaves float64's range would come out as zero or infinity.
    reach = np.log10(np.abs(fit.loadings[fit.kept]).max(axis=1))
    noise = math.log10(fit.rss / fit.n) / 2 if fit.rss else 0
    if np.any(beyond := np.maximum(abs(reach), abs(reach + noise)) > 148):
        names = (design.encoding.coefficient_names[j] for j in fit.kept[beyond])
        raise InferregError(
            f"The variance of {quoted(names, 4)} is too large or small for a 64-bit number. "
            "Rescale that column, the response or the weights."
        )
    descent = None
    if solver != "direct":
        fit, descent = _iterated(design, fit, solver, seed)
    return Estimates(design, fit, covariance(design, fit, choice), choice, descent)


def descend(
    design: Design, problem: Problem, l2: float, solver: str, seed: int, columns: Array
) -> Descent:
    """Solve `problem`, which is made of these `columns` of the design, by an iterative method."""
    if solver == "gd":
        return gradient_descent(problem, l2)
    total = design.total(lambda block: float(block.weights.sum()))
    scaled = problem.directions(np.eye(problem.width))[:, 1:].T if len(problem.free) else None

    def blocks() -> Iterator[Array]:
        for block in design.blocks():
            z = block.x[:, columns] - problem.centre[:-1]
            z = z * problem.unscale if scaled is None else z @ scaled
            yield z * np.sqrt(block.weights * design.n_obs / total)[:, None]

    return stochastic_descent(problem, l2, blocks, seed)


def _iterated(
    design: Design, fit: LeastSquares, solver: str, seed: int
) -> tuple[LeastSquares, Descent]:
    """The fit with its coefficients found again by descent; rank and covariance stay direct."""
    columns = fit.kept[fit.kept > 0] - 1
    scaling, sums = Scaling(design.encoding.intercept), moments(design, False).subset(columns)
    problem = GramProblem(sums, scaling, lambda: moments(design, True).subset(columns))
    descent = descend(design, problem, 0.0, solver, seed, columns)
    coef = np.zeros_like(fit.coef)
    coef[np.r_[0, columns + 1]] = problem.restore(descent.b[None])[0]
    shifted = np.r_[coef[0] + coef[1:] @ fit.shift[1:-1] - fit.shift[-1], coef[1:]]
    moved = replace(fit, coef=coef, shifted_coef=shifted)
    excess = 0.0 if descent.converged else float(np.sum((moved.effects - fit.effects) ** 2))
    return replace(moved, rss=fit.rss + excess), descent
