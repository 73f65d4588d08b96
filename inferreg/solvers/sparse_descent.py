"""The lasso and the elastic net on sparse columns, by coordinate descent with momentum.

An exact active-set solver would hold the square of the active columns. This one holds the
residuals, and touches only nonzero entries. Between sweeps it extrapolates as Nesterov's method
does, and starts that again whenever a sweep turns back (O'Donoghue and Candès, 2015). Where it
stalls, as on collinear columns, a working set that is small enough goes to the exact solver.
"""

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel, part
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.sparse import SparseProblem

_STALLED, _MOST_SWEEPS = 200, 2_000  # sweeps of one working set
_MOST_EXACT = 2_000  # columns
_TIGHTEST = 2e-7  # a tolerance; any less would cost sweeps, and certify no more
_MOST_ROUNDS = 40  # of choosing that set again, at one lambda
_TIED = 1e-10  # of lambda: a duplicate of an active column is not let in by rounding
_NULL = 1e-12  # of a column's square, before it was centred and cleared


@part
def _extrapolate(now: Array, before: Array, reach: float) -> None:
    for i in range(len(now)):
        now[i], before[i] = now[i] + reach * (now[i] - before[i]), now[i]


@part
def _move(values: Array, rows: Array, residuals: Array, step: float) -> None:
    for i in range(len(values)):
        residuals[rows[i]] -= step * values[i]


@kernel
def _descend(
    starts: Array,
    ends: Array,
    rows: Array,
    values: Array,
    cross: Array,
    squares: Array,
    limits: Array,
    l2: float,
    tolerance: float,
    sweeps: int,
    state: Array,
    before: Array,
) -> bool:
    """Whether it settled. `state` holds b, the residuals, and their products with `known`.

    On entry, the last two are those of a b of zero.
    """
    p, m = cross.shape
    b, residuals, known = state[:p], state[p : len(state) - m], state[len(state) - m :]
    for j in range(p):
        _move(values[starts[j] : ends[j]], rows[starts[j] : ends[j]], residuals, b[j])
        for i in range(m):
            known[i] -= b[j] * cross[j, i]
    for i in range(len(state)):
        before[i] = state[i]
    run = 0
    for sweep in range(sweeps):
        worst, onward = 0.0, 0.0
        for j in range(p):
            own, at = values[starts[j] : ends[j]], rows[starts[j] : ends[j]]
            pull = squares[j] * b[j]
            for i in range(len(own)):
                pull += own[i] * residuals[at[i]]
            for i in range(m):
                pull -= cross[j, i] * known[i]
            excess = abs(pull) - limits[j]
            size = excess / (squares[j] + l2) if excess > _TIED * limits[j] else 0.0
            new = size if pull > 0.0 else -size
            move = new - b[j]
            if move != 0.0:
                _move(own, at, residuals, move)
                for i in range(m):
                    known[i] -= move * cross[j, i]
                onward += squares[j] * move * (new - before[j])
                worst = max(worst, abs(move) * (squares[j] + l2) / limits[j])
                b[j] = new
        if worst <= tolerance or sweep == sweeps - 1:
            break
        run = run + 1 if onward > 0.0 else 0
        _extrapolate(state, before, run / (run + 3.0))
    return worst <= tolerance


class _Solver:
    """Solves one lambda after another on working sets, and checks each against every column."""

    def __init__(self, problem: SparseProblem, tolerance: float) -> None:
        self.problem, self.tolerance, self.has_stalled = problem, tolerance, False
        raw = np.asarray(problem.z.power(2).sum(axis=0))
        self.squares = raw - np.sum(problem.cross**2, axis=0)
        self.is_live = self.squares > _NULL * raw
        self.gradient = problem.c
        # Unsigned rows spare the kernel a test for negative ones.
        z = problem.z
        self._by_column = z.indptr.astype(np.int64), z.indices.astype(np.uint32), z.data

    def _take_gradient(self, residuals: Array) -> None:
        known = self.problem.known
        self.gradient = self.problem.z.T @ (residuals - known @ residuals @ known)

    def _descended(self, own: Array, b: Array, l1: float, l2: float, aim: float) -> Array | None:
        """None if it stalls where the exact solver can take over."""
        problem, can_hand_over = self.problem, len(own) <= _MOST_EXACT
        (starts, *entries), cross = self._by_column, np.ascontiguousarray(problem.cross[:, own].T)
        state = np.concatenate([b, problem.y, np.zeros(len(problem.known))])
        columns = starts[own], starts[own + 1], *entries, cross
        terms = self.squares[own], l1 * problem.strength[own], l2
        sweeps = _STALLED if can_hand_over else _MOST_SWEEPS
        self.has_stalled = not _descend(*columns, *terms, aim, sweeps, state, state.copy())
        if self.has_stalled and can_hand_over:
            return None
        self._take_gradient(state[len(own) : len(own) + problem.n])
        return state[: len(own)]

    def _exact(self, own: Array, b: Array, l1: float, l2: float) -> Array:
        problem, active = self.problem, np.flatnonzero(b)
        start = ActiveSet(active, b[active], np.eye(len(active)), np.nan)  # to be factored
        gram, most = problem.submatrix(own), len(own) if l2 else problem.n + 1
        return start.solve(
            gram, problem.c[own], np.array([[l1, l2]]), most, -1, problem.strength[own]
        )[0][0]

    def solve(self, last: Array, guess: Array, l1: float, l2: float) -> tuple[Array, float]:
        """From the `last` lambda's solution and a `guess` at this one's; with the violation."""
        problem, aim, b, exact = self.problem, self.tolerance / 2, guess, last.copy()
        limits, stalls = l1 * problem.strength, 0
        working = self.is_live & ((last != 0) | (np.abs(self.gradient) > limits))
        for _ in range(_MOST_ROUNDS):
            own = np.flatnonzero(working)
            is_hopeless = self.has_stalled and len(own) <= _MOST_EXACT
            found = None if is_hopeless else self._descended(own, b[own], l1, l2, aim)
            if found is None:
                found = exact[own] = self._exact(own, exact[own], l1, l2)
                self._take_gradient(problem.y - problem.z[:, own] @ found)
            else:
                stalls += self.has_stalled
            b[own] = found
            off = np.abs(self.gradient) / limits - 1
            slope = self.gradient[own] - l2 * found
            off[own] = np.where(found, np.abs(slope / limits[own] - np.sign(found)), off[own])
            joining = self.is_live & ~working & (off > 0)
            is_final = (self.has_stalled and not joining.any()) or stalls > 2
            if off.max() <= self.tolerance or is_final:
                break
            aim /= 1 if joining.any() else 2
            working |= joining
        return b, max(float(off.max()), 0)


def sparse_path(problem: SparseProblem, penalties: Array, tolerance: float) -> tuple[Array, Array]:
    """A solution and its worst violation for each row (l1, l2) of `penalties`."""
    out, violation = np.zeros((len(penalties), problem.width)), np.zeros(len(penalties))
    solver, b = _Solver(problem, max(tolerance, _TIGHTEST)), np.zeros(problem.width)
    for at, (l1, l2) in enumerate(penalties):
        guess = b.copy()
        if at > 1:  # the path is nearly straight, from one lambda to the next
            (before, last), active = penalties[at - 2 : at, 0], np.flatnonzero(b != 0)
            ahead = b[active] + min((last - l1) / (before - last), 1) * (b - out[at - 2])[active]
            guess[active] = np.where(ahead * np.sign(b[active]) > 0, ahead, 0)
        b, worst = solver.solve(b, guess, l1, l2)
        out[at], violation[at] = b, l1 * worst
    return out, violation
