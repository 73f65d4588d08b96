"""Intervals after a penalised fit, each with its target and assumptions; and stability."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design.blocks import Design
from inferreg.data.design.folds import random_folds
from inferreg.formatting import count, quoted
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import NoMaximum, regress
from inferreg.inference.selection.debiased import Scores, is_exact, node_scores
from inferreg.inference.selection.double import Controls
from inferreg.inference.selection.polyhedral import polyhedral
from inferreg.inference.tables import Answer, estimates_table, explained, with_adjusted_p
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.parallel import in_order
from inferreg.solvers.problem import Problem, Scaling
from inferreg.tuning.fold_data import FoldData, divide
from inferreg.tuning.lambdas import LambdaSearch, Tuned
from inferreg.tuning.penalties import LASSO, fit_path

_SELECTED = "each selected term's coefficient in the model of the selected terms alone."
HALVED_FOLDS = 20
_HALVINGS = 50
_MOST_SELECTED = 0.6  # times the rows
_ROUNDING = 1e-14  # of the response's variance
_FEW_DF = 20  # below which a normal 95% interval, in place of a t interval, covers under 93.6%
EQUAL_NOISE = "independent rows with normal errors of equal variance"


def interval_table(table: pd.DataFrame, target: str, assumptions: str, notes: list[Note]) -> Answer:
    attrs = {"target": target, "assumptions": assumptions, "notes": tuple(map(str, notes))}
    if table.empty:
        attrs["result"] = "no term was selected, so there is no interval."
    return explained(with_adjusted_p(table), **attrs), notes


def missing_notes(table: pd.DataFrame, cause: str) -> Iterator[Note]:
    """On the terms that have no estimate, no error or no p-value."""
    if terms := table.index[table["estimate"].isna()].tolist():
        message = f"No interval (NaN) for {count(len(terms), 'term')} ({quoted(terms, 3)}): "
        message += f"each {cause}. Drop or merge such terms."
        yield remark("interval_undefined", message, terms)
    if len(blind := table.index[table["std_error"].isna() & table["estimate"].notna()]):
        message = (
            f"No robust interval (NaN) for {quoted(blind, 3)}: the fit passes exactly through a "
            "row or cluster that decides it. Merge rare levels, if that is the cause."
        )
        yield remark("interval_undefined", message, blind)
    if (table["std_error"] == 0).any():
        message = "The fit is exact: there is no residual, so there are no p-values. "
        message += "Check whether the response is constant, or was calculated from the predictors."
        yield remark("exact_fit", message)


@dataclass
class DesignCache:
    """Work that depends on X alone, so that the audit can share it among responses."""

    scores: Scores | None = None
    controls: dict[tuple[int, tuple[int, ...]], Controls] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """A penalised fit, as the methods here need it."""

    design: Design
    search: LambdaSearch
    tuned: Tuned
    weight: float  # the sum of the weights
    seed: int
    in_time_order: bool = False
    of_columns: DesignCache = field(default_factory=DesignCache)

    @cached_property
    def full(self) -> Estimates | None:
        """Least squares on every term, where there are rows enough to rely on it."""
        design = self.design
        if np.count_nonzero(self.tuned.path.problem.unscale) > 2 * design.n_obs:
            return None
        try:
            full = regress(design, CovarianceChoice())
        except NoMaximum:
            return None
        return full if is_exact(design.n_obs, full.fit.rank) else None

    def noise(self, sigma: float | None) -> tuple[float, float]:
        """The noise variance and its degrees of freedom."""
        if sigma is not None:
            return sigma**2, np.inf
        if self.full:
            return self.full.fit.rss / self.full.fit.df_resid, self.full.fit.df_resid
        path, index = self.tuned.path, self.tuned.index
        problem, n = path.problem, self.design.n_obs
        if not path.penalty.selects:
            # The trace of (I - H)², so that the estimate errs upwards even as ridge interpolates.
            values, lam = problem.eigenvalues, self.tuned.lam
            df = n - problem.free_df - len(values) + float(np.sum((lam / (values + lam)) ** 2))
        else:
            df = n - path.effective_df(index)
            if problem.mean_squares(self.refit[None])[0] <= _ROUNDING * problem.yy:
                return 0.0, df  # the fit is exact: all that the residuals hold is the shrinkage
        if df <= 0:
            raise InferregError(
                "The fit leaves no rows to estimate the residual variance. Use a larger lam."
            )
        return self.weight * float(problem.mean_squares(path.b[[index]])[0]) / df, df

    @property
    def refit(self) -> Array:
        return self.tuned.path.problem.refit(np.flatnonzero(self.tuned.b))

    def dependence_ignored(self, what: str, robust: bool | None = None) -> list[Note]:
        """A caution if the user said that rows depend on each other, by clusters or by folds."""
        start = f"The {what} treat rows as independent, so"
        if self.design.clusters:
            cure = f"{Remedy('cov', 'robust')}, without {Remedy('sigma')}"
            if robust is None:  # the method has no robust form
                cure = f"ols, or {Remedy('method', 'debiased')}"
            message = f"with clusters they may be far too small. For clustered errors, use {cure}."
            return [] if robust else [remark("clusters_ignored", f"{start} {message}")]
        remedy = Remedy("cov", "HAC")
        message = f"for a series in time they may be far too small. Use ols with {remedy}."
        return [remark("time_order_ignored", f"{start} {message}")] if self.in_time_order else []

    @property
    def scores(self) -> Scores:
        known = self.of_columns
        known.scores = known.scores or node_scores(self.plain_lasso.tuned.path.problem)
        return known.scores

    def controls(self, column: int, kept: tuple[int, ...]) -> Controls:
        known = self.of_columns.controls
        if (column, kept) not in known:
            known[column, kept] = Controls(self.design, column, kept, self.seed)
        return known[column, kept]

    @cached_property
    def plain_lasso(self) -> "Selection":
        """The standardised lasso of least held-out error, which leaves least bias to remove.

        Cross-validation now and then picks a fit that all but interpolates, whose residuals are
        far smaller than the noise. So the path stops before it has used up too many rows.
        """
        search, tuned = LambdaSearch((LASSO,), Scaling(self.design.encoding.intercept)), self.tuned
        if not tuned.curve or replace(self.search, rule="min") != search:
            tuned = search.tune(divide(self.design, random_folds(self.design, 10, self.seed)))
        assert tuned.curve
        sizes = np.count_nonzero(tuned.path.b[: tuned.curve.minimum + 1], axis=1)
        index = int(np.flatnonzero(sizes <= _MOST_SELECTED * self.design.n_obs)[-1])
        return replace(self, search=search, tuned=replace(tuned, index=index))

    def polyhedral(self, level: float, sigma: float | None) -> Answer:
        if not self.tuned.is_lasso or not self.tuned.lam:
            method = Remedy("method", "polyhedral")
            raise InferregError(f"{method} is for the plain lasso. Use debiased or split.")
        variance, df = (self if self.full or sigma else self.plain_lasso).noise(sigma)
        if not variance:
            raise InferregError("The fit is exact, so there is nothing to infer.")
        problem = self.tuned.path.problem
        terms, columns = polyhedral(problem, self.tuned.b, variance / self.weight, level)
        names = [self.design.encoding.names[j] for j in terms]
        table = estimates_table(names, columns["estimate"], columns["std_error"], np.inf, level)
        notes = self.dependence_ignored("polyhedral errors")
        if self.tuned.curve:
            message = (
                "Lambda was cross-validated on the same rows, so these intervals are approximate. "
                f"Fix {Remedy('lam')}, or use {Remedy('method', 'split')}."
            )
            notes.append(remark("polyhedral_approximate", message))
        if df < _FEW_DF:
            message = (
                f"Sigma is estimated on only {df:.0f} degrees of freedom but treated as known, so "
                f"these intervals are too narrow. Give {Remedy('sigma')}, or use "
                f"{Remedy('method', 'debiased')}."
            )
            notes.append(remark("polyhedral_approximate", message))
        assumptions = (
            f"{EQUAL_NOISE}; a lambda fixed in advance (approximate if it was cross-validated); "
            f"and a known sigma ({'given' if sigma else 'estimated here'}). Very long or infinite "
            "ends are real: a term that was only just selected says little about its size."
        )
        return interval_table(table.assign(**columns), _SELECTED, assumptions, notes)

    def split(self, level: float, sigma: float | None) -> Answer:
        data = halves(self.design, self.seed)
        table = split_intervals(data, self.search, level, sigma)[1]
        notes = self.dependence_ignored("split errors")
        notes += missing_notes(table, "is constant or redundant in the half that estimates")
        assumptions = (
            f"{EQUAL_NOISE}. One half of the rows selects the terms, lambda included, and the "
            "other half estimates them, so the terms may differ from the full fit's and change "
            "with the seed."
        )
        return interval_table(table, _SELECTED, assumptions, notes)

    def stability(self) -> pd.DataFrame:
        """Meinshausen and Bühlmann (2010), over Shah and Samworth's (2013) complementary halves."""
        path, curve = self.tuned.path, self.tuned.curve
        if not path.penalty.selects:
            raise InferregError("Ridge selects every term, so it has no selection frequencies.")
        lam = path.lambdas[[curve.one_se if curve else self.tuned.index]]
        folds = random_folds(self.design, 40, self.seed)
        data, half = divide(self.design, folds), folds.size // 2
        rng = np.random.default_rng(self.seed)
        orders = [rng.permutation(folds.size).tolist() for _ in range(_HALVINGS)]

        def selected(training: list[int]) -> Array:
            problem = self.search.problem(data, training)
            return fit_path(problem, lam, path.penalty).b[0] != 0

        samples = [order[at : at + half] for order in orders for at in (0, half)]
        frequency = np.mean(list(in_order(selected, samples, data.worth_threads)), axis=0)
        penalized = np.setdiff1d(np.arange(self.design.width), self.search.scaling.free)
        frequency, names = frequency[penalized], np.array(self.design.encoding.names)[penalized]
        bound = ratio(frequency.sum() ** 2, np.maximum(2 * frequency - 1, 0) * len(names))
        columns = {"frequency": frequency, "false_selection_bound": bound}
        return explained(
            pd.DataFrame(columns, pd.Index(names, name="term")),
            target=f"how often each term is selected in {len(samples)} half-samples, at lambda "
            f"{lam[0]:.4g}.",
            bound="of all the terms selected at least this often, at most this many are "
            "expected to be false selections.",
            assumptions="noise terms are equally likely to be selected, and at most by chance.",
        )


