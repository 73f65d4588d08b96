"""The values of one predictor that are worth comparing, and the number of rows at each.

They come from the data's own quantiles and levels, so they follow a change of units or of labels.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.formula.encoding import Factor, Input
from inferreg.data.formula.expression import Node, evaluate, has_slope
from inferreg.data.formula.transforms import basis_width
from inferreg.data.rows.inputs import InputRows
from inferreg.formatting import listing, short
from inferreg.inference.effects.grids import FEW_VALUES, Inputs
from inferreg.inference.effects.overlap import units_of
from inferreg.inference.effects.stored import StoredTerm
from inferreg.results.statements import Change, Counts, Finding

_ORDERS = ("<", "<=", ">", ">=")
_TESTS = (*_ORDERS, "==", "!=", "&", "|", "!", "is")
_CONTROLS = ("placebo|pbo", "controls?|ctrl")  # a trial that has both is read against placebo
Cell = tuple[tuple[str, str], ...]  # predictors, each with the label of one level
Axes = Mapping[str, tuple[list[Factor], "Axis"]]


@dataclass(frozen=True)
class Axis:
    name: str
    form: str  # category, test, linear, log or curve
    values: Array  # the levels; false and true; the two ends of a step; or points along a curve
    labels: list[str]
    ordered: bool = True  # False where either order of two values would do
    middle: tuple[int, int] = (0, -1)  # the positions that stand for a low and a high value
    jumps: dict[str, Array] = field(default_factory=dict)  # by label, a value on either side
    thin: Array | None = None  # for each level, whether all its rows are in one cluster
    control: str | None = None  # the label of the level that each other one is stated against

    @property
    def has_levels(self) -> bool:
        return self.form in ("category", "test")

    @property
    def base(self) -> int | None:
        return self.labels.index(self.control) if self.control in self.labels else None

    def is_thin(self, at: list[int] | slice = slice(None)) -> bool:
        """Whether one cluster holds any of these levels."""
        return self.thin is not None and bool(self.thin[at].any())

    def only(self, at: Array | list[int]) -> "Axis":
        thin = None if self.thin is None else self.thin[at]
        labels = [self.labels[i] for i in at]
        return replace(self, values=self.values[at], labels=labels, middle=(0, -1), thin=thin)

    def change(self, start: int, end: int) -> Change:
        step = float(self.values[end] - self.values[start]) if self.form == "linear" else math.nan
        return Change(self.name, self.form, self.labels[start], self.labels[end], step)


def sampled_values(inputs: Inputs, name: str) -> Array:
    """The distinct numbers in the sample, and the least and greatest of all."""
    item = inputs.item(name)
    return np.union1d(inputs.sample.numbers(name), [item.low, item.high])


def _quartiles(values: Array, distinct: Array) -> Array:
    """Where most rows share one value, quantiles further out."""
    for share in (0.25, 0.1, 0.025):
        ends = np.quantile(values, [share, 1 - share], method="nearest")
        if ends[0] < ends[1]:
            return np.asarray(ends)
    return distinct[[0, -1]]


def _shown(inputs: Inputs, name: str, values: Array) -> list[str]:
    """Numbers get digits enough to tell them apart."""
    if inputs.is_categorical(name) or inputs.item(name).kind == "date":
        return [inputs.show(name, value) for value in values]
    digits = 3 + max(math.floor(math.log10(np.abs(values).max() / np.ptp(values))), 0)
    return [short(value, min(digits, 15)) for value in values]


def _regimes(inputs: Inputs, name: str, factors: list[Factor]) -> Axis:
    """Of a column that changes the model only by jumps: the sets of values that it treats alike."""
    is_text = inputs.item(name).kind == "text"
    distinct = inputs.distinct(name) if is_text else sampled_values(inputs, name)
    rows = inputs.at({name: distinct})
    coded = np.column_stack([factor.values(rows) for factor in factors])
    regime = np.unique(coded, axis=0, return_inverse=True)[1].ravel()
    members = [np.flatnonzero(regime == i) for i in range(regime.max() + 1)]
    values = distinct[[at[len(at) // 2] for at in members]]
    node = factors[0].node.args[0] if factors[0].categorical else factors[0].node
    if len(factors) == 1 and len(members) == 2 and node.op in _TESTS:
        test = re.sub(r"^(?:I|C|factor|as\.factor)?\((.*)\)$", r"\1", factors[0].label)
        return Axis(name, "test", values, [f"not {test}", test])

    def label(at: Array) -> str:
        shown = [inputs.show(name, value) for value in distinct[at[[0, -1]]]]
        if not is_text and len(at) > 1 and np.ptp(at) == len(at) - 1:
            return f"from {shown[0]} to {shown[1]}"
        few = listing((inputs.show(name, value) for value in distinct[at]), 4)
        return few if len(at) == 1 else f"one of {few}"

    order = np.argsort([at[0] for at in members])
    return Axis(name, "category", values, list(map(label, members)), not is_text).only(order)


def _gap(inputs: Inputs, name: str, test: Node, value: float) -> float:
    left, right = (evaluate(side, inputs.at({name: np.array([value])})) for side in test.args)
    return float(np.ravel(left - right)[0])


def jumps_of(inputs: Inputs, name: str, factors: list[Factor]) -> dict[str, Array]:
    """Where a test such as `x - 2 > 0` flips: by label, a value on either side."""
    jumps, distinct = {}, sampled_values(inputs, name)
    nudge = 1e-9 * np.ptp(distinct)
    for node in (node for factor in factors for node in factor.node.walk()):
        if node.op not in _ORDERS or node.columns() != [name]:
            continue
        for i in np.flatnonzero(np.diff(evaluate(node, inputs.at({name: distinct}))))[:2]:
            gap = partial(_gap, inputs, name, node)
            from scipy.optimize import brentq

            at = brentq(gap, distinct[i], distinct[i + 1], xtol=nudge / 1e4)
            apart = max(nudge, 16 * np.spacing(abs(at)))
            shown = round(at, -math.floor(math.log10(apart)))
            jumps[inputs.show(name, shown + 0.0)] = np.array([at - apart, at + apart])
    return jumps


def _curve(inputs: Inputs, name: str, distinct: Array) -> Axis:
    values = inputs.sample.numbers(name)
    ends, points = _quartiles(values, distinct), distinct
    if len(distinct) > FEW_VALUES:
        points = np.quantile(values, np.linspace(0.05, 0.95, 46), method="nearest")
        if len(np.unique(points)) < 8:
            points = np.quantile(distinct, np.linspace(0, 0.95, 20), method="nearest")
    points = np.union1d(points, ends)
    low, high = np.searchsorted(points, ends).tolist()
    labels, jumps = _shown(inputs, name, points), jumps_of(inputs, name, inputs.factors[name])
    return Axis(name, "curve", points, labels, middle=(low, high), jumps=jumps)


def _is_linear(factor: Factor, name: str) -> bool:
    """In this column, with any others fixed."""

    def degree(node: Node) -> float:
        if node.op == "column" or name not in node.columns():
            return float(name in node.columns())
        degrees = [degree(arg) for arg in node.args]
        if node.op in ("+", "-", "negative", "scale") or (node.op == "/" and not degrees[1]):
            return max(degrees)
        return sum(degrees) if node.op == "*" else math.inf

    return degree(factor.node) == 1


def axis_of(inputs: Inputs, name: str) -> Axis:
    factors, kind = inputs.factors[name], inputs.item(name).kind
    alone = all(factor.node.columns() == [name] for factor in factors)
    if inputs.labelled(name) or (kind == "text" and not alone):
        levels = inputs.distinct(name)
        return Axis(name, "category", levels, _shown(inputs, name, levels), kind != "text")
    if alone and not any(has_slope(factor.node, name) for factor in factors):
        return _regimes(inputs, name, factors)
    distinct = sampled_values(inputs, name)
    if len(distinct) <= 2:
        return Axis(name, "category", distinct, [inputs.show(name, value) for value in distinct])
    values = inputs.sample.numbers(name)
    if all(_is_linear(factor, name) for factor in factors):
        ends = _quartiles(values, distinct)
        return Axis(name, "linear", ends, _shown(inputs, name, ends))
    if all(factor.node.log_base for factor in factors):
        ends = np.median(values) * np.array([1, 1.1])
        return Axis(name, "log", ends, _shown(inputs, name, ends))
    return _curve(inputs, name, distinct)


def with_control(inputs: Inputs, axis: Axis) -> Axis:
    """The level that `ref=` names; or else the only one that is called placebo or control."""
    factor = inputs.labelled(axis.name)
    first, *others = [node.text for node in factor.node.args[1:]] or [""] if factor else [""]
    found = [axis.labels[:1]] if first and (first in others or not others) else []
    for word in _CONTROLS:
        called = re.compile(rf"[\W\d_]*({word})[\W_]*(group|arm)?[\W\d_]*", re.IGNORECASE)
        found.append(list(filter(called.fullmatch, axis.labels)))
    controls = [labels[0] for labels in found if len(labels) == 1]
    return replace(axis, control=controls[0], ordered=True) if controls else axis


def with_step(inputs: Inputs, axis: Axis, step: float) -> Axis:
    """A straight line's axis, over another span."""
    ends = axis.values.mean() + step * np.array([-0.5, 0.5])
    return replace(axis, values=ends, labels=_shown(inputs, axis.name, ends))


