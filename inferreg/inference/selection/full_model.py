"""Tables of the full model's coefficients after a penalty: debiased, or by double selection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.focus import Focus
from inferreg.data.formula.encoding import Encoding
from inferreg.formatting import count, figure, quoted
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.estimates import Estimates
from inferreg.inference.selection import intervals
from inferreg.inference.selection.debiased import Debiased
from inferreg.inference.selection.double import ControlledFit, response_controls
from inferreg.inference.selection.intervals import Selection, interval_table, missing_notes
from inferreg.inference.selection.robust import effective_units
from inferreg.inference.tables import Answer, estimates_table, holm
from inferreg.notes import InferregError, Note, Remedy, remark

_TARGET = "each term's coefficient in the full model, with every term present."
_MOST_CHECKED = 5  # terms, since each needs a cross-validated lasso of its own
# In standard errors of the gap between the methods. Overstating an effect is the worse fault.
_OVERSTATED, _UNDERSTATED = 1.0, 2.5
_FEW_UNITS = 5  # effective rows or clusters


@dataclass(frozen=True)
class IntervalOptions:
    level: float
    cov: str | None = None  # "robust" or "classical"
    sigma: float | None = None
    focus: Sequence[int] = ()  # columns of the design
    kept: Sequence[int] = ()  # columns that give the focus its meaning, and so stay in

    @classmethod
    def about(cls, focus: Focus, encoding: Encoding, level: float) -> "IntervalOptions":
        return cls(level, focus=focus.design_columns(encoding), kept=focus.unpenalized(encoding))

    @property
    def is_classical(self) -> bool:
        return self.cov == "classical" or self.sigma is not None


def _noise_assumed(selection: Selection, robust: bool) -> str:
    units = "clusters" if selection.design.clusters else "rows, whose variance may differ"
    return f"independent {units}" if robust else intervals.EQUAL_NOISE


def exact_table(selection: Selection, full: Estimates, options: IntervalOptions) -> Answer:
    """With rows enough, either method is least squares, here under `full`'s covariance."""
    names = selection.design.encoding.names
    rows = pd.Index([names[j] for j in options.focus] or names, name="term")
    robust = full.covariance.meat is not None
    noise = _noise_assumed(selection, robust)
    if full.choice.kind == "HAC":
        noise = "noise whose correlation dies away along the series"
    errors = f", with robust errors: {full.covariance.label}" if robust else ""
    assumptions = (
        f"a linear mean, and {noise}. There are rows enough to remove the lasso's bias exactly, so "
        f"these are the least-squares estimates and intervals{errors}."
    )
    notes = [note for note in full.notes() if note.severity == "caution"]
    if full.choice.kind != "HAC":
        notes += selection.dependence_ignored("errors", robust)
    return interval_table(full.table(options.level).reindex(rows), _TARGET, assumptions, notes)


def _by_least_squares(selection: Selection, full: Estimates, options: IntervalOptions) -> Answer:
    covariance = full.covariance
    if not options.is_classical:
        robust = CovarianceChoice.checked("robust", None, replace(full.design, time=None))
        covariance = full.under(robust)
    elif options.sigma is not None:
        covariance = replace(covariance, variance=options.sigma**2, df=np.inf)
    return exact_table(selection, replace(full, covariance=covariance), options)


def debiased_estimates(selection: Selection, options: IntervalOptions) -> pd.DataFrame:
    """Of every column, where the bias cannot be removed exactly."""
    design = selection.design
    design.check_expandable(design.n_obs)
    start = selection.plain_lasso
    problem, (variance, residual_df) = start.tuned.path.problem, start.noise(options.sigma)
    found = Debiased(problem, selection.scores, start.tuned.b if variance else start.refit)
    if options.is_classical or not variance:
        error = found.classical_errors(variance / selection.weight)
        df = np.full(len(error), residual_df)
    else:
        rows = design.sample(design.n_obs, 0)[0]
        error, df = found.robust_errors(problem, rows, len(design.clusters))
    estimate, error = found.estimate * problem.unscale, error * problem.unscale
    return estimates_table(design.encoding.names, estimate, error, df, options.level)


