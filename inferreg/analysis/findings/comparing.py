"""What lies behind a term: which levels differ, where a curve turns, the size of a step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from inferreg.analysis.findings.axes import Axis
from inferreg.analysis.findings.evidence import Evidence, Measured
from inferreg.analysis.findings.probing import length
from inferreg.arrays import Array, ratio, row_squares
from inferreg.inference.effects.functions import Functions
from inferreg.inference.effects.tukey import tukey_critical
from inferreg.inference.tables import critical_value
from inferreg.results.statements import Change

_ALL_PAIRS = 5  # levels, up to which every pair is listed
_COUNTED_PAIRS = 12  # and up to which the clear pairs are counted


@dataclass(frozen=True)
class Allowance:
    """For having picked a contrast among many: a name, and the critical value for given df."""

    name: str
    critical: Callable[[float], float]

    @classmethod
    def for_pairs(cls, level: float, k: int) -> "Allowance":
        return cls("Tukey" if k > 2 else "", partial(tukey_critical, level, k))

    @classmethod
    def for_any(cls, level: float, q: int) -> "Allowance":
        """Scheffé's, which holds for every contrast in a space of q dimensions."""
        if q <= 1:
            return cls("", lambda df: float(critical_value(level, df)))
        return cls("Scheffé", lambda df: math.sqrt(q * special.fdtri(q, df, level)))


@dataclass(frozen=True)
class Comparison:
    change: Change
    contrast: Functions
    measured: Measured
    adjustment: str
    is_sound: bool = True  # False if it rests on a level that one cluster holds
    turn: str = ""  # "peak" or "trough", if its change ends at one
    pairs: int = 0  # of levels, if it leads among several
    clear_pairs: int = 0

    @property
    def holds(self) -> bool:
        return self.measured.is_clear and self.measured.survives and self.is_sound


def compared(
    evidence: Evidence, change: Change, contrast: Functions, allowance: Allowance
) -> Comparison:
    measured = evidence.measure(contrast, allowance.critical(evidence.degrees(contrast)))
    return Comparison(change, contrast, measured, allowance.name)


def between(
    evidence: Evidence, axis: Axis, means: Functions, start: int, end: int, allowance: Allowance
) -> Comparison:
    found = compared(evidence, axis.change(start, end), means[[end]] - means[[start]], allowance)
    return replace(found, is_sound=axis.thin is None or not axis.thin[[start, end]].any())


def _rounded(values: Array) -> Array:
    """So that rounding error breaks no tie."""
    return np.round(np.nan_to_num(ratio(values, np.nanmax(values, initial=0)), nan=-1), 8)


def best_first(
    evidence: Evidence, contrasts: Functions, allowance: Allowance, scale: float = 0
) -> Array:
    """Those that are clear, by the least size that their interval allows; then the clearest.

    One that is far shorter than `scale` is mere rounding.
    """
    size, errors = np.abs(contrasts.values), evidence.errors(contrasts)
    lengths = np.sqrt(row_squares(contrasts.t))
    real = np.flatnonzero(contrasts.estimable & (lengths > 1e-8 * scale))
    least = np.nan_to_num(size - allowance.critical(evidence.shown.df) * errors, nan=0)
    keys = size, ratio(size, lengths), ratio(size, errors), np.maximum(least, 0)
    return real[np.lexsort([-_rounded(key[real]) for key in keys])]


def pairs_of(axis: Axis) -> tuple[Array, Array]:
    """Without the levels that one cluster holds, if others remain."""
    levels = np.arange(len(axis.values))
    if axis.thin is not None and np.sum(~axis.thin) >= 2:
        levels = levels[~axis.thin]
    start, end = np.triu_indices(len(levels), 1)
    return levels[start], levels[end]


def _levels(evidence: Evidence, axis: Axis, means: Functions, q: int) -> list[Comparison]:
    """Labels have no order, so the higher of two comes first."""
    allowance = Allowance.for_pairs(evidence.level, max(len(axis.values), q + 1))
    start, end = pairs_of(axis)
    order = best_first(evidence, means[end] - means[start], allowance)
    found = []
    for i in order if len(axis.values) <= _COUNTED_PAIRS else order[:1]:
        ends = [int(start[i]), int(end[i])]
        if not axis.ordered:
            ends.sort(key=lambda level: means.values[level])
        found.append(between(evidence, axis, means, ends[0], ends[1], allowance))
    if len(found) > 1:
        found[0] = replace(found[0], pairs=len(found), clear_pairs=sum(c.holds for c in found))
    return found if len(axis.values) <= _ALL_PAIRS else found[:1]


def _turn(evidence: Evidence, axis: Axis, means: Functions, any_: Allowance) -> list[Comparison]:
    """The highest or lowest point, against each side of it, if it clearly differs from both."""
    turns = []
    for turn, sign in (("peak", 1), ("trough", -1)):
        heights = sign * means.values
        if 0 < (top := int(heights.argmax())) < len(heights) - 1:
            sides = int(heights[:top].argmin()), top + int(heights[top:].argmin())
            both = [between(evidence, axis, means, side, top, any_) for side in sides]
            if all(side.holds for side in both):
                turns.append([replace(both[0], turn=turn), both[1]])
    return max(turns, key=lambda both: min(abs(c.measured.estimate) for c in both), default=[])


def _stretches(evidence: Evidence, axis: Axis, means: Functions, q: int) -> list[Comparison]:
    """Where the curve turns; or else its middle half, or failing that its clearest stretch."""
    allowance = Allowance.for_any(evidence.level, q)
    if (means - means[[0]]).estimable.all() and (turn := _turn(evidence, axis, means, allowance)):
        return turn
    low, high = axis.middle
    middle = between(evidence, axis, means, low, high, Allowance.for_any(evidence.level, 1))
    known = len(best_first(evidence, middle.contrast, allowance, length(means)))
    if known and (middle.holds or q == 1):
        return [middle]
    start, end = np.triu_indices(len(axis.values), 1)
    order = best_first(evidence, means[end] - means[start], allowance, length(means))[:1]
    others = [between(evidence, axis, means, start[i], end[i], allowance) for i in order]
    return [middle] if known and not any(other.holds for other in others) else others


def comparisons(evidence: Evidence, axis: Axis, means: Functions, q: int) -> list[Comparison]:
    """The one to state first, then the rest. `means` are at the axis's values, and have q df."""
    if axis.form == "curve":
        return _stretches(evidence, axis, means, q)
    return _levels(evidence, axis, means, 1 if len(axis.values) == 2 else q)


def jump(
    evidence: Evidence, axis: Axis, at: str, sides: Functions, scale: float
) -> Sequence[Comparison]:
    """None where the curve only bends."""
    contrast = sides[[1]] - sides[[0]]
    if not (contrast.estimable[0] and row_squares(contrast.t)[0] > (1e-6 * scale) ** 2):
        return []
    change = Change(axis.name, "jump", at, at)
    return [compared(evidence, change, contrast, Allowance.for_any(evidence.level, 1))]
