"""Which models a report fits, and how much optional work: by counts alone, so results repeat."""

from collections import Counter
from dataclasses import replace
from typing import cast

from inferreg.analysis.choosing import Chosen
from inferreg.analysis.request import unused_options
from inferreg.analysis.running import Fits, Main, Noted, skipping
from inferreg.data.design.blocks import Design
from inferreg.data.design.focus import Focus
from inferreg.data.design.grouping import nested_columns
from inferreg.formatting import listing
from inferreg.models.additive import curved_candidates
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import default_models, fit_model
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit, reseeded
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import Settings
from inferreg.progress import announce
from inferreg.registry import CURVED, MEAN, MLE, MODELS, OLS, models_taking
from inferreg.results.records import Reseeding

_SMALL_VALUES, _SMALL_SIDE = 6e6, 1_200
_SEEDS = 10


def settle(asked: Settings, chosen: Chosen, focus: Focus) -> Noted[Settings]:
    """The default models depend on the purpose and the data. The MLE is made from least squares."""
    dataset = chosen.dataset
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
    if not asked.penalizes and (chosen.fit or "selection" not in dataset.lacks):
        selecting = sorted((n for n in usual if MODELS[n].selects), key=lambda n: MODELS[n].effort)
        usual = [dataset.unpenalized_model, *([] if chosen.fit else selecting[:1])]  # for wide data
    notes: list[Note] = []
    is_open = asked.compares and asked.penalizes and not wanted
    if chosen.fit and is_open and "comparison" not in dataset.lacks:
        curved, notes = curved_candidates(dataset, asked.thorough)
        usual += curved
    elif wanted and wanted <= set(CURVED):  # the findings are of the formula as it was given
        wanted.add(dataset.unpenalized_model)
    names = tuple(name for name in MODELS if name in (wanted or usual))
    settings = replace(asked.for_models(names), models=names)
    if not (free and set(names) & set(models_taking("unpenalized"))):
        return settings, notes
    if has_controls and not is_chosen:
        return replace(settings, unpenalized=free), notes
    why = f"except as {Remedy('unpenalized')} says" if is_chosen else "since there is no other term"
    message = f"The penalised models shrink the focus, {why}."
    return settings, [*notes, remark("focus_penalized", message)]


def fit_all(chosen: Chosen, settings: Settings) -> Noted[Fits]:
    """A model that nobody asked for, and that cannot be fitted, is left out with a note."""
    dataset, fits, notes = chosen.dataset, dict[str, Fit](), list[Note]()
    for name in settings.models or ():
        if name != dataset.unpenalized_model:
            is_asked = set(settings.given) & {"models", *MODELS[name].options} - {"cov", "lags"}
            with skipping(MODELS[name].title, notes, chosen.fit and not is_asked):
                fits[name] = fit_model(name, dataset, replace(settings, compared=True))
        elif chosen.fit:
            fits[name] = chosen.fit
    notes += [note for fit in fits.values() if fit.has_terms_of(dataset) for note in fit.notes]
    if not chosen.fit and dataset.unpenalized_model in (settings.models or ()):
        if not fits:
            fit_model(dataset.unpenalized_model, dataset, settings)  # for its refusal
        message = (
            f"There are too few rows for least squares: {dataset.design.n_obs:,}, for "
            f"{dataset.size}, so the MLE does not exist. This report rests on "
            f"{listing(MODELS[n].article + MODELS[n].title for n in fits)}."
        )
        notes.insert(0, remark("mle_does_not_exist", message))
    notes += unused_options(settings, fits, dataset.lacks)
    if OLS in fits and not dataset.special:  # which leaves no likelihood
        of_mle = chosen.fit if settings.intervals == "normal" else chosen.asked
        return {MLE: cast(LinearFit, of_mle).as_mle(), **fits}, notes
    has_question = settings.hypothesis or settings.derive or settings.against
    if has_question and dataset.unpenalized_model not in fits:
        raise InferregError("hypothesis, derive and against need the least-squares fit.")
    return fits, notes


def choose_intervals(fits: Fits, settings: Settings) -> Noted[str]:
    """Student's t, unless the user asks for the MLE's normal ones."""
    mle = cast(Main, fits.get(MLE))
    if not (mle and mle.estimates.is_mle and settings.intervals == "normal"):
        return "t", []
    shortfall = mle.estimates.normal_shortfall(settings.level)
    message = f"{shortfall} Use {Remedy('intervals', 't')}."
    return "normal", [remark("normal_interval_short", message)] if shortfall else []


def main_fit(dataset: Dataset, fits: Fits, intervals: str) -> Noted[Main]:
    return cast(Main, fits.get(MLE if intervals == "normal" else dataset.unpenalized_model)), []


def is_small(design: Design) -> bool:
    """Enough for a few processes to hold copies of the work."""
    n, p = design.n_obs, design.width
    return design.origin.in_memory and n * p <= _SMALL_VALUES and min(n, p) <= _SMALL_SIDE


def reseed(fits: Fits, settings: Settings) -> Noted[dict[str, Reseeding]]:
    """Each seed costs a pass over the rows and a search, so only a thorough report tries others."""
    penalized = (fit for fit in fits.values() if isinstance(fit, PenalizedFit))
    tuned = [fit for fit in penalized if fit.tuned.curve and fit.by_fold.folds.random]
    if not (tuned and settings.compares and settings.thorough):
        return {}, []
    announce("Choosing λ again on other folds")
    found = {}
    for fit, runs in zip(tuned, reseeded(tuned, _SEEDS), strict=True):
        times = Counter(term for selected in runs["selected"] for term in selected)
        sometimes = [term for term, n in times.most_common() if n < _SEEDS]
        always, lam = len(times) - len(sometimes), runs["lam"]
        found[fit.name] = Reseeding(_SEEDS, lam.min(), lam.max(), always, sometimes)
    return found, []
