"""A design with some of its columns expanded into smooths, or with the log of its response."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import HELD_VALUES, Block, Design, Task, spans
from inferreg.data.formula.encoding import Factor
from inferreg.data.formula.expression import Node
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_response
from inferreg.data.formula.transforms import KNOT_SAMPLE, KNOTS, TRANSFORMS, smooth_basis
from inferreg.formatting import count, listing
from inferreg.notes import InferregError, Note, remark
from inferreg.parallel import in_order

_FEWEST_KNOTS, _MANY_SMOOTHS = 5, 20  # of those that nobody wrote
ROWS_PER_COLUMN = 3
_SKEWED = 1.0


@dataclass(frozen=True)
class Smooth:
    """What to make of a term of one column."""

    label: str
    knots: int
    is_logged: bool = False


Smooths = Mapping[int, Smooth]  # by the term's position


def is_skewed(values: Array, least: float) -> bool:
    """Whether they are positive, with a long right tail that their log would draw in."""

    def skewness(x: Array) -> float:
        return float(np.mean(((x - x.mean()) / (x.std() or 1)) ** 3))

    return bool(least > 0) and skewness(values) > max(_SKEWED, 2 * abs(skewness(np.log(values))))


def usual_smooths(design: Design, logs: bool = False) -> dict[int, Smooth]:
    """For each number that is a term alone, and has enough distinct values; if the rows allow."""
    encoding, distinct, found = design.encoding, dict[int, int](), {}
    inputs, sample = {item.name: item for item in encoding.inputs}, design.working_sample(0)[0]
    uses = Counter(name for term in encoding.terms for name in encoding.columns_of(term))
    for at, (term, span) in enumerate(zip(encoding.terms, encoding.spans, strict=True)):
        node = encoding.factors[term.factors[0]].node
        is_alone = node.op == "column" and term.label == node.text and uses[node.text] == 1
        if is_alone and (size := len(np.unique(sample.x[:, span.start]))) >= _FEWEST_KNOTS:
            distinct[at] = size
    rows = design.n_obs - sum(grouping.size for grouping in design.absorbed)
    spare = rows / ROWS_PER_COLUMN - design.width
    is_roomy = len(distinct) <= _MANY_SMOOTHS and len(distinct) * (KNOTS - 2) <= spare
    most = KNOTS if is_roomy else _FEWEST_KNOTS
    for at, size in distinct.items() if len(distinct) * (most - 2) <= spare else ():
        item, values = inputs[encoding.terms[at].label], sample.x[:, encoding.spans[at].start]
        is_logged = logs and item.kind == "number" and is_skewed(values, item.low)
        inside = f"log({quote_name(item.name)})" if is_logged else quote_name(item.name)
        label = f"s({inside})" if is_roomy else f"s({inside}, k={most})"
        found[at] = Smooth(label, min(most, size), is_logged)
    return found


def _expanded(nodes: Mapping[int, tuple[Node, bool]], width: int, block: Block) -> Block:
    x, start, at = np.empty((width, len(block))), 0, 0
    for j, (node, is_logged) in sorted(nodes.items()):
        x[at : (at := at + j - start)] = block.x[:, start:j].T
        values = np.log(block.x[:, j]) if is_logged else block.x[:, j]
        basis = TRANSFORMS["s"].apply(values, node.numbers, node.learned).T
        x[at : (at := at + len(basis))], start = basis, j + 1
    x[at:] = block.x[:, start:].T
    return replace(block, x=x.T)


def _map_expanded(plain: Design, expand: partial[Block], width: int, task: Task) -> Iterator[Any]:
    def in_parts(block: Block) -> list[Any]:
        """So that none holds more values than a block did before."""
        return list(in_order(lambda rows: task(expand(block.take(rows))), spans(len(block), width)))

    return chain.from_iterable(plain.map(in_parts))


def _knot_notes(asked: list[Smooth], made: list[Factor], n: int) -> Iterator[Note]:
    pairs = zip(asked, (factor.width(False) + 1 for factor in made), strict=True)
    if fewer := listing(f"'{smooth.label}' has {k}" for smooth, k in pairs if k < smooth.knots):
        yield remark("tied_knots", f"A smooth has no more knots than distinct values: {fewer}.")
    if n > KNOT_SAMPLE:
        yield remark("sampled_knots", f"The smooths' knots are quantiles of {KNOT_SAMPLE:,} rows.")


def with_smooths(design: Design, smooths: Smooths) -> Design:
    """Of a design whose effects are yet to be absorbed."""
    if not smooths:
        return design
    encoding, factors, terms = design.encoding, [*design.encoding.factors], [*design.encoding.terms]
    columns = np.array([encoding.spans[at].start for at in smooths])
    narrow = design.transformed(lambda block: replace(block, x=block.x.T[columns].T))
    pairs = zip(narrow.sample(KNOT_SAMPLE, 0)[0].x.T, smooths.values(), strict=True)
    asked, nodes = [(np.log(x) if s.is_logged else x, s.knots) for x, s in pairs], {}
    bases = list(in_order(lambda pair: smooth_basis(*pair), asked))
    for (at, smooth), j, learned in zip(smooths.items(), columns.tolist(), bases, strict=True):
        inner = factors[i := terms[at].factors[0]].node
        inner = Node("log", (inner,)) if smooth.is_logged else inner
        if not learned:
            raise InferregError(f"'{smooth.label}' needs 3 distinct values. Write it without s().")
        node = Node("s", (inner,), numbers=(len(learned) ** 0.5,), learned=learned)
        factors[i], terms[at] = Factor(smooth.label, node), replace(terms[at], label=smooth.label)
        nodes[j] = node, smooth.is_logged
    wider = replace(encoding, factors=tuple(factors), terms=tuple(terms))
    if (size := wider.width + encoding.intercept) >= design.n_obs:
        raise InferregError(
            f"There are too few rows: {design.n_obs:,}, for {count(size, 'coefficient')}. Use "
            "fewer smooths, or give them fewer knots, as in s(x, k=4)."
        )
    expand = partial(_expanded, nodes, wider.width)
    made = [factors[terms[at].factors[0]] for at in smooths]
    notes = (*design.notes, *_knot_notes(list(smooths.values()), made, design.n_obs))
    found = replace(design, encoding=wider, map=partial(_map_expanded, design, expand, wider.width))
    pivot = expand(Block(design.pivot[None, :-1], one := np.zeros(1), None, one, one)).x[0]
    found = replace(found, notes=notes, sparse=None, pivot=np.r_[pivot, design.pivot[-1]])
    return found.with_rows(found.gather()) if design.n_obs * wider.width <= HELD_VALUES else found


def _logged(block: Block) -> Block:
    return replace(block, y=np.log(block.y))


def with_log_response(design: Design) -> Design:
    node = design.encoding.response.node
    response = Factor(f"log({quote_name(node.text)})", Node("log", (node,)))
    pivot = np.r_[design.pivot[:-1], np.log(design.pivot[-1])]
    origin = replace(design.origin, formula=with_response(design.origin.formula, "log"))
    encoding = replace(design.encoding, response=response)
    return replace(design.transformed(_logged), encoding=encoding, origin=origin, pivot=pivot)
