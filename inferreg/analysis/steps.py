"""The steps of an analysis. A step's parameters name its inputs: what earlier steps gave."""

import platform
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from typing import cast

from inferreg import __version__
from inferreg.analysis import incomplete, inferring, plan, recording
from inferreg.analysis.findings.gathering import (
    Found,
    in_order,
)
from inferreg.analysis.findings.wide import prediction_point
from inferreg.analysis.recording import held_out_predictions
from inferreg.analysis.remedies import Trials, with_tried_remedies
from inferreg.analysis.request import display_names, rerun_command, unused_options
from inferreg.analysis.rows import with_rows
from inferreg.analysis.running import Fits, Main, Noted, Run, Step
from inferreg.arrays import Array
from inferreg.crosscheck.checks import statsmodels_quietly
from inferreg.data.design.focus import Focus, focus_of
from inferreg.data.design.grouping import label_terms, nested_columns
from inferreg.errors import InferregError
from inferreg.formatting import listing, quoted
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import default_models, fit_smaller, fit_together
from inferreg.models.linear import LinearFit
from inferreg.models.wald import WaldFit
from inferreg.notes import Diagnostic, remark
from inferreg.options.declared import USUAL_FOLDS, Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.parallel import can_fork, single_blas_thread
from inferreg.progress import announce
from inferreg.registry import MEAN, MLE, MODELS, OLS, SECTIONS, models_taking
from inferreg.results import records as r
from inferreg.results.naming import Naming
from inferreg.results.statements import Finding
from inferreg.results.storage import as_saved
from inferreg.results.structure import Structure
from inferreg.results.studies import Candidates, ComparisonRecord, Predictions
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.compare import compare_fits
from inferreg.studies.coverage import AUDITING

_FEWEST_ROWS = 5
_MANY_LEVELS, _MANY_NESTED = 30, 10
_REPEATS_IN_A_UNIT = 10  # of a step's weight
_CHECKING = "Checking against statsmodels"


def _read(request: Request, asked: Settings) -> Noted[Dataset]:
    dataset = Dataset.of(request, asked)
    design = dataset.design
    if design.n_obs < _FEWEST_ROWS:
        causes = (note.message for note in design.notes if note.severity == "caution")
        problem = (
            f"There are too few rows for a report: {design.n_obs} can be used, and at least "
            f"{_FEWEST_ROWS} are needed."
        )
        raise InferregError(" ".join([problem, *causes]))
    if asked.test is not None and "comparison" in dataset.lacks and not asked.candidates:
        raise InferregError(f"Held-out data is for a comparison. {dataset.lacks['comparison']}")
    return dataset, design.notes


def _find_focus(asked: Settings, dataset: Dataset) -> Noted[Focus]:
    design = dataset.design
    groups = {grouping.name for grouping in design.groupings}
    if named := groups.intersection(asked.focus) - {item.name for item in design.encoding.inputs}:
        raise InferregError(
            f"focus names {quoted(named)}, which makes the groups, and so has no coefficient. To "
            "compare its levels, write it as a term."
        )
    return focus_of(design.encoding, asked.focus), []


def _name_columns(asked: Settings, dataset: Dataset) -> Noted[dict[str, str]]:
    return display_names(dataset.design, asked.labels or {})


def _settle(asked: Settings, dataset: Dataset, focus: Focus) -> Noted[Settings]:
    """The default models depend on the data. The MLE is made from least squares."""
    wanted = {OLS if name == MLE else name for name in asked.models or () if name != MEAN}
    if asked.models and not wanted:
        raise InferregError("A report needs a model besides the mean.")
    width, free = dataset.design.width, focus.unpenalized(dataset.design.encoding)
    has_controls, is_chosen = len(free) < width, "unpenalized" in asked.given
    nested = nested_columns(dataset.design)
    if nested and has_controls and not is_chosen:
        free = tuple(sorted({*free, *nested}))
        has_controls = len(free) < width
    can_tune = (has_controls or is_chosen) and "regularization" not in dataset.lacks
    usual = default_models(dataset, () if is_chosen else free, can_tune)
    usual += models_taking("groups") if can_tune and "groups" in asked.given else []
    names = tuple(name for name in MODELS if name in (wanted or usual))
    settings = replace(asked.for_models(names), models=names)
    if not (free and set(names) & set(models_taking("unpenalized"))):
        return settings, []
    if has_controls and not is_chosen:
        return replace(settings, unpenalized=free), []
    why = f"except as {Remedy('unpenalized')} says" if is_chosen else "since there is no other term"
    return settings, [remark("focus_penalized", f"The penalised models shrink the focus, {why}.")]


