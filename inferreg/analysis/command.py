"""The command, or the Python call, that makes an analysis again."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inferreg.data.design.folds import ForwardFolds

_FLAGS = {"relax": "--relax", "standardize": "--no-standardize", "intercept": "--no-intercept"}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _simple(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and len(value) <= 200 else [value]
    return all(isinstance(item, str | int | float | ForwardFolds | os.PathLike) for item in items)


def rerun_command(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Files are named without their folders, so that a report is the same wherever it is made."""
    changed: dict[str, Any] = {
        name: Path(value).name if name == "test" and _is_path(value) else value
        for name, value in arguments.items()
        if name in defaults
        and value is not None
        and not (_simple(value) and value == defaults[name])
    }
    read = {
        name: value
        for name, value in (changed.pop("read", None) or {}).items()
        if value not in (None, [], ())
    }
    formula, data = arguments["formula"], arguments["data"]
    if _is_path(data) and all(map(_simple, changed.values())):
        words = ["inferreg", "report", Path(data).name, "-f", formula]
        for name, value in (changed | read).items():
            words += _flag(name, value)
        return shlex.join(words)
    shown = [
        f"{name}={value!r}" if _simple(value) else f"{name}={name}"
        for name, value in changed.items()
    ]
    shown = [word.replace("ForwardFolds(k=", "ir.forward_folds(") for word in shown]
    given = [repr(formula), "data"] if formula else []
    return f"ir.analyze({', '.join([*given, *shown, *([f'read={read!r}'] if read else [])])})"


def _flag(name: str, value: Any) -> list[str]:
    if name in _FLAGS:
        return [_FLAGS[name]]
    if isinstance(value, ForwardFolds):
        return ["--folds", f"forward:{value.k}"]
    flag, values = (
        f"--{name.replace('_', '-')}",
        value if isinstance(value, list | tuple) else [value],
    )
    return [
        word
        for item in values
        for word in ([f"{flag}={item}"] if str(item).startswith("-") else [flag, str(item)])
    ]
