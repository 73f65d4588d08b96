"""What a public function takes from the options: their help, and their names in other tools."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from inspect import Parameter, Signature
from threading import Event
from typing import Any, TypeVar, cast, get_args

from inferreg.notes import InferregError, Remedy
from inferreg.options.declared import DEFAULTS, OPTIONS
from inferreg.progress import showing_progress

F = TypeVar("F", bound=Callable[..., Any])

# Until the public call in hand returns, its caller cannot have changed the data.
call_returned: ContextVar[Event | None] = ContextVar("call_returned", default=None)


def _spelt_out(function: Callable[..., Any]) -> Signature:
    """With a keyword for each key of an `Unpack`, in the order in which options are declared."""
    signature = inspect.signature(function)
    *own, last = signature.parameters.values()
    if last.kind is not Parameter.VAR_KEYWORD:
        return signature
    hints = get_args(last.annotation)[0].__annotations__
    for name in filter(hints.__contains__, OPTIONS):
        default = None if DEFAULTS[name] == () else DEFAULTS[name]
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hints[name]))
    return signature.replace(parameters=own)


def public(function: F) -> F:
    """List and describe each option, before the examples, and answer foreign keywords."""
    signature, lines = _spelt_out(function), []
    for name in (name for name in signature.parameters if name in OPTIONS):
        text = f"{OPTIONS[name].help} {OPTIONS[name].in_python}"
        lines += [name, *textwrap.wrap(text, 88, initial_indent="    ", subsequent_indent="    ")]
    start, *rest = re.split(r"(?=\n\n(?:Returns|Examples)\n)", inspect.getdoc(function) or "")
    heading = [] if "\nParameters\n" in start else ["", "Parameters", "----------"]
    function.__doc__ = "\n".join([start, *heading, *lines]) + "".join(rest)
    function.__signature__ = signature  # type: ignore[attr-defined]

    @showing_progress()
    @wraps(function)
    def guarded(*args: Any, **keywords: Any) -> Any:
        refuse_foreign(keywords)
        signature.bind(*args, **keywords)
        token = call_returned.set(returned := Event())
        try:
            return function(*args, **keywords)
        finally:
            returned.set()
            call_returned.reset(token)

    return cast(F, guarded)


# Each with the options that it may stand for, and what they are.
_OURS = {
    "alpha": {
        "lam": "the penalty, as in scikit-learn",
        "l1_ratio": "the mix, as in glmnet",
        "level": "the confidence level, which is 1 - alpha",
    },
    "alphas": {"lambdas": ""},
    **{name: {"folds": ""} for name in ("cv", "nfolds", "foldid")},
    "random_state": {"seed": ""},
    "sample_weight": {"weights": ""},
}


class ForeignKeyword(InferregError, TypeError):
    """A mistake in the request, and what Python raises for a keyword that does not exist."""


def refuse_foreign(given: Iterable[str]) -> None:
    for name in (name for name in given if name in _OURS):
        meanings = _OURS[name].items()
        ours = (f"{Remedy(keyword)}{what and f' for {what}'}" for keyword, what in meanings)
        raise ForeignKeyword(f"There is no {Remedy(name)} here. Use {'; or '.join(ours)}.")
