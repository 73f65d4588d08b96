"""The audit's repeats: responses drawn from a known truth, and each method run on them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import random_folds
from inferreg.errors import InferregError
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.regression import NoMaximum, Regression, regress
from inferreg.inference.selection.debiased import Scores, is_exact, node_scores
from inferreg.inference.selection.intervals import Selection, halves, split_intervals
from inferreg.inference.tables import critical_value
from inferreg.parallel import in_order, single_blas_thread
from inferreg.solvers.problem import Scaling
from inferreg.tuning.lambdas import LambdaSearch
from inferreg.tuning.penalties import LASSO, RIDGE
from inferreg.tuning.pieces import Pieces, divide

_QUANTILES = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995])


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

    def defined(self) -> "Intervals":
        known = np.isfinite(self.width + self.error)
        return Intervals(self.columns[known], self.error[known], self.width[known])

    @property
    def covered(self) -> Array:
        return np.abs(self.error) <= self.width / 2


def _ten_folds(design: Design, seed: int) -> Pieces:
    return divide(design, random_folds(design, 10, seed))


@dataclass(frozen=True)
class Truth:
    design: Design
    block: Block
    full: Regression | None
    coef: Array
    deviation: Array  # of each column
    scales: Array  # of each row's noise, times the root of its weight
    wild: bool
    seed: int

    @classmethod
    def of(cls, design: Design, wild: bool, seed: int) -> "Truth":
        block, pieces = design.gather(), _ten_folds(design, seed)
        tuned = LambdaSearch((LASSO,), Scaling(design.encoding.intercept)).tune(pieces)
        problem, selected = tuned.path.problem, np.flatnonzero(tuned.b)
        if not problem.unscale.any():
            raise InferregError("Every predictor is constant, so there are no intervals to audit.")
        try:
            full = regress(design, CovarianceChoice())
            rows = Whitened.of(full.fit, block)
            sigma = np.sqrt(full.covariance.variance)
            room = np.where(rows.leverage < 1, 1 - rows.leverage, 1)
            residuals = np.where(rows.leverage < 1, rows.residual / np.sqrt(room), sigma)
        except NoMaximum:
            full, coef = None, tuned.coef
            residuals = (block.y - block.x @ coef[1:] - coef[0]) * np.sqrt(block.weights)
            residuals *= np.sqrt(len(block) / max(len(block) - len(selected) - 1, 1))
            sigma = np.sqrt(np.mean(residuals**2))
        if not sigma:
            raise InferregError("The data has no noise, so there are no intervals to audit.")
        coef = problem.restore(problem.refit(selected)[None])[0]
        scales = residuals if wild else np.full(len(block), sigma)
        return cls(design, block, full, coef, problem.deviation, scales, wild, seed)

    @property
    def debiases_exactly(self) -> bool:
        """Then the debiased lasso is least squares."""
        return self.full is not None and is_exact(self.design.n_obs, self.full.fit.rank)

    @property
    def description(self) -> str:
        noise = "the fit's own residuals with random signs" if self.wild else "Gaussian"
        return (
            f"The truth is least squares on the {np.count_nonzero(self.coef[1:]):,} of "
            f"{self.design.width:,} terms that the lasso selects, with the rest zero. The noise is "
            f"{noise}, of size {np.sqrt(np.mean(self.scales**2)):.4g}."
        )

    def noise(self, repeat: int) -> Array:
        rng, n = np.random.default_rng([self.seed, repeat]), len(self.scales)
        return self.scales * (rng.choice([-1.0, 1.0], n) if self.wild else rng.standard_normal(n))

    def with_noise(self, noise: Array | float) -> Design:
        block = self.block
        y = block.x @ self.coef[1:] + self.coef[0] + noise / np.sqrt(block.weights)
        return self.design.with_rows(replace(block, y=y))


@dataclass(frozen=True)
class Runs:
    """Each method's intervals and each model's slopes, repeat by repeat."""

    intervals: dict[str, list[Intervals]] = field(default_factory=lambda: defaultdict(list))
    estimates: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class Theory:
    """The MLE's behaviour beside what theory says of it; see `Audit`."""

    normality: pd.DataFrame = field(default_factory=pd.DataFrame)
    efficiency: pd.DataFrame = field(default_factory=pd.DataFrame)
    growth: pd.DataFrame = field(default_factory=pd.DataFrame)


