"""Least squares from moments, with rank decided free of units.

Float64 is used when it provably loses few digits, leaving aside any columns that the rows show to
be redundant. Otherwise the moments are taken again in double-double arithmetic and eliminated at
that precision, which gives the exact solution for the float64 data, correctly rounded or nearly so.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from inferreg.arrays import Array, row_squares
from inferreg.moments.products import Moments

_CHEAP = 5e7  # rows times columns squared, below which the precise form costs little
_MOST_INFLATION = 1e4  # of any column's variance, for float64 to keep about 11 digits
_MOST_PENALIZED_INFLATION = 1e7  # a chosen penalty is known to fewer digits than that leaves
_REMOVED = 0.9  # of a combination, by a penalty
_SUSPECT = 1e-10  # of a column's variance: with no more left, it may be redundant

# A pass over the rows, as `products.combined` makes it.
Combined = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Elimination:
    """Row j of `rows` is the combination that is column j's residual on those before it."""

    rows: Array
    at_origin: Array  # each residual's value where x and y are zero
    squares: Array
    independent: Array
    noise: Array


def _factor(products: Array) -> tuple[Array, Array]:
    """Cholesky's, of a matrix with a unit diagonal; and a mask of the suspects that it skips."""
    is_suspect = np.zeros(len(products), dtype=bool)
    with suppress(np.linalg.LinAlgError):
        if (lower := np.linalg.cholesky(products)).diagonal().min() ** 2 > _SUSPECT:
            return lower, is_suspect
    lower = np.eye(len(products))
    for j in range(len(products)):
        column = products[j, j:] - lower[j:, :j] @ lower[j, :j]
        is_suspect[j] = not column[0] > _SUSPECT
        if not is_suspect[j]:
            lower[j:, j] = column / np.sqrt(column[0])
    return lower, is_suspect


def _in_float64(
    moments: Moments, order: Array, rounding: Array, combined: Combined | None
) -> tuple[Array, Array, Array] | None:
    """The rows, squares and mask of an `Elimination`. None if float64 is too coarse for them."""
    products = moments.products[np.ix_(order, order)]
    is_zero = products.diagonal() == 0
    scale = np.sqrt(products.diagonal() + is_zero)
    products /= np.outer(scale, scale)
    np.fill_diagonal(products, 1)
    lower, is_suspect = _factor(products)
    inverse, lengths = dtrtri(lower.T)[0].T, lower.diagonal() * scale
    rows, kept = inverse * lengths[:, None] / scale, ~(is_zero | is_suspect)
    most = _MOST_INFLATION if moments.ridge is None else _MOST_PENALIZED_INFLATION
    is_inflated = not row_squares(inverse[kept].T).max(initial=0) <= most
    if is_inflated or np.any((lengths <= np.abs(rows) @ rounding)[kept]):
        return None
    if is_suspect.any():
        if combined is None:
            return None
        # On the rows, a suspect's residual is tiny, so its own products lose no digits.
        mixes = np.zeros((is_suspect.sum(), len(moments.shift)))
        mixes[:, order] = rows[is_suspect]
        crossed, squares = combined(mixes)
        if moments.ridge is not None:
            crossed, squares = crossed + mixes * moments.ridge, squares + mixes**2 @ moments.ridge
        basis = inverse[kept] / scale
        is_earlier = np.flatnonzero(kept) < np.flatnonzero(is_suspect)[:, None]
        missed = crossed[:, order] @ basis.T * is_earlier
        rows[is_suspect] -= missed @ basis
        if np.any(squares - row_squares(missed) > (np.abs(rows[is_suspect]) @ rounding / 2) ** 2):
            return None
    return rows, np.where(kept, lengths**2, 0), kept


def _eliminated(moments: Moments, order: Array, combined: Combined | None) -> Elimination | None:
    """None if these moments are too coarse for the problem."""
    m, rounding = len(order), moments.rounding()[order]
    if moments.remainder is not None:
        high, independent = moments.eliminated(order)
        rows, at_origin = high[:, m + 1 :], high[:, m]
        squares = np.where(independent, high.diagonal(), 0)
    elif found := _in_float64(moments, order, rounding, combined):
        rows, squares, independent = found
        at_origin = rows @ np.r_[1, -moments.shift[1:]][order]
    else:
        return None
    return Elimination(rows, at_origin, squares, independent, np.abs(rows) @ rounding)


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
    # A penalty on each coefficient's square. It counts as further rows, in which `z @ basis` is
    # `prior`; so the classical covariance is the Bayesian one (Wahba, 1983).
    ridge: Array | None = None

    @cached_property
    def prior(self) -> Array:
        if self.ridge is None:
            return self.basis[:0]
        return np.asarray((self.basis * np.sqrt(self.ridge)[:, None])[self.ridge > 0])

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def parameters(self) -> float:
        """In effect: the trace of the hat matrix."""
        shrunk = 0 if self.ridge is None else float(np.sum(self.prior**2))
        return self.rank + self.absorbed - shrunk

    @property
    def df_resid(self) -> float:
        return self.n - self.parameters

    @cached_property
    def effects(self) -> Array:
        """The coefficients in the orthonormal coordinates."""
        return np.linalg.solve(self.basis[self.kept], self.shifted_coef[self.kept])

    def informed(self, t: Array) -> Array:
        """The combinations of these orthonormal contrasts that the rows bear on.

        A test leaves out those that a penalty has all but removed, as in Wood (2013).
        """
        if self.ridge is None or not len(t):
            return t
        shrunk, directions = np.linalg.eigh(t @ self.prior.T @ self.prior @ t.T)
        return t if shrunk[-1] < _REMOVED else directions[:, shrunk < _REMOVED].T @ t

    def residuals(self, x: Array, y: Array) -> Array:
        fitted = (x - self.shift[1:-1]) @ self.shifted_coef[1:] + self.shifted_coef[0]
        return (y - self.shift[-1]) - fitted


def _solve(moments: Moments, intercept: bool, combined: Combined | None) -> LeastSquares | None:
    m = len(moments.shift)
    order = np.arange(not intercept, m)
    full = _eliminated(moments, order, combined)
    if full is None or (moments.remainder is None and not full.independent[-1]):
        return None
    mean_only = _eliminated(moments, np.array([0, m - 1]), None)
    constant = full if intercept else _eliminated(moments, np.r_[order[:-1], 0], combined)
    if mean_only is None or constant is None:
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
    ridge, squares = None, moments.products.diagonal()
    if moments.ridge is not None:
        ridge, squares = moments.ridge[:-1], np.maximum(squares - moments.ridge, 0)
        rss = max(rss - float(ridge @ coef**2), 0)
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
        np.sqrt(squares / moments.weight),
        rss,
        float(mean_only.squares[1] if spans_constant else moments.products[-1, -1]),
        spans_constant,
        ridge=ridge,
    )


def least_squares(
    moments: Callable[[bool], Moments],
    intercept: bool,
    work: float,
    combined: Combined | None = None,
    ridge: Array | None = None,
) -> LeastSquares:
    """`moments(precise)` supplies the cross-products; `work` is rows times columns squared."""
    is_tried = work > _CHEAP or ridge is not None
    fast = _solve(moments(False).penalized(ridge), intercept, combined) if is_tried else None
    solution = fast or _solve(moments(True).penalized(ridge), intercept, None)
    assert solution is not None
    return solution