def _fit(dataset: Dataset, settings: Settings) -> Noted[Fits]:
    design = dataset.design
    fits, notes = fit_together(settings.models or (), dataset, settings)
    message = (
        f"There are too few rows for least squares: {design.n_obs:,}, for {dataset.size}, so the "
        f"MLE does not exist. This report gives {listing(MODELS[name].title for name in fits)}."
    )
    notes = [replace(note, message=message) for note in notes]
    notes += [note for fit in fits.values() for note in fit.notes]
    notes += unused_options(settings, fits, dataset.lacks)
    if OLS in fits:
        return {MLE: cast(LinearFit, fits[OLS]).as_mle(), **fits}, notes
    has_question = settings.hypothesis or settings.derive or settings.against
    if has_question and dataset.unpenalized_model not in fits:
        raise InferregError("hypothesis, derive and against need the least-squares fit.")
    return fits, notes


def _choose_intervals(fits: Fits, main: Main, settings: Settings) -> Noted[str]:
    """The MLE's lead, unless they fall short and the user has not asked for them."""
    if main and not any(cast(WaldFit, fits[n]).estimates.is_mle for n in fits if n == MLE):
        return "t", []
    shortfall = main.estimates.normal_shortfall(settings.level) if main else ""
    if not shortfall:
        return settings.intervals or "normal", []
    if settings.intervals == "normal":
        message = f"{shortfall} Use {Remedy('intervals', 't')}."
        return "normal", [remark("normal_interval_short", message)]
    note = remark("normal_interval_short", f"{shortfall} So t intervals and p-values lead here.")
    return "t", [replace(note, severity="info")]


def _main_fit(dataset: Dataset, fits: Fits) -> Noted[Main]:
    return cast(Main, fits.get(dataset.unpenalized_model)), []


def _find_folded(dataset: Dataset, focus: Focus) -> Noted[Focus]:
    """Without a focus, a factor of many levels that is in no other term is taken as a control."""
    design, encoding = dataset.design, dataset.design.encoding
    uses = [name for term in encoding.terms for name in encoding.columns_of(term)]
    many = {
        i: name
        for i, (name,) in label_terms(encoding).items()
        if uses.count(name) == 1
        and len(encoding.spans[i]) >= (_MANY_NESTED if i in design.nested_terms else _MANY_LEVELS)
    }
    if focus.names or len(many) == len(encoding.terms):
        return Focus(), []
    return Focus(tuple(many.values()), tuple(many.values()), tuple(many)), []


def _describe(fits: Fits, main: Main, settings: Settings) -> Noted[Structure]:
    return (main or next(iter(fits.values()))).structure(settings.level)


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
    main: Main, associations: Found, request: Request, settings: Settings
) -> Noted[list[Diagnostic]]:
    if not (main and main.sigma):
        return [], []
    announce("Examining the residuals")
    trials = Trials.of(request, settings, main)
    return list(with_tried_remedies(main, trials, associations.codes)), []


def _examine(
    main: Main, diagnostics: list[Diagnostic], request: Request, settings: Settings
) -> Noted[r.Linear | None]:
    if not main:
        return None, []
    linear, notes = recording.linear_record(main, diagnostics, settings)
    if settings.against is not None:
        linear = recording.with_likelihood_ratio(linear, main, fit_smaller(main, request, settings))
    return linear, notes


def _compare(
    dataset: Dataset, fits: Fits, request: Request, settings: Settings
) -> Noted[ComparisonRecord | None]:
    """The checks on the noise already caution of heavy tails, so here they are only noted."""
    if "comparison" in dataset.lacks:
        return None, []
    record, notes = compare_fits(dataset, fits, settings, request.read)
    said = [replace(n, severity="info") if n.code == "heavy_tailed_losses" else n for n in notes]
    return record, said


def _compare_formulas(
    fits: Fits, comparison: ComparisonRecord | None, request: Request, asked: Settings
) -> Noted[Candidates | None]:
    """By least squares; or where that is not fitted, by the model that the report quotes."""
    if not asked.candidates:
        return None, []
    if request.formula is None or {request.formula} == set(asked.candidates):
        raise InferregError("candidates are other formulas, to compare with the report's own.")
    name = OLS if OLS in fits else comparison.quoted if comparison else next(iter(fits))
    models = None if isinstance(fits[name], WaldFit) else (name,)  # or each formula's usual one
    settings = replace(asked.for_models([name]), models=models, compared=True)
    fitted = fitted_candidates([request.formula, *asked.candidates], request, settings)
    record, notes = compare_candidates(fitted, replace(settings, folds=USUAL_FOLDS), request.read)
    notes = [note for note in notes if note.code != "no_clear_winner"]
    ours = [note for note in notes if note.code == "compared_on_fewer_rows"]
    name = name if {fit.name for fit in fitted.values()} == {name} else ""
    return Candidates(name, record, list(dict.fromkeys(notes))), ours


