"""What the page says of a structure in the residuals, around any random effects."""

from typing import TYPE_CHECKING

from inferreg.formatting import short
from inferreg.report import description
from inferreg.report.blocks import Block, Charts, Fold, Paragraph
from inferreg.report.description import Coefficients, Description, Fact, estimate_cells
from inferreg.report.tables import Number, Table, figure, p_value, table, to_precision, whole
from inferreg.results.statements import Estimate
from inferreg.results.structure import KINDS, NoisePart

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart

_SIMPLER = KINDS | {"": "no correlation", "equal": "one SD for all rows"}


class Modelled(Description):
    """What every fit by REML or ML shares."""

    has_interval_chart = has_leverage_chart = False

    @property
    def method(self) -> str:
        part = self.results.structure.random or self.results.structure.noise
        return part.method if part else ""

    @property
    def method_in_words(self) -> str:
        return "restricted " * (self.method == "REML") + "maximum likelihood"

    def coefficients(self) -> Coefficients:
        def cells(t: Estimate) -> dict[str, str]:
            return estimate_cells(self.results, t, df=figure(t.df, 3), p=p_value(t.p_value))

        caption = "Fixed effects" if self.results.structure.random else "Regression coefficients"
        footnote = "The degrees of freedom (df) are Satterthwaite's."
        if self.linear.geometry.meat is not None:
            footnote = f"Standard errors: {self.linear.covariance}."
        return Coefficients(caption, self.results.tested.terms, cells, footnote)

    def term_tests(self) -> Table:
        rows = []
        for t in self.linear.anova:
            degrees = {"df|term": whole(t.df), "df|error": Number(short(t.df_resid, 3), t.df_resid)}
            test = {"F": figure(t.statistic, 3), "p": p_value(t.p_value)}
            rows.append({"Term": self.results.naming.label(t.term), **degrees, **test})
        return table("terms", "Type II tests of each term.", rows)

    def likelihood_facts(self) -> list[Fact]:
        model, method = self.results.tested, self.method
        caveat = "compare only fits with the same terms" if method == "REML" else ""
        counted = "counting all parameters but the residual variance"
        likelihood = f"Log-likelihood, {method}", to_precision(model.log_likelihood, 0.1), caveat
        aic, bic = to_precision(model.aic, 0.1), to_precision(model.bic, 0.1)
        return [likelihood, ("AIC", aic, counted), ("BIC", bic, "")]

    def fit_facts(self) -> list[Fact]:
        return []

    def degrees(self) -> str:
        if self.linear.covariance == "Kenward-Roger":
            return "Kenward and Roger's degrees of freedom"
        return "approximate degrees of freedom (Satterthwaite 1946)"


class StructuredNoise(Modelled):
    @property
    def noise(self) -> NoisePart:
        assert self.results.structure.noise
        return self.results.structure.noise

    @property
    def _structure(self) -> str:
        return self.noise.in_words(self.results.naming) or "one SD and no correlation"

    def _name(self, parameter: str) -> str:
        kind, _, rest = parameter.removesuffix("]").partition("[")
        if kind.startswith("log_sd:"):
            return f"Slope of log SD on {self.results.naming.column(parameter[7:])}"
        if kind == "rho" and self.noise.kind in ("ar1", "toep"):
            unit = "visit" if self.noise.visits else "unit"
            return f"Correlation, {rest or 1} {unit}{'s' * (rest not in ('', '1'))} apart"
        return ("Correlation" if kind == "rho" else "SD") + f": {rest}" * bool(rest)

    def facts(self) -> list[Paragraph]:
        said = [f"The residuals were given {self._structure}."]
        for kind, what in (("sd", "Their SD"), ("rho", "The correlation")):
            found = {p.term: p.estimate for p in self.noise.parameters if p.term.startswith(kind)}
            ends = [figure(end(found.values(), default=0), 2) for end in (min, max)]
            if len(found) > 1:
                said.append(f"{what} runs from {ends[0]} to {ends[1]}.")
            elif found and kind == "rho":
                name = self._name(min(found)).partition(":")[0].lower().replace(",", "")
                said.append(f"The {name} is {ends[0]}.")
        return [*super().facts(), Paragraph(" ".join(said), "Residuals")]

    def conclusion(self) -> str:
        if self.results.structure.random:
            return super().conclusion()
        return f"The estimates allow for residuals with {self._structure}."

    def blocks(self) -> list[Block]:
        results, aic = self.results, self.results.tested.aic
        parameters = [
            {"Parameter": self._name(p.term), "Estimate": figure(p.estimate, 3)}
            | description.interval_cells(results, (figure(p.conf_low, 3), figure(p.conf_high, 3)))
            for p in self.noise.parameters
        ]
        rivals = {"As fitted": aic} | {f"With {_SIMPLER[k]}": v for k, v in self.noise.aic.items()}
        rows = [{"Residuals": name, "AIC": to_precision(v, 0.1)} for name, v in rivals.items()]
        compared = table("structures", "Simpler structures.", rows, "The least AIC fits best.")
        listed = table("noise", "Parameters of the residuals.", parameters, "Intervals are Wald's.")
        folded = Fold("Parameters of the residuals", [listed])
        return [*super().blocks(), Charts(self._pictures()), compared, folded]

    def _pictures(self) -> "list[Chart]":
        from inferreg.report.charts.residuals import noise_charts

        return list(noise_charts(self.results, self.noise))

    def charts(self) -> "list[Chart]":
        return [*super().charts(), *self._pictures()]

    def about_residuals(self) -> list[str]:
        said = "The residuals are whitened: freed of the fitted correlation and unequal SDs."
        return [*super().about_residuals(), said]

    def fitted(self) -> list[str]:
        if self.results.structure.random:
            return [*super().fitted(), f"The residuals had {self._structure}."]
        used = "We used generalised least squares (Pinheiro and Bates 2000)"
        said = [f"{used}, with {self._structure}, fitted by {self.method_in_words}."]
        if self.noise.visits and any(item.cause == "missing" for item in self.results.data.dropped):
            said.append("All observed visits were used, taking the others as missing at random.")
        return [*said, *self.weights()]

    def formulas(self, variance: str) -> list[Block]:
        text = (
            "The residuals ε are normal, with each row's relative SD in D and a subject's "
            "correlations in R. Those maximise the likelihood, or for REML that of the residuals."
        )
        mixed = super().formulas(variance)[1:] if self.results.structure.random else []
        formula = "Var(ε) = σ² D R D" if mixed else "y = Xβ + ε,  Var(ε) = σ² D R D"
        return [*mixed, Paragraph(text), Paragraph(formula, style="formula")]
