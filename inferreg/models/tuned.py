"""What the models that penalise or select have in common.

The user can give a column no penalty, a factor on it, or a group that shares it. And the readers of
any such fit must be told where its search fell short.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.formula.encoding import INTERCEPT, Encoding
from inferreg.data.sources.names import Names
from inferreg.formatting import count, quoted
from inferreg.inference.selection.intervals import condition_numbers
from inferreg.inference.tables import log_likelihood
from inferreg.models.base import Fit
from inferreg.notes import InferregError, Note, Remedy, remark, suggestion
from inferreg.options.declared import ADAPTIVE, Settings
from inferreg.results import records as r
from inferreg.solvers.problem import Problem, Scaling
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.lambdas import LambdaSearch, Tuned
from inferreg.tuning.validation import Curve

_RIDGE_CONDITION = 1e10  # of the penalised columns; beyond it fewer than six digits are sure
_MOST_DECOMPOSED = 5_000  # columns; only a sparse X has more, with rows to spare


def _named_columns(encoding: Encoding, names: Iterable[str | int], option: str) -> list[range]:
    """Each name is a term of the formula, one of its columns, or a column's position."""
    known = {name: range(j, j + 1) for j, name in enumerate(encoding.names)}
    known |= {term.label: span for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    finder, spans = Names(list(known)), []
    for name in names:
        if isinstance(name, bool | np.bool_):
            raise InferregError(f"{option} takes the names of terms, not True or False.")
        if found := finder.get(str(name).strip("`")):
            spans.append(known[found])
        elif isinstance(name, int | np.integer) and 0 <= name < encoding.width:
            spans.append(range(name, name + 1))
        elif name == INTERCEPT:
            spans.append(range(0))
        else:
            hint = suggestion(str(name), known)
            raise InferregError(f"{option} names '{name}', which is not a term.{hint}")
    return spans


def _factors(encoding: Encoding, settings: Settings) -> list[float]:
    given, factors = settings.penalty_factor, [1.0] * encoding.width
    if given is None or given == ADAPTIVE:
        return factors
    if not isinstance(given, Mapping):
        width, groups = encoding.width, groups_of(encoding, settings)
        if len(factors := list(map(float, given))) == width:
            return factors
        if len(factors) != len(groups):
            others = f", in {count(len(groups), 'group')}" if len(groups) != width else ""
            raise InferregError(
                f"penalty_factor has {count(len(factors), 'value')}, but the model has "
                f"{count(width, 'column')}{others}. Give one for each, or a mapping from terms."
            )
        by_column = {j: f for columns, f in zip(groups, factors, strict=True) for j in columns}
        return [by_column[j] for j in range(width)]
    spans = _named_columns(encoding, given, "penalty_factor")
    # A factor for one of a term's columns holds against one for the whole term.
    for span, factor in sorted(zip(spans, given.values(), strict=True), key=lambda p: -len(p[0])):
        factors[span.start : span.stop] = [factor] * len(span)
    return factors


def scaling_of(design: Design, settings: Settings) -> Scaling:
    encoding, factors = design.encoding, _factors(design.encoding, settings)
    if settings.unpenalized:
        for span in _named_columns(encoding, settings.unpenalized, "unpenalized"):
            factors[span.start : span.stop] = [0.0] * len(span)
    if not any(0 < factor < math.inf for factor in factors):
        raise InferregError("There is no term to penalise or select. Use mle or ols.")
    free = tuple(j for j, factor in enumerate(factors) if not factor)
    uneven = () if set(factors) <= {0, 1} else tuple(factors)
    return Scaling(encoding.intercept, settings.standardize, free, uneven)


def groups_of(encoding: Encoding, settings: Settings) -> list[Sequence[int]]:
    """The columns of each term; or of each of the user's labels, in the order that they appear."""
    given = settings.groups
    if given is None:
        return [span for span in encoding.spans if span]
    if isinstance(given, Mapping):
        labels: list[object] = [(i,) for i, span in enumerate(encoding.spans) for _ in span]
        spans = _named_columns(encoding, given, "groups")
        for span, label in zip(spans, given.values(), strict=True):
            labels[span.start : span.stop] = [label] * len(span)
    elif len(labels := list(given)) != encoding.width:
        raise InferregError(
            f"groups has {count(len(labels), 'label')}, but the model has "
            f"{count(encoding.width, 'column')}. It labels columns; for rows, use cluster."
        )
    members: dict[object, list[int]] = {}
    for j, label in enumerate(labels):
        if pd.isna(label):
            raise InferregError(f"groups has no label for '{encoding.names[j]}'.")
        members.setdefault(label, []).append(j)
    return list(members.values())


def penalized_groups(encoding: Encoding, settings: Settings, scaling: Scaling) -> list[list[int]]:
    """Without their unpenalised columns. What is left of each must have one factor."""
    free = set(scaling.free)
    groups = [[j for j in members if j not in free] for members in groups_of(encoding, settings)]
    for members in groups if scaling.factors else ():
        if len({scaling.factors[j] for j in members}) > 1:
            raise InferregError(
                f"penalty_factor differs among {quoted((encoding.names[j] for j in members), 3)}, "
                "which are one group. Give the whole group one factor."
            )
    return list(filter(None, groups))


@dataclass(frozen=True, repr=False, eq=False)
class TunedFit(Fit):
    by_fold: FoldData  # that it was tuned on

    @property
    def absorbed_df(self) -> int:
        return self.design.within.rank - 1 if self.design.within else 0

    def residual_sum(self, coef: Array) -> float:
        """From the moments, unless it is so small that they would give rounding."""
        by_fold = self.by_fold
        rss = sum(by_fold.squared_errors(fold, coef[None])[0] for fold in by_fold.everything)
        scale = by_fold.response_moments().products[-1, -1]
        if rss > 1e-5 * scale:
            return float(rss)
        rss = self.design.total(lambda b: b.weights @ (b.y - b.x @ coef[1:] - coef[0]) ** 2)
        size = scale + by_fold.weights.sum() * self.design.pivot[-1] ** 2
        return float(rss) if rss > 1e-28 * size else 0.0

    @cached_property
    def log_likelihood(self) -> float:
        """The Gaussian log-likelihood at these coefficients, with noise variance RSS/n.

        A penalty is no part of it. It is NaN if the fit is exact.
        """
        rss = self.residual_sum(self.beta)
        return log_likelihood(rss, self.design.n_obs, self.by_fold.log_weights)

    def search_notes(self, problem: Problem, lam: float | None, rule: str) -> Iterator[Note]:
        """On nothing to explain, unpenalised terms that repeat each other, and an idle rule."""
        if problem.yy == 0:
            message = "The response is constant, or the unpenalised terms fit it exactly."
            yield remark("constant_response", f"{message} There is nothing to select.")
        elif math.isnan(self.log_likelihood):
            message = (
                "The fit is exact, so there is no log-likelihood, AIC or BIC. Either the response "
                "was calculated from the predictors, or there are as many terms as rows."
            )
            yield remark("exact_fit", message)
        if len(problem.free_y) < len(problem.free):
            free = [self.design.encoding.names[j] for j in problem.free]
            message = f"The unpenalised terms ({quoted(free, 3)}) are redundant among themselves, "
            message += "so their separate coefficients are arbitrary. Drop or penalise some."
            yield remark("unpenalized_redundant", message, free)
        if lam is not None and rule != "min":
            why = f"with {Remedy('lam')} given, nothing is left to choose"
            unused = remark("option_unused", f"{Remedy('rule')} is not used: {why}.")
            yield replace(unused, severity="info")

    @staticmethod
    def tuning_record(how: str, folds: str, grid: Array, at: int, curve: Curve | None) -> r.Tuning:
        if curve is None:
            return r.Tuning(how, grid, at, None, None, None, folds=folds)
        return r.Tuning(how, grid, at, curve.mse, curve.std_error, curve.one_se, folds=folds)


def collinearity_notes(tuned: Tuned, names: Sequence[str]) -> list[Note]:
    problem, b, lam = tuned.path.problem, tuned.b, tuned.lam
    if lam and not tuned.path.penalty.selects and problem.scaling.standardize:
        if not condition_numbers(problem, np.array([lam]))[0] > _RIDGE_CONDITION:
            return []
        message = (
            "Lambda is too small for columns this collinear, so the ridge coefficients have "
            "lost digits. Use a larger lambda, or ols, which works at higher precision."
        )
        return [remark("ridge_ill_conditioned", message)]
    if lam and tuned.is_lasso and b.any():
        gradient = np.abs(problem.c - problem.times(b[None])[0])
        tied = np.flatnonzero((b == 0) & (np.abs(gradient - lam) <= 1e-9 * lam))
        tied_names = [names[j] for j in tied.tolist()]
        message = (
            f"The lasso left out {quoted(tied_names, 3)}, which may stand in for selected terms "
            "at no cost: the predictions are unique, but the selection need not be. The elastic "
            "net shares an effect among such terms."
        )
        return [remark("selection_not_unique", message, tied_names)] if tied_names else []
    return []


def _grid_falls_short(tuned: Tuned, search: LambdaSearch) -> bool:
    """Whether the default grid ends far from least squares, which may predict better."""
    path, curve = tuned.path, tuned.curve
    problem = path.problem
    if curve is None or search.lambdas or search.lam is not None or problem.wide:
        return False
    if not path.penalty.selects or search.pilot or problem.width > _MOST_DECOMPOSED:
        return False
    values = problem.eigenvalues
    plain = problem.along_eigenvectors(problem.effects / values)
    last, least = problem.mean_squares(np.array([path.b[-1], plain]))
    unused = max(len(values) - int(np.count_nonzero(path.b[-1])), 1)
    spare = problem.n - problem.free_df - len(values)  # positive, since it is not wide
    by_chance = special.fdtri(unused, spare, 0.999) * unused / spare
    if last - least <= max(0.01, by_chance) * least + 1e-8 * problem.yy:
        return False
    at_limit = path.lambdas[-1] <= 1.01e-6 * path.lambdas[0]
    turned_up = curve.mse[-1] > (curve.mse + curve.std_error)[curve.minimum]
    if at_limit and not turned_up:
        return True
    # The error can level off long before collinear columns are told apart; then generalised
    # cross-validation prefers least squares. It flatters a fit with rows of high leverage, so
    # against a curve that has passed its minimum it must win by far.
    return bool(least * (problem.n / spare) ** 2 < curve.mse.min() / (10 if turned_up else 1))


def edge_notes(tuned: Tuned, search: LambdaSearch, name: str) -> list[Note]:
    """On a best lambda that lies at an end of the grid, or beyond it."""
    curve = tuned.curve
    if _grid_falls_short(tuned, search):
        remedy = "The columns are nearly collinear: centre any powers, or use ols"
        if not search.scaling.standardize:
            remedy = "Standardise the columns"
        elif tuned.path.penalty.shares[1] and not search.unit_free:
            remedy = f"Leave out {Remedy('l1_ratio')}; or if columns are nearly collinear, use ols"
        message = f"Even the smallest lambda tried penalises the {name} heavily, "
        message += f"so a better fit may have been missed. {remedy}."
        return [remark("lambda_out_of_reach", message)]
    if curve is None or len(curve.mse) < 2 or 0 < curve.minimum < len(curve.mse) - 1:
        return []
    if search.lambdas:
        message = f"The best {name} lambda is at an end of those given. Try some beyond it."
        return [remark("lambda_at_edge", message)]
    if curve.minimum == 0:
        message = f"For {name}, the empty model is best: no predictor lowers the held-out error."
        return [remark("empty_model_best", message)]
    reason = "held-out error is least at the smallest lambda"
    return [remark("no_penalty_best", f"For {name}, a penalty does not help: {reason}.")]
