"""Encoding rows to predict: one output row for each, with a reason for any that has no answer."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.zones import is_local
from inferreg.data.design.blocks import spans
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.design.lags import with_shifts
from inferreg.data.design.pairing import Pairing
from inferreg.data.design.request import as_matrix
from inferreg.data.design.screening import finite
from inferreg.data.formula.encoding import Encoding, Input
from inferreg.data.formula.shifts import Shift
from inferreg.data.formula.terms import column_uses, require_numbers
from inferreg.data.readers.files import open_source, without_totals
from inferreg.data.sources.names import Names
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import count, listing, quoted
from inferreg.notes import Note, remark
from inferreg.options.declared import read_options
from inferreg.options.remedies import Remedy

_MARGIN = 0.1  # how far past a column's range, as a share of that range, counts as outside


@dataclass(frozen=True)
class NewBlock:
    x: Array  # zeros in rows that are not usable
    usable: Array
    outside: Array
    w: Array | None
    offset: Array
    levels: Array  # a column for each table of group effects


@dataclass
class NewRows:
    """Rows to predict. Read `blocks` to the end before asking for `notes`."""

    encoding: Encoding
    source: Source
    found: dict[str, str]  # the fit's name for each column, and the new data's
    weights: str | None
    groups: GroupEffects | None
    _faults: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def index(self) -> pd.Index:
        index = self.source.index
        return pd.RangeIndex(self.source.n_rows) if index is None else index

    def blocks(self) -> Iterator[NewBlock]:
        task = partial(_encode, self.encoding, self.found, self.weights, self.groups)
        for block, faults in chain.from_iterable(self.source.map(task)):
            self._faults += faults
            yield block

    def notes(self) -> list[Note]:
        def named(kind: str) -> list[str]:
            return [name for (k, name), n in self._faults.items() if k == kind and name and n]

        def rows(kind: str) -> str:
            return count(self._faults[kind, ""], "row")

        notes = [
            replace(note, severity="caution")
            for note in self.source.notes
            if note.severity == "caution" or note.code in ("units_row", "footnote")  # no answer
        ]
        columns = self.source.columns.values()
        notes += [note for c in columns for note in c.notes if note.code == "thousands_assumed"]
        if named("missing"):
            where = quoted(named("missing"))
            message = f"{rows('missing')} with a missing or undefined value in {where}."
            notes.append(remark("missing_in_new_rows", f"No prediction (NaN) for {message}"))
        if named("early"):
            message = (
                f"No prediction (NaN) for {rows('early')} with no earlier value for "
                f"{quoted(named('early'))}. Lags come from the new rows, so include the periods "
                "before those that you want."
            )
            notes.append(remark("missing_in_new_rows", message))
        if named("unseen"):
            message = (
                f"{rows('unseen')} with a level that the fit never saw: {listing(named('unseen'))}."
            )
            notes.append(remark("unseen_level", f"No prediction (NaN) for {message}"))
        if named("new"):
            message = (
                f"{rows('new').capitalize()} with no known level of {quoted(named('new'))} "
                f"{'is' if self._faults['new', ''] == 1 else 'are'} predicted as for a new group: "
                "its effects are taken as zero, and an interval allows for how groups vary."
            )
            notes.append(remark("new_group", message))
        if named("outside"):
            message = (
                f"In {rows('outside')}, {quoted(named('outside'))} lies outside the fitted data. "
                "Predictions there extrapolate, and their intervals may not hold."
            )
            notes.append(remark("extrapolation", message))
        return notes


def as_table(new: Any, encoding: Encoding) -> Any:
    """A matrix gets the names of the fit's columns, in order."""
    if isinstance(new, pd.Series) and len(encoding.inputs) == 1:
        name = encoding.inputs[0].name
        return new if Names(list(map(str, new.index[:1000]))).get(name) else new.to_frame(name)
    records = isinstance(new, list) and len(new) > 0 and isinstance(new[0], Mapping)
    if (
        records
        or not isinstance(new, np.ndarray | list | tuple)
        or getattr(getattr(new, "dtype", 0), "names", None)
    ):
        return new
    x, names = as_matrix(new), [item.name for item in encoding.inputs]
    x = x.T if np.ndim(new) == 1 and len(names) > 1 else x
    if x.shape[1] != len(names):
        raise InferregError(
            f"The new rows have {count(x.shape[1], 'column')}, but the fit uses {len(names)}: "
            f"{quoted(names)}."
        )
    return pd.DataFrame(x, columns=names).infer_objects()


