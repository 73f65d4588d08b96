"""The cross-products of [1, X, y] about a shift, for a whole design or for each of its folds."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from inferreg.arrays import Array, block_rows, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.data.design.matrix import map_sparse
from inferreg.moments import extended, uncompiled
from inferreg.notes import InferregError
from inferreg.parallel import in_order

_RUN_VALUES = 1 << 17  # shifted at a time, so that BLAS finds them in cache
# Data written with 15 digits, as spreadsheets write it, is off by about this much.
_ROUNDING = 16 * np.finfo(float).eps
CANCELLED = 1e-7  # a sum of squares this small, beside its terms, has under nine digits left
_FEWEST_LEVELS = 150  # of a term that gets `LevelMoments`
_MOST_OTHERS = 2  # columns beside it, times the root of its levels


def residual_weights(coefs: Array, shift: Array) -> Array:
    """For each row of `coefs`, the combination of [1, x, y] - shift that is minus the residual."""
    v = np.column_stack([coefs, np.full(len(coefs), -1.0)])
    v[:, 0] += v @ shift
    return v


@dataclass(frozen=True)
class Moments:
    """Sums over rows of w z z', where z = [1, x, y] - shift. Merge with `+`.

    `products[0, 0]` is the sum of the weights, and the rest of its first row gives the means.
    In the precise form, `remainder` holds what float64 lost of each sum.
    """

    n: int
    log_weights: float
    shift: Array
    products: Array
    remainder: Array | None = None
    error: Array | None = None  # in each column's values, where they came from a calculation
    ridge: Array | None = None  # what a penalty has added to the diagonal

    def penalized(self, ridge: Array | None) -> "Moments":
        """With a penalty on the square of each coefficient of [1, x]."""
        if ridge is None:
            return self
        added = np.diag(ridge := np.r_[ridge, 0])
        nothing = None if self.remainder is None else np.zeros_like(added)
        total = self + Moments(0, 0, self.shift, added, nothing)
        return replace(total, error=self.error, ridge=ridge)

    def __add__(self, other: "Moments") -> "Moments":
        if self.remainder is None:
            sums = self.products + other.products, None
        else:
            sums = extended.add(self.products, self.remainder, other.products, other.remainder)
        return Moments(self.n + other.n, self.log_weights + other.log_weights, self.shift, *sums)

    @property
    def weight(self) -> float:
        return float(self.products[0, 0])

    def subset(self, columns: Sequence[int] | Array) -> "Moments":
        """The moments of a model with only these columns of X."""
        kept = np.r_[0, np.asarray(columns, dtype=int) + 1, len(self.shift) - 1]
        remainder = None if self.remainder is None else self.remainder[np.ix_(kept, kept)]
        products = self.products[np.ix_(kept, kept)]
        error = None if self.error is None else self.error[kept]
        return Moments(self.n, self.log_weights, self.shift[kept], products, remainder, error)

    def rounding(self) -> Array:
        """How far each column may be from its true values: a multiple of its uncentred norm."""
        products, shift = self.products, self.shift
        squares = products.diagonal() - (0 if self.ridge is None else self.ridge)
        squares = squares + shift * (2 * products[0] + shift * self.weight)
        error = 0 if self.error is None else self.error[1:] * np.sqrt(self.weight)
        return np.r_[0, _ROUNDING * np.sqrt(np.abs(squares[1:])) + error]

    def eliminated(self, order: Array) -> tuple[Array, Array]:
        """What `extended.eliminate` leaves of these columns, and a mask of the independent ones.

        For the precise form.
        """
        assert self.remainder is not None
        m, both = len(order), np.ix_(order, order)
        high, low = np.zeros((2, m, 2 * m + 1))
        high[:, :m], low[:, :m] = self.products[both], self.remainder[both]
        high[:, m], high[:, m + 1 :] = np.r_[1, -self.shift[1:]][order], np.eye(m)
        independent = np.zeros(m, dtype=bool)
        home = uncompiled if m <= uncompiled.MOST_COLUMNS else extended
        with np.errstate(all="ignore"):
            home.eliminate(high, low, self.rounding()[order], independent)
        return high, independent

    def root(self, order: Array) -> tuple[Array, Array]:
        """R with R'R = products, triangular in this order of columns; and each row's column.

        For the precise form. A redundant column gets no row, and one not in `order` is zero.
        """
        high, kept = self.eliminated(order)
        upper, root = np.triu(high[:, : len(order)]), np.zeros((kept.sum(), len(self.shift)))
        root[:, order] = upper[kept] / np.sqrt(upper.diagonal()[kept])[:, None]
        return root, order[kept]

    def squared_errors(self, coefs: Array) -> Array | None:
        """The weighted residual sum of squares for each row of `coefs` (intercept first).

        None if the fast form would lose its digits.
        """
        v = residual_weights(coefs, self.shift)
        if self.remainder is not None:
            return row_squares(v @ self._whole_root.T)
        squares = np.einsum("ij,ij->i", v @ self.products, v)
        terms = np.square(v, out=v) @ self.products.diagonal()
        return squares if np.all(squares >= CANCELLED * terms) else None

    @cached_property
    def _whole_root(self) -> Array:
        return self.root(np.arange(len(self.shift)))[0]


def shift_of(design: Design) -> Array:
    """Without an intercept, a shift would change the model."""
    return np.r_[0.0, design.pivot * design.encoding.intercept]


def _runs(
    block: Block, shift: Array, least: int, rows: Array | None = None, by_column: bool = False
) -> Iterator[tuple[Array, Array | None]]:
    """z and its weights, for runs of at `least` so many rows. Each z overwrites the last."""
    n, step = len(block) if rows is None else len(rows), max(_RUN_VALUES // len(shift), least)
    buffer = np.empty((min(step, n), len(shift)), order="F" if by_column else "C")
    for start in range(0, n, step):
        run = slice(start, start + step) if rows is None else rows[start : start + step]
        z = buffer[: n - start]
        z[:, 0] = 1
        np.subtract(block.x[run], shift[1:-1], out=z[:, 1:-1])
        np.subtract(block.y[run], shift[-1], out=z[:, -1])
        yield z, None if block.w is None else block.w[run]


def block_moments(block: Block, shift: Array, precise: bool, rows: Array | None = None) -> Moments:
    """The moments of a block, or of the given rows of it."""
    if sparse.issparse(block.x):
        return _sparse_moments(block if rows is None else block.take(rows), shift, precise)
    n, m = len(block) if rows is None else len(rows), len(shift)
    total, log_weights = np.zeros((1 + precise, m, m)), 0.0
    by_column = block.x.strides[0] < block.x.strides[1] and not precise
    is_small = m <= uncompiled.MOST_COLUMNS and n * m * m <= uncompiled.MOST_PRODUCTS
    home = uncompiled if is_small else extended
    with np.errstate(all="ignore"):
        # The precise form shifts the rows itself, without rounding.
        for z, w in _runs(block, np.zeros(m) if precise else shift, 4 * m, rows, by_column):
            log_weights += 0.0 if w is None else float(np.log(w).sum())
            if precise:
                home.add_cross_products(z, np.ones(len(z)) if w is None else w.copy(), shift, total)
                continue
            if w is not None:
                z *= np.sqrt(w)[:, None]
            total[0] += z.T @ z
    if precise:
        total += np.tril(total, -1).transpose(0, 2, 1)
    if not np.isfinite(total[0].diagonal()).all():
        raise InferregError("A column's values are too large to square. Rescale it.")
    return Moments(n, log_weights, shift, *total)


def shifted_columns(x: sparse.csr_array, shift: Array) -> sparse.csr_array:
    """Only columns that are mostly filled have a shift, so it at most doubles their entries."""
    if not shift.any():
        return x
    return x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(shift[None])


def _sparse_moments(block: Block, shift: Array, precise: bool) -> Moments:
    """The products are dense. The rows are so only for the precise form, a run at a time."""
    if precise:
        return reduce(operator.add, map_sparse(block, lambda run: block_moments(run, shift, True)))
    ones, y = (sparse.csr_array(v[:, None]) for v in (np.ones(len(block)), block.y - shift[-1]))
    z = sparse.hstack([ones, shifted_columns(block.x, shift[1:-1]), y], format="csr")
    z.data *= np.repeat(np.sqrt(block.weights), np.diff(z.indptr))
    return Moments(len(block), float(np.log(block.weights).sum()), shift, (z.T @ z).toarray())


def moments(design: Design, precise: bool) -> Moments:
    task = partial(block_moments, shift=shift_of(design), precise=precise)
    total = task(design.sparse) if design.sparse else design.total(task)
    return replace(total, error=np.r_[0, design.within.error]) if design.within else total


def combined(design: Design, mixes: Array) -> tuple[Array, Array]:
    """For each row of `mixes`, a combination of z: its products with z, and its sum of squares."""
    shift = shift_of(design)

    def of_block(block: Block) -> tuple[Array, Array]:
        crossed, squares = np.zeros(mixes.shape), np.zeros(len(mixes))
        for z, w in _runs(block, shift, 4 * len(mixes)):
            values, w = mixes @ z.T, np.ones(len(z)) if w is None else w
            crossed += (values * w) @ z
            squares += values**2 @ w
        return crossed, squares

    return design.total(of_block)


def fold_of_rows(folds: Folds, block: Block) -> Array:
    return folds.fold_of(block.positions, block.groups)


def _rows_by_fold(folds: Folds, block: Block) -> Iterator[Array]:
    labels = fold_of_rows(folds, block)
    return (np.flatnonzero(labels == fold) for fold in range(folds.size))


def moments_by_fold(folds: Folds, shift: Array, precise: bool, block: Block) -> tuple[Moments, ...]:
    return tuple(block_moments(block, shift, precise, at) for at in _rows_by_fold(folds, block))


def fold_moments(design: Design, folds: Folds, precise: bool) -> tuple[Moments, ...]:
    task = partial(moments_by_fold, folds, shift := shift_of(design), precise)
    if design.sparse and not precise:
        return task(design.sparse)
    if precise or folds.size * design.width <= block_rows(design.width):
        return design.total(task)
    # A block is smaller than its folds' moments, so threads share it, and add to one set of them.
    totals = np.zeros((folds.size, len(shift), len(shift)))

    def add(block: Block, labels: Array, fold: int) -> tuple[int, float]:
        part = block_moments(block, shift, False, np.flatnonzero(labels == fold))
        totals[fold] += part.products
        return part.n, part.log_weights

    tasks = (partial(add, block, fold_of_rows(folds, block)) for block in design.blocks())
    n, logs = np.sum([list(in_order(one, range(folds.size))) for one in tasks], axis=0).T
    return tuple(map(Moments, map(int, n), logs.tolist(), [shift] * folds.size, totals))


@dataclass(frozen=True)
class LevelMoments:
    """As `Moments`, for a design with a term of many levels, whose columns have no shift.

    No row has two of those columns, so their products with each other are zero. What is left is
    their squares, and a narrow border: the products of the other columns with everything.
    """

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
        rest = self.border[:, self.others].diagonal()
        return np.concatenate([rest[: self.levels.start], self.squares, rest[self.levels.start :]])

    def squared_errors(self, coefs: Array) -> Array | None:
        """As `Moments.squared_errors`."""
        v = residual_weights(coefs, self.shift)
        rest, inner = v[:, self.others], self.border[:, self.others]
        squares = np.einsum("ij,ij->i", 2 * (v @ self.border.T) - rest @ inner, rest)
        squares += np.square(v, out=v)[:, self.levels] @ self.squares
        return squares if np.all(squares >= CANCELLED * (v @ self.diagonal)) else None


def many_levels(design: Design) -> range | None:
    """The columns of a term that is far wider than all the others together."""
    widest = max(design.encoding.spans, key=len, default=range(0))
    is_narrow = design.width - len(widest) <= _MOST_OTHERS * np.sqrt(len(widest))
    return widest if len(widest) >= _FEWEST_LEVELS and is_narrow else None


def level_moments(design: Design, folds: Folds, span: range) -> tuple[LevelMoments, ...]:
    levels, in_x = slice(span.start + 1, span.stop + 1), slice(span.start, span.stop)
    shift = shift_of(design)
    shift[levels] = 0

    def by_fold(block: Block) -> Iterator[LevelMoments]:
        is_filled = block.x[:, in_x] != 0
        code, overlaps = is_filled.argmax(axis=1), np.count_nonzero(is_filled, axis=1) > 1
        value = block.x[np.arange(len(block)), span.start + code]
        rest = np.column_stack([np.ones(len(block)), np.delete(block.x, in_x, axis=1), block.y])
        rest -= np.delete(shift, levels)
        for rows in _rows_by_fold(folds, block):
            w, by_level = block.weights[rows], np.zeros((len(span), rest.shape[1]))
            np.add.at(by_level, code[rows], rest[rows] * (w * value[rows])[:, None])
            inner = (rest[rows].T * w) @ rest[rows]
            border = np.hstack([inner[:, : levels.start], by_level.T, inner[:, levels.start :]])
            squares = np.bincount(code[rows], w * value[rows] ** 2, len(span)).astype(float)
            counted = len(rows), float(np.log(w).sum())
            yield LevelMoments(*counted, shift, levels, squares, border, overlaps[rows].sum())

    return design.total(lambda block: tuple(by_fold(block)))
