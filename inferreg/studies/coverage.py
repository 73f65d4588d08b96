"""How often each interval really covers, simulated on the user's own design."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Design
from inferreg.data.design.focus import focus_of
from inferreg.formatting import count, level_text, percent
from inferreg.inference.regression import NoMaximum
from inferreg.inference.selection.full_model import IntervalOptions
from inferreg.inference.selection.intervals import DesignCache
from inferreg.models.dataset import Dataset
from inferreg.models.display import Display, Printable
from inferreg.models.fitting import fit_model
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, Note, Remedy, remark, warned
from inferreg.options.checks import whole_number
from inferreg.options.declared import Settings, split
from inferreg.options.keywords import Audited
from inferreg.options.public import public
from inferreg.progress import announce
from inferreg.registry import GLS, OLS
from inferreg.results.studies import SLIGHT, AuditRecord, AuditRow, AuditVerdict, average_verdict
from inferreg.studies import simulation
from inferreg.studies.linear_repeats import run_least_squares
from inferreg.studies.simulation import Intervals, Known, Runs, Study, Truth

_TUNED = ("lasso_refit", "debiased", "double_selection", "split")
AUDITING = "Auditing the intervals' coverage"
FULL_REPEATS = 1000, 50  # in a report: for least squares, and for the methods that tune a lasso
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
    verdicts : DataFrame
        For each method, a row for each `scope`: the "average" over terms, the "worst" term, and
        each term in "focus". `high` is the most that `coverage` may be, given the simulation's
        error and the number of terms; `short` says whether that is under the level.
    """

    _table: pd.DataFrame
    notes: tuple[Note, ...]
    level: float
    truth: str
    normality: pd.DataFrame
    efficiency: pd.DataFrame
    growth: pd.DataFrame
    estimation: pd.DataFrame
    verdicts: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """By method: `coverage` over terms and repeats, its `std_error`, and `median_width`.

        `nonzero_coverage` is over the terms whose true coefficient is not zero. Widths are for a
        change of one standard deviation in each column.
        """
        return self._table.copy()

    def _display(self) -> Display:
        title = f"Coverage of {level_text(self.level)} intervals"
        short = self.verdicts.loc[self.verdicts["short"], ["term", "coverage"]]
        lines = dict.fromkeys(  # the worst term may also be one of interest
            f"{method} falls short {f'for {term}' if term else 'on average'}: {percent(share, 1)}."
            for method, term, share in short.itertuples()
        )
        return Display([title, self.truth, *lines], self._table, self.notes)


def _estimation(estimates: Mapping[str, list[Array]], truth: Known) -> pd.DataFrame:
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
    n, p = simulation.audited_size(design), design.width
    # The cost of one repeat, in a unit that was fitted to timings.
    cost = 0.03 + (3e-6 * n * p if p >= n else 4e-6 * p * p + 2e-10 * n * p * p + 2e-7 * n * p)
    lasso = int(np.clip(4 / cost, _FEWEST, FULL_REPEATS[1])) if cost < 1 and p <= 5_000 else 0
    linear = int(np.clip(1e9 / (n * p), 100, FULL_REPEATS[0])) if p < min(n, 800) else 0
    return linear, lasso


def _limits(design: Design, truth: Truth, study: Study, repeats: int, runs: Runs) -> Iterator[str]:
    noise, rows = truth.noise, truth.design.n_obs
    unseen = [] if noise.wild else [f"unequal variance (see {Remedy('noise', 'wild')})"]
    if not (noise.ways or noise.is_series):
        unseen.append("dependence between rows")
    elif noise.wild and noise.ways[1:]:
        unseen.append("the second way of clustering")
    faults = ", ".join([*unseen, "skewed errors"])
    yield f"it cannot see {faults}, or anything that the model's mean lacks"
    if not truth.debiases_exactly:
        yield "its truth is the lasso's, so it lacks any confounding that the lasso missed"
    if rows < design.n_obs:
        yield (
            f"it uses {rows:,} of the {design.n_obs:,} rows, so its intervals are wider than the "
            "fit's, and faults of small samples look larger"
        )
    if not (truth.full or study.only):
        yield "least squares is skipped, as it does not exist here"
    yield from runs.limits
    if study.only:
        yield f"it judges only the stated kind of interval ({Remedy('thorough', True)} adds others)"
    elif not repeats:
        yield f"the lasso's methods are skipped as too slow; {Remedy('repeats')} runs them"
    has_double = study.question.focus and not truth.debiases_exactly
    for name in (name for name in _TUNED if name != "double_selection" or has_double):
        if study.has(name) and (lost := repeats - len(runs.intervals[name])) > 0:
            units = "clusters" if design.clusters and name == "split" else "rows"
            yield f"{name} is skipped in {count(lost, 'repeat')} for want of {units}"


