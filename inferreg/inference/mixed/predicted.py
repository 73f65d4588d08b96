"""The predicted effects of each level (BLUPs), and the variances of their errors.

Those variances allow for the coefficients being estimated (Henderson, 1975), so they are larger
than the conditional ones that lme4 gives.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, spans
from inferreg.data.design.group_effects import MOST_SHARED, GroupEffects, GroupTable
from inferreg.inference.mixed.estimation import Estimated
from inferreg.inference.mixed.layout import Layout
from inferreg.solvers.mixed import Posterior


def _blocks(loadings: sparse.csr_array, inverse: Array | sparse.csr_array, q: int) -> Array:
    """Of loadings @ inverse @ loadings.T, the block of each level."""
    levels = loadings.shape[0] // q
    blocks, width = np.empty((levels, q, q)), len(inverse) if isinstance(inverse, np.ndarray) else 1
    for span in spans(levels, width):
        rows = [loadings[i * levels + span.start : i * levels + span.stop] for i in range(q)]
        for i, through in enumerate(row @ inverse for row in rows):
            for j, other in enumerate(rows):
                blocks[span, i, j] = other.multiply(through).sum(axis=1)
    return blocks


def without_effects(layout: Layout, effects: Array, block: Block) -> Block:
    """The response less its groups' effects, whose least-squares fit is the mixed model's."""
    taken = layout.z(block) @ effects / np.sqrt(block.weights)
    return replace(block, y=block.y - taken, taken=taken)


@dataclass(frozen=True, eq=False)
class Predicted:
    fit: Estimated

    @cached_property
    def _posterior(self) -> Posterior:
        return self.fit.criterion.marginal.posterior(self.fit.layout.by_grouping(self.fit.factors))

    @cached_property
    def effects(self) -> Array:
        """Of the columns of `Layout.z`."""
        means = self._posterior.means
        return means[:, -1] * np.sqrt(self.fit.plain.fit.rss) - means[:, :-1] @ self.fit.shift

    def _by_level(self, values: Array) -> list[Array]:
        """From a row for each column of z to each grouping's levels, in the data's units."""
        layout = self.fit.layout
        parts = np.split(values, layout.starts[1:-1])
        each = zip(parts, layout.shapes, layout.by_grouping(layout.whitenings), strict=True)
        return [np.einsum("ij,jgk->gik", w, v.reshape(*shape, v.shape[1])) for v, shape, w in each]

    def _variances(self, are_apart: bool) -> list[Array]:
        """Given the coefficients. If `are_apart`, with each level's part of what they share."""
        layout, posterior = self.fit.layout, self._posterior
        own = [np.zeros((levels, q, q)) for q, levels in layout.shapes]
        own[0] += posterior.own.transpose(2, 0, 1)
        if are_apart and posterior.remainder and posterior.loadings is not None:
            inverse = posterior.remainder.inverse()
            for i, (q, _) in enumerate(layout.shapes):
                rows = posterior.loadings[layout.starts[i] : layout.starts[i + 1]]
                own[i] += _blocks(rows, inverse, q)
        return [
            w @ v @ w.T for v, w in zip(own, layout.by_grouping(layout.whitenings), strict=True)
        ]

    @cached_property
    def errors(self) -> list[Array]:
        """For each grouping, by level and effect."""
        root = self.fit.reduced.root[:-1, :-1]
        through = self._by_level(np.linalg.solve(root, self._posterior.means[:, :-1].T).T)
        variances = (
            np.einsum("gii->gi", own) + np.sum(part**2, axis=2)
            for own, part in zip(self._variances(True), through, strict=True)
        )
        return [np.sqrt(self.fit.variance * np.maximum(v, 0)) for v in variances]

    def _taken(self) -> Array:
        """What the effects would be if each of [1, x, y], less its shift, were the response."""
        plain, fit = self.fit.plain.fit, self.fit.regression.fit
        taken = np.zeros((len(self.effects), len(plain.shift)))
        means = self._posterior.means[:, :-1]
        taken[:, plain.kept] = np.linalg.solve(plain.basis[plain.kept].T, means.T).T
        taken[:, plain.aliased] = -taken[:, plain.kept] @ plain.relations[:, plain.kept].T
        taken[:, -1] = self.effects + taken[:, 1:-1] @ fit.coef[1:]
        return taken

    @cached_property
    def groups(self) -> GroupEffects:
        layout, posterior, fit = self.fit.layout, self._posterior, self.fit.regression.fit
        size, others = layout.starts[-1], layout.starts[-1] - layout.starts[1]
        shared, is_exact = np.zeros((size, 0)), bool(size * others <= MOST_SHARED)
        if posterior.remainder and posterior.loadings is not None and is_exact:
            inverse = posterior.remainder.solve(np.eye(others))
            shared = posterior.loadings @ np.linalg.cholesky(inverse)
        priors = layout.by_grouping([c / self.fit.variance for c in self.fit.covariances])
        parts = self._by_level(self._taken()), self._variances(not is_exact), self._by_level(shared)
        tables = []
        for term, *arrays in zip(layout.merged, *parts, priors, strict=True):
            coding = term.grouping.coding
            assert coding
            names = term.grouping.name, coding.inputs, coding.labels(), term.names, term.columns
            tables.append(GroupTable(*names, *arrays))
        centre = np.r_[fit.shift[1:-1], fit.shift[-1] + fit.shifted_coef[0]]
        noise_df = max(fit.df_resid - layout.starts[1], fit.df_resid / 10, 1)
        slopes = self.fit.plain.design.slopes
        return GroupEffects(tuple(tables), centre, slopes, is_exact, float(noise_df))
