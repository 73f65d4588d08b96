"""Between the objects that predict and their saved records, field by field.

Either side may change, so long as a file still means what it did.
"""

from inferreg.data.formula.encoding import Encoding, Factor, Input, Product, Term
from inferreg.data.formula.expression import Node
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


def saved_encoding(live: Encoding) -> saved.Encoding:
    response, *factors = (
        saved.Factor(f.label, _saved_node(f.node), f.levels) for f in (live.response, *live.factors)
    )
    terms = tuple(
        saved.Term(
            t.label, t.factors, tuple(saved.Product(p.factors, p.reduced) for p in t.products)
        )
        for t in live.terms
    )
    inputs = tuple(
        saved.Input(i.name, i.kind, i.low, i.high, i.zone, i.seconds, i.codes, i.names)
        for i in live.inputs
    )
    return saved.Encoding(response, live.intercept, tuple(factors), terms, inputs, live.names)


def live_encoding(kept: saved.Encoding) -> Encoding:
    response, *factors = (
        Factor(f.label, _live_node(f.node), f.levels) for f in (kept.response, *kept.factors)
    )
    terms = tuple(
        Term(t.label, t.factors, tuple(Product(p.factors, p.reduced) for p in t.products))
        for t in kept.terms
    )
    inputs = tuple(
        Input(i.name, i.kind, i.low, i.high, i.zone, i.seconds, i.codes, i.names)
        for i in kept.inputs
    )
    return Encoding(response, kept.intercept, tuple(factors), terms, inputs)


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
