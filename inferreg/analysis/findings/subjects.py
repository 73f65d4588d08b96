"""What is tested as a whole: all the terms of one predictor, or of one set, and their contrasts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from inferreg.analysis.findings import comparing
from inferreg.analysis.findings.axes import Axis, axis_of, jumps_of, level_of_rows
from inferreg.analysis.findings.comparing import Comparison, best_first, compared, comparisons
from inferreg.analysis.findings.evidence import MarginalMeans, Test, length
from inferreg.data.formula.encoding import Encoding
from inferreg.data.formula.expression import has_slope
from inferreg.inference.effects.grids import label_at
from inferreg.inference.effects.multiplicity import Allowance
from inferreg.inference.effects.overlap import Held, held_for
from inferreg.inference.effects.questions import Functions
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import type_two_contrasts
from inferreg.results.statements import Change

Names = frozenset[str]
_MOST_DESCRIBED = 200
_MOST_COMPARED = 40  # levels of one factor
_MOST_CELLS = 1_500


@dataclass(frozen=True)
class Subjects:
    """`x + I(x^2)` is one subject. `x:g` is three, even if the formula lacks x and g alone."""

    columns: dict[Names, list[int]]  # those of the design that are the subject's own

    @classmethod
    def of(cls, encoding: Encoding) -> "Subjects":
        columns: dict[Names, list[int]] = {}
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            if names := encoding.columns_of(term):
                columns.setdefault(names, []).extend(span)
        for names in [names for names in columns if len(names) > 1]:
            for size in (1, 2) if len(names) <= 4 else (1,):
                for fewer in combinations(sorted(names), size):
                    columns.setdefault(frozenset(fewer), [])
        return cls(columns)

    def above(self, subjects: Collection[Names]) -> list[int]:
        """The columns of the other subjects that contain one of these."""
        wider = (n for n in self.interactions if n not in subjects and any(n > s for s in subjects))
        return [j for names in wider for j in self.columns[names]]

    @cached_property
    def interactions(self) -> list[Names]:
        return [names for names in self.columns if len(names) > 1]

    def entangled(self, estimates: Estimates, lost: Sequence[Names]) -> list[list[Names]]:
        """The sets of subjects that exact relations tie together, where one of them is `lost`."""
        owner = {j + 1: names for names, columns in self.columns.items() for j in columns}
        sets: list[set[Names]] = []
        for aliased, others in estimates.partners().items():
            tied = {owner[j] for j in np.r_[aliased, others].tolist() if j in owner}
            sets = [s for s in sets if not s & tied] + [tied.union(*(s for s in sets if s & tied))]
        return [sorted(s, key=sorted) for s in sets if len(s) > 1 and not s.isdisjoint(lost)]


@dataclass(frozen=True)
class TestedSubject:
    kind: str  # difference, interaction, nested, combination, entangled or together
    names: list[str]  # for an interaction, the one whose effect is stated comes first
    test: Test
    comparisons: list[Comparison] = field(default_factory=list)  # the first leads
    has_thin_level: bool = False
    is_described: bool = True
    held: Held = field(default_factory=Held)


def _type_two(margins: MarginalMeans, subjects: Subjects, tested: Collection[Names]) -> Test:
    columns = [j for names in tested for j in subjects.columns[names]]
    t = type_two_contrasts(margins.evidence.estimates, columns, subjects.above(tested))
    return margins.evidence.test(margins.evidence.beyond_constant(t))


def _single(margins: MarginalMeans, name: str, whole: Test, partners: list[str]) -> TestedSubject:
    """The verdict must agree with the intervals, so it tests their contrasts where those differ."""
    evidence, full = margins.evidence, margins.axis(name)
    if len(full.values) < 2:
        return TestedSubject("difference", [name], whole)
    axis, inputs, held = margins.commonest(full, _MOST_COMPARED), margins.inputs, Held()
    if axis.has_levels and (partners or name in margins.by_unit):
        level = level_of_rows(inputs, axis)
        held = held_for(inputs, name, level, partners, name in margins.by_unit)
    if held.why == "apart":
        test = whole if len(full.values) > 2 else replace(whole, p_value=math.nan)
        return TestedSubject("difference", [name], test, held=held)
    means = margins.changes(held.values | {name: axis.values})
    test = whole
    # Within an interaction they are averages over the rows, which a type II test weighs otherwise.
    is_averaged = partners and full.has_levels and len(axis.values) == len(full.values)
    if not whole.df or len(full.values) == 2 or is_averaged or held.values:
        by_values = evidence.test_of(means[1:], length(means))
        test = by_values if by_values.df else whole
    listed = comparisons(evidence, axis, means, test.df) if test.df else []
    for at, sides in axis.jumps.items() if listed else ():
        steps = comparing.jump(evidence, axis, at, margins.changes({name: sides}), length(means))
        # A step was written to be measured, so it leads unless only the rest is clear.
        leads = any(step.holds for step in steps) or not listed[0].holds
        listed = [*steps, *listed] if leads else [*listed, *steps]
    labels = {other: label_at(inputs, other, value) for other, (value,) in held.values.items()}
    given = [Change(other, "curve", label, label) for other, label in labels.items()]
    listed = [replace(item, given=given, held=held.why) for item in listed]
    return TestedSubject("difference", [name], test, listed, full.is_thin(), held=held)


def _several(margins: MarginalMeans, axes: list[Axis], whole: Test) -> TestedSubject:
    """Tested by its contrasts, since `x:g` without `x` also holds their common slope."""
    names = [axis.name for axis in axes]
    thin = any(axis.is_thin() for axis in axes)
    coarse = [
        a.only(list(range(0, len(a.values), 1 + len(a.values) // 16))) if a.form == "curve" else a
        for a in axes
    ]
    can_cross = all(len(axis.values) > 1 for axis in axes)
    can_cross &= math.prod(len(axis.values) for axis in coarse) <= _MOST_CELLS
    if not (can_cross and (test := margins.test_across(coarse)).df):
        return TestedSubject("combination", names, whole, has_thin_level=thin)
    lead = comparing.diff_in_diff(margins, axes[0], axes[1], test.df) if len(axes) == 2 else None
    return TestedSubject("interaction", names, test, [lead] if lead else [], thin)


def _nesting(margins: MarginalMeans, subjects: Subjects, names: Names) -> list[str]:
    """The inner and the outer of `outer/inner`, whose inner labels need not mean the same twice."""
    inner = [name for name in names if not subjects.columns[frozenset([name])]]
    if len(names) == 2 and len(inner) == 1 and all(map(margins.inputs.labelled, names)):
        return [*inner, *(names - set(inner))]
    return []


def _entangled(margins: MarginalMeans, subjects: Subjects, tied: list[Names]) -> TestedSubject:
    """Tied numbers are moved along with one of them, as they move in the data."""
    evidence, test = margins.evidence, _type_two(margins, subjects, tied)
    names = sorted({name for subject in tied for name in subject})
    columns = [j for subject in tied for j in subjects.columns[subject]]
    axes = [axis_of(margins.inputs, name) for name in names]
    lines = [axis for axis in axes if axis.form == "linear"]
    lines = [axis for axis in lines if axis.name in margins.by_unit] or lines
    if not (test.df and lines and len(columns) == len(names) == len(tied)):
        return TestedSubject("entangled", names, test)
    rows = np.zeros((len(lines), margins.inputs.encoding.width))
    for row, axis in zip(rows, lines, strict=True):
        x = margins.inputs.sample.numbers(axis.name)
        x, others = x - x.mean(), margins.sample.x[:, columns]
        row[columns] = np.ptp(axis.values) * x @ (others - others.mean(axis=0)) / (x @ x)
    moved = Functions.of(evidence.estimates.fit, rows, is_mean=False)
    allowance = Allowance.for_any(test.df)
    best = best_first(evidence, moved, allowance)[:1]
    stated = [compared(evidence, lines[i].change(0, 1), moved[[i]], allowance) for i in best]
    return TestedSubject("entangled", names, test, stated)


def _stated_first(
    margins: MarginalMeans, names: Names, alone: Mapping[str, TestedSubject], focus: Collection[str]
) -> list[Axis]:
    """The focus; a number before labels; fewer levels; and last, the one that explains less."""

    def rank(axis: Axis) -> tuple[bool, bool, int, float]:
        values = alone[axis.name].test.values if axis.name in alone else np.zeros(0)
        levels = len(axis.values) if axis.has_levels else 0
        # Before all that: one that absorbed effects give has no effect of its own to state.
        is_lost = margins.inputs.design.is_within_groups and not len(values)
        return is_lost, axis.name not in focus, levels, float(values @ values)

    return sorted(map(margins.axis, sorted(names)), key=rank)


def tested_subjects(margins: MarginalMeans, focus: Collection[Names]) -> list[TestedSubject]:
    """Every subject, and then any that can only be tested together."""
    subjects = Subjects.of(margins.inputs.encoding)
    tests = {names: _type_two(margins, subjects, [names]) for names in subjects.columns}
    clearest = sorted(tests, key=lambda n: tests[n].p_value if tests[n].p_value >= 0 else -1)
    described = {*clearest[:_MOST_DESCRIBED], *focus}
    leading = [name for names in focus if len(names) == 1 for name in names]
    alone: dict[str, TestedSubject] = {}
    found: dict[Names, TestedSubject] = {}
    for names, test in sorted(tests.items(), key=lambda item: len(item[0])):
        if names not in described:
            found[names] = TestedSubject("combination", sorted(names), test, is_described=False)
        elif len(names) == 1:
            (name,) = names
            partners = sorted({n for other in tests if names < other for n in other} - names)
            found[names] = alone[name] = _single(margins, name, test, partners)
        elif nesting := _nesting(margins, subjects, names):
            thin = any(margins.axis(name).is_thin() for name in names)
            found[names] = TestedSubject("nested", nesting, test, has_thin_level=thin)
            if (inner := frozenset(nesting[:1])) not in focus:
                found.pop(inner, None)
        else:
            axes = _stated_first(margins, names, alone, leading)
            found[names] = _several(margins, axes, test)
    for name in alone:  # a constant, such as a column of ones
        if len(margins.axis(name).values) < 2 and (names := frozenset([name])) not in focus:
            found.pop(names, None)
    lost = [n for n, w in found.items() if len(n) == 1 and subjects.columns[n] and not w.test.df]
    listed = [item for names, item in found.items() if item.test.df or subjects.columns[names]]
    if margins.inputs.design.is_within_groups:
        # An interaction's part that the groups give is no news.
        crossed = {n for item in listed if item.names[1:] and item.test.df for n in item.names}
        listed = [item for item in listed if item.test.df or not set(item.names) <= crossed]
    for tied in subjects.entangled(margins.evidence.estimates, lost) if lost else ():
        listed.append(_entangled(margins, subjects, tied))
    return listed


def one_term(margins: MarginalMeans, at: int) -> TestedSubject:
    """A term of one column, apart from its predictor's others: a step, or else a coefficient."""
    evidence, inputs, encoding = margins.evidence, margins.inputs, margins.inputs.encoding
    term, (column,) = encoding.terms[at], encoding.spans[at]
    (name,), factors = encoding.columns_of(term), [encoding.factors[i] for i in term.factors]
    row = np.eye(1, encoding.width, column)
    contrast = Functions.of(evidence.estimates.fit, row, is_mean=False)
    change = Change(term.label, "coefficient", "", "")
    is_step = not any(has_slope(factor.node, name) for factor in factors)
    if is_step and len(jumps := jumps_of(inputs, name, factors)) == 1:
        ((label, sides),) = jumps.items()
        contrast, change = margins.changes({name: sides})[[1]], Change(name, "jump", label, label)
    test = evidence.test_of(contrast, length(contrast))
    stated = [compared(evidence, change, contrast, Allowance.for_any(1))] if test.df else []
    return TestedSubject("difference", [name], test, stated)