def _as_in_the_fit(column: Column, item: Input) -> Column:
    """A few new rows may look like another kind of column than the fit's did."""
    if item.kind == "text":
        names = {**dict(zip(item.codes, item.names, strict=True)), **column.value_names}
        return replace(column, kind="text", notes=(), value_names=names)
    if column.kind == "text" and column.described.codes:  # here, every value has a label
        return replace(column, kind="number")
    column = replace(column, value_names={})
    if item.kind == "date" and column.kind == "date":
        clock = item.zone if is_local(item.zone) and not column.zone else ""
        return replace(column, zone=item.zone, clock=clock)
    if item.seconds and column.seconds:
        return replace(column, rescale=column.seconds / item.seconds)
    if item.kind == "date" and column.kind == "number":
        raise InferregError(f"Column '{column.name}' held dates in the fit, but has numbers here.")
    if item.kind != "date" and column.kind == "date" and not math.isnan(item.low):
        raise InferregError(f"Column '{column.name}' held numbers in the fit, but has dates here.")
    if column.kind == "text" and column.numeric_form:
        return replace(column, kind="number", form=column.numeric_form)
    return column


def _needed(
    encoding: Encoding, groups: GroupEffects | None, names: Names
) -> tuple[dict[str, Input], list[Shift]]:
    """The inputs, and the shifts that must be calculated since the new rows do not give them.

    A mixed model can do without the columns of its groups.
    """
    inputs = {item.name: item for item in encoding.inputs}
    for table in groups.tables if groups else ():
        given = (item for item in table.inputs if table.prior is None or names.get(item.name))
        inputs = {item.name: item for item in given} | inputs
    wanted, shifts = set(inputs), list[Shift]()
    for shift in reversed(encoding.shifts):
        if shift.name in wanted and not names.get(shift.name):
            wanted.update(shift.columns())
            shifts.insert(0, shift)
    return inputs, shifts


def new_rows(
    encoding: Encoding,
    new: Any,
    read: Mapping[str, Any] | None = None,
    weights: Any = None,
    every_row: bool = True,
    groups: GroupEffects | None = None,
) -> NewRows:
    """`weights` is a column's name, one number for every row, or a number for each.

    Unless `every_row`, blank rows and totals are left out, as they are from a fit.
    """
    table = new if isinstance(new, str | PathLike) else as_table(new, encoding)
    source = open_source(table, read_options(read, every_row))
    names = Names(source.names, source.other_names)
    inputs, shifts = _needed(encoding, groups, names)
    clock = encoding.clock if shifts else None
    ordering = [clock.column] if clock else []
    if ordering == ["(time)"]:
        raise InferregError(
            "The fit's times came as values, so new rows have none to take lags by. Fit again "
            f"with a column's name in {Remedy('time')}, or give the lags as columns."
        )
    stored = [*inputs, *(name for shift in shifts for name in shift.columns()), *ordering]
    made = {shift.name: shift.name for shift in shifts}
    found = {n: names.find(n, " The fit needs it.") for n in stored if n not in made}
    if isinstance(weights, str):
        hint = f" An interval for a new observation needs its weight: see {Remedy('weights')}."
        found[weights] = names.find(weights, hint)
    source = without_totals(source.surveyed(list(dict.fromkeys(found.values()))))
    columns = dict(source.columns)
    uses = {weights: False} if isinstance(weights, str) else {}
    for factor in encoding.factors:
        column_uses(factor.node, uses)
    for item in (item for item in inputs.values() if item.name not in made):
        columns[found[item.name]] = _as_in_the_fit(columns[found[item.name]], item)
    for name, as_labels in uses.items():
        if not (as_labels or name in made):
            require_numbers(columns[found[name]], "the fit")
    found |= made
    source, renamed = replace(source, columns=columns), [shift.renamed(found) for shift in shifts]
    source = with_shifts(source, renamed, clock and replace(clock, column=found[clock.column]))
    if weights is not None and not isinstance(weights, str):
        pairing = Pairing(source.index, "the new rows")
        if isinstance(weights, pd.Series) and len(weights) > 1:
            weights = pairing.paired("weights", weights).to_numpy(np.float64, na_value=np.nan)
        if np.ndim(weights) > 1 or np.size(weights) not in (1, source.n_rows):
            raise InferregError("weights must be one number, or one for each new row.")
        values = np.broadcast_to(np.asarray(weights, dtype=np.float64), source.n_rows)
        extras, notes = {**source.extras, "": values}, (*source.notes, *pairing.notes)
        source = replace(source, extras=extras, notes=notes)
        weights = ""
        found[""] = ""
    return NewRows(encoding, source, found, weights, groups)


