"""The audit's repeats: responses drawn from a known truth, and each method run on them."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy.linalg import solve_banded

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import random_folds
from inferreg.data.design.grouping import renumbered
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import NoMaximum, regress
from inferreg.inference.selection import full_model, intervals
from inferreg.inference.selection.debiased import is_exact
from inferreg.inference.selection.full_model import IntervalOptions
from inferreg.inference.selection.intervals import HALVED_FOLDS, DesignCache, Selection, halves
from inferreg.inference.tables import critical_value
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError
from inferreg.options.declared import ForwardFolds, Settings
from inferreg.parallel import in_order, single_blas_thread
from inferreg.registry import OLS
from inferreg.solvers.problem import Scaling
from inferreg.tuning.fold_data import FoldData, divide
from inferreg.tuning.lambdas import LambdaSearch
from inferreg.tuning.penalties import LASSO, RIDGE

Ways = tuple[Array, ...]  # each row's cluster, for each way of clustering
_MOST = 0.99  # of a correlation


def _shared_part(residuals: Array, labels: Array) -> float:
    """The mean correlation between two rows of one cluster."""
    sizes, sums = np.bincount(labels), np.bincount(labels, residuals)
    pairs, squares = sizes @ (sizes - 1), residuals @ residuals
    return max((sums @ sums - squares) / pairs / (squares / len(labels)), 0) if pairs else 0.0


def _persistence(residuals: Array, labels: Array) -> float:
    """The correlation of neighbouring rows within a cluster, apart from what they all share."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    apart = (residuals - (np.bincount(labels, residuals) / sizes)[labels])[order]
    if not apart @ apart > 1e-12 * (residuals @ residuals):
        return 0.0
    found = (apart[1:] * apart[:-1])[np.diff(labels[order]) == 0].sum() / (apart @ apart)
    # Taking out each cluster's mean lowers it by one over the cluster's size.
    found += np.count_nonzero(sizes > 1) / sizes[sizes > 1].sum()
    return float(np.clip(found, -_MOST, _MOST))


def _autoregressive(draws: Array, labels: Array, persistence: float) -> Array:
    """A stationary AR(1) series of unit variance along each cluster's rows."""
    order = np.argsort(labels, kind="stable")
    carried = persistence * (np.diff(labels[order], prepend=-1) == 0)  # from the row before
    bands = np.array([np.ones(len(draws)), -np.roll(carried, -1)])
    return solve_banded((1, 0), bands, draws * np.sqrt(1 - carried**2))[np.argsort(order)]


@dataclass(frozen=True)
class Noise:
    """As large as the residuals, and as dependent as declared; in rows times root weights."""

    scales: Array
    wild: bool
    seed: int
    ways: Ways
    is_series: bool
    shared: tuple[float, ...] = ()  # the part of the variance that each way's clusters share
    persistence: float = 0.0  # of the rest, along the series or the first way's clusters

    @classmethod
    def of(
        cls, residuals: Array, sigma: float, ways: Ways, is_series: bool, wild: bool, seed: int
    ) -> "Noise":
        n, is_series = len(residuals), is_series and not ways
        if wild:
            return cls(residuals, wild, seed, ways, is_series)
        shared = np.array([_shared_part(residuals, labels) for labels in ways], float)
        shared *= _MOST / max(shared.sum(), _MOST)
        labels = ways[0] if ways else np.zeros(n, dtype=int)
        persistence = _persistence(residuals, labels) if ways or is_series else 0.0
        if ways and persistence < 2 / math.sqrt(n):  # the order within a cluster may mean nothing
            persistence = 0.0
        return cls(np.full(n, sigma), wild, seed, ways, is_series, tuple(shared), persistence)

    @property
    def variance(self) -> float:
        return float(np.mean(self.scales**2))

    @property
    def _run(self) -> int:
        """The neighbouring rows of a series that share a sign."""
        return math.isqrt(len(self.scales)) if self.is_series else 1

    def draw(self, repeat: int) -> Array:
        # [seed, 0] is the stream of the bare seed, which may have made a user's simulated columns.
        rng, n = np.random.default_rng([self.seed, repeat + 1]), len(self.scales)
        if self.wild:
            units = self.ways[0] if self.ways else np.arange(n) // self._run
            return self.scales * rng.choice([-1.0, 1.0], units.max() + 1)[units]
        noise = rng.standard_normal(n)
        if self.persistence:
            labels = self.ways[0] if self.ways else np.zeros(n, dtype=int)
            noise = _autoregressive(noise, labels, self.persistence)
        noise *= math.sqrt(1 - sum(self.shared))
        for labels, share in zip(self.ways, self.shared, strict=True):
            noise += math.sqrt(share) * rng.standard_normal(labels.max() + 1)[labels]
        return self.scales * noise

    @property
    def description(self) -> str:
        size = f"of standard deviation {math.sqrt(self.variance):.4g}"
        if self.wild:
            each = f" for each run of {self._run:,} rows" if self.is_series else ""
            each = " for each cluster" if self.ways else each
            return f"The errors are the fit's own residuals with random signs{each}, {size}."
        if self.is_series:
            serial = f"neighbouring rows are correlated {self.persistence:.2f}"
            return f"The errors are normal, {size}, and {serial}, as their residuals are."
        if not self.ways:
            return f"The errors are normal, {size}."
        shares = " and ".join(f"{share:.0%}" for share in self.shared)
        rest = f"; the rest is correlated {self.persistence:.2f} between neighbouring rows"
        alike = f"As in the residuals, a cluster's rows share {shares} of its variance"
        return f"The errors are normal, {size}. {alike}{rest if self.persistence else ''}."


