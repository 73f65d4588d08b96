"""Which rows a model can use, and the count of those that it cannot, by cause and column."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from inferreg.arrays import Array
from inferreg.data.formula import terms as rules
from inferreg.data.formula.encoding import Factor
from inferreg.data.formula.expression import Node, evaluate
from inferreg.data.sources.source import Chunk, Source, Uses
from inferreg.formatting import count, listing, percent
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import INDICATOR, MULTIPLE

T = TypeVar("T")
_MANY = 0.1  # losing this share of the rows is a caution
_CAUSES = {
    "excluded": "not meeting the condition",
    "missing": "a missing value in",
    "zero_weight": "a weight of zero in",
    "no_earlier": "lack of an earlier value for",
    "undefined": "no finite value of",
    "alone": "being alone in a group of",
}


@dataclass(frozen=True)
class Dropped:
    """Rows left out for one cause. A row can be missing in several columns."""

    cause: str  # a key of `_CAUSES`
    rows: int
    by_column: dict[str, int]


@dataclass(frozen=True)
class Filled:
    """Rows that are used although they lack a value."""

    rows: int
    by_column: dict[str, int]


@dataclass(frozen=True)
class Screen:
    """The tests that a row must pass, in the order in which causes are assigned."""

    incomplete: Uses  # columns with missing cells
    weights: str | None
    calls: Sequence[tuple[str, Node]]  # a label and its expression, which must be finite
    shifts: Sequence[str] = ()  # columns of lags and differences
    alone: tuple[str, Array] | None = None  # the absorbed groups, and the rows alone in one
    where: tuple[str, Node] | None = None  # a condition, and its text

    def failures(self, chunk: Chunk) -> Iterator[tuple[str, list[tuple[str, Array]]]]:
        """Each cause, with the rows that fail each of its tests."""
        if self.where:
            met = np.nan_to_num(evaluate(self.where[1], chunk))
            if not np.isin(met, (0, 1)).all():
                raise InferregError(f"'{self.where[0]}' is no condition. Write one such as x > 0.")
            yield "excluded", [(self.where[0], met != 1)]
        yield "missing", [(n, chunk.missing(n, labels)) for n, labels in self.incomplete.items()]
        if self.weights is not None:
            weights = chunk.numbers(self.weights)
            if len(negative := np.flatnonzero(weights < 0)):
                raise InferregError(
                    f"The weight in row {chunk.offset + negative[0] + 1} is negative "
                    f"({weights[negative[0]]:g}). A weight is zero or more."
                )
            yield "zero_weight", [(self.weights, weights == 0)]
        yield "no_earlier", [(name, chunk.missing(name, False)) for name in self.shifts]
        yield "undefined", [(label, ~finite(evaluate(node, chunk))) for label, node in self.calls]
        if self.alone:
            name, rows = self.alone
            here = rows[slice(*np.searchsorted(rows, [chunk.offset, chunk.offset + chunk.size]))]
            yield "alone", [(name, np.bincount(here - chunk.offset, minlength=chunk.size) > 0)]

    def keep(self, chunk: Chunk, losses: Counter[tuple[str, str]] | None = None) -> Array:
        """The rows that pass. `losses` counts the others by (cause, column) and (cause, "")."""
        keep = np.ones(chunk.size, dtype=bool)
        for cause, failures in self.failures(chunk):
            if not failures:
                continue
            before = keep.copy()
            for name, failed in failures:
                keep[failed] = False
                if losses is not None:
                    losses[cause, name] += int(np.sum(failed & before))
            if losses is not None:
                losses[cause, ""] += int(before.sum() - keep.sum())
        return keep

    def applied(self, task: Callable[[Chunk, Array], T]) -> Callable[[Chunk], T]:
        """A task for a source, from one that also takes the mask of the rows that pass."""
        return lambda chunk: task(chunk, self.keep(chunk))

    def is_defined(self, chunk: Chunk, name: str) -> Array:
        """The rows in which every transform of this column alone has a value."""
        own = [(label, node) for label, node in self.calls if node.columns() == [name]]
        return Screen({}, None, own).keep(chunk)

    def without(self, names: Collection[str]) -> "Screen":
        """For the rows that will be used once these columns are filled, transforms aside."""
        others = {name: labels for name, labels in self.incomplete.items() if name not in names}
        return replace(self, incomplete=others, calls=())

    @property
    def can_drop(self) -> bool:
        return any(vars(self).values())


def finite(values: Array) -> Array:
    return np.asarray(np.isfinite(values).all(axis=tuple(range(1, values.ndim))))


def _ready_calls(node: Node) -> Iterator[Node]:
    """The largest calculations within `node` that can already be evaluated."""
    if node.op == "C" or node.is_unfitted:
        for arg in node.args:
            yield from _ready_calls(arg)
    elif node.op != "column" and node.columns():
        yield node


def screen_of(source: Source, factors: Sequence[Factor], uses: Uses, weights: str | None) -> Screen:
    lacking = [name for name in uses if source.columns[name].present != source.n_rows]
    shifts = [name for name in lacking if source.columns[name].is_derived]
    incomplete = {name: uses[name] for name in lacking if name not in shifts}
    calls = [(f.label, call) for f in factors if f.node.args for call in _ready_calls(f.node)]
    return Screen(incomplete, weights, calls, shifts)


@dataclass
class RowSummary:
    """What the rows in use contain, added up over the parts."""

    kept: list[int] = field(default_factory=list)  # in each part
    losses: Counter[tuple[str, str]] = field(default_factory=Counter)
    labels: dict[int | str, Counter[str]] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    whole_weights: bool = True
    filled: Counter[str] = field(default_factory=Counter)  # rows by column; "" for any

    def absorb(self, other: "RowSummary") -> None:
        self.kept += other.kept
        self.losses += other.losses
        self.filled += other.filled
        self.whole_weights &= other.whole_weights
        for key, labels in other.labels.items():
            self.labels.setdefault(key, Counter()).update(labels)
        for name, (low, high) in other.ranges.items():
            known = self.ranges.get(name, (low, high))
            self.ranges[name] = min(low, known[0]), max(high, known[1])

    def fillings(self) -> Filled | None:
        by_column = {name: n for name, n in self.filled.most_common() if name}
        return Filled(self.filled[""], by_column) if by_column else None

    def dropped(self) -> tuple[Dropped, ...]:
        ordered = self.losses.most_common()
        named = {c: {name: n for (why, name), n in ordered if why == c and name} for c in _CAUSES}
        return tuple(Dropped(c, rows, named[c]) for c in _CAUSES if (rows := self.losses[c, ""]))


def _count(screen: Screen, labelled: Mapping[int | str, Factor], chunk: Chunk) -> RowSummary:
    summary = RowSummary()
    keep = screen.keep(chunk, summary.losses)
    summary.kept.append(int(keep.sum()))
    if screen.weights:
        summary.whole_weights = not np.any(chunk.numbers(screen.weights)[keep] % 1)
    for key, factor in labelled.items():
        summary.labels[key] = factor.labels(chunk).counts(keep)
    filled = (name for name in screen.incomplete if chunk.columns[name].fills)
    gaps = {name: chunk.gaps(name) & keep for name in filled}
    summary.filled.update({name: int(rows.sum()) for name, rows in gaps.items()})
    summary.filled[""] = int(np.sum(np.any(list(gaps.values()), axis=0)))
    if keep.any() and screen.can_drop:
        for name, column in chunk.columns.items():
            if column.kind != "text" and not column.fault and not column.marks:
                values = chunk.numbers(name)[keep]
                if len(values := values[~np.isnan(values)]):  # a label's gaps may be kept
                    summary.ranges[name] = float(values.min()), float(values.max())
    return summary


def summarize_rows(source: Source, screen: Screen, factors: Sequence[Factor]) -> RowSummary:
    """Labels are keyed by a factor's position, or by name for tested columns."""
    categoricals = {i: factor for i, factor in enumerate(factors) if factor.categorical}
    labelled: dict[int | str, Factor] = dict(categoricals.items())
    for name in rules.tested_labels([f.node for f in factors]):
        labelled[name] = Factor(name, Node("C", (Node("column", text=name),)))
    if not (labelled or screen.can_drop):
        return RowSummary(list(source.sizes))
    summary = RowSummary()
    for part in source.map(partial(_count, screen, labelled)):
        summary.absorb(part)
        for i in (i for i, factor in categoricals.items() if not factor.node.numbers):
            rules.check_levels(labelled[i].label, len(summary.labels[i]))
    if not sum(summary.kept):
        causes = "; ".join(f"{item.rows:,} for {describe(item)}" for item in summary.dropped())
        raise InferregError(f"No row can be used. Rows are left out as follows: {causes}.")
    return summary


