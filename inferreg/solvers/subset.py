"""Best subsets of each size: local search, then proof by branch and bound.

The bound is Furnival and Wilson's (1974), "Regressions by leaps and bounds": no subset of a set
of columns fits better than the whole set.
"""

import time
from dataclasses import dataclass

import numpy as np
from numba.extending import register_jitable

from inferreg.arrays import Array
from inferreg.compiled import kernel
from inferreg.solvers.problem import GramProblem, Problem, RowProblem, whitener

_NULL = 1e-11  # a column with less of its variance left than this adds nothing
_TIE = 1e-12  # of the response's variance
MOST_SEARCHED = 200  # columns, past which the tree is hopeless and only swaps are tried
_SLICE = 2e8  # multiplications between looks at the clock


@dataclass(frozen=True)
class Budget:
    """When to give up on a proof: a time (from `time.monotonic`), or a count of operations."""

    deadline: float = np.inf
    work: float = np.inf


@dataclass(frozen=True)
class Subsets:
    """Row s of `members` marks the best subset found with at most s columns."""

    members: Array
    proven: Array


@register_jitable(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _sweep(source: Array, target: Array, pivot: int, size: int) -> None:
    """Partial column `pivot` out of the leading block; the response is row and column 0."""
    scale = 1 / source[pivot, pivot] if source[pivot, pivot] > _NULL else 0.0
    column = source[pivot]
    for i in range(size):
        multiple, row, out = column[i] * scale, source[i], target[i]
        for j in range(size):
            out[j] = row[j] - multiple * column[j]


@kernel
def _branch(
    stack: Array, names: Array, bounds: Array, state: Array, scratch: Array, best: Array,
    members: Array, allowance: float,
) -> float:  # fmt: skip
    """Depth-first search, resumable. `state` is the depth, then each level's next child.

    A level holds the products of the response and its candidates, with the chosen columns
    partialled out. Its child i takes candidate i and may go on to use only those before it.
    """
    depth, spent, largest = state[0], 0.0, len(best) - 1
    while depth >= 0 and spent < allowance:
        level, child = stack[depth], state[depth + 1]
        if child < 0:  # first visit: try each candidate, and rank them with the most useful last
            size = -child
            for i in range(1, size):
                left = level[0, 0] - level[0, i] ** 2 / level[i, i] if level[i, i] > _NULL else 2.0
                if left < best[depth + 1] - _TIE:
                    for s in range(depth + 1, largest + 1):
                        if left < best[s] - _TIE:
                            best[s] = left
                            for j in range(members.shape[1]):
                                members[s, j] = j == names[depth, i]
                            for d in range(depth):
                                members[s, names[d, state[d + 1] + 1]] = True
            state[depth + 1] = size - 1 if depth + 2 <= largest else 0
            spent += size * size
            if state[depth + 1] < 2:
                continue
            for turn in range(2):
                for i in range(size):
                    for j in range(size):
                        scratch[i, j] = level[i, j]
                if turn:  # candidates 1..i together bound everything under child i
                    for i in range(1, size):
                        if scratch[i, i] > _NULL:
                            for r in range(i + 1, size + 1):
                                multiple = scratch[i, r % size] / scratch[i, i]
                                scratch[r % size, 0] -= multiple * scratch[i, 0]
                                for j in range(r, size):
                                    scratch[r, j] -= multiple * scratch[i, j]
                        bounds[depth, i] = scratch[0, 0]
                    break
                for end in range(size - 1, 1, -1):
                    pick, most = end, 0.0
                    for i in range(1, end + 1):
                        if scratch[i, i] > _NULL and scratch[0, i] ** 2 > most * scratch[i, i]:
                            pick, most = i, scratch[0, i] ** 2 / scratch[i, i]
                    for matrix in (scratch, level):
                        for i in range(size):
                            matrix[pick, i], matrix[end, i] = matrix[end, i], matrix[pick, i]
                        for i in range(size):
                            matrix[i, pick], matrix[i, end] = matrix[i, end], matrix[i, pick]
                    names[depth, pick], names[depth, end] = names[depth, end], names[depth, pick]
                    _sweep(scratch, scratch, end, end)
            spent += size**3 / 2
        elif child < 2:
            depth -= 1
        else:
            state[depth + 1] -= 1
            if bounds[depth, child] < best[depth + 2] - _TIE and level[child, child] > _NULL:
                _sweep(level, stack[depth + 1], child, child)
                for i in range(child):
                    names[depth + 1, i] = names[depth, i]
                depth += 1
                state[depth + 1] = -child
    state[0] = depth
    return spent


def _diagonal(problem: Problem) -> Array:
    if isinstance(problem, GramProblem):
        return problem.gram.diagonal()
    assert isinstance(problem, RowProblem)
    return (problem.columns(np.arange(problem.width)) ** 2).sum(axis=1)


def _swaps(problem: Problem, largest: int) -> tuple[Array, Array]:
    """Forward selection, each step followed by the best single swaps while any helps."""
    members, errors = (
        np.zeros((largest + 1, problem.width), dtype=bool),
        np.full(largest + 1, problem.yy),
    )
    diagonal = _diagonal(problem)
    rows: dict[int, Array] = {}
    chosen: list[int] = []

    def gains() -> tuple[float, Array, Array]:
        """The error; the gain from adding each column; and from each (out, in) swap."""
        for j in set(chosen) - rows.keys():
            rows[j] = problem.gram_rows([j])[0]
        cross = np.array([rows[j] for j in chosen]).reshape(len(chosen), problem.width)
        white = whitener(cross[:, chosen])
        inverse = white @ white.T
        b, slopes, own = inverse @ problem.c[chosen], inverse @ cross, inverse.diagonal()[:, None]
        left, pull = diagonal - (cross * slopes).sum(axis=0), problem.c - b @ cross
        spread = np.vstack([left, left + slopes**2 / own])
        pulls = np.vstack([pull, pull + slopes * b[:, None] / own])
        gain = pulls**2 / np.where(spread > 100 * _NULL * diagonal, spread, np.inf)
        gain[:, chosen] = 0
        return problem.yy - b @ problem.c[chosen], gain[0], gain[1:] - b[:, None] ** 2 / own

    error, adding, swapping = gains()
    for size in range(1, largest + 1):
        if adding.max() > _TIE * problem.yy:
            chosen.append(int(adding.argmax()))
            for remaining in range(10 * size, -1, -1):
                error, adding, swapping = gains()
                if not remaining or swapping.max() <= 1e3 * _TIE * problem.yy:
                    break
                out, into = divmod(int(swapping.argmax()), problem.width)
                chosen[out] = into
        members[size, chosen], errors[size] = True, error
    return members, errors


def best_subsets(problem: Problem, largest: int, budget: Budget) -> Subsets:
    members, errors = _swaps(problem, largest)
    p, proven = problem.width, np.arange(largest + 1) <= 1
    if largest < 2 or problem.yy == 0:
        return Subsets(members, np.ones(largest + 1, dtype=bool))
    if p > MOST_SEARCHED:
        return Subsets(members, proven)
    stack = np.zeros((largest + 1, p + 1, p + 1))
    stack[0, 1:, 1:], stack[0, 0, 0] = problem.gram, 1
    stack[0, 0, 1:] = stack[0, 1:, 0] = problem.c / np.sqrt(problem.yy)
    names = np.tile(np.arange(-1, p), (largest + 1, 1))
    state = np.zeros(largest + 2, dtype=np.int64)
    state[1] = -(p + 1)
    search = (stack, names, np.zeros(names.shape), state, np.zeros((p + 1, p + 1)))
    best, spent = errors / problem.yy, 0.0
    while state[0] >= 0 and spent < budget.work and time.monotonic() < budget.deadline:
        spent += _branch(*search, best, members, min(_SLICE, budget.work))
    return Subsets(members, proven | (state[0] < 0))
