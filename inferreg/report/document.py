"""The sections of a report, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.registry import LAST_SECTION, SECTIONS
from inferreg.report.blocks import Block, Charts, Section
from inferreg.report.charts.canvas import Chart
from inferreg.results.records import Results


@dataclass(frozen=True)
class Chapter:
    title: str
    conclusion: str
    blocks: Sequence[Block]


def chapters(results: Results, wanted: Sequence[str] = ()) -> dict[str, Chapter]:
    absent = [n for n in wanted if SECTIONS[n].on_request and n not in results.sections]
    if absent:
        raise InferregError(
            f"These results were made without {listing(absent)}. Run the analysis again with it."
        )
    found = {}
    shown = {name: SECTIONS[name] for name in SECTIONS if name in (wanted or results.sections)}
    for name, entry in (shown | LAST_SECTION).items():
        why_not = results.inapplicable.get(name)
        section = Section(why_not) if why_not else resolve_name(entry.home)(results)
        found[name] = Chapter(entry.title, section.conclusion, section.blocks)
    return found


def charts_in(found: Mapping[str, Chapter]) -> list[Chart]:
    blocks = (block for chapter in found.values() for block in chapter.blocks)
    return [chart for block in blocks if isinstance(block, Charts) for chart in block.charts]


def catalogue(results: Results) -> dict[str, Chart]:
    return {chart.name: chart for chart in charts_in(chapters(results))}
