"""Footnotes, sources and keys to symbols, below a table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inferreg.data.cells.values import MISSING_TOKENS, PLACEHOLDER, is_figure
from inferreg.formatting import count
from inferreg.notes import Note, remark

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

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class _Shape:
    """Of the table's rows."""

    width: int
    numeric: Sequence[int]
    labels: Collection[tuple[int, str]]  # that the other columns have, after the first

    @classmethod
    def of(cls, head: Rows, na: Collection[str]) -> "_Shape":
        end = next((i for i, row in enumerate(head) if i > 2 and not any(row)), len(head))
        width, gaps = len(next(filter(any, head), ())), {"", *MISSING_TOKENS, *na}
        head, numeric, labels = [row for row in head[:end] if len(row) == width], [], []
        for j in range(min(width, 200)):
            cells = [row[j] for row in head if row[j] not in gaps]
            if 2 * sum(map(is_figure, cells)) > len(cells):
                numeric.append(j)
            elif j:
                labels += [(j, cell) for cell, times in Counter(cells).items() if times > 1]
        return cls(width, numeric, set(labels))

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
        is_alone = sum(map(bool, row)) == 1 or len(row) != self.width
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
    shape, size = _Shape.of(head, na), 0
    for start in range(len(tail) - 1, 0, -1) if shape.width > 1 else ():
        if not (below := [row for row in tail[start:] if any(row)]):
            continue
        is_apart = not any(tail[start])
        is_headed = re.fullmatch(f"{_HEADING}:?", "".join(below[0]), re.IGNORECASE)
        if (
            is_apart
            and is_headed
            and all(sum(map(bool, row)) < max(shape.width, 3) for row in below)
        ):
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
