"""The steps that decide which intervals a report rests on, and then audit them."""

from dataclasses import replace

import numpy as np

from inferreg.analysis.choosing import Chosen
from inferreg.analysis.event_study import EventStudy, with_event_study
from inferreg.analysis.findings import gathering
from inferreg.analysis.findings.gathering import Found
from inferreg.analysis.running import Fits, Main, Noted, Tested
from inferreg.catalogue import FEW_UNITS
from inferreg.data.design.focus import Focus
from inferreg.data.formula.encoding import Encoding
from inferreg.inference.selection import full_model
from inferreg.inference.selection.debiased import is_exact
from inferreg.inference.selection.full_model import IntervalOptions
from inferreg.inference.tables import Answer
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import Settings
from inferreg.progress import announce
from inferreg.registry import MODELS, PREDICT
from inferreg.results import studies
from inferreg.results.records import rows_of
from inferreg.studies.coverage import FULL_REPEATS, affordable_repeats, run_audit, shortfall_notes
from inferreg.studies.linear_repeats import method_of
from inferreg.studies.simulation import Study

_REFITS = 200
_MOST_DEBIASED = 5_000  # columns, where each needs a lasso of its own
_OF_ONE_TERM = {"debiased_confounded", "too_many_confounders", *FEW_UNITS}


def choose_penalized(fits: Fits) -> Noted[Fit | None]:
    """For intervals after selection: the first that selects terms, or else one that shrinks."""
    able = (fit for fit in fits.values() if fit.selection)
    return min(able, key=lambda fit: not MODELS[fit.name].selects, default=None), []


def choose_tested(chosen: Chosen, main: Main, penalized: Fit | None) -> Noted[Tested]:
    """Findings come from least squares wherever the rows support it, even unasked."""
    is_supported = penalized and penalized.selection and penalized.selection.full
    return main or (chosen.fit if is_supported or "selection" in chosen.dataset.lacks else None), []


def summarise(
    tested: Tested, study: EventStudy | None, focus: Focus, folded: Focus, settings: Settings
) -> Noted[Found | None]:
    if not (tested and tested.sigma):
        return Found() if tested else None, []
    announce("Summarising the associations")
    found, notes = gathering.from_least_squares(tested, focus, folded, settings.level)
    return with_event_study(found, study, settings.level) if study else found, notes


def ask(dataset: Dataset, focus: Focus, settings: Settings) -> Noted[IntervalOptions]:
    asked = IntervalOptions.about(focus, dataset.design.encoding, settings.level)
    if not focus.names:
        return asked, []
    return replace(asked, focus=gathering.columns_of_interest(focus, dataset.inputs)), []


def _after_selection(fit: Fit, stated: Answer, robust: bool) -> studies.AfterSelection:
    assert fit.selection
    table, notes, exact = stated[0], list(dict.fromkeys(stated[1])), fit.selection.full is not None
    target, assumptions = table.attrs["target"], table.attrs["assumptions"]
    terms = rows_of(studies.Debiased, table.assign(frequency=np.nan, false_selection_bound=np.nan))
    return studies.AfterSelection(fit.name, target, assumptions, exact, terms, notes, robust)


def _selection_record(fit: Fit, tested: Tested, asked: IntervalOptions) -> studies.AfterSelection:
    """Where the table is simply least squares, it takes the errors of the report's findings."""
    selection = fit.selection
    assert selection
    if selection.full and tested:
        stated = full_model.exact_table(selection, tested.estimates, IntervalOptions(asked.level))
        record = _after_selection(fit, stated, tested.estimates.covariance.meat is not None)
    else:
        stated = full_model.debiased_table(selection, asked)
        record = _after_selection(fit, stated, not selection.full)
    if not selection.tuned.path.penalty.selects:
        return record
    stability = selection.stability().reindex([term.term for term in record.terms])
    pairs = zip(record.terms, stability.to_numpy().tolist(), strict=True)
    terms = [replace(t, frequency=share, false_selection_bound=most) for t, (share, most) in pairs]
    return replace(record, terms=terms)


def select_twice(
    penalized: Fit | None, tested: Tested, question: IntervalOptions
) -> Noted[studies.AfterSelection | None]:
    if tested or not (penalized and penalized.selection and question.focus):
        return None, []
    announce("Choosing controls for the focus")
    table = full_model.double_selection_table(penalized.selection, question)
    record = _after_selection(penalized, table, robust=True)
    return record, record.notes


