"""Fitting models by name."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any, cast

from inferreg.data.formula.algebra import is_random, noise_terms
from inferreg.data.formula.grammar import tokenize
from inferreg.formatting import listing
from inferreg.inference.regression import NoMaximum
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import DROP, INDICATOR, MULTIPLE, SAMPLING, Request, Settings
from inferreg.progress import announce
from inferreg.registry import CURVED, GLS, MIXED, MLE, MODELS, OLS

_MOST_VALUES, _MOST_COLUMNS = 100_000, 300  # for an imputed view that nobody asked for
_MOST_IN_FOCUS = 1_000_000  # values, where that view guards the report's one answer
_MOST_GROUPED = 2_000  # rows


def _refuse_imputation(name: str) -> None:
    if name not in (MLE, OLS, MIXED):
        raise InferregError(
            f"{Remedy('missing', MULTIPLE)} is for {MLE}, {OLS} and {MIXED}, not {name}. To "
            f"predict from incomplete rows, use {Remedy('missing', INDICATOR)}."
        )


def suited_models(options: Mapping[str, Any]) -> list[str]:
    """The usual one first."""
    if str(options.get("weight_type")).lower() == SAMPLING or "strata" in options:
        return [OLS]
    if not ((terms := noise_terms(options["formula"])) or "variance" in options):
        plain = [name for name in MODELS if name not in (MIXED, GLS)]
        tokens = pairwise(token.text for token in tokenize(options["formula"]))
        return list(CURVED) if ("s", "(") in tokens else plain
    return [MIXED, GLS] if any(map(is_random, terms)) else [GLS, MIXED]


def fit_model(name: str, dataset: Dataset, settings: Settings) -> Fit:
    if dataset.special and name not in dataset.able_models:
        absorb = "; or absorb the groups, as in y ~ x | g" if dataset.design.random else ""
        raise InferregError(
            f"The model has {dataset.special}, which {name} cannot fit. Use "
            f"{dataset.unpenalized_model}, which a report chooses by itself{absorb}."
        )
    if dataset.imputations:
        _refuse_imputation(name)
    announce(f"Fitting {MODELS[name].title}")
    model: type[Fit] = resolve_name(MODELS[name].home)
    return model.of(name, dataset, settings.seen_by(name))


def refuse_leave_one_out(settings: Settings, names: Collection[str] = ()) -> None:
    """Unless one of these models can do it."""
    able = [name for name, entry in MODELS.items() if entry.leaves_one_out]
    if settings.folds == "loo" and not set(able) & set(names):
        loo = Remedy("folds", "loo")
        raise InferregError(f"{loo} is for {listing(able)} alone. Give a number of folds.")


def fit_alone(name: str, request: Request, settings: Settings) -> Fit:
    refuse_leave_one_out(settings, [name])
    if request.missing == MULTIPLE:
        _refuse_imputation(name)
    settings = settings.for_models([name])
    return fit_model(name, Dataset.of(request, settings), settings)


def fit_smaller(larger: WaldFit, request: Request, settings: Settings) -> WaldFit:
    """The formula of `against`. Without random effects, a mixed model is least squares."""
    rows = Dataset.of(replace(request, formula=settings.against), settings)
    name = rows.unpenalized_model if larger.design.is_modelled else larger.name
    return cast(WaldFit, fit_model(name, rows, settings))


def default_models(dataset: Dataset, free: Collection[int], can_tune: bool = True) -> list[str]:
    """`free` are the columns that are to be unpenalised."""
    if dataset.special or not dataset.by_cross_products:
        return [dataset.unpenalized_model]
    design, width = dataset.design, dataset.design.width * can_tune
    has_groups = any(len(set(span) - set(free)) > 1 for span in design.encoding.spans)
    usual = (name for name, entry in MODELS.items() if entry.by_default(width))
    return [name for name in usual if has_groups or not MODELS[name].needs_groups]


def fit_together(
    names: Iterable[str], dataset: Dataset, settings: Settings
) -> tuple[dict[str, Fit], list[Note]]:
    """Several models on the same folds, and a note on any that does not exist."""
    fits, notes = {}, []
    for name in names:
        try:
            fits[name] = fit_model(name, dataset, replace(settings, compared=True))
        except NoMaximum as error:
            notes = [remark("mle_does_not_exist", str(error))]
    if notes and not fits:
        raise InferregError(notes[0].message)
    return fits, notes


def fit_other_rows(fit: WaldFit, request: Request, settings: Settings) -> Fit:
    """Imputed if `fit` is of complete rows, and the reverse; with its knots and references."""
    design, missing = fit.design, DROP if fit.design.origin.filled else MULTIPLE
    most = _MOST_IN_FOCUS if settings.focus else _MOST_VALUES
    is_large = design.origin.rows_read * design.width > most or design.width > _MOST_COLUMNS
    limit = f"{_MOST_COLUMNS} terms, and {most:,} values in all"
    if design.groupings and not is_large:  # each cycle of the chain is then a fit
        is_large, limit = design.n_obs > _MOST_GROUPED, f"{_MOST_GROUPED:,} rows in groups"
    if missing == MULTIPLE and is_large and not settings.thorough:
        raise InferregError(
            f"It is made for up to {limit}. For "
            f"a larger model, use {Remedy('thorough', True)} or {Remedy('missing', MULTIPLE)}."
        )
    rows = Dataset.of(replace(request, missing=missing), settings, design.encoding)
    if missing == MULTIPLE and not rows.imputations:
        raise InferregError("No predictor has a gap that could be imputed.")
    for ours, theirs in zip(design.encoding.factors, rows.design.encoding.factors, strict=True):
        if (ours.summed and ours.levels != theirs.levels) or ours.pooled != theirs.pooled:
            raise InferregError(f"The two sets of rows give '{ours.label}' different levels.")
    cov = "robust" if fit.estimates.choice.small_sample else settings.cov
    settings = replace(settings, solver="direct", cov=cov)
    other = cast(WaldFit, fit_model(rows.unpenalized_model, rows, settings))
    other = other.with_errors(fit.estimates.choice)
    return replace(other, estimates=other.estimates.as_mle()) if fit.name == MLE else other
