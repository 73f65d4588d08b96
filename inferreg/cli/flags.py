"""Flags that several commands share. Each is a keyword argument of the library, hyphenated."""

from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any

import typer

from inferreg.errors import InferregError


@dataclass(frozen=True)
class Group:
    """Flags under one heading of the help: for each name, its type, its metavar and its help."""

    title: str
    flags: dict[str, tuple[Any, str | None, str]]

    def parameters(self) -> list[Parameter]:
        """All default to None, so that the library's defaults are the only ones."""
        parameters = []
        for name, (kind, metavar, text) in self.flags.items():
            option = typer.Option(
                *_SPELLINGS.get(name, ["--" + name.replace("_", "-")]),
                metavar=metavar,
                help=text,
                rich_help_panel=self.title,
                show_default=False,
            )
            hint: Any = Annotated[kind | None, option]
            parameters.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            )
        return parameters


_SPELLINGS = {
    "response": ["-y", "--response"],
    "formula": ["-f", "--formula"],
    "intercept": ["--intercept/--no-intercept"],
    "standardize": ["--standardize/--no-standardize"],
}

QUESTION = Group("The model", {
    "response": (str, "COLUMN", "Explain this column by all the others."),
    "formula": (str, "FORMULA", "A formula, such as 'log(price) ~ area + town'."),
    "intercept": (bool, None, "Whether to fit an intercept."),
    "weights": (str, "COLUMN", "Each row's inverse variance."),
    "cluster": (list[str], "COLUMN", "Rows that belong together; twice for two ways."),
    "folds": (str, "FOLDS", "A number (10), a column, 'forward:K' for time order, or 'loo'."),
    "seed": (int, "N", "Seeds everything random (0)."),
    "scheduler": (str, "ADDRESS", "Read and sum the rows on this Dask cluster."),
})  # fmt: skip

INFERENCE = Group("Least squares", {
    "level": (float, "LEVEL", "Confidence level (0.95)."),
    "cov": (str, "KIND", "classical, HC0 to HC3, CR1, CR2 or HAC."),
    "lags": (int, "N", "Lags for HAC."),
    "solver": (str, "NAME", "direct, gd or sgd; for ridge too."),
    "hypothesis": (list[str], "TEXT", "Test a hypothesis, such as 'a = 2*b'."),
    "derive": (list[str], "TEXT", "Estimate a function, such as 'a / b'."),
    "against": (str, "FORMULA", "Likelihood-ratio test against this smaller model."),
})  # fmt: skip

PENALTY = Group("Penalties", {
    "lam": (float, "LAMBDA", "A fixed lambda, in place of cross-validation."),
    "lambdas": (list[str], "LIST", "The lambdas to try, with commas between."),
    "l1_ratio": (list[str], "LIST", "The elastic net's mix, a list to choose from, or 'cv'."),
    "rule": (str, "RULE", "min or 1se."),
    "standardize": (bool, None, "Whether to scale the columns before penalising."),
    "unpenalized": (list[str], "TERM", "Leave a term unpenalised."),
    "relax": (bool, None, "Refit the selected terms without the penalty."),
    "max_size": (int, "N", "The largest subset to search."),
})  # fmt: skip

COMPARISON = Group("Comparison", {
    "models": (list[str], "LIST", "Of mle, ols, ridge, lasso, elastic_net and best_subset."),
    "test": (str, "FILE", "Score the models on these held-out rows."),
})  # fmt: skip

AUDIT = Group("Coverage audit", {
    "repeats": (int, "N", "Simulated responses."),
    "noise": (str, "KIND", "gaussian, or wild for the data's own residuals."),
})  # fmt: skip

PAGE = Group("The page", {
    "title": (str, "TEXT", "The report's title."),
    "sections": (list[str], "LIST", "The sections after the summary, such as estimates,checks."),
    "templates": (str, "DIR", "A folder of Jinja2 templates that override ours."),
})  # fmt: skip

READING = Group("Reading the file", {
    "sep": (str, "CHAR", "The separator, or 'tab'."),
    "decimal": (str, "CHAR", "The decimal mark."),
    "encoding": (str, "NAME", "The text encoding, if it is not UTF-8."),
    "header_row": (int, "N", "The row that names the columns, from 1."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "na": (list[str], "TEXT", "A cell that means 'missing'."),
    "date_order": (str, "ORDER", "dmy or mdy."),
})  # fmt: skip


def _numbers(name: str, texts: list[str]) -> list[float]:
    try:
        return [float(word) for text in texts for word in text.split(",")]
    except ValueError:
        flag, given = name.replace("_", "-"), ",".join(texts)
        raise InferregError(f"--{flag} takes numbers with commas between, not {given!r}.") from None


def _folds(text: str) -> Any:
    from inferreg.data.design.folds import forward_folds

    kind, _, number = text.partition(":")
    if kind == "forward" and number.isdecimal():
        return forward_folds(int(number))
    return int(text) if text.removeprefix("-").isdecimal() else text


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the library takes them."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    if read := {name: given.pop(name) for name in READING.flags if name in given}:
        given["read"] = read
    if "folds" in given:
        given["folds"] = _folds(given["folds"])
    if "lambdas" in given:
        given["lambdas"] = _numbers("lambdas", given["lambdas"])
    if "l1_ratio" in given and given["l1_ratio"] != ["cv"]:
        given["l1_ratio"] = _numbers("l1_ratio", given["l1_ratio"])
    for name in ("cluster", "l1_ratio"):
        if len(given.get(name, ())) == 1:
            given[name] = given[name][0]
    if "response" in flags:
        given["formula"] = _formula(given.pop("response", None), given.get("formula"))
    return given


def _formula(response: str | None, formula: str | None) -> str:
    if response is not None and formula is None:
        from inferreg.data.formula.parsing import quote_name

        return f"{quote_name(response)} ~ ."
    if formula is not None and response is None:
        return formula
    raise InferregError(
        "Give either -y COLUMN or -f FORMULA, such as -y price or -f 'price ~ area'."
    )
