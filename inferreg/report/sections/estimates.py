"""The coefficients, the fit as a whole, and what each predictor goes with."""

import math

from inferreg.formatting import count, level_text, listing, short
from inferreg.registry import MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import Charts, Heading, Paragraph, Section
from inferreg.report.charts.tuning import trace_charts
from inferreg.report.groups import with_levels
from inferreg.report.messages import message_of
from inferreg.report.numbers import figure, p_value, percent, rounded_alike, to_precision, whole
from inferreg.report.redundant import redundancies
from inferreg.report.sections.associations import associations
from inferreg.report.sections.coefficients import (
    fragile,
    in_units,
    interval_chart,
    requested_table,
    scale_footnote,
    whole_terms,
)
from inferreg.report.sections.mixed import mixed_estimates
from inferreg.report.tables import Table, table
from inferreg.report.term_tables import TermTable
from inferreg.results.records import Linear, Results, TermTest

_CHANGES = "a conclusion that changes under Sensitivity."


def _conclusion(results: Results, linear: Linear) -> str:
    slopes = results.models[OLS].terms[results.encoding.intercept :]
    if not results.models[OLS].sigma:
        return (
            "The model fits every row exactly, so there is no noise from which to judge "
            "uncertainty."
        )
    if results.absorbed:
        share = words.share(results.absorbed.within_r_squared)
        within = f"Within the groups, the terms account for {share}"
        said = (
            f"{within} of the variation in {words.response(results)}. {words.clear_terms(results)}"
        )
        return said if slopes else "The model has no coefficient beyond its absorbed effects."
    if not slopes:
        return "The model has no predictor: it estimates the mean alone."
    return (
        f"The model accounts for {words.share(linear.r_squared)} of the variation in "
        f"{words.response(results)}{'' if linear.centred else ' about zero'}, on the rows that it "
        f"was fitted to. {words.clear_terms(results)}"
    )


def _pooled_coefficients(results: Results, linear: Linear) -> TermTable:
    cells = {
        t.term: [
            *rounded_alike(t.std_error, t.estimate, t.std_error),
            p_value(t.p_value),
            *rounded_alike(t.std_error, t.conf_low, t.conf_high),
            figure(t.df, 2),
            percent(share),
        ]
        for t, share in zip(results.models[OLS].terms, linear.missing_information, strict=True)
    }
    return TermTable(
        "coefficients",
        f"Estimates pooled over {linear.imputations} imputations, {in_units(results)}.",
        ["Estimate", "Std. error", "p", *words.interval_columns(results, "t"), "df", "Missing"],
        cells,
        f"{scale_footnote(results)} Covariance: {linear.covariance}, pooled by Rubin's rules; df "
        "are Barnard and Rubin's. Missing is the fraction of a coefficient's information that the "
        "gaps cost.",
        fragile(results),
        _CHANGES,
        redundancies(results, linear.aliased, linear.geometry),
    )


def _coefficients(results: Results, linear: Linear) -> TermTable:
    if linear.imputations:
        return _pooled_coefficients(results, linear)
    kinds = {"normal": results.models[MLE].terms, "t": results.models[OLS].terms}
    source = "the MLE's, with normal tails"
    if results.intervals == "t":
        kinds, source = dict(reversed(kinds.items())), "those of least squares, with t tails"
    footnote = f"Covariance: {linear.covariance}. Standard errors and p-values are {source}."
    if results.absorbed and results.absorbed.nested and "CR1" in linear.covariance:
        nested = listing(words.group_name(results, group) for group in results.absorbed.nested)
        footnote += f" CR1 does not count the effects of {nested}, which lie within the clusters."
    cells = {
        a.term: [
            *rounded_alike(a.std_error, a.estimate, a.std_error),
            p_value(a.p_value),
            *rounded_alike(a.std_error, a.conf_low, a.conf_high, b.conf_low, b.conf_high),
        ]
        for a, b in zip(*kinds.values(), strict=True)
    }
    intervals = (heading for kind in kinds for heading in words.interval_columns(results, kind))
    return TermTable(
        "coefficients",
        f"Maximum-likelihood estimates, {in_units(results)}.",
        ["Estimate", "Std. error", "p", *intervals],
        cells,
        f"{scale_footnote(results)} {footnote}",
        fragile(results),
        _CHANGES,
        redundancies(results, linear.aliased, linear.geometry),
    )


