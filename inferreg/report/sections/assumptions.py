"""Whether the least-squares conclusions can be trusted: sensitivity, and the residual checks."""

import math
from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import count, figure, level_text, listing, p_value, row_list, to_precision
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Bullets,
    Charts,
    Paragraph,
    Section,
    Table,
    long_table,
    table,
)
from inferreg.report.charts.linear import residual_charts
from inferreg.results.records import Diagnostic, Results, SensitivityRow

_VERDICTS = {"ok": "Passes", "minor": "Minor", "handled": "Allowed for", "problem": "Problem"}


def _absent(results: Results) -> Section:
    why = "the fit is exact" if results.linear else "there is no least-squares fit"
    return Section(f"There are no residuals to examine here, because {why}.")


def _differs_in_small_sample(term: SensitivityRow) -> bool:
    """In its verdict, or by a twentieth of its width."""
    low, high = term.small_sample_low, term.small_sample_high
    is_wider = high - low > 1.05 * (term.robust_high - term.robust_low)
    return is_wider or (low * high > 0) != (term.robust_low * term.robust_high > 0)


def sensitivity(results: Results) -> Section:
    linear = results.linear
    if not linear or not linear.sensitivity:
        return _absent(results)
    terms, trimmed = linear.sensitivity, row_list(row - 1 for row in linear.trimmed_rows)
    errors = [(t.classical_high - t.classical_low) / 4 for t in terms]
    views = ("Classical", "Robust", f"Without {count(len(linear.trimmed_rows), 'row')}")

    footnote = ""
    if any(t.changes for t in terms):
        footnote += "▸ marks a term that is clear of zero in some views only. "
    footnote += f"Robust: {linear.robust}. "
    # Where every term has plenty of degrees of freedom, this view would repeat the robust one.
    small = bool(linear.small_sample) and any(map(_differs_in_small_sample, terms))
    head = ["Term", "Estimate", *(f"{view}|{end}" for view in views for end in ("low", "high"))]
    if small:
        head[6:6] = [f"Small sample|{part}" for part in ("low", "high", "df")]
        footnote += f"Small sample: {linear.small_sample}; df are those that the term really has. "
    if linear.trimmed_rows:
        footnote += f"The last view leaves out the most influential data, {trimmed}. "
    if any(math.isnan(t.robust_low + t.trimmed_low) for t in terms):
        footnote += "A dash means that the interval does not exist."

    def make(at: Sequence[int]) -> Table:
        rows = []
        for t, error in ((terms[i], errors[i]) for i in at):
            values = [t.estimate, t.classical_low, t.classical_high]
            values += [t.robust_low, t.robust_high]
            values += [t.small_sample_low, t.small_sample_high] if small else []
            cells = [to_precision(v, error) for v in (*values, t.trimmed_low, t.trimmed_high)]
            cells[-2:-2] = [figure(t.small_sample_df, 2)] if small else []
            rows.append([t.term, *cells])
        return table(
            f"{level_text(results.level)} t intervals, {'four' if small else 'three'} ways.",
            head,
            rows,
            marked=[k for k, i in enumerate(at) if terms[i].changes],
            footnote=footnote,
        )

    focus = words.in_focus(results, (t.term for t in terms))
    judged = list(compress(terms, focus)) or terms
    changed, which = [t.term for t in judged if t.changes], " of interest" if any(focus) else ""
    which = " besides those of the controls" if results.folded_terms else which
    conclusion = (
        f"No conclusion{which} changes with robust errors, or without the most influential rows."
    )
    if changed:
        conclusion = (
            f"For {len(changed):,} of {count(len(judged), 'coefficient')}{which}, the conclusion "
            "changes with robust errors or without the most influential rows: "
            f"{listing(changed, 4)}."
        )
    priority = [
        1e9 * t.changes + min(abs(t.estimate) / (e or 1), 1e8)
        for t, e in zip(terms, errors, strict=True)
    ]
    return Section(conclusion, long_table(make, priority, "those that change first", focus))


def checks(results: Results) -> Section:
    linear = results.linear or results.mixed
    if not linear or not linear.residuals:
        return _absent(results)
    found, rows = linear.diagnostics, linear.residuals
    problems = [item.check.lower() for item in found if item.verdict == "problem"]
    conclusion = f"None of the {len(found)} checks finds a problem that is both clear and large."
    if problems:
        verb = "fails" if len(problems) == 1 else "fail"
        conclusion = f"{len(problems)} of the {len(found)} checks {verb}: {listing(problems)}."
    blocks: list[Block] = [
        table(
            "Checks of the model's assumptions.",
            ["Assumption", "Verdict", "Test", "Statistic", "p"],
            [
                (
                    d.check,
                    "Not tested"
                    if math.isnan(d.statistic)
                    else _VERDICTS.get(d.verdict, d.verdict),
                    words.capital(d.test),
                    figure(d.statistic, 3),
                    p_value(d.p_value),
                )
                for d in found
            ],
            styles=("text", "text", "text"),
            marked=[i for i, item in enumerate(found) if item.verdict == "problem"],
            footnote="A verdict weighs the size of a departure as well as its p-value.",
        )
    ]
    advice = []
    for item in (item for item in found if item.verdict != "ok"):
        remedy = "" if item.remedy == Diagnostic.remedy else f" {item.remedy}"  # the default: none
        advice.append(Paragraph(f"{item.finding} {item.consequence}{remedy}", item.check))
    blocks += [Bullets(advice)] if advice else []
    if rows.sampled < results.data.rows_used:
        shown = f"The charts show a random {rows.sampled:,} rows, and the most influential ones."
        blocks.append(Paragraph(shown))
    charts = residual_charts(results, rows, found)
    if results.mixed:
        blocks.append(
            Paragraph("The residuals are those within groups: less each group's effects.")
        )
        charts = [chart for chart in charts if chart.name != "leverage"]
    return Section(conclusion, [*blocks, Charts(charts)])
