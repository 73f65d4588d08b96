"""The parts of a report, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TypeVar

from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.registry import LAST_SECTION, SECTIONS, SectionEntry
from inferreg.report.blocks import Section, innermost, not_empty
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.intervals import findings_chart
from inferreg.report.summary import Summary, summarize
from inferreg.report.tables import Table
from inferreg.results.records import Results

_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Document:
    summary: Summary
    sections: dict[str, Section]

    @property
    def charts(self) -> list[Chart]:
        return _every(Chart, self.summary, *self.sections.values())

    @property
    def tables(self) -> list[Table]:
        return _every(Table, *self.sections.values())


def _every(kind: type[_Kind], *parts: Summary | Section) -> list[_Kind]:
    return [block for part in parts for block in innermost(part.blocks) if isinstance(block, kind)]


def _finished(section: Section, entry: SectionEntry) -> Section:
    return Section(section.conclusion, list(not_empty(section.blocks)), entry.title)


def document(results: Results, wanted: Sequence[str] = ()) -> Document:
    absent = [n for n in wanted if SECTIONS[n].on_request and n not in results.sections]
    if absent:
        raise InferregError(
            f"These results were made without {listing(absent)}. Run the analysis again with it."
        )
    sections = {}
    for name in (name for name in SECTIONS if name in (wanted or results.sections)):
        entry, why_not = SECTIONS[name], results.inapplicable.get(name)
        section = Section(why_not) if why_not else resolve_name(entry.home)(results)
        sections[name] = _finished(section, entry)
    anchors = set(sections) - set(results.inapplicable)
    for table in _every(Table, *sections.values()):
        anchors |= {table.anchor, *(row.anchor for row in table.rows if row.anchor)}
    for name, entry in LAST_SECTION.items():
        sections[name] = _finished(resolve_name(entry.home)(results, anchors), entry)
    return Document(summarize(results, anchors, findings_chart(results)), sections)
