"""The compiled lasso and elastic-net solver, on a Gram matrix.

It minimises b'Gb/2 - c'b + l1*|s b|_1 + l2/2*|b|^2 by the active-set method of Osborne, Presnell
and Turlach (2000), "A new approach to variable selection in least squares problems": solve
exactly for the current signs, stop where a coefficient reaches zero, admit the columns that
violate the optimality conditions, and repeat. The Cholesky factor is updated as columns come
and go. The answer is exact up to rounding, however correlated the columns are.

Each l2 would need a factor of its own. An earlier one serves instead, as the preconditioner of
conjugate gradients, until those have cost as much as a new factor.
"""

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import borrowed, kernel, part
from inferreg.solvers.vectors import ROUNDING, Arrays, append, backward, forward, subtract

TOLERANCE = 1e-10  # of lambda
_BATCH = 12  # columns admitted at once
_SOLVED, _MOST_ITERATIONS = 1e-23, 60  # a squared residual, relative to the first
_USUAL_ITERATIONS = 8  # at one lambda
_MOST_STALE = 8  # times l2 that the factor's may be


@part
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


@part
def _solve(upper: Array, k: int, shift: float, work: Arrays) -> int:
    """v <- inverse(U'U + shift I) right. Gives the iterations beyond the first."""
    right, v, left, z, way, image = work
    for i in range(k):
        v[i], left[i], z[i], way[i], image[i] = 0.0, right[i], right[i], 0.0, 0.0
    size, goal = 1.0, 0.0
    for iteration in range(_MOST_ITERATIONS):
        forward(upper, k, z)
        size, before, curvature = 0.0, size, 0.0
        for i in range(k):
            size += z[i] * z[i]
        if size <= goal:
            break
        backward(upper, k, z)
        goal = goal if iteration else _SOLVED * size
        for i in range(k):  # `image` is the matrix times `way`, known without a product
            way[i] = z[i] + size / before * way[i]
            image[i] = left[i] + shift * z[i] + size / before * image[i]
            curvature += way[i] * image[i]
        length = size / curvature if shift != 0.0 else 1.0
        for i in range(k):
            v[i] += length * way[i]
            z[i] = left[i] = left[i] - length * image[i]
        if shift == 0.0:
            break
    return iteration


@part
def _descend(
    upper: Array, k: int, shift: float, active: Array, b: Array, sign: Array, work: Arrays
) -> tuple[int, int]:
    """Move to the minimum for the current signs, dropping each column that reaches zero.

    `work[0]` is the penalised score of each. Gives the columns left, and the extra iterations.
    """
    score, v, iterations = work[0], work[1], 0
    while k:
        iterations += _solve(upper, k, shift, work)
        step, gone = 1.0, -1
        for i in range(k):
            j = active[i]
            if sign[j] * (b[j] + v[i]) <= 0.0:
                reach = -b[j] / v[i] if b[j] != 0.0 else 0.0
                if reach <= step:
                    step, gone = reach, i
        for i in range(k):
            b[active[i]] += step * v[i]
            score[i] *= 1.0 - step
        if gone < 0:
            break
        b[active[gone]] = sign[active[gone]] = 0.0
        _remove(upper, k, gone)
        k -= 1
        for i in range(gone, k):
            active[i], score[i] = active[i + 1], score[i + 1]
    return k, iterations


