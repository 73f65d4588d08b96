"""Rubin's (1987) rules: several `Estimates` in, of any one kind, and one out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Design
from inferreg.data.design.group_effects import GroupEffects
from inferreg.formatting import figure, percent, quoted
from inferreg.inference.covariance.base import Covariance, CovarianceChoice, DegreesOfFreedom
from inferreg.inference.estimates import Estimates, Estimator, between_coordinates, residuals_of
from inferreg.inference.imputation.completing import Imputations
from inferreg.inference.regression import regress
from inferreg.inference.tables import critical_value, level_effects
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import MULTIPLE
from inferreg.solvers.least_squares import LeastSquares

_NOISY = 0.15  # in standard errors: how far another seed typically moves an estimate
_Fits = Sequence[LeastSquares]  # one for each completed data set


@dataclass(frozen=True)
class PooledDegrees(DegreesOfFreedom):
    """Barnard and Rubin's (1999); for a joint test, with Li, Raghunathan and Rubin's (1991)."""

    within: Array
    between: Array  # times 1 + 1/m
    m: int
    complete: Covariance  # of the first completed set
    to_first: Array

    def of(self, contrasts: Array) -> float:
        q, df = len(contrasts), self.complete.df
        within, between = (contrasts @ part @ contrasts.T for part in (self.within, self.between))
        # The increase in their variance, on average, that is due to the missing values.
        r = float(np.trace(np.linalg.lstsq(within, between)[0])) / q
        if self.complete.satterthwaite:
            turned = np.linalg.qr((contrasts @ self.to_first).T)[0].T
            df = self.complete.satterthwaite.of(turned) - (q - 1) * self.complete.is_hotelling
            df = max(df, 1)
        observed, t = (df + 1) / (df + 3) * df / (1 + r), q * (self.m - 1)
        if r <= 1e-100:
            return float(observed)
        large = t * (1 + 1 / q) * (1 + 1 / r) ** 2 / 2
        if q > 1 and t > 4:
            large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
        return float(1 / (1 / large + 1 / observed))


def _shifted(fit: LeastSquares, shift: Array) -> LeastSquares:
    """The same fit about another point. Absorbing moves each completed set's a little."""
    move, basis, coef = shift - fit.shift, fit.basis.copy(), fit.shifted_coef.copy()
    basis[0] += move[1:-1] @ basis[1:]
    coef[0] += move[1:-1] @ coef[1:] - move[-1]
    return replace(fit, shift=shift, basis=basis, shifted_coef=coef)


def _parts(fit: LeastSquares, fits: _Fits, each: Sequence[Covariance]) -> tuple[Array, Array]:
    """The variances within and between imputations, in the coordinates of `fit`."""
    turns, m = [between_coordinates(fit, one) for one in fits], len(fits)
    within = sum(errors.whole(turn) for turn, errors in zip(turns, each, strict=True)) / m
    coefs = np.array([one.shifted_coef[fit.kept] for one in fits])
    gaps = np.linalg.solve(fit.basis[fit.kept], (coefs - coefs.mean(axis=0)).T)
    return np.asarray(within), gaps @ gaps.T * (1 + 1 / m) / (m - 1)


def _pooled_fit(fits: _Fits, variances: Sequence[float]) -> LeastSquares:
    """The basis stays triangular, so that its first coordinate is still the mean's."""
    first, turn = fits[0], np.eye(fits[0].rank)
    if variance := np.mean(variances):
        classical = [Covariance("", "", one, 0) for one in variances]
        total = np.add(*_parts(first, fits, classical)) / variance
        turn = np.linalg.cholesky(total[::-1, ::-1])[::-1, ::-1]
    averaged = ("coef", "shifted_coef", "rss", "tss")
    means = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in averaged}
    return replace(first, basis=first.basis @ turn, loadings=first.loadings @ turn, **means)


