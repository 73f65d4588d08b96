"""What lies behind a term: which levels differ, where a curve turns, the size of a step."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product, takewhile

import numpy as np

from inferreg.analysis.findings.axes import Axis, as_partner
from inferreg.analysis.findings.evidence import Evidence, MarginalMeans, Measured, length
from inferreg.arrays import Array, ratio, row_squares
from inferreg.inference.effects.multiplicity import Allowance
from inferreg.inference.effects.questions import Functions
from inferreg.results.statements import Change

_MOST_TRIED = 30
_MOST_LEVELS = 12
_MOST_SETTINGS = 12
_ALL_PAIRS = 5  # levels, up to which every pair is listed
_COUNTED_PAIRS = 12  # and up to which the clear pairs are counted


@dataclass(frozen=True)
class Comparison:
    change: Change
    contrast: Functions
    measured: Measured
    is_sound: bool = True  # False if it rests on a level that one cluster holds
    turn: str = ""  # "peak" or "trough", if its change ends at one
    pairs: int = 0  # of levels, if it leads among several
    clear_pairs: int = 0
    across: Change | None = None  # an interaction's change in the partner
    given: list[Change] = field(default_factory=list)  # each partner's value is the change's `end`
    held: str = ""  # why, if they are given though this leads: see `Held`

    @property
    def holds(self) -> bool:
        return self.measured.is_clear and self.measured.row is None and self.is_sound


Comparisons = list[Comparison]


def compared(
    evidence: Evidence, change: Change, contrast: Functions, allowance: Allowance
) -> Comparison:
    return Comparison(change, contrast, evidence.measure(contrast, allowance))


def between(
    evidence: Evidence, axis: Axis, means: Functions, start: int, end: int, allowance: Allowance
) -> Comparison:
    found = compared(evidence, axis.change(start, end), means[[end]] - means[[start]], allowance)
    return replace(found, is_sound=not axis.is_thin([start, end]))


def best_first(
    evidence: Evidence, contrasts: Functions, allowance: Allowance, scale: float = 0
) -> Array:
    """Those that are clear, by the least size that their interval allows; then the clearest."""
    size, errors = np.abs(contrasts.values), evidence.errors(contrasts)
    lengths = np.sqrt(row_squares(contrasts.t))
    # One that is far shorter than `scale` is mere rounding.
    real = np.flatnonzero(contrasts.estimable & (lengths > 1e-8 * scale))
    covariance = evidence.estimates.covariance
    least = np.nan_to_num(size - allowance.critical(evidence.level, covariance.df) * errors, nan=0)
    if covariance.satterthwaite:  # each has its own df, which only the likeliest are worth
        likeliest = real[np.argsort(-least[real], kind="stable")]
        found, least = np.zeros(len(least)), np.maximum(least, 0)
        for i in takewhile(lambda i: least[i] > found.max(), likeliest[:_MOST_TRIED]):
            critical = allowance.critical(evidence.level, covariance.degrees(contrasts.t[[i]])[0])
            found[i] = np.nan_to_num(size[i] - critical * errors[i])
        least = found
    keys = size, ratio(size, lengths), ratio(size, errors), np.maximum(least, 0)
    shares = (ratio(key[real], np.nanmax(key[real], initial=0)) for key in keys)
    # Rounded, so that rounding error breaks no tie.
    return real[np.lexsort([-np.round(np.nan_to_num(share, nan=-1), 8) for share in shares])]


def pairs_of(axis: Axis) -> tuple[Array, Array]:
    """Without the levels that one cluster holds, if others remain."""
    levels = np.arange(len(axis.values))
    if axis.thin is not None and np.sum(~axis.thin) >= 2:
        levels = levels[~axis.thin]
    if axis.base in levels:
        return np.full(len(levels) - 1, axis.base), levels[levels != axis.base]
    start, end = np.triu_indices(len(levels), 1)
    return levels[start], levels[end]


def _levels(evidence: Evidence, axis: Axis, means: Functions, q: int) -> Comparisons:
    """Labels have no order, so the higher of two comes first."""
    allowance = Allowance.for_pairs(max(len(axis.values), q + 1))
    start, end = pairs_of(axis)
    gaps, has_control = means[end] - means[start], bool(np.all(start == axis.base))
    if has_control:
        allowance = Allowance.for_these(evidence.estimates.covariance, gaps.t[gaps.estimable])
    order, found = best_first(evidence, gaps, allowance), []
    order = np.r_[order[:1], np.sort(order[1:])] if has_control else order
    for i in order if has_control or len(axis.values) <= _COUNTED_PAIRS else order[:1]:
        ends = [int(start[i]), int(end[i])]
        if not axis.ordered:
            ends.sort(key=lambda level: means.values[level])
        found.append(between(evidence, axis, means, ends[0], ends[1], allowance))
    if has_control:
        return found
    if len(found) > 1:
        found[0] = replace(found[0], pairs=len(found), clear_pairs=sum(c.holds for c in found))
    return found if len(axis.values) <= _ALL_PAIRS else found[:1]


def _turn(evidence: Evidence, axis: Axis, means: Functions, any_: Allowance) -> Comparisons:
    """The highest or lowest point, against each side of it, if it clearly differs from both."""
    turns = []
    for turn, sign in (("peak", 1), ("trough", -1)):
        heights = sign * means.values
        if 0 < (top := int(heights.argmax())) < len(heights) - 1:
            sides = int(heights[:top].argmin()), top + int(heights[top:].argmin())
            both = [between(evidence, axis, means, side, top, any_) for side in sides]
            if all(side.holds for side in both):
                turns.append([replace(both[0], turn=turn), both[1]])
    return max(turns, key=lambda both: min(abs(c.measured.estimate) for c in both), default=[])


def _stretches(evidence: Evidence, axis: Axis, means: Functions, q: int) -> Comparisons:
    """Where the curve turns; or else its middle half, or failing that its clearest stretch."""
    allowance = Allowance.for_any(q)
    if (means - means[[0]]).estimable.all() and (turn := _turn(evidence, axis, means, allowance)):
        return turn
    low, high = axis.middle
    middle = between(evidence, axis, means, low, high, Allowance.for_any(1))
    known = len(best_first(evidence, middle.contrast, allowance, length(means)))
    if known and (middle.holds or q == 1):
        return [middle]
    start, end = np.triu_indices(len(axis.values), 1)
    order = best_first(evidence, means[end] - means[start], allowance, length(means))[:1]
    others = [between(evidence, axis, means, start[i], end[i], allowance) for i in order]
    return [middle] if known and not any(other.holds for other in others) else others


def comparisons(evidence: Evidence, axis: Axis, means: Functions, q: int) -> Comparisons:
    """The one to state first, then the rest. `means` are at the axis's values, and have q df."""
    if axis.form == "curve":
        return _stretches(evidence, axis, means, q)
    return _levels(evidence, axis, means, 1 if len(axis.values) == 2 else q)


