"""CR2 and its degrees of freedom, under the identity working model.

Bell and McCaffrey (2002); Pustejovsky and Tipton (2018), "Small-sample methods for cluster-robust
variance estimation and hypothesis testing in fixed effects models".

With V the unweighted rows in orthonormal coordinates, the residuals' working covariance is
I + Z C Z', where Z = V and C = -I; or with weights, Z = [V, WV] and C = [[V'W²V, -I], [-I, 0]].
A rotation of a cluster's rows changes nothing, so a large cluster is replaced by the triangle of
its QR decomposition, and no matrix is larger than twice the number of coefficients.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, level_starts, levels_of
from inferreg.data.design.grouping import is_nested
from inferreg.formatting import listing
from inferreg.inference.covariance.scores import Whitened, members_of
from inferreg.moments.products import moments
from inferreg.notes import InferregError, Remedy
from inferreg.solvers.fixed_effects import EffectSystem, add_by_level, less_effects
from inferreg.solvers.least_squares import LeastSquares, least_squares

_MOST_VALUES = 5e7
_MOST_WORK = 2e10
_ALONE = 1e-8


def _compressed(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def _working_rows(fit: LeastSquares, block: Block) -> tuple[Array, Array]:
    """[Z, residual], with the weights rescaled to average one; and the roots of those weights."""
    whitened = Whitened.of(fit, block)
    root = np.sqrt(block.weights / (fit.weight / fit.n))[:, None]
    parts = [whitened.u] if block.w is None else [whitened.u / root, whitened.u * root]
    return np.hstack([*parts, whitened.residual[:, None] / root]), root


def _core(z: Array, k: int) -> Array:
    if z.shape[1] == k:
        return -np.eye(k)
    return np.block([[z[:, k:].T @ z[:, k:], -np.eye(k)], [-np.eye(k), np.zeros((k, k))]])


def inverse_root(covariance: Array) -> tuple[Array, Array]:
    """Of one cluster's residuals: CR2's adjustment A, and the directions in which they vary."""
    values, vectors = np.linalg.eigh(covariance)
    seen = values > 1e-10  # a generalised inverse, for terms that are nested in the clusters
    return (vectors[:, seen] / np.sqrt(values[seen])) @ vectors[:, seen].T, vectors[:, seen]


def _adjusted(z: Array, core: Array, k: int) -> tuple[Array, Array]:
    """For one cluster: A W V, and the part of Z that A sees."""
    adjustment, seen = inverse_root(np.eye(len(z)) + z @ core @ z.T)
    return adjustment @ z[:, -k:], seen @ (seen.T @ z)


def adjusted_rows(fit: LeastSquares, block: Block, labels: Array) -> Array:
    """What CR2 multiplies each row's whitened residual by. `block` has all the fit's rows."""
    rows, root = _working_rows(fit, block)
    core, adjusted = _core(rows[:, :-1], fit.rank), np.empty((len(block), fit.rank))
    for members in members_of(labels).values():
        rotation, triangle = np.linalg.qr(rows[members, :-1])
        adjusted[members] = rotation @ _adjusted(triangle, core, fit.rank)[0]
    return adjusted / root


@dataclass(frozen=True)
class Satterthwaite:
    """Rows are those of every cluster, stacked.

    A term that is nested in the clusters has no residual to be judged by, so A W V has few
    directions however many such terms there are. It is kept as `adjusted @ directions.T`.
    """

    z: Array
    cored: Array  # Z C
    adjusted: Array
    directions: Array
    starts: Array
    _known: dict[bytes, float] = field(default_factory=dict, init=False)

    def of(self, contrasts: Array) -> float:
        """Hotelling's approximate degrees of freedom; for one contrast, Satterthwaite's."""
        if (key := contrasts.tobytes()) not in self._known:
            self._known[key] = self._degrees(contrasts)
        return self._known[key]

    def _by_cluster(self, values: Array, a: Array) -> Array:
        """For each row of `a`, each cluster's sum of `values` with those weights."""
        layout = np.arange(len(values)), np.r_[self.starts, len(values)]
        return np.array([sparse.csr_array((row, *layout)) @ values for row in a])

    def _degrees(self, contrasts: Array) -> float:
        q, clusters, k = len(contrasts), len(self.starts), self.z.shape[1]
        if q > 1 and q * q * clusters * k * min(clusters, k) > _MOST_WORK:
            return min(self.of(row[None]) for row in contrasts)
        contrasts = contrasts / np.maximum(np.abs(contrasts).max(axis=1, keepdims=True), 1e-300)
        a = contrasts @ self.directions @ self.adjusted.T
        f, cored = self._by_cluster(self.z, a), self._by_cluster(self.cored, a)
        expected = a @ a.T + np.einsum("sgk,tgk->st", cored, f)
        values, vectors = np.linalg.eigh(expected)
        if values[0] <= 1e-12 * np.sum(contrasts**2):
            return np.nan
        white = (vectors / np.sqrt(values)).T
        a, f, cored = (np.tensordot(white, part, 1) for part in (a, f, cored))
        # P[s, t] is diagonal plus low rank; the variance of the standardised meat needs the sum
        # of tr(P[s, t]²) over s and t, and the same trace for the sum of P[s, s].
        diagonal = np.add.reduceat((a * a).sum(0), self.starts)
        total = _trace_of_square(diagonal, np.hstack([*cored]), np.hstack([*f]))
        if q == 1:
            return 1 / total
        for s in range(q):
            for t in range(s + 1):
                diagonal = np.add.reduceat(a[s] * a[t], self.starts)
                total += (2 - (s == t)) * _trace_of_square(diagonal, cored[s], f[t])
        return float(q * (q + 1) / total)


