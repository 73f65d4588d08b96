"""Which statements are claimed. One correction covers every subject."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress, filterfalse

import numpy as np

from inferreg.analysis.findings.axes import axis_of, round_step, with_step
from inferreg.analysis.findings.comparing import Comparison, conditional_effects
from inferreg.analysis.findings.evidence import Evidence, MarginalMeans
from inferreg.analysis.findings.subjects import Names, Subjects, TestedSubject
from inferreg.arrays import Array, ratio
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.tables import critical_value, holm
from inferreg.models.base import Fit
from inferreg.registry import MEAN
from inferreg.results.statements import Change, Finding
from inferreg.results.studies import ComparisonRecord, Debiased

Point = list[Finding]  # a statement, and those that explain it
_LEADING, _MOST_DESCRIBED, _NAMED = 10, 200, 5
# In standard errors, where least squares' tests have already spent the chance of a false claim.
_SURE_GAIN = 3.5


@dataclass(frozen=True)
class Verdict:
    status: str
    p_adjusted: float = np.nan
    row: int | None = None
    tests: int = 1  # that Holm's method had left when it stopped


def _lead(item: TestedSubject) -> Comparison | None:
    return item.comparisons[0] if item.comparisons else None


def _rests_on_lead(item: TestedSubject) -> bool:
    """Whether the clearest comparison, with its allowance, stands in for the test of the whole."""
    is_lacking = item.test.is_weak or item.has_thin_level
    if not (item.test.df > 1 and (lead := _lead(item)) and lead.is_sound):
        return False
    return is_lacking or lead.measured.allowance.name == "Dunnett"


def _p_value(item: TestedSubject) -> float:
    if (lead := _lead(item)) and _rests_on_lead(item):
        return lead.measured.p_value
    return np.nan if item.has_thin_level and not (lead and lead.is_sound) else item.test.p_value


def _verdict(evidence: Evidence, item: TestedSubject, adjusted: float, tests: int) -> Verdict:
    test, lead, alpha = item.test, _lead(item), 1 - evidence.level
    if not test.df:
        return Verdict("redundant")
    if np.isnan(p_value := _p_value(item)):
        return Verdict("untestable")
    if p_value >= alpha:
        return Verdict("part" if lead and lead.measured.is_clear else "unclear", adjusted)
    if adjusted >= alpha:
        return Verdict("multiplicity", adjusted, tests=tests)
    row = evidence.views.decisive_row(test.values, test.t, evidence.level)
    if row is None and not (lead and lead.holds) and not evidence.estimates.choice.small_sample:
        row = evidence.pinned_row(test.t) if lead else None
    return Verdict("found", adjusted) if row is None else Verdict("row", adjusted, row + 1)


def _stating(whole: Finding, comparison: Comparison, status: str) -> Finding:
    found, kind = comparison.measured, "interaction" if comparison.across else "difference"
    moves = []
    if whole.kind == "entangled":
        kind, moves = whole.kind, [n for n in whole.variables if n != comparison.change.variable]
    low, high = found.interval()
    is_corrected = status == "multiplicity" and found.is_clear
    corrected = found.interval(whole.tests) if is_corrected else (np.nan, np.nan)
    return replace(
        whole,
        kind=kind,
        moves=moves,
        status=status,
        change=comparison.change,
        across=comparison.across,
        given=comparison.given,
        held=comparison.held,
        estimate=found.estimate,
        std_error=found.std_error,
        low=low,
        high=high,
        p_comparison=found.p_value,
        corrected_low=corrected[0],
        corrected_high=corrected[1],
        row=found.row + 1 if status == "row" and found.row is not None else whole.row,
        adjustment=found.allowance.name,
        turn=comparison.turn,
        pairs=comparison.pairs,
        clear_pairs=comparison.clear_pairs,
    )


def _detail_status(status: str, comparison: Comparison) -> str:
    found = comparison.measured
    if status == "control":
        return status
    if not comparison.is_sound or np.isnan(found.p_value):
        return "untestable"
    if not found.is_clear:
        return "unclear"
    if found.row is not None:
        return "row"
    return "part" if status == "unclear" else status


def _statements(evidence: Evidence, item: TestedSubject, verdict: Verdict, focus: bool) -> Point:
    """Where no single comparison shows why a term is clear, the first statement has no figure."""
    whole = Finding(
        item.kind,
        item.names,
        item.names,
        verdict.status,
        df=item.test.df,
        p_value=_p_value(item),
        p_adjusted=verdict.p_adjusted,
        strength=evidence.explained(item.test),
        focus=focus,
        row=verdict.row,
        tests=verdict.tests,
        by_comparison=_rests_on_lead(item),
    )
    lead, status = _lead(item), verdict.status
    details = [_stating(whole, c, _detail_status(status, c)) for c in item.comparisons]
    if lead is None or (status == "found" and not lead.holds):
        return [whole, *details]
    return [_stating(whole, lead, status), *details[1:]]


def _conditionals(margins: MarginalMeans, lead: Finding, name: str) -> list[Finding]:
    """One predictor's effects, at the values of its partners in an interaction."""
    partners = [other for other in lead.variables if other != name]
    whole = replace(lead, variables=[name, *partners], columns=[name, *partners])
    effects = conditional_effects(margins, margins.axis(name), list(map(margins.axis, partners)))
    return [_stating(whole, effect, _detail_status(lead.status, effect)) for effect in effects]