@dataclass(frozen=True)
class Intervals:
    """One repeat's intervals: their columns, their misses from the target, and their widths."""

    columns: Array
    error: Array
    width: Array

    @classmethod
    def from_table(cls, columns: Array, table: pd.DataFrame, target: Array) -> "Intervals":
        low, high = table["conf_low"].to_numpy(), table["conf_high"].to_numpy()
        return cls(columns, (low + high) / 2 - target, high - low)


def _ten_folds(design: Design, seed: int) -> FoldData:
    return divide(design, random_folds(design, 10, seed))


@dataclass(frozen=True)
class Study:
    """What the fit declares, and what is asked of it."""

    question: IntervalOptions
    choice: CovarianceChoice = field(default_factory=CovarianceChoice)
    is_series: bool = False
    wild: bool | None = None  # None leaves it to the check of equal variance
    of_columns: DesignCache = field(default_factory=DesignCache)
    modelled: WaldFit | None = None  # a fit that has its own model of the noise
    only: str = ""  # the one method to audit, if not all
    by_term: bool = True  # whether single terms matter, and not just their average

    def has(self, method: str) -> bool:
        return self.only in ("", method)

    @property
    def faults_kept(self) -> list[str]:
        """In the simulated noise, by the codes of their checks."""
        dependent = ["serial_correlation"] if self.choice.clustered or self.is_series else []
        return ["unequal_variance", *dependent] if self.wild else dependent

    def of_fit(self, fit: WaldFit | None) -> "Study":
        """With its errors, and with the faults that its checks find in the noise."""
        if not (fit and fit.sigma):
            return self
        if fit.estimates.redrawn:
            return replace(self, modelled=fit)
        found = {c.code for c in fit.checks.values() if c.verdict in ("problem", "handled")}
        choice, time = fit.estimates.choice, fit.design.time
        is_grouped = choice.clustered or (time and time.repeats)
        is_serial = "serial_correlation" in found and not is_grouped
        is_series = self.is_series or choice.kind == "HAC" or is_serial
        wild = "unequal_variance" in found if self.wild is None else self.wild
        return replace(self, choice=choice, is_series=is_series, wild=wild)

    @classmethod
    def declared(cls, design: Design, settings: Settings, question: IntervalOptions) -> "Study":
        choice = CovarianceChoice.checked(settings.cov, settings.lags, design)
        is_one_series = bool(design.time and not (design.time.repeats or design.clusters))
        is_series = choice.kind == "HAC" or isinstance(settings.folds, ForwardFolds)
        wild = None if settings.noise is None else settings.noise == "wild"
        return cls(question, choice, is_series or is_one_series, wild)


