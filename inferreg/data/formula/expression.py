"""Arithmetic on columns, as a tree of listed operations.

Text becomes a `Node` tree, and the tree is interpreted. Nothing is ever passed to `eval`, so
neither a formula nor a saved tree can run code or see the caller's variables.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from inferreg.data.formula.transforms import TRANSFORMS
from inferreg.errors import InferregError

SUM_CODING = "sum"  # the `text` of a C node
LOGS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}  # the natural log of each base
CLOCK_DATE = "date"  # the `text` of a number that was typed as a date without a zone


@dataclass(frozen=True)
class Node:
    """`op` is "column" or "text" (named by `text`), "number", "C", "offset", or an operation."""

    op: str
    args: tuple["Node", ...] = ()
    text: str = ""
    numbers: tuple[float, ...] = ()  # a number's value, or a transform's settings
    learned: tuple[float, ...] = ()  # a transform's centre, scale or knots

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def log_base(self) -> float:
        """From `LOGS`, if it is the logarithm of a column; and otherwise 0."""
        return LOGS[self.op] if self.op in LOGS and self.args[0].op == "column" else 0.0

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.text for node in self.walk() if node.op == "column"))


def _logical(test: Callable[..., Any]) -> Callable[..., Any]:
    """True and false as 1 and 0; a missing operand gives a missing answer."""
    return lambda *values: np.where(sum(map(np.isnan, values)), np.nan, test(*values))


SMOOTH: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    "negative": np.negative, "log": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt, "square": np.square,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "arcsin": np.arcsin,
    "arctan": np.arctan, "arcsinh": np.arcsinh,
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = SMOOTH | {
    "%": np.mod, "//": np.floor_divide, "abs": np.abs, "sign": np.sign, "floor": np.floor,
    "ceil": np.ceil, "round": np.rint, "cbrt": np.cbrt, "pmin": np.minimum, "pmax": np.maximum,
    "<": _logical(np.less), "<=": _logical(np.less_equal), ">": _logical(np.greater),
    ">=": _logical(np.greater_equal), "==": _logical(np.equal), "!=": _logical(np.not_equal),
    "&": _logical(np.logical_and), "|": _logical(np.logical_or), "!": _logical(np.logical_not),
    "ifelse": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)),
}  # fmt: skip


def arity(op: str) -> int:
    if op == "ifelse":
        return 3
    return 2 if op in ("pmin", "pmax") or not (op.isidentifier() or op == "!") else 1


# These jump, so they see a float32 as the decimal that it stands for: 0.1 is not above 0.1.
STEPS = ("<", "<=", ">", ">=", "==", "!=", "%", "//", "sign", "floor", "ceil", "round")


def evaluate(node: Node, values: Any, as_typed: bool = False) -> Any:
    """The node's value, given `values.numbers(name)`, `.decimals(name)` and `.labels(name)`."""
    if node.op == "column":
        return values.decimals(node.text) if as_typed else values.numbers(node.text)
    if node.op == "offset":
        return evaluate(node.args[0], values)
    if node.op == "number":
        return np.float64(node.numbers[0])
    if node.op == "is":
        labels = values.labels(node.args[0].text)
        return np.where(labels.codes < 0, np.nan, labels.recoded({node.text: 0}) == 0)
    args = [evaluate(arg, values, as_typed or node.op in STEPS) for arg in node.args]
    with np.errstate(all="ignore"):
        if node.op in TRANSFORMS and len(args) == 1:
            return TRANSFORMS[node.op].apply(args[0], node.numbers, node.learned)
        if node.op in FUNCTIONS and len(args) == arity(node.op):
            return FUNCTIONS[node.op](*args)
    raise InferregError(f"'{node.op}' is not an operation that a formula may use.")
