"""The method of `active_set`, on a `LevelProblem`: only the border's equations are factored."""

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel, part
from inferreg.solvers.active_set import ROUNDING, TOLERANCE
from inferreg.solvers.level_problem import LevelProblem
from inferreg.solvers.vectors import append, backward, dot, forward, subtract

_DAMPING = 1e-12  # on the border's diagonal: with every level in, it can be singular
_DEPENDENT = 1e-9  # a squared pivot
_MOST_ROUNDS = 40  # of admitting columns, at one lambda

Matrices = tuple[Array, Array, Array]  # an arrow's corner, side and diagonal


@part
def _take_gradient(arrow: Matrices, c: Array, b: Array, gradient: Array) -> None:
    corner, side, diagonal = arrow
    q = len(corner)
    for i in range(q):
        gradient[i] = c[i] - dot(corner[i], b[:q])
    for j in range(len(diagonal)):
        gradient[q + j] = c[q + j] - dot(side[j], b[:q]) - diagonal[j] * b[q + j]
        subtract(gradient[:q], b[q + j], side[j])


@part
def _eliminate(arrow: Matrices, l2: float, sign: Array, taken: Array, schur: Array) -> None:
    """Bring `schur` to the border's matrix, with the active levels eliminated from it.

    `taken` has the reciprocal of the pivot that each level is eliminated by, or zero.
    """
    corner, side, diagonal = arrow
    for j in range(len(diagonal)):
        weight = 1 / (diagonal[j] + l2) if sign[len(corner) + j] != 0.0 else 0.0
        for i in range(len(corner) if weight != taken[j] else 0):
            subtract(schur[i], (weight - taken[j]) * side[j, i], side[j])
        taken[j] = weight


@part
def _direction(
    side: Array, schur: Array, upper: Array, active: Array, extra: int, l2: float, work: Array
) -> float:
    """Newton's, in the active columns. Gives the least squared pivot, relative to its column."""
    sign, pull, step, taken, v, q, k = work[1], work[2], work[3], work[4], work[5], len(schur), 0
    least, length = 1.0, work[6]
    for i in range(q):
        step[i] = pull[i]
        if i < extra or sign[i] != 0.0:
            active[k] = i
            append(upper, k, schur, active, 0.0 if i < extra else l2, v)
            pivot = upper[k, k] / length[i]
            least, k = pivot * pivot if pivot * pivot < least else least, k + 1
    for j in range(len(side)):
        subtract(step[:q], taken[j] * pull[q + j], side[j])
    for i in range(k):
        v[i] = step[active[i]]
    forward(upper, k, v)
    backward(upper, k, v)
    for i in range(q):
        step[i] = 0.0
    for i in range(k):
        step[active[i]] = v[i]
    for j in range(len(side)):
        step[q + j] = taken[j] * (pull[q + j] - dot(side[j], step[:q]))
    return least


@part
def _advance(b: Array, sign: Array, pull: Array, step: Array) -> bool:
    """As far along `step` as the signs hold. True if that is all the way."""
    length, is_whole = 1.0, True
    for j in range(len(b)):
        if sign[j] != 0.0 and sign[j] * (b[j] + step[j]) <= 0.0:
            reach, is_whole = -b[j] / step[j] if b[j] != 0.0 else 0.0, False
            length = reach if reach < length else length
    for j in range(len(b)):
        crosses = sign[j] != 0.0 and sign[j] * (b[j] + step[j]) <= 0.0
        if crosses and (b[j] == 0.0 or -b[j] / step[j] <= length):
            b[j] = sign[j] = 0.0
        else:
            b[j] += length * step[j]
        pull[j] *= 1.0 - length
    return is_whole


@kernel
def _solve_path(
    arrow: Matrices, extra: int, c: Array, s: Array, penalties: Array, schur: Array, upper: Array,
    active: Array, work: Array, out: Array, violation: Array,
) -> bool:  # fmt: skip
    """`schur` comes as the damped corner. True if each solution's columns are independent."""
    b, sign, pull, step, taken, length = work[0], work[1], work[2], work[3], work[4], work[6]
    pivot, are_independent = 1.0, True
    for at in range(len(penalties)):
        l1, l2, noise = penalties[at, 0], penalties[at, 1], 0.0
        for j in range(len(b)):
            noise += ROUNDING * abs(b[j]) * length[j]
        for attempt in range(_MOST_ROUNDS):
            _take_gradient(arrow, c, b, pull)
            worst, is_optimal = 0.0, True
            for j in range(len(b)):
                if j < extra or sign[j] != 0.0:
                    pull[j] -= (0.0 if j < extra else l2) * b[j] + l1 * s[j] * sign[j]
                    off = abs(pull[j])
                else:
                    off = abs(pull[j]) - l1 * s[j]
                worst = off / s[j] if not off <= worst * s[j] else worst
                if off > TOLERANCE * l1 * s[j] + noise * length[j]:
                    is_optimal = False
                    if j >= extra and sign[j] == 0.0:
                        sign[j] = 1.0 if pull[j] > 0.0 else -1.0
                        pull[j] = sign[j] * off
            violation[at] = worst
            if is_optimal or attempt == _MOST_ROUNDS - 1:
                break
            for _ in range(len(b)):
                _eliminate(arrow, l2, sign, taken, schur)
                pivot = _direction(arrow[1], schur, upper, active, extra, l2, work)
                if _advance(b, sign, pull, step):
                    break
        for j in range(len(b)):
            out[at, j] = b[j]
        are_independent &= pivot > _DEPENDENT
    return are_independent


def level_path(problem: LevelProblem, penalties: Array) -> tuple[Array, Array, bool]:
    """A solution and its worst violation for each row (l1, l2) of `penalties`.

    And whether each has independent columns: this solver shares an effect among duplicates.
    """
    arrow, c = problem.arrow, problem.for_arrow(problem.c, 0)
    schur = arrow.corner + _DAMPING * np.diag(arrow.corner.diagonal())
    work = np.zeros((7, len(c)))
    work[6] = np.sqrt(np.abs(np.concatenate([arrow.corner.diagonal(), arrow.diagonal])))
    out, violation = np.zeros((len(penalties), len(c))), np.zeros(len(penalties))
    are_independent = _solve_path(
        (arrow.corner, arrow.side, arrow.diagonal), arrow.extra, c,
        problem.for_arrow(problem.strength, 1), penalties, schur, np.zeros_like(schur),
        np.zeros(len(schur), dtype=np.int64), work, out, violation,
    )  # fmt: skip
    return problem.from_arrow(out), violation, are_independent