def _trace_of_square(diagonal: Array, left: Array, right: Array) -> float:
    """tr((diag(diagonal) + left right')²), through whichever product is smaller."""
    small = left @ right.T if len(left) <= left.shape[1] else right.T @ left
    mixed = diagonal @ (diagonal + 2 * np.einsum("ij,ij->i", left, right))
    return float(mixed + np.sum(small * small.T))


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
    """As rows: the directions in which one cluster has all the leverage."""
    if np.sum(z[:, :k] * z[:, -k:]) < 1 - _ALONE:
        return np.zeros((0, k))
    span = np.linalg.qr(z[:, :k].T)[0]
    values, vectors = np.linalg.eigh((z[:, :k] @ span).T @ (z[:, -k:] @ span))
    return np.asarray((span @ vectors[:, values > 1 - _ALONE]).T)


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
    clusters, at = dict[int, Array](), design.clusters[0].position

    def by_cluster(block: Block) -> dict[int, Array]:
        rows = _working_rows(fit, block)[0]
        return {key: _compressed(rows[i]) for key, i in members_of(block.groups[:, at]).items()}

    for part in design.map(by_cluster):
        for key, rows in part.items():
            clusters[key] = _compressed(np.r_[clusters[key], rows]) if key in clusters else rows
    stacked = np.concatenate([clusters[key] for key in sorted(clusters)])
    starts = np.cumsum([0] + [len(clusters[key]) for key in sorted(clusters)])[:-1]
    z, residuals = stacked[:, :-1], stacked[:, -1]
    core = _core(z, k)
    parts = [_adjusted(rows, core, k) for rows in np.split(z, starts[1:])]
    blind = np.concatenate([_decided_alone(rows, k) for rows in np.split(z, starts[1:])])
    # Only the part of Z that the adjustment sees ever meets it.
    adjusted, z = (np.concatenate(part) for part in zip(*parts, strict=True))
    scores = np.add.reduceat(adjusted * residuals[:, None], starts)
    directions, live = _row_space(adjusted), _row_space(z)
    z = z @ live
    cored = z @ (live.T @ core @ live)
    degrees = Satterthwaite(z, cored, adjusted @ directions, directions[terms], starts)
    return scores[:, terms].T @ scores[:, terms], degrees, blind[:, terms]


def _row_space(matrix: Array) -> Array:
    """An orthonormal basis, as columns. The matrix's entries are of order 1 or less."""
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
    dummies, w = np.zeros((len(rows), size)), rows.weights
    np.put_along_axis(dummies, levels_of(needed, rows), 1, axis=1)
    lengths = np.sqrt(w @ dummies)
    if staying := design.within.nested if nested_stay else ():
        levels, sums = levels_of(staying, rows), np.zeros((level_starts(staying)[-1], size))
        system = EffectSystem(levels, [grouping.size for grouping in staying], w)
        effects = system.solve(add_by_level(sums, levels, dummies, w))
        dummies = less_effects(dummies, levels, effects)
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
