"""A design divided into folds, any union of which can be trained on or tested on."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, levels_of
from inferreg.data.design.folds import Folds
from inferreg.moments import products
from inferreg.moments.products import LevelMoments, Moments, fold_of_rows, moments, residual_weights
from inferreg.notes import InferregError
from inferreg.solvers.fixed_effects import EffectSystem, level_sums, summed_effects
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.many_levels import LevelProblem, is_resolved
from inferreg.solvers.problem import GramProblem, Problem, Scaling
from inferreg.solvers.sparse import SparseProblem
from inferreg.solvers.wide import RowProblem, WideTable

_MOST_MOMENT_VALUES = 3e7
_MOST_REMEMBERED = 3.5e7  # values, in Gram matrices and their eigenvectors
_NARROW = 250  # columns, whose Gram matrix is formed however few the rows
_MOST_SPARSE_GRAM = 1_000  # columns
FoldSet = Sequence[int]
Columns = Array | None  # None for all
_MOST_VALUES = 100_000_000
_ERROR = 1e-5  # of a column's spread: the moments are differences, so they have half the digits
ByFold = dict[int, Array]


class FoldData(ABC):
    obstacle = ""  # why no fold can be held out, if that is so

    def __init__(self, design: Design, folds: Folds, parts: Sequence[Moments | LevelMoments]):
        self.design, self.folds = design, folds
        self.everything = tuple(range(folds.size))
        self.worth_threads = design.width > 60  # or they would only queue for the interpreter
        self._problems: dict[tuple[tuple[int, ...], Scaling], Problem] = {}
        self._room = 0  # for problems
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
        self._fast = products.fold_moments(design, folds, precise=False)
        super().__init__(design, folds, self._fast)

    @cached_property
    def _precise(self) -> tuple[Moments, ...]:
        return products.fold_moments(self.design, self.folds, precise=True)

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        parts = [(self._precise if precise else self._fast)[fold] for fold in chosen]
        return reduce(operator.add, (p if columns is None else p.subset(columns) for p in parts))

    def squared_errors(self, fold: int, coefs: Array) -> Array:
        squares = self._fast[fold].squared_errors(coefs)
        if squares is None:
            squares = self._precise[fold].squared_errors(coefs)
        assert squares is not None
        return squares


class RowFoldData(FoldData):
    """For data whose rows, dense or sparse, are smaller than each fold's cross-products."""

    def __init__(self, design: Design, folds: Folds) -> None:
        self._rows = rows = design.sparse or design.sample(design.n_obs, 0)[0]
        self._shift, self._fold = products.shift_of(design), fold_of_rows(folds, rows)
        of_response = products.moments_by_fold(folds, self._shift[[0, -1]], False, rows.rest)
        super().__init__(design, folds, of_response)
        if not design.sparse:
            values = np.empty((design.width + 1, design.n_obs))
            values[:-1], values[-1] = rows.x.T, rows.y
            values -= self._shift[1:, None]
            self._table = WideTable(values, self._shift[1:])

    def moments(self, chosen: FoldSet, precise: bool = False, columns: Columns = None) -> Moments:
        rows = np.flatnonzero(np.isin(self._fold, chosen))
        shift = self._shift if columns is None else self._shift[np.r_[0, columns + 1, -1]]
        block = self._rows if columns is None else self._rows.with_columns(columns)
        return products.block_moments(block, shift, precise, rows)

    def _problem(self, chosen: FoldSet, scaling: Scaling) -> Problem:
        is_training, shift = np.isin(self._fold, chosen), self._shift[1:]
        if self.design.sparse:
            rows = self._rows.take(np.flatnonzero(is_training))
            x = products.shifted_columns(rows.x, shift[:-1])
            return SparseProblem(x, rows.y - shift[-1], shift, rows.weights, scaling)
        if self.design.width <= max(is_training.sum(), _NARROW):
            return super()._problem(chosen, scaling)
        return RowProblem(self._table, self._rows.weights * is_training, scaling)

    def squared_errors(self, fold: int, coefs: Array) -> Array:
        rows = self._rows.take(np.flatnonzero(self._fold == fold))
        used = np.flatnonzero(coefs[:, 1:].any(axis=0)) if self.design.sparse else slice(None)
        fitted = coefs[:, 1:][:, used] @ rows.x[:, used].T
        return (fitted + coefs[:, :1] - rows.y) ** 2 @ rows.weights


class LevelFoldData(FoldData):
    """For a term of many levels. The usual form is made only if something needs it."""

    def __init__(self, design: Design, folds: Folds, parts: Sequence[LevelMoments]) -> None:
        super().__init__(design, folds, parts)
        self._parts = parts
        self._can_free = is_resolved(reduce(operator.add, parts), strictly=True)

    @cached_property
    def _dense(self) -> FoldData:
        return _dense_form(self.design, self.folds)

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


def _held_out(groupings: Sequence[Grouping], folds: Folds, effects: ByFold, block: Block) -> Block:
    labels, levels = fold_of_rows(folds, block), levels_of(groupings, block)
    values = np.column_stack([block.x, block.y])
    for fold, estimated in effects.items():
        rows = np.flatnonzero(labels == fold)
        values[rows] -= summed_effects(levels[rows], estimated)
    return replace(block, x=values[:, :-1], y=values[:, -1], taken=block.response - values[:, -1])


class AbsorbedFoldData(MomentFoldData):
    """Effects that every row helped to estimate would flatter the model on held-out rows.

    So each training set takes out what is left of its own, from sums by fold and level.
    """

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
            present, part = level_sums(k * size, levels + size * labels[:, None], values, w)
            sums[present] += part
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
