"""The completed data sets of a design whose gaps are to be imputed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.inputs import InputRows
from inferreg.data.formula.encoding import Input
from inferreg.formatting import quoted
from inferreg.inference.imputation.chain import Chain
from inferreg.inference.imputation.conditionals import Variable
from inferreg.inference.imputation.obstacles import check_columns, inputs_of
from inferreg.notes import Note, remark
from inferreg.process import single_blas_thread
from inferreg.progress import announce, counted

# What one imputation may keep of the last. A cycle is taken to keep the root of the share of
# incomplete rows, since a term can lose more of its information than that share.
_MEMORY = 0.03
_SKEWED, _MANY = 1.5, 0.1  # a column's skewness, and the share of its values that are imputed
_FEWEST_CYCLES, _MOST_CYCLES, _WARM_UP = 3, 15, 3  # between imputations; and times that, first


def _frame(inputs: InputRows, used: Array, rows: Array) -> pd.DataFrame:
    return pd.DataFrame(inputs.take(np.searchsorted(used, rows)).values, index=rows)


def _map_inputs(
    inputs: InputRows, items: Sequence[Input], task: Callable[[InputRows], Any]
) -> Iterator[Any]:
    return iter([task(inputs)])


@dataclass(frozen=True, eq=False)
class Imputations:
    design: Design  # with stand-ins in its gaps
    block: Block
    inputs: InputRows
    gaps: Mapping[str, Array]  # of the predictors
    has_response: Array
    draws: Sequence[tuple[dict[str, Array], Array]]  # for those gaps, and for the response's

    def __len__(self) -> int:
        return len(self.draws)

    def notes(self) -> list[Note]:
        skewed = []
        for name, gaps in self.gaps.items():
            variable = Variable.of(name, self.inputs, self.design.encoding)
            if variable.levels is None and gaps.mean() > _MANY:
                z = variable.coded(self.inputs.values[name][~gaps])
                skewed += (
                    [name] if abs(np.mean((z - z.mean()) ** 3)) > _SKEWED * z.std() ** 3 else []
                )
        message = (
            f"Many values of {quoted(skewed)} are imputed from a normal model, but those observed "
            "are very skewed, so estimates may be biased. Transform the column in the data first."
        )
        return [remark("imputed_as_normal", message)] if skewed else []

    def completed(self, number: int) -> Design:
        (drawn, responses), encoding = self.draws[number], self.design.encoding
        values, x, y = dict(self.inputs.values), self.block.x.copy(), self.block.y.copy()
        for name, gaps in self.gaps.items():
            values[name] = values[name].copy()
            values[name][gaps] = drawn[name]
        inputs, y[~self.has_response] = replace(self.inputs, values=values), responses
        if self.gaps:
            part = inputs.take(rows := np.flatnonzero(np.any(list(self.gaps.values()), axis=0)))
            x[rows] = encoding.matrix(
                [f.values(part) for f in encoding.factors], slice(None), len(rows)
            )
        origin = replace(
            self.design.origin,
            inputs=partial(_frame, inputs, self.block.rows),
            map_inputs=partial(_map_inputs, inputs),
        )
        return replace(self.design.with_rows(replace(self.block, x=x, y=y)), origin=origin)


def impute(design: Design, number: int, seed: int) -> Imputations:
    """One chain, with cycles enough between imputations that they are all but independent."""
    announce("Imputing the missing values")
    encoding, block, gaps = design.encoding, design.gather(), design.origin.gaps()
    inputs, has_response = inputs_of(design, block), np.ones(len(block), dtype=bool)
    share = float(np.mean(np.any(list(gaps.values()), axis=0)))
    for name in set(gaps) - set(inputs.items):
        has_response &= ~gaps.pop(name)
    check_columns(design, inputs, gaps, int(has_response.sum()))
    needed = math.log(_MEMORY) / math.log(min(share**0.5, 0.99))
    cycles, draws = min(max(math.ceil(needed), _FEWEST_CYCLES), _MOST_CYCLES), []
    own = replace(inputs, values={name: column.copy() for name, column in inputs.values.items()})
    rng = np.random.default_rng([seed, 16])
    with single_blas_thread():
        chain = Chain(encoding, replace(block, x=block.x.copy()), own, gaps, has_response, rng)
        for i in counted(range(number)):
            for _ in range((cycles if i else _WARM_UP * cycles) if gaps else 1):
                chain.cycle()
            draws.append(({n: own.values[n][rows] for n, rows in gaps.items()}, chain.responses()))
    return Imputations(design, block, inputs, gaps, has_response, draws)
