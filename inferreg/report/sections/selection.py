"""Intervals for coefficients that allow for the lasso's choice of terms."""

import math
from itertools import compress

from inferreg.formatting import level_text, listing
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Heading, Paragraph, Section
from inferreg.report.messages import message
from inferreg.report.numbers import figure, p_value, percent, rounded_alike
from inferreg.report.sections.coefficients import clarity, coefficient_chart, in_units
from inferreg.report.term_tables import TermTable, leading
from inferreg.results.records import AfterSelection, Debiased, Results

_ASSUMED = ("nonlinearity", "unequal_variance", "serial_correlation")
_STABLE = 0.6  # of half-samples


def _stability(results: Results, record: AfterSelection) -> Paragraph:
    stable = sorted((t for t in record.terms if t.frequency >= _STABLE), key=lambda t: -t.frequency)
    text = f"No term is selected in {percent(_STABLE)} or more of random halves of the rows."
    if stable:
        text = (
            f"In {percent(_STABLE)} or more of random halves of the rows, a strict lasso selects "
            f"{words.terms(results, (t.term for t in stable))}."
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
        words.fault(item)
        for item in (results.linear.diagnostics if results.linear else ())
        if item.code in _ASSUMED
        and not (record.robust and item.code == "unequal_variance")
        and (item.verdict == "problem" or (item.verdict == "handled" and item.code not in handled))
    ]
    text = f"The checks found {listing(failed)}, which these intervals do not allow for."
    said = [message(results, note) for note in record.notes]
    return " ".join([text, *said] if failed else said)


def _head(results: Results) -> list[str]:
    return ["Estimate", "Std. error", *words.interval_columns(results)]


def _cells(t: Debiased) -> list[str]:
    return [*rounded_alike(t.std_error, t.estimate, t.std_error, t.conf_low, t.conf_high)]


def _double_selection(results: Results, record: AfterSelection) -> list[Block]:
    why = (
        "A lasso can drop the columns that confound a term, and credit the term with their effect. "
        "Double selection guards against that, at the price of a wider interval. The findings rest "
        f"on it. It assumes {record.assumptions}"
    )
    cautions = [Paragraph(message(results, note), style="caution") for note in record.notes]
    caption = f"The terms of interest by double selection, {in_units(results)}."
    cells = {t.term: _cells(t) for t in record.terms}
    listed = TermTable("double-selection", caption, _head(results), cells)
    return [Paragraph(why), *cautions, *listed.blocks(results)]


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

    listed = TermTable(
        "debiased",
        f"Debiased estimates, {in_units(results)}.",
        head,
        {t.term: row(t) for t in terms},
        footnote,
        priority={t.term: z for t, z in zip(terms, order, strict=True)},
        order="The clearest come first.",
    )
    conclusion = words.clear_terms(results)
    if record.exact:
        conclusion = f"With this many rows, debiasing the lasso gives least squares. {conclusion}"
    elif results.linear:
        conclusion = f"The verdicts are those of least squares, which assumes less. {conclusion}"
    focus = words.in_focus(results, (t.term for t in terms))
    about = [
        Paragraph(words.capital(record.target), "Target"),
        Paragraph(words.capital(record.assumptions), "Assumptions"),
        *([_stability(results, record)] if halves else []),
    ]
    why = (
        "Refitting least squares on the terms that a lasso kept gives intervals that are too "
        "optimistic, since the same rows chose the terms. The debiased lasso corrects the "
        "estimates instead."
    )
    blocks: list[Block] = [
        Paragraph(why),
        Bullets(about),
        *listed.blocks(results),
    ]
    if doubts := _doubts(results, record):
        blocks.insert(2, Paragraph(doubts, style="caution"))
    # Else it would repeat the chart of estimates, or show the focus by the lesser method.
    if not ((record.exact and results.linear) or results.double_selection):
        chosen = list(compress(terms, focus))[:20] or [terms[i] for i in leading(order)]
        how = "Each point is a coefficient."
        title = f"The debiased estimates of interest, with {level} intervals"
        if not any(focus):
            how += " These were picked for standing out, so judge them by the findings."
            title = f"The clearest debiased estimates, with {level} intervals"
        blocks.append(
            Charts([coefficient_chart(results, "debiased", title, how, chosen, record.model)])
        )
    return Section(conclusion, blocks)
