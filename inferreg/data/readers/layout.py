"""Finding the table in a sheet or a text file: its header, its totals and the notes below it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inferreg.arrays import Array
from inferreg.data.cells import values as reading
from inferreg.data.cells.values import MISSING_TOKENS, PLACEHOLDER, is_figure, is_value, matching
from inferreg.data.sources.names import checked_names
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import Locate, from_columns
from inferreg.formatting import count
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import ReadOptions

HEAD_ROWS = 60  # rows looked at to find the header
_MOST_DESCRIPTIVE = 5  # rows of units, questions or codes below the header
_SUMMARY = "totale?s?|sum|summe|gesamt(summe)?|totaal|合計|合计|总计|average|mean|avg"
_TOTAL = rf"(?i)^\s*((.* )?(sub-?)?totals?( .*)?|{_SUMMARY})\s*[:.]?$"
TOTAL_LABEL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)

Rows = Sequence[Sequence[str]]
FOOTER_ROWS = 60  # looked at, from the end
_HEADING = r"(sources?|notes?|footnotes?|key|legend|symbols|flags|last updated)"
_INTRODUCED = re.compile(rf"{_HEADING} ?:|last updated$", re.IGNORECASE)
_MARK = re.compile(r"\W{1,3}|[(\[]?\w[)\].]?|n[./]?a\.?", re.IGNORECASE)  # what a key explains
# A mark, a heading, four words, an explanation as in "p = provisional", or "(a) Revised".
_NOTE = re.compile(
    rf"```|[#*†‡©]|{_HEADING}\b|\S+( \S+){{3}}|\S{{1,4}} ?[=:] [^\W\d]|[(\[]?\w[)\]] [^\W\d]"
    r"|\d\.? [^\W\d]{3}",
    re.IGNORECASE,
)
_READING = re.compile(r"[<>≤≥~]? ?-?[\d.,]+ ?\S{0,3}")  # a figure, or one such as <0.1 or 4+


@dataclass(frozen=True)
class TableLayout:
    names: tuple[str, ...]  # of every field; those without a heading are numbered
    unnamed: tuple[str, ...]
    first_row: int  # position of the first row of data
    notes: tuple[Note, ...]
    other_names: Mapping[str, int]  # in rows that might be the real header, with their numbers


def _filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _values(row: Sequence[str]) -> int:
    return sum(map(is_value, row[:200]))


def find_layout(head: Rows, options: ReadOptions, where: str) -> TableLayout:
    """Find the header among the first rows, unless the user gave its number."""
    head, header_row = [list(map(str.strip, row)) for row in head], options.header_row
    if not any(map(_filled, head)):
        raise InferregError(f"{where} is empty.")
    if header_row and (header_row > len(head) or not _filled(head[header_row - 1])):
        raise InferregError(f"{Remedy('header_row', header_row)} names an empty row of {where}.")
    at = header_row - 1 if header_row else _find_header(head, where)
    notes = []
    if not header_row and (above := [row for row in head[:at] if _filled(row)]):
        message = (
            f"The column names are taken from row {at + 1} of {where}, leaving out "
            f"{count(len(above), 'row')} above it. Pass {Remedy('header_row')} to choose another."
        )
        notes.append(remark("title_rows", message))
    first = at + 1
    while first <= at + _MOST_DESCRIPTIVE and _is_units_row(head[first:], options.na):
        message = f"Row {first + 1} of {where} holds units or remarks, and is left out."
        notes.append(remark("units_row", message))
        first += 1
    header = _padded(head[at], [row for row in head[first:] if _filled(row) > 1])
    names = [name or f"unnamed_{i}" for i, name in enumerate(header, 1)]
    unnamed = tuple(name for name, given in zip(names, header, strict=True) if not given)
    rows = ((i, row) for i, row in reversed(list(enumerate(head))) if i != at and _filled(row) > 1)
    others = {cell: i + 1 for i, row in rows if not any(map(is_value, row[:200])) for cell in row}
    return TableLayout(checked_names(names, where), unnamed, first, tuple(notes), others)


def _padded(header: Sequence[str], body: Rows) -> list[str]:
    """The header, as wide as the rows where only one of them ends in a separator."""
    widths = {len(row) for row in body}
    if len(widths) == 1:
        (width,) = widths
        if not any(header[width:]) and not any(any(row[len(header) :]) for row in body):
            return [*header, *[""] * width][:width]
    return list(header)


def _find_header(head: Rows, where: str) -> int:
    """The fullest row of names at or above the first row that is as full as any."""
    body = next((i for i, row in enumerate(head) if _filled(row) and row[0][:1] != "#"), 0)
    if body and not _values(head[body]):  # else the header itself starts with '#', as NumPy's does
        head = [[] if i < body else row for i, row in enumerate(head)]
    most = max(map(_filled, head))
    marks = "```" if most == 1 else ("# ", "```")
    marked = (i for i, row in enumerate(head) if row and row[0].startswith(marks))
    comments = {i for i in marked if most == 1 or _filled(head[i]) < most}
    rows = [i for i, row in enumerate(head) if any(row) and i not in comments]
    if not rows:
        raise InferregError(f"{where} is empty.")
    best = full = next(i for i in rows if _filled(head[i]) == most)
    if _values(head[full]):
        least = max(most - 1 - most // 4, 1 + (most > 2))
        above = (i for i in rows if i < full and _filled(head[i]) >= least)
        worded = (i for i in above if 2 * _values(head[i]) < min(_filled(head[i]), 200))
        names = [i for i in worded if most > 2 or not head[i][0]]
        best = max(names, key=lambda i: (_filled(head[i]), i), default=full)
    if 2 * _values(head[best]) > min(_filled(head[best]), 200) and not _counts_up(head[best]):
        message = (
            f"{where} seems to have no header: its first row holds values, not column names. "
            f"Add a row of names, or pass {Remedy('header_row', best + 1)} if those are the names."
        )
        if most == 2 and len(head[0]) == 1:
            message += f" If it is one column with decimal commas, pass {Remedy('sep', ';')}."
        raise InferregError(message)
    return best


def _counts_up(row: Sequence[str]) -> bool:
    """Headings such as 0, 1, 2 or 2019, 2020, 2021."""
    values = [cell for cell in row if is_value(cell)]
    are_whole = len(values) > 2 and all(cell.isascii() and cell.isdigit() for cell in values)
    return are_whole and bool(np.all(np.diff([float(cell) for cell in values]) == 1))


def _is_units_row(rows: Rows, na: Sequence[str]) -> bool:
    """Words above columns of numbers, and none of their own labels above columns of text."""
    if len(rows) < 3 or any(map(is_figure, rows[0][:200])):
        return False
    if all(re.fullmatch(":?-{3,}:?", cell) for cell in rows[0] if cell):  # a Markdown table's rule
        return any(rows[0])
    dashes = [cell for cell in rows[0] if re.fullmatch("[-–—]+", cell) and cell not in na]
    if len(dashes) == _filled(rows[0]) > 1:  # no column has a unit, unless dashes are gaps
        return not any(dashes[0] in row for row in rows[1:])
    units = labels = 0
    for j, cell in enumerate(rows[0][:200]):
        below = [row[j] for row in rows[1:] if j < len(row) and row[j]]
        if not below or cell in ("", *MISSING_TOKENS, *na) or PLACEHOLDER.fullmatch(cell):
            continue
        if cell in below or re.match("[<>≤≥]", cell):  # such as <0.1, a reading below a limit
            return False
        numeric = 2 * sum(map(is_figure, below)) > len(below)
        units += numeric
        labels += not numeric and cell[0] not in "([-"
    return units > labels


def held_text(
    table: pa.Table, layout: TableLayout, notes: list[Note], options: ReadOptions, locate: Locate
) -> Source:
    """A table of text in memory, less the unnamed, empty columns that margins leave."""
    columns = dict(zip(layout.names, table.columns, strict=True))
    for name in layout.unnamed:
        if not pc.any(pc.not_equal(pc.utf8_trim_whitespace(columns[name]), "")).as_py():
            del columns[name]
    source = from_columns(columns, options, "", None, locate)
    said = (*layout.notes, *notes)
    return replace(source, notes=said, typed=False, other_names=layout.other_names)


def drop_non_data(table: pa.Table, first: bool, last: bool) -> tuple[pa.Table, Array, list[Note]]:
    """Less blank rows, subtotals and the last part's totals row; and a mask of those that stay."""
    filled = np.zeros(table.num_rows, dtype=np.int64)
    named = np.zeros(table.num_rows, dtype=bool)
    for column in table.columns:
        if filled.min(initial=2) >= 2:
            break
        filled += pc.utf8_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
    for column in table.columns[:3]:
        named |= matching(column, _TOTAL)
    keep, notes = filled > 0, []
    rows, named = np.flatnonzero(keep), named & keep
    totals = _totals(table, keep, named, int(rows[-1]) if last and len(rows) else -1)
    keep[totals] = named[totals] = False
    for name, n in Counter(_total_word(table, row) for row in totals).items():
        said = f"{n:,} rows with '{name}' in their names summarise others, and are left out."
        alone = f"A row with '{name}' in its name summarises other rows, and is left out."
        notes.append(remark("totals_row", said if n > 1 else alone))
    # A part cannot bear out a summary of rows in other parts. Any commoner, and it is a level.
    if not (first and last) and 0 < named.sum() <= max(len(named) // 100, 1):
        message = (
            f"A row with '{_total_word(table, int(named.argmax()))}' in its name is fitted as "
            "data: the file is too large to check whether it summarises other rows. If it does, "
            "remove it."
        )
        notes.append(remark("unchecked_total", message))
    if not filled[: rows[-1] if len(rows) else 0].all():
        notes.append(remark("blank_rows", "Blank rows in the table are skipped."))
    return (table if keep.all() else table.filter(keep)), keep, notes


def _total_name(table: pa.Table, row: int) -> str:
    cells = (column[row].as_py().strip() for column in table.columns[:3])
    return next((cell for cell in cells if re.match(_TOTAL, cell, re.DOTALL)), "")


def _total_word(table: pa.Table, row: int) -> str:
    """The rest of its name may be a person's."""
    name = _total_name(table, row)
    return next((word for word in name.split() if re.match(_TOTAL, word)), "total")


def _totals(table: pa.Table, keep: Array, named: Array, final: int) -> list[int]:
    """Rows named as totals whose figures bear that out."""
    candidates, data = np.flatnonzero(named), keep & ~named
    if not 0 < len(candidates) <= min(2000, data.sum()):
        return []
    sums, means = _borne_out(table, data, candidates)
    names = [_total_name(table, row).lower() for row in candidates.tolist()]
    rows, hits = Counter(names), Counter(compress(names, sums))
    last_data = np.flatnonzero(data)[-1]
    totals = []
    # 'Total' may also be an oil company and 'Average' a rating, so rows with the same name stand
    # or fall together, and a mean counts only below all the data.
    for i, (row, name) in enumerate(zip(candidates.tolist(), names, strict=True)):
        closes = rows[name] == 1 and last_data < row <= final
        gaps = row == final and not all(column[row].as_py().strip() for column in table.columns)
        plainly = closes and (TOTAL_LABEL.fullmatch(name) or (gaps and "total" in name))
        if 2 * hits[name] > rows[name] or (closes and means[i]) or plainly:
            totals.append(row)
    return totals


def _borne_out(table: pa.Table, data: Array, candidates: Array) -> Array:
    """Whether most figures in each candidate row are sums, and whether most are means."""
    found = np.zeros((2, len(candidates)), dtype=np.int64)
    figures = np.zeros(len(candidates), dtype=np.int64)
    since = np.r_[0, candidates[:-1]]
    for column in table.columns[:50]:
        cells = pc.utf8_trim_whitespace(column.combine_chunks())
        values = reading.read_cells(cells, "," if matching(cells[:200], r",\d\d?$").any() else ".")
        values[~(np.abs(values) < 1e300)] = np.nan
        running = np.r_[0, np.cumsum(np.where(data, np.nan_to_num(values), 0))]
        seen = np.r_[0, np.cumsum(data & ~np.isnan(values))]
        stated = values[candidates]
        hit = np.zeros(found.shape, dtype=bool)
        for first, end in ((since, candidates), (0, candidates), (0, -1)):
            size, total = seen[end] - seen[first], running[end] - running[first]
            hit[0] |= np.isclose(stated, total, 2e-3, 0) & (size > 1)
            hit[1] |= np.isclose(stated, total / np.maximum(size, 1), 2e-3, 0) & (size > 1)
        telling = np.abs(stated) > 0
        figures += telling
        found += hit & telling
    return 2 * found > figures


class _Shape:
    """Of the table's rows."""

    def __init__(self, head: Rows, na: Collection[str]) -> None:
        end = next((i for i, row in enumerate(head) if i > 2 and not any(row)), len(head))
        self.width = len(next(filter(any, head), ()))
        self.numeric: list[int] = []
        self.labels: set[tuple[int, str]] = set()  # that the other columns have, after the first
        head = [row for row in head[:end] if len(row) == self.width]
        gaps = {"", *MISSING_TOKENS, *na}
        for j in range(min(self.width, 200)):
            cells = [row[j] for row in head if row[j] not in gaps]
            if 2 * sum(map(is_figure, cells)) > len(cells):
                self.numeric.append(j)
            elif j:
                self.labels |= {(j, cell) for cell, times in Counter(cells).items() if times > 1}

    def is_like_data(self, row: Sequence[str]) -> bool:
        if not any(row) or _INTRODUCED.match(row[0]):
            return False
        is_marked = bool(_MARK.fullmatch(row[0])) and any(row[1:]) and self.numeric != [0]
        cells = [row[j] for j in self.numeric if is_marked <= j < len(row)]
        has_figures = any(is_figure(cell) or _READING.fullmatch(cell) for cell in cells)
        is_full = len(row) == self.width and all(row) and not (is_marked and self.width == 2)
        return has_figures or is_full or any(pair in self.labels for pair in enumerate(row))

    def reads_as_note(self, row: Sequence[str]) -> bool:
        first = next(filter(None, row))
        is_bare = len(row) == 1 and re.match(r"\W*[^\W\d]", first)
        is_alone = _filled(row) == 1 or len(row) != self.width
        return bool(is_bare or _INTRODUCED.match(first) or (is_alone and _NOTE.match(first)))

    def explains(self, row: Sequence[str]) -> bool:
        """As a line of a key does."""
        words = (cell for cell in row[1:] if cell and cell not in MISSING_TOKENS)
        return bool(_MARK.fullmatch(row[0])) and not all(map(PLACEHOLDER.fullmatch, words))


def footer_size(head: Rows, tail: Rows, na: Collection[str]) -> int:
    """How many of the last rows are not data. `head` and `tail` are the body's first and last.

    Data may lack figures too. So rows that are unlike it must also all read as notes, or some of
    them must, below a blank row or a heading. Below both, a key may have figures of its own.
    """
    head, tail = ([list(map(str.strip, row)) for row in rows] for rows in (head, tail))
    shape, size = _Shape(head, na), 0
    for start in range(len(tail) - 1, 0, -1) if shape.width > 1 else ():
        if not (below := [row for row in tail[start:] if any(row)]):
            continue
        is_apart = not any(tail[start])
        is_headed = re.fullmatch(f"{_HEADING}:?", "".join(below[0]), re.IGNORECASE)
        are_narrow = all(_filled(row) < max(shape.width, 3) for row in below)
        if is_apart and is_headed and are_narrow:
            size = len(tail) - start
        elif not any(map(shape.is_like_data, below)):
            notes = list(map(shape.reads_as_note, below))
            is_key = (is_apart or is_headed) and (any(notes) or any(map(shape.explains, below)))
            size = len(tail) - start if all(notes) or is_key else size
    return size


def footer_note(rows: Rows) -> Note:
    """It quotes none, since a note may name someone."""
    lines = sum(any(map(str.strip, row)) for row in rows)
    verb = "is" if lines == 1 else "are"
    return remark("footnote", f"{count(lines, 'line')} of notes below the table {verb} left out.")
