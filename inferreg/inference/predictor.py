"""Predictions and their intervals, from plain arrays that a saved result also holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import Array, ratio, root
from inferreg.data.design.group_effects import Adjusted, GroupEffects
from inferreg.data.design.new_blocks import NewBlock, RequiredFactors
from inferreg.data.design.new_rows import NewRows, new_rows, sparse_rows
from inferreg.data.formula.encoding import Encoding
from inferreg.formatting import count, level_text
from inferreg.inference.conformal import Conformal
from inferreg.inference.covariance.base import Covariance
from inferreg.inference.estimates import Estimates
from inferreg.inference.forecast import Forecast
from inferreg.inference.tables import critical_value, explained
from inferreg.notes import InferregError, Note, Remedy, remark, warned
from inferreg.options.checks import choice, confidence_level
from inferreg.options.declared import OPTIONS
from inferreg.options.keywords import Read

KINDS = ("mean", "observation", "conformal", "conformal_scaled")
AUTO = "auto"  # the kind that suits the fit
_ENDS = ["prediction", "low", "high"]


@dataclass(frozen=True)
class Geometry:
    """What a least-squares fit knows of its design; see `LeastSquares` and `Covariance`."""

    shift: Array
    at_shift: float  # the prediction there; from the origin, large offsets would cost digits
    basis: Array
    relations: Array
    spreads: Array
    meat: Array | None
    blind: Array | None

    @classmethod
    def of(cls, estimates: Estimates) -> "Geometry":
        """Absorbed effects have their own variance, so the constant's coordinate is left out."""
        fit, covariance = estimates.fit, estimates.covariance
        slopes = slice(bool(estimates.design.within), None)
        return cls(
            fit.shift[1:-1],
            float(fit.shift[-1] + fit.shifted_coef[0]),
            fit.basis[:, slopes],
            fit.relations,
            fit.spreads[:-1],
            None if covariance.meat is None else covariance.meat[slopes, slopes],
            None if covariance.blind is None else covariance.blind[:, slopes],
        )

    def estimable(self, one: Array, x: Array) -> Array:
        """False for a row that breaks a relation among the columns which held in the fit."""
        if not self.relations.size:
            return np.ones(len(x), dtype=bool)
        z = np.column_stack([one, x - self.shift])
        size = np.abs(z) + self.spreads + 1e-7 * np.abs(np.r_[0, self.shift])
        slack = 1e-6 * size @ np.abs(self.relations.T)
        return np.all(np.abs(z @ self.relations.T) <= slack, axis=1)

    def variances(self, one: Array, x: Array, noise: float) -> Array:
        """`one` is the constant, less whatever group effects take of it."""
        t = np.column_stack([one, x - self.shift]) @ self.basis.reshape(len(self.shift) + 1, -1)
        blind = self.blind if self.blind is not None and self.blind.size else None
        return Covariance("", "", noise, 0, self.meat, blind).variances(t)


def prediction_df(estimates: Estimates) -> float:
    """Under CR2, the least of the coefficients' degrees of freedom: a cautious common value.

    The mean response stands in for the intercept, whose df depends on the columns' origins.
    """
    t = estimates.loadings
    if not estimates.design.first_shown:
        t = np.vstack([np.eye(1, len(t)), t[1:]])
    return float(np.fmin.reduce(estimates.covariance.degrees(t), initial=estimates.covariance.df))


def noise_df(estimates: Estimates) -> float:
    """NaN where sigma has no more df than `prediction_df`, as with dependent rows."""
    by_rows = estimates.choice.small_sample and estimates.choice.kind == "HC2"
    by_rows |= bool(estimates.forecast and estimates.forecast.last)  # as by a series' steps
    return estimates.fit.df_resid if by_rows and not estimates.is_mle else np.nan


