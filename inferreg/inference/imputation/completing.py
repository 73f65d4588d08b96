"""The completed data sets of a design whose gaps are to be imputed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.inputs import InputRows
from inferreg.data.formula.encoding import Input
from inferreg.errors import InferregError
from inferreg.formatting import count, quoted
from inferreg.inference.imputation.chain import Chain
from inferreg.inference.imputation.conditionals import Variable
from inferreg.notes import Note, remark
from inferreg.options.declared import INDICATOR, MULTIPLE
from inferreg.options.remedies import Remedy
from inferreg.parallel import single_blas_thread
from inferreg.progress import announce

MOST_VALUES = 20_000_000  # rows times columns, which are held in memory
_MOST_LEVELS = 200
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


def _check_model(design: Design) -> None:
    asked, n, width = Remedy("missing", MULTIPLE), design.n_obs, design.width
    if design.absorbed or design.random:
        raise InferregError(
            f"{asked} does not model groups' effects. Write them as C(g), or leave it out."
        )
    if n * (width + 1) > MOST_VALUES:
        raise InferregError(
            f"{asked} holds the rows in memory, up to {MOST_VALUES:,} values, and this model has "
            f"{n:,} rows of {count(width, 'column')}. {Remedy('missing', INDICATOR)} has no limit."
        )


def _check_columns(design: Design, inputs: InputRows, gaps: Mapping[str, Array], seen: int) -> None:
    variables = [Variable.of(name, inputs, design.encoding) for name in inputs.values]
    sizes = {v.name: 2 if v.levels is None else len(v.levels) for v in variables}
    for name in (name for name in gaps if sizes[name] > _MOST_LEVELS):
        raise InferregError(f"'{name}' has over {_MOST_LEVELS} levels, too many to impute.")
    columns = sum(sizes.values()) - len(sizes)
    if seen < design.width + 4 or design.n_obs < columns + 4:
        raise InferregError(
            f"There are too few rows to impute from: {seen:,} with a response, for "
            f"{count(max(columns, design.width), 'column')}. Use fewer terms."
        )


def _inputs_of(design: Design, block: Block) -> InputRows:
    assert design.origin.inputs
    frame, items = design.origin.inputs(block.rows), {i.name: i for i in design.encoding.inputs}
    values = {n: frame[n].to_numpy(object if i.kind == "text" else float) for n, i in items.items()}
    return InputRows(items, values, len(block))


def tied_columns(design: Design) -> list[str]:
    """Incomplete numbers that follow exactly from others.

    Such values could only move together, so a chain that draws one at a time would stick.
    """
    _check_model(design)
    inputs, gaps = _inputs_of(design, design.gather()), design.origin.gaps()
    names = [name for name in inputs.values if inputs.items[name].kind != "text"]
    if not (lacking := [gaps[name] for name in names if name in gaps]):
        return []
    z = np.column_stack([inputs.numbers(name) for name in names])[~np.any(lacking, axis=0)]
    if len(z) < 2 * len(names) + 2:
        return []
    z -= z.mean(axis=0)
    varies = np.ptp(z, axis=0) > 0
    z = z[:, varies] / np.sqrt(row_squares(z.T))[varies]
    values, vectors = np.linalg.eigh(z.T @ z)
    is_tied = row_squares(vectors[:, values < 1e-11]) > 1e-10
    return [name for name in compress(compress(names, varies), is_tied) if name in gaps]


def tied_note(names: Sequence[str]) -> Note:
    message = (
        f"Gaps in {quoted(names)} are not imputed, so their rows are left out. Each follows "
        "exactly from other columns: leave the redundant ones out of the formula."
    )
    return remark("not_imputed", message)


def impute(design: Design, number: int, seed: int) -> Imputations:
    """One chain, with cycles enough between imputations that they are all but independent."""
    announce("Imputing the missing values")
    encoding, block, gaps = design.encoding, design.gather(), design.origin.gaps()
    inputs, has_response = _inputs_of(design, block), np.ones(len(block), dtype=bool)
    share = float(np.mean(np.any(list(gaps.values()), axis=0)))
    for name in set(gaps) - set(inputs.items):
        has_response &= ~gaps.pop(name)
    _check_columns(design, inputs, gaps, int(has_response.sum()))
    needed = math.log(_MEMORY) / math.log(min(share**0.5, 0.99))
    cycles, draws = min(max(math.ceil(needed), _FEWEST_CYCLES), _MOST_CYCLES), []
    own = replace(inputs, values={name: column.copy() for name, column in inputs.values.items()})
    rng = np.random.default_rng([seed, 16])
    with single_blas_thread():
        chain = Chain(encoding, replace(block, x=block.x.copy()), own, gaps, has_response, rng)
        for i in range(number):
            for _ in range((cycles if i else _WARM_UP * cycles) if gaps else 1):
                chain.cycle()
            draws.append(({n: own.values[n][rows] for n, rows in gaps.items()}, chain.responses()))
    return Imputations(design, block, inputs, gaps, has_response, draws)
