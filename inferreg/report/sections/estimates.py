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
from inferreg.report.sections.associations import associations
from inferreg.results.records import Debiased, Linear, Results, TermTest
from inferreg.results.statements import Estimate

PER_DEVIATION = "Change in the response per standard deviation"


def comparable(results: Results, terms: Sequence[Estimate | Debiased], model: str) -> list[Range]:
    """Estimates and intervals for a change of one standard deviation, largest first."""
    scale = results.deviations
    ranges = [
        Range(t.term, t.estimate * k, t.conf_low * k, t.conf_high * k, model)
        for t, k in ((term, scale[term.term]) for term in terms)
    ]
    return sorted(ranges, key=lambda item: -abs(item.centre))


def fragile(results: Results) -> set[str]:
    """The terms whose conclusion changes in the sensitivity table."""
    return (
        {row.term for row in results.linear.sensitivity if row.changes} if results.linear else set()
    )


def clarity(results: Results, terms: Sequence[Estimate | Debiased]) -> list[float]:
    """How many standard errors each is from zero; a fragile term counts as barely clear."""
    doubtful = fragile(results)
    distances = [abs(term.estimate) / (term.std_error or 1) for term in terms]
    return [min(z, 2) if t.term in doubtful else z for t, z in zip(terms, distances, strict=True)]


def _conclusion(results: Results, linear: Linear) -> str:
    slopes = results.models[OLS].terms[results.encoding.intercept :]
    if not results.models[OLS].sigma:
        return (
            "The model fits every row exactly, so there is no noise from which to judge "
            "uncertainty."
        )
    if not slopes:
        return "The model has no predictor: it estimates the mean alone."
    return (
        f"The model accounts for {words.share(linear.r_squared)} of the variation in "
        f"{words.response(results)}{'' if linear.centred else ' about zero'}, on the rows that it "
        f"was fitted to. {words.clear_terms(results)}"
    )


def _coefficients(results: Results, linear: Linear) -> list[Block]:
    normal, exact = results.models[MLE].terms, results.models[OLS].terms
    lead, other = (normal, exact) if results.intervals == "normal" else (exact, normal)
    level, doubtful = level_text(results.level), fragile(results)
    titles = [f"{level} normal interval", f"{level} t interval"][:: 1 if lead is normal else -1]
    source = (
        "the MLE's, with normal tails" if lead is normal else "those of least squares, with t tails"
    )
    footnote = f"Covariance: {linear.covariance}. Standard errors and p-values are {source}. "
    if doubtful:
        footnote += "▸ marks a conclusion that changes under Sensitivity. "
    codings = {
        results.encoding.factors[i].node.text
        for product in (product for term in results.encoding.terms for product in term.products)
        for i in compress(product.factors, product.reduced)
        if len(results.encoding.factors[i].levels) > 1
    }
    if "sum" in codings:
        footnote += "A term g[S.b] compares level b of g with the mean of its levels. "
    if "" in codings:
        footnote += "A term g[T.b] compares level b of g with the reference level."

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
    text = (
        f"With {count(results.data.rows_used, 'row')} and {count(linear.rank, 'coefficient')}, a "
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
    rows = [
        ("Log-likelihood", to_precision(mle.log_likelihood, 0.1), ""),
        ("AIC", to_precision(mle.aic, 0.1), "counting coefficients only"),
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
    of_interest = [term for term in terms if term.term in results.focus_terms]
    pool = of_interest or terms
    chosen = [pool[i] for i in leading(clarity(results, pool))]
    ranges, which = comparable(results, chosen, name), ""
    if len(chosen) < len(pool):
        which = f", for the {len(chosen)} clearest terms"
    elif of_interest:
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
        PER_DEVIATION,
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


def _requested(results: Results, linear: Linear) -> Table:
    rows = [
        [
            t.term,
            *words.ends(t.estimate, t.std_error, t.std_error),
            *words.ends(t.conf_low, t.conf_high, t.std_error),
            figure(t.statistic, 3),
            p_value(t.p_value),
        ]
        for t in linear.requested
    ]
    interval = f"{level_text(results.level)} t interval"
    return table(
        "Hypotheses and derived quantities.",
        [
            "Quantity",
            "Estimate",
            "Std. error",
            f"{interval}|low",
            f"{interval}|high",
            "Statistic",
            "p",
        ],
        rows,
        footnote="A hypothesis is shown as its left side less its right. A joint one has an F "
        "statistic only.",
    )


def estimates(results: Results) -> Section:
    linear = results.linear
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
    blocks = _coefficients(results, linear)
    if results.models[OLS].sigma:
        blocks.append(_coverage(results, linear))
    if linear.aliased:
        names = listing(linear.aliased, len(linear.aliased))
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
        blocks.append(_requested(results, linear))
    if traces := trace_charts(OLS, results.models[OLS]):
        blocks.append(Charts(traces))
    if results.focus:
        blocks = [*associations(results), Heading("The coefficients"), *blocks]
    else:
        blocks += associations(results)
    return Section(_conclusion(results, linear), blocks)
