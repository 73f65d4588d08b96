"""Rows in a fit's orthonormal coordinates, and sums of their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.solvers.least_squares import LeastSquares

_PINNED = 1e-8  # a row whose leverage is this close to 1 is fitted exactly, whatever its response
Sums = tuple[Array, Array]  # see `sum_by`


@dataclass(frozen=True)
class Whitened:
    """Rows times the root of their weight: `u` has orthonormal columns over the whole design."""

    u: Array
    residual: Array
    leverage: Array
    rows: Array

    @classmethod
    def of(cls, fit: LeastSquares, block: Block) -> "Whitened":
        z = block.x - fit.shift[1:-1]
        # With few columns, NumPy is several times quicker along them than along each row.
        u = (fit.basis[1:].T @ z.T).T
        one = 1.0 if block.constant is None else block.constant
        u += np.multiply.outer(one, fit.basis[0])
        fitted = z @ fit.shifted_coef[1:] + one * fit.shifted_coef[0]
        residual = (block.y - fit.shift[-1]) - fitted
        if block.w is not None:
            u *= np.sqrt(block.w)[:, None]
            residual *= np.sqrt(block.w)
        if block.effect_leverage is None:
            leverage = row_squares(u)
        else:  # the first coordinate, the constant, is among the effects
            leverage = row_squares(u[:, 1:]) + block.effect_leverage
        leverage[leverage > 1 - _PINNED] = 1
        residual[(leverage == 1) | (fit.rss == 0)] = 0
        return cls(u, residual, leverage, block.rows)

    @property
    def room(self) -> Array:
        """The share of a row's noise that is left in its residual; 1 where none is."""
        return np.where(self.leverage < 1, 1 - self.leverage, 1)

    @property
    def scores(self) -> Array:
        return self.u * self.residual[:, None]

    def take(self, which: Array) -> "Whitened":
        return Whitened(self.u[which], self.residual[which], self.leverage[which], self.rows[which])

    def heavy(self, fit: LeastSquares) -> "Whitened":
        """The rows of high leverage, kept to see which terms rest on them."""
        by_terms = row_squares(self.u) if fit.absorbed else self.leverage
        # Leverages add up to the rank, so there are at most 10,000 for up to 2,000 coefficients.
        return self.take((by_terms > np.clip(fit.rank / 1e4, 0.002, 0.2)) | (self.leverage == 1))

    def __add__(self, other: "Whitened") -> "Whitened":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Whitened(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Consecutive:
    """Sums over pairs of rows at most `reach` apart. Its ends join one block to the next."""

    measure: Callable[[Array], Array]  # those sums, over a run of rows
    reach: int
    sums: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, measure: Callable[[Array], Array], rows: Array, reach: int = 1) -> "Consecutive":
        return cls(measure, reach, measure(rows), rows[:reach].copy(), rows[-reach:].copy())

    def __add__(self, other: "Consecutive") -> "Consecutive":
        seam = self.measure(np.r_[self.tail, other.head])
        across = seam - self.measure(self.tail) - self.measure(other.head)
        head = np.r_[self.head, other.head][: self.reach]
        tail = np.r_[self.tail, other.tail][-self.reach :]
        return replace(self, sums=self.sums + other.sums + across, head=head, tail=tail)


def shown_terms(design: Design, fit: LeastSquares) -> Array:
    return fit.kept[fit.kept >= design.first_shown]


def judged_terms(design: Design, fit: LeastSquares) -> Array:
    """Those that a caution on few rows or clusters is about: the intercept only if it is alone."""
    return fit.kept[fit.kept > 0] if fit.kept.any() else shown_terms(design, fit)


def membership(ids: Array, size: int) -> sparse.csc_array:
    """The matrix that sums rows by their ids, which are below `size`."""
    return sparse.csc_array((np.ones(len(ids)), ids, np.arange(len(ids) + 1)), (size, len(ids)))


def sum_by(ids: Array, values: Array) -> Sums:
    """The distinct ids, and the sum of the rows of `values` for each."""
    places, present = pd.factorize(ids, sort=True)
    return present, membership(places, len(present)) @ values


def cluster_products(
    design: Design, sums: Callable[[int, int, Block], Sums], most_values: float
) -> tuple[Array, int]:
    """The sum over clusters of s s', where s is a cluster's total; and the number of clusters.

    `sums(passes, turn, block)` is a `sum_by` of the ids that equal `turn` modulo `passes`.
    Very many clusters take several passes, which keeps memory bounded.
    """
    passes, products, clusters = int(most_values // 5e6) + 1, np.zeros(()), 0
    for turn in range(passes):
        held: list[Sums] = []
        for part in design.map(partial(sums, passes, turn)):
            held.append(part)
            if sum(len(ids) for ids, _ in held) > 2 * len(held[0][0]) + 10_000:
                held = [sum_by(*map(np.concatenate, zip(*held, strict=True)))]
        ids, totals = sum_by(*map(np.concatenate, zip(*held, strict=True)))
        products, clusters = products + totals.T @ totals, clusters + len(ids)
    return products, clusters


def cluster_squares(residuals: Array, pulls: Array, labels: Array) -> Array:
    """The diagonal of `cluster_products`, for each row of `residuals`."""
    return np.asarray(sum((residuals[..., at] @ pulls[at]) ** 2 for at in members_of(labels)))


def members_of(labels: Array) -> list[Array]:
    return list(pd.Series(labels).groupby(labels).indices.values())


def with_intersection(ways: Sequence[Array]) -> list[Array]:
    """Two ways of clustering count the rows that share both twice, so those are taken off."""
    return [*ways, ways[0] * (ways[1].max() + 1) + ways[1]] if ways[1:] else list(ways)
