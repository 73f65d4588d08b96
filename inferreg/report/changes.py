"""A change in one predictor, in words: between levels, along a slope, or across a step."""

from dataclasses import dataclass, replace

from inferreg.formatting import figure, listing, percent, short
from inferreg.report import words
from inferreg.results.records import Results
from inferreg.results.statements import Change, Counts

_ANSWERS = {"yes", "no", "true", "false", "y", "n"}


@dataclass(frozen=True)
class Sentence:
    """In three parts, so that the predictor's name can stand out."""

    before: str
    variable: str
    after: str

    def __str__(self) -> str:
        return self.before + self.variable + self.after


def _per(results: Results, change: Change, digits: int) -> tuple[str, str]:
    """Alone, and before the predictor's name."""
    if change.form == "log":
        return "per 10% increase", "per 10% increase in "
    step = figure(change.step, 1) if change.step >= 10**digits else short(change.step, digits)
    if words.is_of_kind(results, change.variable, "date"):
        days = "per day" if step == "1" else f"per {step} days"
        return days, f"{days} of "
    if step == "1":
        return "per unit", "per unit increase in "
    return f"per {step} units", f"per {step}-unit increase in "


def _sizes(results: Results, counts: Counts | None) -> list[str]:
    """Where rows are grouped, n is never a number of rows."""
    if not counts:
        return ["", ""]
    if counts.rates:
        of = "observations" if results.groups or results.data.clusters else ""
        each = zip(counts.rates, counts.rows, strict=True)
        return [f" ({percent(rate, 1)} of {n:,} {of}".rstrip() + ")" for rate, n in each]
    if counts.units in ([], counts.rows):
        is_n = counts.units or not (results.groups or results.data.clusters)
        return [f" (n = {n:,})" if is_n else f" ({n:,} observations)" for n in counts.rows]
    pairs = zip(counts.units, counts.rows, strict=True)
    return [f" (n = {units:,}, with {rows:,} observations)" for units, rows in pairs]


def _level(results: Results, column: str, value: str, named: bool) -> Sentence:
    """A level that speaks for itself needs its column's name only once, or never."""
    name, label = words.name(results, column), results.naming.level(column, value)
    if f"{column}[{value}]" in results.data.labels:
        return Sentence("", label, "")
    is_word = any(map(str.isalpha, value)) and value.lower() not in _ANSWERS
    is_plain = is_word and len(value) > 1 and not value.startswith(("from ", "one of "))
    if not named and (is_plain or words.is_long(name)):
        return Sentence("", "", value)
    return Sentence("", name, f" {value}" if is_word else f" = {value}")


def _of_gaps(results: Results, change: Change) -> tuple[str, list[str]] | None:
    """For a column that marks gaps: the one that has them, and the two states."""
    for item in results.encoding.inputs:
        if item.name == change.variable and item.marks:
            states = ["missing", "at its median"][:: 1 if change.end == "True" else -1]
            return words.name(results, item.marks), states
    return None


def condition(
    results: Results, change: Change, digits: int, counts: Counts | None
) -> tuple[Sentence, str]:
    """Where the outcome is higher; and what follows 'than', unless it is a slope."""
    name, (n, other) = words.name(results, change.variable), _sizes(results, counts)
    if gaps := _of_gaps(results, change):
        end, start = gaps[1]
        return Sentence("where ", gaps[0], f" was {end}{n}"), f"where it was {start}"
    match change.form:
        case "linear" | "log":
            return Sentence(_per(results, change, digits)[1], name, ""), ""
        case "test":
            return Sentence("where ", results.naming.expression(change.end), n), f"elsewhere{other}"
        case "jump":
            return Sentence("just above ", name, f" = {change.end}"), "just below it"
        case "curve":
            return Sentence("at ", name, f" = {change.end}"), f"at {change.start}"
    later = _level(results, change.variable, change.end, True)
    earlier = _level(results, change.variable, change.start, False)
    return Sentence("for ", later.variable, later.after + n), f"for {earlier}{other}"


def versus(
    results: Results, change: Change, digits: int, named: bool, counts: Counts | None = None
) -> str:
    """In short. Unless it is `named`, the reader already knows the predictor."""
    if counts and counts.units and not counts.rates:  # in a list of pairs, n alone is enough
        counts = replace(counts, rows=counts.units)
    name, (n, other) = results.naming.label(change.variable), _sizes(results, counts)
    if gaps := _of_gaps(results, change):
        return "{}: {} vs {}".format(gaps[0], *gaps[1])
    end, start = (results.naming.level(change.variable, at) for at in (change.end, change.start))
    match change.form:
        case "coefficient":
            return name
        case "test":
            return f"{results.naming.expression(change.end)}{n} vs elsewhere{other}"
        case "linear" | "log":
            return f"{name}, " * named + _per(results, change, digits)[0]
        case "jump":
            return f"{name}: " * named + f"the step at {change.end}"
    first = f"{name}: {end}" if named else _level(results, change.variable, change.end, False)
    return f"{first}{n} vs {start}{other}"


def setting(results: Results, given: list[Change], named: bool = True) -> str:
    """Where the partners in an interaction are held."""
    said = (
        results.naming.expression(at.end)
        if at.form == "test"
        else _level(results, at.variable, at.end, named or len(given) > 1)
        for at in given
    )
    return f"{'at' if given[0].form == 'curve' else 'for'} {listing(said)}"
