"""From a source and a formula to a `Design`, settling everything over the whole of the data."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column, column_notes
from inferreg.data.design import factors as factoring
from inferreg.data.design import grouping
from inferreg.data.design.blocks import HELD_VALUES, Design, Grouping, Noise, Timeline, check_size
from inferreg.data.design.grouping import Groupings, Roles
from inferreg.data.design.passes import Encoder, design_passes
from inferreg.data.design.smooths import Smooth, usual_smooths, with_smooths
from inferreg.data.design.weights import repeated, survey_of, untyped
from inferreg.data.formula import terms as rules
from inferreg.data.formula.algebra import Group
from inferreg.data.formula.encoding import Encoding, Factor, Input, code_terms
from inferreg.data.formula.expression import Node
from inferreg.data.formula.parsing import Formula
from inferreg.data.readers.files import without_totals
from inferreg.data.rows import mistakes, screening
from inferreg.data.rows.filling import MissingHandling, filled_notes, with_donors, with_indicators
from inferreg.data.rows.inputs import Origin, RowLookup, as_used, possible_groups
from inferreg.data.rows.levels import Coding, without_singletons
from inferreg.data.rows.periods import TimeColumn, with_shifts
from inferreg.data.rows.screening import RowSummary, Screen
from inferreg.data.rows.spelling import with_spellings
from inferreg.data.rows.time_order import date_orders, row_order_notes
from inferreg.data.sources.source import Source
from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, Remedy, condensed, remark
from inferreg.options.declared import DROP, FREQUENCY, MULTIPLE, PRECISION, SAMPLING
from inferreg.progress import announce

_MOST_VISITS = 60
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def build_design(
    source: Source, formula: Formula, roles: Roles, intercept: bool, handling: MissingHandling
) -> Design:
    announce("Reading the data")
    if formula.absorbed and not intercept:
        raise InferregError("Absorbed effects hold the intercept, so it cannot be left out.")
    table, counted = _surveyed(source, formula, roles), dict[str, Any]()
    weighing = None if roles.weight_type == FREQUENCY else roles.weights
    if roles.weights and not weighing:
        if formula.shifts or formula.correlated:
            raise InferregError(
                "Frequency weights repeat a row, but lags and correlations need one row at each "
                f"time. If a row is a mean of so many, use {Remedy('weight_type', PRECISION)}."
            )
        table, copied = repeated(table, roles.weights)
        counted = {"counts": roles.weights, "copied": copied}
    times = TimeColumn(table, roles.time) if roles.time else None
    # Until its values are calculated, a shift stands in the source as a column of numbers.
    pending = {s.name: Column(s.name, "number", 1, is_derived=True) for s in formula.shifts}
    source = replace(table, columns={**table.columns, **pending})
    factors, sides, notes = factoring.factors_of(source, formula, roles, handling)
    is_plain = roles.weight_type != SAMPLING and handling.missing != MULTIPLE
    knots = _knots_asked(factors, sides, is_plain)
    # Until the rows are settled, a smooth is only its argument.
    factors = [replace(f, node=f.node.args[0]) if f.label in knots else f for f in factors]
    source, uses = _narrowed(source, formula, factors, roles)
    source, more = with_spellings(source, uses, [factor.node for factor in factors])
    measured = (name for name in source.columns if not uses.get(name))
    notes += more + mistakes.code_notes(source, measured)
    where, said = _condition(source, formula)
    notes += said
    known = [*formula.groups, *(ways := roles.groups[: len(roles.clusters)])]
    notes += times.notes if times else row_order_notes(formula.shifts, source, known)
    source = with_shifts(source, formula.shifts, clock := times.clock if times else None)

    units = [*(shift.by for shift in formula.shifts if shift.by), *formula.groups]
    reserved = [*roles.names, *chain(*units), *handling.unfilled]
    reserved += formula.correlated.time.node.columns() if formula.correlated else []
    free = factoring.fillable_columns(source, factors, sides[0], reserved)
    fillable = {name: uses[name] for name in free}
    if handling.missing != DROP:
        screen = replace(screening.screen_of(source, factors, uses, weighing), where=where)
        # Rows that will be alone in a group have no say in a median.
        once_filled = without_singletons(source, screen.without(fillable), formula.absorbed)[0]
        screen = replace(screen, alone=once_filled.alone)
        if handling.missing == MULTIPLE:
            response = factoring.imputed_response(source, factors, roles, handling)
            source = with_donors(source, screen, [*fillable, *response])
        else:
            source, markers = with_indicators(source, screen, fillable)
            sides[0] = sides[0].with_terms(range(len(factors), len(factors) + len(markers)))
            factors += markers

    def usable(factors: Sequence[Factor], *groups: Group) -> tuple[Screen, dict[Group, Coding]]:
        screen = replace(screening.screen_of(source, factors, uses, weighing), where=where)
        return without_singletons(source, screen, formula.absorbed, groups)

    asked = factors
    factors = factoring.with_fitted_transforms(source, asked, lambda so_far: usable(so_far)[0])
    stored = _as_stored(source, factors) if roles.clusters else ()
    screen, codings = usable(factors, *roles.groups, *units, *stored)
    summary = screening.summarize_rows(source, screen, factors)
    n_obs, dropped = sum(summary.kept), summary.dropped()
    factors, more = _with_levels(source, factors, summary)
    notes += more + rules.pooling_notes(factors)
    weight_type = roles.weight_type
    if weighing and not weight_type:
        weight_type = untyped(weighing, *summary.ranges[weighing], summary.whole_weights)

    sides[0] = replace(sides[0], intercept=sides[0].intercept and intercept)
    encoding, *varying = (_encoding(source, factors, side, summary, n_obs) for side in sides)
    if not encoding.names and not encoding.intercept:
        raise InferregError("The model has no terms and no intercept.")
    if formula.shifts:
        encoding = replace(encoding, shifts=formula.shifts, clock=clock)
    notes += mistakes.empty_cell_notes(source, screen, encoding)

    of_slopes = varying[: len(formula.random)]
    offsets, starts = (np.cumsum([0, *sizes]) for sizes in (source.sizes, summary.kept))
    places = dict(zip(offsets.tolist(), starts.tolist(), strict=True))
    whole = reduce(Encoding.followed_by, varying, encoding)
    coded: list[Coding | TimeColumn] = [*codings.values(), *([times] if times else [])]
    encoder = Encoder(whole, screen, coded, places, encoding.width)
    groupings, time = {}, None
    for at, (group, coding) in enumerate(codings.items()):
        groupings[group] = Grouping(":".join(group), len(coding), at, coding)
    if times:
        levels = Grouping(times.clock.column, len(times.periods), len(groupings))
        ties = tuple(groupings[group] for group in (*units, *ways))
        time = Timeline(levels, times.periods, times.counts(source, screen), ties)
    read = column_notes(list(source.columns.values()), set(filter(uses.get, uses)))
    small = source.in_memory and n_obs * encoding.width <= HELD_VALUES
    blocks, pivot = design_passes(source, encoder, summary.kept, small or encoding.width >= n_obs)
    lacking = {name for item in dropped if item.cause == "missing" for name in item.by_column}
    is_imputable = weight_type != SAMPLING and not (formula.correlated or formula.variance)
    could_fill = is_imputable and not (knots or lacking.isdisjoint(fillable))
    origin = _origin(table, RowLookup(source, screen, summary.kept), formula, encoding, summary)
    design = Design(
        encoding,
        n_obs,
        replace(origin, missing=handling.missing, **counted),
        blocks,
        pivot,
        weights="" if weighing in source.extras else weighing,
        weight_type=weight_type,
        survey=survey_of(source, roles, groupings) if weight_type == SAMPLING else None,
        clusters=tuple(groupings[way] for way in ways),
        folds=groupings[roles.folds,] if roles.folds else None,
        response_inputs=tuple(
            Input(name, "text" if labels else "number", seconds=source.columns[name].seconds)
            for name, labels in rules.column_uses(encoding.response.node).items()
        ),
        notes=(
            *condensed([*source.notes, *read]),
            *condensed(list(dict.fromkeys(notes))),
            *screening.dropped_notes(dropped, source.n_rows, could_fill),
            *filled_notes(summary.fillings(), handling.missing, n_obs),
            *factoring.knot_notes(asked, factors, n_obs),
        ),
        absorbed=tuple(groupings[group] for group in formula.absorbed),
        random=grouping.random_effects(formula.random, of_slopes, groupings),
        slopes=reduce(Encoding.followed_by, of_slopes) if of_slopes else None,
        time=time,
    )
    if formula.correlated or formula.variance:
        design = _with_noise(design, formula, varying[len(of_slopes) :], groupings, source)
    design = replace(design, notes=(*design.notes, *grouping.lagged_response_notes(design)))
    design = grouping.with_nested_terms(design, groupings)
    labels = [term.label for term in encoding.terms]
    smooths = {labels.index(label): Smooth(label, k) for label, k in knots.items()}
    if smooths and formula.has_dot:
        smooths = usual_smooths(design) | smooths
    return with_smooths(design, smooths)


def _knots_asked(factors: list[Factor], sides: list[factoring.Side], plain: bool) -> dict[str, int]:
    """For the label of each s(). `plain` rows are neither a survey's nor imputed."""
    smooths = {i: factor for i, factor in enumerate(factors) if factor.node.op == "s"}
    terms = [[sides[0].factors[i] for i in term] for term in sides[0].terms]
    instead = "There, write a curve of fixed size, such as ns(x, 4)."
    if smooths and (sides[1:] or not plain):
        raise InferregError(
            "s() does not go with random effects, a structure in the residuals, a survey's design "
            f"or multiple imputation. {instead}"
        )
    if any(term[1:] and i in smooths for term in terms for i in term):
        raise InferregError(f"s() cannot be part of an interaction. {instead}")
    return {factor.label: int(factor.node.numbers[0]) for factor in smooths.values()}


