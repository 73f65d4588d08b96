"""The parts of a page, with all their text settled: a template only lays them out."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart

LEADING = 20  # rows shown before the rest are folded away
_SHORT = 25  # a table this long is shown whole


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar = "paragraph"
    text: str
    lead: str = ""  # set in bold, before the text
    style: str = ""  # quote, formula, command or caution


@dataclass(frozen=True)
class Heading:
    kind: ClassVar = "heading"
    text: str


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    items: Sequence[Paragraph]


@dataclass(frozen=True)
class Cell:
    text: str
    style: str  # number, name, text or code
    pad: float = 0  # digit widths on the right that bring the decimal points into line


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    marked: bool = False


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    caption: str
    groups: Sequence[tuple[str, int]]  # headings over several columns, and their spans
    head: Sequence[Cell]
    rows: Sequence[Row]
    footnote: str = ""


@dataclass(frozen=True)
class Charts:
    kind: ClassVar = "charts"
    charts: Sequence["Chart"]


@dataclass(frozen=True)
class Fold:
    kind: ClassVar = "fold"
    label: str
    blocks: Sequence["Block"]


Block = Paragraph | Heading | Bullets | Table | Charts | Fold


@dataclass(frozen=True)
class Section:
    conclusion: str
    blocks: Sequence[Block] = field(default_factory=list)


def minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


def _tail(number: str) -> float:
    """The width of what follows the whole digits."""
    tail = re.sub(r"^\D?[\d,]*", "", number)
    return len(tail) - 0.55 * ("." in tail) if re.search(r"\d", number) else 0


def _column(style: str, texts: Sequence[str]) -> list[Cell]:
    if style == "name" and all(len(word) <= 22 for text in texts for word in text.split()):
        style = "text"  # no word is so long that it must be broken
    if style != "number":
        return [Cell(text, style) for text in texts]
    tails = [_tail(text) for text in texts]
    widest = max(tails, default=0)
    return [Cell(minus(t), style, round(widest - w, 2)) for t, w in zip(texts, tails, strict=True)]


def table(
    caption: str,
    head: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    styles: Sequence[str] = ("name",),
    marked: Collection[int] = (),
    footnote: str = "",
) -> Table:
    """Columns past `styles` hold numbers. A heading 'group|name' shares 'group' with neighbours."""
    styles = [*styles, *["number"] * len(head)][: len(head)]
    columns = [_column(s, texts) for s, texts in zip(styles, zip(*rows, strict=True), strict=False)]
    groups: list[tuple[str, int]] = []
    for group in (name.rpartition("|")[0] for name in head):
        groups.append((group, groups.pop()[1] + 1 if groups and groups[-1][0] == group else 1))
    return Table(
        caption,
        groups if any(group for group, _ in groups) else [],
        [
            Cell(name.rpartition("|")[2], s)
            for name, s in zip(head, styles, strict=True)
            if any(head)
        ],
        [Row(cells, i in marked) for i, cells in enumerate(zip(*columns, strict=True))],
        footnote,
    )


def leading(priority: Sequence[float], most: int = LEADING) -> list[int]:
    """Positions of the highest priorities, highest first; one that does not exist comes last."""
    known = [value if value == value else -1.0 for value in priority]
    return sorted(range(len(known)), key=lambda i: -known[i])[:most]


def long_table(
    make: Callable[[Sequence[int]], Table],
    priority: Sequence[float],
    order: str,
    focus: Sequence[bool] = (),
) -> list[Block]:
    """`make` builds the table of the rows at some positions; `order` describes `priority`.

    If some rows are in `focus`, the others are folded away.
    """
    if any(focus) and not all(focus):
        own, rest_at = ([i for i, f in enumerate(focus) if f == side] for side in (True, False))
        controls = replace(make(rest_at), caption="", footnote="")
        return [make(own), Fold(f"The controls ({len(rest_at):,})", [controls])]
    if len(priority) <= _SHORT:
        return [make(range(len(priority)))]
    first = leading(priority)
    top, rest = make(first), make(sorted(set(range(len(priority))) - set(first)))
    caption = f"{top.caption} The first {LEADING} of {len(priority):,} terms, {order}."
    others = replace(rest, caption="", footnote="")
    return [replace(top, caption=caption), Fold(f"The other {len(rest.rows):,} terms", [others])]
