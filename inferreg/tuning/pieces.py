"""A design divided into pieces, any union of which can be trained on or tested on."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy.sparse import csr_array

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.data.design.sparse import runs_of
from inferreg.moments.products import (
    Moments,
    block_moments,
    fold_moments,
    pieces_of,
    shift_of,
    shifted_columns,
    sparse_moments,
)
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.problem import GramProblem, Problem, RowProblem, Scaling
from inferreg.solvers.sparse import SparseProblem

_MOST_MOMENT_VALUES = 3e7
_MOST_SPARSE_GRAM = 1_000  # columns


class Pieces(ABC):
    counts: Array
    weights: Array
    log_weights: float

    def __init__(self, design: Design, folds: Folds) -> None:
        self.design, self.folds = design, folds
        self.everything = tuple(range(folds.size))

    @abstractmethod
    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        """The merged moments of some pieces."""

    @abstractmethod
    def squared_errors(self, piece: int, coefs: Array) -> Array:
        """The piece's weighted residual sum of squares for each row of `coefs`."""

    def held_out_errors(self, training: tuple[int, ...], piece: int, coefs: Array) -> Array:
        """As `squared_errors`, for coefficients that were fitted to the `training` pieces."""
        return self.squared_errors(piece, coefs)

    @property
    def tested(self) -> Design:
        """The rows, as the fit that held each out sees it."""
        return self.design

    @property
    def obstacle(self) -> str:
        """Why no piece can be held out, if that is so."""
        return ""

    def response_moments(self, pieces: Sequence[int] | None = None) -> Moments:
        return self.moments(pieces or self.everything, columns=np.zeros(0, dtype=int))

    def problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        return GramProblem(self.moments(pieces), scaling, partial(self.moments, pieces, True))

    def least_squares(self, pieces: Sequence[int], columns: Array | None = None) -> LeastSquares:
        return least_squares(
            lambda precise: self.moments(pieces, precise, columns),
            self.design.encoding.intercept,
            work=np.inf,
        )

    @property
    def worth_threads(self) -> bool:
        """On a small problem, threads would only queue for the interpreter."""
        return self.design.width > 60


class MomentPieces(Pieces):
    """One pass over the rows; everything after it is arithmetic on the pieces' moments."""

    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        self._fast = fold_moments(design, folds, precise=False)
        self.counts = np.array([piece.n for piece in self._fast])
        self.weights = np.array([piece.weight for piece in self._fast])
        self.log_weights = sum(piece.log_weights for piece in self._fast)
        self._extended: tuple[Moments, ...] = ()

    def _precise(self) -> tuple[Moments, ...]:
        self._extended = self._extended or fold_moments(self.design, self.folds, precise=True)
        return self._extended

    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        parts = self._precise() if precise else self._fast
        merged = reduce(operator.add, (parts[piece] for piece in pieces))
        return merged if columns is None else merged.subset(columns)

    def squared_errors(self, piece: int, coefs: Array) -> Array:
        squares = self._fast[piece].squared_errors(coefs)
        if squares is None:
            squares = self._precise()[piece].squared_errors(coefs)
        assert squares is not None
        return squares


class RowPieces(Pieces):
    """For data whose rows are smaller than their cross-products."""

    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        self._rows, self._shift = design.sample(design.n_obs, 0)[0], shift_of(design)
        self._piece = pieces_of(folds, self._rows)
        self._table = np.empty((design.width + 1, design.n_obs))
        self._table[:-1], self._table[-1] = self._rows.x.T, self._rows.y
        self._table -= self._shift[1:, None]
        self.counts = np.bincount(self._piece, minlength=folds.size)
        self.weights = np.bincount(self._piece, self._rows.weights, folds.size)
        self.log_weights = float(np.log(self._rows.weights).sum())

    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        block, shift = self._rows, self._shift
        if columns is not None:
            block, shift = block.with_columns(columns), shift[np.r_[0, columns + 1, -1]]
        return block_moments(block, shift, precise, np.flatnonzero(np.isin(self._piece, pieces)))

    def problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        if self.design.width <= max(self.counts[list(pieces)].sum(), 250):
            return super().problem(pieces, scaling)
        weights = self._rows.weights * np.isin(self._piece, pieces)
        return RowProblem(self._table, self._shift[1:], weights, scaling)

    def squared_errors(self, piece: int, coefs: Array) -> Array:
        rows = self._rows.take(np.flatnonzero(self._piece == piece))
        return (coefs[:, 1:] @ rows.x.T + coefs[:, :1] - rows.y) ** 2 @ rows.weights


class SparsePieces(Pieces):
    """For a sparse X with too many columns to keep each piece's cross-products."""

    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        assert design.sparse
        self._x, self._rest, self._shift = design.sparse.x, design.sparse.rest, shift_of(design)
        self._piece = pieces_of(folds, self._rest)
        self.counts = np.bincount(self._piece, minlength=folds.size)
        self.weights = np.bincount(self._piece, self._rest.weights, folds.size)
        self.log_weights = float(np.log(self._rest.weights).sum())

    def _rows(self, pieces: Sequence[int]) -> tuple[csr_array, Block]:
        rows = np.flatnonzero(np.isin(self._piece, pieces))
        return self._x[rows], self._rest.take(rows)

    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        (x, rest), shift = self._rows(pieces), self._shift
        if columns is not None:
            x, shift = x[:, columns], shift[np.r_[0, columns + 1, -1]]
        if not precise:
            return sparse_moments(x, rest, shift)
        blocks = (replace(rest.take(run), x=x[run].toarray()) for run in runs_of(x))
        return reduce(operator.add, (block_moments(block, shift, True) for block in blocks))

    def problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        (x, rest), shift = self._rows(pieces), self._shift[1:]
        x = shifted_columns(x, shift[:-1])
        return SparseProblem(x, rest.y - shift[-1], shift, rest.weights, scaling)

    def squared_errors(self, piece: int, coefs: Array) -> Array:
        x, rest = self._rows([piece])
        used = np.flatnonzero(coefs[:, 1:].any(axis=0))
        predictions = x[:, used] @ coefs[:, used + 1].T + coefs[:, 0]
        return np.asarray(rest.weights @ (predictions - rest.y[:, None]) ** 2)


def divide(design: Design, folds: Folds) -> Pieces:
    n, p = design.n_obs, design.width
    if design.sparse:
        return (SparsePieces if p > max(min(n, _MOST_SPARSE_GRAM), 250) else MomentPieces)(
            design, folds
        )
    rows_are_smaller = folds.size * p * p > _MOST_MOMENT_VALUES and n < folds.size * p
    return (RowPieces if p > max(n, 250) or rows_are_smaller else MomentPieces)(design, folds)
