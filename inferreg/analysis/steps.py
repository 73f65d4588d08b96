"""The steps of an analysis. A step's parameters name its inputs: what earlier steps gave."""

import platform
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from typing import cast

from inferreg import __version__
from inferreg.analysis import groups, incomplete, inferring, plan, recording
from inferreg.analysis.command import rerun_command
from inferreg.analysis.conversion import saved_conformal, saved_encoding, saved_groups
from inferreg.analysis.findings.gathering import (
    Found,
    in_order,
)
from inferreg.analysis.findings.wide import prediction_point
from inferreg.analysis.holdout import held_out_predictions
from inferreg.analysis.kinds import Fits, Noted, Ols
from inferreg.analysis.labels import display_names
from inferreg.analysis.remedies import Trials, with_tried_remedies
from inferreg.analysis.rows import with_rows
from inferreg.analysis.running import Run, Step
from inferreg.analysis.unused import unused_options
from inferreg.arrays import Array
from inferreg.crosscheck.checks import statsmodels_quietly
from inferreg.data.design.focus import Focus, focus_of
from inferreg.data.design.grouping import nested_columns
from inferreg.errors import InferregError
from inferreg.forks import can_fork
from inferreg.formatting import count, listing, quoted
from inferreg.inference.diagnostics.verdicts import Diagnostic
from inferreg.models.base import Fitted, Resampling
from inferreg.models.fitting import default_models, fit_smaller, fit_together
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import remark
from inferreg.options.declared import USUAL_FOLDS, Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.process import single_blas_thread
from inferreg.progress import announce
from inferreg.registry import MEAN, MIXED, MLE, MODELS, OLS, SECTIONS, models_taking
from inferreg.results import records as r
from inferreg.results.building import saved_notes
from inferreg.results.effects import effects_of
from inferreg.results.naming import Naming
from inferreg.results.statements import Finding
from inferreg.results.storage import as_saved
from inferreg.studies.audit.coverage import AUDITING
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.comparison import compare_fits

_FEWEST_ROWS = 5
_REPEATS_IN_A_UNIT = 10  # of a step's weight
_CHECKING = "Checking against statsmodels"


def _read(request: Request, asked: Settings) -> Noted[Resampling]:
    resampling = Resampling.of(request, asked)
    design = resampling.design
    if design.n_obs < _FEWEST_ROWS:
        causes = (note.message for note in design.notes if note.severity == "caution")
        problem = (
            f"There are too few rows for a report: {design.n_obs} can be used, and at least "
            f"{_FEWEST_ROWS} are needed."
        )
        raise InferregError(" ".join([problem, *causes]))
    return resampling, design.notes


def _find_focus(asked: Settings, resampling: Resampling) -> Noted[Focus]:
    design = resampling.design
    groups = {g.name for g in (*design.absorbed, *(term.grouping for term in design.random))}
    if named := groups.intersection(asked.focus) - {item.name for item in design.encoding.inputs}:
        raise InferregError(
            f"focus names {quoted(named)}, which makes the groups, and so has no coefficient. To "
            "compare its levels, write it as a term."
        )
    return focus_of(design.encoding, asked.focus), []


def _name_columns(asked: Settings, resampling: Resampling) -> Noted[dict[str, str]]:
    return display_names(resampling.design, asked.labels or {})


def _settle(asked: Settings, resampling: Resampling, focus: Focus) -> Noted[Settings]:
    """The default models depend on the data. The MLE is made from least squares."""
    wanted = {OLS if name == MLE else name for name in asked.models or () if name != MEAN}
    if asked.models and not wanted:
        raise InferregError("A report needs a model besides the mean.")
    width, free = resampling.design.width, focus.unpenalized(resampling.design.encoding)
    has_controls, is_chosen = len(free) < width, "unpenalized" in asked.given
    nested = nested_columns(resampling.design)
    if nested and has_controls and not is_chosen:
        free = tuple(sorted({*free, *nested}))
        has_controls = len(free) < width
    can_tune = not (resampling.design.absorbed and resampling.pieces.obstacle)
    can_tune &= (has_controls or is_chosen) and not resampling.imputations
    usual = default_models(resampling.design, () if is_chosen else free, can_tune)
    usual += models_taking("groups") if can_tune and "groups" in asked.given else []
    usual = [MIXED] if resampling.design.random else usual
    names = tuple(name for name in MODELS if name in (wanted or usual))
    settings = replace(asked.for_models(names), models=names)
    if not (free and set(names) & set(models_taking("unpenalized"))):
        return settings, []
    if has_controls and not is_chosen:
        return replace(settings, unpenalized=free), []
    why = f"except as {Remedy('unpenalized')} says" if is_chosen else "since there is no other term"
    return settings, [remark("focus_penalized", f"The penalised models shrink the focus, {why}.")]


