"""The values at which a question sets its columns, from the user's `column`, `by` and `at`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.raw import label_of
from inferreg.data.cells.zones import days_of, from_the_clock, is_local
from inferreg.data.design.inputs import level_name
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.inference.effects.columns import Inputs, every_combination
from inferreg.notes import Note, remark
from inferreg.options.checks import listed
from inferreg.options.remedies import Remedy

_MOST_VALUES = 5e7  # in the average rows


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


def _level(inputs: Inputs, name: str, value: Any) -> Any:
    item = inputs.item(name)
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


def _value(inputs: Inputs, name: str, value: Any) -> Any:
    if inputs.is_categorical(name):
        return _level(inputs, name, value)
    item = inputs.item(name)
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


def _label(inputs: Inputs, name: str, value: Any) -> str:
    if inputs.is_categorical(name) or inputs.item(name).kind == "date":
        return inputs.show(name, value)
    return f"{value:.10g}"


def _quartiles(inputs: Inputs, name: str) -> Array:
    return np.unique(np.quantile(inputs.sample.numbers(name), [0.25, 0.5, 0.75], method="nearest"))


def _example(inputs: Inputs, name: str) -> list[str] | list[float]:
    if inputs.item(name).kind == "date":
        return [inputs.show(name, days) for days in _quartiles(inputs, name)]
    return [float(f"{value:.4g}") for value in _quartiles(inputs, name)]


def _outside(inputs: Inputs, values: Mapping[str, Array]) -> Iterator[Note]:
    for name in (name for name in values if not inputs.is_categorical(name)):
        item = inputs.item(name)
        margin = 0.1 * (item.high - item.low)
        if far := [v for v in values[name] if not item.low - margin <= v <= item.high + margin]:
            first, low, high = (inputs.show(name, v) for v in (far[0], item.low, item.high))
            message = (
                f"'{name}' is set to {first}, but the data runs from {low} to {high}. That "
                "extrapolates, and the intervals may not hold."
            )
            yield remark("extrapolation", message)


@dataclass(frozen=True)
class Grid:
    """The values of one column, within each group: a combination of the `by` columns' values."""

    column: str
    labels: list[str]
    group_labels: list[str]  # none if there is no `by`
    values: dict[str, Array]  # the column's come last
    notes: tuple[Note, ...]

    @property
    def groups(self) -> int:
        return len(self.group_labels) or 1

    @property
    def settings(self) -> dict[str, Array]:
        return every_combination(self.values) if self.values else {}

    def within_groups(self, labels: Sequence[str]) -> list[str]:
        return [f"{a} | {b}" for b in self.group_labels for a in labels] or list(labels)

    @classmethod
    def asked(cls, inputs: Inputs, column: Any, by: Any, at: Any) -> "Grid":
        grid = cls._of(inputs, column, by, at)
        if grid.column in grid.values:
            return grid
        if not inputs.is_discrete(grid.column):
            example = Remedy("at", _example(inputs, grid.column))
            raise InferregError(
                f"'{grid.column}' has many values, so say which to use, as in {example}; or ask "
                "for its slopes."
            )
        return grid.with_values(inputs, inputs.distinct(grid.column))

    @classmethod
    def for_slope(cls, inputs: Inputs, column: Any, by: Any, at: Any) -> "Grid":
        """Without `at`, the column keeps each row's own value."""
        grid = cls._of(inputs, column, by, at)
        return replace(grid, labels=[f"{grid.column} at {v}" for v in grid.labels] or [grid.column])

    @classmethod
    def _of(cls, inputs: Inputs, column: Any, by: Any, at: Any) -> "Grid":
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
        _check_size(inputs, values)
        combined = every_combination(values) if values else {}
        shown = ([_label(inputs, key, v) for v in each] for key, each in combined.items())
        grid = cls(name, [], [", ".join(group) for group in zip(*shown, strict=True)], values, ())
        if name in given:
            return grid.with_values(inputs, _values(inputs, name, given[name]))
        return replace(grid, notes=tuple(_outside(inputs, values)))

    def with_values(self, inputs: Inputs, own: Array) -> "Grid":
        values = self.values | {self.column: own}
        _check_size(inputs, values)
        labels = [_label(inputs, self.column, value) for value in own]
        return replace(self, labels=labels, values=values, notes=tuple(_outside(inputs, values)))


def _check_size(inputs: Inputs, values: Mapping[str, Array]) -> None:
    size = math.prod(map(len, values.values()))
    if size * max(inputs.encoding.width, 500) > _MOST_VALUES:
        raise InferregError(
            f"{quoted(values)} have {size:,} combinations, which is too many. Choose some with "
            f"{Remedy('at')}."
        )


def position_of(inputs: Inputs, grid: Grid, against: Any) -> tuple[Grid, int]:
    """Where a value is among the column's. It is put first, if `at` left it out."""
    value, own = _value(inputs, grid.column, against), grid.values[grid.column]
    if value in own.tolist():
        return grid, own.tolist().index(value)
    return grid.with_values(inputs, np.array([value, *own], dtype=own.dtype)), 0
