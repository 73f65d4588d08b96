"""How often each kind of interval covered, in simulations on this design."""

import numpy as np

from inferreg.formatting import level_text, listing
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Heading, Paragraph, Section
from inferreg.report.charts.ranges import Range, range_chart
from inferreg.report.charts.studies import growth_chart, normality_chart
from inferreg.report.messages import message_of
from inferreg.report.numbers import figure, percent, to_precision, whole
from inferreg.report.tables import table
from inferreg.results.records import AuditRecord, AuditRow, AuditVerdict, Results

_METHODS = {
    "mle": ("MLE, normal", "mle"),
    "ols": ("Least squares, t", "ols"),
    "HC3": ("Robust (HC3)", "ols"),
    "HC0": ("Robust (HC0)", "ols"),
    "HC1": ("Robust (HC1)", "ols"),
    "HC2": ("Robust (HC2)", "ols"),
    "HC3_effective": ("HC3, effective df", "ols"),
    "CR1": ("Clustered (CR1)", "ols"),
    "CR2": ("Clustered (CR2)", "ols"),
    "HAC": ("Newey-West", "ols"),
    "lasso_refit": ("Refit after lasso (naive)", "lasso"),
    "debiased": ("Debiased lasso", "lasso"),
    "double_selection": ("Double selection", "lasso"),
    "split": ("Split sample", "lasso"),
}
_SIMULABLE = ("nonlinearity", "unequal_variance", "serial_correlation")
_MOST_IN_FOCUS = 40  # rows of the table of terms of interest


def _named(row: AuditRow | AuditVerdict) -> tuple[str, str]:
    return _METHODS.get(row.method, (row.method, ""))


def _shortfall(results: Results, verdicts: list[AuditVerdict]) -> str:
    """'84% on average and 71% for x', of one method."""
    short = [v for v in verdicts if v.short]
    single = [v for v in short if v.scope == "focus"] or [v for v in short if v.scope == "worst"]
    said = [f"{percent(v.coverage)} on average" for v in short if v.scope == "average"]
    for v in sorted(single, key=lambda v: v.coverage)[:1]:
        said.append(f"{percent(v.coverage)} for {words.terms(results, [v.term])}")
    return listing(said)


def _blind_spots(results: Results, record: AuditRecord) -> list[str]:
    found = results.linear.diagnostics if results.linear else []
    failed = {item.code for item in found if item.verdict in ("problem", "handled")}
    missed = [words.FAULTS[code] for code in _SIMULABLE if code in failed - set(record.simulates)]
    if not missed:
        return []
    return [
        f"The checks found {listing(missed)}, which the simulation lacks, so real coverage can be "
        "lower."
    ]


def _judgement(results: Results, verdicts: list[AuditVerdict], has_focus: bool) -> str:
    """Where there are terms of interest, they decide it."""
    judged = [v for v in verdicts if v.scope == "focus" or not has_focus]
    if not any(np.isfinite(v.coverage) for v in judged):
        terms = "the terms of interest" if has_focus else "any term"
        return f"could not be audited, since there is no valid one for {terms}"
    if shortfall := _shortfall(results, judged):
        return f"fell short: it covered {shortfall}"
    where = " for the terms of interest" if has_focus else ", on average or for any single term"
    said = [f"showed no clear shortfall{where}"]
    if (repeats := judged[0].repeats) < 100:
        said.append(f"though {repeats} repeats can reveal only a large one")
    if _shortfall(results, verdicts):
        said.append("but fell short for some controls")
    return ", ".join(said)


def _conclusion(results: Results, record: AuditRecord) -> str:
    """The intervals that the report gives come first."""
    start, level = "In simulations on this design,", level_text(results.level)
    by_method: dict[str, list[AuditVerdict]] = {}
    for verdict in record.verdicts:
        by_method.setdefault(verdict.method, []).append(verdict)
    said, has_focus = [], bool(results.focus_terms)
    if own := by_method.pop(record.own, []):
        subject = f"the summary's kind of {level} interval, “{_named(own[0])[0]}”,"
        said.append(f"{start} {subject} {_judgement(results, own, has_focus)}.")
        if tabled := by_method.pop(record.tabled, []):
            subject = f"That of the table of coefficients, “{_named(tabled[0])[0]}”,"
            said.append(f"{subject} {_judgement(results, tabled, has_focus)}.")
    short = listing(f"“{_named(v[0])[0]}”" for v in by_method.values() if _shortfall(results, v))
    if short:
        said.append(f"{'Of the others,' if own else start} {short} fell short.")
    elif not own:
        said.append(f"{start} no kind of {level} interval that was tried fell clearly short.")
    return " ".join([*said, *_blind_spots(results, record)])


