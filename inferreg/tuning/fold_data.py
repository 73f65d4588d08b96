"""A design divided into folds, any union of which can be trained on or tested on."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.folds import Folds
from inferreg.data.design.matrix import runs_of
from inferreg.moments import products
from inferreg.moments.products import LevelMoments, Moments
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.many_levels import LevelProblem, is_resolved
from inferreg.solvers.problem import GramProblem, Problem, Scaling
from inferreg.solvers.sparse import SparseProblem
from inferreg.solvers.wide import RowProblem, WideTable

_MOST_MOMENT_VALUES = 3e7
_MOST_REMEMBERED = 3.5e7  # values, in Gram matrices and their eigenvectors
_WORTH_DROPPING = 100  # columns, from each fold before they are merged
_NARROW = 250  # columns, whose Gram matrix is formed however few the rows
_MOST_SPARSE_GRAM = 1_000  # columns
FoldSet = Sequence[int]
Columns = Array | None  # None for all


class FoldData(ABC):
    counts: Array
    weights: Array
    log_weights: float
    obstacle = ""  # why no fold can be held out, if that is so
    alike: "FoldData | None" = None  # with another response, but the same columns and folds

    def __init__(self, design: Design, folds: Folds) -> None:
        self.design, self.folds = design, folds
        self.everything = tuple(range(folds.size))
        self.worth_threads = design.width > 60  # or they would only queue for the interpreter
        self._problems: dict[tuple[tuple[int, ...], Scaling], Problem] = {}
        self._room = 0  # for problems

    def _count(self, parts: Sequence[Moments | LevelMoments]) -> None:
        self.counts = np.array([part.n for part in parts])
        self.weights = np.array([part.weight for part in parts])
        self.log_weights = sum(part.log_weights for part in parts)

    @abstractmethod
    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        """The merged moments of some folds."""

    @abstractmethod
    def squared_errors(self, fold: int, coefs: Array) -> Array:
        """The fold's weighted residual sum of squares for each row of `coefs`."""

    def held_out_errors(self, training: tuple[int, ...], fold: int, coefs: Array) -> Array:
        """As `squared_errors`, for coefficients that were fitted to the `training` folds."""
        return self.squared_errors(fold, coefs)

    @property
    def tested(self) -> Design:
        """The rows, as the fit that held each out sees it."""
        return self.design

    def response_moments(self, chosen: FoldSet | None = None) -> Moments:
        return self.moments(chosen or self.everything, columns=np.zeros(0, dtype=int))

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile, whatever trains on the same folds shares one problem and its spectrum."""
        n, p = self.design.n_obs, self.design.width
        self._room = 0 if self.design.sparse else int(_MOST_REMEMBERED / (2 * p * min(n, p) + 1))
        try:
            yield
        finally:
            self._problems, self._room = {}, 0

    def problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        key = tuple(chosen), scaling
        problem = self._problems.get(key) or self._problem(chosen, scaling)
        if self.alike:
            problem.alike = partial(self.alike.problem, chosen, scaling)
        if len(self._problems) < self._room:
            self._problems[key] = problem
        return problem

    def _problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        return GramProblem(self.moments(chosen), scaling, partial(self.moments, chosen, True))

    def least_squares(self, chosen: FoldSet, columns: Columns = None) -> LeastSquares:
        moments = partial(self.moments, chosen, columns=columns)
        return least_squares(moments, self.design.encoding.intercept, work=np.inf)


class MomentFoldData(FoldData):
    """One pass over the rows; everything after it is arithmetic on the folds' moments."""

    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        self._fast = products.fold_moments(design, folds, precise=False)
        self._count(self._fast)
        self._extended: tuple[Moments, ...] = ()

    def _precise(self) -> tuple[Moments, ...]:
        if not self._extended:
            self._extended = products.fold_moments(self.design, self.folds, precise=True)
        return self._extended

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        parts = self._precise() if precise else self._fast
        if columns is not None and len(columns) < self.design.width - _WORTH_DROPPING:
            return products.merged([parts[fold].subset(columns) for fold in chosen])
        total = products.merged([parts[fold] for fold in chosen])
        return total if columns is None else total.subset(columns)

    def squared_errors(self, fold: int, coefs: Array) -> Array:
        squares = self._fast[fold].squared_errors(coefs)
        if squares is None:
            squares = self._precise()[fold].squared_errors(coefs)
        assert squares is not None
        return squares


