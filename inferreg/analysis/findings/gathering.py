"""From the fits to a report's findings, in the order in which they are to be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from inferreg.analysis.findings import displays
from inferreg.analysis.findings.axes import rewritten, with_counts
from inferreg.analysis.findings.claims import Point, Tests, debiased_points, linear_points
from inferreg.analysis.findings.codes import Code, code_notes, number_codes
from inferreg.analysis.findings.evidence import Evidence, MarginalMeans
from inferreg.analysis.findings.subjects import Names, Subjects, one_term, tested_subjects
from inferreg.arrays import Array
from inferreg.data.design.focus import Focus
from inferreg.formatting import quoted, row_list
from inferreg.inference.effects.averaging import Averages
from inferreg.inference.effects.grids import Inputs
from inferreg.inference.effects.stored import stored_term_note
from inferreg.models.wald import WaldFit
from inferreg.notes import Note, remark
from inferreg.results.statements import Answer, EffectCurve, Finding
from inferreg.results.studies import AfterSelection

_MOST_LEVELS = 40
_STATUSES = (
    "found", "codes", "row", "untestable", "averaged", "multiplicity", "part", "unclear",
    "control", "redundant",
)  # fmt: skip
_known: WeakKeyDictionary[WaldFit, dict[tuple[Focus, float], Tests]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Found:
    points: list[Point] = field(default_factory=list)
    curves: list[EffectCurve] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    codes: list[Code] = field(default_factory=list)
    controls: list[str] = field(default_factory=list)  # the predictors that are not of interest

    @property
    def findings(self) -> list[Finding]:
        return in_order(self.points)


def in_order(points: Iterable[Point]) -> list[Finding]:
    """The focus first; then by verdict, and by how much of the response each explains."""

    def rank(point: Point) -> tuple[bool, int, int, float, float]:
        lead = point[0]
        # Of a predictor of interest, its own effect comes before its interactions.
        size = len(lead.variables) if lead.focus else 0
        clarity = np.nan_to_num(lead.p_value, nan=1)
        return not lead.focus, size, _STATUSES.index(lead.status), -lead.strength, clarity

    ranked = enumerate(sorted(points, key=rank))
    return [replace(finding, point=i) for i, point in ranked for finding in point]


def _parts(focus: Focus, inputs: Inputs) -> list[int]:
    """The terms of interest, like I(x^2), whose predictor has other terms that are not."""
    encoding, wanted = inputs.encoding, set(focus.design_columns(inputs.encoding))
    subjects, parts = Subjects.of(encoding), []
    for at in focus.terms:
        names = encoding.columns_of(encoding.terms[at])
        is_whole = wanted >= set(subjects.columns.get(names, ()))
        if len(names) == len(encoding.spans[at]) == 1 and not is_whole:
            parts.append(at)
    return parts


def _of_interest(focus: Focus, inputs: Inputs) -> list[Names]:
    """The subjects that hold a term of interest, and each predictor that was named."""
    subjects, columns = Subjects.of(inputs.encoding), set(focus.design_columns(inputs.encoding))
    named = [frozenset([name]) for name in focus.columns if name in inputs.factors]
    held = (names for names, own in subjects.columns.items() if not columns.isdisjoint(own))
    return list(dict.fromkeys([*named, *held]))


def _controls(focus: Focus, inputs: Inputs) -> list[str]:
    named = {name for names in _of_interest(focus, inputs) for name in names}
    return [name for name in inputs.factors if named and name not in named]


def _tested(fit: WaldFit, focus: Focus, level: float) -> Tests:
    """They are kept, since the choice of errors asks for them, and then the findings do."""
    known = _known.setdefault(fit, {})
    if (focus, level) not in known:
        inputs, behind = rewritten(fit.dataset.inputs, fit.stored_terms)
        evidence = Evidence(fit.estimates, fit.views, level, fit.residual_tests.pinned)
        parts = _parts(focus, inputs)
        whole = replace(focus, terms=tuple(at for at in focus.terms if at not in parts))
        of_interest = _of_interest(whole, inputs)
        sample = fit.design.working_sample(fit.dataset.seed)[0]
        by_unit = {name for names in of_interest for name in names}
        margins = MarginalMeans(Averages(inputs), evidence, sample, by_unit)
        subjects = tested_subjects(margins, of_interest)
        terms = [one_term(margins, at) for at in parts]
        known[focus, level] = Tests(margins, behind, of_interest, subjects, terms)
    return known[focus, level]


def stated_contrasts(fit: WaldFit, focus: Focus, folded: Focus, level: float) -> tuple[Array, int]:
    """Those that the findings would weigh, whatever the coding; and the most df of any subject."""
    found = _tested(fit, focus, level)
    margins, judged = found.margins, found.divided(folded.columns)[0]
    contrasts = [c.contrast.t for item in judged for c in item.comparisons if c.is_sound]
    for item in (item for item in judged if item.comparisons and len(item.names) == 1):
        if (axis := margins.commonest(margins.axis(item.names[0]), _MOST_LEVELS)).has_levels:
            means = margins.changes({axis.name: axis.values})
            apart = means.combined(np.eye(len(means)) - 1 / len(means))
            contrasts.append(apart.t[apart.estimable])
    t = np.vstack([np.zeros((0, fit.estimates.fit.rank)), *contrasts])
    return t[np.isfinite(t).all(axis=1)], max((item.test.df for item in judged), default=0)


def from_least_squares(
    fit: WaldFit, focus: Focus, folded: Focus, level: float
) -> tuple[Found, list[Note]]:
    """`fit` has some residual. The `folded` predictors are controls, though there is no focus."""
    found, inputs = _tested(fit, focus, level), fit.dataset.inputs
    codes = list(number_codes(margins := found.margins))
    false_slopes = [code.name for code in codes if not code.is_steady]
    points = with_counts(margins.inputs, linear_points(found, false_slopes, folded.columns))

    def behind(finding: Finding) -> list[str]:
        return [column for name in finding.variables for column in found.behind.get(name, [name])]

    points = [[replace(finding, columns=behind(finding)) for finding in point] for point in points]
    findings = in_order(points)
    notes = [*code_notes(inputs, codes), *_doubts(point[0] for point in points)]
    unsaid = [f.variables for f, *_ in points if f.held and not (f.focus or f.status == "found")]
    judged = (item for item in found.divided(folded.columns)[0] if item.names not in unsaid)
    notes += [note for item in judged for note in item.held.notes]
    if fit.stored_terms:
        consequence = "The findings move such columns together; their coefficients do not."
        notes.append(stored_term_note(inputs, fit.stored_terms, consequence))
    curves, answers = displays.effect_curves(margins, findings), displays.answers(margins, findings)
    for item in (item for item in found.subjects if item.held.why == "cut"):
        curves = [*displays.either_side(margins, item.names[0], item.held.values), *curves]
    controls = _controls(focus, margins.inputs) or list(folded.columns)
    return Found(points, curves, list(answers), codes, controls), notes


def smooth_curves(fit: WaldFit, level: float) -> list[EffectCurve]:
    evidence = Evidence(fit.estimates, fit.views, level, fit.residual_tests.pinned)
    sample = fit.design.working_sample(fit.dataset.seed)[0]
    return displays.effect_curves(MarginalMeans(Averages(fit.dataset.inputs), evidence, sample), [])


def from_selection(
    inputs: Inputs, tables: Iterable[AfterSelection], focus: Focus, level: float
) -> Found:
    """A term takes its figures from the last of the tables that has it."""
    by_name = {term.term: term for table in tables for term in table.terms}
    terms = {j: by_name[name] for j, name in enumerate(inputs.encoding.names) if name in by_name}
    points = list(debiased_points(Averages(inputs), terms, _of_interest(focus, inputs), level))
    return Found(with_counts(inputs, points), controls=_controls(focus, inputs))


def columns_of_interest(focus: Focus, inputs: Inputs) -> list[int]:
    """Those of the design that get a finding as part of the focus."""
    columns = Subjects.of(inputs.encoding).columns
    return sorted({j for names in _of_interest(focus, inputs) for j in columns.get(names, ())})


def _doubts(leads: Iterable[Finding]) -> list[Note]:
    if not (resting := [f for f in leads if f.kind != "together" and f.status == "row"]):
        return []
    names = [":".join(lead.variables) for lead in resting]
    rows = list(dict.fromkeys(lead.row or 0 for lead in resting))
    message = (
        f"The association with {quoted(names, 4)} rests on a single row (data "
        f"{row_list(row - 1 for row in rows)}): without it, the association is no longer "
        "statistically significant. Check the values there."
    )
    return [remark("rests_on_one_row", message, names, rows)]
