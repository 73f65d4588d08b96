"""A penalised problem with a term of many levels, whose Gram matrix is never formed.

Among the levels' columns G is diagonal, less K'K for their centring and for what unpenalised
columns took. With one more unknown for each row of K it is plainly diagonal, inside a narrow
border. The levels are then eliminated one by one, and only the border's equations are dense.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.moments.levels import LevelMoments
from inferreg.solvers.problem import Problem, Scaling, whitener
from inferreg.solvers.spectrum import RESOLVED, Spectrum

_NULL = 1e-11  # the share of the rows that no level's column has


def is_resolved(moments: LevelMoments, strictly: bool) -> bool:
    """Whether float64 serves for the other columns and the response; if not, see `GramProblem`.

    It cannot tell a redundant column from one that is nearly so. That matters, `strictly`, only
    where columns are unpenalised.
    """
    products = moments.border[:, moments.others]
    if not np.isfinite(products).all():
        return False
    size = np.sqrt(products.diagonal())
    products, size = products[np.ix_(size > 0, size > 0)], size[size > 0]
    values = np.linalg.eigvalsh(products / size / size[:, None])
    return bool(np.all((values > RESOLVED) | ((values < 1e-14) & (not strictly))))


@dataclass(frozen=True)
class Arrow:
    """The matrix [[corner, side'], [side, diag(diagonal)]]. Its first `extra` unknowns are K's."""

    corner: Array
    side: Array
    diagonal: Array
    extra: int


class LevelProblem(Problem):
    def __init__(
        self, moments: LevelMoments, scaling: Scaling, dense: Callable[[], Problem]
    ) -> None:
        """No level is unpenalised. `dense` makes the same problem in the usual form."""
        rows, second = moments.others[1:] - 1, moments.border[1:, 1:] / moments.weight
        mean, square = moments.border[0, 1:] / moments.weight, moments.diagonal[1:] / moments.weight
        super().__init__(moments.n, scaling, moments.shift[1:], mean, square)
        self.levels = slice(moments.levels.start - 1, moments.levels.stop - 1)
        self.others, self._make_dense = rows[:-1], dense
        self._dense: Problem | None = None
        mean = mean * scaling.intercept
        second = (second - np.outer(mean[rows], mean)) * np.outer(
            self._factors[rows], self._factors
        )
        if len(self.free):
            free = second[np.searchsorted(rows, self.free)]
            self.free_basis = whitener(free[:, self.free])
            cross = self.free_basis.T @ free
            self.free_x, self.free_y = cross[:, :-1], cross[:, -1]
            second -= cross[:, rows].T @ cross
            second[np.searchsorted(rows, self.free)] = second[:, self.free] = 0
        self._border, self.c, self.yy = second[:-1, :-1], second[-1, :-1], float(second[-1, -1])
        self.level_means = (mean * self._factors)[self.levels]
        self.level_squares = (square * self._factors**2)[self.levels]
        self._taken = np.vstack([self.level_means, self.free_x[:, self.levels]])  # K

    @property
    def dense(self) -> Problem:
        self._dense = self._dense or self._make_dense()
        return self._dense

    @property
    def gram(self) -> Array:  # type: ignore[override]
        return self.dense.gram

    @property
    def arrow(self) -> Arrow:
        extra = len(self._taken)
        corner = np.eye(extra + len(self.others))
        corner[extra:, extra:] = self._border[:, self.others]
        side = np.vstack([-self._taken, self._border[:, self.levels]]).T
        return Arrow(corner, np.ascontiguousarray(side), self.level_squares, extra)

    def for_arrow(self, values: Array, extra: float) -> Array:
        """A value for each column, in the arrow's order."""
        return np.concatenate(
            [[extra] * len(self._taken), values[self.others], values[self.levels]]
        )

    def from_arrow(self, solutions: Array) -> Array:
        b, own = np.empty((len(solutions), self.width)), solutions[:, len(self._taken) :]
        b[:, self.others], b[:, self.levels] = np.hsplit(own, [len(self.others)])
        return b

    def times(self, b: Array) -> Array:
        own, product = b[:, self.levels], b[:, self.others] @ self._border
        product[:, self.others] += own @ self._border[:, self.levels].T
        product[:, self.levels] += own * self.level_squares - own @ self._taken.T @ self._taken
        return product

    def submatrix(self, columns: Array) -> Array:
        return self.gram_rows(columns)[:, columns]

    def mean_squares(self, b: Array) -> Array:
        return self.dense.mean_squares(b)

    def _decompose(self) -> Spectrum:
        return Spectrum(*self.dense.spectrum, self.dense.effects)

    def ridge_path(self, lambdas: Array) -> Array:
        arrow, right = self.arrow, self.for_arrow(self.c, 0)
        size, weights = len(arrow.corner), 1 / (arrow.diagonal + lambdas[:, None])
        matrices = np.stack([arrow.corner - (arrow.side.T * own) @ arrow.side for own in weights])
        matrices += lambdas[:, None, None] * np.diag(np.arange(size) >= arrow.extra)
        pulls = right[:size] - (weights * right[size:]) @ arrow.side
        border = np.linalg.solve(matrices, pulls[:, :, None])[:, :, 0]
        return self.from_arrow(
            np.hstack([border, weights * (right[size:] - border @ arrow.side.T)])
        )

    def level_basis(self, whole: "LevelProblem") -> tuple[Array, int]:
        """Orthonormal combinations of the levels' columns, and the rank of those columns.

        They span only the response's and the other columns' projections on the levels, which is
        where a group lasso's solution lies. What these rows leave open is settled as in `whole`,
        the problem of all rows: by the least variance there.
        """
        has_rows = self.level_squares > 0
        scale = np.divide(1, np.sqrt(self.level_squares), out=0 * self.level_means, where=has_rows)
        u = self.level_means * scale  # the scaled columns' products are I - uu'
        share, is_singular = u @ u, u @ u > 1 - _NULL
        stretch = (-1 if is_singular else 1 / np.sqrt(1 - share) - 1) / (share or 1)
        pulls = np.vstack([self._border[:, self.levels], self._taken[1:], self.c[self.levels]])
        pulls *= scale
        lengths = np.linalg.norm(pulls, axis=1)
        pulls = pulls[lengths > 0] / lengths[lengths > 0, None]
        _, sizes, white = np.linalg.svd(pulls + np.outer(pulls @ u, stretch * u), False)
        white = white[sizes > 1e-12]
        basis = np.vstack([white + np.outer(white @ u, stretch * u), u]) * scale
        basis = whole._with_least_variance(basis, has_rows)
        basis, unseen = basis[:-1], basis[-1]  # it moves no fitted value here, if singular
        pull = unseen * whole.level_squares - unseen @ whole.level_means * whole.level_means
        if is_singular and unseen @ pull > _NULL * (unseen**2 @ whole.level_squares):
            basis -= np.outer(basis @ pull / (unseen @ pull), unseen)
        return basis.T, int(has_rows.sum() - is_singular)

    def _with_least_variance(self, effects: Array, is_known: Array) -> Array:
        """Each row of `effects`, with its other levels set to the average effect."""
        is_open = ~is_known & (self.level_squares > 0)
        each = np.divide(self.level_means, self.level_squares, out=0.0 * is_open, where=is_open)
        average = effects @ self.level_means / max(1 - each @ self.level_means, _NULL)
        return effects + np.outer(average, each)
