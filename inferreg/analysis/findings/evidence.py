"""The fit, asked about its predictors at chosen values, and how sure it is."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.analysis.findings import axes
from inferreg.analysis.findings.axes import Axis, axis_of, level_of_rows, round_step, with_step
from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.data.design.blocks import Block
from inferreg.inference.covariance.base import MOST_BLIND
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.diagnostics.influence import Sensitivity
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.grids import Inputs, every_combination
from inferreg.inference.effects.multiplicity import Allowance
from inferreg.inference.effects.questions import Functions
from inferreg.inference.estimates import Estimates, between_coordinates
from inferreg.inference.hypotheses import ENOUGH_DF, overall_contrasts, wald

_WIDEST_STEP = 2.7  # deviations of a predictor with the others fixed: twice a normal's middle half


@dataclass(frozen=True)
class Test:
    """That some orthonormal contrasts are all zero."""

    t: Array
    values: Array
    p_value: float
    is_weak: bool = False  # so few rows or clusters decide a part that it has next to no power

    @property
    def df(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Measured:
    """One contrast. Its interval and its p-value both make the allowance."""

    estimate: float
    std_error: float
    df: float
    allowance: Allowance
    level: float
    row: int | None  # of leverage 1, that decides much of it

    def interval(self, tests: int = 1) -> tuple[float, float]:
        """With Bonferroni's correction for so many tests."""
        level = 1 - (1 - self.level) / tests if tests > 1 else self.level
        margin = self.allowance.critical(level, self.df) * self.std_error
        return self.estimate - margin, self.estimate + margin

    @cached_property
    def p_value(self) -> float:
        return self.allowance.p_value(float(ratio(self.estimate, self.std_error)), self.df)

    @property
    def is_clear(self) -> bool:
        return self.p_value < 1 - self.level


def _null_space(matrix: Array, tolerance: float) -> Array:
    """As rows: the combinations of the matrix's rows that come to nothing."""
    left, sizes, _ = np.linalg.svd(matrix)
    return np.asarray(left[:, np.count_nonzero(sizes > tolerance) :].T)


@dataclass(frozen=True, eq=False)
class Evidence:
    estimates: Estimates
    views: Sensitivity
    level: float
    pinned: Whitened  # the examined rows of leverage 1

    @cached_property
    def overall(self) -> Array:
        return overall_contrasts(self.estimates)

    def beyond_constant(self, t: Array) -> Array:
        """In `0 + g` the levels stand in for an intercept, and that part is no association."""
        if self.estimates.design.encoding.intercept or not t.size:
            return t
        return _null_space(t - t @ self.overall.T @ self.overall, 1e-7) @ t

    def test(self, t: Array) -> Test:
        """`t` has orthonormal rows."""
        t = self.estimates.fit.informed(t)
        found = wald(self.estimates, values := t @ self.estimates.fit.effects, t)
        is_weak = self.estimates.choice.robust and len(t) > 1 and not found.df_den >= ENOUGH_DF
        return Test(t, values, found.p_value, is_weak)

    def pinned_row(self, t: Array) -> int | None:
        """A row that the fit passes through, and that decides much of these contrasts."""
        stated, examined = self.estimates.fit, self.estimates.examined.fit
        if not (len(self.pinned.rows) and t.any() and np.array_equal(stated.kept, examined.kept)):
            return None
        t = t if stated is examined else t @ between_coordinates(stated, examined)
        shares = row_squares(self.pinned.u @ np.linalg.qr(t.T)[0])
        return int(self.pinned.rows[shares.argmax()]) if shares.max() > MOST_BLIND else None

    def test_of(self, contrasts: Functions, scale: float) -> Test:
        """Of every estimable combination. One far shorter than `scale` is mere rounding."""
        contrasts = contrasts[np.isfinite(contrasts.values)]
        t = contrasts.t
        if not contrasts.estimable.all():
            breaches = np.nan_to_num(ratio(contrasts.breaches, contrasts.sizes.max(axis=0)))
            t = _null_space(breaches, 1e-7) @ t
        if not t.size:
            return self.test(t)
        _, sizes, directions = np.linalg.svd(t, full_matrices=False)
        return self.test(directions[sizes > 1e-8 * scale])

    def explained(self, test: Test) -> float:
        """The root mean square of what the contrasts explain, beyond what chance would."""
        fit = self.estimates.fit
        excess = test.values @ test.values - test.df * fit.rss / fit.df_resid
        return math.sqrt(max(excess, 0) / fit.weight)

    def errors(self, contrasts: Functions) -> Array:
        """For choosing among contrasts: NaN for one that could not be claimed whatever its size."""
        t, is_known = contrasts.t, contrasts.estimable
        if self.estimates.examined is self.estimates and len(self.pinned.rows):
            is_known &= row_squares(t @ self.pinned.u.T) <= MOST_BLIND * row_squares(t)
        return np.where(is_known, root(self.estimates.covariance.variances(t)), np.nan)

    def measure(self, contrast: Functions, allowance: Allowance) -> Measured:
        t, errors = contrast.t, self.estimates.covariance
        error, df = float(root(errors.variances(t))[0]), float(errors.degrees(t)[0])
        row = self.pinned_row(t) if np.isfinite(t).all() else None
        return Measured(float(contrast.values[0]), error, df, allowance, self.level, row)

    def over_rows(self, functions: Functions) -> Array:
        """Their coordinates among the rows: lengths there measure how far the columns reach."""
        to_rows = self.estimates.to_rows
        return functions.t if to_rows is None else functions.t @ to_rows


