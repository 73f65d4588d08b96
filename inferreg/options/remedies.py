"""An option to try, spelt for whoever will read it: `cov="HC3"`, or `--cov HC3`."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from inferreg.options.declared import METHODS, OPTIONS, READING, ForwardFolds

Audience = Literal["python", "read_table", "shell"]
_audience: ContextVar[Audience] = ContextVar("audience", default="python")
_OTHER_FLAGS = {"kind": "interval", "method": "show"}  # of predict_interval and infer


def flag_words(option: str, value: object = None) -> list[str]:
    """An option and its value, as words of a command line."""
    name = "label" if option == "labels" else option.replace("_", "-")
    if isinstance(value, Mapping):
        return flag_words(option, [f"{column}={text}" for column, text in value.items()])
    if value is None:
        return [f"--{name}"]
    if option in OPTIONS and OPTIONS[option].kind is bool:
        return [f"--{name}" if value else f"--no-{name}"]
    if isinstance(value, list | tuple):
        return [word for item in value for word in flag_words(option, item)]
    text = f"forward:{value.k}" if isinstance(value, ForwardFolds) else str(value)
    return [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]


@dataclass(frozen=True)
class Remedy:
    option: str
    value: str | int | Sequence[str | float] | None = None  # None leaves the value to the user

    def __str__(self) -> str:
        if _audience.get() == "shell":
            flag = self.option if self.value in METHODS else _OTHER_FLAGS.get(self.option)
            return shlex.join(flag_words(flag or self.option, self.value))
        value = "" if self.value is None else json.dumps(self.value, ensure_ascii=False)
        value = str(self.value) if isinstance(self.value, bool) else value
        if self.option in READING and _audience.get() == "python":
            return f'read={{"{self.option}": {value or "..."}}}'
        return f"{self.option}={value}"


def bootstrap_of(term: str) -> str:
    if _audience.get() == "shell":
        return f"inferreg fit --show bootstrap {Remedy('focus', str(term))}"
    return f"the fit's bootstrap({json.dumps(str(term), ensure_ascii=False)})"


@contextmanager
def addressing(audience: Audience) -> Iterator[None]:
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


def _run_for(audience: Audience, task: Callable[[Any], Any], item: Any) -> Any:
    with addressing(audience):
        return task(item)


def with_audience(task: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The task, still addressing this audience when another thread or machine runs it."""
    return partial(_run_for, _audience.get(), task)