@kernel
def _solve_path(
    gram: Array, c: Array, penalties: Array, barred: int, k: int, factored: float, held: Arrays
) -> tuple[int, float]:
    """Solve for each (l1, l2) in turn. `upper` holds the factor at l2 = `factored`."""
    active, outside, upper, vectors, out, violation = held
    gram, upper, active, rows = borrowed(gram), borrowed(upper), borrowed(active), borrowed(vectors)
    b, sign, length, s, gradient, excess = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    work = score, v, _, _, _, _ = rows[6], rows[7], rows[8], rows[9], rows[10], rows[11]
    p, stale, spent = len(c), True, 0
    for at in range(len(penalties)):
        l1, l2 = penalties[at, 0], penalties[at, 1]
        serves = l2 <= factored <= _MOST_STALE * l2 and spent + _USUAL_ITERATIONS < k / 6
        if l2 != factored and not serves:
            factored, spent = l2, 0
            for i in range(k):
                append(upper, i, gram, active, factored, v)
        idle = 0
        for attempt in range(100 + 20 * len(active)):
            if stale:
                for j in range(p):
                    gradient[j] = c[j]
                for j in active[:k]:
                    subtract(gradient, b[j], gram[j])
                stale = False
            noise, worst, settled, waiting = 0.0, 0.0, True, 0
            for i in range(k):
                noise += ROUNDING * abs(b[active[i]]) * length[active[i]]
            for i in range(k):
                j = active[i]
                score[i] = gradient[j] - l2 * b[j] - l1 * s[j] * sign[j]
                worst = abs(score[i]) / s[j] if abs(score[i]) > worst * s[j] else worst
                settled &= not abs(score[i]) > TOLERANCE * l1 * s[j] + noise * length[j]
            for j in range(p if settled or attempt else 0):
                off = abs(gradient[j]) - l1 * s[j]
                if off > 0.0 and sign[j] == 0.0 and j != barred:
                    worst = off / s[j] if off > worst * s[j] else worst
                    if off > TOLERANCE * l1 * s[j] + noise * length[j]:
                        outside[waiting], excess[waiting] = j, off / length[j]
                        waiting += 1
            violation[at] = worst
            if (settled and not waiting) or idle > 3:
                break
            before = k
            while k < len(active) and k - before < _BATCH and k - before < waiting:
                best, most = 0, 0.0
                for i in range(waiting):
                    if excess[i] > most:
                        best, most = i, excess[i]
                j = outside[best]
                excess[best], active[k] = 0.0, j
                independent = append(upper, k, gram, active, factored, v)
                if independent or k == before:
                    sign[j] = 1.0 if gradient[j] > 0.0 else -1.0
                    score[k] = gradient[j] - l1 * s[j] * sign[j]
                    k += 1
                if not independent:
                    break
            newest = active[before - 1] if before else -1
            k, iterations = _descend(upper, k, l2 - factored, active, b, sign, work)
            unchanged = k == before and (k == 0 or active[k - 1] == newest)
            idle, stale, spent = idle + 1 if unchanged else 0, True, spent + iterations
        for i in range(k):
            out[at, active[i]] = b[active[i]]
    return k, factored


class ActiveSet:
    """A solution to start from: its nonzero columns in the factor's order, and their values."""

    def __init__(self, start: Array | None = None) -> None:
        b = np.zeros(0) if start is None else start
        self.columns = np.flatnonzero(b)
        self.values, self.upper = b[self.columns], np.eye(len(self.columns))
        self.l2 = np.nan  # that is in the factor, which is yet to be made

    def solve(
        self,
        gram: Array,
        c: Array,
        penalties: Array,
        rows: int,
        barred: int = -1,
        strength: Array | float = 1.0,
        diagonal: Array | None = None,
    ) -> tuple[Array, Array]:
        """A solution and its worst violation for each row (l1, l2) of `penalties`.

        The lasso has at most one more active column than `rows`, and `barred` is never active.
        `strength` multiplies each column's l1. A large matrix's `diagonal` is slow to gather, so it
        may be given. Moves this set to the last solution.
        """
        p, k = len(c), len(self.columns)
        most = p if penalties[:, 1].any() else max(min(rows + 1, p), k)
        if len(self.upper) < most:
            upper = np.zeros((most, most | 8))  # a power-of-two stride would thrash the cache
            upper[:k, :k] = self.upper[:k, :k]
            self.upper = upper
        active, work = np.zeros(most, dtype=np.int64), np.zeros((12, p))
        active[:k] = self.columns
        work[0, self.columns], work[1, self.columns] = self.values, np.sign(self.values)
        diagonal = gram.diagonal() if diagonal is None else diagonal
        work[2], work[3] = np.sqrt(np.maximum(diagonal, 1e-300)), strength
        out, violation = np.zeros((len(penalties), p)), np.zeros(len(penalties))
        gram, c, penalties = map(np.ascontiguousarray, (gram, c, penalties))
        held = active, np.empty(p, dtype=np.int64), self.upper, work, out, violation
        k, self.l2 = _solve_path(gram, c, penalties, barred, k, self.l2, held)
        self.columns, self.values = active[:k], work[0, active[:k]]
        return out, violation
