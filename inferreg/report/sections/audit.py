"""How often each kind of interval covered, in simulations on this design."""

import numpy as np
from matplotlib.axes import Axes

from inferreg.arrays import Array
from inferreg.formatting import level_text, listing
from inferreg.registry import MLE
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Heading, Paragraph, Section, not_empty
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import INK, Chart
from inferreg.report.charts.intervals import Range, range_chart
from inferreg.report.messages import message_of
from inferreg.report.tables import Row, Table, figure, percent, table, to_precision, whole
from inferreg.results.records import Results
from inferreg.results.studies import AuditRecord, AuditRow, AuditVerdict

_METHODS = {
    "mle": ("MLE, normal", "mle"),
    "ols": ("Least squares, t", "ols"),
    **{name: (f"Robust ({name})", "ols") for name in ("HC0", "HC1", "HC2", "HC3")},
    **{f"{name}_effective": (f"{name}, effective df", "ols") for name in ("HC2", "HC3")},
    "HAC_effective": ("CR2 by blocks of the series", "ols"),
    **{name: (f"Clustered ({name})", "ols") for name in ("CR1", "CR2")},
    "HAC": ("Newey-West", "ols"),
    **dict.fromkeys(("mixed", "gls"), ("This model, t", "ols")),
    "lasso_refit": ("Refit after lasso (naive)", "lasso"),
    "debiased": ("Debiased lasso", "lasso"),
    "double_selection": ("Double selection", "lasso"),
    "split": ("Split sample", "lasso"),
}
_SHORT = "one that is significantly short."
_MOST_IN_FOCUS = 40  # rows of the table of terms of interest


def _title(row: AuditRow | AuditVerdict) -> str:
    return _METHODS[row.method][0] if row.method in _METHODS else row.method


def _shortfall(results: Results, verdicts: list[AuditVerdict]) -> str:
    """'84% on average and 71% for x', of one method."""
    short = [v for v in verdicts if v.short]
    single = [v for v in short if v.scope == "focus"] or [v for v in short if v.scope == "worst"]
    said = [f"{percent(v.coverage)} on average" for v in short if v.scope == "average"]
    for v in sorted(single, key=lambda v: v.coverage)[:1]:
        said.append(f"{percent(v.coverage)} for {words.terms(results, [v.term])}")
    return listing(said)


def _judgement(results: Results, verdicts: list[AuditVerdict], has_focus: bool) -> str:
    """Where there are terms of interest, they decide it."""
    judged = [v for v in verdicts if v.scope == "focus" or not has_focus]
    if not any(np.isfinite(v.coverage) for v in judged):
        terms = "the terms of interest" if has_focus else "any term"
        return f"could not be audited, since there is no valid one for {terms}"
    if shortfall := _shortfall(results, judged):
        return f"fell short: it covered {shortfall}"
    where = " for the terms of interest" if has_focus else ", on average or for any single term"
    said = [f"showed no significant shortfall{where}"]
    if (repeats := judged[0].repeats) < 100:
        said.append(f"though {repeats} repeats can reveal only a large one")
    if _shortfall(results, verdicts):
        said.append("but fell short for some covariates")
    return ", ".join(said)


def _conclusion(results: Results, record: AuditRecord) -> str:
    """The intervals that the report gives come first."""
    start, level = "In simulations on this design,", level_text(results.level)
    by_method: dict[str, list[AuditVerdict]] = {}
    for verdict in record.verdicts:
        by_method.setdefault(verdict.method, []).append(verdict)
    said, has_focus = [], bool(results.focus_terms)
    if stated := by_method.pop(record.stated, []):
        subject = f"the stated kind of {level} confidence interval"
        said.append(f"{start} {subject} {_judgement(results, stated, has_focus)}.")
        if tabled := by_method.pop(record.tabled, []):
            subject = f"That of the table of coefficients, “{_title(tabled[0])}”,"
            said.append(f"{subject} {_judgement(results, tabled, has_focus)}.")
    short = listing(f"“{_title(v[0])}”" for v in by_method.values() if _shortfall(results, v))
    if short and not stated:
        said.append(f"{start} {short} fell short.")
    elif not stated:
        said.append(f"{start} no kind of {level} interval that was tried fell significantly short.")
    found = results.linear.diagnostics if results.linear else []
    failed = {item.code for item in found if item.verdict in ("problem", "handled")}
    missed = listing(words.FAULTS[c] for c in words.ASSUMED if c in failed - set(record.simulates))
    blind = f"The checks found {missed}, which the simulation lacks, so real coverage can be lower."
    return " ".join([*said, blind] if missed else said)


def _by_term(results: Results, name: str, which: str, verdicts: list[AuditVerdict]) -> Table:
    """The naive refit and the split sample give a term an interval only when they select it."""
    rows, label = [], results.naming.label
    for v in verdicts:
        cells = {"Interval": _title(v), "Term": label(v.term), "Repeats": whole(v.repeats)}
        shares = {"measured": v.coverage, "at most": v.high}
        cells |= {f"Coverage|{kind}": percent(share, 1) for kind, share in shares.items()}
        rows.append(Row(cells, v.short))
    footnote = "Some term comes out low by chance, "
    footnote += "so judge by the upper limit, which allows for the repeats and the number of terms."
    return table(name, f"Coverage for {which}.", rows, footnote, _SHORT)


