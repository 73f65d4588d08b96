"""Columns that hold the square or the product of others, and so cannot stay fixed as those move."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from inferreg.arrays import Array, ratio
from inferreg.data.formula.expression import Node
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_replaced
from inferreg.formatting import listing
from inferreg.inference.effects.grids import Inputs
from inferreg.notes import Note, Remedy, remark

_MOST_MULTIPLIED = 300  # columns; the search grows as their cube
_SCREENED_ROWS = 256
_ROUNDING = 1e-4  # what a relation may leave, of the variance that a straight line leaves


@dataclass(frozen=True)
class StoredTerm:
    column: str
    sources: tuple[str, ...]  # multiplied together: a square has one name twice
    node: Node  # gives the column from its sources

    @property
    def spelling(self) -> str:
        names = [quote_name(name) for name in self.sources]
        return f"I({names[0]}^{len(names)})" if len(set(names)) == 1 else ":".join(names)

    @property
    def description(self) -> str:
        if len(set(self.sources)) > 1:
            return f"the product of '{self.sources[0]}' and '{self.sources[1]}'"
        return f"the {'square' if len(self.sources) == 2 else 'cube'} of '{self.sources[0]}'"


def _number(value: float) -> Node:
    return Node("number", numbers=(float(value),))


def _product(*nodes: Node) -> Node:
    return reduce(lambda a, b: Node("*", (a, b)), nodes)


def _unexplained(target: Array, *columns: Array) -> tuple[float, Array]:
    x = np.column_stack(columns)
    scale = np.abs(x).max(axis=0)
    coef = np.linalg.lstsq(x / np.where(scale > 0, scale, 1), target, rcond=None)[0]
    coef = np.nan_to_num(ratio(coef, scale))
    return float(np.sum((target - x @ coef) ** 2)), coef


def _confirmed(inputs: Inputs, column: str, sources: tuple[str, ...]) -> StoredTerm | None:
    """Over the whole sample. The column may be in other units, and a square may be centred."""
    target, values = inputs.sample.numbers(column), [inputs.sample.numbers(n) for n in sources]
    one, nodes = np.ones(len(target)), [Node("column", text=name) for name in sources]
    straight = _unexplained(target - target.mean(), one, *(v - v.mean() for v in values))[0]
    if straight <= 1e-12 * np.sum(target**2):
        return None
    left, (unit,) = _unexplained(target, np.prod(values, axis=0))
    if left <= _ROUNDING * straight:
        return StoredTerm(column, sources, _product(_number(unit), *nodes))
    if sources == sources[:1] * 2 and len(np.unique(values[0])) >= 6:
        x = values[0] - values[0].mean()
        left, (height, slope, unit) = _unexplained(target, one, x, x**2)
        is_parabola = left <= _ROUNDING * straight
        if is_parabola and abs(height - slope**2 / (4 * unit)) <= 1e-3 * target.std():
            centred = Node("-", (nodes[0], _number(values[0].mean() - slope / (2 * unit))))
            return StoredTerm(column, sources, _product(_number(unit), centred, centred))
    return None


def _unit_length(x: Array) -> Array:
    return np.nan_to_num(ratio(x, np.sqrt(np.sum(x * x, axis=0))))


def _candidates(x: Array) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each column, with the powers and products that it is most nearly a multiple of."""
    x, p = _unit_length(x), x.shape[1]
    centred = _unit_length(x - x.mean(axis=0))
    bends = centred**2 - np.mean(centred**2, axis=0)
    bends = _unit_length(bends - centred * np.sum(bends * centred, axis=0))
    # What a parabola in each column leaves of each other, beside what a line leaves.
    straight = 1 - (centred.T @ centred) ** 2
    parabolic = (straight - (bends.T @ centred) ** 2 < _ROUNDING * straight) & (straight > 1e-12)
    yield from ((j, (a, a)) for a, j in zip(*np.nonzero(parabolic), strict=True))
    cubic = np.abs(_unit_length(x**3).T @ x)
    np.fill_diagonal(cubic, 0)
    yield from ((j, (a, a, a)) for j, a in enumerate(cubic.argmax(axis=0)) if cubic[a, j] > 0.9999)
    best, pairs = np.full(p, 0.9999), {}
    for a in range(p if p <= _MOST_MULTIPLIED else 0):
        alike = np.abs(_unit_length(x[:, a:] * x[:, [a]]).T @ x)
        alike[:, a] = alike[0] = alike[np.arange(p - a), np.arange(a, p)] = 0
        for j in np.flatnonzero(alike.max(axis=0) > best).tolist():
            best[j], pairs[j] = alike[:, j].max(), (a, a + alike[:, j].argmax())
    yield from pairs.items()


def stored_terms(inputs: Inputs) -> list[StoredTerm]:
    """None of them is a source of itself, even by way of another."""
    plain = (name for name, uses in inputs.factors.items() if not any(f.categorical for f in uses))
    names = [name for name in plain if inputs.item(name).kind != "text"]
    if not 1 < len(names) <= 2_000 or inputs.sample.size < 8:
        return []
    rows = slice(None, None, max(inputs.sample.size // _SCREENED_ROWS, 1))
    x = np.column_stack([inputs.sample.numbers(name)[rows] for name in names])
    found: dict[str, StoredTerm] = {}
    for j, sources in _candidates(x / np.maximum(np.abs(x).max(axis=0), 1e-300)):
        if names[j] in found or any(f.node.op != "column" for f in inputs.factors[names[j]]):
            continue
        if term := _confirmed(inputs, names[j], tuple(names[i] for i in sources)):
            found[term.column] = term

    def circular(name: str, seen: tuple[str, ...] = ()) -> bool:
        sources = found[name].sources if name in found else ()
        return name in seen or any(circular(other, (*seen, name)) for other in sources)

    return [term for name, term in found.items() if not circular(name)]


def stored_term_note(inputs: Inputs, terms: list[StoredTerm], consequence: str) -> Note:
    facts = listing((f"'{term.column}' is {term.description}" for term in terms), 3)
    spellings, origin = {term.column: term.spelling for term in terms}, inputs.design.origin
    remedy = f"Write {listing(spellings.values(), 3)} in a formula instead."
    if origin.has_formula:
        remedy = f"Use {Remedy('formula', with_replaced(origin.formula, spellings))}."
    names = [name for term in terms for name in (term.column, *term.sources)]
    return remark("stored_term", f"Column {facts}. {consequence} {remedy}", names)
