"""The result of `mixed`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd

from inferreg.crosscheck.mixed import check_mixed
from inferreg.crosscheck.plain import check_mixed_errors
from inferreg.errors import InferregError
from inferreg.formatting import figure, level_text
from inferreg.inference.estimates import Estimates
from inferreg.models.dataset import Dataset
from inferreg.models.wald import WaldFit
from inferreg.noise.checks import mixed_diagnostics
from inferreg.noise.likelihood import Solution
from inferreg.noise.mixed import MixedEstimates
from inferreg.noise.variances import Components, deviation_intervals, profile_work
from inferreg.notes import Diagnostic, Note, remark
from inferreg.options.checks import confidence_level
from inferreg.options.declared import Settings
from inferreg.progress import announce, with_progress
from inferreg.results import records as r
from inferreg.results.structure import Correlation, LevelEffects, RandomPart, Structure, Variance

_DRAWN_LEVELS, _DRAWN_EFFECTS = 200, 6
_MOST_PROFILE_WORK = 1e12  # for a report


class MixedFit(WaldFit):
    """A linear mixed model. Its tests and intervals have Satterthwaite's degrees of freedom.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.mixed("body_mass_g ~ sex + (1 | species:island)", ir.datasets.penguins())
    >>> fit.variance_components["group"].tolist()
    ['species:island', 'Residual']
    >>> len(fit.group_effects())
    5
    """

    _public: ClassVar[str] = "correlations icc variance_components variance_intervals"

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> Self:
        if not dataset.design.random:
            raise InferregError(
                "A mixed model needs a random effect, in brackets: y ~ x + (1 | g)."
            )
        return super().of(name, dataset, settings)

    @property
    def solutions(self) -> list[Solution]:
        """One for each completed data set."""
        return [cast(MixedEstimates, fit).solution for fit in self.estimates.each]

    @property
    def method(self) -> str:
        return "REML" if self.solutions[0].criterion.is_reml else "ML"

    @cached_property
    def components(self) -> Components:
        return Components.of(self.solutions)

    @property
    def variance_components(self) -> pd.DataFrame:
        """A row for each variance: its `group`, `term` and `sd`, with a 95% profile interval.

        The intervals are calculated on first use, and take several times as long as the fit. After
        imputation there is no one likelihood to profile, so they are NaN.
        """
        return self.variance_intervals(0.95)

    @cached_property
    def _intervals(self) -> dict[float, list[tuple[float, float]]]:
        return {}

    @with_progress
    def variance_intervals(self, level: float) -> pd.DataFrame:
        """`variance_components`, at another confidence level."""
        level, (solution, *others) = confidence_level(level), self.solutions
        if not (others or level in self._intervals):
            announce("Profiling the variances")
            self._intervals[level] = deviation_intervals(solution, level)
        low, high = np.transpose(self._intervals.get(level, (np.nan, np.nan)))
        return self.components.deviations().assign(conf_low=low, conf_high=high)

    @property
    def correlations(self) -> pd.DataFrame:
        """For each pair of one group's effects, `term` and `other`, their `correlation`."""
        return self.components.correlations()

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of the variance that the terms leave.

        It is that of all groupings together. With random slopes it is averaged over the rows.
        """
        return sum(self.components.icc.values())

    def _diagnose(self) -> Iterable[Diagnostic]:
        within, seed = self.estimates.examined, self.dataset.seed
        return mixed_diagnostics(self.solutions[0], within, self.residual_tests, seed)

    def summary_lines(self, level: float) -> list[str]:
        sizes = [
            f"{f'{group} {term}'.strip()} {figure(sd)}"
            for group, term, sd in self.components.deviations().itertuples(index=False)
        ]
        links = [
            f"{group} {term} with {other} {figure(value, 2)}"
            for group, term, other, value in self.correlations.itertuples(index=False)
        ]
        errors = f"{level_text(level)} t intervals"
        icc = f"intraclass correlation {figure(self.icc, 3)}"
        if self.estimates.each[1:]:
            errors, fit = f"{errors} on Barnard and Rubin's df", self.pooled_line(icc)
        else:
            errors += "" if self.estimates.choice.robust else " on Satterthwaite's df"
            fit = f"{self.likelihood_line}, {icc}"
        if self.estimates.choice.robust:
            errors = f"standard errors: {self.estimates.covariance.label}; {errors}"
        return [
            f"{self.rows_used}; {errors}",
            f"{self.method} {fit}",
            f"Standard deviations: {', '.join(sizes)}",
            *([f"Correlations: {', '.join(links)}"] if links else []),
        ]

    def statistics(self) -> dict[str, float]:
        return super().statistics() | {"icc": self.icc}

    def structure(self, level: float | None = None) -> tuple[Structure, list[Note]]:
        table, notes = self.components.deviations(), []
        if level and profile_work(self.solutions[0]) <= _MOST_PROFILE_WORK:
            table = self.variance_intervals(level)
        elif level:
            message = (
                "Skipped the intervals of the standard deviations, which would take many minutes. "
                "The fit's variance_components has them, as does inferreg fit --show "
                "variance_components."
            )
            notes.append(remark("step_skipped", message))
        random = RandomPart(
            self.method,
            {term.grouping.name: term.grouping.size for term in self.design.random},
            [Variance(*row) for row in table.itertuples(index=False)],
            [Correlation(*row) for row in self.correlations.itertuples(index=False)],
            self.components.icc,
            *self.components.r_squared,
            _drawn(self.group_effects(level or 0.95)),
        )
        return replace(super().structure(level)[0], random=random), notes

    def _cross_check(self, estimates: Estimates, level: float) -> list[r.Check]:
        solution = cast(MixedEstimates, estimates).solution
        checks = check_mixed(self.name, solution, self.dataset.seed)
        return [*checks, *check_mixed_errors(self.name, estimates, solution)]


def _drawn(table: pd.DataFrame) -> list[LevelEffects]:
    found = []
    for (group, term), rows in table.groupby(["group", "effect"], sort=False):
        at = np.unique(np.linspace(0, len(rows) - 1, _DRAWN_LEVELS).round().astype(int))
        rows = rows.sort_values("estimate", kind="stable").iloc[at]
        figures = (rows[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
        if rows["std_error"].any():
            found.append(LevelEffects(str(group), str(term), rows["level"].tolist(), *figures))
    return found[:_DRAWN_EFFECTS]
