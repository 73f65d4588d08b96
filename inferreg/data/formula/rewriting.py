"""The user's formula with one change made, as text that they can paste."""

from collections.abc import Mapping

from inferreg.data.formula.algebra import added_parts, is_random, noise_terms, split_absorbed
from inferreg.data.formula.grammar import Token, Tree, parse, tokenize
from inferreg.data.formula.parsing import parts_of, quote_name


def _at_bar(formula: str) -> tuple[str, Tree, str]:
    """What comes before any absorbed effects; its right side; and the rest, from its bar."""
    tokens = tokenize(formula)
    tilde = max(at for at, token in enumerate(tokens) if token.text == "~")
    right, absorbed = split_absorbed(parse(tokens[tilde + 1 :], formula))
    end = right.last.end
    return formula[:end], right, f" {formula[end:].lstrip()}" if absorbed else ""


def _between_terms(right: Tree) -> list[Token]:
    """The names that are not part of a call, a test or a random effect; and any dot."""
    return [part.first for part in parts_of(right) if part.op == "leaf"]


def _without(formula: str, name: str) -> str:
    """Struck out where its one use is as an added term, and otherwise subtracted."""
    right = _at_bar(formula)[1]
    uses = [token for token in _between_terms(right) if token.name == name]
    if any(part.op == "leaf" and uses == [part.first] for part in list(added_parts(right))[1:]):
        return formula[: uses[0].start].rstrip().removesuffix("+").rstrip() + formula[uses[0].end :]
    return f"{formula} - {quote_name(name)}"


def with_replaced(formula: str, spellings: Mapping[str, str]) -> str:
    """Each of these columns gives way to another term; or to none, if that is empty."""
    formula, right, absorbed = _at_bar(formula)
    tokens = _between_terms(right)
    has_dot, left = any(token.text == "." for token in tokens), dict(spellings)
    for token in reversed(tokens) if not has_dot else ():
        for name, spelling in spellings.items():
            if spelling and token.name.casefold() == name.casefold():
                formula = formula[: token.start] + spelling + formula[token.end :]
                left.pop(name, None)
    for name, spelling in left.items():
        if spelling or has_dot:
            formula += f" - {quote_name(name)}" + (f" + {spelling}" if spelling else "")
        else:
            formula = _without(formula, name)
    return formula + absorbed


def with_added(formula: str, term: str) -> str:
    formula, _, absorbed = _at_bar(formula)
    return f"{formula} + {term}{absorbed}"


def with_absorbed(formula: str, columns: Mapping[str, str]) -> str | None:
    """With these terms, by label, moved behind the bar; None unless each is simply added."""
    formula, right, absorbed = _at_bar(formula)
    parts = [part.text_in(formula) for part in added_parts(right)]
    kept = [part for part in parts if part.strip("`") not in columns]
    is_whole = "".join(right.text_in(formula).split()) == "+".join(parts).replace(" ", "")
    if not is_whole or not ("." in kept or len(kept) + len(columns) == len(parts)):
        return None
    names = " + ".join(map(quote_name, columns.values()))
    bar = f"{absorbed} + {names}" if absorbed else f" | {names}"
    return f"{formula[: right.first.start]}{' + '.join(kept) or '1'}{bar}"


def with_slope(formula: str, group: str, term: str) -> str | None:
    """With the term among that group's random effects; None if it is there, or they are shared."""
    bars = [part.args[0].args for part in noise_terms(formula) if is_random(part)]
    effects = [left for left, of in bars if of.text_in(formula).replace("`", "") == group]
    present = (part.text_in(formula) for left in effects for part in added_parts(left))
    if not effects or term in present:
        return None
    return f"{formula[: effects[0].last.end]} + {term}{formula[effects[0].last.end :]}"


def with_response(formula: str, function: str) -> str:
    tilde = next(token for token in tokenize(formula) if token.text == "~")
    return f"{function}({formula[: tilde.start].strip()}) {formula[tilde.start :]}"
