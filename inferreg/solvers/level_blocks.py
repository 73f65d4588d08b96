"""A small matrix for each of many levels. The level is the last axis, so that steps vectorise."""

import numpy as np
from scipy import sparse

from inferreg.arrays import Array


def lower_factors(matrices: Array, is_definite: bool = False) -> Array:
    """Cholesky's. A column that repeats those before it, as in a level of one row, is zero."""
    root = np.zeros_like(matrices)
    for j in range(len(matrices)):
        column = matrices[j:, j]
        if j:
            column = column - np.einsum("ikg,kg->ig", root[j:, :j], root[j, :j])
        if is_definite:  # the identity plus a square, so only rounding could take it below one
            root[j:, j] = column / np.sqrt(np.maximum(column[0], 1))
            root[j, j] = np.maximum(root[j, j], 1)
        else:
            is_new = column[0] > 1e-12 * matrices[j, j]
            root[j:, j] = column / np.sqrt(np.where(is_new, column[0], np.inf))
    return root


def forward(root: Array, values: Array) -> Array:
    """The solution of root @ x = values, for each level; zero along a column that is zero."""
    solved = np.empty((*values.shape[:2], root.shape[2]))
    for j in range(len(root)):
        left = values[j]
        for k in range(j):
            left = left - root[j, k] * solved[k]
        np.divide(left, np.where(root[j, j] > 0, root[j, j], np.inf), out=solved[j])
    return solved


def block_matrix(matrices: Array) -> sparse.csr_array:
    """All levels at once, with the first row of each, then the second of each, and so on."""
    q, _, levels = matrices.shape
    columns = np.tile((np.arange(levels)[:, None] + levels * np.arange(q)).ravel(), q)
    values, starts = matrices.transpose(0, 2, 1).ravel(), q * np.arange(q * levels + 1)
    return sparse.csr_array((values, columns, starts), (q * levels, q * levels))
