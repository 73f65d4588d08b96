"""Serial correlation where a column of times, and not the order of the rows, says what is next."""

from functools import partial

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.inference.covariance.scores import Whitened, sum_by
from inferreg.inference.diagnostics.ties import Ties
from inferreg.solvers.least_squares import LeastSquares

_MOST_VALUES = 2e7  # past which the columns' part in tying the residuals is too small to matter


def _rows(fit: LeastSquares, is_small: bool, block: Block) -> tuple[Array, Array, Array]:
    rows = Whitened.of(fit, block)
    scaled = rows.residual / np.sqrt(fit.rss / fit.df_resid)
    return np.column_stack([scaled, rows.u[:, : fit.rank * is_small]]), block.groups, block.weights


def lagged_products(design: Design, fit: LeastSquares) -> tuple[float, float, float]:
    """Over rows one period apart: the sum of their residuals' products, less what fitting gives.

    Also that sum over the pairs that share no cluster, and the number of pairs in effect. In a
    panel a pair is of one unit. Where no grouping tells apart the rows of a time, they are pooled.
    """
    assert design.time
    time, parts = design.time, design.map(partial(_rows, fit, fit.n * fit.rank <= _MOST_VALUES))
    values, groups, w = map(np.concatenate, zip(*parts, strict=True))
    periods = time.periods[groups[:, time.grouping.position]]
    units = [0, *(groups[:, unit.position] for unit in time.units)]
    for keys in (unit * (periods.max() + 2) + periods for unit in units):
        order = np.argsort(keys, kind="stable")
        if np.all(steps := np.diff(keys[order])):
            before, after = order[:-1][steps == 1], order[1:][steps == 1]
            products = np.einsum("ij,ij->i", values[before], values[after])
            ties, pair = Ties.of(design), (groups[before], groups[after])
            products += ties.by_effects(*pair, w[before] * w[after])
            pairs = len(before) * fit.df_resid / (fit.n - 1)
            return products.sum(), products[ties.are_apart(*pair)].sum(), pairs
    # The sums of a time share any shock that is common to it, so they are scaled by their own size.
    ids, sums = sum_by(periods, np.column_stack([values[:, 0], np.ones(len(values))]))
    shocks, follows = sums[:, 0] / np.sqrt(sums[:, 1]), np.diff(ids) == 1
    size = row_squares(shocks[None])[0] / len(shocks)
    if size < 1e-12:  # each time has its own effect
        return 0.0, 0.0, 0.0
    total = float(shocks[:-1][follows] @ shocks[1:][follows] / size)
    return total, total, float(follows.sum())