def _surveyed(source: Source, formula: Formula, roles: Roles) -> Source:
    made = {*source.extras, *(shift.name for shift in formula.shifts)}
    wanted = source.names if formula.has_dot else (*formula.columns(), *roles.names)
    source = source.surveyed([name for name in dict.fromkeys(wanted) if name not in made])
    source = without_totals(source) if formula.sets_aside else source
    if not source.n_rows:
        raise InferregError("The data has no rows.")
    return source


def _condition(source: Source, formula: Formula) -> tuple[tuple[str, Node] | None, list[Note]]:
    if not (where := formula.where):
        return None, []
    columns = source.columns
    rules.require_numeric_uses(where.node, columns, f"'{where.label}'")
    where, notes = rules.in_column_zones(where, columns)
    for name, tested in rules.tested_labels([where.node]).items():
        notes += rules.absent_label_notes(name, tested, columns[name].examples or tested)
    return (where.label, where.node), notes


def _origin(
    table: Source, lookup: RowLookup, formula: Formula, encoding: Encoding, summary: RowSummary
) -> Origin:
    """`table` has every column, and the lookup's source those in use."""
    source, others = lookup.source, OtherColumns(table, lookup.source)
    return Origin(
        source.label,
        formula.text,
        source.n_rows,
        summary.dropped(),
        source.index,
        partial(lookup.inputs, encoding.inputs),
        lookup.map_inputs,
        has_formula=formula.sets_aside,
        titles={n: c.described.title for n, c in source.columns.items() if c.described.title},
        date_orders=others.date_orders,
        other_groups=others.groups,
        filled=summary.fillings(),
        in_memory=source.in_memory,
        lookup=lookup,
    )


