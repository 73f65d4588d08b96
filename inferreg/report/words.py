"""Names and phrases that several parts of a report share."""

import math
import re
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from inferreg.formatting import listing, p_value, percent
from inferreg.notes import Diagnostic
from inferreg.registry import MEAN, MODELS, ModelEntry
from inferreg.results.records import Results
from inferreg.results.statements import Finding

GREY = "#6b737a"
OVERALL = ("together", "prediction")
FAULTS = {  # what each check finds when it fails
    "nonlinearity": "non-linearity",
    "unequal_variance": "unequal variance",
    "non_normality": "non-normal residuals",
    "serial_correlation": "correlated residuals",
    "influential_rows": "an influential row",
    "collinearity": "collinearity",
    "grouped_residuals": "clustered residuals",
    "slope_varies": "a slope that varies by group",
}
_LONG = 24  # characters, past which a name is not said again
# The faults that intervals assume away, and that an audit can simulate.
ASSUMED = ("nonlinearity", "unequal_variance", "serial_correlation")
CHANCE = ("unclear", "multiplicity", "part")  # the statuses that chance alone explains


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def spelt(n: int) -> str:
    return {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}.get(n, f"{n:,}")


def model_entry(model: str) -> ModelEntry:
    """A model that this release does not know goes by its key."""
    if model == MEAN:
        return ModelEntry("", "mean alone", GREY, article="the ")
    return MODELS.get(model) or ModelEntry("", model, GREY)


def fault(check: Diagnostic) -> str:
    return FAULTS.get(check.code, check.check.lower())


def model_phrase(model: str) -> str:
    return model_entry(model).article + model_entry(model).title


def model_label(model: str) -> str:
    return capital(model_entry(model).title)


def with_titles(text: str) -> str:
    """In place of the models' keys."""
    return re.sub(
        r"\w++(?! model)", lambda key: MODELS[key[0]].title if key[0] in MODELS else key[0], text
    )


def name(results: Results, column: str) -> str:
    return results.naming.column(column)


def names(results: Results, columns: Iterable[str], most: int = 6) -> str:
    return listing((name(results, column) for column in columns), most)


def terms(results: Results, coefficients: Iterable[str], most: int = 6) -> str:
    """A level's label has several words, so it is quoted."""
    labels = [results.naming.label(coefficient) for coefficient in coefficients]
    return listing((f"“{label}”" if ": " in label else label for label in labels), most)


def group_name(results: Results, group: str) -> str:
    labels = results.data.labels
    return labels.get(group) or ":".join(labels.get(part, part) for part in group.split(":"))


def effect_name(results: Results, term: str) -> str:
    """Of a random effect."""
    return "intercept" if term == "Intercept" else f"slope of {results.naming.label(term)}"


def response(results: Results, again: bool = False) -> str:
    said = results.naming.factor(results.encoding.response)
    if again and is_long(said):
        return "the logged outcome" if results.data.logged else "the outcome"
    return said


def estimated(results: Results) -> list[str]:
    """The coefficients, less the intercept and those that are aliased or absorbed."""
    lost = set(results.linear.aliased if results.linear else ())
    return [name for name in results.encoding.names if name not in lost]


def is_long(text: str) -> bool:
    return len(text) > _LONG


def outcome(results: Results, again: bool = False) -> str:
    """The response as a reader thinks of it: without its logarithm."""
    said = name(results, results.data.logged.column) if results.data.logged else response(results)
    return "the outcome" if again and is_long(said) else said


def to_start(text: str) -> str:
    """A name, to begin a sentence: a word takes a capital, but not 'pH' or 're78'."""
    return capital(text) if re.match(r"[a-z]{3,}( |$)", text) else text


def p(value: float) -> str:
    text = p_value(value)
    return "" if math.isnan(value) else f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def is_binary(results: Results, column: str) -> bool:
    """Of a predictor whose levels are compared."""
    factors = (f for f in results.encoding.factors if column in f.node.columns())
    return all(len(factor.levels) <= 2 for factor in factors)


def points(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each is a statement, and those that explain it."""
    return [list(point) for _, point in groupby(findings, lambda finding: finding.point)]


def leads(results: Results) -> list[Finding]:
    """The first statement of each point, which carries its verdict."""
    return [point[0] for point in points(results.findings)]


def subject(results: Results, finding: Finding) -> str:
    if finding.kind in OVERALL:
        return "the predictors together" if finding.kind == "together" else "the gain in prediction"
    joint = " with " if finding.kind == "entangled" else " × "
    return joint.join(name(results, variable) for variable in finding.variables)


def anchor(lead: Finding) -> str:
    """Of its row in the table of statements."""
    return f"finding-{lead.point + 1}"


def in_focus(results: Results, terms: Iterable[str]) -> list[bool]:
    """Without a focus, every term that is not folded away, if some are."""
    chosen, folded = set(results.focus_terms), set(results.folded_terms)
    return [term not in folded if folded else term in chosen for term in terms]


def adjustments(findings: Iterable[Finding]) -> list[str]:
    """Those for a choice among comparisons."""
    return list(dict.fromkeys(f.adjustment for f in findings if f.adjustment))


def widening(findings: Iterable[Finding]) -> list[str]:
    picked = {"Tukey": "Comparisons of levels", "Scheffé": "Comparisons picked from the data"}
    picked["Dunnett"] = "Comparisons with the control"
    return [f"{picked[name]} are adjusted by {name}'s method." for name in adjustments(findings)]


def has_note(results: Results, code: str) -> bool:
    return any(note.code == code for note in results.notes)


def tuning_rules(results: Results) -> list[str]:
    """How the penalties were chosen, without naming folds that a rule already names."""
    tunings = [model.tuning for model in results.models.values() if model.tuning]
    named = {tuning.folds for tuning in tunings if tuning.chosen_by != tuning.folds}
    return list(dict.fromkeys(t.chosen_by for t in tunings if t.chosen_by not in named))


def factor_sentence(results: Results) -> str:
    """On any factors that make one term's penalty differ from another's."""
    tunings = [model.tuning for model in results.models.values() if model.tuning]
    if any(tuning.adaptive for tuning in tunings):
        return (
            "The penalties are adaptive: each term's is in inverse proportion to its size in a "
            "first fit, which is made again within each fold."
        )
    given = {term: f"{factor:g}" for t in tunings for term, factor in t.factors.items()}
    given |= {term: "infinity" for tuning in tunings for term in tuning.left_out}
    listed = listing(f"{factor} for {terms(results, [term])}" for term, factor in given.items())
    return f"The penalty is multiplied by {listed}." if given else ""


def agrees(results: Results) -> bool:
    return all(check.status != "disagrees" for check in results.checks)


def terms_kept(results: Results, model: str) -> int:
    return sum(t.estimate != 0 for t in results.models[model].terms[results.encoding.intercept :])


def is_of_kind(results: Results, column: str, kind: str) -> bool:
    return any(item.name == column and item.kind == kind for item in results.encoding.inputs)


def date(days: float) -> str:
    return str(np.datetime64(math.floor(days), "D"))


def unlogged(value: float, base: float) -> float:
    return math.exp(min(value * base, 700))


def share(value: float) -> str:
    """A percentage that is not rounded up to all, or down to none."""
    return percent(value, next((p for p in range(7) if 0 < round(100 * value, p) < 100), 0))


def with_levels(results: Results, levels: dict[str, int]) -> str:
    return listing(f"{group_name(results, g)} ({n:,} levels)" for g, n in levels.items())
