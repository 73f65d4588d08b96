"""What a public function takes from the options: their help, and their names in other tools."""

import inspect
import textwrap
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from threading import Event
from typing import Any, TypeVar, cast

from inferreg.options.declared import OPTIONS
from inferreg.options.foreign import refuse_foreign
from inferreg.status import with_progress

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
