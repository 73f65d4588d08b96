"""Robust covariances: the meat of each sandwich, summed over blocks.

HC0 to HC3: MacKinnon and White (1985). CR1 and its two-way form: Cameron, Gelbach and Miller
(2011). HAC: Newey and West (1987).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design import Block, Design, Grouping
from inferreg.errors import InferregError
from inferreg.formatting import count, quoted, row_list
from inferreg.inference.covariance import Covariance, CovarianceChoice
from inferreg.inference.cr2 import bias_reduced
from inferreg.inference.scores import Whitened, cluster_products, sum_by
from inferreg.notes import Note, caution, info
from inferreg.solvers.least_squares import LeastSquares

_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}
_HEAVY = 0.2  # rows of more leverage than this are kept, to see which terms rest on them
_FEW_CLUSTERS = 30


def covariance(design: Design, fit: LeastSquares, choice: CovarianceChoice) -> Covariance:
    """With the unbiased noise variance and Student's t; the MLE replaces those two."""
    base = Covariance(choice.kind, choice.kind, fit.rss / fit.df_resid, fit.df_resid)
    if choice.kind == "classical":
        return base
    if choice.kind in _LEVERAGE_POWER:
        meat, heavy = design.total(partial(_heteroscedastic, fit, _LEVERAGE_POWER[choice.kind]))
        result = replace(base, meat=meat * (fit.n / fit.df_resid if choice.kind == "HC1" else 1))
    elif choice.kind == "HAC":
        result, heavy = _newey_west(design, fit, base, choice.lags)
    else:
        result, heavy = _clustered(design, fit, base)
    result = replace(result, blind=heavy.u[heavy.leverage == 1])
    return replace(result, notes=(*result.notes, *_fragility_notes(design, fit, result, heavy)))


def _heavy(rows: Whitened) -> Whitened:
    return rows.take(rows.leverage > _HEAVY)


def _heteroscedastic(fit: LeastSquares, power: float, block: Block) -> tuple[Array, Whitened]:
    rows = Whitened.of(fit, block)
    heavy = _heavy(rows)
    inflated = rows.residual / np.where(rows.leverage < 1, 1 - rows.leverage, 1) ** power
    scores = np.multiply(rows.u, inflated[:, None], out=rows.u)
    return scores.T @ scores, heavy


@dataclass(frozen=True)
class _Series:
    """The Bartlett-weighted products of a run of scores, and its ends, to join it to the next."""

    lags: int
    meat: Array
    head: Array
    tail: Array

    def __add__(self, other: "_Series") -> "_Series":
        seam = [np.r_[self.tail, other.head], self.tail, other.head]
        joined, left, right = (_bartlett(scores, self.lags) for scores in seam)
        return _Series(
            self.lags,
            self.meat + other.meat + joined - left - right,
            np.r_[self.head, other.head][: self.lags],
            np.r_[self.tail, other.tail][::-1][: self.lags][::-1],
        )


def _bartlett(scores: Array, lags: int) -> Array:
    """Two scores j apart share lags + 1 - j moving windows, which is Bartlett's weight."""
    windows = np.cumsum(np.pad(scores, ((0, lags), (0, 0))), axis=0)
    windows[lags + 1 :] -= windows[: -lags - 1].copy()
    return windows.T @ windows / (lags + 1)


def _series(fit: LeastSquares, lags: int, block: Block) -> tuple[_Series, Whitened]:
    rows = Whitened.of(fit, block)
    scores = rows.u * rows.residual[:, None]
    ends = scores[:lags].copy(), scores[::-1][:lags][::-1].copy()
    return _Series(lags, _bartlett(scores, lags), *ends), _heavy(rows)


def _newey_west(
    design: Design, fit: LeastSquares, base: Covariance, lags: int | None
) -> tuple[Covariance, Whitened]:
    how = "" if lags is not None else ", by the rule 4 (n/100)^(2/9); see lags"
    lags = math.floor(4 * (fit.n / 100) ** (2 / 9)) if lags is None else lags
    if lags >= fit.n:
        raise InferregError(f"lags is {lags:,}, but must be less than the {fit.n:,} rows.")
    series, heavy = design.total(partial(_series, fit, lags))
    gaps = ", closing the gaps that dropped rows leave" if design.origin.dropped else ""
    message = (
        f"Newey-West errors use {count(lags, 'lag')}{how}: Bartlett kernel, no prewhitening, no "
        f"small-sample correction. The rows are taken as one series in their given order{gaps}."
    )
    label = f"Newey-West (HAC, {count(lags, 'lag')})"
    notes = [info("hac", message)]
    if lags > fit.n / 4:
        message = (
            f"With {count(lags, 'lag')} for only {fit.n:,} rows, Newey-West errors are too small. "
            "Use fewer lags."
        )
        notes.append(caution("too_many_lags", message))
    return replace(base, meat=series.meat, label=label, notes=tuple(notes)), heavy