def jump(evidence: Evidence, axis: Axis, at: str, sides: Functions, scale: float) -> Comparisons:
    """None where the curve only bends."""
    contrast = sides[[1]] - sides[[0]]
    if not (contrast.estimable[0] and row_squares(contrast.t)[0] > (1e-6 * scale) ** 2):
        return []
    return [compared(evidence, Change(axis.name, "jump", at, at), contrast, Allowance.for_any(1))]


def _few_points(axis: Axis) -> Axis:
    if axis.form != "curve":
        return axis
    return axis.only(np.unique(np.linspace(0, len(axis.values) - 1, 5).round().astype(int)))


def diff_in_diff(margins: MarginalMeans, axis: Axis, partner: Axis, q: int) -> Comparison | None:
    """The clearest. It is positive wherever labels leave a choice."""
    evidence, sizes = margins.evidence, (len(axis.values), len(partner.values))
    axis, partner = (_few_points(margins.commonest(a, _MOST_LEVELS)) for a in (axis, partner))
    if partner.form == "log":
        partner = as_partner(margins.inputs, partner)
    elif partner.form == "linear" and partner.name not in margins.by_unit:
        partner = replace(as_partner(margins.inputs, partner), form="linear")
    allowance = Allowance.for_any(q)
    has_curve = "curve" in (axis.form, margins.axis(partner.name).form)
    if min(sizes) == 2 and not has_curve:
        allowance = Allowance.for_pairs(max(sizes))
    grid, k = {partner.name: partner.values, axis.name: axis.values}, len(axis.values)
    cells = margins.changes(grid)

    def gaps(a: Array, b: Array, c: Array, d: Array) -> Functions:
        """The change from a to b where the partner is at d, less that where it is at c."""
        return (cells[d * k + b] - cells[d * k + a]) - (cells[c * k + b] - cells[c * k + a])

    ours, theirs = (np.column_stack(pairs_of(a)).tolist() for a in (axis, partner))
    a, b, c, d = np.array([[*one, *other] for one, other in product(ours, theirs)]).T
    order = best_first(evidence, gaps(a, b, c, d), allowance, length(cells))
    if has_curve:  # a slope is the same anywhere
        within = margins.is_within(grid)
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
    found = compared(evidence, axis.change(a, b), gaps(*np.vstack([a, b, c, d])), allowance)
    is_thin = axis.is_thin([a, b]) or partner.is_thin([c, d])
    return replace(found, is_sound=not is_thin, across=partner.change(c, d))


