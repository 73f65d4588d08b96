"""The array type used throughout, and the size of a working block."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Values in one block of rows: large enough for BLAS to reach full speed, small enough to stay
# in cache and to keep a pass's extra memory far below the data's.
BLOCK_VALUES = 1 << 20


def block_rows(width: int) -> int:
    """Rows in one block of `width` columns. Wider blocks must amortise a width² result."""
    width = max(width, 8)
    return max(BLOCK_VALUES // width, min(4 * width, 16 * BLOCK_VALUES // width), 1)


def ratio(top: Any, bottom: Any) -> Array:
    """`top / bottom`, and NaN where the bottom is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(bottom) != 0, np.divide(top, bottom), np.nan)


def root(variance: Any) -> Array:
    """The square root, and NaN where the variance is negative."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(variance)


def row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)


def power_of_two(size: Any) -> Any:
    """One near `size`, or 1 for zero: a unit that values can be divided by without rounding."""
    return np.ldexp(1.0, np.frexp(size)[1])
