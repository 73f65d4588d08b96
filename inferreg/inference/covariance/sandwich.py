"""The sandwich, for any estimator whose rows are whitened. HC0 to HC3: MacKinnon and White (1985).

`covariance` gives the whole matrix, from rows of any number. `repeated_variances` gives its
diagonal for many sets of residuals at once, from rows in memory.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import BLOCK_VALUES, Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.formatting import quoted, row_list
from inferreg.inference.covariance import base, scores
from inferreg.inference.covariance.base import MOST_BLIND, Covariance, CovarianceChoice, RowDegrees
from inferreg.inference.covariance.clustered import clustered, cr1_factor, two_way
from inferreg.inference.covariance.cr2 import adjusted_rows
from inferreg.inference.covariance.scores import Whitened, cluster_squares, shown_terms, sum_by
from inferreg.inference.covariance.series import by_stretches, newey_west, stretches_for, usual_lags
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.solvers.least_squares import LeastSquares

LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}


def covariance(design: Design, fit: LeastSquares, choice: CovarianceChoice) -> Covariance:
    """With the unbiased noise variance and Student's t; the MLE replaces those two."""
    kind, is_small = choice.kind, choice.small_sample
    if kind == "HC2" and is_small and not _has_leverage(design):
        kind = "HC1"
    plain = Covariance(kind, kind, fit.rss / fit.df_resid, fit.df_resid)
    if kind == "classical":
        return plain
    if LEVERAGE_POWER.get(kind) and not _has_leverage(design):
        raise InferregError(
            f"{kind} needs each row's leverage, which is too costly with so many levels in "
            f"several absorbed groupings. Use {Remedy('cov', 'HC1')}, or {Remedy('cluster')}."
        )
    if kind in LEVERAGE_POWER:
        meat, heavy = design.total(partial(_heteroscedastic, fit, LEVERAGE_POWER[kind]))
        result = replace(plain, meat=meat * (fit.n / fit.df_resid if kind == "HC1" else 1))
        if is_small:
            label, degrees = f"{kind} with effective degrees of freedom", RowDegrees(fit, heavy)
            result = replace(result, label=label, satterthwaite=degrees, most_blind=MOST_BLIND)
    elif kind != "HAC":
        result, heavy = clustered(design, fit, plain, is_small)
    elif is_small:
        result, heavy = by_stretches(design, fit, plain)
    else:
        result, heavy = newey_west(design, fit, plain, choice.lags)
    if result.blind is None:
        result = replace(result, blind=heavy.u[heavy.leverage == 1])
    if is_small:
        assert result.meat is not None and result.blind is not None
        result = replace(result, meat=result.meat + plain.variance * result.blind.T @ result.blind)
    if len(fit.prior) and result.meat is not None:  # the bias from smoothing
        result = replace(result, meat=result.meat + plain.variance * fit.prior.T @ fit.prior)
    thin = [] if choice.clustered or is_small else _thin_notes(design, fit, result, heavy)
    undefined = _nan_notes(design, fit, result, heavy)
    return replace(result, notes=(*result.notes, *thin, *undefined))


def repeated_variances(
    design: Design, fit: LeastSquares, choice: CovarianceChoice, t: Array, residuals: Array
) -> Array:
    """A row for each row of `residuals`, which are whitened, and a column for each contrast.

    What `covariance` sets from the residuals, such as the length of a stretch, stays as for `fit`.
    """
    kind, e = choice.kind, residuals
    if kind == "classical":
        return np.outer(row_squares(e), row_squares(t)) / fit.df_resid
    if kind == "HAC" and choice.small_sample:
        design, kind = stretches_for(design, fit)[0], "CR2"
    if kind in ("CR1", "CR2"):
        return _repeated_clustered(design, fit, kind, t, e)
    rows = Whitened.of(fit, design.gather())
    pulls = rows.u @ t.T
    total = (e / rows.room ** LEVERAGE_POWER.get(kind, 0)) ** 2 @ pulls**2
    lags = (usual_lags(fit.n) if choice.lags is None else choice.lags) * (kind == "HAC")
    for lag in range(1, lags + 1):
        products = (e[:, lag:] * e[:, :-lag]) @ (pulls[lag:] * pulls[:-lag])
        total += 2 * (1 - lag / (lags + 1)) * products
    return np.asarray(total * (fit.n / fit.df_resid if kind == "HC1" else 1))


