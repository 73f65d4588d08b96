"""The double-double kernels again, in NumPy, for problems too small to repay loading numba.

Each takes the arguments of its namesake in `extended`. NumPy has no fused multiply-add, so a
product's rounding error comes from Dekker's halves.
"""

import numpy as np

from inferreg.arrays import Array
from inferreg.moments.extended import add, two_sum

MOST_COLUMNS = 24
MOST_PRODUCTS = 500_000  # rows times columns squared

_HALF, _KEPT = np.int64(1 << 26), np.int64(-1 << 27)
Sum = tuple[Array, Array]  # high + low, unevaluated


def _halves(a: Array) -> Sum:
    """Of 26 bits each, so that their products are exact. Rounding the bits cannot overflow."""
    top = ((a.view(np.int64) + _HALF) & _KEPT).view(np.float64)
    return top, a - top


def _multiply(a_high: Array, a_low: Array | float, b_high: Array, b_low: Array | float) -> Sum:
    (a_top, a_rest), (b_top, b_rest), high = _halves(a_high), _halves(b_high), a_high * b_high
    error = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return high, error + (a_low * b_high + a_high * b_low)


def add_cross_products(z: Array, w: Array, shift: Array, total: Array) -> None:
    i, j = np.tril_indices(len(shift))
    z_high, z_low = two_sum(z, -shift)
    w_high, w_low = _multiply(z_high, z_low, w[:, None], 0.0)
    high, low = _multiply(w_high[:, i], w_low[:, i], z_high[:, j], z_low[:, j])
    left = len(z)
    while half := left // 2:
        first, last = slice(half), slice(left - half, left)
        high[first], low[first] = add(high[first], low[first], high[last], low[last])
        left -= half
    total[0, i, j], total[1, i, j] = add(total[0, i, j], total[1, i, j], high[0], low[0])


def eliminate(high: Array, low: Array, rounding: Array, independent: Array) -> None:
    m = len(rounding)
    for j in range(m):
        noise = np.abs(high[j, m + 1 :]) @ rounding
        independent[j] = high[j, j] > noise * noise
        if not independent[j] or j == m - 1:
            continue
        pivot_high, pivot_low = high[j, j], low[j, j]
        row_high, row_low = high[j, j + 1 : m, None], low[j, j + 1 : m, None]
        first = -row_high / pivot_high
        missed = add(row_high, row_low, *_multiply(first, 0.0, pivot_high, pivot_low))[0]
        rest = np.s_[j + 1 :, j + 1 :]
        change = _multiply(first, -missed / pivot_high, high[j, j + 1 :], low[j, j + 1 :])
        high[rest], low[rest] = add(high[rest], low[rest], *change)
