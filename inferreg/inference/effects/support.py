"""Margins that a formula gives a number for, though the data cannot.

In `y ~ treated:after | unit + period`, no row can change `after` and keep its period. Had the
formula a term for it, that would be aliased. So each such gap is made one more relation that a
function must keep, as if the term were there. A difference in differences keeps it.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.inference.effects.grids import Inputs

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
