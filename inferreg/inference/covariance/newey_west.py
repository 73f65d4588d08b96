"""The covariance of Newey and West (1987), for a series with serial correlation."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.time_order import date_order_notes
from inferreg.errors import InferregError
from inferreg.formatting import count, quoted
from inferreg.inference.covariance.base import Covariance
from inferreg.inference.covariance.scores import Whitened
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy
from inferreg.solvers.least_squares import LeastSquares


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


def _series(fit: LeastSquares, lags: int, block: Block) -> tuple:
    """The sums with `lags`, with one lag and with none; and the heavy rows."""
    rows = Whitened.of(fit, block)
    scores = rows.u * rows.residual[:, None]
    chosen, one = (
        _Series(m, _bartlett(scores, m), scores[:m].copy(), scores[::-1][:m][::-1].copy())
        for m in (lags, 1)
    )
    return chosen, one, scores.T @ scores, rows.heavy(fit)


def _persistence_notes(
    design: Design, fit: LeastSquares, lags: int, one_lag: Array, no_lag: Array
) -> list[Note]:
    """Each coefficient's scores are taken as AR(1), as in Andrews's (1991) choice of lags."""
    t = fit.loadings[fit.kept]
    rho = np.nan_to_num(ratio(*(np.sum(t @ meat * t, axis=1) for meat in (one_lag, no_lag))) - 1)
    rho = np.where(rho > 2.6 / np.sqrt(fit.n), np.minimum(rho, 1 - 1 / fit.n), 0)
    missed = 2 * rho * (1 - rho ** (lags + 1)) / ((lags + 1) * (1 - rho**2))  # of the variance
    if missed.max() <= 0.4:
        return []
    names, worst = np.array(design.encoding.coefficient_names)[fit.kept], rho.max()
    better = math.ceil(1.1447 * (fit.n * (2 * worst / (1 - worst**2)) ** 2) ** (1 / 3))
    remedy = (
        f"Try {Remedy('lags', better)}."
        if lags < better <= fit.n / 4
        else "The series is too short for more lags: take differences, or add the lagged response."
    )
    message = (
        f"The serial correlation (up to {worst:.2f}) outlasts {count(lags, 'lag')}, so the "
        f"Newey-West standard errors of {quoted(names[missed > 0.4], 4)} are too small. {remedy}"
    )
    return [remark("too_few_lags", message)]


def usual_lags(n: int) -> int:
    return math.floor(4 * (n / 100) ** (2 / 9))


def newey_west(
    design: Design, fit: LeastSquares, base: Covariance, lags: int | None
) -> tuple[Covariance, Whitened]:
    how = ""
    if lags is None:
        lags = usual_lags(fit.n)
        how = f" (by the rule 4 (n/100)^(2/9); set {Remedy('lags')} for another)"
    if lags >= fit.n:
        raise InferregError(f"lags is {lags:,}, but must be less than the {fit.n:,} rows.")
    series, one_lag, no_lag, heavy = design.total(partial(_series, fit, lags))
    gaps = ", closing the gaps that dropped rows leave" if design.origin.dropped else ""
    message = (
        f"Newey-West errors use {count(lags, 'lag')}{how}: Bartlett kernel, no prewhitening, no "
        f"small-sample correction. The rows are taken as one series in their given order{gaps}."
    )
    label = f"Newey-West (HAC, {count(lags, 'lag')})"
    notes = [remark("hac", message), *_persistence_notes(design, fit, lags, one_lag.meat, no_lag)]
    if lags:  # a series gives the same errors backwards
        orders = design.origin.date_orders()
        notes += date_order_notes(orders, ["rising", "falling"], "Newey-West errors")
    if lags > fit.n / 4:
        message = (
            f"With {count(lags, 'lag')} for only {fit.n:,} rows, Newey-West errors are too small. "
            "Use fewer lags."
        )
        notes.append(remark("too_many_lags", message))
    return replace(base, meat=series.meat, label=label, notes=tuple(notes)), heavy
