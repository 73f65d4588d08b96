"""The model's inputs as a reader should picture them, which is not always as they are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from inferreg.data.design.inputs import InputRows
from inferreg.data.formula.encoding import Factor, Input
from inferreg.data.formula.expression import Node, evaluate
from inferreg.inference.effects.columns import Inputs
from inferreg.inference.effects.stored import StoredTerm
from inferreg.results.predictive import basis_width


def _substituted(node: Node, nodes: Mapping[str, Node]) -> Node:
    if node.op == "column":
        return _substituted(nodes[node.text], nodes) if node.text in nodes else node
    return replace(node, args=tuple(_substituted(arg, nodes) for arg in node.args))


def _with_values(nodes: Mapping[str, Node], rows: InputRows) -> InputRows:
    values = {name: evaluate(node, rows).astype(float) for name, node in nodes.items()}
    items = {name: Input(name, "number", v.min(), v.max()) for name, v in values.items()}
    return InputRows({**rows.items, **items}, {**rows.values, **values}, rows.size)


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
    inputs = with_factors(
        [
            replace(f, node=Node("column", text=f.label)) if f.label in lone else f
            for f in inputs.encoding.factors
        ]
    )
    derive = partial(_with_values, lone)
    behind = {label: node.columns() for label, node in lone.items()}
    return replace(inputs, sample=derive(inputs.sample), derive=derive), behind
