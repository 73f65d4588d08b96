"""Names and phrases that several parts of a report share."""

import math

import numpy as np

from inferreg.formatting import MISSING, listing, percent, to_precision
from inferreg.registry import MEAN, MODELS, ModelEntry
from inferreg.report.blocks import minus
from inferreg.results.records import Effect, Results

GREY = "#6b737a"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def model_entry(name: str) -> ModelEntry:
    """A model that this release does not know goes by its key."""
    if name == MEAN:
        return ModelEntry("", "mean alone", GREY, article="the ")
    return MODELS.get(name) or ModelEntry("", name, GREY)


def model_phrase(name: str) -> str:
    return model_entry(name).article + model_entry(name).title


def model_label(name: str) -> str:
    return capital(model_entry(name).title)


def response(results: Results) -> str:
    return results.encoding.response.label


def outcome(results: Results) -> str:
    """The response as a reader thinks of it: without its logarithm."""
    return results.data.logged.column if results.data.logged else response(results)


def message_of(results: Results, *codes: str) -> str:
    return " ".join(note.message for note in results.notes if note.code in codes)


def tuning_rules(results: Results) -> list[str]:
    """How the penalties were chosen, without naming folds that a rule already names."""
    tunings = [model.tuning for model in results.models.values() if model.tuning]
    named = {tuning.folds for tuning in tunings if tuning.chosen_by != tuning.folds}
    return list(dict.fromkeys(t.chosen_by for t in tunings if t.chosen_by not in named))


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


def change(results: Results, effect: Effect) -> str:
    """What follows the predictor's name."""
    if effect.form == "linear":
        dates = [item.name for item in results.encoding.inputs if item.kind == "date"]
        return (
            f" is {effect.end} later" if effect.variable in dates else f" is higher by {effect.end}"
        )
    if effect.form == "log":
        return " is 10% higher"
    return f" is {effect.end} rather than {effect.start}"


def effect_sentence(results: Results, effect: Effect) -> str:
    """What follows 'Where' and the predictor's name."""
    usually = "typically" if results.data.logged else "on average"
    text = f"{change(results, effect)}, {outcome(results)} is {usually} "
    text += f"{difference(results, effect)}."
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
