"""The steps of an analysis. A step's parameters name its inputs: what earlier steps gave."""

import inspect
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, TypeVar, cast

import numpy as np

from inferreg import __version__
from inferreg.analysis import effects, recording
from inferreg.analysis.command import rerun_command
from inferreg.analysis.contrasts import Inputs
from inferreg.analysis.conversion import saved_conformal, saved_encoding
from inferreg.analysis.holdout import held_out_predictions
from inferreg.analysis.unused import unused_options
from inferreg.arrays import Array
from inferreg.crosscheck.checks import statsmodels_quietly
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.inference.selection.debiased import is_exact
from inferreg.models.base import Fitted, Resampling
from inferreg.models.fitting import default_models, fit_model, fit_together
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import Note, remark
from inferreg.options.declared import Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.progress import announce
from inferreg.registry import MEAN, MLE, MODELS, OLS, SECTIONS
from inferreg.results import records as r
from inferreg.results.building import live_notes, saved_notes
from inferreg.results.storage import as_saved
from inferreg.solvers.problem import Scaling
from inferreg.studies.audit.coverage import affordable_repeats, run_audit
from inferreg.studies.comparison import compare_fits

T = TypeVar("T")
Noted = tuple[T, Sequence[Note]]
Fits = dict[str, Fitted]
Ols = LeastSquaresModel | None

_FEWEST_ROWS = 5
_MOST_DEBIASED = 5_000  # columns, where each needs a lasso of its own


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


def _settle(asked: Settings, resampling: Resampling) -> Noted[Settings]:
    """The default models depend on the data. The MLE is made from least squares."""
    wanted = {OLS if name == MLE else name for name in asked.models or () if name != MEAN}
    if asked.models and not wanted:
        raise InferregError("A report needs a model besides the mean.")
    names = tuple(n for n in MODELS if n in (wanted or default_models(resampling.design.width)))
    return replace(asked.for_models(names), models=names), []


def _fit(resampling: Resampling, settings: Settings) -> Noted[Fits]:
    fits, missing = fit_together(settings.models or (), resampling, settings)
    given = listing(MODELS[name].title for name in fits)
    notes = [replace(n, message=f"{n.message} This report gives {given}.") for n in missing]
    notes += [note for fit in fits.values() for note in fit.notes]
    notes += unused_options(settings, fits)
    if OLS not in fits:
        if settings.hypothesis or settings.derive or settings.against:
            raise InferregError("hypothesis, derive and against need the least-squares fit.")
        return fits, notes
    mle = cast(LeastSquaresModel, fits[OLS]).as_mle()
    for note in mle.regression.normal_notes(settings.level):
        notes.append(note if settings.intervals == "normal" else replace(note, severity="info"))
    return {MLE: mle, **fits}, notes


def _least_squares(fits: Fits) -> Noted[Ols]:
    return cast(Ols, fits.get(OLS)), []


def _cross_check(fits: Fits, settings: Settings) -> Noted[list[r.Check]]:
    announce("Checking against statsmodels")
    with statsmodels_quietly():
        checks = [check for fit in fits.values() for check in fit.cross_check(settings.level)]
    failed = [f"{check.model} {check.quantity}" for check in checks if check.status == "disagrees"]
    message = (
        f"The cross-check disagrees on {listing(failed, 4)}. Do not use these figures until the "
        "cause is found: see the cross-check's table."
    )
    return checks, [remark("cross_check_disagrees", message)] if failed else []


def _examine(ols: Ols, request: Request, settings: Settings) -> Noted[r.Linear | None]:
    if not ols:
        return None, []
    announce("Examining the residuals")
    linear, notes = recording.linear_record(ols, settings)
    if settings.against is not None:
        rows = Resampling.of(replace(request, formula=settings.against), settings)
        smaller = cast(LeastSquaresModel, fit_model(OLS, rows, settings))
        linear = replace(linear, against=recording.likelihood_ratio_record(ols, smaller))
    return linear, notes


def _compare(
    resampling: Resampling, fits: Fits, request: Request, settings: Settings
) -> Noted[r.ComparisonRecord]:
    return compare_fits(resampling, fits, settings.test, request.read)


def _debias(fits: Fits, ols: Ols, settings: Settings) -> Noted[r.AfterSelection | None]:
    """From the first model that selects terms, or else from one that only shrinks them."""
    able = sorted(
        (f for f in fits.values() if f.selection), key=lambda f: not MODELS[f.name].selects
    )
    if not able or (ols and not settings.shows("selection")):
        return None, []
    design = able[0].design
    if design.width > _MOST_DEBIASED and not is_exact(design.n_obs, design.width):
        alone = f"fit the lasso alone, and ask for {Remedy('method', 'debiased')}"
        raise InferregError(f"Past {_MOST_DEBIASED:,} columns, {alone}.")
    announce("Debiasing the lasso")
    record = recording.selection_record(able[0], ols, settings.level)
    return record, [] if ols else live_notes(record.notes)  # the summary then rests on these


