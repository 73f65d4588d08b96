"""A finding in words: as a sentence, as a line beneath another, and as a label."""

import math
from collections.abc import Sequence
from dataclasses import replace

from inferreg.formatting import count, figure, level_text, listing, to_precision
from inferreg.registry import MEAN
from inferreg.report import words
from inferreg.report.changes import Sentence, condition, setting, versus
from inferreg.report.description import described
from inferreg.report.messages import with_places
from inferreg.report.tables import minus
from inferreg.results.records import Results
from inferreg.results.statements import Change, Finding

# Why a statement is not a finding: as a verdict in a table, and to end its sentence.
WITHHELD = {
    "unclear": ("Not significant", "That is not statistically significant."),
    "normal": ("Not significant by Student's t", "By Student's t, that is not significant."),
    "multiplicity": (
        "Not significant after Holm's correction",
        "That is not significant after correction for multiple testing.",
    ),
    "part": ("The overall test is not significant", "The overall test is not significant."),
    "row": ("Rests on a single row", "That rests on a single row."),
    "covariance": (
        "Depends on the standard errors",
        "Its significance depends on the choice of standard errors.",
    ),
    "untestable": ("Cannot be tested", "No valid interval or test exists."),
    "codes": ("The numbers may be codes", "That means nothing if the numbers are codes."),
    "averaged": ("An average over an interaction", "That is an average of effects that differ."),
    "control": ("A covariate: not tested", "It is a covariate, and was not tested."),
    "two_way": (
        "An alternative",
        "Two-way effects take the already treated as controls, and mislead if effects change.",
    ),
    "redundant": ("Follows from other terms", ""),
}
_TWO_WAY = "By two-way fixed effects"
_SLOPES = ("linear", "log")  # forms of a change
_ALL_LISTED = 5  # levels, up to which every pair has a statement
_MOST_ADJUSTED = 3  # covariates that a sentence names


def _figures(values: Sequence[float], parts: int = 4) -> list[str]:
    """To two digits of so many `parts` of the interval.

    The nearer end must not round to zero, nor the estimate to an end.
    """
    estimate, low, high = values
    width, near = high - low, min(abs(low), abs(high))
    gaps = width / parts, 10 * max(near, width / 1000), 10 * min(estimate - low, high - estimate)
    precision = min((gap for gap in gaps if gap > 0), default=abs(estimate) / 10)
    return [minus(to_precision(value, precision)) for value in values]


def relative(results: Results, value: float) -> float:
    """A difference as a reader takes it: for a logged response, in percent."""
    if logged := results.data.logged:
        return 100 * (words.unlogged(value, logged.base) - 1)
    return 100 * value if results.data.is_binary else value


def _unit(results: Results) -> str:
    return " percentage points" * results.data.is_binary


def _is_manifold(results: Results, value: float) -> bool:
    """Whether it is better said as a factor than as a percentage."""
    return bool(results.data.logged) and relative(results, value) >= 200


def is_said_as_factor(results: Results, finding: Finding) -> bool:
    """As well as a large rise, '99.9% lower' and an end of '4,000% higher' are hard to take in."""
    if not results.data.logged:
        return False
    estimate, low, high = (relative(results, value) for value in finding.figures)
    return _is_manifold(results, finding.estimate) or estimate < -95 or low < -99 or high >= 1000


def as_read(results: Results, finding: Finding) -> tuple[str, list[str]]:
    """What its figures are, and the estimate and the interval's ends."""
    logged, change = results.data.logged, finding.change
    if not change or change.form == "coefficient":
        return "difference", _figures(finding.figures)
    if not logged:
        return "difference", _figures([relative(results, value) for value in finding.figures])
    if is_said_as_factor(results, finding):
        return "ratio", [figure(words.unlogged(v, logged.base), 3) for v in finding.figures]
    shares = [relative(results, value) for value in finding.figures]
    return "difference", [f"{text}%" for text in _figures(shares, 1)]


def _interval(results: Results, finding: Finding) -> str:
    low, high = as_read(results, finding)[1][1:]
    return f"{level_text(results.level)} CI {low} to {high}" if math.isfinite(finding.low) else ""


def _uncertainty(results: Results, finding: Finding, joint: str = ": ", first: str = "") -> str:
    """To follow an estimate; empty if it has neither an interval nor a test."""
    said = [part for part in (_interval(results, finding), words.p(finding.p_comparison)) if part]
    return joint + ", ".join([first, *said] if first else said) if said else ""


