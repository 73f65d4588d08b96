"""Each option once: its type, default and check, its help, and its flag.

The models that take an option name it in their rows of `registry.MODELS`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal

from inferreg import registry
from inferreg.formatting import listing
from inferreg.notes import InferregError
from inferreg.options import checks
from inferreg.options.checks import Check, choice, choices, listed, numbers, whole_number
from inferreg.registry import ESTIMATE, MEAN, MODELS, READING, SECTIONS, UNPENALIZED, models_taking


def _as_given(name: str, value: object) -> object:
    return value


@dataclass(frozen=True)
class Option:
    help: str  # in docstrings, and for the flag
    group: str | None  # the heading that the flag is listed under; None if there is no flag
    metavar: str | None
    kind: object  # the type of the flag's value
    check: Check = _as_given
    in_python: str = ""  # more help, on what only Python can pass


def _option(
    default: object,
    help: str,
    check: Check = _as_given,
    flag: tuple[str | None, str | None, object] = (None, None, None),
    in_python: str = "",
) -> Any:
    return field(default=default, metadata={"option": Option(help, *flag, check, in_python)})


def _one_of(*allowed: str) -> Check:
    return partial(choice, allowed=allowed)


QUESTION, INFERENCE, PENALTY = "The model", "Least squares", "Penalties"
COMPARISON, AUDIT, PAGE, FILE = "Comparison", "Coverage audit", "The page", "Reading the file"
REPORT, SEARCH = "The report", "The subset search"
DROP, INDICATOR, MULTIPLE = "drop", "indicator", "multiple"  # what to do about missing values
PRECISION, FREQUENCY, SAMPLING = "precision", "frequency", "sampling"  # kinds of weight
ADAPTIVE, KENWARD_ROGER = "adaptive", "kenward-roger"


@dataclass(frozen=True)
class ForwardFolds:
    k: int

    def __str__(self) -> str:
        return f"forward:{self.k}"


class UsualFolds(int):
    """The default, which a series replaces. A 10 that the user gave is random folds even there."""


USUAL_FOLDS: int = UsualFolds(10)


@dataclass(frozen=True)
class GivenFolds:
    labels: object  # a column's name, or a label for each row
    forward: bool = False  # each label's rows are predicted from those of the labels before it


def forward_folds(k: int = 5) -> ForwardFolds:
    """Folds for rows in time order: each is predicted from the rows before it only.

    The rows are cut into ``k + 1`` consecutive runs, and the last `k` are predicted.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ridge("progression ~ .", ir.datasets.diabetes(), folds=ir.forward_folds(4))
    """
    return ForwardFolds(whole_number("The number of forward folds", k, 2))


def _folds(name: str, value: Any) -> Any:
    if isinstance(value, str) and (forward := re.fullmatch("forward:([0-9]+)", value)):
        return forward_folds(int(forward[1]))
    is_loo = isinstance(value, str) and value == "loo"
    if is_loo or isinstance(value, Integral | ForwardFolds | GivenFolds):
        return value
    if value is None or isinstance(value, float):
        raise InferregError(f"folds is {value!r}, but must be a whole number, a column or labels.")
    return GivenFolds(value)


def _mixes(name: str, value: Any) -> Any:
    return value if isinstance(value, str) and value == "cv" else numbers(name, value, high=1)


def _factors(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return choice(name, value, [ADAPTIVE])
    return checks.by_name_or_position(name, value, checks.factor)


# fmt: off
@dataclass(frozen=True)
class ReadOptions:
    """How a file is to be read."""

    sep: str | None = _option(
        None, "The field separator, or 'tab' or 'space'. Found from the data by default.",
        checks.separator, (FILE, "CHAR", str))
    decimal: str | None = _option(
        None, "The decimal mark. Found from the data by default.",
        _one_of(".", ","), (FILE, "CHAR", str))
    encoding: str | None = _option(
        None, "The text encoding, if it is not UTF-8.", checks.text_encoding, (FILE, "NAME", str))
    header_row: int | None = _option(
        None, "The row that names the columns, counted from 1.",
        partial(whole_number, least=1), (FILE, "N", int))
    sheet: str | int | None = _option(
        None, "A workbook's sheet, by name or number.", flag=(FILE, "NAME", str))
    na: tuple[str, ...] = _option(
        (), "Further text that means a missing value.",
        lambda name, value: tuple(str(token).strip() for token in listed(name, value)),
        (FILE, "TEXT", list[str]))
    date_order: str | None = _option(
        None, "'dmy' or 'mdy'. Found from the data by default.",
        _one_of("dmy", "mdy"), (FILE, "ORDER", str))
    first_year: int | None = _option(
        None, "Two-digit years lie in the hundred years from this one. Found from the data by "
        "default.", partial(whole_number, least=1000, most=9900), (FILE, "YEAR", int))
    time_format: str | None = _option(
        None, "Whether a time such as 12:30 is 'h:m' or 'm:s'.",
        _one_of("h:m", "m:s"), (FILE, "FORM", str))
    # For prediction: every row gets an answer, so none is skipped as blank or as a total.
    every_row: bool = False


@dataclass(frozen=True)
class Request:
    """The data as the user gave it. Only reading can check most of it."""

    formula: str | None = _option(
        None, "A formula, such as 'log(price) ~ area + town'.", flag=(QUESTION, "FORMULA", str))
    data: object = _option(None, "A table (pandas, Polars, Arrow or Dask), or the path of a file.")
    X: object = _option(
        None, "A matrix, dense or SciPy sparse, in place of formula and data. Its columns are "
        "x1, x2, ...")
    y: object = _option(None, "The response that goes with X.")
    intercept: bool = _option(True, "Whether to fit an intercept.", flag=(QUESTION, None, bool))
    weights: object = _option(
        None, "The column of each row's weight. A weight of zero drops the row.",
        flag=(QUESTION, "COLUMN", str), in_python="Or a value for each row.")
    weight_type: str | None = _option(
        None, "'precision' for inverse variances, 'frequency' for counts of identical rows, or "
        "'sampling' for a survey's. By default precision, with robust errors if the weights look "
        "like the others.", _one_of(PRECISION, FREQUENCY, SAMPLING), (QUESTION, "KIND", str))
    strata: object = _option(
        None, "The column of a survey's strata. Its sampling units are the clusters within each.",
        flag=(QUESTION, "COLUMN", str), in_python="Or a label for each row.")
    where: str | None = _option(
        None, "A condition that selects the rows, such as 'age >= 18'. In a survey it is a domain.",
        checks.text, (QUESTION, "TEST", str))
    variance: str | None = _option(
        None, "A formula for the log of the residual SD, such as '~ C(group) + log(fitted)'.",
        checks.text, (QUESTION, "FORMULA", str))
    cluster: object = _option(
        None, "One or two columns that name groups of dependent rows, for errors and for folds.",
        flag=(QUESTION, "COLUMN", list[str]), in_python="Or arrays of labels.")
    read: Mapping[str, object] | None = _option(None, "Options of `read_table`, as a dictionary.")
    names: Iterable[str] | None = None  # of the columns of X
    time: object = _option(
        None, "The column that orders the rows, for lag and diff, HAC errors, forward folds and "
        "the check of serial correlation.",
        flag=(QUESTION, "COLUMN", str), in_python="Or a value for each row.")
    missing: str = _option(
        DROP, "'drop' leaves out incomplete rows. 'indicator' fills in a number's median and adds "
        "a 0/1 column, and gives a missing label a level: it suits prediction. 'multiple' imputes, "
        "for inference with mle, ols and mixed.",
        _one_of(DROP, INDICATOR, MULTIPLE), (QUESTION, "KIND", str))
    min_count: int | None = _option(
        None, "Levels with fewer rows than this are pooled, in every categorical term.",
        partial(whole_number, least=1), (QUESTION, "N", int))

    def __post_init__(self) -> None:
        for name in ("missing", "min_count", "weight_type", "where", "variance"):
            if not is_default(name, value := getattr(self, name)):
                object.__setattr__(self, name, OPTIONS[name].check(name, value))


@dataclass(frozen=True)
class Settings:
    """Every other option, checked. Made by `checked`."""

    focus: tuple[str, ...] = _option(
        (), "The columns or terms of interest. The rest are then controls.",
        checks.texts, (REPORT, "TERM", list[str]))
    purpose: str | None = _option(
        None, "'estimate': what the focus does, which is the default with a focus. 'predict': "
        "which model to use, and how well it predicts. Or 'both'.",
        _one_of(*registry.PURPOSES), (REPORT, "KIND", str))
    labels: Mapping[str, str] | None = _option(
        None, "A column's name for display, in place of any that the file gives it; or with a key "
        "such as 'treat[1]', a level's.",
        checks.text_mapping, (REPORT, "COLUMN=TEXT", list[str]), "Give a dictionary.")
    cov: str | None = _option(
        None, "'classical', 'robust', 'HC0' to 'HC3', 'CR1', 'CR2' or 'HAC' (Newey-West). 'robust' "
        "holds in small samples: CR2 for clusters, or for blocks of time, and otherwise HC2. It "
        "is the default with clusters, and 'HAC' with lags. Otherwise a fit's are 'classical', and "
        "a report chooses.",
        _one_of("classical", "robust", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC"),
        (INFERENCE, "KIND", str))
    lags: int | None = _option(None, "Lags for HAC errors.", whole_number, (INFERENCE, "N", int))
    imputations: int = _option(
        20, "How many completed data sets are pooled, where missing is 'multiple'.",
        partial(whole_number, least=2, most=1_000), (INFERENCE, "N", int))
    method: str = _option(
        "reml", "For mixed and gls, 'reml' (restricted maximum likelihood) or 'ml'.",
        _one_of(*registry.METHODS), (INFERENCE, "NAME", str))
    df: str = _option(
        "satterthwaite", "For mixed and gls, 'satterthwaite', or 'kenward-roger', which adjusts "
        "the errors too.", _one_of("satterthwaite", KENWARD_ROGER), (INFERENCE, "NAME", str))
    solver: str = _option(
        "direct", "'direct', 'gd' (gradient descent) or 'sgd', for least squares and ridge.",
        _one_of("direct", "gd", "sgd"), (INFERENCE, "NAME", str))
    models: tuple[str, ...] | None = _option(
        None, f"Any of {listing(MODELS, len(MODELS))}. By default, those that suit the report.",
        lambda name, value: choices("A model", value, (MEAN, *MODELS)),
        (COMPARISON, "LIST", list[str]))
    lam: float | None = _option(
        None, "A fixed penalty, in place of cross-validation.",
        checks.number, (PENALTY, "LAMBDA", float))
    lambdas: tuple[float, ...] | None = _option(
        None, "The penalties to choose among, in place of the default grid.",
        numbers, (PENALTY, "LIST", list[str]))
    l1_ratio: tuple[float, ...] | Literal["cv"] | None = _option(
        None, "The elastic net's mix; a list to choose from; or 'cv', for our own list.",
        _mixes, (PENALTY, "LIST", list[str]))
    folds: int | ForwardFolds | GivenFolds | Literal["loo"] = _option(
        USUAL_FOLDS, "A number of random folds, a column of labels, 'loo' (leave-one-out, for "
        "ridge), or 'forward:K' for K folds in time order, which a series has unless told.", _folds,
        (QUESTION, "FOLDS", str), "Or a label for each row, or `forward_folds`.")
    rule: str = _option(
        "min", "'min' for the least held-out error, or '1se' for the simplest fit within a "
        "standard error of it.", _one_of("min", "1se"), (PENALTY, "RULE", str))
    standardize: bool = _option(
        True, "Whether to scale the columns before penalising. Coefficients are in the data's "
        "units either way.", checks.true_or_false, (PENALTY, None, bool))
    unpenalized: tuple[str | int, ...] = _option(
        (), "Terms to leave unpenalised; in a report, by default those of the focus.", listed,
        (PENALTY, "TERM", list[str]),
        "Give names, or the positions of columns from 0.")
    penalty_factor: Mapping[str | int, float] | tuple[float, ...] | str | None = _option(
        None, "A factor on a term's penalty, where others have 1; or 'adaptive', to learn them "
        "from a first fit inside each fold.", _factors, (PENALTY, "TERM=FACTOR", list[str]),
        "Give a mapping from terms, or a factor for each column.")
    groups: Mapping[str | int, object] | tuple[object, ...] | None = _option(
        None, "For the group lasso, a term's group. Those with one label stay or go together.",
        checks.by_name_or_position, (PENALTY, "TERM=LABEL", list[str]),
        "Give a label for each column, or a mapping from terms. By default each term is a group.")
    relax: bool = _option(
        False, "Whether to refit the selected terms without the penalty, in each fold too.",
        checks.true_or_false, (PENALTY, None, bool))
    max_size: int | None = _option(
        None, "The largest subset to search: by default all of up to 40 columns, and otherwise 20.",
        whole_number, (PENALTY, "N", int))
    time_limit: float = _option(
        60.0, "Seconds for proofs. After that, the best subsets found are marked as not proven.",
        checks.positive, (SEARCH, "SECONDS", float))
    test: object = _option(
        None, "Held-out data to score the models on, in place of folds.",
        flag=(COMPARISON, "FILE", str), in_python="With X and y, give a pair ``(X, y)``.")
    unseen: str | None = _option(
        None, "'average' gives a new row with an unseen level the fitted rows' mix of levels. By "
        "default such a row has no prediction.", _one_of("average"), (COMPARISON, "KIND", str))
    thorough: bool = _option(
        False, "Whether to do in full the optional work that a large design would reduce or skip. "
        "A report then also chooses lambda again on other folds.",
        checks.true_or_false, (COMPARISON, None, bool))
    candidates: tuple[str, ...] = _option(
        (), "Other formulas, whose held-out error is compared with this one's.", checks.texts)
    hypothesis: tuple[str, ...] = _option(
        (), "Linear hypotheses to test, such as 'a = 2*b'.", listed, (INFERENCE, "TEXT", list[str]))
    derive: tuple[str, ...] = _option(
        (), "Functions of the coefficients to estimate, such as 'a / b'.",
        listed, (INFERENCE, "TEXT", list[str]))
    against: str | None = _option(
        None, "A smaller formula, for a likelihood-ratio test. With `fit --show contrasts`, the "
        "level to compare the others with.", flag=(INFERENCE, "TEXT", str))
    repeats: int | None = _option(
        None, "The responses that the coverage audit simulates.",
        partial(whole_number, least=2, most=1_000_000), (AUDIT, "N", int))
    noise: str | None = _option(
        None, "The audit's noise: 'gaussian', or 'wild' for the fit's own residuals with random "
        "signs, which keeps any unequal variance. By default, wild if the checks find that.",
        _one_of("gaussian", "wild"), (AUDIT, "KIND", str))
    level: float = _option(
        0.95, "The confidence level.",
        lambda name, value: checks.confidence_level(value), (INFERENCE, "LEVEL", float))
    intervals: str | None = _option(
        None, "The intervals that a report states: 't', the default, or the MLE's 'normal' ones.",
        _one_of("normal", "t"), (REPORT, "KIND", str))
    title: str | None = _option(
        None, "The report's title.", lambda name, value: str(value), (PAGE, "TEXT", str))
    sections: tuple[str, ...] = _option(
        (), f"The sections after the summary, of {listing(SECTIONS, len(SECTIONS))}. By default "
        "those that suit the purpose.", lambda name, value: choices("A section", value, SECTIONS),
        (PAGE, "LIST", list[str]))
    show_rows: bool = _option(
        False, "Whether to show the cells of the rows that the report names, and list those that "
        "it leaves out. That can identify people.", checks.true_or_false, (PAGE, None, bool))
    seed: int = _option(0, "Seeds everything random.", whole_number, (QUESTION, "N", int))

    given: Mapping[str, object] = field(default_factory=dict)  # unchecked, without the defaults
    # One of several models in a comparison: its work is bounded by counts, so that it repeats.
    compared: bool = False

    def for_models(self, names: Iterable[str]) -> "Settings":
        """With the options that these models take. A value that no model reads is not judged."""
        taken = {option for name in names for option in MODELS[name].options}
        return replace(self, **_checked(self.given, lambda name: name in taken))

    def seen_by(self, model: str) -> "Settings":
        """With other models' options back at their defaults."""
        others = set(filter(is_for_models, self.given)) - set(MODELS[model].options)
        return replace(self, **{name: DEFAULTS[name] for name in others})

    @property
    def declares_series(self) -> bool:
        return "lags" in self.given or str(self.given.get("cov")).upper() == "HAC"

    @property
    def is_adaptive(self) -> bool:
        return self.penalty_factor == ADAPTIVE

    @property
    def aim(self) -> str:
        return self.purpose or (ESTIMATE if self.focus else registry.BOTH)

    @property
    def asked_sections(self) -> set[str]:
        """Those that were named, or that an option has no use without."""
        asked, given = set(self.sections), set(self.given)
        models = set(self.models or ()) if "models" in given else set()
        is_of_penalty = (is_for_models(n) and not UNPENALIZED & {*models_taking(n)} for n in given)
        if models - UNPENALIZED or any(is_of_penalty):
            asked |= {"comparison", "regularization"}
        asked |= {"comparison"} if given & {"test", "candidates", "folds"} else set()
        return asked | ({"audit"} if given & {"repeats", "noise"} else set())

    def shows(self, section: str) -> bool:
        return section in (self.sections or {*registry.PURPOSES[self.aim], *self.asked_sections})

    @property
    def compares(self) -> bool:
        return self.aim != ESTIMATE or not self.asked_sections.isdisjoint(registry.OF_PREDICTION)

    @property
    def penalizes(self) -> bool:
        """Even where least squares exists."""
        is_named = not {*registry.OF_PREDICTION, "selection"}.isdisjoint(self.sections)
        return self.aim != ESTIMATE or is_named or "regularization" in self.asked_sections
