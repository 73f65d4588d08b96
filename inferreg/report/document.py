"""The sections of a report, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.report.blocks import Block, Charts, Section
from inferreg.report.charts.canvas import Chart
from inferreg.report.sections import (
    assumptions,
    audit,
    comparison,
    crosscheck,
    data,
    estimates,
    methods,
    predictions,
    regularization,
    selection,
)
from inferreg.results.records import Results

_SECTIONS: dict[str, tuple[str, Callable[[Results], Section]]] = {
    "data": ("Data", data.data),
    "estimates": ("Estimates", estimates.estimates),
    "sensitivity": ("Sensitivity", assumptions.sensitivity),
    "checks": ("Checks", assumptions.checks),
    "comparison": ("Comparison", comparison.comparison),
    "regularization": ("Regularization", regularization.regularization),
    "selection": ("Intervals after selection", selection.selection),
    "predictions": ("Predictions", predictions.predictions),
    "audit": ("Coverage audit", audit.audit),
    "crosscheck": ("Cross-check", crosscheck.crosscheck),
    "methods": ("Methods", methods.methods),
    "notes": ("Cautions and notes", methods.notes),
}
_ON_REQUEST = ("selection", "predictions", "audit")  # computed only if they were asked for


@dataclass(frozen=True)
class Chapter:
    title: str
    conclusion: str
    blocks: Sequence[Block]


def chapters(results: Results, wanted: Sequence[str] = ()) -> dict[str, Chapter]:
    """The notes are always there: a choice of sections must not hide a caution."""
    if absent := [name for name in wanted if name in _ON_REQUEST and name not in results.sections]:
        raise InferregError(
            f"These results were made without {listing(absent)}. Run the analysis again with it."
        )
    found = {}
    for name, (title, build) in _SECTIONS.items():
        if name in (wanted or results.sections) or name == "notes":
            section = build(results)
            found[name] = Chapter(title, section.conclusion, section.blocks)
    return found


def catalogue(results: Results) -> dict[str, Chart]:
    blocks = (block for chapter in chapters(results).values() for block in chapter.blocks)
    return {c.name: c for block in blocks if isinstance(block, Charts) for c in block.charts}
