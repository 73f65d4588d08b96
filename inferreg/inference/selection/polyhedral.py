"""Inference given the lasso's selected columns and signs.

Lee, Sun, Sun and Taylor (2016), "Exact post-selection inference, with application to the lasso":
given that event, each least-squares coefficient is a normal truncated to a known interval.
"""

import math

import numpy as np
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.solvers.problem import Problem, whitener

_FAR = 1e12  # standard deviations, past which an end is infinite
_NARROW = 1e-5  # a width over which the density is linear, and a difference of tails is rounding
_ROOT_2 = math.sqrt(2)


def _log_mass(start: float, width: float, reference: float) -> float:
    """log P(a < Z < a + width) + reference²/2, where a = reference + start >= 0."""
    a = reference + start
    # With both ends far in the tail, only their distance from each other may be squared.
    scale = -start * (reference + start / 2)
    if width * (a + 1) < _NARROW:
        return scale + math.log(width / math.sqrt(2 * math.pi)) - width * a / 2
    near, far = special.erfcx(a / _ROOT_2), special.erfcx((a + width) / _ROOT_2)
    drop = math.log(far / near) - width * (a + width / 2) if far else -math.inf
    return scale + math.log(near / 2) + math.log(-math.expm1(drop))


def _log_odds(z: float, below: float, above: float) -> float:
    """log P(Z < z) / P(Z > z), for Z truncated to [z - below, z + above]."""
    if z < 0:
        return -_log_odds(-z, above, below)
    if z >= below:
        return _log_mass(0, below, z - below) - _log_mass(below, above, z - below)
    lower = (math.erf(z / _ROOT_2) - math.erf((z - below) / _ROOT_2)) / 2
    return math.log(lower) - _log_mass(z, above, 0)


def _standardised_end(below: float, above: float, log_odds: float) -> float:
    """The z at which the pivot has these odds; it rises with z."""
    reach = 2.0
    while not _log_odds(-reach, below, above) < log_odds < _log_odds(reach, below, above):
        reach *= 4
        if reach > _FAR:
            return math.inf if _log_odds(reach, below, above) < log_odds else -math.inf
    from scipy.optimize import brentq

    return brentq(lambda z: _log_odds(z, below, above) - log_odds, -reach, reach, xtol=1e-13)


def polyhedral(
    problem: Problem, b: Array, variance: float, level: float
) -> tuple[Array, dict[str, Array]]:
    """The selected and unpenalised columns, and their table's columns in the data's units.

    `variance` is the noise's, over the sum of the weights. Only the sign conditions bind: those on
    the unselected columns involve residuals, which are independent of these estimates.
    """
    selected = np.flatnonzero(b)
    white = whitener(problem.submatrix(selected))
    identified = len(problem.free_y) == len(problem.free)
    terms = np.union1d(selected, problem.free) if identified else selected
    # Each estimate in terms of independent effects: those of the selected, then of the free.
    effects = np.zeros((white.shape[1], problem.width))
    effects[:, selected] = white.T
    loadings = problem.directions(effects)[:, terms + 1].T
    squares = row_squares(loadings) + row_squares(problem.free_directions()[:, terms + 1].T)
    estimate = problem.restore(problem.refit(selected)[None])[0, terms + 1]
    error = np.sqrt(variance * squares)
    odds, rows = math.log((1 + level) / (1 - level)), []
    for j, (value, sd) in enumerate(zip(estimate, error, strict=True)):
        # How far this estimate must move, in standard errors, to bring each coefficient to zero.
        with np.errstate(divide="ignore"):
            zeros = -b[selected] / (white @ loadings[j] / squares[j] * sd)
        below = float(-zeros[zeros < 0].max(initial=-np.inf))
        above = float(zeros[zeros > 0].min(initial=np.inf))
        p_value = 2 * special.expit(-abs(_log_odds(value / sd, below, above)))
        ends = [value - sd * _standardised_end(below, above, target) for target in (odds, -odds)]
        rows.append((p_value, *ends, value - sd * below, value + sd * above))
    names = ("p_value", "conf_low", "conf_high", "limit_low", "limit_high")
    columns = dict(zip(names, np.reshape(rows, (-1, 5)).T, strict=True))
    return terms, {"estimate": estimate, "std_error": error, **columns}
