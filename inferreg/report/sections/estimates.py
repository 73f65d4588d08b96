"""The coefficients, the fit as a whole, and what each predictor goes with."""

import math
from collections.abc import Sequence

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
from inferreg.report.charts.linear import effect_chart
from inferreg.report.charts.tuning import trace_charts
from inferreg.results.records import Estimate, Linear, Results, TermTest

_WITHHELD = {
    "normal": "Clear only under the normal approximation",
    "multiplicity": "Could be chance, with so many terms tested",
    "row": "Rests on a single row",
    "covariance": "Depends on the choice of standard errors",
}


def clarity(term: Estimate) -> float:
    """How many standard errors from zero."""
    return abs(term.estimate) / term.std_error if term.std_error else abs(term.estimate)


def _conclusion(results: Results, linear: Linear) -> str:
    slopes = results.models["ols"].terms[results.encoding.intercept :]
    if not results.models["ols"].sigma:
        return "The model fits every row exactly, so there is no noise from which to judge uncertainty."
    if not slopes:
        return "The model has no predictor: it estimates the mean alone."
    clear = sum(term.conf_low * term.conf_high > 0 for term in slopes)
    chance = len(slopes) * (1 - results.level)
    return (
        f"The model accounts for {words.share(linear.r_squared)} of the variation in "
        f"{words.response(results)}{'' if linear.centred else ' about zero'}, on the rows that it was fitted to. "
        f"For {clear:,} of its {count(len(slopes), 'term')}, the t interval leaves out zero"
        + (f"; chance alone would do that for about {chance:.0f}." if chance >= 1 else ".")
    )


def _coefficients(results: Results, linear: Linear) -> list[Block]:
    normal, exact = results.models["mle"].terms, results.models["ols"].terms
    lead, other = (normal, exact) if results.intervals == "normal" else (exact, normal)
    level = level_text(results.level)
    titles = [f"{level} normal interval", f"{level} t interval"][:: 1 if lead is normal else -1]
    source = (
        "the MLE's, with normal tails" if lead is normal else "those of least squares, with t tails"
    )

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
            footnote=f"Covariance: {linear.covariance}. Standard errors and p-values are {source}. "
            + "A term g[T.b] compares level b of g with the reference level."
            * any("[T." in t.term for t in lead),
        )

    return long_table(make, [clarity(term) for term in lead], "clearest first")


def _coverage(results: Results, linear: Linear) -> Paragraph:
    shortfall = linear.normal_coverage < results.level - 0.01
    text = (
        f"With {count(results.data.rows_used, 'row')} and {count(linear.rank, 'coefficient')}, a "
        f"classical {level_text(results.level)} normal interval truly covers "
        f"{percent(linear.normal_coverage, 1)} of the time if the model holds; the t interval is "
        f"then exact.{' Use the t interval.' * shortfall}"
    )
    if linear.covariance != "classical":
        text += " With the robust errors used here, both are approximate."
    return Paragraph(text, style="caution" * shortfall)


def _f_test(test: TermTest) -> str:
    p = p_value(test.p_value)
    degrees = f"{test.df:,} and {short(test.df_resid)} df"
    return f"on {degrees}; p {p.replace('<', '< ') if '<' in p else '= ' + p}"


def _fit(results: Results, linear: Linear) -> Table:
    mle, ols = results.models["mle"], results.models["ols"]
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
    name = "mle" if results.intervals == "normal" else "ols"
    scale = dict(zip(results.encoding.names, results.data.deviations.tolist(), strict=True))
    terms = results.models[name].terms[results.encoding.intercept :]
    chosen = [terms[i] for i in leading([clarity(term) for term in terms])]
    ranges = [
        Range(t.term, *(v * scale[t.term] for v in (t.estimate, t.conf_low, t.conf_high)), name)
        for t in chosen
    ]
    return range_chart(
        "intervals",
        f"Estimates and {level_text(results.level)} {results.intervals} intervals"
        + (f", for the {len(chosen)} clearest terms" if len(chosen) < len(terms) else ""),
        "Terms are scaled so that their sizes compare. A hollow point's interval takes in zero.",
        sorted(ranges, key=lambda item: -abs(item.centre)),
        "Change in the response per standard deviation",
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
        footnote="VIF is the generalised variance inflation factor: 1 means no overlap with other terms.",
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
        footnote="A hypothesis is shown as its left side less its right. A joint one has an F statistic only.",
    )


def associations(results: Results) -> list[Block]:
    """Every association that is claimed, and each one that is withheld, with the reason."""
    rows = [
        (
            words.condition(e),
            words.difference(results, e),
            _WITHHELD.get(e.status, "Holds") + (f" (data row {e.row})" if e.row else ""),
        )
        for e in results.effects
        if e.status != "unclear"
    ]
    if not rows:
        return []
    robust = any(note.code == "unequal_variance" for note in results.notes)
    kind = "debiased-lasso" if not results.linear else "robust (HC3) t" if robust else "t"
    claims = table(
        "Associations, and whether the summary may claim them.",
        ["Where", "The response is", "Verdict"],
        rows,
        styles=("name", "text", "text"),
        footnote=f"Ranges are {kind} intervals. A predictor inside an interaction is taken at typical values of its partners.",
    )
    return [
        claims
        if len(rows) <= 12
        else Fold(f"All {len(rows)} associations, claimed and withheld", [claims])
    ]


def estimates(results: Results) -> Section:
    linear = results.linear
    if not linear:
        reason = words.message_of(results, "mle_does_not_exist")
        conclusion = (
            "The MLE does not exist for this data."
            if reason
            else "Least squares was not among the models asked for."
        )
        rest = "The penalised estimates are under Regularization, and their intervals under Intervals after selection."
        return Section(conclusion, [Paragraph(f"{reason} {rest}".strip()), *associations(results)])
    blocks = _coefficients(results, linear)
    if results.models["ols"].sigma:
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
    if traces := trace_charts("ols", results.models["ols"]):
        blocks.append(Charts(traces))
    if results.curves:
        blocks += [
            Heading("What each predictor goes with"),
            Paragraph(
                "Each chart varies one predictor, with the others at their typical values. They show associations, not causes."
            ),
            Charts([effect_chart(results, curve) for curve in results.curves]),
            *associations(results),
        ]
    return Section(_conclusion(results, linear), blocks)
