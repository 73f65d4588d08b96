"""The steps of an analysis. A step's parameters name its inputs: what earlier steps gave.

What a step gives under the name of a field of `Results` is saved in that field.
"""

import platform
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from importlib.metadata import version
from typing import cast

from inferreg import __version__
from inferreg.analysis import incomplete, inferring, plan, recording
from inferreg.analysis.choosing import Chosen, choose, folded_controls
from inferreg.analysis.event_study import EventStudy, cohorts_fit, find_staggered
from inferreg.analysis.findings.claims import prediction_point
from inferreg.analysis.findings.gathering import Found, in_order, smooth_curves
from inferreg.analysis.remedies import Trials, with_tried_remedies
from inferreg.analysis.request import display_names, rerun_command
from inferreg.analysis.rows import with_rows
from inferreg.analysis.running import Fits, Main, Noted, Run, Step, skipping
from inferreg.analysis.saved import usual_prediction
from inferreg.arrays import Array
from inferreg.catalogue import OF_COEFFICIENTS
from inferreg.crosscheck.checks import statsmodels_quietly
from inferreg.data.design.focus import Focus, focus_of
from inferreg.formatting import listing, quoted
from inferreg.models.additive import AdditiveFit
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import fit_model, fit_smaller
from inferreg.models.wald import WaldFit
from inferreg.notes import Diagnostic, InferregError, Note, remark
from inferreg.options.declared import USUAL_FOLDS, Request, Settings
from inferreg.parallel import can_fork, single_blas_thread
from inferreg.progress import announce
from inferreg.registry import ADDITIVE, MEAN, MLE, OLS, PREDICT, SECTIONS
from inferreg.results import records as r
from inferreg.results.naming import Naming
from inferreg.results.statements import Finding
from inferreg.results.storage import as_saved
from inferreg.results.structure import Structure
from inferreg.results.studies import Candidates, ComparisonRecord, Predictions
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.compare import compare_fits
from inferreg.studies.coverage import AUDITING

Compared = ComparisonRecord | None
_FEWEST_ROWS = 5
_CHECKING = "Checking against statsmodels"
_OTHER_VIEW, _WEIGHING = "the other view of the incomplete rows", "Weighing the incomplete rows"


def _read(given: Request, asked: Settings) -> Noted[Dataset]:
    dataset = Dataset.of(given, asked)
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
    if asked.aim == PREDICT and "comparison" in dataset.lacks:
        why = dataset.lacks["comparison"]
        raise InferregError(f"A report for prediction rests on a comparison. {why}")
    groups = {grouping.name for grouping in design.groupings}
    if named := groups.intersection(asked.focus) - {item.name for item in design.encoding.inputs}:
        raise InferregError(
            f"focus names {quoted(named)}, which makes the groups, and so has no coefficient. To "
            "compare its levels, write it as a term."
        )
    focus_of(design.encoding, asked.focus)  # so that a mistake in it shows before the work
    return dataset, []


def _describe(fits: Fits, main: Main, settings: Settings) -> Noted[Structure]:
    return (main or next(iter(fits.values()))).structure(settings.level)


def _cross_check(fits: Fits, study: EventStudy | None, settings: Settings) -> Noted[list[r.Check]]:
    announce(_CHECKING)
    checks, notes = [], list[Note]()
    with statsmodels_quietly():
        for fit in [*fits.values(), *([cohorts_fit(study)] if study else [])]:
            with skipping(f"the cross-check of {fit.title}", notes):
                checks += fit.cross_check(settings.level)
    failed = [f"{check.model} {check.quantity}" for check in checks if check.status == "disagrees"]
    message = (
        f"The cross-check disagrees on {listing(failed, 4)}. Do not use these figures until the "
        "cause is found: see the cross-check's table."
    )
    return checks, [remark("cross_check_disagrees", message), *notes] if failed else notes


