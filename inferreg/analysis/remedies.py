"""A remedy for a failed check, found by trying it: the one offered is one that passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from inferreg.analysis.findings.axes import sampled_values
from inferreg.analysis.findings.codes import Code
from inferreg.arrays import ratio, row_squares
from inferreg.data.design.focus import focus_of
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_added, with_replaced, with_response
from inferreg.inference.diagnostics.dependence import Grouped, is_one_run
from inferreg.inference.diagnostics.influence import variance_inflation
from inferreg.inference.diagnostics.verdicts import group_checks
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import fit_model
from inferreg.models.wald import WaldFit
from inferreg.notes import Diagnostic, InferregError, Remedy
from inferreg.options.declared import Request, Settings

Changes = Callable[[WaldFit], list[str]]  # the formulas to try next
_ENOUGH_ROWS = 50
_MOST_TRIES = 12
_WORK = 1e9  # in all the tries, as rows times squared columns; reading counts as 100 columns
_SEARCH = 10  # times as much, for a fit that searches for its variances


def _of_response(fit: WaldFit) -> list[str]:
    design, least = fit.design, fit.residual_tests.least_response
    functions = [name for name, able in (("log", least > 0), ("sqrt", least >= 0)) if able]
    plain = design.encoding.response.node.op == "column" and design.encoding.intercept
    return [with_response(design.origin.formula, name) for name in functions if plain]


def _crossed(fit: WaldFit) -> list[str]:
    """With the interaction of the two clearest terms, if there are ten rows for each column."""
    encoding, least = fit.design.encoding, fit.estimates.fit
    clarity = np.nan_to_num(np.abs(ratio(least.coef, np.sqrt(row_squares(least.loadings)))))[1:]
    pairs = zip(encoding.terms, encoding.spans, strict=True)
    spans = {term.label: span for term, span in pairs if len(term.factors) == 1}
    two = sorted(spans, key=lambda label: -clarity[list(spans[label])].max(initial=0))[:2]
    if len(two) < 2 or math.prod(len(spans[label]) for label in two) > max(least.n / 10, 4):
        return []
    names = fit.dataset.inputs.factors
    spelt = [quote_name(label) if label in names else label for label in two]
    return [with_added(fit.design.origin.formula, ":".join(spelt))]


def _straightened(fit: WaldFit) -> list[str]:
    tests, inputs, bent = fit.residual_tests, fit.dataset.inputs, []
    if plain := [name for name in tests.most_curved if name in inputs.factors]:
        name, quoted = plain[0], quote_name(plain[0])
        curves = [f"poly({quoted}, 2)", f"ns({quoted}, 3)"]
        if len(sampled_values(inputs, name)) <= 5:
            curves = [f"C({quoted})"]
        changes = [{name: curve} for curve in curves]
        if curves[1:] and fit.dataset.by_cross_products:  # several curves at once
            many = (each for each in plain[:4] if len(sampled_values(inputs, each)) > 5)
            changes.append({each: f"s({quote_name(each)})" for each in many})
        bent = [with_replaced(fit.design.origin.formula, change) for change in changes]
    response = _of_response(fit)
    if tests.proportional:
        return [*response[:1], *bent, *response[1:], *_crossed(fit)]
    return [*bent, *_crossed(fit), *response]


def _thinned(fit: WaldFit) -> list[str]:
    """Without one of the two columns that the others come nearest to giving."""
    inflation, formula = variance_inflation(fit.estimates), fit.design.origin.formula
    plain = inflation[inflation.index.isin(fit.dataset.inputs.factors)]
    return [with_replaced(formula, {name: ""}) for name in plain.nlargest(2).index]


@dataclass
class Trials:
    request: Request
    settings: Settings
    left: int

    @classmethod
    def of(cls, request: Request, settings: Settings, fit: WaldFit) -> "Trials":
        if fit.estimates.each[1:]:  # each try would impute again
            return cls(request, settings, 0)
        work = fit.design.origin.rows_read * (fit.design.width + 100) ** 2
        work *= 1 if fit.dataset.by_cross_products else _SEARCH
        return cls(request, settings, min(int(_WORK / work), _MOST_TRIES))

    def _each(
        self, formulas: Sequence[str], code: str, rows: int
    ) -> Iterator[tuple[Diagnostic, WaldFit]]:
        """The check under each formula that can be fitted to the same rows, focus and all."""
        for formula in formulas[: self.left]:
            self.left -= 1
            try:
                data = Dataset.of(replace(self.request, formula=formula), self.settings)
                focus_of(data.design.encoding, self.settings.focus)
                settings = replace(self.settings, solver="direct")
                fit = cast(WaldFit, fit_model(data.unpenalized_model, data, settings))
                check = fit.checks[code]
            except InferregError:
                continue
            if fit.design.n_obs == rows:
                yield check, fit

    def passing(
        self, fit: WaldFit, failed: Diagnostic, changes: Changes, first: list[str]
    ) -> str | None:
        """Each round builds on the change that helped most, or on `first` if it is given."""
        formulas = list(first) or changes(fit)
        while tried := list(self._each(formulas, failed.code, fit.design.n_obs)):
            if passed := [changed for check, changed in tried if check.verdict != "problem"]:
                best = max(passed, key=lambda changed: changed.estimates.examined.adj_r_squared)
                return best.design.origin.formula
            check, fit = min(tried, key=lambda pair: pair[0].size)
            if check.size >= failed.size and formulas != first:
                break
            failed, formulas = check, changes(fit)
        return None


def _for_curve(trials: Trials, fit: WaldFit, check: Diagnostic, codes: list[Code]) -> str:
    spellings = {code.name: code.spelling for code in codes if code.spelling}
    first = [with_replaced(fit.design.origin.formula, spellings)] if spellings else []
    if not trials.left and (formulas := [*first, *_straightened(fit)]):
        return f"Try {Remedy('formula', formulas[0])}."
    if formula := trials.passing(fit, check, _straightened, first):
        return f"Use {Remedy('formula', formula)}, which passes this check."
    return "None of the simple changes to the formula that were tried removes it."


def _for_shape(trials: Trials, fit: WaldFit, check: Diagnostic) -> Diagnostic:
    """With rows enough it harms only intervals for new rows, and a report's are then conformal."""
    if fit.estimates.examined.fit.df_resid >= _ENOUGH_ROWS:
        consequence = "With so many rows, the confidence intervals hold all the same."
        check = check.found("minor", check.finding, consequence)
    failed, has_formula = replace(check, verdict="problem"), fit.design.origin.has_formula
    if has_formula and (formula := trials.passing(fit, failed, _of_response, [])):
        is_minor = check.verdict == "minor"
        start = "Another scale may suit" if is_minor else f"{check.remedy} Or change the scale"
        return replace(check, remedy=f"{start}: {Remedy('formula', formula)} passes this check.")
    return check


def with_tried_remedies(
    fit: WaldFit, grouped: Grouped | None, trials: Trials, codes: list[Code]
) -> Iterator[Diagnostic]:
    """`grouped` is judged by the stated terms alone, so it replaces the fit's own check."""
    has_formula = fit.design.origin.has_formula
    groups = group_checks(fit.estimates.examined, None if is_one_run(fit.estimates) else grouped)
    for check in (check for code, check in fit.checks.items() if code != "grouped_residuals"):
        if check.verdict != "problem":
            pass
        elif check.code == "nonlinearity" and has_formula:
            check = replace(check, remedy=_for_curve(trials, fit, check, codes))
        elif check.code == "non_normality":
            check = _for_shape(trials, fit, check)
        elif check.code == "collinearity" and has_formula:
            if formula := trials.passing(fit, check, _thinned, []):
                example = f"For example, {Remedy('formula', formula)} passes this check."
                check = replace(check, remedy=f"{check.remedy} {example}")
        elif check.code == "serial_correlation" and groups:
            check = replace(check, remedy=groups[0].remedy)
        yield check
    yield from groups
