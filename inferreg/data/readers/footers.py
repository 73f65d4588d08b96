"""Footnotes, sources and keys to symbols, below a table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inferreg.data.cells.values import MISSING_TOKENS, PLACEHOLDER, is_figure
from inferreg.formatting import count
from inferreg.notes import Note, remark

FOOTER_ROWS = 60  # looked at, from the end
_HEADING = re.compile(r"(sources?|notes?|footnotes?|key|legend|symbols|flags)\b:?", re.IGNORECASE)
# A mark, a heading, four words, an explanation as in "p = provisional", or "(a) Revised".
_NOTE = re.compile(
    rf"```|[#*†‡]|{_HEADING.pattern}|\S+( \S+){{3}}|\S{{1,4}} ?[=:] [^\W\d]|[(\[]?\w[)\]] [^\W\d]",
    re.IGNORECASE,
)

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class _Shape:
    """Of the table's rows."""

    width: int
    numeric: Sequence[int]
    gaps: Collection[str]

    @classmethod
    def of(cls, head: Rows, na: Collection[str]) -> "_Shape":
        end = next((i for i, row in enumerate(head) if i > 2 and not any(row)), len(head))
        head, gaps, numeric = (
            [row for row in head[:end] if any(row)],
            {"", *MISSING_TOKENS, *na},
            [],
        )
        width = len(head[0]) if head else 0
        for j in range(min(width, 200)):
            cells = [row[j] for row in head if j < len(row) and row[j] not in gaps]
            numeric += [j] if 2 * sum(map(is_figure, cells)) > len(cells) else []
        return cls(width, numeric, gaps)

    def _has_words_for_figures(self, row: Sequence[str]) -> bool:
        cells = (row[j] for j in self.numeric if j < len(row) and row[j] not in self.gaps)
        return any(not (is_figure(cell) or PLACEHOLDER.fullmatch(cell)) for cell in cells)

    def may_be_note(self, row: Sequence[str]) -> bool:
        filled = sum(map(bool, row))
        if not self.numeric or (row and _HEADING.match(row[0]) and len(row) != self.width):
            return filled < 2 or len(row) != self.width
        figures = [j for j in self.numeric if j < len(row) and is_figure(row[j])]
        is_numbered = figures == [0] and len(row[0]) < 4 and len(self.numeric) > 1 and filled > 1
        return not figures or is_numbered

    def reads_as_note(self, row: Sequence[str]) -> bool:
        first = next(filter(None, row))
        is_unlike = sum(map(bool, row)) == 1 or len(row) != self.width
        is_bare = len(row) == 1 and re.match(r"\W*[^\W\d]", first)
        return bool(
            is_bare or (_NOTE.match(first) and (is_unlike or self._has_words_for_figures(row)))
        )

    def is_prose(self, rows: Rows) -> bool:
        return any(self.reads_as_note(row) or self._has_words_for_figures(row) for row in rows)


def footer_size(head: Rows, tail: Rows, na: Collection[str]) -> int:
    """How many of the last rows are not data. `head` and `tail` are the body's first and last.

    Such a row has no figure where the table has them, but for a footnote's number. Data may lack
    figures too, so the rows must also read as notes, or be set apart from the table.
    """
    head, tail = ([list(map(str.strip, row)) for row in rows] for rows in (head, tail))
    shape, size, start = _Shape.of(head, na), 0, len(tail) - 1
    while shape.width > 1 and start > 0 and shape.may_be_note(tail[start]):
        below = [row for row in tail[start:] if any(row)]
        is_apart = not any(tail[start]) or _HEADING.fullmatch(tail[start][0])
        if below and (all(map(shape.reads_as_note, below)) or (is_apart and shape.is_prose(below))):
            size = len(tail) - start
        start -= 1
    return size


def footer_note(rows: Rows) -> Note:
    """It quotes none, since a note may name someone."""
    lines = sum(any(map(str.strip, row)) for row in rows)
    verb = "is" if lines == 1 else "are"
    return remark("footnote", f"{count(lines, 'line')} of notes below the table {verb} left out.")
