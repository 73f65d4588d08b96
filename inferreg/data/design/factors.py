"""A formula's factors on one source, and the centres, scales and knots that they learn from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from inferreg.data.design.grouping import Roles
from inferreg.data.formula import terms as rules
from inferreg.data.formula.encoding import Encoding, Factor
from inferreg.data.formula.expression import Node, evaluate
from inferreg.data.formula.parsing import Expanded, Formula
from inferreg.data.formula.transforms import KNOT_SAMPLE, SPLINES, TRANSFORMS, ArgumentSummary
from inferreg.data.rows.filling import MissingHandling
from inferreg.data.rows.screening import Screen, summarize_rows
from inferreg.data.sources.source import Chunk, Source
from inferreg.formatting import count
from inferreg.notes import InferregError, Note, remark
from inferreg.options.declared import INDICATOR

Usable = Callable[[Sequence[Factor]], Screen]  # the rows that would be fitted


@dataclass(frozen=True)
class Side:
    """The predictors' side of the formula, what precedes a random term's bar, or the noise's."""

    factors: list[int]  # among all the formula's, of which the response is the first
    terms: list[tuple[int, ...]]
    intercept: bool

    def with_terms(self, factors: range) -> "Side":
        """With each of these factors as a further term."""
        terms = [*self.terms, *((len(self.factors) + i,) for i in range(len(factors)))]
        return Side([*self.factors, *factors], terms, self.intercept)


def factors_of(
    source: Source, formula: Formula, roles: Roles, handling: MissingHandling
) -> tuple[list[Factor], list[Side], list[Note]]:
    """The response, and then the factors of each side in turn."""
    columns, marks_gaps = source.columns, handling.missing == INDICATOR
    dot, notes = rules.dot_columns(source, formula, roles.names, marks_gaps)
    numeric = {name for name, c in columns.items() if c.kind == "number" and not c.is_categorical}
    fixed = formula.expand(dot, numeric)
    if any(term[0].node == formula.response.node for term in fixed.terms if len(term) == 1):
        raise InferregError(f"'{formula.response.label}' is both the response and a predictor.")
    if formula.absorbed:  # they span a constant, whatever the formula says
        fixed = replace(fixed, intercept=True)
    varying = [term.effects.expand([], numeric) for term in formula.random]
    if term := formula.correlated:
        is_time = term.kind == "ar1" or term.time.node.op == "C"
        time = term.time if is_time else replace(term.time, node=Node("C", (term.time.node,)))
        varying.append(Expanded(False, [(time,)], [], []))
    if formula.variance:
        varying.append(replace(formula.variance.expand([], numeric), intercept=True))
    if any(side.offsets for side in varying):
        raise InferregError("An offset cannot vary by group. Add it outside the brackets.")
    atoms: list[Factor] = []
    sides = []
    for side in (fixed, *varying):
        places = {atom: i for i, atom in enumerate(dict.fromkeys(chain(*side.terms, side.offsets)))}
        terms = [tuple(places[atom] for atom in term) for term in side.terms]
        sides.append(Side([len(atoms) + 1 + i for i in places.values()], terms, side.intercept))
        atoms += places
    whole = sides[1 + len(formula.random)].factors if term else []  # visits are never pooled
    least = ((atom, None if i in whole else handling.min_count) for i, atom in enumerate(atoms, 1))
    predictors = [rules.predictor_factor(atom, columns, min_count) for atom, min_count in least]
    rules.check_response(formula.response, columns)
    response, said = rules.less_offsets(formula.response, fixed.offsets)
    factors = [response, *predictors]
    for i, factor in enumerate(factors):
        factors[i], more = rules.in_column_zones(factor, columns)
        notes += more
    factors = encoded_like(factors, handling.like) if handling.like else factors
    return factors, sides, [*notes, *(n for side in (fixed, *varying) for n in side.notes), *said]


