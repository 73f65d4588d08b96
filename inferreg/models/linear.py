"""Least squares, and the maximum-likelihood fit that shares its coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.linear import check_linear
from inferreg.errors import InferregError
from inferreg.formatting import figure, level_text, p_value, short
from inferreg.inference import expressions, hypotheses
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.diagnostics.residual_tests import ResidualTests, residual_tests
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.diagnostics.verdicts import Diagnostic, diagnose
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.questions import Questions
from inferreg.inference.effects.stored import StoredTerm, stored_terms
from inferreg.inference.likelihood import sigma_interval
from inferreg.inference.prediction.predictor import Geometry, Predictor, prediction_df
from inferreg.inference.regression import Regression, regress
from inferreg.models.base import Fitted, Resampling
from inferreg.notes import Note, remark
from inferreg.options.checks import choice, confidence_level
from inferreg.options.declared import Settings
from inferreg.registry import MLE
from inferreg.results import records as r
from inferreg.tuning.nested import LeastSquaresProcedure

_NO_TEST = (
    "The {} does not exist: the covariance is singular for it, as when there are fewer clusters "
    "than restrictions or a level has one row. Test fewer terms, or use classical errors."
)


@dataclass(frozen=True, eq=False)
class LeastSquaresModel(Fitted):
    regression: Regression

    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> "LeastSquaresModel":
        design = resampling.design
        chosen = CovarianceChoice.checked(settings.cov, settings.lags, len(design.clusters))
        found = regress(design, chosen, settings.solver, resampling.seed)
        return cls(name, resampling, found.fit.coef, LeastSquaresProcedure(), found.descent, found)

    def as_mle(self) -> "LeastSquaresModel":
        return replace(self, name=MLE, regression=self.regression.as_mle())

    @property
    def log_likelihood(self) -> float:
        return self.regression.log_likelihood

    @property
    def effective_df(self) -> float:
        return self.regression.fit.rank

    @property
    def sigma(self) -> float:
        return math.sqrt(self.regression.covariance.variance)

    def sigma_interval(self, level: float) -> tuple[float, float]:
        fit = self.regression.fit
        df = math.inf if self.regression.is_mle else fit.df_resid
        return sigma_interval(fit.rss, fit.n, df, level)

    @cached_property
    def overall(self) -> hypotheses.Wald:
        return hypotheses.overall_test(self.regression)

    @cached_property
    def residual_tests(self) -> ResidualTests:
        if not self.regression.fit.rss:
            raise InferregError("The fit is exact, so it has no residuals to examine.")
        return residual_tests(self.regression)

    @cached_property
    def diagnostics(self) -> dict[str, Diagnostic]:
        return {check.code: check for check in diagnose(self.regression, self.residual_tests)}

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity.of(self.regression, self.residual_tests.influential)

    @property
    def has_unequal_noise(self) -> bool:
        """It fails its check, and the chosen errors do not allow for that."""
        return self.diagnostics["unequal_variance"].verdict == "problem"

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        notes = [*self.design.notes, *self.regression.notes()]
        robust = self.regression.choice.robust and self.regression.fit.rss
        if robust and self.overall.df_num and math.isnan(self.overall.p_value):
            notes.append(remark("no_overall_test", _NO_TEST.format("overall F test")))
        return tuple(notes)

    def test(self, texts: Sequence[str], level: float) -> tuple[pd.DataFrame, list[Note]]:
        """With no hypothesis, the overall F test."""
        if texts:
            table = expressions.linear_test(self.regression, texts, level)
        elif self.overall.df_num:
            table = hypotheses.joint_table("overall", self.overall)
        else:
            raise InferregError("The model has only a mean, so there is no overall test.")
        return table, self._untestable(table, "test")

    def anova(self) -> tuple[pd.DataFrame, list[Note]]:
        table = hypotheses.anova(self.regression)
        return table, self._untestable(table[table["df"] > 0], "test of some terms")

    def _untestable(self, table: pd.DataFrame, what: str) -> list[Note]:
        lost = self.regression.fit.rss and table["p_value"].isna().any()
        return [remark("no_test", _NO_TEST.format(what))] if lost else []

    @cached_property
    def _averages(self) -> dict[str, Averages]:
        inputs = self.resampling.inputs
        return {"rows": Averages(inputs), "balanced": Averages(inputs, balanced=True)}

    @cached_property
    def stored_terms(self) -> list[StoredTerm]:
        return stored_terms(self.resampling.inputs)

    def questions(self, level: float, average: str = "rows") -> Questions:
        averages = self._averages[choice("average", average, self._averages)]
        return Questions(self.regression, averages, confidence_level(level), self.stored_terms)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return self.regression.table(level)

    def predictor(self) -> Predictor:
        return replace(
            super().predictor(),
            geometry=Geometry.of(self.regression),
            variance=self.regression.covariance.variance,
            df=prediction_df(self.regression),
        )

    def summary_lines(self, level: float) -> list[str]:
        regression, overall, (aic, bic) = self.regression, self.overall, self.criteria
        law, df = "t", f"{overall.df_num} and {short(overall.df_den)}"
        if regression.is_mle:
            law, df = "normal", str(overall.df_num)
        lines = [
            f"{self.rows_used}; standard errors: {regression.covariance.label}; "
            f"{level_text(level)} {law} intervals",
            f"sigma {figure(self.sigma)}, R² {figure(regression.r_squared)}, log-likelihood "
            f"{figure(self.log_likelihood, 6)}, AIC {figure(aic, 6)}, BIC {figure(bic, 6)}",
        ]
        if math.isfinite(overall.statistic):
            test = f"Overall F {figure(overall.statistic)} on {df} df"
            lines.append(f"{test}, p-value {p_value(overall.p_value)}")
        return lines

    def statistics(self) -> dict[str, float]:
        (aic, bic), r_squared = self.criteria, self.regression.r_squared
        own = {"aic": aic, "bic": bic, "sigma": self.sigma, "r_squared": r_squared}
        return super().statistics() | own

    def record(self, level: float, deviations: Array) -> r.Model:
        (low, high), df = self.sigma_interval(level), prediction_df(self.regression)
        model = super().record(level, deviations)
        return replace(model, sigma=self.sigma, sigma_low=low, sigma_high=high, prediction_df=df)

    def cross_check(self, level: float) -> list[r.Check]:
        return check_linear(self.name, self.regression, self.resampling.seed, level)


class MaximumLikelihood(LeastSquaresModel):
    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> LeastSquaresModel:
        return super().fit(name, resampling, settings).as_mle()