@dataclass(frozen=True)
class Known:
    design: Design
    coef: Array
    deviation: Array  # of each column
    description: str


@dataclass(frozen=True)
class Truth(Known):
    block: Block
    full: Estimates | None
    noise: Noise

    @classmethod
    def of(cls, design: Design, is_series: bool, wild: bool, seed: int) -> "Truth":
        block, by_fold = design.gather(), _ten_folds(design, seed)
        tuned = LambdaSearch((LASSO,), Scaling(design.encoding.intercept)).tune(by_fold)
        problem, selected = tuned.path.problem, np.flatnonzero(tuned.b)
        if not problem.unscale.any():
            raise InferregError("Every predictor is constant, so there are no intervals to audit.")
        try:
            full = regress(design, CovarianceChoice())
            rows = Whitened.of(full.fit, block)
            sigma = np.sqrt(full.covariance.variance)
            residuals = np.where(rows.leverage < 1, rows.residual / np.sqrt(rows.room), sigma)
        except NoMaximum:
            full, coef = None, tuned.coef
            residuals = (block.y - block.x @ coef[1:] - coef[0]) * np.sqrt(block.weights)
            residuals *= np.sqrt(len(block) / max(len(block) - len(selected) - 1, 1))
            sigma = np.sqrt(np.mean(residuals**2))
        if not sigma:
            raise InferregError("The fit is exact, so there are no intervals to audit.")
        coef = problem.restore(problem.refit(selected)[None])[0]
        ways = tuple(block.groups[:, way.position] for way in design.clusters)
        noise = Noise.of(residuals, sigma, ways, is_series, wild, seed)
        description = (
            f"The truth is least squares on the {np.count_nonzero(coef[1:]):,} of {design.width:,} "
            f"terms that the lasso selects, with the rest zero. {noise.description}"
        )
        return cls(design, coef, problem.deviation, description, block, full, noise)

    @property
    def debiases_exactly(self) -> bool:
        """Then the debiased lasso is least squares."""
        return self.full is not None and is_exact(self.design.n_obs, self.full.fit.rank)

    def with_noise(self, noise: Array | float) -> Design:
        block = self.block
        y = block.x @ self.coef[1:] + self.coef[0] + noise / np.sqrt(block.weights)
        return self.design.with_rows(replace(block, y=y))


@dataclass(frozen=True)
class Runs:
    """Each method's intervals and each model's slopes, repeat by repeat; and what they miss."""

    intervals: dict[str, list[Intervals]] = field(default_factory=lambda: defaultdict(list))
    estimates: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    limits: list[str] = field(default_factory=list)


