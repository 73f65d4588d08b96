"""The groupings of a design: which columns make them, and how they lie within each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, RandomEffects
from inferreg.data.design.levels import Coding, codings_of, rows_alone
from inferreg.data.design.screening import Screen
from inferreg.data.formula.encoding import INTERCEPT, Encoding
from inferreg.data.formula.groups import Group
from inferreg.data.formula.parsing import RandomTerm
from inferreg.data.sources.source import Source
from inferreg.errors import InferregError
from inferreg.formatting import quoted


@dataclass(frozen=True)
class Roles:
    """Columns that describe the rows instead of predicting."""

    weights: str | None = None
    clusters: tuple[str, ...] = ()
    folds: str | None = None
    time: str | None = None

    @property
    def groups(self) -> list[Group]:
        return [(name,) for name in (*self.clusters, self.folds) if name]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.weights, *self.clusters, self.folds, self.time]))


def name_of(group: Group) -> str:
    return ":".join(group)


def without_singletons(
    source: Source, screen: Screen, absorbed: Sequence[Group], groups: Sequence[Group]
) -> tuple[Screen, dict[Group, Coding]]:
    """The screen, now without rows alone in an absorbed group; and the levels of what is left."""
    codings = codings_of(source, screen, groups)
    if absorbed and len(alone := rows_alone(source, screen, [codings[g] for g in absorbed])):
        screen = replace(screen, alone=("' or '".join(map(name_of, absorbed)), alone))
        codings = codings_of(source, screen, groups)
    return screen, codings


def groupings_of(codings: Mapping[Group, Coding]) -> dict[Group, Grouping]:
    listed = enumerate(codings.items())
    return {group: Grouping(name_of(group), len(c), at, c) for at, (group, c) in listed}


def random_effects(
    terms: Sequence[RandomTerm], encodings: Sequence[Encoding], groupings: Mapping[Group, Grouping]
) -> tuple[RandomEffects, ...]:
    """Each term's encoding gives the next columns of z. The most levels come first, as in lme4."""
    found, at = [], 0
    same = {frozenset(group): groupings[group] for group in reversed([t.group for t in terms])}
    for term, encoding in zip(terms, encodings, strict=True):
        parts = [[(encoding.names[j], at + j) for j in span] for span in encoding.spans if span]
        parts = [[(INTERCEPT, -1)], *parts] if encoding.intercept else parts
        if not parts:
            raise InferregError(f"Nothing varies by '{name_of(term.group)}'. Write (1 | g).")
        for part in [sum(parts, [])] if term.is_correlated else parts:
            names, columns = zip(*part, strict=True)
            found.append(RandomEffects(same[frozenset(term.group)], names, columns))
        at += encoding.width
    pairs = [(term.grouping.name, name) for term in found for name in term.names]
    for group, name in (pair for pair in pairs if pairs.count(pair) > 1):
        raise InferregError(
            f"{quoted([name])} varies by '{group}' in two terms. Leave it out of one, as in "
            "(1 | g) + (0 + x | g)."
        )
    return tuple(sorted(found, key=lambda term: -term.grouping.size))


def _pairs(inner: Grouping, outer: Grouping, block: Block) -> tuple[Array, Array]:
    return block.groups[:, inner.position], block.groups[:, outer.position]


def is_nested(design: Design, inner: Grouping, outer: Grouping) -> bool:
    """Whether each level of `inner` lies within one of `outer`."""
    if inner.position == outer.position or inner.size < outer.size:
        return inner.position == outer.position
    home = np.full(inner.size, -1)
    for own, theirs in design.map(partial(_pairs, inner, outer)):
        home[own] = np.where(home[own] < 0, theirs, home[own])
        if np.any(home[own] != theirs):
            return False
    return True


def label_terms(encoding: Encoding) -> dict[int, Group]:
    """The terms that are one column taken as labels, by position."""
    factors = {i: encoding.factors[t.factors[0]] for i, t in enumerate(encoding.terms)}
    return {
        i: (factor.node.args[0].text,)
        for i, factor in factors.items()
        if len(encoding.terms[i].factors) == 1
        and factor.categorical
        and factor.node.args[0].op == "column"
    }


def with_nested_terms(design: Design, groupings: Mapping[Group, Grouping]) -> Design:
    if not design.clusters or design.clusters[0].size < 2:
        return design
    terms = {i: groupings[g] for i, g in label_terms(design.encoding).items() if g in groupings}
    nested = {i: g for i, g in terms.items() if is_nested(design, g, design.clusters[0])}
    return replace(design, nested_terms=nested)


def nested_columns(design: Design) -> tuple[int, ...]:
    """Dummies that stand for the clusters' own effects, unless the model has nothing else.

    A comparison leaves them unpenalised: shrinking them would bring back what they control for.
    """
    columns = tuple(j for i in design.nested_terms for j in design.encoding.spans[i])
    return columns if len(columns) < design.width else ()


def renumbered(design: Design, block: Block) -> Design:
    """The design on some of its rows. They can miss levels, so those are numbered again."""
    groups, sizes = block.groups.copy(), {}
    for at in {
        grouping.position for grouping in (*design.clusters, *(t.grouping for t in design.random))
    }:
        labels, groups[:, at] = np.unique(groups[:, at], return_inverse=True)
        sizes[at] = len(labels)

    def resized(grouping: Grouping) -> Grouping:
        return replace(grouping, size=sizes[grouping.position], coding=None)

    time = design.time
    if time:
        counts = np.bincount(groups[:, time.grouping.position], minlength=len(time.counts))
        time = replace(time, counts=counts)
    return replace(
        design.with_rows(replace(block, groups=groups)),
        clusters=tuple(map(resized, design.clusters)),
        random=tuple(replace(term, grouping=resized(term.grouping)) for term in design.random),
        time=time,
        nested_terms={},
    )
