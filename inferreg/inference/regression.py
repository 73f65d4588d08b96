"""A least-squares fit together with its covariance: what every test and interval starts from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from inferreg.arrays import Array, root
from inferreg.data.design.blocks import MOST_COLUMNS, Block, Design, check_size
from inferreg.data.design.within import Within
from inferreg.data.formula.rewriting import with_replaced
from inferreg.errors import InferregError
from inferreg.formatting import count, level_text, listing, percent, quoted
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance
from inferreg.inference.covariance.scores import shown_terms
from inferreg.inference.likelihood import log_likelihood, normal_coverage
from inferreg.inference.tables import critical_value, estimates_table, two_sided_p
from inferreg.moments.products import combined, moments
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy
from inferreg.solvers.gradient import Descent, gradient_descent, stochastic_descent
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.solvers.problem import GramProblem, Problem, Scaling


class NoMaximum(InferregError):
    """The likelihood is unbounded, because the model can fit the rows exactly."""


@dataclass(frozen=True)
class Regression:
    design: Design
    fit: LeastSquares
    covariance: Covariance
    choice: CovarianceChoice
    descent: Descent | None = None

    @property
    def is_mle(self) -> bool:
        return math.isinf(self.covariance.df)

    def as_mle(self) -> "Regression":
        variance = self.fit.rss / self.fit.n
        return replace(self, covariance=replace(self.covariance, variance=variance, df=math.inf))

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
        return log_likelihood(self.fit.rss, self.fit.n, self.fit.log_weights)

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
        self, names: Sequence[str], estimates: Array, t: Array, level: float
    ) -> pd.DataFrame:
        errors = root(self.covariance.variances(t))
        return estimates_table(names, estimates, errors, self.covariance.degrees(t), level)

    def table(self, level: float) -> pd.DataFrame:
        return self.contrast_table(self.names, self.coef, self.loadings, level)

    def partners(self) -> dict[int, Array]:
        """For each aliased coefficient, those of the columns that it is a combination of."""
        sizes = np.abs(self.fit.relations) * self.fit.spreads[:-1]
        return {
            int(j): np.setdiff1d(np.flatnonzero(row > 1e-7 * row.max()), [0, j])
            for j, row in zip(self.fit.aliased, sizes, strict=True)
        }

    def notes(self, level: float = 0.95) -> list[Note]:
        fit, notes = self.fit, [*self.alias_notes(), *self.covariance.notes]
        if not fit.tss:
            where = " once the effects are absorbed" if self.design.within else ""
            message = (
                f"The response is constant{where}, so R², tests and the likelihood are undefined."
            )
            notes.append(remark("constant_response", message + " Check the response column."))
        elif not fit.rss:
            message = (
                "The fit is exact to the response's 15 digits: there is no noise, so there are no "
                "tests, log-likelihood or AIC. Check whether the response was calculated from the "
                "predictors, or has a large offset that should be subtracted."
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
        return notes + self.normal_notes(level) + descent_notes(self.descent)

    def normal_notes(self, level: float) -> list[Note]:
        shortfall = self.normal_shortfall(level) if self.is_mle else ""
        message = f"{shortfall} Use the t intervals (ols)."
        return [remark("normal_interval_short", message)] if shortfall else []

    def normal_shortfall(self, level: float) -> str:
        """A sentence on the MLE's intervals, if they cover too seldom."""
        fit = self.fit
        if not fit.rss:
            return ""
        size = f"{count(fit.n, 'row')} and {count(fit.parameters, 'coefficient')}"
        size += " and effects" if fit.absorbed else ""
        coverage, verb = normal_coverage(fit.n, fit.parameters, level), "they cover"
        if self.choice.clustered:
            clusters = min(way.size for way in self.design.clusters)
            size, verb = count(clusters, "cluster"), "at best they cover about"
            df = clusters - 1.0
            if self.covariance.satterthwaite and not self.is_mle:
                df = float(np.fmin.reduce(self.covariance.degrees(self.loadings), initial=df))
                verb = "they can cover as little as"
            coverage = 1 - float(two_sided_p(critical_value(level, math.inf), df))
        elif self.choice.kind == "HAC" and self.design.time and self.design.time.repeats:
            times = int(np.count_nonzero(self.design.time.counts))
            size, verb = count(times, "time"), "at best they cover about"
            coverage = 1 - float(two_sided_p(critical_value(level, math.inf), times - 1))
        elif self.choice.robust:
            verb = "with classical errors they would cover"
        message = (
            f"With {size}, the MLE's {level_text(level)} normal intervals are too narrow: {verb} "
            f"{percent(coverage, 1)} of the time."
        )
        return message if coverage < level - 0.01 else ""

    def alias_notes(self) -> list[Note]:
        names, causes = self.design.encoding.coefficient_names, []
        absorbed = self.design.within.lost + 1 if self.design.within else ()  # they have a note
        redundant = {j: others for j, others in self.partners().items() if j not in absorbed}
        for j, others in redundant.items():
            cause = (
                f"follows from {quoted((names[i] for i in others), 3)}"
                if len(others)
                else "is constant"
            )
            causes.append(f"'{names[j]}' {cause}{' within groups' if self.design.within else ''}")
        more = [f"and {len(causes) - 3} more"] if len(causes) > 3 else []
        subject = count(len(causes), "redundant column is", "redundant columns are")
        remedy, origin = "choose which to keep by editing the formula", self.design.origin
        columns = {item.name for item in self.design.encoding.inputs if not item.marks}
        dropped = {names[j]: "" for j in redundant}
        if origin.has_formula and 0 < len(causes) <= 10 and columns.issuperset(dropped):
            formula = with_replaced(origin.formula, dropped)
            remedy = f"drop others instead, or accept this with {Remedy('formula', formula)}"
        message = (
            f"{subject} aliased, and left out of the fit: {'; '.join(causes[:3] + more)}. The "
            f"columns that stay carry the effects of those that go; {remedy}."
        )
        return [remark("aliased", message)] if causes else []


