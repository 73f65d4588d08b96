"""The effects of a fit's groups, absorbed or random, in the form that new rows need.

Groups take something from each of [1, x, y]. What is left of x goes through the coefficients, and
what they took from y is added back. So one set of tables serves every model of a design.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Design, level_starts
from inferreg.data.formula.encoding import INTERCEPT, Encoding, Input
from inferreg.data.sources.source import Chunk

MOST_SHARED = 500_000  # values of `shared` in all, past which they are not kept


@dataclass(frozen=True, eq=False)
class GroupTable:
    """One grouping. Each array has a row for each level, and then an axis for its effects.

    Variances are in units of the noise's. That of a sum of effects, given the coefficients, is the
    sum of their `variance`, plus the squared length of the sum of their `shared`.
    """

    name: str
    inputs: tuple[Input, ...]
    labels: tuple[tuple[str, ...], ...]  # for each of those columns, its label in each level
    effects: tuple[str, ...]
    columns: tuple[int, ...]  # among those of `GroupEffects.slopes`; -1 for the intercept
    taken: Array
    variance: Array
    shared: Array
    prior: Array | None = None  # the variance of a new level's effects, if they are random
    null: Array | None = None  # see `Within`

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([np.array(labels, dtype=object) for labels in self.labels])

    def levels(self, chunk: Chunk) -> Array:
        """-1 for a level that the fit never saw, or whose column the new rows lack."""
        if not (self.inputs and chunk.size and all(i.name in chunk.columns for i in self.inputs)):
            return np.full(chunk.size, -1 if self.inputs else 0)
        texts = [chunk.labels(item.name).text() for item in self.inputs]
        return self._index.get_indexer(pd.MultiIndex.from_arrays(texts))


@dataclass(frozen=True)
class Adjusted:
    """New rows, once their groups are allowed for."""

    one: Array  # what is left of the constant
    x: Array
    taken: Array  # from y
    variance: Array
    estimable: Array


@dataclass(frozen=True, eq=False)
class GroupEffects:
    tables: tuple[GroupTable, ...]
    centre: Array  # an x, and the prediction there for effects of zero
    slopes: Encoding | None = None
    is_exact: bool = True  # or else `shared` was too large to keep
    noise_df: float = np.nan  # of a mixed model's residual variance

    @property
    def are_random(self) -> bool:
        return self.tables[0].prior is not None

    def adjusted(self, x: Array, z: Array, levels: Array) -> Adjusted:
        """`levels` has a column for each table."""
        n, z = len(x), np.column_stack([z, np.ones(len(x))])
        taken, variance, null = np.zeros((n, len(self.centre) + 1)), np.zeros(n), np.zeros(n)
        shared = np.zeros((n, self.tables[0].shared.shape[2]))
        for table, level in zip(self.tables, levels.T, strict=True):
            varying = z[:, table.columns]
            known, new = varying * (level >= 0)[:, None], varying * (level < 0)[:, None]
            taken += np.einsum("iq,iqj->ij", known, table.taken[level])
            shared += np.einsum("iq,iqj->ij", known, table.shared[level])
            variance += np.einsum("iq,iqr,ir->i", known, table.variance[level], known)
            if table.prior is not None:
                variance += np.einsum("iq,iq->i", new @ table.prior, new)
            null += 0 if table.null is None else table.null[level]
        variance += row_squares(shared)
        estimable = abs(null) < 1e-5
        return Adjusted(1 - taken[:, 0], x - taken[:, 1:-1], taken[:, -1], variance, estimable)


def absorbed_effects(design: Design) -> GroupEffects | None:
    if not (within := design.within):
        return None
    is_exact = within.shared is not None and within.shared.size <= MOST_SHARED
    shared = within.shared if is_exact and within.shared is not None else within.effects[:, :0]
    starts, tables = level_starts(design.absorbed), []
    for i, grouping in enumerate(design.absorbed):
        assert grouping.coding
        levels = slice(starts[i], starts[i + 1])
        taken = np.column_stack([np.full(grouping.size, float(i == 0)), within.effects[levels]])
        names = grouping.name, grouping.coding.inputs, grouping.coding.labels()
        arrays = taken[:, None], within.variances[levels, None, None], shared[levels, None]
        tables.append(GroupTable(*names, (INTERCEPT,), (-1,), *arrays, null=within.null[levels]))
    return GroupEffects(tuple(tables), design.pivot, is_exact=is_exact)