def _audit(
    resampling: Resampling, fits: Fits, selection: r.AfterSelection | None, settings: Settings
) -> Noted[r.AuditRecord | None]:
    design, n = resampling.design, settings.repeats
    if not (settings.shows("audit") and design.width):
        return None, []
    debiased = fits[selection.model].selection if selection and not selection.exact else None
    repeats = (n, n) if n else affordable_repeats(design)
    audit = run_audit(design, repeats, settings, debiased.scores if debiased else None)
    return recording.audit_record(audit), audit.notes


def _sample_inputs(resampling: Resampling) -> Noted[Inputs]:
    design = resampling.design
    assert design.origin.inputs
    rows = design.working_sample(resampling.seed)[0].rows
    return Inputs(design.encoding, design.origin.inputs(rows)), []


def _find_effects(
    inputs: Inputs,
    ols: Ols,
    linear: r.Linear | None,
    selection: r.AfterSelection | None,
    settings: Settings,
) -> Noted[list[r.Effect]]:
    announce("Summarising the associations")
    found = []
    if ols and linear and ols.sigma:
        problems = [item.code for item in linear.diagnostics if item.verdict == "problem"]
        found = effects.linear_effects(inputs, ols, settings.level, "unequal_variance" in problems)
    elif selection and not ols:
        found = effects.debiased_effects(inputs, selection, settings.level)
    return found, effects.effect_notes(found)


def _measure_columns(resampling: Resampling) -> Noted[Array]:
    pieces = resampling.pieces
    if not resampling.design.width:
        return np.zeros(0), []
    return pieces.problem(pieces.everything, Scaling()).deviation, []


def _record_models(fits: Fits, deviations: Array, settings: Settings) -> Noted[dict[str, r.Model]]:
    announce("Calibrating prediction intervals")
    models = {name: fit.record(settings.level, deviations) for name, fit in fits.items()}
    for name, fit in fits.items():
        if fit.resampling.pieces.folds.size > 2:
            conformal = fits[OLS if name == MLE else name].conformal
            models[name] = replace(models[name], conformal=saved_conformal(conformal))
    return models, []


def _predict_held_out(
    fits: Fits, ols: Ols, inputs: Inputs, comparison: r.ComparisonRecord | None, settings: Settings
) -> Noted[r.Predictions | None]:
    best = fits[(comparison and comparison.recommended) or next(iter(fits))]
    if not settings.shows("predictions") or best.resampling.pieces.folds.size < 3:
        return None, []
    if len(ols.held_out.block if ols else inputs.frame) < 20:
        return None, []
    return held_out_predictions(best, ols, settings.level), []


@dataclass(frozen=True)
class Step:
    gives: str
    run: Callable[..., Noted[Any]]
    optional: str = ""  # its name in the note, if the report can do without it
    demanded_by: str = ""  # an option that makes it necessary after all

    @property
    def inputs(self) -> list[str]:
        return list(inspect.signature(self.run).parameters)


STEPS = (
    Step("resampling", _read),
    Step("settings", _settle),
    Step("fits", _fit),
    Step("ols", _least_squares),
    Step("deviations", _measure_columns),
    Step("checks", _cross_check),
    Step("linear", _examine),
    Step("comparison", _compare, "the comparison", demanded_by="test"),
    Step("selection", _debias, "intervals after selection"),
    Step("audit", _audit, "the coverage audit"),
    Step("inputs", _sample_inputs),
    Step("effects", _find_effects),
    Step("models", _record_models),
    Step("predictions", _predict_held_out),
)


def run_analysis(request: Request, asked: Settings) -> r.Results:
    """The results, exactly as a saved copy of them would load."""
    found: dict[str, Any] = {"request": request, "asked": asked}
    notes: list[Note] = []
    skipped = {}
    for step in STEPS:
        try:
            found[step.gives], said = step.run(*(found[name] for name in step.inputs))
        except InferregError as error:
            if not step.optional or step.demanded_by in asked.given:
                raise
            skipped[step.gives] = f"Skipped {step.optional}. {error}"
            found[step.gives], said = None, [remark("step_skipped", skipped[step.gives])]
        notes += said
    resampling, inputs, effects_found = found["resampling"], found["inputs"], found["effects"]
    design, folds = resampling.design, resampling.pieces.folds.description
    versions = {"inferreg": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "scipy", "pandas", "statsmodels")}
    results = r.Results(
        format_version=r.FORMAT_VERSION,
        title=asked.title or f"Regression of {design.encoding.response.label}",
        formula=design.origin.formula,
        level=asked.level,
        intervals=asked.intervals,
        sections=[name for name in SECTIONS if asked.shows(name)],
        data=recording.data_record(resampling, inputs, found["deviations"]),
        models=found["models"],
        checks=found["checks"],
        notes=saved_notes(notes),
        linear=found["linear"],
        effects=effects_found,
        curves=effects.effect_curves(inputs, found["ols"], effects_found, asked.level),
        comparison=found["comparison"],
        selection=found["selection"],
        predictions=found["predictions"],
        audit=found["audit"],
        provenance=r.Provenance(asked.seed, folds, versions, rerun_command(request, asked)),
        encoding=saved_encoding(design.encoding),
        skipped=skipped,
    )
    return as_saved(results)
