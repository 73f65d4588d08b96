"""From a source and a formula to a `Design`, settling everything over the whole of the data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from inferreg.data.cells.columns import column_notes
from inferreg.data.cells.survey import sorted_labels
from inferreg.data.design import mistakes
from inferreg.data.design.blocks import (
    Design,
    Grouping,
    Origin,
    check_size,
)
from inferreg.data.design.inputs import input_rows, map_inputs
from inferreg.data.design.passes import Encoder, design_passes
from inferreg.data.design.screening import Census, Screen, describe, dropped_notes
from inferreg.data.design.spelling import with_spellings
from inferreg.data.design.time_order import date_orders
from inferreg.data.formula import comparisons
from inferreg.data.formula import terms as rules
from inferreg.data.formula.encoding import Encoding, Factor, Input, code_terms
from inferreg.data.formula.expression import Node, evaluate
from inferreg.data.formula.parsing import Formula
from inferreg.data.formula.transforms import KNOT_SAMPLE, SPLINES, TRANSFORMS, Summary
from inferreg.data.readers.files import without_totals
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import count
from inferreg.notes import Note, condensed, remark
from inferreg.progress import announce

_HELD_VALUES = 1 << 21  # a design this small is encoded once and kept


@dataclass(frozen=True)
class Roles:
    """Columns that describe the rows instead of predicting."""

    weights: str | None = None
    clusters: tuple[str, ...] = ()
    folds: str | None = None

    @property
    def groupings(self) -> tuple[str, ...]:
        return (*self.clusters, *filter(None, [self.folds]))

    @property
    def names(self) -> tuple[str, ...]:
        return (*filter(None, [self.weights]), *self.groupings)


def build_design(source: Source, formula: Formula, roles: Roles, intercept: bool) -> Design:
    announce("Reading the data")
    wanted = source.names if formula.has_dot else (*formula.columns(), *roles.names)
    source = source.surveyed([name for name in dict.fromkeys(wanted) if name not in source.extras])
    source = without_totals(source) if formula.sets_aside else source
    if not source.n_rows:
        raise InferregError("The data has no rows.")
    factors, terms, has_intercept, notes = _factors(source, formula, roles)
    table = source
    source, uses = _narrowed(source, factors, roles)
    source, more = with_spellings(source, uses)
    notes += more + mistakes.code_notes(source, (name for name in uses if not uses[name]))
    asked, factors = factors, _learn(source, factors, uses, roles)
    screen = _screen(source, factors, uses, roles)
    census = _census(source, screen, factors, roles)
    n_obs, dropped = sum(census.kept), census.dropped()
    for i in (i for i, factor in enumerate(factors) if factor.categorical):
        factors[i], more = rules.with_levels(factors[i], census.labels[i], source.columns)
        notes += more
    for name, tested in comparisons.tested_labels([factor.node for factor in factors]).items():
        notes += comparisons.absent_label_notes(name, tested, census.labels[name])
    weights = "" if roles.weights in source.extras else roles.weights
    if roles.weights:
        largest = census.ranges[roles.weights][1]
        notes += mistakes.weight_notes(weights or "", census.whole_weights, largest)
    encoding = _encoding(source, factors, terms, has_intercept and intercept, census, n_obs)
    notes += mistakes.empty_cell_notes(source, screen, encoding)

    groups = [sorted_labels(census.labels[name]) for name in roles.groupings]
    offsets, starts = (np.cumsum([0, *sizes]) for sizes in (source.sizes, census.kept))
    encoder = Encoder(
        encoding,
        screen,
        [
            (name, {label: i for i, label in enumerate(labels)})
            for name, labels in zip(roles.groupings, groups, strict=True)
        ],
        dict(zip(offsets.tolist(), starts.tolist(), strict=True)),
    )
    groupings = [Grouping(n, len(groups[i]), i) for i, n in enumerate(roles.groupings)]
    read = column_notes([source.columns[name] for name in uses], set(filter(uses.get, uses)))
    inputs = partial(input_rows, source, encoding), partial(map_inputs, source, screen)
    origin = Origin(
        source.label, formula.text, source.n_rows, dropped, source.index, source.digest, *inputs
    )
    titles = {name: c.described.title for name, c in source.columns.items() if c.described.title}
    small = source.in_memory and n_obs * encoding.width <= _HELD_VALUES
    blocks, pivot = design_passes(source, encoder, census.kept, small or encoding.width >= n_obs)
    return Design(
        encoding,
        n_obs,
        replace(
            origin,
            has_formula=formula.sets_aside,
            titles=titles,
            date_orders=partial(date_orders, table),
        ),
        blocks,
        pivot,
        weights=weights,
        clusters=tuple(groupings[: len(roles.clusters)]),
        folds=groupings[-1] if roles.folds else None,
        response_inputs=tuple(
            Input(name, "text" if labels else "number", seconds=source.columns[name].seconds)
            for name, labels in rules.column_uses(encoding.response.node, {}).items()
        ),
        notes=(
            *condensed([*source.notes, *read]),
            *condensed(notes),
            *dropped_notes(dropped, source.n_rows),
            *_knot_notes(asked, factors, n_obs),
        ),
    )


def _factors(
    source: Source, formula: Formula, roles: Roles
) -> tuple[list[Factor], list[tuple[int, ...]], bool, list[Note]]:
    """The response and then the predictors; the terms, among those; and any intercept."""
    columns, (dot, notes) = source.columns, rules.dot_columns(source, formula, roles.names)
    numeric = {name for name, c in columns.items() if c.kind == "number" and not c.is_categorical}
    right = formula.expand(dot, numeric)
    if any(term[0].node == formula.response.node for term in right.terms if len(term) == 1):
        raise InferregError(f"'{formula.response.label}' is both the response and a predictor.")
    position = {atom: i for i, atom in enumerate(dict.fromkeys(chain(*right.terms, right.offsets)))}
    terms = [tuple(position[atom] for atom in term) for term in right.terms]
    predictors = [rules.predictor_factor(atom, columns) for atom in position]
    response = rules.response_factor(formula.response, columns)
    response, said = rules.less_offsets(response, right.offsets)
    factors = [response, *predictors]
    for i, factor in ((i, factor) for i, factor in enumerate(factors) if factor.node.args):
        notes += comparisons.date_notes(factor.label, factor.node, columns)
        factors[i] = replace(factor, node=comparisons.in_column_zones(factor.node, columns))
    return factors, terms, right.intercept, [*notes, *right.notes, *said]


def _narrowed(
    source: Source, factors: Sequence[Factor], roles: Roles
) -> tuple[Source, dict[str, bool]]:
    """The source with only the columns in use; and for each, whether it is read as labels."""
    uses: dict[str, bool] = {}
    for factor in factors:
        rules.column_uses(factor.node, uses)
    if roles.weights:
        rules.require_numbers(source.columns[roles.weights], "a weight")
        uses[roles.weights] = False
    uses |= {name: True for name in roles.groupings if name not in uses}
    for name in uses:
        if source.columns[name].kind == "empty":
            raise InferregError(f"Column '{name}' has no values. Leave it out of the model.")
    return replace(source, columns={name: source.columns[name] for name in uses}), uses


def _unlearned(node: Node) -> bool:
    return any(part.op in TRANSFORMS and not part.learned for part in node.walk())


def _ready_calls(node: Node) -> Iterator[Node]:
    """The largest calculations within `node` that can already be evaluated."""
    if node.op == "C" or _unlearned(node):
        for arg in node.args:
            yield from _ready_calls(arg)
    elif node.op != "column" and node.columns():
        yield node


def _screen(
    source: Source, factors: Sequence[Factor], uses: Mapping[str, bool], roles: Roles
) -> Screen:
    incomplete = {
        n: labels for n, labels in uses.items() if source.columns[n].present != source.n_rows
    }
    calls = [(f.label, call) for f in factors if f.node.args for call in _ready_calls(f.node)]
    return Screen(incomplete, roles.weights, calls)


def _summaries(screen: Screen, nodes: Sequence[Node], chunk: Chunk) -> list[Summary]:
    rows = np.flatnonzero(screen.keep(chunk))
    values = ((node.op, evaluate(node.args[0], chunk)[rows]) for node in nodes if len(rows))
    with np.errstate(all="ignore"):
        return [Summary.of(op, value, rows + chunk.offset) for op, value in values]


def _learn(
    source: Source, factors: list[Factor], uses: Mapping[str, bool], roles: Roles
) -> list[Factor]:
    """Teach each transform its centre, scale or knots, innermost first, from the usable rows."""
    while pending := {
        node: factor.label
        for factor in factors
        for node in factor.node.walk()
        if node.op in TRANSFORMS and not node.learned and not _unlearned(node.args[0])
    }:
        screen = _screen(source, factors, uses, roles)
        totals: list[Summary] = []
        for part in source.map(partial(_summaries, screen, list(pending))):
            totals = [a + b for a, b in zip(totals, part, strict=False)] or totals or part
        if not totals:
            _census(source, screen, [], roles)  # says why no row is left
        learned = {}
        for (node, label), summary in zip(pending.items(), totals, strict=True):
            try:
                learned[node] = tuple(map(float, TRANSFORMS[node.op].learn(summary, node.numbers)))
            except InferregError as error:
                raise InferregError(f"'{label}' cannot be computed: {error}.") from None
        factors = [replace(factor, node=_taught(factor.node, learned)) for factor in factors]
    return factors


def _taught(node: Node, learned: Mapping[Node, tuple[float, ...]]) -> Node:
    if node in learned:
        numbers = node.numbers
        if node.op in SPLINES:  # ties may have left fewer inner knots
            numbers = (numbers[0], len(learned[node]) - 2.0, *numbers[2:])
        return replace(node, numbers=numbers, learned=learned[node])
    return replace(node, args=tuple(_taught(arg, learned) for arg in node.args))


def _knot_notes(asked: Sequence[Factor], factors: Sequence[Factor], n_obs: int) -> Iterator[Note]:
    for before, factor in zip(asked, factors, strict=True):
        if factor.node.op not in SPLINES:
            continue
        if n_obs > KNOT_SAMPLE and len(factor.node.numbers) == 2:
            message = f"The knots of '{factor.label}' are quantiles of {KNOT_SAMPLE:,} rows."
            yield remark("sampled_knots", message)
        if (width := factor.width(False)) < before.width(False):
            message = (
                f"Tied values leave '{factor.label}' fewer knots: it has {count(width, 'term')}."
            )
            yield remark("tied_knots", message)


def _count(screen: Screen, labelled: Mapping[int | str, Factor], chunk: Chunk) -> Census:
    census = Census(losses=Counter())
    keep = screen.keep(chunk, census.losses)
    census.kept.append(int(keep.sum()))
    if screen.weights:
        census.whole_weights = not np.any(chunk.numbers(screen.weights)[keep] % 1)
    for key, factor in labelled.items():
        labels = factor.labels(chunk)
        census.labels[key] = {labels.names[code] for code in pd.unique(labels.codes[keep])}
    if keep.any() and (screen.incomplete or screen.weights or screen.calls):
        for name, column in chunk.columns.items():
            if column.kind != "text" and not column.fault:
                values = chunk.numbers(name)[keep]
                census.ranges[name] = float(values.min()), float(values.max())
    return census


def _census(source: Source, screen: Screen, factors: Sequence[Factor], roles: Roles) -> Census:
    """Labels are keyed by a factor's position, or by name for groupings and tested columns."""
    categoricals = {i: factor for i, factor in enumerate(factors) if factor.categorical}
    labelled: dict[int | str, Factor] = dict(categoricals.items())
    for name in (*roles.groupings, *comparisons.tested_labels([f.node for f in factors])):
        labelled[name] = Factor(name, Node("C", (Node("column", text=name),)))
    if not (labelled or screen.incomplete or screen.weights or screen.calls):
        return Census(list(source.sizes))
    census = Census()
    for part in source.map(partial(_count, screen, labelled)):
        census.absorb(part)
        for i in categoricals:
            rules.check_levels(labelled[i].label, len(census.labels[i]))
    if not sum(census.kept):
        causes = "; ".join(f"{item.rows:,} for {describe(item)}" for item in census.dropped())
        raise InferregError(f"No row can be used. Rows are left out as follows: {causes}.")
    return census


def _encoding(
    source: Source,
    factors: Sequence[Factor],
    terms: Sequence[tuple[int, ...]],
    intercept: bool,
    census: Census,
    n_obs: int,
) -> Encoding:
    response, *predictors = factors
    inputs = []
    for name in dict.fromkeys(name for factor in predictors for name in factor.node.columns()):
        column = source.columns[name]
        if column.kind == "text" or column.fault or column.spelled or column.value_names:
            names = tuple(column.value_names.values())
            inputs.append(
                Input(name, "text", codes=tuple(map(float, column.value_names)), names=names)
            )
        else:
            known = census.ranges.get(name, (column.tally.low, column.tally.high))
            inputs.append(Input(name, column.kind, *known, column.zone, column.seconds))
    coded = code_terms(terms, predictors, intercept)
    encoding = Encoding(response, intercept, tuple(predictors), coded, tuple(inputs))
    check_size(n_obs, encoding.width)
    if not encoding.names and not intercept:
        raise InferregError("The model has no terms and no intercept.")
    return encoding