def signed(results: Results, estimate: float, low: float, high: float) -> str:
    """On the scale of the formula's left side."""
    size, *ends = _figures([estimate, low, high])
    interval = f"{level_text(results.level)} CI {' to '.join(ends)}"
    return f"{size} ({interval if math.isfinite(low) else 'no confidence interval'})"


def _digits(finding: Finding) -> int:
    """For a step: so many that rounding it moves the estimate by little of its interval."""
    sharpness = abs(finding.estimate) / (finding.high - finding.low or math.inf)
    return min(2 + math.ceil(math.log10(sharpness)), 12) if sharpness > 10 else 3


def _compared(results: Results, finding: Finding, change: Change, subject: str) -> Sentence:
    """'… was 0.75 lower for A than for B: difference −0.75, 95% CI −1.06 to −0.44, p < 0.001'.

    In a list of findings the predictor comes first, since that is what differs between them.
    """
    kind, (size, *_) = as_read(results, finding)
    is_lower = size.startswith("\N{MINUS SIGN}")
    amount, than = size[is_lower:] + _unit(results), "than"
    said = f"{subject} was {amount} {'lower' if is_lower else 'higher'}"
    if kind == "ratio":
        said, than = f"{subject} was {size} times as high", "as"
    where, other = condition(results, change, _digits(finding), finding.counts)
    signed_size = f"{kind if other else 'slope'} {size}" if is_lower else ""
    end = f" {than} {other}" if other else ""
    end += _uncertainty(results, finding, first=signed_size)
    if _is_listed(finding):
        start = words.capital(where.before.replace("per ", "for each "))
        return Sentence(start, where.variable, f"{where.after}, {said}{end}")
    return Sentence(f"{said} {where.before}", where.variable, where.after + end)


def _is_listed(finding: Finding) -> bool:
    return not (finding.focus or finding.given or finding.turn or finding.across)


def brief(results: Results, finding: Finding, named: bool = True) -> str:
    """What it compares, as a label in a chart or a table."""
    if not finding.change:
        return words.subject(results, finding)
    changes = [(finding.change, named), *([(finding.across, True)] if finding.across else [])]
    text = " × ".join(versus(results, change, _digits(finding), name) for change, name in changes)
    if finding.status == "two_way":
        return _TWO_WAY
    named |= bool(finding.held)
    return f"{text}, {setting(results, finding.given, named)}" if finding.given else text


def _rate(results: Results, finding: Finding, change: Change) -> str:
    """The slope for a round step, where the comparison is over another."""
    if change.form != "linear":
        return ""
    unit = 1 if 0.3 <= change.step < 100 else 10 ** math.floor(math.log10(change.step) + 1e-9)
    slope = finding.estimate * unit / change.step
    if math.isclose(unit, change.step, rel_tol=1e-3) or _is_manifold(results, slope):
        return ""
    rate = minus(figure(relative(results, slope), 2)) + ("%" if results.data.logged else "")
    return (
        f" That is {rate}{_unit(results)} {versus(results, replace(change, step=unit), 3, False)}."
    )


def _overall(finding: Finding) -> str:
    """Of a term that has more to it than the one comparison."""
    if (
        finding.df < 2
        or finding.is_conditional
        or finding.by_comparison
        or not finding.p_value >= 0
    ):
        return ""
    pairs, said = finding.clear_pairs, f" The overall test gives {words.p(finding.p_value)}"
    if not (finding.status == "found" and finding.pairs):
        if finding.df >= _ALL_LISTED and finding.change and finding.change.form == "category":
            return f"{said}; this pair stands out most."
        return f"{said}." if finding.focus else ""
    some = "all" if pairs == finding.pairs else f"{pairs} of the"
    return f"{said}, and {some} {finding.pairs} pairs differ{'s' * (pairs == 1)} significantly."


