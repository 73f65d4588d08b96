"""The flags: the library's options, hyphenated, and those that only a command line has."""

from inspect import Parameter
from typing import Annotated, Any

import typer

from inferreg.notes import InferregError, flag_words
from inferreg.options.declared import ADAPTIVE, DEFAULTS, OPTIONS, PAGE, QUESTION, Option
from inferreg.registry import READING

EFFECTS = "Means, contrasts, slopes and terms"
_AT = "Values to set the column to, with commas between; or COLUMN=VALUES for another column."
_AVERAGE = "'rows' (the default), or 'balanced' for equal weights on other factors' levels."
_FLAGS = {
    "response": Option("Explain this column by all the others.", QUESTION, "COLUMN", str),
    **OPTIONS,
    "scheduler": Option("Read and sum the rows on this Dask cluster.", QUESTION, "ADDRESS", str),
    "templates": Option("A folder of Jinja2 templates that override ours.", PAGE, "DIR", str),
    "column": Option("The predictor that the table is about.", EFFECTS, "COLUMN", str),
    "by": Option("Answer for each value of this column.", EFFECTS, "COLUMN", list[str]),
    "at": Option(_AT, EFFECTS, "VALUES", list[str]),
    "average": Option(_AVERAGE, EFFECTS, "KIND", str),
    "adjust": Option("For contrasts: tukey, dunnett, bonferroni or none.", EFFECTS, "KIND", str),
    "type": Option("For anova and effect_sizes: 2 (the default) or 3.", EFFECTS, "N", int),
}
_SHORT = {"response": ["-y"], "formula": ["-f"]}


def parameters(group: str, compares: bool) -> list[Parameter]:
    """The flags under one heading. All default to None, leaving the defaults to the library."""
    found = []
    for name, option in _FLAGS.items():
        if option.group != group:
            continue
        word = flag_words(name)[0].removeprefix("--")
        text, default = option.help, DEFAULTS.get(name)
        kind: Any = option.kind
        if name == "formula":  # only a command that `compares` has a use for several
            text, kind = f"{text} Repeat it to compare several." if compares else text, list[str]
        if option.metavar == "LIST":
            text += " Put commas between."
        if default not in (None, ()) and option.kind is not bool:
            text += f" Default: {default}."
        names = _SHORT.get(name, []) + [f"--{word}/--no-{word}" if kind is bool else f"--{word}"]
        flag = typer.Option(
            *names, metavar=option.metavar, help=text, rich_help_panel=group, show_default=False
        )
        hint: Any = Annotated[kind | None, flag]
        found.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint))
    return found


def _numbers(name: str, texts: list[str]) -> list[float]:
    try:
        return [float(word) for text in texts for word in text.split(",")]
    except ValueError:
        flag, given = name.replace("_", "-"), ",".join(texts)
        raise InferregError(f"--{flag} takes numbers with commas between, not {given!r}.") from None


def _by_term(name: str, texts: list[str]) -> dict[str, str] | list[str]:
    """TERM=VALUE, once for each term; or a value for each column, with commas between."""
    pairs = [text.rpartition("=") for text in texts]
    if all(term for term, _, _ in pairs):
        return {term.strip(): value.strip() for term, _, value in pairs}
    if any(sign for _, sign, _ in pairs):
        raise InferregError(f"{flag_words(name)[0]} takes TERM=VALUE, once for each term.")
    return [word.strip() for text in texts for word in text.split(",")]


def _penalty_factor(texts: list[str]) -> Any:
    if texts == [ADAPTIVE]:
        return ADAPTIVE
    if isinstance(given := _by_term("penalty_factor", texts), list):
        return _numbers("penalty_factor", given)
    return {term: _numbers("penalty_factor", [text])[0] for term, text in given.items()}


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the library takes them."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    if read := {name: given.pop(name) for name in READING if name in given}:
        given["read"] = read
    if given.get("folds", "").removeprefix("-").isdecimal():
        given["folds"] = int(given["folds"])
    if "lambdas" in given:
        given["lambdas"] = _numbers("lambdas", given["lambdas"])
    if "l1_ratio" in given and given["l1_ratio"] != ["cv"]:
        given["l1_ratio"] = _numbers("l1_ratio", given["l1_ratio"])
    for name in ("cluster", "l1_ratio"):
        if len(given.get(name, ())) == 1:
            given[name] = given[name][0]
    if "labels" in given:
        pairs = [text.partition("=") for text in given["labels"]]
        if not all(column and label.strip() for column, _, label in pairs):
            raise InferregError("--label takes COLUMN=TEXT, such as --label 'mass=Body mass (g)'.")
        given["labels"] = {column: label for column, _, label in pairs}
    if "penalty_factor" in given:
        given["penalty_factor"] = _penalty_factor(given["penalty_factor"])
    if "groups" in given:
        given["groups"] = _by_term("groups", given["groups"])
    if isinstance(given.get("formula"), list):
        last = given["formula"][-1]  # so a formula that a caution offers can be added to a command
        others = [formula for formula in dict.fromkeys(given["formula"]) if formula != last]
        given["formula"] = last
        given |= {"candidates": others} if others else {}
    if "response" in flags:
        given["formula"] = _formula(given.pop("response", None), given.get("formula"))
    return given


def _formula(response: str | None, formula: str | None) -> str:
    if response is not None and formula is None:
        from inferreg.data.formula.parsing import quote_name

        return f"{quote_name(response)} ~ ."
    if formula is not None and response is None:
        return formula
    examples = "-y price or -f 'price ~ area'"
    raise InferregError(f"Give either -y COLUMN or -f FORMULA, such as {examples}.")
