"""Intervals for coefficients that allow for the lasso's choice of terms."""

import math
from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import figure, level_text, listing, p_value, percent, to_precision
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Bullets,
    Charts,
    Heading,
    Paragraph,
    Section,
    Table,
    leading,
    long_table,
    table,
)
from inferreg.report.charts.canvas import range_chart
from inferreg.report.sections.coefficients import PER_DEVIATION, clarity, comparable
from inferreg.results.records import AfterSelection, Debiased, Results

_ASSUMED = ("nonlinearity", "unequal_variance", "serial_correlation")
_STABLE = 0.6  # of half-samples


def _stability(record: AfterSelection) -> Paragraph:
    stable = sorted((t for t in record.terms if t.frequency >= _STABLE), key=lambda t: -t.frequency)
    text = f"No term is selected in {percent(_STABLE)} or more of random halves of the rows."
    if stable:
        text = (
            f"In {percent(_STABLE)} or more of random halves of the rows, a strict lasso selects "
            f"{listing(t.term for t in stable)}."
        )
        if (bound := stable[-1].false_selection_bound) < len(stable):
            text += (
                " The expected number of false selections among them is at most "
                f"{figure(bound, 2)}."
            )
    return Paragraph(text, "Stability")


def _doubts(results: Results, record: AfterSelection) -> str:
    """A fault that the fit's own errors handle still counts, unless these errors do so too."""
    handled = set(_ASSUMED) if record.exact else set()
    if record.robust and results.data.clusters:
        handled.add("serial_correlation")
    failed = [
        item.check.lower()
        for item in (results.linear.diagnostics if results.linear else ())
        if item.code in _ASSUMED
        and not (record.robust and item.code == "unequal_variance")
        and (item.verdict == "problem" or (item.verdict == "handled" and item.code not in handled))
    ]
    text = f"These intervals rest on assumptions that fail their checks here: {listing(failed)}."
    said = [note.message for note in record.notes]
    return " ".join([text, *said] if failed else said)


def _head(results: Results) -> list[str]:
    interval = f"{level_text(results.level)} interval"
    return ["Term", "Estimate", "Std. error", f"{interval}|low", f"{interval}|high"]


def _cells(t: Debiased) -> list[str]:
    values = (t.estimate, t.std_error, t.conf_low, t.conf_high)
    return [t.term, *(to_precision(value, t.std_error) for value in values)]


def _double_selection(results: Results, record: AfterSelection) -> list[Block]:
    why = (
        "A lasso can drop the columns that confound a term, and credit the term with their effect. "
        "Double selection guards against that, at the price of a wider interval. The findings rest "
        f"on it. It assumes {record.assumptions}"
    )
    cautions = [Paragraph(note.message, style="caution") for note in record.notes]
    caption = "The terms of interest, by double selection."
    return [Paragraph(why), *cautions, table(caption, _head(results), map(_cells, record.terms))]


def selection(results: Results) -> Section:
    skipped = results.skipped.get("selection", "No penalised model was fitted.")
    debiased = _debiased(results, results.selection) if results.selection else Section(skipped)
    if not results.double_selection:
        return debiased
    rest = debiased.blocks if results.selection else [Paragraph(skipped)]
    first = _double_selection(results, results.double_selection)
    return Section(words.clear_terms(results), [*first, Heading("Every term, debiased"), *rest])


def _debiased(results: Results, record: AfterSelection) -> Section:
    terms, level = record.terms, level_text(results.level)
    order = clarity(results, terms)
    halves = any(math.isfinite(t.frequency) for t in terms)
    head = _head(results)
    # Where the findings rest on other tests, a second correction here would only contradict them.
    decides = not (results.linear or record.exact or results.focus)
    footnote = "These intervals do not allow for the number of terms; the findings do."
    if decides:
        head += ["Adjusted p|Holm", "Adjusted p|BH"]
        footnote = (
            "Holm's p limits the chance of any false finding, and decides the verdicts. Benjamini "
            "and Hochberg's (BH) limits their expected share."
        )
    if halves:
        head.append("Selected")
        footnote += " Selected is the share of half-samples that keep the term."

    def row(t: Debiased) -> list[str]:
        cells = _cells(t)
        cells += [p_value(t.p_holm), p_value(t.p_bh)] if decides else []
        return [*cells, percent(t.frequency)] if halves else cells

    def make(at: Sequence[int]) -> Table:
        return table("Debiased estimates.", head, [row(terms[i]) for i in at], footnote=footnote)

    conclusion = words.clear_terms(results)
    if record.exact:
        conclusion = f"With this many rows, debiasing the lasso gives least squares. {conclusion}"
    elif results.linear:
        conclusion = f"The verdicts are those of least squares, which assumes less. {conclusion}"
    focus = words.in_focus(results, (t.term for t in terms))
    about = [
        Paragraph(words.capital(record.target), "Target"),
        Paragraph(words.capital(record.assumptions), "Assumptions"),
        *([_stability(record)] if halves else []),
    ]
    why = (
        "Refitting least squares on the terms that a lasso kept gives intervals that are too "
        "hopeful, since the same rows chose the terms. The debiased lasso corrects the estimates "
        "instead."
    )
    blocks: list[Block] = [
        Paragraph(why),
        Bullets(about),
        *long_table(make, order, "clearest first", focus),
    ]
    if doubts := _doubts(results, record):
        blocks.insert(2, Paragraph(doubts, style="caution"))
    # Else it would repeat the chart of estimates, or show the focus by the lesser method.
    if not ((record.exact and results.linear) or results.double_selection):
        chosen = list(compress(terms, focus))[:20] or [terms[i] for i in leading(order)]
        ranges = comparable(results, chosen, record.model)
        how = "A hollow point's interval takes in zero."
        title = f"The debiased estimates of interest, with {level} intervals"
        if not any(focus):
            how += " These were picked for standing out, so judge them by the findings."
            title = f"The clearest debiased estimates, with {level} intervals"
        blocks.append(Charts([range_chart("debiased", title, how, ranges, PER_DEVIATION, 0)]))
    return Section(conclusion, blocks)
