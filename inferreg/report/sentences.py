"""A finding in words. Nothing is said here that the finding's record does not hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from inferreg.formatting import count, figure, level_text, listing, short, to_precision
from inferreg.registry import MEAN
from inferreg.report import words
from inferreg.report.description import described
from inferreg.report.messages import with_places
from inferreg.report.tables import minus, p_value
from inferreg.results.records import Results
from inferreg.results.statements import Change, Finding

# Why a statement is not claimed: as a verdict in a table, and to end its sentence.
WITHHELD = {
    "unclear": ("Not clear", "That could be chance."),
    "normal": ("Clear only under the normal approximation", "By Student's t, it is not clear."),
    "multiplicity": (
        "Not clear once corrected for the number of tests",
        "With so many tests, that is too little to claim.",
    ),
    "part": (
        "The term as a whole is not clear",
        "The term as a whole is not clear, so this part of it is not claimed.",
    ),
    "row": ("Rests on a single row", "That rests on a single row."),
    "covariance": (
        "Depends on the choice of standard errors",
        "Whether that is clear depends on the choice of standard errors.",
    ),
    "untestable": ("Cannot be tested", "No valid test of that exists."),
    "codes": ("The numbers may be codes", "That means nothing if the numbers are codes."),
    "averaged": ("An average of unlike effects", "That is an average of effects that differ."),
    "control": ("A control: not tested", "It is a control, and is not tested."),
    "redundant": ("Follows from other terms", ""),
}


@dataclass(frozen=True)
class Sentence:
    """In three parts, so that the predictor's name can stand out."""

    before: str
    variable: str
    after: str

    def __str__(self) -> str:
        return self.before + self.variable + self.after


def _figures(values: Sequence[float], parts: int = 4) -> list[str]:
    """To two digits of so many `parts` of the interval.

    The nearer end must not round to zero, nor the estimate to an end.
    """
    estimate, low, high = values
    width, near = high - low, min(abs(low), abs(high))
    gaps = width / parts, 10 * max(near, width / 1000), 10 * min(estimate - low, high - estimate)
    precision = min((gap for gap in gaps if gap > 0), default=abs(estimate) / 10)
    return [to_precision(value, precision) for value in values]


def _interval(results: Results, text: str, low: float) -> str:
    return f"({level_text(results.level)} CI {text})" if math.isfinite(low) else "(no interval)"


def relative(results: Results, value: float) -> float:
    """A difference as a reader takes it: for a logged response, in percent."""
    logged = results.data.logged
    return 100 * (words.unlogged(value, logged.base) - 1) if logged else value


def _is_manifold(results: Results, value: float) -> bool:
    """Whether it is better said as a factor than as a percentage."""
    return bool(results.data.logged) and relative(results, value) >= 200


def is_said_as_factor(results: Results, finding: Finding) -> bool:
    """As well as a large rise, '99.9% lower' and an end of '4,000% higher' are hard to take in."""
    if not results.data.logged:
        return False
    estimate, low, high = (relative(results, value) for value in finding.figures)
    return _is_manifold(results, finding.estimate) or estimate < -95 or low < -99 or high >= 1000


def difference(results: Results, finding: Finding) -> str:
    """'5.6 higher (95% CI 4.2 to 7.0)'. An interval that spans zero says which end is which."""
    unit = "%" if results.data.logged else ""
    if (logged := results.data.logged) and is_said_as_factor(results, finding):
        size, low, high = (figure(words.unlogged(v, logged.base), 3) for v in finding.figures)
        return f"{size} times as high {_interval(results, f'{low} to {high}', finding.low)}"
    values = [relative(results, value) for value in finding.figures]
    size, low, high = (text.lstrip("-") + unit for text in _figures(values, 1 if unit else 4))
    if values[1] < 0 < values[2]:
        ends = f"{low} lower to {high} higher"
    else:
        ends = f"{low} to {high}" if values[0] >= 0 else f"{high} to {low}"
    return f"{size} {'lower' if values[0] < 0 else 'higher'} {_interval(results, ends, values[1])}"


def signed(results: Results, estimate: float, low: float, high: float) -> str:
    """On the scale of the formula's left side."""
    size, *ends = map(minus, _figures([estimate, low, high]))
    return f"{size} {_interval(results, ' to '.join(ends), low)}"


def _amount(step: float, digits: int = 3) -> str:
    return figure(step, 1) if step >= 10**digits else short(step, digits)


def _digits(finding: Finding) -> int:
    """For a step: so many that rounding it moves the estimate by little of its interval."""
    sharpness = abs(finding.estimate) / (finding.high - finding.low or math.inf)
    return min(2 + math.ceil(math.log10(sharpness)), 12) if sharpness > 10 else 3