# fmt: on


_FIELDS = [f for group in (Request, Settings, ReadOptions) for f in fields(group) if f.metadata]
OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in _FIELDS}
DEFAULTS: dict[str, Any] = {f.name: f.default for f in _FIELDS}


def is_for_models(option: str) -> bool:
    """Whether only models read it. A comparison uses the folds too."""
    return option != "folds" and bool(models_taking(option))


def is_default(name: str, value: object) -> bool:
    default = DEFAULTS[name]
    if name == "folds":
        return isinstance(value, UsualFolds)
    if value is None:
        return default in (None, ())
    if default == () or name == "models":
        return value is False or (default == () and isinstance(value, list | tuple) and not value)
    return isinstance(value, str | Real) and value == default


def _checked(given: Mapping[str, object], wanted: Callable[[str], bool]) -> dict[str, Any]:
    return {name: OPTIONS[name].check(name, v) for name, v in given.items() if wanted(name)}


def checked(**options: object) -> Settings:
    """A call's options. Those of models stay at their defaults until `Settings.for_models`."""
    given = {name: value for name, value in options.items() if not is_default(name, value)}
    return Settings(given=given, **_checked(given, lambda name: not is_for_models(name)))


def read_options(read: Mapping[str, object] | None, every_row: bool = False) -> ReadOptions:
    """Check the user's `read={...}`."""
    if not isinstance(read or {}, Mapping):
        raise InferregError("read must be a dictionary, such as read={'sep': ';'}.")
    named = (read or {}).items()
    given = {choice("An option of read", key, READING): v for key, v in named if v is not None}
    return ReadOptions(**_checked(given, lambda name: True), every_row=every_row)


def split(options: dict[str, Any]) -> tuple[Request, Settings]:
    about_data = {field.name for field in fields(Request)}
    request = Request(**{name: v for name, v in options.items() if name in about_data})
    return request, checked(**{name: v for name, v in options.items() if name not in about_data})
