"""Tables with a row for each coefficient. A term's rows stay together, under its name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby

import numpy as np

from inferreg.formatting import MISSING
from inferreg.report import words
from inferreg.report.blocks import Block, Fold
from inferreg.report.tables import Line, Table, table
from inferreg.results.records import Results

LEADING = 20  # terms in a chart
_IN_ORDER = 25  # rows, up to which a table keeps the formula's order


def leading(priority: Sequence[float], most: int = LEADING) -> list[int]:
    """Positions of the highest priorities, highest first; one that does not exist comes last."""
    known = [value if value == value else -1.0 for value in priority]
    return sorted(range(len(known)), key=lambda i: -known[i])[:most]


def _headings(results: Results) -> dict[str, str]:
    encoding, found = results.encoding, dict(results.naming.terms)
    for term in (term for term in encoding.terms if len(term.factors) == 1 and term.products):
        factor = encoding.factors[term.factors[0]]
        if factor.levels and term.products[0].reduced[0] and not factor.node.text:
            found[term.label] += f" (reference: {factor.levels[0]})"
    return found


@dataclass(frozen=True)
class TermTable:
    name: str
    caption: str
    head: Sequence[str]  # of the columns after the term's
    cells: Mapping[str, Sequence[str]]  # by the coefficient's name
    footnote: str = ""
    marked: Collection[str] = ()
    mark: str = ""
    remarks: Mapping[str, str] = field(default_factory=dict)  # on those that have no cells
    priority: Mapping[str, float] = field(default_factory=dict)  # by which a long table is sorted
    order: str = ""  # which describes that

    def _is_sorted(self, names: Sequence[str]) -> bool:
        return bool(self.priority) and len(names) > _IN_ORDER

    def _runs(self, results: Results, names: Sequence[str]) -> list[tuple[str, list[str]]]:
        known = results.naming.coefficients
        by_term = groupby(names, lambda name: known[name].term if name in known else name)
        runs = [(term, list(own)) for term, own in by_term]
        if not self._is_sorted(names):
            return runs
        highest = [np.fmax.reduce([self.priority[name] for name in own]) for _, own in runs]
        return [runs[i] for i in leading(highest, len(runs))]

    def _table(self, results: Results, names: Sequence[str], name: str, caption: str) -> Table:
        headings, blank, lines = _headings(results), [MISSING for _ in self.head], []
        for term, own in self._runs(results, names):
            for each in own:
                texts = [results.naming.label(each), *self.cells.get(each, blank)]
                group = headings[term] if own[1:] else ""
                prefix = results.naming.coefficients[each].prefix if group else ""
                remark = self.remarks.get(each, "")
                lines.append(Line(texts, each in self.marked, group, prefix, remark))
        if self._is_sorted(names):
            caption += f" {self.order}"
        head = ["Term", *self.head]
        return table(name, caption, head, lines, mark=self.mark, footnote=self.footnote)

    def blocks(self, results: Results) -> list[Block]:
        """If some terms are of interest, the others are folded away."""
        listed = {*self.cells, *self.remarks}
        names = [name for name in results.encoding.coefficient_names if name in listed]
        focus = words.in_focus(results, names)
        if all(focus) or not any(focus):
            return [self._table(results, names, self.name, self.caption)]
        rest = [name for name, is_own in zip(names, focus, strict=True) if not is_own]
        own = self._table(results, list(compress(names, focus)), self.name, self.caption)
        controls = self._table(results, rest, f"{self.name}-controls", self.caption)
        return [own, Fold(f"The controls ({len(rest):,})", [controls])]