def _condition(results: Results, change: Change, digits: int) -> Sentence:
    """What follows 'where': the later value, against the earlier."""
    name = words.name(results, change.variable)
    if change.form == "test":
        return Sentence("", results.naming.expression(change.end), "")
    marks = {item.name: item.marks for item in results.encoding.inputs if item.marks}
    if change.variable in marks:
        states = ["missing", "at its median"][:: 1 if change.end == "True" else -1]
        return Sentence(
            "", words.name(results, marks[change.variable]), " is {} rather than {}".format(*states)
        )
    if change.form == "linear" and words.is_of_kind(results, change.variable, "date"):
        days = "1 day" if change.step == 1 else f"{_amount(change.step, digits)} days"
        return Sentence("", name, f" is {days} later")
    after = {
        "linear": f" is higher by {_amount(change.step, digits)}",
        "log": " is 10% higher",
        "jump": f" is just past {change.end} rather than just short of it",
    }
    return Sentence(
        "", name, after.get(change.form, f" is {change.end} rather than {change.start}")
    )


def _briefly(results: Results, change: Change, digits: int) -> str:
    name = results.naming.label(change.variable)
    if change.form == "coefficient":
        return name
    if change.form == "linear":
        step = _amount(change.step, digits)
        if words.is_of_kind(results, change.variable, "date"):
            return f"{name} {step} {'day' if change.step == 1 else 'days'} later"
        return f"{name} up by {step}"
    if change.form == "test" or any(
        i.marks for i in results.encoding.inputs if i.name == change.variable
    ):
        return str(_condition(results, change, digits))
    forms = {"log": " up by 10%", "jump": f": the step at {change.end}"}
    return name + forms.get(change.form, f": {change.end} vs {change.start}")


def brief(results: Results, finding: Finding) -> str:
    """What it compares, as a chart's label."""
    changes = filter(None, [finding.change, finding.across])
    text = " × ".join(_briefly(results, change, _digits(finding)) for change in changes)
    return f"{text}, with {_settings(results, finding.given)}" if finding.given else text


def _settings(results: Results, given: list[Change]) -> str:
    return listing(
        results.naming.expression(at.end)
        if at.form == "test"
        else f"{words.name(results, at.variable)} at {at.end}"
        for at in given
    )


def _rate(results: Results, finding: Finding, change: Change) -> str:
    """The slope for a round step, where the comparison is over another."""
    if change.form != "linear":
        return ""
    unit = 1 if 0.3 <= change.step < 100 else 10 ** math.floor(math.log10(change.step) + 1e-9)
    slope = finding.estimate * unit / change.step
    if math.isclose(unit, change.step, rel_tol=1e-3) or _is_manifold(results, slope):
        return ""
    per = f"per {_amount(unit)}"
    if words.is_of_kind(results, change.variable, "date"):
        per = "a day" if unit == 1 else f"{per} days"
    elif unit == 1:
        per = "per unit"
    rate = figure(abs(relative(results, slope)), 2)
    return f", or {rate}{'%' if results.data.logged else ''} {per}"


def _pairs(finding: Finding) -> str:
    if finding.clear_pairs == finding.pairs:
        return f"All {finding.pairs} pairs of levels differ clearly."
    clear = f"{finding.clear_pairs} differ" if finding.clear_pairs > 1 else "only this one differs"
    return f"Of the {finding.pairs} pairs of levels, {clear} clearly."


def _coefficient(results: Results, finding: Finding, term: str) -> Sentence:
    scale = f" in {words.response(results)}" if results.data.logged else ""
    size = signed(results, *finding.figures)
    return Sentence("The coefficient of ", results.naming.label(term), f" is {size}{scale}.")


def _difference(results: Results, finding: Finding, change: Change) -> Sentence:
    outcome, condition = words.outcome(results), _condition(results, change, _digits(finding))
    before = f"With {_settings(results, finding.given)}, where " if finding.given else "Where "
    usually = "typically" if results.data.logged else "on average"
    after = f"{condition.after}, {outcome} is {usually} {difference(results, finding)}"
    after += " than elsewhere." if change.form == "test" else f"{_rate(results, finding, change)}."
    if finding.turn:
        extreme = "peaks" if finding.turn == "peak" else "is lowest"
        after = f" is near {change.end}. Where {condition.variable}{after}"
        start = f"With {_settings(results, finding.given)}, the" if finding.given else "The"
        before = f"{start} fitted {outcome} {extreme} where "
    if finding.status == "found" and finding.pairs and not finding.given:
        after += f" {_pairs(finding)}"
    if finding.averaged_over and finding.status != "averaged":
        after += f" That is averaged over {words.names(results, finding.averaged_over)}."
    if finding.moves:
        moving = words.names(results, finding.moves, 4)
        after += f" This includes the part of {moving}, which must change with it."
    return Sentence(before, condition.variable, after)


