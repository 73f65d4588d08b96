"""The parts of a page, with all their text settled: a template only lays them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from inferreg.report.tables import Table

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar = "paragraph"
    text: str
    lead: str = ""  # set in bold, before the text
    style: str = ""  # quote, formula, command or caution
    evidence: str = ""  # the id of the part of the page that supports it


@dataclass(frozen=True)
class Heading:
    kind: ClassVar = "heading"
    text: str


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    items: Sequence[Paragraph]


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


def unfolded(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Fold) else [block]
