"""Numbers that serve only as labels: 1.1 and 1.10 are one number, but may be two households."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from inferreg.data.cells.bulk import read_cells
from inferreg.data.sources.source import Chunk, Source
from inferreg.formatting import quoted
from inferreg.notes import Note, remark


def _spellings(chunk: Chunk) -> dict[str, set[str]]:
    return {name: set(chunk.labels(name).text()) - {None} for name in chunk.columns}


def with_spellings(source: Source, uses: Mapping[str, bool]) -> tuple[Source, list[Note]]:
    """Where one number is spelt in two ways, the column's labels are its cells as they were typed.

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
    for name, cells in found.items():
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
