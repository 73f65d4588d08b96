"""Errors for a series with serial correlation: Newey and West's (1987), and CR2 by stretches.

The second holds in small samples. Its clusters are stretches of time, as in Bester, Conley and
Hansen (2011), "Inference with dependent data using cluster covariance estimators". Long stretches
are all but independent, and the df allow for how few they are.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Block, Design, Grouping, Timeline
from inferreg.data.formula.parsing import quote_name
from inferreg.data.rows.time_order import date_order_notes
from inferreg.formatting import count, quoted
from inferreg.inference.covariance.base import Covariance, FewestDegrees
from inferreg.inference.covariance.clustered import WithHeavy, by_cr1
from inferreg.inference.covariance.cr2 import bias_reduced, is_affordable
from inferreg.inference.covariance.scores import Consecutive, Whitened, shown_terms, sum_by
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.solvers.least_squares import LeastSquares

_MOST_VALUES = 100_000_000
_FEW_PERIODS = 30
_MISSED = 0.1  # of the variance, in the correlation between one stretch and the next
_FEWEST, _MOST = 4, 100  # stretches


def _bartlett(scores: Array, lags: int) -> Array:
    """Two scores j apart share lags + 1 - j moving windows, which is Bartlett's weight."""
    windows = np.cumsum(np.pad(scores, ((0, lags), (0, 0))), axis=0)
    windows[lags + 1 :] -= windows[: -lags - 1].copy()
    return windows.T @ windows / (lags + 1)


def _meats(lags: int, scores: Array) -> Array:
    """With `lags`, with one lag and with none."""
    return np.array([_bartlett(scores, lags), _bartlett(scores, 1), scores.T @ scores])


def spaced_periods(time: Timeline, lags: int) -> Array:
    """Each time's period, with any gap that no lag can span cut short."""
    return np.r_[0, np.cumsum(np.minimum(np.diff(time.periods), max(lags, 1) + 1))]


def _lagged_sums(design: Design, fit: LeastSquares, lags: int) -> tuple[Array, Whitened]:
    """Rows of one time are summed, as by Driscoll and Kraay (1998). A gap has scores of zero."""

    def by_row(block: Block) -> tuple[Consecutive, Whitened]:
        rows = Whitened.of(fit, block)
        return Consecutive.of(partial(_meats, lags), rows.scores, max(lags, 1)), rows.heavy(fit)

    if not (time := design.time):
        series, heavy = design.total(by_row)
        return series.sums, heavy
    periods = spaced_periods(time, lags)
    if (periods[-1] + lags) * fit.rank > _MOST_VALUES:
        raise InferregError(
            f"Newey-West errors by time keep a score for each of {periods[-1]:,} periods and "
            f"{fit.rank:,} coefficients, and the limit is {_MOST_VALUES:,} in all. Sort the rows "
            f"by time, and leave out {Remedy('time')}."
        )
    position = time.grouping.position

    def by_time(block: Block) -> tuple:
        rows = Whitened.of(fit, block)
        return *sum_by(block.groups[:, position], rows.scores), rows.heavy(fit)

    scores, parts = np.zeros((periods[-1] + 1, fit.rank)), []
    for times, sums, heavy in design.map(by_time):
        scores[periods[times]] += sums
        parts.append(heavy)
    return _meats(lags, scores), sum(parts[1:], parts[0])


def periods_in(design: Design) -> int:
    return int(np.count_nonzero(design.time.counts)) if design.time else design.n_obs


def _autocorrelations(t: Array, one_lag: Array, no_lag: Array) -> Array:
    return np.nan_to_num(ratio(*(np.sum(t @ meat * t, axis=1) for meat in (one_lag, no_lag))) - 1)


def _persistence_notes(
    design: Design, fit: LeastSquares, lags: int, one_lag: Array, no_lag: Array
) -> list[Note]:
    """Each coefficient's scores are taken as AR(1), as in Andrews's (1991) choice of lags."""
    terms, n = shown_terms(design, fit), periods_in(design)
    rho = _autocorrelations(fit.loadings[terms], one_lag, no_lag)
    rho = np.where(rho > 2.6 / np.sqrt(n), np.minimum(rho, 1 - 1 / n), 0)
    missed = 2 * rho * (1 - rho ** (lags + 1)) / ((lags + 1) * (1 - rho**2))  # of the variance
    if missed.max(initial=0) <= 0.4:
        return []
    names, worst = np.array(design.encoding.coefficient_names)[terms], rho.max()
    better = math.ceil(1.1447 * (n * (2 * worst / (1 - worst**2)) ** 2) ** (1 / 3))
    remedy, time = f"Try {Remedy('lags', better)}.", design.time
    if time and not (time.repeats or design.absorbed):
        remedy = f"Model it: add ar1({quote_name(time.grouping.name)}), without cov and lags."
    elif not lags < better <= n / 10:  # so many would be too small in their own way
        remedy = f"Use {Remedy('cov', 'robust')} with {Remedy('time')}, and no {Remedy('lags')}."
    message = (
        f"The serial correlation (up to {worst:.2f}) outlasts {count(lags, 'lag')}, so the "
        f"Newey-West standard errors of {quoted(names[missed > 0.4], 4)} are too small. {remedy}"
    )
    return [remark("too_few_lags", message, names[missed > 0.4])]


