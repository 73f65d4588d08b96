"""Arithmetic on columns, as a tree of listed operations: its value, derivative and lags.

Text becomes a `Node` tree, and the tree is interpreted. Nothing is ever passed to `eval`, so
neither a formula nor a saved tree can run code or see the caller's variables.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inferreg.data.formula.transforms import TRANSFORMS
from inferreg.notes import InferregError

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

    @property
    def is_unfitted(self) -> bool:
        """Some transform in it has yet to learn from the data."""
        return any(part.op in TRANSFORMS and not part.learned for part in self.walk())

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
            outer = TRANSFORMS[node.op].apply(args[0], node.numbers, node.learned, 1)
            return inner @ outer if inner.ndim == 2 else (inner * outer.T).T
        partials = zip(node.args, _PARTIALS[node.op](*args), strict=True)
        moving = ((arg, partial) for arg, partial in partials if has_slope(arg, column))
        return sum(np.where(p != 0, p * derivative(arg, values, column), 0.0) for arg, p in moving)


SHIFTS = ("lag", "diff")


@dataclass(frozen=True)
class Shift:
    """`lag` or `diff`. It needs other rows, so it becomes a column, named as it was typed."""

    name: str
    value: Node  # it may use the shifts before this one, as columns
    steps: int
    by: tuple[str, ...]
    is_difference: bool

    def columns(self) -> list[str]:
        return [*self.value.columns(), *self.by]

    def renamed(self, names: Mapping[str, str]) -> "Shift":
        def moved(node: Node) -> Node:
            text = names[node.text] if node.op == "column" else node.text
            return replace(node, text=text, args=tuple(map(moved, node.args)))

        return replace(self, value=moved(self.value), by=tuple(names[name] for name in self.by))


def with_shift_columns(node: Node, shifts: dict[str, Shift]) -> Node:
    """The node with a column in place of each shift, which joins `shifts`, innermost first."""
    args = tuple(with_shift_columns(arg, shifts) for arg in node.args)
    if node.op not in SHIFTS:
        return replace(node, args=args) if args else node
    by = tuple(column.text for column in args[1:])
    shift = Shift(node.text, args[0], int(node.numbers[0]), by, node.op == "diff")
    same = (name for name, known in shifts.items() if replace(known, name=shift.name) == shift)
    name = next(same, shift.name)
    shifts.setdefault(name, shift)
    return Node("column", text=name)


def stored_columns(names: Iterable[str], shifts: Sequence[Shift]) -> set[str]:
    """The data's own columns, whose values these are or are made from."""
    found = set(names)
    for shift in (shift for shift in reversed(shifts) if shift.name in found):
        found.remove(shift.name)
        found.update(shift.value.columns())
    return found
