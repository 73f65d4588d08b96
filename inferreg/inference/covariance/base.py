"""A covariance of the coefficients, the choice of one, and the df that robust errors really have.

A contrast of the coefficients is a vector t in the fit's orthonormal coordinates, with variance
t'Mt: the bread of every sandwich is the identity.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.data.design.blocks import UNTYPED, Design
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.tables import critical_value, two_sided_p
from inferreg.notes import InferregError, Note, Remedy
from inferreg.solvers.least_squares import LeastSquares

_LEAST_COVERAGE = 0.92  # of a 95% interval
_LEVERAGE_CORRECTED = ("HC2", "HC3", "CR2")
_PAIRED_VALUES = 1 << 14  # rows times coefficients, for the correlations between residuals
BY_DESIGN = "design-based"
MOST_BLIND = 0.1  # see `Covariance.blind`
_ALL_PAIRED = 400  # rows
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


def _squared_correlations(rows: Whitened) -> Array:
    """Between different rows' residuals."""
    scaled = rows.u / np.sqrt(rows.room)[:, None] * (rows.leverage < 1)[:, None]
    squares = (scaled @ scaled.T) ** 2
    np.fill_diagonal(squares, 0)
    return np.asarray(squares)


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

    def of(self, contrasts: Array) -> float:
        """Satterthwaite's for one contrast, and Hotelling's for several, as with CR2."""
        a = self.heavy.u @ np.linalg.qr(contrasts.T)[0]
        return self._of_weights(a, bool(contrasts.any()))

    def each(self, t: Array) -> Array:
        t, degrees = t / power_of_two(np.abs(t).max(axis=1, keepdims=True, initial=0)), []
        for run in (t[at : at + _AT_ONCE] for at in range(0, len(t), _AT_ONCE)):
            lengths = np.sqrt(row_squares(run))
            weights = run / np.where(lengths, lengths, 1)[:, None] @ self.heavy.u.T
            degrees += list(map(self._of_weights, weights[:, :, None], lengths != 0))
        return np.array(degrees)

    def _of_weights(self, a: Array, is_real: bool) -> float:
        """`a` has a column for each of some orthonormal contrasts."""
        q, heavy, most = a.shape[1], self.heavy, float(self.fit.df_resid)
        if not is_real:
            return most
        shares = row_squares(a)
        total = shares**2 @ self._within_groups
        if light := self.fit.n - len(a):
            total += (q - shares.sum()) ** 2 / light * self.fit.n / (self.fit.n - self.fit.absorbed)
        if len(a) > _ALL_PAIRED:  # correlations matter only between the rows that carry most
            paired = min(max(_PAIRED_VALUES // self.fit.rank, 32), 256)
            top = _least(-shares / heavy.room, paired)
            ties, a = _squared_correlations(heavy.take(top)), a[top]
        else:
            ties = self._all_squares
        total += a[:, 0] ** 2 @ ties @ a[:, 0] ** 2 if q == 1 else np.sum(ties * (a @ a.T) ** 2)
        return min(q * (q + 1) / 2 / float(total), most)

    @cached_property
    def _all_squares(self) -> Array:
        return _squared_correlations(self.heavy)

    @cached_property
    def _within_groups(self) -> Array:
        """Absorbing ties a row to the rest of its group, which is taken to carry as much as it."""
        taken = np.maximum(self.heavy.leverage - row_squares(self.heavy.u), 0)
        return np.asarray(1 + (taken / self.heavy.room if self.fit.absorbed else 0 * taken))

    @property
    def is_exact(self) -> bool:
        return not self.fit.absorbed and self.fit.n == len(self.heavy.rows) <= _ALL_PAIRED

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
    # The form that holds however few rows, clusters or periods decide a contrast: corrected for
    # leverage, on each contrast's own df, and undefined where nothing can show its noise.
    small_sample: bool = False

    @property
    def robust(self) -> bool:
        return self.kind != "classical"

    @property
    def clustered(self) -> bool:
        return self.kind in ("CR1", "CR2")

    @property
    def for_small_samples(self) -> "CovarianceChoice":
        """What allows for the same dependence, and for unequal noise."""
        kind = "CR2" if self.clustered else "HAC" if self.kind == "HAC" else "HC2"
        return self if self.kind == BY_DESIGN else CovarianceChoice(kind, small_sample=True)

    @classmethod
    def checked(cls, cov: str | None, lags: int | None, design: Design) -> "CovarianceChoice":
        ways = len(design.clusters)
        if design.survey:
            if cov not in (None, "robust") or lags is not None:
                raise InferregError("A survey's errors follow its design. Leave out cov and lags.")
            return cls(BY_DESIGN)
        usual = "robust" if ways or (design.weight_type == UNTYPED and lags is None) else ""
        chosen = cls(cov or usual or ("classical" if lags is None else "HAC"), lags)
        asked = Remedy("cov", chosen.kind)
        if lags is not None and chosen.kind != "HAC":
            raise InferregError(f"lags belongs to {Remedy('cov', 'HAC')}, not to {asked}.")
        if chosen.kind == "robust":
            is_series = design.time and not design.is_modelled
            return cls("CR2" if ways else "HAC" if is_series else "HC2", small_sample=True)
        if chosen.clustered and not ways:
            raise InferregError(f"{asked} needs {Remedy('cluster')}, the column of the groups.")
        if ways and not chosen.clustered:
            raise InferregError(f"{asked} would ignore the clusters. Use CR1 or CR2.")
        return chosen


class DegreesOfFreedom(Protocol):
    def of(self, contrasts: Array) -> float:
        """For a joint test of the rows of `contrasts`."""

    def each(self, t: Array) -> Array:
        return np.array([self.of(row[None]) for row in t])


@dataclass(frozen=True)
class FewestDegrees:
    """Of several parts of one variance, each with its own df or a fixed number."""

    parts: tuple[DegreesOfFreedom | float, ...]

    def of(self, contrasts: Array) -> float:
        each = [p if isinstance(p, float) else p.of(contrasts) for p in self.parts]
        return float(np.fmin.reduce(each))

    def each(self, t: Array) -> Array:
        each = [np.full(len(t), p) if isinstance(p, float) else p.each(t) for p in self.parts]
        return np.asarray(np.fmin.reduce(each))


@dataclass(frozen=True)
class Covariance:
    kind: str
    label: str
    variance: float  # of the noise
    df: float  # infinite for the normal distribution
    meat: Array | None = None  # None: `variance` times the identity
    # Directions that one row or cluster alone decides, along which the meat sees no noise. In the
    # form for small samples it takes the usual noise there, for a small part of a contrast.
    blind: Array | None = None
    most_blind: float = 1e-12  # of a contrast's variance
    satterthwaite: DegreesOfFreedom | None = None
    notes: tuple[Note, ...] = ()
    is_hotelling: bool = True  # `satterthwaite` gives his df for a joint test, and not the F's
    joint: Callable[[Array], tuple[float, float]] | None = None  # its df, and a factor on its F
    confined: tuple[int, ...] = ()  # coefficients that one cluster holds, so they have no test
    between: Array | None = None  # the part that is due to imputation

    def unseen(self, t: Array) -> Array:
        if self.blind is None or self.variance == 0:
            return np.zeros(len(t), dtype=bool)
        return row_squares(t @ self.blind.T) > self.most_blind * row_squares(t)

    def seen_part(self, t: Array) -> Array:
        """As rows: the combinations of these orthonormal contrasts that a joint test can take."""
        if self.blind is None or not self.blind.size or self.most_blind < MOST_BLIND:
            return np.eye(len(t))
        directions, sizes, _ = np.linalg.svd(t @ self.blind.T)
        return np.asarray(directions[:, np.count_nonzero(sizes**2 > self.most_blind) :].T)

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
        return self.satterthwaite.each(t)
