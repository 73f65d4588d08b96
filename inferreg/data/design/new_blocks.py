"""One part of the rows to predict, encoded; with what each row lacks, and what was filled in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.cells.columns import marker_of
from inferreg.data.design.blocks import spans
from inferreg.data.design.group_effects import GroupTable
from inferreg.data.design.matrix import runs_of
from inferreg.data.formula.encoding import MISSING_LEVEL, MIX, Encoding, Factor
from inferreg.data.rows.screening import finite
from inferreg.data.sources.source import Chunk
from inferreg.formatting import quoted
from inferreg.notes import InferregError

_MARGIN = 0.1  # how far past a column's range, as a share of that range, counts as outside
_UNUSABLE = ("missing", "early", "unseen")
_KINDS = (*_UNUSABLE, "new", "outside", "filled", "averaged", "interval")
Tables = Sequence[GroupTable]
Faults = Counter[tuple[str, str]]  # rows by kind and name; the name "" counts each row once


@dataclass(frozen=True)
class NewBlock:
    x: Array  # zeros in rows that are not usable, and wherever a value is neither there nor needed
    usable: Array
    outside: Array
    w: Array | None
    offset: Array
    levels: Array  # a column for each table of group effects
    filled: Array
    complete: Array  # it has all that an interval needs


@dataclass(frozen=True)
class RequiredFactors:
    """Positions of the factors without which there is no prediction, or no interval."""

    prediction: frozenset[int]
    interval: frozenset[int] = frozenset()
    absent: frozenset[int] = frozenset()  # of the latter, those whose columns the new rows lack
    averages: bool = False  # an unseen level gets the mix of levels

    @property
    def read(self) -> frozenset[int]:
        return self.prediction | (self.interval - self.absent)


class _Flags:
    def __init__(self, size: int) -> None:
        self.rows = {kind: np.zeros(size, dtype=bool) for kind in _KINDS}
        self.faults: Faults = Counter()

    def add(self, kind: str, name: str, rows: Array) -> None:
        if rows.any():
            self.rows[kind] |= rows
            self.faults[kind, name] += int(rows.sum())

    def any_of(self, *kinds: str) -> Array:
        return np.asarray(np.any([self.rows[kind] for kind in kinds], axis=0))

    def blocks(
        self, runs: Iterable[tuple[slice, Array]], w: Array | None, offset: Array, levels: Array
    ) -> Iterator[tuple[NewBlock, Faults]]:
        """From each run of rows with its x. The first block has the faults of them all."""
        rows, usable = self.rows, ~self.any_of(*_UNUSABLE)
        # A row that has no prediction is not counted for what else befell it.
        for kind in ("filled", "averaged", "interval"):
            rows[kind] &= usable
        faults = self.faults + Counter({(kind, ""): int(v.sum()) for kind, v in rows.items()})
        filled, complete = self.any_of("filled", "averaged"), ~rows["interval"]
        for run, x in runs:
            flagged = usable[run], rows["outside"][run], None if w is None else w[run]
            block = NewBlock(x, *flagged, offset[run], levels[run], filled[run], complete[run])
            yield block, Counter() if run.start else faults


def _in_the_fits_terms(encoding: Encoding, found: Mapping[str, str], chunk: Chunk) -> Chunk:
    cells = {name: chunk.cells[theirs] for name, theirs in found.items()}
    columns = {name: chunk.columns[theirs] for name, theirs in found.items() if theirs}
    for item in encoding.inputs:
        if item.marks in columns:
            columns[item.name] = marker_of(item.marks)
        elif item.is_filled and item.name in columns:
            fill = MISSING_LEVEL if np.isnan(item.fill) else item.fill
            columns[item.name] = replace(columns[item.name], fills=(fill,))
    return replace(chunk, cells=cells, columns=columns)


def _faults(factor: Factor, values: Array, chunk: Chunk) -> Iterator[tuple[str, str, Array]]:
    if not factor.categorical:
        is_shift = any(chunk.columns[name].is_derived for name in factor.node.columns())
        yield "early" if is_shift else "missing", factor.label, ~finite(values)
    elif np.any(values < 0):
        labels = factor.labels(chunk)
        is_gap = labels.recoded({MISSING_LEVEL: 0}) == 0
        unseen = (values < 0) & (labels.codes >= 0) & ~is_gap
        words = [labels.names[code] for code in pd.unique(labels.codes[unseen])]
        yield "missing", factor.label, labels.codes < 0
        yield "unseen", f"{quoted(words)} in '{factor.label}'", unseen
        yield "gap", factor.label, (values < 0) & is_gap


def _values(at: int, factor: Factor, needs: RequiredFactors, chunk: Chunk, flags: _Flags) -> Array:
    if at not in needs.read:
        flags.add("interval", factor.label, np.full(chunk.size, at in needs.absent))
        width = () if factor.categorical else (factor.width(False),)
        return np.zeros((chunk.size, *width))
    values, is_needed = np.array(factor.values(chunk)), at in needs.prediction
    for kind, name, rows in list(_faults(factor, values, chunk)):
        if kind == "gap" or (kind == "unseen" and needs.averages):
            if rows.any() and not factor.counts:
                message = "These results do not hold the mix of levels. Run the analysis again."
                raise InferregError(message)
            values[rows] = MIX
            flags.add("averaged", name, rows & (kind == "unseen"))
        else:
            values[rows] = 0
            flags.add(kind if is_needed else "interval", name if is_needed else factor.label, rows)
    return values


def _levels(tables: Tables, chunk: Chunk, flags: _Flags) -> Array:
    levels = np.array([table.levels(chunk) for table in tables], dtype=int)
    levels = levels.reshape(len(tables), chunk.size).T
    for table, level in zip(tables, levels.T, strict=True):
        if table.prior is not None:
            flags.add("new", table.name, (level < 0) & bool(table.effects))
        elif np.any(level < 0):
            texts = np.array([chunk.labels(item.name).text()[level < 0] for item in table.inputs]).T
            words = list(dict.fromkeys(":".join(row) for row in texts if None not in row))
            absent = np.any([chunk.missing(item.name, True) for item in table.inputs], axis=0)
            flags.add("missing", table.name, absent)
            flags.add("unseen", f"{quoted(words)} in '{table.name}'", (level < 0) & ~absent)
    return levels


def _is_outside(x: Array, low: Array | float, high: Array | float, by: float = _MARGIN) -> Array:
    margin = by * (high - low)
    return np.asarray((x < low - margin) | (x > high + margin))


def encode(
    encoding: Encoding,
    needs: RequiredFactors,
    found: Mapping[str, str],
    weights: str | None,
    tables: Tables,
    chunk: Chunk,
) -> list[tuple[NewBlock, Faults]]:
    """`found` has the fit's name for each column, and the new data's."""
    chunk, flags = _in_the_fits_terms(encoding, found, chunk), _Flags(chunk.size)
    values = [_values(at, f, needs, chunk, flags) for at, f in enumerate(encoding.factors)]
    levels, usable = _levels(tables, chunk, flags), ~flags.any_of(*_UNUSABLE)
    used = {item.name for item in encoding.inputs_of(needs.prediction)}
    for item in (item for item in encoding.inputs if item.name in used):
        if item.is_filled:
            flags.add("filled", item.name, chunk.gaps(item.name))
        if item.kind != "text" and chunk.columns[item.name].kind != "text":
            is_outside = _is_outside(chunk.numbers(item.name), item.low, item.high)
            flags.add("outside", item.name, usable & is_outside)
    for at in (at for at in needs.prediction if encoding.factors[at].node.op == "s"):
        node = encoding.factors[at].node  # its first column is its argument, perhaps a log
        k, name = int(node.numbers[0]), node.columns()[0]
        is_outside = _is_outside(values[at][:, 0], node.learned[k], node.learned[2 * k - 1], 1e-9)
        flags.add("outside", name, usable & is_outside)
    w = None if weights is None else chunk.numbers(weights) if weights else chunk.cells[""]
    if w is not None and np.any(w < 0):
        raise InferregError("A new row has a negative weight. Weights are inverse variances.")
    offsets = (v for f, v in zip(encoding.factors, values, strict=True) if f.node.op == "offset")
    runs = []
    for span in spans(chunk.size, encoding.width):
        runs.append((span, x := encoding.matrix(values, span, span.stop - span.start)))
        x[~usable[span]] = 0
    return list(flags.blocks(runs, w, sum(offsets, np.zeros(chunk.size)), levels))


def encode_sparse(
    encoding: Encoding, needs: RequiredFactors, x: sparse.csr_array, w: Array | None, densely: bool
) -> Iterator[tuple[NewBlock, Faults]]:
    """Each input is a column of the design. Unless `densely`, the one block stays sparse."""
    n, flags, entries = x.shape[0], _Flags(x.shape[0]), x.tocoo()
    low, high = np.array([(item.low, item.high) for item in encoding.inputs]).T[:, entries.col]
    beyond = _is_outside(entries.data, low, high) & np.isin(entries.col, list(needs.prediction))
    flags.rows["outside"][entries.row[beyond]] = True
    flags.faults.update(("outside", encoding.inputs[j].name) for j in entries.col[beyond].tolist())
    runs = ((run, x[run].toarray()) for run in runs_of(x)) if densely else [(slice(0, n), x)]
    return flags.blocks(runs, w, np.zeros(n), np.zeros((n, 0), dtype=int))
