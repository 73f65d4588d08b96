"""The result of `mle` and `ols`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from inferreg.arrays import Array, root
from inferreg.errors import InferregError
from inferreg.formatting import figure, listing, p_value, short
from inferreg.inference import expressions, hypotheses
from inferreg.inference.diagnostics.influence import influence, variance_inflation
from inferreg.inference.diagnostics.residual_tests import ResidualTests, residual_tests
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.diagnostics.verdicts import diagnose
from inferreg.inference.likelihood import information_criteria, sigma_interval
from inferreg.inference.prediction.predictor import Geometry, Predictor, prediction_df
from inferreg.inference.regression import Regression
from inferreg.inference.tables import explained
from inferreg.models.base import Fit
from inferreg.notes import Note, caution, info, warn
from inferreg.solvers.gradient import Descent
from inferreg.tuning.nested import LeastSquaresProcedure, Procedure

_NO_TEST = (
    "The {} does not exist: the covariance is singular for it, as when there are fewer clusters "
    "than restrictions or a level has one row. Test fewer terms, or use classical errors."
)


def trace_table(descent: Descent | None) -> pd.DataFrame | None:
    if descent is None:
        return None
    table = pd.DataFrame(descent.trace, columns=["iteration", "objective", "gradient_norm"])
    return table.astype({"iteration": int})


def _texts(texts: str | Sequence[str]) -> list[str]:
    return list(texts) if isinstance(texts, list | tuple) and texts else [texts]  # type: ignore[list-item]


@dataclass(frozen=True, repr=False, eq=False)
class LinearFit(Fit):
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

    _regression: Regression

    @property
    def _coef(self) -> Array:
        return self._regression.fit.coef

    @property
    def _procedure(self) -> Procedure:
        return LeastSquaresProcedure()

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
        variances = self._regression.covariance.variances(self._regression.loadings)
        return pd.Series(root(variances), self._terms, name="std_error")

    @property
    def covariance(self) -> pd.DataFrame:
        matrix = self._regression.covariance.matrix(self._regression.loadings)
        return pd.DataFrame(matrix, self._terms, self._terms)

    @property
    def sigma(self) -> float:
        """The noise's standard deviation: from RSS/n for `mle`, and RSS/(n - rank) for `ols`."""
        return math.sqrt(self._regression.covariance.variance)

    @property
    def log_likelihood(self) -> float:
        return self._regression.log_likelihood

    @property
    def aic(self) -> float:
        return information_criteria(self.log_likelihood, self._regression.fit.rank, self.n_obs)[0]

    @property
    def bic(self) -> float:
        return information_criteria(self.log_likelihood, self._regression.fit.rank, self.n_obs)[1]

    @property
    def r_squared(self) -> float:
        """Centred, unless the model does not span a constant; a note then says so."""
        return self._regression.r_squared

    @property
    def adj_r_squared(self) -> float:
        return self._regression.adj_r_squared

    @property
    def df_resid(self) -> int:
        return self._regression.fit.df_resid

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        return trace_table(self._regression.descent)

    @cached_property
    def _overall(self) -> hypotheses.Wald:
        return hypotheses.overall_test(self._regression)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        notes = [*self._design.notes, *self._regression.notes()]
        robust = self._regression.choice.kind != "classical" and self._regression.fit.rss
        if robust and self._overall.df_num and math.isnan(self._overall.p_value):
            notes.append(info("no_overall_test", _NO_TEST.format("overall F test")))
        return tuple(notes)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval."""
        return self._regression.table(level)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `conf_low` and `conf_high` of `table`."""
        return self.table(level)[["conf_low", "conf_high"]]

    def sigma_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Asymptotic for `mle`, and exact for `ols`. Both lean heavily on Gaussian noise."""
        if self._regression.choice.kind != "classical":
            message = (
                "The interval for sigma assumes independent Gaussian noise of one size, whatever "
                "the covariance, and is otherwise too narrow."
            )
            warn([caution("sigma_assumes_equal_noise", message)])
        return self._sigma_interval(level)

    def _sigma_interval(self, level: float) -> tuple[float, float]:
        df = math.inf if self._regression.is_mle else self.df_resid
        return sigma_interval(self._regression.fit.rss, self.n_obs, df, level)

    def test(
        self, hypothesis: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Test linear restrictions such as ``"a = b"`` or ``"a = 0, b = 2*c"``; one row.

        One restriction gives the estimate of left minus right, with its t or z test. Several give
        an F statistic on `restrictions` and `df` degrees of freedom. With no hypothesis, this is
        the overall F test.
        """
        if hypothesis is None and not self._overall.df_num:
            raise InferregError("The model has only a mean, so there is no overall test.")
        if hypothesis is None:
            table = hypotheses.joint_table("overall", self._overall)
        else:
            table = expressions.linear_test(self._regression, _texts(hypothesis), level)
        if self._regression.fit.rss and table["p_value"].isna().any():
            warn([caution("no_test", _NO_TEST.format("test"))])
        return table

    def anova(self) -> pd.DataFrame:
        """A type II F test of each term as a whole, under the fit's covariance."""
        table = hypotheses.anova(self._regression)
        if self._regression.fit.rss and (table["p_value"].isna() & (table["df"] > 0)).any():
            warn([caution("no_test", _NO_TEST.format("test of some terms"))])
        return table

    def likelihood_ratio(self, smaller: "LinearFit") -> pd.DataFrame:
        """The chi-squared test against a nested fit on the same rows; `p_exact` is the F test's."""
        if not isinstance(smaller, LinearFit):
            raise InferregError("likelihood_ratio needs another fit from mle or ols.")
        return hypotheses.likelihood_ratio(self._regression, smaller._regression)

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

    def influence(self) -> pd.DataFrame:
        """For each row used: fitted value, residuals, leverage and Cook's distance."""
        table = influence(self._regression)
        if len(pinned := table.index[table["leverage"] == 1]):
            message = (
                f"The fit passes exactly through the rows labelled {listing(pinned)} (leverage 1), "
                "so they have no standardised residual or Cook's distance."
            )
            warn([caution("leverage_one", message)])
        return table

    def vif(self) -> pd.Series:
        """The generalised variance inflation factor of each term."""
        return variance_inflation(self._regression)

    @cached_property
    def _residual_tests(self) -> ResidualTests:
        if not self._regression.fit.rss:
            raise InferregError("The fit is exact, so it has no residuals to examine.")
        return residual_tests(self._regression)

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        return Sensitivity.of(self._regression, self._residual_tests.influential)

    def diagnostics(self) -> pd.DataFrame:
        """A verdict on each assumption, with its consequence and a remedy."""
        rows = map(vars, diagnose(self._regression, self._residual_tests))
        return pd.DataFrame(rows).set_index("code")

    def sensitivity(self, level: float = 0.95) -> pd.DataFrame:
        """Each t interval under classical and robust errors, and without influential rows.

        `changes` marks the terms for which the three do not agree on whether zero is excluded.
        """
        view = self._sensitivity
        rows = ", ".join(map(str, self._design.labels(view.trimmed_rows)))
        return explained(
            view.table(level), robust=view.robust.label, trimmed=f"without the rows labelled {rows}"
        )

    def _predictor(self) -> Predictor:
        regression = self._regression
        return replace(
            super()._predictor(),
            geometry=Geometry.of(regression),
            variance=regression.covariance.variance,
            df=prediction_df(regression),
        )

    def _heading(self) -> list[str]:
        regression, overall = self._regression, self._overall
        title, law = (
            ("Maximum likelihood", "normal") if regression.is_mle else ("Least squares", "t")
        )
        lines = [
            f"{title}: {self._design.origin.formula[:200]}",
            f"{self._rows_line()}; standard errors: {regression.covariance.label}; "
            f"95% {law} intervals",
            f"sigma {figure(self.sigma)}, R² {figure(self.r_squared)}, log-likelihood "
            f"{figure(self.log_likelihood, 6)}, AIC {figure(self.aic, 6)}, "
            f"BIC {figure(self.bic, 6)}",
        ]
        if math.isfinite(overall.statistic):
            df = f"{overall.df_num}" + f" and {short(overall.df_den)}" * (not regression.is_mle)
            test = f"Overall F {figure(overall.statistic)} on {df} df"
            lines.append(f"{test}, p-value {p_value(overall.p_value)}")
        return lines
