"""What the page says of a survey's design."""

from inferreg.formatting import count
from inferreg.report import words
from inferreg.report.blocks import Block, Paragraph
from inferreg.report.description import Description, Fact


class SurveyFit(Description):
    has_leverage_chart = False

    def likelihood_facts(self) -> list[Fact]:
        return []

    def about_residuals(self) -> list[str]:
        return ["The checks are of the same model without the weights."]

    def fitted(self) -> list[str]:
        survey, results = self.results.structure.survey, self.results
        assert survey
        by = f" by {words.name(results, results.data.weights)}" if results.data.weights else ""
        within = f" in {count(survey.n_strata, 'stratum', 'strata')}" if survey.strata else ""
        units = count(survey.units, "sampling unit")
        return [f"We used least squares, weighted{by} to the population, with {units}{within}."]

    def degrees(self) -> str:
        return f"the design's {self.results.tested.prediction_df:,.0f} degrees of freedom"

    def formulas(self, variance: str) -> list[Block]:
        return [Paragraph("The weights are not inverse variances, so there is no likelihood.")]
