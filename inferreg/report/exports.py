"""Tables as Markdown, LaTeX and CSV, in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from inferreg.formatting import figure, p_value, to_precision
from inferreg.options.checks import choice

FORMATS = ("markdown", "latex", "csv")
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", **{c: "\\" + c for c in "&%$#_{}"},
}  # fmt: skip


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _words(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value)
    if isinstance(value, int):
        return value
    text = _words(value)
    live = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if live else text  # a spreadsheet would run it as a formula


def _csv(table: pd.DataFrame) -> str:
    out = io.StringIO()
    rows = [table.columns, *table.itertuples(index=False)]
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return out.getvalue()


def readable(table: pd.DataFrame, text: Callable[[str], str] = str) -> pd.DataFrame:
    """Every cell as people read it, with `text` applied to those that are not numbers."""

    def cell(column: Any, value: Any) -> str:
        if not isinstance(value, float):
            return text(" ".join(_words(value).split()))
        if math.isnan(value):
            return ""
        return text(p_value(value)) if str(column).startswith("p_") else figure(value)

    return table.apply(lambda c: pd.Series([cell(c.name, v) for v in c.tolist()], c.index, object))


def _typeset(table: pd.DataFrame, format: str, texts: int = 0) -> str:
    """Numbers go to the right, as do the last `texts` columns."""
    text = _markdown_text if format == "markdown" else _latex_text
    right = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    right[len(right) - texts :] = [True] * texts
    head = [text(" ".join(str(name).split())) for name in table.columns]
    rows = readable(table, text).to_numpy().tolist()
    if format == "markdown":
        lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
        lines.insert(1, f"|{'|'.join('--:' if r else ':--' for r in right)}|")
    else:
        top, *body = (" & ".join(row) + r" \\" for row in (head, *rows))
        begin = rf"\begin{{tabular}}{{{''.join('lr'[r] for r in right)}}}"
        lines = [begin, r"\hline", top, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def export_frame(table: pd.DataFrame, format: str) -> str:
    """Any table; a named index becomes its first column. CSV keeps every column and digit."""
    table = table.reset_index(drop=table.index.name is None)
    return _csv(table) if format == "csv" else _typeset(table, format)


def _with_error(estimate: float, error: float) -> str:
    if math.isnan(error):
        return figure(estimate)
    return f"{to_precision(estimate, error)} ({to_precision(error, error)})"


def export(tables: Mapping[str, pd.DataFrame], format: str) -> str:
    """One model's table of estimates, or several side by side, standard errors in brackets."""
    format = choice("format", format, FORMATS)
    if len(tables) == 1:
        (table,) = tables.values()
        if format != "csv":
            table = table.dropna(axis=1, how="all")
            table = (
                table.drop(columns="df") if "df" in table and table["df"].nunique() < 2 else table
            )
        return export_frame(table, format)
    if format == "csv":
        parts = [t.dropna(axis=1, how="all").add_prefix(f"{name}_") for name, t in tables.items()]
        return export_frame(pd.concat(parts, axis=1).rename_axis("term"), format)
    cells = {
        name: pd.Series(map(_with_error, table["estimate"], table["std_error"]), table.index)
        for name, table in tables.items()
    }
    joined = pd.concat(cells, axis=1).fillna("").rename_axis("term")
    return _typeset(joined.reset_index(allow_duplicates=True), format, len(tables))
