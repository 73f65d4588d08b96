"""A mixed model's cross-products once its random effects are integrated out.

The effects of one level have covariance σ² F F', where F is that grouping's factor (Bates, Mächler,
Bolker and Walker, 2015). The grouping with most effects has a small matrix for each level, with the
level as the last axis so that steps vectorise. Once it is eliminated, the others have S = I + F'AF,
which crossed groupings fill, and nested ones leave in small separate blocks.

Each of those levels' rows is split once into what its effects could fit, and the rest. Only the
first part depends on F, and it is added to the rest, so a large variance cancels no digits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from inferreg.arrays import Array
from inferreg.compiled import kernel
from inferreg.notes import InferregError

MOST_CROSSED = 5_000
_MOST_IN_BLOCKS = 20_000_000  # values
_SMALL = 150  # effects, for which sparse matrices would only slow things
Shapes = Sequence[tuple[int, int]]  # effects for each level, and levels; the largest grouping first


@kernel
def _add_products(starts: Array, columns: Array, values: Array, out: Array) -> None:
    """out += M'M for a sparse M, which SciPy would first make sparse itself."""
    for row in range(len(starts) - 1):
        for a in range(starts[row], starts[row + 1]):
            target, value = out[columns[a]], values[a]
            for b in range(starts[row], starts[row + 1]):
                target[columns[b]] += value * values[b]


def _with_products(matrix: Array, rows: sparse.csr_array) -> Array:
    if rows.shape[0] * len(matrix) <= 100_000:
        dense = rows.toarray()
        return matrix + dense.T @ dense
    if rows.nnz <= 30_000:  # too few to repay loading numba
        return np.asarray(matrix + (rows.T @ rows).toarray())
    out = matrix.copy()
    _add_products(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data, out)
    return out


@dataclass(frozen=True)
class Factorised:
    factor: sparse.csr_array  # F, for all levels
    solve: Callable[[Array], Array]
    log_volume: float
    blocks: Array | None  # each effect's, if S is sparse

    def inverse(self) -> Array | sparse.csr_array:
        size = self.factor.shape[0]
        if self.blocks is None:
            return self.solve(np.eye(size))
        # Blocks do not touch, so one solve gives a column of each.
        place = pd.Series(self.blocks).groupby(self.blocks).cumcount().to_numpy()
        members = sparse.csr_array((np.ones(size), (np.arange(size), self.blocks)))
        rows, columns = (members @ members.T).nonzero()
        solved = np.empty(len(rows))
        for first in range(0, place.max() + 1, 16):
            part = self.solve(1.0 * (place[:, None] == first + np.arange(16)))
            here = place[columns] // 16 == first // 16
            solved[here] = part[rows[here], place[columns[here]] - first]
        return sparse.csr_array((solved, (rows, columns)), (size, size))


