"""The command, or the Python call, that makes an analysis again."""

import os
import shlex
from itertools import starmap
from pathlib import Path
from typing import Any

from inferreg.options.checks import texts
from inferreg.options.declared import OPTIONS, ForwardFolds, Request, Settings, is_default
from inferreg.options.remedies import flag_words

_BY_ROW = ("X", "y", "weights", "cluster", "time", "folds")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _simple(name: str, value: Any) -> bool:
    """Whether to spell it out. A value for each row is data, however short the list."""
    if name in _BY_ROW and isinstance(value, list | tuple) and len(value) > 3:
        return False
    value = list(value.values()) if isinstance(value, dict) else value
    items = value if isinstance(value, list | tuple) and len(value) <= 200 else [value]
    return all(isinstance(item, str | int | float | ForwardFolds | os.PathLike) for item in items)


def _in_python(name: str, value: Any) -> str:
    if isinstance(value, ForwardFolds):
        return f"{name}=ir.forward_folds({value.k})"
    return f"{name}={value!r}" if _simple(name, value) else f"{name}={name}"


def rerun_command(request: Request, settings: Settings) -> str:
    """Files are named without their folders, so that a report is the same wherever it is made."""
    given: dict[str, Any] = {**vars(request), **settings.given}
    formula, data, read = (given.pop(name) for name in ("formula", "data", "read"))
    changed = {n: given[n] for n in OPTIONS if n in given and not is_default(n, given[n])}
    if _is_path(changed.get("test")):
        changed["test"] = Path(changed["test"]).name
    read = {name: value for name, value in (read or {}).items() if value not in (None, [], ())}
    if _is_path(data) and all(starmap(_simple, changed.items())):
        others = flag_words("formula", texts("candidates", changed.pop("candidates", ())))
        flags = (word for item in (changed | read).items() for word in flag_words(*item))
        return shlex.join(["inferreg", "report", Path(data).name, *others, "-f", formula, *flags])
    words = [repr(formula), "data"] if formula else []
    words += [_in_python(name, value) for name, value in changed.items()]
    if read:
        words.append(f"read={read!r}")
    return f"ir.analyze({', '.join(words)})"
