"""Comparisons that a reader can picture: two rows, typical but for one input column."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.raw import label_of
from inferreg.data.cells.zones import on_the_clock
from inferreg.data.design.new_rows import encode_frame
from inferreg.data.formula.encoding import Encoding, Factor, Input
from inferreg.data.sources.source import date_label
from inferreg.formatting import short
from inferreg.results.records import Variable

LOGS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Contrast:
    variable: str
    form: str
    start: float | str
    end: float | str
    typical_change: float  # in units of this contrast


@dataclass(frozen=True)
class Inputs:
    """A sample of the model's input columns, before encoding."""

    encoding: Encoding
    frame: pd.DataFrame

    @cached_property
    def _items(self) -> dict[str, Input]:
        return {item.name: item for item in self.encoding.inputs}

    @cached_property
    def _factors(self) -> dict[str, list[Factor]]:
        factors: dict[str, list[Factor]] = {}
        for factor in self.encoding.factors:
            for name in factor.node.columns():
                factors.setdefault(name, []).append(factor)
        return factors

    @property
    def predictors(self) -> list[str]:
        return [n for n in self._items if any(f.node.op != "offset" for f in self._factors[n])]

    @cached_property
    def values(self) -> dict[str, Array]:
        return dict(zip(self.frame.columns, self.frame.to_numpy().T, strict=True))

    @cached_property
    def typical(self) -> dict[str, Any]:
        """The commonest label, or a median that is one of the values."""
        return {
            name: self.frame[name].mode()[0]
            if self.is_categorical(name)
            else np.sort(values)[len(values) // 2]
            for name, values in self.values.items()
        }

    def is_date(self, name: str) -> bool:
        return self._items[name].kind == "date"

    def is_categorical(self, name: str) -> bool:
        labelled = all(f.categorical and f.node.args[0].op == "column" for f in self._factors[name])
        return labelled or self._items[name].kind in ("text", "boolean")

    def show(self, name: str, value: Any) -> str:
        kind = self._items[name].kind
        if kind in ("text", "boolean"):
            return str(value if kind == "text" else bool(value))
        if kind == "date":
            return date_label(value, self._items[name].zone)
        return label_of(value) if self.is_categorical(name) else short(value)

    def levels(self, name: str) -> list[Any]:
        """The values in the sample, with the reference level first."""
        known = self._factors[name][0].levels
        position = {level: i for i, level in enumerate(known)}
        return sorted(
            sorted(set(self.values[name])), key=lambda v: position.get(self.show(name, v), 0)
        )

    def variable(self, name: str) -> Variable:
        item, typical = self._items[name], self.show(name, self.typical[name])
        if not self.is_categorical(name):
            low, high = (on_the_clock(days, item.zone) for days in (item.low, item.high))
            return Variable(name, item.kind, typical, low, high)
        levels = self._factors[name][0].levels or [self.show(name, v) for v in self.levels(name)]
        reference = "" if self._factors[name][0].summed else levels[0]
        return Variable(name, "categorical", typical, levels=len(levels), reference=reference)

    def partners(self, name: str) -> dict[str, str]:
        """The columns that share a term with this one, and their typical values."""
        own = {id(factor) for factor in self._factors[name]}
        shared: dict[str, None] = {}
        for term in self.encoding.terms:
            factors = [self.encoding.factors[i] for i in term.factors]
            if any(id(factor) in own for factor in factors):
                shared |= {other: None for factor in factors for other in factor.node.columns()}
        return {other: self.show(other, self.typical[other]) for other in shared if other != name}

    def contrasts(self, name: str) -> Iterator[Contrast]:
        if self.is_categorical(name):
            reference, *others = self.levels(name)
            for level in others:
                shares = (
                    np.mean(self.values[name] == level),
                    np.mean(self.values[name] == reference),
                )
                yield Contrast(
                    name, "category", reference, level, math.sqrt(math.prod(shares) / sum(shares))
                )
            return
        values, middle = self.values[name].astype(float), self.typical[name]
        nodes = [f.node.args[0] if f.node.op == "scale" else f.node for f in self._factors[name]]
        distinct, spread = np.unique(values), values.std()
        if len(distinct) == 2:
            yield Contrast(name, "category", distinct[0], distinct[1], spread / np.ptp(distinct))
        elif not spread:
            return
        elif all(node.op == "column" for node in nodes):
            step = 10.0 ** math.floor(math.log10(1.5 * spread))
            step = max(step, 1.0) if np.all(distinct % 1 == 0) else step
            yield Contrast(name, "linear", middle, middle + step, spread / step)
        elif len(nodes) == 1 and nodes[0].op in LOGS and nodes[0].args[0].op == "column":
            yield Contrast(name, "log", middle, 1.1 * middle, np.log(values).std() / math.log(1.1))
        else:
            low, high = np.quantile(values, [0.1, 0.9], method="nearest")
            for start, end in ((low, middle), (middle, high)):
                if start < end:
                    yield Contrast(name, "curve", start, end, spread / (end - start))

    def encode(self, changes: Sequence[tuple[str, Any]]) -> Array:
        """The design's columns for the typical row, with one value changed in each copy."""
        columns = {name: [value] * len(changes) for name, value in self.typical.items()}
        for row, (name, value) in enumerate(changes):
            columns[name][row] = value
        return encode_frame(self.encoding, pd.DataFrame(columns))
