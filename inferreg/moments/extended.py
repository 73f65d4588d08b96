"""Double-double kernels: each number is an unevaluated sum `high + low`, good to 32 digits.

The error-free sum is Knuth's and the error-free product uses a fused multiply-add; see Dekker
(1971), "A floating-point technique for extending the available precision".
"""

from typing import Any

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import exact_kernel, exact_part, fma

_RUN = 64  # rows summed in a scratch row before it is renormalised into the total


@exact_part
def two_sum(a: Any, b: Any) -> Any:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@exact_part
def add(a_high: Any, a_low: Any, b_high: Any, b_low: Any) -> Any:
    high, low = two_sum(a_high, b_high)
    return two_sum(high, low + (a_low + b_low))


@exact_part
def _multiply(a_high: float, a_low: float, b_high: float, b_low: float) -> tuple[float, float]:
    high = a_high * b_high
    return high, fma(a_high, b_low, fma(a_low, b_high, fma(a_high, b_high, -high)))


@exact_kernel
def _add_cross_products(z: Array, w: Array, shift: Array, total: Array, scratch: Array) -> None:
    n, m = z.shape
    sum_high, sum_low = scratch[0, _RUN], scratch[1, _RUN]
    for start in range(0, n, _RUN):
        rows = min(_RUN, n - start)
        for r in range(rows):
            for j in range(m):
                scratch[0, r, j], scratch[1, r, j] = two_sum(z[start + r, j], -shift[j])
        for i in range(m):
            for j in range(i + 1):
                sum_high[j] = sum_low[j] = 0.0
            for r in range(rows):
                row_high, row_low = scratch[0, r], scratch[1, r]
                if row_high[i] == 0.0:  # most of a dummy column
                    continue
                a_high, a_low = _multiply(row_high[i], row_low[i], w[start + r], 0.0)
                for j in range(i + 1):
                    # two_sum, whose last step also recovers the product's own rounding.
                    before = sum_high[j]
                    sum_high[j] = after = before + a_high * row_high[j]
                    part = after - before
                    lost = (before - (after - part)) + fma(a_high, row_high[j], -part)
                    sum_low[j] += fma(a_high, row_low[j], fma(a_low, row_high[j], lost))
            for j in range(i + 1):
                high, low = add(total[0, i, j], total[1, i, j], sum_high[j], sum_low[j])
                total[0, i, j], total[1, i, j] = high, low


def add_cross_products(z: Array, w: Array, shift: Array, total: Array) -> None:
    """Add the lower triangle of (z - shift)' W (z - shift) to `total` (high, low)."""
    _add_cross_products(z, w, shift, total, np.empty((2, _RUN + 1, len(shift))))


@exact_kernel
def eliminate(high: Array, low: Array, rounding: Array, independent: Array) -> None:
    """Gaussian elimination, in order, on [products | origin | identity], skipping null pivots.

    Afterwards row j of the identity's place holds the combination of columns that is column j's
    residual on the independent columns before it, and the diagonal holds that residual's sum of
    squares. A pivot is null when the residual is no larger than the rounding of the data, which
    `rounding` gives for each column, could make it.
    """
    m = len(rounding)
    for j in range(m):
        noise = 0.0
        for k in range(j + 1):
            noise += abs(high[j, m + 1 + k]) * rounding[k]
        independent[j] = high[j, j] > noise * noise
        if not independent[j]:
            continue
        for i in range(j + 1, m):
            if high[j, i] == 0.0:
                continue
            first = -high[j, i] / high[j, j]
            p_high, p_low = _multiply(first, 0.0, high[j, j], low[j, j])
            second = -add(high[j, i], low[j, i], p_high, p_low)[0] / high[j, j]
            end = m + 2 + j
            to_high, to_low = high[i, i:end], low[i, i:end]
            from_high, from_low = high[j, i:end], low[j, i:end]
            for k in range(len(to_high)):
                p_high, p_low = _multiply(first, second, from_high[k], from_low[k])
                to_high[k], to_low[k] = add(to_high[k], to_low[k], p_high, p_low)
