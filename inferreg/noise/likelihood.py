"""The deviance of a model whose noise has a structure, by REML or ML, and where it is least.

The parameters are the random effects', and then the residuals'. A random term's factor is lower
triangular. Its diagonal may be zero or negative, so a variance of zero is an ordinary smooth
minimum. Each entry is a sinh, which is linear while a level's rows barely see the effect, and
logarithmic once they see it well.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Design, Noise, offsets
from inferreg.data.formula.encoding import INTERCEPT
from inferreg.formatting import quoted
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.estimates import Estimates, residuals_of
from inferreg.inference.regression import regress
from inferreg.noise.correlations import Serial, Visits
from inferreg.noise.random_terms import RandomTerms, marginal_of
from inferreg.noise.residuals import Residuals, simpler
from inferreg.notes import InferregError, Note, remark
from inferreg.parallel import single_blas_thread
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.mixed import Marginal, Unmixed
from inferreg.solvers.newton import STEP, Minimum, Slope, hessian_at, minimise

_LARGEST = 25  # parameter, far past where any digit is left
Factors = Sequence[Array]  # one for each term


@dataclass(frozen=True)
class Reduced:
    """The likelihood's parts. `root` is the Cholesky factor of m'V⁻¹m."""

    root: Array
    log_volume: float  # of V; for REML, with that of the coefficients' information

    @property
    def rss(self) -> float:
        """As a share of that of least squares."""
        return float(self.root[-1, -1] ** 2)


class Deviance:
    """`fit` takes the rows as independent. `rows` are `Residuals` if those have parameters."""

    def __init__(
        self, random: RandomTerms, rows: Marginal | Residuals, fit: LeastSquares, is_reml: bool
    ) -> None:
        self.random, self.rows, self.fit, self.is_reml = random, rows, fit, is_reml
        self.df = fit.df_resid if is_reml else fit.n
        # For each term: its parameters, and their rows and columns in its factor.
        self.places: list[tuple[slice, Array, Array]] = []
        self.split = 0  # where the residuals' parameters start
        for term in random.terms:
            i, j = np.tril_indices(len(term.names))
            self.places.append((slice(self.split, self.split + len(i)), i, j))
            self.split += len(i)
        # For each term, the deviation that is as large as the noise in a level's mean.
        self.units = [math.sqrt(term.grouping.size / random.rows) for term in random.terms]

    def marginal(self, x: Array) -> tuple[Marginal | Unmixed, float]:
        """With the log of the determinant that whitening the residuals took out."""
        if isinstance(self.rows, Marginal):
            return self.rows, 0.0
        return self.rows.marginal(x[self.split :])

    def factors(self, x: Array) -> list[Array]:
        """For each term, in units of the noise."""
        factors, x = [], np.clip(x, -_LARGEST, _LARGEST)
        for (at, rows, columns), unit in zip(self.places, self.units, strict=True):
            factor = np.zeros((rows[-1] + 1, rows[-1] + 1))
            sizes = np.where(rows == columns, 1, np.cosh(x[at][rows == columns])[rows])
            factor[rows, columns] = unit * np.sinh(x[at]) * sizes
            factors.append(factor)
        return factors

    def parameters(self, factors: Factors, rest: Array) -> Array:
        parts = []
        for factor, (_, rows, columns), unit in zip(factors, self.places, self.units, strict=True):
            sizes = np.where(rows == columns, 1, np.hypot(1, factor.diagonal() / unit)[rows])
            parts.append(np.arcsinh(factor[rows, columns] / unit / sizes))
        return np.concatenate([*parts, rest])

    def reduced(self, x: Array, factors: Factors = ()) -> Reduced | None:
        """`factors` overrule those of `x`. None where no digit of the noise is left."""
        try:
            with np.errstate(all="ignore"):
                marginal, taken = self.marginal(x)
                by_grouping = self.random.by_grouping(factors or self.factors(x))
                products, log_volume = marginal.reduced(by_grouping)
                root = np.linalg.cholesky(products)
        except (np.linalg.LinAlgError, RuntimeError):
            return None
        log_volume += taken + 2 * self.is_reml * np.log(root.diagonal()[:-1]).sum()
        return Reduced(root, log_volume) if math.isfinite(log_volume + root[-1, -1]) else None

    def __call__(self, x: Array, factors: Factors = (), sigma: float | None = None) -> float:
        """Less that of least squares; at the best `sigma`, unless one is given."""
        if not (reduced := self.reduced(x, factors)):
            return math.inf
        if sigma is None:
            return reduced.log_volume + self.df * math.log(reduced.rss)
        share = sigma**2 * self.df / self.fit.rss
        return reduced.log_volume + self.df * (math.log(share) + reduced.rss / share - 1)

    def slope(self, x: Array) -> Array:
        assert isinstance(self.rows, Residuals) and isinstance(self.rows.correlation, Visits)
        try:
            matrix = self.rows.whitening(x)[0]
            m = matrix @ self.rows.m
            inverse = np.linalg.inv(np.linalg.cholesky(m.T @ m))
        except np.linalg.LinAlgError:
            return x * np.nan
        weights = np.sqrt([self.is_reml] * self.fit.rank + [self.df])
        return self.rows.correlation.slope(x, matrix.T @ (m @ (inverse.T * weights)))


FEW_GROUPS = 5
_STARTS = (1.0, 0.15, 5.0)  # each deviation, in units of the noise's
_FEW_LEVELS = 50  # with no more, the likelihood can have several peaks
_CHEAP = 1e7  # operations for one deviance, below which further starts cost little
_FLAT = 5e-4  # curvature along some direction, relative to that along each parameter
_MOST_ROUNDS = 50
_NO_NOISE = 1e-12  # of the residual sum of least squares
_EXACT_FIT = (
    "The terms and the groups' effects give the response exactly, as when it is constant within "
    "each group. With no residual left, the likelihood has no maximum. Fit one row for each group "
    "instead."
)


@dataclass(frozen=True, eq=False)
class Solution:
    plain: Estimates  # least squares, without the random effects
    criterion: Deviance
    minimum: Minimum
    residuals: Residuals | None = None  # with every row, where the criterion's are compressed

    @property
    def random(self) -> RandomTerms:
        return self.criterion.random

    @cached_property
    def factors(self) -> list[Array]:
        return self.criterion.factors(self.minimum.x)

    @cached_property
    def reduced(self) -> Reduced:
        reduced = self.criterion.reduced(self.minimum.x)
        assert reduced
        return reduced

    @cached_property
    def marginal(self) -> Marginal | Unmixed:
        return self.criterion.marginal(self.minimum.x)[0]

    @property
    def rest(self) -> Array:
        """The residuals' parameters."""
        return self.minimum.x[self.criterion.split :]

    @property
    def variance(self) -> float:
        """Of the noise, in a row of weight one."""
        return self.reduced.rss * self.plain.fit.rss / self.criterion.df

    @property
    def log_likelihood(self) -> float:
        fit, df, constant = self.criterion.fit, self.criterion.df, 0.0
        if self.criterion.is_reml:  # it depends on the columns' units, which orthonormal ones hide
            constant = -2 * float(np.log(np.abs(fit.basis[fit.kept].diagonal())).sum())
        constant += df * (1 + math.log(2 * math.pi * fit.rss / df)) - fit.log_weights
        return -(self.minimum.value + constant) / 2

    @cached_property
    def covariances(self) -> list[Array]:
        """Of each term's effects, in the data's units."""
        roots = (w @ f for w, f in zip(self.random.whitenings, self.factors, strict=True))
        return [self.variance * root @ root.T for root in roots]

    @cached_property
    def shift(self) -> Array:
        """The coefficients less those of least squares, in its orthonormal coordinates."""
        root, size = self.reduced.root, np.sqrt(self.plain.fit.rss)
        return linalg.solve_triangular(root[:-1, :-1].T, root[-1, :-1]) * size

    @cached_property
    def general(self) -> LeastSquares:
        """In coordinates that are orthonormal under the fitted covariance of the rows."""
        fit, root = self.plain.fit, self.reduced.root[:-1, :-1]
        whitened = linalg.solve_triangular(root.T, np.eye(len(root)))
        return replace(
            fit,
            coef=fit.coef + fit.loadings @ self.shift,
            shifted_coef=fit.shifted_coef + fit.basis @ self.shift,
            basis=fit.basis @ whitened,
            loadings=fit.loadings @ whitened,
            rss=self.reduced.rss * fit.rss,
            tss=math.nan,  # so it has no R²
        )

    def by(self, is_reml: bool) -> "Solution":
        return self if is_reml == self.criterion.is_reml else maximise(self.plain.design, is_reml)

    def notes(self) -> Iterator[Note]:
        if not self.minimum.converged:
            message = (
                "The search for the variances stopped short: the log-likelihood could still rise "
                f"by {self.minimum.promised / 2:.1e}. Use fewer random effects."
            )
            yield remark("mixed_not_converged", message)
        elif flat := self.unidentified():
            message = (
                f"The data cannot determine the variances for {quoted(flat)}: other values fit "
                "equally well, as when a grouping is also a fixed effect, repeats another or the "
                "residuals' structure, or has a slope on a column that does not vary within it. "
                "Do not read those variances."
            )
            yield remark("variance_unidentified", message, flat)
        for term, factor in zip(self.random.terms, self.factors, strict=True):
            if not factor.diagonal().all():
                message = _boundary(term.grouping.name, term.names, factor)
                yield remark("variance_zero", message, [term.grouping.name, *term.names])
        for grouping in (g for g in self.random.groupings if g.size < FEW_GROUPS):
            message = (
                f"'{grouping.name}' has only {grouping.size} levels, so its variance is barely "
                "known, and intervals that depend on it are rough. If those levels are all that "
                "matter, fit it as a fixed effect."
            )
            yield remark("few_groups", message, [grouping.name])

    def unidentified(self) -> list[str]:
        """Groupings along whose parameters the deviance is flat. A zero column has none."""
        free, owners = list[int](), list[str]()
        terms = zip(self.random.terms, self.factors, self.criterion.places, strict=True)
        for term, factor, (at, _, columns) in terms:
            live = at.start + np.flatnonzero(factor.diagonal()[columns])
            free, owners = free + live.tolist(), owners + [term.grouping.name] * len(live)
        # An AR(1) that is flat is at an end of its range, which is a result.
        is_serial = bool(self.residuals and isinstance(self.residuals.correlation, Serial))
        rest = range(self.criterion.split + is_serial, len(self.minimum.x))
        free, owners = [*free, *rest], owners + ["the residuals"] * len(rest)
        hessian = self.minimum.hessian[np.ix_(free, free)]
        rounding = 1e-6 + 100 * np.finfo(float).eps * self.criterion.df / STEP**2
        scale = np.sqrt(np.maximum(hessian.diagonal(), rounding / _FLAT))
        bends, directions = np.linalg.eigh(hessian / scale / scale[:, None])
        involved = np.abs(directions[:, bends < _FLAT]).max(axis=1, initial=0) > 0.1
        return list(dict.fromkeys(np.array(owners, dtype=object)[involved]))


