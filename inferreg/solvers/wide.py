"""A penalised problem on wide data, which is solved from the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.solvers.problem import Problem, Scaling, whitener
from inferreg.solvers.spectrum import Spectrum, of_rows


@dataclass(frozen=True)
class Table:
    """[x, y] - shift, transposed, which all folds share."""

    values: Array
    shift: Array

    @cached_property
    def rough(self) -> tuple[Array, Array]:
        """The columns of x at unit length in float32, whose products are twice as quick.

        With their lengths.
        """
        x = self.values[:-1]
        lengths, unit = np.sqrt(row_squares(x)), np.empty(x.shape, dtype=np.float32)
        np.divide(x, np.where(lengths > 0, lengths, 1)[:, None], out=unit, casting="same_kind")
        return unit, lengths


class RowProblem(Problem):
    def __init__(self, table: Table, weights: Array, scaling: Scaling) -> None:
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
        """Every column's product with each row of `residuals`, which lie in the columns' span.

        Such residuals are already centred, so the shared table needs no centring here.
        """
        return (self._padded(residuals) @ self._table.values[:-1].T) * self._factors[:-1]

    def pulls_at_most(self, residuals: Array) -> Array:
        """For each column, a close bound on the greatest size of those, over its strength."""
        (unit, lengths), padded = self._table.rough, self._padded(residuals)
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

    @cached_property
    def gram(self) -> Array:  # type: ignore[override]
        return self.submatrix(np.arange(self.width))

    def _fitted(self, b: Array) -> Array:
        used = np.flatnonzero(b.any(axis=0))
        return b[:, used] @ self.columns(used)

    def times(self, b: Array) -> Array:
        return self.correlate(self._fitted(b))

    def mean_squares(self, b: Array) -> Array:
        return row_squares(self.y - self._fitted(b))

    def _decompose(self) -> Spectrum:
        return of_rows(self.columns(np.arange(self.width)), self.y, self.n - self.free_df)
