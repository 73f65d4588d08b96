"""The df of a contrast whose variance rests on estimated parameters, and its adjusted error.

Satterthwaite (1946); for a joint test, Fai and Cornelius (1996); and Kenward and Roger (1997), in
the form that is linear in the covariance's elements. The noise's size is profiled out, so its part
is known exactly, and every other derivative is taken along one standard error of the parameters.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import splu

from inferreg.arrays import Array
from inferreg.noise.likelihood import Solution
from inferreg.noise.residuals import Residuals
from inferreg.solvers.newton import STEP, hessian_at

_INSIDE = 0.01  # an SD, relative to the noise in a level's mean


def directions(hessian: Array) -> tuple[Array, Array]:
    """As rows, with the standard error along each. Along any other, the deviance is flat."""
    bends, axes = np.linalg.eigh(hessian)
    return axes.T[bends > 1e-5], np.sqrt(2 / bends[bends > 1e-5])


def _off_the_boundary(fit: Solution) -> Solution:
    """Just inside it, so that a variance of zero still counts as one that was estimated."""
    x = fit.minimum.x
    is_size = np.concatenate([[], *(rows == columns for _, rows, columns in fit.criterion.places)])
    inside = np.where((is_size > 0) & (np.abs(x) < _INSIDE), _INSIDE, x)
    return replace(fit, minimum=replace(fit.minimum, x=inside)) if np.any(inside != x) else fit


def _expected_hessian(fit: Solution) -> Array:
    """Of random effects under REML: minus that of the determinants, in the variances themselves."""
    criterion, x, df = fit.criterion, fit.minimum.x, fit.criterion.df

    def along(move: Array) -> float:
        factors, moved = [], map(criterion.factors, (x + move, x - move))
        for at, *ends in zip(fit.factors, *moved, strict=True):
            change = at @ np.subtract(*ends).T / 2
            values, vectors = np.linalg.eigh(at @ at.T + change + change.T)
            factors.append(vectors * np.sqrt(np.maximum(values, 0)))
        reduced = criterion.reduced(x, factors) or fit.reduced
        return -df * np.expm1((reduced.log_volume - fit.reduced.log_volume) / df)

    return hessian_at(along, 0 * x, along(0 * x))


def _inflation(fit: Solution, axes: Array, errors: Array) -> Array:
    """Kenward and Roger's covariance, over the usual one."""
    criterion, random, rows = fit.criterion, fit.random, fit.criterion.rows
    if not isinstance(rows, Residuals):
        rows = Residuals.of(fit.plain.design, random, fit.plain.fit, np.zeros(0))
    back = np.linalg.inv(fit.reduced.root[:-1, :-1]).T
    x, added = rows.m[:, :-1] @ back, np.zeros_like(back)

    def solved(at: Array) -> Array:
        """V⁻¹X."""
        factors, matrix = criterion.factors(at), rows.whitening(at[criterion.split :])[0]
        if not factors:
            return matrix.T @ (matrix @ x)
        means = criterion.marginal(at)[0].posterior(random.by_grouping(factors)).means
        return matrix.T @ (matrix @ (x - rows.z @ (means[:, :-1] @ back)))

    unwhitened = splu(rows.whitening(fit.rest)[0].T.tocsc()).solve
    for axis, error in zip(STEP * axes, errors / (2 * STEP), strict=True):
        change = (solved(fit.minimum.x + axis) - solved(fit.minimum.x - axis)) * error
        parts, sums = [unwhitened(change)], np.split(rows.z.T @ change, random.starts[1:])
        for factor, part in zip(random.by_grouping(fit.factors), sums, strict=False):
            parts.append((factor.T @ part.reshape(len(factor), -1)).reshape(part.shape))
        within = x.T @ change
        added += sum(part.T @ part for part in parts) - within.T @ within
    return np.eye(len(added)) + 2 * added


@dataclass(frozen=True)
class MixedDegrees:
    """A contrast's estimated variance is taken as a multiple of chi-squared."""

    changes: Array  # the covariance's relative change along each direction
    noise_df: float
    inflation: Array | None = None  # Kenward and Roger's

    @classmethod
    def at(cls, fit: Solution, is_adjusted: bool = False) -> "MixedDegrees":
        """The information is the observed one; but as in pbkrtest, not for their random effects."""
        if is_expected := is_adjusted and not fit.residuals:
            fit = _off_the_boundary(fit)
        criterion, best, x = fit.criterion, fit.reduced, fit.minimum.x
        axes, errors = directions(_expected_hessian(fit) if is_expected else fit.minimum.hessian)

        def covariance(moved: Array) -> Array:
            reduced = criterion.reduced(moved) or best
            half = np.linalg.solve(reduced.root[:-1, :-1], best.root[:-1, :-1])
            if is_expected:
                return half.T @ half * np.exp((best.log_volume - reduced.log_volume) / criterion.df)
            return half.T @ half * reduced.rss / best.rss

        changes = np.zeros((len(axes), criterion.fit.rank, criterion.fit.rank))
        for i, move in enumerate(STEP * axes):
            changes[i] = (covariance(x + move) - covariance(x - move)) * errors[i] / (2 * STEP)
        return cls(changes, criterion.df, _inflation(fit, axes, errors) if is_adjusted else None)

    def of(self, contrasts: Array) -> float:
        """Several orthonormal ones are first turned to those whose df differ most."""
        if self.inflation is not None and len(contrasts) > 1:
            return self.joint(contrasts)[0]
        changes = contrasts @ self.changes @ contrasts.T
        each = self.each(np.linalg.eigh(np.sum(changes @ changes, axis=0))[1].T @ contrasts)
        return float(each.min() if each.min() <= 2 else 2 + 1 / np.mean(1 / (each - 2)))

    def each(self, t: Array) -> Array:
        t = t / np.maximum(np.linalg.norm(t, axis=1, keepdims=True), 1e-300)
        squares = sum((np.vecdot(t @ change, t) ** 2 for change in self.changes), np.zeros(len(t)))
        return np.asarray(2 / (2 / self.noise_df + squares))

    def joint(self, contrasts: Array) -> tuple[float, float]:
        """Kenward and Roger's df for these orthonormal ones, and their factor on its F."""
        q, changes = len(contrasts), contrasts @ self.changes @ contrasts.T
        first = np.sum(np.einsum("kii->k", changes) ** 2) + 2 * q * q / self.noise_df
        second = np.sum(changes**2) + 2 * q / self.noise_df
        b, g = (first + 6 * second) / (2 * q), ((q + 1) * first / second - q - 4) / (q + 2)
        c = np.array([g, q - g, q + 2 - g]) * b / (3 * q + 2 * (1 - g))
        ratio = (1 + c[0]) / (1 - c[1]) ** 2 / (1 - c[2]) * (1 - second / q) ** 2
        df = 4 + (q + 2) / (ratio - 1)
        factor = df / (df - 2) * (1 - second / q)
        return (df, factor) if df > 0 and factor > 0 else (np.nan, np.nan)
