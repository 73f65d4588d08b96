"""Transforms that learn from the data: centring, scaling, polynomials and splines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebval, chebvander

from inferreg.arrays import Array
from inferreg.notes import InferregError

Numbers = tuple[float, ...]
KNOT_SAMPLE = 200_000  # knots are exact quantiles up to this many rows, and of a sample beyond
MOST_DEGREES = 100  # of freedom, in one polynomial or spline
SPLINES = ("bs", "ns", "cr")
KNOTS = 10  # of a smooth, unless it is told
_RUN = 8_192  # values at a time, so that their powers stay in cache
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ArgumentSummary:
    """What a transform needs to know of its argument; merges across parts with `+`."""

    n: int
    mean: Array
    scatter: Array
    low: float
    high: float
    lowest: Array  # for a polynomial: enough distinct values to show that its degree is possible
    sample: Array  # for a spline
    keys: Array  # a hash of each sampled row's position, so parts do not affect the sample

    @classmethod
    def of(cls, op: str, values: Array, rows: Array) -> "ArgumentSummary":
        matrix = values.reshape(len(values), -1)
        mean = matrix.mean(axis=0)
        keys = rows[: None if op in SPLINES else 1].astype(np.uint64) * _SCRAMBLE
        scatter = (matrix - mean).T @ (matrix - mean)
        lowest = _lowest(values if op == "chebyshev" else values[:0])
        sample = _sampled(matrix[:, 0], keys)
        return cls(len(rows), mean, scatter, matrix.min(), matrix.max(), lowest, *sample)

    def __add__(self, other: "ArgumentSummary") -> "ArgumentSummary":
        n, gap = self.n + other.n, other.mean - self.mean
        mean = self.mean + gap * other.n / n
        scatter = self.scatter + other.scatter + np.outer(gap, gap) * self.n * other.n / n
        low, high = min(self.low, other.low), max(self.high, other.high)
        lowest = _lowest(np.r_[self.lowest, other.lowest])
        sample = _sampled(np.r_[self.sample, other.sample], np.r_[self.keys, other.keys])
        return ArgumentSummary(n, mean, scatter, low, high, lowest, *sample)


def _lowest(values: Array) -> Array:
    return np.unique(values)[: MOST_DEGREES + 1].copy()


def _sampled(values: Array, keys: Array) -> tuple[Array, Array]:
    kept = np.argpartition(keys, min(KNOT_SAMPLE, len(keys)) - 1)[:KNOT_SAMPLE]
    return values[kept], keys[kept]


@dataclass(frozen=True)
class Transform:
    """`apply` takes the argument, settings and what was learned; then a derivative's order, 0 or 1.

    The argument is one column, except for a linear map, whose derivative is its matrix.
    """

    learn: Callable[[ArgumentSummary, Numbers], Numbers]
    apply: Callable[..., Array]


def _learn_scale(summary: ArgumentSummary, settings: Numbers) -> Numbers:
    center, scale = settings
    if scale and summary.low == summary.high:
        raise InferregError("its argument is constant")
    mean = summary.mean[0] if center else 0.0
    squares = summary.scatter[0, 0] + summary.n * (summary.mean[0] - mean) ** 2
    return mean, np.sqrt(squares / (summary.n - 1)) if scale else 1.0


def _scaled(x: Array, settings: Numbers, learned: Numbers, order: int = 0) -> Array:
    return (np.ones_like(x) if order else x - learned[0]) / learned[1]


def _learn_range(summary: ArgumentSummary, settings: Numbers) -> Numbers:
    if len(summary.lowest) <= settings[0]:
        raise InferregError("the degree must be less than the number of distinct values")
    return summary.low, summary.high


def _chebyshev(x: Array, settings: Numbers, learned: Numbers, order: int = 0) -> Array:
    (low, high), degree = learned, int(settings[0])
    unit = ((x - low) - (high - x)) / (high - low)
    if order:
        return chebval(unit, chebder(np.eye(degree + 1)[:, 1:], scl=2 / (high - low))).T
    return chebvander(unit, degree)[:, 1:]


def _powers(x: Array, settings: Numbers, learned: Numbers, order: int = 0) -> Array:
    powers = np.arange(1, settings[0] + 1)
    return powers * x[:, None] ** (powers - 1) if order else x[:, None] ** powers


def _learn_orthonormal(summary: ArgumentSummary, settings: Numbers) -> Numbers:
    """Gram-Schmidt on Chebyshev polynomials gives R's `poly`, without forming raw powers."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(summary.scatter)).T
    except np.linalg.LinAlgError:
        raise InferregError("the degree is too high for the spread of the values") from None
    return (*summary.mean, *inverse.ravel())


