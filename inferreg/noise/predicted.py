"""Each level's predicted effects (BLUPs), their errors' variances, and the rows without them.

Those variances allow for the coefficients being estimated (Henderson, 1975), so they are larger
than the conditional ones that lme4 gives.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse, special

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, spans
from inferreg.data.design.group_effects import MOST_SHARED, GroupEffects, GroupTable
from inferreg.noise.likelihood import Solution
from inferreg.noise.random_terms import RandomTerms
from inferreg.solvers.least_squares import LeastSquares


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


def _of_columns(plain: LeastSquares, means: Array) -> Array:
    """What the effects would be if each of [1, x, y], less its shift, were the response.

    `means` are those for the orthonormal columns of `plain`, and its residual at unit length.
    """
    taken = np.zeros((len(means), len(plain.shift)))
    taken[:, plain.kept] = np.linalg.solve(plain.basis[plain.kept].T, means[:, :-1].T).T
    taken[:, plain.aliased] = -taken[:, plain.kept] @ plain.relations[:, plain.kept].T
    taken[:, -1] = means[:, -1] * np.sqrt(plain.rss) + taken[:, :-1] @ plain.shifted_coef
    return taken


def without_effects(random: RandomTerms, effects: Array, block: Block) -> Block:
    """The response less its groups' effects, whose least-squares fit is the mixed model's."""
    taken = random.z(block) @ effects / np.sqrt(block.weights)
    return replace(block, y=block.y - taken, taken=taken)


class Predicted:
    def __init__(self, fit: Solution) -> None:
        self.fit, self._posterior = fit, fit.marginal.posterior(fit.random.by_grouping(fit.factors))
        means = self._posterior.means  # a row for each column of `RandomTerms.z`
        self.effects = means[:, -1] * np.sqrt(fit.plain.fit.rss) - means[:, :-1] @ fit.shift

    def _by_level(self, values: Array) -> list[Array]:
        """From a row for each column of z to each grouping's levels, in the data's units."""
        random = self.fit.random
        parts = np.split(values, random.starts[1:-1])
        each = zip(parts, random.shapes, random.by_grouping(random.whitenings), strict=True)
        return [np.einsum("ij,jgk->gik", w, v.reshape(*shape, v.shape[1])) for v, shape, w in each]

    def _variances(self, are_apart: bool) -> list[Array]:
        """Given the coefficients. If `are_apart`, with each level's part of what they share."""
        random, posterior = self.fit.random, self._posterior
        blocks = [np.zeros((levels, q, q)) for q, levels in random.shapes]
        blocks[0] += posterior.variances.transpose(2, 0, 1)
        if are_apart and posterior.remainder and posterior.loadings is not None:
            inverse = posterior.remainder.inverse()
            for i, (q, _) in enumerate(random.shapes):
                rows = posterior.loadings[random.starts[i] : random.starts[i + 1]]
                blocks[i] += _blocks(rows, inverse, q)
        whitenings = random.by_grouping(random.whitenings)
        return [w @ v @ w.T for v, w in zip(blocks, whitenings, strict=True)]

    @cached_property
    def errors(self) -> list[Array]:
        """For each grouping, by level and effect."""
        root = self.fit.reduced.root[:-1, :-1]
        through = self._by_level(np.linalg.solve(root, self._posterior.means[:, :-1].T).T)
        pairs = zip(self._variances(True), through, strict=True)
        variances = (np.einsum("gii->gi", given) + np.sum(part**2, axis=2) for given, part in pairs)
        return [np.sqrt(self.fit.variance * np.maximum(v, 0)) for v in variances]

    @cached_property
    def groups(self) -> GroupEffects:
        random, posterior, fit = self.fit.random, self._posterior, self.fit.general
        size, others = random.starts[-1], random.starts[-1] - random.starts[1]
        shared, is_exact = np.zeros((size, 0)), bool(size * others <= MOST_SHARED)
        if posterior.remainder and posterior.loadings is not None and is_exact:
            inverse = posterior.remainder.solve(np.eye(others))
            shared = posterior.loadings @ np.linalg.cholesky(inverse)
        priors = random.by_grouping([c / self.fit.variance for c in self.fit.covariances])
        taken = _of_columns(self.fit.plain.fit, posterior.means)
        taken[:, -1] -= taken[:, 0] * fit.shifted_coef[0]  # from `centre`, and not the shift
        parts = self._by_level(taken), self._variances(not is_exact), self._by_level(shared)
        tables = []
        for term, *arrays in zip(random.merged, *parts, priors, strict=True):
            coding = term.grouping.coding
            assert coding
            names = term.grouping.name, coding.inputs, coding.labels(), term.names, term.columns
            tables.append(GroupTable(*names, *arrays))
        centre = np.r_[fit.shift[1:-1], fit.shift[-1] + fit.shifted_coef[0]]
        noise_df = max(fit.df_resid - random.starts[1], fit.df_resid / 10, 1)
        slopes = self.fit.plain.design.slopes
        return GroupEffects(tuple(tables), centre, slopes, is_exact, float(noise_df))


def _whitened_block(
    random: RandomTerms, shift: Array, effects: Array, matrix: sparse.csr_array | None, block: Block
) -> Block:
    values = np.column_stack([np.ones(len(block)), block.x - shift[1:-1], block.y - shift[-1]])
    values = values * np.sqrt(block.weights)[:, None] - random.z(block) @ effects
    values = values if matrix is None else matrix @ values
    x, y = values[:, 1:-1] + shift[1:-1], values[:, -1] + shift[-1]
    return replace(block, x=x, y=y, w=None, constant=values[:, 0])


def whitened(fit: Solution) -> Design:
    """The rows times the inverse root of their fitted covariance V, so with independent noise.

    That root is a weighted mean of the inverses of V at smaller variances (Hale, Higham and
    Trefethen, 2008, method 3), and each of those takes out a set of predicted effects.
    """
    factors, marginal = fit.random.by_grouping(fit.factors), fit.marginal
    largest = 1 + fit.random.rows * sum(np.sum(factor**2) for factor in factors)  # eigenvalue
    nodes, m = math.ceil(2 * math.log(16 * largest)), 1 - 1 / min(largest, 1e14)
    _, cn, dn, _ = special.ellipj((np.arange(nodes) + 0.5) * special.ellipk(m) / nodes, m)
    each = (marginal.posterior([factor * size for factor in factors]).means for size in cn)
    means = sum(weight * part for weight, part in zip(dn / dn.sum(), each, strict=True))
    effects = _of_columns(fit.plain.fit, np.asarray(means))
    change = partial(_whitened_block, fit.random, fit.plain.fit.shift, effects)
    design = fit.plain.design
    if fit.residuals:  # their whitening reaches across blocks
        design = design.with_rows(change(fit.residuals.whitening(fit.rest)[0], design.gather()))
    else:
        design = design.transformed(partial(change, None))
    return replace(design, weights=None, nested_terms={})
