"""From a formula to its response, its terms and its offsets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from inferreg.data.formula import algebra
from inferreg.data.formula.algebra import Expansion, Group, Terms
from inferreg.data.formula.encoding import Factor
from inferreg.data.formula.expression import Node, Shift, with_shift_columns
from inferreg.data.formula.grammar import BACKTICKS, Tree, parse, tokenize
from inferreg.data.formula.syntax import expression_of
from inferreg.data.sources.names import Names
from inferreg.notes import InferregError, Note, remark

MOST_CHARACTERS = 1_000_000
FITTED, LOG_FITTED = "fitted", "log(fitted)"  # the terms of a variance that follow the mean
_BETWEEN_TERMS = ("+", "-", "*", "/", ":", "^", "%in%", "(")
AtomOf = Callable[[Tree], Factor]  # a column or a call, labelled as the user typed it


@dataclass(frozen=True)
class Expanded:
    intercept: bool
    terms: list[tuple[Factor, ...]]
    offsets: list[Factor]
    notes: list[Note]


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | group)`. With `||`, each of its terms varies on its own."""

    group: Group
    effects: "Formula"
    is_correlated: bool


@dataclass(frozen=True)
class Correlated:
    """`kind(time | subject)`. One series has no subject."""

    kind: str
    time: Factor
    subject: Group