def round_step(inputs: Inputs, name: str) -> float:
    """One unit, unless that is far too much or too little for this column."""
    item = inputs.item(name)
    if 1 <= item.high - item.low <= 1_000:
        return 1.0
    spread = inputs.sample.numbers(name).std() or item.high - item.low
    return float(10.0 ** math.floor(math.log10(1.5 * spread)))


def as_partner(inputs: Inputs, axis: Axis) -> Axis:
    """The few values at which another predictor's effect is stated."""
    if axis.has_levels:
        return axis
    ends = _quartiles(inputs.sample.numbers(axis.name), sampled_values(inputs, axis.name))
    return Axis(axis.name, "curve", ends, _shown(inputs, axis.name, ends))


def levels_in(factors: Sequence[Factor], axis: Axis, rows: InputRows) -> Array:
    """For each row, its position among an axis's levels; -1 if it has none."""
    if any(factor.node.columns() != [axis.name] for factor in factors):
        return pd.Index(axis.values).get_indexer(pd.Index(rows.values[axis.name]))
    found, levels = (
        pd.MultiIndex.from_arrays(np.column_stack([f.values(at) for f in factors]).T)
        for at in (rows, InputRows(rows.items, {axis.name: axis.values}, len(axis.values)))
    )
    return levels.get_indexer(found) if levels.is_unique else np.full(len(found), -1)


