"""Event studies: on request, and in place of two-way effects where adoption is staggered."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from inferreg.analysis.choosing import Chosen
from inferreg.analysis.findings.gathering import Found
from inferreg.analysis.running import Noted
from inferreg.data.design.focus import Focus, focus_of
from inferreg.formatting import figure, p_value
from inferreg.inference.absorbing import absorb
from inferreg.inference.adoption import Panel
from inferreg.inference.effects.questions import Functions
from inferreg.inference.hypotheses import joint_table, wald
from inferreg.models.dataset import Dataset
from inferreg.models.display import Display, Printable
from inferreg.models.linear import LinearFit
from inferreg.notes import InferregError, Note, remark, warned
from inferreg.options.checks import texts
from inferreg.options.declared import Settings, split
from inferreg.options.keywords import Rows
from inferreg.options.public import public
from inferreg.registry import OLS
from inferreg.report import words
from inferreg.results.records import rows_of
from inferreg.results.statements import Answer, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class EventStudy(Printable):
    """What `event_study` gives."""

    notes: tuple[Note, ...]
    _panel: Panel
    _fit: LinearFit  # with a coefficient for each cohort and period
    _since: list[int]
    _effects: Functions  # in each of those periods, and last their average from adoption on

    def _table(self, level: float) -> pd.DataFrame:
        names, found = [*map(str, self._since), self._panel.treatment], self._effects
        return self._fit.estimates.contrast_table(names, found.values, found.t, level)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The effect at each number of periods since adoption, but for the reference, -1."""
        return self._table(level)[:-1].set_axis(pd.Index(self._since, name="since"))

    @property
    def overall(self) -> pd.DataFrame:
        """One row: the average effect on the treated."""
        return self._table(0.95)[-1:]

    @property
    def pretrend(self) -> pd.DataFrame:
        """One row: the F test that every effect before adoption is zero."""
        earlier = self._effects[np.flatnonzero(np.less(self._since, 0))]
        return joint_table("before adoption", wald(self._fit.estimates, earlier.values, earlier.t))

    def plot(self) -> "Figure":
        """The table as a chart."""
        from inferreg.report.charts.effects import event_chart

        outcome = self._panel.design.encoding.response.label
        return event_chart(rows_of(Estimate, self.table()), outcome, 0.95).figure()

    def _display(self) -> Display:
        value, *_, low, high = map(figure, self.overall.iloc[0])
        heading = [
            f"Event study: {self._panel.design.origin.formula[:200]}",
            f"{self._fit.n_obs:,} rows; standard errors: {self._fit.estimates.covariance.label}",
            f"Average effect on the treated {value}, 95% CI {low} to {high}",
            f"Joint test before adoption: p-value {p_value(self.pretrend['p_value'].item())}",
        ]
        return Display(heading, self.table(), self.notes)


def _study(panel: Panel, dataset: Dataset, settings: Settings) -> EventStudy:
    design, cells, said = panel.by_cohort(settings.cov in (None, "robust", "CR1", "CR2"))
    fit = LinearFit.of(OLS, replace(dataset, design=absorb(design)), settings)
    errors, since = fit.estimates.covariance, np.unique(cells["since"]).astype(int)
    weights = [cells["since"] == period for period in since] + [cells["since"] >= 0]
    rows = np.pad(weights * cells["weight"].to_numpy(), ((0, 0), (design.width - len(cells), 0)))
    effects = Functions.of(fit.estimates.fit, rows / rows.sum(axis=1)[:, None], is_mean=False)
    if not effects.estimable.all():
        raise InferregError("Other terms of the formula take up the cohorts' effects.")
    if np.isnan(errors.variances(effects.t)).any():
        alone = f"rest much on one level of '{panel.unit}', as in a cohort of one"
        said.append(f"Some of the estimates {alone}, and so have no valid interval.")
    # Notes on single coefficients would name cells, which nobody sees.
    notes = [note for note in errors.notes if note.code == "few_clusters"]
    notes += [remark("event_study", message, [panel.unit]) for message in said]
    return EventStudy((*dataset.design.notes, *notes), panel, fit, since.tolist(), effects)


