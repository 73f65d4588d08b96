"""How often each interval really covers, simulated on the user's own design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Design
from inferreg.errors import InferregError
from inferreg.formatting import count, level_text
from inferreg.inference.selection.debiased import Scores
from inferreg.models.base import Resampling
from inferreg.models.display import Display, Printable
from inferreg.notes import Note, remark, warn
from inferreg.options.checks import whole_number
from inferreg.options.declared import Request, Settings, checked
from inferreg.options.docstrings import documented
from inferreg.options.remedies import Remedy
from inferreg.progress import announce
from inferreg.studies.audit.simulation import (
    Intervals,
    Runs,
    Theory,
    Truth,
    run_lasso,
    run_least_squares,
)

_METHODS = ("mle", "ols", "HC3", "lasso_refit", "debiased", "split")
_SAMPLE = 5_000  # rows, or four for each column if that is more
_FEWEST = 10  # repeats worth reporting


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Printable):
    """The result of `audit`.

    Attributes
    ----------
    notes : tuple of Note
        What was decided on your behalf, and the audit's limits.
    level : float
        The confidence level of the intervals.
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
    notes: tuple[Note, ...]
    level: float
    truth: str
    normality: pd.DataFrame
    efficiency: pd.DataFrame
    growth: pd.DataFrame
    estimation: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """By method: `coverage` over terms and repeats, its `std_error`, and `median_width`.

        `nonzero_coverage` is over the terms whose true coefficient is not zero. Widths are for a
        change of one standard deviation in each column.
        """
        return self._table.copy()

    def _display(self) -> Display:
        title = f"Coverage of {level_text(self.level)} intervals"
        return Display([title, self.truth], self._table, self.notes)


def _summary(runs: list[Intervals], truth: Truth) -> dict[str, float]:
    """Terms within a repeat are dependent, so the Monte Carlo error is taken between repeats."""
    kept = [run.defined() for run in runs]
    hits = np.array([run.covered.sum() for run in kept])
    sizes = np.array([len(run.covered) for run in kept])
    coverage = float(ratio(hits.sum(), sizes.sum()))
    spread = np.sum((hits - coverage * sizes) ** 2) * len(kept) / (len(kept) - 1)
    if not spread:  # no miss at all is no proof of perfection: allow for one
        spread = 1.0
    real = np.concatenate([run.covered[truth.coef[run.columns + 1] != 0] for run in kept])
    widths = np.concatenate([run.width * truth.deviation[run.columns] for run in kept])
    return {
        "coverage": coverage,
        "std_error": float(ratio(np.sqrt(spread), sizes.sum())),
        "median_width": float(np.median(widths)) if len(widths) else np.nan,
        "nonzero_coverage": float(ratio(real.sum(), len(real))),
        "repeats": len(kept),
    }


def _estimation(estimates: Mapping[str, list[Array]], truth: Truth) -> pd.DataFrame:
    rows = {}
    for model, coefs in estimates.items():
        errors = (np.array(coefs) - truth.coef[1:]) * truth.deviation
        variance = errors.var(axis=0, ddof=1).sum()
        bias = max(np.sum(errors.mean(axis=0) ** 2) - variance / len(errors), 0)
        rows[model] = (bias, variance, bias + variance)
    index = pd.Index(list(rows), name="model")
    return pd.DataFrame(list(rows.values()), index, ["squared_bias", "variance", "mse"])


def _rows(design: Design) -> int:
    return min(design.n_obs, max(_SAMPLE, 4 * design.width))


def affordable_repeats(design: Design) -> tuple[int, int]:
    """Repeats for least squares and for the lasso that add a few seconds: fixed by size alone."""
    n, p = _rows(design), design.width
    # Roughly the seconds that one repeat takes on one core, fitted to timings.
    cost = 0.03 + (3e-6 * n * p if p >= n else 4e-6 * p * p + 2e-10 * n * p * p + 2e-7 * n * p)
    lasso = int(np.clip(4 / cost, _FEWEST, 50)) if cost < 1 and p <= 5_000 else 0
    linear = int(np.clip(1e9 / (n * p), 100, 1000)) if p < min(n, 800) else 0
    return linear, lasso


def _limits(design: Design, truth: Truth, repeats: int, runs: Runs) -> list[Note]:
    rows, limits = truth.design.n_obs, []
    if rows < design.n_obs:
        limits.append(
            f"it uses {rows:,} of the {design.n_obs:,} rows, so its intervals are wider than the "
            "fit's, and faults of small samples look larger"
        )
    if design.clusters:
        limits.append("its noise is independent from row to row, so it cannot see clustering")
    if not truth.full:
        limits.append("least squares is skipped, as it does not exist here")
    if not repeats:
        limits.append(f"the lasso's methods are skipped as too slow; {Remedy('repeats')} runs them")
    for name in ("lasso_refit", "debiased", "split"):
        if (lost := repeats - len(runs.intervals[name])) > 0:
            limits.append(f"{name} is skipped in {count(lost, 'repeat')} for want of rows")
    return [remark("audit_limits", f"Limits of the audit: {'; '.join(limits)}.")] if limits else []


def run_audit(
    design: Design, repeats: tuple[int, int], settings: Settings, scores: Scores | None = None
) -> Audit:
    """`repeats` are for least squares, and for the methods that tune a lasso.

    `scores` are the debiased lasso's for this design, if they are at hand.
    """
    level, seed, wild = settings.level, settings.seed, settings.noise == "wild"
    if not design.width or design.n_obs < 8:
        raise InferregError("The audit needs at least one predictor and eight rows.")
    if not any(repeats):
        raise InferregError(
            f"The design is too large for a quick audit. {Remedy('repeats')} runs it."
        )
    announce("Auditing the intervals' coverage")
    block = design.sample(_rows(design), seed)[0]
    truth = Truth.of(replace(design.with_rows(block), clusters=(), folds=None), wild, seed)
    runs, theory = Runs(), Theory()
    if truth.full:
        theory = run_least_squares(runs, truth, max(repeats), level)
    if repeats[1]:
        run_lasso(runs, truth, repeats[1], level, scores if len(block) == design.n_obs else None)
    done = [name for name in _METHODS if len(runs.intervals[name]) > 1]
    if not done:
        raise InferregError("There are too few rows for any interval, so there is none to audit.")
    table = pd.DataFrame(
        [_summary(runs.intervals[name], truth) for name in done], pd.Index(done, name="method")
    )
    return Audit(
        table,
        tuple(_limits(design, truth, repeats[1], runs)),
        level,
        truth.description,
        theory.normality,
        theory.efficiency,
        theory.growth,
        _estimation(runs.estimates, truth),
    )


@documented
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
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.audit("progression ~ .", ir.datasets.diabetes(), repeats=10).table().index.tolist()
    ['mle', 'ols', 'HC3', 'lasso_refit', 'debiased', 'split']
    """
    request = Request(formula, data, X, y, intercept, weights, read=read)
    repeats = whole_number("repeats", repeats, 2)
    settings = checked(level=level, noise=noise, seed=seed)
    resampling = Resampling.of(request, settings)
    result = run_audit(resampling.design, (repeats, repeats), settings)
    result = replace(result, notes=(*resampling.design.notes, *result.notes))
    warn(result.notes)
    return result
