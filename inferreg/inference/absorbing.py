"""From a design with absorbed groupings to the design within them. See `Within`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design import blocks
from inferreg.data.design.grouping import is_nested
from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, remark
from inferreg.progress import announce
from inferreg.solvers import fixed_effects

MOST_HELD = 200_000_000  # values, with several groupings; one needs no row to be kept
_WORTH_HOLDING = 1 << 23
_CERTIFIED = 1e-6
# Relative to a column's spread: the most that absorbing one grouping, or several, can be off by.
_EXACT, _ITERATED = 1e-12, 1e-8
_MOST_OTHERS, _MOST_LOADINGS, _MOST_ROW_WORK = 1_000, 2e7, 2e8


def _block_sums(
    groupings: Sequence[blocks.Grouping], pivot: Array, size: int, block: blocks.Block
) -> tuple[Array | slice, Array, Array]:
    """The levels that the block has, their sums, and each column's squares."""
    values = np.empty((len(pivot) + 1, len(block))).T
    values[:, 0], values[:, len(pivot)] = 1, block.y - pivot[-1]
    np.subtract(block.x, pivot[:-1], out=values[:, 1 : len(pivot)])
    sums = fixed_effects.level_sums(size, blocks.levels_of(groupings, block), values, block.w)
    weighted = values if block.w is None else values * block.w[:, None]
    return *sums, np.einsum("ij,ij->j", weighted, values)


class _Totals:
    """Weighted, of [x, y] less the pivot. `weights` and `sums` are by level."""

    def __init__(self, design: blocks.Design) -> None:
        size = blocks.level_starts(design.absorbed)[-1]
        sums = np.zeros((size, design.width + 2))
        squares = np.zeros(sums.shape[1])
        task = partial(_block_sums, design.absorbed, design.pivot, size)
        for present, part, more in design.map(task):
            sums[present] += part
            squares += more
        self.weights, self.sums, self.squares = sums[:, 0], sums[:, 1:], squares[1:]
        self.weight = self.weights[: design.absorbed[0].size].sum()
        self.spreads = np.sqrt(self.squares / self.weight)


@dataclass(frozen=True)
class _Transform:
    groupings: Sequence[blocks.Grouping]
    effects: Array
    weights: Array
    variances: Array
    shared: Array | None
    constants: dict[int, float]  # for the columns that are lost

    def __call__(self, block: blocks.Block) -> blocks.Block:
        levels = blocks.levels_of(self.groupings, block)
        values = np.empty((self.effects.shape[1], len(block))).T
        values[:, :-1], values[:, -1] = block.x, block.y
        values -= fixed_effects.summed_effects(levels, self.effects)
        for column, constant in self.constants.items():
            values[:, column] = constant
        x, y, leverage = values[:, :-1], values[:, -1], self._leverage(levels, block.weights)
        return replace(block, x=x, y=y, taken=block.y - y, effect_leverage=leverage)

    def _leverage(self, levels: Array, w: Array) -> Array:
        if self.shared is None:  # as it would be if the groupings were evenly crossed
            room = np.ones(len(w))
            for column in levels.T:
                room *= 1 - w / self.weights[column]
            return 1 - room
        leverage = self.variances[levels].sum(axis=1)
        for span in blocks.spans(len(levels), self.shared.shape[1]) if self.shared.size else ():
            leverage[span] += row_squares(fixed_effects.summed_effects(levels[span], self.shared))
        return leverage * w


def _solved(design: blocks.Design, totals: _Totals) -> tuple[fixed_effects.EffectStructure, Array]:
    groupings = design.absorbed
    sizes = [grouping.size for grouping in groupings]
    if len(sizes) == 1:  # its levels stand in for its rows
        levels, weights = np.arange(sizes[0])[:, None], totals.weights
    else:
        parts = design.map(lambda block: (blocks.levels_of(groupings, block), block.weights))
        levels, weights = map(np.concatenate, zip(*parts, strict=True))
    system = fixed_effects.EffectSystem(levels, sizes, weights)
    effects, probe = system.solve_with_null_vectors(totals.sums, 1)
    structure = fixed_effects.EffectStructure(levels, system, probe.copy())
    return structure, structure.with_references(effects)


