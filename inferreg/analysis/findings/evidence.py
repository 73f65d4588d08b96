"""The fit, asked about its predictors at chosen values, and how sure it is under each doubt."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.analysis.findings.axes import Axis, axis_of, level_of_rows, round_step, with_step
from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.data.design.blocks import Block
from inferreg.inference.covariance.base import Covariance, falls_short
from inferreg.inference.covariance.clustered import FEW_CLUSTERS
from inferreg.inference.diagnostics.influence import Sensitivity
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.grids import Inputs, every_combination
from inferreg.inference.effects.questions import Functions
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import overall_contrasts, wald
from inferreg.inference.tables import two_sided_p


@dataclass(frozen=True)
class Test:
    """That some orthonormal contrasts are all zero."""

    t: Array
    values: Array
    p_value: float  # under the chosen covariance

    @property
    def df(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class Measured:
    """One contrast, and its interval."""

    estimate: float
    low: float
    high: float
    survives: bool  # its unadjusted interval leaves out zero under robust errors
    inflation: float  # its robust error, over the chosen one
    small_sample_p: float  # unadjusted, as are the next two
    robust_p: float  # behind `survives`
    shown_p: float  # under the errors of the interval

    @property
    def is_clear(self) -> bool:
        return self.low * self.high > 0


def _null_space(matrix: Array, tolerance: float) -> Array:
    """As rows: the combinations of the matrix's rows that come to nothing."""
    left, sizes, _ = np.linalg.svd(matrix)
    return np.asarray(left[:, np.count_nonzero(sizes > tolerance) :].T)