def debias(
    penalized: Fit | None,
    main: Main,
    tested: Tested,
    double_selection: studies.AfterSelection | None,
    question: IntervalOptions,
    settings: Settings,
) -> Noted[studies.AfterSelection | None]:
    """Its cautions are the report's only if the summary rests on it."""
    is_needed = not (main or double_selection or settings.aim == PREDICT)
    if not penalized or not (is_needed or settings.shows("selection")):
        return None, []
    design = penalized.design
    is_slow = design.width > _MOST_DEBIASED and not is_exact(design.n_obs, design.width)
    if is_slow and not settings.thorough:
        remedy = Remedy("thorough", True)
        raise InferregError(f"Past {_MOST_DEBIASED:,} columns they are slow. {remedy} gives them.")
    announce("Debiasing the lasso")
    record = _selection_record(penalized, tested, question)
    notes = record.notes if is_needed else []
    if not (question.focus or any(term.p_holm < 1 - settings.level for term in record.terms)):
        # The summary then states no term, so a doubt about one stays with the table.
        notes = [note for note in notes if note.code not in _OF_ONE_TERM]
    return record, notes


def _stated(encoding: Encoding, associations: Found) -> list[str]:
    """The coefficients behind the statements that the summary makes."""
    made = (f for f in associations.findings if f.change and (f.focus or f.status == "found"))
    columns = {column for finding in made for column in finding.columns}
    pairs = zip(encoding.terms, encoding.spans, strict=True)
    spans = (span for term, span in pairs if columns & encoding.columns_of(term))
    return [encoding.names[j] for span in spans for j in span]


def _fewer_repeats(repeats: tuple[int, int]) -> list[Note]:
    """None at all is one of the audit's own limits."""
    kinds = zip(repeats, FULL_REPEATS, ("least squares", "the lasso's methods"), strict=True)
    fewer = [f"{n:,} repeats of {kind}, not {full:,}" for n, full, kind in kinds if 0 < n < full]
    message = (
        f"To save time, the coverage audit has {', and '.join(fewer)}, so it is less precise. "
        f"{Remedy('thorough', True)} restores them, and {Remedy('repeats')} sets any number."
    )
    return [remark("audit_reduced", message)] if fewer else []


def audit(
    dataset: Dataset,
    penalized: Fit | None,
    tested: Tested,
    associations: Found,
    double_selection: studies.AfterSelection | None,
    question: IntervalOptions,
    settings: Settings,
) -> Noted[studies.AuditRecord | None]:
    design, n = tested.estimates.design if tested else dataset.design, settings.repeats
    if not (settings.shows("audit") and design.width) or "audit" in dataset.lacks:
        return None, []
    study = Study.declared(dataset.design, settings, question).of_fit(tested)
    if study.modelled and "audit" not in settings.asked_sections:  # each repeat is a slow fit
        return None, []
    n = n or (_REFITS if study.modelled else None)
    if penalized and penalized.selection:
        study = replace(study, of_columns=penalized.selection.of_columns)
    stated = "double_selection" if double_selection else "debiased"
    if tested:
        stated = method_of(tested.estimates.choice, tested.estimates.is_mle)
        stated = tested.name if study.modelled else stated
    repeats = FULL_REPEATS if settings.thorough else affordable_repeats(design)
    terms = _stated(design.encoding, associations)
    if not (settings.thorough or "audit" in settings.asked_sections):
        study = replace(study, only=stated, by_term=bool(terms))
        repeats = (repeats[0], 0) if tested else (0, repeats[1])
    audit = run_audit(design, (n, n) if n else repeats, settings, study)
    spread = audit.efficiency
    if study.only and not tested:  # it may have stopped early
        repeats = 0, int(audit.table()["repeats"].max())
    record = studies.AuditRecord(
        audit.truth,
        rows_of(studies.AuditRow, audit.table()),
        rows_of(studies.ErrorSplit, audit.estimation),
        audit.normality.to_numpy(float),
        (spread["variance"] / spread["bound"]).to_numpy() if len(spread) else np.zeros(0),
        audit.growth.to_numpy(float),
        rows_of(studies.AuditVerdict, audit.verdicts),
        stated,
        stated,
        study.faults_kept,
    )
    short = shortfall_notes(record, terms, settings.level)
    return record, [*audit.notes, *([] if n else _fewer_repeats(repeats)), *short]


def associate(
    dataset: Dataset,
    by_least_squares: Found | None,
    selection: studies.AfterSelection | None,
    double_selection: studies.AfterSelection | None,
    focus: Focus,
    settings: Settings,
) -> Noted[Found]:
    tables = [table for table in (selection, double_selection) if table]
    if by_least_squares or not tables:
        return by_least_squares or Found(), []
    return gathering.from_selection(dataset.inputs, tables, focus, settings.level), []
