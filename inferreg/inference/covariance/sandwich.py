"""The sandwich, for any estimator whose rows are whitened. HC0 to HC3: MacKinnon and White (1985).

`covariance` gives the whole matrix, from rows of any number. `repeated_variances` gives its
diagonal for many sets of residuals at once, from rows in memory.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import BLOCK_VALUES, Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.errors import InferregError
from inferreg.formatting import quoted, row_list
from inferreg.inference.covariance.base import Covariance, CovarianceChoice, RowDegrees, falls_short
from inferreg.inference.covariance.clustered import clustered, cr1_factor
from inferreg.inference.covariance.cr2 import adjusted_rows, is_affordable
from inferreg.inference.covariance.newey_west import newey_west, usual_lags
from inferreg.inference.covariance.scores import (
    Whitened,
    cluster_squares,
    judged_terms,
    shown_terms,
    with_intersection,
)
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy, bootstrap_of
from inferreg.solvers.least_squares import LeastSquares

LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}
_MANY_CLUSTERS = 5_000  # past which CR2 is slow, and all but CR1 unless a few decide a term


def covariance(design: Design, fit: LeastSquares, choice: CovarianceChoice) -> Covariance:
    """With the unbiased noise variance and Student's t; the MLE replaces those two."""
    base = Covariance(choice.kind, choice.kind, fit.rss / fit.df_resid, fit.df_resid)
    if choice.kind == "classical":
        return base
    if LEVERAGE_POWER.get(choice.kind) and not _has_leverage(design):
        raise InferregError(
            f"{choice.kind} needs each row's leverage, which is too costly with so many levels in "
            f"several absorbed groupings. Use {Remedy('cov', 'HC1')}, or {Remedy('cluster')}."
        )
    if choice.kind in LEVERAGE_POWER:
        meat, heavy = design.total(partial(_heteroscedastic, fit, LEVERAGE_POWER[choice.kind]))
        meat *= fit.n / fit.df_resid if choice.kind == "HC1" else 1
        result = replace(base, meat=meat, row_degrees=RowDegrees(fit, heavy))
    elif choice.kind == "HAC":
        result, heavy = newey_west(design, fit, base, choice.lags)
    else:
        result, heavy = clustered(design, fit, base)
    result = replace(result, blind=heavy.u[heavy.leverage == 1])
    thin = [] if choice.clustered else _thin_term_notes(design, fit, result, heavy)
    notes = (*result.notes, *thin, *_undefined_notes(design, fit, result, heavy))
    return replace(result, notes=notes, is_rough=result.is_rough or bool(thin))


def repeated_variances(
    design: Design, fit: LeastSquares, choice: CovarianceChoice, t: Array, residuals: Array
) -> Array:
    """A row for each row of `residuals`, which are whitened, and a column for each contrast."""
    block, kind, e = design.gather(), choice.kind, residuals
    rows = Whitened.of(fit, block)
    pulls = (adjusted_rows(fit, block) if kind == "CR2" else rows.u) @ t.T
    if kind == "classical":
        return np.outer(row_squares(e), row_squares(t)) / fit.df_resid
    if choice.clustered:
        ways = with_intersection([block.groups[:, way.position] for way in design.clusters])
        parts = (cluster_squares(e, pulls, labels) for labels in ways)
        totals = [
            total * (cr1_factor(design, fit, g) if kind == "CR1" else 1) for total, g in parts
        ]
        return np.asarray(sum(totals[:2]) - sum(totals[2:]))
    total = (e / rows.room ** LEVERAGE_POWER.get(kind, 0)) ** 2 @ pulls**2
    lags = (usual_lags(fit.n) if choice.lags is None else choice.lags) * (kind == "HAC")
    for lag in range(1, lags + 1):
        products = (e[:, lag:] * e[:, :-lag]) @ (pulls[lag:] * pulls[:-lag])
        total += 2 * (1 - lag / (lags + 1)) * products
    return np.asarray(total * (fit.n / fit.df_resid if kind == "HC1" else 1))


def _has_leverage(design: Design) -> bool:
    return not design.within or design.within.shared is not None


