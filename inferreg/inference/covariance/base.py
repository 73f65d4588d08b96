"""A covariance of the coefficients, in the fit's orthonormal coordinates, and the choice of one.

A contrast of the coefficients is a vector t in those coordinates, with variance t'Mt: the bread
of every sandwich is the identity.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.errors import InferregError
from inferreg.inference.covariance.effective import RowDegrees
from inferreg.notes import Note
from inferreg.options.remedies import Remedy


@dataclass(frozen=True)
class CovarianceChoice:
    kind: str = "classical"
    lags: int | None = None

    @property
    def robust(self) -> bool:
        return self.kind != "classical"

    @property
    def clustered(self) -> bool:
        return self.kind in ("CR1", "CR2")

    @classmethod
    def checked(cls, cov: str | None, lags: int | None, ways: int) -> "CovarianceChoice":
        """`ways` is the number of cluster columns."""
        chosen = cls(cov or ("CR1" if ways else "classical" if lags is None else "HAC"), lags)
        asked = Remedy("cov", chosen.kind)
        if chosen.clustered and not ways:
            raise InferregError(f"{asked} needs {Remedy('cluster')}, the column of the groups.")
        if ways and not chosen.clustered:
            raise InferregError(f"{asked} would ignore the clusters. Use CR1 or CR2.")
        if chosen.kind == "CR2" and ways > 1:
            raise InferregError(f"CR2 is for one cluster column. For two: {Remedy('cov', 'CR1')}.")
        if lags is not None and chosen.kind != "HAC":
            raise InferregError(f"lags belongs to {Remedy('cov', 'HAC')}, not to {asked}.")
        return chosen


class DegreesOfFreedom(Protocol):
    def of(self, contrasts: Array) -> float:
        """For a joint test of the rows of `contrasts`."""


@dataclass(frozen=True)
class Covariance:
    kind: str
    label: str
    variance: float  # of the noise
    df: float  # infinite for the normal distribution
    meat: Array | None = None  # None: `variance` times the identity
    blind: Array | None = None  # rows of leverage 1, along which the meat sees no noise
    satterthwaite: DegreesOfFreedom | None = None
    notes: tuple[Note, ...] = ()
    is_rough: bool = False  # some term rests on so few rows or clusters that `df` flatters it
    row_degrees: DegreesOfFreedom | None = None  # what HC errors really have; they use `df`
    is_hotelling: bool = True  # `satterthwaite` gives his df for a joint test, and not the F's
    confined: tuple[int, ...] = ()  # coefficients that one cluster holds, so they have no test
    between: Array | None = None  # the part that is due to imputation

    def unseen(self, t: Array) -> Array:
        if self.blind is None or self.variance == 0:
            return np.zeros(len(t), dtype=bool)
        return row_squares(t @ self.blind.T) > 1e-12 * row_squares(t)

    def variances(self, t: Array) -> Array:
        """NaN where the estimate is negative, mere rounding, or blind."""
        classical = self.variance * row_squares(t)
        if self.meat is None:
            return classical
        robust = np.einsum("ij,ij->i", t @ self.meat, t)
        return np.where(self.unseen(t) | (robust < 1e-13 * classical), np.nan, robust)

    def matrix(self, t: Array) -> Array:
        if self.meat is None:
            return self.variance * (t @ t.T)
        matrix, undefined = t @ self.meat @ t.T, np.isnan(self.variances(t))
        matrix[undefined] = matrix[:, undefined] = np.nan
        return (matrix + matrix.T) / 2

    def for_joint_test(self, t: Array) -> Array:
        """A few imputations say little of their part in each direction, so it is spread evenly."""
        matrix = self.matrix(t)
        if self.between is None or np.isnan(matrix).any():
            return matrix
        between = t @ self.between @ t.T
        increase = np.trace(np.linalg.lstsq(matrix - between, between)[0]) / len(t)
        return np.asarray((1 + increase) * (matrix - between))

    def degrees(self, t: Array) -> Array:
        if self.satterthwaite is None or np.isinf(self.df):
            return np.full(len(t), self.df)
        if isinstance(self.satterthwaite, RowDegrees):
            return self.satterthwaite.each(t)
        return np.array([self.satterthwaite.of(row[None]) for row in t])