class Remainder:
    def __init__(self, zz: sparse.csr_array, fitted: sparse.csr_array, shapes: Shapes) -> None:
        """`fitted` is the part of their columns that the largest grouping could fit."""
        self._levels, size = [levels for _, levels in shapes], zz.shape[0]
        pattern = self._factor([np.ones((q, q)) for q, _ in shapes])
        links = sparse.block_array([[abs(zz) + pattern, abs(fitted).T], [abs(fitted), None]])
        blocks = connected_components(links, directed=False)[1][:size]
        sizes = np.bincount(blocks).astype(float)
        in_blocks = size > _SMALL and sizes @ sizes <= min(0.05 * size**2, _MOST_IN_BLOCKS)
        self._blocks = blocks if in_blocks else None
        if not in_blocks and size > MOST_CROSSED:
            raise InferregError(
                f"Beyond its largest grouping the model has {size:,} random effects, and where "
                f"groupings are crossed the limit is {MOST_CROSSED:,}. Drop one, or absorb them "
                "all as fixed effects: y ~ x | a + b."
            )
        pairs = float(np.sum(np.diff(fitted.indptr) ** 2.0))
        self.work = 30 * pairs + (1000 * size + sizes @ sizes**2 if in_blocks else size**3 / 3)
        if in_blocks:
            self._within = zz - fitted.T @ fitted
        else:
            self._within = zz.toarray() - _with_products(np.zeros((size, size)), fitted)

    def _factor(self, factors: Sequence[Array]) -> sparse.csr_array:
        if all(len(factor) == 1 for factor in factors):
            values = np.repeat([factor[0, 0] for factor in factors], self._levels)
            return block_matrix(values[None, None])
        pairs = zip(factors, self._levels, strict=True)
        parts = [block_matrix(np.repeat(factor[:, :, None], n, axis=2)) for factor, n in pairs]
        return sparse.block_diag(parts, format="csr")

    def factorised(self, shrunk: sparse.csr_array, factors: Sequence[Array]) -> Factorised:
        factor = self._factor(factors)
        if self._blocks is not None:
            matrix = factor.T @ (self._within + shrunk.T @ shrunk) @ factor
            matrix = (matrix + sparse.eye_array(factor.shape[0])).tocsc()
            lu = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            log_volume = float(np.log(np.abs(lu.U.diagonal())).sum())
            return Factorised(factor, lu.solve, log_volume, self._blocks)
        matrix = _with_products(self._within, shrunk)
        if factor.nnz == len(matrix):
            matrix *= factor.data
            matrix *= factor.data[:, None]
        else:
            matrix = factor.T @ (factor.T @ matrix).T
        matrix[np.diag_indices_from(matrix)] += 1
        root = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        solve = partial(linalg.cho_solve, root, check_finite=False)
        return Factorised(factor, solve, 2 * float(np.log(root[0].diagonal()).sum()), None)


def lower_factors(matrices: Array, is_definite: bool = False) -> Array:
    """Cholesky's. A column that repeats those before it, as in a level of one row, is zero."""
    root = np.zeros_like(matrices)
    for j in range(len(matrices)):
        column = matrices[j:, j]
        if j:
            column = column - np.einsum("ikg,kg->ig", root[j:, :j], root[j, :j])
        if is_definite:  # the identity plus a square, so only rounding could take it below one
            root[j:, j] = column / np.sqrt(np.maximum(column[0], 1))
            root[j, j] = np.maximum(root[j, j], 1)
        else:
            is_new = column[0] > 1e-12 * matrices[j, j]
            root[j:, j] = column / np.sqrt(np.where(is_new, column[0], np.inf))
    return root


def forward(root: Array, values: Array) -> Array:
    """The solution of root @ x = values, for each level; zero along a column that is zero."""
    solved = np.empty((*values.shape[:2], root.shape[2]))
    for j in range(len(root)):
        left = values[j]
        for k in range(j):
            left = left - root[j, k] * solved[k]
        np.divide(left, np.where(root[j, j] > 0, root[j, j], np.inf), out=solved[j])
    return solved


def block_matrix(matrices: Array) -> sparse.csr_array:
    """All levels at once, with the first row of each, then the second of each, and so on."""
    q, _, levels = matrices.shape
    columns = np.tile((np.arange(levels)[:, None] + levels * np.arange(q)).ravel(), q)
    values, starts = matrices.transpose(0, 2, 1).ravel(), q * np.arange(q * levels + 1)
    return sparse.csr_array((values, columns, starts), (q * levels, q * levels))


@dataclass(frozen=True)
class Posterior:
    """Of the effects, with rows as in z. Their covariance is `variances`, plus H S⁻¹ H'."""

    means: Array  # if each column of m were the response
    variances: Array  # of the first grouping: effect by effect by level
    loadings: sparse.csr_array | None  # H
    remainder: Factorised | None  # S


