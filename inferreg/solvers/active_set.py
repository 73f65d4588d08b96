"""The compiled lasso and elastic-net solver, on a Gram matrix.

It minimises b'Gb/2 - c'b + l1*|s b|_1 + l2/2*|b|^2 by the active-set method of Osborne, Presnell
and Turlach (2000), "A new approach to variable selection in least squares problems": solve
exactly for the current signs, stop where a coefficient reaches zero, admit the columns that
violate the optimality conditions, and repeat. The Cholesky factor is updated as columns come
and go. The answer is exact up to rounding, however correlated the columns are.
"""

from dataclasses import dataclass

import numpy as np
from numba.extending import register_jitable

from inferreg.arrays import Array
from inferreg.compiled import kernel

_TOLERANCE = 1e-10  # of lambda
_ROUNDING = 4.4e-16
_SINGULAR = 1e-13  # a squared pivot, relative to its column
_BATCH = 12  # columns admitted at once

_inner = register_jitable(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


@_inner
def _subtract(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] -= multiple * source[i]


@_inner
def _forward(upper: Array, k: int, v: Array) -> None:
    """v <- inverse(upper') v."""
    for i in range(k):
        if v[i] != 0.0:
            v[i] /= upper[i, i]
            _subtract(v[i + 1 : k], v[i], upper[i, i + 1 : k])


@_inner
def _backward(upper: Array, k: int, v: Array) -> None:
    """v <- inverse(upper) v."""
    for i in range(k - 1, -1, -1):
        row, known, total = upper[i, i + 1 : k], v[i + 1 : k], 0.0
        for j in range(len(row)):
            total += row[j] * known[j]
        v[i] = (v[i] - total) / upper[i, i]


@_inner
def _append(upper: Array, k: int, gram: Array, active: Array, l2: float, v: Array) -> bool:
    """Extend the factor by `active[k]`; False if it lies in the span of the others.

    Such a column gets a tiny pivot. The next step is then along the direction that leaves the
    fit unchanged and lowers the penalty, and ends by trading an old column for the new one.
    """
    column = gram[active[k]]
    for i in range(k):
        v[i] = column[active[i]]
    _forward(upper, k, v)
    size = pivot = column[active[k]] + l2
    for i in range(k):
        upper[i, k] = v[i]
        pivot -= v[i] * v[i]
    upper[k, k] = (pivot if pivot > _SINGULAR * size else _SINGULAR * size) ** 0.5
    return pivot > _SINGULAR * size


@_inner
def _remove(upper: Array, k: int, gone: int) -> None:
    """Delete a column of the factor, and restore the triangle by Givens rotations."""
    for i in range(k):
        row = upper[i, (i - 1 if i > gone else gone) : k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(gone, k - 1):
        above, below = upper[i, i : k - 1], upper[i + 1, i : k - 1]
        length = (above[0] * above[0] + below[0] * below[0]) ** 0.5
        cos, sin = above[0] / length, below[0] / length
        for j in range(len(above)):
            above[j], below[j] = cos * above[j] + sin * below[j], cos * below[j] - sin * above[j]


@_inner
def _descend(
    upper: Array, k: int, active: Array, b: Array, sign: Array, pull: Array, v: Array
) -> int:
    """Move to the minimum for the current signs, dropping each column that reaches zero."""
    while k:
        for i in range(k):
            v[i] = pull[i]
        _forward(upper, k, v)
        _backward(upper, k, v)
        step, gone = 1.0, -1
        for i in range(k):
            j = active[i]
            if sign[j] * (b[j] + v[i]) <= 0.0:
                reach = -b[j] / v[i] if b[j] != 0.0 else 0.0
                if reach <= step:
                    step, gone = reach, i
        for i in range(k):
            b[active[i]] += step * v[i]
            pull[i] *= 1.0 - step
        if gone < 0:
            break
        b[active[gone]] = sign[active[gone]] = 0.0
        _remove(upper, k, gone)
        k -= 1
        for i in range(gone, k):
            active[i], pull[i] = active[i + 1], pull[i + 1]
    return k


@kernel
def _solve_path(
    gram: Array,
    c: Array,
    penalties: Array,
    barred: int,
    k: int,
    factored: float,
    active: Array,
    upper: Array,
    work: Array,
    out: Array,
    violation: Array,
) -> int:
    """Solve for each (l1, l2) in turn. `upper` holds the factor at l2 = `factored`."""
    b, sign, gradient, excess, length, pull, v, s = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6], work[7],
    )  # fmt: skip
    p, stale = len(c), True
    for at in range(len(penalties)):
        l1, l2 = penalties[at, 0], penalties[at, 1]
        if l2 != factored:
            factored = l2
            for i in range(k):
                _append(upper, i, gram, active, l2, v)
        idle = 0
        for attempt in range(100 + 20 * len(active)):
            if stale:
                for j in range(p):
                    gradient[j] = c[j]
                for i in range(k):
                    _subtract(gradient, b[active[i]], gram[active[i]])
                stale = False
            noise, worst, settled, outside = 0.0, 0.0, True, False
            for i in range(k):
                noise += _ROUNDING * abs(b[active[i]]) * length[active[i]]
            for j in range(p):
                if sign[j] != 0.0:
                    off = abs(gradient[j] - l2 * b[j] - l1 * s[j] * sign[j])
                else:
                    off = abs(gradient[j]) - l1 * s[j] if j != barred else 0.0
                worst = off / s[j] if off > worst * s[j] else worst
                broken = off > _TOLERANCE * l1 * s[j] + noise * length[j]
                settled &= not (broken and sign[j] != 0.0)
                excess[j] = off / length[j] if broken and sign[j] == 0.0 else 0.0
                outside |= excess[j] > 0.0
            violation[at] = worst
            if (settled and not outside) or idle > 3:
                break
            before = k
            while outside and (settled or attempt > 0) and k < len(active) and k - before < _BATCH:
                best = 0
                for j in range(p):
                    best = j if excess[j] > excess[best] else best
                if excess[best] == 0.0:
                    break
                excess[best], active[k] = 0.0, best
                independent = _append(upper, k, gram, active, l2, v)
                if independent or k == before:
                    sign[best] = 1.0 if gradient[best] > 0.0 else -1.0
                    k += 1
                if not independent:
                    break
            for i in range(k):
                j = active[i]
                pull[i] = gradient[j] - l2 * b[j] - l1 * s[j] * sign[j]
            newest = active[before - 1] if before else -1
            k = _descend(upper, k, active, b, sign, pull, v)
            unchanged = k == before and (k == 0 or active[k - 1] == newest)
            idle, stale = idle + 1 if unchanged else 0, True
        for i in range(k):
            out[at, active[i]] = b[active[i]]
    return k


