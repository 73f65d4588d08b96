"""A penalised problem on sparse columns, which are centred and cleared only within products.

Its lasso is by coordinate descent, which holds the residuals and touches only nonzero entries; an
exact active-set solver would hold the square of the active columns. Between sweeps it extrapolates
as Nesterov's method does, and starts that again whenever a sweep turns back (O'Donoghue and Candès,
2015). Where it stalls, as on collinear columns, a small working set goes to the exact solver.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from inferreg.arrays import Array, row_squares
from inferreg.compiled import borrowed, kernel, part
from inferreg.notes import InferregError
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.problem import Problem, Scaling, Solved, Spectrum, whitener
from inferreg.solvers.vectors import Arrays

MOST_DECOMPOSED = 5_000  # the rows or the columns, whichever are fewer
_MOST_VECTOR_VALUES = 25_000_000
_NULL = 1e-11  # of the largest eigenvalue
_STALLED, _MOST_SWEEPS = 200, 2_000  # sweeps of one working set
_MOST_EXACT = 2_000  # columns
_TIGHTEST = 2e-7  # a tolerance; any less would cost sweeps, and certify no more
_MOST_ROUNDS = 40  # of choosing that set again, at one lambda
_TIED = 1e-10  # of lambda: a duplicate of an active column is not let in by rounding
_CONSTANT = 1e-12  # of a column's square, before it was centred and cleared


def _combined(z: sparse.csc_array, vectors: Array, lengths: Array, weights: Array) -> Array:
    """Sums of the columns' eigenvectors, from those of the rows."""
    return np.asarray(z.T @ (vectors @ (weights.T / lengths).T))


class SparseProblem(Problem):
    """The columns are z - known' cross: `known` has the constant and the unpenalised directions.

    Its rows are orthonormal, and `cross` holds their products with z.
    """

    def __init__(
        self, x: sparse.csr_array, y: Array, shift: Array, weights: Array, scaling: Scaling
    ) -> None:
        """`x` and `y` are the training rows, less `shift`."""
        share, z = weights / weights.sum(), x.tocsc()
        squares = sparse.csc_array((z.data**2, z.indices, z.indptr), z.shape)
        mean, square = np.r_[z.T @ share, y @ share], np.r_[squares.T @ share, y**2 @ share]
        super().__init__(len(y), scaling, shift, mean, square)
        root = np.sqrt(share)
        z.data *= root[z.indices] * np.repeat(self._factors[:-1], np.diff(z.indptr))
        known = root[None] if scaling.intercept else np.zeros((0, self.n))
        y = y * root * self._factors[-1]
        if len(self.free):
            free = z[:, self.free].toarray().T
            free -= free @ known.T @ known
            self.free_basis = whitener(free @ free.T)
            basis = self.free_basis.T @ free
            self.free_x, self.free_y = (z.T @ basis.T).T, basis @ y
            known = np.vstack([known, basis])
            z.data[np.repeat(np.isin(np.arange(self.width), self.free), np.diff(z.indptr))] = 0
        z.eliminate_zeros()
        self.z, self.known, self.cross = z, known, (z.T @ known.T).T
        self.y = y - known @ y @ known
        self.c, self.yy = z.T @ self.y, float(self.y @ self.y)

    def _fitted(self, b: Array) -> Array:
        return np.asarray((self.z @ b.T).T - b @ self.cross.T @ self.known)

    def submatrix(self, columns: Array) -> Array:
        z, cross = self.z[:, columns], self.cross[:, columns]
        return np.asarray((z.T @ z).toarray() - cross.T @ cross)

    def times(self, b: Array) -> Array:
        return np.asarray((self.z.T @ self._fitted(b).T).T)

    def mean_squares(self, b: Array) -> Array:
        return row_squares(self.y - self._fitted(b))

    @property
    def spectrum(self) -> tuple[Array, Array]:
        if min(self.n, self.width) * self.width > _MOST_VECTOR_VALUES:
            raise InferregError("That needs dense eigenvectors, too many for this sparse X.")
        return self.eigenvalues, self.along_eigenvectors(np.eye(len(self.eigenvalues))).T

    def along_eigenvectors(self, weights: Array) -> Array:
        return np.asarray((self.decomposition.vectors @ weights.T).T)  # they may be unformed

    def _decompose(self) -> Spectrum:
        if min(self.n, self.width) > MOST_DECOMPOSED:
            raise InferregError(
                f"On a sparse X, ridge needs at most {MOST_DECOMPOSED:,} rows, or at most that "
                "many columns. Use the elastic net, with a small l1_ratio."
            )
        if self.width <= self.n:
            values, vectors = np.linalg.eigh(self.gram)
            kept = values > _NULL * values.max()
            return Spectrum(values[kept], vectors[:, kept], self.c @ vectors[:, kept])
        products = (self.z @ self.z.T).toarray()
        products -= products @ self.known.T @ self.known
        products -= self.known.T @ (self.known @ products)
        values, vectors = np.linalg.eigh(products)
        kept = values > _NULL * values.max()
        lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
        vectors -= self.known.T @ (self.known @ vectors)
        combined = partial(_combined, self.z, vectors, lengths)
        unformed = LinearOperator((self.width, len(lengths)), combined, None, combined, float)
        return Spectrum(values[kept], unformed, lengths * (self.y @ vectors))

    def lasso_path(self, penalties: Array, tolerance: float) -> Solved:
        out, violation = np.zeros((len(penalties), self.width)), np.zeros(len(penalties))
        solver, b = _CoordinateDescent(self, max(tolerance, _TIGHTEST)), np.zeros(self.width)
        for at, (l1, l2) in enumerate(penalties):
            guess = b.copy()
            if at > 1:  # the path is nearly straight, from one lambda to the next
                (before, last), active = penalties[at - 2 : at, 0], np.flatnonzero(b != 0)
                reach = min((last - l1) / (before - last), 1)
                ahead = b[active] + reach * (b - out[at - 2])[active]
                guess[active] = np.where(ahead * np.sign(b[active]) > 0, ahead, 0)
            b, worst = solver.solve(b, guess, l1, l2)
            out[at], violation[at] = b, l1 * worst
        return out, violation


