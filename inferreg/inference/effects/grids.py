"""The model's input columns, and the values to which a question sets them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.raw import label_of
from inferreg.data.cells.survey import sorted_labels
from inferreg.data.cells.zones import days_of, from_the_clock, is_local
from inferreg.data.design.blocks import Design
from inferreg.data.formula.encoding import Encoding, Factor, Input
from inferreg.data.formula.terms import MOST_LEVELS
from inferreg.data.rows.inputs import InputRows, level_name
from inferreg.data.sources.names import Names
from inferreg.formatting import quoted, short
from inferreg.notes import InferregError, Note, Remedy, remark, suggestion
from inferreg.options.checks import listed

_MOST_VALUES = 5e7  # in the average rows
FEW_VALUES = 12  # a number with no more than these can be taken one value at a time


def _distinct(name: str, rows: InputRows) -> set[Any]:
    return set(pd.unique(rows.values[name])[: MOST_LEVELS + 1].tolist())


@dataclass(frozen=True, eq=False)
class Inputs:
    design: Design
    encoding: Encoding  # the design's, or one that gives the same columns
    sample: InputRows  # the rows of the design's working sample
    groups: Array  # of those rows, as in `Block`
    # Inputs that are not columns of the data, but are calculated from them.
    derive: Callable[[InputRows], InputRows] | None = None
    _known: dict[str, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, design: Design, seed: int) -> "Inputs":
        assert design.origin.inputs
        frame = design.origin.inputs((block := design.working_sample(seed)[0]).rows)
        items = {item.name: item for item in design.encoding.inputs}
        values = dict(zip(frame.columns, frame.to_numpy().T, strict=True))
        values = {n: v if items[n].kind == "text" else v.astype(float) for n, v in values.items()}
        sample = InputRows(items, values, len(frame), block.w)
        return cls(design, design.encoding, sample, block.groups)

    @property
    def is_whole(self) -> bool:
        """Whether the sample is every row used."""
        return self.sample.size == self.design.n_obs

    def map(self, names: Sequence[str], task: Callable[[InputRows], Any]) -> Iterator[Any]:
        """A task that reads these inputs, over all the rows used."""
        if self.is_whole:
            return iter([task(self.sample)])
        assert self.design.origin.map_inputs
        stored = self.design.encoding.inputs
        if derive := self.derive:
            return self.design.origin.map_inputs(stored, lambda rows: task(derive(rows)))
        return self.design.origin.map_inputs([i for i in stored if i.name in names], task)

    @cached_property
    def factors(self) -> dict[str, list[Factor]]:
        """For each predictor, the factors that use it. An offset is no predictor."""
        factors: dict[str, list[Factor]] = {}
        for factor in (f for f in self.encoding.factors if f.node.op != "offset"):
            for name in factor.node.columns():
                factors.setdefault(name, []).append(factor)
        return factors

    def item(self, name: str) -> Input:
        return self.sample.items[name]

    def labelled(self, name: str) -> Factor | None:
        """The factor that takes this column's values as its levels, if one does."""
        plain = (f for f in self.factors.get(name, ()) if f.categorical)
        return next((f for f in plain if f.node.args[0].op == "column"), None)

    def is_categorical(self, name: str) -> bool:
        return bool(self.labelled(name)) or self.item(name).kind in ("text", "boolean")

    def show(self, name: str, value: Any) -> str:
        item = self.item(name)
        if self.is_categorical(name) or item.kind == "date":
            return level_name(item, value)
        return short(value)

    def distinct(self, name: str) -> Array:
        """Its values over all rows used: levels in their order, and numbers rising."""
        if name not in self._known:
            item, factor = self.item(name), self.labelled(name)
            found = _distinct(name, self.sample)
            if factor and item.kind == "text":
                found = set(factor.levels)
            elif not (factor and len(found) == len(factor.levels)):
                found = found.union(*self.map([name], partial(_distinct, name)))
            values = sorted_labels(found) if item.kind == "text" else sorted(found)
            if factor:
                place = {level: i for i, level in enumerate(factor.levels)}
                values.sort(key=lambda value: place.get(level_name(item, value), 0))
            self._known[name] = np.array(values, dtype=object if item.kind == "text" else float)
        return self._known[name]

    def is_discrete(self, name: str) -> bool:
        if self.is_categorical(name):
            return True
        few_in_sample = len(_distinct(name, self.sample)) <= FEW_VALUES
        return few_in_sample and len(self.distinct(name)) <= FEW_VALUES

    def at(self, settings: dict[str, Array]) -> InputRows:
        """Rows of these columns alone."""
        return InputRows(self.sample.items, settings, len(next(iter(settings.values()), [0])))


def every_combination(values: dict[str, Array]) -> dict[str, Array]:
    """The last column varies fastest."""
    places = np.indices([len(v) for v in values.values()]).reshape(len(values), -1)
    return {name: v[at] for (name, v), at in zip(values.items(), places, strict=True)}


def predictor_named(inputs: Inputs, name: Any) -> str:
    """A column, by its name or by that of a factor made from it alone, such as C(g)."""
    text = str(name).strip("`")
    if found := Names(list(inputs.factors)).get(text):
        return found
    for column, factors in inputs.factors.items():
        if any(f.label == name and f.node.columns() == [column] for f in factors):
            return column
    advice = suggestion(text, inputs.factors) or f" They are {quoted(inputs.factors, 10)}."
    raise InferregError(f"'{name}' is not one of the model's predictors.{advice}")


def _days(value: Any, zone: str) -> float:
    if not isinstance(value, str | np.datetime64) and not hasattr(value, "year"):
        raise ValueError(value)
    moment = pd.Timestamp(value)
    if moment.tz is not None:
        return float(days_of(moment.tz_convert(None)))
    days = float(days_of(moment))
    return float(from_the_clock(days, zone)[0]) if is_local(zone) else days