def _repeated_clustered(
    design: Design, fit: LeastSquares, kind: str, t: Array, residuals: Array
) -> Array:
    u = Whitened.of(fit, block := design.gather()).u
    ways = scores.with_intersection([block.groups[:, way.position] for way in design.clusters])
    rows = [u * np.sqrt(cr1_factor(design, fit, len(np.unique(labels)))) for labels in ways]
    if kind == "CR2":
        rows[:2] = [adjusted_rows(fit, block, labels) for labels in ways[:2]]
    if kind == "CR1" or not ways[1:]:
        pairs = zip(ways, rows, strict=True)
        totals = [cluster_squares(residuals, u @ t.T, labels) for labels, u in pairs]
        return np.asarray(sum(totals[:2]) - sum(totals[2:]))

    def variances(e: Array) -> Array:
        sums = (sum_by(labels, u * e[:, None])[1] for labels, u in zip(ways, rows, strict=True))
        return np.einsum("ij,ij->i", t @ two_way(*(s.T @ s for s in sums)), t)

    return np.array(list(map(variances, residuals)))


def _has_leverage(design: Design) -> bool:
    return not design.within or design.within.shared is not None


def robust_kind(design: Design) -> str:
    """HC3; but in small absorbed groups, where each row has much leverage, it is far too large."""
    if not design.within:
        return "HC3"
    return "HC2" if _has_leverage(design) else "HC1"


def _heteroscedastic(fit: LeastSquares, power: float, block: Block) -> tuple[Array, Whitened]:
    if block.x.size > BLOCK_VALUES // 2 and len(block) > 8 * fit.rank:
        # Two working copies of a whole block would fall out of the cache.
        halves = slice(len(block) // 2), slice(len(block) // 2, None)
        first, second = (_heteroscedastic(fit, power, block.take(half)) for half in halves)
        return first[0] + second[0], first[1] + second[1]
    rows = Whitened.of(fit, block)
    heavy = rows.heavy(fit)
    scaled = np.multiply(rows.u, (rows.residual / rows.room**power)[:, None], out=rows.u)
    return scaled.T @ scaled, heavy


def _thin_notes(
    design: Design, fit: LeastSquares, result: Covariance, heavy: Whitened
) -> list[Note]:
    """A robust error is read off the rows that decide the term, so it needs several."""
    terms = scores.judged_terms(design, fit)
    t, names = fit.loadings[terms], np.array(design.encoding.coefficient_names)[terms]
    degrees = RowDegrees(fit, heavy).if_few(t)
    thin = np.flatnonzero(np.isfinite(degrees) & ~result.unseen(t))
    thin = thin[base.falls_short(result.kind, degrees[thin], result.df)]
    if not (fit.rss and len(thin)):
        return []
    thin = thin[np.argsort(degrees[thin].round(6), kind="stable")]
    remedy = f" Use {Remedy('cov', 'robust')}, which allows for that." * (result.kind != "HAC")
    message = (
        f"A few rows decide the estimate of {quoted(names[thin], 4)}. Its {result.kind} interval "
        f"has in effect {'as few as ' if len(thin) > 1 else ''}{degrees[thin[0]]:.1f} degrees of "
        f"freedom, not {result.df:,}, so it can be too narrow.{remedy}"
    )
    return [remark("few_rows_for_robust", message, names[thin])]


def _nan_notes(
    design: Design, fit: LeastSquares, result: Covariance, heavy: Whitened
) -> list[Note]:
    terms = shown_terms(design, fit)
    t, names = fit.loadings[terms], np.array(design.encoding.coefficient_names)[terms]
    unseen, notes = result.unseen(t), []
    pinned, named = heavy.rows[heavy.leverage == 1], unseen.copy()
    if result.most_blind == MOST_BLIND:  # then what a cluster decides has a note already
        named &= ~np.isin(terms, result.confined)
    if named.any():
        message = (
            f"The fit passes exactly through data {row_list(pinned)} "
            f"(leverage 1, as for a level with one row), so {result.kind} standard errors do not "
            f"exist for {quoted(names[named], 4)}. Merge rare levels, or use classical errors."
        )
        notes.append(remark("leverage_one", message, names[named], pinned + 1))
    if np.any(null := np.isnan(result.variances(t)) & ~unseen):
        message = (
            f"The {result.kind} variance of {quoted(names[null], 4)} is not positive: shown as "
            "NaN. Use another covariance."
        )
        notes.append(remark("variance_undefined", message, names[null]))
    return notes
