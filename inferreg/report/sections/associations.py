"""What each predictor goes with: the statements made and withheld, the plots and the contrasts."""

import math
from collections.abc import Sequence

from inferreg.formatting import MISSING, count, listing
from inferreg.report import sentences, words
from inferreg.report.blocks import Block, Charts, Fold, Heading, Paragraph
from inferreg.report.charts.effects import effect_charts
from inferreg.report.description import described, estimate_cells
from inferreg.report.tables import Row, Table, p_value, slug, table
from inferreg.results.records import Results
from inferreg.results.statements import Answer, Finding


def _verdict(finding: Finding) -> str:
    verdict = sentences.WITHHELD.get(finding.status, ("Claimed",))[0]
    return f"{verdict} (data row {finding.row})" if finding.status == "row" else verdict


def _statements(results: Results, findings: Sequence[Finding], name: str, caption: str) -> Table:
    rows = []
    for point in words.points(findings):
        for at, f in enumerate(point):
            tests = {"p|alone": p_value(f.p_value), "p|Holm": p_value(f.p_adjusted)}
            said = f"{sentences.statement(results, f)} {sentences.correction(results, f)}".strip()
            cells = {"Statement": said, "Verdict": _verdict(f)}
            cells |= dict.fromkeys(tests, "") if at or f.given else tests
            rows.append(Row(cells, anchor="" if at else words.anchor(f)))
    notes = [described(results).interval_kind(), *words.widening(findings)]
    if any(finding.p_adjusted >= 0 for finding in findings):
        family = "the terms of interest" if results.focus else "every term"
        holm = f"Holm's allows for {family}, and decides the verdict."
        if by_lead := [words.subject(results, f) for f in findings if f.by_comparison]:
            holm += (
                f" For {listing(dict.fromkeys(by_lead), 4)}, too few rows or clusters decide some "
                "part for that test, so p is that of the clearest comparison, allowing for its "
                "choice."
            )
        notes.insert(0, f"The p-values test a term as a whole. {holm}")
        if results.linear and words.has_other_errors(results):
            notes.append(
                f"The p-value alone keeps the fit's own errors ({results.linear.covariance}), so "
                "it can disagree with the CI."
            )
    styles = {"p|alone": "number", "p|Holm": "number"}  # though they may all be blank
    return table(name, caption, rows, " ".join(notes), styles=styles)


def _choice_of_errors(results: Results) -> list[Block]:
    """The evidence for each verdict that depends on it."""
    leads = [f for f in words.leads(results) if f.status == "covariance" and not f.given]
    if not (results.linear and (leads := [f for f in leads if f.p_adjusted_own >= 0])):
        return []
    rows = [
        {
            "Association with": words.subject(results, f),
            "The fit's errors|p": p_value(f.p_value),
            "The fit's errors|Holm": p_value(f.p_adjusted_own),
            "Other errors|p": p_value(f.p_other),
            "Deciding Holm": p_value(f.p_adjusted),
        }
        for f in leads
    ]
    footnote = (
        f"The fit's errors are {results.linear.covariance}. The other errors are those that "
        "disagree most: classical, robust, or robust with the term's effective degrees of "
        f"freedom. A claim needs all four p-values to be under {1 - results.level:g}."
    )
    if any(math.isnan(finding.p_other) for finding in leads):
        footnote += " A dash means that the test does not exist, as when a level has one row."
    caption = "Where the choice of standard errors decides."
    return [table("choice-of-errors", caption, rows, footnote)]


def _findings(results: Results) -> list[Block]:
    """The statements that matter most are in view, and the rest are folded away."""
    leads = words.leads(results)
    wanted = {f.point for f in leads if f.focus or (f.status != "unclear" and not results.focus)}
    wanted = wanted or {f.point for f in leads}
    first = [f for f in results.findings if f.point in wanted]
    caption = "Statements, and whether each is claimed."
    blocks = [_statements(results, first, "statements", caption), *_choice_of_errors(results)]
    if rest := [f for f in results.findings if f.point not in wanted]:
        label = "Statements on the controls" if results.focus else "Statements that are not clear"
        listed = _statements(results, rest, "other-statements", f"{label}.")
        blocks.append(Fold(f"{label} ({len(rest):,})", [listed]))
    return blocks


def _answer(results: Results, answer: Answer) -> Table:
    name, response = words.name(results, answer.variable), words.response(results)
    partner = [words.name(results, answer.by)] if answer.by else []
    caption, first = {
        "means": (f"Adjusted means of {response} by {name}", "Level"),
        "contrasts": (f"Differences in {response} between levels of {name}", "Levels"),
        "slopes": (f"The average slope of {response} for one unit of {name}", "Predictor"),
    }[answer.kind]
    rows, notes = [], []
    for r in answer.rows:
        # A row is named 'level | partner's value', or without a partner just 'level'.
        label, *values = r.term.rsplit(" | ", 1) if answer.by else [r.term]
        if answer.kind == "slopes":
            label = name
        elif answer.kind == "contrasts" and label.count(" - ") == 1:
            label = label.replace(" - ", " vs ")
        cells = {first: label} | {f"|{k}": v for k, v in zip(partner, values, strict=True)}
        cells |= estimate_cells(results, r)
        rows.append(cells if answer.kind == "means" else cells | {"p": p_value(r.p_value)})
    if any(MISSING in cells.values() for cells in rows):
        notes.append("A dash is for what the data cannot estimate.")
    if answer.kind == "contrasts" and answer.levels > 2:
        notes.append("The intervals and p-values allow for all the pairs, by Tukey's method.")
    caption = f"{', for each '.join([caption, *partner])}."
    return table(f"{answer.kind}-{slug(answer.variable)}", caption, rows, " ".join(notes))


def associations(results: Results) -> list[Block]:
    if not results.findings:
        return []
    blocks: list[Block] = [Heading("What each predictor goes with"), *_findings(results)]
    if results.curves:
        others = "with the others at their typical values"
        if any(curve.points_x is not None for curve in results.curves):
            others = "on every row, and averages the predictions"
        about = f"Each chart varies a predictor {others}. They show associations, not causes."
        blocks += [Paragraph(about), Charts(effect_charts(results))]
    tables: list[Block] = [_answer(results, answer) for answer in results.answers]
    label = f"Adjusted means, contrasts and slopes ({count(len(tables), 'table')})"
    return blocks + (tables if results.focus else [Fold(label, tables)])