@part
def _extrapolate(now: Array, before: Array, reach: float) -> None:
    for i in range(len(now)):
        now[i], before[i] = now[i] + reach * (now[i] - before[i]), now[i]


@part
def _move(values: Array, rows: Array, residuals: Array, step: float) -> None:
    for i in range(len(values)):
        residuals[rows[i]] -= step * values[i]


@kernel
def _descend(chosen: Arrays, l2: float, aim: float, sweeps: int, state: Array, last: Array) -> bool:
    """Whether it settled. `state` holds b, the residuals, and their products with `known`.

    On entry, the last two are those of a b of zero.
    """
    starts, ends, rows, values, cross, squares, limits = chosen
    (p, m), rows, values, state = cross.shape, borrowed(rows), borrowed(values), borrowed(state)
    b, residuals, known = state[:p], state[p : len(state) - m], state[len(state) - m :]
    for j in range(p):
        _move(values[starts[j] : ends[j]], rows[starts[j] : ends[j]], residuals, b[j])
        for i in range(m):
            known[i] -= b[j] * cross[j, i]
    for i in range(len(state)):
        last[i] = state[i]
    run = 0
    for sweep in range(sweeps):
        worst, onward = 0.0, 0.0
        for j in range(p):
            column, at = values[starts[j] : ends[j]], rows[starts[j] : ends[j]]
            score = squares[j] * b[j]
            for i in range(len(column)):
                score += column[i] * residuals[at[i]]
            for i in range(m):
                score -= cross[j, i] * known[i]
            excess = abs(score) - limits[j]
            size = excess / (squares[j] + l2) if excess > _TIED * limits[j] else 0.0
            new = size if score > 0.0 else -size
            move = new - b[j]
            if move != 0.0:
                _move(column, at, residuals, move)
                for i in range(m):
                    known[i] -= move * cross[j, i]
                onward += squares[j] * move * (new - last[j])
                worst = max(worst, abs(move) * (squares[j] + l2) / limits[j])
                b[j] = new
        if worst <= aim or sweep == sweeps - 1:
            break
        run = run + 1 if onward > 0.0 else 0
        _extrapolate(state, last, run / (run + 3.0))
    return worst <= aim


