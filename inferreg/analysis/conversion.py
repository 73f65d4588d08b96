"""Between the objects that predict and their saved records, field by field.

Either side may change, so long as a file still means what it did.
"""

from typing import Any

from inferreg.data.design.group_effects import GroupEffects, GroupTable
from inferreg.data.formula.encoding import Encoding, Factor, Input, Product, Term
from inferreg.data.formula.expression import Node
from inferreg.data.formula.shifts import Clock, Shift
from inferreg.inference.prediction.conformal import Conformal, Member, NoiseScale
from inferreg.inference.prediction.predictor import Geometry
from inferreg.results import predictive as saved
from inferreg.results import records
from inferreg.results.building import live_notes, saved_notes


def _saved_node(node: Node) -> saved.Node:
    args = tuple(map(_saved_node, node.args))
    return saved.Node(node.op, args, node.text, node.numbers, node.learned)


def _live_node(node: saved.Node) -> Node:
    return Node(node.op, tuple(map(_live_node, node.args)), node.text, node.numbers, node.learned)


def _input_fields(i: Input | saved.Input) -> tuple[Any, ...]:
    as_read = i.name, i.kind, i.low, i.high, i.zone, i.seconds, i.codes, i.names
    return *as_read, i.is_filled, i.fill, i.marks, i.stored


def _saved_inputs(live: tuple[Input, ...]) -> tuple[saved.Input, ...]:
    return tuple(saved.Input(*_input_fields(item)) for item in live)


def _live_inputs(kept: tuple[saved.Input, ...]) -> tuple[Input, ...]:
    return tuple(Input(*_input_fields(item)) for item in kept)


def saved_encoding(live: Encoding, names: tuple[str, ...]) -> saved.Encoding:
    response, *factors = (
        saved.Factor(f.label, _saved_node(f.node), f.levels, f.counts, f.pooled)
        for f in (live.response, *live.factors)
    )
    terms = tuple(
        saved.Term(
            t.label, t.factors, tuple(saved.Product(p.factors, p.reduced) for p in t.products)
        )
        for t in live.terms
    )
    shifts = tuple(
        saved.Shift(s.name, _saved_node(s.value), s.steps, s.by, s.is_difference)
        for s in live.shifts
    )
    clock = saved.Clock(c.column, c.unit, c.step, c.kind, c.order) if (c := live.clock) else None
    inputs = _saved_inputs(live.inputs)
    return saved.Encoding(
        response, live.intercept, tuple(factors), terms, inputs, names, shifts, clock
    )


def live_encoding(kept: saved.Encoding) -> Encoding:
    response, *factors = (
        Factor(f.label, _live_node(f.node), f.levels, f.counts, f.pooled)
        for f in (kept.response, *kept.factors)
    )
    terms = tuple(
        Term(t.label, t.factors, tuple(Product(p.factors, p.reduced) for p in t.products))
        for t in kept.terms
    )
    shifts = tuple(
        Shift(s.name, _live_node(s.value), s.steps, s.by, s.is_difference) for s in kept.shifts
    )
    clock = Clock(c.column, c.unit, c.step, c.kind, c.order) if (c := kept.clock) else None
    inputs = _live_inputs(kept.inputs)
    return Encoding(response, kept.intercept, tuple(factors), terms, inputs, shifts, clock)


def saved_groups(live: GroupEffects) -> saved.GroupEffects:
    tables = []
    for t in live.tables:
        names = t.name, _saved_inputs(t.inputs), t.labels, t.effects, t.columns
        tables.append(saved.GroupTable(*names, t.taken, t.own, t.shared, t.prior, t.null))
    slopes = saved_encoding(live.slopes, ()) if live.slopes else None
    return saved.GroupEffects(tuple(tables), live.centre, slopes, live.is_exact, live.noise_df)


def live_groups(kept: saved.GroupEffects) -> GroupEffects:
    tables = []
    for t in kept.tables:
        names = t.name, _live_inputs(t.inputs), t.labels, t.effects, t.columns
        tables.append(GroupTable(*names, t.taken, t.own, t.shared, t.prior, t.null))
    slopes = live_encoding(kept.slopes) if kept.slopes else None
    return GroupEffects(tuple(tables), kept.centre, slopes, kept.is_exact, kept.noise_df)


def saved_geometry(g: Geometry) -> saved.Geometry:
    return saved.Geometry(g.shift, g.at_shift, g.basis, g.relations, g.spreads, g.meat, g.blind)


def live_geometry(g: saved.Geometry) -> Geometry:
    return Geometry(g.shift, g.at_shift, g.basis, g.relations, g.spreads, g.meat, g.blind)


def saved_conformal(live: Conformal) -> records.Conformal:
    members = []
    for member, n in ((member, member.noise) for member in live.members):
        noise = saved.NoiseScale(n.base, n.floor, n.columns, n.centres, n.folded, n.slopes)
        members.append(saved.Member(member.coef, member.scores, noise, member.scaled_scores))
    return records.Conformal(members, saved_notes(live.notes))


def live_conformal(kept: records.Conformal) -> Conformal:
    members = []
    for member, n in ((member, member.noise) for member in kept.members):
        noise = NoiseScale(n.base, n.floor, n.columns, n.centres, n.folded, n.slopes)
        members.append(Member(member.coef, member.scores, noise, member.scaled_scores))
    return Conformal(tuple(members), tuple(live_notes(kept.notes)))