def _opening(results: Results, finding: Finding) -> str:
    where = finding.given and words.capital(setting(results, finding.given))
    if where and not (finding.held and finding.focus):
        return f"{where}, "
    groups = described(results).allowed_for
    said = {*finding.variables, *finding.averaged_over, *groups}
    said |= {at.variable for at in finding.given}
    said |= set(finding.columns) - set(results.controls)
    known = results.naming.coefficients
    fitted = {column for name in words.estimated(results) for column in known[name].columns}
    others = [name for name in results.encoding.predictors if name in fitted and name not in said]
    names = [words.name(results, name) for name in others]
    if others[_MOST_ADJUSTED:] or (others[1:] and any(map(words.is_long, names))):
        names = [count(len(others), "covariate")]
    if results.double_selection and others:
        names = [f"covariates selected from {len(others):,}"]
    if groups:
        names.append(f"fixed effects of {listing(words.group_name(results, g) for g in groups)}")
    if where:
        return f"{where}, adjusted for {listing(names)}, " if names else f"{where}, "
    return f"Adjusted for {listing(names)}, " if names and finding.focus else "On average, "


def _difference(results: Results, finding: Finding, change: Change, again: bool) -> Sentence:
    subject = "the rate of " * results.data.is_binary + words.outcome(results, again)
    subject = subject if _is_listed(finding) else _opening(results, finding) + subject
    if finding.turn:
        extreme = "highest" if finding.turn == "peak" else "lowest"
        subject += f" was {extreme} near {words.name(results, change.variable)} = {change.end}. It"
    said = _compared(results, finding, change, subject)
    has_no_n = finding.point or finding.counts or results.groups or results.data.clusters
    has_no_n = has_no_n or words.has_note(results, "event_study")  # which may leave rows out
    rows = f" (n = {results.data.rows_used:,})" if finding.focus and not has_no_n else ""
    after = f"{said.after}{rows}.{_rate(results, finding, change)}{_overall(finding)}"
    if finding.averaged_over and finding.status != "averaged":
        after += f" This is an average over {words.names(results, finding.averaged_over)}."
    if finding.moves:
        moving = words.names(results, finding.moves, 4)
        after += f" This includes the part of {moving}, which must change with it."
    return replace(said, after=after)


def _change_of_effect(results: Results, finding: Finding, change: Change, across: Change) -> str:
    kind, (size, *_) = as_read(results, finding)
    first, second = (versus(results, each, _digits(finding), False) for each in (change, across))
    are_levels = all(each.form in ("category", "test") for each in (change, across))
    are_binary = all(words.is_binary(results, name) for name in finding.variables)
    if are_levels and are_binary and finding.df <= 1:
        what = "ratio of ratios" if kind == "ratio" else "difference in differences"
        size += _unit(results) + _uncertainty(results, finding)
        return f"The {what} ({first}, by {second}) was {size}."
    effect = f"The slope {first}" if change.form in _SLOPES else f"The difference ({first})"
    return f"{_compared(results, finding, across, effect)}."


def _interaction(results: Results, finding: Finding, again: bool) -> Sentence:
    first, *others = (words.name(results, name) for name in finding.variables)
    verb = "differed" if finding.status == "found" else "may differ"
    if finding.status in ("unclear", "part"):
        verb = "did not differ significantly"
    after = f" {verb} by {listing(others)}{' together' if others[1:] else ''}"
    if finding.p_value >= 0 and not (finding.change and finding.df == 1):
        after += f" (interaction {words.p(finding.p_value)})"
    after += "."
    if finding.change and finding.across:
        after += f" {_change_of_effect(results, finding, finding.change, finding.across)}"
    return Sentence(f"The association of {words.outcome(results, again)} with ", first, after)


def _none_alone(results: Results) -> str:
    """Not said where a predictor is withheld for a doubt other than chance."""
    statuses = {f.status for f in words.leads(results) if f.kind not in words.OVERALL}
    if statuses <= {"unclear", "redundant"}:
        return ", though none was significant alone"
    if statuses <= {"unclear", "redundant", "multiplicity"}:
        return ", though none was significant alone after Holm's correction"
    return ""


