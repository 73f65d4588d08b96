"""A mixed model's cross-products once its random effects are integrated out.

The effects of one level have covariance σ² F F', where F is that grouping's factor (Bates, Mächler,
Bolker and Walker, 2015). The grouping with most effects is block diagonal, and is eliminated a
level at a time; what is left of the others is factorised whole.

Each of those levels' rows is split once into what its effects could fit, and the rest. Only the
first part depends on F, and it is added to the rest, so a large variance cancels no digits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.solvers.random_effects import (
    Factorised,
    Remainder,
    block_matrix,
    forward,
    lower_factors,
)

Shape = tuple[int, int]  # a grouping's effects for each level, and its levels


@dataclass(frozen=True)
class Sums:
    """Of z, which has each grouping's first effect for every level, then its second; and of m."""

    shapes: Sequence[Shape]  # the largest first
    zz: sparse.csr_array
    zm: Array
    mm: Array


@dataclass(frozen=True)
class Posterior:
    """Of the effects, with rows as in z. Their covariance is `variances`, plus H S⁻¹ H'."""

    means: Array  # if each column of m were the response
    variances: Array  # of the first grouping: effect by effect by level
    loadings: sparse.csr_array | None  # H
    remainder: Factorised | None  # S


@dataclass(frozen=True)
class _Stage:
    """With the first grouping eliminated."""

    scaled: Array  # the levels' roots, times F
    root: Array
    m: Array  # the part of m that its effects could fit, shrunk
    z: sparse.csr_array | None  # likewise, of the other groupings' columns


class Marginal:
    def __init__(self, sums: Sums) -> None:
        self.shapes = sums.shapes
        q, levels = self.shapes[0]
        size, blocks = q * levels, np.empty((q, q, levels))
        first = sums.zz[:size, :size]
        for i, j in zip(*np.tril_indices(q), strict=True):
            blocks[i, j] = blocks[j, i] = first.diagonal((j - i) * levels)[j * levels :][:levels]
        self._root = lower_factors(blocks)
        self._m = forward(self._root, sums.zm[:size].reshape(q, levels, -1).transpose(0, 2, 1))
        self.within = sums.mm - self._products(self._m)
        self._remainder: Remainder | None = None
        if self.shapes[1:]:
            self._z = self._inverse(self._root) @ sums.zz[:size, size:]
            self._zm = sums.zm[size:] - self._z.T @ self._by_row(self._m)
            self._remainder = Remainder(sums.zz[size:, size:], self._z, self.shapes[1:])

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

    def _stage(self, factor: Array) -> _Stage:
        scaled = np.einsum("kig,kj->ijg", self._root, factor)
        spread = np.einsum("ikg,jkg->ijg", scaled, scaled) + np.eye(len(factor))[:, :, None]
        root = lower_factors(spread, is_definite=True)
        z = self._inverse(root) @ self._z if self._remainder else None
        return _Stage(scaled, root, forward(root, self._m), z)

    def _rest(self, stage: _Stage, factors: Sequence[Array]) -> tuple[Factorised, Array]:
        assert self._remainder and stage.z is not None
        factorised = self._remainder.factorised(stage.z, factors[1:])
        return factorised, factorised.factor.T @ (self._zm + stage.z.T @ self._by_row(stage.m))

    def reduced(self, factors: Sequence[Array]) -> tuple[Array, float]:
        """m'V⁻¹m and log|V|, where σ²V is the covariance of the whitened rows."""
        stage = self._stage(factors[0])
        products = self.within + self._products(stage.m)
        log_volume = 2 * float(np.log(np.diagonal(stage.root)).sum())
        if not self._remainder:
            return products, log_volume
        factorised, right = self._rest(stage, factors)
        return products - right.T @ factorised.solve(right), log_volume + factorised.log_volume

    def posterior(self, factors: Sequence[Array]) -> Posterior:
        first, stage = factors[0], self._stage(factors[0])
        gain = forward(stage.root, np.einsum("ikg,jk->ijg", stage.scaled, first))
        variances = (first @ first.T)[:, :, None] - np.einsum("kig,kjg->ijg", gain, gain)
        back = block_matrix(gain).T
        means = back @ self._by_row(stage.m)
        if not self._remainder:
            return Posterior(means, variances, None, None)
        factorised, right = self._rest(stage, factors)
        loadings = sparse.vstack([-back @ stage.z @ factorised.factor, factorised.factor]).tocsr()
        means = np.pad(means, ((0, len(right)), (0, 0))) + loadings @ factorised.solve(right)
        return Posterior(means, variances, loadings, factorised)