def halves(design: Design, seed: int) -> FoldData:
    folds = random_folds(design, HALVED_FOLDS, seed)
    if folds.size < 8:
        raise InferregError("There are too few rows or clusters to split.")
    return divide(design, folds)


def split_intervals(
    data: FoldData, search: LambdaSearch, level: float, sigma: float | None = None
) -> tuple[Array, pd.DataFrame]:
    """The columns selected on the first half of the folds, and their table from the second."""
    if not any(penalty.selects for penalty in search.penalties):
        raise InferregError("Ridge selects every term, so there is nothing to split for.")
    half = data.folds.size // 2
    tuned = search.tune(data, data.everything[:half])
    # Raise lambda until the other half has rows to spare. That takes no look at its responses.
    spare = data.counts[half:].sum() - tuned.path.problem.free_df
    room = np.count_nonzero(tuned.path.b[: tuned.index + 1], axis=1) <= spare - max(spare / 4, 2)
    b = tuned.path.b[np.flatnonzero(room)[-1]] if room.any() else tuned.b
    columns = np.union1d(np.flatnonzero(b), search.scaling.free).astype(int)
    fit = data.least_squares(data.everything[half:], columns)
    names = [data.design.encoding.names[j] for j in columns]
    if fit.df_resid < 1:
        raise InferregError(
            f"Half of the rows cannot estimate the {len(names)} selected terms "
            f"({quoted(names, 3)}). Use a larger lambda, or {Remedy('method', 'debiased')}."
        )
    variance, df = (fit.rss / fit.df_resid, fit.df_resid) if sigma is None else (sigma**2, np.inf)
    # A column that stays in place of a redundant one carries its effect too, so neither is known.
    parts = np.abs(fit.relations[:, 1:]) * fit.spreads[1:-1]
    entangled = (parts > 1e-7 * parts.max(axis=1, keepdims=True, initial=0)).any(axis=0)
    known = np.where(np.isin(np.arange(1, len(columns) + 1), fit.kept) & ~entangled, 1, np.nan)
    errors = np.sqrt(variance * row_squares(fit.loadings[1:]))
    return columns, estimates_table(names, fit.coef[1:] * known, errors * known, df, level)


