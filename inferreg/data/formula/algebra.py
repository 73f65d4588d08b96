"""Wilkinson and Rogers' algebra of terms, as R has it, with the bars of fixest and lme4."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from inferreg.data.formula.expression import Node
from inferreg.data.formula.grammar import COMPARISONS, Tree, parse, tokenize
from inferreg.notes import InferregError

MOST_TERMS = 50_000
MOST_ORDER = 10  # factors in one interaction
_MOST_PRODUCTS = 1_000_000

# Each term's factors in order, keyed by their set.
Terms = dict[frozenset[int], tuple[int, ...]]
Group = tuple[str, ...]  # columns; each combination of their labels is one level
Groups = Sequence[Group]
BARS, STRUCTURES = ("|", "||"), ("us", "cs", "toep", "ar1")


def _too_large() -> InferregError:
    return InferregError(
        f"The formula expands past the limit of {MOST_TERMS:,} terms, or of {MOST_ORDER} columns "
        "in one interaction. Use fewer columns or a lower order."
    )


def _is(number: str, tree: Tree) -> bool:
    return tree.op == "leaf" and tree.first.text == number


@dataclass
class Expansion:
    """The intercept is not a term. The last 0 or 1 settles it, in whatever brackets it stands."""

    atoms: Mapping[Tree, int]
    dot: Terms | None  # None if the formula has no dot
    numbers: set[int]  # the atoms that are columns of numbers
    intercept: bool = True
    # Parts of the formula that look like arithmetic, and the terms that they give instead.
    slips: dict[Tree, Terms] = field(default_factory=dict)
    _work: int = 0

    def terms(self, tree: Tree, adding: bool = True) -> Terms:
        spine = []  # a long sum leans left, deeper than Python would recurse
        while len(tree.args) == 2 and tree not in self.atoms:
            spine.append(tree)
            tree = tree.args[0]
        terms = self._operand(tree, adding)
        for step in reversed(spine):
            terms = self._combined(terms, step, adding)
            if len(terms) > MOST_TERMS or self._work > _MOST_PRODUCTS:
                raise _too_large()
        return terms

    def _operand(self, tree: Tree, adding: bool) -> Terms:
        if tree in self.atoms:
            return {frozenset([self.atoms[tree]]): (self.atoms[tree],)}
        if is_noise(tree):
            return {}
        if tree.op == "-":
            self.terms(tree.args[0], not adding)
            return {}
        if tree.args:  # brackets, or a plus sign
            return self.terms(tree.args[0], adding)
        if _is(".", tree):
            self._work += len(self.dot or ())
            return dict(self.dot or {})
        self.intercept = adding == _is("1", tree)
        return {}

    def _combined(self, left: Terms, step: Tree, adding: bool) -> Terms:
        if step.op == "^":
            return self._crossed(left, step)
        right = self.terms(step.args[1], adding != (step.op == "-"))
        if step.op == "+":
            left |= {key: term for key, term in right.items() if key not in left}
            return left
        if step.op == "-":
            removed = [left.pop(key, None) for key in right]
            # What the dot sets aside may be removed too, to say so.
            if removed == [None] and step.args[1] in self.atoms and self.dot is None:
                self.slips[step] = dict(left)
            return left
        terms = self._joined(left, step, right)
        # Nesting one number in another is hardly ever meant.
        is_ratio = step.op == "/" and self.numbers.issuperset(map(self.atoms.get, step.args))
        if is_ratio or not (left and right) or (len(left) == 1 and left == right):
            self.slips[step] = dict(terms)
        return terms

    def _joined(self, left: Terms, step: Tree, right: Terms) -> Terms:
        if any(_is("1", operand) for operand in step.args):
            return left | right  # where R would drop the other side without a word
        if not left:
            return {}
        if step.op == ":":
            return self._product(left, right)
        if step.op == "*":
            return left | right | self._product(left, right)
        outer, inner = (left, right) if step.op == "/" else (right, left)
        whole: Terms = {frozenset(): ()}
        for key, term in outer.items():
            whole = self._product(whole, {key: term})
        nested = self._product(whole, inner)
        return outer | nested if step.op == "/" else nested

    def _crossed(self, base: Terms, step: Tree) -> Terms:
        inside, power = step.args[0], step.args[1].first.text
        if not (step.args[1].size == 1 and power.isdecimal() and len(power) < 6 and int(power)):
            raise InferregError("Outside I(), '^' takes a whole number: the order of interactions.")
        if len(base) == 1:
            if inside.op != "(" or inside.args[0].op != "+":
                remedy = "For a square, write I(x^2)."
                raise InferregError(f"Outside I(), '^' crosses terms, so x^2 is just x. {remedy}")
            self.slips[step] = dict(base)  # such as (x + 1)^2
        terms = base
        for _ in range(min(int(power), len(base)) - 1):
            terms = terms | self._product(terms, base)
        return terms

    def _product(self, left: Terms, right: Terms) -> Terms:
        self._work += len(left) * len(right)
        if self._work > _MOST_PRODUCTS:
            raise _too_large()
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                terms.setdefault(frozenset(term), term)
                if len(terms) > MOST_TERMS or len(term) > MOST_ORDER:
                    raise _too_large()
        return terms


def is_test(tree: Tree) -> bool:
    if tree.op == "|":  # and not a bar before groups
        return all(is_test(arg.args[0] if arg.op == "(" else arg) for arg in tree.args)
    if tree.op == "%in%":  # and not nesting
        values = tree.args[1]
        listed = values.op == "list" or (values.op == "call" and values.first.text == "c")
        return listed or values.first.kind == "text"
    return tree.op in (*COMPARISONS, "!", "&")


def is_random(tree: Tree) -> bool:
    return tree.op == "(" and tree.args[0].op in BARS and not is_test(tree.args[0])


def is_noise(tree: Tree) -> bool:
    """A random effect, or a structure of the residuals."""
    return is_random(tree) or (tree.op == "call" and tree.first.text in STRUCTURES)


def added_parts(tree: Tree) -> Iterator[Tree]:
    """What a sum adds, from left to right. What it subtracts is left out."""
    waiting = [tree]
    while waiting:
        tree = waiting.pop()
        if tree.op in ("+", "-") and len(tree.args) == 2:
            waiting += tree.args[::-1] if tree.op == "+" else tree.args[:1]
        else:
            yield tree


def split_absorbed(right: Tree) -> tuple[Tree, Tree | None]:
    """The predictors, and what stands after a bar."""
    if right.op != "|" or is_test(right):
        return right, None
    if right.args[0].op == "|":
        cause = "A formula has one '|', with every absorbed effect after it: y ~ x | firm + year."
        raise InferregError(f"{cause} There are no instruments.")
    return right.args[0], right.args[1]


def groups_of(tree: Tree, text: str, node_of: Callable[[Tree], Node]) -> list[Group]:
    """`a:b` and `a^b` are one level for each pair, and `a/b` is `a + b:a`."""

    def crossed(first: list[Group], second: list[Group]) -> list[Group]:
        return [tuple(dict.fromkeys(a + b)) for a in first for b in second]

    def expand(part: Tree) -> list[Group]:
        match part.op, part.args:
            case "(", [inside]:
                return expand(inside)
            case "+", [left, right]:
                return expand(left) + expand(right)
            case ":" | "^", [left, right]:
                return crossed(expand(left), expand(right))
            case "*", [left, right]:
                return expand(left) + expand(right) + crossed(expand(left), expand(right))
            case "/", [left, right]:
                return expand(left) + crossed(expand(right), expand(left)[-1:])
        if part.op == "call" or (part.op == "leaf" and part.first.kind in ("name", "quoted")):
            node = node_of(part)
            node = node.args[0] if node.op == "C" else node
            if node.op == "column":
                return [(node.text,)]
        raise InferregError(
            f"After '|', '{part.text_in(text)[:80]}' is not a column of groups. Write columns, "
            "with '+' between them, and a:b for each pair of a and b."
        )

    if tree.size > 100:
        raise InferregError("There are too many groups after '|': the limit is 100 symbols.")
    distinct: dict[frozenset[str], Group] = {}
    for group in expand(tree):
        distinct.setdefault(frozenset(group), group)
    return list(distinct.values())


def noise_terms(formula: str) -> list[Tree]:
    tokens = tokenize(formula)
    after = [i + 1 for i, token in enumerate(tokens[:-1]) if token.text == "~"]
    parts = added_parts(parse(tokens[after[0] :], formula)) if len(after) == 1 else ()
    return list(filter(is_noise, parts))
