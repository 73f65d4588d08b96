"""What lies behind an interaction: one predictor's effect at each value of its partner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from inferreg.analysis.findings.axes import Axis, as_partner
from inferreg.analysis.findings.comparing import (
    Allowance,
    Comparison,
    best_first,
    between,
    compared,
    comparisons,
    pairs_of,
)
from inferreg.analysis.findings.probing import Probe, length
from inferreg.results.statements import Change

_MOST_LEVELS = 12
_MOST_SETTINGS = 12


@dataclass(frozen=True)
class Conditional:
    given: list[Change]  # each partner's value is the change's `end`
    comparison: Comparison


def _few_points(axis: Axis) -> Axis:
    if axis.form != "curve":
        return axis
    return axis.only(np.unique(np.linspace(0, len(axis.values) - 1, 5).round().astype(int)))


def difference_in_differences(
    probe: Probe, axis: Axis, partner: Axis, q: int
) -> tuple[Comparison, Change] | None:
    """The clearest, and the partner's change. It is positive wherever labels leave a choice."""
    evidence, sizes = probe.evidence, (len(axis.values), len(partner.values))
    axis, partner = (_few_points(probe.commonest(a, _MOST_LEVELS)) for a in (axis, partner))
    if not partner.has_levels and partner.form != "curve":
        partner = as_partner(probe.inputs, partner)
    allowance = Allowance.for_any(evidence.level, q)
    if min(sizes) == 2 and "curve" not in (axis.form, probe.axis(partner.name).form):
        allowance = Allowance.for_pairs(evidence.level, max(sizes))
    cells = probe.changes({partner.name: partner.values, axis.name: axis.values})
    own, theirs = (np.column_stack(pairs_of(a)).tolist() for a in (axis, partner))
    a, b, c, d = np.array([[*one, *other] for one, other in product(own, theirs)]).T
    k = len(axis.values)
    gaps = (cells[d * k + b] - cells[d * k + a]) - (cells[c * k + b] - cells[c * k + a])
    order = best_first(evidence, gaps, allowance, length(cells))
    if "curve" in (axis.form, probe.axis(partner.name).form):  # a slope is the same anywhere
        within = probe.is_within({partner.name: partner.values, axis.name: axis.values})
        corners = within[d * k + b] & within[d * k + a] & within[c * k + b] & within[c * k + a]
        order = order[corners[order]]
    if not len(order):
        return None
    a, b, c, d = (int(at[order[0]]) for at in (a, b, c, d))
    effects = [cells.values[at * k + b] - cells.values[at * k + a] for at in (c, d)]
    if not axis.ordered and max(effects, key=abs) < 0:
        a, b, effects = b, a, [-effect for effect in effects]
    if not partner.ordered and effects[1] < effects[0]:
        c, d = d, c
    gap = (cells[[d * k + b]] - cells[[d * k + a]]) - (cells[[c * k + b]] - cells[[c * k + a]])
    found = compared(evidence, axis.change(a, b), gap, allowance)
    thin = (
        x.thin is not None and x.thin[at].any() for x, at in ((axis, [a, b]), (partner, [c, d]))
    )
    return replace(found, is_sound=not any(thin)), partner.change(c, d)


def _is_seen(probe: Probe, axis: Axis, change: Change, partner: Axis, at: int) -> bool:
    """Whether the data has such rows. A slope is the same anywhere, so it needs no check."""
    ends = [axis.labels.index(label) for label in (change.start, change.end)]
    if axis.has_levels and not partner.has_levels:
        return probe.overlap(axis, ends, partner.name, partner.values[[at]])
    if axis.form == "curve" and partner.has_levels:
        return probe.overlap(partner, [at], axis.name, axis.values[ends])
    return True


def _within(probe: Probe, axis: Axis, partner: Axis, at: int) -> Axis:
    """A curve's axis, cut to the values that go with one value of its partner."""
    if axis.form != "curve":
        return axis
    if partner.has_levels:
        inside = [probe.overlap(partner, [at], axis.name, value) for value in axis.values[:, None]]
    else:
        inside = list(probe.is_within({partner.name: partner.values[[at]], axis.name: axis.values}))
    seen = np.flatnonzero(inside)
    if len(seen) < 2:
        return axis
    return replace(axis.only(seen), middle=(len(seen) // 4, len(seen) - 1 - len(seen) // 4))


def conditional_effects(probe: Probe, axis: Axis, partners: Sequence[Axis]) -> list[Conditional]:
    """The leading comparison at each setting of the partners, the largest first."""
    found = list(_at_each(probe, probe.commonest(axis, 40), partners))
    if found and len(axis.values) == 2 and not axis.ordered:  # one direction serves them all
        largest = max(found, key=lambda item: abs(item.comparison.measured.estimate))
        start = axis.labels.index(largest.comparison.change.start)
        found = list(_at_each(probe, axis, partners, (start, 1 - start)))
    return sorted(found, key=lambda item: -abs(item.comparison.measured.estimate))


def _at_each(
    probe: Probe, axis: Axis, partners: Sequence[Axis], ends: tuple[int, int] | None = None
) -> Iterator[Conditional]:
    evidence, most = probe.evidence, int(_MOST_SETTINGS ** (1 / len(partners)) + 1e-9)
    partners = [as_partner(probe.inputs, probe.commonest(p, max(most, 2))) for p in partners]
    for places in product(*(range(len(partner.values)) for partner in partners)):
        settings = list(zip(partners, places, strict=True))
        own = _within(probe, axis, *settings[0])
        means = probe.changes(
            {p.name: p.values[[at]] for p, at in settings} | {own.name: own.values}
        )
        q = evidence.test_of(means[1:], length(means)).df
        listed = comparisons(evidence, own, means, q) if q or own.has_levels else []
        if ends and listed:
            listed = [between(evidence, own, means, *ends, Allowance.for_any(evidence.level, 1))]
        for comparison in listed[: 2 if listed and listed[0].turn else 1]:
            if all(_is_seen(probe, own, comparison.change, *setting) for setting in settings):
                thin = any(p.thin is not None and p.thin[at] for p, at in settings)
                sound = replace(comparison, is_sound=comparison.is_sound and not thin)
                yield Conditional([p.change(at, at) for p, at in settings], sound)
