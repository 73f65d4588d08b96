"""A design divided into pieces, any union of which can be trained on or tested on."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from scipy.sparse import csr_array

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.data.design.sparse import runs_of
from inferreg.moments.levels import LevelMoments, level_moments, many_levels
from inferreg.moments.products import (
    Moments,
    block_moments,
    fold_moments,
    merged,
    pieces_of,
    shift_of,
    shifted_columns,
    sparse_moments,
)
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.level_problem import LevelProblem, is_resolved
from inferreg.solvers.problem import GramProblem, Problem, Scaling
from inferreg.solvers.sparse import SparseProblem
from inferreg.solvers.wide import RowProblem, Table

_MOST_MOMENT_VALUES = 3e7
_MOST_REMEMBERED = 3.5e7  # values, in Gram matrices and their eigenvectors
_WORTH_DROPPING = 100  # columns, from each piece before they are merged
_MOST_SPARSE_GRAM = 1_000  # columns


class Pieces(ABC):
    counts: Array
    weights: Array
    log_weights: float
    alike: "Pieces | None" = None  # with another response, but the same columns and folds

    def __init__(self, design: Design, folds: Folds) -> None:
        self.design, self.folds = design, folds
        self.everything = tuple(range(folds.size))
        self._problems: dict[tuple[tuple[int, ...], Scaling], Problem] = {}
        self._room = 0  # for problems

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

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile, whatever trains on the same pieces shares one problem and its spectrum."""
        n, p = self.design.n_obs, self.design.width
        self._room = 0 if self.design.sparse else int(_MOST_REMEMBERED / (2 * p * min(n, p) + 1))
        try:
            yield
        finally:
            self._problems, self._room = {}, 0

    def problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        key = tuple(pieces), scaling
        problem = self._problems.get(key) or self._problem(pieces, scaling)
        if self.alike:
            problem.alike = partial(self.alike.problem, pieces, scaling)
        if len(self._problems) < self._room:
            self._problems[key] = problem
        return problem

    def _problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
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
        if columns is not None and len(columns) < self.design.width - _WORTH_DROPPING:
            return merged([parts[piece].subset(columns) for piece in pieces])
        total = merged([parts[piece] for piece in pieces])
        return total if columns is None else total.subset(columns)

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
        values = np.empty((design.width + 1, design.n_obs))
        values[:-1], values[-1] = self._rows.x.T, self._rows.y
        values -= self._shift[1:, None]
        self._table = Table(values, self._shift[1:])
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

    def _problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        if self.design.width <= max(self.counts[list(pieces)].sum(), 250):
            return super()._problem(pieces, scaling)
        weights = self._rows.weights * np.isin(self._piece, pieces)
        return RowProblem(self._table, weights, scaling)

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

    def _problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        (x, rest), shift = self._rows(pieces), self._shift[1:]
        x = shifted_columns(x, shift[:-1])
        return SparseProblem(x, rest.y - shift[-1], shift, rest.weights, scaling)

    def squared_errors(self, piece: int, coefs: Array) -> Array:
        x, rest = self._rows([piece])
        used = np.flatnonzero(coefs[:, 1:].any(axis=0))
        predictions = x[:, used] @ coefs[:, used + 1].T + coefs[:, 0]
        return np.asarray(rest.weights @ (predictions - rest.y[:, None]) ** 2)


class LevelPieces(Pieces):
    """For a term of many levels. The usual pieces are made only if something needs them."""

    def __init__(self, design: Design, folds: Folds, parts: Sequence[LevelMoments]) -> None:
        super().__init__(design, folds)
        self._parts = parts
        self._can_free = is_resolved(reduce(operator.add, parts), strictly=True)
        self._usual: Pieces | None = None
        self.counts = np.array([part.n for part in parts])
        self.weights = np.array([part.weight for part in parts])
        self.log_weights = sum(part.log_weights for part in parts)

    @property
    def _dense(self) -> Pieces:
        self._usual = self._usual or _dense_pieces(self.design, self.folds)
        return self._usual

    def _dense_problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        return self._dense.problem(pieces, scaling)

    def moments(
        self, pieces: Sequence[int], precise: bool = False, columns: Array | None = None
    ) -> Moments:
        return self._dense.moments(pieces, precise, columns)

    def _problem(self, pieces: Sequence[int], scaling: Scaling) -> Problem:
        dense = partial(self._dense_problem, pieces, scaling)
        moments = reduce(operator.add, (self._parts[piece] for piece in pieces))
        frees_level = any(moments.levels.start <= j + 1 < moments.levels.stop for j in scaling.free)
        if frees_level or (scaling.free and not self._can_free):
            return dense()
        return LevelProblem(moments, scaling, dense)

    def squared_errors(self, piece: int, coefs: Array) -> Array:
        squares = self._parts[piece].squared_errors(coefs)
        return self._dense.squared_errors(piece, coefs) if squares is None else squares


def _dense_pieces(design: Design, folds: Folds) -> Pieces:
    n, p = design.n_obs, design.width
    rows_are_smaller = folds.size * p * p > _MOST_MOMENT_VALUES and n < folds.size * p
    return (RowPieces if p > max(n, 250) or rows_are_smaller else MomentPieces)(design, folds)


def divide(design: Design, folds: Folds) -> Pieces:
    if design.sparse:
        is_wide = design.width > max(min(design.n_obs, _MOST_SPARSE_GRAM), 250)
        return (SparsePieces if is_wide else MomentPieces)(design, folds)
    if span := many_levels(design):
        parts = level_moments(design, folds, span)
        whole = reduce(operator.add, parts)
        if not whole.overlaps and is_resolved(whole, strictly=False):
            return LevelPieces(design, folds, parts)
    return _dense_pieces(design, folds)
