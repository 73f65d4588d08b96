"""Excel and OpenDocument workbooks, brought to text so that one set of rules reads every table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from inferreg.data.cells.raw import label_of
from inferreg.data.cells.values import READERS, is_value
from inferreg.data.readers.layout import HEAD_ROWS, Layout, drop_non_data, find_layout
from inferreg.data.sources.snapshot import decoding
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.notes import Note, remark
from inferreg.options.declared import ReadOptions
from inferreg.options.remedies import Remedy


def _text(cell: Any) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        text = repr(cell)
        ambiguous = text[-4:-3] == "." and "e" not in text  # 1.234 could be read as a thousand
        return text + "0" if ambiguous else text
    return cell.isoformat() if isinstance(cell, date) else label_of(cell)


def _holds_a_table(stored: list[list[Any]]) -> bool:
    rows = (list(map(_text, row)) for row in stored[:HEAD_ROWS])
    return sum(sum(map(bool, row)) > 1 and any(map(is_value, row)) for row in rows) > 2


def _text_numbers(names: Sequence[str], stored: list[list[Any]]) -> list[Note]:
    found = [
        name
        for name, column in zip(names, zip(*stored[:HEAD_ROWS], strict=True), strict=False)
        if all(isinstance(cell, str) for cell in column)
        and {READERS["."](cell.strip()) is None for cell in column if cell} == {False}
    ]
    message = f"Numbers stored as text in {quoted(found)} are read as numbers."
    return [replace(remark("numbers_as_text", message), severity="info")] if found else []


def read_sheet(path: Path, where: str, options: ReadOptions) -> tuple[pa.Table, Layout, list[Note]]:
    """The chosen sheet, or else the first that holds a table."""
    from python_calamine import CalamineWorkbook

    def cells(name: str) -> list[list[Any]]:
        return book.get_sheet_by_name(name).to_python(skip_empty_area=False)

    notes = []
    with decoding(where, "spreadsheet"):
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if options.sheet is not None:
            sheet = _named_sheet(str(options.sheet), names, where)
        elif len(names) == 1:
            sheet = names[0]
        else:
            sheet = next((name for name in names if _holds_a_table(cells(name))), names[0])
            message = f"Of the sheets {quoted(names)}, '{sheet}' is read."
            notes.append(remark("sheet", f"{message} Pass {Remedy('sheet')} for another."))
        stored = cells(sheet)
    rows = [list(map(_text, row)) for row in stored]
    layout = find_layout(rows[: HEAD_ROWS + (options.header_row or 0)], options, where)
    body = rows[layout.first_row :]
    notes += _text_numbers(layout.names, stored[layout.first_row :])
    table = pa.table(
        {
            name: pa.array([row[j] for row in body], pa.string())
            for j, name in enumerate(layout.names)
        }
    )
    if not options.every_row:
        table, more = drop_non_data(table, first=True, last=True)
        notes += more
    return table, layout, notes


def _named_sheet(wanted: str, names: list[str], where: str) -> str:
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    known = by_number | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise InferregError(f"{where} has no sheet '{wanted}'. Its sheets are {quoted(names, 12)}.")
    return known[wanted.casefold()]