class RowFoldData(FoldData):
    """For data whose rows, dense or sparse, are smaller than each fold's cross-products."""

    def __init__(self, design: Design, folds: Folds) -> None:
        super().__init__(design, folds)
        # A sparse X is held apart from the rest of its rows.
        rows = design.sparse.rest if design.sparse else design.sample(design.n_obs, 0)[0]
        self._rows = rows
        self._shift, self._fold = products.shift_of(design), products.fold_of_rows(folds, rows)
        self.counts = np.bincount(self._fold, minlength=folds.size)
        self.weights = np.bincount(self._fold, rows.weights, folds.size)
        self.log_weights = float(np.log(rows.weights).sum())
        if not design.sparse:
            values = np.empty((design.width + 1, design.n_obs))
            values[:-1], values[-1] = rows.x.T, rows.y
            values -= self._shift[1:, None]
            self._table = WideTable(values, self._shift[1:])

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        rows = np.flatnonzero(np.isin(self._fold, chosen))
        shift = self._shift if columns is None else self._shift[np.r_[0, columns + 1, -1]]
        if not (held := self.design.sparse):
            block = self._rows if columns is None else self._rows.with_columns(columns)
            return products.block_moments(block, shift, precise, rows)
        x = held.x[rows] if columns is None else held.x[rows][:, columns]
        rest = held.rest.take(rows)
        if not precise:
            return products.sparse_moments(x, rest, shift)
        blocks = (replace(rest.take(run), x=x[run].toarray()) for run in runs_of(x))
        parts = (products.block_moments(block, shift, True) for block in blocks)
        return reduce(operator.add, parts)

    def _problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        is_training, shift = np.isin(self._fold, chosen), self._shift[1:]
        if held := self.design.sparse:
            rows = np.flatnonzero(is_training)
            x, rest = products.shifted_columns(held.x[rows], shift[:-1]), held.rest.take(rows)
            return SparseProblem(x, rest.y - shift[-1], shift, rest.weights, scaling)
        if self.design.width <= max(is_training.sum(), _NARROW):
            return super()._problem(chosen, scaling)
        return RowProblem(self._table, self._rows.weights * is_training, scaling)

    def squared_errors(self, fold: int, coefs: Array) -> Array:
        rows = self._rows.take(members := np.flatnonzero(self._fold == fold))
        if held := self.design.sparse:
            used = np.flatnonzero(coefs[:, 1:].any(axis=0))
            fitted = (held.x[members][:, used] @ coefs[:, used + 1].T).T
        else:
            fitted = coefs[:, 1:] @ rows.x.T
        return (fitted + coefs[:, :1] - rows.y) ** 2 @ rows.weights


class LevelFoldData(FoldData):
    """For a term of many levels. The usual form is made only if something needs it."""

    def __init__(self, design: Design, folds: Folds, parts: Sequence[LevelMoments]) -> None:
        super().__init__(design, folds)
        self._parts = parts
        self._can_free = is_resolved(reduce(operator.add, parts), strictly=True)
        self._usual: FoldData | None = None
        self._count(parts)

    @property
    def _dense(self) -> FoldData:
        self._usual = self._usual or _dense_form(self.design, self.folds)
        return self._usual

    def _dense_problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        return self._dense.problem(chosen, scaling)

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        return self._dense.moments(chosen, precise, columns)

    def _problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        dense = partial(self._dense_problem, chosen, scaling)
        moments = reduce(operator.add, (self._parts[fold] for fold in chosen))
        frees_level = any(moments.levels.start <= j + 1 < moments.levels.stop for j in scaling.free)
        if frees_level or (scaling.free and not self._can_free):
            return dense()
        return LevelProblem(moments, scaling, dense)

    def squared_errors(self, fold: int, coefs: Array) -> Array:
        squares = self._parts[fold].squared_errors(coefs)
        return self._dense.squared_errors(fold, coefs) if squares is None else squares


def _dense_form(design: Design, folds: Folds) -> FoldData:
    n, p = design.n_obs, design.width
    rows_are_smaller = folds.size * p * p > _MOST_MOMENT_VALUES and n < folds.size * p
    by_rows = p > max(n, _NARROW) or rows_are_smaller
    return (RowFoldData if by_rows else MomentFoldData)(design, folds)


def divide(design: Design, folds: Folds) -> FoldData:
    if design.sparse:
        is_wide = design.width > max(min(design.n_obs, _MOST_SPARSE_GRAM), _NARROW)
        return (RowFoldData if is_wide else MomentFoldData)(design, folds)
    if span := products.many_levels(design):
        parts = products.level_moments(design, folds, span)
        whole = reduce(operator.add, parts)
        if not whole.overlaps and is_resolved(whole, strictly=False):
            return LevelFoldData(design, folds, parts)
    return _dense_form(design, folds)
