"""The lasso on wide rows: solved on the likeliest columns, and then checked on all the others."""

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.wide import RowProblem

_RUN = 12  # lambdas whose optimality is checked by one matrix product
_FEWEST_SPARE, _MOST_SPARE = 120, 500  # columns beyond the active ones, which add as many again
_BREACH = 1e-9  # of lambda
_GROWTH = 60  # columns, beyond those that failed the check


class _WorkingSet:
    """Some columns and their products. One that stays keeps its place."""

    def __init__(self, problem: RowProblem) -> None:
        self.problem, self.columns = problem, np.zeros(0, dtype=np.int64)
        self.z, self.gram = np.zeros((0, problem.n)), np.zeros((0, 0))

    def choose(self, merits: Array, size: int) -> None:
        """The best `size` columns, which are no fewer than it has."""
        is_wanted, more = np.zeros(len(merits), dtype=bool), size - len(self.columns)
        is_wanted[np.argpartition(merits, -size)[len(merits) - size :]] = True
        places = np.flatnonzero(np.append(~is_wanted[self.columns], np.ones(more, dtype=bool)))
        is_wanted[self.columns] = False
        if more:
            self.columns = np.append(self.columns, np.zeros(more, dtype=np.int64))
            self.z, gram = np.vstack([self.z, np.empty((more, self.problem.n))]), self.gram
            self.gram = np.empty((size, size))
            self.gram[: len(gram), : len(gram)] = gram
        self.columns[places] = np.flatnonzero(is_wanted)
        self.z[places] = new = self.problem.columns(self.columns[places])
        self.gram[places] = products = new @ self.z.T
        self.gram[:, places] = products.T


def working_set_path(
    problem: RowProblem, y: Array, penalties: Array, most: int, barred: int = -1
) -> tuple[Array, Array]:
    """Columns that break the optimality conditions join the set, and those lambdas are redone."""
    out, violation = np.zeros((len(penalties), problem.width)), np.zeros(len(penalties))
    state, pending, own = ActiveSet.empty(), np.arange(len(penalties)), _WorkingSet(problem)
    never = [barred] if barred >= 0 else []
    pulls, breaking = problem.pulls_at_most(y[None]), 0
    while len(pending):
        run, active, size = pending[:_RUN], state.columns, len(own.columns)
        if breaking:  # the set then only grows, so the loop ends
            pulls[own.columns], size = np.inf, size + min(breaking + _GROWTH, _MOST_SPARE)
        else:
            pulls[own.columns[active]] = np.inf
            size = max(size, len(active) + min(_FEWEST_SPARE + len(active), _MOST_SPARE))
        pulls[never] = -1
        own.choose(pulls, min(size, problem.width - len(never)))
        strength = problem.strength[own.columns]
        b, violation[run] = state.solve(own.gram, own.z @ y, penalties[run], most, -1, strength)
        residuals = (y - b @ own.z) / penalties[run, :1]
        pulls = problem.pulls_at_most(residuals)
        is_doubtful = pulls > 1
        is_doubtful[own.columns] = is_doubtful[never] = False
        doubtful = np.flatnonzero(is_doubtful)
        exact = np.abs(problem.columns(doubtful) @ residuals.T) / problem.strength[doubtful, None]
        pulls[doubtful], excess = exact.max(axis=1), exact.max(axis=0, initial=1) - 1
        failed, breaking = excess > _BREACH, int(np.count_nonzero(pulls[doubtful] - 1 > _BREACH))
        out[np.ix_(run[~failed], own.columns)] = b[~failed]
        violation[run] = np.maximum(violation[run], excess * penalties[run, 0])
        pending = np.concatenate([run[failed], pending[_RUN:]])
    return out, violation
