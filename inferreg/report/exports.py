"""Tables as Markdown, LaTeX, HTML and CSV, in which users' text stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from inferreg.formatting import figure, p_value, to_precision
from inferreg.inert import escaped, for_spreadsheet
from inferreg.options.checks import choice

FORMATS = ("markdown", "latex", "html", "csv")
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}", "×": r"\texttimes{}", **{c: "\\" + c for c in "&%$#_{}"},
}  # fmt: skip


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _words(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _one_line(value: Any) -> str:
    return escaped(" ".join(_words(value).split()))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value)
    if isinstance(value, int):
        return value
    return for_spreadsheet(_words(value))


def _csv(table: pd.DataFrame) -> str:
    out = io.StringIO()
    rows = [table.columns, *table.itertuples(index=False)]
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return out.getvalue()


def readable(table: pd.DataFrame, text: Callable[[str], str] = str) -> pd.DataFrame:
    """Every cell as people read it, with `text` applied to those that are not numbers."""

    def cell(column: Any, value: Any) -> str:
        if not isinstance(value, float):
            return text(_one_line(value))
        if math.isnan(value):
            return ""
        return text(p_value(value)) if str(column).startswith("p_") else figure(value)

    return table.apply(lambda c: pd.Series([cell(c.name, v) for v in c.tolist()], c.index, object))


Rows = list[list[str]]


def _markdown(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (head, *body, *foot)]
    lines.insert(1, f"|{'|'.join('--:' if r else ':--' for r in right)}|")
    return lines


def _latex(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> list[str]:
    lines = [rf"\begin{{tabular}}{{{''.join('lr'[r] for r in right)}}}", r"\hline"]
    for part in ([head], body, *([foot] if foot else [])):
        lines += [*(" & ".join(row) + r" \\" for row in part), r"\hline"]
    return [*lines, r"\end{tabular}"]


def _html(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> list[str]:
    sides, lines = ["right" if r else "left" for r in right], ["<table>"]
    for part, tag, rows in (("thead", "th", [head]), ("tbody", "td", body), ("tfoot", "td", foot)):
        cell = f'<{tag} style="text-align:{{}}">{{}}</{tag}>'
        written = [f"<tr>{''.join(map(cell.format, sides, row))}</tr>" for row in rows]
        lines += [f"<{part}>", *written, f"</{part}>"] if rows else []
    return [*lines, "</table>"]


_TYPESETTERS: dict[str, tuple[Callable[[str], str], Callable[..., list[str]]]] = {
    "markdown": (_markdown_text, _markdown),
    "latex": (_latex_text, _latex),
    "html": (html.escape, _html),
}


def _typeset(
    table: pd.DataFrame, format: str, texts: int = 0, foot: Sequence[list[str]] = ()
) -> str:
    """Numbers go to the right, as do the last `texts` columns."""
    text, lay_out = _TYPESETTERS[format]
    right = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    right[len(right) - texts :] = [True] * texts
    head, *below = ([text(_one_line(c)) for c in row] for row in (table.columns, *foot))
    return "\n".join(lay_out(head, readable(table, text).to_numpy().tolist(), below, right)) + "\n"


def export_frame(table: pd.DataFrame, format: str) -> str:
    """Any table; a named index becomes its first column. CSV keeps every column and digit."""
    table = table.reset_index(drop=table.index.name is None)
    return _csv(table) if format == "csv" else _typeset(table, format)


def _with_error(estimate: float, error: float) -> str:
    if math.isnan(error):
        return figure(estimate)
    return f"{to_precision(estimate, error)} ({to_precision(error, error)})"


def _one_column(table: pd.DataFrame) -> pd.Series:
    return pd.Series(map(_with_error, table["estimate"], table["std_error"]), table.index, object)


def _fact(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def export(
    tables: Mapping[str, pd.DataFrame],
    format: str,
    facts: Mapping[str, Sequence[object]] | None = None,
    order: Sequence[str] | None = None,
) -> str:
    """One model's table of estimates, or several side by side, standard errors in brackets.

    `facts` are further rows, with a value for each model; with them even one model is set out as a
    column. `order` is that of the terms.
    """
    format, facts = choice("format", format, FORMATS), facts or {}
    if len(tables) == 1 and not facts:
        (table,) = tables.values()
        if format != "csv":
            table = table.dropna(axis=1, how="all")
            table = (
                table.drop(columns="df") if "df" in table and table["df"].nunique() < 2 else table
            )
        return export_frame(table, format)
    if format == "csv":
        parts = [
            (t.dropna(axis=1, how="all") if len(t) else t[["estimate"]]).add_prefix(f"{name}_")
            for name, t in tables.items()
        ]
        joined = pd.concat(parts, axis=1).reindex(order)
        if facts:
            below = pd.DataFrame(
                list(facts.values()), list(facts), [f"{n}_estimate" for n in tables], object
            )
            joined = pd.concat([joined.astype(object), below])
        return export_frame(joined.rename_axis("term"), format)
    cells = {name: _one_column(table) for name, table in tables.items()}
    joined = pd.concat(cells, axis=1).reindex(order).fillna("").rename_axis("term")
    foot = [[name, *map(_fact, values)] for name, values in facts.items()]
    return _typeset(joined.reset_index(allow_duplicates=True), format, len(tables), foot)
