"""The folds of a design with absorbed effects, which each training set must estimate for itself.

The design's own columns were cleared of effects that every row helped to estimate. Held-out rows
would then flatter the model, so each training set takes out what is left of its own, from sums by
fold and level. No further pass over the rows is needed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, levels_of
from inferreg.data.design.folds import Folds
from inferreg.moments.products import Moments, fold_of_rows, moments, residual_weights
from inferreg.notes import InferregError
from inferreg.solvers.fixed_effects import EffectSystem, add_by_level, less_effects, summed_effects
from inferreg.tuning.fold_data import Columns, FoldData, FoldSet, MomentFoldData, divide

_MOST_VALUES = 100_000_000
_ERROR = 1e-5  # of a column's spread: the moments are differences, so they have half the digits
ByFold = dict[int, Array]


def _held_out(groupings: Sequence[Grouping], folds: Folds, effects: ByFold, block: Block) -> Block:
    labels, levels = fold_of_rows(folds, block), levels_of(groupings, block)
    values = np.column_stack([block.x, block.y])
    for fold, estimated in effects.items():
        rows = np.flatnonzero(labels == fold)
        values[rows] = less_effects(values[rows], levels[rows], estimated)
    return replace(block, x=values[:, :-1], y=values[:, -1], taken=block.response - values[:, -1])


class AbsorbedFoldData(MomentFoldData):
    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        self._sizes = [grouping.size for grouping in design.absorbed]
        self._known: dict[tuple[int, ...], tuple[Moments, ByFold]] = {}
        if (values := folds.size * sum(self._sizes) * (design.width + 2)) > _MOST_VALUES:
            self.obstacle = (
                f"Estimating the effects again in each fold would take {values:,} sums (levels "
                f"times columns times folds), and the limit is {_MOST_VALUES:,}. Use fewer folds."
            )
        elif not self.counts.all():
            cause = "Once each group keeps a row in training, a fold has no row left."
            self.obstacle = f"{cause} Use fewer."

    @cached_property
    def _by_fold(self) -> tuple[Array, Array, Array, Array]:
        """Sums by fold and level; and the fold, levels and weight of each row."""
        if self.obstacle:
            raise InferregError(self.obstacle)
        size, k = sum(self._sizes), self.folds.size
        sums, rows = np.zeros((k * size, self.design.width + 2)), []
        groupings, pivot, folds = self.design.absorbed, self.design.pivot, self.folds

        def of_block(block: Block) -> tuple[Array, ...]:
            values = np.column_stack([np.ones(len(block)), block.x, block.y])
            values[:, 1:] -= pivot
            return fold_of_rows(folds, block), levels_of(groupings, block), block.weights, values

        for labels, levels, w, values in self.design.map(of_block):
            add_by_level(sums, levels + size * labels[:, None], values, w)
            rows += [(labels, levels, w)] if len(self._sizes) > 1 else []
        if not rows:  # with one grouping, a level's rows in a fold count as one
            labels, codes = np.divmod(np.arange(k * size), size)
            rows = [(labels, codes[:, None], sums[:, 0])]
        labels, levels, w = map(np.concatenate, zip(*rows, strict=True))
        return sums.reshape(k, size, -1), labels, levels, w

    def _effects(self, training: tuple[int, ...]) -> Array:
        """Of [1, x, y], where the first column is left as zeros."""
        sums, labels, levels, weights = self._by_fold
        rows = np.flatnonzero(np.isin(labels, training))
        right = sum(sums[fold] for fold in training) * (np.arange(sums.shape[2]) > 0)
        return EffectSystem(levels[rows], self._sizes, weights[rows]).solve(right)

    def _trained(self, training: tuple[int, ...]) -> tuple[Moments, ByFold]:
        """This set's moments, and the products of each other fold, less this set's effects."""
        if training in self._known:
            return self._known[training]
        (sums, labels, levels, weights), effects = self._by_fold, self._effects(training)
        plain, others = super().moments(training), {}
        left = plain.products - sums[list(training)].sum(axis=0).T @ effects
        left[0, 1:] = left[1:, 0] = 0
        lost = left.diagonal() <= _ERROR**2 * plain.products.diagonal()
        left[lost] = left[:, lost] = 0
        error = _ERROR * np.sqrt(plain.products.diagonal() / plain.weight)
        within = replace(plain, products=(left + left.T) / 2, error=error)
        for fold in set(self.everything) - set(training):
            rows = np.flatnonzero(labels == fold)
            taken, mixed = summed_effects(levels[rows], effects), sums[fold].T @ effects
            squares = (taken.T * weights[rows]) @ taken
            others[fold] = super().moments((fold,)).products - mixed - mixed.T + squares
        return self._known.setdefault(training, (within, others))

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        if len(chosen) == self.folds.size:
            found = moments(self.design, True) if precise else super().moments(chosen)
        else:
            found, _ = self._trained(tuple(chosen))
            found = replace(found, remainder=np.zeros_like(found.products)) if precise else found
        return found if columns is None else found.subset(columns)

    def held_out_errors(self, training: tuple[int, ...], fold: int, coefs: Array) -> Array:
        v = residual_weights(coefs, np.r_[0, self.design.pivot])
        _, others = self._trained(training)
        return np.maximum(np.einsum("ij,ij->i", v @ others[fold], v), 0)

    @cached_property
    def tested(self) -> Design:
        effects = {fold: self._effects(rest)[:, 1:] for rest, fold in self.folds.splits()}
        as_held_out = partial(_held_out, self.design.absorbed, self.folds, effects)
        return self.design.transformed(as_held_out)


def fold_data(design: Design, folds: Folds) -> FoldData:
    return AbsorbedFoldData(design, folds) if design.within else divide(design, folds)
