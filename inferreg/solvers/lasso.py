"""The lasso and elastic-net path: on a Gram matrix, by working sets on wide rows, or sparse."""

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.problem import Problem, RowProblem
from inferreg.solvers.sparse import SparseProblem
from inferreg.solvers.sparse_descent import sparse_path

_RUN = 10  # lambdas whose optimality is checked by one matrix product
_CANDIDATES = 400  # columns in a working set beyond those already active


def lasso_path(
    problem: Problem, lambdas: Array, shares: tuple[float, float], tolerance: float
) -> tuple[Array, Array]:
    """A solution for each positive lambda, and its worst KKT violation relative to lambda.

    `shares` are those of lambda on the absolute values, and on the squares. Only a sparse problem
    stops at the `tolerance`; the others are solved exactly.
    """
    penalties = np.outer(lambdas, shares)
    most = problem.width if shares[1] else problem.n + 1
    if not problem.width:
        return np.zeros((len(lambdas), 0)), np.zeros(len(lambdas))
    if isinstance(problem, SparseProblem):
        b, violation = sparse_path(problem, penalties, tolerance)
    elif isinstance(problem, RowProblem) and problem.width > 2 * _CANDIDATES:
        b, violation = working_set_path(problem, problem.y, penalties, most)
    else:
        gram, strength = problem.gram, problem.strength
        b, violation = ActiveSet.empty().solve(gram, problem.c, penalties, most, -1, strength)
    return b, violation / lambdas


def working_set_path(
    problem: RowProblem, y: Array, penalties: Array, most: int, barred: int = -1
) -> tuple[Array, Array]:
    """Solve a run of lambdas on the likeliest columns, then check every other column at once.

    Columns that break the optimality conditions join the set, and those lambdas are solved again.
    """
    out, violation = np.zeros((len(penalties), problem.width)), np.zeros(len(penalties))
    state, pending = ActiveSet.empty(), np.arange(len(penalties))
    active, score = state.columns, np.abs(problem.correlate(y[None])[0]) / problem.strength
    retained = active
    while len(pending):
        run = pending[:_RUN]
        score[retained], score[barred if barred >= 0 else []] = -1, -1
        room = min(max(_CANDIDATES, len(active) // 2), int(np.sum(score >= 0)))
        candidates = np.sort(np.argpartition(-score, room - 1)[:room]) if room else active[:0]
        working = np.r_[active, np.setdiff1d(retained, active), candidates]
        z = problem.columns(working)
        state.columns = np.arange(len(active))
        strength = problem.strength[working]
        b, violation[run] = state.solve(z @ z.T, z @ y, penalties[run], most, -1, strength)
        active = working[state.columns]
        gradient = np.abs(problem.correlate(y - b @ z)) / problem.strength
        gradient[:, working if barred < 0 else np.r_[working, barred]] *= -1
        excess = gradient.max(axis=1) - penalties[run, 0]
        failed = excess > 1e-9 * penalties[run, 0]
        out[np.ix_(run[~failed], working)] = b[~failed]
        violation[run] = np.maximum(violation[run], excess)
        pending = np.r_[run[failed], pending[_RUN:]]
        # After a failure the set only grows, so the loop ends.
        retained = working if failed.any() else active
        score = (np.abs(gradient) / penalties[run, :1])[failed | (run == run[-1])].max(axis=0)
    return out, violation