def level_of_rows(inputs: Inputs, axis: Axis) -> Array:
    return levels_in(inputs.factors[axis.name], axis, inputs.sample)


def _substituted(node: Node, nodes: Mapping[str, Node]) -> Node:
    if node.op == "column":
        return _substituted(nodes[node.text], nodes) if node.text in nodes else node
    return replace(node, args=tuple(_substituted(arg, nodes) for arg in node.args))


def _with_values(nodes: Mapping[str, Node], rows: InputRows) -> InputRows:
    values = {name: evaluate(node, rows).astype(float) for name, node in nodes.items()}
    items = {name: Input(name, "number", v.min(), v.max()) for name, v in values.items()}
    return replace(rows, items={**rows.items, **items}, values={**rows.values, **values})


def _stands_alone(inputs: Inputs, factor: Factor) -> bool:
    """Whether it is one number made of several columns, of which one is in no other factor."""
    node, columns = factor.node, factor.node.columns()
    single = node.op not in ("C", "offset") and not basis_width(node.op, node.numbers)
    return single and len(columns) > 1 and any(len(inputs.factors[n]) == 1 for n in columns)


def rewritten(inputs: Inputs, stored: Sequence[StoredTerm]) -> tuple[Inputs, dict[str, list[str]]]:
    """A stored square moves with its source, and a lone I(a / b) is a predictor of its own.

    Also gives the data's columns behind each predictor of that second kind.
    """

    def with_factors(factors: Sequence[Factor]) -> Inputs:
        return replace(inputs, encoding=replace(inputs.encoding, factors=tuple(factors)))

    if nodes := {term.column: term.node for term in stored}:
        factors = inputs.encoding.factors
        inputs = with_factors([replace(f, node=_substituted(f.node, nodes)) for f in factors])
    lone = {f.label: f.node for f in inputs.encoding.factors if _stands_alone(inputs, f)}
    if not lone:
        return inputs, {}
    factors, plain = inputs.encoding.factors, {label: Node("column", text=label) for label in lone}
    inputs = with_factors([replace(f, node=plain.get(f.label, f.node)) for f in factors])
    derive = partial(_with_values, lone)
    behind = {label: node.columns() for label, node in lone.items()}
    return replace(inputs, sample=derive(inputs.sample), derive=derive), behind


