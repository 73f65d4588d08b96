"""How many degrees of freedom a robust standard error really has, when rows are independent.

Bell and McCaffrey (2002); Imbens and Kolesár (2016), "Robust standard errors in small samples".
A contrast is a weighted sum of the rows, with weights a that have unit length. Under equal noise,
its HC2 variance is about chi-squared on 1 / sum(a_i² a_j² R_ij²) degrees of freedom, where R holds
the correlations of the residuals.
"""

from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.tables import critical_value, two_sided_p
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
    """From the rows of high leverage. No other can carry much, so they count as sharing evenly."""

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