def _interaction(results: Results, finding: Finding) -> Sentence:
    first, *others = (words.name(results, name) for name in finding.variables)
    outcome = words.outcome(results)
    partners = listing(others) + (" together" if others[1:] else "")
    if finding.status == "found":
        before, after = f"How {outcome} varies with ", f" depends on {partners}."
    elif finding.status in words.CHANCE:
        before = f"It is not clear that the association of {outcome} with "
        after = f" differs by {partners}."
    else:
        before, after = f"The association of {outcome} with ", f" may differ by {partners}."
    if finding.change and finding.across:
        size = signed(results, *finding.figures)
        if results.data.logged:
            share = minus(figure(relative(results, finding.estimate), 2))
            size += f" in {words.response(results)}"
            size += "" if _is_manifold(results, finding.estimate) else f", or {share}%"
        change = _condition(results, finding.change, _digits(finding))
        across = _condition(results, finding.across, _digits(finding))
        after += f" The difference in differences is {size}: where {change}, and {across}."
    return Sentence(before, first, after)


def _none_alone(results: Results) -> str:
    """Not said where a predictor is withheld for a doubt other than chance."""
    statuses = {f.status for f in words.leads(results) if f.kind not in words.OVERALL}
    if statuses <= {"unclear", "redundant"}:
        return ", though none is clear alone"
    if statuses <= {"unclear", "redundant", "multiplicity"}:
        return ", though with so many tests none is clear alone"
    return ""


def _whole(results: Results, finding: Finding) -> Sentence:
    """Of a test that no single comparison sums up."""
    outcome, names = words.outcome(results), words.names(results, finding.variables)
    is_claimed = finding.status == "found"
    if finding.status == "redundant":
        before = "The interaction of " if finding.variables[1:] else ""
        return Sentence(before, names, f" {described(results).redundant(finding.variables)}")
    if finding.kind == "together":
        verb = "account" if is_claimed else "may account"
        alone = _none_alone(results) if is_claimed else ""
        explained = described(results).explained
        part = f"about {words.share(explained)}" if is_claimed and explained > 0 else "some"
        everything = f"the {count(len(finding.variables), 'predictor')}"
        return Sentence(
            "Together, ", everything, f" {verb} for {part} of the variation in {outcome}{alone}."
        )
    varies = f"{outcome} {'varies' if is_claimed else 'may vary'} with "
    if finding.kind == "entangled":
        return Sentence(
            varies, names, " together. They follow from each other, so cannot be told apart."
        )
    if finding.kind == "nested":
        inner, outer = (words.name(results, name) for name in finding.variables)
        return Sentence(varies, inner, f" within {outer}.")
    if finding.kind == "combination":
        return Sentence(f"{varies}the combination of ", names, ".")
    shown = any(f.point == finding.point and f.given for f in results.findings)
    unexplained = is_claimed and not shown
    return Sentence(varies, names, ", though no one comparison is clear." if unexplained else ".")


def _prediction(results: Results, finding: Finding) -> Sentence:
    assert results.comparison
    model, baseline = results.comparison.quoted, results.comparison.score(MEAN).rmse
    before = (
        f"{words.capital(words.model_phrase(model))} cuts the error of "
        f"{described(results).baseline} (RMSE) by {words.share(finding.estimate / baseline)}, or "
        f"{signed(results, *finding.figures)}"
    )
    if words.model_entry(model).selects:
        kept, terms = words.terms_kept(results, model), count(results.encoding.width, "term")
        before += f", with {kept:,} of the {terms}"
    certain = any(f.status == "found" and f.kind != "prediction" for f in results.findings)
    after = "." if certain else ". No predictor is certain alone."
    return Sentence(f"{before}. It leans most on ", words.names(results, finding.variables), after)


def statement(results: Results, finding: Finding) -> Sentence:
    """Without its verdict."""
    if finding.kind == "prediction":
        return _prediction(results, finding)
    if finding.kind == "interaction":
        return _interaction(results, finding)
    if finding.change and finding.change.form == "coefficient":
        return _coefficient(results, finding, finding.change.variable)
    if finding.change:
        return _difference(results, finding, finding.change)
    return _whole(results, finding)


def correction(results: Results, finding: Finding) -> str:
    """What the correction for many tests makes of a statement that it withholds."""
    if finding.status != "multiplicity" or not finding.p_adjusted >= 0:
        return ""
    p, start = f"p = {p_value(finding.p_adjusted)}", "Corrected for the number of tests,"
    if not finding.corrected_low < 0 < finding.corrected_high or finding.given:
        return f"{start} the term has {p}, so it is not claimed."
    corrected = replace(finding, low=finding.corrected_low, high=finding.corrected_high)
    is_signed = finding.across or (finding.change and finding.change.form == "coefficient")
    said = signed(results, *corrected.figures) if is_signed else difference(results, corrected)
    return (
        f"{start} the {said[said.index('(') + 1 : -1].replace('CI', 'CI is')} ({p}), so it is not "
        "claimed."
    )


def sentence(results: Results, finding: Finding) -> Sentence:
    """A statement that is not claimed says why."""
    stated, why = statement(results, finding), WITHHELD.get(finding.status, ("", ""))[1]
    why = correction(results, finding) or why
    if not why or (finding.kind == "interaction" and finding.status == "unclear"):
        return stated
    if finding.row and finding.status == "row":
        why = with_places(
            results, f"That rests on a single row, data row {finding.row}.", [finding.row or 0]
        )
    return Sentence(stated.before, stated.variable, f"{stated.after} {why}")
