"""The penalties of an additive model, by restricted maximum likelihood (Wood, 2011).

Each smooth is a line, and columns that share one ridge penalty. With the noise's variance profiled
out, minus twice the restricted log-likelihood is, up to a constant,

    df log(yy - g'(G + L)⁻¹g) + log|G + L| - log|L|,

where L is the diagonal of penalties, and G, g and yy are the cross-products of the penalised
columns and the response, once the other columns are taken out of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotri, dpstrf

from inferreg.arrays import Array
from inferreg.moments.products import Moments

_LEAST, _STRAIGHT = -25.0, 20.0  # the log of a penalty, where its columns have unit length in all
_LONGEST, _MOST_STEPS, _DONE = 4.0, 100, 1e-9
_ALIASED = 1e-11  # of a column's squared length, once others are taken out
_NEARLY_STRAIGHT = 0.02  # degrees of freedom beyond the line's


@dataclass(frozen=True)
class _Criterion:
    products: Array  # of the penalised columns, and last the response
    members: Array  # a row for each smooth, which is 1 at its columns
    df: float

    def at(self, logs: Array) -> tuple[float, Array, Array]:
        """Its value, and the coefficients and the inverse, with each penalty scaled to 1."""
        scale = np.exp(-logs / 2) @ self.members
        scaled = self.products[:-1, :-1] * scale * scale[:, None] + np.eye(len(scale))
        factor, pull = dpotrf(scaled)[0], self.products[-1, :-1] * scale
        inverse = dpotri(factor)[0]
        inverse += np.triu(inverse, 1).T
        coef = inverse @ pull
        value = self.df * np.log(self._left(pull @ coef)) + 2 * np.log(factor.diagonal()).sum()
        return float(value), coef, inverse

    def _left(self, explained: float) -> float:
        return float(max(self.products[-1, -1] - explained, 1e-13 * self.products[-1, -1]))

    def step(self, logs: Array, coef: Array, inverse: Array) -> tuple[Array, float]:
        """Newton's, downhill even where the criterion bends down; and the fall that it promises."""
        members, pull = self.members, self.products[-1, :-1] * (np.exp(-logs / 2) @ self.members)
        parts = members * coef / np.sqrt(self._left(pull @ coef))
        sizes, spent = (parts**2).sum(axis=1), members @ (1 - inverse.diagonal())
        gradient = self.df * sizes - spent
        hessian = np.diag(self.df * sizes + members @ inverse.diagonal())
        hessian -= self.df * (2 * parts @ inverse @ parts.T + np.outer(sizes, sizes))
        hessian -= members @ inverse**2 @ members.T
        # Near a line the criterion flattens, and Newton's steps would crawl towards it.
        is_straight = (spent < _NEARLY_STRAIGHT) & (gradient <= 0)
        free = ~is_straight & ~((logs <= _LEAST) & (gradient > 0))
        bends, directions = np.linalg.eigh(hessian[np.ix_(free, free)])
        step = np.where(is_straight, _STRAIGHT - logs, 0)
        moves = gradient[free] @ directions / np.maximum(np.abs(bends), 1e-7)
        step[free] = -directions @ np.clip(moves, -_LONGEST, _LONGEST)
        return step, float(-gradient @ step)

    def minimum(self) -> tuple[Array, Array]:
        """The logs of the penalties, and the coefficients as `at` gives them."""
        logs = np.full(len(self.members), -6.0)
        value, coef, inverse = self.at(logs)
        for _ in range(_MOST_STEPS):
            step, promised = self.step(logs, coef, inverse)
            tried = (np.maximum(logs + step / 2**i, _LEAST) for i in range(20 * (promised > _DONE)))
            lower = ((at, *found) for at in tried if (found := self.at(at))[0] < value)
            if not (best := next(lower, None)):
                break
            logs, value, coef, inverse = best
        return logs, coef


def smoothness(
    moments: Moments, bends: Sequence[range], intercept: bool, absorbed: int, ridge: Array | None
) -> tuple[Array, Array]:
    """The ridge penalty on each of [1, x], and the coefficients. `bends` are columns of x.

    A `ridge` that is given is kept.
    """
    products, size = moments.products, len(moments.shift) - 1
    penalized = np.concatenate(bends) + 1
    plain, both = np.setdiff1d(np.arange(not intercept, size), penalized), np.r_[penalized, size]
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))[plain]
    scaled = products[np.ix_(plain, plain)] / lengths / lengths[:, None]
    factor, order, rank, _ = dpstrf(scaled, _ALIASED)  # Cholesky's, of the independent columns
    plain, lengths = plain[order[:rank] - 1], lengths[order[:rank] - 1]
    basis = solve_triangular(factor[:rank, :rank], np.eye(rank)) / lengths[:, None]
    along = basis.T @ products[np.ix_(plain, both)]
    members = np.repeat(np.eye(len(bends)), list(map(len, bends)), axis=1)
    squares = members @ products.diagonal()[penalized] @ members
    units = np.sqrt(np.r_[np.where(squares > 0, squares, 1), products[-1, -1] or 1])
    left = (products[np.ix_(both, both)] - along.T @ along) / units / units[:, None]
    logs, found = np.full(len(bends), _STRAIGHT), np.zeros(len(penalized))
    criterion = _Criterion(left, members, moments.n - len(along) - absorbed)
    if criterion.df > 0 and left[-1, -1] > 1e-13:
        if ridge is None:
            logs, found = criterion.minimum()
        else:
            logs = np.log(ridge[penalized] / units[:-1] ** 2)[members.argmax(axis=1)]
            found = criterion.at(logs)[1]
    ridge, coef = np.zeros((2, size))
    ridge[penalized] = np.exp(logs) @ members * units[:-1] ** 2
    coef[penalized] = found * (np.exp(-logs / 2) @ members) * units[-1] / units[:-1]
    coef[plain] = basis @ (along[:, -1] - along[:, :-1] @ coef[penalized])
    coef[0] += moments.shift[-1] - moments.shift[1:-1] @ coef[1:]
    return ridge, coef
