"""What the sandwich needs beyond HC2 and CR2, where many columns were fitted and then debiased.

M projects off the columns that were fitted, and w holds an estimate's weights. For each row or
cluster g, column g of B is M_gg^(-1/2) w_g. The standard error is |B'e|, and with K = B'MB the
degrees of freedom are tr(K)² / tr(K²). For least squares, that is HC2 or CR2 itself.

Both are unbiased for equal, independent noise, and understate other noise once many columns are
fitted. Each residual then mixes in other rows' noise, so HC2 misses part of a noisy row's. That
bias is estimated from HC2's own variances and removed, if that raises the error; the df are those
of the corrected form. CR2 misses part of the noise that a cluster's rows share, so its variance is
raised by the shortfall that the residuals imply.
"""

from collections.abc import Sequence

import numpy as np

from inferreg.arrays import Array, ratio, row_squares
from inferreg.inference.covariance.cr2 import inverse_root
from inferreg.inference.covariance.scores import (
    cluster_squares,
    members_of,
    sum_by,
    with_intersection,
)

_UNSEEN = 1e-8  # of a row's variance, left in the residuals
_BATCH = 4_000_000  # values


def _by_row(basis: Array, weights: Array, residuals: Array) -> tuple[Array, Array, Array]:
    """The variances; the part of |w|² that the residuals can speak for; and tr(K²)."""
    m = np.eye(len(basis)) - basis @ basis.T
    seen = m.diagonal() > _UNSEEN
    room, mixing = m.diagonal()[seen], m[np.ix_(seen, seen)] ** 2
    plain = weights[:, seen] ** 2 / room
    d = 2 * plain - plain @ mixing / room  # what each squared residual counts for, once corrected
    variances = np.maximum(plain @ residuals[seen] ** 2, d @ residuals[seen] ** 2)
    return variances, row_squares(weights[:, seen]), np.einsum("ij,ij->i", d @ mixing, d)


def _by_cluster(
    basis: Array, weights: Array, residuals: Array, labels: Array
) -> tuple[Array, Array, Array]:
    members = members_of(labels)
    b, seen = np.empty_like(weights), np.zeros(len(weights))
    for rows in members:
        adjustment, varying = inverse_root(np.eye(len(rows)) - basis[rows] @ basis[rows].T)
        b[:, rows] = weights[:, rows] @ adjustment
        seen += row_squares(weights[:, rows] @ varying)
    variances = cluster_squares(residuals, b.T, labels)
    parts = basis, residuals, weights.T, b.T
    sums, totals, weight_sums, adjusted = (sum_by(labels, values)[1] for values in parts)
    squares, leaks, step = [], [], max(_BATCH // (len(members) * max(basis.shape[1], 1)), 1)
    for some in np.split(b, range(step, len(b), step)):
        # K is a diagonal less F F', where row g of F is that cluster's part of basis'B.
        diagonal = np.stack([row_squares(some[:, rows]) for rows in members], axis=1)
        f = np.stack([some[:, rows] @ basis[rows] for rows in members], axis=1)
        small = f @ f.swapaxes(1, 2) if f.shape[1] < f.shape[2] else f.swapaxes(1, 2) @ f
        mixed = np.sum(diagonal * (diagonal - 2 * np.sum(f**2, axis=2)), axis=1)
        squares.append(mixed + np.sum(small**2, axis=(1, 2)))
        # With D for the clusters' dummies, B'MD is diag(adjusted) - F sums'.
        leaks.append([np.einsum("tgk,gk->tg", f, sums), np.sum(f @ (sums.T @ sums) * f, axis=2)])
    along, across = (np.concatenate(part) for part in zip(*leaks, strict=True))
    heard = np.sum(adjusted.T * (adjusted.T - 2 * along) + across, axis=1)
    sizes = np.array([len(rows) for rows in members])
    # The variances of a row's own noise and of a cluster's shared noise, by their moments.
    lengths = row_squares(sums)
    cross = np.sum(sizes - lengths)
    of_totals = sizes @ (sizes - 2 * lengths) + np.sum((sums.T @ sums) ** 2)
    expected = np.array([[len(basis) - basis.shape[1], cross], [cross, of_totals]])
    found = np.linalg.lstsq(expected, [residuals @ residuals, totals @ totals], 1e-10)[0]
    alone, shared = np.maximum(found, 0)
    needed = alone * seen + shared * row_squares(weight_sums.T)
    shortfall = ratio(needed, alone * seen + shared * heard)
    return variances * np.fmax(shortfall, 1), seen, np.concatenate(squares)


def effective_units(values: Array, weights: Array, clusters: Sequence[Array]) -> float:
    """How many like rows or clusters would share a column's variation as evenly as these do.

    The df above count the rows that the controls bring in too, and so can be far more.
    """
    parts = weights * (values - np.average(values, weights=weights)) ** 2
    ways = [np.bincount(labels, parts) for labels in clusters] or [parts]
    return min(float(ratio(1, np.sum(ratio(way, way.sum()) ** 2))) for way in ways)


def robust_errors(
    basis: Array, weights: Array, residuals: Array, clusters: Sequence[Array] = ()
) -> tuple[Array, Array]:
    """A standard error and its df for each row of `weights`; `basis` has orthonormal columns.

    They are NaN where an estimate rests on rows that were fitted exactly. With two ways of
    clustering, the variance is the largest of the two-way one and each way's own, on the fewer df.
    """
    ways = with_intersection(clusters)
    found = [_by_cluster(basis, weights, residuals, labels) for labels in ways]
    variances, seen, squares = np.stack(found or [_by_row(basis, weights, residuals)], axis=1)
    if len(ways) == 3:
        variances[2] = variances[0] + variances[1] - variances[2]
    is_seen = seen.min(axis=0) > (1 - 1e-6) * row_squares(weights)
    errors, df = np.sqrt(variances.max(axis=0)), ratio(seen**2, squares)[:2].min(axis=0)
    return np.where(is_seen, errors, np.nan), np.where(is_seen, df, np.nan)
