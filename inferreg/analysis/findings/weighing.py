"""Each subject's test, and the statements that describe it, before any verdict."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from inferreg.analysis.findings.axes import Axis, axis_of, jumps_of
from inferreg.analysis.findings.comparing import (
    Allowance,
    Comparison,
    best_first,
    compared,
    comparisons,
    jump,
)
from inferreg.analysis.findings.evidence import Test
from inferreg.analysis.findings.interactions import difference_in_differences
from inferreg.analysis.findings.probing import Probe, length
from inferreg.analysis.findings.subjects import Names, Subjects
from inferreg.data.formula.derivatives import has_slope
from inferreg.inference.effects.functions import Functions
from inferreg.inference.hypotheses import type_two_contrasts
from inferreg.results.statements import Change

_MOST_DESCRIBED = 200
_MOST_COMPARED = 40  # levels of one factor
_MOST_CELLS = 1_500


@dataclass(frozen=True)
class Weighed:
    kind: str  # difference, interaction, nested, combination, entangled or together
    names: list[str]  # for an interaction, the one whose effect is stated comes first
    test: Test
    comparisons: list[Comparison] = field(default_factory=list)  # the first leads
    across: Change | None = None  # an interaction's change in the partner
    has_thin_level: bool = False
    is_described: bool = True


def _type_two(probe: Probe, subjects: Subjects, tested: Collection[Names]) -> Test:
    own = [j for names in tested for j in subjects.columns[names]]
    t = type_two_contrasts(probe.evidence.regression, own, subjects.above(tested))
    return probe.evidence.test(probe.evidence.beyond_constant(t))


def _one_predictor(probe: Probe, name: str, whole: Test) -> Weighed:
    """A single contrast is its own test, so that its verdict and its interval agree."""
    evidence, full = probe.evidence, probe.axis(name)
    if len(full.values) < 2:
        return Weighed("difference", [name], whole)
    axis = probe.commonest(full, _MOST_COMPARED)
    means = probe.changes({name: axis.values})
    test = whole
    if not whole.df or len(full.values) == 2:
        own = evidence.test_of(means[1:], length(means))
        test = own if own.df else whole
    listed = comparisons(evidence, axis, means, test.df) if test.df else []
    for at, sides in axis.jumps.items() if listed else ():
        steps = jump(evidence, axis, at, probe.changes({name: sides}), length(means))
        # A step was written to be measured, so it leads unless only the rest is clear.
        leads = any(step.holds for step in steps) or not listed[0].holds
        listed = [*steps, *listed] if leads else [*listed, *steps]
    return Weighed("difference", [name], test, listed, has_thin_level=full.has_thin_level)


def _several(probe: Probe, axes: list[Axis], whole: Test) -> Weighed:
    """Tested by its contrasts, since `x:g` without `x` also holds their common slope."""
    names = [axis.name for axis in axes]
    thin = any(axis.has_thin_level for axis in axes)
    coarse = [
        a.only(list(range(0, len(a.values), 1 + len(a.values) // 16))) if a.form == "curve" else a
        for a in axes
    ]
    if not all(len(axis.values) > 1 for axis in axes):
        return Weighed("combination", names, whole, has_thin_level=thin)
    if math.prod(len(axis.values) for axis in coarse) > _MOST_CELLS:
        return Weighed("combination", names, whole, has_thin_level=thin)
    test = probe.test_across(coarse)
    if not test.df:
        return Weighed("combination", names, whole, has_thin_level=thin)
    weighed = Weighed("interaction", names, test, has_thin_level=thin)
    if len(axes) == 2 and (found := difference_in_differences(probe, axes[0], axes[1], test.df)):
        return replace(weighed, comparisons=[found[0]], across=found[1])
    return weighed


def _nesting(probe: Probe, subjects: Subjects, names: Names) -> list[str]:
    """The inner and the outer of `outer/inner`, whose inner labels need not mean the same twice."""
    inner = [name for name in names if not subjects.columns[frozenset([name])]]
    if len(names) == 2 and len(inner) == 1 and all(map(probe.inputs.labelled, names)):
        return [*inner, *(names - set(inner))]
    return []


def _entangled(probe: Probe, subjects: Subjects, tied: list[Names]) -> Weighed:
    """Tied numbers are moved along with one of them, as they move in the data."""
    evidence, test = probe.evidence, _type_two(probe, subjects, tied)
    names = sorted({name for subject in tied for name in subject})
    columns = [j for subject in tied for j in subjects.columns[subject]]
    axes = [axis_of(probe.inputs, name) for name in names]
    lines = [axis for axis in axes if axis.form == "linear"]
    lines = [axis for axis in lines if axis.name in probe.by_unit] or lines
    if not (test.df and lines and len(columns) == len(names) == len(tied)):
        return Weighed("entangled", names, test)
    rows = np.zeros((len(lines), probe.inputs.encoding.width))
    for row, axis in zip(rows, lines, strict=True):
        x = probe.inputs.sample.numbers(axis.name)
        x, others = x - x.mean(), probe.sample.x[:, columns]
        row[columns] = np.ptp(axis.values) * x @ (others - others.mean(axis=0)) / (x @ x)
    moved = Functions.of(evidence.regression.fit, rows, is_mean=False)
    allowance = Allowance.for_any(evidence.level, test.df)
    for i in best_first(evidence, moved, allowance)[:1]:
        comparison = compared(evidence, lines[i].change(0, 1), moved[[i]], allowance)
        return Weighed("entangled", names, test, [comparison])
    return Weighed("entangled", names, test)


def _stated_first(
    probe: Probe, names: Names, alone: Mapping[str, Weighed], focus: Collection[str]
) -> list[Axis]:
    """The focus; a number before labels; fewer levels; and last, the one that explains less.

    Before all that: one that absorbed effects give has no effect of its own to state.
    """

    def rank(axis: Axis) -> tuple[bool, bool, int, float]:
        values = alone[axis.name].test.values if axis.name in alone else np.zeros(0)
        levels = len(axis.values) if axis.has_levels else 0
        is_absorbed = bool(probe.inputs.design.absorbed) and not len(values)
        return is_absorbed, axis.name not in focus, levels, float(values @ values)

    return sorted(map(probe.axis, sorted(names)), key=rank)


def weigh(probe: Probe, subjects: Subjects, focus: Collection[Names]) -> list[Weighed]:
    """Every subject, and then any that can only be tested together."""
    tests = {names: _type_two(probe, subjects, [names]) for names in subjects.columns}
    clearest = sorted(tests, key=lambda n: tests[n].p_value if tests[n].p_value >= 0 else -1)
    described = {*clearest[:_MOST_DESCRIBED], *focus}
    leading = [name for names in focus if len(names) == 1 for name in names]
    alone: dict[str, Weighed] = {}
    found: dict[Names, Weighed] = {}
    for names in sorted(tests, key=len):
        if names not in described:
            found[names] = Weighed("combination", sorted(names), tests[names], is_described=False)
        elif len(names) == 1:
            (name,) = names
            found[names] = alone[name] = _one_predictor(probe, name, tests[names])
        elif nesting := _nesting(probe, subjects, names):
            thin = any(probe.axis(name).has_thin_level for name in names)
            found[names] = Weighed("nested", nesting, tests[names], has_thin_level=thin)
            if (inner := frozenset(nesting[:1])) not in focus:
                found.pop(inner, None)
        else:
            axes = _stated_first(probe, names, alone, leading)
            found[names] = _several(probe, axes, tests[names])
    for name in alone:  # a constant, such as a column of ones
        if len(probe.axis(name).values) < 2 and (names := frozenset([name])) not in focus:
            found.pop(names, None)
    lost = [n for n, w in found.items() if len(n) == 1 and subjects.columns[n] and not w.test.df]
    listed = [item for names, item in found.items() if item.test.df or subjects.columns[names]]
    if probe.inputs.design.absorbed:  # a part of an interaction that they give is no news
        crossed = {
            name for item in listed if item.names[1:] and item.test.df for name in item.names
        }
        listed = [item for item in listed if item.test.df or not set(item.names) <= crossed]
    for tied in subjects.entangled(probe.evidence.regression, lost) if lost else ():
        listed.append(_entangled(probe, subjects, tied))
    return listed


def one_term(probe: Probe, at: int) -> Weighed:
    """A term of one column, apart from its predictor's others: a step, or else a coefficient."""
    evidence, inputs, encoding = probe.evidence, probe.inputs, probe.inputs.encoding
    term, (column,) = encoding.terms[at], encoding.spans[at]
    (name,), factors = encoding.columns_of(term), [encoding.factors[i] for i in term.factors]
    row = np.eye(1, encoding.width, column)
    contrast = Functions.of(evidence.regression.fit, row, is_mean=False)
    change = Change(term.label, "coefficient", "", "")
    is_step = not any(has_slope(factor.node, name) for factor in factors)
    if is_step and len(jumps := jumps_of(inputs, name, factors)) == 1:
        ((label, sides),) = jumps.items()
        contrast, change = probe.changes({name: sides})[[1]], Change(name, "jump", label, label)
    test = evidence.test_of(contrast, length(contrast))
    allowance = Allowance.for_any(evidence.level, 1)
    stated = [compared(evidence, change, contrast, allowance)] if test.df else []
    return Weighed("difference", [name], test, stated)


def all_together(probe: Probe) -> Weighed:
    t = probe.evidence.overall
    return Weighed("together", list(probe.inputs.factors), probe.evidence.test(t))
