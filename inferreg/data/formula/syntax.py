"""From a parsed expression to its `Node` tree, allowing only what is listed here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from inferreg.data.cells.raw import label_of
from inferreg.data.cells.values import READERS
from inferreg.data.cells.zones import zone_of
from inferreg.data.formula.expression import CLOCK_DATE, FUNCTIONS, SHIFTS, SUM_CODING, Node, arity
from inferreg.data.formula.grammar import COMPARISONS, Token, Tree, parse
from inferreg.data.formula.transforms import KNOTS, MOST_DEGREES, TRANSFORMS, basis_width
from inferreg.notes import InferregError, suggestion

MOST_TOKENS = 300  # in one call or expression

_OPERATORS = {
    "+": "+", "-": "-", "*": "*", "/": "/", "^": "**", "%": "%", "%%": "%", "//": "//", "%/%": "//",
    "&": "&", "|": "|",
}  # fmt: skip
_SYNONYMS = {
    "factor": "C", "as.factor": "C", "relevel": "C", "minimum": "pmin", "maximum": "pmax",
    "power": "**", "where": "ifelse", "ceiling": "ceil", "asin": "arcsin", "atan": "arctan",
    "asinh": "arcsinh", "standardize": "scale", "ln": "log", "contr.treatment": "Treatment",
    "contr.sum": "Sum", "sum": "Sum",
}  # fmt: skip
_INSTEAD = {
    "mean": "Use center(x) or scale(x).",
    "sd": "Use scale(x).",
    "cut": "Use comparisons, as in I(x > 2), or C(floor(x / 10)).",
    "l": "Use lag(x, 1).",
    "L": "Use lag(x, 1).",
    "shift": "Use lag(x, 1).",
    "d": "Use diff(x).",
    "te": "Use s(x) + s(z), or ns(x, 4) * ns(z, 4).",
}
_CONSTANTS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0, "pi": math.pi, "np.pi": math.pi}
# The settings of each function, in the order in which they may be given without names.
_SETTINGS = {
    "I": (), "C": ("ref", "levels", "min_count"), "scale": ("center", "scale"), "center": (),
    "poly": ("degree", "raw"), "bs": ("df", "knots", "degree"), "ns": ("df", "knots"),
    "cr": ("df", "knots"), "log": ("base",), "offset": (), "lag": ("k", "by"), "diff": ("k", "by"),
    "s": ("k", "bs"),
}  # fmt: skip
_TRUTHS = ("True", "TRUE", "T", "False", "FALSE", "F")
_KEYWORDS = {"reference": "ref", "contr": "ref", "contrast": "ref", "lag": "k", "n": "k"}
Find = Callable[[str, bool], Any]  # the column that a name stands for; an error, if it is required


def expression_of(tree: Tree, label: str, find: Find) -> Node:
    if tree.size > MOST_TOKENS:
        raise InferregError(f"'{label[:40]}...' is too long: the limit is {MOST_TOKENS} symbols.")
    return _Reader(label, find, tree.first.start).node(tree, outermost=True)


def parse_expression(tokens: Sequence[Token], label: str, find: Find) -> Node:
    return expression_of(parse(tokens, label), label, find)


def _name(tree: Tree) -> str:
    """Of a function, called or not."""
    name = tree.first.text.removeprefix("np.").removeprefix("numpy.")
    return _SYNONYMS.get(name, name) if tree.op in ("call", "leaf") else ""


@dataclass(frozen=True)
class _Reader:
    label: str
    find: Find
    start: int  # of the label, in the text that was parsed

    def fail(self, problem: str) -> InferregError:
        return InferregError(f"In '{self.label}': {problem}")

    def node(self, tree: Tree, outermost: bool = False) -> Node:
        match tree.op, tree.args:
            case "leaf", _:
                return self.leaf(tree.first)
            case "call", _:
                node = self.call(tree)
                whole = node.op in ("C", "offset") or basis_width(node.op, node.numbers)
                if whole and not outermost:
                    raise self.fail(f"{_name(tree)}() cannot be used inside a calculation.")
                return node
            case "(" | "{", [inside]:
                return self.node(inside, outermost)
            case "+", [operand]:
                return self.node(operand)
            case "-" | "!", [operand]:
                return Node("negative" if tree.op == "-" else "!", (self.node(operand),))
            case "%in%", [left, right]:
                return self.membership(self.node(left), self.literal(right))
            case op, [left, right] if op in COMPARISONS:
                return self.comparison(left, op, right)
            case op, [left, right] if op in _OPERATORS:
                return Node(_OPERATORS[op], (self.node(left), self.node(right)))
        raise self.fail("only arithmetic, comparisons and the listed functions may be used.")

    def leaf(self, token: Token) -> Node:
        if token.kind == "number" and math.isfinite(float(token.text)):
            return Node("number", numbers=(float(token.text),))
        if token.kind in ("text", "number", "symbol"):
            raise self.fail(f"{token.text} cannot be used here. Column names go in backticks.")
        if token.text in _CONSTANTS and not self.find(token.name, False):
            return Node("number", numbers=(_CONSTANTS[token.text],))
        return Node("column", text=self.find(token.name, True))

    def comparison(self, left: Tree, op: str, right: Tree) -> Node:
        while right.op == "(":
            (right,) = right.args
        if right.op == "leaf" and right.first.kind == "text":
            return self.against_text(self.node(left), op, right.first.name)
        return Node(op, (self.node(left), self.node(right)))

    def against_text(self, subject: Node, op: str, text: str) -> Node:
        if op in ("==", "!=") and subject.op == "column":
            same = Node("is", (subject,), text)
            return same if op == "==" else Node("!", (same,))
        days = READERS["dmy"](text)
        if days is None or days != READERS["mdy"](text):
            raise self.fail(f"'{text}' is not a date such as '2024-01-31'.")
        date = Node("number", text="" if zone_of(text) else CLOCK_DATE, numbers=(days,))
        return Node(op, (subject, date))

    def membership(self, subject: Node, values: Any) -> Node:
        tests = [
            self.against_text(subject, "==", value)
            if isinstance(value, str)
            else Node("==", (subject, Node("number", numbers=(float(value),))))
            for value in (values if isinstance(values, list) else [values])
        ]
        if not 0 < len(tests) <= MOST_TOKENS // 2:
            raise self.fail(f"%in% takes from 1 to {MOST_TOKENS // 2} values.")
        return reduce(lambda either, test: Node("|", (either, test)), tests)

    def literal(self, tree: Tree) -> Any:
        """A setting: a number, a label, or a list of them."""
        token, name = tree.first, _name(tree)
        if tree.op == "leaf" and token.kind in ("text", "number"):
            return token.name if token.kind == "text" else self.leaf(token).numbers[0]
        if tree.op == "leaf" and token.text in _TRUTHS:
            return token.text[0] == "T"
        values = [self.literal(arg) for arg in (*tree.args, *(v for _, v in tree.keywords))]
        if tree.op == "list" or (tree.op == "call" and name == "c" and not tree.keywords):
            lists = (value if type(value) is list else [value] for value in values)
            return [item for items in lists for item in items]
        match tree.op, values:
            case "(", [value]:
                return value
            case "call", [value] if name == "Treatment":
                return value
            case "-", [float(value)]:
                return -value
            case ":", [float(low), float(high)] if 0 <= high - low <= MOST_TOKENS:
                return [low + step for step in range(int(high - low) + 1)]
        raise self.fail("a setting must be a number, a label in quotes, or a list of them.")

    def call(self, tree: Tree) -> Node:
        name = _name(tree)
        if name == "Q" and len(tree.args) == 1 and type(text := self.literal(tree.args[0])) is str:
            return Node("column", text=self.find(text, True))
        if name not in _SETTINGS:
            if name not in FUNCTIONS:
                typed, names = tree.first.text, {*_SETTINGS, *FUNCTIONS, *_SYNONYMS}
                known = {other for other in names if other.isidentifier() and other != typed}
                advice = f" {_INSTEAD[name]}" if name in _INSTEAD else suggestion(name, known)
                raise self.fail(f"'{typed}' is not a function that may be used.{advice}")
            if tree.keywords or len(tree.args) != arity(name):
                raise self.fail(f"{name}() takes {arity(name)} unnamed argument(s).")
            return Node(name, tuple(map(self.node, tree.args)))
        given = dict(zip(_SETTINGS[name], tree.args[1:], strict=False))
        given |= {_KEYWORDS.get(key, key): value for key, value in tree.keywords}
        count = len(tree.args) - 1 + len(tree.keywords)
        if not tree.args or len(given.keys() & set(_SETTINGS[name])) != count:
            raise self.fail(f"the form is {name}({', '.join(('x', *_SETTINGS[name]))}).")
        if name == "s" and tree.args[1:] and tree.args[1].first.kind != "number":
            raise self.fail("a smooth is of one column. Write s(x) + s(z).")
        subject = self.node(tree.args[0], outermost=name == "C")
        if name != "I" and name != "log" and not subject.columns():
            raise self.fail(f"{name}() needs a column.")
        if name == "C":
            return self.categorical(subject, given)
        if name in SHIFTS:
            return self.shift(tree, subject, given)
        return self.configured(name, subject, {k: self.literal(v) for k, v in given.items()})

    def configured(self, name: str, x: Node, settings: dict[str, Any]) -> Node:
        if name == "I":
            return x
        if name == "offset":
            return Node("offset", (x,))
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
        if name == "s":
            if settings.get("bs", "cr") != "cr" or x.columns()[1:]:
                raise self.fail('a smooth is of one column, and its one basis is bs="cr".')
            return Node("s", (x,), numbers=(self.size(settings.get("k", float(KNOTS)), 3),))
        order = self.size(settings.get("degree", 3.0), 1)
        least = basis_width(name, (order, 0))
        knots = self.numbers(settings["knots"]) if "knots" in settings else []
        inner = len(knots) or self.size(settings.get("df", float(least)), least) - least
        return Node(name, (x,), numbers=(order, float(inner), *knots))

    def shift(self, call: Tree, x: Node, given: dict[str, Tree]) -> Node:
        """Its further arguments are the columns of `by`, and its text is the call as typed."""
        name, steps = _name(call), self.literal(given["k"]) if "k" in given else 1.0
        if not (isinstance(steps, float) and steps.is_integer() and 1 <= steps <= 1e6):
            raise self.fail(f"k is one whole number, 1 or more: {name}(x, 1) + {name}(x, 2).")
        if any(part.op in TRANSFORMS for part in x.walk()):
            raise self.fail(f"put the transform outside, as in scale({name}(x)).")
        by, waiting = [], [given["by"]] if "by" in given else []
        while waiting:
            if (tree := waiting.pop()).op in (":", "list") or tree.first.text == "c" and tree.args:
                waiting += tree.args[::-1]
            elif tree.op == "leaf":
                by.append(Node("column", text=self.find(tree.first.name, True)))
            else:
                raise self.fail("by names a column, or several as in by=firm:product.")
        typed = self.label[call.first.start - self.start : call.last.end - self.start]
        return Node(name, (x, *by), typed, (steps,))

    def categorical(self, x: Node, given: dict[str, Tree]) -> Node:
        """`C`'s further arguments are the levels that come first; its number is `min_count`."""
        if basis_width(x.op, x.numbers) or x.op == "offset":
            raise self.fail("a polynomial, spline or offset cannot be made categorical.")
        first, coding, ref = [], x.text if x.op == "C" else "", given.get("ref")
        if ref and _name(ref) in ("Sum", "Treatment") and not (ref.args or ref.keywords):
            coding = SUM_CODING if _name(ref) == "Sum" else ""
        elif ref and ref.first.kind == "name" and _name(ref) not in ("Treatment", *_TRUTHS):
            raise self.fail("the codings are Treatment and Sum; a reference level goes in quotes.")
        elif ref:
            first = [self.literal(ref)]
        levels = self.literal(given["levels"]) if "levels" in given else []
        first += levels if isinstance(levels, list) else [levels]
        subject, *earlier = x.args if x.op == "C" else (x,)
        named = (Node("text", text=label_of(level)) for level in first)
        least = x.numbers if x.op == "C" else ()
        if "min_count" in given:
            least = (self.literal(given["min_count"]),)
            if not (isinstance(least[0], float) and least[0].is_integer() and least[0] >= 1):
                raise self.fail("min_count must be a whole number, 1 or more.")
        return Node("C", (subject, *named, *earlier), coding, least)

    def numbers(self, value: Any) -> list[float]:
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(item, float) for item in values):
            raise self.fail(f"{value!r} is not a number or a list of numbers.")
        return values

    def size(self, value: Any, least: int) -> float:
        if not (isinstance(value, float) and value.is_integer() and least <= value <= MOST_DEGREES):
            message = f"the degree, df or k must be a whole number from {least} to {MOST_DEGREES}."
            raise self.fail(message)
        return value
