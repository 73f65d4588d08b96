"""What cannot be imputed: some models, some columns, and some responses."""

from collections.abc import Mapping
from functools import partial
from itertools import compress

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.inputs import InputRows
from inferreg.errors import InferregError
from inferreg.formatting import count, quoted
from inferreg.inference.imputation.conditionals import Variable, matched_exactly
from inferreg.moments.products import block_moments, shift_of
from inferreg.notes import Note, remark
from inferreg.options.declared import INDICATOR, MULTIPLE
from inferreg.options.remedies import Remedy
from inferreg.solvers.least_squares import least_squares

MOST_VALUES = 20_000_000  # rows times columns, which are held in memory
_MOST_LEVELS = 200
_ROWS_PER_VALUE = 5  # for a number that must be drawn from its own values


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


def check_columns(design: Design, inputs: InputRows, gaps: Mapping[str, Array], seen: int) -> None:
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


def inputs_of(design: Design, block: Block) -> InputRows:
    assert design.origin.inputs
    frame, items = design.origin.inputs(block.rows), {i.name: i for i in design.encoding.inputs}
    values = {n: frame[n].to_numpy(object if i.kind == "text" else float) for n, i in items.items()}
    return InputRows(items, values, len(block))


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
    """The columns whose gaps must drop their rows after all, and why.

    The response is one if some term varies only among incomplete rows: nothing might tell its size.
    """
    _check_model(design)
    block, gaps = design.gather(), design.origin.gaps()
    inputs = inputs_of(design, block)
    most = min(_MOST_LEVELS, len(block) / _ROWS_PER_VALUE)
    matched = (name for name in gaps if name in matched_exactly(design.encoding))
    causes = {
        "Each follows exactly from other columns: leave the redundant ones out of the formula.": (
            _tied(inputs, gaps)
        ),
        "The formula tests each for exact values, and it has too many to draw from.": [
            name for name in matched if len(np.unique(inputs.values[name])) > most
        ],
    }
    if response := [name for name in gaps if name not in inputs.items]:
        complete = np.flatnonzero(~np.any(list(gaps.values()), axis=0))
        if _rank(design, block, complete) < _rank(design, block, np.arange(len(block))):
            causes["Some term, such as a level, varies in no complete row."] = response
    notes = [
        remark(
            "not_imputed", f"Gaps in {quoted(names)} are not imputed, and drop their rows. {why}"
        )
        for why, names in causes.items()
        if names
    ]
    return [name for names in causes.values() for name in names], notes