def _is_seen(margins: MarginalMeans, axis: Axis, change: Change, partner: Axis, at: int) -> bool:
    """Whether the data has such rows. A slope is the same anywhere, so it needs no check."""
    ends = [axis.labels.index(label) for label in (change.start, change.end)]
    if axis.has_levels and not partner.has_levels:
        return margins.overlap(axis, ends, partner.name, partner.values[[at]])
    if axis.form == "curve" and partner.has_levels:
        return margins.overlap(partner, [at], axis.name, axis.values[ends])
    return True


def _within(margins: MarginalMeans, axis: Axis, partner: Axis, at: int) -> Axis:
    """A curve's axis, cut to the values that go with one value of its partner."""
    if axis.form != "curve":
        return axis
    if partner.has_levels:
        values = axis.values[:, None]
        inside = np.array([margins.overlap(partner, [at], axis.name, value) for value in values])
    else:
        inside = margins.is_within({partner.name: partner.values[[at]], axis.name: axis.values})
    seen = np.flatnonzero(inside)
    if len(seen) < 2:
        return axis
    return replace(axis.only(seen), middle=(len(seen) // 4, len(seen) - 1 - len(seen) // 4))


def conditional_effects(margins: MarginalMeans, axis: Axis, partners: list[Axis]) -> Comparisons:
    """The leading comparison at each setting of the partners, the largest first."""
    found = list(_at_each(margins, margins.commonest(axis, 40), partners, None))
    if found and len(axis.values) == 2 and not axis.ordered:  # one direction serves them all
        largest = max(found, key=lambda item: abs(item.measured.estimate))
        start = axis.labels.index(largest.change.start)
        found = list(_at_each(margins, axis, partners, (start, 1 - start)))
    return sorted(found, key=lambda item: -abs(item.measured.estimate))


def _at_each(
    margins: MarginalMeans, axis: Axis, partners: list[Axis], ends: tuple[int, int] | None
) -> Iterator[Comparison]:
    evidence, most = margins.evidence, int(_MOST_SETTINGS ** (1 / len(partners)) + 1e-9)
    partners = [as_partner(margins.inputs, margins.commonest(p, max(most, 2))) for p in partners]
    for places in product(*(range(len(partner.values)) for partner in partners)):
        settings = list(zip(partners, places, strict=True))
        inside = _within(margins, axis, *settings[0])
        held = {p.name: p.values[[at]] for p, at in settings}
        means = margins.changes(held | {inside.name: inside.values})
        q = evidence.test_of(means[1:], length(means)).df
        listed = comparisons(evidence, inside, means, q) if q or inside.has_levels else []
        if ends and listed:
            listed = [between(evidence, inside, means, *ends, Allowance.for_any(1))]
        for comparison in listed[: 2 if listed and listed[0].turn else 1]:
            if all(_is_seen(margins, inside, comparison.change, *setting) for setting in settings):
                is_sound = comparison.is_sound and not any(p.is_thin([at]) for p, at in settings)
                given = [p.change(at, at) for p, at in settings]
                yield replace(comparison, is_sound=is_sound, given=given)