def _pooled_covariance(fit: LeastSquares, fits: _Fits, each: Sequence[Covariance]) -> Covariance:
    (within, between), first = _parts(fit, fits, each), each[0]
    pairs = zip((errors.blind for errors in each), fits, strict=True)
    blind = [rows @ between_coordinates(fit, one).T for rows, one in pairs if rows is not None]
    degrees = PooledDegrees(within, between, len(each), first, between_coordinates(fit, fits[0]))
    return replace(
        first,
        variance=float(np.mean([errors.variance for errors in each])),
        meat=None if first.meat is None else within + between,
        blind=np.vstack(blind) / math.sqrt(len(blind)) if blind else None,
        satterthwaite=degrees,
        is_hotelling=False,
        between=between,
    )


def _pooled_groups(each: Sequence[GroupEffects], coef: Array, variance: float) -> GroupEffects:
    """What the imputations disagree on is added to each level's own variance."""
    tables, m = [], len(each)
    effects = zip(*(level_effects(groups, coef) for groups in each), strict=True)
    for alike, values in zip(zip(*(g.tables for g in each), strict=True), effects, strict=True):
        gaps = values - np.mean(values, axis=0)
        between = np.einsum("mgi,mgj->gij", gaps, gaps) * (1 + 1 / m) / (m - 1) / (variance or 1)
        averaged = [n for n in ("taken", "variance", "prior") if getattr(alike[0], n) is not None]
        means = {name: np.mean([getattr(t, name) for t in alike], axis=0) for name in averaged}
        tables.append(replace(alike[0], **means | {"variance": means["variance"] + between}))
    centre = np.mean([groups.centre for groups in each], axis=0)
    return replace(each[0], tables=tuple(tables), centre=centre)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooled(Estimates):
    """Barnard and Rubin's t intervals serve the MLE too, so only its sigma differs."""

    imputations: Imputations
    each: Sequence[Estimates] = ()  # all beside the first's rows, as each one's would be as large
    groups: GroupEffects | None = None
    is_ml: bool = False
    log_likelihood = math.nan

    @classmethod
    def of(cls, imputations: Imputations, estimator: Estimator, design: Design) -> "Pooled":
        """`design` is the first completed set."""
        fits, groups = [first := estimator(design)], [first.groups]
        for number in range(1, imputations.number):
            groups.append((found := estimator(imputations.completed(number))).groups)
            light = replace(found.covariance, satterthwaite=None)
            fit = _shifted(found.fit, first.fit.shift)
            fits.append(replace(found.on(first.design), fit=fit, covariance=light))
        aliased = [set(one.aliased) for one in fits]
        if unsure := sorted(set.union(*aliased) - set.intersection(*aliased)):
            raise InferregError(
                f"Only imputed values decide {quoted(unsure, 3)}, which some of the completed "
                "data sets cannot estimate at all. Merge rare levels, or leave the term out."
            )
        each, errors = [one.fit for one in fits], [one.covariance for one in fits]
        fit = _pooled_fit(each, [one.variance for one in errors])
        pooled = _pooled_covariance(fit, each, errors)
        present = list(filter(None, groups))
        effects = first.groups and _pooled_groups(present, fit.coef, pooled.variance)
        design, choice = first.design, first.choice
        return cls(design, fit, pooled, choice, imputations=imputations, each=fits, groups=effects)

    def as_mle(self) -> Self:
        return replace(self, is_ml=True)

    def require_one_data_set(self, what: str) -> None:
        raise InferregError(
            f"With {Remedy('missing', MULTIPLE)} there is no {what}: the fit is pooled over "
            "several completed data sets. Its tests and t intervals allow for that."
        )

    def _on_own_rows(self) -> Iterator[Estimates]:
        return (fit.on(self.imputations.completed(i)) for i, fit in enumerate(self.each))

    def under(self, choice: CovarianceChoice) -> Covariance:
        if choice == self.choice:
            return self.covariance
        if choice == self.each[0].choice:
            errors = [one.covariance for one in self.each]
        else:
            errors = [one.under(choice) for one in self._on_own_rows()]
        return _pooled_covariance(self.fit, [one.fit for one in self.each], errors)

    @cached_property
    def examined(self) -> Estimates:
        """The first completed set, in the rows whose response is their own."""
        if (seen := self.imputations.has_response).all():
            return replace(self.each[0].examined, choice=self.choice)
        rows = self.design.gather().take(np.flatnonzero(seen))
        return regress(self.design.with_rows(rows), self.choice)

    @property
    def judges_rows(self) -> bool:
        return self.each[0].judges_rows

    @cached_property
    def to_rows(self) -> Array:
        to_first, onward = between_coordinates(self.fit, self.each[0].fit), self.each[0].to_rows
        return to_first if onward is None else to_first @ onward

    @property
    def group_errors(self) -> list[Array] | None:
        if self.each[0].group_errors is None or not self.groups:
            return None
        effects = (level_effects(fit.groups, fit.fit.coef) for fit in self.each if fit.groups)
        errors, m = (fit.group_errors or [] for fit in self.each), len(self.each)
        by_table = zip(zip(*errors, strict=True), zip(*effects, strict=True), strict=True)
        return [
            np.sqrt(np.mean(np.square(within), axis=0) + (1 + 1 / m) * np.var(values, 0, ddof=1))
            for within, values in by_table
        ]

    def residuals(self) -> tuple[Array, Array, Array]:
        """Averaged over the imputations, where a predictor is missing."""
        imputations, block = self.imputations, self.imputations.block
        each = (one.examined for one in self._on_own_rows())
        fitted = np.mean([residuals_of(one.design, self.fit.coef)[1] for one in each], axis=0)
        return block.rows, fitted, np.where(imputations.has_response, block.y - fitted, np.nan)

    @property
    def sigma(self) -> float:
        return math.sqrt(self.fit.rss / self.fit.n) if self.is_ml else super().sigma

    def sigma_interval(self, level: float) -> tuple[float, float]:
        """Rubin's rules, on the log scale."""
        variances, df = np.array([fit.covariance.variance for fit in self.each]), self.fit.df_resid
        if not variances.all():
            return 0.0, 0.0
        m, within = len(variances), 1 / (2 * df)
        between = (1 + 1 / m) * np.var(np.log(variances) / 2, ddof=1)
        share = between / (within + between)
        degrees = 1 / (share**2 / (m - 1) + 1 / (df * (1 - share)))
        margin = critical_value(level, degrees) * math.sqrt(within + between)
        return self.sigma * math.exp(-margin), self.sigma * math.exp(margin)

    @property
    def sigma_variance(self) -> float:
        raise InferregError("After imputation, sigma has an interval only by sigma_interval().")

    @property
    def parameters(self) -> float:
        return self.each[0].parameters

    def normal_shortfall(self, level: float) -> str:
        return ""

    @cached_property
    def missing_information(self) -> Array:
        """The fraction for each coefficient, with the correction for finite df that mice makes."""
        pooled, t = self.covariance, self.loadings
        share = ratio(np.einsum("ij,ij->i", t @ pooled.between, t), pooled.variances(t))
        return np.asarray(share + (1 - share) * 2 / (pooled.degrees(t) + 3))

    def table(self, level: float) -> pd.DataFrame:
        return super().table(level).assign(fmi=self.missing_information)

    def notes(self) -> list[Note]:
        """Those of the first completed set, less any that only informs and is not true of all."""
        common = set.intersection(*({note.code for note in fit.notes()} for fit in self.each))
        notes = [n for n in self.each[0].notes() if n.code in common or n.severity == "caution"]
        notes += self.imputations.notes()
        m, shares = len(self.each), np.nan_to_num(self.missing_information)
        if len(shares) and shares[worst := int(shares.argmax())] / m > _NOISY**2:
            message = (
                f"For '{self.names[worst]}', {percent(shares[worst])} of the information is "
                f"missing. With {m} imputations, its estimate is uncertain by "
                f"{figure(math.sqrt(shares[worst] / m), 2)} of a standard error from the seed "
                f"alone. Use {Remedy('imputations', max(10 * math.ceil(10 * shares.max()), 20))}."
            )
            notes.append(remark("few_imputations", message, [self.names[worst]]))
        return notes
