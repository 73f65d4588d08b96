"""Intervals for coefficients that allow for the lasso's choice of terms."""

import math
from collections.abc import Sequence

from inferreg.formatting import count, figure, level_text, listing, p_value, percent
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Bullets,
    Charts,
    Paragraph,
    Section,
    Table,
    leading,
    long_table,
    table,
)
from inferreg.report.charts.canvas import Range, range_chart
from inferreg.results.records import AfterSelection, Results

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
            text += f" The expected number of false selections among them is at most {figure(bound, 2)}."
    return Paragraph(text, "Stability")


def selection(results: Results) -> Section:
    record = results.selection
    if not record:
        return Section(
            words.why_missing(results, "after selection") or "No penalised model was fitted."
        )
    terms, level = record.terms, level_text(results.level)
    clarity = [abs(t.estimate) / (t.std_error or math.nan) for t in terms]
    halves = any(math.isfinite(t.frequency) for t in terms)

    def make(at: Sequence[int]) -> Table:
        rows = [
            [
                t.term,
                *words.ends(t.estimate, t.std_error, t.std_error),
                *words.ends(t.conf_low, t.conf_high, t.std_error),
                p_value(t.p_holm),
                p_value(t.p_bh),
                *[percent(t.frequency)] * halves,
            ]
            for t in (terms[i] for i in at)
        ]
        return table(
            "Debiased estimates.",
            [
                "Term",
                "Estimate",
                "Std. error",
                f"{level} interval|low",
                f"{level} interval|high",
                "Adjusted p|Holm",
                "Adjusted p|BH",
                *["Selected"] * halves,
            ],
            rows,
            footnote="Holm's p limits the chance of any false finding; Benjamini and Hochberg's (BH), their expected share."
            + " Selected is the share of half-samples that keep the term." * halves,
        )

    clear = [t.term for t in sorted(terms, key=lambda t: t.p_holm) if t.p_holm < 1 - results.level]
    allowing = f"Allowing for selection, and for testing {count(len(terms), 'term')},"
    conclusion = f"{allowing} none is clear of zero."
    if clear:
        conclusion = f"{allowing} {len(clear):,} {'is' if len(clear) == 1 else 'are'} clear of zero: {listing(clear, 5)}."
    about = [
        Paragraph(words.capital(record.target), "Target"),
        Paragraph(words.capital(record.assumptions), "Assumptions"),
        *([_stability(record)] if halves else []),
    ]
    why = (
        "Refitting least squares on the terms that a lasso kept gives intervals that are too "
        "hopeful, since the same rows chose the terms. The debiased lasso corrects the estimates instead."
    )
    blocks: list[Block] = [
        Paragraph(why),
        Bullets(about),
        *long_table(make, clarity, "clearest first"),
    ]
    if not (record.exact and results.linear):  # else it would repeat the chart of estimates
        scale = dict(zip(results.encoding.names, results.data.deviations.tolist(), strict=True))
        ranges = [
            Range(
                t.term,
                *(v * scale[t.term] for v in (t.estimate, t.conf_low, t.conf_high)),
                record.model,
            )
            for t in (terms[i] for i in leading(clarity))
        ]
        how = "A hollow point's interval takes in zero. These were picked for standing out, so judge them by the adjusted p."
        axis = "Change in the response per standard deviation"
        blocks.append(
            Charts(
                [
                    range_chart(
                        "debiased",
                        f"The clearest debiased estimates, with {level} intervals",
                        how,
                        ranges,
                        axis,
                        0,
                    )
                ]
            )
        )
    return Section(conclusion, blocks)
