"""The coefficients, the fit as a whole, and what each predictor goes with."""

import math
from collections.abc import Sequence
from itertools import compress

from inferreg.formatting import (
    count,
    figure,
    level_text,
    listing,
    p_value,
    percent,
    short,
    to_precision,
)
from inferreg.registry import MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import (
    Block,
    Charts,
    Fold,
    Heading,
    Paragraph,
    Section,
    Table,
    leading,
    long_table,
    table,
)
from inferreg.report.charts.canvas import Chart, Range, range_chart
from inferreg.report.charts.tuning import trace_charts
from inferreg.report.groups import with_levels
from inferreg.report.sections.associations import associations
from inferreg.report.sections.coefficients import (
    PER_DEVIATION,
    clarity,
    coding_footnote,
    comparable,
    fragile,
    requested_table,
)
from inferreg.report.sections.mixed import mixed_estimates
from inferreg.results.records import Linear, Results, TermTest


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


def _pooled_coefficients(results: Results, linear: Linear) -> list[Block]:
    terms, shares, doubtful = (
        results.models[OLS].terms,
        linear.missing_information,
        fragile(results),
    )
    interval = f"{level_text(results.level)} t interval"
    footnote = (
        f"Covariance: {linear.covariance}, pooled by Rubin's rules; df are Barnard and Rubin's. "
        "Missing is the fraction of a coefficient's information that the gaps cost. "
    )
    footnote += "▸ marks a conclusion that changes under Sensitivity. " if doubtful else ""

    def make(at: Sequence[int]) -> Table:
        rows = [
            [
                t.term,
                *words.ends(t.estimate, t.std_error, t.std_error),
                p_value(t.p_value),
                *words.ends(t.conf_low, t.conf_high, t.std_error),
                figure(t.df, 2),
                percent(share),
            ]
            for t, share in ((terms[i], shares[i]) for i in at)
        ]
        return table(
            f"Estimates pooled over {linear.imputations} imputations, in the data's units.",
            [
                "Term",
                "Estimate",
                "Std. error",
                "p",
                f"{interval}|low",
                f"{interval}|high",
                "df",
                "Missing",
            ],
            rows,
            marked=[k for k, i in enumerate(at) if terms[i].term in doubtful],
            footnote=footnote + coding_footnote(results),
        )

    focus = words.in_focus(results, (term.term for term in terms))
    return long_table(make, clarity(results, terms), "clearest first", focus)


def _coefficients(results: Results, linear: Linear) -> list[Block]:
    if linear.imputations:
        return _pooled_coefficients(results, linear)
    normal, exact = results.models[MLE].terms, results.models[OLS].terms
    lead, other = (normal, exact) if results.intervals == "normal" else (exact, normal)
    level, doubtful = level_text(results.level), fragile(results)
    titles = [f"{level} normal interval", f"{level} t interval"][:: 1 if lead is normal else -1]
    source = (
        "the MLE's, with normal tails" if lead is normal else "those of least squares, with t tails"
    )
    footnote = f"Covariance: {linear.covariance}. Standard errors and p-values are {source}. "
    if results.absorbed and results.absorbed.nested and "CR1" in linear.covariance:
        nested = listing(words.group_name(results, group) for group in results.absorbed.nested)
        footnote += f"CR1 does not count the effects of {nested}, which lie within the clusters. "
    if doubtful:
        footnote += "▸ marks a conclusion that changes under Sensitivity. "
    footnote += coding_footnote(results)

    def make(at: Sequence[int]) -> Table:
        rows = [
            [
                a.term,
                *words.ends(a.estimate, a.std_error, a.std_error),
                p_value(a.p_value),
                *words.ends(a.conf_low, a.conf_high, a.std_error),
                *words.ends(b.conf_low, b.conf_high, a.std_error),
            ]
            for a, b in ((lead[i], other[i]) for i in at)
        ]
        return table(
            "Maximum-likelihood estimates, in the data's units.",
            [
                "Term",
                "Estimate",
                "Std. error",
                "p",
                *(f"{t}|{end}" for t in titles for end in ("low", "high")),
            ],
            rows,
            marked=[k for k, i in enumerate(at) if lead[i].term in doubtful],
            footnote=footnote,
        )

    focus = words.in_focus(results, (term.term for term in lead))
    return long_table(make, clarity(results, lead), "clearest first", focus)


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
            f"little as {percent(results.normal_coverage)}."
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
            ("Absorbed effects", f"{absorbed.rank:,}", with_levels(results, absorbed.levels)),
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
        "The fit as a whole.", ["Quantity", "Value", ""], rows, styles=("text", "number", "name")
    )


def _interval_chart(results: Results) -> Chart:
    name = MLE if results.intervals == "normal" else OLS
    terms = results.models[name].terms[results.encoding.intercept :]
    of_interest = list(compress(terms, words.in_focus(results, (term.term for term in terms))))
    pool = of_interest or terms
    chosen = [pool[i] for i in leading(clarity(results, pool))]
    ranges, which = comparable(results, chosen, name), ""
    if len(chosen) < len(pool):
        which = f", for the {len(chosen)} clearest terms"
    elif results.focus:
        which = ", for the terms of interest"
    title = f"Estimates and {level_text(results.level)} {results.intervals} intervals{which}"
    if len(of_interest) == 1:  # there is nothing to compare it with, so it keeps its units
        ranges = [Range(t.term, t.estimate, t.conf_low, t.conf_high, name) for t in chosen]
        how = "A hollow point's interval takes in zero."
        return range_chart("intervals", title, how, ranges, "The coefficient", 0)
    return range_chart(
        "intervals",
        title,
        "Terms are scaled so that their sizes compare. A hollow point's interval takes in zero.",
        ranges,
        "Change per standard deviation within groups" if results.absorbed else PER_DEVIATION,
        0,
    )


def _anova(linear: Linear) -> Block:
    rows = [
        (t.term, f"{t.df:,}", figure(t.statistic, 3), p_value(t.p_value), figure(t.vif, 3))
        for t in linear.anova
    ]
    tests = table(
        "Type II tests, under the chosen covariance.",
        ["Term", "df", "F", "p", "VIF"],
        rows,
        footnote="VIF is the generalised variance inflation factor: 1 means no overlap with other "
        "terms.",
    )
    return Fold("Each term tested as a whole", [tests])


def estimates(results: Results) -> Section:
    linear = results.linear
    if results.mixed:
        return mixed_estimates(results, results.mixed)
    if not linear:
        reason = words.message_of(results, "mle_does_not_exist")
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
    blocks = _coefficients(results, linear) if linear.rank else []
    if results.models[OLS].sigma and not linear.imputations:
        blocks.append(_coverage(results, linear))
    if lost := results.absorbed.lost if results.absorbed else []:
        text = "The effects give these exactly, so they have no coefficient"
        blocks.append(Paragraph(f"{text}: {listing(lost, len(lost))}.", "Absorbed"))
    if aliased := [name for name in linear.aliased if name not in lost]:
        names = listing(aliased, len(aliased))
        blocks.append(
            Paragraph(
                f"These are redundant with earlier columns, and have no coefficient: {names}.",
                "Aliased",
            )
        )
    if linear.rank > results.encoding.intercept:
        blocks += [Charts([_interval_chart(results)]), _anova(linear)]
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