def _with_interactions(margins: MarginalMeans, points: list[Point]) -> Iterator[Point]:
    """A clear interaction speaks for its predictors, in place of their averages."""
    is_clear = [lead.kind == "interaction" and lead.status == "found" for lead, *_ in points]
    clear = [set(point[0].variables) for point in compress(points, is_clear)]
    widest = [names for names in clear if not any(names < other for other in clear)]
    speaks = [ok and set(p[0].variables) in widest for p, ok in zip(points, is_clear, strict=True)]
    strengths = {frozenset(p[0].variables): p[0].strength for p in points}
    partners: dict[Names, set[str]] = {}  # of the subjects within a clear interaction
    replaced: set[Names] = set()  # those whose averages are not worth a claim
    for point in compress(points, speaks):
        lead, names = point[0], frozenset(point[0].variables)
        strongest = max(strengths[part] for part in strengths if part <= names)
        for part in (part for part in strengths if part < names):
            partners.setdefault(part, set()).update(names - part)
            replaced |= {part} if len(part) > 1 else set()
        for name in lead.variables:
            effects = _conditionals(margins, lead, name)
            # Where there are none, the levels share no rows that are alike in the partner.
            if not effects or any(effect.status == "found" for effect in effects):
                replaced.add(frozenset([name]))
            if name == lead.variables[0]:
                yield [replace(f, strength=strongest) for f in (*point, *effects)]
            elif effects and not lead.focus:
                strength = 0.999 * strengths.get(frozenset([name]), lead.strength)
                effects.sort(key=lambda effect: effect.status != "found")
                yield [replace(f, strength=strength) for f in effects]
    for point in (p for p, has_spoken in zip(points, speaks, strict=True) if not has_spoken):
        names = frozenset(point[0].variables)
        over = sorted(partners.get(names, ()))
        point = [f if f.given else replace(f, averaged_over=over) for f in point]
        if names in replaced and not point[0].focus:
            point = [replace(f, status="averaged") if f.status == "found" else f for f in point]
        yield point


def _explaining(
    margins: MarginalMeans, subjects: Subjects, item: TestedSubject, lead: Finding
) -> list[Finding]:
    """Effects within levels: of a nested factor, or where an empty cell leaves no average."""
    name = item.names[0]
    if item.kind == "difference" and item.test.df and not item.comparisons:
        pairs = [names for names in subjects.interactions if len(names) == 2 and name in names]
        if len(pairs) == 1:
            return _conditionals(margins, replace(lead, variables=list(pairs[0])), name)
    return _conditionals(margins, lead, name) if item.kind == "nested" else []


@dataclass(frozen=True)
class Tests:
    """Each subject with its test and comparisons, before any is claimed."""

    margins: MarginalMeans
    behind: dict[str, list[str]]
    focus: list[Names]  # the subjects of interest
    subjects: list[TestedSubject]
    parts: list[TestedSubject]  # of other subjects, and also of interest

    def divided(self, folded: Collection[str]) -> tuple[list[TestedSubject], list[TestedSubject]]:
        """Those that are weighed, and the controls: without a focus, the `folded` predictors."""

        cuts = [{*s.names, *s.held.values} for s in self.subjects if s.held.why == "cut"]

        def is_weighed(item: TestedSubject) -> bool:
            if not (self.focus or self.parts):
                return not set(item.names) <= set(folded)
            if any(names <= set(item.names) for names in cuts):  # it is only a change of slope
                return False
            if item.kind == "entangled":
                return any(frozenset([name]) in self.focus for name in item.names)
            return frozenset(item.names) in self.focus

        controls = list(filterfalse(is_weighed, self.subjects))
        return [*self.parts, *filter(is_weighed, self.subjects)], controls


