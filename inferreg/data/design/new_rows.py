"""Reading rows to predict or to score, with a reason for any that has no answer."""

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
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.values import TIME_FORMS
from inferreg.data.cells.zones import is_local, years_of
from inferreg.data.design import new_blocks
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.design.matrix import checked_copy
from inferreg.data.design.request import Pairing, as_matrix
from inferreg.data.formula.encoding import Encoding, Input, Product, Term
from inferreg.data.formula.expression import Node, Shift, stored_columns
from inferreg.data.formula.terms import column_uses, require_numbers, tested_labels
from inferreg.data.readers.files import open_source, without_totals
from inferreg.data.rows.periods import with_shifts
from inferreg.data.rows.spelling import spelt_as_known
from inferreg.data.rows.time_order import row_order_notes
from inferreg.data.sources.names import Names
from inferreg.data.sources.source import Source
from inferreg.formatting import count, listing, quoted
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import ReadOptions, read_options

_IS_NAN = "No prediction (NaN) for {rows} with "
_FAULT_NOTES = {
    "missing": remark("missing_in_new_rows", _IS_NAN + "a missing or undefined value in {quoted}."),
    "early": remark(
        "missing_in_new_rows",
        _IS_NAN + "no earlier value for {quoted}. Lags come from the new rows, so include the "
        "periods before those that you want.",
    ),
    "unseen": remark("unseen_level", _IS_NAN + "a level that the fit never saw: {listed}."),
    "filled": remark(
        "filled_in_new_rows",
        "In {rows}, a missing value is filled in as it was for the fit: {quoted}.",
    ),
    "averaged": remark(
        "unseen_averaged",
        "In {rows}, a level that the fit never saw gets the fitted rows' mix of levels: {listed}. "
        "An interval does not allow for how that level may differ.",
    ),
    "interval": remark(
        "interval_needs_more",
        "No interval (NaN) for {rows} with no usable value of {quoted}. The prediction does not "
        "need that, but a conformal interval comes from the folds' own fits, and some of those do.",
    ),
    "new": remark(
        "new_group",
        "{rows} with no known level of {quoted} {are} predicted as for a new group: its effects "
        "are taken as zero, and an interval allows for how groups vary.",
    ),
    "outside": remark(
        "extrapolation",
        "In {rows}, {quoted} lies outside the fitted data. Predictions there extrapolate, and "
        "their intervals may not hold.",
    ),
}


@dataclass
class NewRows:
    """Rows to predict. Read `blocks` to the end before asking for `notes`."""

    index: pd.Index
    parts: Iterable[tuple[new_blocks.NewBlock, new_blocks.Faults]]
    reading_notes: Sequence[Note] = ()
    _faults: new_blocks.Faults = field(default_factory=Counter)

    def blocks(self) -> Iterator[new_blocks.NewBlock]:
        for block, faults in self.parts:
            self._faults += faults
            yield block

    @property
    def without_interval(self) -> int:
        return self._faults["interval", ""]

    def notes(self) -> list[Note]:
        notes = list(self.reading_notes)
        for kind, note in _FAULT_NOTES.items():
            if n := self._faults[kind, ""]:
                names = [name for of_kind, name in self._faults if of_kind == kind and name]
                words = {"rows": count(n, "row"), "are": "is" if n == 1 else "are"}
                message = note.message.format(quoted=quoted(names), listed=listing(names), **words)
                notes.append(replace(note, message=message))
        return notes


def as_table(new: Any, encoding: Encoding) -> Any:
    """A matrix gets the names of the fit's columns, in order."""
    names = [item.name for item in encoding.inputs if not item.marks]
    if isinstance(new, pd.Series) and len(names) == 1:
        is_row = Names(list(map(str, new.index[:1000]))).get(names[0])
        return new if is_row else new.to_frame(names[0])
    if not isinstance(new, np.ndarray | list | tuple):
        return new
    is_records = isinstance(new, list) and len(new) > 0 and isinstance(new[0], Mapping)
    if is_records or (isinstance(new, np.ndarray) and new.dtype.names):
        return new
    x = as_matrix(new)
    x = x.T if np.ndim(new) == 1 and len(names) > 1 else x
    _check_width(x.shape[1], names)
    return pd.DataFrame(x, columns=names).infer_objects()


def _check_width(width: int, names: Sequence[str]) -> None:
    if width != len(names):
        used = f"{len(names)}: {quoted(names)}"
        raise InferregError(f"The new rows have {count(width, 'column')}, but the fit uses {used}.")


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


