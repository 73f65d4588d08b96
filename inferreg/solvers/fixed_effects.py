"""The normal equations of fixed effects, without their dummies.

The grouping with most levels has a diagonal block, and is eliminated exactly. Conjugate gradients
solve for the other levels. They are quick where groups are well mixed; where they stall, a sparse
factorisation takes over, which is quick just because the groups are not.

`levels` has a column for each grouping, and numbers the levels of all groupings in one sequence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from inferreg.arrays import Array, ratio
from inferreg.parallel import in_order

_WORTH_THREADS = 200_000
_TOLERANCE = 1e-11
_NULL = 1e-11  # of a level's weight: what is left of it, or an eigenvalue, that is only rounding
_DENSE = 200  # other levels, up to which their matrix is simply inverted
_MOST_STEPS = 5_000
_MOST_PAIRS = 1e9  # of levels that share a group, for their matrix to be formed
_SLOW = 0.3  # the least gain in ten steps, if a factorisation could be afforded
_CHEAP_FILL = 20_000  # other levels, past which a factorisation is the last resort
_MOST_NULL_VECTORS = 1024


def dummies(levels: Array, size: int, weights: Array | None = None) -> sparse.csr_array:
    """D, or WD."""
    values = np.ones(levels.size) if weights is None else np.repeat(weights, levels.shape[1])
    starts = np.arange(0, levels.size + 1, levels.shape[1])
    return sparse.csr_array((values, levels.ravel(), starts), (len(levels), size))


def level_sums(size: int, levels: Array, values: Array, w: Array | None) -> tuple[Any, Array]:
    """An index of some levels, among them all that these rows have; and their weighted sums."""
    if size <= levels.size:
        return slice(None), dummies(levels, size, w).T @ values
    present, places = np.unique(levels, return_inverse=True)
    return present, dummies(places.reshape(levels.shape), len(present), w).T @ values


def summed_effects(levels: Array, effects: Array) -> Array:
    """For each row, the sum of the effects of its levels."""
    return np.asarray(dummies(levels, len(effects)) @ effects)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


class EffectSystem:
    """D'WD, where D has a dummy for each level. It is singular, so a solution is one of many."""

    def __init__(self, levels: Array, sizes: Sequence[int], weights: Array) -> None:
        self.sizes, self.largest = list(sizes), int(np.argmax(sizes))
        self.starts = starts = np.cumsum([0, *sizes])
        self.main = slice(starts[self.largest], starts[self.largest + 1])
        self.others = np.delete(np.arange(starts[-1]), self.main)
        self.weights = np.sum([np.bincount(at, weights, starts[-1]) for at in levels.T], 0, float)
        # A level that has no row here gets an effect of zero.
        self._totals = np.where(self.weights[self.main] > 0, self.weights[self.main], np.inf)
        self._scale = np.where(self.weights[self.others] > 0, self.weights[self.others], 1.0)
        self._precondition: Callable[[Array], Array] | None = None
        if not len(self.others):
            return
        main = levels[:, [self.largest]] - self.main.start
        rest = np.delete(levels, self.largest, axis=1)
        rest[:, self.largest :] -= sizes[self.largest]
        (a, b), size = np.triu_indices(rest.shape[1], 1), len(self.others)

        def table(first: Array, second: Array, height: int) -> sparse.csr_array:
            """The weight of the rows that have each pair of levels."""
            at = tuple(part.astype(np.int32).ravel() for part in np.broadcast_arrays(first, second))
            return sparse.csr_array((np.repeat(weights, second.shape[1]), at), (height, size))

        pairs = [(main, rest, sizes[self.largest]), (rest[:, a], rest[:, b], size)]
        self._between, upper = in_order(lambda p: table(*p), pairs, len(levels) > _WORTH_THREADS)
        self._among = upper + upper.T + sparse.diags_array(self.weights[self.others])

    def connections(self, pair: tuple[int, int]) -> list[Array]:
        """Each level's connected set, in two groupings. Only the first may be the largest."""
        first, second = (slice(*np.searchsorted(self.others, self.starts[f : f + 2])) for f in pair)
        links = (self._between if pair[0] == self.largest else self._among[first])[:, second]
        links.resize(sum(links.shape), sum(links.shape))
        links.indices += self.sizes[pair[0]]
        return np.split(connected_components(links, directed=False)[1], [self.sizes[pair[0]]])

    def solve(self, sums: Array) -> Array:
        """Effects, from each level's weighted sums of some columns."""
        return self.solve_with_null_vectors(sums, 0)[0]

    def solve_with_null_vectors(self, sums: Array, count: int) -> tuple[Array, Array]:
        """Also some random effects that add to zero on every row, for little more work."""
        effects = np.zeros((len(sums), (width := sums.shape[1]) + count))
        effects[self.main, :width] = sums[self.main] / self._totals[:, None]
        if len(self.others):
            start = np.random.default_rng(count).standard_normal((len(self.others), count))
            left = sums[self.others] - self._between.T @ effects[self.main, :width]
            right = np.hstack([left, -self._times(start)]) if count else left
            size = np.hstack([sums[self.others], start * self.weights[self.others, None]])
            found = self._iterate(right, size)
            found[:, width:] += start
            effects += self._with_main(found)
        return effects[:, :width], effects[:, width:]

    def variances(self) -> Array:
        """Each level's own part of the variance of a sum of effects."""
        variances = np.zeros(self.starts[-1])
        variances[self.main] = 1 / self._totals
        return variances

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
    def _parts(self) -> tuple[sparse.csr_array, list[tuple[sparse.csr_array, Array]]]:
        """`_among`, less what goes through a few levels that most groups have, such as years.

        Then the rest of `_between`, with its totals, in a half for each thread.
        """
        table, totals, half = self._between, self._totals[:, None], len(self._totals) // 2
        is_common = np.bincount(table.indices, minlength=table.shape[1]) > max(half, table.nnz / 32)
        pick = sparse.eye_array(table.shape[1], format="csr")[is_common]
        taken = table.T @ (table[:, is_common].toarray() / totals) / (1 + is_common[:, None])
        taken, rest = sparse.csr_array(taken) @ pick, table @ sparse.diags_array(1.0 - is_common)
        return self._among - taken - taken.T, [(rest[i], totals[i]) for i in np.s_[:half, half:]]

    def _times(self, v: Array) -> Array:
        among, halves = self._parts
        is_large = halves[0][0].nnz > _WORTH_THREADS // 2
        return among @ v - sum(in_order(lambda h: h[0].T @ (h[0] @ v / h[1]), halves, is_large))

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """Of the other levels, once the largest grouping is eliminated."""
        among, halves = self._parts
        return among - sum(half.T.tocsr() @ half.multiply(1 / totals) for half, totals in halves)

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


