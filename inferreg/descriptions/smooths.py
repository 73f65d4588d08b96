"""What the page says of a model with smooths."""

from dataclasses import replace

from inferreg.formatting import listing
from inferreg.report import words
from inferreg.report.blocks import Block, Paragraph
from inferreg.report.description import Coefficients, Description, Fact, smooth_table
from inferreg.report.tables import figure, to_precision


class AdditiveModel(Description):
    has_interval_chart = False

    def coefficients(self) -> Coefficients:
        found, basis = super().coefficients(), set(self.results.encoding.smooth_names)
        terms = [term for term in found.terms if term.term not in basis]
        footnote = f"{found.footnote} The smooths are centred, so they average zero over the rows."
        return replace(found, terms=terms, footnote=footnote)

    def other_coefficients(self) -> None:
        return None

    def blocks(self) -> list[Block]:
        return [smooth_table(self.results), *super().blocks()]

    def likelihood_facts(self) -> list[Fact]:
        model = self.results.tested
        return [
            ("Effective df", figure(model.effective_df, 3), "in all"),
            ("Log-likelihood", to_precision(model.log_likelihood, 0.1), "at the penalised fit"),
            ("AIC", to_precision(model.aic, 0.1), "counting the effective df"),
        ]

    def fitted(self) -> list[str]:
        smooths = self.results.structure.smooths
        names = listing((words.name(self.results, s.variable) for s in smooths), 12)
        return [
            f"We modelled {names} by {'a ' * (not smooths[1:])}penalised natural cubic "
            f"spline{'s' * bool(smooths[1:])}, with the smoothness chosen by restricted maximum "
            "likelihood (Wood 2011). Intervals allow for the bias from smoothing (Wahba 1983), and "
            "take the smoothness as known.",
            *self.weights(),
        ]

    def degrees(self) -> str:
        return f"{figure(self.results.tested.prediction_df, 4)} degrees of freedom"

    def formulas(self, variance: str) -> list[Block]:
        return [
            Paragraph(f"The errors are normal, of variance {variance}. The coefficients minimise"),
            Paragraph("RSS(β) + Σ λ ∫ f″(x)² dx,  summed over the smooths", style="formula"),
            Paragraph("With S that penalty's matrix, their classical covariance is σ²(X′X + S)⁻¹."),
        ]
