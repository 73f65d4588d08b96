"""What the page says of multiple imputation, around what it says of the fit that is pooled."""

import math

from inferreg.formatting import count
from inferreg.report.blocks import Paragraph
from inferreg.report.description import Coefficients, Description, Fact, estimate_cells
from inferreg.report.tables import figure, p_value, percent
from inferreg.results.statements import Estimate
from inferreg.results.structure import Imputation


class ImputedFit(Description):
    @property
    def imputation(self) -> Imputation:
        assert self.results.structure.imputation
        return self.results.structure.imputation

    def filled(self) -> str:
        return f"imputed {self.imputation.data_sets} times over"

    def facts(self) -> list[Paragraph]:
        shares = self.imputation.missing_information
        shares = shares[self.results.encoding.intercept :] or shares
        most = percent(max((share for share in shares if not math.isnan(share)), default=0))
        text = (
            "The intervals allow for the imputation, if values are missing at random given the "
            f"model's observed ones. The fraction of missing information is up to {most}."
        )
        return [*super().facts(), Paragraph(text, "Imputation")]

    def coefficients(self) -> Coefficients:
        results, terms, pooled = self.results, self.results.tested.terms, self.imputation
        shares = dict(zip((t.term for t in terms), pooled.missing_information, strict=True))

        def cells(t: Estimate) -> dict[str, str]:
            pooling = {"df": figure(t.df, 2), "Missing": percent(shares.get(t.term, math.nan))}
            return estimate_cells(results, t, p=p_value(t.p_value)) | pooling

        caption = f"Estimates pooled over {pooled.data_sets} imputations"
        footnote = f"Covariance: {self.linear.covariance}, pooled by Rubin's rules; "
        footnote += "df are Barnard and Rubin's. Missing is the fraction of missing information."
        return Coefficients(caption, terms, cells, footnote)

    def other_coefficients(self) -> None:
        """The MLE's are the same."""

    def likelihood_facts(self) -> list[Fact]:
        return []

    @property
    def examined_rows(self) -> int:
        data, responses = self.results.data, self.results.encoding.response.node.columns()
        return data.rows_used - sum(data.filled_by_column.get(name, 0) for name in responses)

    def about_residuals(self) -> list[str]:
        rows = f"the {self.examined_rows:,} rows whose response was observed"
        said = f"The checks are of the first completed data set, in {rows}. "
        said += "Imputed values follow the model, so they weaken the checks."
        return [said, *super().about_residuals()]

    def fitted(self) -> list[str]:
        return [
            f"Missing values in {count(self.results.data.filled_rows, 'row')} were imputed "
            f"{self.imputation.data_sets} times, by chained equations compatible with this model "
            "(Bartlett et al. 2015), assuming that they were missing at random.",
            *super().fitted(),
            "The fits were pooled by Rubin's rules (Rubin 1987).",
        ]

    def degrees(self) -> str:
        return "degrees of freedom for imputed data (Barnard and Rubin 1999)"
