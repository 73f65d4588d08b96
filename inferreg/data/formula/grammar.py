"""From text to a tree of operators and calls, with R's precedence. Nothing is evaluated here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from inferreg.notes import InferregError

MOST_NESTING = 50
BACKTICKS = " Put a name that has spaces or symbols in backticks, as in `net sales`."
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

_LETTER = r"[^\s\x00-\x40\x5b-\x5e\x60\x7b-\x7f]"
_TOKEN = re.compile(
    r"""\s*(?:(?P<quoted>`[^`]+`)|(?P<text>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_LETTER}(?:{_LETTER}|[0-9.])*)"
    r"|(?P<symbol>%in%|%/%|%%|\|\||\*\*|//|[<>=!]=|\S))"
)
# How tightly each operator binds. Python's % and // rank with *, as they do in Python.
_BINARY = {"|": 1, "||": 1, "&": 2, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6}
_BINARY |= {"/": 6, "%": 6, "//": 6, "%%": 7, "%/%": 7, "%in%": 7, ":": 8, "^": 10, "**": 10}
_UNARY = {"!": 3, "+": 9, "-": 9}
_CLOSING = {"(": ")", "{": "}", "[": "]"}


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
    matches = _TOKEN.finditer(text.rstrip())
    return [Token(kind, m[kind], *m.span(kind)) for m in matches if (kind := m.lastgroup)]


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """`op` is an operator, "leaf", "call" (of its first token), "list", "(" or "{"."""

    op: str
    first: Token
    last: Token
    size: int  # in tokens
    args: tuple["Tree", ...] = ()
    keywords: tuple[tuple[str, "Tree"], ...] = ()

    def text_in(self, source: str) -> str:
        return source[self.first.start : self.last.end]


class _Parser:
    def __init__(self, tokens: Sequence[Token], label: str) -> None:
        self.tokens, self.label, self.at = tokens, label, 0

    def fail(self) -> InferregError:
        cause = "an operator or a bracket is missing or misplaced"
        return InferregError(f"'{self.label[:200]}' cannot be read: {cause}.{BACKTICKS}")

    def symbol(self, ahead: int = 0) -> str:
        """The next token, if it is a symbol."""
        at = self.at + ahead
        found = at < len(self.tokens) and self.tokens[at].kind == "symbol"
        return self.tokens[at].text if found else ""

    def tree(self, op: str, start: int, *args: Tree, named: Sequence[tuple] = ()) -> Tree:
        first, last = self.tokens[start], self.tokens[self.at - 1]
        return Tree(op, first, last, self.at - start, args, tuple(named))

    def expression(self, weakest: int, depth: int) -> Tree:
        """Operands joined by the operators that bind at least as tightly as `weakest`."""
        if depth > MOST_NESTING:
            raise InferregError(f"'{self.label[:40]}...' nests more than {MOST_NESTING} deep.")
        start, left = self.at, self.operand(depth)
        while (strength := _BINARY.get(op := self.symbol(), 0)) >= weakest:
            self.at += 1
            if op in ("^", "**"):  # it groups from the right
                op, right = "^", self.expression(strength, depth + 1)
            elif op in COMPARISONS and left.op in COMPARISONS:
                raise InferregError(f"In '{self.label[:200]}': join two comparisons with '&'.")
            else:
                right = self.expression(strength + 1, depth)
            left = self.tree(op, start, left, right)
        return left

    def operand(self, depth: int) -> Tree:
        start, symbol = self.at, self.symbol()
        if start == len(self.tokens) or symbol not in ("", ".", *_UNARY, *_CLOSING):
            raise self.fail()
        self.at += 1
        if symbol in _UNARY:
            return self.tree(symbol, start, self.expression(_UNARY[symbol], depth + 1))
        if symbol in _CLOSING:
            args, named = self.arguments(_CLOSING[symbol], depth + 1)
            if named:
                raise self.fail()
            is_list = symbol == "[" or len(args) != 1 or self.symbol(-2) == ","
            return self.tree("list" if is_list else symbol, start, *args)
        if self.tokens[start].kind == "name" and self.symbol() == "(":
            self.at += 1
            args, named = self.arguments(")", depth + 1)
            return self.tree("call", start, *args, named=named)
        return self.tree("leaf", start)

    def arguments(self, closing: str, depth: int) -> tuple[list[Tree], list[tuple[str, Tree]]]:
        args, named = [], []
        while self.symbol() != closing:
            if self.symbol(1) == "=":
                name, self.at = self.tokens[self.at].name, self.at + 2
                named.append((name, self.expression(1, depth)))
            else:
                args.append(self.expression(1, depth))
            if self.symbol() not in (",", closing):
                raise self.fail()
            self.at += self.symbol() == ","
        self.at += 1
        return args, named


def parse(tokens: Sequence[Token], label: str) -> Tree:
    """`label` is the text, for messages."""
    parser = _Parser(tokens, label)
    tree = parser.expression(1, 0)
    if parser.at < len(tokens):
        raise parser.fail()
    return tree