def usual_lags(n: int) -> int:
    return math.floor(4 * (n / 100) ** (2 / 9))


def newey_west(design: Design, fit: LeastSquares, base: Covariance, lags: int | None) -> WithHeavy:
    how, time, n = "", design.time, periods_in(design)
    units = "times" if time and time.repeats else "rows"
    if lags is None:
        lags = usual_lags(n)
        how = f" (by the rule 4 (n/100)^(2/9); set {Remedy('lags')} for another)"
    if lags >= n or n < 2:
        raise InferregError(f"lags is {lags:,}, but must be less than the {n:,} {units}.")
    label, df, notes = f"Newey-West (HAC, {count(lags, 'lag')})", base.df, []
    (meat, one_lag, no_lag), heavy = _lagged_sums(design, fit, lags)
    if time:
        order = f"Lags are periods of '{time.grouping.name}'."
    else:
        gaps = ", closing the gaps that dropped rows leave" if design.origin.dropped else ""
        order = f"The rows are taken as one series in their given order{gaps}."
        if lags:  # a series gives the same errors backwards
            orders = design.origin.date_orders()
            notes += date_order_notes(orders, ["rising", "falling"], "Newey-West errors")
    if time and time.repeats:
        label, df = f"Driscoll-Kraay (HAC, {count(lags, 'lag')})", min(n - 1, df)
        order += (
            " Times repeat, so the rows of each are summed, as by Driscoll and Kraay, and the "
            f"tests have {df:,} degrees of freedom."
        )
        if n < _FEW_PERIODS:
            message = (
                f"There are only {n} times in '{time.grouping.name}', so these errors tend to be "
                f"far too small. For a short panel, name its units in {Remedy('cluster')} instead."
            )
            notes.append(remark("few_periods", message, [time.grouping.name]))
    message = f"Newey-West errors use {count(lags, 'lag')}{how}: "
    message += f"Bartlett kernel, no prewhitening, no small-sample correction. {order}"
    lasting = _persistence_notes(design, fit, lags, one_lag, no_lag)
    notes = [remark("hac", message), *lasting, *notes]
    if lags > n / 4:
        many = f"{count(lags, 'lag')} for only {n:,} {units}"
        message = f"With {many}, Newey-West errors are too small. Use fewer lags."
        notes.append(remark("too_many_lags", message))
    return replace(base, meat=meat, label=label, df=df, notes=tuple(notes)), heavy


def _unbiased(rho: float, periods: int) -> float:
    """An estimated autocorrelation falls short by about this much."""
    return min(rho + (2 + 4 * rho) / periods, 1 - 1 / periods)


def stretch_count(rho: float, periods: int) -> int:
    """For AR(1) scores."""
    rho = _unbiased(rho, max(periods, 2))
    length = math.ceil(2 * rho / (1 - rho**2) / _MISSED)
    return min(max(periods // length, _FEWEST), _MOST, periods)


def in_stretches(design: Design, size: int) -> Design:
    """Clustered by so many stretches, of equally many times; without times, of rows."""
    time, periods = design.time, periods_in(design)
    ranks = np.cumsum(time.counts > 0) - 1 if time else np.zeros(0)

    def with_stretch(block: Block) -> Block:
        at = ranks[block.groups[:, time.grouping.position]] if time else block.positions
        return replace(block, groups=np.column_stack([block.groups, at * size // periods]))

    return replace(design.transformed(with_stretch), clusters=(Grouping("stretch", size, -1),))


def stretches_for(design: Design, fit: LeastSquares) -> tuple[Design, float, Whitened]:
    """By the largest lag-1 autocorrelation among the scores of the coefficients and the mean."""
    if (periods := periods_in(design)) < 2:
        raise InferregError("Errors for a series need at least two times.")
    (_, one_lag, no_lag), heavy = _lagged_sums(design, fit, 1)
    of_mean = np.eye(int(not design.within), fit.rank)
    t = np.vstack([of_mean, fit.loadings[shown_terms(design, fit)]])
    rho = float(np.abs(_autocorrelations(t, one_lag, no_lag)).max(initial=0))
    return in_stretches(design, stretch_count(rho, periods)), _unbiased(rho, periods), heavy


def by_stretches(design: Design, fit: LeastSquares, base: Covariance) -> WithHeavy:
    """Where one stretch decides an estimate, as a late step's, its noise is taken as AR(1)."""
    divided, rho, heavy = stretches_for(design, fit)
    size, of = divided.clusters[0].size, design.time.grouping.name if design.time else "the rows"
    if is_affordable(divided, fit):
        meat, degrees, blind = bias_reduced(divided, fit)
        meat = meat + base.variance * 2 * rho / (1 - rho) * blind.T @ blind  # beyond the usual
        fewest = FewestDegrees((degrees, size - 1.0))
        result = replace(base, kind="CR2", meat=meat, satterthwaite=fewest, blind=blind)
    else:
        result = by_cr1(divided, fit, base)
    label = f"{result.kind}, clustered by {size} consecutive blocks of {of}"
    return replace(result, label=label, df=size - 1, most_blind=math.inf), heavy
