"""The lasso, elastic net and group lasso on a few columns, in NumPy: small data needs no compiler.

Every lambda takes a semismooth Newton step at once: Hintermüller, Ito and Kunisch (2002). A step
solves for the groups that the optimality conditions now call for. Such steps can cycle, so a lambda
that is slow to settle starts again from the last one before it that has.
"""

import numpy as np

from inferreg.arrays import Array, power_of_two
from inferreg.solvers.active_set import TOLERANCE
from inferreg.solvers.vectors import ROUNDING

MOST_COLUMNS = 16
_WELL_POSED = 1e-8  # the least eigenvalue, as a share of the greatest
_STEPS, _STARTS = 10, 12


def small_path(
    gram: Array, c: Array, sizes: Array, l1: Array, l2: Array
) -> tuple[Array, Array] | None:
    """A solution for each row of `l1`, and its violation relative to that; or None, for a kernel.

    The columns are in groups of these `sizes`, and `l1` has a penalty for each group.
    """
    if not 0 < len(c) <= MOST_COLUMNS or not (is_live := gram.diagonal() > 0).any():
        return None
    values = np.linalg.eigvalsh(gram[is_live][:, is_live])
    if values[0] < _WELL_POSED * values[-1]:
        return None
    owner, one = np.repeat(np.arange(len(sizes)), sizes), np.eye(len(c))
    together, unit = 1.0 * (owner == owner[:, None]), power_of_two(np.abs(c).max())
    gram = (gram + gram.T) / (2 * values[-1])  # whitening leaves it a little lopsided
    c, l1, l2 = c / unit, l1[:, owner] / unit, l2[:, None] / values[-1]
    out, violation, pending = np.zeros(l1.shape), np.zeros(l1.shape), np.arange(len(l1))
    for step in range(1, _STEPS * _STARTS):
        b, limit = out[pending], l1[pending]
        gradient, length = c - b @ gram - l2[pending] * b, np.sqrt(b**2 @ together)
        score = gradient - limit * b / np.where(length, length, 1)
        violation[pending] = off = np.sqrt(score**2 @ together) - limit * (length == 0)
        noise = ROUNDING * (np.abs(b) @ np.abs(gram) + np.abs(c)) @ together
        if not len(pending := pending[~np.all(off <= TOLERANCE * limit + noise, axis=1)]):
            return out * (unit / values[-1]), np.max(violation / l1, axis=1, initial=0)
        if not step % _STEPS:
            solved = np.arange(len(out))
            solved[pending] = 0
            out[pending] = out[np.maximum.accumulate(solved)[pending]]
        b, limit = out[pending], l1[pending]
        gradient = c - b @ gram - l2[pending] * b
        reach = np.sqrt((b + gradient) ** 2 @ together)
        is_in = (reach > limit) & ((b * gradient) @ together >= 0)
        way = (b + gradient) * is_in / np.where(is_in, reach, 1)
        hessian = gram + l2[pending, None] * one
        if len(sizes) < len(c):  # a group's length bends across its own direction
            across = one - together * way[:, :, None] * way[:, None]
            hessian += across * (limit / np.where(is_in, reach - limit, 1))[:, :, None]
        hessian = np.where(is_in[:, :, None] & is_in[:, None], hessian, one)
        out[pending] = np.linalg.solve(hessian, (c * is_in - limit * way)[:, :, None])[:, :, 0]
    return None