def _value(inputs: Inputs, name: str, value: Any) -> Any:
    item = inputs.item(name)
    if inputs.is_categorical(name):
        levels = {level_name(item, level): level for level in inputs.distinct(name)}
        label = label_of(value)
        if item.kind == "boolean":
            label = {"1": "True", "0": "False"}.get(label, label.capitalize())
        elif item.kind == "date" and not isinstance(value, str):
            label = level_name(item, _days(value, item.zone))
        if label not in levels:
            advice = suggestion(label, levels) or f" Its levels are {quoted(levels, 12)}."
            raise InferregError(f"'{name}' has no level '{label}'.{advice}")
        return levels[label]
    try:
        number = _days(value, item.zone) if item.kind == "date" else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        kind = "a date, such as '2024-03-31'" if item.kind == "date" else "a number"
        raise InferregError(f"'{name}' cannot be set to {value!r}: it takes {kind}.")
    return number


def _values(inputs: Inputs, name: str, given: Any) -> Array:
    values = list(dict.fromkeys(_value(inputs, name, value) for value in listed("at", given)))
    if not values:
        raise InferregError(f"at gives no value of '{name}'.")
    return np.array(values, dtype=object if inputs.item(name).kind == "text" else float)


def label_at(inputs: Inputs, name: str, value: Any) -> str:
    if inputs.is_categorical(name) or inputs.item(name).kind == "date":
        return inputs.show(name, value)
    return f"{value:.10g}"


def _quartiles(inputs: Inputs, name: str) -> Array:
    return np.unique(np.quantile(inputs.sample.numbers(name), [0.25, 0.5, 0.75], method="nearest"))


@dataclass(frozen=True, eq=False)
class Grid:
    """The values of one column, within each group: a combination of the `by` columns' values."""

    inputs: Inputs
    column: str
    by: dict[str, Array]
    chosen: Array | None = None  # of the column; or else each row keeps its own value

    def __post_init__(self) -> None:
        size = math.prod(map(len, self.values.values()))
        if size * max(self.inputs.encoding.width, 500) > _MOST_VALUES:
            fault = f"{quoted(self.values)} have {size:,} combinations, which is too many."
            raise InferregError(f"{fault} Choose some with {Remedy('at')}.")

    @classmethod
    def of(cls, inputs: Inputs, column: Any, by: Any, at: Any) -> "Grid":
        """A column that `at` names besides the first is one more `by`."""
        name = predictor_named(inputs, column)
        at = {} if at is None else at if isinstance(at, Mapping) else {name: at}
        given = {predictor_named(inputs, key): value for key, value in at.items()}
        others = [predictor_named(inputs, other) for other in listed("by", by)]
        if name in others:
            raise InferregError(f"'{name}' cannot be both the column and {Remedy('by')}.")
        values = {}
        for other in dict.fromkeys([*others, *(key for key in given if key != name)]):
            if other in given:
                values[other] = _values(inputs, other, given[other])
            else:
                whole = inputs.is_discrete(other)
                values[other] = inputs.distinct(other) if whole else _quartiles(inputs, other)
        grid = cls(inputs, name, values)
        return replace(grid, chosen=_values(inputs, name, given[name])) if name in given else grid

    def filled(self) -> "Grid":
        """With every value of the column, if `at` chose none."""
        if self.chosen is not None:
            return self
        if not self.inputs.is_discrete(self.column):
            quartiles = _quartiles(self.inputs, self.column)
            is_date = self.inputs.item(self.column).kind == "date"
            show = partial(self.inputs.show, self.column)
            example = Remedy("at", [show(v) if is_date else float(f"{v:.4g}") for v in quartiles])
            advice = f"say which to use, as in {example}; or ask for its slopes"
            raise InferregError(f"'{self.column}' has many values, so {advice}.")
        return replace(self, chosen=self.inputs.distinct(self.column))

    def locating(self, against: Any) -> tuple["Grid", int]:
        """Where a value is among the column's. It is put first, if `at` left it out."""
        value, values = _value(self.inputs, self.column, against), self.values[self.column]
        if value in values.tolist():
            return self, values.tolist().index(value)
        return replace(self, chosen=np.array([value, *values], dtype=values.dtype)), 0

    @property
    def values(self) -> dict[str, Array]:
        return self.by if self.chosen is None else self.by | {self.column: self.chosen}

    @property
    def labels(self) -> list[str]:
        return [label_at(self.inputs, self.column, v) for v in self.values.get(self.column, ())]

    @property
    def groups(self) -> int:
        return math.prod(map(len, self.by.values()))

    @property
    def settings(self) -> dict[str, Array]:
        return every_combination(self.values) if self.values else {}

    def within_groups(self, labels: Sequence[str]) -> list[str]:
        if not self.by:
            return list(labels)
        shown = ([label_at(self.inputs, name, v) for v in each] for name, each in self.by.items())
        return [f"{label} | {', '.join(group)}" for group in product(*shown) for label in labels]

    def notes(self) -> Iterator[Note]:
        inputs, values = self.inputs, self.values
        for name in (name for name in values if not inputs.is_categorical(name)):
            item = inputs.item(name)
            margin = 0.1 * (item.high - item.low)
            if far := [v for v in values[name] if not item.low - margin <= v <= item.high + margin]:
                first, low, high = (inputs.show(name, v) for v in (far[0], item.low, item.high))
                message = f"'{name}' is set to {first}, but the data runs from {low} to {high}. "
                message += "That extrapolates, and the intervals may not hold."
                yield remark("extrapolation", message, [name])