def _orthonormal(x: Array, settings: Numbers, learned: Numbers, order: int = 0) -> Array:
    means, *inverse = np.reshape(learned, (-1, x.shape[1]))
    return np.array(inverse) if order else (x - means) @ inverse


def _learn_knots(summary: ArgumentSummary, settings: Numbers, repeats: int = 0) -> Numbers:
    """The two ends with the inner knots between them: those given, or quantiles.

    Tied values give tied quantiles. As in R, a repeated knot lets the spline bend more sharply
    there. One at an end, or repeated past the spline's order, would add nothing, and is dropped.
    """
    (degree, inner, *given), low, high = settings, summary.low, summary.high
    if low == high or not all(low < knot < high for knot in given):
        raise InferregError("its values must vary, and its knots must lie inside them")
    knots = given or np.quantile(summary.sample, np.linspace(0, 1, int(inner) + 2)[1:-1])
    places, times = np.unique([knot for knot in knots if low < knot < high], return_counts=True)
    return (low, *np.repeat(places, np.minimum(times, repeats or int(degree) + 1)), high)


def _b_splines(degree: int, knots: Numbers) -> Callable[..., Array]:
    from scipy.interpolate import BSpline

    padded = np.r_[[knots[0]] * degree, knots, [knots[-1]] * degree]
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)


def _basic(x: Array, settings: Numbers, knots: Numbers, order: int = 0) -> Array:
    return _b_splines(int(settings[0]), knots)(x, order)


