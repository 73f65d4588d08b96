"""A design's structure of residuals, and the order of its visits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from inferreg.data.design.blocks import Design, Noise
from inferreg.data.design.grouping import Groupings
from inferreg.data.formula.encoding import Encoding
from inferreg.data.formula.parsing import Formula
from inferreg.data.sources.source import Source
from inferreg.formatting import quoted
from inferreg.notes import InferregError, remark

MOST_VISITS = 60
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def _by_number(labels: Sequence[str]) -> list[str]:
    """If they differ in one number alone, as V2 and V10 do."""
    is_series = len({_NUMBER.sub("#", label) for label in labels}) == 1
    if not is_series or len(_NUMBER.findall(labels[0])) != 1:
        return []
    return sorted(labels, key=lambda label: float(_NUMBER.findall(label)[0]))


def _as_listed(design: Design, noise: Noise) -> list[str]:
    """If every subject's rows come in one order, which leaves no doubt."""
    block = design.gather()
    order = np.argsort(subjects := noise.subjects(block), kind="stable")
    visits, follows = noise.columns(block)[0].argmax(axis=1)[order], np.diff(subjects[order]) == 0
    steps = set(zip(visits[:-1][follows].tolist(), visits[1:][follows].tolist(), strict=True))
    earlier = {j: {a for a, b in steps if b == j != a} for j in range(len(noise.visits))}
    with suppress(CycleError):
        if steps.issuperset(pairwise(found := list(TopologicalSorter(earlier).static_order()))):
            return [noise.visits[j] for j in found]
    return []


def with_noise(
    design: Design, formula: Formula, sides: Sequence[Encoding], groups: Groupings, source: Source
) -> Design:
    variance = sides[-1] if formula.variance and sides[-1].width else None
    noise = Noise(variance=variance, on_fitted=formula.on_fitted)
    if not (term := formula.correlated):
        return replace(design, noise=noise)
    labels, name, notes = sides[0].factors[0].levels, term.time.label, []
    if len(labels) > MOST_VISITS or (not labels and sides[0].width > 1):
        cause = f"'{name}' must be one number or date, or have at most {MOST_VISITS} visits."
        raise InferregError(f"{cause} For more, use ar1() with a number, or a random effect.")
    subject = groups.get(term.subject)
    noise = replace(noise, kind=term.kind, subject=subject, time=sides[0], visits=labels)
    column = source.columns[term.time.node.columns()[0]]
    is_declared = column.order and (column.described.ordered or labels != tuple(sorted(labels)))
    if labels[2:] and column.kind == "text" and not is_declared:
        visits, matters = _by_number(labels), term.kind in ("ar1", "toep")
        if not visits and (visits := _as_listed(design, noise)) and matters:
            message = f"The visits are in the order of the rows: {quoted(visits, MOST_VISITS)}."
            notes.append(remark("visit_order", f"{message} If that is wrong, number them."))
        if matters and not visits:
            raise InferregError(
                f"{term.kind}() needs the order of '{name}', which neither its labels nor the rows "
                f"show: {quoted(labels)}. Number the visits, or give an ordered categorical."
            )
        noise = replace(noise, visits=tuple(visits) or labels)
    return replace(design, noise=noise, notes=(*design.notes, *notes))