def _fit(resampling: Resampling, settings: Settings) -> Noted[Fits]:
    design = resampling.design
    fits, notes = fit_together(settings.models or (), resampling, settings)
    size = count(design.width + design.encoding.intercept, "coefficient")
    if design.within:
        size = f"{count(design.width, 'coefficient')} and {count(design.within.rank, 'effect')}"
    message = (
        f"There are too few rows for least squares: {design.n_obs:,}, for {size}, so the MLE does "
        f"not exist. This report gives {listing(MODELS[name].title for name in fits)}."
    )
    notes = [replace(note, message=message) for note in notes]
    notes += [note for fit in fits.values() for note in fit.notes]
    notes += unused_options(settings, fits, bool(design.absorbed or design.random))
    if OLS in fits:
        return {MLE: cast(LeastSquaresModel, fits[OLS]).as_mle(), **fits}, notes
    if MIXED not in fits and (settings.hypothesis or settings.derive or settings.against):
        raise InferregError("hypothesis, derive and against need the least-squares fit.")
    return fits, notes


def _choose_intervals(ols: Ols, settings: Settings) -> Noted[str]:
    """The MLE's lead, unless they fall short and the user has not asked for them."""
    if ols and ols.resampling.imputations:
        return "t", []
    shortfall = ols.regression.normal_shortfall(settings.level) if ols else ""
    if not shortfall:
        return settings.intervals or "normal", []
    if settings.intervals == "normal":
        message = f"{shortfall} Use {Remedy('intervals', 't')}."
        return "normal", [remark("normal_interval_short", message)]
    note = remark("normal_interval_short", f"{shortfall} So t intervals and p-values lead here.")
    return "t", [replace(note, severity="info")]


def _least_squares(fits: Fits) -> Noted[Ols]:
    return cast(Ols, fits.get(OLS)), []


def _cross_check(fits: Fits, settings: Settings) -> Noted[list[r.Check]]:
    announce(_CHECKING)
    with statsmodels_quietly():
        checks = [check for fit in fits.values() for check in fit.cross_check(settings.level)]
    failed = [f"{check.model} {check.quantity}" for check in checks if check.status == "disagrees"]
    message = (
        f"The cross-check disagrees on {listing(failed, 4)}. Do not use these figures until the "
        "cause is found: see the cross-check's table."
    )
    return checks, [remark("cross_check_disagrees", message)] if failed else []


def _diagnose(
    ols: Ols, associations: Found, request: Request, settings: Settings
) -> Noted[list[Diagnostic]]:
    if not (ols and ols.sigma):
        return [], []
    announce("Examining the residuals")
    trials = Trials.of(request, settings, ols)
    return list(with_tried_remedies(ols, trials, associations.codes)), []


def _examine(
    ols: Ols, diagnostics: list[Diagnostic], request: Request, settings: Settings
) -> Noted[r.Linear | None]:
    if not ols:
        return None, []
    linear, notes = recording.linear_record(ols, diagnostics, settings)
    if settings.against is not None:
        smaller = fit_smaller(ols, request, settings)
        linear = replace(linear, against=recording.likelihood_ratio_record(ols, smaller))
    return linear, notes


def _compare(
    resampling: Resampling, fits: Fits, request: Request, settings: Settings
) -> Noted[r.ComparisonRecord | None]:
    """The checks on the noise already caution of heavy tails, so here they are only noted."""
    if MIXED in fits or resampling.imputations:
        return None, []
    record, notes = compare_fits(resampling, fits, settings, request.read)
    said = [replace(n, severity="info") if n.code == "heavy_tailed_losses" else n for n in notes]
    return record, said


