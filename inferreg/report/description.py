"""What the page says of a fit that depends on its kind. As it stands, it is of least squares.

Each part of `Results.structure` names a subclass in `registry.DESCRIPTIONS`, which replaces what is
different. A fit with several parts gets all their subclasses at once, so no section asks its kind.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from inferreg.formatting import count, level_text
from inferreg.registry import DESCRIPTIONS, MLE, OLS
from inferreg.report import words
from inferreg.report.blocks import Block, Paragraph
from inferreg.report.tables import Table, figure, p_value, percent, table, to_precision, whole
from inferreg.results.records import Linear, Results
from inferreg.results.statements import Estimate
from inferreg.results.structure import SmoothTerm
from inferreg.results.studies import Debiased

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart


def interval_cells(results: Results, ends: Iterable[str], kind: str = "") -> dict[str, str]:
    title = " ".join(filter(None, [level_text(results.level), kind, "CI"]))
    return dict(zip([f"{title}|low", f"{title}|high"], ends, strict=True))


def estimate_cells(
    results: Results, term: Estimate | Debiased, kind: str = "", **after: str
) -> dict[str, str]:
    """An estimate, its standard error and its interval, rounded alike; and further cells."""
    values = term.estimate, term.std_error, term.conf_low, term.conf_high
    estimate, error, *ends = (to_precision(value, term.std_error) for value in values)
    cells: dict[str, str] = {"Estimate": estimate, "Std. error": error}
    return cells | interval_cells(results, ends, kind) | after


Fact = tuple[str, str, str]  # a quantity, its value and a remark


@dataclass(frozen=True)
class Coefficients:
    caption: str
    terms: Sequence[Estimate]
    cells: Callable[[Estimate], dict[str, str]]
    footnote: str


@dataclass(frozen=True)
class Description:
    results: Results

    within = ""  # ends a statement about a column's variation
    also_counted = ""  # beside the coefficients, as parameters
    also_in_model = ""  # beside the terms
    adjusted_for = "the other predictors"
    baseline, baseline_label = "the mean alone", ""
    mle_sigma = "√(RSS / n)"
    has_interval_chart = has_leverage_chart = True

    # Sentences, of which some are empty.
    about_findings = about_refits = about_predictions = ""
    about_narrowed = (
        "The other predictors all but fix this one, so only the part they leave is drawn."
    )

    @property
    def linear(self) -> Linear:
        assert self.results.linear
        return self.results.linear

    @property
    def allowed_for(self) -> list[str]:
        """The groupings that the estimates are adjusted for."""
        return []

    @property
    def explained(self) -> float:
        """By the terms, as a share of the response's variation; NaN if that is not known."""
        return self.linear.adj_r_squared if self.results.linear else math.nan

    def why_lost(self, term: str) -> str:
        """If it has no coefficient, and not because other terms give it."""
        return ""

    def redundant(self, names: Sequence[str]) -> str:
        return "cannot be told apart from other terms, which give it exactly."

    def about_level(self) -> str:
        """Of the fitted response, in a chart of one predictor."""
        return ""

    def filled(self) -> str:
        """What was done to the gaps."""
        return "filled in"

    def facts(self) -> list[Paragraph]:
        """The summary's labelled lines."""
        return []

    def interval_kind(self) -> str:
        """Of the findings, unless they are the usual ones."""
        results, selection = self.results, self.results.selection
        if results.double_selection:
            return "The estimates are by double selection, and their CIs are approximate."
        if not (results.linear or results.groups or (selection and selection.exact)):
            return "The estimates are those of the debiased lasso, and their CIs are approximate."
        is_normal = results.usual_prediction and results.intervals == "normal"
        said = ["The CIs are the MLE's normal ones."] if is_normal else []
        said += [f"Standard errors: {results.finding_errors}."] if results.finding_errors else []
        return " ".join(said)

    def conclusion(self) -> str:
        """Of the section of estimates."""
        if not self.linear.rank > self.results.encoding.intercept:
            return "The model has no predictor: it estimates the mean alone."
        share = words.share(self.linear.r_squared)
        about = "" if self.linear.centred else " about zero"
        return f"The model accounts for {share} of the variance{about} (R²)."

    def coefficients(self) -> Coefficients:
        results, is_mle = self.results, self.results.stated == MLE
        terms, kind = results.models[results.stated].terms, "normal" if is_mle else ""
        has_df = len({term.df for term in terms if term.df > 0}) > 1

        def cells(t: Estimate) -> dict[str, str]:
            df = {"df": figure(t.df, 3)} if has_df else {}
            return estimate_cells(results, t, kind, **df, p=p_value(t.p_value))

        footnote = f"Standard errors: {results.covariance_of(results.stated)}."
        caption = "Maximum-likelihood estimates" if is_mle else "Regression coefficients"
        return Coefficients(caption, terms, cells, footnote)

    def other_coefficients(self) -> Coefficients | None:
        """The MLE's, beside the stated ones; or the reverse."""
        results = self.results
        other, kind = (OLS, "t") if results.stated == MLE else (MLE, "normal")
        if other not in results.models:
            return None
        caption = "Least squares, with t intervals"
        if other == MLE:
            caption = "Maximum-likelihood estimates, with normal intervals"
        footnote = (
            "An alternative to the stated intervals. Standard errors: "
            f"{results.covariance_of(other)}. {self._on_normal_intervals}"
        )
        cells = partial(estimate_cells, results, kind=kind)
        return Coefficients(caption, results.models[other].terms, cells, footnote)

    @property
    def _on_normal_intervals(self) -> str:
        results, linear = self.results, self.linear
        if results.covariance_of(MLE) != "classical":
            least = percent(results.normal_coverage, 1)
            return f"A normal interval takes them as known, so it can cover as little as {least}."
        size = count(results.data.rows_used - linear.df_resid, "coefficient") + self.also_counted
        return (
            f"With {count(results.data.rows_used, 'row')} and {size}, a classical "
            f"{level_text(results.level)} normal interval truly covers "
            f"{percent(linear.normal_coverage, 1)} of the time if the errors are independent and "
            "normal, with equal variance."
        )

    def term_tests(self) -> Table:
        rows = [
            {
                "Term": self.results.naming.label(t.term),
                "df": whole(t.df),
                "F": figure(t.statistic, 3),
                "p": p_value(t.p_value),
                "VIF": figure(t.vif, 3),
                "SE inflation": figure(t.vif ** (0.5 / max(t.df, 1)), 2),
            }
            for t in self.linear.anova
        ]
        footnote = (
            "VIF is the generalised variance inflation factor: 1 means no collinearity. "
            "SE inflation is what that multiplies the term's standard errors by."
        )
        if any(term.factors[1:] for term in self.results.encoding.terms):
            footnote += (
                " A part of an interaction is tested as if that were absent, which is another "
                "question than its finding's or its coefficient's."
            )
        return table("terms", "Type II tests of each term.", rows, footnote)

    def blocks(self) -> list[Block]:
        """On its other parameters."""
        return []

    def charts(self) -> "list[Chart]":
        return []

    def summary_chart(self) -> "Chart | None":
        """For a summary that has no finding to draw."""
        return None

    def likelihood_facts(self) -> list[Fact]:
        mle = self.results.models[MLE]
        counted = f"counting coefficients{self.also_counted or ' only'}"
        return [
            ("Log-likelihood", to_precision(mle.log_likelihood, 0.1), ""),
            ("AIC", to_precision(mle.aic, 0.1), counted),
            ("BIC", to_precision(mle.bic, 0.1), ""),
            ("Residual SD, maximum likelihood", figure(mle.sigma), self.mle_sigma),
        ]

    def fit_facts(self) -> list[Fact]:
        linear, ols, level = self.linear, self.results.tested, level_text(self.results.level)
        interval = f"{level} CI {figure(ols.sigma_low)} to {figure(ols.sigma_high)}"
        about = "" if linear.centred else "about zero, not the mean"
        return [
            ("Residual SD", figure(ols.sigma), interval if ols.sigma_high > 0 else ""),
            ("R²", to_precision(linear.r_squared, 0.001), about),
            ("Adjusted R²", to_precision(linear.adj_r_squared, 0.001), ""),
        ]

    @property
    def examined_rows(self) -> int:
        return self.results.data.rows_used

    def about_residuals(self) -> list[str]:
        return []

    def fitted(self) -> list[str]:
        """For the methods: the sentences on how the coefficients were estimated."""
        how = "least squares, which is maximum likelihood under normal errors (Seber and Lee 2003)."
        weights = self.weights()
        return [f"Coefficients were estimated by {'weighted ' * bool(weights)}{how}", *weights]

    def weights(self) -> list[str]:
        name = self.results.data.weights and words.name(self.results, self.results.data.weights)
        how = ", as inverse variances" * (not words.has_note(self.results, "weight_type_unknown"))
        return [f"Observations were weighted by {name}{how}."] if name else []

    def degrees(self) -> str:
        """Those of the t distribution, under errors that are not robust."""
        return f"{self.linear.df_resid:,} degrees of freedom"

    def formulas(self, variance: str) -> list[Block]:
        squares, weights = "residual sum of squares", ""
        if self.results.data.weights:
            squares, weights = f"weighted {squares}", " + ½ Σ log w"
        return [
            Paragraph(
                f"The response is a linear function of the terms{self.also_in_model} plus "
                f"independent normal errors of variance {variance}. With RSS the {squares} over "
                "n rows, the log-likelihood is"
            ),
            Paragraph(f"ℓ(β, σ) = −(n / 2) log(2πσ²) − RSS(β) / (2σ²){weights}", style="formula"),
            Paragraph(
                "Its maximum is at the least-squares coefficients, with σ² = RSS / n. The "
                f"classical covariance is the inverse of the Fisher information{self.within}."
            ),
        ]


