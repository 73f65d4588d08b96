"""Best subsets of each size: by trying all, or by local search and then branch and bound.

The bound is Furnival and Wilson's (1974), "Regressions by leaps and bounds": no subset of a set
of columns fits better than the whole set. It also says how many more columns are worth adding,
since larger subsets have a lower error to beat. Where that is only one or two, they are all tried.
"""

import time

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.compiled import borrowed, kernel, part
from inferreg.solvers.problem import Problem, whitener
from inferreg.solvers.wide import RowProblem

_MOST_TRIED = 15  # columns, of which every subset is tried
MOST_SEARCHED = 200  # columns, past which the tree is hopeless and only swaps are tried
_SAME = 1e-14  # of its variance, the most that a column's duplicate leaves unexplained
_SLICE = 2e8  # multiplications between looks at the clock
_NULL = 1e-11  # a column with less of its variance left than this adds nothing
_TIE = 1e-12  # of the response's variance


def _swaps(problem: Problem, diagonal: Array, largest: int) -> tuple[Array, Array]:
    """Forward selection, each step followed by the best single swaps while any helps."""
    members = np.zeros((largest + 1, problem.width), dtype=bool)
    errors = np.full(largest + 1, problem.yy)
    rows: dict[int, Array] = {}
    chosen: list[int] = []

    def gains() -> tuple[float, Array, Array]:
        """The error; the gain from adding each column; and from each (out, in) swap."""
        for j in set(chosen) - rows.keys():
            rows[j] = problem.gram_rows([j])[0]
        cross = np.array([rows[j] for j in chosen]).reshape(len(chosen), problem.width)
        white = whitener(cross[:, chosen])
        inverse = white @ white.T
        b, slopes, vif = inverse @ problem.c[chosen], inverse @ cross, inverse.diagonal()[:, None]
        left, score = diagonal - (cross * slopes).sum(axis=0), problem.c - b @ cross
        spread = np.vstack([left, left + slopes**2 / vif])
        scores = np.vstack([score, score + slopes * b[:, None] / vif])
        gain = scores**2 / np.where(spread > 100 * _NULL * diagonal, spread, np.inf)
        gain[:, chosen] = 0
        return problem.yy - b @ problem.c[chosen], gain[0], gain[1:] - b[:, None] ** 2 / vif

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


def _products(problem: Problem) -> Array:
    """Of the response, scaled to unit variance, and then of the columns."""
    products = np.ones((problem.width + 1, problem.width + 1))
    products[1:, 1:] = problem.gram
    products[0, 1:] = products[1:, 0] = problem.c / np.sqrt(problem.yy)
    return products


def _every_subset(problem: Problem, largest: int) -> Array:
    """Each column in turn doubles the subsets: it is left out, or partialled out of the rest."""
    products, sizes = _products(problem)[:, :, None], np.zeros(1, dtype=int)
    for _ in range(problem.width):
        rest, column, pivot = products[:-1, :-1], products[-1, :-1], products[-1, -1]
        slopes = column / np.where(pivot > _NULL, pivot, np.inf)
        products = np.concatenate([rest, rest - column[:, None] * slopes], axis=2)
        sizes = np.concatenate([sizes, sizes + 1])
    errors, winners = products[0, 0], [0]
    for size in range(1, largest + 1):
        of_size = np.where(sizes == size, errors, np.inf)
        ties = np.flatnonzero(of_size <= of_size.min() + _TIE)
        best = int(ties[-1])  # the one with the earliest columns
        winners.append(best if errors[best] < errors[winners[-1]] - _TIE else winners[-1])
    return np.array(winners)[:, None] >> np.arange(problem.width)[::-1] & 1 == 1


def _first_of_duplicates(problem: Problem, diagonal: Array, members: Array) -> Array:
    """The same subsets, by the earliest of any columns that only rounding told apart."""
    used, earliest = np.flatnonzero(members.any(axis=0)).tolist(), np.zeros_like(members)
    for j, products in zip(used, problem.gram_rows(used), strict=True):
        is_same = products**2 > (1 - _SAME) * diagonal[j] * diagonal
        is_same[j] = True
        earliest[members[:, j], is_same.argmax()] = True
    return earliest


def is_too_collinear(problem: Problem) -> bool:
    """Whether some columns are so nearly redundant that a search takes them to be exactly so."""
    if problem.width > MOST_SEARCHED:
        return False
    values = np.linalg.eigvalsh(problem.gram)
    return bool(np.any((values > 1e-15 * values.max(initial=0)) & (values < _NULL)))


def _search(problem: Problem, members: Array, errors: Array, until: float, work: float) -> bool:
    """Improve `members` by branch and bound. True if the search finished."""
    p, largest = problem.width, len(members) - 1
    stack = np.zeros((largest + 1, p + 1, p + 1))
    # The columns that the full fit would miss most go last: the early children then lack them.
    white = whitener(problem.gram)
    missed = (white @ (problem.c @ white)) ** 2 / np.maximum(row_squares(white), _NULL)
    order = np.r_[0, 1 + np.argsort(missed, kind="stable")]
    stack[0] = _products(problem)[np.ix_(order, order)]
    names = np.tile(order - 1, (largest + 1, 1))
    state = np.zeros(largest + 2, dtype=np.int64)
    state[1] = -(p + 1)
    search = (stack, names, np.zeros(names.shape), state, state * 0, np.zeros((p + 1, p + 1)))
    best, spent = errors / problem.yy, 0.0
    while state[0] >= 0 and spent < work and time.monotonic() < until:
        spent += _branch(*search, best, members, min(_SLICE, work))
    return bool(state[0] < 0)