_solved: WeakKeyDictionary[Design, LeastSquares] = WeakKeyDictionary()


def _least_squares(design: Design) -> LeastSquares:
    """Each of a report's models asks for that of the same design."""
    if design not in _solved:
        intercept = design.encoding.intercept
        # Effects that were found by iteration leave no digits for the precise form to keep.
        work = np.inf if design.absorbed[1:] else design.n_obs * (design.width + intercept) ** 2
        sums = partial(moments, design)
        _solved[design] = least_squares(sums, intercept, work, partial(combined, design))
    return _solved[design]


def regress(
    design: Design, choice: CovarianceChoice, solver: str = "direct", seed: int = 0
) -> Regression:
    n, intercept = design.n_obs, design.encoding.intercept
    columns = design.width + intercept
    if design.sparse and n > design.width:
        check_size(n, design.width)
    fit = None
    if columns <= (n if design.sparse and columns > MOST_COLUMNS else max(2 * n, 500)):
        fit = _least_squares(design)
    if fit and design.within:
        fit = _after_absorbing(fit, design.within)
    if fit is None or fit.df_resid < 1:
        effects = f" and {count(design.within.rank - 1, 'more effect')}" if design.within else ""
        raise NoMaximum(
            f"There are too few rows: {n:,}, for {count(columns, 'coefficient')}{effects}. "
            "The model fits "
            "them exactly whatever the truth, so the MLE does not exist and no inference exists. "
            "Use fewer terms, or ridge or lasso."
        )
    if not fit.rank:
        raise InferregError(f"Every term is zero in every row: {listing(design.encoding.names)}.")
    _check_range(design, fit)
    descent = None
    if solver != "direct":
        fit, descent = _iterated(design, fit, solver, seed)
    return Regression(design, fit, covariance(design, fit, choice), choice, descent)


def _after_absorbing(fit: LeastSquares, within: Within) -> LeastSquares:
    """The first coordinate becomes that of the average effect."""
    scale = np.r_[within.mean_scale, np.ones(fit.rank - 1)]
    basis, loadings = fit.basis * scale, fit.loadings * scale
    spreads = fit.spreads.copy()  # a lost column keeps a size, against which rounding is judged
    spreads[within.lost + 1] = within.spreads[within.lost]
    return replace(fit, basis=basis, loadings=loadings, spreads=spreads, absorbed=within.rank - 1)


def _check_range(design: Design, fit: LeastSquares) -> None:
    """A variance that leaves float64's range would come out as zero or infinity."""
    reach = np.log10(np.abs(fit.loadings[fit.kept]).max(axis=1))
    noise = math.log10(fit.rss / fit.n) / 2 if fit.rss else 0
    if np.any(beyond := np.maximum(abs(reach), abs(reach + noise)) > 148):
        names = (design.encoding.coefficient_names[j] for j in fit.kept[beyond])
        raise InferregError(
            f"The variance of {quoted(names, 4)} is too large or small for a 64-bit number. "
            "Rescale that column, the response or the weights."
        )


def descend(
    design: Design, problem: Problem, l2: float, solver: str, seed: int, columns: Array
) -> Descent:
    """Solve `problem`, which is made of these `columns` of the design, by an iterative method."""
    if solver == "gd":
        return gradient_descent(problem, l2)
    total = design.total(_weight)
    scaled = problem.directions(np.eye(problem.width))[:, 1:].T if len(problem.free) else None

    def blocks() -> Iterator[Array]:
        for block in design.blocks():
            z = block.x[:, columns] - problem.centre[:-1]
            z = z * problem.unscale if scaled is None else z @ scaled
            yield z * np.sqrt(block.weights * design.n_obs / total)[:, None]

    return stochastic_descent(problem, l2, blocks, seed)


def _weight(block: Block) -> float:
    return float(block.weights.sum())


def _iterated(
    design: Design, fit: LeastSquares, solver: str, seed: int
) -> tuple[LeastSquares, Descent]:
    """The fit with its coefficients found again by descent; rank and covariance stay direct."""
    columns = fit.kept[fit.kept > 0] - 1
    problem = GramProblem(
        moments(design, False).subset(columns),
        Scaling(design.encoding.intercept),
        lambda: moments(design, True).subset(columns),
    )
    descent = descend(design, problem, 0.0, solver, seed, columns)
    coef = np.zeros_like(fit.coef)
    coef[np.r_[0, columns + 1]] = problem.restore(descent.b[None])[0]
    shifted = np.r_[coef[0] + coef[1:] @ fit.shift[1:-1] - fit.shift[-1], coef[1:]]
    moved = replace(fit, coef=coef, shifted_coef=shifted)
    excess = 0.0 if descent.converged else float(np.sum((moved.effects - fit.effects) ** 2))
    return replace(moved, rss=fit.rss + excess), descent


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
