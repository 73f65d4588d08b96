"""How often each interval really covers, simulated on the user's own design."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.design import Design
from inferreg.errors import InferregError, choice, confidence_level, whole_number
from inferreg.formatting import count, level_text
from inferreg.models.base import Printable
from inferreg.models.settings import split_arguments
from inferreg.notes import Note, info, warn
from inferreg.progress import announce
from inferreg.studies.simulation import Intervals, LinearRuns, Truth, lasso_runs, linear_runs

_METHODS = ("mle", "ols", "HC3", "lasso_refit", "debiased", "split")
_SAMPLE = 2_000  # rows, or four for each column if that is more
_FEWEST = 10  # repeats worth reporting


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Printable):
    """The result of `audit`.

    Attributes
    ----------
    truth : str
        What was simulated.
    normality : DataFrame
        Quantiles of the MLE's standardised errors, beside the normal's.
    efficiency : DataFrame
        Each coefficient's variance over the repeats, beside its Cramér-Rao bound.
    growth : DataFrame
        The least-squares error on growing parts of the rows, beside the theory's.
    estimation : DataFrame
        The squared error of each model's standardised coefficients, as bias and variance.
    """

    _table: pd.DataFrame
    _notes: tuple[Note, ...]
    level: float
    truth: str
    normality: pd.DataFrame
    efficiency: pd.DataFrame
    growth: pd.DataFrame
    estimation: pd.DataFrame

    @property
    def notes(self) -> tuple[Note, ...]:
        return self._notes

    def table(self) -> pd.DataFrame:
        """By method: `coverage` over terms and repeats, its `std_error`, and `median_width`.

        `nonzero_coverage` is over the terms whose true coefficient is not zero. Widths are for a
        change of one standard deviation in each column.
        """
        return self._table.copy()

    def _heading(self) -> list[str]:
        return [f"Coverage of {level_text(self.level)} intervals", self.truth]


def _summary(runs: list[Intervals], truth: Truth) -> dict[str, float]:
    """Terms within a repeat are dependent, so the Monte Carlo error is taken between repeats."""
    kept = [run.defined() for run in runs]
    hits = np.array([run.covered.sum() for run in kept])
    sizes = np.array([len(run.covered) for run in kept])
    coverage = float(ratio(hits.sum(), sizes.sum()))
    spread = np.sum((hits - coverage * sizes) ** 2) * len(kept) / (len(kept) - 1)
    real = np.concatenate([run.covered[truth.coef[run.columns + 1] != 0] for run in kept])
    widths = np.concatenate([run.width * truth.deviation[run.columns] for run in kept])
    return {
        "coverage": coverage,
        "std_error": float(ratio(np.sqrt(spread), sizes.sum())),
        "median_width": float(np.median(widths)) if len(widths) else np.nan,
        "nonzero_coverage": float(ratio(real.sum(), len(real))),
        "repeats": len(kept),
    }


def _estimation(estimates: Mapping[str, Any], truth: Truth) -> pd.DataFrame:
    rows = {}
    for model, coefs in estimates.items():
        errors = (np.array(coefs) - truth.coef[1:]) * truth.deviation
        variance = errors.var(axis=0, ddof=1).sum()
        bias = max(np.sum(errors.mean(axis=0) ** 2) - variance / len(errors), 0)
        rows[model] = (bias, variance, bias + variance)
    index = pd.Index(list(rows), name="model")
    return pd.DataFrame(list(rows.values()), index, ["squared_bias", "variance", "mse"])


def affordable_repeats(design: Design) -> tuple[int, int]:
    """Repeats for least squares and for the lasso that add a few seconds: fixed by size alone."""
    n, p = min(design.n_obs, max(_SAMPLE, 4 * design.width)), design.width
    lasso_cost = 0.04 + (3e-6 * n * p if p >= n else 5e-6 * p * p + 2e-10 * n * p * p)
    lasso = min(50, int(5 / lasso_cost))
    return int(np.clip(2e9 / (n * p), 100, 1000)), lasso if lasso >= _FEWEST else 0


def run_audit(
    design: Design, repeats: tuple[int, int], level: float, noise: str, seed: int
) -> Audit:
    """`repeats` are for least squares, and for the methods that tune a lasso."""
    announce("Auditing the intervals' coverage")
    if not design.width or design.n_obs < 8:
        raise InferregError("The audit needs at least one predictor and eight rows.")
    block = design.sample(max(_SAMPLE, 4 * design.width), seed)[0]
    sample = replace(design.with_rows(block), clusters=(), folds=None)
    truth = Truth.of(sample, choice("noise", noise, ("gaussian", "wild")), seed)
    linear = linear_runs(truth, repeats[0], level) if truth.full else LinearRuns()
    runs: dict[str, list[Intervals]] = defaultdict(list, linear.intervals)
    estimates: dict[str, list[Array]] = defaultdict(list, linear.estimates)
    for intervals, coefs in lasso_runs(truth, repeats[1], level):
        for name, value in intervals.items():
            runs[name].append(value)
        for name, coef in coefs.items():
            estimates[name].append(coef)
    rows = {name: _summary(runs[name], truth) for name in _METHODS if len(runs[name]) > 1}
    if not rows:
        raise InferregError("The design is too large for a quick audit. Ask for it with --repeats.")
    reasons = {
        f"it uses {len(block):,} of the {design.n_obs:,} rows": len(block) < design.n_obs,
        "its noise is independent from row to row, so it cannot see clustering": design.clusters,
        "least squares is skipped, as it does not exist here": not truth.full,
        "the lasso's methods are skipped as too slow; ask for them with --repeats": not repeats[1],
        f"split is skipped in {count(repeats[1] - len(runs['split']), 'repeat')} with too few rows "
        "for the selected terms": len(runs["split"]) < repeats[1],
    }
    limits = "; ".join(reason for reason, applies in reasons.items() if applies)
    return Audit(
        pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method")),
        (info("audit_limits", f"Limits of the audit: {limits}."),) if limits else (),
        level,
        truth.description,
        linear.normality,
        linear.efficiency,
        linear.growth,
        _estimation(estimates, truth),
    )


def audit(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    repeats: int = 200,
    level: float = 0.95,
    noise: str = "gaussian",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> Audit:
    """Simulate responses on this design, and count how often each kind of interval covers.

    The truth is least squares on the terms that the lasso selects. Every repeat runs the whole
    procedure again, the choice of lambda included.

    Parameters
    ----------
    noise
        "gaussian" for noise as the model assumes it; "wild" for the fit's own residuals with
        random signs, which keeps any unequal variance.

    The other parameters are those of `mle`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.audit("progression ~ .", ir.datasets.diabetes(), repeats=10).table().index.tolist()
    ['mle', 'ols', 'HC3', 'lasso_refit', 'debiased', 'split']
    """
    request, settings = split_arguments(locals())
    repeats, level = whole_number("repeats", repeats, 2), confidence_level(level)
    design = settings.resampling(request).design
    result = run_audit(design, (repeats, repeats), level, noise, seed)
    result = replace(result, _notes=(*design.notes, *result.notes))
    warn(result.notes)
    return result
