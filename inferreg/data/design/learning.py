"""What a formula's factors learn from the usable rows: centres, scales, knots and labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.data.design.grouping import Roles
from inferreg.data.design.screening import Census, Screen, describe
from inferreg.data.formula import comparisons
from inferreg.data.formula import terms as rules
from inferreg.data.formula.encoding import Encoding, Factor
from inferreg.data.formula.expression import Node, evaluate
from inferreg.data.formula.transforms import KNOT_SAMPLE, SPLINES, TRANSFORMS, Summary
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import count
from inferreg.notes import Note, remark

Usable = Callable[[Source, Sequence[Factor]], Screen]  # the rows that would be fitted


def _unlearned(node: Node) -> bool:
    return any(part.op in TRANSFORMS and not part.learned for part in node.walk())


def _ready_calls(node: Node) -> Iterator[Node]:
    """The largest calculations within `node` that can already be evaluated."""
    if node.op == "C" or _unlearned(node):
        for arg in node.args:
            yield from _ready_calls(arg)
    elif node.op != "column" and node.columns():
        yield node


def screen_of(
    source: Source, factors: Sequence[Factor], uses: Mapping[str, bool], roles: Roles
) -> Screen:
    lacking = [name for name in uses if source.columns[name].present != source.n_rows]
    shifts = [name for name in lacking if source.columns[name].is_derived]
    incomplete = {name: uses[name] for name in lacking if name not in shifts}
    calls = [(f.label, call) for f in factors if f.node.args for call in _ready_calls(f.node)]
    return Screen(incomplete, roles.weights, calls, shifts)


def _summaries(screen: Screen, nodes: Sequence[Node], chunk: Chunk) -> list[Summary]:
    rows = np.flatnonzero(screen.keep(chunk))
    values = ((node.op, evaluate(node.args[0], chunk)[rows]) for node in nodes if len(rows))
    with np.errstate(all="ignore"):
        return [Summary.of(op, value, rows + chunk.offset) for op, value in values]


def with_learning(source: Source, factors: list[Factor], usable: Usable) -> list[Factor]:
    """Teach each transform its centre, scale or knots, innermost first, from the usable rows."""
    while pending := {
        node: factor.label
        for factor in factors
        for node in factor.node.walk()
        if node.op in TRANSFORMS and not node.learned and not _unlearned(node.args[0])
    }:
        screen = usable(source, factors)
        totals: list[Summary] = []
        for part in source.map(partial(_summaries, screen, list(pending))):
            totals = [a + b for a, b in zip(totals, part, strict=False)] or totals or part
        if not totals:
            census_of(source, screen, [])  # says why no row is left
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


def as_taught(factors: Sequence[Factor], like: Encoding) -> list[Factor]:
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
        census.labels[key] = factor.labels(chunk).counts(keep)
    gaps = {
        name: chunk.gaps(name) & keep for name in screen.incomplete if chunk.columns[name].fills
    }
    census.filled.update({name: int(rows.sum()) for name, rows in gaps.items()})
    census.filled[""] = int(np.sum(np.any(list(gaps.values()), axis=0)))
    if keep.any() and screen.can_drop:
        for name, column in chunk.columns.items():
            if column.kind != "text" and not column.fault and not column.marks:
                values = chunk.numbers(name)[keep]
                if len(values := values[~np.isnan(values)]):  # a label's gaps may be kept
                    census.ranges[name] = float(values.min()), float(values.max())
    return census


def census_of(source: Source, screen: Screen, factors: Sequence[Factor]) -> Census:
    """Labels are keyed by a factor's position, or by name for tested columns."""
    categoricals = {i: factor for i, factor in enumerate(factors) if factor.categorical}
    labelled: dict[int | str, Factor] = dict(categoricals.items())
    for name in comparisons.tested_labels([f.node for f in factors]):
        labelled[name] = Factor(name, Node("C", (Node("column", text=name),)))
    if not (labelled or screen.can_drop):
        return Census(list(source.sizes))
    census = Census()
    for part in source.map(partial(_count, screen, labelled)):
        census.absorb(part)
        for i in (i for i, factor in categoricals.items() if not factor.node.numbers):
            rules.check_levels(labelled[i].label, len(census.labels[i]))
    if not sum(census.kept):
        causes = "; ".join(f"{item.rows:,} for {describe(item)}" for item in census.dropped())
        raise InferregError(f"No row can be used. Rows are left out as follows: {causes}.")
    return census
