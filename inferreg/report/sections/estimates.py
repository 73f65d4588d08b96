"""The section of estimates: coefficients, the fit as a whole, and the evidence for the findings."""

import math
from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import MISSING, listing, short
from inferreg.registry import PREDICT
from inferreg.report import description, sentences, words
from inferreg.report.blocks import Block, Charts, Fold, Section
from inferreg.report.charts.effects import effect_charts
from inferreg.report.charts.tuning import trace_charts
from inferreg.report.sections import coefficients
from inferreg.report.summary import listed_findings
from inferreg.report.tables import Number, Row, Table, figure, p_value, slug, table
from inferreg.results.records import Linear, Results, TermTest
from inferreg.results.statements import Answer, Estimate, Finding

_CHARTS_IN_VIEW = 2
_MOST_REPEATED = 25  # rows, past which the other intervals leave out the controls


def _figures(results: Results, finding: Finding) -> dict[str, str]:
    """As its sentence has them."""
    kind, texts = sentences.as_read(results, finding)
    values: Sequence[float] = finding.figures
    if (logged := results.data.logged) and (kind == "ratio" or texts[0].endswith("%")):
        values = [words.unlogged(value, logged.base) - (kind != "ratio") for value in values]
    elif results.data.is_binary and finding.change and finding.change.form != "coefficient":
        values = [100 * value for value in values]
    estimate, *ends = (
        Number(f"{'×' * (kind == 'ratio')}{text}" if math.isfinite(value) else MISSING, value)
        for text, value in zip(texts, values, strict=True)
    )
    p = p_value(finding.p_comparison)
    return {"Estimate": estimate, **description.interval_cells(results, ends), "p": p}


def _statements(results: Results, findings: Sequence[Finding], name: str, caption: str) -> Table:
    rows = []
    for point in words.points(findings):
        for at, f in enumerate(point):
            tests = {"Whole term|p": p_value(f.p_value), "Whole term|Holm": p_value(f.p_adjusted)}
            cells = {"Comparison": sentences.brief(results, f), **_figures(results, f)}
            cells |= dict.fromkeys(tests, "") if at or f.is_conditional else tests
            verdict = sentences.WITHHELD.get(f.status, ("Significant",))[0]
            cells["Verdict"] = f"{verdict} (data row {f.row})" if f.status == "row" else verdict
            rows.append(Row(cells, anchor="" if at else words.anchor(f)))
    notes = [description.described(results).interval_kind(), *words.widening(findings)]
    notes += ["Differences are in percentage points."] * results.data.is_binary
    if any(finding.p_adjusted >= 0 for finding in findings):
        family = "the terms of interest" if results.focus else "every term"
        notes.append(f"Holm's p is corrected for testing {family}, and decides the verdict.")
        leading = (f for f in findings if f.by_comparison and f.adjustment != "Dunnett")
        if by_lead := [words.subject(results, finding) for finding in leading]:
            notes.append(
                f"For {listing(dict.fromkeys(by_lead), 4)}, too few rows or clusters support a "
                "joint test, so the term's p is that of its most significant comparison, adjusted "
                "for that choice."
            )
    styles = dict.fromkeys(("Whole term|p", "Whole term|Holm"), "number")  # though all may be blank
    return table(name, caption, rows, " ".join(notes), styles=styles)


def _answer(results: Results, answer: Answer) -> Table:
    name, response = words.name(results, answer.variable), words.response(results, again=True)
    mean = "Adjusted mean" if results.encoding.predictors[1:] or results.groups else "Mean"
    partner = [words.name(results, answer.by)] if answer.by else []
    caption, first = {
        "means": (f"{mean} of {response} by {name}", "Level"),
        "contrasts": (f"Differences in {response} between levels of {name}", "Levels"),
        "slopes": (f"Average slope of {response} for one unit of {name}", "Predictor"),
        "events": (f"Effect on {response}, against the period before adoption", "Periods since"),
    }[answer.kind]
    rows, notes = [], []
    for r in answer.rows:
        # A row is named 'level | partner's value', or without a partner just 'level'.
        label, *values = r.term.rsplit(" | ", 1) if answer.by else [r.term]
        is_pair = answer.kind == "contrasts" and label.count(" - ") == 1
        levels = label.split(" - ") if is_pair else [label]
        label = " vs ".join(results.naming.level(answer.variable, level) for level in levels)
        cells = {first: name if answer.kind == "slopes" else label}
        for by, text in zip(partner, values, strict=True):
            is_fraction = words.is_of_kind(results, answer.by, "number") and "." in text
            value = short(float(text), 6) if is_fraction else results.naming.level(answer.by, text)
            cells[f"|{by}"] = value
        cells |= description.estimate_cells(results, r)
        rows.append(cells if answer.kind == "means" else cells | {"p": p_value(r.p_value)})
    if any(MISSING in cells.values() for cells in rows):
        notes.append("A dash is for what the data cannot estimate.")
    if answer.kind == "contrasts" and answer.levels > 2:
        notes.append(f"The intervals and p-values are adjusted by {answer.adjustment}'s method.")
    caption = f"{', for each '.join([caption, *partner])}."
    return table(f"{answer.kind}-{slug(answer.variable)}", caption, rows, " ".join(notes))


def _is_news(results: Results, answer: Answer) -> bool:
    """Whether it has figures that no statement has."""
    stated = [f for f in results.findings if f.change and f.change.variable == answer.variable]
    stated = [f for f in stated if f.is_conditional == bool(answer.by) and not f.across]
    forms = {f.change.form for f in stated if f.change}
    is_curved = answer.kind == "slopes" and bool(forms - {"linear"})
    return answer.kind != "means" and (is_curved or len(stated) < len(answer.rows))


