"""Column names: checking a table's, and finding the one that a user means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from inferreg.formatting import quoted
from inferreg.notes import InferregError, Remedy, suggestion

_COPY = re.compile(r" \(copy \d+\)$")


def _loose(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


class Names:
    """Finds the column that a user means: exactly, or else without regard to case or spaces."""

    def __init__(
        self, names: Sequence[str], other_names: Mapping[str, int] | None = None, hint: str = ""
    ) -> None:
        self.all, self._hint = tuple(names), hint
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
        raise InferregError(f"There is no column '{name}'.{advice}{hint}{self._hint}")


def checked_names(names: Sequence[Any], where: str) -> tuple[str, ...]:
    """A repeated name is told apart, so that it is an error only in a column that is used."""
    if not len(names):
        raise InferregError(f"{where} has no columns.")
    seen, found = Counter[str](), []
    for name in (str(name).strip() for name in names):
        seen[name] += 1
        found.append(f"{name} (copy {seen[name]})" if seen[name] > 1 else name)
    return tuple(found)


def repeated_names(names: Sequence[str]) -> dict[str, str]:
    """Those that `checked_names` told apart, each with the name that it has in the data."""
    stems = {name: _COPY.sub("", name) for name in names if name.endswith(")")}
    known = set(names) if stems else set()
    copies = {name: stem for name, stem in stems.items() if stem != name and stem in known}
    return {original: original for original in copies.values()} | copies
