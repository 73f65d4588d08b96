"""Profile-likelihood intervals for the deviations, on the criterion that the fit maximised."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.inference.mixed.estimation import Estimated
from inferreg.inference.mixed.layout import triangle
from inferreg.inference.tables import critical_value
from inferreg.solvers.newton import hessian_at, minimise

_CLOSE = 1e-4  # in the signed root of the deviance
_FARTHEST = 16  # on the search's scale, which is logarithmic


@dataclass
class _Profile:
    """`deviance(s, free)` is least at `centre` and `free`, where it is `least`."""

    deviance: Callable[[float, Array], float]
    centre: float
    free: Array
    least: float

    def __post_init__(self) -> None:
        point = np.r_[self.centre, self.free]
        hessian = hessian_at(lambda x: self.deviance(x[0], x[1:]), point, self.least)
        self.hessian = hessian[1:, 1:]
        drift = np.linalg.lstsq(self.hessian, hessian[1:, 0], rcond=1e-7)[0]
        self.error = math.sqrt(2 / max(hessian[0, 0] - hessian[0, 1:] @ drift, 2))

    def end(self, side: int, reach: float, lowest: float) -> float:
        """Where the root of the deviance's rise comes to `reach`, by secants kept in a bracket."""
        free, hessian = self.free + 0.01 * (self.free == 0), self.hessian
        inside, outside, last = 0.0, math.inf, (0.0, 0.0)
        limit = self.centre - lowest if side < 0 else _FARTHEST
        distance = min(reach * self.error, limit)
        for _ in range(60):
            at = self.centre + side * distance
            found = minimise(partial(self.deviance, at), free, hessian)
            rise = math.sqrt(max(found.value - self.least, 0))
            if abs(rise - reach) < _CLOSE or outside - inside < 1e-7:
                break
            if rise < reach and distance >= limit:
                return lowest if side < 0 else math.inf
            inside, outside = (distance, outside) if rise < reach else (inside, distance)
            if math.isfinite(rise):
                # A parameter at zero has no gradient there, even once it should move.
                free, hessian = np.where(np.abs(found.x) < 0.01, 0.01, found.x), found.hessian
            slope = (rise - last[1]) / (distance - last[0])
            last, guess = (distance, rise), distance + (reach - rise) / max(slope, 1e-9)
            if not inside < guess < outside:
                guess = (inside + outside) / 2
            distance = min(guess, 2 * distance + 0.5, limit)
        return self.centre + side * distance

    def ends(self, reach: float, lowest: float) -> tuple[float, float]:
        low = lowest if self.centre <= lowest else self.end(-1, reach, lowest)
        return low, self.end(1, reach, lowest)


def _of_noise(fit: Estimated, reach: float) -> tuple[float, float]:
    criterion, sigma = fit.criterion, math.sqrt(fit.variance)

    def deviance(s: float, x: Array) -> float:
        return criterion.deviance(criterion.factors(x), sigma * math.exp(s))

    low, high = _Profile(deviance, 0, fit.minimum.x, fit.minimum.value).ends(reach, -_FARTHEST)
    return sigma * math.exp(low) * (low > -_FARTHEST), sigma * math.exp(high)


def _of_effect(fit: Estimated, term: int, effect: int, reach: float) -> tuple[float, float]:
    """The term's basis is turned so that this effect is its first, which one parameter sets.

    The noise's size takes that parameter's place among the free ones.
    """
    criterion, sigma = fit.criterion, math.sqrt(fit.variance)
    direction, unit = fit.layout.whitenings[term][effect], criterion.units[term]
    turn = np.linalg.qr(direction[:, None], mode="complete")[0]
    turned = triangle(fit.factors[term].T @ turn).T
    at = criterion.places[term][0].start

    def with_term(factors: Sequence[Array], factor: Array) -> list[Array]:
        return [*factors[:term], factor, *factors[term + 1 :]]

    def deviance(s: float, free: Array) -> float:
        x, noise = free.copy(), math.exp(np.clip(free[at], -30, 30))
        x[at] = math.asinh(math.sinh(s) / noise)
        factors = criterion.factors(x)
        return criterion.deviance(with_term(factors, turn @ factors[term]), sigma * noise)

    free = criterion.parameters(with_term(fit.factors, turned))
    centre, free[at] = free[at], 0
    low, high = _Profile(deviance, centre, free, fit.minimum.value).ends(reach, 0)
    scale = sigma * unit * float(np.linalg.norm(direction))
    return scale * math.sinh(low), scale * math.sinh(high)


def profile_work(fit: Estimated) -> float:
    """About the operations that all the intervals take."""
    deviations = 1 + sum(len(term.names) for term in fit.layout.terms)
    return fit.criterion.marginal.work * deviations * 60 * len(fit.minimum.x)


def deviation_intervals(fit: Estimated, level: float) -> list[tuple[float, float]]:
    """For each effect of each term, and then for the noise."""
    reach = float(critical_value(level, math.inf))
    terms = enumerate(fit.layout.terms)
    effects = [_of_effect(fit, i, j, reach) for i, term in terms for j in range(len(term.names))]
    return [*effects, _of_noise(fit, reach)]
