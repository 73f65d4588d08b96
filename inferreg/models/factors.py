"""What the user says of each column's penalty: none, a factor on it, or a group that shares it."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from inferreg.data.design.blocks import Design
from inferreg.data.formula.encoding import INTERCEPT, Encoding
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import count, quoted
from inferreg.options.declared import ADAPTIVE, Settings
from inferreg.solvers.problem import Scaling


def _named_columns(encoding: Encoding, names: Iterable[str | int], option: str) -> list[range]:
    """Each name is a term of the formula, one of its columns, or a column's position."""
    known = {name: range(j, j + 1) for j, name in enumerate(encoding.names)}
    known |= {term.label: span for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    finder, spans = Names(list(known)), []
    for name in names:
        if isinstance(name, bool | np.bool_):
            raise InferregError(f"{option} takes the names of terms, not True or False.")
        if found := finder.get(str(name).strip("`")):
            spans.append(known[found])
        elif isinstance(name, int | np.integer) and 0 <= name < encoding.width:
            spans.append(range(name, name + 1))
        elif name == INTERCEPT:
            spans.append(range(0))
        else:
            hint = suggestion(str(name), known)
            raise InferregError(f"{option} names '{name}', which is not a term.{hint}")
    return spans


def _in_sequence(
    given: Sequence[float], width: int, groups: Sequence[Sequence[int]]
) -> list[float]:
    if len(given) == width:
        return list(given)
    if len(given) != len(groups):
        others = f", in {count(len(groups), 'group')}" if len(groups) != width else ""
        raise InferregError(
            f"penalty_factor has {count(len(given), 'value')}, but the model has "
            f"{count(width, 'column')}{others}. Give one for each, or a mapping from terms."
        )
    by_column = {j: factor for columns, factor in zip(groups, given, strict=True) for j in columns}
    return [by_column[j] for j in range(width)]


def _factors(encoding: Encoding, settings: Settings) -> list[float]:
    given, factors = settings.penalty_factor, [1.0] * encoding.width
    if given is None or given == ADAPTIVE:
        return factors
    if not isinstance(given, Mapping):
        return _in_sequence(tuple(map(float, given)), encoding.width, groups_of(encoding, settings))
    spans = _named_columns(encoding, given, "penalty_factor")
    # A factor for one of a term's columns holds against one for the whole term.
    for span, factor in sorted(zip(spans, given.values(), strict=True), key=lambda p: -len(p[0])):
        factors[span.start : span.stop] = [factor] * len(span)
    return factors


def scaling_of(design: Design, settings: Settings) -> Scaling:
    encoding, factors = design.encoding, _factors(design.encoding, settings)
    if settings.unpenalized:
        for span in _named_columns(encoding, settings.unpenalized, "unpenalized"):
            factors[span.start : span.stop] = [0.0] * len(span)
    if not any(0 < factor < math.inf for factor in factors):
        raise InferregError("There is no term to penalise or select. Use mle or ols.")
    free = tuple(j for j, factor in enumerate(factors) if not factor)
    uneven = () if set(factors) <= {0, 1} else tuple(factors)
    return Scaling(encoding.intercept, settings.standardize, free, uneven)


def groups_of(encoding: Encoding, settings: Settings) -> list[Sequence[int]]:
    """The columns of each term; or of each of the user's labels, in the order that they appear."""
    given = settings.groups
    if given is None:
        return [span for span in encoding.spans if span]
    if isinstance(given, Mapping):
        labels: list[object] = [(i,) for i, span in enumerate(encoding.spans) for _ in span]
        spans = _named_columns(encoding, given, "groups")
        for span, label in zip(spans, given.values(), strict=True):
            labels[span.start : span.stop] = [label] * len(span)
    elif len(labels := list(given)) != encoding.width:
        raise InferregError(
            f"groups has {count(len(labels), 'label')}, but the model has "
            f"{count(encoding.width, 'column')}. It labels columns; for rows, use cluster."
        )
    members: dict[object, list[int]] = {}
    for j, label in enumerate(labels):
        if pd.isna(label):
            raise InferregError(f"groups has no label for '{encoding.names[j]}'.")
        members.setdefault(label, []).append(j)
    return list(members.values())


def penalized_groups(encoding: Encoding, settings: Settings, scaling: Scaling) -> list[list[int]]:
    """Without their unpenalised columns. What is left of each must have one factor."""
    free = set(scaling.free)
    groups = [[j for j in members if j not in free] for members in groups_of(encoding, settings)]
    for members in groups if scaling.factors else ():
        if len({scaling.factors[j] for j in members}) > 1:
            raise InferregError(
                f"penalty_factor differs among {quoted((encoding.names[j] for j in members), 3)}, "
                "which are one group. Give the whole group one factor."
            )
    return list(filter(None, groups))
