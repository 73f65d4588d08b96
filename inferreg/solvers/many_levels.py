"""A penalised problem with a term of many levels, whose Gram matrix is never formed.

Among the levels' columns G is diagonal, less K'K for their centring and for what unpenalised
columns took. With one more unknown for each row of K it is plainly diagonal, inside a narrow
border. The levels are then eliminated one by one, and only the border's equations are dense.
The lasso is solved by the method of `active_set`, which then factors only those.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inferreg.arrays import Array
from inferreg.compiled import kernel, part
from inferreg.moments.products import LevelMoments
from inferreg.solvers.active_set import TOLERANCE
from inferreg.solvers.problem import RESOLVED, Problem, Scaling, Solved, Spectrum, whitener
from inferreg.solvers.vectors import ROUNDING, append, backward, dot, forward, subtract

_NULL = 1e-11  # the share of the rows that no level's column has
_LEAST_RIDGE = 1e-9  # a lambda, beside the variances, that settles any redundant column
_UNSOLVED = 1e-7  # of lambda; the lasso then goes to the usual solver
_DAMPING = 1e-12  # on the border's diagonal: with every level in, it can be singular
_DEPENDENT = 1e-9  # a squared pivot
_MOST_ROUNDS = 40  # of admitting columns, at one lambda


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


class Arrowhead(NamedTuple):
    """The matrix [[corner, side'], [side, diag(diagonal)]]. Its first `extra` unknowns are K's."""

    corner: Array
    side: Array
    diagonal: Array
    extra: int


class LevelProblem(Problem):
    def __init__(self, sums: LevelMoments, scaling: Scaling, dense: Callable[[], Problem]) -> None:
        """No level is unpenalised. `dense` makes the same problem in the usual form."""
        rows, second = sums.others[1:] - 1, sums.border[1:, 1:] / sums.weight
        mean, square = sums.border[0, 1:] / sums.weight, sums.diagonal[1:] / sums.weight
        super().__init__(sums.n, scaling, sums.shift[1:], mean, square)
        self.levels = slice(sums.levels.start - 1, sums.levels.stop - 1)
        self.others, self._make_dense = rows[:-1], dense
        self._dense: Problem | None = None
        mean, factors = mean * scaling.intercept, self._factors
        second = (second - np.outer(mean[rows], mean)) * np.outer(factors[rows], factors)
        if len(self.free):
            free = second[np.searchsorted(rows, self.free)]
            self.free_basis = whitener(free[:, self.free])
            cross = self.free_basis.T @ free
            self.free_x, self.free_y = cross[:, :-1], cross[:, -1]
            second -= cross[:, rows].T @ cross
            second[np.searchsorted(rows, self.free)] = second[:, self.free] = 0
        self._border, self.c, self.yy = second[:-1, :-1], second[-1, :-1], float(second[-1, -1])
        self.level_means = (mean * factors)[self.levels]
        self.level_squares = (square * factors**2)[self.levels]
        self._taken = np.vstack([self.level_means, self.free_x[:, self.levels]])  # K

    @property
    def dense(self) -> Problem:
        self._dense = self._dense or self._make_dense()
        return self._dense

    @property
    def gram(self) -> Array:
        return self.dense.gram

    @property
    def arrow(self) -> Arrowhead:
        extra = len(self._taken)
        corner = np.eye(extra + len(self.others))
        corner[extra:, extra:] = self._border[:, self.others]
        side = np.vstack([-self._taken, self._border[:, self.levels]]).T
        return Arrowhead(corner, np.ascontiguousarray(side), self.level_squares, extra)

    def _for_arrow(self, values: Array, extra: float) -> Array:
        """A value for each column, in the arrow's order."""
        return np.hstack([[extra] * len(self._taken), values[self.others], values[self.levels]])

    def _from_arrow(self, solutions: Array) -> Array:
        b, values = np.empty((len(solutions), self.width)), solutions[:, len(self._taken) :]
        b[:, self.others], b[:, self.levels] = np.hsplit(values, [len(self.others)])
        return b

    def times(self, b: Array) -> Array:
        effects, product = b[:, self.levels], b[:, self.others] @ self._border
        product[:, self.others] += effects @ self._border[:, self.levels].T
        among = effects * self.level_squares - effects @ self._taken.T @ self._taken
        product[:, self.levels] += among
        return product

    def submatrix(self, columns: Array) -> Array:
        return self.gram_rows(columns)[:, columns]

    def mean_squares(self, b: Array) -> Array:
        return self.dense.mean_squares(b)

    def _decompose(self) -> Spectrum:
        return self.dense.decomposition

    def lasso_path(self, penalties: Array, tolerance: float) -> Solved:
        arrow = self.arrow
        c, strength = self._for_arrow(self.c, 0), self._for_arrow(self.strength, 1)
        schur = arrow.corner + _DAMPING * np.diag(arrow.corner.diagonal())
        work = np.zeros((7, len(c)))
        work[6] = np.sqrt(np.abs(np.concatenate([arrow.corner.diagonal(), arrow.diagonal])))
        scratch = schur, np.zeros_like(schur), np.zeros(len(schur), dtype=np.int64), work
        out, violation = np.zeros((len(penalties), len(c))), np.zeros(len(penalties))
        are_independent = _solve_path(arrow, c, strength, penalties, *scratch, out, violation)
        # This solver shares an effect among duplicates, but a fold needs only predictions.
        is_usable = are_independent or tolerance > _UNSOLVED
        if is_usable and np.all(violation <= _UNSOLVED * penalties[:, 0]):
            return self._from_arrow(out), violation
        return super().lasso_path(penalties, tolerance)

    def ridge_path(self, lambdas: Array) -> Array:
        if not lambdas.min() > _LEAST_RIDGE * np.max((self.deviation * self.unscale) ** 2):
            return super().ridge_path(lambdas)
        arrow, right = self.arrow, self._for_arrow(self.c, 0)
        size, weights = len(arrow.corner), 1 / (arrow.diagonal + lambdas[:, None])
        matrices = np.stack([arrow.corner - (arrow.side.T * w) @ arrow.side for w in weights])
        matrices += lambdas[:, None, None] * np.diag(np.arange(size) >= arrow.extra)
        scores = right[:size] - (weights * right[size:]) @ arrow.side
        border = np.linalg.solve(matrices, scores[:, :, None])[:, :, 0]
        levels = weights * (right[size:] - border @ arrow.side.T)
        return self._from_arrow(np.hstack([border, levels]))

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
        scores = np.vstack([self._border[:, self.levels], self._taken[1:], self.c[self.levels]])
        scores *= scale
        lengths = np.linalg.norm(scores, axis=1)
        scores = scores[lengths > 0] / lengths[lengths > 0, None]
        _, sizes, white = np.linalg.svd(scores + np.outer(scores @ u, stretch * u), False)
        white = white[sizes > 1e-12]
        basis = np.vstack([white + np.outer(white @ u, stretch * u), u]) * scale
        basis = whole._with_least_variance(basis, has_rows)
        basis, unseen = basis[:-1], basis[-1]  # it moves no fitted value here, if singular
        score = unseen * whole.level_squares - unseen @ whole.level_means * whole.level_means
        if is_singular and unseen @ score > _NULL * (unseen**2 @ whole.level_squares):
            basis -= np.outer(basis @ score / (unseen @ score), unseen)
        return basis.T, int(has_rows.sum() - is_singular)

    def _with_least_variance(self, effects: Array, is_known: Array) -> Array:
        """Each row of `effects`, with its other levels set to the average effect."""
        is_open = ~is_known & (self.level_squares > 0)
        each = np.divide(self.level_means, self.level_squares, out=0.0 * is_open, where=is_open)
        average = effects @ self.level_means / max(1 - each @ self.level_means, _NULL)
        return effects + np.outer(average, each)


@part
def _take_gradient(arrow: Arrowhead, c: Array, b: Array, gradient: Array) -> None:
    corner, side, diagonal, _ = arrow
    q = len(corner)
    for i in range(q):
        gradient[i] = c[i] - dot(corner[i], b[:q])
    for j in range(len(diagonal)):
        gradient[q + j] = c[q + j] - dot(side[j], b[:q]) - diagonal[j] * b[q + j]
        subtract(gradient[:q], b[q + j], side[j])


@part
def _eliminate(arrow: Arrowhead, l2: float, sign: Array, taken: Array, schur: Array) -> None:
    """Bring `schur` to the border's matrix, with the active levels eliminated from it.

    `taken` has the reciprocal of the pivot that each level is eliminated by, or zero.
    """
    corner, side, diagonal, _ = arrow
    for j in range(len(diagonal)):
        weight = 1 / (diagonal[j] + l2) if sign[len(corner) + j] != 0.0 else 0.0
        for i in range(len(corner) if weight != taken[j] else 0):
            subtract(schur[i], (weight - taken[j]) * side[j, i], side[j])
        taken[j] = weight


@part
def _direction(
    side: Array, schur: Array, upper: Array, active: Array, extra: int, l2: float, work: Array
) -> float:
    """Newton's, in the active columns. Gives the least squared pivot, relative to its column."""
    sign, score, step, taken, v, q, k = work[1], work[2], work[3], work[4], work[5], len(schur), 0
    least, length = 1.0, work[6]
    for i in range(q):
        step[i] = score[i]
        if i < extra or sign[i] != 0.0:
            active[k] = i
            append(upper, k, schur, active, 0.0 if i < extra else l2, v)
            pivot = upper[k, k] / length[i]
            least, k = pivot * pivot if pivot * pivot < least else least, k + 1
    for j in range(len(side)):
        subtract(step[:q], taken[j] * score[q + j], side[j])
    for i in range(k):
        v[i] = step[active[i]]
    forward(upper, k, v)
    backward(upper, k, v)
    for i in range(q):
        step[i] = 0.0
    for i in range(k):
        step[active[i]] = v[i]
    for j in range(len(side)):
        step[q + j] = taken[j] * (score[q + j] - dot(side[j], step[:q]))
    return least


@part
def _advance(b: Array, sign: Array, score: Array, step: Array) -> bool:
    """As far along `step` as the signs hold. True if that is all the way."""
    length, is_whole = 1.0, True
    for j in range(len(b)):
        if sign[j] != 0.0 and sign[j] * (b[j] + step[j]) <= 0.0:
            reach, is_whole = -b[j] / step[j] if b[j] != 0.0 else 0.0, False
            length = reach if reach < length else length
    for j in range(len(b)):
        crosses = sign[j] != 0.0 and sign[j] * (b[j] + step[j]) <= 0.0
        if crosses and (b[j] == 0.0 or -b[j] / step[j] <= length):
            b[j] = sign[j] = 0.0
        else:
            b[j] += length * step[j]
        score[j] *= 1.0 - length
    return is_whole


@kernel
def _solve_path(
    arrow: Arrowhead, c: Array, s: Array, penalties: Array, schur: Array, upper: Array,
    active: Array, work: Array, out: Array, violation: Array,
) -> bool:  # fmt: skip
    """`schur` comes as the damped corner. True if each solution's columns are independent."""
    b, sign, score, step, taken, length = work[0], work[1], work[2], work[3], work[4], work[6]
    extra, pivot, are_independent = arrow.extra, 1.0, True
    for at in range(len(penalties)):
        l1, l2, noise = penalties[at, 0], penalties[at, 1], 0.0
        for j in range(len(b)):
            noise += ROUNDING * abs(b[j]) * length[j]
        for attempt in range(_MOST_ROUNDS):
            _take_gradient(arrow, c, b, score)
            worst, is_optimal = 0.0, True
            for j in range(len(b)):
                if j < extra or sign[j] != 0.0:
                    score[j] -= (0.0 if j < extra else l2) * b[j] + l1 * s[j] * sign[j]
                    off = abs(score[j])
                else:
                    off = abs(score[j]) - l1 * s[j]
                worst = off / s[j] if not off <= worst * s[j] else worst
                if off > TOLERANCE * l1 * s[j] + noise * length[j]:
                    is_optimal = False
                    if j >= extra and sign[j] == 0.0:
                        sign[j] = 1.0 if score[j] > 0.0 else -1.0
                        score[j] = sign[j] * off
            violation[at] = worst
            if is_optimal or attempt == _MOST_ROUNDS - 1:
                break
            for _ in range(len(b)):
                _eliminate(arrow, l2, sign, taken, schur)
                pivot = _direction(arrow.side, schur, upper, active, extra, l2, work)
                if _advance(b, sign, score, step):
                    break
        for j in range(len(b)):
            out[at, j] = b[j]
        are_independent &= pivot > _DEPENDENT
    return are_independent
