"""A covariance of the coefficients, the choice of one, and the df that robust errors really have.

A contrast of the coefficients is a vector t in the fit's orthonormal coordinates, with variance
t'Mt: the bread of every sandwich is the identity.
"""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Protocol

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.errors import InferregError
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.tables import critical_value, two_sided_p
from inferreg.notes import Note
from inferreg.options.remedies import Remedy
from inferreg.solvers.least_squares import LeastSquares

_LEAST_COVERAGE = 0.92  # of a 95% interval
_LEVERAGE_CORRECTED = ("HC2", "HC3", "CR2")
_PAIRED_VALUES = 1 << 14  # rows times coefficients, for the correlations between residuals
_AT_ONCE = 128  # contrasts
PLENTY = 20  # degrees of freedom, with which no interval falls short


def falls_short(kind: str, effective_df: Array, used_df: float) -> Array:
    """Whether an interval on `used_df` would cover too seldom, given the df that it really has."""
    bias = 1 if kind in _LEVERAGE_CORRECTED else effective_df / (effective_df + 1)
    reach = critical_value(0.95, used_df) * np.sqrt(bias)
    return np.asarray(1 - two_sided_p(reach, effective_df) < _LEAST_COVERAGE)


def _least(values: Array, size: int) -> Array:
    """The start of a stable argsort, without sorting the rest."""
    cut = np.partition(values, size)[size] if size < len(values) else np.inf
    near = np.flatnonzero(~(values > cut))
    return near[np.argsort(values[near], kind="stable")[:size]]


@dataclass(frozen=True)
class RowDegrees:
    """Bell and McCaffrey's (2002), for independent rows; see Imbens and Kolesár (2016).

    A contrast is a weighted sum of the rows, with weights a that have unit length. Under equal
    noise, its HC2 variance is about chi-squared on 1 / sum(a_i² a_j² R_ij²) degrees of freedom,
    where R holds the correlations of the residuals. Only rows of high leverage can carry much, so
    the others count as sharing evenly.
    """

    fit: LeastSquares
    heavy: Whitened
    _known: dict[bytes, float] = field(default_factory=dict, compare=False)

    def of(self, contrasts: Array) -> float:
        """Satterthwaite's for one contrast, and Hotelling's for several, as with CR2."""
        key = blake2b(contrasts.tobytes()).digest()  # a report asks for the same one many times
        if key not in self._known:
            a = self.heavy.u @ np.linalg.qr(contrasts.T)[0]
            self._known[key] = self._of_weights(a, bool(contrasts.any()))
        return self._known[key]

    def each(self, t: Array) -> Array:
        if len(t) == 1:
            return np.array([self.of(t)])
        t, degrees = t / power_of_two(np.abs(t).max(axis=1, keepdims=True, initial=0)), []
        for run in (t[at : at + _AT_ONCE] for at in range(0, len(t), _AT_ONCE)):
            lengths = np.sqrt(row_squares(run))
            weights = run / np.where(lengths, lengths, 1)[:, None] @ self.heavy.u.T
            degrees += list(map(self._of_weights, weights[:, :, None], lengths != 0))
        return np.array(degrees)

    def _of_weights(self, a: Array, is_real: bool) -> float:
        """`a` has a column for each of some orthonormal contrasts."""
        q, heavy, most = a.shape[1], self.heavy, float(self.fit.df_resid)
        shares, room = row_squares(a), 1 - heavy.leverage
        if not is_real or shares[room == 0].sum() > 1e-12:
            return most  # there is no robust error for these to belong to
        total = shares @ shares
        if light := self.fit.n - len(a):
            total += (q - shares.sum()) ** 2 / light
        # Correlations matter only between the rows that carry most.
        free = np.flatnonzero(room > 0)
        top = free[_least(-shares[free] / room[free], self._paired)]
        scaled = heavy.u[top] / np.sqrt(room[top])[:, None]
        pairs = (scaled @ scaled.T) * (a[top] @ a[top].T)
        np.fill_diagonal(pairs, 0)
        return min(q * (q + 1) / 2 / float(total + np.sum(pairs**2)), most)

    @property
    def _paired(self) -> int:
        return min(max(_PAIRED_VALUES // self.fit.rank, 32), 256)

    def if_few(self, t: Array) -> Array:
        """For each contrast; infinite where a quick bound shows that there are plenty."""
        room = np.maximum(1 - self.heavy.leverage, 1e-12)
        shares = (t @ self.heavy.u.T) ** 2 / row_squares(t)[:, None]
        doubtful = shares**2 @ (1 / room) > 1 / PLENTY
        degrees = np.full(len(t), np.inf)
        degrees[doubtful] = self.each(t[doubtful])
        return degrees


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

    def whole(self, t: Array) -> Array:
        """As `matrix`, with nothing marked as undefined."""
        return self.variance * (t @ t.T) if self.meat is None else t @ self.meat @ t.T

    def matrix(self, t: Array) -> Array:
        matrix, undefined = self.whole(t), np.isnan(self.variances(t))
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
