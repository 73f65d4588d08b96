"""A linear mixed model, by REML or maximum likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.mixed import check_mixed
from inferreg.data.design.group_effects import GroupEffects
from inferreg.errors import InferregError
from inferreg.formatting import figure, level_text, listing
from inferreg.inference.absorbed.naming import effects_table
from inferreg.inference.diagnostics.residual_tests import ResidualTests, residual_tests
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.diagnostics.verdicts import Diagnostic
from inferreg.inference.mixed import shares
from inferreg.inference.mixed.checking import mixed_diagnostics, within_groups
from inferreg.inference.mixed.estimation import Estimated, estimate
from inferreg.inference.mixed.predicted import Predicted
from inferreg.inference.mixed.profile import deviation_intervals
from inferreg.inference.mixed.testing import mixed_likelihood_ratio
from inferreg.inference.prediction.conformal import Conformal
from inferreg.inference.prediction.predictor import NO_CONFORMAL, prediction_df
from inferreg.inference.regression import Regression
from inferreg.models.base import Fitted, Resampling, residuals_of
from inferreg.models.wald import WaldModel
from inferreg.notes import Note
from inferreg.options.declared import Settings
from inferreg.options.remedies import Remedy
from inferreg.results import records as r
from inferreg.tuning.nested import LeastSquaresProcedure


@dataclass(frozen=True, eq=False)
class MixedModel(WaldModel):
    estimated: Estimated

    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> "MixedModel":
        design = resampling.design
        if not design.random:
            raise InferregError(
                "A mixed model needs a random effect, in brackets: y ~ x + (1 | g)."
            )
        if design.clusters:
            raise InferregError(
                f"A mixed model takes no {Remedy('cluster')}: its random effects say how rows are "
                "related. Add (1 | g) for each grouping."
            )
        found = estimate(design, settings.method == "reml")
        regression = found.regression
        return cls(
            name, resampling, regression.fit.coef, LeastSquaresProcedure(), None, regression, found
        )

    @property
    def method(self) -> str:
        return "REML" if self.estimated.criterion.is_reml else "ML"

    @property
    def log_likelihood(self) -> float:
        return self.estimated.log_likelihood

    @property
    def effective_df(self) -> float:
        """The noise's variance is not counted, so that AIC compares with that of least squares."""
        return self.regression.fit.rank + len(self.estimated.minimum.x)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return (*self.design.notes, *self.regression.alias_notes(), *self.estimated.notes())

    @cached_property
    def predicted(self) -> Predicted:
        return Predicted(self.estimated)

    @property
    def groups(self) -> GroupEffects:
        return self.predicted.groups

    def likelihood_ratio(self, smaller: Fitted) -> pd.DataFrame:
        if not isinstance(smaller, WaldModel):
            raise InferregError("likelihood_ratio needs another fit from mixed, mle or ols.")
        theirs = smaller.estimated if isinstance(smaller, MixedModel) else smaller.regression
        return mixed_likelihood_ratio(self.estimated, theirs)

    def group_effects(self, level: float) -> pd.DataFrame:
        df = prediction_df(self.regression)
        return effects_table(self.groups, self.coef, self.predicted.errors, df, level)

    @cached_property
    def _intervals(self) -> dict[float, list[tuple[float, float]]]:
        return {}

    def variance_components(self, level: float) -> pd.DataFrame:
        if level not in self._intervals:
            self._intervals[level] = deviation_intervals(self.estimated, level)
        low, high = np.transpose(self._intervals[level])
        return shares.deviations(self.estimated).assign(conf_low=low, conf_high=high)

    @cached_property
    def shares(self) -> shares.Shares:
        return shares.Shares.of(self.estimated)

    @cached_property
    def examined(self) -> Regression:
        return within_groups(self.predicted)

    def residuals(self) -> tuple[Array, Array, Array]:
        """With each group's predicted effects in the fit."""
        return residuals_of(self.examined.design, self.coef)

    @cached_property
    def residual_tests(self) -> ResidualTests:
        return residual_tests(self.examined)

    @cached_property
    def diagnostics(self) -> dict[str, Diagnostic]:
        fit, seed = self.estimated, self.resampling.seed
        checks = mixed_diagnostics(fit, self.examined, self.residual_tests, seed)
        return {check.code: check for check in checks}

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity.of_one_view(self.regression)

    @property
    def to_rows(self) -> Array:
        return self.estimated.reduced.root[:-1, :-1].T

    @property
    def conformal(self) -> Conformal:
        raise InferregError(NO_CONFORMAL)

    def summary_lines(self, level: float) -> list[str]:
        (aic, bic), fit, icc = self.criteria, self.estimated, sum(self.shares.icc.values())
        groups = listing(f"{g.name} ({g.size:,})" for g in fit.layout.groupings)
        sizes = [
            f"{f'{group} {term}'.strip()} {figure(sd)}"
            for group, term, sd in shares.deviations(fit).itertuples(index=False)
        ]
        links = [
            f"{group} {term} with {other} {figure(value, 2)}"
            for group, term, other, value in shares.correlations(fit).itertuples(index=False)
        ]
        return [
            f"{self.rows_used}; groups: {groups}; {level_text(level)} t intervals on "
            "Satterthwaite's df",
            f"{self.method} log-likelihood {figure(self.log_likelihood, 6)}, AIC {figure(aic, 6)}, "
            f"BIC {figure(bic, 6)}, intraclass correlation {figure(icc, 3)}",
            f"Standard deviations: {', '.join(sizes)}",
            *([f"Correlations: {', '.join(links)}"] if links else []),
        ]

    def statistics(self) -> dict[str, float]:
        (aic, bic), icc = self.criteria, sum(self.shares.icc.values())
        return super().statistics() | {"aic": aic, "bic": bic, "sigma": self.sigma, "icc": icc}

    def record(self, level: float, deviations: Array) -> r.Model:
        model = super().record(level, deviations)
        return replace(model, sigma=self.sigma, prediction_df=prediction_df(self.regression))

    def cross_check(self, level: float) -> list[r.Check]:
        return check_mixed(self.name, self.estimated, self.resampling.seed)