def _boundary(group: str, names: tuple[str, ...], factor: Array) -> str:
    if not factor.any():
        what = "" if names == (INTERCEPT,) else f"of {quoted(names)} "
        return (
            f"The variance {what}between levels of '{group}' is estimated as zero: they differ no "
            "more than chance would make them. That is a result, and no fault of the fit. Its "
            "interval shows how large it could still be."
        )
    return (
        f"For '{group}', some combination of {quoted(names)} has a variance estimated as zero, as "
        "when a correlation is 1 or -1. That is a result, and no fault of the fit. Fewer random "
        "effects might fit as well."
    )


def _searched(criterion: Deviance, rest: Array, slope: Slope | None = None) -> Minimum:
    terms = criterion.random.terms
    work = criterion.marginal(np.r_[np.zeros(criterion.split), rest])[0].work

    def search(size: float) -> Minimum:
        start = criterion.parameters([size * np.eye(len(term.names)) for term in terms], rest)
        return minimise(criterion, start, slope=slope)

    with single_blas_thread() if work < _CHEAP * 10 else nullcontext():
        best = search(_STARTS[0])
        is_doubtful = any(term.grouping.size <= _FEW_LEVELS for term in terms)
        is_doubtful |= any(np.abs(f.diagonal()).min() < 1e-3 for f in criterion.factors(best.x))
        if terms and (not best.converged or (is_doubtful and work < _CHEAP)):
            for other in map(search, _STARTS[1:]):
                best = other if other.value < best.value - 1e-7 else best
        # The search only nears a variance of zero, so any that fits as well there is put there.
        x, value = best.x, best.value
        for i in np.flatnonzero(np.abs(x[: criterion.split]) < 0.05):
            moved = np.where(np.arange(len(x)) == i, 0, x)
            if (there := criterion(moved)) <= best.value + 1e-9 + 1e-15 * criterion.df:
                x, value = moved, there
        hessian = hessian_at(criterion, x, value) if criterion.split else best.hessian
        return replace(best, x=x, value=value, hessian=hessian)


