"""What the results of `mle`, `ols` and `mixed` share: errors, tests, means and contrasts."""

from collections.abc import Sequence
from typing import Any, TypeVar

import pandas as pd

from inferreg.arrays import root
from inferreg.errors import InferregError
from inferreg.fits.base import Fit, model_of
from inferreg.inference.regression import Regression
from inferreg.models.wald import WaldModel
from inferreg.notes import warn
from inferreg.options import checks

Model = TypeVar("Model", bound=WaldModel)


def as_texts(texts: str | Sequence[str]) -> list[str]:
    return list(texts) if isinstance(texts, list | tuple) and texts else [texts]  # type: ignore[list-item]


class WaldFit(Fit[Model]):
    """Coefficients with a covariance."""

    @property
    def _regression(self) -> Regression:
        return self._model.regression

    @property
    def _terms(self) -> pd.Index:
        return pd.Index(self._regression.names, name="term")

    @property
    def coef(self) -> pd.Series:
        """The coefficients, without those that are aliased."""
        return pd.Series(self._regression.coef, self._terms, name="estimate")

    @property
    def aliased(self) -> list[str]:
        """Columns left out because earlier ones already give them exactly."""
        return self._regression.aliased

    @property
    def std_error(self) -> pd.Series:
        """The standard errors, under the chosen covariance."""
        variances = self._regression.covariance.variances(self._regression.loadings)
        return pd.Series(root(variances), self._terms, name="std_error")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        matrix = self._regression.covariance.matrix(self._regression.loadings)
        return pd.DataFrame(matrix, self._terms, self._terms)

    @property
    def sigma(self) -> float:
        """The noise's standard deviation: from RSS/n for `mle`, and RSS/(n - rank) for `ols`."""
        return self._model.sigma

    @property
    def aic(self) -> float:
        """Akaike's criterion. It does not count the noise's variance, so R's is 2 more."""
        return self._model.criteria[0]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count as `aic`."""
        return self._model.criteria[1]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval.

        After multiple imputation, `fmi` is each one's fraction of missing information.
        """
        return self._model.table(level)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `conf_low` and `conf_high` of `table`."""
        return self.table(level)[["conf_low", "conf_high"]]

    def test(
        self, hypothesis: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Test linear restrictions such as ``"a = b"`` or ``"a = 0, b = 2*c"``; one row.

        One restriction gives the estimate of left minus right, with its t or z test. Several give
        an F statistic on `restrictions` and `df` degrees of freedom. With no hypothesis, this is
        the overall F test.
        """
        table, notes = self._model.test([] if hypothesis is None else as_texts(hypothesis), level)
        warn(notes)
        return table

    def anova(self) -> pd.DataFrame:
        """A type II F test of each term as a whole, under the fit's covariance."""
        table, notes = self._model.anova()
        warn(notes)
        return table

    def means(
        self,
        column: str,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        average: str = "rows",
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The adjusted mean at each level of a column, on the scale of the formula's left side.

        The column is set to that level on every row used, and the predictions are averaged.

        Parameters
        ----------
        by
            Columns to set as well, to each of their values in turn. A number with more than 12
            values is set to its quartiles. The rows of the table are then named "level | by".
        at
            The values to use, which a number with more than 12 values needs. A mapping gives
            values for several columns.
        average
            "rows" averages over the rows used. "balanced" gives the levels of every other factor
            equal weight, and puts numbers at their means, as R's emmeans does.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("body_mass_g ~ species + sex", ir.datasets.penguins())
        >>> fit.means("species")["estimate"].round().to_dict()
        {'Adelie': 3709.0, 'Chinstrap': 3736.0, 'Gentoo': 5087.0}
        """
        table, notes = self._model.questions(level, average).means(column, by, at)
        warn(notes)
        return table

    def contrasts(
        self,
        column: str,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        against: Any = None,
        adjust: str | None = None,
        average: str = "rows",
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Differences between the `means` of a column: the later level less the earlier.

        Parameters
        ----------
        by, at, average
            As for `means`.
        against
            A level to take from each of the others, in place of all pairs.
        adjust
            "tukey" (the default for all pairs), "bonferroni" (the default with `against`) or
            "none". It changes the p-values and the intervals, within each value of `by`.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("body_mass_g ~ species + sex", ir.datasets.penguins())
        >>> fit.contrasts("species", against="Adelie")["estimate"].round().to_dict()
        {'Chinstrap - Adelie': 27.0, 'Gentoo - Adelie': 1378.0}
        """
        questions = self._model.questions(level, average)
        table, notes = questions.contrasts(column, by, at, against, adjust)
        warn(notes)
        return table

    def slopes(
        self,
        column: str,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The derivative along a column, through every term that uses it, averaged over the rows.

        Parameters
        ----------
        by
            As for `means`.
        at
            Values of the column at which to take the slope, in place of each row's own. A mapping
            gives values for several columns.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("body_mass_g ~ bill_depth_mm * sex", ir.datasets.penguins())
        >>> fit.slopes("bill_depth_mm", by="sex").index.tolist()
        ['bill_depth_mm | female', 'bill_depth_mm | male']
        """
        table, notes = self._model.questions(level).slopes(column, by, at)
        warn(notes)
        return table

    def diagnostics(self) -> pd.DataFrame:
        """A verdict on each assumption, with its consequence and a remedy."""
        rows = map(vars, self._model.diagnostics.values())
        return pd.DataFrame(rows).set_index("code").drop(columns=["is_sorted", "rows"])

    def likelihood_ratio(self, smaller: "WaldFit[Any]") -> pd.DataFrame:
        """The chi-squared test against a nested fit on the same rows.

        For least squares, `p_exact` is the F test's. A mixed model may be tested against least
        squares too. It is refitted by ML if the terms differ, and its p-value allows for a
        variance of zero being on the boundary; the table's ``attrs`` say what was done.
        """
        if not isinstance(smaller, Fit):
            raise InferregError("likelihood_ratio needs another fit from mle or ols, or mixed.")
        return self._model.likelihood_ratio(model_of(smaller))

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's effect, in the standard columns, with its `group`, `level` and `effect`.

        Random effects are deviations from the coefficients, with intervals unless their variance
        is zero. Absorbed effects have none: those of the first grouping hold the intercept, and
        each other grouping's are relative to its first level in the same connected set.
        """
        return self._model.group_effects(checks.confidence_level(level))