def ridge_loadings(selection: Selection) -> Array:
    """L such that LL' is the sampling covariance of the coefficients, intercept first."""
    problem, lam = selection.tuned.path.problem, selection.tuned.lam
    values, vectors = problem.spectrum
    penalized = problem.directions((vectors * (np.sqrt(values) / (values + lam))).T)
    mean = np.eye(1, problem.width + 1) * problem.scaling.intercept
    directions = np.vstack([mean, problem.free_directions(), penalized])
    return directions.T * np.sqrt(selection.noise(None)[0] / selection.weight)


def condition_numbers(problem: Problem, lambdas: Array) -> Array:
    """Of the penalised columns stacked on sqrt(lam) I: the root of the ratio of eigenvalues."""
    values = problem.eigenvalues
    varying = np.count_nonzero(np.delete(problem.unscale, problem.free))
    least = values.min() if 0 < varying <= len(values) else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((values.max(initial=0) + lambdas) / (least + lambdas))


def bias_and_variance(selection: Selection) -> tuple[pd.DataFrame, float]:
    """Totals over the penalised coefficients, on their scaled columns, at each lambda.

    Along an eigenvector with eigenvalue d, the variance is s²d/(d + lam)² and the bias is
    -lam/(d + lam) times the true coefficient. The square of that coefficient is estimated without
    bias where least squares exists, and by the fit's own coefficient where it does not. In the
    first case, the squared bias at the chosen lambda has a standard error, which comes last.
    """
    path = selection.tuned.path
    (values, vectors), lam = path.problem.spectrum, path.lambdas[:, None]
    noise = selection.noise(None)[0] / selection.weight
    shrinkage, error = (lam / (values + lam)) ** 2, np.nan
    if selection.full:
        squares = (path.problem.effects / values) ** 2 - noise / values
        # It is large where columns overlap: ridge shrinks most where least squares is least sure.
        unsure = noise / values * (4 * np.maximum(squares, 0) + 2 * noise / values)
        error = float(np.sqrt(shrinkage[selection.tuned.index] ** 2 @ unsure))
    else:
        squares = (selection.tuned.b @ vectors) ** 2
    variance = noise * (values / (values + lam) ** 2).sum(axis=1)
    bias, condition = np.maximum(shrinkage @ squares, 0), condition_numbers(path.problem, lam[:, 0])
    columns = {"variance": variance, "squared_bias": bias, "condition_number": condition}
    return pd.DataFrame({"lam": path.lambdas, **columns}), error
