"""Least squares, and the maximum-likelihood fit that shares its coefficients."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.absorbed import check_absorbed
from inferreg.crosscheck.linear import check_linear
from inferreg.errors import InferregError
from inferreg.formatting import figure, level_text, p_value, short
from inferreg.inference.absorbed.naming import effects_table
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.diagnostics.residual_tests import ResidualTests, residual_tests
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.diagnostics.verdicts import Diagnostic, diagnose
from inferreg.inference.likelihood import sigma_interval
from inferreg.inference.nested_fits import likelihood_ratio
from inferreg.inference.prediction.predictor import prediction_df
from inferreg.inference.regression import regress
from inferreg.models.base import Fitted, Resampling
from inferreg.models.wald import NO_TEST, WaldModel
from inferreg.notes import Note, remark
from inferreg.options.declared import Settings
from inferreg.registry import MLE
from inferreg.results import records as r
from inferreg.tuning.nested import LeastSquaresProcedure


@dataclass(frozen=True, eq=False)
class LeastSquaresModel(WaldModel):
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
        return self.regression.fit.parameters

    def sigma_interval(self, level: float) -> tuple[float, float]:
        fit = self.regression.fit
        df = math.inf if self.regression.is_mle else fit.df_resid
        return sigma_interval(fit.rss, fit.n, df, level)

    @cached_property
    def residual_tests(self) -> ResidualTests:
        if not self.regression.fit.rss:
            raise InferregError("The fit is exact, so it has no residuals to examine.")
        return residual_tests(self.examined)

    @cached_property
    def diagnostics(self) -> dict[str, Diagnostic]:
        checks = diagnose(self.examined, self.residual_tests, self.resampling.seed)
        return {check.code: check for check in checks}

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
            notes.append(remark("no_overall_test", NO_TEST.format("overall F test")))
        return tuple(notes)

    def likelihood_ratio(self, smaller: Fitted) -> pd.DataFrame:
        if smaller.resampling.imputations:
            return cast(LeastSquaresModel, smaller).likelihood_ratio(self)  # which says why not
        if not isinstance(smaller, LeastSquaresModel):
            raise InferregError("likelihood_ratio needs another fit from mle or ols.")
        return likelihood_ratio(self.regression, smaller.regression)

    def group_effects(self, level: float) -> pd.DataFrame:
        if not self.groups:
            raise InferregError("The model has no absorbed effects. Write them as y ~ x | g.")
        return effects_table(self.groups, self.coef, None, math.nan, level)

    def summary_lines(self, level: float) -> list[str]:
        regression, overall, (aic, bic) = self.regression, self.overall, self.criteria
        law, df = "t", f"{overall.df_num} and {short(overall.df_den)}"
        if regression.is_mle:
            law, df = "normal", str(overall.df_num)
        within = f" ({figure(regression.within_r_squared)} within)" if self.design.within else ""
        lines = [
            f"{self.rows_used}; standard errors: {regression.covariance.label}; "
            f"{level_text(level)} {law} intervals",
            f"sigma {figure(self.sigma)}, R² {figure(regression.r_squared)}{within}, "
            f"log-likelihood {figure(self.log_likelihood, 6)}, AIC {figure(aic, 6)}, "
            f"BIC {figure(bic, 6)}",
        ]
        if math.isfinite(overall.statistic):
            test = f"Overall F {figure(overall.statistic)} on {df} df"
            lines.append(f"{test}, p-value {p_value(overall.p_value)}")
        return lines

    def statistics(self) -> dict[str, float]:
        (aic, bic), r_squared = self.criteria, self.regression.r_squared
        own = {"aic": aic, "bic": bic, "sigma": self.sigma, "r_squared": r_squared}
        if self.design.within:
            own["within_r_squared"] = self.regression.within_r_squared
        return super().statistics() | own

    def record(self, level: float, deviations: Array) -> r.Model:
        (low, high), df = self.sigma_interval(level), prediction_df(self.regression)
        model = super().record(level, deviations)
        return replace(model, sigma=self.sigma, sigma_low=low, sigma_high=high, prediction_df=df)

    def cross_check(self, level: float) -> list[r.Check]:
        check = check_absorbed if self.design.within else check_linear
        return check(self.name, self.regression, self.resampling.seed, level)


class MaximumLikelihood(LeastSquaresModel):
    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> LeastSquaresModel:
        return super().fit(name, resampling, settings).as_mle()
