"""Best subsets of each size: by trying all, or by local search and then a proof."""

import time
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem, whitener
from inferreg.solvers.subset_tree import NULL, TIE, branch
from inferreg.solvers.wide import RowProblem

_MOST_TRIED = 15  # columns, of which every subset is tried
MOST_SEARCHED = 200  # columns, past which the tree is hopeless and only swaps are tried
_SAME = 1e-14  # of its variance, the most that a column's duplicate leaves unexplained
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


def _diagonal(problem: Problem) -> Array:
    if not isinstance(problem, RowProblem):
        return problem.gram.diagonal()
    return (problem.columns(np.arange(problem.width)) ** 2).sum(axis=1)


def _swaps(problem: Problem, diagonal: Array, largest: int) -> tuple[Array, Array]:
    """Forward selection, each step followed by the best single swaps while any helps."""
    members, errors = (
        np.zeros((largest + 1, problem.width), dtype=bool),
        np.full(largest + 1, problem.yy),
    )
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
        gain = pulls**2 / np.where(spread > 100 * NULL * diagonal, spread, np.inf)
        gain[:, chosen] = 0
        return problem.yy - b @ problem.c[chosen], gain[0], gain[1:] - b[:, None] ** 2 / own

    error, adding, swapping = gains()
    for size in range(1, largest + 1):
        if adding.max() > TIE * problem.yy:
            chosen.append(int(adding.argmax()))
            for remaining in range(10 * size, -1, -1):
                error, adding, swapping = gains()
                if not remaining or swapping.max() <= 1e3 * TIE * problem.yy:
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
        slopes = column / np.where(pivot > NULL, pivot, np.inf)
        products = np.concatenate([rest, rest - column[:, None] * slopes], axis=2)
        sizes = np.concatenate([sizes, sizes + 1])
    errors, winners = products[0, 0], [0]
    for size in range(1, largest + 1):
        own = np.where(sizes == size, errors, np.inf)
        best = int(np.flatnonzero(own <= own.min() + TIE)[-1])  # of ties, the earliest columns
        winners.append(best if errors[best] < errors[winners[-1]] - TIE else winners[-1])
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
    return bool(np.any((values > 1e-15 * values.max(initial=0)) & (values < NULL)))


def _search(problem: Problem, diagonal: Array, largest: int, budget: Budget) -> Subsets:
    p, everywhere = problem.width, np.ones(largest + 1, dtype=bool)
    members, errors = _swaps(problem, diagonal, largest)
    proven = np.arange(largest + 1) <= 1
    if largest < 2 or problem.yy == 0:
        return Subsets(members, everywhere)
    if p > MOST_SEARCHED:
        return Subsets(members, proven)
    stack = np.zeros((largest + 1, p + 1, p + 1))
    stack[0] = _products(problem)
    names = np.tile(np.arange(-1, p), (largest + 1, 1))
    state = np.zeros(largest + 2, dtype=np.int64)
    state[1] = -(p + 1)
    search = (stack, names, np.zeros(names.shape), state, state * 0, np.zeros((p + 1, p + 1)))
    best, spent = errors / problem.yy, 0.0
    while state[0] >= 0 and spent < budget.work and time.monotonic() < budget.deadline:
        spent += branch(*search, best, members, min(_SLICE, budget.work))
    return Subsets(members, proven | (state[0] < 0))


def best_subsets(problem: Problem, largest: int, budget: Budget) -> Subsets:
    if problem.width <= _MOST_TRIED and problem.yy > 0:
        return Subsets(_every_subset(problem, largest), np.ones(largest + 1, dtype=bool))
    diagonal = _diagonal(problem)
    found = _search(problem, diagonal, largest, budget)
    return Subsets(_first_of_duplicates(problem, diagonal, found.members), found.proven)
