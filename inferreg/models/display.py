"""A heading, a table and notes, as text and as HTML."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from inferreg.formatting import escaped, figure, for_console, p_value
from inferreg.notes import Note


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "i":
        return column.map("{:,}".format)
    return column.map(p_value if column.name == "p_value" else figure)


@dataclass(frozen=True)
class Display:
    heading: Sequence[str]
    table: pd.DataFrame
    notes: Sequence[Note]

    def _shown(self) -> pd.DataFrame:
        table = self.table.dropna(axis=1, how="all")
        if "df" in table and table["df"].nunique() < 2:
            table = table.drop(columns="df")
        return table.apply(_as_text).rename(lambda name: escaped(str(name))).rename_axis(None)

    def without_notes(self, most_rows: int | None = None) -> str:
        if not len(self.table):
            return "\n".join(self.heading)
        return "\n".join([*self.heading, "", self._shown().to_string(max_rows=most_rows)])

    def text(self) -> str:
        return "\n\n".join(filter(None, [self.without_notes(60), "\n".join(map(str, self.notes))]))

    def html(self) -> str:
        title, *lines = map(html.escape, self.heading)
        notes = "".join(f"<p>{html.escape(str(note))}</p>" for note in self.notes)
        heading = f"<p><b>{title}</b><br>{'<br>'.join(lines)}</p>"
        table = self._shown().to_html(max_rows=60, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}{notes}</div>'


class Printable(ABC):
    @abstractmethod
    def _display(self) -> Display: ...

    def __repr__(self) -> str:
        return for_console(self._display().text())

    def _repr_html_(self) -> str:
        return self._display().html()


def display_of(item: Printable) -> Display:
    return item._display()
