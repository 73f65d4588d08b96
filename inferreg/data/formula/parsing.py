"""From a formula to its response and terms.

formulaic parses the operators between terms. It sees placeholders only, because it would run a
call as Python; and the expansion is done here, so that its size is checked as it grows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

from inferreg.data.formula.expression import Node
from inferreg.data.formula.syntax import Token, parse_expression, tokenize
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError
from inferreg.options.remedies import Remedy

MOST_CHARACTERS = 1_000_000
MOST_TERMS = 50_000
MOST_ORDER = 10  # factors in one interaction
_MOST_PRODUCTS = 1_000_000
_MOST_NESTING = 50
_OPERATORS = ("+", "-", "*", "/", ":", "^", "**", "%in%", "(", ")")
_BACKTICKS = " Put a name that has spaces or symbols in backticks, as in `net sales`."


@dataclass(frozen=True)
class Atom:
    """A column or a call, with its text as the user typed it."""

    label: str
    node: Node


# Each term's factors in order, keyed by their set. The intercept is the empty term.
Terms = dict[frozenset[int], tuple[int, ...]]


@dataclass(frozen=True)
class Formula:
    text: str
    response: Atom
    atoms: tuple[Atom, ...]
    tree: object  # formulaic's, over the placeholders v0, v1, ... and dot
    has_dot: bool
    sets_aside: bool = True  # False for X=, where each column must get a coefficient

    def columns(self) -> list[str]:
        atoms = (self.response, *self.atoms)
        return list(dict.fromkeys(name for atom in atoms for name in atom.node.columns()))

    def expand(self, dot: Sequence[str]) -> tuple[bool, list[Atom], list[tuple[int, ...]]]:
        """Whether there is an intercept; the atoms; and each term as positions among them."""
        atoms = list(self.atoms)
        known = {atom.node: i for i, atom in enumerate(atoms)}
        for name in dot:
            if known.setdefault(Node("column", text=name), len(atoms)) == len(atoms):
                atoms.append(Atom(name, Node("column", text=name)))
        everything = [known[Node("column", text=name)] for name in dot]
        terms = _Expansion({frozenset([i]): (i,) for i in everything}).terms(self.tree)
        return frozenset() in terms, atoms, [term for term in terms.values() if term]


def quote_name(name: str) -> str:
    """A column's name as a formula must spell it."""
    tokens = tokenize(name)
    if len(tokens) == 1 and tokens[0].kind == "name":
        return name
    if "`" not in name:
        return f"`{name}`"
    quotes = next((pair for pair in ("''", '""') if pair[1] not in name), "“”")
    return f"Q({quotes[0]}{name}{quotes[1]})"