def _estimation_error(record: AuditRecord) -> Table:
    unit = min((e.squared_bias + e.variance for e in record.estimation), default=0) / 10
    rows = []
    for e in record.estimation:
        parts = {"squared bias": e.squared_bias, "variance": e.variance}
        parts["total"] = e.squared_bias + e.variance
        cells = {f"In simulation|{name}": to_precision(part, unit) for name, part in parts.items()}
        rows.append({"Model": words.model_label(e.model), **cells})
    caption = "Error of the coefficients, on standardised columns, summed over terms."
    footnote = "Each repeat chooses its own penalty. The bias is for the simulated coefficients, "
    footnote += "so it can differ widely from an estimate for the real ones."
    return table("estimation-error", caption, rows, footnote)


def _estimator(record: AuditRecord) -> list[Block]:
    text = ""
    if len(ratios := record.variance_to_bound):
        text = (
            f"Over the repeats, the variance of the MLE's coefficients was {np.median(ratios):.2f} "
            f"times the Cramér-Rao bound (from {ratios.min():.2f} to {ratios.max():.2f} across "
            "terms). The bound is the least that an unbiased estimator can have under independent "
            "normal errors of equal variance."
        )
    charts = [_normality_chart(record.quantiles)] if len(record.quantiles) else []
    charts += [_growth_chart(record.growth)] if len(record.growth) > 1 else []
    blocks = list(not_empty([Paragraph(text), Charts(charts), _estimation_error(record)]))
    return [Heading("How the estimators behave"), *blocks] if blocks else []


def _averages(results: Results, record: AuditRecord) -> list[Block]:
    rows, ranges = [], []
    short = {v.method for v in record.verdicts if v.scope == "average" and v.short}
    for m in record.methods:
        cells = {
            "Interval": _title(m),
            "Repeats": whole(m.repeats),
            "Coverage|all terms": percent(m.coverage, 1),
            "Coverage|std. error": percent(m.std_error, 1),
            "Coverage|real terms": percent(m.nonzero_coverage, 1),
            "Width": figure(m.median_width, 3),
        }
        rows.append(Row(cells, m.method in short))
        low, high = m.coverage - 2 * m.std_error, min(m.coverage + 2 * m.std_error, 1)
        _, model = _METHODS.get(m.method, ("", ""))
        ranges.append(Range(_title(m), 100 * m.coverage, 100 * low, 100 * high, model))
    footnote = (
        "Real terms are those whose true coefficient is not zero. Width is the median, in "
        f"{words.response(results)} per standard deviation of a column."
    )
    if record.estimation:
        footnote += " The naive refit, a warning, and the split cover only the terms they select."
    title = "Coverage, with two Monte Carlo errors either side"
    how = f"The vertical line is the promised {level_text(results.level)}. "
    how += "A bar wholly to its left falls short."
    axis, hollow = "Intervals that covered the truth (%)", "A hollow point's bar reaches the line."
    chart = range_chart("audit", title, how, ranges, axis, 100 * results.level, hollow)
    caption = "Measured coverage of intervals for coefficients."
    return [table("coverage", caption, rows, footnote, _SHORT), Charts([chart] * (len(rows) > 1))]


def audit(results: Results) -> Section | None:
    if not (record := results.audit):
        return None
    about = (
        "Each repeat draws new responses for these same predictors, and fits them again"
        f"{', the choice of penalty included' * bool(record.estimation)}. {record.truth} The audit "
        "tests the methods, not whether that truth is right. "
        f"{message_of(results, 'audit_limits')} {message_of(results, 'audit_reduced')}"
    )
    focus = sorted((v for v in record.verdicts if v.scope == "focus"), key=lambda v: not v.short)
    worst = [v for v in record.verdicts if v.scope == "worst"]
    of_worst = "worst-coverage" if focus else "coverage-by-term"
    blocks = [
        Paragraph(about.strip()),
        *_averages(results, record),
        _by_term(results, "coverage-by-term", "the terms of interest", focus[:_MOST_IN_FOCUS]),
        _by_term(results, of_worst, "each interval's worst term", worst),
        *_estimator(record),
    ]
    return Section(_conclusion(results, record), blocks, "The simulations")


def _normality_chart(quantiles: Array) -> Chart:
    def draw(axes: Axes) -> None:
        axes.plot(*quantiles.T, "o", markersize=2.5, color=canvas.colour(MLE))
        canvas.diagonal(axes)
        axes.set(xlabel="Normal quantile", ylabel="Error ÷ standard error")

    gap = figure(float(np.abs(quantiles[:, 0] - quantiles[:, 1]).max()), 2)
    how = "Points along the line support the normal intervals; "
    how += "a steeper run means that they are too narrow."
    spoken = f"The simulated quantiles are within {gap} of the normal's."
    return Chart("audit_normality", "Normal quantiles of the MLE's error", how, spoken, draw)


def _growth_chart(growth: Array) -> Chart:
    rows, simulated, theory = growth.T

    def draw(axes: Axes) -> None:
        axes.plot(rows, theory, color=INK, linewidth=0.8, label="theory")
        axes.plot(rows, simulated, "o", markersize=4, color=canvas.colour(MLE), label="simulated")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.legend()
        axes.set(xlabel="Rows used", ylabel="Error of the coefficients")

    first, last = (f"{figure(simulated[i], 3)} with {rows[i]:,.0f}" for i in (0, -1))
    how = "The error should fall as the line does: by about half for four times the rows."
    spoken = f"The error is {first} rows and {last}."
    return Chart("audit_growth", "Error of the MLE by number of rows", how, spoken, draw)
