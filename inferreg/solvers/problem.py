"""A penalised problem: the columns centred, scaled, and cleared of the unpenalised ones.

Everything is divided by the sum of the weights, so the loss is b'Gb/2 - c'b + yy/2. Unpenalised
and constant columns keep their places, as zeros, and so never enter a solution.

A column with a penalty factor is also divided by that factor's root, its `strength`. A penalty on
squares is then the same for every column, and one on absolute values is `strength` times lambda.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgejsv

from inferreg.arrays import Array, row_squares
from inferreg.moments.products import CANCELLED, Moments
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.small import small_path

_NULL = 1e-12  # a variance this small, relative to the sums that it came from, is rounding
RESOLVED = 1e-6  # a variance this large, beside those that it came from, keeps ten digits
_EPS = np.finfo(float).eps
_MOST_JACOBI = 200  # rank, above which Jacobi's method is kept for columns of unlike size
Solved = tuple[Array, Array]  # a solution for each penalty, and its violation of optimality


@dataclass(frozen=True)
class Scaling:
    intercept: bool = True
    standardize: bool = True
    free: tuple[int, ...] = ()  # the unpenalised columns
    factors: tuple[float, ...] = ()  # on each column's penalty; an infinite one leaves it out
    units: tuple[float, ...] = ()  # to scale the columns by, in place of the training rows' own

    def penalty_factors(self, width: int) -> Array:
        """For every column, with zero for the unpenalised."""
        factors = np.array(self.factors or np.ones(width))
        factors[list(self.free)] = 0
        return factors


def whitener(gram: Array) -> Array:
    """W with W'GW = I, on the range of G; WW' is a generalised inverse."""
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    kept = values > _NULL * max(values.max(initial=0), 1)
    return vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]


class Spectrum(NamedTuple):
    """The eigendecomposition that ridge is solved from.

    Eigenvalues of a Gram matrix are in error by eps times the largest, so they serve only when the
    problem is well conditioned. Otherwise they are the squared singular values of a root of it.
    """

    values: Array  # the positive eigenvalues
    vectors: Array  # as columns
    effects: Array  # c @ vectors, without that product's cancellation


def _spectrum_of_gram(gram: Array, c: Array, yy: float, size: float) -> Spectrum | None:
    """None if digits would be lost. `size` is the largest variance that went into `gram`."""
    values, vectors = np.linalg.eigh(gram)
    size, diagonal, effects = values.max(initial=size), gram.diagonal(), c @ vectors
    kept = values > RESOLVED * size
    noise = 8 * _EPS * np.sqrt(len(c)) * size
    reach = np.linalg.norm(effects[kept] / values[kept]) + np.sqrt(yy / (size or 1))
    # A redundant column is no obstacle: its eigenvalue and its effect are both mere rounding. That
    # of a nearly redundant column can look the same, but its effect does not.
    null = (values <= noise) & (np.abs(effects) <= noise * reach)
    if not (kept | null).all() or np.any(diagonal[diagonal > 0] < RESOLVED * size):
        return None
    return Spectrum(values[kept], vectors[:, kept] * (diagonal > 0)[:, None], effects[kept])


def _spectrum_of_root(z: Array, y: Array) -> Spectrum:
    """G = z z' and c = z y, where z has full column rank."""
    squares = row_squares(z)
    are_unlike = np.any(squares[squares > 0] < RESOLVED * squares.max(initial=0))
    # Jacobi's method finds even the small singular values to high relative accuracy: Drmac and
    # Veselic (2008), "New fast and accurate Jacobi SVD algorithm".
    if z.shape[1] and (z.shape[1] <= _MOST_JACOBI or are_unlike):
        lengths, left, right, work, _, _ = dgejsv(z, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
        lengths, turned = lengths * (work[0] / work[1]), y @ right
    else:
        left, lengths, right = np.linalg.svd(z, full_matrices=False)
        turned = right @ y
    kept = lengths**2 > 0
    vectors = left[:, kept] * (squares > 0)[:, None]
    return Spectrum(lengths[kept] ** 2, vectors, (lengths * turned)[kept])


def spectrum_of_rows(z: Array, y: Array, most_rank: int) -> Spectrum:
    """The dual form, for a z with a row for each of many columns: z'z has G's eigenvalues."""
    values, vectors = np.linalg.eigh(z.T @ z)
    kept = values > RESOLVED * values.max()
    if kept.sum() >= most_rank:
        lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
        return Spectrum(values[kept], z @ (vectors / lengths), lengths * (y @ vectors))
    norms = np.sqrt(row_squares(z))  # rank is decided free of units
    triangle = np.linalg.qr(z / np.where(norms > 0, norms, 1)[:, None], mode="r")
    _, lengths, right = np.linalg.svd(triangle, full_matrices=False)
    span = right[lengths > 8 * _EPS * np.sqrt(len(y)) * lengths.max()][:most_rank]
    return _spectrum_of_root(z @ span.T, span @ y)


class Problem(ABC):
    c: Array
    yy: float
    _spectrum: Spectrum | None = None

    def __init__(self, n: int, scaling: Scaling, shift: Array, mean: Array, square: Array) -> None:
        """`mean` and `square` are the first two moments of [x, y] - shift."""
        variance, level = square - mean**2, mean + shift
        constant = variance <= _NULL * square + (16 * _EPS * level) ** 2
        self.deviation = np.sqrt(np.where(constant, 0, variance))[:-1]
        self.n, self.scaling, self.width = n, scaling, len(mean) - 1
        self.centre = level * scaling.intercept
        # Without an intercept a constant column is a real predictor, scaled by its value.
        size = np.where(constant[:-1] & (not scaling.intercept), abs(level[:-1]), self.deviation)
        size = np.array(scaling.units) if scaling.units else size
        scale = size if scaling.standardize else np.ones(self.width)
        factors = np.array(scaling.factors) if scaling.factors else np.ones(self.width)
        self.strength = np.sqrt(np.where((factors > 0) & (factors < np.inf), factors, 1))
        is_live = (size > 0) & (factors < np.inf)
        self.unscale = np.divide(1, scale * self.strength, out=np.zeros(self.width), where=is_live)
        self._factors = np.r_[self.unscale, not (constant[-1] and scaling.intercept)]
        self.free = np.array(scaling.free, dtype=int)
        # The unpenalised columns, made orthonormal; and their products with x and with y.
        self.free_basis = np.zeros((len(self.free), 0))
        self.free_x, self.free_y = np.zeros((0, self.width)), np.zeros(0)

    @property
    def free_df(self) -> int:
        return self.scaling.intercept + len(self.free_y)

    @property
    def wide(self) -> bool:
        return self.width - len(self.free) + self.free_df >= self.n

    @cached_property
    def gram(self) -> Array:
        return self.submatrix(np.arange(self.width))

    @abstractmethod
    def submatrix(self, columns: Array) -> Array:
        """The Gram matrix of some columns."""

    @abstractmethod
    def times(self, b: Array) -> Array:
        """b @ G."""

    @abstractmethod
    def mean_squares(self, b: Array) -> Array:
        """The training error of each row of `b`."""

    @abstractmethod
    def _decompose(self) -> Spectrum: ...

    @property
    def decomposition(self) -> Spectrum:
        # Before Python 3.12, cached_property would hold one lock over every fold's problem.
        self._spectrum = self._spectrum or self._decompose()
        return self._spectrum

    @property
    def spectrum(self) -> tuple[Array, Array]:
        """The positive eigenvalues of G, and its eigenvectors as columns."""
        return self.decomposition[:2]

    @property
    def eigenvalues(self) -> Array:
        return self.decomposition.values

    def along_eigenvectors(self, weights: Array) -> Array:
        """The combination of them that each row of `weights` gives."""
        return np.asarray(weights @ self.decomposition.vectors.T)

    def active_eigenvalues(self, b: Array) -> Array:
        """Of the columns that `b` uses."""
        values = np.linalg.eigvalsh(self.submatrix(np.flatnonzero(b)))
        return values[values > 1e-14 * values.max(initial=0)]

    @property
    def effects(self) -> Array:
        """c in the basis of those eigenvectors."""
        return self.decomposition.effects

    def gram_rows(self, columns: Array | list[int]) -> Array:
        units = np.zeros((len(columns), self.width))
        units[np.arange(len(columns)), columns] = 1
        return self.times(units)

    def directions(self, b: Array) -> Array:
        """How each row of `b` moves the coefficients, intercept first, in the data's units."""
        if not len(self.free):
            return self._unscaled(b)
        slopes = np.array(b)
        slopes[:, self.free] = -(b @ self.free_x.T) @ self.free_basis.T
        return self._unscaled(slopes)

    def free_directions(self) -> Array:
        slopes = np.zeros((len(self.free_y), self.width))
        slopes[:, self.free] = self.free_basis.T
        return self._unscaled(slopes)

    def _unscaled(self, slopes: Array) -> Array:
        coefs = np.empty((len(slopes), self.width + 1))
        np.multiply(slopes, self.unscale, out=coefs[:, 1:])
        coefs[:, 0] = -(coefs[:, 1:] @ self.centre[:-1])
        return coefs

    def restore(self, b: Array) -> Array:
        """The coefficients, intercept first, in the data's units, for each row of `b`."""
        coefs = self.directions(b)
        coefs[:, 0] += self.centre[-1]
        if len(self.free):
            coefs += self.free_y @ self.free_directions()
        return coefs

    def refit(self, columns: Array) -> Array:
        """Least squares on some columns: a `b` that is zero elsewhere."""
        b, white = np.zeros(self.width), whitener(self.submatrix(columns))
        b[columns] = white @ (self.c[columns] @ white)
        return b

    def ridge_path(self, lambdas: Array) -> Array:
        weights = self.effects / (self.eigenvalues + lambdas[:, None])
        return np.ascontiguousarray(self.along_eigenvectors(weights))

    def lasso_path(self, penalties: Array, tolerance: float) -> Solved:
        """A solution and its worst KKT violation for each row (l1, l2) of `penalties`.

        Only a sparse problem stops at the `tolerance`; the others are solved exactly.
        """
        (l1, l2), singly = penalties.T, np.ones(self.width, dtype=int)
        if found := small_path(self.gram, self.c, singly, np.outer(l1, self.strength), l2):
            return found[0], found[1] * l1
        return ActiveSet().solve(self.gram, self.c, penalties, self.n, strength=self.strength)


class GramProblem(Problem):
    def __init__(self, moments: Moments, scaling: Scaling, precise: Callable[[], Moments]) -> None:
        """`precise` gives the same moments in the precise form, if float64 proves too coarse."""
        second = moments.products[1:, 1:] / moments.weight
        mean = moments.products[0, 1:] / moments.weight
        super().__init__(moments.n, scaling, moments.shift[1:], mean, second.diagonal())
        self._precise = precise
        if scaling.intercept:
            second -= np.outer(mean, mean)
        second *= np.outer(self._factors, self._factors)
        self._squares = second.diagonal().copy()
        if len(self.free):
            second = self._cleared(second)
        self.gram = np.ascontiguousarray(second[:-1, :-1])
        self.c, self.yy = second[-1, :-1].copy(), float(second[-1, -1])

    def _cleared(self, second: Array) -> Array:
        """What is left of the products when the unpenalised columns are regressed out."""
        basis = whitener(second[np.ix_(self.free, self.free)])
        cross = basis.T @ second[self.free]
        second -= cross.T @ cross
        second[self.free] = second[:, self.free] = 0
        free_squares = self._squares[self.free]
        inflation = np.max(row_squares(basis) * free_squares, initial=1)
        cancelled = np.delete(second.diagonal() < RESOLVED * self._squares, self.free)
        is_redundant = len(cross) < np.count_nonzero(free_squares)
        if cancelled.any() or inflation * RESOLVED > 1 or is_redundant:
            cross, pivots, rest = self._roots
            basis, second = np.zeros((len(self.free), len(cross))), rest.T @ rest
            basis[pivots] = np.linalg.inv(cross[:, self.free[pivots]])
        self.free_basis, self.free_x, self.free_y = basis, cross[:, :-1], cross[:, -1]
        return second

    @cached_property
    def _roots(self) -> tuple[Array, Array, Array]:
        """Splits [x, y]'s precise triangular factor: free rows, their columns, and the rest."""
        moments, lead = self._precise(), int(self.scaling.intercept)
        live = np.flatnonzero(self._factors)
        first = self.free[np.isin(self.free, live)]
        order = np.r_[np.zeros(lead, dtype=int), first + 1, np.setdiff1d(live, first) + 1]
        root, pivots = moments.root(order)
        root = root[lead:, 1:] * (self._factors / np.sqrt(moments.weight))
        free = np.flatnonzero(np.isin(self.free + 1, pivots))
        rest = root[len(free) :]
        rounding = moments.rounding()[1:] * self._factors / np.sqrt(moments.weight)
        rest[:, row_squares(rest.T) <= (4 * rounding) ** 2] = 0
        return root[: len(free)], free, rest

    def submatrix(self, columns: Array) -> Array:
        return self.gram[np.ix_(columns, columns)]

    def times(self, b: Array) -> Array:
        return b @ self.gram

    def mean_squares(self, b: Array) -> Array:
        squares = self.yy + np.einsum("ij,ij->i", self.times(b) - 2 * self.c, b)
        if np.all(squares >= CANCELLED * (b**2 @ self._squares[:-1])):
            return squares
        root = self._roots[2]
        return row_squares(root[:, -1] - b @ root[:, :-1].T)

    def _decompose(self) -> Spectrum:
        size = self._squares[:-1][self.gram.diagonal() > 0].max(initial=0)
        if spectrum := _spectrum_of_gram(self.gram, self.c, self.yy, size):
            return spectrum
        root = self._roots[2]
        root = root[root[:, :-1].any(axis=1)]
        return _spectrum_of_root(root[:, :-1].T, root[:, -1])