def _with_structure(plain: Estimates, random: RandomTerms, noise: Noise, is_reml: bool) -> Solution:
    """A variance that follows the fitted values is fitted again until those settle."""
    design, fit = plain.design, plain.fit
    for _ in range(_MOST_ROUNDS):
        fitted = residuals_of(design, fit.coef)[1] + offsets(design)
        rows = Residuals.of(design, random, plain.fit, fitted)
        criterion = Deviance(random, rows.compressed(), plain.fit, is_reml)
        best = _searched(criterion, rows.start, criterion.slope if rows.has_slope else None)
        found = Solution(plain, criterion, best, rows)
        # At such an edge, some rows are fitted exactly and the likelihood rises without bound.
        if not best.converged or rows.is_degenerate(found.rest):
            break
        if found.unidentified() and not random.terms:  # some errors would be arbitrary
            break
        moved, fit = np.abs(found.general.coef - fit.coef), found.general
        is_settled = moved**2 <= 1e-12 * found.variance * row_squares(fit.loadings)
        if not noise.on_fitted or is_settled.all():
            return found
    raise InferregError(
        "The fit of the residuals' structure did not converge: the data cannot support so many "
        f"parameters, or some of its rows are fitted exactly. {simpler(noise)}"
    )


def maximise(design: Design, is_reml: bool) -> Solution:
    random, plain = RandomTerms(design), regress(design, CovarianceChoice())
    if not plain.fit.rss:
        raise InferregError(_EXACT_FIT)
    if design.noise:
        return _with_structure(plain, random, design.noise, is_reml)
    marginal = marginal_of(design, random, plain.fit)
    if marginal.within[-1, -1] < _NO_NOISE:
        raise InferregError(_EXACT_FIT)
    criterion = Deviance(random, marginal, plain.fit, is_reml)
    best = _searched(criterion, np.zeros(0))
    if not (reduced := criterion.reduced(best.x)) or reduced.rss < _NO_NOISE:
        raise InferregError(_EXACT_FIT)
    return Solution(plain, criterion, best)
