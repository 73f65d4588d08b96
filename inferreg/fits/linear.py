"""The result of `mle` and `ols`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from inferreg.arrays import root
from inferreg.errors import InferregError
from inferreg.fits.base import Fit, model_of, trace_table
from inferreg.formatting import listing
from inferreg.inference import expressions, hypotheses
from inferreg.inference.bootstrap import wild_bootstrap
from inferreg.inference.diagnostics.influence import influence, variance_inflation
from inferreg.inference.regression import Regression
from inferreg.inference.tables import explained
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import remark, warn
from inferreg.options import checks


def _texts(texts: str | Sequence[str]) -> list[str]:
    return list(texts) if isinstance(texts, list | tuple) and texts else [texts]  # type: ignore[list-item]


class LinearFit(Fit[LeastSquaresModel]):
    """A Gaussian linear model, from `mle` (normal intervals) or `ols` (Student's t).

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ols("progression ~ bmi + bp", ir.datasets.diabetes())
    >>> round(fit.r_squared, 3), fit.df_resid
    (0.396, 439)
    >>> fit.test("bmi = bp")["p_value"].item() < 0.001
    True
    """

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
        """Akaike's criterion. It counts the coefficients, as statsmodels does; R's is 2 more."""
        return self._model.criteria[0]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count as `aic`."""
        return self._model.criteria[1]

    @property
    def r_squared(self) -> float:
        """Centred, unless the model does not span a constant; a note then says so."""
        return self._regression.r_squared

    @property
    def adj_r_squared(self) -> float:
        """R², less what this many coefficients would explain by chance."""
        return self._regression.adj_r_squared

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients estimated."""
        return self._regression.fit.df_resid

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        return trace_table(self._model)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval."""
        return self._regression.table(level)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `conf_low` and `conf_high` of `table`."""
        return self.table(level)[["conf_low", "conf_high"]]

    def sigma_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Asymptotic for `mle`, and exact for `ols`. Both lean heavily on Gaussian noise."""
        if self._regression.choice.robust:
            message = (
                "The interval for sigma assumes independent Gaussian noise of one size, whatever "
                "the covariance, and is otherwise too narrow."
            )
            warn([remark("sigma_assumes_equal_noise", message)])
        return self._model.sigma_interval(level)

    def test(
        self, hypothesis: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Test linear restrictions such as ``"a = b"`` or ``"a = 0, b = 2*c"``; one row.

        One restriction gives the estimate of left minus right, with its t or z test. Several give
        an F statistic on `restrictions` and `df` degrees of freedom. With no hypothesis, this is
        the overall F test.
        """
        table, notes = self._model.test([] if hypothesis is None else _texts(hypothesis), level)
        warn(notes)
        return table

    def bootstrap(
        self, term: str | Sequence[str], draws: int = 999, seed: int = 0, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A coefficient's p-value and interval by the restricted wild bootstrap.

        It is for a term that few rows or clusters decide, where robust intervals are too narrow.
        Signs are drawn for whole clusters if the fit has them. An end can be infinite.

        Parameters
        ----------
        term
            A coefficient; or a term or a column, for a row for each of its coefficients.
        draws
            The number of random sets of signs. If there are no more in all, each is used once.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.bootstrap("bmi")[["conf_low", "conf_high"]].round().to_numpy().tolist()
        [[7.0, 10.0]]
        """
        table, notes = wild_bootstrap(
            self._regression,
            checks.texts("term", term),
            checks.whole_number("draws", draws, 1),
            checks.whole_number("seed", seed),
            checks.confidence_level(level),
        )
        warn(notes)
        return table

    def anova(self) -> pd.DataFrame:
        """A type II F test of each term as a whole, under the fit's covariance."""
        table, notes = self._model.anova()
        warn(notes)
        return table

    def likelihood_ratio(self, smaller: "LinearFit") -> pd.DataFrame:
        """The chi-squared test against a nested fit on the same rows; `p_exact` is the F test's."""
        if not isinstance(smaller, LinearFit):
            raise InferregError("likelihood_ratio needs another fit from mle or ols.")
        return hypotheses.likelihood_ratio(self._regression, model_of(smaller).regression)

    def derive(self, expression: str | Sequence[str], level: float = 0.95) -> pd.DataFrame:
        """A smooth function of the coefficients and `sigma`, with its delta-method interval.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.mle("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.derive("bmi / bp")["estimate"].round(1).item()
        6.2
        """
        table, notes = expressions.derive(self._regression, _texts(expression), level)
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

    def influence(self) -> pd.DataFrame:
        """For each row used: fitted value, residuals, leverage and Cook's distance."""
        table = influence(self._regression)
        if len(pinned := table.index[table["leverage"] == 1]):
            message = (
                f"The fit passes exactly through the rows labelled {listing(pinned)} (leverage 1), "
                "so they have no standardised residual or Cook's distance."
            )
            warn([remark("leverage_one", message)])
        return table

    def vif(self) -> pd.Series:
        """The generalised variance inflation factor of each term."""
        return variance_inflation(self._regression)

    def diagnostics(self) -> pd.DataFrame:
        """A verdict on each assumption, with its consequence and a remedy."""
        rows = map(vars, self._model.diagnostics.values())
        return pd.DataFrame(rows).set_index("code").drop(columns="is_sorted")

    def sensitivity(self, level: float = 0.95) -> pd.DataFrame:
        """Each t interval under classical and robust errors, and without influential rows.

        The `small_sample` columns give a fourth view: HC3, or CR2 for clusters, on each term's
        effective degrees of freedom. `changes` marks the terms for which the views do not agree on
        whether zero is excluded.
        """
        view = self._model.sensitivity
        rows = ", ".join(map(str, self._model.design.labels(view.trimmed_rows)))
        return explained(
            view.table(level),
            robust=view.robust.label,
            trimmed=f"without the rows labelled {rows}",
            small_sample=view.small_sample.label,
        )