def _by_term(results: Results, record: AuditRecord) -> list[Block]:
    """The naive refit and the split sample give a term an interval only when they select it."""
    single = [v for v in record.verdicts if v.scope != "average"]
    focus = sorted((v for v in single if v.scope == "focus"), key=lambda v: not v.short)
    blocks: list[Block] = []
    worst = [v for v in single if v.scope == "worst"]
    for name, caption, verdicts in (
        ("coverage-by-term", "Coverage for the terms of interest.", focus[:_MOST_IN_FOCUS]),
        (
            "worst-coverage" if focus else "coverage-by-term",
            "Coverage for each interval's worst term.",
            worst,
        ),
    ):
        rows = [
            (
                _named(v)[0],
                results.naming.label(v.term),
                whole(v.repeats),
                percent(v.coverage, 1),
                percent(v.high, 1),
            )
            for v in verdicts
        ]
        listed = table(
            name,
            caption,
            ["Interval", "Term", "Repeats", "Coverage|measured", "Coverage|at most"],
            rows,
            styles=("text", "name"),
            marked=[i for i, v in enumerate(verdicts) if v.short],
            mark="one that is clearly short.",
            footnote="Some term comes out low by chance, so judge by the upper limit, which allows "
            "for the repeats and the number of terms.",
        )
        blocks += [listed] if rows else []
    return blocks


def _two_biases(results: Results, record: AuditRecord) -> str:
    """Why the audit's figure for ridge is not that of the chart under Regularization."""
    tunings = (
        results.models[e.model].tuning for e in record.estimation if e.model in results.models
    )
    for tuning in tunings:
        if tuning and tuning.squared_bias is not None and "regularization" in results.sections:
            part = "" if np.isfinite(tuning.squared_bias_error) else ", and may see only part of it"
            return (
                " The chart under Regularization estimates ridge's squared bias for the real "
                f"coefficients, as {words.estimated_bias(tuning)}{part}. The one here is for "
                "the simulated coefficients, so the two can differ widely."
            )
    return ""


def _estimator(results: Results, record: AuditRecord) -> list[Block]:
    blocks: list[Block] = []
    if len(ratios := record.variance_to_bound):
        text = (
            f"Over the repeats, the variance of the MLE's coefficients was {np.median(ratios):.2f} "
            "times "
            f"the Cramér-Rao bound (from {ratios.min():.2f} to {ratios.max():.2f} across terms). "
            "The "
            "bound is the least that an unbiased estimator can have under independent Gaussian "
            "noise of one size."
        )
        blocks.append(Paragraph(text))
    charts = [normality_chart(record.quantiles)] if len(record.quantiles) else []
    charts += [growth_chart(record.growth)] if len(record.growth) > 1 else []
    blocks += [Charts(charts)] if charts else []
    if record.estimation:
        unit = min(e.squared_bias + e.variance for e in record.estimation) / 10
        rows = [
            [
                words.model_label(e.model),
                *(
                    to_precision(v, unit)
                    for v in (e.squared_bias, e.variance, e.squared_bias + e.variance)
                ),
            ]
            for e in record.estimation
        ]
        caption = "Error of the coefficients, on standardised columns, summed over terms."
        head = [
            "Model",
            *(f"In simulation|{name}" for name in ("squared bias", "variance", "total")),
        ]
        footnote = f"Each repeat chooses its own penalty.{_two_biases(results, record)}"
        blocks.append(
            table("estimation-error", caption, head, rows, styles=("text",), footnote=footnote)
        )
    return [Heading("How the estimators behave"), *blocks] if blocks else []


def audit(results: Results) -> Section:
    record, level = results.audit, results.level
    if not record:
        return Section(results.skipped.get("audit", "There is no coefficient to audit."))
    averages = [verdict for verdict in record.verdicts if verdict.scope == "average"]
    short = [i for i, verdict in enumerate(averages) if verdict.short]
    about = (
        "Each repeat draws new responses for these same predictors, and runs the whole procedure "
        f"again, the choice of penalty included. {record.truth} The audit tests the methods, "
        f"not whether that truth is right. {message_of(results, 'audit_limits')}"
    )
    if reduced := message_of(results, "audit_reduced"):
        about += f" {reduced}"
    covered = table(
        "coverage",
        "Measured coverage of intervals for coefficients.",
        [
            "Interval",
            "Repeats",
            "Coverage|all terms",
            "Coverage|std. error",
            "Coverage|real terms",
            "Width",
        ],
        [
            (
                _named(m)[0],
                whole(m.repeats),
                percent(m.coverage, 1),
                percent(m.std_error, 1),
                percent(m.nonzero_coverage, 1),
                figure(m.median_width, 3),
            )
            for m in record.methods
        ],
        styles=("text",),
        marked=short,
        mark="one that is clearly short.",
        footnote="Real terms are those whose true coefficient is not zero. Width is the median, "
        f"in {words.response(results)} per standard deviation of a column. "
        "The naive refit is shown as a warning; it and the split sample cover only the terms that "
        "they select.",
    )
    chart = range_chart(
        "audit",
        "Coverage, with two Monte Carlo errors either side",
        f"The vertical line is the promised {level_text(level)}. A bar wholly to its left falls "
        "short.",
        [
            Range(
                _named(m)[0],
                100 * m.coverage,
                100 * (m.coverage - 2 * m.std_error),
                100 * min(m.coverage + 2 * m.std_error, 1),
                _named(m)[1],
            )
            for m in record.methods
        ],
        "Intervals that covered the truth (%)",
        100 * level,
        "A hollow point's bar reaches the line.",
    )
    blocks: list[Block] = [
        Paragraph(about.strip()),
        covered,
        Charts([chart]),
        *_by_term(results, record),
    ]
    return Section(_conclusion(results, record), [*blocks, *_estimator(results, record)])
