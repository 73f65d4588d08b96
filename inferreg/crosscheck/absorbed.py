"""Absorbed effects against the rows as they were read, and against statsmodels with dummies."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from inferreg.arrays import Array, row_squares
from inferreg.crosscheck.checks import judged, relative
from inferreg.crosscheck.linear import Reference, check_linear
from inferreg.crosscheck.plain import MOST_DENSE_ROWS, check_bias_reduced, needs_formula
from inferreg.data.design.blocks import Block, Within, levels_of
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import regress
from inferreg.results.records import Check

_MOST_WORK, _MOST_VALUES = 2e9, 5e6  # of the dummies: rows times columns squared, and not squared
_CERTIFIED = 1e-7


def _certificate(name: str, ours: Estimates, within: Within) -> Check:
    """Least squares leaves residuals that average zero in every group, and along every column."""
    design, coef = ours.design, ours.fit.coef[1:]
    effects, groupings, pivot = within.effects @ np.r_[-coef, 1], design.absorbed, design.pivot

    def of_block(block: Block) -> tuple[Array, ...]:
        levels, x, w = levels_of(groupings, block), block.x - pivot[:-1], block.weights
        residual = block.y - pivot[-1] - x @ coef - effects[levels].sum(axis=1)
        weighted = w * residual
        sums = np.sum([np.bincount(column, weighted, len(effects)) for column in levels.T], axis=0)
        size = np.abs(block.y) + np.abs(block.x) @ np.abs(coef)
        return sums, weighted @ x, w @ x**2, weighted @ residual, w @ size**2

    sums, pulls, squares, rss, size = within.raw.total(of_block)
    lengths = np.sqrt(np.r_[within.weights, squares])
    worst = np.max(np.abs(np.r_[sums, pulls]) / np.where(lengths > 0, lengths, 1))
    detail = (
        "The residuals of all rows average zero in every group, and are orthogonal to the columns."
    )
    return judged(name, "optimality", worst / np.sqrt(rss + 1e-14 * size or 1), detail, _CERTIFIED)


def _with_dummies(ours: Estimates, within: Within) -> Block:
    """Our estimated columns, and as many dummies as a pivoted QR finds to be independent."""
    block = within.raw.gather()
    dummies = np.zeros((len(block), len(within.weights)))
    np.put_along_axis(dummies, levels_of(ours.design.absorbed, block), 1, axis=1)
    centred = dummies - dummies.mean(axis=0)
    triangle, order = linalg.qr(centred.T @ centred, mode="r", pivoting=True)
    kept = order[np.abs(triangle.diagonal()) > 1e-9 * abs(triangle[0, 0])]
    return replace(block, x=np.hstack([block.x[:, ours.shown - 1], dummies[:, np.sort(kept)]]))


def _against_dummies(name: str, ours: Estimates, within: Within) -> list[Check]:
    detail, fit = "statsmodels with a dummy for each level.", ours.fit
    block, terms = _with_dummies(ours, within), slice(1, len(ours.shown) + 1)
    reference = Reference(block, np.arange(block.x.shape[1] + 1))
    errors = np.sqrt(fit.rss / fit.df_resid * row_squares(ours.loadings))
    differences = {
        "degrees of freedom": relative(fit.df_resid, reference.plain.df_resid),
        "coefficients": relative(ours.coef, reference.coef[terms], errors),
        "log-likelihood": relative(ours.log_likelihood, reference.plain.llf, 1.0),
    }
    checks = [judged(name, *item, detail, _CERTIFIED) for item in differences.items()]
    if needs_formula(ours):
        if len(block) > 2 * MOST_DENSE_ROWS:
            return checks
        x, back = reference.model.exog, reference.back[terms]
        return [*checks, *check_bias_reduced(name, ours, x, block.y, block.weights, back)]
    variances, blind = ours.covariance.variances(ours.loadings), ours.covariance.blind
    is_pinned = ours.choice.kind in ("HC2", "HC3") and blind is not None and blind.size
    if is_pinned or not (known := np.isfinite(variances)).any():
        return checks
    back = reference.back[terms][known]
    theirs = np.einsum("ij,jk,ik->i", back, reference.result(ours).cov_params(), back)
    if is_rescaled := ours.is_mle and not ours.choice.robust:
        theirs *= fit.n / (fit.n - within.rank)
        detail += " Its MLE divides by all the rows, and ours by those that the effects leave."
    if is_converted := ours.choice.clustered and within.nested_rank > 1:
        theirs *= fit.df_resid / (fit.df_resid + within.nested_rank - 1)
        detail += " It counts effects that are nested in the clusters, and we take those out."
    gap = relative(np.sqrt(variances[known]), np.sqrt(theirs))
    check = judged(name, "standard errors", gap, detail, _CERTIFIED)
    if (is_rescaled or is_converted) and check.status == "agrees":
        check = replace(check, status="convention")
    return [*checks, check]


def check_absorbed(name: str, ours: Estimates, seed: int, level: float) -> list[Check]:
    within = ours.design.within
    assert within
    checks, columns = [_certificate(name, ours, within)], len(within.weights) + ours.fit.rank
    if not ours.fit.rss:
        return checks
    if ours.fit.n * columns**2 <= _MOST_WORK and ours.fit.n * columns <= _MOST_VALUES:
        return checks + _against_dummies(name, ours, within)
    plain = ours.design.transformed(lambda block: replace(block, effect_leverage=None))
    design = replace(plain, within=None, absorbed=(), clusters=())
    found = check_linear(name, regress(design, CovarianceChoice()), seed, level)
    why = "There are too many levels for dummies, so statsmodels has the columns within groups."
    kept = (check for check in found if check.quantity == "coefficients")
    return checks + [replace(check, detail=f"{why} {check.detail}".strip()) for check in kept]
