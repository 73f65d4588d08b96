"""The normal equations of fixed effects, without their dummies.

The grouping with most levels has a diagonal block, and is eliminated exactly. Conjugate gradients
solve for the other levels. They are quick where groups are well mixed; where they stall, a sparse
factorisation takes over, which is quick just because the groups are not.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from inferreg.arrays import Array, ratio
from inferreg.parallel import in_order
from inferreg.solvers.levels import cross_table, level_totals, pair_table

_WORTH_THREADS = 200_000
_TOLERANCE = 1e-11
_NULL = 1e-11  # of a level's weight: what is left of it, or an eigenvalue, that is only rounding
_DENSE = 200  # other levels, up to which their matrix is simply inverted
_MOST_STEPS = 5_000
_MOST_PAIRS = 1e9  # of levels that share a group, for their matrix to be formed
_SLOW = 0.3  # the least gain in ten steps, if a factorisation could be afforded
_CHEAP_FILL = 20_000  # other levels, past which a factorisation is the last resort


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


class EffectSystem:
    """D'WD, where D has a dummy for each level. It is singular, so a solution is one of many."""

    def __init__(self, levels: Array, sizes: Sequence[int], weights: Array) -> None:
        self.sizes, self.largest = list(sizes), int(np.argmax(sizes))
        self.starts = starts = np.cumsum([0, *sizes])
        self.main = slice(starts[self.largest], starts[self.largest + 1])
        self.others = np.delete(np.arange(starts[-1]), self.main)
        self.weights = level_totals(levels, weights, starts[-1])
        # A level that has no row here gets an effect of zero.
        self._totals = np.where(self.weights[self.main] > 0, self.weights[self.main], np.inf)
        self._precondition: Callable[[Array], Array] | None = None
        if not len(self.others):
            return
        rest = [f for f in range(len(sizes)) if f != self.largest]
        own, others = levels[:, self.largest] - starts[self.largest], levels.take(rest, axis=1)
        others -= [(f > self.largest) * max(sizes) for f in rest]
        tables = [
            partial(cross_table, own, others, weights, (max(sizes), len(self.others))),
            partial(pair_table, others, weights, [sizes[f] for f in rest]),
        ]
        threads = len(levels) > _WORTH_THREADS
        self._between, pairs = in_order(lambda table: table(), tables, threads)
        self._among = pairs + pairs.T + sparse.diags_array(self.weights[self.others], format="csr")

    def solve(self, sums: Array) -> Array:
        """Effects, from each level's weighted sums of some columns."""
        return self.solve_and_probe(sums, 0)[0]

    def solve_and_probe(self, sums: Array, probes: int) -> tuple[Array, Array]:
        """Also some random effects that add to zero on every row, for little more work."""
        effects = np.zeros((len(sums), (width := sums.shape[1]) + probes))
        effects[self.main, :width] = sums[self.main] / self._totals[:, None]
        if len(self.others):
            start = np.random.default_rng(probes).standard_normal((len(self.others), probes))
            left = sums[self.others] - self._between.T @ effects[self.main, :width]
            right = np.hstack([left, -self._times(start)]) if probes else left
            size = np.hstack([sums[self.others], start * self.weights[self.others, None]])
            found = self._iterate(right, size)
            found[:, width:] += start
            effects += self._with_main(found)
        return effects[:, :width], effects[:, width:]

    def variances(self) -> Array:
        """Each level's own part of the variance of a sum of effects."""
        own = np.zeros(self.starts[-1])
        own[self.main] = 1 / self._totals
        return own

    def loadings(self) -> Array:
        """The rest of that variance is the squared length of the sum of these rows."""
        return self._with_main(self._root) if len(self.others) else np.zeros((self.starts[-1], 0))

    def _with_main(self, others: Array) -> Array:
        """Effects of the other levels, with what the largest grouping gives back for them."""
        effects = np.empty((self.starts[-1], others.shape[1]))
        effects[self.others] = others
        effects[self.main] = self._between @ others / -self._totals[:, None]
        return effects

    @cached_property
    def _halves(self) -> list[tuple[sparse.csr_array, Array]]:
        """Of the largest grouping, one for each thread."""
        middle = len(self._totals) // 2
        parts = slice(0, middle), slice(middle, None)
        return [(self._between[part], self._totals[part, None]) for part in parts]

    def _times(self, v: Array) -> Array:
        def through(half: tuple[sparse.csr_array, Array]) -> Array:
            return half[0].T @ (half[0] @ v / half[1])

        first, second = in_order(through, self._halves, self._between.nnz > _WORTH_THREADS)
        return self._among @ v - first - second

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """Of the other levels, once the largest grouping is eliminated."""
        means = sparse.diags_array(1 / self._totals) @ self._between
        return self._among - self._between.T.tocsr() @ means

    @cached_property
    def _scale(self) -> Array:
        weights = self.weights[self.others]
        return np.where(weights > 0, weights, 1.0)

    @cached_property
    def _root(self) -> Array:
        """F, where FF' is a generalised inverse of that matrix."""
        unit = np.sqrt(self._scale)[:, None]
        values, vectors = np.linalg.eigh(self._matrix.toarray() / unit / unit.T)
        return vectors[:, values > _NULL] / np.sqrt(values[values > _NULL]) / unit

    def _first_preconditioner(self) -> Callable[[Array], Array]:
        if len(self.others) <= _DENSE:
            return lambda r: self._root @ (self._root.T @ r)
        table = self._between
        squares = sparse.csr_array((table.data**2, table.indices, table.indptr), table.shape)
        diagonal = self.weights[self.others] - squares.T @ (1 / self._totals)
        inverse = np.where(diagonal > _NULL * self._scale, ratio(1, diagonal), 0)[:, None]
        return lambda r: inverse * r

    def _factorised(self) -> Callable[[Array], Array]:
        """A small ridge makes the matrix regular. The steps that follow undo its effect."""
        regular = self._matrix + sparse.diags_array(1e-9 * self._scale)
        options = {"SymmetricMode": True}
        return splu(regular.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve

    def _iterate(self, right: Array, size: Array) -> Array:
        """`size` has the sums that `right` was left of, so that rounding is not taken for it."""
        scale = self._scale[:, None]
        goal = _TOLERANCE**2 * _dots(right, right / scale) + 1e-28 * _dots(size, size / scale)
        may_factorise = self._precondition is None and len(self.others) > _DENSE
        may_factorise &= np.sum(np.diff(self._between.indptr) ** 2.0) <= _MOST_PAIRS
        slow = _SLOW if len(self.others) <= _CHEAP_FILL else 0.9
        precondition = self._precondition or self._first_preconditioner()
        solution, residual, direction = np.zeros_like(right), right.copy(), np.zeros_like(right)
        before, history = np.ones(right.shape[1]), []
        for _ in range(_MOST_STEPS):
            history.append(left := _dots(residual, residual / scale))
            if not (active := left > goal).any():
                break
            if may_factorise and len(history) > 20:
                gain = np.min(history[-10:], axis=0) / np.maximum(history[-20], 1e-300)
                if np.any(gain[active] > slow**4):
                    precondition = self._precondition = self._factorised()
                    may_factorise, direction = False, np.zeros_like(right)
            step = precondition(residual)
            now = _dots(residual, step)
            direction = step + np.nan_to_num(ratio(now, before)) * direction
            moved = self._times(direction)
            curvature = _dots(direction, moved)
            if not (active := active & (curvature > 0)).any():
                break
            length = np.where(active, ratio(now, curvature), 0)
            solution += length * direction
            residual -= length * moved
            before = now
        return solution
