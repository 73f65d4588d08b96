"""What is known of the model's input columns: their kinds, their levels and a sample of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.survey import sorted_labels
from inferreg.data.design.blocks import Design
from inferreg.data.design.inputs import InputRows, level_name
from inferreg.data.formula.encoding import Encoding, Factor, Input
from inferreg.data.formula.terms import MOST_LEVELS
from inferreg.formatting import short

FEW_VALUES = 12  # a number with no more than these can be taken one value at a time


def _distinct(name: str, rows: InputRows) -> set[Any]:
    return set(pd.unique(rows.values[name])[: MOST_LEVELS + 1].tolist())


@dataclass(frozen=True, eq=False)
class Inputs:
    design: Design
    encoding: Encoding  # the design's, or one that gives the same columns
    sample: InputRows  # the rows of the design's working sample
    # Inputs that are not columns of the data, but are calculated from them.
    derive: Callable[[InputRows], InputRows] | None = None

    @classmethod
    def of(cls, design: Design, seed: int) -> "Inputs":
        assert design.origin.inputs
        frame = design.origin.inputs(design.working_sample(seed)[0].rows)
        items = {item.name: item for item in design.encoding.inputs}
        values = dict(zip(frame.columns, frame.to_numpy().T, strict=True))
        values = {n: v if items[n].kind == "text" else v.astype(float) for n, v in values.items()}
        return cls(design, design.encoding, InputRows(items, values, len(frame)))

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
        if self.derive:
            return self.design.origin.map_inputs(stored, partial(_after, self.derive, task))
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

    @cached_property
    def _known(self) -> dict[str, Array]:
        return {}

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


def _after(
    derive: Callable[[InputRows], InputRows], task: Callable[[InputRows], Any], rows: InputRows
) -> Any:
    return task(derive(rows))


def every_combination(values: dict[str, Array]) -> dict[str, Array]:
    """The last column varies fastest."""
    places = np.indices([len(v) for v in values.values()]).reshape(len(values), -1)
    return {name: v[at] for (name, v), at in zip(values.items(), places, strict=True)}