def _encode(
    encoding: Encoding,
    found: Mapping[str, str],
    weights: str | None,
    groups: GroupEffects | None,
    chunk: Chunk,
) -> list[tuple[NewBlock, Counter[tuple[str, str]]]]:
    cells = {name: chunk.cells[theirs] for name, theirs in found.items()}
    columns = {name: chunk.columns[theirs] for name, theirs in found.items() if theirs}
    chunk = replace(chunk, cells=cells, columns=columns)
    faults: Counter[tuple[str, str]] = Counter()
    kinds = ("missing", "early", "unseen", "new", "outside")
    flags = {kind: np.zeros(chunk.size, dtype=bool) for kind in kinds}

    def flag(kind: str, name: str, rows: Array) -> None:
        if rows.any():
            flags[kind] |= rows
            faults[kind, name] += int(rows.sum())

    values = [factor.values(chunk) for factor in encoding.factors]
    for factor, value in zip(encoding.factors, values, strict=True):
        if not factor.categorical:
            is_shift = any(columns[name].is_derived for name in factor.node.columns())
            flag("early" if is_shift else "missing", factor.label, ~finite(value))
        elif np.any(value < 0):
            labels = factor.labels(chunk)
            flag("missing", factor.label, labels.codes < 0)
            unseen = (value < 0) & (labels.codes >= 0)
            words = [labels.names[code] for code in pd.unique(labels.codes[unseen])]
            flag("unseen", f"{quoted(words)} in '{factor.label}'", unseen)
    tables = groups.tables if groups else ()
    levels = np.array([table.levels(chunk) for table in tables], dtype=int)
    levels = levels.reshape(len(tables), chunk.size).T
    for table, level in zip(tables, levels.T, strict=True):
        if table.prior is not None:
            flag("new", table.name, level < 0)
        elif np.any(level < 0):
            texts = np.array([chunk.labels(item.name).text()[level < 0] for item in table.inputs]).T
            words = list(dict.fromkeys(":".join(row) for row in texts if None not in row))
            absent = np.any([chunk.missing(item.name, True) for item in table.inputs], axis=0)
            flag("missing", table.name, absent)
            flag("unseen", f"{quoted(words)} in '{table.name}'", (level < 0) & ~absent)
    usable = ~(flags["missing"] | flags["early"] | flags["unseen"])
    for item in encoding.inputs:
        if item.kind != "text" and columns[item.name].kind != "text":
            margin, numbers = _MARGIN * (item.high - item.low), chunk.numbers(item.name)
            flag(
                "outside",
                item.name,
                usable & ((numbers < item.low - margin) | (numbers > item.high + margin)),
            )
    faults += Counter({(kind, ""): int(rows.sum()) for kind, rows in flags.items()})
    w = None if weights is None else chunk.numbers(weights) if weights else cells[""]
    if w is not None and np.any(w < 0):
        raise InferregError("A new row has a negative weight. Weights are inverse variances.")
    offsets = (v for f, v in zip(encoding.factors, values, strict=True) if f.node.op == "offset")
    offset, blocks = sum(offsets, np.zeros(chunk.size)), []
    for span in spans(chunk.size, encoding.width):
        x = encoding.matrix(values, span, span.stop - span.start)
        x[~usable[span]] = 0
        weight = None if w is None else w[span]
        block = NewBlock(
            x, usable[span], flags["outside"][span], weight, offset[span], levels[span]
        )
        blocks.append((block, Counter() if span.start else faults))
    return blocks
