"""From the text of an expression to its `Node` tree, allowing only what is listed here."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from inferreg.data.cells.raw import label_of
from inferreg.data.cells.values import READERS
from inferreg.data.formula.expression import FUNCTIONS, Node, arity
from inferreg.data.formula.transforms import MOST_DEGREES, basis_width
from inferreg.errors import InferregError, suggestion

MOST_TOKENS = 300  # in one call or expression

_LETTER = r"[^\s\x00-\x40\x5b-\x5e\x60\x7b-\x7f]"
_TOKEN = re.compile(
    r"""\s*(?:(?P<quoted>`[^`]+`)|(?P<text>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_LETTER}(?:{_LETTER}|[0-9.])*)"
    r"|(?P<symbol>%in%|%%|\*\*|//|[<>=!]=|\S))"
)
_AS_PYTHON = {"^": "**", "%%": "%", "&": "and", "|": "or", "!": "not", "{": "(", "}": ")"}
_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%",
    ast.FloorDiv: "//", ast.USub: "negative", ast.Not: "!", ast.And: "&", ast.Or: "|",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_SYNONYMS = {
    "factor": "C", "as.factor": "C", "relevel": "C", "minimum": "pmin", "maximum": "pmax",
    "power": "**", "where": "ifelse", "ceiling": "ceil", "asin": "arcsin", "atan": "arctan",
    "asinh": "arcsinh", "standardize": "scale", "ln": "log", "contr.treatment": "Treatment",
}  # fmt: skip
_INSTEAD = {
    "offset": "Subtract it from the response, as in I(y - z) ~ x.",
    "mean": "Use center(x) or scale(x).",
    "sd": "Use scale(x).",
    "cut": "Use comparisons, as in I(x > 2), or C(floor(x / 10)).",
    "s": "Use ns(x, df=4) for a smooth curve.",
}
_CONSTANTS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0, "pi": math.pi, "np.pi": math.pi}
# The settings of each function, in the order in which they may be given without names.
_SETTINGS = {
    "I": (), "C": ("ref", "levels"), "scale": ("center", "scale"), "center": (),
    "poly": ("degree", "raw"), "bs": ("df", "knots", "degree"), "ns": ("df", "knots"),
    "cr": ("df", "knots"), "log": ("base",),
}  # fmt: skip


@dataclass(frozen=True)
class Token:
    kind: str  # quoted, text, number, name or symbol
    text: str
    start: int
    end: int

    @property
    def name(self) -> str:
        return self.text[1:-1] if self.kind in ("quoted", "text") else self.text


def tokenize(text: str) -> list[Token]:
    return [
        Token(kind, match[kind], *match.span(kind))
        for match in _TOKEN.finditer(text.rstrip())
        if (kind := match.lastgroup)
    ]


def parse_expression(tokens: Sequence[Token], label: str, find: Callable[[str, bool], Any]) -> Node:
    """The tree for `tokens`. `find(name, required)` gives the column that a name stands for."""
    if len(tokens) > MOST_TOKENS:
        raise InferregError(f"'{label[:40]}...' is too long: the limit is {MOST_TOKENS} symbols.")
    # Names and strings are replaced by their positions, so Python's parser never sees them.
    words = [
        _AS_PYTHON.get(token.text, token.text) if token.kind == "symbol" else f"_{i}"
        for i, token in enumerate(tokens)
    ]
    try:
        if not all(re.fullmatch(r"\w+|[-+*/%<>=!(),\[\]]+", word, re.ASCII) for word in words):
            raise SyntaxError
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise InferregError(
            f"'{label}' is not an expression that can be read. Put a name that has spaces or "
            "symbols in backticks, as in `net sales`."
        ) from None
    return _Reader(tokens, label, find).node(tree, outermost=True)


@dataclass(frozen=True)
class _Reader:
    tokens: Sequence[Token]
    label: str
    find: Callable[[str, bool], Any]

    def fail(self, problem: str) -> InferregError:
        return InferregError(f"In '{self.label}': {problem}")

    def token(self, tree: ast.AST) -> Token | None:
        return self.tokens[int(tree.id[1:])] if isinstance(tree, ast.Name) else None

    def function(self, tree: ast.AST) -> str:
        token = self.token(tree.func) if isinstance(tree, ast.Call) else None
        name = token.text.removeprefix("np.").removeprefix("numpy.") if token else ""
        return _SYNONYMS.get(name, name)

    def node(self, tree: ast.AST, outermost: bool = False) -> Node:
        if token := self.token(tree):
            return self.leaf(token)
        match tree:
            case ast.Call() if self.function(tree):
                node = self.call(tree)
                if not outermost and (node.op == "C" or basis_width(node.op, node.numbers)):
                    raise self.fail(f"{self.function(tree)}() cannot be used inside a calculation.")
                return node
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.node(operand)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return Node(_OPERATORS[type(op)], (self.node(operand),))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return Node(_OPERATORS[type(op)], (self.node(left), self.node(right)))
            case ast.BoolOp(op, [first, *rest]):
                node = self.node(first)
                for value in rest:
                    node = Node(_OPERATORS[type(op)], (node, self.node(value)))
                return node
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self.comparison(left, _OPERATORS[type(op)], right)
        raise self.fail("only arithmetic, comparisons and the listed functions may be used.")

    def leaf(self, token: Token) -> Node:
        if token.kind == "number" and math.isfinite(float(token.text)):
            return Node("number", numbers=(float(token.text),))
        if token.kind in ("text", "number"):
            raise self.fail(f"{token.text} cannot be used here. Column names go in backticks.")
        if token.text in _CONSTANTS and not self.find(token.name, False):
            return Node("number", numbers=(_CONSTANTS[token.text],))
        return Node("column", text=self.find(token.name, True))

    def comparison(self, left: ast.AST, op: str, right: ast.AST) -> Node:
        token, subject = self.token(right), self.node(left)
        if not token or token.kind != "text":
            return Node(op, (subject, self.node(right)))
        if op in ("==", "!=") and subject.op == "column":
            same = Node("is", (subject,), token.name)
            return same if op == "==" else Node("!", (same,))
        days = READERS["dmy"](token.name)
        if days is None or days != READERS["mdy"](token.name):
            raise self.fail(f"{token.text} is not a date such as '2024-01-31'.")
        return Node(op, (subject, Node("number", numbers=(days,))))

    def literal(self, tree: ast.AST) -> Any:
        """A setting: a number, a label, or a list of them."""
        if token := self.token(tree):
            if token.kind == "text":
                return token.name
            if token.kind == "number":
                return self.leaf(token).numbers[0]
            if token.text in _CONSTANTS or token.text in ("T", "F"):
                return token.text[0] == "T"
        match tree:
            case ast.UnaryOp(ast.USub(), operand) if isinstance(
                value := self.literal(operand), float
            ):
                return -value
            case ast.List(items) | ast.Tuple(items):
                return [self.literal(item) for item in items]
            case ast.Call(args=items, keywords=[]) if self.function(tree) == "c":
                return [self.literal(item) for item in items]
            case ast.Call(args=items, keywords=named) if self.function(tree) == "Treatment":
                if len(given := [*items, *(keyword.value for keyword in named)]) == 1:
                    return self.literal(given[0])
        raise self.fail("a setting must be a number, a label in quotes, or a list of them.")

    def call(self, tree: ast.Call) -> Node:
        name = self.function(tree)
        if (
            name == "Q"
            and len(tree.args) == 1
            and isinstance(text := self.literal(tree.args[0]), str)
        ):
            return Node("column", text=self.find(text, True))
        if name not in _SETTINGS:
            if name not in FUNCTIONS:
                known = [n for n in (*_SETTINGS, *FUNCTIONS, *_SYNONYMS) if n.isidentifier()]
                advice = f" {_INSTEAD[name]}" if name in _INSTEAD else suggestion(name, known)
                raise self.fail(f"'{name}' is not a function that may be used.{advice}")
            if tree.keywords or len(tree.args) != arity(name):
                raise self.fail(f"{name}() takes {arity(name)} unnamed argument(s).")
            return Node(name, tuple(map(self.node, tree.args)))
        keys = [self.tokens[int(k.arg[1:])].text if k.arg else "" for k in tree.keywords]
        keys = [
            *_SETTINGS[name][: len(tree.args) - 1],
            *(k.replace("reference", "ref") for k in keys),
        ]
        values = [*tree.args[1:], *(keyword.value for keyword in tree.keywords)]
        if not tree.args or len(set(keys) & set(_SETTINGS[name])) != len(values):
            raise self.fail(f"the form is {name}({', '.join(('x', *_SETTINGS[name]))}).")
        subject = self.node(tree.args[0], outermost=name == "C")
        if name != "I" and name != "log" and not subject.columns():
            raise self.fail(f"{name}() needs a column.")
        return self.configured(
            name, subject, dict(zip(keys, map(self.literal, values), strict=True))
        )

    def configured(self, name: str, x: Node, settings: dict[str, Any]) -> Node:
        if name == "I":
            return x
        if name == "C":
            return self.categorical(x, settings)
        if name == "log":
            if "base" not in settings:
                return Node("log", (x,))
            base = Node("number", numbers=(self.numbers(settings["base"])[0],))
            return Node("/", (Node("log", (x,)), Node("log", (base,))))
        if name in ("scale", "center"):
            flags = [settings.get("center", True), settings.get("scale", name == "scale")]
            if not all(isinstance(flag, bool) for flag in flags):
                raise self.fail("center and scale must be True or False.")
            return Node("scale", (x,), numbers=tuple(map(float, flags)))
        if name == "poly":
            degree = (self.size(settings.get("degree", 1.0), 1),)
            if settings.get("raw"):
                return Node("powers", (x,), numbers=degree)
            return Node("orthonormal", (Node("chebyshev", (x,), numbers=degree),), numbers=degree)
        order = self.size(settings.get("degree", 3.0), 1)
        least = basis_width(name, (order, 0))
        knots = self.numbers(settings["knots"]) if "knots" in settings else []
        inner = len(knots) or self.size(settings.get("df", float(least)), least) - least
        return Node(name, (x,), numbers=(order, float(inner), *knots))

    def categorical(self, x: Node, settings: dict[str, Any]) -> Node:
        """`C`'s further arguments are the levels that come first, in order."""
        if basis_width(x.op, x.numbers):
            raise self.fail("a polynomial or spline cannot be made categorical.")
        levels = settings.get("levels", [])
        first = [settings["ref"]] if "ref" in settings else []
        first += levels if isinstance(levels, list) else [levels]
        subject, *earlier = x.args if x.op == "C" else (x,)
        return Node("C", (subject, *(Node("text", text=label_of(v)) for v in first), *earlier))

    def numbers(self, value: Any) -> list[float]:
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(item, float) for item in values):
            raise self.fail(f"{value!r} is not a number or a list of numbers.")
        return values

    def size(self, value: Any, least: int) -> float:
        if not (isinstance(value, float) and value.is_integer() and least <= value <= MOST_DEGREES):
            raise self.fail(
                f"the degree or df must be a whole number from {least} to {MOST_DEGREES}."
            )
        return value
