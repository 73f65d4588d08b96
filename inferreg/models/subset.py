"""The result of `best_subset`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.formatting import figure
from inferreg.inference.likelihood import information_criteria, log_likelihood
from inferreg.inference.tables import estimates_table
from inferreg.models.base import Fit, selected_names
from inferreg.models.penalized import residual_sum
from inferreg.models.penalized_notes import degenerate_notes
from inferreg.notes import Note, caution, info
from inferreg.solvers.subset import MOST_SEARCHED
from inferreg.tuning.nested import Procedure
from inferreg.tuning.pieces import Pieces
from inferreg.tuning.sizes import Sized, SubsetSearch


@dataclass(frozen=True, repr=False, eq=False)
class SubsetFit(Fit):
    """Least squares on the best subset of the columns.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.best_subset("progression ~ .", ir.datasets.diabetes())
    >>> fit.by_size.loc[2, "terms"]
    ['bmi', 'ltg']
    """

    _search: SubsetSearch
    _pieces: Pieces
    _sized: Sized

    @cached_property
    def _coefs(self) -> Array:
        return self._sized.problem.restore(self._sized.b)

    @cached_property
    def _coef(self) -> Array:
        """Solved again at the precision of `ols`, which ill-conditioned columns need."""
        coef = self._coefs[self._sized.size].copy()
        if len(columns := np.flatnonzero(coef[1:])):
            fit = self._pieces.least_squares(self._pieces.everything, columns)
            coef[np.r_[0, columns + 1]] = fit.coef
        return coef

    @property
    def _procedure(self) -> Procedure:
        return self._search

    def _terms(self, size: int) -> list[str]:
        return [
            self._design.encoding.names[j]
            for j in np.flatnonzero(self._sized.subsets.members[size])
        ]

    @property
    def selected(self) -> list[str]:
        """The terms of the chosen subset, and any unpenalised ones."""
        return selected_names(self._design, self._coef)

    @cached_property
    def log_likelihood(self) -> float:
        return log_likelihood(
            residual_sum(self._pieces, self._coef), self.n_obs, self._pieces.log_weights
        )

    @property
    def by_size(self) -> pd.DataFrame:
        """The best subset of each size. `proven` is False where the search ran out of time."""
        sized, n, rows = self._sized, self.n_obs, []
        for size, coef in enumerate(self._coefs):
            terms, rss = self._terms(size), residual_sum(self._pieces, coef)
            likelihood = log_likelihood(rss, n, self._pieces.log_weights)
            bic = information_criteria(likelihood, len(terms) + sized.problem.free_df, n)[1]
            rows.append((terms, rss, bic, sized.curve.mse[size] if sized.curve else np.nan))
        table = pd.DataFrame(
            rows, pd.RangeIndex(len(rows), name="size"), ["terms", "rss", "bic", "cv_mse"]
        )
        return table.assign(proven=sized.subsets.proven)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        sized, notes = self._sized, [*self._design.notes, *self._pieces.folds.notes]
        notes += degenerate_notes(sized.problem, self.log_likelihood, self._design.encoding.names)
        if not (sized.subsets.proven.all() and sized.folds_proven):
            where = "in some folds" if sized.subsets.proven.all() else "in time"
            cause = f"The subset search did not finish {where}"
            remedy = "Raise time_limit, or lower max_size or the number of columns."
            if self._design.width > MOST_SEARCHED:
                cause = f"With more than {MOST_SEARCHED} columns the subset search tries only swaps"
                remedy = "For a proof, use fewer columns."
            message = f"{cause}, so it gives the best subsets found, not proven ones. {remedy}"
            notes.append(caution("subset_not_proven", message))
        if sized.size == self._search.largest < self._design.width - len(sized.problem.free):
            message = (
                f"The chosen subset has the largest size searched, {sized.size}. See max_size."
            )
            notes.append(info("size_at_edge", message))
        return tuple(notes)

    def table(self) -> pd.DataFrame:
        """The estimates. Selection invalidates the usual errors, so the other columns are NaN."""
        return estimates_table(self.coef.index, self.coef.to_numpy())

    @property
    def _chosen_by(self) -> str:
        lam = self._search.lam
        return self._pieces.folds.description if lam is None else f"L0 penalty {figure(lam)}"

    def _shown(self) -> pd.DataFrame:
        return super()._shown()[self.coef.to_numpy() != 0]

    def _heading(self) -> list[str]:
        return [
            f"Best subset: {self._design.origin.formula[:200]}",
            f"{self._rows_line()}; {len(self.selected)} of {self._design.width:,} terms "
            f"({self._chosen_by})",
        ]