def _known_labels(name: str, encoding: Encoding, tables: new_blocks.Tables) -> set[str]:
    known = set(tested_labels([factor.node for factor in encoding.factors]).get(name, ()))
    for factor in (f for f in encoding.factors if f.categorical and f.node.columns() == [name]):
        known.update(factor.levels, factor.pooled)
    for table in tables:
        pairs = zip(table.inputs, table.labels, strict=True)
        known.update(*(labels for item, labels in pairs if item.name == name))
    return known


def _needed(
    encoding: Encoding, factors: Iterable[int], tables: new_blocks.Tables, names: Names
) -> tuple[dict[str, Input], list[Shift]]:
    """The inputs, and the shifts that must be calculated since the new rows do not give them."""
    inputs = {item.name: item for item in encoding.inputs_of(factors) if not item.marks}
    for table in tables:  # a mixed model can do without the columns of its groups
        given = (item for item in table.inputs if table.prior is None or names.get(item.name))
        inputs = {item.name: item for item in given} | inputs
    wanted, shifts = set(inputs), list[Shift]()
    for shift in reversed(encoding.shifts):
        if shift.name in wanted and not names.get(shift.name):
            wanted.update(shift.columns())
            shifts.insert(0, shift)
    return inputs, shifts


def _absent(encoding: Encoding, needs: new_blocks.RequiredFactors, names: Names) -> Iterator[int]:
    """Of the factors that only an interval needs, those that the new rows cannot give."""
    marked = {item.name: item.marks for item in encoding.inputs if item.marks}
    for at in needs.interval - needs.prediction:
        columns = [marked.get(name, name) for name in encoding.factors[at].node.columns()]
        lacking = stored_columns((name for name in columns if not names.get(name)), encoding.shifts)
        if not all(map(names.get, lacking)):
            yield at


def _each_weight(weights: Any, n_rows: int) -> Array:
    if np.ndim(weights) > 1 or np.size(weights) not in (1, n_rows):
        raise InferregError("weights must be one number, or one for each new row.")
    return np.broadcast_to(np.asarray(weights, dtype=np.float64), n_rows)


def _reading_notes(source: Source) -> list[Note]:
    unanswered = ("units_row", "footnote")  # such rows get no answer
    said = (note for note in source.notes if note.severity == "caution" or note.code in unanswered)
    notes = [replace(note, severity="caution") for note in said]
    of_columns = (note for column in source.columns.values() for note in column.notes)
    codes = ("thousands_assumed", "labels_merged")
    return notes + [note for note in of_columns if note.code in codes]


def sparse_rows(
    encoding: Encoding, new: Any, needs: new_blocks.RequiredFactors, weights: Any, densely: bool
) -> NewRows:
    x, names = checked_copy(new), [item.name for item in encoding.inputs]
    if tuple(names) != encoding.names or isinstance(weights, str):
        raise InferregError("Sparse rows are for a fit to a matrix. This one needs a table.")
    _check_width(x.shape[1], names)
    w = None if weights is None else _each_weight(weights, x.shape[0])
    parts = new_blocks.encode_sparse(encoding, needs, x, w, densely)
    return NewRows(pd.RangeIndex(x.shape[0]), parts)


def new_rows(
    encoding: Encoding,
    new: Any,
    needs: new_blocks.RequiredFactors,
    read: Mapping[str, Any] | None = None,
    weights: Any = None,
    every_row: bool = True,
    tables: new_blocks.Tables = (),
) -> NewRows:
    """`weights` is a column's name, one number for every row, or a number for each.

    Unless `every_row`, blank rows and totals are left out, as they are from a fit.
    """
    table = new if isinstance(new, str | PathLike) else as_table(new, encoding)
    needed = (item.name for item in encoding.inputs_of(needs.prediction) if not item.marks)
    wanted, options = stored_columns(needed, encoding.shifts), read_options(read, every_row)
    source = open_source(table, options, lambda names: list(map(names.find, wanted)))
    names = source.finder
    needs = replace(needs, absent=frozenset(_absent(encoding, needs, names)))
    inputs, shifts = _needed(encoding, needs.read, tables, names)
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
        need = "A forecast, or an interval for a new row, needs its weight"
        found[weights] = names.find(weights, f" {need}: see {Remedy('weights')}.")
    source = without_totals(source.surveyed(list(dict.fromkeys(found.values()))))
    columns = dict(source.columns)
    nodes = [Node("column", text=weights)] if isinstance(weights, str) else []
    uses = column_uses(*nodes, *(encoding.factors[at].node for at in sorted(needs.read)))
    for item in (item for item in inputs.values() if item.name not in made):
        read_as, known = columns[found[item.name]], _known_labels(item.name, encoding, tables)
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
        weights = found[""] = ""
    parts = source.map(partial(new_blocks.encode, encoding, needs, found, weights, tables))
    index = pd.RangeIndex(source.n_rows) if source.index is None else source.index
    return NewRows(index, chain.from_iterable(parts), _reading_notes(source))


