"""What each column that has no coefficient is equal to."""

import numpy as np

from inferreg.arrays import Array
from inferreg.formatting import listing, short
from inferreg.report import words
from inferreg.results.predictive import Geometry
from inferreg.results.records import Results

_MOST_ADDED, _DIGITS = 8, 7
_ROUNDING = 1e-7


def _equal_to(results: Results, geometry: Geometry, own: int, relation: Array) -> str:
    """`relation` makes zero of [1, x - shift]. `own` is the redundant column's place in it."""
    weights, shift = -relation / relation[own], np.r_[0, geometry.shift]
    sizes = np.abs(weights) * geometry.spreads
    others = np.setdiff1d(np.flatnonzero(sizes > _ROUNDING * sizes.max()), [0, own])
    parts = weights * shift
    constant = weights[0] - parts[[own, *others]].sum()
    if abs(constant) <= _ROUNDING * (np.abs(parts).sum() + sizes.max()) or results.absorbed:
        constant = 0.0
    if not len(others):
        return "is constant" if results.absorbed else f"is {short(constant, _DIGITS)} in every row"
    labels = [results.naming.label(results.encoding.names[j - 1]) for j in others]
    labels = [f"({label})" if ": " in label else label for label in labels]
    if len(others) > _MOST_ADDED:
        return f"is a combination of {listing(labels, 4)}"
    added = [(constant, short(abs(constant), _DIGITS))] if constant else []
    for weight, label in zip(weights[others], labels, strict=True):
        size = short(abs(weight), _DIGITS)
        added.append((weight, label if size == "1" else f"{size} × {label}"))
    text = " ".join(f"{'−' if weight < 0 else '+'} {part}" for weight, part in added)
    return f"equals {text[2:]}" if text[0] == "+" else f"equals −{text[2:]}"


def redundancies(results: Results, aliased: list[str], geometry: Geometry) -> dict[str, str]:
    found, absorbed = {}, results.absorbed
    for name, relation in zip(aliased, geometry.relations, strict=True):
        if absorbed and name in absorbed.lost:
            groups = listing(words.group_name(results, group) for group in absorbed.levels)
            found[name] = f"Absorbed: it follows from the effects of {groups}."
        else:
            own = results.encoding.names.index(name) + 1
            where = " within groups" if absorbed else ""
            found[name] = f"Redundant: it {_equal_to(results, geometry, own, relation)}{where}."
    return found
