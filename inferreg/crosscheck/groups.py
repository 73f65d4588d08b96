"""The group lasso against its optimality conditions on the rows. statsmodels has no such model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.crosscheck.checks import judged
from inferreg.crosscheck.penalized import OPTIMALITY, RowObjective, check_penalized
from inferreg.data.design.blocks import Block, Design
from inferreg.results.records import Check
from inferreg.tuning.lambdas import Tuned

_NULL = 1e-10  # an eigenvalue of a group's correlations
_ROUNDING = 16 * np.finfo(float).eps


def _products(
    centre: Array, scale: Array, groups: Sequence[Sequence[int]], block: Block
) -> tuple[Array, ...]:
    z = (block.x - centre) / scale * np.sqrt(block.weights)[:, None]
    return block.weights.sum(), *(z[:, own].T @ z[:, own] for own in groups)


def _violation(products: Array, gradient: Array, b: Array, lam: float, spread: float) -> float:
    """Less what rounding in the group's own cross-products can explain."""
    values, vectors = np.linalg.eigh(products)
    lengths, vectors = np.sqrt(values[values > _NULL]), vectors[:, values > _NULL]
    pull, theta = gradient @ vectors / lengths, b @ vectors * lengths
    limit = lam * np.sqrt(len(lengths))
    if not 0 < limit < np.inf:
        return 0.0
    rounding = _ROUNDING * spread / lengths.min() ** 2
    if not theta.any():
        return float((np.linalg.norm(pull) - rounding) / limit - 1)
    return float((np.linalg.norm(pull - limit * theta / np.linalg.norm(theta)) - rounding) / limit)


def check_group_lasso(
    name: str, design: Design, fit: Tuned, coef: Array, groups: Sequence[Sequence[int]]
) -> list[Check]:
    if fit.path.relaxed or not fit.lam:
        return check_penalized(name, design, fit, coef, 0)
    rows, free = RowObjective.of(fit, design, coef), fit.path.problem.free
    weight, *products = design.total(partial(_products, rows.centre[:-1], rows.scale, groups))
    b, violations = coef[1:] * rows.scale, [abs(rows.mean_residual) / rows.spread]
    violations += np.abs(rows.gradient[free] / fit.lam).tolist()
    for own, block in zip(map(list, groups), products, strict=True):
        state = block / weight, rows.gradient[own], b[own]
        violations.append(_violation(*state, rows.l1[own[0]], rows.spread))
    detail = "The KKT conditions of each group, recomputed from all rows, relative to its penalty."
    return [judged(name, "optimality", float(np.max(violations)), detail, OPTIMALITY)]