def _sparse_rows(design: Design, x: Any, y: Any) -> Block:
    """Its `x` stays sparse, which serves for products with coefficients."""
    x, y = checked_copy(x), np.asarray(Pairing(None).paired("the held-out y", y), dtype=float)
    if x.shape != (len(y), design.width) or design.weights:
        found, wanted = f"{x.shape[0]:,} by {x.shape[1]:,}", f"{len(y):,} by {design.width:,}"
        message = f"The held-out X is {found}, but must be {wanted}, for a fit to a matrix."
        raise InferregError(message)
    rows = np.flatnonzero(np.isfinite(y))
    return Block(x[rows], y[rows], None, rows, np.empty((len(rows), 0), dtype=np.int64))


def scored_rows(
    design: Design, groups: GroupEffects | None, test: Any, read: Any, averages: bool
) -> tuple[Block, list[Note]]:
    """The held-out rows that can be predicted. If `averages`, an unseen level is no obstacle."""
    if isinstance(test, tuple) and len(test) == 2 and sparse.issparse(test[0]):
        if not design.encoding.smooths:
            return _sparse_rows(design, *test), []
        test = test[0].toarray(), test[1]
    encoding, response = design.encoding, design.encoding.response
    pairing = Pairing(None, "the held-out X")
    if isinstance(test, tuple) and len(test) == 2:
        x = pd.DataFrame(as_table(test[0], encoding)).rename(columns=str)
        pairing.index = x.index if isinstance(test[0], pd.DataFrame | pd.Series) else None
        if len(y := pairing.paired("the held-out y", test[1])) != len(x):
            raise InferregError(f"The held-out X has {len(x):,} rows, but its y has {len(y):,}.")
        left = response.node
        for _ in (factor for factor in encoding.factors if factor.node.op == "offset"):
            left = left.args[0]
        if left.op != "column":
            message = f"To score '{response.label}', give the held-out rows as one table."
            raise InferregError(message)
        test = x.assign(**{left.text: y})
    # The response rides along as one more column.
    last = Term("", (0,), (Product((0,), (False,)),))
    extended = encoding.followed_by(design.slopes) if design.slopes else encoding
    as_column = Encoding(response, False, (response,), (last,), design.response_inputs)
    extended = extended.followed_by(as_column)
    needs = new_blocks.RequiredFactors(frozenset(range(len(extended.factors))), averages=averages)
    tables = groups.tables if groups else ()
    rows = new_rows(extended, test, needs, read, design.weights or None, False, tables)
    blocks = list(rows.blocks())
    masks = (b.usable if b.w is None else b.usable & (b.w > 0) for b in blocks)
    usable, notes = np.concatenate([[], *masks]) > 0, rows.notes()
    if usable.sum() < 2:
        reasons = (note.message for note in notes)
        raise InferregError(" ".join(["Too few held-out rows can be predicted.", *reasons]))
    table = np.concatenate([b.x for b in blocks])[usable]
    w = np.concatenate([np.ones(len(b.x)) if b.w is None else b.w for b in blocks])[usable]
    notes = [replace(note, message=f"In the held-out data: {note.message}") for note in notes]
    notes += pairing.notes
    if design.clusters:
        risk = "If they are clustered, differences look too sure."
        notes.append(remark("test_rows_independent", f"Held-out rows count as independent. {risk}"))
    (x, z), y = np.hsplit(table[:, :-1], [encoding.width]), table[:, -1]
    kept = np.ones(len(w), dtype=bool)
    taken = np.concatenate([b.offset for b in blocks])[usable]
    if groups:
        levels = np.concatenate([b.levels for b in blocks])[usable]
        within = groups.adjusted(x, z, levels)
        x, y, kept, taken = within.x, y - within.taken, within.estimable, taken + within.taken
    no_groups = np.empty((len(w), 0), dtype=np.int64)
    block = Block(x, y, w, np.flatnonzero(usable), no_groups, taken=taken)
    return block.take(np.flatnonzero(kept)), notes
