"""What `mle`, `ols`, `mixed` and `gls` share: their `Estimates`, and the questions put to those."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from inferreg.arrays import Array, root
from inferreg.crosscheck.linear import check_pooled
from inferreg.data.design.blocks import UNTYPED, offsets
from inferreg.data.design.group_effects import GroupEffects
from inferreg.formatting import count, figure, row_list
from inferreg.inference import expressions, hypotheses
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.diagnostics.influence import Sensitivity, influence
from inferreg.inference.diagnostics.residual_tests import ResidualTests, residual_tests
from inferreg.inference.diagnostics.verdicts import diagnose
from inferreg.inference.effects import terms
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.questions import Questions
from inferreg.inference.effects.stored import StoredTerm, stored_terms
from inferreg.inference.estimates import Estimates, Estimator
from inferreg.inference.imputation.pooling import Pooled
from inferreg.inference.predictor import Geometry, Predictor, noise_df, prediction_df
from inferreg.inference.tables import effects_table
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset, estimator, which_weights
from inferreg.noise.mixed import mixed_likelihood_ratio
from inferreg.notes import Diagnostic, InferregError, Note, Remedy, remark, warn, warned
from inferreg.options.checks import choice, confidence_level
from inferreg.options.declared import Settings
from inferreg.options.keywords import Texts
from inferreg.results import records as r
from inferreg.results.structure import Imputation, Structure, SurveyPart
from inferreg.tuning.validation import LeastSquaresProcedure

_NO_TEST = (
    "The {} does not exist: these standard errors rest on too few clusters or rows for so many "
    "restrictions, or a level has one row. Test fewer terms, or use classical errors."
)


def _sums_of_squares(type: object) -> int:
    return int(choice("type", str(type), ["2", "3"]))


def _as_texts(texts: str | Sequence[str]) -> list[str]:
    return list(texts) if isinstance(texts, list | tuple) and texts else [texts]  # type: ignore[list-item]


@dataclass(frozen=True, repr=False, eq=False)
class WaldFit(Fit):
    """Coefficients with a covariance."""

    _public: ClassVar[str] = (
        "aic aliased anova bic conf_int contrasts covariance derive diagnostics effect_sizes "
        "group_effects influence likelihood_ratio means sigma slopes std_error test"
    )

    estimates: Estimates
    estimator: Estimator  # for the same coefficients from other rows

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> Self:
        chosen = CovarianceChoice.checked(settings.cov, settings.lags, dataset.design)
        found = dataset.estimates(estimator(chosen, settings))
        if settings.solver != "direct":
            found.require_one_data_set(str(Remedy("solver", settings.solver)))
        procedure, again = LeastSquaresProcedure(), estimator(CovarianceChoice(), settings)
        return cls(name, dataset, found.fit.coef, procedure, found.descent, found, again)

    def with_errors(self, choice: CovarianceChoice) -> Self:
        """The same fit, under another covariance."""
        found = replace(self, estimates=self.estimates.with_errors(choice))
        known = {"residual_tests", "stored_terms", "_averages"}  # which it does not change
        vars(found).update({name: value for name, value in vars(self).items() if name in known})
        return found

    @property
    def _terms(self) -> pd.Index:
        return pd.Index(self.estimates.names, name="term")

    @property
    def coef(self) -> pd.Series:
        """The coefficients, without those that are aliased."""
        return pd.Series(self.estimates.coef, self._terms, name="estimate")

    @property
    def aliased(self) -> list[str]:
        """Columns left out because earlier ones already give them exactly."""
        return self.estimates.aliased

    @property
    def std_error(self) -> pd.Series:
        """The standard errors, under the chosen covariance."""
        variances = self.estimates.covariance.variances(self.estimates.loadings)
        return pd.Series(root(variances), self._terms, name="std_error")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        matrix = self.estimates.covariance.matrix(self.estimates.loadings)
        return pd.DataFrame(matrix, self._terms, self._terms)

    @property
    def sigma(self) -> float:
        """The noise's standard deviation: from RSS/n for `mle`, and RSS/(n - rank) for `ols`.

        With absorbed effects, `mle`'s n is less their number.
        """
        return self.estimates.sigma

    @property
    def log_likelihood(self) -> float:
        """The maximum of the likelihood; for REML, of the restricted likelihood.

        It is NaN if the fit is exact, or pooled over imputations.
        """
        return self.estimates.log_likelihood

    @property
    def effective_df(self) -> float:
        return self.estimates.parameters

    @cached_property
    def overall(self) -> hypotheses.Wald:
        return hypotheses.overall_test(self.estimates)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about."""
        notes = [*self.design.notes, *self.estimates.notes()]
        robust = self.estimates.choice.robust and self.estimates.fit.rss
        if robust and self.overall.df_num and math.isnan(self.overall.p_value):
            notes.append(remark("no_overall_test", _NO_TEST.format("overall F test")))
        if self.design.weight_type == UNTYPED and self.estimates.choice.small_sample:
            safe = "Until then the errors are robust. A survey also needs its clusters and strata."
            notes.append(remark("weight_type_unknown", f"{which_weights()} {safe}"))
        fitted = self.at_rows()[1] if self.design.is_binary else np.zeros(0)
        if outside := int(np.sum(np.abs(fitted - 0.5) > 0.5 + 1e-9)):
            message = (
                f"{count(outside, 'fitted value lies', 'fitted values lie')} outside 0 to 1, so "
                "this linear probability model suits average differences, not a single row's risk."
            )
            notes.append(remark("fitted_beyond_rates", message))
        imputations = self.dataset.imputations
        if imputations and imputations.are_many and self.estimates.examined.fit.rss:
            message = (
                "The residual variance is unequal, but the predictors are imputed "
                "as if it were equal. If the gaps go with the response, the estimates may be "
                "biased, whatever the standard errors. Give weights, or transform the response."
            )
            if self.checks["unequal_variance"].verdict in ("problem", "handled"):
                notes.append(remark("imputed_as_equal_noise", message))
        return tuple(notes)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval.

        After multiple imputation, `fmi` is each one's fraction of missing information.
        """
        return self.estimates.table(level)

    def table_at(self, level: float) -> pd.DataFrame:
        return self.table(level)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `conf_low` and `conf_high` of `table`."""
        return self.table(level)[["conf_low", "conf_high"]]

    def test(self, hypothesis: Texts = None, level: float = 0.95) -> pd.DataFrame:
        """Test linear restrictions such as ``"a = b"`` or ``"a = 0, b = 2*c"``; one row.

        One restriction gives the estimate of left minus right, with its t or z test. Several give
        an F statistic on `restrictions` and `df` degrees of freedom. With no hypothesis, this is
        the overall F test.
        """
        if hypothesis is not None:
            table = expressions.linear_test(self.estimates, _as_texts(hypothesis), level)
        elif self.overall.df_num:
            table = hypotheses.joint_table("overall", self.overall)
        else:
            raise InferregError("The model has only a mean, so there is no overall test.")
        self._warn_if_untested(table, "test")
        return table

    def anova(self, type: int = 2) -> pd.DataFrame:
        """An F test of each term as a whole, under the fit's covariance.

        Type 2 tests a term after all others but those that contain it. Type 3 tests it after those
        too, with equal weight on the levels that it interacts with, whatever the coding.
        """
        table = warned(*terms.anova(self.estimates, _sums_of_squares(type)))
        self._warn_if_untested(table[table["df"] > 0], "test of some terms")
        return table

    def effect_sizes(self, type: int = 2, level: float = 0.95) -> pd.DataFrame:
        """For each term: its standardised coefficient, partial η² with an interval, and R² change.

        `standardized` is a slope times sd(x) / sd(y), or the difference between two levels over
        sd(y); a term of several columns has none. The others come from `anova` of this `type`.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.effect_sizes()["standardized"].round(2).to_dict()
        {'bmi': 0.49, 'bp': 0.25}
        """
        self.estimates.require_one_data_set("table of effect sizes")
        if not self.estimates.fit.rss:
            raise InferregError("The fit is exact, so there are no tests to give effect sizes.")
        type, level = _sums_of_squares(type), confidence_level(level)
        return warned(*terms.effect_sizes(self.estimates, self.dataset.inputs, type, level))

    def _warn_if_untested(self, table: pd.DataFrame, what: str) -> None:
        if self.estimates.fit.rss and table["p_value"].isna().any():
            warn([remark("no_test", _NO_TEST.format(what))])

    @cached_property
    def _averages(self) -> dict[str, Averages]:
        inputs = self.dataset.inputs
        return {"rows": Averages(inputs), "balanced": Averages(inputs, balanced=True)}

    @cached_property
    def stored_terms(self) -> list[StoredTerm]:
        return stored_terms(self.dataset.inputs)

    def _questions(self, level: float, average: str = "rows") -> Questions:
        averages = self._averages[choice("average", average, self._averages)]
        return Questions(self.estimates, averages, confidence_level(level), self.stored_terms)

    def means(
        self,
        column: str,
        by: Texts = None,
        at: Any = None,
        average: str = "rows",
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The adjusted mean at each level of a column, on the scale of the formula's left side.

        The column is set to that level on every row used, and the predictions are averaged.
        If the levels share only part of a number that they interact with, it is set within that.

        Parameters
        ----------
        by
            Columns to set as well, to each of their values in turn. A number with more than 12
            values is set to its quartiles. The rows of the table are then named "level | by".
        at
            The values to use, which a number with more than 12 values needs. A mapping gives
            values for several columns.
        average
            "rows" averages over the rows used, by their weights. "balanced" gives the levels of
            every other factor equal weight, and puts numbers at their means, as R's emmeans does.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("body_mass_g ~ species + sex", ir.datasets.penguins())
        >>> fit.means("species")["estimate"].round().to_dict()
        {'Adelie': 3709.0, 'Chinstrap': 3736.0, 'Gentoo': 5087.0}
        """
        return warned(*self._questions(level, average).means(column, by, at))

    def contrasts(
        self,
        column: str,
        by: Texts = None,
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
            "tukey" (the default for all pairs), "dunnett" (with `against`), "bonferroni" or "none".
            It changes the p-values and the intervals, within each value of `by`.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("body_mass_g ~ species + sex", ir.datasets.penguins())
        >>> fit.contrasts("species", against="Adelie")["estimate"].round().to_dict()
        {'Chinstrap - Adelie': 27.0, 'Gentoo - Adelie': 1378.0}
        """
        questions = self._questions(level, average)
        return warned(*questions.contrasts(column, by, at, against, adjust))

    def slopes(
        self, column: str, by: Texts = None, at: Any = None, *, level: float = 0.95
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
        return warned(*self._questions(level).slopes(column, by, at))

    def derive(self, expression: str | Sequence[str], level: float = 0.95) -> pd.DataFrame:
        """A smooth function of the coefficients and `sigma`, with its delta-method interval.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.mle("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.derive("bmi / bp")["estimate"].round(1).item()
        6.2
        """
        return warned(*expressions.derive(self.estimates, _as_texts(expression), level))

    def influence(self) -> pd.DataFrame:
        """For each row used: fitted value, residuals, leverage and Cook's distance."""
        table, design = influence(self.estimates.examined), self.design
        if len(pinned := table.index[table["leverage"] == 1]):
            message = (
                f"The fit passes exactly through data {row_list(pinned)}, counting from 1. A row "
                "of leverage 1 has no standardised residual or Cook's distance."
            )
            warn([remark("leverage_one", message, rows=pinned + 1)])
        table["fitted"] += pd.Series(offsets(design), self.at_rows()[0])
        return table.set_axis(self._labels(table.index.to_numpy()))

    @cached_property
    def residual_tests(self) -> ResidualTests:
        if not self.estimates.fit.rss:
            raise InferregError("The fit is exact, so it has no residuals to examine.")
        return residual_tests(self.estimates.examined)

    def _diagnose(self) -> Iterable[Diagnostic]:
        return diagnose(self.estimates.examined, self.residual_tests, self.dataset.seed)

    @cached_property
    def checks(self) -> dict[str, Diagnostic]:
        checks = {check.code: check for check in self._diagnose()}
        if self.design.is_binary:
            check = replace(checks["non_normality"], rows=())
            checks[check.code] = check.found("handled", "The response is 0 or 1.")
        return checks

    def diagnostics(self) -> pd.DataFrame:
        """A verdict on each assumption, with its consequence and a remedy."""
        table = pd.DataFrame(map(vars, self.checks.values())).set_index("code")
        return table.loc[:, :"remedy"]

    @cached_property
    def views(self) -> Sensitivity:
        return Sensitivity.of(self.estimates, self.residual_tests.influential)

    def _refuse_smooths(self, what: str) -> None:
        if self.dataset.has_smooths:
            remedy = "Use the tests in smooths or anova(), or a curve of fixed size: ns(x, 4)."
            raise InferregError(f"{what} does not allow for the choice of smoothness. {remedy}")

    def likelihood_ratio(self, smaller: "WaldFit") -> pd.DataFrame:
        """The chi-squared test against a nested fit on the same rows.

        For least squares, `p_exact` is the F test's. A mixed model may be tested against least
        squares too. It is refitted by ML if the terms differ, and its p-value allows for a
        variance of zero being on the boundary; the table's ``attrs`` say what was done.
        """
        if not isinstance(smaller, WaldFit):
            raise InferregError("likelihood_ratio needs another fit from mle or ols, or mixed.")
        for fit in (self, smaller):
            fit.estimates.require_one_data_set("likelihood ratio")
            fit._refuse_smooths("A likelihood ratio")
            if fit.estimates.choice.robust:
                remedy = "Use test() or anova()."
                raise InferregError(f"A likelihood ratio assumes classical errors. {remedy}")
        if self.design.is_modelled or smaller.design.is_modelled:
            return mixed_likelihood_ratio(self.estimates, smaller.estimates)
        return hypotheses.likelihood_ratio(self.estimates, smaller.estimates)

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's effect, in the standard columns, with its `group`, `level` and `effect`.

        Random effects are deviations from the coefficients, with intervals unless their variance
        is zero. Absorbed effects have none: those of the first grouping hold the intercept, and
        each other grouping's are relative to its first level in the same connected set.
        """
        if not self.groups:
            raise InferregError("The model has no absorbed effects. Write them as y ~ x | g.")
        errors, df = self.estimates.group_errors, prediction_df(self.estimates)
        df = df if errors else math.nan
        return effects_table(self.groups, self.beta, errors, df, confidence_level(level))

    @property
    def groups(self) -> GroupEffects | None:
        return self.estimates.groups

    def refitted(self, rows: Array) -> tuple[Array, GroupEffects | None]:
        found = self.dataset.only(rows).estimates(self.estimator)
        return found.fit.coef, found.groups

    def at_rows(self) -> tuple[Array, Array, Array]:
        return self.estimates.residuals()

    def predictor(self) -> Predictor:
        return replace(
            super().predictor(),
            weights=None if self.design.survey else self.design.weights,
            forecast=self.estimates.forecast,
            is_modelled=not self.estimates.choice.robust,
            geometry=Geometry.of(self.estimates),
            variance=self.sigma**2,
            df=prediction_df(self.estimates),
            noise_df=noise_df(self.estimates),
        )

    @property
    def likelihood_line(self) -> str:
        figures = (figure(value, 6) for value in (self.log_likelihood, self.aic, self.bic))
        line = "log-likelihood {}, AIC {}, BIC {}".format(*figures)
        return "no likelihood, as the weights are a survey's" if self.design.survey else line

    def pooled_line(self, figures: str) -> str:
        pooled = f"pooled over {len(self.estimates.each)} imputations"
        return f"{pooled}; {figures}; fmi is the fraction of missing information"

    def statistics(self) -> dict[str, float]:
        return super().statistics() | {"aic": self.aic, "bic": self.bic, "sigma": self.sigma}

    def record(self, level: float, deviations: Array) -> r.Model:
        model = super().record(level, deviations)
        df, of_noise = prediction_df(self.estimates), noise_df(self.estimates)
        return replace(model, sigma=self.sigma, prediction_df=df, noise_df=of_noise)

    def structure(self, level: float | None = None) -> tuple[Structure, list[Note]]:
        found, estimates = super().structure(level)[0], self.estimates
        if found.absorbed:
            assert estimates.design.within
            nested = [grouping.name for grouping in estimates.design.within.nested]
            within = replace(found.absorbed, within_r_squared=estimates.within_r_squared)
            found = replace(found, absorbed=replace(within, nested=nested))
        if survey := self.design.survey:
            strata = survey.strata.name if survey.strata else ""
            n, df = len(survey.units), int(self.estimates.covariance.df)
            part = SurveyPart(strata, n, n + df)
            found = replace(found, survey=part)
        if isinstance(estimates, Pooled):
            shares = estimates.missing_information.tolist()
            found = replace(found, imputation=Imputation(len(estimates.each), shares))
        return found, []

    @abstractmethod
    def _cross_check(self, estimates: Estimates, level: float) -> list[r.Check]:
        """Of the fit to one data set."""

    def cross_check(self, level: float) -> list[r.Check]:
        if not isinstance(pooled := self.estimates, Pooled):
            return self._cross_check(self.estimates, level)
        first = pooled.each[0].with_errors(pooled.choice)
        first = first.as_mle() if pooled.is_ml else first
        return check_pooled(self.name, pooled, self._cross_check(first, level), self.dataset.seed)
