"""The rows as the likelihood sees them, at any value of their residuals' parameters.

Their covariance is σ² D R D, where D has each row's relative SD and R is a subject's correlation.
Whitening by that leaves a model with independent noise, and perhaps with random effects.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Noise
from inferreg.data.design.grouping import is_nested
from inferreg.data.formula.parsing import LOG_FITTED
from inferreg.data.rows.periods import kind_of
from inferreg.formatting import count, row_list
from inferreg.inference.forecast import variance_columns
from inferreg.noise.correlations import Serial, Visits
from inferreg.noise.random_terms import RandomTerms, triangle, unit_rows
from inferreg.notes import InferregError
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.mixed import Marginal, Unmixed

SIMPLER = {"us": ("toep", "ar1", "cs"), "toep": ("ar1", "cs")}
_MOST_VALUES = 200_000_000


def simpler(noise: Noise) -> str:
    """What to try in its place."""
    kinds = " or ".join(f"{kind}()" for kind in SIMPLER.get(noise.kind, ()))
    is_unequal = noise.variance or noise.on_fitted
    other = "fewer terms in the variance" if is_unequal else "independent residuals"
    return f"Try a simpler structure: {kinds or other}."


def in_time_order(noise: Noise, block: Block) -> tuple[Array, Array, Array]:
    """Each row's time; the rows that follow another of their subject's; and those others."""
    times, subjects = noise.columns(block)[0] @ noise.places, noise.subjects(block)
    order = np.lexsort((times, subjects))
    follows = np.flatnonzero(np.diff(subjects[order]) == 0)
    return times, order[follows + 1], order[follows]


def _correlation(noise: Noise, block: Block, residuals: Array) -> Serial | Visits:
    assert noise.time
    (times, later, earlier), name = in_time_order(noise, block), noise.time.factors[0].label
    gaps, within = times[later] - times[earlier], noise.subject.name if noise.subject else ""
    for at in np.flatnonzero(gaps == 0)[:1]:
        remedy = f"Remove or average such rows, or name their subjects: ar1({name} | id)."
        raise InferregError(
            f"Data {row_list(block.rows[[earlier[at], later[at]]])} have the same '{name}'"
            + (f" and '{within}'. A subject has one row at each." if within else f". {remedy}")
        )
    if not len(gaps):
        raise InferregError(f"No level of '{within}' has two rows, so nothing is correlated.")
    if noise.kind == "ar1":
        if (form := kind_of(np.unique(times), kind := noise.time.inputs[0].kind)) != kind:
            raise InferregError(
                f"'{name}' looks like dates in the form {form}, whose gaps as numbers are wrong. "
                "Give ar1() real dates, or a count of periods."
            )
        return Serial(later, earlier, gaps, len(block))
    subjects, size = np.unique(noise.subjects(block), return_inverse=True)[1], len(noise.visits)
    rows = np.full((subjects.max() + 1, size), -1)
    rows[subjects, times.astype(int)] = np.arange(len(block))
    together = (rows >= 0).T.astype(float) @ (rows >= 0)
    for i, j in np.argwhere(together == 0):
        lacks_lag = noise.kind == "toep" and not together.diagonal(j - i).any()
        if i == j or noise.kind == "us" or lacks_lag:
            raise InferregError(
                f"No level of '{within}' has both '{noise.visits[i]}' and '{noise.visits[j]}', so "
                f"their correlation cannot be estimated. {simpler(noise)}"
            )
    if noise.kind == "us" and (fewest := int(together.diagonal().min())) <= size:
        raise InferregError(
            f"us() has {size * (size + 1) // 2} covariance parameters for {size} visits, which "
            f"{count(fewest, 'subject')} at a visit cannot support. {simpler(noise)}"
        )
    return Visits.of(noise.kind, rows, residuals)


@dataclass(frozen=True, eq=False)
class Residuals:
    """The parameters are the correlation's, and then the coefficients of the log of the SD."""

    random: RandomTerms
    m: Array  # see `unit_rows`
    z: sparse.csr_array
    correlation: Serial | Visits | None
    scales: Array  # the variance's columns, less their `centre`, times `to_scales`
    centre: Array
    to_scales: Array

    @classmethod
    def of(cls, design: Design, random: RandomTerms, fit: LeastSquares, fitted: Array) -> Self:
        noise = design.noise or Noise()
        if design.n_obs * (design.width + len(noise.visits)) > _MOST_VALUES:
            message = f"This fit holds its rows in memory, up to {_MOST_VALUES:,} values."
            raise InferregError(message)
        if noise.kind and random.terms:
            first = random.groupings[0]
            if not (noise.subject and is_nested(design, noise.subject, first)):
                raise InferregError(
                    f"{noise.kind}() ties rows of different levels of '{first.name}'. Its subjects "
                    f"must lie within those, as in {noise.kind}(time | {first.name})."
                )
        if LOG_FITTED in noise.on_fitted and fitted.min() <= 0 <= fitted.max():
            raise InferregError(f"{LOG_FITTED} needs fitted values of one sign. Try '~ fitted'.")
        m = unit_rows(fit, block := design.gather())
        columns = variance_columns(noise.on_fitted, noise.columns(block)[1], fitted)
        centre = columns.mean(axis=0)
        root = triangle((columns - centre) / np.sqrt(len(m)))
        if np.any(root.diagonal() <= 1e-10 * np.abs(columns).max(axis=0)):
            raise InferregError("A term of the variance is constant, or follows from the others.")
        to_scales = np.linalg.inv(root)
        correlation = _correlation(noise, block, m[:, -1]) if noise.kind else None
        scales = (columns - centre) @ to_scales
        return cls(random, m, random.z(block), correlation, scales, centre, to_scales)

    @property
    def start(self) -> Array:
        return np.r_[self.correlation.start if self.correlation else [], 0 * self.centre]

    @property
    def has_slope(self) -> bool:
        """Visits alone may have many parameters, so their deviance has an exact gradient."""
        return isinstance(self.correlation, Visits) and not (self.random.terms or self.centre.size)

    def compressed(self) -> "Residuals":
        """With the same likelihood."""
        if not (self.has_slope and isinstance(self.correlation, Visits)):
            return self
        visits, m = self.correlation.compressed(self.m)
        z, scales = sparse.csr_array((len(m), 0)), m[:, :0]
        return replace(self, m=m, z=z, correlation=visits, scales=scales)

    def parts(self, x: Array) -> list[Array]:
        return np.split(x, [len(x) - len(self.centre)])

    def is_degenerate(self, x: Array) -> bool:
        """Whether some row, or some mix of visits, has next to no variance."""
        (shape, sizes), visits = self.parts(x), self.correlation
        spread = np.ptp(self.scales @ sizes) > np.log(1e7)
        if isinstance(visits, Visits):
            spread |= np.linalg.cond(visits.among(shape, np.arange(len(visits.guess)))) > 1e10
        return bool(spread)

    def whitening(self, x: Array) -> tuple[sparse.csr_array, float]:
        """With the log of the covariance's determinant, to which centred scales add nothing."""
        shape, sizes = self.parts(x)
        if self.correlation:
            matrix, log_volume = self.correlation.whitening(shape)
        else:
            matrix, log_volume = sparse.eye_array(len(self.m), format="csr"), 0.0
        if len(sizes):
            matrix.data *= np.exp(-self.scales @ sizes)[matrix.indices]
        return matrix, log_volume

    def marginal(self, x: Array) -> tuple[Marginal | Unmixed, float]:
        matrix, log_volume = self.whitening(x)
        m = matrix @ self.m
        if not self.random.terms:
            return Unmixed(m.T @ m), log_volume
        z = matrix @ self.z
        return Marginal(self.random.shapes, (z.T @ z).tocsr(), z.T @ m, m.T @ m), log_volume