def _with_levels(
    source: Source, factors: Sequence[Factor], summary: RowSummary
) -> tuple[list[Factor], list[Note]]:
    found, notes = list(factors), []
    for i in (i for i, factor in enumerate(factors) if factor.categorical):
        found[i], more = rules.with_levels(factors[i], summary.labels[i], source.columns)
        notes += more
    for name, tested in rules.tested_labels([factor.node for factor in factors]).items():
        notes += rules.absent_label_notes(name, tested, summary.labels[name])
    return found, notes


def _as_stored(source: Source, factors: Sequence[Factor]) -> list[Group]:
    """The columns of labels whose levels are the data's own: none is pooled or filled in."""
    subjects = (f.node.args[0] for f in factors if f.categorical and not f.node.numbers)
    columns = (source.columns[subject.text] for subject in subjects if subject.op == "column")
    return [(c.name,) for c in columns if not c.fills or c.present == source.n_rows]


def _narrowed(
    source: Source, formula: Formula, factors: Sequence[Factor], roles: Roles
) -> tuple[Source, dict[str, bool]]:
    """The source with only the columns in use; and those that each row must have.

    Each of the latter is True if it is read as labels.
    """
    uses = rules.column_uses(*(nodes := [factor.node for factor in factors]))
    for shift in reversed(formula.shifts):
        if shift.is_difference and shift.name in uses:
            uses = rules.column_uses(*(nodes := [*nodes, shift.value]))
    if roles.weights:
        rules.require_numbers(source.columns[roles.weights], "a weight")
        uses[roles.weights] = False
    if roles.time:
        uses.setdefault(roles.time, source.columns[roles.time].kind == "text")
    groups = (*roles.groups, *formula.groups, *(shift.by for shift in formula.shifts))
    uses |= {name: True for name in chain(*groups) if name not in uses}
    shifted = [name for shift in formula.shifts for name in (shift.name, *shift.columns())]
    tested = formula.where.node.columns() if formula.where else []
    columns = {name: source.columns[name] for name in (*uses, *shifted, *tested)}
    for name in (name for name, column in columns.items() if column.kind == "empty"):
        raise InferregError(f"Column '{name}' has no values. Leave it out of the model.")
    stored = {name: column for name, column in columns.items() if not column.is_derived}
    return replace(source, columns=stored), uses