def _coverage(results: Results, linear: Linear) -> Paragraph:
    shortfall = results.normal_coverage < results.level - 0.01
    size = count(results.data.rows_used - linear.df_resid, "coefficient")
    size += " and effects" if results.absorbed else ""
    text = (
        f"With {count(results.data.rows_used, 'row')} and {size}, a "
        f"classical {level_text(results.level)} normal interval truly covers "
        f"{percent(linear.normal_coverage, 1)} of the time if the model holds; the t interval is "
        "then exact."
    )
    if linear.geometry.meat is not None:
        text += " With the robust errors used here, both are approximate."
    if shortfall and results.data.clusters:
        text += (
            " The clusters leave so few degrees of freedom that a normal interval can cover as "
            f"little as {percent(results.normal_coverage, 1)}."
        )
    if shortfall and results.intervals == "normal":
        return Paragraph(f"{text} Use the t interval.", style="caution")
    return Paragraph(f"{text} So the t interval leads." if shortfall else text)


def _f_test(test: TermTest) -> str:
    p = "< 0.001" if test.p_value < 0.001 else f"= {p_value(test.p_value)}"
    return f"on {test.df:,} and {short(test.df_resid)} df; p {p}"


def _fit(results: Results, linear: Linear) -> Table:
    mle, ols = results.models[MLE], results.models[OLS]
    interval = (
        f"{level_text(results.level)} interval {figure(ols.sigma_low)} to {figure(ols.sigma_high)}"
    )
    counted = "and effects" if results.absorbed else "only"
    rows = [
        ("Log-likelihood", to_precision(mle.log_likelihood, 0.1), ""),
        ("AIC", to_precision(mle.aic, 0.1), f"counting coefficients {counted}"),
        ("BIC", to_precision(mle.bic, 0.1), ""),
        ("Noise σ, maximum likelihood", figure(mle.sigma), "√(RSS / n)"),
        ("Noise σ, least squares", figure(ols.sigma), interval if ols.sigma else ""),
        (
            "R²",
            to_precision(linear.r_squared, 0.001),
            "" if linear.centred else "about zero, not the mean",
        ),
        ("Adjusted R²", to_precision(linear.adj_r_squared, 0.001), ""),
    ]
    if linear.imputations:  # a pooled fit has no one likelihood
        rows = rows[4:]
    if absorbed := results.absorbed:
        within = to_precision(absorbed.within_r_squared, 0.001)
        rows += [
            ("Within R²", within, "of what the effects leave; the two above include them"),
            ("Absorbed effects", whole(absorbed.rank), with_levels(results, absorbed.levels)),
        ]
    if math.isfinite(linear.overall.statistic):
        rows.append(("Overall F", figure(linear.overall.statistic), _f_test(linear.overall)))
    if test := linear.against:
        rows.append(
            (
                "Likelihood ratio",
                figure(test.statistic),
                f"against {test.term}; exact F test {_f_test(test)}",
            )
        )
    return table(
        "fit",
        f"The fit as a whole, for {words.response(results)}.",
        ["Quantity", "Value", "Remark"],
        rows,
        styles=("text", "number", "name"),
    )


def _anova(results: Results, linear: Linear) -> Table:
    rows = [
        (
            results.naming.label(t.term),
            whole(t.df),
            figure(t.statistic, 3),
            p_value(t.p_value),
            figure(t.vif, 3),
            figure(t.vif ** (0.5 / max(t.df, 1)), 2),
        )
        for t in linear.anova
    ]
    return table(
        "terms",
        "Each term as a whole: type II tests, under the chosen covariance.",
        ["Term", "df", "F", "p", "VIF", "Widening"],
        rows,
        footnote="VIF is the generalised variance inflation factor: 1 means no overlap with other "
        "terms. Widening is how many times as wide that overlap makes the term's intervals.",
    )


def estimates(results: Results) -> Section:
    linear = results.linear
    if results.mixed:
        return mixed_estimates(results, results.mixed)
    if not linear:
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
    blocks = _coefficients(results, linear).blocks(results) if linear.rank or linear.aliased else []
    if results.models[OLS].sigma and not linear.imputations:
        blocks.append(_coverage(results, linear))
    if linear.rank > results.encoding.intercept:
        chart = interval_chart(results, MLE if results.intervals == "normal" else OLS)
        blocks += [Charts([chart]), whole_terms(results, _anova(results, linear))]
    blocks.append(_fit(results, linear))
    if linear.requested:
        blocks.append(requested_table(results, linear.requested))
    if traces := trace_charts(OLS, results.models[OLS]):
        blocks.append(Charts(traces))
    if results.focus:
        blocks = [*associations(results), Heading("The coefficients"), *blocks]
    else:
        blocks += associations(results)
    return Section(_conclusion(results, linear), blocks)