def run_lasso(
    runs: Runs, truth: Truth, study: Study, repeats: int, is_settled: Callable[[], bool]
) -> int:
    """Lambda is chosen afresh in each repeat. A selected model's target is its own best fit.

    Gives the number of repeats that were run.
    """
    seed, level = truth.noise.seed, study.question.level
    scaling = Scaling(truth.design.encoding.intercept)
    lasso, ridge = LambdaSearch((LASSO,), scaling), LambdaSearch((RIDGE,), scaling)
    noiseless = divide(truth.with_noise(0.0), random_folds(truth.design, HALVED_FOLDS, seed))
    all_rows, second_half = noiseless.everything, noiseless.everything[noiseless.folds.size // 2 :]
    slopes, focus = truth.coef[1:], np.array(study.question.focus, dtype=int)

    def run(repeat: int) -> tuple[dict[str, Intervals], dict[str, Array]]:
        data = truth.with_noise(truth.noise.draw(repeat))
        by_fold = _ten_folds(data, seed)
        tuned, found = lasso.tune(by_fold), {}
        weight = float(by_fold.weights.sum())
        selection = Selection(data, lasso, tuned, weight, seed, of_columns=study.of_columns)
        # A method that has too few rows is left out; the audit counts the repeats that remain.
        with suppress(InferregError):
            if study.has("debiased") and not truth.debiases_exactly:
                table = full_model.debiased_estimates(selection, study.question)
                found["debiased"] = Intervals.from_table(np.arange(len(slopes)), table, slopes)
        with suppress(InferregError):
            if study.has("double_selection") and len(focus) and not truth.debiases_exactly:
                table = full_model.double_selection_estimates(selection, study.question)[0]
                found["double_selection"] = Intervals.from_table(focus, table, slopes[focus])
        if study.only:
            return found, {}
        refit = by_fold.least_squares(by_fold.everything, selected := np.flatnonzero(tuned.b))
        if refit.df_resid:
            errors = np.sqrt(refit.rss / refit.df_resid * row_squares(refit.loadings[1:]))
            miss = refit.coef[1:] - noiseless.least_squares(all_rows, selected).coef[1:]
            width = 2 * critical_value(level, refit.df_resid) * np.where(errors > 0, errors, np.nan)
            found["lasso_refit"] = Intervals(selected, miss, width)
        with suppress(InferregError):
            columns, table = intervals.split_intervals(halves(data, seed), lasso, level)
            target = noiseless.least_squares(second_half, columns).coef[1:]
            found["split"] = Intervals.from_table(columns, table, target)
        return found, {"ridge": ridge.tune(by_fold).coef[1:], "lasso": tuned.coef[1:]}

    with single_blas_thread():
        first = run(0)  # alone, so that the work on X is done once
        outcomes = chain([first], in_order(run, range(1, repeats), noiseless.worth_threads))
        for done, (by_method, by_model) in enumerate(outcomes, 1):
            for name, interval in by_method.items():
                runs.intervals[name].append(interval)
            for name, slope in by_model.items():
                runs.estimates[name].append(slope)
            if is_settled():
                return done
    return repeats


def run_refits(runs: Runs, fit: WaldFit, repeats: int, level: float, seed: int) -> Known:
    """Least squares stands beside the fit, to show what ignoring its model of the noise does."""
    rng, terms = np.random.default_rng(seed), fit.estimates.shown[fit.estimates.shown > 0]
    assert fit.estimates.redrawn
    for _ in range(repeats):
        with suppress(InferregError):
            again = fit.estimates.redrawn(rng)
            plain = regress(again.design, CovarianceChoice())
            for name, found in {fit.name: again, OLS: plain}.items():
                table = found.table(level).tail(len(terms))
                runs.intervals[name].append(Intervals.from_table(terms - 1, table, fit.beta[terms]))
    said = "The truth is the fitted model, with normal residuals of the fitted covariance."
    return Known(fit.design, fit.beta, fit.design.gather().x.std(axis=0), said)


_SAMPLE = 5_000  # rows, or four for each column if that is more
_PER_CLUSTER = 10  # rows, below which whole clusters are drawn instead


def audited_size(design: Design) -> int:
    return min(design.n_obs, max(_SAMPLE, 4 * design.width))


def _rows_where(design: Design, is_kept: Callable[[Block], Array]) -> Block:
    return Block.join(list(design.map(lambda block: block.take(np.flatnonzero(is_kept(block))))))


def _in_time_order(design: Design) -> Design:
    """The earliest rows, sorted: the audit's noise runs from each row to the next."""
    if not (time := design.time):
        return design
    if time.repeats:
        raise InferregError("The audit simulates one series, and here several rows share a time.")
    end = int(np.searchsorted(np.cumsum(time.counts), audited_size(design)))
    block = _rows_where(design, lambda b: b.groups[:, time.grouping.position] <= end)
    return replace(design.with_rows(block.take(np.argsort(time.of(block)))), time=None)


def audited_rows(design: Design, is_series: bool, seed: int) -> Design:
    design = _in_time_order(design) if is_series else replace(design, time=None)
    size, block = audited_size(design), None
    if size < design.n_obs and design.clusters:
        if (clusters := design.clusters[0].size) * _PER_CLUSTER > size:
            ranks = np.random.default_rng(seed).permutation(clusters)
            chosen = ranks < max(clusters * size / design.n_obs, 20)
            block = _rows_where(design, lambda b: chosen[b.groups[:, 0]])
    elif size < design.n_obs and is_series:
        block = Block.join(list(design.map(lambda b: b.take(slice(max(size - b.start, 0))))))
    if block is None or len(block) > 4 * size:
        block = design.sample(size, seed)[0]
    return replace(renumbered(design, block), folds=None)
