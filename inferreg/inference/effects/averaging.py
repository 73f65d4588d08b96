"""The design's average row, once some columns are set to given values on every row.

A term is a product of factors. Those that depend on the set columns alone come out of the
average, so the rows are needed only for the mean of what remains, whatever the number of values.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import spans
from inferreg.data.formula.encoding import Factor, crossed
from inferreg.data.formula.expression import derivative, has_slope
from inferreg.data.rows.inputs import InputRows
from inferreg.inference.effects.grids import Inputs, every_combination

_FEWEST_REPEATS = 20  # in a sample, of a group's rows
_MOST_CELLS = 100


def _is_absorbed(inputs: Inputs, name: str) -> bool:
    values = pd.Series(inputs.sample.values[name])
    for grouping in inputs.design.absorbed:
        counts = values.groupby(inputs.groups[:, grouping.position]).nunique()
        if counts.max() == 1 and (inputs.is_whole or len(values) - len(counts) > _FEWEST_REPEATS):
            return True
    return False


def _empty_cells(inputs: Inputs, names: list[str]) -> list[dict[str, object]]:
    numeric = (name for name in names if not inputs.is_categorical(name))
    if any(len(np.unique(inputs.sample.numbers(name))) != 2 for name in numeric):
        return []
    levels = [inputs.distinct(name) for name in names]
    if not inputs.is_whole or np.prod(list(map(len, levels))) > _MOST_CELLS:
        return []
    seen = set(zip(*(inputs.sample.values[name] for name in names), strict=True))
    return [dict(zip(names, cell, strict=True)) for cell in product(*levels) if cell not in seen]


class Support:
    """Margins that a formula gives a number for, though the data cannot.

    In `y ~ treated:after | unit + period`, no row can change `after` and keep its period. Each such
    gap is one more relation that a function must keep. A difference in differences keeps it.
    """

    def __init__(self, inputs: Inputs) -> None:
        """Only an interaction with a part that has no term of its own can hide either."""
        terms = [inputs.encoding.columns_of(term) for term in inputs.encoding.terms]
        alone = {name for names in terms if len(names) == 1 for name in names}
        partial = dict.fromkeys(names for names in terms if not names <= alone)
        bare = sorted({name for names in partial for name in names} - alone)
        numeric = (names for names in partial if not all(map(inputs.is_categorical, names)))
        self.inputs = inputs
        # The cells that no row is in, and the predictors that the absorbed effects give.
        self.empty = [cell for names in numeric for cell in _empty_cells(inputs, sorted(names))]
        self.absorbed = [name for name in bare if _is_absorbed(inputs, name)]

    def breaches(self, settings: Mapping[str, Array]) -> Array:
        """A row for each setting's mean: all zero if the data can estimate that mean."""
        sample, size = self.inputs.sample, len(next(iter(settings.values()), [0]))
        found = [np.zeros((size, 0))]
        for name in (name for name in self.absorbed if name in settings):
            found.append(settings[name][:, None] == pd.unique(settings[name]))
        for cell in self.empty:
            is_set = [settings[name] == cell[name] for name in cell if name in settings]
            others = [sample.values[name] == cell[name] for name in cell if name not in settings]
            found.append(np.all([np.ones(size), *is_set], axis=0) * np.mean(np.all(others, axis=0)))
        return np.column_stack(found).astype(float)


class _Part(NamedTuple):
    """A factor as it enters a product; or its derivative `along` a column."""

    factor: Factor
    reduced: bool
    along: str | None = None

    @property
    def width(self) -> int:
        return self.factor.width(self.reduced)

    def values(self, rows: InputRows) -> Array:
        if self.along is None:
            return self.factor.values(rows)
        return np.asarray(derivative(self.factor.node, rows, self.along))

    def coded(self, values: Array) -> Array:
        """A row for each of its columns; NaN where a label is not among the levels."""
        coded = self.factor.coded(values, self.reduced)
        return np.where(values < 0, np.nan, coded) if self.factor.categorical else coded


Parts = tuple[_Part, ...]
Products = Sequence[tuple[Parts, slice]]  # each with its columns
Settings = Mapping[str, Array]  # equally many values of each column


def _columns(parts: Parts) -> list[str]:
    return list(dict.fromkeys(name for part in parts for name in part.factor.node.columns()))


def _sum(parts: Parts, rows: InputRows) -> Array:
    values, width = [part.values(rows) for part in parts], math.prod(p.width for p in parts)
    total, weights = np.zeros(width), rows.weights
    for span in spans(rows.size, width):
        coded = (part.coded(v[span]) for part, v in zip(parts, values, strict=True))
        total += reduce(crossed, coded) @ weights[span]
    return total


def _sums(wanted: Sequence[Parts], settings: Settings, rows: InputRows) -> list[Array]:
    """For each product, a row of sums; or one for each setting, if it uses a set column."""
    sums = []
    for parts in wanted:
        used = {name: settings[name] for name in _columns(parts) if name in settings}
        each = [dict(zip(used, at, strict=True)) for at in zip(*used.values(), strict=True)]
        with np.errstate(invalid="ignore"):
            sums.append(np.array([_sum(parts, rows.with_all(fixed)) for fixed in each or [{}]]))
    return sums


