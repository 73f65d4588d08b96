"""What a public function takes from the options: their help, and their names in other tools."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from threading import Event
from typing import Any, TypeVar, cast

from inferreg.errors import InferregError
from inferreg.options.declared import OPTIONS
from inferreg.options.remedies import Remedy
from inferreg.progress import with_progress

F = TypeVar("F", bound=Callable[..., Any])

# Until the public call in hand returns, its caller cannot have changed the data.
call_returned: ContextVar[Event | None] = ContextVar("call_returned", default=None)


def public(function: F) -> F:
    """Describe each option where the docstring says {options}, and answer foreign keywords."""
    lines = []
    for name in (name for name in inspect.signature(function).parameters if name in OPTIONS):
        text = f"{OPTIONS[name].help} {OPTIONS[name].in_python}"
        lines += [name, *textwrap.wrap(text, 88, initial_indent="    ", subsequent_indent="    ")]
    function.__doc__ = (inspect.getdoc(function) or "").replace("{options}", "\n".join(lines))

    @wraps(function)
    def guarded(*args: Any, **keywords: Any) -> Any:
        refuse_foreign(keywords)
        token = call_returned.set(returned := Event())
        try:
            return function(*args, **keywords)
        finally:
            returned.set()
            call_returned.reset(token)

    return cast(F, with_progress(guarded))


# Each with the options that it may stand for, and what they are.
_OURS = {
    "alpha": {
        "lam": "the penalty, as in scikit-learn",
        "l1_ratio": "the mix, as in glmnet",
        "level": "the confidence level, which is 1 - alpha",
    },
    "alphas": {"lambdas": ""},
    "cv": {"folds": ""},
    "nfolds": {"folds": ""},
    "foldid": {"folds": ""},
    "random_state": {"seed": ""},
    "sample_weight": {"weights": ""},
}


class ForeignKeyword(InferregError, TypeError):
    """A mistake in the request, and what Python raises for a keyword that does not exist."""


def refuse_foreign(given: Iterable[str]) -> None:
    for name in (name for name in given if name in _OURS):
        ours = (
            f"{Remedy(keyword)}{what and f' for {what}'}" for keyword, what in _OURS[name].items()
        )
        raise ForeignKeyword(f"There is no {Remedy(name)} here. Use {'; or '.join(ours)}.")
