"""Findings where least squares does not exist, or sees nothing that a penalised model does."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from inferreg.analysis.findings.axes import axis_of, round_step, with_step
from inferreg.analysis.findings.subjects import Names, Subjects
from inferreg.arrays import Array, ratio
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.tables import critical_value, holm
from inferreg.models.base import Fit
from inferreg.registry import MEAN
from inferreg.results.statements import Change, Finding
from inferreg.results.studies import ComparisonRecord, Debiased

_LEADING, _MOST_DESCRIBED, _NAMED = 10, 200, 5
# In standard errors, where least squares' tests have already spent the chance of a false claim.
_SURE_GAIN = 3.5


def _change_in(
    averages: Averages, names: Names, column: int, by_unit: bool
) -> tuple[Change, float]:
    """A change in one predictor that moves this column of the design alone, and by how much."""
    inputs = averages.inputs
    if len(names) == 1 and len((axis := axis_of(inputs, *names)).values) > 1:
        if axis.form == "linear" and by_unit:
            axis = with_step(inputs, axis, round_step(inputs, axis.name))
        low, high = axis.middle
        axis = axis.only([low, high]) if axis.form == "curve" else axis
        rows = averages.rows({axis.name: axis.values})[:, :-1]
        for end, gap in enumerate(rows - rows[0]):
            if np.flatnonzero(gap).tolist() == [column]:
                return axis.change(0, end), float(gap[column])
    term = inputs.encoding.names[column]
    return Change(term, "coefficient", "", ""), 1.0


def _clarity(term: Debiased) -> float:
    """The estimate over its interval's half-width, since terms differ in degrees of freedom."""
    return float(np.nan_to_num(abs(ratio(2 * term.estimate, term.conf_high - term.conf_low))))


def debiased_points(
    averages: Averages,
    terms: Mapping[int, Debiased],
    focus: Collection[Names],
    level: float,
) -> Iterator[list[Finding]]:
    """There is no covariance between debiased estimates, so each is a subject of its own."""
    inputs = averages.inputs
    columns = Subjects.of(inputs.encoding).columns
    owner = {j: names for names, held in columns.items() for j in held if j in terms}
    family = [j for j in owner if owner[j] in focus or not focus]
    adjusted = dict(zip(family, holm(np.array([terms[j].p_value for j in family])), strict=True))
    left = sum(p >= 1 - level for p in adjusted.values())
    clarity = {j: _clarity(terms[j]) for j in sorted(owner)}
    clearest = sorted(clarity, key=lambda j: -clarity[j])
    most = min(max(_LEADING, sum(p < 1 - level for p in adjusted.values())), _MOST_DESCRIBED)
    for j in dict.fromkeys([*(family if focus else ()), *clearest[:most]]):
        change, size = _change_in(averages, owner[j], j, owner[j] in focus)
        low, high = sorted([terms[j].conf_low * size, terms[j].conf_high * size])
        if j not in adjusted or np.isnan(terms[j].p_value):
            status = "untestable" if j in adjusted else "control"
        elif adjusted[j] < 1 - level:
            status = "found"
        else:
            status = "multiplicity" if low * high > 0 else "unclear"
        names = sorted(owner[j])
        finding = Finding(
            "difference", names, names, status, change=change, focus=owner[j] in focus
        )
        finding = replace(finding, estimate=terms[j].estimate * size, low=low, high=high)
        p_value, error = terms[j].p_value, terms[j].std_error * abs(size)
        finding = replace(finding, std_error=error, p_value=p_value, p_comparison=p_value)
        if status == "multiplicity":
            margin = error * float(critical_value(1 - (1 - level) / left, terms[j].df))
            low, high = finding.estimate - margin, finding.estimate + margin
            finding = replace(finding, tests=left, corrected_low=low, corrected_high=high)
        yield [replace(finding, p_adjusted=adjusted.get(j, np.nan), strength=clarity[j])]


def prediction_point(
    fit: Fit, comparison: ComparisonRecord, deviations: Array, level: float, has_tests: bool
) -> list[Finding]:
    """How much of the mean's error a model removes, and the predictors that it leans on most."""
    encoding = fit.design.encoding
    sizes = np.abs(fit.beta[1:]) * deviations
    weight: dict[str, float] = {}
    for subject, columns in Subjects.of(encoding).columns.items():
        for name in sorted(subject):
            weight[name] = weight.get(name, 0) + float(sizes[columns] @ sizes[columns])
    names = sorted(filter(weight.get, weight), key=weight.__getitem__, reverse=True)[:_NAMED]
    gain = comparison.score(MEAN).rmse - comparison.score(fit.name).rmse
    gain_error = comparison.score(fit.name).gain_std_error
    margin = float(critical_value(level, np.inf)) * gain_error
    needed = max(margin, _SURE_GAIN * gain_error) if has_tests else margin
    sure = gain > needed and comparison.score(MEAN).verdict == "worse"
    status = "found" if sure else "multiplicity" if gain > margin else "unclear"
    finding = Finding("prediction", names, names, status, strength=1e300)
    return [replace(finding, estimate=gain, low=gain - margin, high=gain + margin)]
