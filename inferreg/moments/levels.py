"""The cross-products of a design with a term of many levels.

No row has two of that term's columns, so their products with each other are zero. What is left is
their squares, and a narrow border: the products of the other columns with everything.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.moments.products import CANCELLED, pieces_of, shift_of

_FEWEST_LEVELS = 150
_MOST_OTHERS = 2  # times the root of the levels


@dataclass(frozen=True)
class LevelMoments:
    """As `Moments`, over z = [1, x, y] - shift. The levels' columns have no shift."""

    n: int
    log_weights: float
    shift: Array
    levels: slice  # of z
    squares: Array  # of the levels
    border: Array  # a row for each of z's other columns
    overlaps: int  # rows with several of the levels' columns; if any, these sums are not all

    def __add__(self, other: "LevelMoments") -> "LevelMoments":
        summed = ("n", "log_weights", "squares", "border", "overlaps")
        return replace(self, **{name: vars(self)[name] + vars(other)[name] for name in summed})

    @property
    def weight(self) -> float:
        return float(self.border[0, 0])

    @property
    def others(self) -> Array:
        return np.delete(np.arange(len(self.shift)), self.levels)

    @property
    def diagonal(self) -> Array:
        own = self.border[:, self.others].diagonal()
        return np.concatenate([own[: self.levels.start], self.squares, own[self.levels.start :]])

    def squared_errors(self, coefs: Array) -> Array | None:
        """As `Moments.squared_errors`."""
        v = np.column_stack([coefs, np.full(len(coefs), -1.0)])
        v[:, 0] += v @ self.shift
        rest, inner = v[:, self.others], self.border[:, self.others]
        squares = np.einsum("ij,ij->i", 2 * (v @ self.border.T) - rest @ inner, rest)
        squares += np.square(v, out=v)[:, self.levels] @ self.squares
        return squares if np.all(squares >= CANCELLED * (v @ self.diagonal)) else None


def many_levels(design: Design) -> range | None:
    """The columns of a term that is far wider than all the others together."""
    widest = max(design.encoding.spans, key=len, default=range(0))
    is_narrow = design.width - len(widest) <= _MOST_OTHERS * np.sqrt(len(widest))
    return widest if len(widest) >= _FEWEST_LEVELS and is_narrow else None


def _by_piece(folds: Folds, shift: Array, span: range, block: Block) -> tuple[LevelMoments, ...]:
    levels, own = slice(span.start + 1, span.stop + 1), slice(span.start, span.stop)
    is_filled = block.x[:, own] != 0
    code, overlaps = is_filled.argmax(axis=1), np.count_nonzero(is_filled, axis=1) > 1
    value = block.x[np.arange(len(block)), span.start + code]
    rest = np.column_stack([np.ones(len(block)), np.delete(block.x, own, axis=1), block.y])
    rest -= np.delete(shift, levels)
    pieces, found = pieces_of(folds, block), []
    for rows in (np.flatnonzero(pieces == piece) for piece in range(folds.size)):
        w, by_level = block.weights[rows], np.zeros((len(span), rest.shape[1]))
        np.add.at(by_level, code[rows], rest[rows] * (w * value[rows])[:, None])
        inner = (rest[rows].T * w) @ rest[rows]
        border = np.hstack([inner[:, : levels.start], by_level.T, inner[:, levels.start :]])
        squares = np.bincount(code[rows], w * value[rows] ** 2, len(span)).astype(float)
        counted = len(rows), float(np.log(w).sum())
        found.append(LevelMoments(*counted, shift, levels, squares, border, overlaps[rows].sum()))
    return tuple(found)


def level_moments(design: Design, folds: Folds, span: range) -> tuple[LevelMoments, ...]:
    shift = shift_of(design)
    shift[span.start + 1 : span.stop + 1] = 0
    return design.total(partial(_by_piece, folds, shift, span))
