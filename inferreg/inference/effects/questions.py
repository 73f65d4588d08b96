"""`means`, `contrasts` and `slopes`: from what the user asked to a table of estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.formula.expression import has_jumps, has_slope
from inferreg.formatting import count, listing, quoted
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.grids import Grid
from inferreg.inference.effects.multiplicity import Allowance
from inferreg.inference.effects.overlap import held_for
from inferreg.inference.effects.stored import StoredTerm, stored_term_note
from inferreg.inference.estimates import Estimates
from inferreg.inference.tables import Answer
from inferreg.notes import InferregError, Remedy, remark
from inferreg.options.checks import choice
from inferreg.solvers.least_squares import LeastSquares

_MOST_CONTRASTS, _AT_ONCE = 20_000, 50


@dataclass(frozen=True)
class Functions:
    """Several at once. Any linear combination of them is another such record."""

    values: Array
    t: Array  # in the fit's orthonormal coordinates
    breaches: Array  # of each relation among aliased columns; all zero if it is estimable
    sizes: Array  # of the sums that gave `breaches`, to tell them from rounding

    @classmethod
    def of(cls, fit: LeastSquares, rows: Array, is_mean: bool) -> "Functions":
        """Of rows of the design's columns: mean responses, or else changes in the response."""
        x = rows - fit.shift[1:-1] if is_mean else rows
        z = np.column_stack([np.full(len(x), float(is_mean)), x])
        z[~np.isfinite(z).all(axis=1)] = np.nan
        values = z @ fit.shifted_coef + (fit.shift[-1] if is_mean else 0)
        size = np.abs(z)
        if is_mean:
            size = size + fit.spreads[:-1] + 1e-7 * np.abs(np.r_[0, fit.shift[1:-1]])
        # Eliminating leaves rounding on the columns that are no part of a relation.
        largest = np.max(np.abs(fit.relations) * fit.spreads[:-1], axis=1, initial=0)
        spreads = np.where(fit.spreads[:-1] > 0, fit.spreads[:-1], np.inf)
        weights = np.abs(fit.relations) + 1e-4 * largest[:, None] / spreads
        return cls(values, z @ fit.basis, z @ fit.relations.T, size @ weights.T)

    def breaching(self, breaches: Array) -> "Functions":
        """With these further relations."""
        sizes = np.hstack([self.sizes, np.abs(breaches)])
        return replace(self, breaches=np.hstack([self.breaches, breaches]), sizes=sizes)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: Array | list[int] | slice) -> "Functions":
        return Functions(self.values[at], self.t[at], self.breaches[at], self.sizes[at])

    def __sub__(self, other: "Functions") -> "Functions":
        with np.errstate(invalid="ignore"):
            t, breaches = self.t - other.t, self.breaches - other.breaches
            return Functions(self.values - other.values, t, breaches, self.sizes + other.sizes)

    def combined(self, weights: Array) -> "Functions":
        """A row of weights for each new function; NaN if it draws on one that is undefined."""
        parts = (weights @ np.nan_to_num(part) for part in (self.values, self.t, self.breaches))
        values, t, breaches = parts
        values[np.abs(weights) @ ~np.isfinite(self.values) > 0] = np.nan
        return Functions(values, t, breaches, np.abs(weights) @ np.nan_to_num(self.sizes))

    @property
    def estimable(self) -> Array:
        kept = np.all(np.abs(self.breaches) <= 1e-7 * self.sizes, axis=1)
        return np.asarray(kept & np.isfinite(self.values))