def describe(dropped: Dropped) -> str:
    counts = dropped.by_column
    names = (f"'{name}' ({n:,})" if len(counts) > 1 else f"'{name}'" for name, n in counts.items())
    return f"{_CAUSES[dropped.cause]} {listing(names)}"


def dropped_notes(dropped: Sequence[Dropped], rows_read: int, could_fill: bool) -> list[Note]:
    """`could_fill` says that the gaps are in predictors, and that none was asked to be filled."""
    notes = []
    for item in dropped:
        rows = f"{item.rows:,} of {count(rows_read, 'row')} ({percent(item.rows / rows_read, 1)})"
        message = f"{rows} {'is' if item.rows == 1 else 'are'} left out for {describe(item)}."
        if item.cause == "undefined":
            remedy = " Rows lost this way are not a random sample: shift or change the transform."
            notes.append(remark("undefined_transform", message + remedy, item.by_column))
        elif item.cause == "excluded":
            notes.append(remark("rows_excluded", message))
            rows_read -= item.rows  # the others' shares are of those that are wanted
        elif item.cause == "zero_weight":
            notes.append(remark("zero_weights", message, item.by_column))
        elif item.cause == "no_earlier":
            notes.append(remark("no_earlier_row", message, item.by_column))
        elif item.cause == "alone":
            why = " The group's effect would fit such a row exactly, so it says nothing of a slope."
            note = remark("singletons", message + why, item.by_column)
            notes.append(replace(note, severity="caution") if 2 * item.rows > rows_read else note)
        elif item.rows >= _MANY * rows_read:
            remedy = (
                f" To fill the predictors' gaps, use {Remedy('missing', MULTIPLE)} for inference, "
                f"or {Remedy('missing', INDICATOR)} for prediction."
            )
            message += f" The rest may not be typical.{remedy if could_fill else ''}"
            notes.append(remark("many_missing", message, item.by_column))
        else:
            notes.append(remark("missing_rows", message, item.by_column))
    return notes
