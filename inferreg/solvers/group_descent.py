"""The compiled group-lasso solver, on a Gram matrix whose diagonal blocks are at most the identity.

It minimises b'Gb/2 - c'b + lam * sum(weight * |b_g|). Sweeps of block coordinate descent decide
which groups are in. Where columns are correlated they converge slowly, so Newton steps on those
groups finish the work, from a Cholesky factor that is kept for as long as it serves.
"""

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel, part
from inferreg.solvers.vectors import ROUNDING, Arrays, dot, subtract

_DAMPING = 1e-11  # on the Hessian's diagonal: redundant columns would leave it singular
_MOST_SWEEPS = 3_000  # at one lambda
_SWEEPS_PER_COLUMN = 1 / 40  # that a new factor costs as much as


@part
def _violation(starts: Array, limits: Array, b: Array, gradient: Array, noise: float) -> float:
    """The worst over the groups, relative to each one's penalty, beyond rounding `noise`."""
    worst = 0.0
    for g in range(len(limits)):
        b_g, score = b[starts[g] : starts[g + 1]], gradient[starts[g] : starts[g + 1]]
        size, squares = dot(b_g, b_g) ** 0.5, 0.0
        scale = limits[g] / size if size > 0.0 else 0.0
        for i in range(len(b_g)):
            squares += (score[i] - scale * b_g[i]) ** 2
        off = (squares**0.5 - (0.0 if size > 0.0 else limits[g]) - noise) / limits[g]
        worst = off if off > worst or off != off else worst
    return worst


@part
def _sweep(gram: Array, starts: Array, limits: Array, b: Array, gradient: Array, v: Array) -> None:
    for g in range(len(limits)):
        squares = 0.0
        for j in range(starts[g], starts[g + 1]):
            v[j] = b[j] + gradient[j]
            squares += v[j] * v[j]
        kept = 1.0 - limits[g] / squares**0.5 if squares > limits[g] ** 2 else 0.0
        for j in range(starts[g], starts[g + 1]):
            subtract(gradient, kept * v[j] - b[j], gram[j])
            b[j] = kept * v[j]


@part
def _factor(gram: Array, starts: Array, limits: Array, b: Array, used: Array, lower: Array) -> int:
    """Of the objective's Hessian in the nonzero groups. Their columns go into `used`."""
    k = 0
    for g in range(len(limits)):
        b_g, first = b[starts[g] : starts[g + 1]], k
        squares = dot(b_g, b_g)
        if squares == 0.0:
            continue
        curvature = limits[g] / squares**0.5 if len(b_g) > 1 else 0.0
        for j in range(starts[g], starts[g + 1]):
            used[k], row = j, lower[k]
            for i in range(k + 1):
                row[i] = gram[j, used[i]]
            for i in range(first, k + 1):
                row[i] += curvature * ((i == k) - b[j] * b[used[i]] / squares)
            for i in range(k):
                row[i] = (row[i] - dot(row[:i], lower[i, :i])) / lower[i, i]
            least = _DAMPING * (1.0 + row[k])
            pivot = row[k] - dot(row[:k], row[:k])
            row[k] = (least + (pivot if pivot > 0.0 else 0.0)) ** 0.5
            k += 1
    return k


@part
def _direction(starts: Array, limits: Array, used: Array, lower: Array, work: Array) -> None:
    """Newton's, in the groups that were factored and are still nonzero."""
    b, gradient, v, step, k = work[0], work[1], work[2], work[3], len(used)
    for g in range(len(limits)):
        b_g = b[starts[g] : starts[g + 1]]
        size = dot(b_g, b_g) ** 0.5
        for j in range(starts[g], starts[g + 1]):
            step[j] = gradient[j] - limits[g] * b[j] / size if size > 0.0 else 0.0
    for i in range(k):
        v[i] = (step[used[i]] - dot(lower[i, :i], v[:i])) / lower[i, i]
    for j in range(len(step)):
        step[j] = 0.0
    for i in range(k - 1, -1, -1):
        v[i] /= lower[i, i]
        subtract(v[:i], v[i], lower[i, :i])
        step[used[i]] = v[i] if b[used[i]] != 0.0 else 0.0