def _diagnose(
    main: Main, chosen: Chosen, associations: Found, settings: Settings
) -> Noted[list[Diagnostic]]:
    if not (main and main.sigma):
        return [], []
    announce("Examining the residuals")
    trials = Trials.of(chosen.request, settings, main)
    return list(with_tried_remedies(main, chosen.grouped, trials, associations.codes)), []


def _examine(
    main: Main,
    fits: Fits,
    diagnostics: list[Diagnostic],
    chosen: Chosen,
    request: Request,
    settings: Settings,
) -> Noted[r.Linear | None]:
    if not main:
        return None, []
    assert chosen.asked
    linear, notes = recording.linear_record(main, chosen.asked, diagnostics, settings)
    if mle := cast(Main, fits.get(MLE)):
        linear = replace(linear, mle_covariance=mle.estimates.covariance.label)
    if settings.against is not None:
        smaller = fit_smaller(chosen.asked, request, settings)
        linear = recording.with_likelihood_ratio(linear, chosen.asked, smaller)
    return linear, notes


def _compare(dataset: Dataset, fits: Fits, request: Request, settings: Settings) -> Noted[Compared]:
    """The checks on the noise already caution of heavy tails, so here they are only noted."""
    if "comparison" in dataset.lacks or not settings.compares:
        return None, []
    record, notes = compare_fits(dataset, fits, settings, request.read)
    said = [replace(n, severity="info") if n.code == "heavy_tailed_losses" else n for n in notes]
    return record, said


def _compare_formulas(
    fits: Fits, comparison: Compared, request: Request, asked: Settings
) -> Noted[Candidates | None]:
    """By least squares; or where that is not fitted, by the model that the report quotes."""
    if not asked.candidates:
        return None, []
    if request.formula is None or {request.formula} == set(asked.candidates):
        raise InferregError("candidates are other formulas, to compare with the report's own.")
    name = comparison.quoted if comparison else next(iter(fits))
    name = next((n for n in (OLS, ADDITIVE) if n in fits), name)
    models = None if isinstance(fits[name], WaldFit) else (name,)  # or each formula's usual one
    settings = replace(asked.for_models([name]), models=models, compared=True)
    fitted = fitted_candidates([request.formula, *asked.candidates], request, settings)
    record, notes = compare_candidates(fitted, replace(settings, folds=USUAL_FOLDS), request.read)
    notes = [note for note in notes if note.code != "no_clear_winner"]
    ours = [note for note in notes if note.code == "compared_on_fewer_rows"]
    name = name if {fit.name for fit in fitted.values()} == {name} else ""
    return Candidates(name, record, list(dict.fromkeys(notes))), ours


def _weigh_prediction(
    associations: Found, fits: Fits, comparison: Compared, focus: Focus, settings: Settings
) -> Noted[list[Finding]]:
    """What a penalised model achieves is a finding, where the tests leave something to say."""
    if focus.names or not comparison or comparison.recommended in (MEAN, OLS):
        return associations.findings, []
    leads = [point[0] for point in associations.points]
    if any(lead.df and lead.status == "found" and lead.kind != "together" for lead in leads):
        return associations.findings, []
    fit, has_tests = fits[comparison.recommended], any(lead.df for lead in leads)
    deviations = recording.column_deviations(fit.dataset.by_fold)
    point = prediction_point(fit, comparison, deviations, settings.level, has_tests)
    return in_order([point, *associations.points]), []


def _is_calibrated(fit: Fit) -> bool:
    folds = fit.dataset.by_fold.folds
    return "predictions" not in fit.dataset.lacks and (folds.forward or len(folds.tested) > 2)


