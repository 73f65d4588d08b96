"""Excel and OpenDocument workbooks, brought to text so that one set of rules reads every table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from inferreg.arrays import Array
from inferreg.data.cells.columns import ColumnMetadata
from inferreg.data.cells.raw import label_of
from inferreg.data.cells.values import READERS, is_value
from inferreg.data.readers import layout
from inferreg.data.readers.layout import FOOTER_ROWS, HEAD_ROWS
from inferreg.data.readers.snapshot import decoding
from inferreg.data.sources.names import Names
from inferreg.data.sources.source import Source
from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import ReadOptions

_ABOUT = re.compile(
    r"read ?me|about|cover|contents|info(rmation)?|notes?|code ?book|(data )?dictionary|meta ?data"
    r"|descriptions?|definitions|dimensions|variables|legend|key|summary",
    re.IGNORECASE,
)
_EXPLANATIONS = {"description", "definition", "label", "meaning"}

ColumnCheck = Callable[[Names], object]  # raises if the columns that it needs are not among these


def _text(cell: Any) -> str:
    if isinstance(cell, time):
        cell = timedelta(0, cell.second, cell.microsecond, 0, cell.minute, cell.hour)
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and not cell.is_integer():
        text = repr(cell)
        ambiguous = text[-4:-3] == "." and "e" not in text  # 1.234 could be read as a thousand
        return text + "0" if ambiguous else text
    return cell.isoformat() if isinstance(cell, date) else label_of(cell)


def _describes(name: str, rows: list[list[str]]) -> bool:
    """A sheet about the data is known by its name, or by headings such as a codebook's."""
    headings = {cell.casefold() for row in rows[:3] for cell in row}
    is_codebook = headings & {"variable", "field", "column"} and headings & _EXPLANATIONS
    return bool(is_codebook or _ABOUT.fullmatch(name))


def _text_numbers(names: Sequence[str], stored: list[list[Any]]) -> list[Note]:
    columns = zip(names, zip(*stored[:HEAD_ROWS], strict=True), strict=False)
    texts = ((name, cells) for name, cells in columns if all(isinstance(c, str) for c in cells))
    fails = {name: {READERS["."](c.strip()) is None for c in cells if c} for name, cells in texts}
    found = [name for name in fails if fails[name] == {False}]
    message = f"Numbers stored as text in {quoted(found)} are read as numbers."
    return [replace(remark("numbers_as_text", message), severity="info")] if found else []


def _filled_down(sheet: Any) -> tuple[list[list[Any]], list[int]]:
    """The cells, with each merged one in every row that it covers; and the ends of those ranges."""
    cells, ends = sheet.to_python(skip_empty_area=False), []
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < min(bottom, len(cells) - 1) and left < len(cells[top]):
            for row in cells[top + 1 : bottom + 1]:
                row[left] = cells[top][left]
            ends.append(bottom)
    return cells, ends


def _suits(stored: list[list[Any]], options: ReadOptions, needs: ColumnCheck) -> bool:
    head = [list(map(_text, row)) for row in stored[: HEAD_ROWS + (options.header_row or 0)]]
    try:
        needs(Names(layout.find_layout(head, options, "").names))
    except InferregError:
        return False
    return True


def _chosen(book: Any, names: list[str], options: ReadOptions, needs: ColumnCheck | None) -> str:
    """The first table with the columns that are needed; or else the first that is data."""
    ranks = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        head = sheet.to_python(skip_empty_area=False)
        filled = (list(filter(None, map(_text, row))) for row in head)
        rows = list(islice(filter(None, filled), HEAD_ROWS))
        if sum(len(row) > 1 and any(map(is_value, row)) for row in rows) > 2:  # it holds a table
            ranks[name] = bool(needs and _suits(head, options, needs)), not _describes(name, rows)
            if ranks[name] == (bool(needs), True):
                break
    return max(ranks, key=ranks.__getitem__, default=[*names, *book.sheet_names][0])


def sheet_source(path: Path, where: str, options: ReadOptions, needs: ColumnCheck | None) -> Source:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    notes = []
    with decoding(where, "spreadsheet"):
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        hidden = [name for name in book.sheet_names if name not in names]
        if options.sheet is not None:
            sheet = _named_sheet(str(options.sheet), book.sheet_names, where)
        elif len(book.sheet_names) == 1:
            sheet = book.sheet_names[0]
        else:
            sheet = _chosen(book, names, options, needs)
            message = f"Of the sheets {quoted(book.sheet_names)}, '{sheet}' is read."
            if hidden:
                message += f" The workbook hides {quoted(hidden)}."
            notes.append(remark("sheet", f"{message} Pass {Remedy('sheet')} for another."))
        has_merges = path.suffix.lower() != ".ods"  # whose merged cells calamine cannot give
        stored, merged = _filled_down(book.get_sheet_by_name(sheet, load_merged_cells=has_merges))
    rows = [list(map(_text, row)) for row in stored]
    header = layout.find_layout(rows[: HEAD_ROWS + (options.header_row or 0)], options, where)
    body = rows[header.first_row :]
    if below := layout.footer_size(body[:HEAD_ROWS], body[-FOOTER_ROWS:], options.na):
        notes.append(layout.footer_note(body[-below:]))
        body, stored = body[:-below], stored[:-below]
    if any(bottom > header.first_row for bottom in merged):
        notes.append(remark("merged_cells", "A merged cell counts in every row that it covers."))
    notes += _text_numbers(header.names, stored[header.first_row :])
    columns = [pa.array([row[j] for row in body], pa.string()) for j in range(len(header.names))]
    table = pa.table(columns, header.names)
    numbers = np.arange(len(body)) + header.first_row + 1
    if not options.every_row:
        table, kept, more = layout.drop_non_data(table, first=True, last=True)
        notes, numbers = notes + more, numbers[kept]
    hint = ""
    if others := [name for name in names if name != sheet]:
        hint = f" That is in the sheet '{sheet}'. For {quoted(others)}, pass {Remedy('sheet')}."
    source = layout.held_text(table, header, notes, options, partial(_sheet_rows, numbers))
    # `_text` gives durations and times of day in seconds.
    cells = zip(header.names, zip(*stored[header.first_row :], strict=True), strict=False)
    timed = (name for name, column in cells if set(map(type, column)) & {time, timedelta})
    return replace(source, described=dict.fromkeys(timed, ColumnMetadata(seconds=1)), hint=hint)


def _sheet_rows(numbers: Array, rows: Sequence[int]) -> list[str]:
    return [f"sheet row {numbers[row]}" for row in rows]


def _named_sheet(wanted: str, names: list[str], where: str) -> str:
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    known = by_number | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise InferregError(f"{where} has no sheet '{wanted}'. Its sheets are {quoted(names, 12)}.")
    return known[wanted.casefold()]