@dataclass(frozen=True, eq=False)
class EffectStructure:
    """How many of the effects are free, which is fewer where groups are not connected."""

    levels: Array
    system: EffectSystem
    probe: Array  # a random null vector, as a column

    def of_some(self, chosen: list[int]) -> "EffectStructure":
        system = self.system
        if len(chosen) == len(system.sizes):
            return self
        sizes = [system.sizes[f] for f in chosen]
        levels = self.levels[:, chosen] - system.starts[chosen] + np.cumsum([0, *sizes])[:-1]
        system = EffectSystem(levels, sizes, np.ones(len(levels)))
        probe = system.solve_with_null_vectors(np.zeros((sum(sizes), 0)), int(len(sizes) > 2))[1]
        return EffectStructure(levels, system, probe)

    @cached_property
    def _sets(self) -> dict[tuple[int, int], Array]:
        """For each level of one grouping: the set that rows join it to, by another's levels."""
        system, sets = self.system, {}
        pairs = list(combinations(np.argsort(np.negative(system.sizes), kind="stable"), 2))
        for (a, b), found in zip(pairs, in_order(system.connections, pairs), strict=True):
            sets[a, b], sets[b, a] = found
        return sets

    def with_references(self, effects: Array, base: int = 0) -> Array:
        """The same fit, with the level of each connected set moved into the grouping `base`.

        In every other grouping, the first level of each such set then has an effect of zero.
        """
        effects = effects.copy()
        parts = np.split(effects, self.system.starts[1:-1])
        for other in (f for f in range(len(parts)) if f != base):
            reference = parts[other][np.unique(self._sets[other, base], return_index=True)[1]]
            parts[other] -= reference[self._sets[other, base]]
            parts[base] += reference[self._sets[base, other]]
        return effects

    @cached_property
    def rank(self) -> tuple[int, bool]:
        """The dummies' rank, and whether it is exact; if not, it is an upper bound."""
        sizes, kept = self.system.sizes, list(range(len(self.system.sizes)))
        for a in sorted(kept, key=sizes.__getitem__):
            if any(b != a and self._sets[a, b].max() + 1 == sizes[a] for b in kept):
                kept.remove(a)  # each of its levels is a union of another grouping's
        if len(kept) < len(sizes):
            return self.of_some(kept).rank
        # Connected sets give all the relations between two groupings. With more there can be
        # others, as with age, period and cohort, and random null vectors count those.
        base = self.system.largest
        rank = sum(sizes) - sum(int(self._sets[f, base].max()) + 1 for f in kept if f != base)
        null = self.probe
        while len(sizes) > 2:
            unexplained = self.with_references(null, base)[self.system.others]
            more = int(np.sum(np.linalg.svd(unexplained, compute_uv=False) > 1e-4))
            if more < null.shape[1] or more >= _MOST_NULL_VECTORS:
                return rank - more, more < null.shape[1]
            null = self.system.solve_with_null_vectors(null[:, :0], 4 * more)[1]
        return rank, True