@cache
def _combined(parts: tuple[str, ...]) -> type[Description]:
    return type("Description", (*(resolve_name(DESCRIPTIONS[p]) for p in parts), Description), {})


def described(results: Results) -> Description:
    parts = tuple(part for part in DESCRIPTIONS if getattr(results.structure, part))
    return _combined(parts)(results)


def smooth_table(results: Results, name: str = "smooths", where: str = "") -> Table:
    def named(smooth: SmoothTerm) -> str:
        column, inside = words.name(results, smooth.variable), results.naming.terms[smooth.term]
        return column if column == inside else f"{column}, as {inside}"

    rows = [
        {
            "Smooth of": named(s),
            "Effective df": to_precision(s.effective_df, 0.5),
            "F": figure(s.statistic, 3),
            "p": p_value(s.p_value),
            "Shape": words.capital(s.shape) or "Uncertain",
        }
        for s in results.structure.smooths
    ]
    footnote = (
        "An effective df of 1 is a straight line. The test is that the curve is flat; its p-value "
        "is approximate, and not corrected for testing several. A shape is over the middle 98% "
        "of the rows, with any other terms held fixed."
    )
    if any(math.isnan(s.p_value) for s in results.structure.smooths):
        footnote += " A dash is for a test that too few rows or clusters support."
    caption = f"How {words.response(results, again=True)} changes along each smooth{where}."
    return table(name, caption, rows, footnote)
