"""A penalised problem on sparse columns, which are centred and cleared only within products."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from inferreg.arrays import Array, row_squares
from inferreg.errors import InferregError
from inferreg.solvers.problem import Problem, Scaling, whitener
from inferreg.solvers.spectrum import Spectrum

MOST_DECOMPOSED = 5_000  # the rows or the columns, whichever are fewer
_MOST_VECTOR_VALUES = 25_000_000
_NULL = 1e-11  # of the largest eigenvalue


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

    @cached_property
    def gram(self) -> Array:  # type: ignore[override]
        return self.submatrix(np.arange(self.width))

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
        return np.asarray((self._decomposed.vectors @ weights.T).T)  # they may be unformed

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

        def combined(weights: Array) -> Array:
            return np.asarray(self.z.T @ (vectors @ (weights.T / lengths).T))

        unformed = LinearOperator((self.width, len(lengths)), combined, None, combined, float)
        return Spectrum(values[kept], unformed, lengths * (self.y @ vectors))
