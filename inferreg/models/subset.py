"""Least squares on the best subset of the columns."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.linear import check_selected
from inferreg.formatting import figure
from inferreg.inference.tables import information_criteria, log_likelihood
from inferreg.models.dataset import Dataset
from inferreg.models.tuned import TunedFit, scaling_of
from inferreg.notes import Note, Remedy, remark
from inferreg.options.declared import Settings
from inferreg.results import records as r
from inferreg.solvers.problem import Problem, Scaling
from inferreg.solvers.subset import MOST_SEARCHED, best_subsets, is_too_collinear
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.validation import Curve, cross_validate

_COMPARED_WORK = 1e9  # operations for each search, in place of the time limit


@dataclass(frozen=True)
class TunedSubset:
    problem: Problem
    members: Array  # a row for each size, as in `b`
    proven: Array
    b: Array
    size: int = 0
    curve: Curve | None = None
    folds_proven: bool = True


@dataclass(frozen=True)
class SubsetSearch:
    """Chooses the size, by cross-validation or by an L0 penalty."""

    largest: int
    scaling: Scaling
    lam: float | None = None
    rule: str = "min"
    time_limit: float = np.inf  # seconds for the whole of one `tune`
    work: float = np.inf  # operations for each search, where results must repeat exactly

    def _search(self, data: FoldData, training: tuple[int, ...], deadline: float) -> TunedSubset:
        """With no size chosen yet."""
        problem = data.problem(training, self.scaling)
        members, proven = best_subsets(problem, self.largest, deadline, self.work)
        b = np.array([problem.refit(np.flatnonzero(row)) for row in members])
        return TunedSubset(problem, members, proven, b)

    def tune(self, data: FoldData, within: tuple[int, ...] | None = None) -> TunedSubset:
        deadline, proven = time.monotonic() + self.time_limit, []
        found = self._search(data, within or data.everything, deadline)
        if self.lam is not None:
            objective = found.problem.mean_squares(found.b) / 2 + self.lam * np.arange(len(found.b))
            return replace(found, size=int(objective.argmin()))

        def candidates(training: tuple[int, ...]) -> Array:
            fold = self._search(data, training, deadline)
            proven.append(fold.proven.all())
            return fold.problem.restore(fold.b)

        curve = cross_validate(data, data.folds.splits(within), candidates, data.design.width > 20)
        return replace(found, size=curve.choose(self.rule), curve=curve, folds_proven=all(proven))

    def fit(self, data: FoldData, within: tuple[int, ...]) -> Array:
        sized = replace(self, time_limit=self.time_limit / data.folds.size).tune(data, within)
        return sized.problem.restore(sized.b[[sized.size]])[0]


@dataclass(frozen=True, repr=False, eq=False)
class SubsetFit(TunedFit):
    """Least squares on the best subset of the columns.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.best_subset("progression ~ .", ir.datasets.diabetes())
    >>> fit.by_size.loc[2, "terms"]
    ['bmi', 'ltg']
    """

    _public: ClassVar[str] = "by_size selected"

    procedure: SubsetSearch
    sized: TunedSubset

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> "SubsetFit":
        design, by_fold = dataset.design, dataset.divided(settings.lam is None)
        scaling, n, width = scaling_of(design, settings), design.n_obs, design.width
        usual = min(width if width <= 40 else 20, max(n * 3 // 4 - 2, 1))
        largest = usual if settings.max_size is None else settings.max_size
        largest = min(largest, width - len(scaling.free), n - 2)
        limits = (np.inf, _COMPARED_WORK) if settings.compared else (settings.time_limit, np.inf)
        search = SubsetSearch(largest, scaling, settings.lam, settings.rule, *limits)
        sized = search.tune(by_fold)
        if is_too_collinear(sized.problem):
            sized = replace(sized, proven=np.arange(largest + 1) < 2)
        coef = sized.problem.restore(sized.b)[sized.size]
        # Solved again at the precision of `ols`, which ill-conditioned columns need.
        if len(columns := np.flatnonzero(coef[1:])):
            coef[np.r_[0, columns + 1]] = by_fold.least_squares(by_fold.everything, columns).coef
        return cls(name, dataset, coef, search, None, by_fold, sized)

    @property
    def settled(self) -> SubsetSearch:
        """With no penalty on size, the largest subset is chosen."""
        return replace(self.procedure, largest=self.sized.size, lam=0.0)

    @property
    def effective_df(self) -> float:
        problem = self.sized.problem
        selected = int(np.count_nonzero(np.delete(self.beta[1:], problem.free)))
        return selected + problem.free_df + self.absorbed_df

    @property
    def subsets(self) -> list[list[str]]:
        names = self.design.encoding.names
        return [[names[j] for j in np.flatnonzero(row)] for row in self.sized.members]

    @property
    def by_size(self) -> pd.DataFrame:
        """The best subset of each size. `proven` is False where the search could not prove it."""
        sized, n, rows = self.sized, self.design.n_obs, []
        for terms, coef in zip(self.subsets, sized.problem.restore(sized.b), strict=True):
            rss, df = self.residual_sum(coef), len(terms) + sized.problem.free_df + self.absorbed_df
            likelihood = log_likelihood(rss, n, self.by_fold.log_weights)
            rows.append((terms, rss, information_criteria(likelihood, df, n)[1]))
        table = pd.DataFrame(rows, pd.RangeIndex(len(rows), name="size"), ["terms", "rss", "bic"])
        errors = sized.curve.mse if sized.curve else np.nan
        return table.assign(cv_mse=errors, proven=sized.proven)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about."""
        sized, notes = self.sized, [*self.design.notes, *self.by_fold.folds.notes]
        notes += self.search_notes(sized.problem, self.procedure.lam, self.procedure.rule)
        if not (sized.proven.all() and sized.folds_proven):
            where = "in some folds" if sized.proven.all() else "in time"
            cause = f"The subset search did not finish {where}"
            remedy = f"Lower {Remedy('max_size')} or the number of columns."
            if self.design.width > MOST_SEARCHED:
                cause = f"With more than {MOST_SEARCHED} columns the subset search tries only swaps"
                remedy = "For a proof, use fewer columns."
            elif is_too_collinear(sized.problem):
                cause = "Some columns are too nearly collinear for the subset search to tell apart"
                remedy = "Use poly(), centre the column, or drop one."
            elif np.isfinite(self.procedure.time_limit):
                remedy += f" Or raise {Remedy('time_limit')}."
            message = f"{cause}, so it gives the best subsets found, not proven ones. {remedy}"
            notes.append(remark("subset_not_proven", message))
        if sized.size == self.procedure.largest < self.design.width - len(sized.problem.free):
            message = f"The chosen subset has the largest size searched, {sized.size}."
            notes.append(remark("size_at_edge", f"{message} See {Remedy('max_size')}."))
        return tuple(notes)

    def _choice(self) -> tuple[str, str]:
        """How the size was chosen, and on which folds."""
        lam, folds = self.procedure.lam, self.by_fold.folds.description
        return (folds, folds) if lam is None else (f"L0 penalty {figure(lam)}", "")

    def printed_table(self, level: float) -> pd.DataFrame:
        return self.table().query("estimate != 0")

    def summary_lines(self, level: float) -> list[str]:
        kept = f"{len(self.selected)} of {self.design.width:,} terms"
        return [f"{self.rows_used}; {kept} ({self._choice()[0]})"]

    def record(self, level: float, deviations: Array) -> r.Model:
        sized, sizes = self.sized, np.arange(len(self.sized.b))
        tuning = self.tuning_record(*self._choice(), sizes, sized.size, sized.curve)
        tuning = replace(tuning, subsets=self.subsets, proven=bool(sized.proven.all()))
        return replace(super().record(level, deviations), tuning=tuning)

    def cross_check(self, level: float) -> list[r.Check]:
        return check_selected(self.name, self.dataset.by_fold, self.beta, self.dataset.seed)