@dataclass
class ActiveSet:
    """A solution to start from: its nonzero columns in the factor's order, and their values."""

    columns: Array
    values: Array
    upper: Array
    l2: float = 0.0

    @classmethod
    def empty(cls) -> "ActiveSet":
        return cls(np.zeros(0, dtype=np.int64), np.zeros(0), np.zeros((0, 0)))

    def solve(
        self,
        gram: Array,
        c: Array,
        penalties: Array,
        most: int,
        barred: int = -1,
        strength: Array | float = 1.0,
    ) -> tuple[Array, Array]:
        """A solution and its worst violation for each row (l1, l2) of `penalties`.

        At most `most` columns are active at once, and `barred` never is. `strength` multiplies each
        column's l1. Moves this set to the last solution.
        """
        p, k = len(c), len(self.columns)
        most = max(min(most, p), k)
        if len(self.upper) < most:
            upper = np.zeros((most, most | 8))  # a power-of-two stride would thrash the cache
            upper[:k, :k] = self.upper[:k, :k]
            self.upper = upper
        active, work = np.zeros(most, dtype=np.int64), np.zeros((8, p))
        active[:k] = self.columns
        work[0, self.columns], work[1, self.columns] = self.values, np.sign(self.values)
        work[4], work[7] = np.sqrt(np.maximum(gram.diagonal(), 1e-300)), strength
        out, violation = np.zeros((len(penalties), p)), np.zeros(len(penalties))
        gram, c, penalties = map(np.ascontiguousarray, (gram, c, penalties))
        k = _solve_path(
            gram, c, penalties, barred, k, self.l2, active, self.upper, work, out, violation
        )
        self.columns, self.values, self.l2 = active[:k], work[0, active[:k]], penalties[-1, 1]
        return out, violation
