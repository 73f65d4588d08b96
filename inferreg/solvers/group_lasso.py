"""The group lasso, with each group's columns made orthonormal: Simon and Tibshirani (2012).

In those coordinates a group's length is the root mean square of its part of the fit, which does
not depend on how its columns are coded.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from inferreg.arrays import Array
from inferreg.solvers.group_descent import descend_groups
from inferreg.solvers.many_levels import LevelProblem
from inferreg.solvers.problem import GramProblem, Problem, Solved
from inferreg.solvers.small import small_path

# Eigenvalues of a block whose diagonal is about 1: exactly zero, taken as zero, and well known.
_ROUNDING, _NULL, _SURE = 1e-13, 1e-10, 1e-7
_AT_ONCE = 256  # columns whose products are taken together
_RUN = 10  # lambdas whose optimality is checked by one matrix product
_CANDIDATES = 400  # columns in a working set beyond those already active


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
        return np.asarray(basis @ (basis @ products).T)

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
        theta[:, at], violation = found or descend_groups(gram, c, *group, start[at], tolerance)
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
