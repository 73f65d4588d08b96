"""Pieces of a design with absorbed effects, which each training set must estimate for itself.

The design's own columns were cleared of effects that every row helped to estimate. Held-out rows
would then flatter the model, so each training set takes out what is left of its own, from sums by
piece and level. No further pass over the rows is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.folds import Folds
from inferreg.data.design.within import levels_of
from inferreg.errors import InferregError
from inferreg.moments.products import Moments, moments, pieces_of
from inferreg.solvers.effects import EffectSystem
from inferreg.solvers.levels import add_by_level, less_effects, summed_effects
from inferreg.tuning.pieces import MomentPieces, Pieces, divide

_MOST_VALUES = 100_000_000
_ERROR = 1e-5  # of a column's spread: the moments are differences, so they have half the digits


@dataclass(frozen=True)
class _Trained:
    own: Moments
    others: dict[int, Array]  # the products of each other piece, less this set's effects


def _rows(
    groupings: Sequence[Grouping], pivot: Array, folds: Folds, block: Block
) -> tuple[Array, ...]:
    values = np.column_stack([np.ones(len(block)), block.x, block.y])
    values[:, 1:] -= pivot
    return pieces_of(folds, block), levels_of(groupings, block), block.weights, values


def _as_held_out(
    groupings: Sequence[Grouping], folds: Folds, effects: dict[int, Array], block: Block
) -> Block:
    pieces, levels = pieces_of(folds, block), levels_of(groupings, block)
    values = np.column_stack([block.x, block.y])
    for piece, own in effects.items():
        rows = np.flatnonzero(pieces == piece)
        values[rows] = less_effects(values[rows], levels[rows], own)
    return replace(block, x=values[:, :-1], y=values[:, -1], taken=block.response - values[:, -1])


class AbsorbedPieces(MomentPieces):
    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        self._sizes = [grouping.size for grouping in design.absorbed]
        self._known: dict[tuple[int, ...], _Trained] = {}

    @property
    def obstacle(self) -> str:
        values = self.folds.size * sum(self._sizes) * (self.design.width + 2)
        if values > _MOST_VALUES:
            return (
                f"Estimating the effects again in each fold would take {values:,} sums (levels "
                f"times columns times folds), and the limit is {_MOST_VALUES:,}. Use fewer folds."
            )
        if not self.counts.all():
            return "Once each group keeps a row in training, a fold has no row left. Use fewer."
        return ""

    @cached_property
    def _by_piece(self) -> tuple[Array, Array, Array, Array]:
        """Sums by piece and level; and the piece, levels and weight of each row."""
        if self.obstacle:
            raise InferregError(self.obstacle)
        size, k = sum(self._sizes), self.folds.size
        sums, rows = np.zeros((k * size, self.design.width + 2)), []
        task = partial(_rows, self.design.absorbed, self.design.pivot, self.folds)
        for pieces, levels, w, values in self.design.map(task):
            add_by_level(sums, levels + size * pieces[:, None], values, w)
            rows += [(pieces, levels, w)] if len(self._sizes) > 1 else []
        if not rows:  # with one grouping, a level's rows in a piece count as one
            pieces, codes = np.divmod(np.arange(k * size), size)
            rows = [(pieces, codes[:, None], sums[:, 0])]
        pieces, levels, w = map(np.concatenate, zip(*rows, strict=True))
        return sums.reshape(k, size, -1), pieces, levels, w

    def _effects(self, training: tuple[int, ...]) -> Array:
        """Of [1, x, y], where the first column is left as zeros."""
        sums, pieces, levels, weights = self._by_piece
        rows = np.flatnonzero(np.isin(pieces, training))
        right = sum(sums[piece] for piece in training) * (np.arange(sums.shape[2]) > 0)
        return EffectSystem(levels[rows], self._sizes, weights[rows]).solve(right)

    def _trained(self, training: tuple[int, ...]) -> _Trained:
        if training in self._known:
            return self._known[training]
        (sums, pieces, levels, weights), effects = self._by_piece, self._effects(training)
        plain, others = super().moments(training), {}
        left = plain.products - sums[list(training)].sum(axis=0).T @ effects
        left[0, 1:] = left[1:, 0] = 0
        lost = left.diagonal() <= _ERROR**2 * plain.products.diagonal()
        left[lost] = left[:, lost] = 0
        error = _ERROR * np.sqrt(plain.products.diagonal() / plain.weight)
        own = replace(plain, products=(left + left.T) / 2, error=error)
        for piece in set(self.everything) - set(training):
            rows = np.flatnonzero(pieces == piece)
            taken, mixed = summed_effects(levels[rows], effects), sums[piece].T @ effects
            squares = (taken.T * weights[rows]) @ taken
            others[piece] = super().moments((piece,)).products - mixed - mixed.T + squares
        return self._known.setdefault(training, _Trained(own, others))

    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        if len(pieces) == self.folds.size:
            found = moments(self.design, True) if precise else super().moments(pieces)
        else:
            found = self._trained(tuple(pieces)).own
            found = replace(found, remainder=np.zeros_like(found.products)) if precise else found
        return found if columns is None else found.subset(columns)

    def held_out_errors(self, training: tuple[int, ...], piece: int, coefs: Array) -> Array:
        v = np.column_stack([coefs, np.full(len(coefs), -1.0)])
        v[:, 0] += v[:, 1:] @ self.design.pivot
        return np.maximum(np.einsum("ij,ij->i", v @ self._trained(training).others[piece], v), 0)

    @cached_property
    def tested(self) -> Design:
        effects = {piece: self._effects(rest)[:, 1:] for rest, piece in self.folds.splits()}
        return self.design.transformed(
            partial(_as_held_out, self.design.absorbed, self.folds, effects)
        )


def pieces_for(design: Design, folds: Folds) -> Pieces:
    return AbsorbedPieces(design, folds) if design.within else divide(design, folds)
