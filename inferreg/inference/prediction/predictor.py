"""Predictions and their intervals, from plain arrays that a saved result also holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, root
from inferreg.data.design.new_rows import NewBlock, new_rows
from inferreg.data.formula.encoding import Encoding
from inferreg.errors import InferregError
from inferreg.formatting import count, level_text
from inferreg.inference.covariance.base import Covariance
from inferreg.inference.prediction.conformal import Conformal
from inferreg.inference.regression import Regression
from inferreg.inference.tables import critical_value
from inferreg.notes import Note, remark
from inferreg.options.checks import choice, confidence_level
from inferreg.options.remedies import Remedy

KINDS = ("mean", "observation", "conformal", "conformal_scaled")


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
    def of(cls, regression: Regression) -> "Geometry":
        fit, covariance = regression.fit, regression.covariance
        return cls(
            fit.shift[1:-1],
            float(fit.shift[-1] + fit.shifted_coef[0]),
            fit.basis,
            fit.relations,
            fit.spreads[:-1],
            covariance.meat,
            covariance.blind,
        )

    def estimable(self, x: Array) -> Array:
        """False for a row that breaks a relation among the columns which held in the fit."""
        if not self.relations.size:
            return np.ones(len(x), dtype=bool)
        z = np.column_stack([np.ones(len(x)), x - self.shift])
        size = np.abs(z) + self.spreads + 1e-7 * np.abs(np.r_[0, self.shift])
        return np.all(
            np.abs(z @ self.relations.T) <= 1e-6 * size @ np.abs(self.relations.T), axis=1
        )

    def variances(self, x: Array, noise: float) -> Array:
        t = (x - self.shift) @ self.basis[1:] + self.basis[0]
        blind = self.blind if self.blind is not None and self.blind.size else None
        return Covariance("", "", noise, 0, self.meat, blind).variances(t)


def prediction_df(regression: Regression) -> float:
    """Under CR2, the least of the coefficients' degrees of freedom: a cautious common value.

    The mean response stands in for the intercept, whose df depends on the columns' origins.
    """
    t = regression.loadings
    if regression.design.encoding.intercept:
        t = np.vstack([np.eye(1, len(t)), t[1:]])
    return float(np.fmin.reduce(regression.covariance.degrees(t)))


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

    @property
    def usual_kind(self) -> str:
        return "observation" if self.geometry else "conformal"

    def table(
        self,
        new: Any,
        kind: str | None,
        level: float = 0.95,
        weights: Any = None,
        read: Mapping[str, Any] | None = None,
    ) -> tuple[pd.DataFrame, list[Note]]:
        """The columns prediction, low, high and outside. With no `kind`, the ends are NaN."""
        kind, level = kind and choice("kind", kind, KINDS), confidence_level(level)
        if kind in KINDS[:2] and self.geometry is None:
            raise InferregError(
                f"{Remedy('kind', kind)} is for mle and ols. A penalised or selected model is "
                f"biased, so use {Remedy('kind', KINDS[2])} or {Remedy('kind', KINDS[3])}."
            )
        conformal = self.conformal() if kind in KINDS[2:] else None
        rows = new_rows(self.encoding, new, read, self._weights(kind, weights))
        parts, broken = [np.empty((0, 4))], 0
        for block in rows.blocks():
            estimable = self.geometry.estimable(block.x) if self.geometry else block.usable
            values = self._values(block, kind, level, conformal) + block.offset[:, None]
            values[~(block.usable & estimable)] = np.nan
            broken += int(np.sum(block.usable & ~estimable))
            parts.append(np.column_stack([values, block.outside]))
        table = pd.DataFrame(
            np.concatenate(parts), rows.index, ["prediction", "low", "high", "outside"]
        )
        notes = [*self.notes, *rows.notes(), *(conformal.notes if conformal else ())]
        if broken:
            message = (
                f"No prediction (NaN) for {count(broken, 'row')} in which an aliased column does "
                "not follow from the others as it did in the fit. Ridge can predict such rows."
            )
            notes.append(remark("not_estimable", message))
        if kind == "observation" and self.geometry and self.geometry.meat is not None:
            message = (
                "An interval for a new row assumes Gaussian noise of one size, whatever the "
                f"covariance. Where the noise is unequal, use {Remedy('kind', 'conformal_scaled')}."
            )
            notes.append(remark("observation_assumes_equal_noise", message))
        if conformal and np.isinf(table["low"]).any():
            message = f"There are too few rows for a finite {level_text(level)} conformal interval."
            notes.append(remark("conformal_infinite", f"{message} Lower the level."))
        if kind and (lost := int((table["low"].isna() & table["prediction"].notna()).sum())):
            message = (
                f"No interval (NaN) for {count(lost, 'row')}: no weight, or no robust variance."
            )
            notes.append(remark("interval_undefined", message))
        return table.astype({"outside": bool}), notes

    def _weights(self, kind: str | None, given: Any) -> Any:
        if kind in (None, "mean"):
            return None
        if given is None and self.weights == "":
            raise InferregError(
                f"The fit is weighted, so pass {Remedy('weights')} for the new rows."
            )
        return self.weights if given is None else given

    def _values(
        self, block: NewBlock, kind: str | None, level: float, conformal: Conformal | None
    ) -> Array:
        if self.geometry:
            prediction = (block.x - self.geometry.shift) @ self.coef[1:] + self.geometry.at_shift
        else:
            prediction = block.x @ self.coef[1:] + self.coef[0]
        w = np.ones(len(prediction)) if block.w is None else np.where(block.w > 0, block.w, np.nan)
        if conformal:
            return np.column_stack(
                [prediction, *conformal.interval(block.x, w, level, kind == "conformal_scaled")]
            )
        margin = np.full(len(prediction), np.nan)
        if kind and self.geometry:
            noise = self.variance / w if kind == "observation" else 0
            margin = critical_value(level, self.df) * root(
                self.geometry.variances(block.x, self.variance) + noise
            )
        return np.column_stack([prediction, prediction - margin, prediction + margin])
