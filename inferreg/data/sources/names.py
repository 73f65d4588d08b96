"""Column names: checking a table's, and finding the one that a user means."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.options.remedies import Remedy


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Names:
    """Finds the column that a user means: exactly, or else without regard to case or spaces."""

    def __init__(self, names: Sequence[str], other_names: Mapping[str, int] | None = None) -> None:
        self.all = tuple(names)
        self._rows = {_loose(name): row for name, row in (other_names or {}).items()}
        self._near: dict[str, list[str]] = {}
        for name in names:
            self._near.setdefault(_loose(name), []).append(name)

    def get(self, name: str) -> str | None:
        near = self._near.get(_loose(name), [])
        if name.strip() in near:
            return name.strip()
        if len(near) > 1:
            raise InferregError(f"'{name}' could be column {quoted(near)}. Spell it exactly.")
        return near[0] if near else None

    def find(self, name: str, hint: str = "") -> str:
        if (found := self.get(name)) is not None:
            return found
        advice = suggestion(name, self.all) or f" The columns are {quoted(self.all, 10)}."
        if row := self._rows.get(_loose(name)):
            remedy = Remedy("header_row", row)
            hint += f" If the column names are in row {row} of the file, pass {remedy}."
        if len(self.all) == 1 and len(self.all[0].split()) > 1:
            hint += f" If spaces separate the file's columns, pass {Remedy('sep', 'space')}."
        raise InferregError(f"There is no column '{name}'.{advice}{hint}")


def checked_names(names: Sequence[Any], where: str) -> tuple[str, ...]:
    trimmed = tuple(str(name).strip() for name in names)
    repeated = pd.Index(trimmed)[pd.Index(trimmed).duplicated()].unique()
    if len(repeated):
        raise InferregError(f"{where} has duplicate column names: {quoted(repeated)}. Rename them.")
    if not trimmed:
        raise InferregError(f"{where} has no columns.")
    return trimmed