def _is_settled(runs: Runs, truth: Known, study: Study) -> bool:
    """Whether the one method's average is so far from the line that more repeats would not tell."""
    if study.question.focus or len(each := runs.intervals.get(study.only, [])) < _FEWEST:
        return False
    row = summary(study.only, Tally(each), truth)
    gap, margin = study.question.level - row.coverage, 3 * row.std_error
    return gap - margin > _SERIOUS or (gap + margin < SLIGHT and not study.by_term)


def run_audit(design: Design, repeats: tuple[int, int], settings: Settings, study: Study) -> Audit:
    """`repeats` are for least squares, and for the methods that tune a lasso."""
    level, seed, wild = settings.level, settings.seed, bool(study.wild)
    if not design.width or design.n_obs < 8:
        raise InferregError("The audit needs at least one predictor and eight rows.")
    if not any(repeats):
        remedy = Remedy("repeats")
        raise InferregError(f"The design is too large for a quick audit. {remedy} runs it.")
    announce(AUDITING)
    runs, theory = Runs(), (pd.DataFrame(), pd.DataFrame(), pd.DataFrame())
    if study.modelled:
        truth = simulation.run_refits(runs, study.modelled, repeats[0], level, seed)
        lost = repeats[0] - len(runs.intervals[OLS])
        limits = ["it cannot see a wrong structure, or anything that the model's mean lacks"]
        limits += [f"{count(lost, 'repeat')} did not converge"] if lost else []
    else:
        rows = simulation.audited_rows(design, study.is_series, seed)
        truth = drawn = Truth.of(rows, study.is_series, wild, seed)
        if rows.n_obs < design.n_obs:
            study = replace(study, of_columns=DesignCache())
        if drawn.full:
            theory = run_least_squares(runs, drawn, study, max(repeats))
        if tuned := repeats[1]:
            is_settled = partial(_is_settled, runs, drawn, study)
            tuned = simulation.run_lasso(runs, drawn, study, tuned, is_settled)
        limits = list(_limits(design, drawn, study, tuned, runs))
    methods = [*(name for name in runs.intervals if name not in _TUNED), *_TUNED]
    done = {name: Tally(each) for name in methods if len(each := runs.intervals[name]) > 1}
    if not done:
        raise InferregError("There are too few rows for any interval, so there is none to audit.")
    averages = [summary(name, tally, truth) for name, tally in done.items()]
    table, focus = pd.DataFrame(map(vars, averages)).set_index("method"), study.question.focus
    judged = [v for row in averages for v in verdicts(row, done[row.method], truth, focus, level)]
    notes = (remark("audit_limits", f"Limits of the audit: {'; '.join(limits)}."),)
    estimation = _estimation(runs.estimates, truth)
    by_scope = pd.DataFrame(map(vars, judged)).set_index("method")
    return Audit(table, notes, level, truth.description, *theory, estimation, by_scope)


@public
def audit(
    formula: str | None = None, data: Any = None, *, repeats: int = 200, **options: Unpack[Audited]
) -> Audit:
    """Simulate responses on this design, and count how often each kind of interval covers.

    The truth is least squares on the terms that the lasso selects. Every repeat runs the whole
    procedure again, the choice of lambda included. With clusters or HAC errors, the noise is as
    dependent as the residuals are. A model of the noise is its own truth, and is fitted again.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.audit("progression ~ .", ir.datasets.diabetes(), repeats=10).table().index.tolist()
    ['mle', 'ols', 'HC3', 'lasso_refit', 'debiased', 'split']
    """
    request, settings = split({"formula": formula, "data": data, **options})
    repeats, settings = whole_number("repeats", repeats, 2), settings.for_models([OLS, GLS])
    design = (dataset := Dataset.of(request, settings)).design
    if why := dataset.lacks.get("audit"):
        raise InferregError(why)
    in_focus = focus_of(design.encoding, settings.focus)
    question = IntervalOptions.about(in_focus, design.encoding, settings.level)
    study = Study.declared(design, settings, question)
    with suppress(NoMaximum):
        study = study.of_fit(cast(WaldFit, fit_model(dataset.unpenalized_model, dataset, settings)))
    result = run_audit(design, (repeats, repeats), settings, study)
    result = replace(result, notes=(*design.notes, *result.notes))
    return warned(result, result.notes)