def linear_points(tested: Tests, codes: Collection[str], folded: Collection[str]) -> list[Point]:
    """`codes` have no slope worth claiming."""
    margins, has_focus = tested.margins, bool(tested.focus or tested.parts)
    evidence, subjects = margins.evidence, Subjects.of(margins.inputs.encoding)
    family, controls = tested.divided(folded)
    if not (has_focus or controls) and sum(item.test.df > 0 for item in family) > 1:
        overall = evidence.test(evidence.overall)
        family.append(TestedSubject("together", list(margins.inputs.factors), overall))
    adjusted = holm(np.array([_p_value(item) for item in family]))
    left = int(np.sum(adjusted >= 1 - evidence.level))
    verdicts = [_verdict(evidence, item, p, left) for item, p in zip(family, adjusted, strict=True)]
    verdicts += [Verdict("control") for _ in controls]
    points = []
    for item, verdict in zip([*family, *controls], verdicts, strict=True):
        is_focus = has_focus and verdict.status != "control"
        is_coded = item.kind in ("difference", "interaction") and set(item.names) & set(codes)
        if is_coded and verdict.status == "found":
            verdict = replace(verdict, status="codes")
        if item.is_described:
            points.append(point := _statements(evidence, item, verdict, is_focus))
            if is_focus or verdict.status == "found":
                point += _explaining(margins, subjects, item, point[0])
    clear = (lead for lead, *_ in points if lead.status == "found")
    claimed = {n for f in clear if f.kind not in ("together", "entangled") for n in f.variables}
    parts = [point for point in points if point[0].kind != "together"]
    if any(lead.status in ("found", "codes") for lead, *_ in parts):
        points = parts  # the joint test then adds nothing
    points = [p for p in points if p[0].kind != "entangled" or claimed.isdisjoint(p[0].variables)]
    return list(_with_interactions(margins, points))


def _change_in(averages: Averages, names: Names, j: int, by_unit: bool) -> tuple[Change, float]:
    """A change in one predictor that moves column j of the design alone, and by how much."""
    inputs = averages.inputs
    if len(names) == 1 and len((axis := axis_of(inputs, *names)).values) > 1:
        if axis.form == "linear" and by_unit:
            axis = with_step(inputs, axis, round_step(inputs, axis.name))
        low, high = axis.middle
        axis = axis.only([low, high]) if axis.form == "curve" else axis
        rows = averages.rows({axis.name: axis.values})[:, :-1]
        for end, gap in enumerate(rows - rows[0]):
            if np.flatnonzero(gap).tolist() == [j]:
                return axis.change(0, end), float(gap[j])
    term = inputs.encoding.names[j]
    return Change(term, "coefficient", "", ""), 1.0


def debiased_points(
    averages: Averages, terms: Mapping[int, Debiased], focus: Collection[Names], level: float
) -> Iterator[Point]:
    """Without least squares. Debiased estimates have no covariance, so each is its own subject."""
    inputs = averages.inputs
    columns = Subjects.of(inputs.encoding).columns
    owner = {j: names for names, held in columns.items() for j in held if j in terms}
    family = [j for j in owner if owner[j] in focus or not focus]
    adjusted = dict(zip(family, holm(np.array([terms[j].p_value for j in family])), strict=True))
    left = sum(p >= 1 - level for p in adjusted.values())
    # The estimate over its interval's half-width, since terms differ in degrees of freedom.
    ratios = {j: ratio(2 * t.estimate, t.conf_high - t.conf_low) for j, t in terms.items()}
    clarity = {j: float(np.nan_to_num(abs(ratios[j]))) for j in sorted(owner)}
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
        names, is_focus = sorted(owner[j]), owner[j] in focus
        finding = Finding("difference", names, names, status, change=change, focus=is_focus)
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