@dataclass(frozen=True)
class Questions:
    estimates: Estimates
    averages: Averages
    level: float
    stored: Sequence[StoredTerm] = ()
    adds_offset: bool = True  # a report is about the response less any offset
    keeps_to_overlap: bool = True  # a report has already chosen where to ask

    def _grid(self, column: str, by: Any, at: Any) -> Grid:
        """Levels are not averaged over values of a number that one of them lacks."""
        grid = Grid.of(inputs := self.averages.inputs, column, by, at).filled()
        name, terms = grid.column, map(inputs.encoding.columns_of, inputs.encoding.terms)
        partners = {other for names in terms if name in names for other in names} - {*grid.values}
        is_averaged = partners and self.keeps_to_overlap and not self.averages.balanced
        if not (is_averaged and (inputs.is_categorical(name) or len(inputs.distinct(name)) == 2)):
            return grid
        level = pd.Index(grid.values[name]).get_indexer(pd.Index(inputs.sample.values[name]))
        if (held := held_for(inputs, name, level, sorted(partners))).why == "apart":
            cause = next(note.message for note in held.notes if note.code == "no_overlap")
            raise InferregError(f"{cause} Say where to compare them, with {Remedy('at')}.")
        return replace(grid, by=grid.by | held.values)

    def _functions(self, rows: Array, is_mean: bool) -> Functions:
        found = Functions.of(self.estimates.fit, rows[:, :-1], is_mean)
        return replace(found, values=found.values + rows[:, -1]) if self.adds_offset else found

    def _table(self, labels: Sequence[str], functions: Functions) -> pd.DataFrame:
        known = functions.estimable
        names, found = np.array(labels)[known].tolist(), functions[known]
        table = self.estimates.contrast_table(names, found.values, found.t, self.level)
        table = table.set_axis(np.flatnonzero(known)).reindex(range(len(labels)))
        return table.set_axis(pd.Index(labels, name="term", dtype="str"))

    def _adjusted(self, labels: Array, gaps: Functions, pairs: Array, how: str) -> pd.DataFrame:
        """The family is those of these pairs that can be estimated."""
        table, known = self._table(labels.tolist(), gaps), gaps.estimable
        if how == "none" or known.sum() < 2:
            return table
        allowance = Allowance("Bonferroni", int(known.sum()))
        if how == "tukey":
            allowance = Allowance.for_pairs(len(np.unique(pairs[known])))
        elif how == "dunnett":
            allowance = Allowance.for_these(self.estimates.covariance, gaps.t[known])
        centre, statistic, df = table[["estimate", "statistic", "df"]].to_numpy().T
        margin = allowance.criticals(self.level, df) * table["std_error"]
        runs = (np.array_split(part, len(df) // _AT_ONCE + 1) for part in (statistic, df))
        p_value = np.concatenate(list(map(allowance.p_value, *runs)))
        return table.assign(p_value=p_value, conf_low=centre - margin, conf_high=centre + margin)

    def _answer(self, table: pd.DataFrame, grid: Grid, what: str) -> Answer:
        notes, lost = list(grid.notes()), table["estimate"].isna()
        moved = {grid.column, *grid.values}
        if tied := [term for term in self.stored if moved & {term.column, *term.sources}]:
            consequence = "This table moves one and holds the other fixed, which no row can do."
            notes.append(stored_term_note(self.averages.inputs, tied, consequence))
        if lost.any():
            message = (
                f"The data cannot estimate the {what} {quoted(table.index[lost], 4)}, shown as "
                "NaN. That needs a combination of values or groups that no row has, or one at "
                f"which a term is undefined. Use {Remedy('by')} to keep to those that occur, or "
                "simplify the formula."
            )
            notes.append(remark("not_estimable", message))
        if self.estimates.fit.rss and (blind := table["std_error"].isna() & ~lost).any():
            message = (
                f"There is no {self.estimates.covariance.kind} standard error (NaN) for "
                f"{quoted(table.index[blind], 4)}. Merge rare levels, or use classical errors."
            )
            notes.append(remark("interval_undefined", message))
        return table, notes

    def means(self, column: str, by: Any = None, at: Any = None) -> Answer:
        grid = self._grid(column, by, at)
        means = self._functions(self.averages.rows(grid.settings), is_mean=True)
        means = means.breaching(self.averages.support.breaches(grid.settings))
        table = self._table(grid.within_groups(grid.labels), means)
        table, notes = self._answer(table, grid, "mean for")
        if self.estimates.design.level_is_unseen:
            message = (
                "Each cluster has an effect of its own, so clustered errors miss the uncertainty "
                "in the overall level, and the intervals of these means are too narrow. That does "
                "not affect their contrasts."
            )
            notes.append(remark("mean_level_unseen", message))
        return table, notes

    def contrasts(
        self, column: str, by: Any = None, at: Any = None, against: Any = None, adjust: Any = None
    ) -> Answer:
        grid = self._grid(column, by, at)
        if against is not None:
            grid, base = grid.locating(against)
        k, labels = len(grid.labels), grid.labels
        if k < 2:
            raise InferregError(f"A contrast needs two values of '{grid.column}', not {k}.")
        if against is not None:
            pairs = np.array([(base, j) for j in range(k) if j != base])
        elif k * (k - 1) // 2 * grid.groups <= _MOST_CONTRASTS:
            pairs = np.column_stack(np.triu_indices(k, 1))
        else:
            raise InferregError(
                f"All pairs of {count(k, 'level')} make more than {_MOST_CONTRASTS:,} contrasts. "
                f"Choose levels with {Remedy('at')}, or compare each with one: {Remedy('against')}."
            )
        usual = "tukey" if against is None else "dunnett"
        adjust = choice("adjust", adjust or usual, ("tukey", "dunnett", "bonferroni", "none"))
        if adjust == "dunnett" and against is None:
            raise InferregError(f"Dunnett's method needs a control: give {Remedy('against')}.")
        rows = self.averages.rows(grid.settings)
        # Against a common row, a large mean costs the differences no digits.
        usable = rows[np.isfinite(rows).all(axis=1)]
        changes = self._functions(rows - (usable[0] if len(usable) else 0), is_mean=False)
        changes = changes.breaching(self.averages.support.breaches(grid.settings))
        names = grid.within_groups([f"{labels[j]} - {labels[i]}" for i, j in pairs])
        tables = []
        for group, in_group in enumerate(np.reshape(names, (grid.groups, -1))):
            earlier, later = (changes[group * k + side] for side in pairs.T)
            tables.append(self._adjusted(in_group, later - earlier, pairs, adjust))
        return self._answer(pd.concat(tables), grid, "contrast")

    def slopes(self, column: str, by: Any = None, at: Mapping[str, Any] | None = None) -> Answer:
        grid = Grid.of(self.averages.inputs, column, by, at)
        name, factors = grid.column, grid.inputs.factors[grid.column]
        if not any(has_slope(factor.node, name) for factor in factors):
            raise InferregError(
                f"'{name}' enters the model as labels or steps, so it has no slope. Use contrasts."
            )
        slopes = self._functions(self.averages.slopes(name, grid.settings), is_mean=False)
        is_absorbed = name in self.averages.support.absorbed
        slopes = slopes.breaching(np.full((len(slopes), 1), float(is_absorbed)))
        labels = [f"{name} at {value}" for value in grid.labels] or [name]
        table = self._table(grid.within_groups(labels), slopes)
        table, notes = self._answer(table, grid, "slope of")
        if jumping := [factor.label for factor in factors if has_jumps(factor.node, name)]:
            message = f"The slope of '{name}' leaves out the jumps that {listing(jumping)} makes. "
            message += f"For those, use contrasts with {Remedy('at')}."
            notes.append(remark("slope_ignores_steps", message, [name]))
        return table, notes