def best_subsets(problem: Problem, largest: int, until: float, work: float) -> tuple[Array, Array]:
    """Row s marks the best subset found with at most s columns; and whether each is proven.

    A proof is given up at the time `until` (of `time.monotonic`), or after `work` operations.
    """
    p, proven = problem.width, np.ones(largest + 1, dtype=bool)
    if p <= _MOST_TRIED and problem.yy > 0:
        return _every_subset(problem, largest), proven
    if isinstance(problem, RowProblem):
        diagonal = (problem.columns(np.arange(p)) ** 2).sum(axis=1)
    else:
        diagonal = problem.gram.diagonal()
    members, errors = _swaps(problem, diagonal, largest)
    if largest >= 2 and problem.yy != 0:
        proven[2:] = p <= MOST_SEARCHED and _search(problem, members, errors, until, work)
    return _first_of_duplicates(problem, diagonal, members), proven


@part
def _sweep(source: Array, target: Array, pivot: int) -> None:
    """Partial column `pivot` out of those before it."""
    scale = 1 / source[pivot, pivot] if source[pivot, pivot] > _NULL else 0.0
    column = source[pivot]
    for i in range(pivot):
        multiple, row, out = column[i] * scale, source[i], target[i]
        for j in range(pivot):
            out[j] = row[j] - multiple * column[j]


@part
def _keep(error: float, chosen: Array, size: int, best: Array, members: Array) -> None:
    """The first `size` columns of `chosen`, for every size at which they are the best so far."""
    for s in range(size, len(best)):
        if error < best[s] - _TIE:
            best[s] = error
            for j in range(members.shape[1]):
                members[s, j] = False
            for j in range(size):
                members[s, chosen[j]] = True


@part
def _best_pair(level: Array, size: int, to_beat: float, diagonal: Array) -> tuple[float, int, int]:
    """The least error from two more candidates, if it is below `to_beat`; and which they are."""
    scores, first, second = level[0], 0, 0
    for i in range(size):
        diagonal[i] = level[i, i]
    for i in range(2, size):
        if diagonal[i] <= _NULL:
            continue
        row, scale = level[i], 1 / diagonal[i]
        slope = scores[i] * scale
        left, wins = scores[0] - scores[i] * slope, 0
        for j in range(np.uint64(1), np.uint64(i)):  # a count is quick, and nearly always zero
            spread, score = diagonal[j] - row[j] * row[j] * scale, scores[j] - row[j] * slope
            wins += score * score > (left - to_beat) * spread
        for j in range(1, i if wins else 0):
            spread, score = diagonal[j] - row[j] * row[j] * scale, scores[j] - row[j] * slope
            if spread > _NULL and left - score * score / spread < to_beat:
                to_beat, first, second = left - score * score / spread, i, j
    return to_beat, first, second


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
def _branch(
    stack: Array, names: Array, bounds: Array, state: Array, chosen: Array, scratch: Array,
    best: Array, members: Array, allowance: float,
) -> float:  # fmt: skip
    """Depth-first and resumable; gives the work spent.

    A level of the stack holds the products of the response (row and column 0) and of its
    candidates, with the chosen columns partialled out. Its child i takes candidate i, and may go on
    to use only those before it.

    `state` is the depth, then each level's next child, or before its first visit minus its size.
    """
    stack, scratch, depth, spent = borrowed(stack), borrowed(scratch), state[0], 0.0
    while depth >= 0 and spent < allowance:
        level, child = stack[depth], state[depth + 1]
        if child < 0:
            size, reach, state[depth + 1] = -child, 0, 0
            floor = bounds[depth - 1, state[depth] + 1] if depth else -1.0
            while depth + reach + 1 < len(best) and floor < best[depth + reach + 1] - _TIE:
                reach += 1
            for i in range(1, size):
                if level[i, i] > _NULL:
                    error = level[0, 0] - level[0, i] * level[0, i] / level[i, i]
                    if error < best[depth + 1] - _TIE:
                        chosen[depth] = names[depth, i]
                        _keep(error, chosen, depth + 1, best, members)
            spent += size * size
            if reach == 2:
                error, i, j = _best_pair(level, size, best[depth + 2] - _TIE, scratch[0])
                if i:
                    chosen[depth], chosen[depth + 1] = names[depth, i], names[depth, j]
                    _keep(error, chosen, depth + 2, best, members)
            elif reach > 2:
                _bound(level, size, bounds[depth], scratch)
                state[depth + 1] = size - 1
                spent += size * size * size / 2
        elif child < 2:
            depth -= 1
        else:
            state[depth + 1] -= 1
            if bounds[depth, child] < best[depth + 2] - _TIE and level[child, child] > _NULL:
                _sweep(level, stack[depth + 1], child)
                chosen[depth] = names[depth, child]
                for i in range(child):
                    names[depth + 1, i] = names[depth, i]
                depth += 1
                state[depth + 1] = -child
    state[0] = depth
    return spent
