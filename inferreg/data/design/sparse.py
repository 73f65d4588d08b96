"""A design from a SciPy sparse matrix. Whatever needs rows gets a short run of them at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import BLOCK_VALUES, Array
from inferreg.data.design.blocks import Block, Design, SparseRows
from inferreg.data.design.inputs import InputRows
from inferreg.data.design.matrix import plain_encoding
from inferreg.data.formula.encoding import Input
from inferreg.errors import InferregError
from inferreg.parallel import in_order


def checked_copy(matrix: Any) -> sparse.csr_array:
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise InferregError("A sparse X must have rows and columns of real numbers.")
    x = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    x.sum_duplicates()
    if len(faults := np.flatnonzero(~(np.abs(x.data) <= 1e140))):
        row = np.searchsorted(x.indptr, faults[0], side="right")
        raise InferregError(
            f"The sparse X has {x.data[faults[0]]} in row {row:,}, column "
            f"{x.indices[faults[0]] + 1:,}. It must be complete and finite: fill it in first."
        )
    return x


def runs_of(x: sparse.csr_array) -> list[slice]:
    n, width = x.shape
    step = max(BLOCK_VALUES // max(width, 1), 1)
    return [slice(at, min(at + step, n)) for at in range(0, n, step)]


def _map(held: SparseRows, task: Callable[[Block], Any]) -> Iterator[Any]:
    def on_run(run: slice) -> Any:
        return task(replace(held.rest.take(run), x=held.x[run].toarray()))

    return in_order(on_run, runs_of(held.x))


def _inputs(held: SparseRows, names: list[str], rows: Array) -> pd.DataFrame:
    return pd.DataFrame(held.x[np.searchsorted(held.rest.rows, rows)].toarray(), rows, names)


def _map_inputs(
    held: SparseRows, names: list[str], items: Sequence[Input], task: Callable[[InputRows], Any]
) -> Iterator[Any]:
    named = {item.name: item for item in items}
    return _map(
        held, lambda b: task(InputRows(named, dict(zip(names, b.x.T, strict=True)), len(b)))
    )


def _pivot(x: sparse.csr_array) -> Array:
    """Zero, but for columns that are mostly filled: those may lie far from it."""
    pivot, filled = np.zeros(x.shape[1]), np.bincount(x.indices, minlength=x.shape[1])
    mostly = np.flatnonzero(2 * filled > x.shape[0])
    values = x[:: max(1, x.shape[0] // 128)][:, mostly].toarray()
    pivot[mostly] = np.sort(values, axis=0)[len(values) // 2]
    return pivot


def with_sparse_columns(base: Design, x: sparse.csr_array, names: list[str]) -> Design:
    """`base` has the response, and whatever else describes the rows, but no column."""
    rest = base.gather()
    held = SparseRows(x[rest.rows] if len(rest) < x.shape[0] else x, rest)
    low, high = (np.ravel(ends.toarray()) for ends in (held.x.min(axis=0), held.x.max(axis=0)))
    encoding = plain_encoding(names, low, high, base.encoding.intercept)
    origin = replace(
        base.origin,
        label="a sparse matrix",
        inputs=partial(_inputs, held, names),
        map_inputs=partial(_map_inputs, held, names),
        other_groups=None,
        balance=None,
    )
    return replace(
        base,
        encoding=replace(encoding, response=base.encoding.response),
        origin=origin,
        map=partial(_map, held),
        pivot=np.r_[_pivot(held.x), base.pivot[-1]],
        sparse=held,
    )