def _weigh_prediction(
    associations: Found,
    fits: Fits,
    comparison: ComparisonRecord | None,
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


def _measure_columns(dataset: Dataset) -> Noted[Array]:
    return recording.column_deviations(dataset.by_fold), []


def _is_calibrated(fit: Fit) -> bool:
    folds = fit.dataset.by_fold.folds
    return "predictions" not in fit.dataset.lacks and (folds.forward or len(folds.tested) > 2)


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
            models[name] = replace(models[name], conformal=conformal)
    return models, []


def _predict_held_out(
    fits: Fits, main: Main, comparison: ComparisonRecord | None, settings: Settings
) -> Noted[Predictions | None]:
    best = fits[comparison.quoted if comparison else next(iter(fits))]
    if not settings.shows("predictions") or not _is_calibrated(best):
        return None, []
    if (len(main.held_out.block) if main else best.dataset.inputs.sample.size) < 20:
        return None, []
    return held_out_predictions(best, main, settings.level), []


STEPS = (
    Step("dataset", _read),
    Step("focus", _find_focus),
    Step("folded", _find_folded),
    Step("labels", _name_columns),
    Step("settings", _settle),
    Step("fitted", _fit, weight=2),
    Step("fits", plan.shorten_refits),
    Step("main", _main_fit),
    Step("intervals", _choose_intervals),
    Step("deviations", _measure_columns),
    Step("checks", _cross_check, weight=1.5, forked=_CHECKING),
    Step("other_view", incomplete.other_view, weight=0.3, forked="Weighing the incomplete rows"),
    Step("penalized", inferring.choose_penalized),
    Step("tested", inferring.choose_tested),
    Step("by_least_squares", inferring.summarise, weight=1.5),
    Step("question", inferring.ask),
    Step("double_selection", inferring.select_twice, "double selection"),
    Step("selection", inferring.debias, "intervals after selection", weight=1),
    Step("associations", inferring.associate),
    Step("audit", inferring.audit, "the coverage audit", forked=AUDITING),
    Step("comparison", _compare, "the comparison", demanded_by="test", weight=4),
    Step("candidates", _compare_formulas),
    Step("findings", _weigh_prediction),
    Step("diagnostics", _diagnose, weight=0.3),
    Step("examined", _examine, weight=0.5),
    Step("balance", incomplete.compare_dropped),
    Step("structure", _describe, weight=0.1),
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
    is_small = plan.is_small(run.found["dataset"].design)
    # Work beyond the plan may be long, so it stays here, where its progress can be seen.
    forks = is_small and can_fork() and not (asked.repeats or asked.thorough)
    audit = max((asked.repeats or 0) / _REPEATS_IN_A_UNIT, 1)
    steps = [replace(step, weight=audit) if step.gives == "audit" else step for step in STEPS[1:]]
    with single_blas_thread() if is_small else nullcontext():
        run.finish(steps, forks, meanwhile)
    found = run.found
    dataset, associations, focus = found["dataset"], found["associations"], found["focus"]
    design, folds = dataset.design, dataset.by_fold.folds.description
    versions = {"inferreg": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    folds = folds if dataset.by_cross_products or found["candidates"] else "none"
    encoding = design.shown_encoding
    response = Naming(encoding, found["labels"]).factor(encoding.response)
    results = r.Results(
        format_version=r.FORMAT_VERSION,
        title=asked.title or f"Regression of {response}",
        formula=design.origin.formula,
        level=asked.level,
        intervals=found["intervals"],
        sections=[name for name in SECTIONS if asked.shows(name)],
        data=recording.data_record(dataset, found["deviations"], found["labels"], found["balance"]),
        models=found["models"],
        checks=found["checks"],
        notes=list(dict.fromkeys(run.notes)),
        linear=found["linear"],
        curves=associations.curves,
        comparison=found["comparison"],
        selection=found["selection"],
        predictions=found["predictions"],
        audit=found["audit"],
        provenance=r.Provenance(asked.seed, folds, versions, rerun_command(request, asked)),
        encoding=encoding,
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
        structure=found["structure"],
        groups=next(iter(found["fits"].values())).groups,
        inapplicable={
            name: why
            for name, why in dataset.lacks.items()
            if name != "comparison" or not found["candidates"]
        },
        candidates=found["candidates"],
    )
    results = with_rows(results, dataset.inputs, found["main"], asked.show_rows)
    return as_saved(results), found["fits"]
