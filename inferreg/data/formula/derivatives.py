"""The exact derivative of a formula's expression along one column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from inferreg.data.formula.expression import STEPS, Node, evaluate
from inferreg.data.formula.transforms import TRANSFORMS

# For each operation, its partial derivative in each of its arguments.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "+": lambda a, b: (1, 1),
    "-": lambda a, b: (1, -1),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "**": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "%": lambda a, b: (1, -(a // b)),
    "negative": lambda a: (-1,),
    "offset": lambda a: (1,),
    "log": lambda a: (1 / a,),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "exp": lambda a: (np.exp(a),),
    "expm1": lambda a: (np.exp(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "cbrt": lambda a: (1 / (3 * np.cbrt(a) ** 2),),
    "square": lambda a: (2 * a,),
    "sin": lambda a: (np.cos(a),),
    "cos": lambda a: (-np.sin(a),),
    "tan": lambda a: (1 / np.cos(a) ** 2,),
    "tanh": lambda a: (1 - np.tanh(a) ** 2,),
    "arcsin": lambda a: (1 / np.sqrt(1 - a**2),),
    "arctan": lambda a: (1 / (1 + a**2),),
    "arcsinh": lambda a: (1 / np.hypot(1, a),),
    # At a corner, these give the mean of the slopes on its two sides.
    "abs": lambda a: (np.sign(a),),
    "pmin": lambda a, b: (np.heaviside(b - a, 0.5), np.heaviside(a - b, 0.5)),
    "pmax": lambda a, b: (np.heaviside(a - b, 0.5), np.heaviside(b - a, 0.5)),
    "ifelse": lambda test, yes, no: (0, test != 0, test == 0),
}


def has_slope(node: Node, column: str) -> bool:
    """False if the column changes the node only by jumps, or not at all."""
    if node.op == "column":
        return node.text == column
    args = node.args[1:] if node.op == "ifelse" else node.args
    smooth = node.op in _PARTIALS or node.op in TRANSFORMS
    return smooth and any(has_slope(arg, column) for arg in args)


def has_jumps(node: Node, column: str) -> bool:
    return any(part.op in (*STEPS, "C", "is") and column in part.columns() for part in node.walk())


def derivative(node: Node, values: Any, column: str) -> Any:
    """For a node that `has_slope`. It has the shape of the node's value."""
    if node.op == "column":
        return np.ones_like(values.numbers(column))
    args = [evaluate(arg, values) for arg in node.args]
    with np.errstate(all="ignore"):
        if node.op in TRANSFORMS:
            inner = derivative(node.args[0], values, column)
            return TRANSFORMS[node.op].slope(args[0], inner, node.numbers, node.learned)
        partials = _PARTIALS[node.op](*args)
        return sum(
            np.where(partial != 0, partial * derivative(arg, values, column), 0.0)
            for arg, partial in zip(node.args, partials, strict=True)
            if has_slope(arg, column)
        )
