"""Hypotheses and functions of the coefficients, as users type them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, root
from inferreg.data.formula.expression import SMOOTH, Node, evaluate
from inferreg.data.formula.grammar import Token, tokenize
from inferreg.data.formula.syntax import parse_expression
from inferreg.formatting import quoted
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import joint_table, wald
from inferreg.inference.tables import Answer, critical_value, estimates_table
from inferreg.notes import InferregError, remark, suggestion

_STEP = 1e-30  # complex-step differentiation has no cancellation, so any tiny step is exact
_PART = r"\w[\w.]*(?:\([^()]*\))?"
_LEVEL = r"\[[^\]]*\]"
_LIKE_A_TERM = re.compile(
    rf"{_PART}(?:(?:{_LEVEL})?(?::{_PART}(?:{_LEVEL})?)+|{_LEVEL})|(?<![\w.])I\s*\([^()]*\)?"
)


def _squeezed(text: str) -> str:
    return re.sub(r"\s", "", text).replace("**", "^")


def _pattern(name: str) -> str:
    """A term's name with any spacing, and either sign for a power."""
    pieces = re.findall(r"\w+|\*\*|\S", name)
    return r"\s*".join(r"(?:\*\*|\^)" if p in ("**", "^") else re.escape(p) for p in pieces)


class _Point:
    """Values of the coefficients and sigma, for `evaluate`."""

    def __init__(self, estimates: Estimates) -> None:
        self.estimates, self.aliased = estimates, estimates.aliased
        self.values = dict(zip(estimates.names, estimates.coef, strict=True))
        self.values.setdefault("sigma", np.sqrt(estimates.covariance.variance))
        self.moves: dict[str, complex] = {}

    def numbers(self, name: str) -> Any:
        return self.values[name] + self.moves.get(name, 0)

    def moved(self, node: Node, moves: dict[str, complex]) -> Any:
        """The node's value when `moves` are added to the estimates."""
        self.moves = moves
        return evaluate(node, self)

    def slope(self, node: Node, name: str) -> float:
        """NaN where two steps disagree, as they do at a cusp or on a branch cut."""
        step = _STEP * (abs(self.values[name]) or 1)
        one, other = (self.moved(node, {name: 1j * h}).imag / h for h in (step, 4 * step))
        return one if math.isclose(one, other, rel_tol=1e-6, abs_tol=step) else math.nan

    def find(self, name: str, required: bool) -> str | None:
        if name in self.aliased:
            raise InferregError(f"'{name}' is aliased, so it has no coefficient of its own.")
        if name in self.values or not required:
            return name if name in self.values else None
        parts = [known for known in self.values if known.startswith(name.split("[")[0] + "[")]
        if parts and ":" not in name:
            raise InferregError(
                f"The fit has no coefficient '{name}', but has {quoted(parts)}. A reference level "
                "has none, and anova() tests a term as a whole."
            )
        raise InferregError(f"The fit has no term '{name}'.{suggestion(name, self.values)}")

    def tokens(self, text: Any) -> list[Token]:
        """Terms such as g[T.b] or I(x^2) are taken whole, with or without backticks."""
        if not isinstance(text, str) or not text.strip():
            raise InferregError(f"Expected text such as 'a = b' or 'a / b', not {text!r}.")
        bare = _squeezed(text)
        names = [n for n in (*self.values, *self.aliased) if _squeezed(n) in bare]
        names = sorted((n for n in names if not n.isdigit()), key=len, reverse=True)
        by_letters, known = {_squeezed(n): n for n in names}, "|".join(map(_pattern, names))
        splitter = rf"(`(?:{known})`|(?<![\w.`:])(?:{known})(?![\w.\[:(]))" if names else "(?!)"
        tokens = []
        for i, piece in enumerate(re.split(splitter, text)):
            if i % 2:
                name = piece if _squeezed(piece) in by_letters else piece[1:-1]
                name = name if name in names else by_letters[_squeezed(name)]
                tokens.append(Token("quoted", f"`{name}`", 0, 0))
                continue
            # Read as arithmetic, a misspelt I(x^2) would be the square of x's coefficient.
            if unknown := _LIKE_A_TERM.search(piece):
                self.find(_LIKE_A_TERM.findall(text[text.find(unknown[0]) :])[0], True)
            tokens += tokenize(piece)
        return tokens

    def linearised(self, nodes: list[Node], labels: Sequence[str]) -> tuple[Array, Array]:
        """Each node's value, and its gradient over the coefficients and then sigma."""
        values = np.zeros(len(nodes))
        gradients = np.zeros((len(nodes), len(self.estimates.coef) + 1))
        position = {name: j for j, name in enumerate(self.values)}
        for i, (node, label) in enumerate(zip(nodes, labels, strict=True)):
            if any(part.op not in (*SMOOTH, "column", "number") for part in node.walk()):
                raise InferregError(f"'{label}' is not smooth, so the delta method does not apply.")
            for name in node.columns():
                gradients[i, position[name]] = self.slope(node, name)
            values[i] = self.moved(node, {})
            if not np.isfinite([values[i], *gradients[i]]).all():
                raise InferregError(f"'{label}' or its slope is not defined at the estimates.")
        return values, gradients

    def delta_method(self, nodes: list[Node], labels: Sequence[str]) -> tuple[Array, Array, Array]:
        """Each node's value, standard error and degrees of freedom."""
        estimates, covariance = self.estimates, self.estimates.covariance
        values, gradients = self.linearised(nodes, labels)
        t = gradients[:, :-1] @ estimates.loadings
        from_sigma = gradients[:, -1] * self._with_sigma(gradients[:, -1])
        return values, root(covariance.variances(t) + from_sigma), covariance.degrees(t)

    def _with_sigma(self, slopes: Array) -> Array:
        """The covariance with sigma of functions that have these slopes along it."""
        return slopes * self.estimates.sigma_variance if slopes.any() else slopes

    def bends(self, node: Node, error: float, critical: float) -> bool:
        """Whether the function is far from its tangent where that reaches the interval's ends."""
        (value,), (gradient,) = self.linearised([node], [""])
        loadings, covariance = self.estimates.loadings, self.estimates.covariance
        t = gradient[:-1] @ loadings
        spread = covariance.variance * t if covariance.meat is None else covariance.meat @ t
        way = np.r_[loadings @ spread, self._with_sigma(gradient[-1:])] * critical / error
        margin = critical * error
        for side in (-1, 1):
            end = self.moved(node, dict(zip(self.values, side * way, strict=False)))
            if not abs(end - value - side * margin) <= 2 / 3 * margin:
                return True
        return False