def _own_designs(
    dataset: Dataset, fits: Fits, comparison: Compared, main: Main, asked: Settings
) -> Noted[dict[str, r.OwnDesign]]:
    """The curves of the model that is quoted are drawn, with the errors that the report chose."""
    found, notes = {}, list[Note]()
    for name, fit in ((n, f) for n, f in fits.items() if not f.has_terms_of(dataset)):
        found[name] = r.OwnDesign(fit.design.shown_encoding, fit.groups, [], [])
        if main and comparison and name == comparison.quoted:
            with skipping(f"the curves of the {fit.title}", notes):
                if main.design is not main.estimates.design:  # it has found clusters
                    rows = replace(dataset, design=main.estimates.design)
                    fit = fit_model(name, rows, Settings(compared=True))
                fit = cast(AdditiveFit, fit).with_errors(main.estimates.choice)
                smooths, curves = fit.smooth_terms(asked.level), smooth_curves(fit, asked.level)
                found[name] = replace(found[name], smooths=smooths, curves=curves)
    return found, notes


def _record_models(
    fits: Fits,
    deviations: Array,
    reseeding: dict[str, r.Reseeding] | None,
    own: dict[str, r.OwnDesign],
    settings: Settings,
) -> Noted[dict[str, r.Model]]:
    announce("Calibrating prediction intervals")
    models = {name: fit.record(settings.level, deviations) for name, fit in fits.items()}
    models |= {name: replace(models[name], own=design) for name, design in own.items()}
    notes: list[Note] = []
    for name in fits:
        if tuning := models[name].tuning:
            tuning = replace(tuning, reseeding=(reseeding or {}).get(name))
            models[name] = replace(models[name], tuning=tuning)
        if _is_calibrated(scored := fits[OLS if name == MLE else name]):
            with skipping(f"conformal intervals for {scored.title}", notes):
                models[name] = replace(models[name], conformal=scored.conformal)
    return models, notes


def _predict_held_out(
    fits: Fits, main: Main, comparison: Compared, settings: Settings
) -> Noted[Predictions | None]:
    best = fits[comparison.quoted if comparison else next(iter(fits))]
    if not _is_calibrated(best):
        return None, []
    if (len(main.held_out.block) if main else best.dataset.inputs.sample.size) < 20:
        return None, []
    return recording.held_out_predictions(best, main, settings.level), []


def _title(asked: Settings, naming: Naming, focus: Focus) -> str:
    response = naming.factor(naming.encoding.response)
    if asked.aim == PREDICT:
        return f"Prediction of {response}"
    on = listing(naming.terms.get(name) or naming.column(name) for name in focus.names[:4])
    return f"Regression of {response}" + (f" on {on}" if on and not focus.names[3:] else "")


STEPS = (
    Step("declared", _read),
    Step("chosen", choose),
    Step("dataset", lambda chosen: (chosen.dataset, chosen.dataset.design.notes)),
    # For other formulas, which do not take the clusters that were found for this one.
    Step("request", lambda given, chosen: (replace(chosen.request, cluster=given.cluster), [])),
    Step("focus", lambda asked, dataset: (focus_of(dataset.design.encoding, asked.focus), [])),
    Step("folded", lambda dataset, focus: (folded_controls(dataset.design, focus), [])),
    Step("labels", display_names),
    Step("settings", plan.settle),
    Step("fits", plan.fit_all),
    Step("intervals", plan.choose_intervals),
    Step("main", plan.main_fit),
    Step("deviations", lambda dataset: (recording.column_deviations(dataset.by_fold), [])),
    Step("study", find_staggered),
    Step("checks", _cross_check, forked=_CHECKING),
    Step("other_view", incomplete.other_view, _OTHER_VIEW, forked=_WEIGHING),
    Step("penalized", inferring.choose_penalized),
    Step("tested", inferring.choose_tested),
    Step("by_least_squares", inferring.summarise),
    Step("question", inferring.ask),
    Step("double_selection", inferring.select_twice, "double selection"),
    Step("selection", inferring.debias, "intervals after selection"),
    Step("associations", inferring.associate),
    Step("audit", inferring.audit, "the coverage audit", forked=AUDITING),
    Step("diagnostics", _diagnose),
    Step("examined", _examine),
    Step("balance", incomplete.compare_dropped),
    Step("structure", _describe),
    # This has threads of its own, so it waits until the forked steps have had the other core.
    Step("comparison", _compare, "the comparison", demanded_by="test"),
    Step("candidates", _compare_formulas),
    Step("findings", _weigh_prediction),
    Step("reseeding", plan.reseed, "choosing λ on other folds"),
    Step("own", _own_designs),
    Step("models", _record_models),
    Step("held_out", _predict_held_out, "the held-out predictions"),
    Step("linear", incomplete.with_other_rows),
)


