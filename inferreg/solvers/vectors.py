"""Loops that the kernels share."""

from inferreg.arrays import Array
from inferreg.compiled import part

ROUNDING = 4.4e-16  # in a gradient, relative to the terms that it is summed from
_SINGULAR = 1e-13  # a squared pivot, relative to its column
Arrays = tuple[Array, ...]


@part
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@part
def subtract(target: Array, multiple: float, source: Array) -> None:
    if multiple != 0.0:
        for i in range(len(target)):
            target[i] -= multiple * source[i]


@part
def forward(upper: Array, k: int, v: Array) -> None:
    """v <- inverse(upper') v, in the leading k rows."""
    for i in range(k):
        v[i] /= upper[i, i]
        subtract(v[i + 1 : k], v[i], upper[i][i + 1 : k])


@part
def backward(upper: Array, k: int, v: Array) -> None:
    """v <- inverse(upper) v."""
    for i in range(k - 1, -1, -1):
        v[i] = (v[i] - dot(upper[i][i + 1 : k], v[i + 1 : k])) / upper[i, i]


@part
def append(upper: Array, k: int, gram: Array, active: Array, l2: float, v: Array) -> bool:
    """Extend a Cholesky factor by `active[k]`; False if it lies in the span of the others.

    Such a column gets a tiny pivot. The next step is then along the direction that leaves the
    fit unchanged and lowers the penalty, and ends by trading an old column for the new one.
    """
    column = gram[active[k]]
    for i in range(k):
        v[i] = column[active[i]]
    forward(upper, k, v)
    size = pivot = column[active[k]] + l2
    for i in range(k):
        upper[i, k] = v[i]
        pivot -= v[i] * v[i]
    upper[k, k] = (pivot if pivot > _SINGULAR * size else _SINGULAR * size) ** 0.5
    return pivot > _SINGULAR * size
