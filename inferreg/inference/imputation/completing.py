"""The completed data sets of a design whose gaps are to be imputed, and what cannot be."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.formula.encoding import Input
from inferreg.data.rows.inputs import InputRows
from inferreg.formatting import count, quoted
from inferreg.inference.absorbing import absorb
from inferreg.inference.estimates import Estimator
from inferreg.inference.imputation.chain import Chain, related
from inferreg.inference.imputation.conditionals import Variable, matched_exactly
from inferreg.moments.products import block_moments, shift_of
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import INDICATOR, MULTIPLE
from inferreg.parallel import single_blas_thread
from inferreg.progress import announce
from inferreg.solvers.least_squares import least_squares

# What one imputation may keep of the last. A cycle is taken to keep the root of the share of
# incomplete rows, since a term can lose more of its information than that share.
_MEMORY = 0.03
_SKEWED, _MANY = 1.5, 0.1  # a column's skewness, and the share of its values that are imputed
_MANY_ROWS = 0.05
_FEWEST_CYCLES, _MOST_CYCLES, _WARM_UP = 3, 15, 3  # between imputations; and times that, first


def _frame(inputs: InputRows, used: Array, rows: Array) -> pd.DataFrame:
    return pd.DataFrame(inputs.take(np.searchsorted(used, rows)).values, index=rows)


def _mapped(rows: InputRows, _: Sequence[Input], task: Callable[[InputRows], Any]) -> Iterator[Any]:
    return iter([task(rows)])


@dataclass(frozen=True, eq=False)
class Imputations:
    design: Design  # with stand-ins in its gaps
    block: Block
    inputs: InputRows
    gaps: Mapping[str, Array]  # of the predictors
    has_response: Array
    estimator: Estimator  # which a model with groups is fitted by, as the values are drawn
    number: int
    seed: int

    @property
    def are_many(self) -> bool:
        """The rows with an imputed predictor."""
        return bool(self.gaps) and np.any(list(self.gaps.values()), axis=0).mean() > _MANY_ROWS

    def notes(self) -> list[Note]:
        skewed = []
        for name, gaps in self.gaps.items():
            variable = Variable.of(name, self.inputs, self.design.encoding)
            if variable.levels is None and gaps.mean() > _MANY:
                z = variable.coded(self.inputs.values[name][~gaps])
                if abs(np.mean((z - z.mean()) ** 3)) > _SKEWED * z.std() ** 3:
                    skewed.append(name)
        message = (
            f"Many values of {quoted(skewed)} are imputed from a normal model, but those observed "
            "are very skewed, so estimates may be biased. Transform the column in the data first."
        )
        return [remark("imputed_as_normal", message, skewed)] if skewed else []

    def completed(self, number: int) -> Design:
        (drawn, responses), encoding = self.draws[number], self.design.encoding
        values, x, y = dict(self.inputs.values), self.block.x.copy(), self.block.y.copy()
        for name, gaps in self.gaps.items():
            values[name] = values[name].copy()
            values[name][gaps] = drawn[name]
        inputs, y[~self.has_response] = replace(self.inputs, values=values), responses
        if self.gaps:
            part = inputs.take(rows := np.flatnonzero(np.any(list(self.gaps.values()), axis=0)))
            factors = [factor.values(part) for factor in encoding.factors]
            x[rows] = encoding.matrix(factors, slice(None), len(rows))
        frame = partial(_frame, inputs, self.block.rows)
        origin = replace(self.design.origin, inputs=frame, map_inputs=partial(_mapped, inputs))
        design = replace(self.design.with_rows(replace(self.block, x=x, y=y)), origin=origin)
        return absorb(design)

    def only(self, at: Array) -> "Imputations":
        """These of the rows used, imputed afresh, so that no other row's response has a say."""
        gaps = {name: lacks[at] for name, lacks in self.gaps.items()}
        design = self.design.with_rows(block := self.block.take(at))
        some = replace(self, design=design, block=block, inputs=self.inputs.take(at))
        return replace(some, gaps=gaps, has_response=self.has_response[at])

    @cached_property
    def draws(self) -> list[tuple[dict[str, Array], Array]]:
        """For the predictors' gaps, and for the response's."""
        announce("Imputing the missing values")
        gaps, inputs, draws = self.gaps, self.inputs, []
        check_columns(self.design, inputs, gaps, int(self.has_response.sum()))
        share = float(np.mean(np.any([~self.has_response, *gaps.values()], axis=0)))
        # One chain gives all the draws, with cycles enough between to be all but independent.
        needed = math.log(_MEMORY) / math.log(np.clip(share**0.5, 0.01, 0.99))
        cycles = min(max(math.ceil(needed), _FEWEST_CYCLES), _MOST_CYCLES)
        moving = replace(inputs, values={name: v.copy() for name, v in inputs.values.items()})
        block = replace(self.block, x=self.block.x.copy())
        rng = np.random.default_rng([self.seed, 16])
        with single_blas_thread():
            chain = Chain(self.design, block, moving, gaps, self.has_response, self.estimator, rng)
            for i in range(self.number):
                for _ in range((cycles if i else _WARM_UP * cycles) if gaps else 1):
                    chain.cycle()
                drawn = {name: moving.values[name][rows] for name, rows in gaps.items()}
                draws.append((drawn, chain.responses()))
        return draws