def robust_kind(design: Design) -> str:
    """HC3; but in small absorbed groups, where each row has much leverage, it is far too large."""
    if not design.within:
        return "HC3"
    return "HC2" if _has_leverage(design) else "HC1"


def with_effective_df(robust: Covariance) -> Covariance:
    """HC errors that give each contrast its own df, and so need no caution about them."""
    return replace(
        robust,
        label=f"{robust.kind} with effective degrees of freedom",
        satterthwaite=robust.row_degrees,
        notes=tuple(note for note in robust.notes if note.code != "few_rows_for_robust"),
        is_rough=False,
    )


def for_small_samples(design: Design, fit: LeastSquares, robust: Covariance) -> Covariance:
    """The like of `robust` that corrects for leverage, and gives each contrast its own df.

    That is `robust_kind` for rows, and CR2 for clusters; or, failing those, `robust` itself.
    """
    if robust.row_degrees:
        wanted = CovarianceChoice(robust_kind(design))
        return with_effective_df(
            robust if robust.kind == wanted.kind else covariance(design, fit, wanted)
        )
    if robust.kind != "CR1" or len(design.clusters) > 1 or not is_affordable(design, fit):
        return robust
    matters = robust.is_rough or design.clusters[0].size <= _MANY_CLUSTERS
    return covariance(design, fit, CovarianceChoice("CR2")) if matters else robust


def _heteroscedastic(fit: LeastSquares, power: float, block: Block) -> tuple[Array, Whitened]:
    if block.x.size > BLOCK_VALUES // 2 and len(block) > 8 * fit.rank:
        # Two working copies of a whole block would fall out of the cache.
        halves = slice(len(block) // 2), slice(len(block) // 2, None)
        first, second = (_heteroscedastic(fit, power, block.take(half)) for half in halves)
        return first[0] + second[0], first[1] + second[1]
    rows = Whitened.of(fit, block)
    heavy = rows.heavy(fit)
    scores = np.multiply(rows.u, (rows.residual / rows.room**power)[:, None], out=rows.u)
    return scores.T @ scores, heavy


def _thin_term_notes(
    design: Design, fit: LeastSquares, result: Covariance, heavy: Whitened
) -> list[Note]:
    """A robust error is read off the rows that decide the term, so it needs several."""
    terms = judged_terms(design, fit)
    t, names = fit.loadings[terms], np.array(design.encoding.coefficient_names)[terms]
    degrees = RowDegrees(fit, heavy).if_few(t)
    thin = np.flatnonzero(np.isfinite(degrees) & ~result.unseen(t))
    thin = thin[falls_short(result.kind, degrees[thin], result.df)]
    if not (fit.rss and len(thin)):
        return []
    thin = thin[np.argsort(degrees[thin].round(6), kind="stable")]
    remedy = "" if result.kind == "HAC" else f" Check it with {bootstrap_of(names[thin[0]])}."
    message = (
        f"A few rows decide the estimate of {quoted(names[thin], 4)}. Its {result.kind} interval "
        f"has in effect {'as few as ' if len(thin) > 1 else ''}{degrees[thin[0]]:.1f} degrees of "
        f"freedom, not {result.df:,}, so it can be too narrow.{remedy}"
    )
    return [remark("few_rows_for_robust", message, names[thin])]


def _undefined_notes(
    design: Design, fit: LeastSquares, result: Covariance, heavy: Whitened
) -> list[Note]:
    terms = shown_terms(design, fit)
    t, names = fit.loadings[terms], np.array(design.encoding.coefficient_names)[terms]
    unseen, notes = result.unseen(t), []
    if unseen.any():
        pinned = heavy.rows[heavy.leverage == 1]
        message = (
            f"The fit passes exactly through data {row_list(pinned)} "
            f"(leverage 1, as for a level with one row), so {result.kind} standard errors do not "
            f"exist for {quoted(names[unseen], 4)}. Merge rare levels, or use classical errors."
        )
        notes.append(remark("leverage_one", message, names[unseen], pinned + 1))
    if np.any(null := np.isnan(result.variances(t)) & ~unseen):
        message = (
            f"The {result.kind} variance of {quoted(names[null], 4)} is not positive: shown as NaN."
        )
        notes.append(
            remark("variance_undefined", message + " Use another covariance.", names[null])
        )
    return notes