@public
def event_study(
    formula: str, data: Any, treatment: str, *, cov: str | None = None, **options: Unpack[Rows]
) -> EventStudy:
    """The effect of a 0/1 treatment by periods since adoption, by Sun and Abraham's estimator.

    The formula holds the `treatment`, and absorbs the unit and then the period, as in
    ``y ~ treated + x | state + year``. By default the units are the clusters.

    Examples
    --------
    >>> import inferreg as ir
    >>> rows = [(i, t, t > 1 + i % 3) for i in range(60) for t in range(4)]
    >>> data = pd.DataFrame(rows, columns=["id", "t", "on"])
    >>> data["y"] = 2 * data["on"] + data.index * 37 % 11 / 100
    >>> ir.event_study("y ~ on | id + t", data, "on").table()["estimate"].round().abs().to_dict()
    {-3: 0.0, -2: 0.0, 0: 2.0, 1: 2.0}
    """
    request, settings = split({"formula": formula, "data": data, "cov": cov, **options})
    dataset = Dataset.of(request, settings := settings.for_models([OLS]))
    named = focus_of(dataset.design.encoding, texts("treatment", treatment), "treatment").names
    study = _study(Panel.declared(dataset.design, named[0]), dataset, settings)
    return warned(study, study.notes)


def find_staggered(chosen: Chosen, focus: Focus, settings: Settings) -> Noted[EventStudy | None]:
    """For the first predictor of interest that units take up at different times."""
    if not (fit := chosen.fit) or not fit.sigma:
        return None, []
    inputs, notes = fit.dataset.inputs, list[Note]()
    biased = "Two-way fixed effects can then be far off, even in sign, if the effect"
    for name in focus.columns if focus.names else inputs.factors:
        is_binary = len(pd.unique(inputs.sample.values[name])) == 2
        if not (panel := is_binary and Panel.found(fit.estimates.design, name)):
            continue
        if panel.reverses:
            message = f"{panel.reverses} {biased} builds up, lingers, or differs between units."
            notes += [remark("treatment_reverses", message, [name, panel.unit])] * bool(focus.names)
        elif panel.is_staggered:
            try:
                fit.estimates.require_one_data_set("event study")
                study = _study(panel, fit.dataset, settings.for_models([OLS]))
            except InferregError as error:
                message = f"'{name}' is taken up at different times. {biased} changes. {error}"
                notes.append(remark("staggered_adoption", message, [name]))
                continue
            message = (
                f"Since '{name}' was taken up at different times, its estimate is the average "
                "effect on the treated, over cohorts and periods (Sun and Abraham 2021)."
            )
            if (p := study.pretrend["p_value"].item()) >= 0:
                verb = "differed" if p < 1 - settings.level else "did not differ"
                message += f" Before adoption, the trends {verb} significantly ({words.p(p)})."
            return study, [*notes, remark("event_study", message, [name]), *study.notes]
    return None, notes


def with_event_study(found: Found, study: EventStudy, level: float) -> Found:
    """Its average takes the place of two-way effects, which follow as the alternative."""
    name, (*periods, overall) = study._panel.treatment, rows_of(Estimate, study._table(level))
    points, tests = list(found.points), sum(point[0].p_adjusted >= 0 for point in found.points)
    for at, (lead, *_) in enumerate(points):
        if lead.variables == [name] and lead.change:
            sign = -1 if lead.change.end == study._panel.untreated else 1
            low, high = (sign * end for end in (overall.conf_low, overall.conf_high)[::sign])
            p, adjusted = overall.p_value, np.minimum(overall.p_value * tests, 1)
            status = "multiplicity" if p < 1 - level else "unclear" if p >= 0 else "untestable"
            two_way = replace(lead, status="two_way", counts=None, row=None, corrected_low=np.nan)
            stated = replace(
                two_way, estimate=sign * overall.estimate, low=low, high=high, p_value=p
            )
            stated = replace(
                stated, std_error=overall.std_error, p_comparison=p, p_adjusted=adjusted
            )
            points[at] = [
                replace(stated, status="found" if adjusted < 1 - level else status),
                two_way,
            ]
    curves = [curve for curve in found.curves if curve.variable != name]
    answers = [answer for answer in found.answers if answer.variable != name]
    answers.append(Answer("events", name, "", len(periods), periods))
    return replace(found, points=points, curves=curves, answers=answers)


def cohorts_fit(study: EventStudy) -> LinearFit:
    return study._fit
