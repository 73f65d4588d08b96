"""The fitted model, asked about its predictors at chosen values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.analysis.findings.axes import Axis, axis_of, level_of_rows, round_step, with_step
from inferreg.analysis.findings.evidence import Evidence, Test
from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.columns import Inputs, every_combination
from inferreg.inference.effects.functions import Functions

_WIDEST_STEP = 2.7  # deviations of a predictor with the others fixed: twice a normal's middle half


def length(functions: Functions) -> float:
    return float(np.sqrt(np.nan_to_num(row_squares(functions.t)).max(initial=0)))


@dataclass(frozen=True, eq=False)
class Probe:
    averages: Averages
    evidence: Evidence
    sample: Block  # the same rows as those of `inputs.sample`
    by_unit: Collection[str] = ()  # straight lines to state for a round step: the focus
    _axes: dict[str, Axis] = field(default_factory=dict, init=False)

    @property
    def inputs(self) -> Inputs:
        return self.averages.inputs

    @cached_property
    def residuals(self) -> Array:
        return self.evidence.regression.fit.residuals(self.sample.x, self.sample.y)

    def _rows(self, values: dict[str, Array]) -> Array:
        return self.averages.rows(every_combination(values))[:, :-1]

    def means(self, values: dict[str, Array]) -> Functions:
        """At every combination of the values; the last predictor varies fastest."""
        return Functions.of(self.evidence.regression.fit, self._rows(values), is_mean=True)

    def changes(self, values: dict[str, Array]) -> Functions:
        """As `means`, less the first of them: all that contrasts need, with less rounding."""
        rows = self._rows(values)
        base = rows[np.isfinite(rows).all(axis=1).argmax()]
        with np.errstate(invalid="ignore"):
            return Functions.of(self.evidence.regression.fit, rows - base, is_mean=False)

    @cached_property
    def _bounds(self) -> tuple[float, float, float]:
        """The rows' greatest leverage, and least and greatest fit, with room for rounding."""
        rows = Functions.of(self.evidence.regression.fit, self.sample.x, is_mean=True)
        slack = 1e-6 * np.ptp(rows.values)
        leverage = (1 + 1e-6) * row_squares(self.evidence.over_rows(rows)).max()
        return leverage, rows.values.min() - slack, rows.values.max() + slack

    def is_within(self, values: dict[str, Array]) -> Array:
        """For each of `means`, whether its leverage and its height are among those of the rows."""
        means, (leverage, low, high) = self.means(values), self._bounds
        is_near = row_squares(self.evidence.over_rows(means)) <= leverage
        return np.asarray(is_near & (low <= means.values) & (means.values <= high))

    def axis(self, name: str) -> Axis:
        if name not in self._axes:
            axis = axis_of(self.inputs, name)
            if axis.form == "linear":
                axis = self._stepped(axis)
            elif axis.has_levels and self.inputs.design.clusters:
                axis = replace(axis, thin=self._in_one_cluster(axis))
            self._axes[name] = axis
        return self._axes[name]

    def free_spread(self, axis: Axis) -> float:
        """The deviation of a straight line's predictor, with the others held fixed."""
        contrast = self.changes({axis.name: axis.values})[[1]]
        if not (contrast.estimable[0] and contrast.t.any()):
            return np.inf
        return float(np.ptp(axis.values)) * self.evidence.partial_spread(contrast)

    def _stepped(self, axis: Axis) -> Axis:
        """Where other predictors all but fix this one, no rows differ in it alone by much."""
        if axis.name in self.by_unit:
            return with_step(self.inputs, axis, round_step(self.inputs, axis.name))
        widest = _WIDEST_STEP * self.free_spread(axis)
        return with_step(self.inputs, axis, widest) if 2 * widest < np.ptp(axis.values) else axis

    def _in_one_cluster(self, axis: Axis) -> Array:
        ways = [way.position for way in self.inputs.design.clusters]
        clusters = pd.DataFrame(self.sample.groups[:, ways])
        fewest = clusters.groupby(level_of_rows(self.inputs, axis)).nunique().min(axis=1)
        return np.asarray(fewest.reindex(range(len(axis.values)), fill_value=0) <= 1)

    def commonest(self, axis: Axis, most: int) -> Axis:
        """Its levels with most rows. Ties go by the response, since labels must not matter."""
        if not axis.has_levels or len(axis.values) <= most:
            return axis
        y = pd.Series(self.sample.y - self.sample.y.mean())
        levels = y.groupby(level_of_rows(self.inputs, axis)).agg(["size", "mean"])
        levels = levels.reindex(range(len(axis.values)), fill_value=0)
        return axis.only(np.sort(np.lexsort((-levels["mean"].abs(), -levels["size"]))[:most]))

    def test_across(self, axes: Sequence[Axis]) -> Test:
        """That the predictors' joint effect has no part beyond those of fewer of them."""
        cells = self.changes({axis.name: axis.values for axis in axes})
        weights: Array = np.ones((1, 1))
        for axis in axes:
            weights = np.kron(weights, np.diff(np.eye(len(axis.values)), axis=0))
        return self.evidence.test_of(cells.combined(weights), length(cells))

    def overlap(self, levels: Axis, at: Collection[int], number: str, values: Array) -> bool:
        """Whether the rows of each of these levels reach these values of a number."""
        level, x = level_of_rows(self.inputs, levels), self.inputs.sample.numbers(number)
        own = (x[level == i] for i in at)
        return all(len(x) and x.min() <= values.min() and values.max() <= x.max() for x in own)
