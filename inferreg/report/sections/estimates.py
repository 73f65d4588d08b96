"""The coefficients, the fit as a whole, and a mixed model's variances."""

import math
from itertools import compress

from inferreg.formatting import short
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Fold, Heading, Paragraph, Section
from inferreg.report.charts.tuning import trace_charts
from inferreg.report.description import Coefficients, Description, described
from inferreg.report.messages import message_of
from inferreg.report.sections.associations import associations
from inferreg.report.sections.coefficients import (
    fragile,
    held_labels,
    in_units,
    interval_chart,
    redundancies,
    requested_table,
    scale_footnote,
    term_tables,
    whole_terms,
)
from inferreg.report.tables import (
    Row,
    Table,
    figure,
    p_value,
    table,
)
from inferreg.results.records import Linear, Results, TermTest
from inferreg.results.statements import Estimate

_MOST_REPEATED = 25  # rows, past which the other intervals leave out the controls


def _coefficients(results: Results, linear: Linear, shown: Coefficients) -> list[Block]:
    """A redundant column keeps a row, which says what it equals."""
    doubtful = fragile(results)
    rows = {t.term: Row(shown.cells(t), t.term in doubtful) for t in shown.terms}
    for name, remark in redundancies(results, linear.aliased, linear.geometry).items():
        rows[name] = Row(shown.cells(Estimate(name, math.nan)), remark=remark)
    caption = f"{shown.caption}, {in_units(results)}."
    footnote = f"{scale_footnote(results)} {shown.footnote}"
    mark = "a conclusion that changes under Sensitivity."
    return term_tables(results, "coefficients", caption, rows, footnote, mark)


def _other_coefficients(results: Results, shown: Coefficients | None) -> list[Block]:
    if not shown:
        return []
    terms, focus = shown.terms, words.in_focus(results, (term.term for term in shown.terms))
    if len(terms) > _MOST_REPEATED and any(focus):
        terms = list(compress(terms, focus))
    labels = held_labels(results)
    rows = [{"Term": labels[t.term]} | shown.cells(t) for t in terms]
    return [
        Fold(shown.caption, [table("other-intervals", f"{shown.caption}.", rows, shown.footnote)])
    ]


def _tested(test: TermTest) -> str:
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {p_value(test.p_value)}"
    return f"on {test.df:,} and {short(test.df_resid)} df; {p}" if test.df_resid > 0 else p


def _fit(results: Results, linear: Linear, fit: Description) -> Table:
    facts = [*fit.likelihood_facts(), *fit.fit_facts()]
    if math.isfinite(linear.overall.statistic):
        facts.append(("Overall F", figure(linear.overall.statistic), _tested(linear.overall)))
    if test := linear.against:
        kind = "" if linear.against_method else "exact F test "
        kind = (
            kind if linear.geometry.meat is None else f"assuming independent, equal noise: {kind}"
        )
        facts.append(
            (
                "Likelihood ratio",
                figure(test.statistic),
                f"against {test.term}; {kind}{_tested(test)}",
            )
        )
    rows = ({"Quantity": name, "Value": value, "Remark": remark} for name, value, remark in facts)
    caption = f"The fit as a whole, for {words.response(results)}."
    return table("fit", caption, rows, linear.against_method)


def estimates(results: Results) -> Section:
    if not (linear := results.linear):
        reason = message_of(results, "mle_does_not_exist")
        conclusion = (
            "The MLE does not exist for this data."
            if reason
            else "Least squares was not among the models asked for."
        )
        rest = (
            "The penalised estimates are under Regularization, and their intervals under Intervals "
            "after selection."
        )
        return Section(conclusion, [Paragraph(f"{reason} {rest}".strip()), *associations(results)])
    fit, model = described(results), results.tested
    blocks = _coefficients(results, linear, fit.coefficients())
    blocks += _other_coefficients(results, fit.other_coefficients()) if model.sigma else []
    if linear.rank > results.encoding.intercept:
        blocks += (
            [Charts([interval_chart(results, results.stated)])] if fit.has_interval_chart else []
        )
        blocks.append(whole_terms(results, fit.term_tests()))
    blocks += [
        *fit.blocks(),
        _fit(results, linear, fit),
        requested_table(results, linear.requested),
    ]
    blocks.append(Charts(trace_charts(linear.model, model)))
    if results.focus:  # the associations are then the answer, and come first
        blocks = [*associations(results), Heading("The coefficients"), *blocks]
    else:
        blocks += associations(results)
    exact = (
        "The model fits every row exactly, so there is no noise from which to judge uncertainty."
    )
    return Section(fit.conclusion() if model.sigma else exact, blocks)
