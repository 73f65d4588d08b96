"""The user's formula with one change made, as text that they can paste."""

from collections.abc import Iterator, Mapping

from inferreg.data.formula.grammar import Token, tokenize
from inferreg.data.formula.parsing import quote_name


def _between_terms(tokens: list[Token]) -> Iterator[Token]:
    """Those on the right side that are not part of a call."""
    in_call: list[bool] = []
    for at in range([token.text for token in tokens].index("~") + 1, len(tokens)):
        text, following = tokens[at].text, [token.text for token in tokens[at + 1 : at + 2]]
        if text in ("(", "{"):
            in_call.append(text == "{" or tokens[at - 1].kind == "name")
        elif text in (")", "}"):
            in_call.pop()
        elif not any(in_call) and following != ["("]:
            yield tokens[at]


def _without(formula: str, name: str) -> str:
    """Struck out where its one use is as an added term, and otherwise subtracted."""
    tokens = tokenize(formula)
    uses = [token for token in _between_terms(tokens) if token.name == name]
    if len(uses) == 1:
        at = tokens.index(uses[0])
        before, after = ([token.text for token in part] for part in (tokens[:at], tokens[at + 1 :]))
        is_bracketed = before.count("(") > before.count(")")
        if not is_bracketed and before[-1] == "+" and after[:1] in ([], ["+"], ["-"]):
            return formula[: tokens[at - 1].start].rstrip() + formula[uses[0].end :]
    return f"{formula} - {quote_name(name)}"


def with_replaced(formula: str, spellings: Mapping[str, str]) -> str:
    """Each of these columns gives way to another term; or to none, if that is empty."""
    tokens = list(_between_terms(tokenize(formula)))
    has_dot, left = any(token.text == "." for token in tokens), dict(spellings)
    for token in reversed(tokens) if not has_dot else ():
        for name, spelling in spellings.items():
            if spelling and token.name.casefold() == name.casefold() and token.kind != "symbol":
                formula = formula[: token.start] + spelling + formula[token.end :]
                left.pop(name, None)
    for name, spelling in left.items():
        if spelling or has_dot:
            formula += f" - {quote_name(name)}" + (f" + {spelling}" if spelling else "")
        else:
            formula = _without(formula, name)
    return formula


def with_added(formula: str, term: str) -> str:
    return f"{formula} + {term}"


def with_response(formula: str, function: str) -> str:
    tilde = next(token for token in tokenize(formula) if token.text == "~")
    return f"{function}({formula[: tilde.start].strip()}) {formula[tilde.start :]}"
