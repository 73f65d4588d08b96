"""Rubin's (1987) rules, over the fits to each completed data set.

The result is a `Regression` whose coordinates make the pooled classical covariance σ² times the
identity. Tests, contrasts and findings then serve it as they do a single fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio, root
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance, robust_kind
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.imputation.completing import Imputations
from inferreg.inference.regression import Regression, regress
from inferreg.inference.tables import critical_value
from inferreg.solvers.least_squares import LeastSquares


def _between_coordinates(source: LeastSquares, target: LeastSquares) -> Array:
    """M such that a contrast t of the source's is t @ M of the target's."""
    return np.linalg.solve(source.basis[source.kept], target.basis[source.kept])


@dataclass(frozen=True)
class PooledDegrees:
    """Barnard and Rubin's (1999); for a joint test, with Li, Raghunathan and Rubin's (1991)."""

    within: Array
    between: Array  # times 1 + 1/m
    m: int
    complete: Covariance  # of the first completed set
    to_first: Array

    def increase(self, contrasts: Array) -> float:
        """In their variance, on average, that is due to the missing values."""
        within, between = (contrasts @ part @ contrasts.T for part in (self.within, self.between))
        return float(np.trace(np.linalg.lstsq(within, between)[0])) / len(contrasts)

    def of(self, contrasts: Array) -> float:
        q, r, df = len(contrasts), self.increase(contrasts), self.complete.df
        if self.complete.satterthwaite:
            own = np.linalg.qr((contrasts @ self.to_first).T)[0].T
            df = max(self.complete.satterthwaite.of(own) - q + 1, 1)
        observed, t = (df + 1) / (df + 3) * df / (1 + r), q * (self.m - 1)
        if r <= 1e-100:
            return float(observed)
        large = t * (1 + 1 / q) * (1 + 1 / r) ** 2 / 2
        if q > 1 and t > 4:
            large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
        return float(1 / (1 / large + 1 / observed))


def _check_alike(fits: Sequence[Regression]) -> None:
    names = [set(fit.aliased) for fit in fits]
    if unsure := set.union(*names) - set.intersection(*names):
        raise InferregError(
            f"Only imputed values decide {quoted(sorted(unsure), 3)}, which some of the completed "
            "data sets cannot estimate at all. Merge rare levels, or leave the term out."
        )


@dataclass(frozen=True, eq=False)
class Pooled:
    imputations: Imputations
    choice: CovarianceChoice
    first: Regression
    fits: Sequence[LeastSquares]
    chosen: Sequence[Covariance]

    @classmethod
    def of(cls, imputations: Imputations, first: Regression) -> "Pooled":
        """The others' rows are not kept, since they would be as large as the data each."""
        fits = [first]
        for number in range(1, len(imputations)):
            fit = regress(imputations.completed(number), first.choice)
            own = replace(fit.covariance, satterthwaite=None, row_degrees=None)
            fits.append(replace(fit, design=first.design, covariance=own))
        _check_alike(fits)
        return cls(
            imputations, first.choice, first, [f.fit for f in fits], [f.covariance for f in fits]
        )

    @property
    def variances(self) -> Array:
        """Of the noise, in each completed set."""
        return np.array([fit.rss / fit.df_resid for fit in self.fits])

    def _parts(self, fit: LeastSquares, meats: Sequence[Array]) -> tuple[Array, Array]:
        """The variances within and between imputations, in the coordinates of `fit`."""
        turns, m = [_between_coordinates(fit, own) for own in self.fits], len(self.fits)
        within = sum(turn @ meat @ turn.T for turn, meat in zip(turns, meats, strict=True)) / m
        coefs = np.array([own.shifted_coef[fit.kept] for own in self.fits])
        gaps = np.linalg.solve(fit.basis[fit.kept], (coefs - coefs.mean(axis=0)).T)
        return np.asarray(within), gaps @ gaps.T * (1 + 1 / m) / (m - 1)

    @property
    def _classical_meats(self) -> list[Array]:
        return [variance * np.eye(self.first.fit.rank) for variance in self.variances]

    @cached_property
    def fit(self) -> LeastSquares:
        """The basis stays triangular, so that its first coordinate is still the mean's."""
        first, turn = self.first.fit, np.eye(self.first.fit.rank)
        if variance := self.variances.mean():
            total = np.add(*self._parts(first, self._classical_meats)) / variance
            turn = np.linalg.cholesky(total[::-1, ::-1])[::-1, ::-1]
        return replace(
            first,
            coef=np.mean([fit.coef for fit in self.fits], axis=0),
            shifted_coef=np.mean([fit.shifted_coef for fit in self.fits], axis=0),
            basis=first.basis @ turn,
            loadings=first.loadings @ turn,
            rss=float(np.mean([fit.rss for fit in self.fits])),
            tss=float(np.mean([fit.tss for fit in self.fits])),
        )

    @cached_property
    def to_first(self) -> Array:
        return _between_coordinates(self.fit, self.first.fit)

    def _pooled(self, each: Sequence[Covariance]) -> Covariance:
        first, meats = each[0], [own.meat for own in each if own.meat is not None]
        within, between = self._parts(self.fit, meats or self._classical_meats)
        blind = [
            own.blind @ _between_coordinates(self.fit, fit).T
            for own, fit in zip(each, self.fits, strict=True)
            if own.blind is not None
        ]
        return replace(
            first,
            variance=float(self.variances.mean()),
            meat=within + between if meats else None,
            blind=np.vstack(blind) if blind else None,
            satterthwaite=PooledDegrees(within, between, len(each), first, self.to_first),
            row_degrees=None,
            is_hotelling=False,
            between=between,
        )

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.first.design, self.fit, self._pooled(self.chosen), self.choice)

    def under(self, choice: CovarianceChoice) -> Covariance:
        if choice == self.choice:
            return self.regression.covariance
        designs = map(self.imputations.completed, range(len(self.fits)))
        each = (covariance(d, fit, choice) for d, fit in zip(designs, self.fits, strict=True))
        return self._pooled([replace(own, row_degrees=None) for own in each])

    def missing_information(self, t: Array) -> Array:
        """The fraction for each contrast, with the correction for finite df that mice makes."""
        pooled = self.regression.covariance
        share = ratio(np.einsum("ij,ij->i", t @ pooled.between, t), pooled.variances(t))
        return np.asarray(share + (1 - share) * 2 / (pooled.degrees(t) + 3))


