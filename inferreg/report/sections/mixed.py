"""The estimates of a mixed model: its coefficients, its variances and its groups."""

from inferreg.formatting import short
from inferreg.registry import MIXED
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Heading, Paragraph, Section
from inferreg.report.charts.groups import group_chart
from inferreg.report.groups import interval_ends
from inferreg.report.messages import message_of
from inferreg.report.numbers import Number, figure, p_value, rounded_alike, to_precision, whole
from inferreg.report.redundant import redundancies
from inferreg.report.sections.associations import associations
from inferreg.report.sections.coefficients import (
    in_units,
    requested_table,
    scale_footnote,
    whole_terms,
)
from inferreg.report.tables import Table, table
from inferreg.report.term_tables import TermTable
from inferreg.results.records import Mixed, Results


def _coefficients(results: Results, mixed: Mixed) -> TermTable:
    cells = {
        t.term: [
            *rounded_alike(t.std_error, t.estimate, t.std_error),
            figure(t.df, 3),
            p_value(t.p_value),
            *rounded_alike(t.std_error, t.conf_low, t.conf_high),
        ]
        for t in results.models[MIXED].terms
    }
    return TermTable(
        "coefficients",
        f"The coefficients, which hold for the average group, {in_units(results)}.",
        ["Estimate", "Std. error", "df", "p", *words.interval_columns(results, "t")],
        cells,
        f"{scale_footnote(results)} The degrees of freedom (df) are Satterthwaite's.",
        remarks=redundancies(results, mixed.aliased, mixed.geometry),
    )


def _anova(results: Results, mixed: Mixed) -> Table:
    rows = [
        (
            results.naming.label(t.term),
            whole(t.df),
            Number(short(t.df_resid, 3), t.df_resid),
            figure(t.statistic, 3),
            p_value(t.p_value),
        )
        for t in mixed.anova
    ]
    head = ["Term", "df|term", "df|error", "F", "p"]
    return table("terms", "Each term as a whole: type II tests.", head, rows)


def _variances(results: Results, mixed: Mixed) -> list[Block]:
    *own, noise = mixed.variances
    named = [(words.group_name(results, v.group), results.naming.label(v.term), v) for v in own]
    footnote = f"The intervals profile the {mixed.method} likelihood."
    if any(v.term != "Intercept" for v in own) and any(v.term == "Intercept" for v in own):
        footnote += " Beside a slope, the intercept is the level where that slope's column is zero."
    if results.data.weights is not None:
        footnote += " The noise is that of a row of weight one."
    blocks: list[Block] = [
        table(
            "variances",
            f"How much the groups differ, as standard deviations of {words.response(results)} or "
            "of its slopes.",
            ["Group", "Effect", "Std. deviation", *words.interval_columns(results)],
            [(*n, figure(v.sd, 3), *interval_ends(v)) for *n, v in [*named, ("Noise", "", noise)]],
            styles=("name", "name"),
            footnote=footnote,
        )
    ]
    if mixed.correlations:
        rows = [
            (
                words.group_name(results, c.group),
                words.terms(results, [c.term, c.other]),
                to_precision(c.correlation, 0.1),
            )
            for c in mixed.correlations
        ]
        head, caption = ["Group", "Effects", "Correlation"], "How a group's effects go together."
        blocks.append(table("correlations", caption, head, rows, styles=("name", "name")))
    if said := message_of(results, "variance_zero", "variance_unidentified"):
        blocks.append(Paragraph(said))
    if mixed.effects:
        blocks.append(
            Charts([group_chart(results, e, mixed.levels[e.group]) for e in mixed.effects])
        )
    return blocks


def _fit(results: Results, mixed: Mixed) -> Table:
    model, is_reml = results.models[MIXED], mixed.method == "REML"
    comparable = "compare only fits with the same terms" if is_reml else ""
    sloped = {v.group for v in mixed.variances[:-1] if v.term != "Intercept"}
    rows = [
        (f"Log-likelihood, {mixed.method}", to_precision(model.log_likelihood, 0.1), comparable),
        ("AIC", to_precision(model.aic, 0.1), "counting all parameters but the noise's"),
        ("BIC", to_precision(model.bic, 0.1), ""),
        *(
            (
                f"Intraclass correlation, {words.group_name(results, group)}",
                to_precision(share, 0.01),
                "averaged over the rows"
                if group in sloped
                else "its share of what the terms leave",
            )
            for group, share in mixed.icc.items()
        ),
        ("Marginal R²", to_precision(mixed.marginal_r_squared, 0.01), "of the terms alone"),
        ("Conditional R²", to_precision(mixed.conditional_r_squared, 0.01), "with the groups"),
    ]
    if test := mixed.against:
        p = "< 0.001" if test.p_value < 0.001 else f"= {p_value(test.p_value)}"
        rows.append(("Likelihood ratio", figure(test.statistic), f"against {test.term}; p {p}"))
    head, styles = ["Quantity", "Value", "Remark"], ("text", "number", "name")
    return table(
        "fit", "The fit as a whole.", head, rows, styles=styles, footnote=mixed.against_method
    )


def mixed_estimates(results: Results, mixed: Mixed) -> Section:
    blocks = _coefficients(results, mixed).blocks(results)
    blocks += [whole_terms(results, _anova(results, mixed))] if mixed.anova else []
    blocks += [requested_table(results, mixed.requested)] if mixed.requested else []
    blocks += [Heading("The groups"), *_variances(results, mixed), _fit(results, mixed)]
    if results.focus:
        blocks = [*associations(results), Heading("The coefficients"), *blocks]
    else:
        blocks += associations(results)
    share = words.share(sum(mixed.icc.values()))
    if not results.encoding.width:
        return Section(f"The groups account for {share} of the variation.", blocks)
    conclusion = f"The groups account for {share} of the variation that the terms leave."
    return Section(f"{words.clear_terms(results)} {conclusion}", blocks)
