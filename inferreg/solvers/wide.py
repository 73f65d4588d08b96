"""A penalised problem on wide data, which is solved from the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.problem import Problem, Scaling, Solved, Spectrum, spectrum_of_rows, whitener

_MOST_GRAM = 800  # columns, beyond which the lasso takes a working set
_RUN = 12  # lambdas whose optimality is checked by one matrix product
_FEWEST_SPARE, _MOST_SPARE = 120, 500  # columns beyond the active ones, which add as many again
_BREACH = 1e-9  # of lambda
_GROWTH = 60  # columns, beyond those that failed the check


@dataclass(frozen=True)
class WideTable:
    """[x, y] - shift, transposed, which all folds share."""

    values: Array
    shift: Array

    @cached_property
    def in_float32(self) -> tuple[Array, Array]:
        """The columns of x at unit length, and their lengths. This type and order multiply best."""
        x = self.values[:-1]
        lengths, unit = np.sqrt(row_squares(x)), np.empty(x.shape, np.float32, order="F")
        np.divide(x, np.where(lengths > 0, lengths, 1)[:, None], out=unit, casting="same_kind")
        return unit, lengths


class RowProblem(Problem):
    def __init__(self, table: WideTable, weights: Array, scaling: Scaling) -> None:
        """`weights` is zero outside the training rows."""
        share, values = weights / weights.sum(), table.values
        mean, square = values @ share, np.einsum("ij,ij,j->i", values, values, share)
        self.rows = np.flatnonzero(share)
        super().__init__(len(self.rows), scaling, table.shift, mean, square)
        self._table, self._root = table, np.sqrt(share[self.rows])
        self._mean = mean * scaling.intercept
        self._free_rows = np.zeros((0, self.n))
        if len(self.free):
            free = self.columns(self.free)
            self.free_basis = whitener(free @ free.T)
            basis = self.free_basis.T @ free
            self.free_x, self.free_y = self.correlate(basis), basis @ self.columns([-1])[0]
            self._free_rows, self._factors[self.free] = basis, 0
        self.y = self.columns([-1])[0]
        self.c, self.yy = self.correlate(self.y[None])[0], float(self.y @ self.y)

    def columns(self, which: Array | list[int]) -> Array:
        """Some columns, as rows, such that their plain products are entries of G."""
        z = self._table.values[which].take(self.rows, axis=1)
        z -= self._mean[which, None]
        z *= self._factors[which, None]
        z *= self._root
        return z - (z @ self._free_rows.T) @ self._free_rows if len(self._free_rows) else z

    def correlate(self, residuals: Array) -> Array:
        """Every column's product with each row of `residuals`, which lie in the columns' span."""
        # Such residuals are already centred, so the shared table needs no centring here.
        return (self._padded(residuals) @ self._table.values[:-1].T) * self._factors[:-1]

    def score_bounds(self, residuals: Array) -> Array:
        """For each column, a close bound on the greatest size of those, over its strength."""
        (unit, lengths), padded = self._table.in_float32, self._padded(residuals)
        size = np.sqrt(row_squares(padded).max()) or 1
        products = (padded / size).astype(np.float32) @ unit.T
        rounding = (unit.shape[1] + 2) * np.finfo(np.float32).eps  # twice the most that it can be
        greatest = np.abs(products, out=products).max(axis=0) + rounding
        return np.asarray(greatest * (size * lengths * self._factors[:-1] / self.strength))

    def _padded(self, residuals: Array) -> Array:
        padded = np.zeros((len(residuals), self._table.values.shape[1]))
        padded[:, self.rows] = residuals * self._root
        return padded

    def submatrix(self, columns: Array) -> Array:
        z = self.columns(columns)
        return z @ z.T

    def _fitted(self, b: Array) -> Array:
        used = np.flatnonzero(b.any(axis=0))
        return b[:, used] @ self.columns(used)

    def times(self, b: Array) -> Array:
        return self.correlate(self._fitted(b))

    def mean_squares(self, b: Array) -> Array:
        return row_squares(self.y - self._fitted(b))

    def _decompose(self) -> Spectrum:
        return spectrum_of_rows(self.columns(np.arange(self.width)), self.y, self.n - self.free_df)

    def lasso_path(self, penalties: Array, tolerance: float) -> Solved:
        if self.width <= _MOST_GRAM:
            return super().lasso_path(penalties, tolerance)
        return working_set_path(self, self.y, penalties)


class _WorkingSet:
    """Some columns and their products. One that stays keeps its place."""

    def __init__(self, problem: RowProblem) -> None:
        self.problem, self.columns = problem, np.zeros(0, dtype=np.int64)
        self.z, self.gram = np.zeros((0, problem.n)), np.zeros((0, 0))

    def choose(self, scores: Array, size: int) -> None:
        """The best `size` columns, which are no fewer than it has."""
        is_wanted, more = np.zeros(len(scores), dtype=bool), size - len(self.columns)
        is_wanted[np.argpartition(scores, -size)[len(scores) - size :]] = True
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


def working_set_path(problem: RowProblem, y: Array, penalties: Array, barred: int = -1) -> Solved:
    """The lasso on the likeliest columns, which is then checked on all the others."""
    out, violation = np.zeros((len(penalties), problem.width)), np.zeros(len(penalties))
    state, pending, working = ActiveSet(), np.arange(len(penalties)), _WorkingSet(problem)
    never = [barred] if barred >= 0 else []
    scores, breaking = problem.score_bounds(y[None]), 0
    # Columns that break the optimality conditions join the set, and those lambdas are redone.
    while len(pending):
        run, active, size = pending[:_RUN], state.columns, len(working.columns)
        if breaking:  # the set then only grows, so the loop ends
            scores[working.columns], size = np.inf, size + min(breaking + _GROWTH, _MOST_SPARE)
        else:
            scores[working.columns[active]] = np.inf
            size = max(size, len(active) + min(_FEWEST_SPARE + len(active), _MOST_SPARE))
        scores[never] = -1
        working.choose(scores, min(size, problem.width - len(never)))
        c, strength = working.z @ y, problem.strength[working.columns]
        b, violation[run] = state.solve(working.gram, c, penalties[run], problem.n, -1, strength)
        residuals = (y - b @ working.z) / penalties[run, :1]
        scores = problem.score_bounds(residuals)
        is_doubtful = scores > 1
        is_doubtful[working.columns] = is_doubtful[never] = False
        doubtful = np.flatnonzero(is_doubtful)
        exact = np.abs(problem.columns(doubtful) @ residuals.T) / problem.strength[doubtful, None]
        scores[doubtful], excess = exact.max(axis=1), exact.max(axis=0, initial=1) - 1
        failed, breaking = excess > _BREACH, int(np.count_nonzero(scores[doubtful] - 1 > _BREACH))
        out[np.ix_(run[~failed], working.columns)] = b[~failed]
        violation[run] = np.maximum(violation[run], excess * penalties[run, 0])
        pending = np.concatenate([run[failed], pending[_RUN:]])
    return out, violation