def run_least_squares(runs: Runs, truth: Truth, repeats: int, level: float) -> Theory:
    """Least squares is linear in the noise, so all its repeats are a few matrix products."""
    assert truth.full
    fit = truth.full.fit
    rows, columns = Whitened.of(fit, truth.block), fit.kept[fit.kept > 0] - 1
    t = fit.loadings[columns + 1]
    noise = np.array([truth.noise(repeat) for repeat in range(repeats)])
    effects = noise @ rows.u
    errors, residuals = effects @ t.T, noise - effects @ rows.u.T
    classical = np.sqrt(np.outer(row_squares(residuals), row_squares(t)))
    reach, free = (rows.u @ t.T) ** 2, rows.leverage < 1
    robust = np.sqrt((residuals[:, free] / (1 - rows.leverage[free])) ** 2 @ reach[free])
    robust[:, reach[~free].sum(axis=0) > 1e-12 * row_squares(t)] = np.nan
    student = critical_value(level, fit.df_resid)
    margins = {
        "mle": critical_value(level, np.inf) * classical / np.sqrt(fit.n),
        "ols": student * classical / np.sqrt(fit.df_resid),
        "HC3": student * robust,
    }
    if truth.debiases_exactly:
        margins["debiased"] = margins["ols"]
    for name, margin in margins.items():
        runs.intervals[name] += map(partial(Intervals, columns), errors, 2 * margin)
    estimates = np.tile(truth.coef[1:], (repeats, 1))
    estimates[:, columns] += errors
    runs.estimates["ols"] += list(estimates)
    standardised = (
        np.quantile(errors / classical * np.sqrt(fit.n), _QUANTILES) if t.size else np.nan
    )
    bound = np.mean(truth.scales**2) * row_squares(t)
    names = pd.Index([truth.design.encoding.names[j] for j in columns], name="term")
    return Theory(
        pd.DataFrame({"normal": special.ndtri(_QUANTILES), "simulated": standardised}, _QUANTILES),
        pd.DataFrame({"variance": errors.var(axis=0, ddof=1), "bound": bound}, names),
        _growth(truth, rows.u, t * truth.deviation[columns, None], noise),
    )


def _growth(truth: Truth, u: Array, t: Array, noise: Array) -> pd.DataFrame:
    """The error of the standardised coefficients on nested random parts of the rows."""
    order, rows = np.random.default_rng(truth.seed).permutation(len(u)), []
    for size in sorted({len(u) // part for part in (16, 8, 4, 2, 1)}):
        part = u[order[:size]]
        if size > u.shape[1] and np.linalg.eigvalsh(part.T @ part)[0] > 1e-9:
            weights = t @ np.linalg.solve(part.T @ part, part.T)
            simulated = row_squares(noise[:, order[:size]] @ weights.T).mean()
            rows.append(
                (size, simulated**0.5, (np.mean(truth.scales**2) * np.sum(weights**2)) ** 0.5)
            )
    return pd.DataFrame(rows, columns=["n", "rmse", "theory"])


def run_lasso(runs: Runs, truth: Truth, repeats: int, level: float, scores: Scores | None) -> None:
    """Lambda is chosen afresh in each repeat. A selected model's target is its own best fit."""
    design, seed = truth.design, truth.seed
    scaling = Scaling(design.encoding.intercept)
    lasso, ridge = LambdaSearch((LASSO,), scaling), LambdaSearch((RIDGE,), scaling)
    noiseless = halves(truth.with_noise(0.0), seed)
    all_rows, second_half = noiseless.everything, noiseless.everything[noiseless.folds.size // 2 :]
    if not truth.debiases_exactly:
        scores = scores or node_scores(noiseless.problem(all_rows, scaling))

    def run(repeat: int) -> tuple[dict[str, Intervals], dict[str, Array]]:
        data = truth.with_noise(truth.noise(repeat))
        pieces = _ten_folds(data, seed)
        tuned = lasso.tune(pieces)
        selected, intervals = np.flatnonzero(tuned.b), {}
        refit = pieces.least_squares(pieces.everything, selected)
        if refit.df_resid:
            errors = np.sqrt(refit.rss / refit.df_resid * row_squares(refit.loadings[1:]))
            miss = refit.coef[1:] - noiseless.least_squares(all_rows, selected).coef[1:]
            width = 2 * critical_value(level, refit.df_resid) * np.where(errors > 0, errors, np.nan)
            intervals["lasso_refit"] = Intervals(selected, miss, width)
        if not truth.debiases_exactly:
            with suppress(InferregError):  # too few rows; the audit counts the repeats that remain
                selection = Selection(data, lasso, tuned, float(pieces.weights.sum()), seed)
                table, columns = selection.debiased(level, None, scores)[0], np.arange(design.width)
                intervals["debiased"] = Intervals.from_table(columns, table, truth.coef[1:])
        with suppress(InferregError):
            columns, table = split_intervals(halves(data, seed), lasso, level)
            own = noiseless.least_squares(second_half, columns).coef[1:]
            intervals["split"] = Intervals.from_table(columns, table, own)
        return intervals, {"ridge": ridge.tune(pieces).coef[1:], "lasso": tuned.coef[1:]}

    with single_blas_thread():
        outcomes = list(in_order(run, range(repeats), noiseless.worth_threads))
    for intervals, slopes in outcomes:
        for name, interval in intervals.items():
            runs.intervals[name].append(interval)
        for name, slope in slopes.items():
            runs.estimates[name].append(slope)