@dataclass(frozen=True, eq=False)
class Averages:
    """Over the rows used, each by its weight; or, if `balanced`, over a grid of levels."""

    inputs: Inputs
    balanced: bool = False
    _known: dict[Parts, Array] = field(default_factory=dict, init=False)

    @cached_property
    def _products(self) -> list[tuple[Parts, slice]]:
        """Each with its columns. Offsets share one more column, after those of the design."""
        encoding, products, at = self.inputs.encoding, [], 0
        for item in (item for term in encoding.terms for item in term.products):
            factors = (encoding.factors[i] for i in item.factors)
            parts = tuple(map(_Part, factors, item.reduced))
            if width := math.prod(part.width for part in parts):
                products.append((parts, slice(at, at := at + width)))
        offsets = (f for f in encoding.factors if f.node.op == "offset")
        return products + [((_Part(f, False),), slice(at, at + 1)) for f in offsets]

    @cached_property
    def _using(self) -> dict[str, list[int]]:
        using: dict[str, list[int]] = {}
        for i, (parts, _) in enumerate(self._products):
            for name in _columns(parts):
                using.setdefault(name, []).append(i)
        return using

    @cached_property
    def _totals(self) -> tuple[Array, float]:
        """Of the design's columns, and of the weights."""
        return self.inputs.design.total(lambda b: (b.weights @ b.x, float(b.weights.sum())))

    @cached_property
    def support(self) -> Support:
        return Support(self.inputs)

    @cached_property
    def _input_means(self) -> dict[str, Array]:
        inputs = self.inputs
        names = [name for name in self._using if not inputs.is_categorical(name)]
        sums = inputs.map(names, lambda rows: [rows.weights @ rows.numbers(n) for n in names])
        means = sum(map(np.array, sums)) / self._totals[1]
        return dict(zip(names, np.reshape(means, (-1, 1)), strict=True))

    def _grid(self, parts: Parts, settings: Settings) -> InputRows:
        means, inputs = self._input_means, self.inputs
        free = (name for name in _columns(parts) if name not in settings)
        values = {name: means[name] if name in means else inputs.distinct(name) for name in free}
        return inputs.at(every_combination(values))

    def _smaller_products(self) -> Iterator[Parts]:
        for parts, _ in self._products:
            for size in range(1, len(parts)):
                yield from combinations(parts, size)

    def _means(self, wanted: Sequence[Parts], settings: Settings) -> dict[Parts, Array]:
        inputs = self.inputs
        fixed = {parts for parts in wanted if settings.keys().isdisjoint(_columns(parts))}
        found = {parts: self._known[parts] for parts in fixed if parts in self._known}
        needed = [parts for parts in dict.fromkeys(wanted) if parts not in found]
        if self.balanced:
            for parts, rows in ((parts, self._grid(parts, settings)) for parts in needed):
                found[parts] = _sums([parts], settings, rows)[0] / rows.size
        elif needed:
            # A pass over a large file is slow, so the first serves later questions too.
            later = [] if inputs.is_whole or self._known else list({*self._smaller_products()})
            names = _columns(sum([*needed, *later], ()))
            results = inputs.map(names, lambda r: _sums(needed, settings, r) + _sums(later, {}, r))
            means = [np.sum(sums, axis=0) / self._totals[1] for sums in zip(*results, strict=True)]
            found |= dict(zip(needed, means[: len(needed)], strict=True))
            self._known.update(zip(later, means[len(needed) :], strict=True))
        self._known.update({parts: found[parts] for parts in fixed})
        return found

    def _changed(self, settings: Settings) -> list[tuple[Parts, slice]]:
        """The products whose means are not simply those of the design's columns."""
        if self.balanced:
            return self._products
        changed = {i for name in settings for i in self._using.get(name, ())}
        last = self.inputs.encoding.width
        return [p for i, p in enumerate(self._products) if i in changed or p[1].start == last]

    def rows(self, settings: Settings) -> Array:
        """For each setting, the mean of each of the design's columns, and last of the offset."""
        changed, size = self._changed(settings), self.inputs.at(dict(settings)).size
        rows = np.tile(np.r_[self._totals[0] / self._totals[1], 0], (size, 1))
        for _, span in changed:
            rows[:, span] = 0
        return self._added(rows, changed, settings)

    def slopes(self, column: str, settings: Settings) -> Array:
        """As `rows`, for the derivative along a column: the product rule, a factor at a time."""
        products = [
            ((*parts[:i], _Part(part.factor, part.reduced, column), *parts[i + 1 :]), span)
            for parts, span in (self._products[j] for j in self._using[column])
            for i, part in enumerate(parts)
            if has_slope(part.factor.node, column)
        ]
        size = self.inputs.at(dict(settings)).size
        return self._added(np.zeros((size, self.inputs.encoding.width + 1)), products, settings)

    def _added(self, rows: Array, products: Products, settings: Settings) -> Array:
        at = self.inputs.at(dict(settings))

        def is_one(part: _Part) -> bool:
            return part.along is not None and part.factor.node.op == "column"

        def is_set(part: _Part) -> bool:
            return all(name in settings for name in part.factor.node.columns())

        remaining = [tuple(p for p in ps if not (is_set(p) or is_one(p))) for ps, _ in products]
        means = self._means([parts for parts in remaining if parts], settings)
        for (parts, span), rest in zip(products, remaining, strict=True):
            axes = parts[::-1]  # the first factor varies fastest
            mean = means[rest] if rest else np.ones((1, 1))
            product = mean.reshape(-1, *(p.width if p in rest else 1 for p in axes))
            for part in (p for p in parts if is_set(p) and not is_one(p)):
                shape = (p.width if p is part else 1 for p in axes)
                with np.errstate(invalid="ignore"):
                    product = product * part.coded(part.values(at)).T.reshape(-1, *shape)
            rows[:, span] += product.reshape(len(product), -1)
        return rows
