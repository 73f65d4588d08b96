"""The record that every fit with standard errors ends as. Tests, means and findings start from it.

As it stands it is that of least squares. Another noise structure, or pooling, is a subclass that
answers the same questions in its own way, so that no reader needs to know which one it holds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, root
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.group_effects import Adjusted, GroupEffects, absorbed_effects
from inferreg.data.formula.rewriting import with_replaced
from inferreg.formatting import count, level_text, percent, quoted
from inferreg.inference import tables
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance, robust_kind
from inferreg.inference.covariance.scores import shown_terms
from inferreg.inference.forecast import Forecast
from inferreg.inference.tables import critical_value, estimates_table, two_sided_p
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.solvers.gradient import Descent
from inferreg.solvers.least_squares import LeastSquares


@dataclass(frozen=True, eq=False)
class Estimates:
    """The coordinates of `fit` make the classical covariance σ² times the identity."""

    design: Design
    fit: LeastSquares
    covariance: Covariance
    choice: CovarianceChoice
    descent: Descent | None = None

    @property
    def is_mle(self) -> bool:
        return math.isinf(self.covariance.df)

    @property
    def _likelihood_rows(self) -> int:
        """Absorbed effects grow with the rows, so RSS/n is inconsistent (Neyman and Scott, 1948).

        The likelihood within groups has a row less for each of them.
        """
        return self.fit.n - (self.fit.absorbed + 1 if self.design.within else 0)

    def as_mle(self) -> Self:
        variance = self.fit.rss / self._likelihood_rows
        return replace(self, covariance=replace(self.covariance, variance=variance, df=math.inf))

    def on(self, design: Design) -> Self:
        """The same figures, beside other rows."""
        return replace(self, design=design)

    @property
    def each(self) -> Sequence["Estimates"]:
        """The fit to each completed data set; without imputation there is one."""
        return (self,)

    def require_one_data_set(self, what: str) -> None:
        """For a method that cannot be pooled over imputations."""

    def under(self, choice: CovarianceChoice) -> Covariance:
        """Another covariance of the same coefficients, for t intervals."""
        is_known = choice == self.choice and not self.is_mle
        return self.covariance if is_known else covariance(self.design, self.fit, choice)

    def with_errors(self, choice: CovarianceChoice) -> Self:
        return replace(self, covariance=self.under(choice), choice=choice)

    @property
    def usual_robust(self) -> CovarianceChoice:
        """The textbook form of the chosen errors; or for classical ones, of robust errors."""
        if self.choice.robust and not self.choice.small_sample:
            return self.choice
        kinds = {"CR2": "CR1", "HAC": "HAC"}
        return CovarianceChoice(kinds.get(self.choice.kind) or robust_kind(self.design))

    def normal_coverage(self, level: float) -> float:
        """Of the MLE's classical interval."""
        rows = self._likelihood_rows
        return tables.normal_coverage(rows, round(rows - self.fit.df_resid), level)

    @property
    def examined(self) -> "Estimates":
        """The least-squares fit whose rows and residuals are checked."""
        return self

    @property
    def judges_rows(self) -> bool:
        """Whether leaving a row out of `examined` shows what it does to these estimates."""
        return True

    @property
    def to_rows(self) -> Array | None:
        """From the fit's coordinates to those in which the rows are orthonormal, if they differ."""
        return None

    @cached_property
    def groups(self) -> GroupEffects | None:
        return absorbed_effects(self.design)

    @property
    def redrawn(self) -> "Callable[[np.random.Generator], Estimates] | None":
        """For a model of the noise: its fit to a new response, drawn from itself."""
        return None

    @property
    def forecast(self) -> Forecast | None:
        return None

    @property
    def group_errors(self) -> list[Array] | None:
        """For each table of `groups`, by level and effect, if the effects have errors."""
        return None

    def residuals(self) -> tuple[Array, Array, Array]:
        return residuals_of(self.examined.design, self.fit.coef)

    @property
    def sigma(self) -> float:
        return math.sqrt(self.covariance.variance)

    def sigma_interval(self, level: float) -> tuple[float, float]:
        """Exact, from the chi-squared distribution; or for the MLE, Wald's."""
        rss, n, z = self.fit.rss, self._likelihood_rows, float(critical_value(level, math.inf))
        if self.is_mle:
            sigma, margin = math.sqrt(rss / n), z / math.sqrt(2 * n)
            return sigma * max(1 - margin, 0), sigma * (1 + margin)
        ends = special.chdtri(self.fit.df_resid, [(1 - level) / 2, (1 + level) / 2])
        return math.sqrt(rss / ends[0]), math.sqrt(rss / ends[1])

    @property
    def sigma_variance(self) -> float:
        """For the delta method, which takes it as independent of the coefficients."""
        if self.choice.robust:
            why = "Sigma's error assumes normal residuals of equal variance"
            raise InferregError(f"{why}: use {Remedy('cov', 'classical')}.")
        rows = self._likelihood_rows if self.is_mle else self.fit.df_resid
        return self.covariance.variance / (2 * rows)

    @property
    def parameters(self) -> float:
        """The noise's variance is not counted."""
        return self.fit.parameters

    @property
    def shown(self) -> Array:
        """The coefficients that are estimated and reported."""
        return shown_terms(self.design, self.fit)

    @property
    def names(self) -> list[str]:
        return [self.design.encoding.coefficient_names[j] for j in self.shown]

    @property
    def aliased(self) -> list[str]:
        return [self.design.encoding.coefficient_names[j] for j in self.fit.aliased]

    @property
    def coef(self) -> Array:
        return self.fit.coef[self.shown]

    @property
    def loadings(self) -> Array:
        return self.fit.loadings[self.shown]

    @property
    def log_likelihood(self) -> float:
        return tables.log_likelihood(self.fit.rss, self.fit.n, self.fit.log_weights)

    @property
    def r_squared(self) -> float:
        tss = self.design.within.tss if self.design.within else self.fit.tss
        return 1 - self.fit.rss / tss if tss else math.nan

    @property
    def within_r_squared(self) -> float:
        is_defined = self.design.within and self.fit.tss
        return 1 - self.fit.rss / self.fit.tss if is_defined else math.nan

    @property
    def adj_r_squared(self) -> float:
        fit = self.fit
        return 1 - (1 - self.r_squared) * (fit.n - fit.spans_constant) / fit.df_resid

    def contrast_table(
        self, names: Sequence[str], values: Array, t: Array, level: float
    ) -> pd.DataFrame:
        errors = root(self.covariance.variances(t))
        return estimates_table(names, values, errors, self.covariance.degrees(t), level)

    def table(self, level: float) -> pd.DataFrame:
        return self.contrast_table(self.names, self.coef, self.loadings, level)

    def partners(self) -> dict[int, Array]:
        """For each aliased coefficient, those of the columns that it is a combination of."""
        sizes = np.abs(self.fit.relations) * self.fit.spreads[:-1]
        return {
            int(j): np.setdiff1d(np.flatnonzero(row > 1e-7 * row.max()), [0, j])
            for j, row in zip(self.fit.aliased, sizes, strict=True)
        }

    def notes(self) -> list[Note]:
        fit, notes = self.fit, [*self.alias_notes(), *self.covariance.notes]
        if not fit.tss:
            where = " once the effects are absorbed" if self.design.within else ""
            message = f"The response is constant{where}, so R², tests and the likelihood are "
            message += "undefined. Check the response column."
            notes.append(remark("constant_response", message))
        elif not fit.rss:
            message = (
                "The fit is exact to the response's 15 digits: there is no residual, so there "
                "are no tests, log-likelihood or AIC. Check whether the response was calculated "
                "from the predictors, or has a large offset that should be subtracted."
            )
            notes.append(remark("exact_fit", message))
        if not self.design.encoding.intercept:
            message = (
                "There is no intercept, but the terms add up to a constant, so R² is centred."
                if fit.spans_constant
                else "There is no intercept, so R² is uncentred: it compares the fit with zero, "
                "not with the mean, and is usually much larger."
            )
            notes.append(remark("r_squared_definition", message))
        if self.is_mle and (shortfall := self.normal_shortfall(0.95)):
            notes.append(remark("normal_interval_short", f"{shortfall} Use the t intervals (ols)."))
        return notes + descent_notes(self.descent)

    def normal_shortfall(self, level: float) -> str:
        """A sentence on the MLE's intervals, if they cover too seldom."""
        fit = self.fit
        if not fit.rss:
            return ""
        size = f"{count(fit.n, 'row')} and {count(round(fit.parameters), 'coefficient')}"
        size += " and effects" if fit.absorbed else ""
        coverage, verb = self.normal_coverage(level), "they cover"
        if self.choice.clustered:
            clusters = min(way.size for way in self.design.clusters)
            size, verb = count(clusters, "cluster"), "at best they cover about"
            df = clusters - 1.0
            if degrees := self.covariance.satterthwaite:
                t = self.loadings[~self.covariance.unseen(self.loadings)]
                df = float(np.fmin.reduce(degrees.each(t), initial=df))
                verb = "they can cover as little as"
            coverage = 1 - float(two_sided_p(critical_value(level, math.inf), df))
        elif self.choice.kind == "HAC" and self.design.time and self.design.time.repeats:
            times = int(np.count_nonzero(self.design.time.counts))
            size, verb = count(times, "time"), "at best they cover about"
            coverage = 1 - float(two_sided_p(critical_value(level, math.inf), times - 1))
        elif self.choice.robust:
            verb = "with classical errors they would cover"
        message = f"With {size}, the MLE's {level_text(level)} normal intervals are too narrow: "
        message += f"{verb} {percent(coverage, 1)} of the time."
        return message if coverage < level - 0.01 else ""

    def alias_notes(self) -> list[Note]:
        names, causes = self.design.encoding.coefficient_names, []
        absorbed = self.design.within.lost + 1 if self.design.within else ()  # they have a note
        redundant = {j: others for j, others in self.partners().items() if j not in absorbed}
        for j, others in redundant.items():
            partners = quoted((names[i] for i in others), 3)
            cause = f"follows from {partners}" if len(others) else "is constant"
            causes.append(f"'{names[j]}' {cause}{' within groups' if self.design.within else ''}")
        named = [names[i] for j in list(redundant)[:3] for i in (j, *redundant[j][:3])]
        more = [f"and {len(causes) - 3} more"] if len(causes) > 3 else []
        subject = count(len(causes), "redundant column is", "redundant columns are")
        remedy, origin = "choose which to keep by editing the formula", self.design.origin
        columns = {item.name for item in self.design.encoding.inputs if not item.marks}
        dropped = {names[j]: "" for j in redundant}
        if origin.has_formula and 0 < len(causes) <= 10 and columns.issuperset(dropped):
            formula = with_replaced(origin.formula, dropped)
            remedy = f"drop others instead, or accept this with {Remedy('formula', formula)}"
        message = f"{subject} aliased, and left out of the fit: {'; '.join(causes[:3] + more)}. "
        message += f"The columns that stay carry the effects of those that go; {remedy}."
        return [remark("aliased", message, named)] if causes else []


