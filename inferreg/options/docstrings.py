"""The Parameters section of a public function's docstring, from the options' own help."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from inferreg.options.declared import OPTIONS

F = TypeVar("F", bound=Callable[..., Any])


def documented(function: F) -> F:
    """Describe each option where the docstring says {options}."""
    lines = []
    for name in (name for name in inspect.signature(function).parameters if name in OPTIONS):
        text = f"{OPTIONS[name].help} {OPTIONS[name].in_python}"
        lines += [name, *textwrap.wrap(text, 88, initial_indent="    ", subsequent_indent="    ")]
    function.__doc__ = (inspect.getdoc(function) or "").replace("{options}", "\n".join(lines))
    return function
