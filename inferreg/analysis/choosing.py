"""The one inference that a report states: its formula, clusters, covariance and df.

A test of an assumption misses much of what makes an interval fall short, so no test alone can keep
the usual errors. They stay only where the form for small samples would widen no stated interval
by more than its own sampling error does. Where that form comes out too narrow the usual errors are
wider, so the choice costs little of its coverage.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from inferreg.analysis.findings.codes import grouping_codes
from inferreg.analysis.findings.gathering import stated_contrasts
from inferreg.analysis.running import Noted
from inferreg.arrays import Array, ratio, root
from inferreg.data.design.blocks import Design
from inferreg.data.design.focus import Focus, focus_of
from inferreg.data.design.grouping import label_terms
from inferreg.data.formula.rewriting import with_replaced
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.scores import judged_terms
from inferreg.inference.diagnostics import amendments
from inferreg.inference.diagnostics.amendments import Amendment, amendment
from inferreg.inference.diagnostics.dependence import Grouped, undeclared_groups
from inferreg.inference.regression import NoMaximum
from inferreg.inference.tables import critical_value
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import fit_model
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, Note, remark
from inferreg.options.declared import Request, Settings
from inferreg.progress import announce
from inferreg.registry import ESTIMATE, GLS, OF_PREDICTION

_HARDLY_WIDER = 1.05
_ROWS_IN_A_CELL = 5  # below which robust tests of a factor have next to no power
_MOST_AMENDMENTS = 3
_MANY_LEVELS, _MANY_NESTED = 30, 10
# They name coefficients or other formulas, or bring rows that may have other levels.
_OF_THIS_FORMULA = {"against", "candidates", "test", "unpenalized", "penalty_factor", "groups"}


@dataclass(frozen=True)
class Chosen:
    request: Request
    dataset: Dataset
    fit: WaldFit | None = None  # unpenalised, if the rows allow it
    asked: WaldFit | None = None  # the same coefficients, with the errors that the request declares
    grouped: Grouped | None = None  # groups that its errors do not allow for


def folded_controls(design: Design, focus: Focus) -> Focus:
    """Without a focus, a factor of many levels that is in no other term is taken as a control."""
    encoding = design.encoding
    uses = [name for term in encoding.terms for name in encoding.columns_of(term)]
    alone = {i: name for i, (name,) in label_terms(encoding).items() if uses.count(name) == 1}
    fewest = {i: _MANY_NESTED if i in design.nested_terms else _MANY_LEVELS for i in alone}
    many = {i: name for i, name in alone.items() if len(encoding.spans[i]) >= fewest[i]}
    if focus.names or len(many) == len(encoding.terms):
        return Focus()
    return Focus(tuple(many.values()), tuple(many.values()), tuple(many))


def _questions(fit: WaldFit, settings: Settings) -> tuple[Focus, Focus]:
    focus = focus_of(fit.design.encoding, settings.focus)
    return focus, folded_controls(fit.design, focus)


def _stated_terms(fit: WaldFit, settings: Settings) -> Array:
    terms = judged_terms(fit.design, fit.estimates.examined.fit)
    encoding = fit.design.encoding
    focus, folded = (np.add(f.design_columns(encoding), 1) for f in _questions(fit, settings))
    return terms[np.isin(terms, focus) if len(focus) else ~np.isin(terms, folded)]


def _fitted(dataset: Dataset, settings: Settings) -> WaldFit:
    return cast(WaldFit, fit_model(dataset.unpenalized_model, dataset, settings))


def _amended(chosen: Chosen, change: Amendment, settings: Settings) -> Chosen | None:
    """None unless the rows can be fitted that way, with no further term lost."""
    assert chosen.fit
    changes: dict[str, Any] = {change.option: change.value}
    request = replace(chosen.request, **changes)
    try:
        fit = _fitted(dataset := Dataset.of(request, settings), settings)
    except InferregError:
        return None
    # Only rows whose response was imputed may go, since that took them as independent.
    is_whole = fit.n_obs == chosen.fit.n_obs or len(chosen.dataset.incomplete_rows(True)) > 0
    if not is_whole or len(fit.aliased) > len(chosen.fit.aliased) or not fit.sigma:
        return None
    if change.option == "cluster" and fit.design.encoding.names != chosen.fit.design.encoding.names:
        return None  # a dot leaves out the clusters' column
    if change.option == "cluster" and dataset.by_cross_products:
        # Nobody asked to predict new clusters, so the folds stay as they were.
        return replace(chosen, request=request, fit=replace(fit, dataset=chosen.dataset))
    is_same = change.option == "cluster" and np.array_equal(fit.beta, chosen.fit.beta)
    return Chosen(request, dataset, fit, chosen.asked if is_same else fit)


def _with_structure(chosen: Chosen, asked: Settings) -> tuple[Chosen, Note] | None:
    """Unless errors or other models were asked for; and only if it leaves no serial correlation."""
    fit = chosen.fit
    assert fit
    is_free = not (_OF_THIS_FORMULA | {"cov", "models", "solver"}) & set(asked.given)
    if fit.dataset.by_cross_products:  # it would take the comparison away
        is_free &= asked.purpose in (None, ESTIMATE)
        is_free &= asked.asked_sections.isdisjoint(OF_PREDICTION)
    if not (is_free and fit.design.origin.has_formula) or fit.estimates.choice.robust:
        return None
    change = amendments.structure(fit.estimates, fit.checks, fit.dataset.inputs)
    found = change and _amended(chosen, change, asked.for_models([GLS]))
    if not (change and found and found.fit):
        return None
    is_serial = found.fit.checks["serial_correlation"].verdict == "problem"
    return None if is_serial else (found, change.note)


def _as_factors(fit: WaldFit, settings: Settings) -> Iterator[tuple[str, str, Note]]:
    if not fit.design.origin.has_formula or _OF_THIS_FORMULA & set(settings.given):
        return
    asked_of = " ".join(map(str, [*settings.hypothesis, *settings.derive]))
    codes = grouping_codes(fit.dataset.inputs, _questions(fit, settings)[0].columns)
    for code in (code for code in codes if code.name not in asked_of):
        message = f"'{code.name}' numbers groups, so it was fitted as a factor and not as a slope."
        yield code.name, code.spelling, remark("formula_amended", message, [code.name])


def _safer(fit: WaldFit, settings: Settings) -> tuple[WaldFit, str]:
    """The fit with the errors to state, and the reason if they are not its own."""
    own, design = fit.estimates.choice, fit.design
    is_correlated = amendments.is_serial(design, fit.checks)
    is_series = own.kind == "HAC" or is_correlated or amendments.is_one_series(design)
    safe = fit.with_errors((CovarianceChoice("HAC") if is_series else own).for_small_samples)
    if is_correlated and not own.robust:
        return safe, "neighbouring residuals were correlated"
    if design.is_binary:
        return safe, "the outcome is 0 or 1"
    if fit.checks["unequal_variance"].verdict == "problem":
        return safe, "the residual variance was unequal"
    t, largest = stated_contrasts(fit, *_questions(fit, settings), settings.level)
    if design.n_obs < _ROWS_IN_A_CELL * (largest + 1) and largest > 1 and not own.robust:
        return fit, ""
    plain, robust = fit.estimates.covariance, safe.estimates.covariance
    ours = critical_value(settings.level, plain.degrees(t)) * root(plain.variances(t))
    theirs = critical_value(settings.level, df := robust.degrees(t)) * root(robust.variances(t))
    if np.any(ratio(theirs, ours) > _HARDLY_WIDER + (0 if is_series else 1 / np.sqrt(df))):
        usual = "Newey-West" if own.robust else plain.label
        return safe, f"{usual} ones gave appreciably narrower intervals"
    return fit, ""


def choose(given: Request, declared: Dataset, asked: Settings) -> Noted[Chosen]:
    """A covariance or df that the user named stands; with HAC, if the lags are named too."""
    settings, notes = asked.for_models([declared.unpenalized_model]), list[Note]()
    try:
        fit = _fitted(declared, settings)
    except NoMaximum:
        return Chosen(given, declared), []
    chosen = Chosen(given, declared, fit, fit)
    if not fit.sigma:
        return chosen, []
    announce("Choosing the standard errors")
    for name, spelling, note in _as_factors(fit, settings):
        formula = with_replaced(chosen.dataset.design.origin.formula, {name: spelling})
        if found := _amended(chosen, Amendment("formula", formula, note), settings):
            chosen, notes = found, [*notes, note]
    is_open = settings.lags is None and settings.cov in (None, "HAC")
    if is_open and (structured := _with_structure(chosen, asked)):
        chosen, notes = structured[0], [*notes, structured[1]]
    for _ in range(_MOST_AMENDMENTS):
        assert chosen.fit
        terms = _stated_terms(fit := chosen.fit, settings)
        grouped = undeclared_groups(fit.estimates.examined, terms, asked.seed)
        chosen = replace(chosen, grouped=grouped)
        can_amend = is_open and not fit.estimates.choice.robust and fit.design.origin.has_formula
        change = amendment(fit.estimates, fit.checks, terms, grouped) if can_amend else None
        if change and change.option == "formula" and {"against", "candidates"} & set(asked.given):
            change = amendment(fit.estimates, fit.checks, terms, None)  # the others would lack it
        if not (change and (found := _amended(chosen, change, settings))):
            break
        chosen, notes = found, [*notes, change.note]
    is_open &= "df" not in asked.given
    if chosen.fit and is_open and not chosen.fit.estimates.choice.small_sample:
        with suppress(InferregError):
            fit, reason = _safer(chosen.fit, settings)
            note = remark("errors_chosen", f"Robust standard errors were chosen because {reason}.")
            change = amendments.by_subject(fit.design, note) if reason else None
            chosen = (change and _amended(chosen, change, settings)) or replace(chosen, fit=fit)
            notes += [note] if reason else []
    return chosen, notes
