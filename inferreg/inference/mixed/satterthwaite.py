"""Degrees of freedom for a mixed model: Satterthwaite (1946), and Fai and Cornelius (1996).

A contrast's estimated variance is taken as a multiple of chi-squared, with the variance that the
delta method gives it. The noise's size is profiled out, so its part is known exactly.
"""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.inference.mixed.criterion import Criterion, Reduced
from inferreg.solvers.newton import STEP


@dataclass(frozen=True)
class MixedDegrees:
    """In the coordinates in which the coefficients' covariance is σ² times the identity."""

    # Its relative change, for one standard error along each direction of the variance parameters.
    changes: Array
    noise_df: float

    @classmethod
    def at(cls, criterion: Criterion, x: Array, hessian: Array, best: Reduced) -> "MixedDegrees":
        def covariance(moved: Array) -> Array:
            reduced = criterion.reduced(criterion.factors(moved)) or best
            half = np.linalg.solve(reduced.root[:-1, :-1], best.root[:-1, :-1])
            return half.T @ half * reduced.rss / best.rss

        moves = STEP * np.eye(len(x))
        slopes = np.array([covariance(x + move) - covariance(x - move) for move in moves])
        bends, directions = np.linalg.eigh(hessian)
        known = bends > 1e-5  # along the others, the likelihood and the covariance are both flat
        errors = directions[:, known] * np.sqrt(2 / bends[known])
        return cls(np.tensordot(errors.T, slopes / (2 * STEP), 1), criterion.df)

    def of(self, contrasts: Array) -> float:
        """Several orthonormal ones are first turned to those whose df differ most."""
        if not (lengths := np.linalg.norm(contrasts, axis=1, keepdims=True)).all():
            return self.noise_df
        changes = contrasts / lengths @ self.changes @ (contrasts / lengths).T
        axes = np.linalg.eigh(np.sum(changes @ changes, axis=0))[1]
        own = np.einsum("ia,kij,ja->ka", axes, changes, axes)
        each = 2 / (2 / self.noise_df + np.sum(own**2, axis=0))
        if each.min() <= 2:
            return float(each.min())
        return float(2 + 1 / np.mean(1 / (each - 2)))
