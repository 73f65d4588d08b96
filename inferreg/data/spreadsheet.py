"""Excel and OpenDocument workbooks, brought to text so that one set of rules reads every table."""

from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from inferreg.data.cells import is_value
from inferreg.data.layout import HEAD_ROWS, Layout, drop_non_data, find_layout
from inferreg.data.options import ReadOptions
from inferreg.data.raw import label_of
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.notes import Note, info


def _text(cell: Any) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        text = repr(cell)
        return (
            text + "0" if text[-4:-3] == "." and "e" not in text else text
        )  # 1.234 is no thousand
    return cell.isoformat() if isinstance(cell, date) else label_of(cell)


def _holds_a_table(rows: list[list[str]]) -> bool:
    return sum(sum(map(bool, row)) > 1 and any(map(is_value, row)) for row in rows[:HEAD_ROWS]) > 2


def read_sheet(path: Path, where: str, options: ReadOptions) -> tuple[pa.Table, Layout, list[Note]]:
    """The chosen sheet, or else the first that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    def cells(name: str) -> list[list[str]]:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        return [[_text(cell) for cell in row] for row in rows]

    notes = []
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if options.sheet is not None:
            sheet = _named_sheet(str(options.sheet), names, where)
        elif len(names) == 1:
            sheet = names[0]
        else:
            sheet = next((name for name in names if _holds_a_table(cells(name))), names[0])
            message = f"Of the sheets {quoted(names)}, '{sheet}' is read. Pass --sheet for another."
            notes.append(info("sheet", message))
        rows = cells(sheet)
    except CalamineError as error:
        raise InferregError(f"{where} cannot be read as a workbook: {error}") from None
    layout = find_layout(rows[: HEAD_ROWS + (options.header_row or 0)], options.header_row, where)
    body = rows[layout.first_row :]
    table = pa.table(
        {
            name: pa.array([row[j] for row in body], pa.string())
            for j, name in enumerate(layout.names)
        }
    )
    if not options.every_row:
        table, more = drop_non_data(table, last=True)
        notes += more
    return table, layout, notes


def _named_sheet(wanted: str, names: list[str], where: str) -> str:
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    known = by_number | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise InferregError(f"{where} has no sheet '{wanted}'. Its sheets are {quoted(names, 12)}.")
    return known[wanted.casefold()]
