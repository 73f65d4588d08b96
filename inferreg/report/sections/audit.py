"""How often each kind of interval covered, in simulations on this design."""

import numpy as np

from inferreg.formatting import figure, level_text, listing, percent, to_precision
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Heading, Paragraph, Section, table
from inferreg.report.charts.canvas import Range, range_chart
from inferreg.report.charts.studies import growth_chart, normality_chart
from inferreg.results.records import AuditRecord, AuditRow, Results

_METHODS = {
    "mle": ("MLE, normal", "mle"),
    "ols": ("Least squares, t", "ols"),
    "HC3": ("Robust (HC3)", "ols"),
    "lasso_refit": ("Refit after lasso (naive)", "lasso"),
    "debiased": ("Debiased lasso", "lasso"),
    "split": ("Split sample", "lasso"),
}


def _named(row: AuditRow) -> tuple[str, str]:
    return _METHODS.get(row.method, (row.method, ""))


def _estimator(record: AuditRecord) -> list[Block]:
    blocks: list[Block] = []
    if len(ratios := record.variance_to_bound):
        text = (
            f"Over the repeats, the variance of the MLE's coefficients was {np.median(ratios):.2f} "
            "times "
            f"the Cramér-Rao bound (from {ratios.min():.2f} to {ratios.max():.2f} across terms). "
            "The "
            "bound is the least that an unbiased estimator can have under equal Gaussian noise."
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
        caption = "Error of the coefficients, on columns of unit deviation, summed over terms."
        blocks.append(
            table(caption, ["Model", "Squared bias", "Variance", "Total"], rows, styles=("text",))
        )
    return [Heading("How the estimators behave"), *blocks] if blocks else []


def audit(results: Results) -> Section:
    record, level = results.audit, results.level
    if not record:
        return Section(results.skipped.get("audit", "There is no coefficient to audit."))
    short = [
        i for i, m in enumerate(record.methods) if m.coverage < level - max(2 * m.std_error, 0.01)
    ]
    conclusion = (
        f"In simulations on this design, no kind of {level_text(level)} interval fell clearly "
        "short of its promise."
    )
    if short:
        failing = (
            f"“{_named(m)[0]}” covered {percent(m.coverage)}"
            for m in (record.methods[i] for i in short)
        )
        conclusion = (
            f"In simulations on this design, not every {level_text(level)} interval kept its "
            f"promise: {listing(failing)}."
        )
    about = (
        "Each repeat draws new responses for these same predictors, and runs the whole procedure "
        f"again, the choice of penalty included. {record.truth} The audit tests the methods, "
        f"not whether that truth is right. {words.message_of(results, 'audit_limits')}"
    )
    covered = table(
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
                f"{m.repeats:,}",
                percent(m.coverage, 1),
                percent(m.std_error, 1),
                percent(m.nonzero_coverage, 1),
                figure(m.median_width, 3),
            )
            for m in record.methods
        ],
        styles=("text",),
        marked=short,
        footnote="Real terms are those whose true coefficient is not zero. Width is the median, "
        "per standard deviation of a column. "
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
    )
    return Section(
        conclusion, [Paragraph(about.strip()), covered, Charts([chart]), *_estimator(record)]
    )
