"""Reading rows to predict: one output row for each, with a reason for any that has no answer."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.values import TIME_FORMS
from inferreg.data.cells.zones import is_local, years_of
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.design.lags import with_shifts
from inferreg.data.design.new_blocks import Faults, Needs, NewBlock, encode, encode_sparse
from inferreg.data.design.pairing import Pairing
from inferreg.data.design.request import as_matrix
from inferreg.data.design.row_order import row_order_notes
from inferreg.data.design.sparse import checked_copy
from inferreg.data.design.spelling import spelt_as_known
from inferreg.data.formula.comparisons import tested_labels
from inferreg.data.formula.encoding import Encoding, Input
from inferreg.data.formula.shifts import Shift, stored_columns
from inferreg.data.formula.terms import column_uses, require_numbers
from inferreg.data.readers.files import open_source, without_totals
from inferreg.data.sources.names import Names
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.formatting import count, listing, quoted
from inferreg.notes import Note, remark
from inferreg.options.declared import ReadOptions, read_options
from inferreg.options.remedies import Remedy


@dataclass
class NewRows:
    """Rows to predict. Read `blocks` to the end before asking for `notes`."""

    index: pd.Index
    parts: Iterable[tuple[NewBlock, Faults]]
    reading_notes: Sequence[Note] = ()
    _faults: Faults = field(default_factory=Counter)

    def blocks(self) -> Iterator[NewBlock]:
        for block, faults in self.parts:
            self._faults += faults
            yield block

    @property
    def without_interval(self) -> int:
        return self._faults["interval", ""]

    def notes(self) -> list[Note]:
        def named(kind: str) -> list[str]:
            return [name for (k, name), n in self._faults.items() if k == kind and name and n]

        def rows(kind: str) -> str:
            return count(self._faults[kind, ""], "row")

        notes = list(self.reading_notes)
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
        if self._faults["filled", ""]:
            message = (
                f"In {rows('filled')}, a missing value is filled in as it was for the fit: "
                f"{quoted(named('filled'))}."
            )
            notes.append(remark("filled_in_new_rows", message))
        if self._faults["averaged", ""]:
            message = (
                f"In {rows('averaged')}, a level that the fit never saw gets the fitted rows' mix "
                f"of levels: {listing(named('averaged'))}. An interval does not allow for how that "
                "level may differ."
            )
            notes.append(remark("unseen_averaged", message))
        if self.without_interval:
            message = (
                f"No interval (NaN) for {rows('interval')} with no usable value of "
                f"{quoted(named('interval'))}. The prediction does not need that, but a conformal "
                "interval comes from the folds' own fits, and some of those do."
            )
            notes.append(remark("interval_needs_more", message))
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
    names = [item.name for item in encoding.inputs if not item.marks]
    if isinstance(new, pd.Series) and len(names) == 1:
        is_row = Names(list(map(str, new.index[:1000]))).get(names[0])
        return new if is_row else new.to_frame(names[0])
    records = isinstance(new, list) and len(new) > 0 and isinstance(new[0], Mapping)
    if (
        records
        or not isinstance(new, np.ndarray | list | tuple)
        or getattr(getattr(new, "dtype", 0), "names", None)
    ):
        return new
    x = as_matrix(new)
    x = x.T if np.ndim(new) == 1 and len(names) > 1 else x
    _check_width(x.shape[1], names)
    return pd.DataFrame(x, columns=names).infer_objects()


def _check_width(width: int, names: Sequence[str]) -> None:
    if width != len(names):
        raise InferregError(
            f"The new rows have {count(width, 'column')}, but the fit uses {len(names)}: "
            f"{quoted(names)}."
        )


def _as_in_the_fit(column: Column, item: Input, options: ReadOptions) -> Column:
    """A few new rows may look like another kind of column than the fit's did."""
    item = replace(item, kind=item.stored) if item.stored else item
    if item.kind == "text":
        names = {**dict(zip(item.codes, item.names, strict=True)), **column.value_names}
        return replace(column, kind="text", notes=(), value_names=names)
    if column.kind == "text" and column.described.codes:  # here, every value has a label
        return replace(column, kind="number")
    column = replace(column, value_names={})
    if column.kind == "text" and column.numeric_form in TIME_FORMS:
        column = replace(column, kind="number", form=column.numeric_form, seconds=1)
    if column.form in TIME_FORMS and not item.seconds:
        raise InferregError(f"Column '{column.name}' has times here, but had none in the fit.")
    if item.kind == "date" and column.kind == "date":
        if not options.first_year:  # the hundred years around the fit's dates
            middle = int(years_of(np.nan_to_num([(item.low + item.high) / 2]))[0])
            fault = "" if column.lacks_century else column.fault
            column = replace(column, first_year=middle - 50, fault=fault)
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


def _known_labels(name: str, encoding: Encoding, groups: GroupEffects | None) -> set[str]:
    known = set(tested_labels([factor.node for factor in encoding.factors]).get(name, ()))
    for factor in (f for f in encoding.factors if f.categorical and f.node.columns() == [name]):
        known.update(factor.levels, factor.pooled)
    for table in groups.tables if groups else ():
        pairs = zip(table.inputs, table.labels, strict=True)
        known.update(*(labels for item, labels in pairs if item.name == name))
    return known


