"""The parts of a report, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.registry import LAST_SECTION, SECTIONS
from inferreg.report.blocks import Block, Charts, Section, unfolded
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.findings import findings_chart
from inferreg.report.summary import Summary, summarize
from inferreg.report.tables import Table
from inferreg.results.records import Results


@dataclass(frozen=True)
class Chapter:
    title: str
    conclusion: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    summary: Summary
    chart: Chart | None  # of the findings
    chapters: dict[str, Chapter]

    @property
    def charts(self) -> list[Chart]:
        sets = (block for block in _blocks(self.chapters) if isinstance(block, Charts))
        return [*filter(None, [self.chart]), *(chart for own in sets for chart in own.charts)]

    @property
    def tables(self) -> list[Table]:
        return [block for block in _blocks(self.chapters) if isinstance(block, Table)]


def _blocks(chapters: dict[str, Chapter]) -> Iterator[Block]:
    return (block for chapter in chapters.values() for block in unfolded(chapter.blocks))


def _anchors(chapters: dict[str, Chapter]) -> set[str]:
    tables = [block for block in _blocks(chapters) if isinstance(block, Table)]
    rows = (row.line.anchor for table in tables for row in table.rows if row.line.anchor)
    return {*chapters, *(table.anchor for table in tables), *rows}


def document(results: Results, wanted: Sequence[str] = ()) -> Document:
    absent = [n for n in wanted if SECTIONS[n].on_request and n not in results.sections]
    if absent:
        raise InferregError(
            f"These results were made without {listing(absent)}. Run the analysis again with it."
        )
    chapters = {}
    for name in (name for name in SECTIONS if name in (wanted or results.sections)):
        entry, why_not = SECTIONS[name], results.inapplicable.get(name)
        section = Section(why_not) if why_not else resolve_name(entry.home)(results)
        chapters[name] = Chapter(entry.title, section.conclusion, section.blocks)
    anchors = _anchors(chapters) - set(results.inapplicable)
    for name, entry in LAST_SECTION.items():
        section = resolve_name(entry.home)(results, anchors)
        chapters[name] = Chapter(entry.title, section.conclusion, section.blocks)
    return Document(summarize(results, anchors), findings_chart(results), chapters)