def _to_check(selection: Selection, table: pd.DataFrame, options: IntervalOptions) -> list[int]:
    """The terms of interest; or else those that a reader would believe, and any unpenalised."""
    if options.focus:
        return list(options.focus)[:_MOST_CHECKED]
    p_values = table["p_value"].to_numpy()
    order = np.argsort(p_values, kind="stable").tolist()
    clear = holm(p_values) < 1 - options.level
    clear[order[0]] |= p_values[order[0]] < 0.01
    believed = [j for j in order if clear[j]]
    return list(dict.fromkeys([*selection.search.scaling.free, *believed]))[:_MOST_CHECKED]


def _predicted(selection: Selection, table: pd.DataFrame, options: IntervalOptions) -> list[int]:
    """Of the terms worth checking, those that many other columns predict."""
    checked, errors = _to_check(selection, table, options), table["std_error"]
    return [j for j in checked if errors.iloc[j] > 0 and selection.controls(j, (j,)).is_predicted]


def _bias_notes(selection: Selection, table: pd.DataFrame, options: IntervalOptions) -> list[Note]:
    """Hausman's comparison with least squares on the columns that best predict the term."""
    design, moved = selection.design, {}
    for j in _predicted(selection, table, options):
        estimate, error = table.iloc[j][["estimate", "std_error"]]
        by_response = response_controls(design, [j], [j], selection.seed)
        if direct := ControlledFit.of(design, j, selection.controls(j, (j,)).leading, by_response):
            variance = replace(direct, searched=0).error(True, len(design.clusters))[0] ** 2
            spread = np.sqrt(max(variance - error**2, variance / 10))
            gap = np.sign(estimate) * (estimate - direct.estimate) / spread
            if gap > _OVERSTATED or gap < -_UNDERSTATED:
                moved[design.encoding.names[j]] = (estimate, direct.estimate)
    if not moved:
        return []
    (first, *others), (before, after) = moved, next(iter(moved.values()))
    also = f" The like holds for {quoted(others)}." if others else ""
    message = (
        f"Many other columns together predict '{first}' well, and adjusting directly for the "
        f"strongest of them moves its estimate from {figure(before, 3)} to {figure(after, 3)}. So "
        f"its debiased interval may miss.{also} Use double selection: "
        f"{Remedy('method', 'double_selection')} with {Remedy('focus', first)}."
    )
    return [remark("debiased_confounded", message, [first, *others])]


def _thin_notes(selection: Selection, table: pd.DataFrame, options: IntervalOptions) -> list[Note]:
    design, names = selection.design, selection.design.encoding.names
    rows = design.sample(design.n_obs, 0)[0]
    ways = list(rows.groups.T[: len(design.clusters)])
    columns = options.focus or _to_check(selection, table, options)
    given = (j for j in columns if table.loc[names[j], "std_error"] > 0)
    counts = {names[j]: effective_units(rows.x[:, j], rows.weights, ways) for j in given}
    if not (thin := {name: size for name, size in counts.items() if size < _FEW_UNITS}):
        return []
    units = "clusters" if ways else "rows"
    message = (
        f"A few {units} hold most of the variation in {quoted(thin, 4)}. If they vary more than "
        f"the rest, its interval is too narrow. Only more such {units} would help."
    )
    return [remark("few_effective_clusters" if ways else "few_rows_for_robust", message, thin)]


def _redo_by_double_selection(
    selection: Selection, table: pd.DataFrame, options: IntervalOptions
) -> list[Note]:
    """Redo the focus; or without one, each clear term that others predict and may confound."""
    if not (columns := options.focus or _predicted(selection, table, options)):
        return []
    asked = [options] if options.focus else [replace(options, focus=[j]) for j in columns]
    found = [double_selection_estimates(selection, each) for each in asked]
    rows = pd.concat(estimates for estimates, _, _ in found)
    table.loc[rows.index] = rows
    why = "of interest" if options.focus else "that many other columns predict"
    message = f"Each term {why} ({quoted(rows.index, 4)}) is estimated by double selection."
    crowded = (note for _, _, notes in found for note in notes)
    return [remark("double_selection_used", message, rows.index), *crowded]


