"""The bars of a formula: fixest's `| firm + year`, and lme4's `(1 + x | g)`."""

from collections.abc import Callable, Iterator

from inferreg.data.formula.expression import Node
from inferreg.data.formula.grammar import COMPARISONS, Tree, parse, tokenize
from inferreg.errors import InferregError

Group = tuple[str, ...]  # columns; each combination of their labels is one level
BARS = ("|", "||")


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
        raise InferregError(
            "A formula has one '|', with every absorbed effect after it: y ~ x | firm + year. "
            "There are no instruments."
        )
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


def has_random_effects(formula: str) -> bool:
    tokens = tokenize(formula)
    after = [i + 1 for i, token in enumerate(tokens[:-1]) if token.text == "~"]
    return len(after) == 1 and any(map(is_random, added_parts(parse(tokens[after[0] :], formula))))
