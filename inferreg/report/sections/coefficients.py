"""What the tables and charts of coefficients share, whichever model they are of."""

from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import (
    figure,
    level_text,
    p_value,
)
from inferreg.report import words
from inferreg.report.blocks import (
    Table,
    table,
)
from inferreg.report.charts.canvas import Range
from inferreg.results.records import Debiased, Results
from inferreg.results.statements import Estimate

PER_DEVIATION = "Change in the response per standard deviation"


def comparable(results: Results, terms: Sequence[Estimate | Debiased], model: str) -> list[Range]:
    """Estimates and intervals for a change of one standard deviation, largest first."""
    scale = results.deviations
    ranges = [
        Range(t.term, t.estimate * k, t.conf_low * k, t.conf_high * k, model)
        for t, k in ((term, scale[term.term]) for term in terms)
    ]
    return sorted(ranges, key=lambda item: -abs(item.centre))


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


def coding_footnote(results: Results) -> str:
    footnote = ""
    codings = {
        results.encoding.factors[i].node.text
        for product in (product for term in results.encoding.terms for product in term.products)
        for i in compress(product.factors, product.reduced)
        if len(results.encoding.factors[i].levels) > 1
    }
    if "sum" in codings:
        footnote += "A term g[S.b] compares level b of g with the mean of its levels. "
    if "" in codings:
        footnote += "A term g[T.b] compares level b of g with the reference level."
    return footnote


def requested_table(results: Results, requested: Sequence[Estimate]) -> Table:
    rows = [
        [
            t.term,
            *words.ends(t.estimate, t.std_error, t.std_error),
            *words.ends(t.conf_low, t.conf_high, t.std_error),
            figure(t.statistic, 3),
            p_value(t.p_value),
        ]
        for t in requested
    ]
    interval = f"{level_text(results.level)} t interval"
    return table(
        "Hypotheses and derived quantities.",
        [
            "Quantity",
            "Estimate",
            "Std. error",
            f"{interval}|low",
            f"{interval}|high",
            "Statistic",
            "p",
        ],
        rows,
        footnote="A hypothesis is shown as its left side less its right. A joint one has an F "
        "statistic only.",
    )
