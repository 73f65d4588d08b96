"""What each predictor goes with: the statements made and withheld, the plots and the contrasts."""

from collections.abc import Sequence

from inferreg.formatting import MISSING, count, level_text, p_value
from inferreg.report import sentences, words
from inferreg.report.blocks import Block, Charts, Fold, Heading, Paragraph, Table, table
from inferreg.report.charts.effects import effect_charts
from inferreg.results.records import Results
from inferreg.results.statements import Answer, Finding

_SHOWN = 12  # statements; more are folded away


def _verdict(finding: Finding) -> str:
    verdict = sentences.WITHHELD.get(finding.status, ("Claimed",))[0]
    return f"{verdict} (data row {finding.row})" if finding.status == "row" else verdict


def _statements(results: Results, findings: Sequence[Finding], caption: str) -> Table:
    rows = []
    for point in words.points(findings):
        for at, f in enumerate(point):
            tested = not at and not f.given
            tests = [p_value(p) if tested else "" for p in (f.p_value, f.p_adjusted)]
            rows.append([str(sentences.statement(results, f)), _verdict(f), *tests])
    said = [words.interval_kind(results), *words.widening(findings)]
    if any(finding.p_adjusted >= 0 for finding in findings):
        family = "the terms of interest" if results.focus else "every term"
        holm = f"Holm's allows for {family}, and decides the verdict."
        said.insert(0, f"The p-values test a term as a whole. {holm}")
        if results.linear and words.has_other_errors(results):
            said.append(
                f"The p-value alone keeps the fit's own errors ({results.linear.covariance}), so "
                "it can disagree with the CI."
            )
    head = ["Statement", "Verdict", "p|alone", "p|Holm"]
    return table(caption, head, rows, styles=("name", "text"), footnote=" ".join(said))


def _findings(results: Results) -> list[Block]:
    """The statements that matter most are in view, and the rest are folded away."""
    leads = words.leads(results)
    wanted = {f.point for f in leads if f.focus or (f.status != "unclear" and not results.focus)}
    first = [f for f in results.findings if f.point in wanted]
    rest = [f for f in results.findings if f.point not in wanted]
    blocks: list[Block] = []
    if first:
        blocks.append(_statements(results, first, "Statements, and whether each is claimed."))
        if len(first) > _SHOWN and not results.focus:
            blocks = [Fold(f"All {len(first)} statements, claimed and withheld", blocks)]
    if rest:
        label = "on the controls" if results.focus else "that are not clear"
        listed = _statements(results, rest, "")
        blocks.append(Fold(f"Statements {label} ({len(rest):,})", [listed]))
    return blocks


def _answer(results: Results, answer: Answer) -> Table:
    name, response = words.name(results, answer.variable), words.response(results)
    by = f", for each {words.name(results, answer.by)}" if answer.by else ""
    caption, first = {
        "means": (f"Adjusted means of {response} by {name}", "Level"),
        "contrasts": (f"Differences in {response} between levels of {name}", "Levels"),
        "slopes": (f"The average slope of {response} for one unit of {name}", "Predictor"),
    }[answer.kind]
    interval = f"{level_text(results.level)} interval"
    head = [first, "Estimate", "Std. error", f"{interval}|low", f"{interval}|high"]
    tested = [] if answer.kind == "means" else ["p"]
    rows = [
        [
            row.term,
            *words.ends(row.estimate, row.std_error, row.std_error),
            *words.ends(row.conf_low, row.conf_high, row.std_error),
            *([p_value(row.p_value)] if tested else []),
        ]
        for row in answer.rows
    ]
    notes = (
        ["A dash is for what the data cannot estimate."] if any(MISSING in r for r in rows) else []
    )
    if answer.kind == "contrasts" and answer.levels > 2:
        notes.append("The intervals and p-values allow for all the pairs, by Tukey's method.")
    return table(f"{caption}{by}.", head + tested, rows, footnote=" ".join(notes))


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
    if results.focus or not tables:
        return blocks + tables
    return [
        *blocks,
        Fold(f"Adjusted means, contrasts and slopes ({count(len(tables), 'table')})", tables),
    ]