def run_analysis(
    request: Request, asked: Settings, meanwhile: Callable[[], object] = lambda: None
) -> tuple[r.Results, Fits]:
    """The results as a saved copy would load, and their fits. Only `as_asked` withholds rows."""
    run = Run({"given": request, "asked": asked})
    run.take(STEPS[0])
    # BLAS's threads gain little at this size, and would crowd the steps that run side by side.
    is_small = plan.is_small(run.found["declared"].design)
    # Work beyond the plan may be long, so it stays here, where its progress can be seen.
    forks = is_small and can_fork() and not (asked.repeats or asked.thorough)
    with single_blas_thread() if is_small else nullcontext():
        run.finish(STEPS[1:], forks, meanwhile)
    found, notes = run.found, dict.fromkeys(run.notes)
    dataset, associations, focus = found["dataset"], found["associations"], found["focus"]
    design, folds = dataset.design, dataset.by_fold.folds.description
    versions = {"inferreg": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    folds = folds if dataset.by_cross_products or found["candidates"] else "none"
    encoding, errors = design.shown_encoding, (fit := found["tested"]) and fit.estimates.covariance
    errors = cohorts_fit(found["study"]).estimates.covariance if found["study"] else errors
    has_intervals = found["selection"] or found["double_selection"]
    unasked = ["selection"] if has_intervals and not asked.sections else []  # it rests on them
    covered = ["comparison"] if found["candidates"] else []
    saved = {field.name: found[field.name] for field in fields(r.Results) if field.name in found}
    saved["focus"] = list(focus.names)
    aside = OF_COEFFICIENTS if asked.aim == PREDICT and not asked.focus else set()
    if aside and found["comparison"] and found["comparison"].recommended in found["own"]:
        aside = aside | {"nonlinearity", "non_normality", "influential_rows"}  # of another model
    results = r.Results(
        **saved,
        format_version=r.FORMAT_VERSION,
        title=asked.title or _title(asked, Naming(encoding, found["labels"]), focus),
        formula=design.origin.formula,
        level=asked.level,
        sections=[name for name in SECTIONS if asked.shows(name) or name in unasked],
        purpose=asked.aim,
        asked_sections=[name for name in SECTIONS if name in asked.asked_sections],
        data=recording.data_record(dataset, found["deviations"], found["labels"], found["balance"]),
        notes=[replace(note, severity="info") if note.code in aside else note for note in notes],
        curves=associations.curves,
        predictions=found["held_out"] if asked.shows("predictions") else None,
        provenance=r.Provenance(asked.seed, folds, versions, rerun_command(request, asked)),
        encoding=encoding,
        skipped=run.skipped,
        finding_errors=errors.label if errors and errors.meat is not None else "",
        answers=associations.answers,
        controls=associations.controls,
        focus_terms=[design.encoding.names[j] for j in focus.design_columns(design.encoding)],
        folded_terms=[encoding.names[j] for j in found["folded"].design_columns(design.encoding)],
        forecast=fit.estimates.forecast if fit else None,
        groups=next(iter(found["fits"].values())).groups,
        inapplicable={name: why for name, why in dataset.lacks.items() if name not in covered},
    )
    usual = usual_prediction(results, found["held_out"], dataset.least_response)
    results = replace(results, usual_prediction=usual)
    results = with_rows(results, dataset.inputs, found["main"], asked.show_rows)
    return as_saved(results), found["fits"]
