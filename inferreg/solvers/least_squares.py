"""Least squares from moments, with rank decided free of units.

Float64 is used when it provably loses few digits. Otherwise the moments are taken again in
double-double arithmetic and eliminated at that precision, which gives the exact solution for
the float64 data, correctly rounded or nearly so.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.moments.products import Moments, eliminate

_MOST_INFLATION = 1e4  # of any column's variance, for float64 to keep about 11 digits
_CHEAP = 5e7  # rows times columns squared, below which the precise form costs little


@dataclass(frozen=True)
class LeastSquares:
    """Arrays over coefficients start with the intercept, and are 0 for those not estimated.

    With z = [1, x] - shift, the columns of `z @ basis` are orthonormal under the weights.
    Inference works in those coordinates, where nothing is ill-conditioned.
    """

    n: int
    weight: float
    log_weights: float
    shift: Array  # of [1, x, y]
    kept: Array
    coef: Array
    shifted_coef: Array  # predicts y - shift[-1] from z
    basis: Array
    loadings: Array  # the inverse of X'WX is loadings @ loadings.T
    aliased: Array
    relations: Array  # for each aliased column, the combination of z that is zero
    spreads: Array  # root mean squares of [1, x, y] - shift
    rss: float
    tss: float  # about the mean if the model spans a constant, and about zero if not
    spans_constant: bool
    absorbed: int = 0  # free effects that were taken out beforehand, besides the intercept

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def parameters(self) -> int:
        return self.rank + self.absorbed

    @property
    def df_resid(self) -> int:
        return self.n - self.parameters

    @property
    def effects(self) -> Array:
        """The coefficients in the orthonormal coordinates."""
        return np.linalg.solve(self.basis[self.kept], self.shifted_coef[self.kept])

    def residuals(self, x: Array, y: Array) -> Array:
        fitted = (x - self.shift[1:-1]) @ self.shifted_coef[1:] + self.shifted_coef[0]
        return (y - self.shift[-1]) - fitted


@dataclass(frozen=True)
class _Elimination:
    """Row j of `rows` is column j's residual on the independent columns before it."""

    rows: Array
    at_origin: Array  # each residual's value where x and y are zero
    squares: Array
    independent: Array
    noise: Array


def _eliminate(moments: Moments, order: Array) -> _Elimination | None:
    """None if these moments are too coarse for the problem."""
    m, both = len(order), np.ix_(order, order)
    origin, rounding = np.r_[1, -moments.shift[1:]][order], moments.rounding()[order]
    if moments.remainder is not None:
        high = np.ascontiguousarray(np.column_stack([moments.products[both], origin, np.eye(m)]))
        low = np.zeros_like(high)
        low[:, :m] = moments.remainder[both]
        independent = eliminate(high, low, rounding)
        rows = high[:, m + 1 :]
        squares = np.where(independent, high.diagonal(), 0)
        return _Elimination(rows, high[:, m], squares, independent, np.abs(rows) @ rounding)
    scale = np.sqrt(moments.products.diagonal()[order])
    if not scale.all():
        return None
    try:
        factor = np.linalg.cholesky(moments.products[both] / scale / scale[:, None])
    except np.linalg.LinAlgError:
        return None
    inverse, lengths = np.tril(np.linalg.inv(factor)), factor.diagonal() * scale
    rows = inverse * lengths[:, None] / scale
    noise = np.abs(rows) @ rounding
    if row_squares(inverse.T).max() > _MOST_INFLATION or np.any(lengths <= noise):
        return None
    return _Elimination(rows, rows @ origin, lengths**2, np.ones(m, dtype=bool), noise)


def _solve(moments: Moments, intercept: bool) -> LeastSquares | None:
    m = len(moments.shift)
    order = np.arange(not intercept, m)
    full = _eliminate(moments, order)
    mean_only = _eliminate(moments, np.array([0, m - 1]))
    constant = full if intercept else _eliminate(moments, np.r_[order[:-1], 0])
    if full is None or mean_only is None or constant is None:
        return None
    spans_constant = intercept or not constant.independent[-1]
    rows = np.zeros((len(order), m - 1))
    rows[:, order[:-1]] = full.rows[:, :-1]
    independent = np.flatnonzero(full.independent[:-1])[: moments.n]
    redundant = np.setdiff1d(np.arange(len(order) - 1), independent)
    lengths = np.sqrt(full.squares[independent])
    basis, shifted_coef = rows[independent].T / lengths, 0.0 - rows[-1]
    loadings, coef = basis.copy(), shifted_coef.copy()
    if intercept:
        loadings[0], coef[0] = full.at_origin[independent] / lengths, 0.0 - full.at_origin[-1]
    rss = float(full.squares[-1]) if moments.n > len(independent) else 0.0
    if not rss:  # what the fit could do without is zero, not rounding noise
        needless = np.abs(coef) <= full.noise[-1] * np.sqrt(row_squares(loadings))
        if np.abs(coef[needless]) @ moments.rounding()[:-1][needless] <= 1e-9 * full.noise[-1]:
            coef[needless] = 0
    return LeastSquares(
        moments.n,
        moments.weight,
        moments.log_weights,
        moments.shift,
        order[independent],
        coef,
        shifted_coef,
        basis,
        loadings,
        order[redundant],
        rows[redundant],
        np.sqrt(moments.products.diagonal() / moments.weight),
        rss,
        float(mean_only.squares[1] if spans_constant else moments.products[-1, -1]),
        spans_constant,
    )


def least_squares(moments: Callable[[bool], Moments], intercept: bool, work: float) -> LeastSquares:
    """`moments(precise)` supplies the cross-products; `work` is rows times columns squared."""
    fast = _solve(moments(False), intercept) if work > _CHEAP else None
    solution = fast or _solve(moments(True), intercept)
    assert solution is not None
    return solution
