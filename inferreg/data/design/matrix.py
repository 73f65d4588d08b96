"""A design straight from a matrix: NumPy's is fingerprinted, and SciPy's stays sparse."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import BLOCK_VALUES, Array
from inferreg.compiled import exact_kernel
from inferreg.data.design import blocks
from inferreg.data.design.blocks import Block, BlockMap, Design, Grouping, Task
from inferreg.data.formula.encoding import Encoding, Factor, Input, Product, Term
from inferreg.data.rows.inputs import InputRows, Origin
from inferreg.data.rows.mistakes import code_tally, far_code_notes, is_code
from inferreg.notes import InferregError, condensed
from inferreg.parallel import in_order

_COPIED_VALUES = 1 << 19  # a matrix this small is copied, so the user is free to change theirs


@exact_kernel
def _scan(x: Array, bits: Array, low: Array, high: Array) -> int:
    """Each column's range (NaN if it holds one), and a checksum that depends on position."""
    total = np.uint64(0)
    for i in range(x.shape[0]):
        row = np.uint64(0)
        for j in range(x.shape[1]):
            value = x[i, j]
            low[j] = value if value < low[j] or value != value else low[j]
            high[j] = value if value > high[j] else high[j]
            row += (bits[i, j] ^ (bits[i, j] >> np.uint64(32))) * np.uint64(2 * j + 1)
        total = total * np.uint64(0x9E3779B97F4A7C15) + row
    return total  # type: ignore[return-value]


def _scanned(x: Array, in_all: int) -> tuple[Array, int, Array, Array]:
    rows = np.ascontiguousarray(x, dtype=np.float64).view()
    if in_all <= 4 * BLOCK_VALUES:  # too few values to repay loading numba
        return rows, zlib.crc32(rows.tobytes()), rows.min(axis=0), rows.max(axis=0)
    rows.flags.writeable = False  # one compiled version serves read-only arrays too
    low, high = np.full(x.shape[1], np.inf), np.full(x.shape[1], -np.inf)
    return rows, _scan(rows, rows.view(np.uint64), low, high), low, high


def _map_checked(held: Block, checksums: dict[int, int], task: Task) -> Iterator[Any]:
    def on_checked(block: Block) -> Any:
        x, checksum, _, _ = _scanned(block.x, held.x.size)
        if checksum != checksums[block.start]:
            raise InferregError("X has changed since the fit was made. Fit the model again.")
        return task(replace(block, x=x, rows=block.positions))

    return blocks.map_held(held, on_checked)


def _inputs(x: Array, names: list[str], rows: Array) -> pd.DataFrame:
    return pd.DataFrame(x[rows], index=rows, columns=names, dtype=np.float64)


def map_columns(
    each: BlockMap, names: list[str], items: Sequence[Input], task: Callable[[InputRows], Any]
) -> Iterator[Any]:
    """An origin's `map_inputs`, where each input is a column of the design."""
    named = {item.name: item for item in items}
    return each(lambda b: task(InputRows(named, dict(zip(names, b.x.T, strict=True)), len(b), b.w)))


def plain_encoding(names: list[str], low: Array, high: Array, intercept: bool) -> Encoding:
    """Each column is a term, as it stands."""
    factors = tuple(map(Factor.of_column, names))
    terms = tuple(Term(name, (j,), (Product((j,), (False,)),)) for j, name in enumerate(names))
    inputs = tuple(map(Input, names, ["number"] * len(names), low.tolist(), high.tolist()))
    return Encoding(Factor.of_column("y"), intercept, factors, terms, inputs)


def matrix_design(
    x: Array, y: Array, w: Array | None, intercept: bool, names: list[str], fold_labels: Any
) -> Design | None:
    """None if any row would have to be dropped or refused, which the general route accounts for."""
    n, width = x.shape
    blocks.check_size(n, width)
    if not np.isfinite(y).all() or (w is not None and not (np.isfinite(w) & (w > 0)).all()):
        return None
    groups, folds = np.empty((n, 0), dtype=np.int64), None
    if fold_labels is not None:
        fold_labels = np.asarray(fold_labels)
        if fold_labels.dtype.kind not in "fiub" or not np.isfinite(fold_labels).all():
            return None
        codes = np.searchsorted(np.unique(fold_labels), fold_labels)
        groups, folds = codes[:, None], Grouping("(folds)", int(codes.max()) + 1, 0)
    x = x.copy() if x.size <= _COPIED_VALUES else x.view()
    spans = blocks.spans(n, width)
    scans = list(in_order(lambda span: _scanned(x[span], x.size)[1:], spans))
    low, high = np.min([s[1] for s in scans], axis=0), np.max([s[2] for s in scans], axis=0)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return None
    encoding = plain_encoding(names, low, high, intercept)
    checksums = {span.start: scan[0] for span, scan in zip(spans, scans, strict=True)}
    held = Block(x, y, w, np.empty((n, 0)), groups)  # its rows are numbered as they are read
    passes = partial(_map_checked, held, checksums)
    inputs, map_inputs = partial(_inputs, x, names), partial(map_columns, passes, names)
    formula = "y ~ ." if intercept else "y ~ 0 + ."
    origin = Origin("arrays", formula, n, inputs=inputs, map_inputs=map_inputs)
    ends = np.array([y.min(), y.max()])
    notes = far_code_notes("y", code_tally(y)) if is_code(ends).any() else []
    for j in np.flatnonzero(is_code(low) | is_code(high)).tolist():
        notes += far_code_notes(names[j], code_tally(x[:, j].astype(float)))
    pivot, weights = blocks.typical_row(held), None if w is None else ""
    return Design(encoding, n, origin, passes, pivot, weights, folds=folds, notes=condensed(notes))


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


def _expanded(held: Block, rows: Array | slice) -> Block:
    some: Any = held.take(rows)
    return replace(some, x=some.x.toarray())


def map_sparse(held: Block, task: Task) -> Iterator[Any]:
    return in_order(lambda run: task(_expanded(held, run)), runs_of(held.x))


def _sparse_inputs(held: Block, names: list[str], rows: Array) -> pd.DataFrame:
    return pd.DataFrame(_expanded(held, np.searchsorted(held.rows, rows)).x, rows, names)


def _pivot(x: sparse.csr_array) -> Array:
    """Zero, but for columns that are mostly filled: those may lie far from it."""
    pivot, filled = np.zeros(x.shape[1]), np.bincount(x.indices, minlength=x.shape[1])
    mostly = np.flatnonzero(2 * filled > x.shape[0])
    values = x[:: max(1, x.shape[0] // 128)][:, mostly].toarray()
    pivot[mostly] = np.sort(values, axis=0)[len(values) // 2]
    return pivot


def with_sparse_columns(base: Design, x: Any, names: list[str], intercept: bool) -> Design:
    """`base` has the response, and whatever else describes the rows, but no column."""
    rest = base.gather()
    x = x[rest.rows] if len(rest) < x.shape[0] else x
    low, high = (np.ravel(ends.toarray()) for ends in (x.min(axis=0), x.max(axis=0)))
    encoding = plain_encoding(names, low, high, intercept)
    encoding = replace(encoding, response=base.encoding.response)
    passes = partial(map_sparse, held := replace(rest, x=x))
    inputs, map_inputs = partial(_sparse_inputs, held, names), partial(map_columns, passes, names)
    origin = replace(base.origin, label="a sparse matrix", inputs=inputs, map_inputs=map_inputs)
    origin = replace(origin, other_groups=None)
    pivot = np.r_[_pivot(held.x), base.pivot[-1]]
    return replace(base, encoding=encoding, origin=origin, map=passes, pivot=pivot, sparse=held)