@part
def _penalty_change(starts: Array, limits: Array, b: Array, step: Array, length: float) -> float:
    total = 0.0
    for g in range(len(limits)):
        before, after, gap = 0.0, 0.0, 0.0
        for j in range(starts[g], starts[g + 1]):
            move = length * step[j]
            before, after = before + b[j] ** 2, after + (b[j] + move) ** 2
            gap += move * (2 * b[j] + move)
        total += limits[g] * gap / (before**0.5 + after**0.5) if gap != 0.0 else 0.0
    return total


@part
def _advance(gram: Array, starts: Array, limits: Array, work: Array, step: Array) -> bool:
    """Along `step`, as far as lowers the objective. True if that took a group out.

    The step stops where a group turns against its own direction. The group is then dropped,
    unless that would raise the objective.
    """
    b, gradient, change = work[0], work[1], work[2]
    length, gone = 1.0, -1
    for g in range(len(limits)):
        b_g = b[starts[g] : starts[g + 1]]
        squares, slope = dot(b_g, b_g), dot(b_g, step[starts[g] : starts[g + 1]])
        if squares + length * slope < 0.0:
            length, gone = -squares / slope, g
    for j in range(len(b)):
        change[j] = 0.0
    for j in range(len(b)):
        subtract(change, -step[j], gram[j])
    gain, curvature = dot(gradient, step), dot(change, step)
    for _ in range(30):
        fall = length * (gain - length * curvature / 2)
        if _penalty_change(starts, limits, b, step, length) <= fall:
            break
        length, gone = length / 2, -1
    else:
        return False
    subtract(b, -length, step)
    subtract(gradient, length, change)
    if gone < 0:
        return False
    b_g, score = b[starts[gone] : starts[gone + 1]], gradient[starts[gone] : starts[gone + 1]]
    squares = dot(b_g, b_g)
    if len(b_g) > 1 and dot(score, b_g) + squares / 2 > limits[gone] * squares**0.5:
        return False
    for j in range(starts[gone], starts[gone + 1]):
        subtract(gradient, -b[j], gram[j])
        b[j] = 0.0
    return True


@kernel
def _solve_path(
    gram: Array, c: Array, starts: Array, penalties: Array, tolerance: float, held: Arrays
) -> None:
    """`work[0]` is the start. `penalties` has each group's, in a row for each lambda."""
    used, lower, work, out, violation = held
    b, gradient, step, k = work[0], work[1], work[3], 0
    for at in range(len(penalties)):
        limits = penalties[at]
        if at > 1:  # the path is nearly straight, from one lambda to the next
            last, before = penalties[at - 1, 0], penalties[at - 2, 0]
            reach = min((last - limits[0]) / (before - last), 1.0)
            for j in range(len(b)):
                b[j] += reach * (b[j] - out[at - 2, j]) if b[j] != 0.0 else 0.0
        for j in range(len(b)):
            gradient[j] = c[j]
        for j in range(len(b)):
            subtract(gradient, b[j], gram[j])
        spent, noise = 0, ROUNDING * dot(b, b) ** 0.5
        for _ in range(_MOST_SWEEPS):
            _sweep(gram, starts, limits, b, gradient, work[2])
            if _violation(starts, limits, b, gradient, noise) <= tolerance:
                break
            spent, size = spent + 1, 0
            for j in range(len(b)):
                size += b[j] != 0.0
            is_fresh = spent > 2 + _SWEEPS_PER_COLUMN * size
            while k or is_fresh:
                if is_fresh:
                    k, spent = _factor(gram, starts, limits, b, used, lower), 0
                _direction(starts, limits, used[:k], lower, work)
                if not (_advance(gram, starts, limits, work, step) and is_fresh):
                    break
        violation[at] = _violation(starts, limits, b, gradient, 0.0)
        for j in range(len(b)):
            out[at, j] = b[j]


def descend_groups(
    gram: Array, c: Array, sizes: Array, penalties: Array, start: Array, tolerance: float
) -> tuple[Array, Array]:
    """A solution and its violation for each row of `penalties`, which has one for each group."""
    p, starts = len(c), np.r_[0, np.cumsum(sizes)]
    out, violation, work = np.zeros((len(penalties), p)), np.zeros(len(penalties)), np.zeros((4, p))
    work[0] = start
    used, lower = np.zeros(p, dtype=np.int64), np.empty((p, p | 8))
    if p:
        gram, c, penalties = map(np.ascontiguousarray, (gram, c, penalties))
        _solve_path(gram, c, starts, penalties, tolerance, (used, lower, work, out, violation))
    return out, violation
