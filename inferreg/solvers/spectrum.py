"""The eigendecomposition that ridge is solved from, by the cheapest route that keeps its digits.

Eigenvalues of a Gram matrix are in error by eps times the largest, so they serve only when the
problem is well conditioned. Otherwise they are the squared singular values of a root of it.
"""

from typing import NamedTuple

import numpy as np

from inferreg.arrays import Array, row_squares

RESOLVED = 1e-6  # a variance this large, beside those that it came from, keeps ten digits
_EPS = np.finfo(float).eps
_MOST_JACOBI = 200  # rank, above which Jacobi's method is kept for columns of unlike size


class Spectrum(NamedTuple):
    values: Array  # the positive eigenvalues
    vectors: Array  # as columns
    effects: Array  # c @ vectors, without that product's cancellation


def of_gram(gram: Array, c: Array, yy: float, size: float) -> Spectrum | None:
    """None if digits would be lost. `size` is the largest variance that went into `gram`.

    A redundant column is no obstacle: its eigenvalue and its effect are both mere rounding. That
    of a nearly redundant column can look the same, but its effect does not.
    """
    values, vectors = np.linalg.eigh(gram)
    size, diagonal, effects = values.max(initial=size), gram.diagonal(), c @ vectors
    kept = values > RESOLVED * size
    noise = 8 * _EPS * np.sqrt(len(c)) * size
    reach = np.linalg.norm(effects[kept] / values[kept]) + np.sqrt(yy / (size or 1))
    null = (values <= noise) & (np.abs(effects) <= noise * reach)
    if not (kept | null).all() or np.any(diagonal[diagonal > 0] < RESOLVED * size):
        return None
    return Spectrum(values[kept], vectors[:, kept] * (diagonal > 0)[:, None], effects[kept])


def of_root(z: Array, y: Array) -> Spectrum:
    """G = z z' and c = z y, where z has full column rank.

    Jacobi's method finds even the small singular values to high relative accuracy: Drmac and
    Veselic (2008), "New fast and accurate Jacobi SVD algorithm".
    """
    squares = row_squares(z)
    if z.shape[1] and (z.shape[1] <= _MOST_JACOBI or _unlike(squares)):
        from scipy.linalg.lapack import dgejsv

        lengths, left, right, work, _, _ = dgejsv(z, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
        lengths, turned = lengths * (work[0] / work[1]), y @ right
    else:
        left, lengths, right = np.linalg.svd(z, full_matrices=False)
        turned = right @ y
    kept = lengths**2 > 0
    vectors = left[:, kept] * (squares > 0)[:, None]
    return Spectrum(lengths[kept] ** 2, vectors, (lengths * turned)[kept])


def of_rows(z: Array, y: Array, most_rank: int) -> Spectrum:
    """The dual form, for a z with a row for each of many columns: z'z has G's eigenvalues."""
    values, vectors = np.linalg.eigh(z.T @ z)
    kept = values > RESOLVED * values.max()
    if kept.sum() >= most_rank:
        lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
        return Spectrum(values[kept], z @ (vectors / lengths), lengths * (y @ vectors))
    norms = np.sqrt(row_squares(z))  # rank is decided free of units
    triangle = np.linalg.qr(z / np.where(norms > 0, norms, 1)[:, None], mode="r")
    _, lengths, right = np.linalg.svd(triangle, full_matrices=False)
    span = right[lengths > 8 * _EPS * np.sqrt(len(y)) * lengths.max()][:most_rank]
    return of_root(z @ span.T, span @ y)


def _unlike(squares: Array) -> bool:
    return bool(np.any(squares[squares > 0] < RESOLVED * squares.max()))
