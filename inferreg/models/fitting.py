"""Fitting models by name."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pkgutil import resolve_name

from inferreg.data.design.blocks import Design
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.inference.regression import NoMaximum
from inferreg.models.base import Fitted, Resampling
from inferreg.models.imputed import ImputedModel
from inferreg.notes import Note, remark
from inferreg.options.declared import INDICATOR, MULTIPLE, Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.progress import announce, counted
from inferreg.registry import MIXED, MLE, MODELS, OLS


def _refuse_imputation(name: str) -> None:
    if name not in (MLE, OLS):
        raise InferregError(
            f"{Remedy('missing', MULTIPLE)} is for {MLE} and {OLS}, not {name}. To predict from "
            f"incomplete rows, use {Remedy('missing', INDICATOR)}."
        )


def fit_model(name: str, resampling: Resampling, settings: Settings) -> Fitted:
    if resampling.design.random and name != MIXED:
        raise InferregError(
            f"The formula has random effects, which {name} cannot fit. Use {MIXED}, which a "
            "report chooses by itself; or absorb the groups, as in y ~ x | g."
        )
    if resampling.imputations:
        _refuse_imputation(name)
    announce(f"Fitting {MODELS[name].title}")
    model: type[Fitted] = (
        ImputedModel if resampling.imputations else resolve_name(MODELS[name].home)
    )
    return model.fit(name, resampling, settings.seen_by(name))


def refuse_leave_one_out(settings: Settings, names: Collection[str] = ()) -> None:
    """Unless one of these models can do it."""
    able = [name for name, entry in MODELS.items() if entry.leaves_one_out]
    if settings.folds == "loo" and not set(able) & set(names):
        loo = Remedy("folds", "loo")
        raise InferregError(f"{loo} is for {listing(able)} alone. Give a number of folds.")


def fit_alone(name: str, request: Request, settings: Settings) -> Fitted:
    refuse_leave_one_out(settings, [name])
    if request.missing == MULTIPLE:
        _refuse_imputation(name)
    settings = settings.for_models([name])
    return fit_model(name, Resampling.of(request, settings), settings)


def fit_smaller(larger: Fitted, request: Request, settings: Settings) -> Fitted:
    """The formula of `against`. Without random effects, a mixed model is least squares."""
    rows = Resampling.of(replace(request, formula=settings.against), settings)
    name = OLS if larger.name == MIXED and not rows.design.random else larger.name
    return fit_model(name, rows, settings)


def default_models(design: Design, free: Collection[int], can_tune: bool = True) -> list[str]:
    """`free` are the columns that are to be unpenalised."""
    width = design.width if can_tune else 0
    has_groups = any(len(set(span) - set(free)) > 1 for span in design.encoding.spans)
    usual = (name for name, entry in MODELS.items() if entry.by_default(width))
    return [name for name in usual if has_groups or not MODELS[name].needs_groups]


def fit_together(
    names: Iterable[str], resampling: Resampling, settings: Settings
) -> tuple[dict[str, Fitted], list[Note]]:
    """Several models on the same folds, and a note on any that does not exist."""
    fits, notes = {}, []
    for name in counted(list(names)):
        try:
            fits[name] = fit_model(name, resampling, replace(settings, compared=True))
        except NoMaximum as error:
            notes = [remark("mle_does_not_exist", str(error))]
    if notes and not fits:
        raise InferregError(notes[0].message)
    return fits, notes