def _compare_formulas(
    fits: Fits, comparison: r.ComparisonRecord | None, request: Request, asked: Settings
) -> Noted[r.Candidates | None]:
    """By least squares; or where that is not fitted, by the model that the report quotes."""
    if not asked.candidates:
        return None, []
    if request.formula is None or {request.formula} == set(asked.candidates):
        raise InferregError("candidates are other formulas, to compare with the report's own.")
    name = OLS if OLS in fits else comparison.quoted if comparison else next(iter(fits))
    settings = replace(asked.for_models([name]), models=(name,), compared=True)
    fitted = fitted_candidates([request.formula, *asked.candidates], request, settings)
    record, notes = compare_candidates(fitted, replace(settings, folds=USUAL_FOLDS), request.read)
    notes = [note for note in notes if note.code != "no_clear_winner"]
    own = [note for note in notes if note.code == "compared_on_fewer_rows"]
    return r.Candidates(name, record, saved_notes(notes)), own


def _weigh_prediction(
    associations: Found,
    fits: Fits,
    comparison: r.ComparisonRecord | None,
    deviations: Array,
    focus: Focus,
    settings: Settings,
) -> Noted[list[Finding]]:
    """What a penalised model achieves is a finding, where the tests leave something to say."""
    if focus.names or not comparison or comparison.recommended in (MEAN, OLS):
        return associations.findings, []
    leads = [point[0] for point in associations.points]
    if any(lead.df and lead.status == "found" and lead.kind != "together" for lead in leads):
        return associations.findings, []
    fit, has_tests = fits[comparison.recommended], any(lead.df for lead in leads)
    point = prediction_point(fit, comparison, deviations, settings.level, has_tests)
    return in_order([point, *associations.points]), []


def _measure_columns(resampling: Resampling) -> Noted[Array]:
    return recording.column_deviations(resampling.pieces), []


def _is_calibrated(fit: Fitted) -> bool:
    pieces = fit.resampling.pieces
    has_folds = pieces.folds.forward or len(pieces.folds.tested) > 2
    return has_folds and not (pieces.obstacle or fit.design.random or fit.resampling.imputations)


def _record_models(
    fits: Fits, deviations: Array, reseeding: dict[str, r.Reseeding], settings: Settings
) -> Noted[dict[str, r.Model]]:
    announce("Calibrating prediction intervals")
    models = {name: fit.record(settings.level, deviations) for name, fit in fits.items()}
    for name, fit in fits.items():
        if tuning := models[name].tuning:
            tuning = replace(tuning, reseeding=reseeding.get(name))
            models[name] = replace(models[name], tuning=tuning)
        if _is_calibrated(fit):
            conformal = fits[OLS if name == MLE else name].conformal
            models[name] = replace(models[name], conformal=saved_conformal(conformal))
    return models, []


def _predict_held_out(
    fits: Fits, ols: Ols, comparison: r.ComparisonRecord | None, settings: Settings
) -> Noted[r.Predictions | None]:
    best = fits[comparison.quoted if comparison else next(iter(fits))]
    if not settings.shows("predictions") or not _is_calibrated(best):
        return None, []
    if (len(ols.held_out.block) if ols else best.resampling.inputs.sample.size) < 20:
        return None, []
    return held_out_predictions(best, ols, settings.level), []


