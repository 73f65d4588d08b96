"""A table of the page: as it is read, and as it goes into a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import ClassVar

from inferreg.formatting import MISSING
from inferreg.inert import for_spreadsheet
from inferreg.report.numbers import Number

_SHORT = 25  # rows; a longer table scrolls beneath its headings, and can be filtered
_HUGE = 1_000
_PHONE, _PAGE = 54, 105  # digit widths across each
_WRAPPED = 18  # that a column of text needs at most, since it can wrap


def minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


def slug(text: str) -> str:
    """Fit for an id or a file's name."""
    return re.sub(r"[\W_]+", "-", text)[:60].strip("-")


def _as_text(text: str) -> str:
    return for_spreadsheet(" ".join(text.split()))


@dataclass(frozen=True)
class Cell:
    text: str
    style: str  # number, name, text, place or code
    pad: float = 0  # digit widths on the right that bring the decimal points into line
    value: float = math.nan  # of a number, unrounded

    @property
    def copied(self) -> str:
        """What a spreadsheet is given."""
        if not math.isnan(self.value):
            return f"{self.value:.15g}"
        if self.style == "number" and self.text == MISSING:
            return ""
        return _as_text(self.text)


@dataclass(frozen=True)
class Line:
    """A row to be tabled that is more than its texts."""

    texts: Sequence[str]
    marked: bool = False
    group: str = ""  # a heading that it shares with its neighbours
    prefix: str = ""  # the start of its first text, which that heading makes needless to show
    remark: str = ""  # in place of the other cells
    anchor: str = ""


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    line: Line

    @property
    def marked(self) -> bool:
        return self.line.marked

    @property
    def own_name(self) -> str:
        return self.cells[0].text.removeprefix(self.line.prefix)


@dataclass(frozen=True)
class Column:
    group: str
    name: str

    @property
    def heading(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    name: str  # for its id and its file
    caption: str
    columns: Sequence[Column]
    head: Sequence[Cell]
    rows: Sequence[Row]
    footnote: str = ""

    @property
    def anchor(self) -> str:
        return f"table-{self.name}"

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Headings over several columns, and their spans."""
        spans = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return spans if any(name for name, _ in spans) else []

    @property
    def bodies(self) -> list[tuple[str, list[Row]]]:
        return [(group, list(rows)) for group, rows in groupby(self.rows, lambda r: r.line.group)]

    @property
    def is_long(self) -> bool:
        return len(self.rows) > _SHORT

    @property
    def is_huge(self) -> bool:
        """The browser had better not lay it out until it comes into view."""
        return len(self.rows) > _HUGE

    @cached_property
    def _width(self) -> float:
        needed = 0.0
        for j, heading in enumerate(self.head):
            cells = [row.cells[j] for row in self.rows]
            widest = max((len(cell.text) + cell.pad for cell in cells), default=0)
            words = [heading.text, *(cell.text for cell in cells)]
            longest_word = max(len(word) for text in words for word in text.split() or [""])
            wrapped = widest if heading.style == "number" else min(widest, _WRAPPED)
            needed += max(wrapped, longest_word) + 2.3
        return needed

    @property
    def is_wide(self) -> bool:
        """Too wide for a phone, where each row is then set out on lines of its own."""
        return self._width > _PHONE

    @property
    def is_crowded(self) -> bool:
        """Too wide for the page, unless it gives up aligning its decimal points."""
        return self._width > _PAGE

    @cached_property
    def labels(self) -> list[str]:
        """For each column, what stands before its cell where a row is set out that way."""
        found, group = [], ""
        for column in self.columns:
            label = column.name if column.group == group else column.heading
            found.append({"low": column.group, "high": "to"}.get(column.name, label))
            group = column.group
        return found

    @cached_property
    def _has_remarks(self) -> bool:
        return any(row.line.remark for row in self.rows)

    def copied(self, row: Row | None = None, separator: str = "\t") -> str:
        """A line for a spreadsheet; without a row, that of the headings."""
        if row is None:
            texts, remark = [_as_text(column.heading) for column in self.columns], "Remark"
        else:
            texts, remark = [cell.copied for cell in row.cells], _as_text(row.line.remark)
        out = io.StringIO()
        texts += [remark] if self._has_remarks else []
        csv.writer(out, delimiter=separator, lineterminator="").writerow(texts)
        return out.getvalue()

    def to_csv(self) -> str:
        return "".join(f"{self.copied(row, ',')}\n" for row in (None, *self.rows))


def _tail(number: str) -> float:
    """The width of what follows the whole digits."""
    tail = re.sub(r"^\D?[\d,]*", "", number)
    return len(tail) - 0.55 * ("." in tail) if re.search(r"\d", number) else 0


def _cells(style: str, texts: Sequence[str]) -> list[Cell]:
    if style == "name" and all(len(word) <= 22 for text in texts for word in text.split()):
        style = "text"  # no word is so long that it must be broken
    if style != "number":
        return [Cell(text, style, value=getattr(text, "value", math.nan)) for text in texts]
    tails = [_tail(text) for text in texts]
    widest = max(tails, default=0)
    return [
        Cell(minus(text), style, round(widest - tail, 2), text.value)
        if isinstance(text, Number)
        else Cell(text, style)
        for text, tail in zip(texts, tails, strict=True)
    ]


def table(
    name: str,
    caption: str,
    head: Sequence[str],
    rows: Iterable[Sequence[str] | Line],
    *,
    styles: Sequence[str] = ("name",),
    marked: Collection[int] = (),
    mark: str = "",
    footnote: str = "",
) -> Table:
    """Columns past `styles` hold `Number`s. A heading 'group|name' shares 'group' with neighbours.

    `mark` says what a marked row is, and is shown only if there is one.
    """
    styles = [*styles, *["number"] * len(head)][: len(head)]
    lines = [row if isinstance(row, Line) else Line(row) for row in rows]
    lines = [replace(line, marked=True) if i in marked else line for i, line in enumerate(lines)]
    by_column = zip(*(line.texts for line in lines), strict=True)
    cells = zip(*map(_cells, styles, by_column), strict=True)
    columns = [
        Column(*heading.split("|", 1)) if "|" in heading else Column("", heading)
        for heading in head
    ]
    if mark and any(line.marked for line in lines):
        footnote = f"▸ marks {mark} {footnote}"
    return Table(
        name,
        caption,
        columns,
        [Cell(column.name, style) for column, style in zip(columns, styles, strict=True)],
        list(map(Row, cells, lines)),
        footnote.strip(),
    )