def _encoding(
    source: Source, factors: Sequence[Factor], side: factoring.Side, summary: RowSummary, n_obs: int
) -> Encoding:
    predictors = [factors[i] for i in side.factors]
    users: dict[str, list[Factor]] = {}
    for name, factor in ((name, f) for f in predictors for name in f.node.columns()):
        users.setdefault(name, []).append(factor)
    inputs = [as_used(source.columns[n], summary.ranges.get(n), users[n]) for n in users]
    coded = code_terms(side.terms, predictors, side.intercept)
    encoding = Encoding(factors[0], side.intercept, tuple(predictors), coded, tuple(inputs))
    check_size(n_obs, encoding.width)
    return encoding


def _visits_by_number(labels: Sequence[str]) -> list[str]:
    """If they differ in one number alone, as V2 and V10 do."""
    is_series = len({_NUMBER.sub("#", label) for label in labels}) == 1
    if not is_series or len(_NUMBER.findall(labels[0])) != 1:
        return []
    return sorted(labels, key=lambda label: float(_NUMBER.findall(label)[0]))


def _visits_as_listed(design: Design, noise: Noise) -> list[str]:
    """If every subject's rows come in one order, which leaves no doubt."""
    block = design.gather()
    order = np.argsort(subjects := noise.subjects(block), kind="stable")
    visits, follows = noise.columns(block)[0].argmax(axis=1)[order], np.diff(subjects[order]) == 0
    steps = set(zip(visits[:-1][follows].tolist(), visits[1:][follows].tolist(), strict=True))
    earlier = {j: {a for a, b in steps if b == j != a} for j in range(len(noise.visits))}
    with suppress(CycleError):
        if steps.issuperset(pairwise(found := list(TopologicalSorter(earlier).static_order()))):
            return [noise.visits[j] for j in found]
    return []


def _with_noise(
    design: Design, formula: Formula, sides: Sequence[Encoding], groups: Groupings, source: Source
) -> Design:
    variance = sides[-1] if formula.variance and sides[-1].width else None
    noise = Noise(variance=variance, on_fitted=formula.on_fitted)
    if not (term := formula.correlated):
        return replace(design, noise=noise)
    labels, name, notes = sides[0].factors[0].levels, term.time.label, []
    if len(labels) > _MOST_VISITS or (not labels and sides[0].width > 1):
        cause = f"'{name}' must be one number or date, or have at most {_MOST_VISITS} visits."
        raise InferregError(f"{cause} For more, use ar1() with a number, or a random effect.")
    subject = groups.get(term.subject)
    noise = replace(noise, kind=term.kind, subject=subject, time=sides[0], visits=labels)
    column = source.columns[term.time.node.columns()[0]]
    is_declared = column.order and (column.described.ordered or labels != tuple(sorted(labels)))
    if labels[2:] and column.kind == "text" and not is_declared:
        visits, matters = _visits_by_number(labels), term.kind in ("ar1", "toep")
        if not visits and (visits := _visits_as_listed(design, noise)) and matters:
            message = f"The visits are in the order of the rows: {quoted(visits, _MOST_VISITS)}."
            notes.append(remark("visit_order", f"{message} If that is wrong, number them."))
        if matters and not visits:
            raise InferregError(
                f"{term.kind}() needs the order of '{name}', which neither its labels nor the rows "
                f"show: {quoted(labels)}. Number the visits, or give an ordered categorical."
            )
        noise = replace(noise, visits=tuple(visits) or labels)
    return replace(design, noise=noise, notes=(*design.notes, *notes))


@dataclass(frozen=True)
class OtherColumns:
    """Those of a table that the model does not use. Once pickled, there are none."""

    table: Source
    used: Source

    def __reduce__(self) -> tuple[Any, ...]:
        return OtherColumns, (self.used, self.used)

    def date_orders(self) -> dict[str, str]:
        return date_orders(self.table)

    def groups(self, rows: Array) -> pd.DataFrame:
        names = (name for name in self.table.names if name not in self.used.columns)
        return possible_groups(self.table, names, rows)