STEPS = (
    Step("resampling", _read),
    Step("focus", _find_focus),
    Step("folded", groups.find_folded),
    Step("inapplicable", groups.find_inapplicable),
    Step("labels", _name_columns),
    Step("settings", _settle),
    Step("fitted", _fit, weight=2),
    Step("fits", plan.shorten_refits),
    Step("ols", _least_squares),
    Step("intervals", _choose_intervals),
    Step("deviations", _measure_columns),
    Step("checks", _cross_check, weight=1.5, aside=_CHECKING),
    Step("other_view", incomplete.fit_other_rows, weight=0.3, aside="Weighing the incomplete rows"),
    Step("penalized", inferring.choose_penalized),
    Step("tested", inferring.choose_tested),
    Step("by_least_squares", inferring.summarise, weight=1.5),
    Step("question", inferring.ask),
    Step("double_selection", inferring.select_twice, "double selection"),
    Step("selection", inferring.debias, "intervals after selection", weight=1),
    Step("associations", inferring.associate),
    Step("audit", inferring.audit, "the coverage audit", aside=AUDITING),
    Step("comparison", _compare, "the comparison", demanded_by="test", weight=4),
    Step("candidates", _compare_formulas),
    Step("findings", _weigh_prediction),
    Step("diagnostics", _diagnose, weight=0.3),
    Step("examined", _examine, weight=0.5),
    Step("balance", incomplete.compare_dropped),
    Step("mixed", groups.examine_mixed, weight=0.1),
    Step("reseeding", plan.reseed, weight=1.2),
    Step("models", _record_models, weight=0.5),
    Step("predictions", _predict_held_out, weight=0.3),
    Step("linear", incomplete.with_other_rows),
)


def run_analysis(
    request: Request, asked: Settings, meanwhile: Callable[[], object] = lambda: None
) -> tuple[r.Results, Fits]:
    """The results as a saved copy would load, and their fits. Only `as_asked` withholds rows."""
    run = Run({"request": request, "asked": asked})
    run.take(STEPS[0])
    # BLAS's threads gain little at this size, and would crowd the steps that run side by side.
    is_small = plan.is_small(run.found["resampling"].design)
    # Work beyond the plan may be long, so it stays here, where its progress can be seen.
    forks = is_small and can_fork() and not (asked.repeats or asked.thorough)
    audit = max((asked.repeats or 0) / _REPEATS_IN_A_UNIT, 1)
    steps = [replace(step, weight=audit) if step.gives == "audit" else step for step in STEPS[1:]]
    with single_blas_thread() if is_small else nullcontext():
        run.finish(steps, forks, meanwhile)
    found = run.found
    resampling, associations, focus = found["resampling"], found["associations"], found["focus"]
    design, folds = resampling.design, resampling.pieces.folds.description
    versions = {"inferreg": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    folds = "none" if design.random or resampling.imputations else folds
    encoding = saved_encoding(design.encoding, design.encoding.names)
    response = Naming(encoding, found["labels"]).factor(encoding.response)
    effects = next(iter(found["fits"].values())).groups
    results = r.Results(
        format_version=r.FORMAT_VERSION,
        title=asked.title or f"Regression of {response}",
        formula=design.origin.formula,
        level=asked.level,
        intervals=found["intervals"],
        sections=[name for name in SECTIONS if asked.shows(name)],
        data=recording.data_record(
            resampling, found["deviations"], found["labels"], found["balance"]
        ),
        models=found["models"],
        checks=found["checks"],
        notes=saved_notes(run.notes),
        linear=found["linear"],
        effects=effects_of(found["findings"]),
        curves=associations.curves,
        comparison=found["comparison"],
        selection=found["selection"],
        predictions=found["predictions"],
        audit=found["audit"],
        provenance=r.Provenance(asked.seed, folds, versions, rerun_command(request, asked)),
        encoding=replace(encoding, intercept=not design.first_shown),
        skipped=run.skipped,
        findings=found["findings"],
        finding_errors=associations.errors,
        finding_df=associations.allows_for_df,
        answers=associations.answers,
        double_selection=found["double_selection"],
        focus=list(focus.names),
        controls=associations.controls,
        focus_terms=[design.encoding.names[j] for j in focus.design_columns(design.encoding)],
        folded_terms=[encoding.names[j] for j in found["folded"].design_columns(design.encoding)],
        absorbed=groups.absorbed_record(design, found["ols"]),
        mixed=found["mixed"],
        groups=saved_groups(effects) if effects else None,
        inapplicable=found["inapplicable"],
        candidates=found["candidates"],
    )
    examined = found["ols"] or found["fits"].get(MIXED)
    results = with_rows(results, resampling.inputs, examined, asked.show_rows)
    return as_saved(results), found["fits"]
