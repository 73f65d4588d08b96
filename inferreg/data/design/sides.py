"""A formula's factors and terms on one source, with any that mark its gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from inferreg.data.design.filling import (
    Handling,
    with_donors,
    with_indicators,
)
from inferreg.data.design.grouping import (
    Roles,
    without_singletons,
)
from inferreg.data.design.learning import as_taught, screen_of
from inferreg.data.formula import comparisons
from inferreg.data.formula import terms as rules
from inferreg.data.formula.encoding import Factor
from inferreg.data.formula.expression import Node
from inferreg.data.formula.groups import Group
from inferreg.data.formula.parsing import Atom, Formula
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.notes import Note
from inferreg.options.declared import DROP, INDICATOR, MULTIPLE


@dataclass(frozen=True)
class Side:
    """The predictors' side of the formula, or what stands before the bar of a random term."""

    factors: slice  # among all the formula's, of which the response is the first
    terms: list[tuple[int, ...]]
    intercept: bool


def factors_of(
    source: Source, formula: Formula, roles: Roles, handling: Handling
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
    if any(side.offsets for side in varying):
        raise InferregError("An offset cannot vary by group. Add it outside the brackets.")
    atoms: list[Atom] = []
    sides = []
    for side in (fixed, *varying):
        own = {atom: i for i, atom in enumerate(dict.fromkeys(chain(*side.terms, side.offsets)))}
        terms = [tuple(own[atom] for atom in term) for term in side.terms]
        sides.append(Side(slice(len(atoms) + 1, len(atoms) + 1 + len(own)), terms, side.intercept))
        atoms += own
    predictors = [rules.predictor_factor(atom, columns, handling.min_count) for atom in atoms]
    response = rules.response_factor(formula.response, columns)
    response, said = rules.less_offsets(response, fixed.offsets)
    factors = [response, *predictors]
    for i, factor in ((i, factor) for i, factor in enumerate(factors) if factor.node.args):
        notes += comparisons.date_notes(factor.label, factor.node, columns)
        factors[i] = replace(factor, node=comparisons.in_column_zones(factor.node, columns))
    factors = as_taught(factors, handling.like) if handling.like else factors
    return factors, sides, [*notes, *(n for side in (fixed, *varying) for n in side.notes), *said]


def fillable_columns(
    source: Source, factors: Sequence[Factor], side: Side, reserved: Sequence[str]
) -> list[str]:
    """The predictors' columns, but for any that is in the response or describes the rows."""
    names = dict.fromkeys(name for f in factors[side.factors] for name in f.node.columns())
    barred = {*reserved, *factors[0].node.columns()}
    return [name for name in names if name not in barred and not source.columns[name].is_derived]


def with_fills(
    source: Source,
    factors: list[Factor],
    sides: list[Side],
    uses: Mapping[str, bool],
    roles: Roles,
    fillable: Sequence[str],
    handling: Handling,
    absorbed: Sequence[Group],
) -> tuple[Source, list[Factor], list[Side]]:
    """With the gaps filled as asked. The columns that mark them follow the predictors."""
    if handling.missing == DROP:
        return source, factors, sides
    screen = screen_of(source, factors, uses, roles)
    if absorbed:  # rows that will be alone in a group have no say in a median
        once_filled = without_singletons(source, screen.without(fillable), absorbed, absorbed)[0]
        screen = replace(screen, alone=once_filled.alone)
    if handling.missing == MULTIPLE:
        own = factors[0].node.columns()
        others = {*roles.names, *(name for f in factors[1:] for name in f.node.columns())}
        is_free = len(own) == 1 and own[0] not in others and not source.columns[own[0]].is_derived
        response = (
            own if handling.imputes_response and is_free and own[0] not in handling.unfilled else []
        )
        return with_donors(source, screen, [*fillable, *response]), factors, sides
    source, names = with_indicators(source, screen, {name: uses[name] for name in fillable})
    markers, (first, *rest) = [Factor(name, Node("column", text=name)) for name in names], sides
    start, end, more = first.factors.start, first.factors.stop, len(markers)
    terms = [*first.terms, *((end - start + i,) for i in range(more))]
    sides = [Side(slice(start, end + more), terms, first.intercept)]
    sides += [
        replace(s, factors=slice(s.factors.start + more, s.factors.stop + more)) for s in rest
    ]
    return source, [*factors[:end], *markers, *factors[end:]], sides
