"""How columns become a matrix of terms. Plain records, so that a fit can be saved and replayed."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Protocol

import numpy as np

from inferreg.arrays import Array
from inferreg.data.formula.expression import SUM_CODING, Node, Shift, evaluate
from inferreg.data.formula.transforms import basis_width
from inferreg.data.sources.source import Labels
from inferreg.notes import InferregError

INTERCEPT = "Intercept"
MISSING_LEVEL, OTHER_LEVEL = "(missing)", "(other)"  # for gaps, and for rare levels
MIX = -2  # as a categorical's value: each level, in the share of the rows that it had in the fit


class Rows(Protocol):
    """What a factor is evaluated on."""

    def numbers(self, name: str) -> Array: ...

    def decimals(self, name: str) -> Array: ...

    def labels(self, name: str) -> Labels: ...


@dataclass(frozen=True)
class Input:
    """A column that the predictors use, and the range of its values in the fit."""

    name: str
    kind: str  # number, boolean, date or text
    low: float = math.nan
    high: float = math.nan
    zone: str = ""  # of dates
    seconds: float = 0  # in one unit, of durations
    codes: tuple[float, ...] = ()  # of labels that were stored as numbers, with these names
    names: tuple[str, ...] = ()
    is_filled: bool = False  # a gap takes `fill`; or if that is NaN, a level of its own
    fill: float = math.nan
    marks: str = ""  # the input whose gaps this one is 1 at
    stored: str = ""  # the data's kind, where numbers have become text to admit a further level


@dataclass(frozen=True)
class Factor:
    """One column or call of the formula. A categorical's node is C(...)."""

    label: str
    node: Node
    levels: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()  # of the rows at each level
    pooled: tuple[str, ...] = ()  # the labels that make up `OTHER_LEVEL`

    @classmethod
    def of_column(cls, name: str) -> "Factor":
        return cls(name, Node("column", text=name))

    @property
    def categorical(self) -> bool:
        return self.node.op == "C"

    @property
    def summed(self) -> bool:
        """Whether its reduced form leaves out the last level, as minus the sum of the others."""
        return self.categorical and self.node.text == SUM_CODING

    def labels(self, chunk: Rows) -> Labels:
        subject = self.node.args[0]
        if subject.op == "column":
            return chunk.labels(subject.text)
        values = evaluate(subject, chunk, as_typed=True)
        return Labels.of(np.where(np.isfinite(values), values, np.nan))

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Older saved results name a float32 level by all the digits of its float64 form."""
        positions = {level: i for i, level in enumerate(self.levels)}
        for level in (level for level in self.levels if re.fullmatch(r"-?\d{1,7}\.\d{9,}", level)):
            if float(np.float32(level)) == float(level):
                positions.setdefault(str(np.float32(level)), positions[level])
        return positions | dict.fromkeys(self.pooled, positions.get(OTHER_LEVEL, -1))

    def values(self, chunk: Rows) -> Array:
        """Numbers; or for a categorical, positions in `levels`, with -1 for any other label."""
        if self.categorical:
            return self.labels(chunk).recoded(self._positions)
        return evaluate(self.node, chunk)

    def coded(self, values: Array, reduced: bool) -> Array:
        """From its `values`, a row for each of its columns."""
        if self.counts and np.any(values == MIX):
            mix = self.coded(np.arange(len(self.levels)), reduced) @ self.counts / sum(self.counts)
            return np.where(values == MIX, mix[:, None], self.coded(np.maximum(values, 0), reduced))
        if reduced and self.summed:
            last = len(self.levels) - 1
            return np.asarray(1.0 * (np.arange(last)[:, None] == values) - (values == last))
        if self.levels:
            return np.asarray(np.arange(int(reduced), len(self.levels))[:, None] == values)
        return values[None] if values.ndim == 1 else values.T

    def names(self, reduced: bool) -> list[str]:
        if self.categorical:
            if reduced and self.summed:
                return [f"{self.label}[S.{level}]" for level in self.levels[:-1]]
            if reduced:
                return [f"{self.label}[T.{level}]" for level in self.levels[1:]]
            return [f"{self.label}[{level}]" for level in self.levels]
        width = basis_width(self.node.op, self.node.numbers)
        return [f"{self.label}[{i}]" for i in range(1, width + 1)] or [self.label]

    def width(self, reduced: bool) -> int:
        return len(self.names(reduced))


@dataclass(frozen=True)
class Product:
    """Factors multiplied together; a `reduced` categorical leaves out its reference level."""

    factors: tuple[int, ...]
    reduced: tuple[bool, ...]


@dataclass(frozen=True)
class Term:
    label: str
    factors: tuple[int, ...]
    products: tuple[Product, ...]


@dataclass(frozen=True)
class Clock:
    """How a column of times is counted in periods."""

    column: str
    unit: str  # plain, months or weekdays; or order, where only the sequence is known
    step: float = 1  # one period, in that unit
    kind: str = "number"  # the column's; or the form of dates that are numbers, such as yyyymm
    order: tuple[str, ...] = ()  # of labels, if the data declares one


@dataclass(frozen=True)
class Encoding:
    response: Factor
    intercept: bool
    factors: tuple[Factor, ...]  # an offset is one that is in no term
    terms: tuple[Term, ...]
    inputs: tuple[Input, ...]
    shifts: tuple[Shift, ...] = ()  # the inputs that lag and diff make
    clock: Clock | None = None  # that they follow

    def followed_by(self, other: "Encoding") -> "Encoding":
        """With the other's columns after its own. Their names may repeat."""
        at, known = len(self.factors), {item.name for item in self.inputs}

        def moved(factors: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(i + at for i in factors)

        terms = list(self.terms)
        for term in other.terms:
            products = tuple(Product(moved(p.factors), p.reduced) for p in term.products)
            terms.append(Term(term.label, moved(term.factors), products))
        factors = (*self.factors, *other.factors)
        inputs = (*self.inputs, *(item for item in other.inputs if item.name not in known))
        return replace(self, factors=factors, terms=tuple(terms), inputs=inputs)

    def _parts(self, item: Product) -> list[tuple[Factor, bool]]:
        return [(self.factors[i], r) for i, r in zip(item.factors, item.reduced, strict=True)]

    def columns_of(self, term: Term) -> frozenset[str]:
        """The inputs that it uses."""
        return frozenset(name for i in term.factors for name in self.factors[i].node.columns())

    def factors_behind(self, columns: Array) -> frozenset[int]:
        """Those of the terms with any of these columns, which are a mask; and any offset."""
        pairs = zip(self.terms, self.spans, strict=True)
        before = np.r_[0, np.cumsum(columns)].tolist()
        used = (i for t, span in pairs if before[span.stop] > before[span.start] for i in t.factors)
        return frozenset([*used, *(i for i, f in enumerate(self.factors) if f.node.op == "offset")])

    def inputs_of(self, factors: Iterable[int]) -> list[Input]:
        """What these are calculated from. A mark of gaps brings the column that it marks."""
        names = {name for i in factors for name in self.factors[i].node.columns()}
        names |= {item.marks for item in self.inputs if item.name in names}
        return [item for item in self.inputs if item.name in names]

    @cached_property
    def spans(self) -> list[range]:
        """Each term's columns. The intercept is not a column."""
        spans, end = [], 0
        for term in self.terms:
            width = sum(math.prod(f.width(r) for f, r in self._parts(p)) for p in term.products)
            spans.append(range(end, end := end + width))
        return spans

    @cached_property
    def smooths(self) -> dict[int, Factor]:
        """By the position of their terms."""
        firsts = enumerate(self.factors[term.factors[0]] for term in self.terms)
        return {at: factor for at, factor in firsts if factor.node.op == "s"}

    @property
    def smooth_names(self) -> list[str]:
        """Their columns, whose coefficients mean nothing one by one."""
        return [self.names[j] for at in self.smooths for j in self.spans[at]]

    @property
    def bends(self) -> list[range]:
        """The penalised columns of each smooth: all but its first, which is a line."""
        return [self.spans[at][1:] for at in self.smooths]

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.terms else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names; within a product the first factor varies fastest."""
        items = (reversed(self._parts(item)) for term in self.terms for item in term.products)
        products = (product(*(f.names(r) for f, r in parts)) for parts in items)
        names = [":".join(reversed(words)) for columns in products for words in columns]
        names = [f"`{name}`" if name == INTERCEPT else name for name in names]
        if repeated := [name for name, n in Counter(names).items() if n > 1]:
            raise InferregError(f"Two terms would be named '{repeated[0]}'. Rename a column.")
        return tuple(names)

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Coefficient arrays always start with the intercept, which is 0 if there is none."""
        return (INTERCEPT, *self.names)

    @property
    def shown_names(self) -> tuple[str, ...]:
        return self.coefficient_names[not self.intercept :]

    @property
    def predictors(self) -> list[str]:
        """The input columns, less any that are only in an offset, or only mark gaps."""
        used = {name for f in self.factors if f.node.op != "offset" for name in f.node.columns()}
        return [item.name for item in self.inputs if item.name in used and not item.marks]

    def matrix(
        self, values: Sequence[Array] | Mapping[int, Array], rows: slice | Array, size: int
    ) -> Array:
        """The terms' columns for some rows, from each factor's `values`."""
        out, at = np.empty((self.width, size)), 0
        for item in (item for term in self.terms for item in term.products):
            pairs = zip(item.factors, item.reduced, strict=True)
            block = reduce(crossed, (self.factors[i].coded(values[i][rows], r) for i, r in pairs))
            out[at : (at := at + len(block))] = block
        return out.T


def crossed(first: Array, second: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return (second[:, None] * first).reshape(-1, first.shape[1])


def code_terms(
    terms: Sequence[tuple[int, ...]], factors: Sequence[Factor], intercept: bool
) -> tuple[Term, ...]:
    """Choose contrasts so that each term adds just what simpler terms do not already span.

    A term spans one piece for each subset of its categoricals, all reduced. Pieces that are
    already present go, and the rest are joined where `a[reduced]:b + b` is `a[full]:b`. This is
    the coding of formulaic and patsy.
    """
    present: set[frozenset[int]] = {frozenset()} if intercept else set()
    coded = {}
    for term in sorted(terms, key=len):
        categoricals = [i for i in term if factors[i].categorical]
        numeric = frozenset(term).difference(categoricals)
        pieces: list[dict[int, bool]] = []
        for size in range(len(categoricals) + 1):
            for subset in combinations(categoricals, size):
                if (piece := numeric.union(subset)) not in present:
                    present.add(piece)
                    _join(pieces, dict.fromkeys(subset, True))
        kept = [{i: p.get(i, False) for i in term if i in numeric or i in p} for p in pieces]
        products = tuple(Product(tuple(reduced), tuple(reduced.values())) for reduced in kept)
        coded[term] = Term(":".join(factors[i].label for i in term), term, products)
    return tuple(coded[term] for term in terms)


def _join(pieces: list[dict[int, bool]], piece: dict[int, bool]) -> None:
    for other in pieces:
        extra = piece.keys() - other.keys()
        if len(extra) == 1 and other.items() <= piece.items() and piece[min(extra)]:
            pieces.remove(other)
            return _join(pieces, piece | {min(extra): False})
    return pieces.append(piece)
