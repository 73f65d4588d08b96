"""The group lasso, with each group's columns made orthonormal: Simon and Tibshirani (2012).

In those coordinates a group's length is the root mean square of its part of the fit, which does
not depend on how its columns are coded.

The kernel minimises b'Gb/2 - c'b + lam * sum(weight * |b_g|). Sweeps of block coordinate descent
decide which groups are in. Where columns are correlated they converge slowly, so Newton steps on
those groups finish the work, from a Cholesky factor that is kept for as long as it serves.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from inferreg.arrays import Array
from inferreg.compiled import kernel, part
from inferreg.solvers.many_levels import LevelProblem
from inferreg.solvers.problem import GramProblem, Problem, Solved
from inferreg.solvers.small import small_path
from inferreg.solvers.vectors import ROUNDING, Arrays, dot, subtract

# Eigenvalues of a block whose diagonal is about 1: exactly zero, taken as zero, and well known.
_ROUNDING, _NULL, _SURE = 1e-13, 1e-10, 1e-7
_AT_ONCE = 256  # columns whose products are taken together
_RUN = 10  # lambdas whose optimality is checked by one matrix product
_CANDIDATES = 400  # columns in a working set beyond those already active
_DAMPING = 1e-11  # on the Hessian's diagonal: redundant columns would leave it singular
_MOST_SWEEPS = 3_000  # at one lambda
_SWEEPS_PER_COLUMN = 1 / 40  # that a new factor costs as much as


def _blocks(problem: Problem, columns: Array) -> Array:
    """The Gram matrix of each row of `columns`, before the unpenalised ones were cleared."""
    size, blocks = columns.shape[1], []
    step = max(_AT_ONCE // size, 1)
    for run in (columns[at : at + step] for at in range(0, len(columns), step)):
        free = problem.free_x[:, run.ravel()]
        products = (problem.submatrix(run.ravel()) + free.T @ free).reshape(*run.shape, *run.shape)
        blocks.append(products[np.arange(len(run)), :, np.arange(len(run))])
    return np.concatenate(blocks)


def _whiteners(blocks: Array) -> Array:
    """For each block, W with W'GW = I; a column of W is zero where G has no such direction."""
    values, vectors = np.linalg.eigh(blocks)
    kept = values > _NULL
    return vectors * (kept / np.sqrt(np.where(kept, values, 1)))[:, None]


class ColumnGroups:
    """In batches of one size: the `columns` of each group, and their `bases` over all rows."""

    def __init__(self, members: Sequence[Sequence[int]], problem: Problem) -> None:
        """`problem` is of all the rows, standardised, and has no factors."""
        sizes = sorted(set(map(len, members)))
        self.columns = [np.array([g for g in members if len(g) == size]) for size in sizes]
        blocks = [_blocks(problem, batch) for batch in self.columns]
        self.bases = [_whiteners(batch) for batch in blocks]
        # The first column of each group that is nearly, but not exactly, redundant.
        self.doubtful: list[int] = []
        for batch, values in zip(self.columns, map(np.linalg.eigvalsh, blocks), strict=True):
            is_doubtful = np.any((values > _ROUNDING) & (values < _SURE), axis=1)
            self.doubtful += batch[is_doubtful, 0].tolist()
        self.by_levels = None  # the problem of all rows, if the last group is just its levels
        if isinstance(problem, LevelProblem) and self.columns:
            levels = np.arange(problem.width)[problem.levels]
            self.by_levels = problem if np.array_equal(self.columns[-1], levels[None]) else None


