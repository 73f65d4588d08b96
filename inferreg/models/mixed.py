"""The result of `mixed` and `gls`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd

from inferreg.crosscheck.mixed import check_mixed
from inferreg.data.design.blocks import Noise
from inferreg.formatting import figure, level_text
from inferreg.inference.estimates import Estimates
from inferreg.models.dataset import Dataset
from inferreg.models.wald import WaldFit
from inferreg.noise.checks import mixed_diagnostics
from inferreg.noise.likelihood import Solution, maximise
from inferreg.noise.mixed import MixedEstimates
from inferreg.noise.structure import noise_table, pictured, simpler_designs, subject_covariance
from inferreg.noise.variances import Components, deviation_intervals, profile_work
from inferreg.notes import Diagnostic, InferregError, Note, remark
from inferreg.options.checks import confidence_level
from inferreg.options.declared import Settings
from inferreg.progress import announce, showing_progress
from inferreg.registry import GLS
from inferreg.results import records as r
from inferreg.results import structure as parts
from inferreg.results.statements import Estimate
from inferreg.results.structure import Structure

_DRAWN_LEVELS, _DRAWN_EFFECTS = 200, 6
_MOST_PROFILE_WORK = 1e12  # for a report


class MixedFit(WaldFit):
    """A linear model with random effects, a structure in its residuals, or both.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.mixed("body_mass_g ~ sex + (1 | species:island)", ir.datasets.penguins())
    >>> fit.variance_components["group"].tolist()
    ['species:island', 'Residual']
    >>> len(fit.group_effects())
    5
    """

    _public: ClassVar[str] = (
        "correlations icc noise noise_covariance variance_components variance_intervals"
    )

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> Self:
        if name == GLS and not (dataset.special or dataset.design.absorbed or settings.compared):
            dataset = replace(dataset, design=replace(dataset.design, noise=Noise()))
        if not dataset.design.is_modelled:
            raise InferregError(
                "A mixed model needs a random effect, in brackets: y ~ x + (1 | g). gls needs a "
                "structure, such as y ~ x + ar1(time), and absorbs no effects."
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
        return Components(self.solutions)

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

    @showing_progress()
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

    @property
    def noise(self) -> pd.DataFrame:
        """The parameters of the residuals' structure, with 95% Wald intervals.

        `sd` is the geometric mean over the rows, and `log_sd:x` the slope of its log on x.
        """
        return noise_table(self.solutions[0], 0.95)

    def noise_covariance(self) -> pd.DataFrame:
        """The covariance of one subject's residuals, without any random effects.

        If subjects differ in their times or SDs, it is that of the first with most rows.
        """
        return subject_covariance(self.solutions[0])

    def _diagnose(self) -> Iterable[Diagnostic]:
        within, seed = self.estimates.examined, self.dataset.seed
        return mixed_diagnostics(self.solutions[0], within, self.residual_tests, seed)

    def summary_lines(self, level: float) -> list[str]:
        estimates, sizes, links, icc = self.estimates, [], [], []
        if self.design.random:
            for group, term, sd in self.components.deviations().itertuples(index=False):
                sizes.append(f"{f'{group} {term}'.strip()} {figure(sd)}")
            for group, term, other, value in self.correlations.itertuples(index=False):
                links.append(f"{group} {term} with {other} {figure(value, 2)}")
            icc = [f"intraclass correlation {figure(self.icc, 3)}"]
        named = self.noise["estimate"].items() if self.design.noise else ()
        listed = {"Standard deviations": sizes, "Correlations": links}
        listed["Residuals"] = [f"{name} {figure(value, 3)}" for name, value in named]
        errors, fit = f"{level_text(level)} t intervals", ", ".join([self.likelihood_line, *icc])
        if estimates.each[1:]:
            errors, fit = f"{errors} on Barnard and Rubin's df", self.pooled_line(*icc)
        elif estimates.covariance.meat is None:
            errors += " on Satterthwaite's df"
        if estimates.covariance.meat is not None:
            errors = f"standard errors: {estimates.covariance.label}; {errors}"
        lines = [f"{self.rows_used}; {errors}", f"{self.method} {fit}"]
        for title, items in listed.items():
            if items:
                lines.append(f"{title}: {', '.join(items[:12])}{'…' * (len(items) > 12)}")
        return lines

    def statistics(self) -> dict[str, float]:
        return super().statistics() | ({"icc": self.icc} if self.design.random else {})

    def structure(self, level: float | None = None) -> tuple[Structure, list[Note]]:
        found = replace(super().structure(level)[0], noise=self._noise_part(level))
        if not self.design.random:
            return found, []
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
        random = parts.RandomPart(
            self.method,
            {term.grouping.name: term.grouping.size for term in self.design.random},
            [parts.Variance(*row) for row in table.itertuples(index=False)],
            [parts.Correlation(*row) for row in self.correlations.itertuples(index=False)],
            self.components.icc,
            *self.components.r_squared,
            _drawn(self.group_effects(level or 0.95)),
        )
        return replace(found, random=random), notes

    def _noise_part(self, level: float | None) -> parts.NoisePart | None:
        if not (noise := self.design.noise):
            return None
        fit, rows = self.solutions[0], self.design.working_sample(self.dataset.seed)[1]
        aic = {}
        for name, design in simpler_designs(self.design) if level else ():
            with suppress(InferregError):
                other = maximise(design, fit.criterion.is_reml)
                aic[name] = 2 * (other.plain.fit.rank + len(other.minimum.x) - other.log_likelihood)
        return parts.NoisePart(
            self.method,
            noise.kind,
            noise.time.inputs[0].name if noise.time else "",
            noise.subject.name if noise.subject else "",
            noise.subject.size if noise.subject else 0,
            noise.variance_terms,
            r.rows_of(Estimate, noise_table(fit, level or 0.95)),
            list(noise.visits),
            *pictured(fit, rows[:: len(rows) // 300 + 1]),
            aic,
        )

    def _cross_check(self, estimates: Estimates, level: float) -> list[r.Check]:
        return list(check_mixed(self.name, cast(MixedEstimates, estimates), self.dataset.seed))


def _drawn(table: pd.DataFrame) -> list[parts.LevelEffects]:
    found = []
    for (group, term), rows in table.groupby(["group", "effect"], sort=False):
        at = np.unique(np.linspace(0, len(rows) - 1, _DRAWN_LEVELS).round().astype(int))
        rows = rows.sort_values("estimate", kind="stable").iloc[at]
        values = (rows[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
        if rows["std_error"].any():
            found.append(parts.LevelEffects(str(group), str(term), rows["level"].tolist(), *values))
    return found[:_DRAWN_EFFECTS]
