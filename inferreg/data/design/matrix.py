"""A design straight from a clean NumPy matrix, which is fingerprinted instead of copied."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.compiled import exact_kernel
from inferreg.data.design.blocks import (
    Block,
    Design,
    Grouping,
    Origin,
    check_size,
    spans,
    typical_row,
)
from inferreg.data.design.inputs import InputRows
from inferreg.data.design.mistakes import CodeTally, is_code, weight_notes
from inferreg.data.formula.encoding import Encoding, Factor, Input, Product, Term
from inferreg.data.formula.expression import Node
from inferreg.errors import InferregError
from inferreg.notes import condensed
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


def _scanned(x: Array) -> tuple[Array, int, Array, Array]:
    rows = np.ascontiguousarray(x, dtype=np.float64).view()
    rows.flags.writeable = False  # one compiled version serves read-only arrays too
    low, high = np.full(x.shape[1], np.inf), np.full(x.shape[1], -np.inf)
    return rows, _scan(rows, rows.view(np.uint64), low, high), low, high


@dataclass(frozen=True)
class _Rows:
    x: Array
    y: Array
    w: Array | None
    groups: Array
    checksums: dict[int, int]

    def block(self, span: slice) -> Block:
        x, checksum, _, _ = _scanned(self.x[span])
        if checksum != self.checksums[span.start]:
            raise InferregError("X has changed since the fit was made. Fit the model again.")
        w = None if self.w is None else self.w[span]
        positions = np.arange(span.start, span.stop)
        return Block(x, self.y[span], w, positions, self.groups[span], span.start)

    def map(self, task: Callable[[Block], Any]) -> Iterator[Any]:
        return in_order(lambda span: task(self.block(span)), spans(*self.x.shape))


def _inputs(x: Array, names: list[str], rows: Array) -> pd.DataFrame:
    return pd.DataFrame(x[rows], index=rows, columns=names, dtype=np.float64)


def _map_inputs(
    rows: _Rows, names: list[str], items: Sequence[Input], task: Callable[[InputRows], Any]
) -> Iterator[Any]:
    named = {item.name: item for item in items}
    return rows.map(lambda b: task(InputRows(named, dict(zip(names, b.x.T, strict=True)), len(b))))


def _fold_codes(labels: Any, n: int) -> Array | None:
    """Each row's rank among the distinct labels; None unless they are n plain numbers."""
    values = np.asarray(labels)
    plain = values.shape == (n,) and values.dtype.kind in "fiub" and not np.ma.is_masked(labels)
    if not plain or not np.isfinite(values).all():
        return None
    return np.searchsorted(np.unique(values), values)


def plain_encoding(names: list[str], low: Array, high: Array, intercept: bool) -> Encoding:
    """Each column is a term, as it stands."""
    return Encoding(
        Factor("y", Node("column", text="y")),
        intercept,
        tuple(Factor(name, Node("column", text=name)) for name in names),
        tuple(Term(name, (j,), (Product((j,), (False,)),)) for j, name in enumerate(names)),
        tuple(map(Input, names, ["number"] * len(names), low.tolist(), high.tolist())),
    )


def matrix_design(
    x: Array, y: Array, w: Array | None, intercept: bool, names: list[str], fold_labels: Any = None
) -> Design | None:
    """None if any row would have to be dropped or refused, which the general route accounts for."""
    n, width = x.shape
    check_size(n, width)
    if not np.isfinite(y).all() or (w is not None and not (np.isfinite(w) & (w > 0)).all()):
        return None
    groups, folds = np.empty((n, 0), dtype=np.int64), None
    if fold_labels is not None:
        if (codes := _fold_codes(fold_labels, n)) is None:
            return None
        groups, folds = codes[:, None], Grouping("(folds)", int(codes.max()) + 1, 0)
    x = x.copy() if x.size <= _COPIED_VALUES else x.view()
    scans = list(in_order(lambda span: _scanned(x[span])[1:], spans(n, width)))
    low, high = np.min([s[1] for s in scans], axis=0), np.max([s[2] for s in scans], axis=0)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return None
    encoding = plain_encoding(names, low, high, intercept)
    checksums = {span.start: scan[0] for span, scan in zip(spans(n, width), scans, strict=True)}
    rows = _Rows(x, y, w, groups, checksums)
    origin = Origin(
        "arrays",
        "y ~ ." if intercept else "y ~ 0 + .",
        n,
        inputs=partial(_inputs, x, names),
        map_inputs=partial(_map_inputs, rows, names),
    )
    pivot = typical_row(Block(x, y, None, y, y))
    notes = CodeTally.of(y).notes("y") if is_code(np.array([y.min(), y.max()])).any() else []
    for j in np.flatnonzero(is_code(low) | is_code(high)).tolist():
        notes += CodeTally.of(x[:, j].astype(float)).notes(names[j])
    if w is not None:
        notes += weight_notes("", not np.any(w % 1), w.max())
    weights = None if w is None else ""
    return Design(
        encoding, n, origin, rows.map, pivot, weights, folds=folds, notes=condensed(notes)
    )
