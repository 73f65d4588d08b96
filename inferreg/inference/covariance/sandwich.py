"""The choice among sandwich covariances, and HC0 to HC3: MacKinnon and White (1985)."""

from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import BLOCK_VALUES, Array, ratio, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.formatting import quoted, row_list
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.clustered import clustered
from inferreg.inference.covariance.newey_west import newey_west
from inferreg.inference.covariance.scores import Whitened
from inferreg.notes import Note, remark
from inferreg.solvers.least_squares import LeastSquares

_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}


def covariance(design: Design, fit: LeastSquares, choice: CovarianceChoice) -> Covariance:
    """With the unbiased noise variance and Student's t; the MLE replaces those two."""
    base = Covariance(choice.kind, choice.kind, fit.rss / fit.df_resid, fit.df_resid)
    if choice.kind == "classical":
        return base
    if choice.kind in _LEVERAGE_POWER:
        meat, heavy = design.total(partial(_heteroscedastic, fit, _LEVERAGE_POWER[choice.kind]))
        result = replace(base, meat=meat * (fit.n / fit.df_resid if choice.kind == "HC1" else 1))
    elif choice.kind == "HAC":
        result, heavy = newey_west(design, fit, base, choice.lags)
    else:
        result, heavy = clustered(design, fit, base)
    result = replace(result, blind=heavy.u[heavy.leverage == 1])
    return replace(result, notes=(*result.notes, *_fragility_notes(design, fit, result, heavy)))


def _heteroscedastic(fit: LeastSquares, power: float, block: Block) -> tuple[Array, Whitened]:
    if block.x.size > BLOCK_VALUES // 2 and len(block) > 8 * fit.rank:
        # Two working copies of a whole block would fall out of the cache.
        halves = slice(len(block) // 2), slice(len(block) // 2, None)
        first, second = (_heteroscedastic(fit, power, block.take(half)) for half in halves)
        return first[0] + second[0], first[1] + second[1]
    rows = Whitened.of(fit, block)
    heavy = rows.heavy()
    inflated = rows.residual / np.where(rows.leverage < 1, 1 - rows.leverage, 1) ** power
    scores = np.multiply(rows.u, inflated[:, None], out=rows.u)
    return scores.T @ scores, heavy


def _fragility_notes(
    design: Design, fit: LeastSquares, result: Covariance, heavy: Whitened
) -> list[Note]:
    """A robust error is read off a term's own residuals, so a term needs several rows."""
    t, names = fit.loadings[fit.kept], np.array(design.encoding.coefficient_names)[fit.kept]
    unseen, notes = result.unseen(t), []
    if unseen.any():
        message = (
            f"The fit passes exactly through data {row_list(heavy.rows[heavy.leverage == 1])} "
            f"(leverage 1, as for a level with one row), so {result.kind} standard errors do not "
            f"exist for {quoted(names[unseen], 4)}. Merge rare levels, or use classical errors."
        )
        notes.append(remark("leverage_one", message))
    shares = ratio((t @ heavy.u.T) ** 2, row_squares(t)[:, None])
    if fit.rss and np.any(fragile := (row_squares(shares) > 1 / 4) & ~unseen):
        message = (
            f"The estimate of each of {quoted(names[fragile], 4)} rests on fewer than four rows, "
            f"so its {result.kind} standard error can be far too small. Merge rare levels, or "
            "compare with the classical error."
        )
        notes.append(remark("few_rows_for_robust", message))
    if np.any(null := np.isnan(result.variances(t)) & ~unseen):
        message = (
            f"The {result.kind} variance of {quoted(names[null], 4)} is not positive: shown as NaN."
        )
        notes.append(remark("variance_undefined", message + " Use another covariance."))
    return notes
