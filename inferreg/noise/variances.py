"""A mixed model's variances: their shares of the response's, and their profile intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.inference.hypotheses import overall_contrasts
from inferreg.inference.tables import critical_value
from inferreg.noise.likelihood import Solution
from inferreg.noise.random_terms import triangle
from inferreg.solvers.newton import hessian_at, minimise


class Components:
    """The shares are Nakagawa and Schielzeth's (2013), averaged over rows as by Johnson (2014)."""

    def __init__(self, solutions: Sequence[Solution]) -> None:
        """Averaged, if they are of several completed data sets."""
        self.terms = solutions[0].random.terms
        by_term = zip(*(fit.covariances for fit in solutions), strict=True)
        self.covariances: list[Array] = [np.mean(each, axis=0) for each in by_term]
        self.noise = fmean(fit.variance for fit in solutions)  # in a row of weight one
        # The variance that these explain, over that of the noise in a row of average weight.
        fixed, groups = 0.0, defaultdict[str, float](float)
        for fit in solutions:
            fitted = overall_contrasts(fit.plain) @ (fit.plain.fit.effects + fit.shift)
            fixed += float(fitted @ fitted) / fit.plain.fit.n / fit.variance / len(solutions)
            for term, factor in zip(self.terms, fit.factors, strict=True):
                # The whitened columns have a mean square of one.
                groups[term.grouping.name] += float(np.sum(factor**2)) / len(solutions)
        # Each grouping's share of what the terms leave unexplained.
        self.icc = {name: part / (1 + sum(groups.values())) for name, part in groups.items()}
        total = fixed + sum(groups.values()) + 1
        self.r_squared = fixed / total, 1 - 1 / total  # of the terms alone, and with the groups

    def deviations(self) -> pd.DataFrame:
        rows = []
        for term, covariance in zip(self.terms, self.covariances, strict=True):
            sizes = zip(term.names, np.sqrt(covariance.diagonal()).tolist(), strict=True)
            rows += [(term.grouping.name, name, sd) for name, sd in sizes]
        rows.append(("Residual", "", float(np.sqrt(self.noise))))
        return pd.DataFrame(rows, columns=["group", "term", "sd"])

    def correlations(self) -> pd.DataFrame:
        rows = []
        for term, covariance in zip(self.terms, self.covariances, strict=True):
            sizes = np.sqrt(covariance.diagonal())
            for i, j in combinations(range(len(sizes)), 2):
                value = float(np.clip(ratio(covariance[i, j], sizes[i] * sizes[j]), -1, 1))
                rows.append((term.grouping.name, term.names[i], term.names[j], value))
        table = pd.DataFrame(rows, columns=["group", "term", "other", "correlation"])
        return table.astype({"correlation": float})


_CLOSE = 1e-4  # in the signed root of the deviance
_FARTHEST = 16  # on the search's scale, which is logarithmic
_Profile = Callable[[float, Array], float]  # of one parameter, and of those that are left free


def _profile_interval(
    deviance: _Profile, best: Array, least: float, reach: float, lowest: float = -_FARTHEST
) -> tuple[float, float]:
    """For s. `deviance(s, free)` is least at `best`, which is [s, *free], where it is `least`."""
    centre, bends = float(best[0]), hessian_at(lambda x: deviance(x[0], x[1:]), best, least)
    drift = np.linalg.lstsq(bends[1:, 1:], bends[1:, 0], rcond=1e-7)[0]
    error = math.sqrt(2 / max(bends[0, 0] - bends[0, 1:] @ drift, 2))

    def end(side: int) -> float:
        """Where the root of the deviance's rise comes to `reach`, by secants kept in a bracket."""
        free, hessian = best[1:] + 0.01 * (best[1:] == 0), bends[1:, 1:]
        inside, outside, last = 0.0, math.inf, (0.0, 0.0)
        limit = centre - lowest if side < 0 else _FARTHEST
        distance = min(reach * error, limit)
        for _ in range(60):
            at = centre + side * distance
            found = minimise(partial(deviance, at), free, hessian)
            rise = math.sqrt(max(found.value - least, 0))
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
        return centre + side * distance

    return lowest if centre <= lowest else end(-1), end(1)


def _of_effect(fit: Solution, term: int, effect: int, reach: float) -> tuple[float, float]:
    """The term's basis is turned so that this effect is its first, which one parameter sets."""
    criterion, sigma = fit.criterion, math.sqrt(fit.variance)
    direction, unit = fit.random.whitenings[term][effect], criterion.units[term]
    turn = np.linalg.qr(direction[:, None], mode="complete")[0]
    turned = triangle(fit.factors[term].T @ turn).T
    at = criterion.places[term][0].start

    def with_term(factors: Sequence[Array], factor: Array) -> list[Array]:
        return [*factors[:term], factor, *factors[term + 1 :]]

    def deviance(s: float, free: Array) -> float:
        x, noise = free.copy(), math.exp(np.clip(free[at], -30, 30))
        x[at] = math.asinh(math.sinh(s) / noise)
        factors = criterion.factors(x)
        return criterion(x, with_term(factors, turn @ factors[term]), sigma * noise)

    free = criterion.parameters(with_term(fit.factors, turned), fit.rest)
    # The noise's size takes that parameter's place among the free ones.
    centre, free[at] = free[at], 0
    low, high = _profile_interval(deviance, np.r_[centre, free], fit.minimum.value, reach, 0)
    scale = sigma * unit * float(np.linalg.norm(direction))
    return scale * math.sinh(low), scale * math.sinh(high)


def profile_work(fit: Solution) -> float:
    """About the operations that all the intervals take."""
    deviations = 1 + sum(len(term.names) for term in fit.random.terms)
    return fit.marginal.work * deviations * 60 * len(fit.minimum.x)


def deviation_intervals(fit: Solution, level: float) -> list[tuple[float, float]]:
    """For each effect of each term, and then for the noise."""
    reach = float(critical_value(level, math.inf))
    terms = enumerate(fit.random.terms)
    effects = [_of_effect(fit, i, j, reach) for i, term in terms for j in range(len(term.names))]
    sigma, best = math.sqrt(fit.variance), fit.minimum
    low, high = _profile_interval(
        lambda s, x: fit.criterion(x, (), sigma * math.exp(s)), np.r_[0, best.x], best.value, reach
    )
    return [*effects, (sigma * math.exp(low) * (low > -_FARTHEST), sigma * math.exp(high))]
