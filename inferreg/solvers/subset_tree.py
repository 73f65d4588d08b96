"""The compiled search for best subsets, by branch and bound.

The bound is Furnival and Wilson's (1974), "Regressions by leaps and bounds": no subset of a set
of columns fits better than the whole set. It also says how many more columns are worth adding,
since larger subsets have a lower error to beat. Where that is only one or two, they are all tried.

A level of the stack holds the products of the response (row and column 0) and of its candidates,
with the chosen columns partialled out. Its child i takes candidate i, and may go on to use only
those before it.
"""

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel, part

NULL = 1e-11  # a column with less of its variance left than this adds nothing
TIE = 1e-12  # of the response's variance
_WORTH_RANKING = 8  # columns still to add


@part
def _sweep(source: Array, target: Array, pivot: int) -> None:
    """Partial column `pivot` out of those before it."""
    scale = 1 / source[pivot, pivot] if source[pivot, pivot] > NULL else 0.0
    column = source[pivot]
    for i in range(pivot):
        multiple, row, out = column[i] * scale, source[i], target[i]
        for j in range(pivot):
            out[j] = row[j] - multiple * column[j]


@part
def _sweep_for_one(source: Array, target: Array, pivot: int) -> None:
    """Only the diagonal and the response's row, which is all that one more column needs."""
    scale, column = 1 / source[pivot, pivot], source[pivot]
    for j in range(pivot):
        target[0, j] = source[0, j] - column[0] * scale * column[j]
        target[j, j] = source[j, j] - column[j] * scale * column[j]


@part
def _keep(error: float, chosen: Array, size: int, best: Array, members: Array) -> None:
    """The first `size` columns of `chosen`, for every size at which they are the best so far."""
    for s in range(size, len(best)):
        if error < best[s] - TIE:
            best[s] = error
            for j in range(members.shape[1]):
                members[s, j] = False
            for j in range(size):
                members[s, chosen[j]] = True


@part
def _best_pair(level: Array, size: int, to_beat: float, own: Array) -> tuple[float, int, int]:
    """The least error from two more candidates, if it is below `to_beat`; and which they are."""
    pulls, first, second = level[0], 0, 0
    for i in range(size):
        own[i] = level[i, i]
    for i in range(2, size):
        if own[i] <= NULL:
            continue
        row, scale = level[i], 1 / own[i]
        slope = pulls[i] * scale
        left, wins = pulls[0] - pulls[i] * slope, 0
        for j in range(np.uint64(1), np.uint64(i)):  # a count is quick, and nearly always zero
            spread, pull = own[j] - row[j] * row[j] * scale, pulls[j] - row[j] * slope
            wins += pull * pull > (left - to_beat) * spread
        for j in range(1, i if wins else 0):
            spread, pull = own[j] - row[j] * row[j] * scale, pulls[j] - row[j] * slope
            if spread > NULL and left - pull * pull / spread < to_beat:
                to_beat, first, second = left - pull * pull / spread, i, j
    return to_beat, first, second


@part
def _copy(source: Array, target: Array, size: int) -> None:
    for i in range(size):
        row, out = source[i], target[i]
        for j in range(size):
            out[j] = row[j]


@part
def _swap(matrix: Array, size: int, a: int, b: int) -> None:
    for i in range(size):
        matrix[a, i], matrix[b, i] = matrix[b, i], matrix[a, i]
    for i in range(size):
        matrix[i, a], matrix[i, b] = matrix[i, b], matrix[i, a]


@part
def _rank(level: Array, size: int, names: Array, scratch: Array) -> None:
    """By forward selection, with the most useful last: the early children then lack them."""
    _copy(level, scratch, size)
    for end in range(size - 1, 1, -1):
        pick, most = end, 0.0
        for i in range(1, end + 1):
            if scratch[i, i] > NULL and scratch[0, i] * scratch[0, i] > most * scratch[i, i]:
                pick, most = i, scratch[0, i] * scratch[0, i] / scratch[i, i]
        if pick != end:
            _swap(level, size, pick, end)
            _swap(scratch, end + 1, pick, end)
            names[pick], names[end] = names[end], names[pick]
        _sweep(scratch, scratch, end)


@part
def _bound(level: Array, size: int, bounds: Array, scratch: Array) -> None:
    """Candidates 1 to i together bound everything under child i."""
    for i in range(size):  # reversed, so that each sweep is of a leading block
        row, out = level[size - i if i else 0], scratch[i]
        out[0] = row[0]
        for j in range(1, size):
            out[j] = row[size - j]
    for i in range(1, size):
        _sweep(scratch, scratch, size - i)
        bounds[i] = scratch[0, 0]


@kernel
def branch(
    stack: Array, names: Array, bounds: Array, state: Array, chosen: Array, scratch: Array,
    best: Array, members: Array, allowance: float,
) -> float:  # fmt: skip
    """Depth-first and resumable; gives the work spent.

    `state` is the depth, then each level's next child, or before its first visit minus its size.
    """
    depth, spent = state[0], 0.0
    while depth >= 0 and spent < allowance:
        level, child = stack[depth], state[depth + 1]
        if child < 0:
            size, reach, state[depth + 1] = -child, 0, 0
            floor = bounds[depth - 1, state[depth] + 1] if depth else -1.0
            while depth + reach + 1 < len(best) and floor < best[depth + reach + 1] - TIE:
                reach += 1
            for i in range(1, size):
                if level[i, i] > NULL:
                    error = level[0, 0] - level[0, i] * level[0, i] / level[i, i]
                    if error < best[depth + 1] - TIE:
                        chosen[depth] = names[depth, i]
                        _keep(error, chosen, depth + 1, best, members)
            spent += size * size
            if reach == 2:
                error, i, j = _best_pair(level, size, best[depth + 2] - TIE, scratch[0])
                if i:
                    chosen[depth], chosen[depth + 1] = names[depth, i], names[depth, j]
                    _keep(error, chosen, depth + 2, best, members)
            elif reach > 2:
                if reach >= _WORTH_RANKING:
                    _rank(level, size, names[depth], scratch)
                _bound(level, size, bounds[depth], scratch)
                state[depth + 1] = size - 1
                spent += size * size * size / 2
        elif child < 2:
            depth -= 1
        else:
            state[depth + 1] -= 1
            if bounds[depth, child] < best[depth + 2] - TIE and level[child, child] > NULL:
                if depth + 3 < len(best) and bounds[depth, child] < best[depth + 3] - TIE:
                    _sweep(level, stack[depth + 1], child)
                else:
                    _sweep_for_one(level, stack[depth + 1], child)
                chosen[depth] = names[depth, child]
                for i in range(child):
                    names[depth + 1, i] = names[depth, i]
                depth += 1
                state[depth + 1] = -child
    state[0] = depth
    return spent