class Marginal:
    """From the products of z (a grouping's first effect for every level, then its second) and m."""

    def __init__(self, shapes: Shapes, zz: sparse.csr_array, zm: Array, mm: Array) -> None:
        q, levels = shapes[0]
        size, blocks = q * levels, np.empty((q, q, levels))
        first = zz[:size, :size]
        for i, j in zip(*np.tril_indices(q), strict=True):
            blocks[i, j] = blocks[j, i] = first.diagonal((j - i) * levels)[j * levels :][:levels]
        self._root = lower_factors(blocks)
        self._m = forward(self._root, zm[:size].reshape(q, levels, -1).transpose(0, 2, 1))
        self.within = mm - self._products(self._m)
        self._remainder: Remainder | None = None
        if shapes[1:]:
            self._z = self._inverse(self._root) @ zz[:size, size:]
            self._zm = zm[size:] - self._z.T @ self._by_row(self._m)
            self._remainder = Remainder(zz[size:, size:], self._z, shapes[1:])

    @property
    def work(self) -> float:
        """About the operations in one call of `reduced`."""
        first = self._m.size * (len(self._m) + self._m.shape[1]) * 10
        return first + (self._remainder.work if self._remainder else 0)

    @staticmethod
    def _products(m: Array) -> Array:
        return np.asarray(sum(part @ part.T for part in m))

    @staticmethod
    def _by_row(m: Array) -> Array:
        return m.transpose(0, 2, 1).reshape(-1, m.shape[1])

    @staticmethod
    def _inverse(root: Array) -> sparse.csr_array:
        return block_matrix(forward(root, np.eye(len(root))[:, :, None]))

    def _first(self, factor: Array) -> tuple[Array, Array, Array]:
        """Eliminates the first grouping: T, the root of I + TT', and its part of m, shrunk."""
        scaled = np.einsum("kig,kj->ijg", self._root, factor)  # T: the levels' roots times F
        spread = np.einsum("ikg,jkg->ijg", scaled, scaled) + np.eye(len(factor))[:, :, None]
        root = lower_factors(spread, is_definite=True)
        return scaled, root, forward(root, self._m)

    def _rest(
        self, root: Array, m: Array, factors: Sequence[Array]
    ) -> tuple[sparse.csr_array, Factorised, Array]:
        """The other groupings' columns, shrunk as `m` was; and both sides of their equations."""
        assert self._remainder
        z = self._inverse(root) @ self._z
        factorised = self._remainder.factorised(z, factors[1:])
        return z, factorised, factorised.factor.T @ (self._zm + z.T @ self._by_row(m))

    def reduced(self, factors: Sequence[Array]) -> tuple[Array, float]:
        """m'V⁻¹m and log|V|, where σ²V is the covariance of the whitened rows."""
        _, root, m = self._first(factors[0])
        products = self.within + self._products(m)
        log_volume = 2 * float(np.log(np.diagonal(root)).sum())
        if not self._remainder:
            return products, log_volume
        _, factorised, right = self._rest(root, m, factors)
        return products - right.T @ factorised.solve(right), log_volume + factorised.log_volume

    def posterior(self, factors: Sequence[Array]) -> Posterior:
        first, (scaled, root, m) = factors[0], self._first(factors[0])
        gain = forward(root, np.einsum("ikg,jk->ijg", scaled, first))
        variances = (first @ first.T)[:, :, None] - np.einsum("kig,kjg->ijg", gain, gain)
        back = block_matrix(gain).T
        means = back @ self._by_row(m)
        if not self._remainder:
            return Posterior(means, variances, None, None)
        z, factorised, right = self._rest(root, m, factors)
        loadings = sparse.vstack([-back @ z @ factorised.factor, factorised.factor]).tocsr()
        means = np.pad(means, ((0, len(right)), (0, 0))) + loadings @ factorised.solve(right)
        return Posterior(means, variances, loadings, factorised)


@dataclass(frozen=True)
class Unmixed:
    """A `Marginal` without random effects."""

    within: Array
    work = 0.0

    def reduced(self, factors: Sequence[Array]) -> tuple[Array, float]:
        return self.within, 0.0

    def posterior(self, factors: Sequence[Array]) -> Posterior:
        return Posterior(self.within[:0], self.within[:0], None, None)
