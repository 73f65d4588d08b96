"""Whether the least-squares conclusions can be trusted: sensitivity, and the residual checks."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress

from inferreg.data.formula.encoding import INTERCEPT
from inferreg.formatting import count, level_text, listing, row_list
from inferreg.notes import Diagnostic
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Charts, Fold, Paragraph, Section
from inferreg.report.charts.residuals import residual_charts
from inferreg.report.description import described
from inferreg.report.messages import with_places, worded
from inferreg.report.sections.coefficients import held_labels, in_units, term_tables
from inferreg.report.tables import Row, figure, p_value, percent, table, to_precision
from inferreg.results.records import Linear, Results, SensitivityRow

_MOST_IN_VIEW = 3  # coefficients
_LABELS = {"ok": "Passes", "minor": "Little effect", "handled": "Allowed for", "problem": "Problem"}


def _differs_in_small_sample(term: SensitivityRow) -> bool:
    """In its verdict, or by a twentieth of its width."""
    low, high = term.small_sample_low, term.small_sample_high
    is_wider = high - low > 1.05 * (term.robust_high - term.robust_low)
    return is_wider or (low * high > 0) != (term.robust_low * term.robust_high > 0)


def _stated_view(linear: Linear) -> str:
    views = {linear.robust: "robust", linear.small_sample: "small_sample"}
    return views.get(linear.covariance, "classical")


def _views(linear: Linear, has_stated: bool) -> dict[str, str]:
    """Each view's heading, and how the names of its fields start."""
    views = {"Classical": "classical", "Robust": "robust"}
    stated = _stated_view(linear)
    # Where every term has plenty of degrees of freedom, this view would repeat the robust one.
    differs = linear.small_sample and any(map(_differs_in_small_sample, linear.sensitivity))
    if differs or stated == "small_sample":
        views["Small sample"] = "small_sample"
    if linear.trimmed_rows:
        views[f"Without {count(len(linear.trimmed_rows), 'row')}"] = "trimmed"
    if (other := linear.other_rows) and not other.obstacle:
        views["Imputed" if other.data_sets else "Complete rows"] = "other"
    marks = {stated: " (stated)"} if has_stated else {}
    return {title + marks.get(view, ""): view for title, view in views.items()}


def _footnote(linear: Linear, views: Mapping[str, str]) -> str:
    terms, other, said = linear.sensitivity, linear.other_rows, [f"Robust: {linear.robust}."]
    if "small_sample" in views.values():
        kind = linear.small_sample
        said.append(f"Small sample: {kind}; df are its effective degrees of freedom.")
    if linear.trimmed_rows:
        trimmed = row_list(row - 1 for row in linear.trimmed_rows)
        said.append(f"The most influential, left out under classical errors: data {trimmed}.")
    if other and other.obstacle:
        view = "imputed analysis" if other.kind == "imputed" else "analysis of the complete rows"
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


def _side(term: SensitivityRow, view: str) -> int:
    """Of zero, that the interval lies on."""
    return int(getattr(term, f"{view}_low") > 0) - int(getattr(term, f"{view}_high") < 0)


def _conclusion(results: Results, linear: Linear, judged: list[SensitivityRow], which: str) -> str:
    """Rows are left out under classical errors, so that view is set beside the classical one."""
    ways = {"with the choice of standard errors": ["classical", "robust", "small_sample"]}
    if linear.trimmed_rows:
        ways["without the most influential rows"] = ["classical", "trimmed"]
    if (other := linear.other_rows) and not other.obstacle:
        imputed, complete = "with the incomplete rows imputed", "on the complete rows alone"
        ways[imputed if other.data_sets else complete] = [_stated_view(linear), "other"]
    if not (changed := [term for term in judged if term.changes]):
        return f"No coefficient{which} changes in significance {' or '.join(ways)}."

    def differ(views: Sequence[str]) -> bool:
        return any(len({_side(term, view) for view in views}) > 1 for term in changed)

    is_adjusted = words.adjustments(f for f in results.findings if f.status != "control")
    labels = map(held_labels(results).__getitem__, (term.term for term in changed))
    named = listing((f"“{label}”" if " " in label else label for label in labels), 3)
    how = ", and ".join(way for way, views in ways.items() if differ(views))
    return f"The {'unadjusted ' if is_adjusted else ''}significance of {named} changes {how}."


