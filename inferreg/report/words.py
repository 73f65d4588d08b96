"""Names and phrases that several parts of a report share."""

import math

import numpy as np

from inferreg.formatting import MISSING, listing, percent, to_precision
from inferreg.report.blocks import minus
from inferreg.results.records import Effect, Results

_MODELS = {
    "mean": "the mean alone",
    "mle": "maximum likelihood",
    "ols": "least squares",
    "ridge": "ridge",
    "lasso": "the lasso",
    "elastic_net": "the elastic net",
    "best_subset": "best subset",
}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def model_phrase(name: str) -> str:
    return _MODELS.get(name, name)


def model_label(name: str) -> str:
    return capital(model_phrase(name).removeprefix("the "))


def response(results: Results) -> str:
    return results.encoding.response.label


def outcome(results: Results) -> str:
    """The response as a reader thinks of it: without its logarithm."""
    return results.data.logged.column if results.data.logged else response(results)


def message_of(results: Results, *codes: str) -> str:
    return " ".join(note.message for note in results.notes if note.code in codes)


def why_missing(results: Results, step: str) -> str:
    said = [n.message for n in results.notes if n.code == "step_skipped" and step in n.message]
    return " ".join(said)


def tuning_rules(results: Results) -> list[str]:
    """How the penalties were chosen, without a rule that another already states."""
    rules = dict.fromkeys(m.tuning.chosen_by for m in results.models.values() if m.tuning)
    return [rule for rule in rules if not any(other.endswith(f", {rule}") for other in rules)]


def ends(low: float, high: float, error: float) -> list[str]:
    return [to_precision(low, error), to_precision(high, error)]


def date(days: float) -> str:
    return str(np.datetime64(math.floor(days), "D"))


def tiny(value: float) -> str:
    return f"{value:.0e}" if 0 < value < math.inf else "0" if value == 0 else MISSING


def unlogged(value: float, base: float) -> float:
    return math.exp(min(value * base, 700))


def difference(results: Results, effect: Effect) -> str:
    """'5.6 higher (range 4.2 to 7.0)'; for a logged response, in percent."""
    values, unit = [effect.estimate, effect.low, effect.high], ""
    if logged := results.data.logged:
        values, unit = [100 * (unlogged(v, logged.base) - 1) for v in values], "%"
    sign = -1 if values[0] < 0 else 1
    size, (low, high) = sign * values[0], sorted(sign * v for v in values[1:])
    # The nearer end must not round to zero, nor the estimate to an end.
    precision = min(high - low, 10 * abs(low) or math.inf, 10 * (size - low) or math.inf)
    shown = [minus(to_precision(v, precision)) + unit for v in (size, low, high)]
    return f"{shown[0]} {'lower' if sign < 0 else 'higher'} (range {shown[1]} to {shown[2]})"


def condition(effect: Effect) -> str:
    name = effect.variable
    if effect.form == "linear":
        later = effect.end.endswith(("day", "days"))
        return f"{name} is {effect.end} later" if later else f"{name} is higher by {effect.end}"
    if effect.form == "log":
        return f"{name} is 10% higher"
    return f"{name} is {effect.end} rather than {effect.start}"


def effect_sentence(results: Results, effect: Effect) -> str:
    """What follows 'Where'; it starts with the predictor's name."""
    usually = "typically" if results.data.logged else "on average"
    text = f"{condition(effect)}, {outcome(results)} is {usually} {difference(results, effect)}."
    if effect.form == "curve":
        text += " The model lets this relation bend, so other stretches differ."
    if effect.given:
        held = listing((f"{name} is {value}" for name, value in effect.given.items()), 4)
        text += f" That is where {held}; the size depends on {listing(effect.given, 4)}."
    if effect.moves:
        text += f" This includes the part of {listing(effect.moves, 3)}, which must change with it."
    return text


def share(value: float) -> str:
    """A percentage that is not rounded up to all, or down to none."""
    places = next((p for p in range(7) if 0 < round(100 * value, p) < 100), 0)
    return percent(value, places)
