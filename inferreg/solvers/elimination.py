"""Each column's residual on the independent columns before it, from the moments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.moments.products import Moments, eliminate

_MOST_INFLATION = 1e4  # of any column's variance, for float64 to keep about 11 digits
_SUSPECT = 1e-10  # of a column's variance: with no more left, it may be redundant
_SMALL = 64  # rows of a triangle

# A pass over the rows, as `products.combined` makes it.
Combined = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Elimination:
    """Row j of `rows` is the combination of columns that is column j's residual."""

    rows: Array
    at_origin: Array  # each residual's value where x and y are zero
    squares: Array
    independent: Array
    noise: Array


def _lower_inverse(lower: Array) -> Array:
    """By halves, which takes an eighth of the work of a general inverse."""
    if len(lower) <= _SMALL:
        return np.tril(np.linalg.inv(lower))
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    first, last = _lower_inverse(lower[:half, :half]), _lower_inverse(lower[half:, half:])
    inverse[:half, :half], inverse[half:, half:] = first, last
    inverse[half:, :half] = -last @ lower[half:, :half] @ first
    return inverse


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
    inverse, lengths = _lower_inverse(lower), lower.diagonal() * scale
    rows, kept = inverse * lengths[:, None] / scale, ~(is_zero | is_suspect)
    is_inflated = not row_squares(inverse[kept].T).max(initial=0) <= _MOST_INFLATION
    if is_inflated or np.any((lengths <= np.abs(rows) @ rounding)[kept]):
        return None
    if is_suspect.any():
        if combined is None:
            return None
        # On the rows, a suspect's residual is tiny, so its own products lose no digits.
        mixes = np.zeros((is_suspect.sum(), len(moments.shift)))
        mixes[:, order] = rows[is_suspect]
        crossed, squares = combined(mixes)
        basis = inverse[kept] / scale
        is_earlier = np.flatnonzero(kept) < np.flatnonzero(is_suspect)[:, None]
        missed = crossed[:, order] @ basis.T * is_earlier
        rows[is_suspect] -= missed @ basis
        if np.any(squares - row_squares(missed) > (np.abs(rows[is_suspect]) @ rounding / 2) ** 2):
            return None
    return rows, np.where(kept, lengths**2, 0), kept


def eliminated(
    moments: Moments, order: Array, combined: Combined | None = None
) -> Elimination | None:
    """None if these moments are too coarse for the problem."""
    m, both = len(order), np.ix_(order, order)
    origin, rounding = np.r_[1, -moments.shift[1:]][order], moments.rounding()[order]
    if moments.remainder is None:
        if not (found := _in_float64(moments, order, rounding, combined)):
            return None
        rows, squares, independent = found
        return Elimination(rows, rows @ origin, squares, independent, np.abs(rows) @ rounding)
    high = np.ascontiguousarray(np.column_stack([moments.products[both], origin, np.eye(m)]))
    low = np.zeros_like(high)
    low[:, :m] = moments.remainder[both]
    independent = eliminate(high, low, rounding)
    rows, squares = high[:, m + 1 :], np.where(independent, high.diagonal(), 0)
    return Elimination(rows, high[:, m], squares, independent, np.abs(rows) @ rounding)