def descent_notes(descent: Descent | None) -> list[Note]:
    if descent is None:
        return []
    steps, _, gradient = descent.trace[-1]
    what = (
        f"{Remedy('solver', descent.solver)} left the gradient at {gradient:.1e} of its starting "
        f"size after {count(int(steps), 'epoch' if descent.solver == 'sgd' else 'step')}"
    )
    if descent.converged:
        return [remark("converged", f"Converged: {what}.")]
    remedy = f"The estimates are not the optimum. Use {Remedy('solver', 'direct')}."
    return [remark("not_converged", f"Not converged: {what}. {remedy}")]


def residuals_of(design: Design, coef: Array) -> tuple[Array, Array, Array]:
    """For the rows used: their positions in the source, fitted values, and residuals."""
    if held := design.sparse:
        fitted = held.x @ coef[1:] + coef[0]
        return held.rest.rows, fitted, held.rest.y - fitted
    pivot = design.pivot
    level = pivot[-1] - pivot[:-1] @ coef[1:] - coef[0]

    def of_block(block: Block) -> tuple[Array, Array, Array]:
        residuals = block.y - pivot[-1] - (block.x - pivot[:-1]) @ coef[1:] + level
        return block.rows, block.response - residuals, residuals

    rows, fitted, residuals = map(np.concatenate, zip(*design.map(of_block), strict=True))
    return rows, fitted, residuals


def between_coordinates(source: LeastSquares, target: LeastSquares) -> Array:
    """M such that a contrast t of the source's is t @ M of the target's."""
    return np.linalg.solve(source.basis[source.kept], target.basis[source.kept])


Estimator = Callable[[Design], Estimates]


def less_groups(design: Design, groups: GroupEffects, block: Block) -> Adjusted:
    """Rows of the design as they were read, once these effects of its groups are allowed for."""
    positions = {grouping.name: grouping.position for grouping in design.groupings}
    levels = block.groups[:, [positions[table.name] for table in groups.tables]]
    return groups.adjusted(block.x, block.x[:, :0] if block.z is None else block.z, levels)