def _cluster_sums(
    fit: LeastSquares, ways: Sequence[Grouping], passes: int, turn: int, block: Block
) -> tuple[Array, Array]:
    ids = np.ravel_multi_index([block.groups[:, w.position] for w in ways], [w.size for w in ways])
    mine = slice(None) if passes == 1 else np.flatnonzero(ids % passes == turn)
    rows = Whitened.of(fit, block.take(mine))
    return sum_by(ids[mine], rows.u * rows.residual[:, None])


def _cr1(design: Design, fit: LeastSquares, *ways: Grouping) -> Array:
    def parts(passes: int, turn: int) -> Iterator[tuple[Array, Array]]:
        return design.map(partial(_cluster_sums, fit, ways, passes, turn))

    most = min(fit.n, math.prod(way.size for way in ways)) * fit.rank
    meat, clusters = cluster_products(parts, most)
    return meat * clusters / max(clusters - 1, 1) * (fit.n - 1) / fit.df_resid


@dataclass(frozen=True)
class _Reach:
    """For each way of clustering and each column, the lowest and highest cluster it is not 0 in."""

    low: Array
    high: Array

    def __add__(self, other: "_Reach") -> "_Reach":
        return _Reach(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _cluster_survey(fit: LeastSquares, ways: int, block: Block) -> tuple[_Reach, Whitened]:
    present = block.x != 0
    codes = [np.broadcast_to(block.groups[:, [way]], present.shape) for way in range(ways)]
    low = [code.min(axis=0, where=present, initial=2**62) for code in codes]
    high = [code.max(axis=0, where=present, initial=-1) for code in codes]
    return _Reach(np.array(low), np.array(high)), _heavy(Whitened.of(fit, block))


def _clustered(design: Design, fit: LeastSquares, base: Covariance) -> tuple[Covariance, Whitened]:
    ways = design.clusters
    fewest = min(ways, key=lambda way: way.size)
    if fewest.size < 2:
        raise InferregError(f"'{fewest.name}' has one cluster; clustered errors need several.")
    reach, heavy = design.total(partial(_cluster_survey, fit, len(ways)))
    notes, degrees = [], None
    if base.kind == "CR2":
        meat, degrees = bias_reduced(design, fit)
    else:
        meat = sum((_cr1(design, fit, way) for way in ways), np.zeros(()))
    if len(ways) == 2:
        meat = meat - _cr1(design, fit, *ways)
        values = np.linalg.eigvalsh(meat)
        if values[0] < -1e-10 * abs(values).max():
            message = (
                "The two-way covariance is not positive semi-definite: some combinations of "
                "coefficients get a negative variance, shown as NaN. Cluster one way instead."
            )
            notes.append(caution("covariance_not_psd", message))
    if fewest.size < (_FEW_CLUSTERS if base.kind == "CR1" else 5):
        remedy = "Use CR2 (--cov CR2), which" if len(ways) == 1 else "One-way CR2"
        message = f"There are only {fewest.size} clusters of '{fewest.name}', so " + (
            f"CR1 intervals tend to be too narrow. {remedy} is made for few clusters."
            if base.kind == "CR1"
            else "even CR2 intervals are rough. More clusters are the only remedy."
        )
        notes.append(caution("few_clusters", message))
    confined = np.intersect1d(np.flatnonzero((reach.low == reach.high).any(axis=0)) + 1, fit.kept)
    if len(confined):
        names = (design.encoding.coefficient_names[j] for j in confined)
        message = (
            f"Each of {quoted(names, 4)} is nonzero in one cluster only, so its clustered standard "
            "error misses that cluster's noise and is far too small. Treat it as a control, and "
            "do not test it."
        )
        notes.append(caution("term_within_cluster", message))
    label = f"{base.kind}, clustered by " + " and ".join(f"{w.name} ({w.size:,})" for w in ways)
    result = replace(base, label=label, df=fewest.size - 1, meat=meat, satterthwaite=degrees)
    return replace(result, notes=tuple(notes)), heavy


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
        notes.append(caution("leverage_one", message))
    shares = ratio((t @ heavy.u.T) ** 2, row_squares(t)[:, None])
    if fit.rss and np.any(fragile := (row_squares(shares) > 1 / 4) & ~unseen):
        message = (
            f"The estimate of each of {quoted(names[fragile], 4)} rests on fewer than four rows, "
            f"so its {result.kind} standard error can be far too small. Merge rare levels, or "
            "compare with the classical error."
        )
        notes.append(caution("few_rows_for_robust", message))
    if np.any(null := np.isnan(result.variances(t)) & ~unseen):
        message = (
            f"The {result.kind} variance of {quoted(names[null], 4)} is not positive: shown as NaN."
        )
        notes.append(caution("variance_undefined", message + " Use another covariance."))
    return notes