def absorb(design: blocks.Design) -> blocks.Design:
    """The design as it is, if it has no effects to absorb."""
    if design.within or not design.absorbed:
        return design
    announce("Absorbing the effects")
    values = design.n_obs * (design.width + 2 * len(design.absorbed) + 4)
    if len(design.absorbed) > 1 and values > MOST_HELD:
        raise InferregError(
            f"Several absorbed effects need the rows in memory, here {values:,} values, and the "
            f"limit is {MOST_HELD:,}. One absorbed effect has no limit: write the smaller ones as "
            "C(g) before the bar."
        )
    raw = design.held() if len(design.absorbed) > 1 or values <= _WORTH_HOLDING else design
    totals, first = _Totals(raw), slice(design.absorbed[0].size)
    structure, effects = _solved(raw, totals)
    system, weight = structure.system, totals.weight
    taken = totals.weights @ effects / weight
    centre = design.pivot + taken
    effects[first] -= taken
    variances, others = system.variances(), len(system.others)
    is_small = others <= _MOST_OTHERS and others * system.starts[-1] <= _MOST_LOADINGS
    shared = system.loadings() if is_small and others * design.n_obs <= _MOST_ROW_WORK else None
    transform = _Transform(design.absorbed, effects, totals.weights, variances, shared, {})

    def transformed(constants: dict[int, float]) -> blocks.Design:
        found = replace(raw.transformed(replace(transform, constants=constants)), pivot=centre)
        return found if raw is design else found.held()

    squares = totals.squares - totals.sums[first].sum(axis=0) ** 2 / weight
    del totals.sums  # it is as large as the effects
    # Of the transformed rows: each column's spread, and its largest mean in any group.
    left = _Totals(inside := transformed({}))
    spreads, means = left.spreads, np.array([np.abs(s / left.weights).max() for s in left.sums.T])
    error = totals.spreads * (_EXACT if len(design.absorbed) == 1 else _ITERATED)
    rounding = error + 16 * np.finfo(float).eps * np.abs(centre)
    if len(lost := np.flatnonzero(spreads <= rounding)):
        inside = transformed(dict(zip(lost.tolist(), centre[lost].tolist(), strict=True)))
    is_inside = [any(is_nested(raw, g, way) for way in design.clusters) for g in design.absorbed]
    nested = np.flatnonzero(is_inside).tolist()
    nested_rank = sum(system.sizes[f] for f in nested)
    if nested[1:]:
        nested_rank = structure.of_some(nested).rank[0]
    within = blocks.Within(
        raw=raw,
        effects=effects,
        solve=system.solve,
        weights=totals.weights,
        variances=variances,
        shared=shared,
        null=structure.probe[:, 0],
        rank=structure.rank[0],
        nested=tuple(design.absorbed[f] for f in nested),
        nested_rank=nested_rank,
        lost=lost,
        spreads=totals.spreads,
        error=error,
        tss=float(max(squares[-1], 0)),
        shortfall=float(np.nan_to_num(ratio(means, spreads))[means > rounding].max(initial=0)),
    )
    notes = (*design.notes, *_notes(design, within, structure.rank[1]))
    return replace(inside, within=within, notes=notes)


def _notes(design: blocks.Design, within: blocks.Within, is_counted: bool) -> Iterator[Note]:
    groups, levels = [grouping.name for grouping in design.absorbed], len(within.weights)
    names = quoted(groups)
    if within.shortfall > _CERTIFIED:
        message = (
            f"The effects of {names} are not fully absorbed: a group's mean is still "
            f"{within.shortfall:.1e} of a column's spread, where it should be zero. The estimates "
            "may be off by more than that. Drop weakly connected groups, or extreme weights."
        )
        yield remark("not_absorbed", message, groups)
    if (redundant := levels - within.rank) >= len(design.absorbed):
        message = (
            f"The groups of {names} are nested, or are not all connected by rows, so "
            f"{'' if is_counted else 'at least '}{redundant:,} of their {levels:,} effects follow "
            "from the others, and are not counted in the degrees of freedom. Effects can be "
            "compared only within a connected set."
        )
        yield remark("effects_not_connected", message, groups)
    if len(lost := within.lost[within.lost < design.width]):
        columns, several = [design.encoding.names[j] for j in lost], len(lost) > 1
        why = "does not vary within a group" if len(design.absorbed) == 1 else "follows from them"
        message = (
            f"The effects of {names} absorb {quoted(columns, 4)}: "
            f"{'each' if several else 'it'} {why}, so it has no coefficient. The other estimates "
            "allow for it. To estimate it, absorb fewer effects, or fit a mixed model."
        )
        note = remark("absorbed_predictor", message, [*groups, *columns])
        pairs = list(zip(design.encoding.terms, design.encoding.spans, strict=True))
        kept = [set(term.factors) for term, span in pairs if not set(span) <= set(lost.tolist())]
        gone = (set(term.factors) for term, span in pairs if set(span) & set(lost.tolist()))
        # As in a difference in differences, where the effects stand in for an interaction's parts.
        only_interact = all(any(factors < other for other in kept) for factors in gone)
        yield replace(note, severity="info") if only_interact else note
