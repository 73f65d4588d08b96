"""Which statements are claimed. One correction covers every subject."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from inferreg.analysis.findings.comparing import Comparison, conditional_effects
from inferreg.analysis.findings.evidence import Evidence, MarginalMeans
from inferreg.analysis.findings.subjects import Names, Subjects, TestedSubject, all_together
from inferreg.inference.tables import holm
from inferreg.results.statements import Finding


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
    return bool(is_lacking and item.test.df > 1 and (lead := _lead(item)) and lead.is_sound)


def _p_value(item: TestedSubject) -> float:
    if _rests_on_lead(item):
        return item.comparisons[0].measured.p_value
    lead = _lead(item)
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


def _verdicts(evidence: Evidence, family: Sequence[TestedSubject]) -> list[Verdict]:
    adjusted = holm(np.array([_p_value(item) for item in family]))
    left = int(np.sum(adjusted >= 1 - evidence.level))
    return [_verdict(evidence, item, p, left) for item, p in zip(family, adjusted, strict=True)]


def _stating(whole: Finding, comparison: Comparison, status: str) -> Finding:
    found, kind, moves = comparison.measured, "interaction" if whole.across else "difference", []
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


def _statements(
    evidence: Evidence, item: TestedSubject, verdict: Verdict, focus: bool
) -> list[Finding]:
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
    details = [
        _stating(replace(whole, across=item.across), c, _detail_status(status, c))
        for c in item.comparisons
    ]
    if lead is None or (status == "found" and not lead.holds):
        return [whole, *details]
    return [_stating(replace(whole, across=item.across), lead, status), *details[1:]]


def _conditionals(margins: MarginalMeans, lead: Finding, name: str) -> list[Finding]:
    """One predictor's effects, at the values of its partners in an interaction."""
    partners = [other for other in lead.variables if other != name]
    whole = replace(lead, variables=[name, *partners], columns=[name, *partners], across=None)
    return [
        _stating(
            replace(whole, given=c.given), c.comparison, _detail_status(lead.status, c.comparison)
        )
        for c in conditional_effects(margins, margins.axis(name), list(map(margins.axis, partners)))
    ]


def _is_clear_interaction(lead: Finding) -> bool:
    return lead.kind == "interaction" and lead.status == "found"


def _with_interactions(
    margins: MarginalMeans, points: list[list[Finding]]
) -> Iterator[list[Finding]]:
    """A clear interaction speaks for its predictors, in place of their averages."""
    clear = [set(p[0].variables) for p in points if _is_clear_interaction(p[0])]
    widest = [names for names in clear if not any(names < other for other in clear)]
    speaks = [_is_clear_interaction(p[0]) and set(p[0].variables) in widest for p in points]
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


def is_of_interest(item: TestedSubject, focus: Collection[Names]) -> bool:
    if item.kind == "entangled":
        return any(frozenset([name]) in focus for name in item.names)
    return frozenset(item.names) in focus


def linear_points(
    margins: MarginalMeans,
    tested: list[TestedSubject],
    focus: Collection[Names],
    parts: Sequence[TestedSubject],
    codes: Collection[str],
    folded: Collection[str],
) -> list[list[Finding]]:
    """Each point is a statement and those that explain it.

    The subjects in `focus` are of interest, and so are these `parts` of other subjects. `codes`
    have no slope worth claiming. Without a focus, the `folded` predictors are the only controls.
    """
    evidence, subjects = margins.evidence, Subjects.of(margins.inputs.encoding)
    has_focus = bool(focus or parts)
    family = [*parts, *(item for item in tested if is_of_interest(item, focus))]
    controls = [item for item in tested if has_focus and not is_of_interest(item, focus)]
    if not has_focus:
        controls = [item for item in tested if set(item.names) <= set(folded)]
        family = [item for item in tested if not set(item.names) <= set(folded)]
        if not controls and sum(item.test.df > 0 for item in tested) > 1:
            family.append(all_together(margins))
    verdicts = [*_verdicts(evidence, family), *(Verdict("control") for _ in controls)]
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
    claimed = {
        name
        for lead, *_ in points
        if lead.status == "found" and lead.kind not in ("together", "entangled")
        for name in lead.variables
    }
    tied = any(lead.kind == "entangled" and lead.status == "found" for lead, *_ in points)
    coded = any(lead.status == "codes" for lead, *_ in points)
    if claimed or tied or coded:  # the joint test then adds nothing
        points = [point for point in points if point[0].kind != "together"]
    points = [p for p in points if p[0].kind != "entangled" or claimed.isdisjoint(p[0].variables)]
    return list(_with_interactions(margins, points))
