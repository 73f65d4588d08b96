"""Least squares, pooled over multiple imputations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.pooled import check_pooled
from inferreg.errors import InferregError
from inferreg.formatting import figure, level_text, percent, quoted
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.imputation.pooling import Pooled, PooledSensitivity
from inferreg.inference.prediction.conformal import Conformal
from inferreg.inference.regression import Regression, regress
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fitted, Resampling
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import Note, remark
from inferreg.options.declared import MULTIPLE, Settings
from inferreg.options.remedies import Remedy
from inferreg.registry import MLE
from inferreg.results import records as r
from inferreg.tuning.nested import LeastSquaresProcedure

_MANY = 0.05  # of the rows, with an imputed predictor
_NOISY = 0.15  # in standard errors: how far another seed typically moves an estimate


def needs_one_data_set(what: str) -> InferregError:
    return InferregError(
        f"With {Remedy('missing', MULTIPLE)} there is no {what}: the fit is pooled over several "
        "completed data sets. Its tests and t intervals allow for that."
    )


@dataclass(frozen=True, eq=False)
class ImputedModel(LeastSquaresModel):
    pooled: Pooled

    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> "ImputedModel":
        design = resampling.design
        assert resampling.imputations
        if settings.solver != "direct":
            raise needs_one_data_set(str(Remedy("solver", settings.solver)))
        chosen = CovarianceChoice.checked(settings.cov, settings.lags, len(design.clusters))
        pooled = Pooled.of(resampling.imputations, regress(design, chosen))
        found = pooled.regression
        return cls(name, resampling, found.fit.coef, LeastSquaresProcedure(), None, found, pooled)

    def as_mle(self) -> "ImputedModel":
        """Barnard and Rubin's t intervals serve both."""
        return replace(self, name=MLE)

    @property
    def sigma(self) -> float:
        fit = self.regression.fit
        return math.sqrt(fit.rss / (fit.n if self.name == MLE else fit.df_resid))

    def sigma_interval(self, level: float) -> tuple[float, float]:
        """Rubin's rules, on the log scale."""
        variances, df = self.pooled.variances, self.regression.fit.df_resid
        if not variances.all():
            return 0.0, 0.0
        m, within = len(variances), 1 / (2 * df)
        between = (1 + 1 / m) * np.var(np.log(variances) / 2, ddof=1)
        share = between / (within + between)
        degrees = 1 / (share**2 / (m - 1) + 1 / (df * (1 - share)))
        margin = critical_value(level, degrees) * math.sqrt(within + between)
        return self.sigma * math.exp(-margin), self.sigma * math.exp(margin)

    @property
    def log_likelihood(self) -> float:
        return math.nan

    @cached_property
    def examined(self) -> Regression:
        """The first completed set, in the rows whose response is their own."""
        block, seen = self.design.gather(), self.pooled.imputations.has_response
        if seen.all():
            return self.pooled.first
        return regress(self.design.with_rows(block.take(np.flatnonzero(seen))), self.pooled.choice)

    @cached_property
    def sensitivity(self) -> Sensitivity:
        single = Sensitivity.of(self.examined, self.residual_tests.influential)
        return PooledSensitivity.of_pooled(self.pooled, single)

    @property
    def to_rows(self) -> Array:
        return self.pooled.to_first

    @cached_property
    def missing_information(self) -> Array:
        return self.pooled.missing_information(self.regression.loadings)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return super().table(level).assign(fmi=self.missing_information)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        m, shares = len(self.pooled.fits), np.nan_to_num(self.missing_information)
        worst, enough = int(shares.argmax()), 10 * math.ceil(10 * shares.max())
        message = (
            f"For {quoted([self.regression.names[worst]])}, {percent(shares[worst])} of the "
            f"information is missing. With {m} imputations, its estimate is uncertain by "
            f"{figure(math.sqrt(shares[worst] / m), 2)} of a standard error from the seed alone. "
            f"Use {Remedy('imputations', max(enough, 20))}."
        )
        is_noisy = shares[worst] / m > _NOISY**2
        noisy = [remark("few_imputations", message)] if is_noisy else []
        return (*super().notes, *self.pooled.imputations.notes(), *self._noise_notes(), *noisy)

    def _noise_notes(self) -> list[Note]:
        gaps = list(self.pooled.imputations.gaps.values())
        if not (gaps and np.any(gaps, axis=0).mean() > _MANY and self.examined.fit.rss):
            return []
        message = (
            "The noise is larger for some rows than for others, but the predictors are imputed as "
            "if it were of one size. If the gaps go with the response, the estimates may be "
            "biased, whatever the standard errors. Give weights, or transform the response."
        )
        is_unequal = self.diagnostics["unequal_variance"].verdict in ("problem", "handled")
        return [remark("imputed_as_equal_noise", message)] if is_unequal else []

    def residuals(self) -> tuple[Array, Array, Array]:
        """Averaged over the imputations, where a predictor is missing."""
        imputations = self.pooled.imputations
        blocks = (imputations.completed(i).gather() for i in range(len(imputations)))
        fitted = sum(block.x @ self.coef[1:] for block in blocks) / len(imputations) + self.coef[0]
        residuals = np.where(imputations.has_response, imputations.block.y - fitted, np.nan)
        return imputations.block.rows, fitted, residuals

    def likelihood_ratio(self, smaller: Fitted) -> pd.DataFrame:
        raise needs_one_data_set("likelihood ratio")

    @property
    def conformal(self) -> Conformal:
        raise needs_one_data_set("conformal interval")

    def summary_lines(self, level: float) -> list[str]:
        return [
            f"{self.rows_used}; standard errors: {self.regression.covariance.label}; "
            f"{level_text(level)} t intervals on Barnard and Rubin's df",
            f"pooled over {len(self.pooled.fits)} imputations; sigma {figure(self.sigma)}, R² "
            f"{figure(self.regression.r_squared)}; fmi is the fraction of missing information",
            *super().summary_lines(level)[2:],
        ]

    def cross_check(self, level: float) -> list[r.Check]:
        return check_pooled(self.name, self.pooled, self.resampling.seed, level)
