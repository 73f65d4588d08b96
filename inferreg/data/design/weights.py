"""Weights that are not precisions: counts of identical rows, and a survey's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import UNTYPED, Survey
from inferreg.data.design.grouping import Groupings, Roles
from inferreg.data.formula.terms import require_numbers
from inferreg.data.sources.parts import Part, Stored
from inferreg.data.sources.source import Source
from inferreg.notes import InferregError, Note

MOST_REPEATED, _PART_ROWS = 50_000_000, 1 << 17
_OF_A_SURVEY = re.compile(r"^wt[a-z]|[a-z]wt\d*$|^pw|wgt|sampl|survey|svy|ipw", re.IGNORECASE)


def untyped(name: str, least: float, largest: float, are_whole: bool) -> str:
    """Whole numbers may be counts; and a row of a survey stands for several people."""
    may_be_of_survey = least < largest and (least >= 2 or _OF_A_SURVEY.search(name))
    return UNTYPED if may_be_of_survey or (are_whole and largest > 1) else ""


@dataclass(frozen=True)
class _Repeated(Part):
    cells: Stored  # of the original
    ends: Array  # the rows that it has made, up to each of its own
    span: range  # of those
    original: Part | None

    def _sources(self, rows: Array) -> Array:
        return np.searchsorted(self.ends, self.span.start + rows, side="right")

    def load(self, names: Sequence[str]) -> tuple[Stored, Sequence[Note]]:
        rows = self._sources(np.arange(len(self.span)))
        return {name: self.cells[name].take(rows) for name in names}, ()

    def only(self, names: Sequence[str]) -> Part:
        return replace(self, cells={name: self.cells[name] for name in names}, original=None)

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        sources = self._sources(np.array(rows)).tolist()
        return (self.original or Part()).places(sources, len(self.ends))


def repeated(source: Source, name: str) -> tuple[Source, Array]:
    """Each row as often as its count says. One without a count stays, to be left out later."""
    require_numbers(source.columns[name], "a count")
    (counts,) = source.narrowed(source.columns[name]).gather(lambda chunk: [chunk.numbers(name)])
    counts = np.nan_to_num(counts, nan=1)
    for row in np.flatnonzero((counts < 0) | (counts % 1 > 0))[:1]:
        raise InferregError(
            f"The count in row {row + 1:,} is {counts[row]:g}, but frequency weights are whole "
            "numbers, zero or more. A survey's weights have the type 'sampling'."
        )
    if not 0 < counts.sum() <= MOST_REPEATED:
        message = f"The counts add up to {counts.sum():,.0f}, not 1 to {MOST_REPEATED:,}."
        raise InferregError(message)
    counts, parts = counts.astype(int), []
    tasks = [(lambda part: part.load(source.names)[0], p) for p in source.parts]
    by_part = np.split(counts, np.cumsum(source.sizes)[:-1])
    for part, cells, times in zip(source.parts, source.run(tasks), by_part, strict=True):
        made, ends = range(times.sum()), np.cumsum(times)
        spans = (made[at : at + _PART_ROWS] for at in made[::_PART_ROWS])
        parts += [_Repeated(cells, ends, span, part, file_name=part.file_name) for span in spans]
    extras = {role: pd.array(values).repeat(counts) for role, values in source.extras.items()}
    index = None if source.index is None else source.index.repeat(counts)
    whole = replace(source, parts=parts, sizes=(), extras=extras, index=index, in_memory=True)
    return whole.surveyed([n for n in source.columns if n not in extras]), np.cumsum(counts)


def survey_of(source: Source, roles: Roles, groupings: Groupings) -> Survey:
    if roles.clusters[1:]:
        raise InferregError("A survey has one column of clusters: the units that were drawn first.")
    names = list(dict.fromkeys(filter(None, [roles.strata, *roles.clusters])))
    if not names:
        return Survey(None, np.array([source.n_rows]))
    labels = source.gather(lambda chunk: [chunk.labels(name).text() for name in names])
    drawn = pd.DataFrame(dict(zip(names, labels, strict=True))).dropna()
    drawn = drawn.drop_duplicates() if roles.clusters else drawn
    if not (roles.strata and (strata := groupings[roles.strata,]).coding):
        return Survey(None, np.array([len(drawn)]))
    units = drawn[roles.strata].value_counts()[list(strata.coding.labels()[0])]
    for label in units.index[units < 2][:1]:
        raise InferregError(
            f"Stratum '{label}' of '{roles.strata}' has one sampling unit, so its variance cannot "
            "be estimated. Merge it with a similar stratum."
        )
    return Survey(strata, units.to_numpy())
