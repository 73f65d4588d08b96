"""The least value of a smooth function of a few numbers of order one, by finite differences.

SciPy's quasi-Newton methods stop at the saddles that a variance of zero makes, which leaves profile
intervals too narrow, and they are far slower where the variances differ by many powers of ten.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from inferreg.arrays import Array

STEP = 1e-3
_LONGEST, _MOST_STEPS = 1.5, 300
_DONE, ACCEPTABLE = 1e-8, 1e-4  # of the fall that the next step promises
_FEW = 3  # parameters, up to which a new Hessian costs little more than a gradient
Cost = Callable[[Array], float]
Slope = Callable[[Array], Array]


@dataclass(frozen=True)
class Minimum:
    x: Array
    value: float
    hessian: Array
    promised: float  # how much lower a further step expected to go

    @property
    def converged(self) -> bool:
        return self.promised <= ACCEPTABLE


def _either_side(f: Cost, x: Array) -> Array:
    return np.array([[f(x + move), f(x - move)] for move in STEP * np.eye(len(x))]).reshape(-1, 2)


def _hessian(f: Cost, x: Array, value: float, sides: Array) -> Array:
    bends, moves = sides.sum(axis=1) - 2 * value, STEP * np.eye(len(x))
    hessian = np.diag(bends)
    for i, j in combinations(range(len(x)), 2):
        both = f(x + moves[i] + moves[j]) + f(x - moves[i] - moves[j]) - 2 * value
        hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
    return hessian / STEP**2


def hessian_at(f: Cost, x: Array, value: float) -> Array:
    return _hessian(f, x, value, _either_side(f, x))


def _step(gradient: Array, hessian: Array) -> tuple[Array, float, Array]:
    """Newton's, downhill even where the function bends down; its promise; and that Hessian."""
    bends, directions = np.linalg.eigh(hessian)
    slopes, sizes = gradient @ directions, np.maximum(np.abs(bends), 1e-6)
    moves = -slopes / sizes
    promised = float(slopes**2 @ (1 / sizes)) / 2
    # At a saddle the gradient is zero, so there the step follows the downward bend.
    if len(bends) and bends[0] < -1e-4 and abs(moves[0]) < 0.3:
        moves[0], promised = np.copysign(0.3, moves[0]), promised - 0.045 * bends[0]
    step = directions @ np.clip(moves, -_LONGEST, _LONGEST)
    return step, promised, (directions * sizes) @ directions.T


def _descend(f: Cost, x: Array, value: float, step: Array) -> tuple[Array, float] | None:
    for length in 0.4 ** np.arange(10):
        if (lower := f(x + length * step)) < value:
            return x + length * step, lower
    return None


def _bends(slope: Slope, x: Array, gradient: Array) -> Array:
    rows = np.array([slope(x + move) - gradient for move in 1e-6 * np.eye(len(x))])
    return np.nan_to_num(rows + rows.T) / 2e-6


def minimise(f: Cost, x: Array, known: Array | None = None, slope: Slope | None = None) -> Minimum:
    """With a `known` Hessian from nearby, only the value is wanted, and less work is done."""
    value, hessian, is_fresh = f(x), known, False
    last: tuple[Array, Array] | None = None
    enough, promised = _DONE if known is None else 100 * _DONE, np.inf
    for taken in range(_MOST_STEPS):
        if not np.isfinite(sides := slope(x) if slope else _either_side(f, x)).all():
            break
        gradient = sides if slope else (sides[:, 0] - sides[:, 1]) / (2 * STEP)
        is_fresh = hessian is None or (known is None and len(x) <= _FEW) or taken % 12 == 11
        if is_fresh or hessian is None:
            hessian = _bends(slope, x, gradient) if slope else _hessian(f, x, value, sides)
        elif last and (rise := (gradient - last[1]) @ (x - last[0])) > 0:  # BFGS
            change, expected = gradient - last[1], hessian @ (x - last[0])
            hessian = hessian + np.outer(change, change) / rise
            hessian -= np.outer(expected, expected) / (expected @ (x - last[0]))
        step, promised, hessian = _step(gradient, hessian)
        last, found = (x, gradient), None if promised < enough else _descend(f, x, value, step)
        if found:
            x, value = found
        elif is_fresh or (promised < enough and known is not None):
            # So near the least value a step is right, though rounding may hide its gain.
            if promised < enough and (final := f(x + step)) <= value + _DONE:
                x, value = x + step, final
            break
        else:
            hessian = None
    return Minimum(x, value, np.eye(len(x)) if hessian is None else hessian, promised)