def _needed(
    encoding: Encoding, factors: Iterable[int], groups: GroupEffects | None, names: Names
) -> tuple[dict[str, Input], list[Shift]]:
    """The inputs, and the shifts that must be calculated since the new rows do not give them.

    A mixed model can do without the columns of its groups.
    """
    inputs = {item.name: item for item in encoding.inputs_of(factors) if not item.marks}
    for table in groups.tables if groups else ():
        given = (item for item in table.inputs if table.prior is None or names.get(item.name))
        inputs = {item.name: item for item in given} | inputs
    wanted, shifts = set(inputs), list[Shift]()
    for shift in reversed(encoding.shifts):
        if shift.name in wanted and not names.get(shift.name):
            wanted.update(shift.columns())
            shifts.insert(0, shift)
    return inputs, shifts


def _absent(encoding: Encoding, needs: Needs, names: Names) -> Iterator[int]:
    """Of the factors that only an interval needs, those that the new rows cannot give."""
    marked = {item.name: item.marks for item in encoding.inputs if item.marks}
    for at in needs.interval - needs.prediction:
        own = [marked.get(name, name) for name in encoding.factors[at].node.columns()]
        lacking = stored_columns((name for name in own if not names.get(name)), encoding.shifts)
        if not all(map(names.get, lacking)):
            yield at


def _has_columns(wanted: Iterable[str], names: Names) -> object:
    return list(map(names.find, wanted))


def _each_weight(weights: Any, n_rows: int) -> Array:
    if np.ndim(weights) > 1 or np.size(weights) not in (1, n_rows):
        raise InferregError("weights must be one number, or one for each new row.")
    return np.broadcast_to(np.asarray(weights, dtype=np.float64), n_rows)


def _reading_notes(source: Source) -> list[Note]:
    notes = [
        replace(note, severity="caution")
        for note in source.notes
        if note.severity == "caution" or note.code in ("units_row", "footnote")  # no answer
    ]
    own = (note for column in source.columns.values() for note in column.notes)
    return notes + [note for note in own if note.code in ("thousands_assumed", "labels_merged")]


def sparse_rows(encoding: Encoding, new: Any, needs: Needs, weights: Any, densely: bool) -> NewRows:
    x, names = checked_copy(new), [item.name for item in encoding.inputs]
    if tuple(names) != encoding.names or isinstance(weights, str):
        raise InferregError("Sparse rows are for a fit to a matrix. This one needs a table.")
    _check_width(x.shape[1], names)
    w = None if weights is None else _each_weight(weights, x.shape[0])
    return NewRows(pd.RangeIndex(x.shape[0]), encode_sparse(encoding, needs, x, w, densely))


def new_rows(
    encoding: Encoding,
    new: Any,
    needs: Needs,
    read: Mapping[str, Any] | None = None,
    weights: Any = None,
    every_row: bool = True,
    groups: GroupEffects | None = None,
) -> NewRows:
    """`weights` is a column's name, one number for every row, or a number for each.

    Unless `every_row`, blank rows and totals are left out, as they are from a fit.
    """
    table = new if isinstance(new, str | PathLike) else as_table(new, encoding)
    own = (item.name for item in encoding.inputs_of(needs.prediction) if not item.marks)
    has_inputs = partial(_has_columns, stored_columns(own, encoding.shifts))
    source = open_source(table, read_options(read, every_row), has_inputs)
    names = source.finder
    needs = replace(needs, absent=frozenset(_absent(encoding, needs, names)))
    inputs, shifts = _needed(encoding, needs.read, groups, names)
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
    for at in sorted(needs.read):
        column_uses(encoding.factors[at].node, uses)
    for item in (item for item in inputs.values() if item.name not in made):
        read_as, known = columns[found[item.name]], _known_labels(item.name, encoding, groups)
        column = _as_in_the_fit(read_as, item, source.options)
        if column.kind == read_as.kind == "text":
            column = spelt_as_known(source, column, known)
        columns[column.name] = column
    for name, as_labels in uses.items():
        if not as_labels and name in found:
            require_numbers(columns[found[name]], "the fit")
    found |= made
    source, renamed = replace(source, columns=columns), [shift.renamed(found) for shift in shifts]
    order = [] if clock else row_order_notes(renamed, source)
    source = replace(source, notes=(*source.notes, *order))
    source = with_shifts(source, renamed, clock and replace(clock, column=found[clock.column]))
    if weights is not None and not isinstance(weights, str):
        pairing = Pairing(source.index, "the new rows")
        if isinstance(weights, pd.Series) and len(weights) > 1:
            weights = pairing.paired("weights", weights).to_numpy(np.float64, na_value=np.nan)
        values = _each_weight(weights, source.n_rows)
        extras, notes = {**source.extras, "": values}, (*source.notes, *pairing.notes)
        source = replace(source, extras=extras, notes=notes)
        weights = ""
        found[""] = ""
    parts = source.map(partial(encode, encoding, needs, found, weights, groups))
    index = pd.RangeIndex(source.n_rows) if source.index is None else source.index
    return NewRows(index, chain.from_iterable(parts), _reading_notes(source))