def sensitivity(results: Results) -> Section | None:
    if not (linear := results.linear) or (results.focus and words.has_note(results, "event_study")):
        return None
    # Other intervals are no guide to a term that has no valid one.
    valid = {term.term for term in results.tested.terms if not math.isnan(term.conf_low)}
    valid -= {*smooth, INTERCEPT} if (smooth := results.encoding.smooth_names) else set()
    terms = [term for term in linear.sensitivity if term.term in valid]
    if not terms or (results.focus_terms and valid.isdisjoint(results.focus_terms)):
        return None
    views = _views(linear, results.stated == linear.model)
    rows, priority = {}, {}
    for t in terms:
        error = (t.classical_high - t.classical_low) / 4
        cells = {"Estimate": to_precision(t.estimate, error)}
        for title, view in views.items():
            for end in ("low", "high"):
                cells[f"{title}|{end}"] = to_precision(getattr(t, f"{view}_{end}"), error)
            if view == "small_sample":
                cells[f"{title}|df"] = to_precision(t.small_sample_df, 1)
        rows[t.term] = Row(cells, t.changes)
        priority[t.term] = 1e9 * t.changes + min(abs(t.estimate) / (error or 1), 1e8)
    ways = f"{level_text(results.level)} confidence intervals, {words.spelt(len(views))} ways"
    caption, order = f"{ways}, {in_units(results)}.", (priority, "Terms that change come first.")
    footnote = with_places(results, _footnote(linear, views), linear.trimmed_rows)
    mark = "a term that is significant in some analyses only."
    listed = term_tables(results, "sensitivity", caption, rows, footnote, mark, order)
    focus = words.in_focus(results, (t.term for t in terms))
    judged = list(compress(terms, focus)) or terms
    which = " of interest" if any(focus) else ""
    which = " besides those of the covariates" if results.folded_terms else which
    is_news = results.focus and len(judged) <= _MOST_IN_VIEW and any(t.changes for t in judged)
    evidence = "" if is_news else "The intervals, each way"
    unexamined = " The smooths were not examined in this way." * bool(smooth)
    return Section(_conclusion(results, linear, judged, which) + unexamined, listed, evidence)


def _is_tested(check: Diagnostic) -> bool:
    return not (check.is_sorted or math.isnan(check.statistic))


def _size(check: Diagnostic) -> str:
    """Of the departure, in the terms that its caution uses."""
    size = check.size
    if check.verdict == "ok" or not _is_tested(check) or not math.isfinite(size):
        return ""
    of_groups = "design effect" if check.names[1:] else "correlation"  # the latter in version 1
    return {
        "nonlinearity": f"{percent(size, 1)} of the residual variance",
        "unequal_variance": f"the variance varies by {percent(size)} of its mean",
        "non_normality": f"excess kurtosis {size:.1f}",
        "serial_correlation": f"correlation {size:.2f}",
        "grouped_residuals": f"{of_groups} {size:.2f}",
        "collinearity": f"intervals up to {figure(size, 2)} times as wide",
        "slope_varies": f"{size:.1f} times the model's error",
    }.get(check.code, "")


def _check_row(check: Diagnostic, has_sizes: bool) -> Row:
    verdict = _LABELS.get(check.verdict, check.verdict)
    size = _size(check).replace(" -", " \N{MINUS SIGN}")
    cells = {
        "Assumption": check.check,
        "Verdict": verdict if _is_tested(check) else "Not tested",
        **({"Size of the departure": size} if has_sizes else {}),
        "Test": words.capital(check.test),
        "Statistic": figure(check.statistic, 3),
        "p": p_value(check.p_value),
    }
    return Row(cells, check.verdict == "problem")


def checks(results: Results) -> Section | None:
    if not ((linear := results.linear) and linear.residuals):
        return None
    found, rows = linear.diagnostics, linear.residuals
    problems = [words.fault(item) for item in found if item.verdict == "problem"]
    conclusion = "No check finds a problem."
    if problems:
        verb = "finds" if len(problems) == 1 else "find"
        some = f"{len(problems)} of the {len(found)} checks"
        conclusion = f"{some} {verb} a problem: {listing(problems)}."
    advice = []  # a problem has its caution
    for item in (item for item in found if item.verdict == "minor" and not item.is_sorted):
        remedy = "" if item.remedy == Diagnostic.remedy else f" {item.remedy}"  # the default: none
        text = worded(results, f"{item.finding} {item.consequence}{remedy}", item.names, item.rows)
        advice.append(Paragraph(text))
    footnote = (
        "A departure is a problem if it is statistically significant and large enough to matter."
    )
    if any(item.verdict == "handled" for item in found):
        footnote += " Allowed for: the standard errors are robust to it."
    verdicts = (_check_row(check, any(map(_size, found))) for check in found)
    listed = table("checks", "Checks of the model's assumptions.", verdicts, footnote)
    fit = described(results)
    blocks: list[Block] = [*map(Paragraph, fit.about_residuals())]
    if rows.sampled < fit.examined_rows:
        shown = f"The charts show a random {rows.sampled:,} rows, and the most influential ones."
        blocks.append(Paragraph(shown))
    charts = residual_charts(results, rows, found)
    more = Fold("Further plots, and any minor departures", [Charts(charts[2:]), Bullets(advice)])
    blocks = [Charts(charts[:2]), *blocks]
    plots = [Fold("Residual plots", blocks, printed=True)] if results.focus else blocks
    return Section(conclusion, [listed, *plots, more])
