"""The result of `mle` and `ols`, which share their coefficients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.absorbed import check_absorbed
from inferreg.crosscheck.linear import check_linear
from inferreg.crosscheck.plain import check_survey
from inferreg.formatting import figure, level_text, p_value, short
from inferreg.inference.bootstrap import wild_bootstrap
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.diagnostics.influence import variance_inflation
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import regress
from inferreg.inference.tables import explained
from inferreg.models.dataset import Dataset
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, remark, warn, warned
from inferreg.options import checks
from inferreg.options.declared import Settings
from inferreg.progress import showing_progress
from inferreg.registry import MLE
from inferreg.results import records as r


class LinearFit(WaldFit):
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

    _public: ClassVar[str] = (
        "adj_r_squared bootstrap df_resid r_squared sensitivity sigma_interval trace vif "
        "within_r_squared"
    )

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> Self:
        fit = super().of(name, dataset, settings)
        return fit.as_mle() if name == MLE else fit

    def as_mle(self) -> Self:
        return replace(self, name=MLE, estimates=self.estimates.as_mle())

    @property
    def r_squared(self) -> float:
        """Centred, unless the model does not span a constant; a note then says so."""
        return self.estimates.r_squared

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what absorbed effects leave; NaN without any."""
        return self.estimates.within_r_squared

    @property
    def adj_r_squared(self) -> float:
        """R², less what this many coefficients would explain by chance."""
        return self.estimates.adj_r_squared

    @property
    def df_resid(self) -> float:
        """The rows used, less the absorbed effects and the coefficients, or their effective df."""
        return self.estimates.fit.df_resid

    def sigma_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Asymptotic for `mle`, and exact for `ols`. Both lean heavily on Gaussian noise."""
        if self.estimates.choice.robust:
            message = (
                "The interval for sigma assumes independent normal residuals of equal variance, "
                "whatever the covariance, and is otherwise too narrow."
            )
            warn([remark("sigma_assumes_equal_noise", message)])
        return self.estimates.sigma_interval(level)

    @showing_progress()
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
        self.estimates.require_one_data_set("bootstrap")
        self._refuse_smooths("The bootstrap")
        terms = checks.texts("term", term)
        draws = checks.whole_number("draws", draws, 1, 1_000_000)
        seed, level = checks.whole_number("seed", seed), checks.confidence_level(level)
        return warned(*wild_bootstrap(self.estimates, terms, draws, seed, level))

    def vif(self) -> pd.Series:
        """The generalised variance inflation factor of each term."""
        return variance_inflation(self.estimates.examined)

    def sensitivity(self, level: float = 0.95) -> pd.DataFrame:
        """Each t interval under classical and robust errors, and without influential rows.

        The `small_sample` columns give a fourth view: HC2, or CR2 for clusters, on each term's
        effective degrees of freedom. `changes` marks the terms for which the views do not agree on
        whether zero is excluded.
        """
        if why := self.dataset.lacks.get("sensitivity"):
            raise InferregError(why)
        view = self.views
        rows = ", ".join(map(str, self._labels(view.trimmed_rows)))
        trimmed = f"without the rows labelled {rows}" if rows else "none, after imputation"
        robust, small = view.robust.label, view.small_sample.label
        return explained(view.table(level), robust=robust, trimmed=trimmed, small_sample=small)

    def summary_lines(self, level: float) -> list[str]:
        estimates, overall = self.estimates, self.overall
        law, df = "t intervals", f"{overall.df_num} and {short(overall.df_den)}"
        if estimates.is_mle:
            law, df = "normal intervals", str(overall.df_num)
        within = f" ({figure(self.within_r_squared)} within)" if self.design.within else ""
        sizes = f"sigma {figure(self.sigma)}, R² {figure(self.r_squared)}{within}"
        if estimates.each[1:]:
            law, sizes = f"{law} on Barnard and Rubin's df", self.pooled_line(sizes)
        else:
            sizes = f"{sizes}, {self.likelihood_line}"
        errors = f"standard errors: {estimates.covariance.label}; {level_text(level)} {law}"
        lines = [f"{self.rows_used}; {errors}", sizes]
        if math.isfinite(overall.statistic):
            test = f"Overall F {figure(overall.statistic)} on {df} df"
            lines.append(f"{test}, p-value {p_value(overall.p_value)}")
        return lines

    def statistics(self) -> dict[str, float]:
        within = {"within_r_squared": self.within_r_squared} if self.design.within else {}
        return super().statistics() | {"r_squared": self.r_squared} | within

    def record(self, level: float, deviations: Array) -> r.Model:
        low, high = self.estimates.sigma_interval(level)
        return replace(super().record(level, deviations), sigma_low=low, sigma_high=high)

    def _cross_check(self, estimates: Estimates, level: float) -> list[r.Check]:
        check = check_absorbed if self.design.within else check_linear
        if self.design.survey:  # statsmodels has the coefficients alone
            plain = regress(self.design, CovarianceChoice())
            found = check(self.name, plain, self.dataset.seed, level)
            coefficients = (c for c in found if c.quantity == "coefficients")
            return [*coefficients, *check_survey(self.name, estimates)]
        return check(self.name, estimates, self.dataset.seed, level)
