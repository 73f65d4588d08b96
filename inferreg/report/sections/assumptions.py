"""Whether the least-squares conclusions can be trusted: sensitivity, and the residual checks."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress

from inferreg.formatting import count, level_text, listing, row_list
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Paragraph, Section
from inferreg.report.charts.linear import residual_charts
from inferreg.report.messages import worded
from inferreg.report.numbers import figure, p_value, percent, to_precision
from inferreg.report.sections.coefficients import in_units
from inferreg.report.tables import Table, table
from inferreg.report.term_tables import TermTable
from inferreg.results.records import Diagnostic, Linear, Results, SensitivityRow

_VERDICTS = {"ok": "Passes", "minor": "Minor", "handled": "Allowed for", "problem": "Problem"}


def _absent(results: Results) -> Section:
    why = "the fit is exact" if results.linear else "there is no least-squares fit"
    return Section(f"There are no residuals to examine here, because {why}.")


def _differs_in_small_sample(term: SensitivityRow) -> bool:
    """In its verdict, or by a twentieth of its width."""
    low, high = term.small_sample_low, term.small_sample_high
    is_wider = high - low > 1.05 * (term.robust_high - term.robust_low)
    return is_wider or (low * high > 0) != (term.robust_low * term.robust_high > 0)


def _views(linear: Linear) -> dict[str, dict[str, str]]:
    """For each view, the heading and the field of each of its columns."""

    def ends(view: str) -> dict[str, str]:
        return {"low": f"{view}_low", "high": f"{view}_high"}

    views = {"Classical": ends("classical"), "Robust": ends("robust")}
    # Where every term has plenty of degrees of freedom, this view would repeat the robust one.
    if linear.small_sample and any(map(_differs_in_small_sample, linear.sensitivity)):
        views["Small sample"] = ends("small_sample") | {"df": "small_sample_df"}
    if not linear.imputations:
        views[f"Without {count(len(linear.trimmed_rows), 'row')}"] = ends("trimmed")
    if (other := linear.other_rows) and not other.obstacle:
        views["Imputed" if other.imputations else "Complete rows"] = ends("other")
    return views


def _footnote(linear: Linear, views: Mapping[str, Mapping[str, str]]) -> str:
    terms, other, said = linear.sensitivity, linear.other_rows, []
    said.append(f"Robust: {linear.robust}.")
    if "Small sample" in views:
        said.append(f"Small sample: {linear.small_sample}; df are those that the term really has.")
    if linear.trimmed_rows:
        trimmed = row_list(row - 1 for row in linear.trimmed_rows)
        said.append(f"One view leaves out the most influential: data {trimmed}.")
    if other and other.obstacle:
        view = "imputed view" if other.kind == "imputed" else "view of the complete rows"
        said.append(f"There is no {view}. {other.obstacle}")
    elif other and other.imputations:
        said.append(
            f"Imputed: {other.rows:,} rows, pooled over {other.imputations} imputations, with the "
            f"errors of the table of coefficients. {other.doubt}".strip()
        )
    elif other:
        said.append(f"Complete rows: the {other.rows:,} that need no imputation.")
    if any(math.isnan(getattr(t, view["low"])) for t in terms for view in views.values()):
        said.append("A dash means that the interval does not exist.")
    return " ".join(said)


def _conclusion(
    results: Results, linear: Linear, changed: Sequence[str], judged: int, which: str
) -> str:
    ways = ["with the choice of standard errors"]
    ways += [] if linear.imputations else ["without the most influential rows"]
    if (other := linear.other_rows) and not other.obstacle:
        ways.append(
            "with the incomplete rows imputed"
            if other.imputations
            else "on the complete rows alone"
        )
    *first, last = ways
    if not changed:
        return (
            f"No conclusion{which} changes {', '.join([*first, 'or ' + last if first else last])}."
        )
    how = " or ".join(filter(None, [", ".join(first), last]))
    return (
        f"For {len(changed):,} of {count(judged, 'coefficient')}{which}, the conclusion changes "
        f"{how}: {words.terms(results, changed, 4)}."
    )


def sensitivity(results: Results) -> Section:
    linear = results.linear
    if not linear or not linear.sensitivity:
        return _absent(results)
    terms, views = linear.sensitivity, _views(linear)
    errors = [(t.classical_high - t.classical_low) / 4 for t in terms]
    columns = {f"{view}|{end}": name for view, own in views.items() for end, name in own.items()}

    def cell(term: SensitivityRow, name: str, error: float) -> str:
        value = getattr(term, name)
        return figure(value, 2) if name.endswith("_df") else to_precision(value, error)

    cells, priority = {}, {}
    for t, error in zip(terms, errors, strict=True):
        cells[t.term] = [cell(t, name, error) for name in ("estimate", *columns.values())]
        priority[t.term] = 1e9 * t.changes + min(abs(t.estimate) / (error or 1), 1e8)
    listed = TermTable(
        "sensitivity",
        f"{level_text(results.level)} t intervals, {words.spelt(len(views))} ways, "
        f"{in_units(results)}.",
        ["Estimate", *columns],
        cells,
        worded(results, _footnote(linear, views)),
        {t.term for t in terms if t.changes},
        "a term that is clear of zero in some views only.",
        priority=priority,
        order="Terms that change come first.",
    )
    focus = words.in_focus(results, (t.term for t in terms))
    judged = list(compress(terms, focus)) or terms
    changed, which = [t.term for t in judged if t.changes], " of interest" if any(focus) else ""
    which = " besides those of the controls" if results.folded_terms else which
    conclusion = _conclusion(results, linear, changed, len(judged), which)
    return Section(conclusion, listed.blocks(results))


def _size(check: Diagnostic) -> str:
    """Of the departure, in the terms that its caution uses."""
    size = check.size
    if not math.isfinite(size) or math.isnan(check.statistic):
        return ""
    return {
        "nonlinearity": f"{percent(size, 1)} of the unexplained variation",
        "unequal_variance": f"the variance varies by {percent(size)} of its mean",
        "non_normality": f"excess kurtosis {size:.1f}",
        "serial_correlation": f"correlation {size:.2f}",
        "grouped_residuals": f"correlation {size:.2f}",
        "collinearity": f"intervals up to {figure(size, 2)} times as wide",
        "slope_varies": f"{size:.1f} times the model's error",
    }.get(check.code, "")


def _checks_table(found: Sequence[Diagnostic]) -> Table:
    rows = [
        (
            d.check,
            "Not tested" if math.isnan(d.statistic) else _VERDICTS.get(d.verdict, d.verdict),
            _size(d).replace(" -", " \N{MINUS SIGN}"),
            words.capital(d.test),
            figure(d.statistic, 3),
            p_value(d.p_value),
        )
        for d in found
    ]
    return table(
        "checks",
        "Checks of the model's assumptions.",
        ["Assumption", "Verdict", "Size of the departure", "Test", "Statistic", "p"],
        rows,
        styles=("text", "text", "text", "text"),
        marked=[i for i, item in enumerate(found) if item.verdict == "problem"],
        footnote="A verdict weighs the size of a departure as well as its p-value.",
    )


def checks(results: Results) -> Section:
    linear = results.linear or results.mixed
    if not linear or not linear.residuals:
        return _absent(results)
    found, rows = linear.diagnostics, linear.residuals
    problems = [words.fault(item) for item in found if item.verdict == "problem"]
    conclusion = f"None of the {len(found)} checks finds a problem that is both clear and large."
    if problems:
        verb = "finds" if len(problems) == 1 else "find"
        conclusion = (
            f"{len(problems)} of the {len(found)} checks {verb} a problem: {listing(problems)}."
        )
    blocks: list[Block] = [_checks_table(found)]
    advice = []
    for item in (item for item in found if item.verdict != "ok"):
        remedy = "" if item.remedy == Diagnostic.remedy else f" {item.remedy}"  # the default: none
        text = worded(results, f"{item.finding} {item.consequence}{remedy}")
        advice.append(Paragraph(text, words.capital(words.fault(item))))
    blocks += [Bullets(advice)] if advice else []
    examined = results.data.rows_used
    if results.imputations:
        responses = results.encoding.response.node.columns()
        examined -= sum(results.data.filled_by_column.get(name, 0) for name in responses)
        shown = (
            f"The checks are of the first completed data set, in the {examined:,} rows whose "
            "response was observed. Imputed values follow the model, so they weaken the checks."
        )
        blocks.append(Paragraph(shown))
    if rows.sampled < examined:
        shown = f"The charts show a random {rows.sampled:,} rows, and the most influential ones."
        blocks.append(Paragraph(shown))
    charts = residual_charts(results, rows, found, bool(results.mixed))
    if results.mixed:
        blocks.append(
            Paragraph("The residuals are those within groups: less each group's effects.")
        )
    return Section(conclusion, [*blocks, Charts(charts)])
