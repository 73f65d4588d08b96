"""The order of an analysis, and which steps apply to which data."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from inferreg import __version__
from inferreg.analysis import effects, recording
from inferreg.analysis.contrasts import Inputs
from inferreg.analysis.holdout import held_out_predictions
from inferreg.data.design.request import Request
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.inference.selection.debiased import Scores, is_exact
from inferreg.models.base import Fit, Resampling
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.settings import LINEAR, MODELS, Settings, fit_linear
from inferreg.notes import Note, caution, info
from inferreg.progress import announce
from inferreg.results import records as r
from inferreg.solvers.problem import Scaling
from inferreg.studies.audit import affordable_repeats, run_audit
from inferreg.studies.comparison import compare_fits, default_models, fit_models
from inferreg.studies.crosscheck import cross_check

T = TypeVar("T")
_FEWEST_ROWS = 5
_LISTED_VARIABLES = 200
_MOST_DEBIASED = 5_000  # columns, where each needs a lasso of its own


@dataclass(frozen=True)
class Plan:
    """What the report is to hold, beyond the data and the models' settings."""

    models: Sequence[str] | None
    sections: Sequence[str]
    level: float
    intervals: str
    title: str | None
    test: Any
    hypotheses: Sequence[str]
    derived: Sequence[str]
    against: str | None
    repeats: int | None
    noise: str
    command: str


@dataclass
class _Run:
    plan: Plan
    resampling: Resampling
    fits: dict[str, Fit]
    notes: list[Note] = field(default_factory=list)
    scores: Scores | None = None  # of the debiased lasso, which the audit needs too

    def optional(self, what: str, step: Callable[[], T]) -> T | None:
        """A step that the data may not support: the report then says why it is missing."""
        try:
            return step()
        except InferregError as error:
            self.notes.append(info("step_skipped", f"Skipped {what}. {error}"))
            return None

    @property
    def linear(self) -> LinearFit | None:
        fit = self.fits.get("ols")
        return fit if isinstance(fit, LinearFit) else None

    def comparison(self, read: Any) -> r.ComparisonRecord:
        result = compare_fits(self.resampling, self.fits, self.plan.test, read)
        self.notes += result.notes
        scores = recording.rows_of(r.Score, result.table())
        return r.ComparisonRecord(result._method, result.best, list(result.tied), scores)

    def selection(self) -> r.AfterSelection | None:
        design = self.resampling.design
        for name in ("lasso", "elastic_net", "ridge"):
            if isinstance(fit := self.fits.get(name), PenalizedFit):
                if design.width > _MOST_DEBIASED and not is_exact(design.n_obs, design.width):
                    raise InferregError(
                        f"Past {_MOST_DEBIASED:,} columns, use `inferreg fit --show debiased`."
                    )
                announce("Debiasing the lasso")
                self.scores = None if fit._selection.full else fit._selection.scores
                return recording.selection_record(name, fit, self.linear, self.plan.level)
        return None

    def audit(self) -> r.AuditRecord:
        plan, design = self.plan, self.resampling.design
        repeats = (plan.repeats, plan.repeats) if plan.repeats else affordable_repeats(design)
        audit = run_audit(
            design, repeats, plan.level, plan.noise, self.resampling.seed, self.scores
        )
        self.notes += audit.notes
        return recording.audit_record(audit)

    def fit_notes(self) -> list[Note]:
        notes = [note for name, fit in self.fits.items() if name != "mle" for note in fit.notes]
        if isinstance(mle := self.fits.get("mle"), LinearFit):
            short = [
                n
                for n in mle._regression.notes(self.plan.level)
                if n.code == "normal_interval_short"
            ]
            notes += (
                short
                if self.plan.intervals == "normal"
                else [replace(n, severity="info") for n in short]
            )
        return notes


def _fit(plan: Plan, resampling: Resampling, settings: Settings) -> _Run:
    design = resampling.design
    if design.n_obs < _FEWEST_ROWS:
        causes = (note.message for note in design.notes if note.severity == "caution")
        problem = (
            f"There are too few rows for a report: {design.n_obs} can be used, and at least "
            f"{_FEWEST_ROWS} are needed."
        )
        raise InferregError(" ".join([problem, *causes]))
    asked = set(plan.models or default_models(design))
    names = [name for name in MODELS if name in asked or (name == "ols" and "mle" in asked)]
    fits, notes = fit_models([name for name in names if name != "mle"], resampling, settings)
    if isinstance(ols := fits.get("ols"), LinearFit):  # the two share everything but the variance
        fits = {"mle": replace(ols, _name="mle", _regression=ols._regression.as_mle()), **fits}
    elif plan.hypotheses or plan.derived or plan.against:
        raise InferregError("hypothesis, derive and against need the least-squares fit.")
    if notes:  # that there is no MLE
        given = listing(name.replace("_", " ") for name in fits)
        notes = [replace(notes[0], message=f"{notes[0].message} This report gives {given}.")]
    run = _Run(plan, resampling, fits)
    run.notes += [*design.notes, *notes, *run.fit_notes()]
    return run


