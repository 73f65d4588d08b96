"""Linear functions of the coefficients, and whether the data can estimate them."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.least_squares import LeastSquares


@dataclass(frozen=True)
class Functions:
    """Several at once. Any linear combination of them is another such record."""

    values: Array
    t: Array  # in the fit's orthonormal coordinates
    breaches: Array  # of each relation among aliased columns; all zero if it is estimable
    sizes: Array  # of the sums that gave `breaches`, to tell them from rounding

    @classmethod
    def of(cls, fit: LeastSquares, rows: Array, is_mean: bool) -> "Functions":
        """Of rows of the design's columns: mean responses, or else changes in the response."""
        x = rows - fit.shift[1:-1] if is_mean else rows
        z = np.column_stack([np.full(len(x), float(is_mean)), x])
        z[~np.isfinite(z).all(axis=1)] = np.nan
        values = z @ fit.shifted_coef + (fit.shift[-1] if is_mean else 0)
        size = np.abs(z)
        if is_mean:
            size = size + fit.spreads[:-1] + 1e-7 * np.abs(np.r_[0, fit.shift[1:-1]])
        # Eliminating leaves rounding on the columns that are no part of a relation.
        largest = np.max(np.abs(fit.relations) * fit.spreads[:-1], axis=1, initial=0)
        spreads = np.where(fit.spreads[:-1] > 0, fit.spreads[:-1], np.inf)
        weights = np.abs(fit.relations) + 1e-4 * largest[:, None] / spreads
        return cls(values, z @ fit.basis, z @ fit.relations.T, size @ weights.T)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: Array | list[int] | slice) -> "Functions":
        return Functions(self.values[at], self.t[at], self.breaches[at], self.sizes[at])

    def __sub__(self, other: "Functions") -> "Functions":
        with np.errstate(invalid="ignore"):
            t, breaches = self.t - other.t, self.breaches - other.breaches
            return Functions(self.values - other.values, t, breaches, self.sizes + other.sizes)

    def combined(self, weights: Array) -> "Functions":
        """A row of weights for each new function; NaN if it draws on one that is undefined."""
        parts = (weights @ np.nan_to_num(part) for part in (self.values, self.t, self.breaches))
        values, t, breaches = parts
        values[np.abs(weights) @ ~np.isfinite(self.values) > 0] = np.nan
        return Functions(values, t, breaches, np.abs(weights) @ np.nan_to_num(self.sizes))

    @property
    def estimable(self) -> Array:
        kept = np.all(np.abs(self.breaches) <= 1e-7 * self.sizes, axis=1)
        return np.asarray(kept & np.isfinite(self.values))
