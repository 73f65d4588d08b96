"""The curves that the check of a straight-line form tries to add to a fit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.within import levels_of
from inferreg.inference.covariance.scores import Whitened
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.levels import add_by_level, summed_effects


def standardised_fit(fit: LeastSquares, centre: float, x: Array) -> Array:
    explained = fit.tss - fit.rss
    spread = np.sqrt(explained / fit.weight) if explained > 1e-12 * fit.rss else np.inf
    return -fit.residuals(x, np.full(len(x), centre)) / spread


def bends(fit: LeastSquares, squared: Array, fitted: Array, x: Array) -> Array:
    """The square and the cube of the fitted value, and the squares of some columns."""
    scaled = (x[:, squared - 1] - fit.shift[squared]) / fit.spreads[squared]
    return np.column_stack([fitted**2, fitted**3, scaled**2])


def _of_raw_columns(
    fit: LeastSquares, squared: Array, groupings: Sequence[Grouping], effects: Array, block: Block
) -> tuple[Array, ...]:
    levels, rows = levels_of(groupings, block), Whitened.of(fit, block)
    x = block.x + summed_effects(levels, effects)[:, :-1]
    curves = bends(fit, squared, standardised_fit(fit, fit.shift[-1], x), x)
    whitened = curves * np.sqrt(block.weights)[:, None]
    sums = whitened.T @ whitened, rows.u[:, 1:].T @ whitened, rows.residual @ whitened
    return levels, curves, block.weights, *sums


def bends_within(design: Design, fit: LeastSquares, squared: Array) -> tuple[Array, Array, Array]:
    """The curves' products once the fit is taken out, and before; and those with its residuals.

    A square is that of the column as it was read, and the effects are then absorbed from it.
    """
    within, size = design.within, len(squared) + 2
    assert within
    by_level, totals = np.zeros((len(within.weights), size)), []
    task = partial(_of_raw_columns, fit, squared, design.absorbed, within.effects)
    for levels, curves, weights, *sums in design.map(task):
        add_by_level(by_level, levels, curves, weights)
        totals.append(sums)
    products, cross, pull = (np.sum(part, axis=0) for part in zip(*totals, strict=True))
    left = products - by_level.T @ within.solve(by_level) - cross.T @ cross
    return (left + left.T) / 2, products, pull / np.sqrt(fit.rss / fit.df_resid)
