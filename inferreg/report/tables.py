"""A table of the page: as it is read, and as it goes into a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import ClassVar

from inferreg import formatting
from inferreg.formatting import MISSING, for_spreadsheet


class Number(str):
    """Rounded for the reader, with its value in full for a spreadsheet."""

    value: float

    def __new__(cls, text: str, value: float | None) -> "Number":
        number = super().__new__(cls, text)
        number.value = math.nan if value is None else float(value)
        return number


def _keeping_value(as_text: Callable[..., str]) -> Callable[..., Number]:
    return lambda value, *precision: Number(as_text(value, *precision), value)


figure, to_precision = _keeping_value(formatting.figure), _keeping_value(formatting.to_precision)
p_value, percent = _keeping_value(formatting.p_value), _keeping_value(formatting.percent)


def whole(n: int) -> Number:
    return Number(f"{n:,}", n)


def tiny(value: float) -> Number:
    if 0 < value < math.inf:
        return Number(f"{value:.0e}", value)
    return Number("0", 0) if value == 0 else Number(formatting.MISSING, None)


_SHORT, _PRINTED, _HUGE = 20, 40, 1_000  # rows
_PHONE, _PAGE = 54, 105  # digit widths across each
_WRAPPED = 18  # that a column of text needs at most, since it can wrap
_AFTER_DIGITS = re.compile(r"(?=\D*\d)\D?[\d,]*(.*)", re.S)


def minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


def slug(text: str) -> str:
    """Fit for an id or a file's name."""
    return re.sub(r"[\W_]+", "-", text)[:60].strip("-")


def _as_text(text: str) -> str:
    return for_spreadsheet(" ".join(text.split()))


def _tail(number: str) -> float:
    """The width of what follows the whole digits."""
    tail = found[1] if (found := _AFTER_DIGITS.match(number)) else ""
    return len(tail) - 0.55 * ("." in tail)


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, str]  # by heading; 'group|name' shares 'group' with its neighbours
    marked: bool = False
    group: str = ""  # a heading that it shares with its neighbours
    prefix: str = ""  # the start of its first cell, which that heading makes needless to show
    remark: str = ""  # in place of the other cells
    anchor: str = ""


@dataclass(frozen=True)
class Column:
    key: str  # to a row's cells
    group: str
    name: str
    style: str  # number, text, place, code; or name, in which a long word may be broken
    longest_tail: float

    @property
    def heading(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name

    def cell(self, row: Row) -> tuple[str, float]:
        """Its text, and the digit widths on its right that bring the decimal points into line."""
        if isinstance(text := row.cells[self.key], Number) and self.style == "number":
            return minus(text), round(self.longest_tail - _tail(text), 2)
        return text, 0

    def copied(self, row: Row) -> str:
        """What a spreadsheet is given."""
        cell = row.cells[self.key]
        if isinstance(cell, Number) and not math.isnan(cell.value):
            return f"{cell.value:.15g}"
        return "" if self.style == "number" and cell == MISSING else _as_text(cell)


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    name: str  # for its id and its file
    caption: str
    columns: Sequence[Column]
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
        return [(group, list(rows)) for group, rows in groupby(self.rows, lambda r: r.group)]

    @property
    def on_paper(self) -> tuple[int, str]:
        """The rows that are printed, and what is said of any others."""
        if len(self.rows) <= _PRINTED:
            return len(self.rows), ""
        said = f"These are the first {_PRINTED} of {len(self.rows):,} rows."
        return _PRINTED, f"{said} The export has them all."

    @cached_property
    def width(self) -> float:
        """The least that it fits in, in digit widths."""
        needed = 0.0
        for column in self.columns:
            texts, pads = zip(*map(column.cell, self.rows), strict=True)
            widest = max(len(text) + pad for text, pad in zip(texts, pads, strict=True))
            longest_word = max(map(len, " ".join([column.name, *texts]).split()), default=0)
            wrapped = widest if column.style == "number" else min(widest, _WRAPPED)
            needed += max(wrapped, longest_word) + 2.3
        return needed

    @cached_property
    def style(self) -> list[str]:
        holds = {
            "long": len(self.rows) > _SHORT,  # it scrolls beneath its headings, and has a filter
            "huge": len(self.rows) > _HUGE,  # a browser had better not lay it out until in view
            "stacks": self.width > _PHONE,  # where it lacks room, a row takes several lines
            "crowded": self.width > _PAGE,  # it takes the margin too
        }
        return [name for name in holds if holds[name]]

    @cached_property
    def labels(self) -> list[str]:
        """For each column, what stands before its cell where the table stacks."""
        found, group = [], ""
        for column in self.columns:
            label = column.name if column.group == group else column.heading
            found.append({"low": column.group, "high": "to"}.get(column.name, label))
            group = column.group
        return found

    def cells(self, row: Row) -> Iterator[tuple[str, float, str, str]]:
        """Each one's text, pad, style and label; but only the first, if a remark follows it."""
        for column, label in zip(
            self.columns[: 1 if row.remark else None], self.labels, strict=False
        ):
            yield *column.cell(row), column.style, label

    @cached_property
    def _has_remarks(self) -> bool:
        return any(row.remark for row in self.rows)

    def copied(self, row: Row | None = None, separator: str = "\t") -> str:
        """A line for a spreadsheet; without a row, that of the headings."""
        if row is None:
            texts, remark = [_as_text(column.heading) for column in self.columns], "Remark"
        else:
            texts, remark = [column.copied(row) for column in self.columns], _as_text(row.remark)
        out = io.StringIO()
        texts += [remark] if self._has_remarks else []
        csv.writer(out, delimiter=separator, lineterminator="").writerow(texts)
        return out.getvalue()

    def to_csv(self) -> str:
        return "".join(f"{self.copied(row, ',')}\n" for row in (None, *self.rows))


def _column(key: str, cells: Sequence[str], style: str | None) -> Column:
    group, name = key.split("|", 1) if "|" in key else ("", key)
    has_numbers = any(isinstance(cell, Number) for cell in cells) or set(cells) == {MISSING}
    if style == "number" or (has_numbers and not style):
        return Column(key, group, name, "number", max(map(_tail, cells)))
    if style not in ("place", "code"):
        style = "name" if any(len(w) > 22 for cell in cells for w in cell.split()) else "text"
    return Column(key, group, name, style, 0)


def table(
    name: str,
    caption: str,
    rows: Iterable[Row | Mapping[str, str]],
    footnote: str = "",
    mark: str = "",
    styles: Mapping[str, str] | None = None,
) -> Table:
    """A column with a `Number` in it is set as numbers, unless `styles` says otherwise."""
    listed = [row if isinstance(row, Row) else Row(row) for row in rows]
    keys, styles = listed[0].cells if listed else (), styles or {}
    columns = [_column(key, [row.cells[key] for row in listed], styles.get(key)) for key in keys]
    if mark and any(row.marked for row in listed):  # it says what a marked row is
        footnote = f"▸ marks {mark} {footnote}"
    return Table(name, caption, columns, listed, footnote.strip())
