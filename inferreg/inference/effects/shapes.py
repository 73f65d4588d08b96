"""The shape of a smooth in words: where it rises, levels off or turns.

A stretch counts only if its change is significant, with Scheffé's allowance for having picked it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap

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
    x: Array
    heights: Array
    reach: Array  # their covariance, times the square of the critical value
    below: Array  # the share of the rows up to each x

    @cached_property
    def margins(self) -> Array:
        """Of the change between each two points."""
        return root(self.reach.diagonal() + self.reach.diagonal()[:, None] - 2 * self.reach)

    def turns(self) -> list[int]:
        """The ends of its rises and falls. The least clear are merged, one at a time."""
        changes = np.triu(self.heights - self.heights[:, None])
        clear = np.nan_to_num(changes / np.maximum(self.margins, _SLIGHT * np.ptp(self.heights)))

        def clarity(start: int, end: int) -> float:
            within = slice(start, end + 1)
            return float(np.max(np.sign(changes[start, end]) * clear[within, within]))

        rises = np.diff(self.heights) > 0
        turns = [0, *(np.flatnonzero(np.diff(rises)) + 1).tolist(), len(rises)]
        while turns[1:] and min(found := list(starmap(clarity, pairwise(turns)))) < 1:
            at = int(np.argmin(found))
            is_last = at == len(found) - 1
            del turns[at + is_last : at + 1 + (at > 0 or is_last)]
        return turns

    def settled(self, start: int, end: int, limit: int) -> int:
        """Where a stretch from `start` is all but over, if it then stays level up to `limit`."""
        way = np.arange(start, end + (step := 1 if end > start else -1), step)
        left = np.abs(self.heights[way] - self.heights[end])
        at = int(way[np.argmax(left <= _LEFT * left[0])])
        is_long = abs(self.x[limit] - self.x[at]) > 0.5 * abs(self.x[at] - self.x[start])
        return at if is_long and at != start and self.rest(at, limit, "is level") else end

    def rest(self, start: int, end: int, level: str, otherwise: str = "") -> str:
        """Of a stretch at either end."""
        if abs(self.below[end] - self.below[start]) < _FEW_ROWS:
            return ""
        most = abs(self.heights[end] - self.heights[start]) + self.margins[start, end]
        return level if most < _LEVEL * np.ptp(self.heights) else otherwise

    def pace(self, start: int, end: int) -> str:
        """If one half of the way has most of the change."""
        middle = int(np.abs(self.x - (self.x[start] + self.x[end]) / 2).argmin())
        if not start < middle < end:
            return ""
        at = [start, middle, end]
        slopes = np.diff(np.eye(3), axis=0) / np.diff(self.x[at])[:, None]
        (first, second), gap = np.abs(slopes @ self.heights[at]), slopes[1] - slopes[0]
        is_clear = (gap @ self.heights[at]) ** 2 > gap @ self.reach[np.ix_(at, at)] @ gap
        if not (is_clear and max(first, second) > 2 * min(first, second)):
            return ""
        return ", more steeply at first" if first > second else ", more slowly at first"


def shape(estimates: Estimates, inputs: Inputs, term: int, df: int, level: float) -> str:
    """To follow the response's name. `df` are those of its test. Empty if it is uncertain."""
    encoding = estimates.design.encoding
    factor, span = encoding.smooths[term], encoding.spans[term]
    values = np.sort(inputs.sample.numbers(name := factor.node.columns()[0]))
    x = np.quantile(values, np.linspace(0.01, 0.99, 50), method="nearest")
    x = np.union1d(x, values[np.searchsorted(values, np.linspace(x[0], x[-1], 50))])
    rows = np.zeros((len(x), encoding.width))
    rows[:, span] = factor.values(inputs.at({name: x}))
    heights = Functions.of(estimates.fit, rows - rows.mean(axis=0), is_mean=False)
    if len(x) < 3 or not (df and heights.estimable.all() and heights.values.any()):
        return ""
    errors, last = estimates.covariance, len(x) - 1
    degrees = errors.degrees(heights.t[[3 * last // 4]] - heights.t[[last // 4]])[0]
    reach = errors.matrix(heights.t) * df * special.fdtri(df, min(degrees, 1e6), level)
    curve = _Curve(x, heights.values, reach, np.searchsorted(values, x, side="right") / len(values))
    if not (turns := curve.turns())[1:]:
        return ""
    verbs = ["rises" if change > 0 else "falls" for change in np.diff(heights.values[turns])]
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