@dataclass(frozen=True)
class PooledSensitivity(Sensitivity):
    """Classical and robust errors, both pooled. Single rows are judged in one completed set."""

    single: Sensitivity

    @classmethod
    def of_pooled(cls, pooled: Pooled, single: Sensitivity) -> "PooledSensitivity":
        regression, none = pooled.regression, np.zeros(0)
        usual = CovarianceChoice(robust_kind(regression.design))
        robust = pooled.under(pooled.choice if pooled.choice.robust else usual)
        rows = Whitened(np.zeros((0, regression.fit.rank)), none, none, none)
        return cls(regression, pooled.under(CovarianceChoice()), robust, rows, 0, single)

    @property
    def small_sample(self) -> Covariance:
        return self.robust

    def table(self, level: float) -> pd.DataFrame:
        """Leaving out a row would mean imputing again, so that view is NaN."""
        coef, t, signs = self.regression.coef, self.regression.loadings, []
        columns: dict[str, Array] = {}
        for name, view in (("classical", self.classical), ("robust", self.robust)):
            margin = critical_value(level, view.degrees(t)) * root(view.variances(t))
            columns |= {f"{name}_low": coef - margin, f"{name}_high": coef + margin}
            signs.append(np.sign(coef) * (abs(coef) > margin))
        table = pd.DataFrame(
            {"estimate": coef, **columns}, pd.Index(self.regression.names, name="term")
        )
        table = table.assign(trimmed_low=np.nan, trimmed_high=np.nan, changes=signs[0] != signs[1])
        return table.assign(
            small_sample_low=np.nan, small_sample_high=np.nan, small_sample_df=np.nan
        )

    def decisive_row(self, values: Array, t: Array, level: float) -> int | None:
        own, theirs = self.regression.fit, self.single.regression.fit
        if not np.array_equal(own.kept, theirs.kept):
            return None
        t = np.linalg.qr((t @ _between_coordinates(own, theirs)).T)[0].T
        return self.single.decisive_row(t @ theirs.effects, t, level)