class GroupProblem:
    """One problem's groups in orthonormal coordinates, which are theta in b = basis @ theta."""

    def __init__(self, groups: ColumnGroups, problem: Problem) -> None:
        # Starting from the whiteners of all rows settles what the training rows leave open.
        # A level that they lack then gets the others' average, whichever is the reference.
        values, rows, lengths, counts, ranks, strengths = [], [], [], [], [], []
        for batch, whole in zip(groups.columns, groups.bases, strict=True):
            strength = problem.strength[batch[:, 0]]
            is_last = batch is groups.columns[-1]
            if is_last and groups.by_levels and isinstance(problem, LevelProblem):
                basis, rank = problem.level_basis(groups.by_levels)
                white, batch_ranks = basis[None], np.array([rank])
            else:
                whole = whole * strength[:, None, None]
                white = whole @ _whiteners(whole.swapaxes(1, 2) @ _blocks(problem, batch) @ whole)
                batch_ranks = white.any(axis=1).sum(axis=1)
            owner, direction = np.nonzero(white.any(axis=1))
            values.append(white[owner, :, direction].ravel())
            rows.append(batch[owner].ravel())
            lengths.append(np.full(len(owner), batch.shape[1]))
            counts.append(np.bincount(owner, minlength=len(batch)))
            ranks.append(batch_ranks)
            strengths.append(strength)
        count, ends = np.concatenate(counts), np.cumsum(np.concatenate([[0], *lengths]))
        shape = (problem.width, len(ends) - 1)
        self.problem = problem
        self.basis = sparse.csc_array((np.concatenate(values), np.concatenate(rows), ends), shape)
        # Where each group's coordinates start, and the last one's end.
        self.starts = np.r_[0, np.cumsum(count[count > 0])]
        # Of each group's columns; a term of many levels has fewer coordinates.
        self.ranks = np.concatenate(ranks)[count > 0]
        # Of each group's length, in the penalty.
        self.weights = np.sqrt(self.ranks) * np.concatenate(strengths)[count > 0] ** 2

    def lengths(self, theta: Array) -> Array:
        """Of each group, along the last axis."""
        if not len(self.weights):
            return theta[..., :0]
        return np.sqrt(np.add.reduceat(theta**2, self.starts[:-1], axis=-1))

    def scores(self, gradient: Array) -> Array:
        """The lambda below which a gradient, in the problem's coordinates, moves each group."""
        return self.lengths((self.basis.T @ gradient.T).T) / self.weights

    def coordinates(self, groups: Array) -> Array:
        return np.flatnonzero(np.repeat(groups, np.diff(self.starts)))

    def gram(self, coordinates: Array) -> Array:
        basis = self.basis[:, coordinates]
        if isinstance(self.problem, LevelProblem):
            return np.asarray(basis.T @ self.problem.times(basis.toarray().T).T)
        columns = np.unique(basis.indices)
        products, basis = self.problem.submatrix(columns), basis.tocsr()[columns].T
        for _ in range(2):  # a side at a time, so that only two such matrices exist at once
            products = basis @ products
            products = products.T.copy()
        return products

    def theta(self, b: Array) -> Array:
        """The coordinates of a solution."""
        if not b.any():
            return np.zeros(self.basis.shape[1])
        return np.atleast_1d(spsolve((self.basis.T @ self.basis).tocsc(), self.basis.T @ b))

    def sizes(self, b: Array) -> Array:
        """For each column, its group's length over the root of its rank."""
        by_group = self.lengths(self.theta(b)) / np.sqrt(self.ranks)
        sizes, entries = np.zeros(len(b)), np.diff(self.basis.indptr[self.starts])
        sizes[self.basis.indices] = np.repeat(by_group, entries)
        return sizes

    def degrees(self, b: Array, lam: float) -> float:
        """The trace of the smoother: Vaiter, Deledalle, Peyré, Fadili and Dossal (2012)."""
        theta = self.theta(b)
        lengths = self.lengths(theta)
        at = self.coordinates(lengths > 0)
        owner = np.repeat(np.arange(len(lengths)), np.diff(self.starts))[at]
        unit, gram = theta[at] / lengths[owner], self.gram(at)
        across = np.eye(len(at)) - np.outer(unit, unit) * (owner == owner[:, None])
        curvature = across * (lam * self.weights[owner] / lengths[owner])
        # A direction that has no coordinate is orthogonal to all the rest, and is only shrunk.
        unlisted = self.ranks - np.diff(self.starts)
        shrunk = unlisted @ (lengths / (lengths + lam * self.weights))
        inverse = np.linalg.pinv(gram + curvature, _NULL, hermitian=True)
        return float(shrunk + np.sum(inverse * gram))

    def _solve(self, groups: Array, lambdas: Array, start: Array, tolerance: float) -> Solved:
        """With only these groups free to move."""
        at, theta = self.coordinates(groups), np.zeros((len(lambdas), len(start)))
        gram, c = self.gram(at), (self.basis.T @ self.problem.c)[at]
        group = np.diff(self.starts)[groups], np.outer(lambdas, self.weights[groups])
        found = small_path(gram, c, *group, np.zeros(len(lambdas)))
        theta[:, at], violation = found or _descend_groups(gram, c, *group, start[at], tolerance)
        return theta, violation

    def path(self, lambdas: Array, tolerance: float) -> Solved:
        """A solution for each positive lambda, and its worst KKT violation relative to lambda."""
        start, everything = np.zeros(self.basis.shape[1]), np.ones(len(self.weights), dtype=bool)
        if isinstance(self.problem, GramProblem) or len(start) <= 2 * _CANDIDATES:
            theta, violation = self._solve(everything, lambdas, start, tolerance)
            return np.ascontiguousarray((self.basis @ theta.T).T), violation
        out, violation = np.zeros((len(lambdas), self.problem.width)), np.zeros(len(lambdas))
        working, scores, at = ~everything, self.scores(self.problem.c), 0
        while at < len(lambdas):
            run = slice(at, at + _RUN)
            likeliest = np.flatnonzero(~working)[np.argsort(-scores[~working], kind="stable")]
            room = max(_CANDIDATES, np.count_nonzero(start) // 2)
            sizes = np.diff(self.starts)[likeliest]
            working[likeliest[np.cumsum(sizes) - sizes < room]] = True
            theta, violation[run] = self._solve(working, lambdas[run], start, tolerance)
            out[run] = (self.basis @ theta.T).T
            excess = self.scores(self.problem.c - self.problem.times(out[run])) / lambdas[run, None]
            failed = np.any(excess[:, ~working] > 1 + tolerance, axis=1)
            solved = int(failed.argmax()) if failed.any() else len(failed)
            start, scores, at = theta[min(solved, len(theta) - 1)], excess[-1], at + solved
            if not failed.any():  # after a failure the set only grows, so the loop ends
                working = self.lengths(start) > 0
            else:
                scores = excess[failed].max(axis=0)
        return out, violation


@part
def _violation(starts: Array, limits: Array, b: Array, gradient: Array, noise: float) -> float:
    """The worst over the groups, relative to each one's penalty, beyond rounding `noise`."""
    worst = 0.0
    for g in range(len(limits)):
        b_g, score = b[starts[g] : starts[g + 1]], gradient[starts[g] : starts[g + 1]]
        size, squares = dot(b_g, b_g) ** 0.5, 0.0
        scale = limits[g] / size if size > 0.0 else 0.0
        for i in range(len(b_g)):
            squares += (score[i] - scale * b_g[i]) ** 2
        off = (squares**0.5 - (0.0 if size > 0.0 else limits[g]) - noise) / limits[g]
        worst = off if off > worst or off != off else worst
    return worst


@part
def _sweep(gram: Array, starts: Array, limits: Array, b: Array, gradient: Array, v: Array) -> None:
    for g in range(len(limits)):
        squares = 0.0
        for j in range(starts[g], starts[g + 1]):
            v[j] = b[j] + gradient[j]
            squares += v[j] * v[j]
        kept = 1.0 - limits[g] / squares**0.5 if squares > limits[g] ** 2 else 0.0
        for j in range(starts[g], starts[g + 1]):
            subtract(gradient, kept * v[j] - b[j], gram[j])
            b[j] = kept * v[j]


@part
def _factor(gram: Array, starts: Array, limits: Array, b: Array, used: Array, lower: Array) -> int:
    """Of the objective's Hessian in the nonzero groups. Their columns go into `used`."""
    k = 0
    for g in range(len(limits)):
        b_g, first = b[starts[g] : starts[g + 1]], k
        squares = dot(b_g, b_g)
        if squares == 0.0:
            continue
        curvature = limits[g] / squares**0.5 if len(b_g) > 1 else 0.0
        for j in range(starts[g], starts[g + 1]):
            used[k], row = j, lower[k]
            for i in range(k + 1):
                row[i] = gram[j, used[i]]
            for i in range(first, k + 1):
                row[i] += curvature * ((i == k) - b[j] * b[used[i]] / squares)
            for i in range(k):
                row[i] = (row[i] - dot(row[:i], lower[i, :i])) / lower[i, i]
            least = _DAMPING * (1.0 + row[k])
            pivot = row[k] - dot(row[:k], row[:k])
            row[k] = (least + (pivot if pivot > 0.0 else 0.0)) ** 0.5
            k += 1
    return k


@part
def _direction(starts: Array, limits: Array, used: Array, lower: Array, work: Array) -> None:
    """Newton's, in the groups that were factored and are still nonzero."""
    b, gradient, v, step, k = work[0], work[1], work[2], work[3], len(used)
    for g in range(len(limits)):
        b_g = b[starts[g] : starts[g + 1]]
        size = dot(b_g, b_g) ** 0.5
        for j in range(starts[g], starts[g + 1]):
            step[j] = gradient[j] - limits[g] * b[j] / size if size > 0.0 else 0.0
    for i in range(k):
        v[i] = (step[used[i]] - dot(lower[i, :i], v[:i])) / lower[i, i]
    for j in range(len(step)):
        step[j] = 0.0
    for i in range(k - 1, -1, -1):
        v[i] /= lower[i, i]
        subtract(v[:i], v[i], lower[i, :i])
        step[used[i]] = v[i] if b[used[i]] != 0.0 else 0.0


@part
def _penalty_change(starts: Array, limits: Array, b: Array, step: Array, length: float) -> float:
    total = 0.0
    for g in range(len(limits)):
        before, after, gap = 0.0, 0.0, 0.0
        for j in range(starts[g], starts[g + 1]):
            move = length * step[j]
            before, after = before + b[j] ** 2, after + (b[j] + move) ** 2
            gap += move * (2 * b[j] + move)
        total += limits[g] * gap / (before**0.5 + after**0.5) if gap != 0.0 else 0.0
    return total


@part
def _advance(gram: Array, starts: Array, limits: Array, work: Array, step: Array) -> bool:
    """Along `step`, as far as lowers the objective. True if that took a group out.

    The step stops where a group turns against its own direction. The group is then dropped,
    unless that would raise the objective.
    """
    b, gradient, change = work[0], work[1], work[2]
    length, gone = 1.0, -1
    for g in range(len(limits)):
        b_g = b[starts[g] : starts[g + 1]]
        squares, slope = dot(b_g, b_g), dot(b_g, step[starts[g] : starts[g + 1]])
        if squares + length * slope < 0.0:
            length, gone = -squares / slope, g
    for j in range(len(b)):
        change[j] = 0.0
    for j in range(len(b)):
        subtract(change, -step[j], gram[j])
    gain, curvature = dot(gradient, step), dot(change, step)
    for _ in range(30):
        fall = length * (gain - length * curvature / 2)
        if _penalty_change(starts, limits, b, step, length) <= fall:
            break
        length, gone = length / 2, -1
    else:
        return False
    subtract(b, -length, step)
    subtract(gradient, length, change)
    if gone < 0:
        return False
    b_g, score = b[starts[gone] : starts[gone + 1]], gradient[starts[gone] : starts[gone + 1]]
    squares = dot(b_g, b_g)
    if len(b_g) > 1 and dot(score, b_g) + squares / 2 > limits[gone] * squares**0.5:
        return False
    for j in range(starts[gone], starts[gone + 1]):
        subtract(gradient, -b[j], gram[j])
        b[j] = 0.0
    return True


@kernel
def _solve_path(
    gram: Array, c: Array, starts: Array, penalties: Array, tolerance: float, held: Arrays
) -> None:
    """`work[0]` is the start. The diagonal blocks of `gram` are at most the identity."""
    used, lower, work, out, violation = held
    b, gradient, step, k = work[0], work[1], work[3], 0
    for at in range(len(penalties)):
        limits = penalties[at]
        if at > 1:  # the path is nearly straight, from one lambda to the next
            last, before = penalties[at - 1, 0], penalties[at - 2, 0]
            reach = min((last - limits[0]) / (before - last), 1.0)
            for j in range(len(b)):
                b[j] += reach * (b[j] - out[at - 2, j]) if b[j] != 0.0 else 0.0
        for j in range(len(b)):
            gradient[j] = c[j]
        for j in range(len(b)):
            subtract(gradient, b[j], gram[j])
        spent, noise = 0, ROUNDING * dot(b, b) ** 0.5
        for _ in range(_MOST_SWEEPS):
            _sweep(gram, starts, limits, b, gradient, work[2])
            if _violation(starts, limits, b, gradient, noise) <= tolerance:
                break
            spent, size = spent + 1, 0
            for j in range(len(b)):
                size += b[j] != 0.0
            is_fresh = spent > 2 + _SWEEPS_PER_COLUMN * size
            while k or is_fresh:
                if is_fresh:
                    k, spent = _factor(gram, starts, limits, b, used, lower), 0
                _direction(starts, limits, used[:k], lower, work)
                if not (_advance(gram, starts, limits, work, step) and is_fresh):
                    break
        violation[at] = _violation(starts, limits, b, gradient, 0.0)
        for j in range(len(b)):
            out[at, j] = b[j]


def _descend_groups(
    gram: Array, c: Array, sizes: Array, penalties: Array, start: Array, tolerance: float
) -> tuple[Array, Array]:
    """A solution and its violation for each row of `penalties`, which has one for each group."""
    p, starts = len(c), np.r_[0, np.cumsum(sizes)]
    out, violation, work = np.zeros((len(penalties), p)), np.zeros(len(penalties)), np.zeros((4, p))
    work[0] = start
    used, lower = np.zeros(p, dtype=np.int64), np.empty((p, p | 8))
    if p:
        gram, c, penalties = map(np.ascontiguousarray, (gram, c, penalties))
        _solve_path(gram, c, starts, penalties, tolerance, (used, lower, work, out, violation))
    return out, violation