def _natural(x: Array, settings: Numbers, knots: Numbers, order: int = 0) -> Array:
    """R's `ns`: the cubic B-splines with no curvature at the ends."""
    spline = _b_splines(3, knots)
    free = np.linalg.qr(spline([knots[0], knots[-1]], 2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x, knots[0], knots[-1])
    slopes = spline(inside, 1)
    return (slopes if order else spline(inside) + (x - inside)[:, None] * slopes) @ free


def _second_differences(knots: Array) -> tuple[Array, Array]:
    """B and D. A natural spline with values f has curvatures B⁻¹Df at its inner knots.

    Its integrated squared curvature is then f'D'B⁻¹Df (Green and Silverman, 1994).
    """
    gaps = np.diff(knots)
    beside = np.diag(gaps[1:-1] / 6, 1)
    slopes = np.diff(np.eye(len(knots)), axis=0) / gaps[:, None]
    return np.diag(gaps[1:] + gaps[:-1]) / 3 + beside + beside.T, np.diff(slopes, axis=0)


def _interpolated(x: Array, knots: Array, values: Array, order: int) -> Array:
    """The natural cubic spline through each column of `values`. Past the ends it is straight.

    It is a sum over the gaps between knots, of a cubic in the share of each that lies below x.
    """
    x, knots = (x - knots[0]) / (span := knots[-1] - knots[0]), (knots - knots[0]) / span
    band, differences = _second_differences(knots)
    gaps, bends = np.diff(knots)[:, None], np.linalg.solve(band, differences @ values)
    bends = np.pad(bends, ((1, 1), (0, 0)))
    second, third = bends[:-1] * gaps**2 / 2, np.diff(bends, axis=0) * gaps**2 / 6
    first = np.diff(values, axis=0) - second - third
    ends = np.array([first[0] / gaps[0], (first + 2 * second + 3 * third)[-1] / gaps[-1]])
    if order:
        at = np.clip(np.searchsorted(knots, x) - 1, 0, len(gaps) - 1)
        t = np.clip((x - knots[at])[:, None] / gaps[at], 0, 1)
        return np.asarray((first[at] + t * (2 * second[at] + 3 * t * third[at])) / gaps[at] / span)
    weights = np.vstack([first, second, third, ends, values[0]]).T
    shares, found = np.c_[np.ones(len(gaps)), -knots[:-1]] / gaps, np.empty((len(weights), len(x)))
    for rows in (slice(at, at + _RUN) for at in range(0, len(x), _RUN)):
        parts = np.empty((len(weights.T), len(run := x[rows])))
        t, squares, cubes = parts[:-3].reshape(3, len(gaps), -1)
        np.matmul(shares, np.vstack([run, np.ones(len(run))]), out=t).clip(0, 1, out=t)
        np.multiply(np.square(t, out=squares), t, out=cubes)
        parts[-3], parts[-2], parts[-1] = np.minimum(run, 0), np.maximum(run - 1, 0), 1
        np.matmul(weights, parts, out=found[:, rows])
    return found.T


def _cardinal(x: Array, settings: Numbers, knots: Numbers, order: int = 0) -> Array:
    """`cr`: natural cubic splines, each 1 at its own knot and 0 at the others."""
    return _interpolated(x, np.array(knots), np.eye(len(knots)), order)


def smooth_basis(x: Array, most: int) -> Numbers:
    """The knots of `s`, and then each column's values there. Empty if x has under three values.

    It spans mgcv's "cr". The first column is x, and all are centred. The squared length of the
    others' coefficients is in proportion to the integrated squared curvature.
    """
    if len(distinct := np.unique(x)) < 3:
        return ()
    knots = np.quantile(distinct, np.linspace(0, 1, min(most, len(distinct))))
    band, differences = _second_differences((knots - knots[0]) / np.ptp(knots))
    lengths = np.sqrt(np.sum(differences**2, axis=1))[:, None]
    bent = np.linalg.pinv(differences / lengths) @ (np.linalg.cholesky(band) / lengths)
    directions, sizes, _ = np.linalg.svd(bent, full_matrices=False)
    directions *= np.copysign(sizes / sizes[0], directions[0])
    values = np.column_stack([knots - x.mean(), directions])
    values[:, 1:] -= _interpolated(x, knots, directions, 0).mean(axis=0)
    return (*knots.tolist(), *values.T.ravel().tolist())


def _smooth(x: Array, settings: Numbers, learned: Numbers, order: int = 0) -> Array:
    knots, *columns = np.reshape(learned, (int(settings[0]), -1))
    return _interpolated(x, knots, np.transpose(columns), order)


TRANSFORMS = {
    "scale": Transform(_learn_scale, _scaled),
    "powers": Transform(lambda *_: (1.0,), _powers),
    "chebyshev": Transform(_learn_range, _chebyshev),
    "orthonormal": Transform(_learn_orthonormal, _orthonormal),
    "bs": Transform(_learn_knots, _basic),
    "ns": Transform(_learn_knots, _natural),
    "cr": Transform(partial(_learn_knots, repeats=1), _cardinal),
    "s": Transform(lambda summary, sizes: smooth_basis(summary.sample, int(sizes[0])), _smooth),
}


def basis_width(op: str, settings: tuple[float, ...]) -> int:
    """The number of columns that a transform gives; 0 if it is not a basis."""
    if op in ("powers", "chebyshev", "orthonormal"):
        return int(settings[0])
    if op == "s":
        return int(settings[0]) - 1
    if op in ("bs", "ns", "cr"):
        return int(settings[1]) + {"bs": int(settings[0]), "ns": 1, "cr": 2}[op]
    return 0