@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    weights: str | None
    coef: Array
    conformal: Callable[[], Conformal]
    geometry: Geometry | None = None
    variance: float = np.nan
    df: float = np.nan
    notes: tuple[Note, ...] = ()  # that every prediction carries
    groups: GroupEffects | None = None
    noise_df: float = np.nan  # if it has more than `df`
    kind: str = ""  # that is known to suit the data
    has_equal_noise: bool = False  # as a check found, though the errors are robust
    forecast: Forecast | None = None
    is_modelled: bool = False  # any `meat` is Kenward and Roger's, and no sandwich
    smearing: float = np.nan  # from the median of a logged response to its mean
    unlogs: bool = False  # its response is the log of the one that was asked for
    never_negative: bool = False

    def predictions(self, new: Any, read: Read, unseen: str | None, original: Any) -> pd.Series:
        """`original` is "mean" or "median", for a logged response on its own scale."""
        table, notes = self.table(new, None, read=read, unseen=unseen)
        if original is None:
            return warned(table["prediction"], notes)
        is_mean = choice("original", original, ("mean", "median")) == "mean"
        if "prediction_original" not in table:
            raise InferregError("original is for a response that is written as log(y).")
        if is_mean and "mean_original" not in table:
            raise InferregError("This fit has no smearing factor, so it gives only the median.")
        column = table["mean_original" if is_mean else "prediction_original"]
        return warned(column.rename(original), notes)

    def intervals(self, new: Any, kind: str | None, *options: Any) -> pd.DataFrame:
        """For Python, whose notes say which rows extrapolate or have a new group."""
        table = warned(*self.table(new, kind or AUTO, *options))
        table = table.drop(columns=["outside", "new_group"], errors="ignore")
        mean = ", and mean_original a mean" * ("mean_original" in table)
        scales = f"prediction_original is a median{mean}."
        return explained(table, original_scale=scales) if "low_original" in table else table

    def _on_own_scale(self, table: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
        base, ends = self.encoding.response.node.log_base, table[_ENDS]
        if base:
            own = ends.transform(lambda values: np.exp(np.minimum(values * base, 700)))
            mean = own["prediction"] * self.smearing
            if self.unlogs:
                return table.assign(**dict(own.assign(prediction=mean).items()))
            table = pd.concat([table, own.add_suffix("_original")], axis=1)
            return table.assign(mean_original=mean) if self.smearing > 0 else table
        if self.never_negative and (cut := int((ends < 0).any(axis=1).sum())):
            message = f"In {count(cut, 'row')}, a figure below zero is raised to zero"
            notes.append(remark("cut_at_zero", f"{message}, as no fitted response was negative."))
            return table.assign(**dict(ends.clip(lower=0).items()))
        return table

    @property
    def _has_variances(self) -> bool:
        return not self.groups or self.groups.is_exact or self.groups.are_random

    def table(
        self,
        new: Any,
        kind: str | None,
        level: float = 0.95,
        weights: Any = None,
        read: Read = None,
        unseen: str | None = None,
    ) -> tuple[pd.DataFrame, list[Note]]:
        """The columns prediction, low, high and outside. With no `kind`, the ends are NaN.

        A mixed model adds new_group, and a prediction that may fill in values adds filled. A
        logged response adds the first three on its own scale, and its mean there.
        """
        kind, level = kind and choice("kind", kind, (AUTO, *KINDS)), confidence_level(level)
        if kind == AUTO:
            is_exact = self.geometry and self._has_variances
            kind = self.kind or ("observation" if is_exact else "conformal")
        if kind in KINDS[:2] and self.geometry is None:
            raise InferregError(
                f"{Remedy('kind', kind)} is for mle and ols, and for a formula that has s(). For "
                f"this model, use {Remedy('kind', KINDS[2])} or {Remedy('kind', KINDS[3])}."
            )
        if kind in KINDS[:2] and not self._has_variances:
            raise InferregError(
                f"{Remedy('kind', kind)} needs the covariance of the absorbed effects, and with so "
                f"many levels that is too large to keep. Use {Remedy('kind', KINDS[2])}."
            )
        if (forecast := self.forecast) and not (forecast.last or kind == "observation"):
            # It would change nothing, so the new rows need not have its columns.
            return replace(self, forecast=None).table(new, kind, level, weights, read, unseen)
        conformal = self.conformal() if kind in KINDS[2:] else None
        averages = unseen is not None and bool(OPTIONS["unseen"].check("unseen", unseen))
        unused = []
        if self.weights is None and weights is not None:
            message = f"{Remedy('weights')} is not used, since the fit has no precision weights."
            weights, unused = None, [remark("option_unused", message)]
        elif kind in (None, "mean") and not (forecast and forecast.last):
            weights = None
        elif weights is None and (weights := self.weights) == "":
            remedy = f"pass {Remedy('weights')} for the new rows to predict_interval"
            raise InferregError(f"The fit is weighted, so {remedy}.")
        rows = self._rows(new, read, weights, conformal, averages)
        groups, parts, broken, unconnected = self.groups, [np.empty((0, 6))], 0, 0
        for block in rows.blocks():
            within, noise = self._adjusted(block)
            estimable = within.estimable
            unconnected += int(np.sum(block.usable & ~estimable))
            if self.geometry:
                follows = self.geometry.estimable(within.one, within.x)
                broken += int(np.sum(block.usable & estimable & ~follows))
                estimable = estimable & follows
            values = self._values(block, within, noise, kind, level)
            values += (block.offset + within.taken)[:, None]
            values[~(block.usable & estimable)] = np.nan
            values[~block.complete, 1:] = np.nan
            is_new = np.any(block.levels[:, : len(groups.tables) if groups else 0] < 0, axis=1)
            parts.append(np.column_stack([values, block.outside, is_new, block.filled]))
        flags = {
            "outside": True,
            "new_group": groups and groups.are_random,
            "filled": averages or any(item.is_filled for item in self.encoding.inputs),
        }
        table = pd.DataFrame(np.concatenate(parts), rows.index, [*_ENDS, *flags])
        table = table.astype(dict.fromkeys(flags, bool))
        notes = [*self.notes, *unused, *rows.notes(), *(conformal.notes if conformal else ())]
        if broken:
            message = (
                f"No prediction (NaN) for {count(broken, 'row')} in which an aliased column does "
                "not follow from the others as it did in the fit. Ridge can predict such rows."
            )
            notes.append(remark("not_estimable", message))
        if unconnected:
            message = (
                f"No prediction (NaN) for {count(unconnected, 'row')} whose groups are not "
                "connected in the fit, so that the sum of their effects has no estimate."
            )
            notes.append(remark("not_estimable", message))
        if kind and groups and groups.are_random and not groups.is_exact:
            message = (
                "With so many levels, the intervals take the errors of different groupings' "
                "effects as independent. They tend to cancel, so the intervals are somewhat wide."
            )
            notes.append(remark("effects_taken_apart", message))
        is_robust = self.geometry and self.geometry.meat is not None and not self.is_modelled
        if kind == "mean" and groups and is_robust:
            message = (
                "The groups' part of this interval assumes independent residuals of equal "
                "variance. Only the coefficients' part is robust."
            )
            notes.append(remark("observation_assumes_equal_noise", message))
        if kind == "observation" and is_robust and not self.has_equal_noise:
            message = (
                "An interval for a new row assumes normal residuals of equal variance, whatever "
                "the covariance. Where the variance is unequal, use "
                f"{Remedy('kind', 'conformal_scaled')}."
            )
            notes.append(remark("observation_assumes_equal_noise", message))
        if conformal and np.isinf(table["low"]).any():
            message = f"There are too few rows for a finite {level_text(level)} conformal interval."
            notes.append(remark("conformal_infinite", f"{message} Lower the level."))
        lost = int((table["low"].isna() & table["prediction"].notna()).sum())
        if kind and (lost := lost - rows.without_interval) > 0:
            some = count(lost, "row")
            message = f"No interval (NaN) for {some}: no weight, or no robust variance."
            notes.append(remark("interval_undefined", message))
        table = table.drop(columns=[name for name in flags if not flags[name]])
        return self._on_own_scale(table, notes), notes

    def _rows(
        self, new: Any, read: Any, weights: Any, conformal: Conformal | None, averages: bool
    ) -> NewRows:
        """Least squares needs every column, to tell whether a row can be estimated at all."""
        slopes, forecast = self.groups.slopes if self.groups else None, self.forecast
        further = slopes, forecast.encoding if forecast else None
        encoding = reduce(Encoding.followed_by, filter(None, further), self.encoding)
        used = np.ones(encoding.width, dtype=bool) if self.geometry else self.coef[1:] != 0
        needs = RequiredFactors(encoding.factors_behind(used), averages=averages)
        if conformal:
            needs = replace(needs, interval=encoding.factors_behind(conformal.columns_used))
        new = new.toarray() if sparse.issparse(new) and encoding.smooths else new
        if sparse.issparse(new) and not self.groups:
            return sparse_rows(encoding, new, needs, weights, bool(self.geometry or conformal))
        tables = [*(self.groups.tables if self.groups else ()), forecast and forecast.last]
        return new_rows(encoding, new, needs, read, weights, tables=[t for t in tables if t])

    def _adjusted(self, block: NewBlock) -> tuple[Adjusted, Array | float]:
        """With the variance of each row's residual, relative to the usual."""
        zeros, width = np.zeros(len(block.usable)), self.encoding.width
        rows = Adjusted(zeros + 1, block.x[:, :width], zeros, zeros, zeros == 0)
        if self.groups:
            levels = block.levels[:, : len(self.groups.tables)]
            rows = self.groups.adjusted(rows.x, block.x[:, width:], levels)
        if not (forecast := self.forecast):
            return rows, 1.0
        z = block.x[:, block.x.shape[1] - (forecast.encoding.width if forecast.encoding else 0) :]
        fitted = block.x[:, :width] @ self.coef[1:] + self.coef[0] + block.offset
        return forecast.carried(rows, z, fitted, block.levels, block.w)

    def _values(
        self, block: NewBlock, rows: Adjusted, spread: Array | float, kind: str | None, level: float
    ) -> Array:
        x = rows.x
        if self.groups:
            prediction = (x - self.groups.centre[:-1]) @ self.coef[1:] + self.groups.centre[-1]
        elif self.geometry:
            prediction = (x - self.geometry.shift) @ self.coef[1:] + self.geometry.at_shift
        else:
            prediction = x @ self.coef[1:] + self.coef[0]
        w = np.ones(len(prediction)) if block.w is None else np.where(block.w > 0, block.w, np.nan)
        if kind in KINDS[2:]:
            ends = self.conformal().interval(x, w, level, kind == "conformal_scaled")
            return np.column_stack([prediction, *ends])
        margin = np.full(len(prediction), np.nan)
        if kind and self.geometry:
            noise = self.variance * spread / w if kind == "observation" else np.zeros(len(w))
            mean = self.geometry.variances(rows.one, x, self.variance)
            mean += self.variance * rows.variance
            # The noise is known from all the rows, and the mean perhaps from few rows or groups.
            groups, df = self.groups, np.asarray(self.df)
            of_noise = groups.noise_df if groups and groups.are_random else self.noise_df
            if not np.isnan(of_noise):
                df = ratio((mean + noise) ** 2, mean**2 / self.df + noise**2 / of_noise)
            margin = critical_value(level, df) * root(mean + noise)
        return np.column_stack([prediction, prediction - margin, prediction + margin])
