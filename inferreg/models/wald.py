"""What least squares and mixed models share: coefficients with a covariance, to ask things of."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from inferreg.arrays import Array
from inferreg.errors import InferregError
from inferreg.inference import expressions, hypotheses
from inferreg.inference.diagnostics.residual_tests import ResidualTests
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.diagnostics.verdicts import Diagnostic
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.questions import Questions
from inferreg.inference.effects.stored import StoredTerm, stored_terms
from inferreg.inference.prediction.predictor import Geometry, Predictor, prediction_df
from inferreg.inference.regression import Regression
from inferreg.models.base import Fitted
from inferreg.notes import Note, remark
from inferreg.options.checks import choice, confidence_level

NO_TEST = (
    "The {} does not exist: these standard errors rest on too few clusters or rows for so many "
    "restrictions, or a level has one row. Test fewer terms, or use classical errors."
)


@dataclass(frozen=True, eq=False)
class WaldModel(Fitted):
    regression: Regression

    @property
    @abstractmethod
    def residual_tests(self) -> ResidualTests: ...

    @property
    @abstractmethod
    def diagnostics(self) -> dict[str, Diagnostic]: ...

    @property
    @abstractmethod
    def sensitivity(self) -> Sensitivity:
        """The other views that a finding must survive."""

    @abstractmethod
    def likelihood_ratio(self, smaller: Fitted) -> pd.DataFrame: ...

    @abstractmethod
    def group_effects(self, level: float) -> pd.DataFrame: ...

    @property
    def examined(self) -> Regression:
        """The fit whose rows and residuals are checked."""
        return self.regression

    @property
    def has_unequal_noise(self) -> bool:
        """Whether findings should take robust errors, which the chosen ones are not."""
        return False

    @property
    def to_rows(self) -> Array | None:
        """From the fit's coordinates to those in which the rows are orthonormal, if they differ."""
        return None

    @property
    def sigma(self) -> float:
        return math.sqrt(self.regression.covariance.variance)

    @cached_property
    def overall(self) -> hypotheses.Wald:
        return hypotheses.overall_test(self.regression)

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
        return [remark("no_test", NO_TEST.format(what))] if lost else []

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
