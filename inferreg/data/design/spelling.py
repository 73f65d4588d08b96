"""Labels as typed: "north" is a slip for "North", but 1.1 and 1.10 may be two households."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from inferreg.arrays import Array
from inferreg.data.cells.bulk import read_cells
from inferreg.data.cells.columns import Column
from inferreg.data.cells.look_alikes import known_spellings, look_alikes, respellings
from inferreg.data.cells.survey import MOST_LABELS
from inferreg.data.cells.values import TIME_FORMS
from inferreg.data.design.levels import distinct_over
from inferreg.data.formula.expression import Node
from inferreg.data.sources.source import Chunk, Source
from inferreg.formatting import count, listing, quoted
from inferreg.notes import Note, remark


def _labels_of(name: str, chunk: Chunk) -> list[Array]:
    return [np.array(chunk.labels(name).names, dtype=object)]


def _all_labels(source: Source, column: Column) -> Sequence[str]:
    if column.distinct < MOST_LABELS:
        return column.examples
    alone = replace(source, columns={column.name: column})
    return list(distinct_over(alone, partial(_labels_of, column.name), 1)[0])


def _counts(name: str, labels: Collection[str], chunk: Chunk) -> Counter[str]:
    counts = chunk.labels(name).counts(np.arange(chunk.size))
    return Counter({label: n for label, n in counts.items() if label in labels})


def _named_labels(name: str, nodes: Sequence[Node]) -> set[str]:
    """Those that the formula spells out for this column."""
    calls = (part for node in nodes for part in node.walk() if part.op in ("C", "is"))
    own = [call for call in calls if call.args[0] == Node("column", text=name)]
    return {node.text for call in own for node in (call.args[1:] if call.op == "C" else [call])}


def _merged_note(name: str, slips: Sequence[str]) -> Note:
    message = (
        f"In '{name}', labels that differ only in case, spacing, a full stop or Unicode form are "
        f"read as one: {listing(slips, 4)}."
    )
    return remark("labels_merged", message)


def _without_slips(
    source: Source, column: Column, nodes: Sequence[Node]
) -> tuple[Column, list[Note]]:
    """Over every row, since a slip makes a group of one row, which may then be dropped."""
    name, labels = column.name, _all_labels(source, column)
    if not (alike := {label for own in look_alikes(labels) for label in own}):
        return column, []
    alone, named = replace(source, columns={name: column}), _named_labels(name, nodes)
    counts = sum(alone.map(partial(_counts, name, alike)), Counter[str]())
    # Labels that stand for different codes were declared to differ.
    found = {} if column.described.codes else respellings(counts, labels, named)
    slips = [f"'{a}' ({count(counts[a], 'row')}) as '{b}'" for a, b in sorted(found.items())]
    notes = [_merged_note(name, slips)] if found else []
    if left := look_alikes(sorted(counts.keys() - found.keys())):
        message = (
            f"In '{name}', some labels look alike, but may really differ: "
            f"{'; '.join(map(quoted, left[:4]))}. They are fitted as different levels. If they "
            "mean the same, spell them the same."
        )
        notes.append(remark("similar_labels", message))
    return replace(column, respelled=found), notes


def spelt_as_known(source: Source, column: Column, known: Collection[str]) -> Column:
    """A column of new rows, whose slips are read as the labels that the fit has."""
    found = known_spellings(_all_labels(source, column), known)
    slips = [f"'{label}' as '{usual}'" for label, usual in sorted(found.items())]
    notes = (_merged_note(column.name, slips),) if found else ()
    return replace(column, respelled=found, notes=notes)


def _spellings(chunk: Chunk) -> dict[str, set[str]]:
    return {name: set(chunk.labels(name).text()) - {None} for name in chunk.columns}


def with_spellings(
    source: Source, uses: Mapping[str, bool], nodes: Sequence[Node]
) -> tuple[Source, list[Note]]:
    """Text loses its slips. `nodes` are the formula's, whose own spellings are kept.

    Where one number is spelt in two ways, the column's labels are its cells as they were typed.
    Elsewhere they are the numbers, so that 2.0 in a file and 2 in a new row are one level.
    """
    columns = {
        name: replace(column, value_names={})
        if column.value_names and not uses.get(name)
        else column
        for name, column in source.columns.items()
    }
    typed = {
        name: replace(column, plain=False, spelled=True)
        for name, column in columns.items()
        if uses.get(name) and column.from_text
        if column.kind == "number" and not column.tally.inexact
    }
    found: dict[str, set[str]] = {name: set() for name in typed}
    for part in replace(source, columns=typed).map(_spellings) if typed else ():
        for name, cells in part.items():
            found[name] |= cells
    notes = []
    for name in (name for name, column in columns.items() if column.kind == "text"):
        columns[name], more = _without_slips(source, columns[name], nodes)
        notes += more
    for name, cells in found.items():
        if typed[name].form in TIME_FORMS:  # a level is named 09:30:00, and not by its seconds
            columns[name] = typed[name]
        alike: dict[float, list[str]] = {}
        numbers = read_cells(pa.array(spellings := sorted(cells), pa.string()), typed[name].form)
        for cell, number in zip(spellings, numbers.tolist(), strict=True):
            alike.setdefault(number, []).append(cell)
        if twins := [quoted(group) for group in alike.values() if len(group) > 1]:
            columns[name] = typed[name]
            message = (
                f"In '{name}', some labels are one number spelt in different ways: "
                f"{'; '.join(twins[:4])}. They are kept apart. If they mean the same, spell them "
                "the same."
            )
            notes.append(remark("similar_labels", message))
    return replace(source, columns=columns), notes
