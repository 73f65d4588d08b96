"""What the tables and charts of coefficients share, whichever model they are of."""

from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import level_text
from inferreg.registry import MLE
from inferreg.report import words
from inferreg.report.blocks import Block, Fold
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.ranges import Range, range_chart
from inferreg.report.numbers import figure, p_value, rounded_alike
from inferreg.report.tables import Table, table
from inferreg.report.term_tables import leading
from inferreg.results.records import Debiased, Results
from inferreg.results.statements import Estimate


def in_units(results: Results) -> str:
    """The scale of a coefficient, to end a caption."""
    return f"on the scale of {words.response(results)}"


def scale_footnote(results: Results) -> str:
    said = "A number's coefficient is the difference for one unit of it."
    if logged := results.data.logged:
        rise = figure(100 * (words.unlogged(0.1, logged.base) - 1), 3)
        outcome = words.outcome(results)
        said += f" On this scale, a difference of 0.1 means that {outcome} is {rise}% higher."
    if any(len(term.factors) > 1 for term in results.encoding.terms):
        said += (
            " A term that is part of an interaction holds where its partners' own terms are zero, "
            "as they are at a reference level."
        )
    return said


def coefficient_chart(
    results: Results,
    name: str,
    title: str,
    how: str,
    terms: Sequence[Estimate | Debiased],
    model: str,
) -> Chart:
    """Largest first. Among several, a number's is for one standard deviation, so they compare."""
    deviations, ranges, is_scaled = results.deviations, [], False
    for t in terms:
        own, k = results.naming.coefficients[t.term], 1.0
        label = own.label
        if len(terms) > 1 and not own.is_of_levels:
            label, k, is_scaled = f"{label}, per SD", deviations[t.term], True
        ranges.append(Range(label, t.estimate * k, t.conf_low * k, t.conf_high * k, model))
    ranges.sort(key=lambda item: -abs(item.centre))
    if is_scaled:
        within = " within groups" if results.absorbed else ""
        how = f"{how} Per SD is for one standard deviation of the term{within}."
    axis = (
        f"Coefficient for {words.response(results)}, with its {level_text(results.level)} interval"
    )
    return range_chart(name, title, how, ranges, axis, 0)


def fragile(results: Results) -> set[str]:
    """The terms whose conclusion changes in the sensitivity table."""
    return (
        {row.term for row in results.linear.sensitivity if row.changes} if results.linear else set()
    )


def clarity(results: Results, terms: Sequence[Estimate | Debiased]) -> list[float]:
    """How many standard errors each is from zero; a fragile term counts as barely clear."""
    doubtful = fragile(results)
    distances = [abs(term.estimate) / (term.std_error or 1) for term in terms]
    return [min(z, 2) if t.term in doubtful else z for t, z in zip(terms, distances, strict=True)]


def interval_chart(results: Results, model: str) -> Chart:
    terms = results.models[model].terms[results.encoding.intercept :]
    of_interest = list(compress(terms, words.in_focus(results, (term.term for term in terms))))
    pool = of_interest or terms
    chosen, which = [pool[i] for i in leading(clarity(results, pool))], ""
    if len(chosen) < len(pool):
        which = f", for the {len(chosen)} clearest terms"
    elif results.focus:
        which = ", for the terms of interest"
    kind = "normal" if model == MLE else "t"
    title = f"Estimates and {level_text(results.level)} {kind} intervals{which}"
    return coefficient_chart(
        results, "intervals", title, "Each point is a coefficient.", chosen, model
    )


def whole_terms(results: Results, tests: Table) -> Block:
    """Folded away only where it would repeat the table of coefficients."""
    encoding = results.encoding
    has_factors = any(factor.levels for factor in encoding.factors)
    is_cited = words.has_note(results, "collinearity")
    if has_factors or is_cited or len(encoding.terms) < encoding.width:
        return tests
    return Fold("Each term tested as a whole", [tests])


def requested_table(results: Results, requested: Sequence[Estimate]) -> Table:
    rows = [
        [
            t.term,
            *rounded_alike(t.std_error, t.estimate, t.std_error, t.conf_low, t.conf_high),
            figure(t.statistic, 3),
            p_value(t.p_value),
        ]
        for t in requested
    ]
    interval = words.interval_columns(results, "t")
    return table(
        "hypotheses",
        "Hypotheses and derived quantities.",
        ["Quantity", "Estimate", "Std. error", *interval, "Statistic", "p"],
        rows,
        footnote="A hypothesis is shown as its left side less its right. A joint one has an F "
        "statistic only.",
    )
