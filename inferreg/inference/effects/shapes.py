"""The shape of a smooth in words: where it rises, levels off or turns.

A stretch counts only if its change is significant, with Scheffé's allowance for having picked it.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from inferreg.arrays import Array, root
from inferreg.formatting import short
from inferreg.inference.effects.grids import Inputs
from inferreg.inference.effects.questions import Functions
from inferreg.inference.estimates import Estimates

NO_TREND = "has no clear trend"
# As shares of the curve's whole range: a change that is worth a word; what is left of one where it
# levels off; and the most that a level stretch's interval may reach.
_SLIGHT, _LEFT, _LEVEL = 0.05, 0.08, 0.3
_FEW_ROWS = 0.1  # of them all, in a stretch at an end that goes unsaid


@dataclass(frozen=True)
class _Curve:
    estimates: Estimates
    x: Array
    heights: Functions
    below: Array  # the share of the rows up to each x
    critical: float

    @property
    def span(self) -> float:
        return float(np.ptp(self.heights.values))

    def measured(self, contrast: Functions) -> tuple[float, float]:
        error = root(self.estimates.covariance.variances(contrast.t))[0]
        return float(contrast.values[0]), float(self.critical * error)

    def change(self, start: int, end: int) -> tuple[float, float]:
        """With its margin."""
        return self.measured(self.heights[[end]] - self.heights[[start]])

    def turns(self) -> list[int]:
        """The ends of its rises and falls. The least clear are merged, one at a time."""

        def clarity(stretch: tuple[int, int]) -> float:
            size, margin = self.change(*stretch)
            return abs(size) / max(margin, _SLIGHT * self.span) if margin >= 0 else 0

        rises = np.diff(self.heights.values) > 0
        turns = [0, *(np.flatnonzero(np.diff(rises)) + 1).tolist(), len(rises)]
        while turns[1:] and min(found := list(map(clarity, pairwise(turns)))) < 1:
            at = int(np.argmin(found))
            is_last = at == len(found) - 1
            del turns[at + is_last : at + 1 + (at > 0 or is_last)]
        return turns

    def settled(self, start: int, end: int, limit: int) -> int:
        """Where a stretch from `start` is all but over, if it then stays level up to `limit`."""
        way = np.arange(start, end + (step := 1 if end > start else -1), step)
        left = np.abs(self.heights.values[way] - self.heights.values[end])
        at = int(way[np.argmax(left <= _LEFT * left[0])])
        is_long = abs(self.x[limit] - self.x[at]) > 0.5 * abs(self.x[at] - self.x[start])
        return at if is_long and at != start and self.rest(at, limit, "is level") else end

    def rest(self, start: int, end: int, level: str, otherwise: str = "") -> str:
        """Of a stretch at either end."""
        if abs(self.below[end] - self.below[start]) < _FEW_ROWS:
            return ""
        size, margin = self.change(start, end)
        return level if abs(size) + margin < _LEVEL * self.span else otherwise

    def pace(self, start: int, end: int) -> str:
        """If one half of the way has most of the change."""
        middle = int(np.abs(self.x - (self.x[start] + self.x[end]) / 2).argmin())
        if not start < middle < end:
            return ""
        halves = self.heights[[middle, end]] - self.heights[[start, middle]]
        slopes = halves.combined(np.diag(1 / np.diff(self.x[[start, middle, end]])))
        gap, margin = self.measured(slopes[[1]] - slopes[[0]])
        first, second = np.abs(slopes.values)
        if not (abs(gap) > margin and max(first, second) > 2 * min(first, second)):
            return ""
        return ", more steeply at first" if first > second else ", more slowly at first"


def shape(estimates: Estimates, inputs: Inputs, term: int, df: int, level: float) -> str:
    """To follow the response's name. `df` are those of the smooth's test."""
    encoding = estimates.design.encoding
    factor, span = encoding.smooths[term], encoding.spans[term]
    values = np.sort(inputs.sample.numbers(name := factor.node.columns()[0]))
    x = np.quantile(values, np.linspace(0.01, 0.99, 50), method="nearest")
    x = np.union1d(x, values[np.searchsorted(values, np.linspace(x[0], x[-1], 50))])
    rows = np.zeros((len(x), encoding.width))
    rows[:, span] = factor.values(inputs.at({name: x}))
    heights = Functions.of(estimates.fit, rows - rows[0], is_mean=False)
    if len(x) < 2 or not (heights.estimable.all() and heights.values.any()):
        return ""
    least = float(np.min(estimates.covariance.degrees(heights.t[[len(x) // 2, -1]])))
    critical = math.sqrt(df * special.fdtri(df, min(least, 1e6), level))
    below = np.searchsorted(values, x, side="right") / len(values)
    curve, last = _Curve(estimates, x, heights, below, critical), len(x) - 1
    if not (turns := curve.turns())[1:]:
        return "varies, with no one clear rise or fall"
    verbs = ["rises" if curve.change(*pair)[0] > 0 else "falls" for pair in pairwise(turns)]
    turns[-1] = curve.settled(turns[-2], turns[-1], last)
    turns[0] = curve.settled(turns[1], turns[0], 0)
    digits = 2 + max(math.floor(math.log10(np.abs(x).max() / np.ptp(x))), 0)
    is_date = inputs.item(name).kind == "date"
    at = [inputs.show(name, x[i]) if is_date else short(x[i], digits) for i in turns]
    before = curve.rest(0, turns[0], "is nearly level", NO_TREND)
    after = curve.rest(turns[-1], last, "levels off", NO_TREND)
    said = [f"{verb} until about {end}" for verb, end in zip(verbs, at[1:], strict=True)]
    if turns[-1] == last:
        said[-1] = verbs[-1] + ("" if before or said[1:] else curve.pace(*turns))
    if turns[0] and not before:
        said[0] = f"{verbs[0]} from about {at[0]}{said[0].removeprefix(verbs[0])}"
    return ", then ".join(filter(None, [before and f"{before} up to about {at[0]}", *said, after]))