def debiased_table(selection: Selection, options: IntervalOptions, alone: bool = False) -> Answer:
    """Every term. Unless it is to be debiased `alone`, some take double selection instead."""
    if selection.full:
        return _by_least_squares(selection, selection.full, replace(options, focus=()))
    table, robust = debiased_estimates(selection, options), not options.is_classical
    assumptions = (
        f"a linear mean in which few terms matter, and {_noise_assumed(selection, robust)}. "
        "Coverage is approximate, and can be far lower for a term that is correlated with several "
        "that matter."
    )
    notes = selection.dependence_ignored("debiased errors", robust)
    kept = {*options.focus, *options.kept, *selection.search.scaling.free}
    if alone or 3 * len(kept) >= selection.design.n_obs:
        notes += _bias_notes(selection, table, options)
    else:
        said = _redo_by_double_selection(selection, table, options)
        notes += said
        assumptions += "".join(f" {note.message}" for note in said[:1])
    notes += _thin_notes(selection, table, options)
    notes += missing_notes(table, "is constant, or follows exactly from a few other terms")
    return interval_table(table, _TARGET, assumptions, notes)


def double_selection_estimates(
    selection: Selection, options: IntervalOptions
) -> tuple[pd.DataFrame, Array, list[Note]]:
    """Of the focus, where the bias cannot be removed exactly; and each one's count of controls."""
    design, names = selection.design, [selection.design.encoding.names[j] for j in options.focus]
    kept = tuple(sorted({*options.focus, *options.kept, *selection.search.scaling.free}))
    if len(kept) > (n := design.n_obs) / 3:
        raise InferregError(
            f"Double selection keeps every term of interest, and every unpenalised one. Here that "
            f"is {count(len(kept), 'column')}, and {n:,} rows allow {n // 3:,}. Name fewer."
        )
    by_response = response_controls(design, options.focus, kept, selection.seed)
    found = np.full((len(names), 4), np.nan)
    for row, j in zip(found, options.focus, strict=True):
        given = np.union1d(kept, selection.controls(j, kept).columns)
        if fit := ControlledFit.of(design, j, given, by_response):
            error, df = fit.error(not options.is_classical, len(design.clusters))
            if options.sigma is not None:
                error, df = options.sigma * float(np.linalg.norm(fit.weights)), np.inf
            row[:] = fit.estimate, error, df, len(np.union1d(given, by_response)) - 1
    table = estimates_table(names, found[:, 0], found[:, 1], found[:, 2], options.level)
    crowded = list(table.index[[selection.controls(j, kept).is_crowded for j in options.focus]])
    message = (
        f"So many other columns help to predict {quoted(crowded, 3)} that the rows may be too few "
        "to adjust for them all. If those columns also drive the response, even its interval by "
        "double selection can miss."
    )
    return table, found[:, 3], [remark("too_many_confounders", message, crowded)] if crowded else []


def double_selection_table(selection: Selection, options: IntervalOptions) -> Answer:
    if not options.focus:
        raise InferregError(f"Double selection needs {Remedy('focus')}, the terms of interest.")
    if selection.full:
        return _by_least_squares(selection, selection.full, options)
    table, sizes, crowded = double_selection_estimates(selection, options)
    robust = not options.is_classical
    most = f"{'up to ' if len(sizes) > 1 else ''}{np.nan_to_num(sizes).max():,.0f}"
    assumptions = (
        f"a linear mean, {_noise_assumed(selection, robust)}, and that the columns which drive "
        "both a term and the response are few enough to be found. Each term is adjusted for the "
        f"columns that two lassos choose, for it and for the response ({most} here). Coverage is "
        "approximate."
    )
    notes = selection.dependence_ignored("double-selection errors", robust)
    notes += crowded + _thin_notes(selection, table, options)
    notes += missing_notes(table, "is constant, or follows exactly from its controls")
    return interval_table(table, _TARGET, assumptions, notes)
