"""CR2 and its degrees of freedom, under the identity working model.

Bell and McCaffrey (2002); Pustejovsky and Tipton (2018), "Small-sample methods for cluster-robust
variance estimation and hypothesis testing in fixed effects models".

With V the unweighted rows in orthonormal coordinates, the residuals' working covariance is
I + Z C Z', where Z = V and C = -I; or with weights, Z = [V, WV] and C = [[V'W²V, -I], [-I, 0]].
A rotation of a cluster's rows changes nothing, so a large cluster is replaced by the triangle of
its QR decomposition, and no matrix is larger than twice the number of coefficients.
Clusters with equally many rows are worked on together, as a stack of matrices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from inferreg.arrays import BLOCK_VALUES, Array
from inferreg.data.design.blocks import Block, Design, Grouping, level_starts, levels_of
from inferreg.data.design.grouping import is_nested
from inferreg.formatting import listing
from inferreg.inference.covariance.scores import Whitened, membership
from inferreg.moments.products import moments
from inferreg.notes import InferregError, Remedy
from inferreg.parallel import in_order
from inferreg.solvers import fixed_effects
from inferreg.solvers.least_squares import LeastSquares, least_squares

_MOST_VALUES = 5e7
_MOST_WORK = 2e10
_ALONE = 1e-8
_NEAR = 0.2  # to the identity, for a power series to be quicker than eigenvectors
_STACK_VALUES, _RUN_VALUES = 1 << 17, 1 << 23
_Labelled = tuple[Array, Array]  # each working row's cluster, and those rows


def _compressed(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r")) if rows.shape[-2] > rows.shape[-1] else rows


def _stacks(labels: Array, width: int) -> Iterator[Array]:
    """Each has a row for each of some clusters of one size, with the positions of its members."""
    members = membership(labels, labels.max() + 1).tocsr()
    sizes = np.diff(members.indptr)
    for size in np.unique(sizes[sizes > 0]).tolist():
        at = members.indices[members.indptr[:-1][sizes == size, None] + np.arange(size)]
        yield from np.array_split(at, min(at.size * width // _STACK_VALUES + 1, len(at)))


def _working_rows(fit: LeastSquares, block: Block) -> tuple[Array, Array]:
    """[Z, residual], with the weights rescaled to average one; and the roots of those weights."""
    whitened = Whitened.of(fit, block)
    root = np.sqrt(block.weights / (fit.weight / fit.n))[:, None]
    parts = [whitened.u] if block.w is None else [whitened.u / root, whitened.u * root]
    return np.ascontiguousarray(np.hstack([*parts, whitened.residual[:, None] / root])), root


def _core(z: Array, k: int) -> Array:
    if z.shape[1] == k:
        return -np.eye(k)
    return np.block([[z[:, k:].T @ z[:, k:], -np.eye(k)], [-np.eye(k), np.zeros((k, k))]])


def inverse_root(covariance: Array) -> tuple[Array, Array]:
    """Of each cluster's residuals: CR2's adjustment A, and the directions in which they vary."""
    values, vectors = np.linalg.eigh(covariance)
    seen = vectors * (values > 1e-10)[..., None, :]  # a generalised inverse, for nested terms
    return seen / np.sqrt(np.maximum(values, 1e-10))[..., None, :] @ seen.mT, seen


def _adjusted(z: Array, core: Array, k: int) -> tuple[Array, Array]:
    """For each cluster of a stack: A W V, and the part of Z that A sees."""
    change, adjusted = np.tensordot(z, core, 1) @ z.mT, z[..., -k:]
    if (size := np.sqrt(np.einsum("gij,gij->g", change, change).max())) > _NEAR:
        adjustment, seen = inverse_root(np.eye(z.shape[1]) + change)
        return adjustment @ adjusted, seen @ (seen.mT @ z)
    # The binomial series of (I + change)^(-1/2), by Horner's rule, until its terms are rounding.
    for j in range(int(np.log(1e-16) / np.log(max(size, 1e-16))), 0, -1):
        adjusted = (0.5 / j - 1) * (change @ adjusted) + z[..., -k:]
    return adjusted, z


def adjusted_rows(fit: LeastSquares, block: Block, labels: Array) -> Array:
    """What CR2 multiplies each row's whitened residual by. `block` has all the fit's rows."""
    rows, root = _working_rows(fit, block)
    core, adjusted = _core(rows[:, :-1], fit.rank), np.empty((len(block), fit.rank))
    for members in _stacks(labels, rows.shape[1]):
        rotation, triangle = np.linalg.qr(rows[members, :-1])
        adjusted[members] = rotation @ _adjusted(triangle, core, fit.rank)[0]
    return adjusted / root


@dataclass(frozen=True)
class Satterthwaite:
    """Z is in coordinates that make C a diagonal of `signs`. It and `adjusted` are in stacks.

    A term that is nested in the clusters has no residual to be judged by, so A W V has few
    directions however many such terms there are. It is kept as `adjusted @ directions.T`.
    """

    z: Sequence[Array]
    signs: Array
    adjusted: Sequence[Array]
    directions: Array
    expected: Array  # the meat's mean, along those directions

    def of(self, contrasts: Array) -> float:
        """Hotelling's approximate degrees of freedom; for one contrast, Satterthwaite's."""
        q, clusters, k = len(contrasts), sum(map(len, self.z)), len(self.signs)
        is_joint = q * q * clusters * k * min(clusters, k) <= _MOST_WORK
        return float(min(self._degrees(contrasts[None]) if is_joint else self.each(contrasts)))

    def each(self, t: Array) -> Array:
        runs = len(t) * sum(map(len, self.z)) * len(self.signs) // _RUN_VALUES
        found = in_order(self._degrees, np.array_split(t[:, None], min(runs, len(t)) + 1))
        return np.concatenate(list(found))

    def _degrees(self, t: Array) -> Array:
        """For each of a stack of sets of contrasts.

        Once a set is standardised, clusters g and h have the matrix P = F_g C F_h', plus a part
        of its own where g is h. The meat's variance is the sum of tr(P²) + tr(P)² over all pairs.
        """
        t = t / np.maximum(np.abs(t).max(axis=2, keepdims=True), 1e-300)
        turned, degrees, q = np.nan_to_num(t @ self.directions), np.full(len(t), np.nan), t.shape[1]
        values, vectors = np.linalg.eigh(turned @ self.expected @ turned.mT)
        if not (seen := values[:, 0] > 1e-12 * np.sum(t**2, axis=(1, 2))).any():
            return degrees
        white = (vectors[seen] / np.sqrt(values[seen, None])).mT @ turned[seen]
        starts, k = np.cumsum([0, *map(len, self.z)]), len(self.signs)
        f = np.empty((len(white), starts[-1], q, k))

        def within(i: int) -> Array:
            z, own = self.z[i], f[:, starts[i] : starts[i + 1]].swapaxes(0, 1)
            a = np.tensordot(white, self.adjusted[i], (2, 2)).transpose(2, 0, 1, 3)
            own[:] = sums = (a.reshape(len(z), -1, z.shape[1]) @ z).reshape(own.shape)
            both = (alone := a @ a.mT) + sums * (2 * self.signs) @ sums.mT
            traces = np.einsum("gbss,gbtt->b", alone, both)
            return np.asarray(traces + np.einsum("gbst,gbst->b", alone, both))

        total = sum(in_order(within, range(len(self.z)), f.size > BLOCK_VALUES))
        degrees[seen] = q * (q + 1) / (total + _over_pairs(f, self.signs))
        return degrees


def _over_pairs(f: Array, signs: Array) -> Array:
    """For each set, that sum without the clusters' own parts, by whichever product is smaller."""
    (sets, clusters, q, k), total, traces = f.shape, np.zeros(len(f)), np.zeros(())
    if clusters > k:
        for some in np.array_split(f, min((q * k) ** 2 // _RUN_VALUES + 1, q), axis=2):
            p = some.reshape(sets, clusters, -1).mT @ f.reshape(sets, clusters, -1)
            p = p.reshape(sets, -1, k, q, k)
            total += np.einsum("bsitj,bsitj,ij->b", p, p + p.swapaxes(2, 4), np.outer(signs, signs))
        return total
    for s in range(q):
        p = f[:, None, :, s] * signs @ f.transpose(0, 2, 3, 1)
        total, traces = total + np.einsum("btgh,bthg->b", p, p), traces + p[:, s]
    return np.asarray(total + np.einsum("bgh,bgh->b", traces, traces))


def is_affordable(design: Design, fit: LeastSquares) -> bool:
    levels = sum(grouping.size for grouping in _returning(design, design.weights is None))
    return _can_return(design, levels) and _fits_in_memory(design, fit.rank + levels)


def _fits_in_memory(design: Design, rank: int) -> bool:
    width = rank * (1 if design.weights is None else 2) + 1
    return min(design.n_obs, design.clusters[0].size * width) * width <= _MOST_VALUES


def one_way(design: Design, way: Grouping) -> Design:
    """Clustered by this alone."""
    if design.clusters == (way,) or not (within := design.within):
        return replace(design, clusters=(way,))
    nested = tuple(g for g in within.nested if is_nested(within.raw, g, way))
    return replace(design, clusters=(way,), within=replace(within, nested=nested))


def _decided_alone(z: Array, k: int) -> Array:
    """As rows: the directions in which one cluster of a stack has all the leverage."""
    z = z[np.einsum("gij,gij->g", z[..., :k], z[..., -k:]) >= 1 - _ALONE]
    span = np.linalg.qr(z[..., :k].mT)[0]
    values, vectors = np.linalg.eigh((z[..., :k] @ span).mT @ (z[..., -k:] @ span))
    return np.asarray((span @ vectors).mT[values > 1 - _ALONE])


def bias_reduced(design: Design, fit: LeastSquares) -> tuple[Array, Satterthwaite, Array]:
    """The meat, its df, and the directions to which it is blind."""
    terms, remedy = slice(fit.rank), f"Use {Remedy('cov', 'CR1')}."
    # With weights, even nested effects change the working covariance, so they are needed too.
    design, fit = with_dummies(design, fit, design.weights is None, "CR2", remedy)
    if not _fits_in_memory(design, k := fit.rank):
        raise InferregError(
            f"CR2 with {design.clusters[0].size:,} clusters and {k:,} coefficients needs too much "
            f"memory. With this many clusters, use {Remedy('cov', 'CR1')}."
        )
    parts = design.map(partial(_block_rows, fit, design.clusters[0].position))
    held = zip(*reduce(lambda a, b: _shortened(a + b, design.clusters[0].size), parts), strict=True)
    labels, rows = map(np.concatenate, held)
    core = _core(rows[:, :-1], k)

    def of_stack(members: Array) -> tuple[Array, Array, Array, Array]:
        stack = _compressed(rows.take(members, axis=0))
        adjusted, seen = _adjusted(z := stack[..., :-1].copy(), core, k)
        scores = np.einsum("gij,gi->gj", adjusted[..., terms], stack[..., -1])
        return scores, adjusted, seen, _decided_alone(z, k)

    found = in_order(of_stack, list(_stacks(labels, rows.shape[1])), rows.size > BLOCK_VALUES)
    # Only the part of Z that the adjustment sees ever meets it.
    sums, adjusted, z, alone = zip(*found, strict=True)
    scores, blind = np.vstack(sums), np.vstack(alone)
    mean = sum((flat := np.reshape(part[..., -k:], (-1, k))).T @ flat for part in z)
    signs, directions = -np.ones(k), np.eye(k)
    if len(blind) or len(core) > k:  # otherwise no direction is idle, and C is diagonal already
        directions, live = _row_space(adjusted), _row_space(z)
        values, vectors = np.linalg.eigh(live.T @ core @ live)
        signs, turn = np.sign(values), live @ vectors * np.sqrt(np.abs(values))
        adjusted, z = tuple(part @ directions for part in adjusted), tuple(c @ turn for c in z)
    degrees = Satterthwaite(z, signs, adjusted, directions[terms], directions.T @ mean @ directions)
    return scores.T @ scores, degrees, blind[:, terms]


def _shortened(parts: list[_Labelled], clusters: int) -> list[_Labelled]:
    """With each cluster's rows compressed, if that is sure to halve them."""
    if sum(len(rows) for _, rows in parts) <= 2 * clusters * (width := parts[0][1].shape[1]):
        return parts
    labels, rows = map(np.concatenate, zip(*parts, strict=True))
    found = ((labels[at[:, :width]], _compressed(rows[at])) for at in _stacks(labels, width))
    return [(own.ravel(), stack.reshape(-1, width)) for own, stack in found]


def _block_rows(fit: LeastSquares, at: int, block: Block) -> list[_Labelled]:
    labels, rows = block.groups[:, at], _working_rows(fit, block)[0]
    return _shortened([(labels, rows)], int(np.count_nonzero(np.bincount(labels))))


def _row_space(stacks: Sequence[Array]) -> Array:
    """An orthonormal basis, as columns. The entries are of order 1 or less."""
    matrix = np.vstack([stack.reshape(-1, stack.shape[2]) for stack in stacks])
    _, sizes, directions = np.linalg.svd(_compressed(matrix), full_matrices=False)
    return directions[sizes > 1e-11].T


_MOST_LEVELS, _MOST_DUMMY_VALUES = 1_000, 10_000_000


def _returning(design: Design, nested_stay: bool) -> list[Grouping]:
    nested = [g.position for g in design.within.nested] if design.within and nested_stay else []
    return [grouping for grouping in design.absorbed if grouping.position not in nested]


def _can_return(design: Design, levels: int) -> bool:
    return levels <= _MOST_LEVELS and levels * design.n_obs <= _MOST_DUMMY_VALUES


def with_dummies(
    design: Design, fit: LeastSquares, nested_stay: bool, method: str, remedy: str
) -> tuple[Design, LeastSquares]:
    """The same fit, with further orthonormal coordinates for its absorbed effects.

    CR2 and the wild bootstrap depend on how fitting ties one cluster's residuals to another's.
    Effects that are nested in the clusters tie none, so only the rest return.
    """
    if not (design.within and (needed := _returning(design, nested_stay))):
        return design, fit
    size = level_starts(needed)[-1]
    if not _can_return(design, size):
        raise InferregError(
            f"{method} needs a column for each level of {listing(f'{g.name!r}' for g in needed)}: "
            f"{size:,} on {design.n_obs:,} rows. The limit is {_MOST_LEVELS:,} levels, and "
            f"{_MOST_DUMMY_VALUES:,} values. {remedy}"
        )
    rows = design.gather()
    dummies, w = fixed_effects.dummies(levels_of(needed, rows), size).toarray(), rows.weights
    lengths = np.sqrt(w @ dummies)
    if staying := design.within.nested if nested_stay else ():
        d = fixed_effects.dummies(levels := levels_of(staying, rows), level_starts(staying)[-1])
        system = fixed_effects.EffectSystem(levels, [grouping.size for grouping in staying], w)
        dummies -= d @ system.solve(d.T @ (dummies * w[:, None]))
    dummies = (dummies - w @ dummies / w.sum()) / lengths
    values, vectors = np.linalg.eigh((dummies.T * w) @ dummies)
    basis = dummies @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
    columns = fit.kept[1:] - 1
    rows = replace(rows, x=np.hstack([rows.x[:, columns], basis]))
    pivot = np.r_[design.pivot[columns], np.zeros(basis.shape[1]), design.pivot[-1]]
    wider = replace(design.with_rows(replace(rows, effect_leverage=None)), pivot=pivot, within=None)
    ridge = None if fit.ridge is None else np.pad(fit.ridge[fit.kept], (0, basis.shape[1]))
    refit = least_squares(partial(moments, wider), True, np.inf, ridge=ridge)
    return wider, replace(refit, rss=fit.rss, absorbed=fit.rank + fit.absorbed - refit.rank)
