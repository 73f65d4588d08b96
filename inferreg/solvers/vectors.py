"""Loops that the kernels share. Rows are taken four at a time, which spares loads and stores."""

from inferreg.arrays import Array
from inferreg.compiled import part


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
def _subtract_four(target: Array, by: tuple[float, ...], rows: tuple[Array, ...]) -> None:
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