_CHANCE = 0.025  # of calling a sound method short, in each scope
_SERIOUS = 0.03  # a shortfall that is worth a caution


class Tally:
    """A method's intervals from all repeats, less those that are undefined."""

    def __init__(self, runs: Sequence[Intervals]) -> None:
        repeat = np.repeat(np.arange(len(runs)), [len(run.columns) for run in runs])
        columns = np.concatenate([run.columns for run in runs]).astype(int)
        error = np.concatenate([run.error for run in runs])
        width = np.concatenate([run.width for run in runs])
        known, covered = np.isfinite(width + error), np.abs(error) <= width / 2
        self.repeats, self.repeat, self.columns = len(runs), repeat[known], columns[known]
        self.covered, self.width = covered[known], width[known]


def summary(method: str, tally: Tally, truth: Known) -> AuditRow:
    """Terms within a repeat are dependent, so the Monte Carlo error is taken between repeats."""
    hits = np.bincount(tally.repeat, tally.covered, tally.repeats)
    sizes = np.bincount(tally.repeat, minlength=tally.repeats)
    coverage = float(ratio(hits.sum(), sizes.sum()))
    spread = np.sum((hits - coverage * sizes) ** 2) * tally.repeats / (tally.repeats - 1)
    spread = spread or 1.0  # no miss at all is no proof of perfection: allow for one
    error = float(ratio(np.sqrt(spread), sizes.sum()))
    real = tally.covered[truth.coef[tally.columns + 1] != 0]
    widths = tally.width * truth.deviation[tally.columns]
    width = float(np.median(widths)) if len(widths) else np.nan
    nonzero = float(ratio(real.sum(), len(real)))
    return AuditRow(method, coverage, error, width, nonzero, tally.repeats)


def verdicts(
    average: AuditRow, tally: Tally, truth: Known, focus: Sequence[int], level: float
) -> list[AuditVerdict]:
    """The least of many coverages is low by chance alone, so each is judged by an upper limit."""
    names, method = truth.design.encoding.names, average.method
    tries = np.bincount(tally.columns, minlength=len(names))
    hits = np.bincount(tally.columns, tally.covered, len(names))

    def judged(scope: str, terms: Array) -> Iterator[AuditVerdict]:
        terms = terms[tries[terms] > 0]
        for j, k, n in zip(terms, hits[terms], tries[terms].tolist(), strict=True):
            # Clopper and Pearson's upper limit, with Bonferroni's allowance for all the terms.
            at = float(special.betaincinv(k + 1, n - k, 1 - _CHANCE / len(terms))) if k < n else 1.0
            yield AuditVerdict(method, scope, names[j], k / n, at, n, at < level - SLIGHT)

    worst = sorted(judged("worst", np.arange(len(names))), key=lambda v: (v.high, v.coverage))[:1]
    return [average_verdict(average, level), *worst, *judged("focus", np.array(focus, dtype=int))]


def shortfall_notes(record: AuditRecord, stated: Collection[str], level: float) -> list[Note]:
    """Of the summary's kind of interval, where that bears on the `stated` coefficients."""
    verdicts = [v for v in record.verdicts if v.method == record.stated and stated]
    in_focus = [verdict for verdict in verdicts if verdict.scope == "focus"]
    verdicts = in_focus or [v for v in verdicts if v.scope == "average" or v.term in stated]
    if not (short := [verdict for verdict in verdicts if verdict.high < level - _SERIOUS]):
        return []
    worst = min(short, key=lambda verdict: verdict.coverage)
    where = f"for '{worst.term}'" if worst.term else "on average"
    message = (
        f"In simulations on this design, the summary's kind of {level_text(level)} interval "
        f"covered only {percent(worst.coverage)} of the time {where}. See the coverage audit."
    )
    return [remark("audit_short", message, [worst.term])]