def _whole(results: Results, finding: Finding, again: bool) -> Sentence:
    """Of a test that no single comparison sums up."""
    outcome, names = words.outcome(results, again), words.names(results, finding.variables)
    is_found, p = finding.status == "found", words.p(finding.p_value)
    p = f" ({p})" if p else ""
    if finding.status == "redundant":
        before = "The interaction of " if finding.variables[1:] else ""
        return Sentence(before, names, f" {described(results).redundant(finding.variables)}")
    if finding.kind == "together":
        verb, explained = "accounted" if is_found else "may account", described(results).explained
        part = f"about {words.share(explained)}" if is_found and explained > 0 else "some"
        alone = _none_alone(results) if is_found else ""
        everything = f"the {count(len(finding.variables), 'predictor')}"
        after = f" {verb} for {part} of the variance of {outcome}{p}{alone}."
        return Sentence("Together, ", everything, after)
    varies = f"On average, {outcome} {'varied' if is_found else 'may vary'} with "
    if finding.kind == "entangled":
        after = f" together{p}. They are collinear, so cannot be told apart."
        return Sentence(varies, names, after)
    if finding.kind == "nested":
        inner, outer = (words.name(results, name) for name in finding.variables)
        return Sentence(varies, inner, f" within {outer}{p}.")
    if finding.kind == "combination":
        return Sentence(f"{varies}the combination of ", names, f"{p}.")
    shown = any(f.point == finding.point and f.given for f in results.findings)
    alone = ", though no one comparison was significant" if is_found and not shown else ""
    return Sentence(varies, names, f"{p}{alone}.")


def _prediction(results: Results, finding: Finding) -> Sentence:
    assert results.comparison
    model, baseline = results.comparison.quoted, results.comparison.score(MEAN).rmse
    before = (
        f"Compared with {described(results).baseline}, {words.model_phrase(model)} reduced the "
        f"prediction error (RMSE) by {words.share(finding.estimate / baseline)}, or "
        f"{signed(results, *finding.figures)}. It depends most on "
    )
    certain = any(f.status == "found" and f.kind != "prediction" for f in results.findings)
    after = "." if certain or not results.findings[1:] else ". No predictor was significant alone."
    return Sentence(before, words.names(results, finding.variables), after)


def _statement(results: Results, finding: Finding, again: bool) -> Sentence:
    if finding.kind == "prediction":
        return _prediction(results, finding)
    if finding.kind == "interaction":
        return _interaction(results, finding, again)
    if finding.change and finding.change.form == "coefficient":
        scale = f" in {words.response(results)}" if results.data.logged else ""
        after = f" was {_figures(finding.figures)[0]}{scale}{_uncertainty(results, finding)}."
        return Sentence("The coefficient of ", results.naming.label(finding.change.variable), after)
    if finding.change:
        return _difference(results, finding, finding.change, again)
    return _whole(results, finding, again)


def _doubt(results: Results, finding: Finding) -> str:
    """Why it is not a finding."""
    if finding.status == "row" and finding.row:
        said = f"That rests on a single row, data row {finding.row}."
        return with_places(results, said, [finding.row])
    if finding.status == "multiplicity" and finding.p_adjusted >= 0:
        figures = words.p(finding.p_adjusted)
        if finding.corrected_low < 0 < finding.corrected_high and not finding.is_conditional:
            corrected = replace(finding, low=finding.corrected_low, high=finding.corrected_high)
            figures = f"{_interval(results, corrected)}, {figures}"
        return f"That is not significant after correction for multiple testing ({figures})."
    if finding.kind == "interaction" and finding.status in ("unclear", "part"):
        return ""
    return WITHHELD.get(finding.status, ("", ""))[1]


def sentence(results: Results, finding: Finding, again: bool = False) -> Sentence:
    """`again` is for one that follows another, and so need not repeat a long name."""
    said = _statement(results, finding, again)
    return replace(said, after=f"{said.after} {_doubt(results, finding)}".rstrip())


def detail(results: Results, finding: Finding, lead: Finding) -> str:
    """A line beneath the lead's sentence, which has named the outcome and the predictors."""
    if not (change := finding.change) or finding.across:
        return str(sentence(results, finding, again=True))
    kind, (size, *_) = as_read(results, finding)
    what = versus(results, change, _digits(finding), False, finding.counts)
    what = _TWO_WAY if finding.status == "two_way" else what
    size += _unit(results)
    said = f"{size} {what}" if change.form in _SLOPES else f"{what}: {kind} {size}"
    if kind == "ratio" and change.form in _SLOPES:
        said = f"ratio {said}"
    if finding.is_conditional:
        said = f"{words.capital(setting(results, finding.given, False))}, {said}"
    elif said.startswith(f"{words.name(results, change.variable)} "):
        said = words.to_start(said)
    is_plain = finding.status in (lead.status, "unclear") and finding.p_comparison >= 0
    doubt = "" if is_plain else _doubt(results, finding)
    return f"{said}{_uncertainty(results, finding, ', ')}. {doubt}".rstrip()