@dataclass(frozen=True)
class Formula:
    text: str
    response: Factor
    right: Tree
    atoms: Mapping[Tree, Factor]
    has_dot: bool
    sets_aside: bool = True  # False for X=, where each column must get a coefficient
    absorbed: tuple[Group, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    shifts: tuple[Shift, ...] = ()
    correlated: Correlated | None = None
    variance: "Formula | None" = None  # without its terms `on_fitted`
    on_fitted: tuple[str, ...] = ()
    where: Factor | None = None

    @property
    def groups(self) -> list[Group]:
        subjects = [self.correlated.subject] if self.correlated and self.correlated.subject else []
        return list(dict.fromkeys([*self.absorbed, *(t.group for t in self.random), *subjects]))

    def columns(self) -> list[str]:
        """All that it names, with those that its shifts make."""
        atoms = (self.response, *self.atoms.values(), self.correlated and self.correlated.time)
        names = [name for atom in (*atoms, self.where) if atom for name in atom.node.columns()]
        names += self.variance.columns() if self.variance else []
        names += [name for term in self.random for name in term.effects.columns()]
        names += [name for shift in self.shifts for name in shift.columns()]
        return list(dict.fromkeys([*names, *(name for group in self.groups for name in group)]))

    def expand(self, dot: Sequence[str], numeric: set[str]) -> Expanded:
        """`dot` is what `.` stands for, and `numeric` names the columns of numbers."""
        everything = list(map(Factor.of_column, dot))
        atoms: list[Factor] = []  # each as it was first typed
        known: dict[Node, int] = {}
        for atom in (*self.atoms.values(), *everything):
            if known.setdefault(atom.node, len(atoms)) == len(atoms):
                atoms.append(atom)
        dotted: Terms = {frozenset([known[a.node]]): (known[a.node],) for a in everything}
        places = {tree: known[atom.node] for tree, atom in self.atoms.items()}
        numbers = {i for node, i in known.items() if node.op == "column" and node.text in numeric}
        expansion = Expansion(places, dotted if self.has_dot else None, numbers)
        terms = [tuple(atoms[i] for i in term) for term in expansion.terms(self.right).values()]
        offsets = [atom for atom in atoms if atom.node.op == "offset"]
        with_offsets = [term for term in terms if set(term) & set(offsets)] if offsets else []
        if len(with_offsets) != len(offsets) or any(len(term) > 1 for term in with_offsets):
            raise InferregError("An offset can only be added to a formula: y ~ x + offset(z).")
        terms = [term for term in terms if term not in with_offsets]
        notes = [self._slip_note(*slip, atoms) for slip in list(expansion.slips.items())[:3]]
        return Expanded(expansion.intercept, terms, offsets, notes)

    def _slip_note(self, tree: Tree, terms: Terms, atoms: Sequence[Factor]) -> Note:
        typed = tree.text_in(self.text)
        fitted = " + ".join(":".join(atoms[i].label for i in term) for term in terms.values())
        example = typed.replace(":", "*")
        if tree.op == "-":  # the two that stand beside the sign, and not the whole sum
            before = tree.args[0]
            before = before.args[-1] if before.op == "+" else before
            example = self.text[before.first.start : tree.last.end]
        message = (
            f"'{typed[:100]}' is fitted as '{fitted[:100] or 'no term'}': between terms, "
            f"'{tree.op}' does no arithmetic. For that, write I({example[:100]})."
        )
        return remark("arithmetic_between_terms", message)


def quote_name(name: str) -> str:
    """A column's name as a formula must spell it."""
    tokens = tokenize(name)
    if len(tokens) == 1 and tokens[0].kind == "name":
        return name
    if "`" not in name:
        return f"`{name}`"
    quotes = next((pair for pair in ("''", '""') if pair[1] not in name), "“”")
    return f"Q({quotes[0]}{name}{quotes[1]})"


def parse_formula(text: Any, names: Names, variance: str = "", where: str = "") -> Formula:
    if not isinstance(text, str):
        message = "The formula must be text, such as 'y ~ x'. For arrays, pass X= and y=."
        raise InferregError(message)
    if len(text) > MOST_CHARACTERS:
        message = f"The formula is too long: the limit is {MOST_CHARACTERS:,} characters."
        raise InferregError(message)
    tokens = tokenize(text := text.strip())
    tildes = [i for i, token in enumerate(tokens) if token.text == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        form = "the response on its left and the predictors on its right, as in 'y ~ x + z'"
        raise InferregError(f"The formula '{text[:80]}' needs one '~', with {form}.")
    is_indexed = any(a.kind == "name" and b.text == "[" for a, b in pairwise(tokens))
    if is_indexed and any(token.text == "|" for token in tokens):
        raise InferregError("Slopes cannot be absorbed. For g[x], add x:C(g) before the bar.")
    left, right = parse(tokens[: tildes[0]], text), parse(tokens[tildes[0] + 1 :], text)
    if left.op in ("+", "|"):
        raise InferregError("A formula has one response. To add columns, write I(a + b) ~ ...")
    shifts: dict[str, Shift] = {}
    atom_of = partial(_atom, text, names, shifts)
    groups = partial(algebra.groups_of, text=text, node_of=lambda tree: atom_of(tree).node)
    right, after_bar = algebra.split_absorbed(right)
    bars = [part for part in algebra.added_parts(right) if algebra.is_noise(part)]
    formula = _side(text, atom_of(left), right, atom_of, bars)
    for term in (part for part in bars if not algebra.is_random(part)):
        if formula.correlated:
            raise InferregError("A formula has one of us(), cs(), toep() and ar1(), not several.")
        formula = replace(formula, correlated=_correlated(term, atom_of, groups))
    if variance:
        formula = _with_variance(formula, variance.removeprefix("~").strip(), names, shifts)
    if where:
        formula = replace(formula, where=_atom(where, names, shifts, parse(tokenize(where), where)))
    random = []
    for bar in (part.args[0] for part in bars if algebra.is_random(part)):
        effects = _side(text, formula.response, bar.args[0], atom_of, [])
        if effects.has_dot:
            raise InferregError("Before '|', name each column whose slope varies: (1 + x | g).")
        random += [RandomTerm(group, effects, bar.op == "|") for group in groups(bar.args[1])]
    if (bars or variance) and after_bar:
        raise InferregError(
            "A formula has absorbed effects or random ones, and not both; nor do they go with a "
            "structure in the residuals. There, write a fixed effect as C(g)."
        )
    absorbed = tuple(groups(after_bar)) if after_bar else ()
    return replace(formula, absorbed=absorbed, random=tuple(random), shifts=tuple(shifts.values()))


def _correlated(term: Tree, atom_of: AtomOf, groups: Callable[[Tree], list[Group]]) -> Correlated:
    kind, inside = term.first.text, term.args[0] if len(term.args) == 1 else term
    time, *subjects = inside.args if inside.op == "|" else [inside]
    named = groups(subjects[0])[-1] if subjects else ()
    if term.keywords or not _is_atom(time) or not (named or kind == "ar1"):
        cause = f"Write {kind}(visit | id), with one column of visits or times and one of subjects."
        raise InferregError(f"{cause} For a single series, write ar1(time).")
    return Correlated(kind, atom_of(time), named)


def _with_variance(formula: Formula, text: str, names: Names, shifts: dict[str, Shift]) -> Formula:
    if "~" in [token.text for token in tokenize(text)]:
        raise InferregError("The variance's formula has no left side. Write it as '~ x + C(g)'.")
    parts = [part.text_in(text) for part in algebra.added_parts(parse(tokenize(text), text))]
    spelt = {part: part.replace(" ", "").replace("abs(fitted)", FITTED) for part in parts}
    on_fitted = [p for p in parts if spelt[p] in (FITTED, LOG_FITTED) and not names.get(FITTED)]
    if on_fitted:
        text = " + ".join(part for part in parts if part not in on_fitted) or "1"
    if not names.get(FITTED) and FITTED in [token.text for token in tokenize(text)]:
        raise InferregError(f"A variance follows the mean by the term {FITTED} or {LOG_FITTED}.")
    atom_of = partial(_atom, text, names, shifts)
    side = _side(text, formula.response, parse(tokenize(text), text), atom_of, [])
    if side.has_dot:
        raise InferregError("In the variance's formula, name each column.")
    return replace(formula, variance=side, on_fitted=tuple(spelt[part] for part in on_fitted))


def _side(
    text: str, response: Factor, right: Tree, atom_of: AtomOf, bars: Sequence[Tree]
) -> Formula:
    """`bars` are the terms of the noise that it may have."""
    atoms, has_dot = {}, False
    for tree in parts_of(right):
        if algebra.is_noise(tree) and tree not in bars:
            message = f"{tree.text_in(text)[:80]} can only be added to a formula: y ~ x + (1 | g)."
            raise InferregError(message)
        if _is_atom(tree):
            atoms[tree] = atom_of(tree.args[0] if tree.op == "(" else tree)
        elif tree not in bars:
            _check_between_terms(tree, text)
            has_dot |= tree.op == "leaf" and tree.first.text == "."
    return Formula(text, response, right, atoms, has_dot)


def _is_atom(tree: Tree) -> bool:
    if tree.op == "leaf":
        return tree.first.kind in ("name", "quoted")
    if tree.op == "(":
        return algebra.is_test(tree.args[0])
    if tree.op == "call":
        return not algebra.is_noise(tree)
    return tree.op == "{" or (tree.op == "%in%" and algebra.is_test(tree))


def parts_of(right: Tree) -> Iterator[Tree]:
    """From left to right: the operators between terms, and what they join. Not the powers."""
    waiting = [right]
    while waiting:
        yield (tree := waiting.pop())
        if not (_is_atom(tree) or algebra.is_noise(tree)):
            waiting += reversed(tree.args[:1] if tree.op == "^" else tree.args)


def _check_between_terms(tree: Tree, text: str) -> None:
    if tree.op in _BETWEEN_TERMS or (tree.op == "leaf" and tree.first.text in (".", "0", "1")):
        return
    if tree.op in algebra.BARS:
        raise InferregError(
            f"'{tree.op}' cannot be used here. Write y ~ x | g to absorb the effects of g, or "
            f"y ~ x + (1 + x {tree.op} g) for a mixed model."
        )
    if tree.op == "leaf" and tree.first.kind == "number":
        remedy = f"Write arithmetic inside I(), as in I(2 * x).{BACKTICKS}"
        raise InferregError(f"The number {tree.first.text} is not a term. {remedy}")
    if tree.op in ("leaf", "list"):
        raise InferregError(f"{tree.text_in(text)[:80]} cannot be used as a term.{BACKTICKS}")
    remedy = "Write a test or arithmetic inside I(), as in I(x > 12)."
    raise InferregError(f"'{tree.op}' cannot be used between terms. {remedy}")


def _atom(text: str, names: Names, shifts: dict[str, Shift], tree: Tree) -> Factor:
    def find(name: str, required: bool) -> str | None:
        if (found := names.get(name)) or not required:
            return found
        spaced = any(name.casefold() in other.casefold().split()[:-1] for other in names.all[:500])
        return names.find(name, BACKTICKS if spaced else "")

    label, token = tree.text_in(text), tree.first
    if tree.op == "leaf" and token.kind in ("name", "quoted"):
        return Factor(token.name.strip(), Node("column", text=str(find(token.name, True))))
    node = with_shift_columns(expression_of(tree, label, find), shifts)
    if not node.columns():
        raise InferregError(f"'{label}' uses no column.{BACKTICKS}")
    return Factor(node.text if token.text == "Q" and node.op == "column" else label, node)
