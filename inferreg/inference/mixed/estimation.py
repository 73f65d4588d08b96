"""Fitting a mixed model: the search for its variances, and the coefficients that follow."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.formula.encoding import INTERCEPT
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.mixed.criterion import Criterion, Reduced
from inferreg.inference.mixed.layout import Layout, sums_of
from inferreg.inference.mixed.satterthwaite import MixedDegrees
from inferreg.inference.regression import Regression, regress
from inferreg.notes import Note, remark
from inferreg.process import single_blas_thread
from inferreg.solvers.mixed import Marginal
from inferreg.solvers.newton import STEP, Minimum, hessian_at, minimise

FEW_GROUPS = 5
_STARTS = (1.0, 0.15, 5.0)  # each deviation, in units of the noise's
_FEW_LEVELS = 50  # with no more, the likelihood can have several peaks
_CHEAP = 1e7  # operations for one deviance, below which further starts cost little
_FLAT = 5e-4  # curvature along some direction, relative to that along each parameter
_NO_NOISE = 1e-12  # of the residual sum of least squares


@dataclass(frozen=True, eq=False)
class Estimated:
    plain: Regression  # least squares, without the random effects
    criterion: Criterion
    minimum: Minimum

    @property
    def layout(self) -> Layout:
        return self.criterion.layout

    @cached_property
    def factors(self) -> list[Array]:
        return self.criterion.factors(self.minimum.x)

    @cached_property
    def reduced(self) -> Reduced:
        reduced = self.criterion.reduced(self.factors)
        assert reduced
        return reduced

    @property
    def variance(self) -> float:
        """Of the noise, in a row of weight one."""
        return self.reduced.rss * self.plain.fit.rss / self.criterion.df

    @property
    def log_likelihood(self) -> float:
        return self.criterion.log_likelihood(self.minimum.value)

    @cached_property
    def covariances(self) -> list[Array]:
        """Of each term's effects, in the data's units."""
        roots = (w @ f for w, f in zip(self.layout.whitenings, self.factors, strict=True))
        return [self.variance * root @ root.T for root in roots]

    @cached_property
    def shift(self) -> Array:
        """The coefficients less those of least squares, in its orthonormal coordinates."""
        root = self.reduced.root
        return linalg.solve_triangular(root[:-1, :-1].T, root[-1, :-1]) * np.sqrt(
            self.plain.fit.rss
        )

    @cached_property
    def regression(self) -> Regression:
        """In coordinates that are orthonormal under the fitted covariance of the rows."""
        fit, root = self.plain.fit, self.reduced.root[:-1, :-1]
        whitened = linalg.solve_triangular(root.T, np.eye(len(root)))
        general = replace(
            fit,
            coef=fit.coef + fit.loadings @ self.shift,
            shifted_coef=fit.shifted_coef + fit.basis @ self.shift,
            basis=fit.basis @ whitened,
            loadings=fit.loadings @ whitened,
            rss=self.reduced.rss * fit.rss,
        )
        degrees = MixedDegrees.at(
            self.criterion, self.minimum.x, self.minimum.hessian, self.reduced
        )
        covariance = Covariance(
            "classical",
            "the mixed model's, with Satterthwaite's degrees of freedom",
            self.variance,
            self.criterion.df,
            satterthwaite=degrees,
            is_hotelling=False,
        )
        return replace(self.plain, fit=general, covariance=covariance)

    def by(self, is_reml: bool) -> "Estimated":
        if is_reml == self.criterion.is_reml:
            return self
        return _searched(self.plain, replace(self.criterion, is_reml=is_reml))

    def notes(self) -> Iterator[Note]:
        if not self.minimum.converged:
            message = (
                "The search for the variances stopped short: the log-likelihood could still rise "
                f"by {self.minimum.promised / 2:.1e}. Use fewer random effects."
            )
            yield remark("mixed_not_converged", message)
        elif flat := self._unidentified():
            message = (
                f"The data cannot determine the variances for {quoted(flat)}: other values fit "
                "equally well, as when a grouping is also a fixed effect, repeats another, or has "
                "a slope on a column that does not vary within it. Do not read those variances."
            )
            yield remark("variance_unidentified", message)
        for term, factor in zip(self.layout.terms, self.factors, strict=True):
            if not factor.diagonal().all():
                yield remark("variance_zero", _boundary(term.grouping.name, term.names, factor))
        for grouping in (g for g in self.layout.groupings if g.size < FEW_GROUPS):
            message = (
                f"'{grouping.name}' has only {grouping.size} levels, so its variance is barely "
                "known, and intervals that depend on it are rough. If those levels are all that "
                "matter, fit it as a fixed effect."
            )
            yield remark("few_groups", message)

    def _unidentified(self) -> list[str]:
        """Groupings along whose parameters the deviance is flat. A zero column has none."""
        free, owners = list[int](), list[str]()
        for term, factor, (own, _, columns) in zip(
            self.layout.terms, self.factors, self.criterion.places, strict=True
        ):
            live = own.start + np.flatnonzero(factor.diagonal()[columns])
            free, owners = free + live.tolist(), owners + [term.grouping.name] * len(live)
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
            "more than the noise would make them. That is a result, and no fault of the fit. Its "
            "interval shows how large it could still be."
        )
    return (
        f"For '{group}', some combination of {quoted(names)} has a variance estimated as zero, as "
        "when a correlation is 1 or -1. That is a result, and no fault of the fit. Fewer random "
        "effects might fit as well."
    )


def _at_zero(criterion: Criterion, found: Minimum) -> Minimum:
    """The search only nears a variance of zero, so any that fits as well there is put there."""
    x, value = found.x, found.value
    for i in np.flatnonzero(np.abs(x) < 0.05):
        moved = np.where(np.arange(len(x)) == i, 0, x)
        if (there := criterion(moved)) <= found.value + 1e-9 + 1e-15 * criterion.df:
            x, value = moved, there
    return replace(found, x=x, value=value, hessian=hessian_at(criterion, x, value))


def _searched(plain: Regression, criterion: Criterion) -> Estimated:
    terms = criterion.layout.terms

    def search(size: float) -> Minimum:
        start = criterion.parameters([size * np.eye(len(term.names)) for term in terms])
        return minimise(criterion, start)

    with single_blas_thread() if criterion.marginal.work < _CHEAP * 10 else nullcontext():
        best = search(_STARTS[0])
        is_doubtful = min(term.grouping.size for term in terms) <= _FEW_LEVELS
        is_doubtful |= any(np.abs(f.diagonal()).min() < 1e-3 for f in criterion.factors(best.x))
        if not best.converged or (is_doubtful and criterion.marginal.work < _CHEAP):
            for other in map(search, _STARTS[1:]):
                best = other if other.value < best.value - 1e-7 else best
        reduced = criterion.reduced(criterion.factors(best.x))
        if not reduced or reduced.rss < _NO_NOISE:
            raise _no_noise()
        return Estimated(plain, criterion, _at_zero(criterion, best))


def _no_noise() -> InferregError:
    return InferregError(
        "The terms and the groups' effects give the response exactly, as when it is constant "
        "within each group. With no noise left, the likelihood has no maximum. Fit one row for "
        "each group instead."
    )


def estimate(design: Design, is_reml: bool) -> Estimated:
    layout, plain = Layout.of(design), regress(design, CovarianceChoice())
    if not plain.fit.rss:
        raise _no_noise()
    marginal = Marginal(sums_of(design, layout, plain.fit))
    if marginal.within[-1, -1] < _NO_NOISE:
        raise _no_noise()
    return _searched(plain, Criterion(layout, marginal, plain.fit, is_reml))