def length(functions: Functions) -> float:
    return float(np.sqrt(np.nan_to_num(row_squares(functions.t)).max(initial=0)))


@dataclass(frozen=True, eq=False)
class MarginalMeans:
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
        return self.evidence.estimates.fit.residuals(self.sample.x, self.sample.y)

    def means(self, values: dict[str, Array]) -> Functions:
        """At every combination of the values; the last predictor varies fastest."""
        rows = self.averages.rows(grid := every_combination(values))[:, :-1]
        means = Functions.of(self.evidence.estimates.fit, rows, is_mean=True)
        return means.breaching(self.averages.support.breaches(grid))

    def changes(self, values: dict[str, Array]) -> Functions:
        """As `means`, less the first of them: all that contrasts need, with less rounding."""
        rows = self.averages.rows(grid := every_combination(values))[:, :-1]
        base = np.isfinite(rows).all(axis=1).argmax()
        with np.errstate(invalid="ignore"):
            changes = Functions.of(self.evidence.estimates.fit, rows - rows[base], is_mean=False)
        breaches = self.averages.support.breaches(grid)
        return changes.breaching(breaches - breaches[base])

    @cached_property
    def _bounds(self) -> tuple[float, float, float]:
        """The rows' greatest leverage, and least and greatest fit, with room for rounding."""
        rows = Functions.of(self.evidence.estimates.fit, self.sample.x, is_mean=True)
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
            if axis.form == "category" and name in self.by_unit:
                axis = axes.with_control(self.inputs, axis)
            self._axes[name] = axis
        return self._axes[name]

    def free_spread(self, axis: Axis) -> float:
        """The deviation of a straight line's predictor, with the others held fixed."""
        contrast = self.changes({axis.name: axis.values})[[1]]
        if not (contrast.estimable[0] and contrast.t.any()):
            return np.inf
        reach = row_squares(self.evidence.over_rows(contrast))[0]
        in_steps = 1 / math.sqrt(reach * self.evidence.estimates.fit.weight)
        return float(np.ptp(axis.values)) * in_steps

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
        keys = -levels["mean"].abs(), -levels["size"], levels.index != axis.base
        return axis.only(np.sort(np.lexsort(keys)[:most]))

    def test_across(self, crossed: Sequence[Axis]) -> Test:
        """That the predictors' joint effect has no part beyond those of fewer of them."""
        cells = self.changes({axis.name: axis.values for axis in crossed})
        weights: Array = np.ones((1, 1))
        for axis in crossed:
            weights = np.kron(weights, np.diff(np.eye(len(axis.values)), axis=0))
        return self.evidence.test_of(cells.combined(weights), length(cells))

    def overlap(self, levels: Axis, at: Collection[int], number: str, values: Array) -> bool:
        """Whether the rows of each of these levels reach these values of a number."""
        level, x = level_of_rows(self.inputs, levels), self.inputs.sample.numbers(number)
        reached = (x[level == i] for i in at)
        return all(len(x) and x.min() <= values.min() and values.max() <= x.max() for x in reached)
