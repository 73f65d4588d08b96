"""How sure a least-squares fit is of a contrast, or of several together, under each doubt."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.inference.covariance.base import Covariance
from inferreg.inference.covariance.clustered import FEW_CLUSTERS
from inferreg.inference.covariance.effective import falls_short
from inferreg.inference.diagnostics.sensitivity import Sensitivity
from inferreg.inference.effects.functions import Functions
from inferreg.inference.hypotheses import overall_contrasts, wald
from inferreg.inference.regression import Regression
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
    regression: Regression
    views: Sensitivity
    level: float
    is_unequal: bool  # the noise fails its check, and the chosen errors do not allow for that
    to_rows: Array | None = None  # see `WaldModel`
    is_small: bool = False  # few rows or clusters decide some statement

    @property
    def _usual(self) -> Covariance:
        return self.views.robust if self.is_unequal else self.regression.covariance

    @property
    def shown(self) -> Covariance:
        """That of the intervals which are stated."""
        return self.views.small_sample if self.is_small else self._usual

    def is_thin(self, contrast: Functions) -> bool:
        """Whether so few rows or clusters decide it that the usual robust interval falls short."""
        usual = self._usual
        if usual.meat is None or usual.satterthwaite or not self.views.small_sample.satterthwaite:
            return False
        if usual.kind == "CR1" and usual.df + 1 < FEW_CLUSTERS:
            return True
        return bool(
            falls_short(usual.kind, self.views.small_sample.degrees(contrast.t), usual.df)[0]
        )

    @property
    def needs_robust(self) -> bool:
        """Then a claim must hold with the degrees of freedom that robust errors really have."""
        return self.is_unequal or self.regression.choice.robust

    @cached_property
    def _effects(self) -> Array:
        return self.regression.fit.effects

    @cached_property
    def overall(self) -> Array:
        return overall_contrasts(self.regression)

    def beyond_constant(self, t: Array) -> Array:
        """In `0 + g` the levels stand in for an intercept, and that part is no association."""
        if self.regression.design.encoding.intercept or not t.size:
            return t
        return _null_space(t - t @ self.overall.T @ self.overall, 1e-7) @ t

    @property
    def usual_inflation(self) -> float:
        """About how far HC3 overstates an error where the noise is all of one size."""
        return math.sqrt(self.regression.fit.n / self.regression.fit.df_resid)

    def p_value(self, values: Array, t: Array, covariance: Covariance) -> float:
        return wald(replace(self.regression, covariance=covariance), values, t).p_value

    def test(self, t: Array) -> Test:
        """`t` has orthonormal rows."""
        values = t @ self._effects
        return Test(t, values, self.p_value(values, t, self.regression.covariance))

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
        if self.regression.choice.robust:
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
        clustered = self.regression.choice.clustered
        if lead and test.df == 1:
            return float(np.nan_to_num(lead.small_sample_p, nan=clustered))
        if not (lead or test.df == 1 or clustered):
            return 0.0
        whole = self.p_value(test.values, test.t, self.views.small_sample)
        least = np.fmin(whole, lead.small_sample_p) if lead else whole
        return float(np.nan_to_num(least, nan=clustered))

    def explained(self, test: Test) -> float:
        """The root mean square of what the contrasts explain, beyond what chance would."""
        fit = self.regression.fit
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

        chosen, shown = error(self.regression.covariance), error(self.shown)
        margin = critical * (shown if math.isfinite(shown) else chosen)
        small_sample_p = p_value(views.small_sample)
        robust_p = small_sample_p if self.needs_robust else p_value(views.robust)
        inflation = float(ratio(error(views.robust), chosen))
        low, high = estimate - margin, estimate + margin
        p_values = small_sample_p, robust_p, p_value(self.shown)
        return Measured(estimate, low, high, robust_p < 1 - self.level, inflation, *p_values)

    def over_rows(self, functions: Functions) -> Array:
        """Their coordinates among the rows: lengths there measure how far the columns reach."""
        return functions.t if self.to_rows is None else functions.t @ self.to_rows

    def partial_spread(self, contrast: Functions) -> float:
        """How far a predictor varies with the others fixed, in units of this contrast's step."""
        return 1 / math.sqrt(row_squares(self.over_rows(contrast))[0] * self.regression.fit.weight)
