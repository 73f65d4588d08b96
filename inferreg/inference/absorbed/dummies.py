"""Absorbed effects brought back as columns, for the methods that must see them.

CR2 and the wild bootstrap depend on how fitting ties one cluster's residuals to another's. Effects
that are nested in the clusters tie none (Pustejovsky and Tipton, 2018), so only the rest return.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.data.design.blocks import Design, Grouping
from inferreg.data.design.within import level_starts, levels_of
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.moments.products import moments
from inferreg.solvers.effects import EffectSystem
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.levels import add_by_level, less_effects

_MOST_LEVELS, _MOST_VALUES = 1_000, 10_000_000


def returning(design: Design, nested_stay: bool) -> list[Grouping]:
    nested = [g.position for g in design.within.nested] if design.within and nested_stay else []
    return [grouping for grouping in design.absorbed if grouping.position not in nested]


def can_return(design: Design, nested_stay: bool) -> bool:
    levels = sum(grouping.size for grouping in returning(design, nested_stay))
    return levels <= _MOST_LEVELS and levels * design.n_obs <= _MOST_VALUES


def with_dummies(
    design: Design, fit: LeastSquares, nested_stay: bool, method: str, remedy: str
) -> tuple[Design, LeastSquares]:
    """The same fit, with further orthonormal coordinates after its own."""
    if not (design.within and (needed := returning(design, nested_stay))):
        return design, fit
    size = level_starts(needed)[-1]
    if not can_return(design, nested_stay):
        raise InferregError(
            f"{method} needs a column for each level of {listing(f'{g.name!r}' for g in needed)}: "
            f"{size:,} on {design.n_obs:,} rows. The limit is {_MOST_LEVELS:,} levels, and "
            f"{_MOST_VALUES:,} values. {remedy}"
        )
    rows = design.gather()
    dummies, w = np.zeros((len(rows), size)), rows.weights
    np.put_along_axis(dummies, levels_of(needed, rows), 1, axis=1)
    lengths = np.sqrt(w @ dummies)
    if staying := design.within.nested if nested_stay else ():
        levels, sums = levels_of(staying, rows), np.zeros((level_starts(staying)[-1], size))
        system = EffectSystem(levels, [grouping.size for grouping in staying], w)
        dummies = less_effects(
            dummies, levels, system.solve(add_by_level(sums, levels, dummies, w))
        )
    dummies = (dummies - w @ dummies / w.sum()) / lengths
    values, vectors = np.linalg.eigh((dummies.T * w) @ dummies)
    basis = dummies @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
    columns = fit.kept[1:] - 1
    rows = replace(rows, x=np.hstack([rows.x[:, columns], basis]), level_share=None)
    pivot = np.r_[design.pivot[columns], np.zeros(basis.shape[1]), design.pivot[-1]]
    wider = replace(design.with_rows(replace(rows, effect_leverage=None)), pivot=pivot, within=None)
    refit = least_squares(partial(moments, wider), True, np.inf)
    return wider, replace(refit, rss=fit.rss, absorbed=fit.parameters - refit.rank)