def impute(design: Design, estimator: Estimator, number: int, seed: int) -> Imputations:
    block, inputs, gaps = _gathered(design)
    has_response = np.ones(len(block), dtype=bool)
    for name in set(gaps) - set(inputs.items):
        has_response &= ~gaps.pop(name)
    return Imputations(design, block, inputs, gaps, has_response, estimator, number, seed)


MOST_VALUES = 20_000_000  # rows times columns, which are held in memory
_MOST_LEVELS = 200
_ROWS_PER_VALUE = 5  # for a number that must be drawn from its own values


def check_columns(design: Design, inputs: InputRows, gaps: Mapping[str, Array], seen: int) -> None:
    variables = [Variable.of(name, inputs, design.encoding) for name in inputs.values]
    sizes = {v.name: 2 if v.levels is None else len(v.levels) for v in variables}
    for name in (name for name in gaps if sizes[name] > _MOST_LEVELS):
        raise InferregError(f"'{name}' has over {_MOST_LEVELS} levels, too many to impute.")
    columns = (sum(sizes.values()) - len(sizes)) * (1 + len(related(design)))
    if seen < design.width + 4 or design.n_obs < columns + 4:
        raise InferregError(
            f"There are too few rows to impute from: {seen:,} with a response, for "
            f"{count(max(columns, design.width), 'column')}. Use fewer terms."
        )


def _gathered(design: Design) -> tuple[Block, InputRows, dict[str, Array]]:
    """The rows, their inputs, and which of them each filled column lacks."""
    origin, block = design.origin, design.gather()
    assert origin.inputs and origin.lookup and origin.filled
    frame, items = origin.inputs(block.rows), {i.name: i for i in design.encoding.inputs}
    values = {n: frame[n].to_numpy(object if i.kind == "text" else float) for n, i in items.items()}
    gaps = origin.lookup.gaps(list(origin.filled.by_column))
    return block, InputRows(items, values, len(block), block.w), gaps


def _tied(inputs: InputRows, gaps: Mapping[str, Array]) -> list[str]:
    """Numbers that follow exactly from others. Drawn one at a time, they could never move."""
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


def _rank(design: Design, block: Block, rows: Array) -> int:
    moments = partial(block_moments, block, shift_of(design), rows=rows)
    return least_squares(moments, design.encoding.intercept, np.inf).rank if len(rows) else 0


def not_imputable(design: Design) -> tuple[list[str], list[Note]]:
    """The columns whose gaps must drop their rows after all, and why."""
    asked, n, width = Remedy("missing", MULTIPLE), design.n_obs, design.width
    if n * (width + 1) > MOST_VALUES:
        raise InferregError(
            f"{asked} holds the rows in memory, up to {MOST_VALUES:,} values, and this model has "
            f"{n:,} rows of {count(width, 'column')}. {Remedy('missing', INDICATOR)} has no limit."
        )
    block, inputs, gaps = _gathered(design)
    most = min(_MOST_LEVELS, len(block) / _ROWS_PER_VALUE)
    sloped = {item.name for item in design.slopes.inputs} if design.slopes else set()
    matched = (name for name in gaps if name in matched_exactly(design.encoding))

    def is_constant(name: str, grouping: Grouping) -> bool:
        seen = ~gaps[name]
        levels = pd.Series(inputs.values[name][seen]).groupby(block.groups[seen, grouping.position])
        return bool(levels.nunique().max() == 1 and levels.size().max() > 1)

    tied, predictors = _tied(inputs, gaps), (name for name in gaps if name in inputs.items)
    of_groups = [name for name in predictors if any(is_constant(name, g) for g in related(design))]
    too_many = [name for name in matched if len(np.unique(inputs.values[name])) > most]
    causes = {
        "Each follows exactly from other columns: leave the redundant ones out of the "
        "formula.": tied,
        "Each belongs to a whole group, so it cannot be drawn row by row: fill it in from the "
        "group's other rows.": of_groups,
        "Each has a random slope.": [name for name in gaps if name in sloped],
        "The formula tests each for exact values, and it has too many to draw from.": too_many,
    }
    # The response too, if a term varies only among incomplete rows: nothing might tell its size.
    if response := [name for name in gaps if name not in inputs.items]:
        complete = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
        if _rank(design, block, complete) < _rank(design, block, np.arange(len(block))):
            causes["Some term, such as a level, varies in no complete row."] = response
    notes = []
    for why, names in causes.items():
        if names:
            message = f"Gaps in {quoted(names)} are not imputed, and drop their rows. {why}"
            notes.append(remark("not_imputed", message, names))
    return [name for names in causes.values() for name in names], notes