def _cells(finding: Finding) -> list[Cell]:
    """Those at the end and the start of its change. A number's value has no rows of its own."""
    change = finding.change
    if not change or finding.across:
        return []
    given = [] if finding.held else finding.given
    if any(each.form not in ("category", "test") for each in (change, *given)):
        return []
    held = [(at.variable, at.end) for at in given]
    return [((change.variable, label), *held) for label in (change.end, change.start)]


def _members(axes: Axes, cells: Sequence[Cell], rows: InputRows) -> list[Array]:
    levels = {name: levels_in(factors, axis, rows) for name, (factors, axis) in axes.items()}
    tests = ([levels[n] == axes[n][1].labels.index(label) for n, label in cell] for cell in cells)
    return [np.all(of_cell, axis=0) for of_cell in tests]


def _rows(axes: Axes, cells: Sequence[Cell], rows: InputRows) -> Array:
    return np.array([members.sum() for members in _members(axes, cells, rows)])


def with_counts(inputs: Inputs, points: Sequence[list[Finding]]) -> list[list[Finding]]:
    """Where that takes a further pass over the rows, only the focus is counted."""

    def wanted(finding: Finding) -> list[Cell]:
        is_stated = finding.focus or (finding.status != "control" and inputs.is_whole)
        return _cells(finding) if is_stated else []

    cells = list(dict.fromkeys(cell for point in points for f in point for cell in wanted(f)))
    if not cells:
        return list(points)
    names = dict.fromkeys(name for cell in cells for name, _ in cell)
    axes = {name: (inputs.factors[name], axis_of(inputs, name)) for name in names}
    columns = [c for factors, _ in axes.values() for f in factors for c in f.node.columns()]
    rows = dict(zip(cells, sum(inputs.map(columns, partial(_rows, axes, cells))), strict=True))  # type: ignore[arg-type]
    rates = {}
    if inputs.design.is_binary:
        members = np.hstack(list(inputs.map(columns, partial(_members, axes, cells))))
        w, y = np.hstack(list(inputs.design.as_read.map(lambda b: np.array([b.weights, b.y]))))
        rates = dict(zip(cells, ratio(members @ (w * y), members @ w).tolist(), strict=True))
    units = {name: units_of(inputs, level_of_rows(inputs, a)) for name, (_, a) in axes.items()}

    def counted(finding: Finding) -> Finding:
        if not (pair := wanted(finding)):
            return finding
        counts = Counts([int(rows[c]) for c in pair], rates=[rates[c] for c in pair if rates])
        if way := units[pair[0][0][0]]:
            groups = inputs.groups[:, way.position]
            sizes = [len(np.unique(groups[at])) for at in _members(axes, pair, inputs.sample)]
            counts = replace(counts, units=sizes, unit=way.name)
        return replace(finding, counts=counts)

    return [list(map(counted, point)) for point in points]
