"""Whether the least-squares conclusions can be trusted: sensitivity, and the residual checks."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress

from inferreg.formatting import count, level_text, listing, row_list
from inferreg.notes import Diagnostic
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Paragraph, Section
from inferreg.report.charts.residuals import residual_charts
from inferreg.report.description import described
from inferreg.report.messages import with_places, worded
from inferreg.report.sections.coefficients import in_units, term_tables
from inferreg.report.tables import Row, figure, p_value, percent, table, to_precision
from inferreg.results.records import Linear, Results, SensitivityRow

_VERDICTS = {"ok": "Passes", "minor": "Minor", "handled": "Allowed for", "problem": "Problem"}


def _absent(results: Results) -> Section:
    why = "the fit is exact" if results.linear else "there is no least-squares fit"
    return Section(f"There are no residuals to examine here, because {why}.")


def _differs_in_small_sample(term: SensitivityRow) -> bool:
    """In its verdict, or by a twentieth of its width."""
    low, high = term.small_sample_low, term.small_sample_high
    is_wider = high - low > 1.05 * (term.robust_high - term.robust_low)
    return is_wider or (low * high > 0) != (term.robust_low * term.robust_high > 0)


def _views(linear: Linear, has_stated: bool) -> dict[str, str]:
    """Each view's heading, and how the names of its fields start."""
    views = {"Classical": "classical", "Robust": "robust"}
    stated = {linear.robust: "robust", linear.small_sample: "small_sample"}.get(
        linear.covariance, "classical"
    )
    # Where every term has plenty of degrees of freedom, this view would repeat the robust one.
    differs = linear.small_sample and any(map(_differs_in_small_sample, linear.sensitivity))
    if differs or stated == "small_sample":
        views["Small sample"] = "small_sample"
    if linear.trimmed_rows:
        views[f"Without {count(len(linear.trimmed_rows), 'row')}"] = "trimmed"
    if (other := linear.other_rows) and not other.obstacle:
        views["Imputed" if other.data_sets else "Complete rows"] = "other"
    return {
        f"{title} (stated)" if has_stated and view == stated else title: view
        for title, view in views.items()
    }


def _footnote(linear: Linear, views: Mapping[str, str]) -> str:
    terms, other, said = linear.sensitivity, linear.other_rows, [f"Robust: {linear.robust}."]
    if "small_sample" in views.values():
        said.append(f"Small sample: {linear.small_sample}; df are those that the term really has.")
    if linear.trimmed_rows:
        trimmed = row_list(row - 1 for row in linear.trimmed_rows)
        said.append(
            f"One view has classical errors, and leaves out the most influential: data {trimmed}."
        )
    if other and other.obstacle:
        view = "imputed view" if other.kind == "imputed" else "view of the complete rows"
        said.append(f"There is no {view}. {other.obstacle}")
    elif other and other.data_sets:
        said.append(
            f"Imputed: {other.rows:,} rows, pooled over {other.data_sets} imputations, with the "
            f"errors of the table of coefficients. {other.doubt}".strip()
        )
    elif other:
        said.append(f"Complete rows: the {other.rows:,} that need no imputation.")
    if any(math.isnan(getattr(t, f"{view}_low")) for t in terms for view in views.values()):
        said.append("A dash means that the interval does not exist.")
    return " ".join(said)


def _conclusion(
    results: Results, linear: Linear, changed: Sequence[str], judged: int, which: str
) -> str:
    ways = ["with the choice of standard errors"]
    ways += ["without the most influential rows"] if linear.trimmed_rows else []
    if (other := linear.other_rows) and not other.obstacle:
        ways.append(
            "with the incomplete rows imputed" if other.data_sets else "on the complete rows alone"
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
    terms, views = linear.sensitivity, _views(linear, results.stated == linear.model)
    rows, priority = {}, {}
    for t in terms:
        error = (t.classical_high - t.classical_low) / 4
        cells = {"Estimate": to_precision(t.estimate, error)}
        for title, view in views.items():
            for end in ("low", "high"):
                cells[f"{title}|{end}"] = to_precision(getattr(t, f"{view}_{end}"), error)
            if view == "small_sample":
                cells[f"{title}|df"] = figure(t.small_sample_df, 2)
        rows[t.term] = Row(cells, t.changes)
        priority[t.term] = 1e9 * t.changes + min(abs(t.estimate) / (error or 1), 1e8)
    ways = f"{level_text(results.level)} t intervals, {words.spelt(len(views))} ways"
    listed = term_tables(
        results,
        "sensitivity",
        f"{ways}, {in_units(results)}.",
        rows,
        with_places(results, _footnote(linear, views), linear.trimmed_rows),
        "a term that is clear of zero in some views only.",
        (priority, "Terms that change come first."),
    )
    focus = words.in_focus(results, (t.term for t in terms))
    judged = list(compress(terms, focus)) or terms
    changed, which = [t.term for t in judged if t.changes], " of interest" if any(focus) else ""
    which = " besides those of the controls" if results.folded_terms else which
    return Section(_conclusion(results, linear, changed, len(judged), which), listed)


def _size(check: Diagnostic) -> str:
    """Of the departure, in the terms that its caution uses."""
    size = check.size
    if not math.isfinite(size) or math.isnan(check.statistic):
        return ""
    of_groups = "design effect" if check.names[1:] else "correlation"  # the latter in version 1
    return {
        "nonlinearity": f"{percent(size, 1)} of the unexplained variation",
        "unequal_variance": f"the variance varies by {percent(size)} of its mean",
        "non_normality": f"excess kurtosis {size:.1f}",
        "serial_correlation": f"correlation {size:.2f}",
        "grouped_residuals": f"{of_groups} {size:.2f}",
        "collinearity": f"intervals up to {figure(size, 2)} times as wide",
        "slope_varies": f"{size:.1f} times the model's error",
    }.get(check.code, "")


def _check_row(check: Diagnostic) -> Row:
    verdict = _VERDICTS.get(check.verdict, check.verdict)
    cells = {
        "Assumption": check.check,
        "Verdict": "Not tested" if math.isnan(check.statistic) else verdict,
        "Size of the departure": _size(check).replace(" -", " \N{MINUS SIGN}"),
        "Test": words.capital(check.test),
        "Statistic": figure(check.statistic, 3),
        "p": p_value(check.p_value),
    }
    return Row(cells, check.verdict == "problem")


def checks(results: Results) -> Section:
    linear = results.linear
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
    advice = []
    for item in (item for item in found if item.verdict != "ok"):
        remedy = "" if item.remedy == Diagnostic.remedy else f" {item.remedy}"  # the default: none
        text = worded(results, f"{item.finding} {item.consequence}{remedy}", item.names, item.rows)
        advice.append(Paragraph(text, words.capital(words.fault(item))))
    footnote = "A verdict weighs the size of a departure as well as its p-value."
    listed = table("checks", "Checks of the model's assumptions.", map(_check_row, found), footnote)
    blocks: list[Block] = [listed, Bullets(advice)]
    fit = described(results)
    blocks += map(Paragraph, fit.about_residuals())
    if rows.sampled < fit.examined_rows:
        shown = f"The charts show a random {rows.sampled:,} rows, and the most influential ones."
        blocks.append(Paragraph(shown))
    charts = residual_charts(results, rows, found)
    return Section(conclusion, [*blocks, Charts(charts)])
