"""Least squares is linear in the noise, so all its repeats are a few matrix products."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, root, row_squares
from inferreg.formatting import count
from inferreg.inference.covariance.base import MOST_BLIND, CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance, repeated_variances
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.tables import critical_value
from inferreg.registry import MLE, OLS
from inferreg.studies.simulation import Intervals, Runs, Study, Truth

_QUANTILES = np.array([0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995])
Theory = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]  # `Audit`'s normality, efficiency, growth


def method_of(choice: CovarianceChoice, is_normal: bool = False) -> str:
    """The audit's row for intervals with these errors."""
    if not choice.robust:
        return MLE if is_normal else OLS
    is_effective = choice.small_sample and not choice.clustered
    return f"{choice.kind}_effective" if is_effective else choice.kind


def run_least_squares(runs: Runs, truth: Truth, study: Study, repeats: int) -> Theory:
    """The usual intervals, and then the chosen ones."""
    assert truth.full
    design, fit, choice, level = truth.design, truth.full.fit, study.choice, study.question.level
    rows, columns = Whitened.of(fit, truth.block), fit.kept[fit.kept > 0] - 1
    t = fit.loadings[columns + 1]
    noise = np.array([truth.noise.draw(repeat) for repeat in range(repeats)])
    effects = noise @ rows.u
    errors, residuals = effects @ t.T, noise - effects @ rows.u.T
    chosen = covariance(design, fit, choice)
    kinds = [CovarianceChoice(), CovarianceChoice("HC3")]
    kinds += [CovarianceChoice("CR1"), choice.for_small_samples] if choice.clustered else []
    mle_errors = np.sqrt(np.outer(row_squares(residuals), row_squares(t)) / fit.n)
    margins = {MLE: critical_value(level, np.inf) * mle_errors}
    kinds = [choice] if study.only else [*kinds, choice]
    for name, kind in {method_of(kind): kind for kind in kinds}.items():
        found = chosen if kind == choice else covariance(design, fit, kind)
        kind = replace(kind, kind=found.kind) if kind.clustered else kind
        error = root(repeated_variances(design, fit, kind, t, residuals))
        unseen = replace(found, most_blind=min(found.most_blind, MOST_BLIND)).unseen(t)
        error[:, unseen | np.isin(columns + 1, found.confined)] = np.nan
        margins[name] = critical_value(level, found.degrees(t)) * error
    if len(chosen.confined):
        terms = count(len(chosen.confined), "term")
        runs.limits.append(f"clustered errors are not judged for {terms} that one cluster holds")
    if truth.debiases_exactly:
        margins["debiased"] = margins[method_of(choice)]
    for name in filter(study.has, margins):
        runs.intervals[name] += map(partial(Intervals, columns), errors, 2 * margins[name])
    if not study.only:
        estimates = np.tile(truth.coef[1:], (repeats, 1))
        estimates[:, columns] += errors
        runs.estimates[OLS] += list(estimates)
    standardised = np.quantile(errors / mle_errors, _QUANTILES) if t.size else np.nan
    bound = truth.noise.variance * row_squares(t)
    names = pd.Index([design.encoding.names[j] for j in columns], name="term")
    return (
        pd.DataFrame({"normal": special.ndtri(_QUANTILES), "simulated": standardised}, _QUANTILES),
        pd.DataFrame({"variance": errors.var(axis=0, ddof=1), "bound": bound}, names),
        _growth(truth, rows.u, t * truth.deviation[columns, None], noise),
    )


def _growth(truth: Truth, u: Array, t: Array, noise: Array) -> pd.DataFrame:
    """The error of the standardised coefficients on nested random parts of the rows."""
    order, rows = np.random.default_rng(truth.noise.seed).permutation(len(u)), []
    for size in sorted({len(u) // part for part in (16, 8, 4, 2, 1)}):
        part = u[order[:size]]
        if size > u.shape[1] and np.linalg.eigvalsh(part.T @ part)[0] > 1e-9:
            weights = t @ np.linalg.solve(part.T @ part, part.T)
            simulated = row_squares(noise[:, order[:size]] @ weights.T).mean()
            rows.append((size, simulated**0.5, (truth.noise.variance * np.sum(weights**2)) ** 0.5))
    return pd.DataFrame(rows, columns=["n", "rmse", "theory"])
