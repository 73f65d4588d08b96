"""The estimates of a mixed model: its coefficients, its variances and its groups."""

from collections.abc import Sequence

from inferreg.formatting import figure, level_text, listing, p_value, short, to_precision
from inferreg.registry import MIXED
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Charts,
    Fold,
    Heading,
    Paragraph,
    Section,
    Table,
    long_table,
    table,
)
from inferreg.report.charts.groups import group_chart
from inferreg.report.groups import interval_ends
from inferreg.report.sections.associations import associations
from inferreg.report.sections.coefficients import clarity, coding_footnote, requested_table
from inferreg.results.records import Mixed, Results


def _coefficients(results: Results) -> list[Block]:
    terms, interval = results.models[MIXED].terms, f"{level_text(results.level)} t interval"

    def make(at: Sequence[int]) -> Table:
        rows = [
            [
                t.term,
                *words.ends(t.estimate, t.std_error, t.std_error),
                figure(t.df, 3),
                p_value(t.p_value),
                *words.ends(t.conf_low, t.conf_high, t.std_error),
            ]
            for t in (terms[i] for i in at)
        ]
        return table(
            "The coefficients, which hold for the average group, in the data's units.",
            ["Term", "Estimate", "Std. error", "df", "p", f"{interval}|low", f"{interval}|high"],
            rows,
            footnote=f"The degrees of freedom (df) are Satterthwaite's. {coding_footnote(results)}",
        )

    focus = words.in_focus(results, (term.term for term in terms))
    return long_table(make, clarity(results, terms), "clearest first", focus)


def _anova(mixed: Mixed) -> Block:
    rows = [
        (t.term, f"{t.df:,}", short(t.df_resid, 3), figure(t.statistic, 3), p_value(t.p_value))
        for t in mixed.anova
    ]
    head = ["Term", "df|term", "df|error", "F", "p"]
    return Fold("Each term tested as a whole", [table("Type II tests.", head, rows)])


def _variances(results: Results, mixed: Mixed) -> list[Block]:
    *own, noise = mixed.variances
    named = [(words.group_name(results, v.group), v.term, v) for v in own]
    interval = f"{level_text(results.level)} interval"
    footnote = f"The intervals profile the {mixed.method} likelihood."
    if any(v.term != "Intercept" for v in own) and any(v.term == "Intercept" for v in own):
        footnote += " Beside a slope, the intercept is the level where that slope's column is zero."
    if results.data.weights is not None:
        footnote += " The noise is that of a row of weight one."
    blocks: list[Block] = [
        table(
            "How much the groups differ, as standard deviations.",
            ["Group", "Effect", "Std. deviation", f"{interval}|low", f"{interval}|high"],
            [(*n, figure(v.sd, 3), *interval_ends(v)) for *n, v in [*named, ("Noise", "", noise)]],
            styles=("name", "name"),
            footnote=footnote,
        )
    ]
    if mixed.correlations:
        rows = [
            (
                words.group_name(results, c.group),
                f"{c.term} and {c.other}",
                to_precision(c.correlation, 0.1),
            )
            for c in mixed.correlations
        ]
        head, caption = ["Group", "Effects", "Correlation"], "How a group's effects go together."
        blocks.append(table(caption, head, rows, styles=("name", "name")))
    if said := words.message_of(results, "variance_zero", "variance_unidentified"):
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
    head, styles = ["Quantity", "Value", ""], ("text", "number", "name")
    return table("The fit as a whole.", head, rows, styles=styles, footnote=mixed.against_method)


def mixed_estimates(results: Results, mixed: Mixed) -> Section:
    blocks = _coefficients(results)
    if mixed.aliased:
        names = listing(mixed.aliased, len(mixed.aliased))
        text = f"These are redundant with earlier columns, and have no coefficient: {names}."
        blocks.append(Paragraph(text, "Aliased"))
    blocks += [_anova(mixed)] if mixed.anova else []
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
