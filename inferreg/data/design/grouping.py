"""The groupings of a design: which columns make them, and how they lie within each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, RandomEffects
from inferreg.data.formula.algebra import Group
from inferreg.data.formula.encoding import INTERCEPT, Encoding
from inferreg.data.formula.expression import stored_columns
from inferreg.data.formula.parsing import RandomTerm
from inferreg.formatting import quoted, short
from inferreg.notes import InferregError, Note, remark

_LONG = 4  # rows in a unit, for each unit: the bias is then under about one standard error
Groupings = Mapping[Group, Grouping]


@dataclass(frozen=True)
class Roles:
    """Columns that describe the rows instead of predicting."""

    weights: str | None = None
    clusters: tuple[str, ...] = ()
    folds: str | None = None
    time: str | None = None
    strata: str | None = None
    weight_type: str = ""

    @property
    def groups(self) -> list[Group]:
        """The clusters come first. A survey may number its units afresh in each stratum."""
        within = [self.strata] if self.strata else []
        ways = [tuple(dict.fromkeys([*within, name])) for name in self.clusters]
        return [*ways, *((name,) for name in (self.folds, self.strata) if name)]

    @property
    def names(self) -> tuple[str, ...]:
        names = [self.weights, *self.clusters, self.folds, self.time, self.strata]
        return tuple(filter(None, names))


def random_effects(
    terms: Sequence[RandomTerm], encodings: Sequence[Encoding], groupings: Groupings
) -> tuple[RandomEffects, ...]:
    """Each term's encoding gives the next columns of z. The most levels come first, as in lme4."""
    found, at = [], 0
    same = {frozenset(group): groupings[group] for group in reversed([t.group for t in terms])}
    for term, encoding in zip(terms, encodings, strict=True):
        parts = [[(encoding.names[j], at + j) for j in span] for span in encoding.spans if span]
        parts = [[(INTERCEPT, -1)], *parts] if encoding.intercept else parts
        if not parts:
            raise InferregError(f"Nothing varies by '{':'.join(term.group)}'. Write (1 | g).")
        for part in [sum(parts, [])] if term.is_correlated else parts:
            names, columns = zip(*part, strict=True)
            found.append(RandomEffects(same[frozenset(term.group)], names, columns))
        at += encoding.width
    pairs = [(term.grouping.name, name) for term in found for name in term.names]
    for group, name in (pair for pair in pairs if pairs.count(pair) > 1):
        remedy = "Leave it out of one, as in (1 | g) + (0 + x | g)."
        raise InferregError(f"{quoted([name])} varies by '{group}' in two terms. {remedy}")
    return tuple(sorted(found, key=lambda term: -term.grouping.size))


def is_nested(design: Design, inner: Grouping, outer: Grouping) -> bool:
    """Whether each level of `inner` lies within one of `outer`."""
    if inner.position == outer.position or inner.size < outer.size:
        return inner.position == outer.position
    home, i, j = np.full(inner.size, -1), inner.position, outer.position
    for levels, outers in design.map(lambda block: (block.groups[:, i], block.groups[:, j])):
        home[levels] = np.where(home[levels] < 0, outers, home[levels])
        if np.any(home[levels] != outers):
            return False
    return True


def label_terms(encoding: Encoding) -> dict[int, Group]:
    """The terms that are one column taken as labels, by position."""
    terms, factors = encoding.terms, encoding.factors
    alone = {i: factors[term.factors[0]] for i, term in enumerate(terms) if len(term.factors) == 1}
    subjects = {i: factor.node.args[0] for i, factor in alone.items() if factor.categorical}
    return {i: (node.text,) for i, node in subjects.items() if node.op == "column"}


def with_nested_terms(design: Design, groupings: Groupings) -> Design:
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
    groupings = (*design.clusters, *(term.grouping for term in design.random))
    for at in {grouping.position for grouping in groupings}:
        labels, groups[:, at] = np.unique(groups[:, at], return_inverse=True)
        sizes[at] = len(labels)

    def resized(grouping: Grouping) -> Grouping:
        return replace(grouping, size=sizes[grouping.position], coding=None)

    if time := design.time:
        counts = np.bincount(groups[:, time.grouping.position], minlength=len(time.counts))
        time = replace(time, counts=counts)
    clusters = tuple(map(resized, design.clusters))
    random = tuple(replace(term, grouping=resized(term.grouping)) for term in design.random)
    some = design.with_rows(replace(block, groups=groups))
    return replace(some, clusters=clusters, random=random, time=time, nested_terms={})


def joining_rows(first: Array, second: Array) -> Array:
    """From each row's two levels: rows enough to connect each set, the earliest that would."""
    size, second = first.max() + second.max() + 2, second + first.max() + 1
    rows = np.unique(first * size + second, return_index=True)[1]
    ends = first[rows].astype(np.int32), second[rows].astype(np.int32)
    tree = sparse.csgraph.minimum_spanning_tree(sparse.csr_array((rows + 1.0, ends), (size, size)))
    return np.asarray(tree.data, np.int64) - 1


def _units(design: Design) -> dict[frozenset[str], int]:
    """The columns whose levels have effects of their own, and how many levels there are."""
    units = {frozenset(g.coding.columns): g.size for g in design.groupings if g.coding}
    terms = label_terms(design.encoding).items()
    return units | {frozenset(group): len(design.encoding.spans[i]) + 1 for i, group in terms}


def lagged_response_notes(design: Design) -> Iterator[Note]:
    """What a lagged response does to the meaning of the other estimates, and to its own."""
    encoding = design.encoding
    response = stored_columns(encoding.response.node.columns(), encoding.shifts)
    inputs = {item.name for item in encoding.inputs}
    used = (shift for shift in encoding.shifts if shift.name in inputs)
    lags = [shift for shift in used if response & stored_columns([shift.name], encoding.shifts)]
    if not lags:
        return
    names = quoted(shift.name for shift in lags)
    message = (
        f"With {names} held fixed, another predictor's estimate is for the same period only. "
        "More can build up over the periods that follow."
    )
    if len(inputs) > len(lags):
        yield remark("lagged_response", message)
    by = {frozenset(shift.by) for shift in encoding.shifts}
    for group, size in ((g, size) for g, size in _units(design).items() if g in by):
        if design.n_obs / size < _LONG * size:
            way, rows = "upwards" if design.random else "downwards", short(design.n_obs / size, 2)
            unit = ":".join(sorted(group))
            message = (
                f"Beside an effect for each '{unit}', the coefficient of {names} is biased {way}, "
                f"and the other estimates with it. With {rows} rows in each, that alone can make "
                "it look significant, however many groups there are (Nickell, 1981). Leave out "
                "the lag or the effects: inferreg has no estimator for both."
            )
            yield remark("dynamic_panel_bias", message, [unit, *(shift.name for shift in lags)])


def outermost(design: Design) -> Grouping | None:
    """The grouping of one column that holds every level of the others whole, if there is one."""
    outer = min(design.dependent, key=lambda grouping: grouping.size, default=None)
    is_whole = outer and all(is_nested(design, grouping, outer) for grouping in design.dependent)
    return outer if outer and is_whole and ":" not in outer.name else None