def fillable_columns(
    source: Source, factors: Sequence[Factor], side: Side, reserved: Sequence[str]
) -> list[str]:
    """The predictors' columns, but for any that is in the response or describes the rows."""
    names = dict.fromkeys(name for i in side.factors for name in factors[i].node.columns())
    barred = {*reserved, *factors[0].node.columns()}
    return [name for name in names if name not in barred and not source.columns[name].is_derived]


def imputed_response(
    source: Source, factors: Sequence[Factor], roles: Roles, handling: MissingHandling
) -> list[str]:
    """The response's column, if it has just one, which is stored and has no other use."""
    names = factors[0].node.columns()
    others = {*roles.names, *handling.unfilled, *(n for f in factors[1:] for n in f.node.columns())}
    is_free = len(names) == 1 and names[0] not in others and not source.columns[names[0]].is_derived
    return names if handling.imputes_response and is_free else []


def _summaries(screen: Screen, nodes: Sequence[Node], chunk: Chunk) -> list[ArgumentSummary]:
    rows = np.flatnonzero(screen.keep(chunk))
    values = ((node.op, evaluate(node.args[0], chunk)[rows]) for node in nodes if len(rows))
    with np.errstate(all="ignore"):
        return [ArgumentSummary.of(op, value, rows + chunk.offset) for op, value in values]


def with_fitted_transforms(source: Source, factors: list[Factor], usable: Usable) -> list[Factor]:
    """Teach each transform its centre, scale or knots, innermost first, from the usable rows."""
    while pending := {
        node: factor.label
        for factor in factors
        for node in factor.node.walk()
        if node.op in TRANSFORMS and not node.learned and not node.args[0].is_unfitted
    }:
        screen = usable(factors)
        totals: list[ArgumentSummary] = []
        for part in source.map(partial(_summaries, screen, list(pending))):
            totals = [a + b for a, b in zip(totals, part, strict=False)] or totals or part
        if not totals:
            summarize_rows(source, screen, [])  # says why no row is left
        learned = {}
        for (node, label), summary in zip(pending.items(), totals, strict=True):
            try:
                learned[node] = tuple(map(float, TRANSFORMS[node.op].learn(summary, node.numbers)))
            except InferregError as error:
                raise InferregError(f"'{label}' cannot be computed: {error}.") from None
        factors = [replace(factor, node=_with_learned(factor.node, learned)) for factor in factors]
    return factors


def _with_learned(node: Node, learned: Mapping[Node, tuple[float, ...]]) -> Node:
    if node in learned:
        numbers = node.numbers
        if node.op in SPLINES:  # ties may have left fewer inner knots
            numbers = (numbers[0], len(learned[node]) - 2.0, *numbers[2:])
        return replace(node, numbers=numbers, learned=learned[node])
    return replace(node, args=tuple(_with_learned(arg, learned) for arg in node.args))


def encoded_like(factors: Sequence[Factor], like: Encoding) -> list[Factor]:
    """With the knots and scales of another encoding of this formula, and its reference levels."""
    nodes = {}
    for factor in (like.response, *like.factors):
        first = tuple(Node("text", text=level) for level in factor.levels[:1])
        args = (factor.node.args[0], *first) if first and not factor.summed else factor.node.args
        nodes[factor.label] = replace(factor.node, args=args)
    return [replace(factor, node=nodes.get(factor.label, factor.node)) for factor in factors]


def knot_notes(asked: Sequence[Factor], factors: Sequence[Factor], n_obs: int) -> Iterator[Note]:
    for before, factor in zip(asked, factors, strict=True):
        if factor.node.op not in SPLINES:
            continue
        if n_obs > KNOT_SAMPLE and len(factor.node.numbers) == 2:
            message = f"The knots of '{factor.label}' are quantiles of {KNOT_SAMPLE:,} rows."
            yield remark("sampled_knots", message)
        if (width := factor.width(False)) < before.width(False):
            terms = count(width, "term")
            message = f"Tied values leave '{factor.label}' fewer knots: it has {terms}."
            yield remark("tied_knots", message)