def _disagreement(checks: Sequence[r.Check]) -> list[Note]:
    failed = [f"{check.model} {check.quantity}" for check in checks if check.status == "disagrees"]
    message = (
        f"The cross-check disagrees on {listing(failed, 4)}. Do not use these figures until the "
        "cause is found: see the cross-check's table."
    )
    return [caution("cross_check_disagrees", message)] if failed else []


def run_analysis(request: Request, settings: Settings, plan: Plan) -> r.Results:
    resampling = settings.resampling(request)
    design, level, run = resampling.design, plan.level, _fit(plan, resampling, settings)
    pieces, linear, fits = resampling.pieces, run.linear, run.fits
    checks = cross_check(fits, level)

    announce("Examining the residuals")
    details = (
        recording.linear_record(linear, level, plan.hypotheses, plan.derived) if linear else None
    )
    if linear and details and plan.against is not None:
        smaller = settings.resampling(replace(request, formula=plan.against))
        test = recording.likelihood_ratio_record(linear, fit_linear("ols", smaller, settings))
        details = replace(details, against=test)
    problems = [note for item in (details.diagnostics if details else ()) for note in item.notes()]
    nested = pieces.folds.size > 2
    comparison = (
        run.comparison(request.read)
        if plan.test is not None
        else run.optional("the comparison", lambda: run.comparison(None))
    )
    selection = None
    if "selection" in plan.sections or not linear:
        selection = run.optional("intervals after selection", run.selection)

    announce("Summarising the associations")
    assert design.origin.inputs
    sample = design.working_sample(resampling.seed)[0]
    inputs = Inputs(design.encoding, design.origin.inputs(sample.rows))
    found, curves = [], []
    if linear and linear.sigma:
        found = effects.linear_effects(
            inputs, linear, level, any(n.code == "unequal_variance" for n in problems)
        )
        curves = effects.effect_curves(inputs, linear, found, level)
    elif selection and not linear:
        found = effects.debiased_effects(inputs, selection, level)
        problems += selection.notes  # the summary rests on these intervals

    announce("Calibrating prediction intervals")
    deviations = (
        pieces.problem(pieces.everything, Scaling()).deviation if design.width else np.zeros(0)
    )
    models = {
        name: recording.model_record(
            fit, level, (linear if name in LINEAR else fit) if nested else None, deviations
        )
        for name, fit in fits.items()
    }
    predictions = None
    if (
        nested
        and "predictions" in plan.sections
        and len(linear._held_out.block if linear else sample) >= 20
    ):
        best = (comparison and comparison.recommended) or next(iter(fits))
        predictions = held_out_predictions(best, fits[best], linear, level)
    audit = (
        run.optional("the coverage audit", run.audit)
        if "audit" in plan.sections and design.width
        else None
    )

    variables = [inputs.variable(item.name) for item in design.encoding.inputs[:_LISTED_VARIABLES]]
    notes = [*_disagreement(checks), *run.notes, *problems, *effects.effect_notes(found)]
    libraries = ("numpy", "scipy", "pandas", "statsmodels")
    versions = {"inferreg": __version__, "Python": platform.python_version()} | {
        name: version(name) for name in libraries
    }
    return r.Results(
        format_version=r.FORMAT_VERSION,
        title=plan.title or f"Regression of {design.encoding.response.label}",
        formula=design.origin.formula,
        level=level,
        intervals=plan.intervals,
        sections=[name for name in r.SECTIONS if name in plan.sections],
        data=recording.data_record(design, variables, sample, deviations),
        models=models,
        checks=checks,
        notes=notes,
        linear=details,
        effects=found,
        curves=curves,
        comparison=comparison,
        selection=selection,
        predictions=predictions,
        audit=audit,
        provenance=r.Provenance(resampling.seed, pieces.folds.description, versions, plan.command),
        encoding=design.encoding,
    )