class _CoordinateDescent:
    """Solves one lambda after another on working sets, and checks each against every column."""

    def __init__(self, problem: SparseProblem, tolerance: float) -> None:
        self.problem, self.tolerance, self.has_stalled = problem, tolerance, False
        raw = np.asarray(problem.z.power(2).sum(axis=0))
        self.squares = raw - np.sum(problem.cross**2, axis=0)
        self.is_live = self.squares > _CONSTANT * raw
        self.gradient = problem.c
        # Unsigned rows spare the kernel a test for negative ones.
        z = problem.z
        self._by_column = z.indptr.astype(np.int64), z.indices.astype(np.uint32), z.data

    def _take_gradient(self, residuals: Array) -> None:
        known = self.problem.known
        self.gradient = self.problem.z.T @ (residuals - known @ residuals @ known)

    def _descended(self, chosen: Array, b: Array, l1: float, l2: float, aim: float) -> Array | None:
        """None if it stalls where the exact solver can take over."""
        problem, can_hand_over = self.problem, len(chosen) <= _MOST_EXACT
        starts, *entries = self._by_column
        cross = np.ascontiguousarray(problem.cross[:, chosen].T)
        state = np.concatenate([b, problem.y, np.zeros(len(problem.known))])
        limits = l1 * problem.strength[chosen]
        columns = starts[chosen], starts[chosen + 1], *entries, cross, self.squares[chosen], limits
        sweeps = _STALLED if can_hand_over else _MOST_SWEEPS
        self.has_stalled = not _descend(columns, l2, aim, sweeps, state, state.copy())
        if self.has_stalled and can_hand_over:
            return None
        self._take_gradient(state[len(chosen) : len(chosen) + problem.n])
        return state[: len(chosen)]

    def _exact(self, chosen: Array, b: Array, l1: float, l2: float) -> Array:
        problem, penalties = self.problem, np.array([[l1, l2]])
        gram, c, strength = problem.submatrix(chosen), problem.c[chosen], problem.strength[chosen]
        return ActiveSet(b).solve(gram, c, penalties, problem.n, strength=strength)[0][0]

    def solve(self, last: Array, guess: Array, l1: float, l2: float) -> tuple[Array, float]:
        """From the `last` lambda's solution and a `guess` at this one's; with the violation."""
        problem, aim, b, exact = self.problem, self.tolerance / 2, guess, last.copy()
        limits, stalls = l1 * problem.strength, 0
        working = self.is_live & ((last != 0) | (np.abs(self.gradient) > limits))
        for _ in range(_MOST_ROUNDS):
            chosen = np.flatnonzero(working)
            is_hopeless = self.has_stalled and len(chosen) <= _MOST_EXACT
            found = None if is_hopeless else self._descended(chosen, b[chosen], l1, l2, aim)
            if found is None:
                found = exact[chosen] = self._exact(chosen, exact[chosen], l1, l2)
                self._take_gradient(problem.y - problem.z[:, chosen] @ found)
            else:
                stalls += self.has_stalled
            b[chosen] = found
            off = np.abs(self.gradient) / limits - 1
            slope = (self.gradient[chosen] - l2 * found) / limits[chosen]
            off[chosen] = np.where(found, np.abs(slope - np.sign(found)), off[chosen])
            joining = self.is_live & ~working & (off > 0)
            is_final = (self.has_stalled and not joining.any()) or stalls > 2
            if off.max() <= self.tolerance or is_final:
                break
            aim /= 1 if joining.any() else 2
            working |= joining
        return b, max(float(off.max()), 0)