def parse_formula(text: Any, names: Names) -> Formula:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str):
        raise InferregError(
            "The formula must be text, such as 'y ~ x'. For arrays, pass X= and y=."
        )
    if len(text) > MOST_CHARACTERS:
        raise InferregError(
            f"The formula is too long: the limit is {MOST_CHARACTERS:,} characters."
        )
    tokens = tokenize(text)
    tildes = [i for i, token in enumerate(tokens) if token.text == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise InferregError(
            f"The formula '{text[:80]}' needs one '~', with the response on its left and the "
            "predictors on its right, as in 'y ~ x + z'."
        )
    left = tokens[: tildes[0]]
    depths = accumulate(map(_step, left))
    if any(t.text in ("+", "|") and not depth for t, depth in zip(left, depths, strict=True)):
        raise InferregError("A formula has one response. To add columns, write I(a + b) ~ ...")
    response = _atom(text, left, names)
    words, atoms = _placeholders(text, tokens[tildes[0] + 1 :], names)
    try:
        tree = DefaultFormulaParser(include_intercept=False).get_ast(" ".join(["1 +", *words]))
    except (FormulaicError, RecursionError):
        raise InferregError(
            f"The formula '{text[:200]}' cannot be read: an operator or a bracket is missing or "
            f"misplaced.{_BACKTICKS}"
        ) from None
    return Formula(text.strip(), response, tuple(atoms), tree, "dot" in words)


def _step(token: Token) -> int:
    return (token.text in ("(", "{")) - (token.text in (")", "}"))


def _atom(text: str, tokens: Sequence[Token], names: Names) -> Atom:
    def find(name: str, required: bool) -> str | None:
        spaced = any(
            name.casefold() in column.casefold().split()[:-1] for column in names.all[:500]
        )
        return names.find(name, _BACKTICKS if spaced else "") if required else names.get(name)

    label = text[tokens[0].start : tokens[-1].end]
    if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
        column = names.get(tokens[0].name) or find(tokens[0].name, True)
        return Atom(tokens[0].name.strip(), Node("column", text=str(column)))
    node = parse_expression(tokens, label, find)
    if not node.columns():
        raise InferregError(f"'{label}' uses no column.{_BACKTICKS}")
    return Atom(node.text if tokens[0].text == "Q" else label, node)


def _placeholders(text: str, tokens: Sequence[Token], names: Names) -> tuple[list[str], list[Atom]]:
    words: list[str] = []
    atoms: dict[Node, tuple[int, Atom]] = {}
    at = nesting = 0
    while at < len(tokens):
        token, end = tokens[at], at + 1
        if token.kind in ("name", "quoted") or token.text == "{":
            called = token.kind == "name" and end < len(tokens) and tokens[end].text == "("
            depth, end = (1, end + called) if called or token.text == "{" else (0, end)
            while depth and end < len(tokens):
                depth, end = depth + _step(tokens[end]), end + 1
            atom = _atom(text, tokens[at:end], names)
            words.append(f"v{atoms.setdefault(atom.node, (len(atoms), atom))[0]}")
        elif token.text == "." or token.text in _OPERATORS or token.text.isdecimal():
            words.append("dot" if token.text == "." else token.text)
            nesting += _step(token)
        elif token.text == "|":
            raise InferregError(
                "'|' cannot be used in a formula. For fixed effects add C(g); for errors that "
                f"are correlated within groups, pass {Remedy('cluster', 'g')}."
            )
        else:
            raise InferregError(f"'{token.text}' cannot be used in a formula.{_BACKTICKS}")
        if nesting > _MOST_NESTING:
            raise InferregError(f"The formula nests brackets more than {_MOST_NESTING} deep.")
        at = end
    return words, [atom for _, atom in atoms.values()]


def _too_large() -> InferregError:
    return InferregError(
        f"The formula expands past the limit of {MOST_TERMS:,} terms, or of {MOST_ORDER} columns "
        "in one interaction. Use fewer columns or a lower order."
    )


@dataclass
class _Expansion:
    """Wilkinson and Rogers' algebra of terms."""

    dot: Terms
    work: int = 0
    depth: int = 0

    def terms(self, tree: Any) -> Terms:
        spine = []  # a long sum leans left, deeper than Python would recurse
        while len(getattr(tree, "args", ())) == 2:
            spine.append(tree)
            tree = tree.args[0]
        self.depth += 1
        if self.depth > 4 * _MOST_NESTING:
            raise _too_large()
        terms = self.leaf(tree)
        for step in reversed(spine):
            terms = self.combine(terms, step.operator.symbol, step.args[1])
            if len(terms) > MOST_TERMS or self.work > _MOST_PRODUCTS:
                raise _too_large()
        self.depth -= 1
        return terms

    def leaf(self, tree: Any) -> Terms:
        if hasattr(tree, "args"):
            if tree.operator.symbol != "+":
                raise InferregError(
                    "A '-' or '0' in the formula has nothing to remove a term from."
                )
            return self.terms(tree.args[0])
        if tree.token == "dot":
            self.work += len(self.dot)
            return dict(self.dot)
        if tree.token == "1":
            return {frozenset(): ()}
        if not tree.token.startswith("v"):
            raise InferregError(
                f"The number {tree.token} is not a term. Write arithmetic inside I(), as in "
                f"I(2 * x).{_BACKTICKS}"
            )
        return {frozenset([int(tree.token[1:])]): (int(tree.token[1:]),)}

    def combine(self, left: Terms, symbol: str, tree: Any) -> Terms:
        if symbol in ("^", "**"):
            power = getattr(tree, "token", "")
            if not (power.isdecimal() and len(power) < 6 and int(power) > 0):
                raise InferregError(
                    "Outside I(), '^' takes a whole number: the order of interactions."
                )
            if len(left) == 1:
                raise InferregError(
                    "Outside I(), '^' crosses terms, so x^2 is just x. For a square, write I(x^2)."
                )
            terms = left
            for _ in range(min(int(power), len(left)) - 1):
                terms = terms | self.product(terms, left)
            return terms
        right = self.terms(tree)
        if symbol == "+":
            left |= {key: term for key, term in right.items() if key not in left}
            return left
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol == ":":
            return self.product(left, right)
        if symbol == "*":
            return left | right | self.product(left, right)
        outer, inner = (left, right) if symbol == "/" else (right, left)
        nested = self.product(
            reduce(self.product, ({k: t} for k, t in outer.items()), {frozenset(): ()}), inner
        )
        return outer | nested if symbol == "/" else nested

    def product(self, left: Terms, right: Terms) -> Terms:
        self.work += len(left) * len(right)
        if self.work > _MOST_PRODUCTS:
            raise _too_large()
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                terms.setdefault(frozenset(term), term)
                if len(terms) > MOST_TERMS or len(term) > MOST_ORDER:
                    raise _too_large()
        return terms