def _kept_from_zero(node: Node) -> list[Node]:
    """The parts of an expression at whose zero it is undefined."""
    parts = list(node.walk())
    divisors = [part.args[1] for part in parts if part.op == "/"]
    divisors += [p.args[0] for p in parts if p.op == "**" and p.args[1].op == "negative"]
    return divisors + [p.args[0] for p in parts if p.op in ("log", "log2", "log10", "sqrt")]


def derive(estimates: Estimates, expressions: Sequence[str], level: float) -> Answer:
    """The function of the estimates, by the MLE's invariance; its error, by the delta method."""
    point, notes = _Point(estimates), []
    nodes = [parse_expression(point.tokens(text), text, point.find) for text in expressions]
    table = estimates_table(expressions, *point.delta_method(nodes, expressions), level)
    for node, (text, row) in zip(nodes, table.iterrows(), strict=True):
        error, parts = row["std_error"], _kept_from_zero(node)
        values, errors, df = point.delta_method(parts, [text] * len(parts))
        if np.any(np.abs(values) < critical_value(level, df) * errors):
            message = (
                f"'{text}' divides by, or takes the log or root of, a quantity that cannot be told "
                "from zero, so its interval is unreliable. Test a linear form instead, such as "
                "'a = 2*b' for a ratio of 2."
            )
        elif error > 0 and point.bends(node, error, critical_value(level, row["df"])):
            message = (
                f"'{text}' is far from straight over the range of its estimate, so its interval is "
                "unreliable. For a function of one quantity, such as exp(a), apply it to the ends "
                "of that quantity's interval."
            )
        else:
            continue
        notes.append(remark("delta_method_unreliable", message))
    return table, notes


def _degree(node: Node) -> int:
    """0 for a constant, 1 for a linear expression, and more for any other."""
    degrees = [_degree(arg) for arg in node.args]
    if node.op in ("+", "-", "negative"):
        return max(degrees)
    if node.op == "*" or (node.op == "/" and not degrees[1]):
        return sum(degrees)
    return 1 if node.op == "column" else 2 * any(degrees)


def _split(tokens: Sequence[Token], *marks: str) -> list[list[Token]]:
    pieces: list[list[Token]] = [[]]
    for token in tokens:
        if token.text in marks:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _sides(equation: Sequence[Token]) -> list[list[Token]]:
    """statsmodels writes each equation in brackets: (a = 0), (b = 1)."""
    sides = _split(equation, "=", "==")
    left = [token.text for token in sides[0]]
    bracketed = left.count("(") > left.count(")") and (left[0], equation[-1].text) == ("(", ")")
    return _split(equation[1:-1], "=", "==") if bracketed else sides


def linear_test(estimates: Estimates, hypotheses: Sequence[str], level: float) -> pd.DataFrame:
    point, nodes = _Point(estimates), []
    for text in hypotheses:
        for equation in filter(None, _split(point.tokens(text), ",", ";", "and", "&")):
            sides = [parse_expression(side, text, point.find) for side in _sides(equation)]
            nodes += [Node("-", pair) for pair in zip(sides, sides[1:], strict=False)] or sides
    label = ", ".join(hypotheses)
    if not nodes or any(_degree(node) != 1 for node in nodes):
        remedy = "Tests are two-sided; for a ratio or product, use derive()."
        raise InferregError(f"'{label}' is not a linear hypothesis, such as 'a = 2*b'. {remedy}")
    values, gradients = point.linearised(nodes, [label] * len(nodes))
    if gradients[:, -1].any():
        raise InferregError(f"'{label}' involves sigma. Use sigma_interval() or derive().")
    unit = gradients / np.maximum(np.abs(gradients).max(axis=0), 1e-300)
    if np.linalg.matrix_rank(unit) < len(nodes):
        raise InferregError(
            f"A restriction in '{label}' is empty, or follows from the others. Leave it out."
        )
    t = gradients[:, :-1] @ estimates.loadings
    if len(nodes) == 1:
        return estimates.contrast_table([label], values, t, level).assign(restrictions=1)
    return joint_table(label, wald(estimates, values, t))