@dataclass(frozen=True, eq=False)
class Evidence:
    estimates: Estimates
    views: Sensitivity
    level: float
    is_unequal: bool  # the noise fails its check, and the chosen errors do not allow for that
    is_small: bool = False  # few rows or clusters decide some statement

    @property
    def _usual(self) -> Covariance:
        return self.views.robust if self.is_unequal else self.estimates.covariance

    @property
    def shown(self) -> Covariance:
        """That of the intervals which are stated."""
        return self.views.small_sample if self.is_small else self._usual

    def is_thin(self, contrast: Functions) -> bool:
        """Whether so few rows or clusters decide it that the usual robust interval falls short."""
        usual = self._usual
        if usual.meat is None or not (small := self.views.small_sample).satterthwaite:
            return False
        if usual.satterthwaite and usual.kind == small.kind:
            return False
        if usual.kind == "CR1" and usual.df + 1 < FEW_CLUSTERS:
            return True
        return bool(falls_short(usual.kind, small.degrees(contrast.t), usual.df)[0])

    @property
    def needs_robust(self) -> bool:
        """Then a claim must hold with the degrees of freedom that robust errors really have."""
        return self.is_unequal or self.estimates.choice.robust

    @cached_property
    def _effects(self) -> Array:
        return self.estimates.fit.effects

    @cached_property
    def overall(self) -> Array:
        return overall_contrasts(self.estimates)

    def beyond_constant(self, t: Array) -> Array:
        """In `0 + g` the levels stand in for an intercept, and that part is no association."""
        if self.estimates.design.encoding.intercept or not t.size:
            return t
        return _null_space(t - t @ self.overall.T @ self.overall, 1e-7) @ t

    @property
    def usual_inflation(self) -> float:
        """About how far HC3 overstates an error where the noise is all of one size."""
        return math.sqrt(self.estimates.fit.n / self.estimates.fit.df_resid)

    def p_value(self, values: Array, t: Array, covariance: Covariance) -> float:
        return wald(replace(self.estimates, covariance=covariance), values, t).p_value

    def test(self, t: Array) -> Test:
        """`t` has orthonormal rows."""
        values = t @ self._effects
        return Test(t, values, self.p_value(values, t, self.estimates.covariance))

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

    def doubting_p(self, test: Test) -> float:
        """Under the other covariance: robust for a classical fit, and classical for a robust one.

        A robust test leaves out whatever rests on rows that have no residual.
        """
        if self.estimates.choice.robust:
            return self.p_value(test.values, test.t, self.views.classical)
        robust, seen = self.views.robust, np.eye(test.df)
        assert robust.meat is not None
        if robust.blind is not None and robust.blind.size:
            seen = _null_space(test.t @ robust.blind.T, 1e-7)
        variances, directions = np.linalg.eigh(seen @ test.t @ robust.meat @ test.t.T @ seen.T)
        seen = directions[:, variances > 1e-9 * variances.sum()].T @ seen
        return self.p_value(seen @ test.values, seen @ test.t, robust)

    def small_sample_p(self, test: Test, lead: Measured | None) -> float:
        """That of the test or of its leading contrast, whichever is less.

        Hotelling's test of many contrasts has little power, so for rows it is never the only way.
        """
        clustered = self.estimates.choice.clustered
        if lead and test.df == 1:
            return float(np.nan_to_num(lead.small_sample_p, nan=clustered))
        if not (lead or test.df == 1 or clustered):
            return 0.0
        whole = self.p_value(test.values, test.t, self.views.small_sample)
        least = np.fmin(whole, lead.small_sample_p) if lead else whole
        return float(np.nan_to_num(least, nan=clustered))

    def explained(self, test: Test) -> float:
        """The root mean square of what the contrasts explain, beyond what chance would."""
        fit = self.estimates.fit
        excess = test.values @ test.values - test.df * fit.rss / fit.df_resid
        return math.sqrt(max(excess, 0) / fit.weight)

    def errors(self, contrasts: Functions) -> Array:
        """For choosing among contrasts: the larger of the shown and the robust error."""
        variances = (c.variances(contrasts.t) for c in (self.shown, self.views.robust))
        return np.where(contrasts.estimable, root(np.maximum(*variances)), np.nan)

    def degrees(self, contrast: Functions) -> float:
        return float(self.shown.degrees(contrast.t)[0])

    def measure(self, contrast: Functions, critical: float) -> Measured:
        t, estimate, views = contrast.t, float(contrast.values[0]), self.views

        def error(covariance: Covariance) -> float:
            return float(root(covariance.variances(t))[0])

        def p_value(covariance: Covariance) -> float:
            return float(two_sided_p(ratio(estimate, error(covariance)), covariance.degrees(t)[0]))

        chosen, shown = error(self.estimates.covariance), error(self.shown)
        margin = critical * (shown if math.isfinite(shown) else chosen)
        small_sample_p = p_value(views.small_sample)
        robust_p = small_sample_p if self.needs_robust else p_value(views.robust)
        inflation = float(ratio(error(views.robust), chosen))
        low, high = estimate - margin, estimate + margin
        p_values = small_sample_p, robust_p, p_value(self.shown)
        return Measured(estimate, low, high, robust_p < 1 - self.level, inflation, *p_values)

    def over_rows(self, functions: Functions) -> Array:
        """Their coordinates among the rows: lengths there measure how far the columns reach."""
        to_rows = self.estimates.to_rows
        return functions.t if to_rows is None else functions.t @ to_rows

    def partial_spread(self, contrast: Functions) -> float:
        """How far a predictor varies with the others fixed, in units of this contrast's step."""
        return 1 / math.sqrt(row_squares(self.over_rows(contrast))[0] * self.estimates.fit.weight)


_WIDEST_STEP = 2.7  # deviations of a predictor with the others fixed: twice a normal's middle half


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

    def _rows(self, values: dict[str, Array]) -> Array:
        return self.averages.rows(every_combination(values))[:, :-1]

    def means(self, values: dict[str, Array]) -> Functions:
        """At every combination of the values; the last predictor varies fastest."""
        return Functions.of(self.evidence.estimates.fit, self._rows(values), is_mean=True)

    def changes(self, values: dict[str, Array]) -> Functions:
        """As `means`, less the first of them: all that contrasts need, with less rounding."""
        rows = self._rows(values)
        base = rows[np.isfinite(rows).all(axis=1).argmax()]
        with np.errstate(invalid="ignore"):
            return Functions.of(self.evidence.estimates.fit, rows - base, is_mean=False)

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
        reached = (x[level == i] for i in at)
        return all(len(x) and x.min() <= values.min() and values.max() <= x.max() for x in reached)
