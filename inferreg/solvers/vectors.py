"""Loops that the kernels share. Rows are taken four at a time, which spares loads and stores."""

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
def _subtract_four(target: Array, by: tuple[float, ...], rows: Arrays) -> None:
    (a, b, c, d), (first, second, third, fourth) = by, rows
    for i in range(len(target)):
        target[i] -= a * first[i] + b * second[i] + c * third[i] + d * fourth[i]


@part
def subtract_rows(target: Array, multiples: Array, matrix: Array, rows: Array) -> None:
    """target -= multiples[rows] @ matrix[rows]."""
    whole = len(rows) - len(rows) % 4
    for at in range(0, whole, 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        by = multiples[a], multiples[b], multiples[c], multiples[d]
        _subtract_four(target, by, (matrix[a], matrix[b], matrix[c], matrix[d]))
    for at in range(whole, len(rows)):
        subtract(target, multiples[rows[at]], matrix[rows[at]])


@part
def forward(upper: Array, k: int, v: Array) -> None:
    """v <- inverse(upper') v, in the leading k rows."""
    for at in range(0, k, 4):
        end = at + 4 if at + 4 < k else k
        for i in range(at, end):
            v[i] /= upper[i, i]
            for j in range(i + 1, end):
                v[j] -= v[i] * upper[i, j]
        if end < k:
            a, b, c, d = upper[at], upper[at + 1], upper[at + 2], upper[at + 3]
            by = v[at], v[at + 1], v[at + 2], v[at + 3]
            _subtract_four(v[end:k], by, (a[end:k], b[end:k], c[end:k], d[end:k]))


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