def _comparisons(results: Results) -> list[Block]:
    tested = [f for f in results.findings if f.status != "control"]
    controls = [f for f in results.findings if f.status == "control"]
    return [
        _statements(results, tested, "statements", "Each comparison, with its test."),
        *(_answer(results, answer) for answer in results.answers if _is_news(results, answer)),
        _statements(results, controls, "other-statements", "Comparisons for the covariates."),
    ]


def _coefficients(results: Results, linear: Linear, shown: description.Coefficients) -> list[Block]:
    """A redundant column keeps a row, which says what it follows from."""
    doubtful = coefficients.fragile(results)
    rows = {t.term: Row(shown.cells(t), t.term in doubtful) for t in shown.terms}
    for name, remark in coefficients.redundancies(results, linear.aliased, linear.geometry).items():
        rows[name] = Row(shown.cells(Estimate(name, math.nan)), remark=remark)
    caption = f"{shown.caption}, {coefficients.in_units(results)}."
    footnote = f"{coefficients.scale_footnote(results)} {shown.footnote}"
    if words.adjustments(f for f in results.findings if f.status != "control"):
        footnote += " These figures are not adjusted for multiple comparisons."
    for name in (words.name(results, a.variable) for a in results.answers if a.kind == "events"):
        footnote += f" For {name}, this is the two-way estimate, and not the one that is stated."
    mark = "a coefficient whose significance changes in the sensitivity analysis."
    return coefficients.term_tables(results, "coefficients", caption, rows, footnote, mark)


def _other_coefficients(results: Results, shown: description.Coefficients) -> Fold:
    terms, focus = shown.terms, words.in_focus(results, (term.term for term in shown.terms))
    if len(terms) > _MOST_REPEATED and any(focus):
        terms = list(compress(terms, focus))
    labels = coefficients.held_labels(results)
    rows = [{"Term": labels[t.term]} | shown.cells(t) for t in terms]
    listed = table("other-intervals", f"{shown.caption}.", rows, shown.footnote)
    return Fold(shown.caption, [listed], printed=len(rows) <= _MOST_REPEATED)


def _tested(test: TermTest) -> str:
    p = words.p(test.p_value)
    return f"on {test.df:,} and {short(test.df_resid)} df; {p}" if test.df_resid > 0 else p


def _fit(linear: Linear, fit: description.Description) -> Table:
    facts = [*fit.likelihood_facts(), *fit.fit_facts()]
    if math.isfinite(linear.overall.statistic):
        facts.append(("Overall F", figure(linear.overall.statistic), _tested(linear.overall)))
    if test := linear.against:
        kind = "" if linear.against_method else "exact F test "
        if linear.geometry.meat is not None and not linear.against_method:
            kind = f"assuming independent errors of equal variance: {kind}"
        remark = f"against {test.term}; {kind}{_tested(test)}"
        facts.append(("Likelihood ratio", figure(test.statistic), remark))
    rows = ({"Quantity": name, "Value": value, "Remark": remark} for name, value, remark in facts)
    return table("fit", "Model fit.", rows, linear.against_method)


def _effects(results: Results) -> tuple[list[Block], list[Block]]:
    """Those in view, and the rest. A chart of an interaction stands for those of its predictors."""
    charts = effect_charts(results)
    tables: list[Block] = [_answer(results, a) for a in results.answers if a.kind == "means"]
    if not results.focus:
        curved = {f"effect:{smooth.variable}" for smooth in results.structure.smooths}
        charts.sort(key=lambda chart: chart.name not in curved)
        shown = 0 if results.purpose == PREDICT else max(_CHARTS_IN_VIEW, len(curved))
        if words.estimated(results) and description.described(results).has_interval_chart:
            charts.append(coefficients.interval_chart(results, results.stated))
        return [Charts(charts[:shown])], [Charts(charts[shown:]), *tables]
    is_crossed = any(p[0].kind == "interaction" for p in listed_findings(results))
    first = [chart for chart in charts if chart.name.startswith("interaction:") == is_crossed]
    controls = {f"effect:{name}" for name in results.controls}
    first = [chart for chart in first or charts if chart.name not in controls][:_CHARTS_IN_VIEW]
    beside, rest = tables[: len(first) < _CHARTS_IN_VIEW], [c for c in charts if c not in first]
    return [Charts([*first, *beside])], [Charts(rest), *tables[len(beside) :]]


def estimates(results: Results) -> Section | None:
    if not (linear := results.linear):
        selected = results.selection or results.double_selection
        has_table = "selection" in results.sections and selected
        is_needed = results.findings and not (has_table or results.purpose == PREDICT)
        return Section("", _comparisons(results)) if is_needed else None
    fit, model, (shown, further) = description.described(results), results.tested, _effects(results)
    listed = _coefficients(results, linear, fit.coefficients())
    blocks = [*shown, *listed] if results.focus else [*listed, *shown]
    blocks += [coefficients.requested_table(results, linear.requested), *fit.blocks()]
    blocks += [_fit(linear, fit), Charts(trace_charts(linear.model, model))]
    if model.sigma and (other := fit.other_coefficients()):
        blocks.append(_other_coefficients(results, other))
    tests = [fit.term_tests()] if linear.rank > results.encoding.intercept else []
    has_factors = len(results.encoding.terms) < results.encoding.width <= _MOST_REPEATED
    blocks += [
        Fold("Tests of whole terms", tests, has_factors and results.purpose != PREDICT),
        Fold("Each comparison, with its test", _comparisons(results)),
        Fold("Further charts and adjusted means", further),
    ]
    exact = "The model fits every row exactly, so there are no residuals to judge uncertainty by."
    return Section(fit.conclusion() if model.sigma else exact, blocks)
