"""Tables as Markdown, LaTeX, HTML, CSV and Word, in which users' text stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from inferreg import formatting
from inferreg.formatting import MISSING, escaped, figure, level_text, p_value, to_precision
from inferreg.report.tables import minus

FORMATS = ("markdown", "latex", "html", "csv")
SHOWN = ("std_error", "conf_int", "p_value")
_IN_CSV = {"conf_int": ["conf_low", "conf_high"]}
Facts = Mapping[str, Sequence[object]]
Tables = Mapping[str, pd.DataFrame]  # by model
Show = Collection[str] | None
Rows = list[list[str]]
_LATEX = str.maketrans({
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}", "×": r"\texttimes{}", **{c: "\\" + c for c in "&%$#_{}"},
})  # fmt: skip


def _markdown_text(text: str) -> str:
    text = re.sub(r"([\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _words(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _one_line(value: Any) -> str:
    return escaped(" ".join(_words(value).split()))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value)
    return value if isinstance(value, int) else formatting.for_spreadsheet(_words(value))


def readable(table: pd.DataFrame, text: Callable[[str], str] = str) -> pd.DataFrame:
    """Every cell as people read it, with `text` applied to those that are not numbers."""

    def cell(column: Any, value: Any) -> str:
        if not isinstance(value, float):
            return text(_one_line(value))
        if math.isnan(value):
            return ""
        return text(p_value(value)) if str(column).startswith("p_") else figure(value)

    return table.apply(lambda c: pd.Series([cell(c.name, v) for v in c.tolist()], c.index, object))


def _markdown(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (head, *body, *foot)]
    lines.insert(1, f"|{'|'.join('--:' if r else ':--' for r in right)}|\n")
    return "".join(lines)


def _latex(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> str:
    lines = [rf"\begin{{tabular}}{{{''.join('lr'[r] for r in right)}}}", r"\hline"]
    for part in ([head], body, *([foot] if foot else [])):
        lines += [*(" & ".join(row) + r" \\" for row in part), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _html(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> str:
    sides, lines = ["right" if r else "left" for r in right], ["<table>"]
    for part, tag, rows in (("thead", "th", [head]), ("tbody", "td", body), ("tfoot", "td", foot)):
        cell = f'<{tag} style="text-align:{{}}">{{}}</{tag}>'
        written = [f"<tr>{''.join(map(cell.format, sides, row))}</tr>" for row in rows]
        lines += [f"<{part}>", *written, f"</{part}>"] if rows else []
    return "\n".join([*lines, "</table>", ""])


def _docx(head: list[str], body: Rows, foot: Rows, right: list[bool]) -> bytes:
    from inferreg.report.outputs.word import table_docx

    body = [[name, *map(minus, figures)] for name, *figures in body]
    return table_docx(["Term", *head[1:]], body, foot, right)


_TYPESETTERS: dict[str, tuple[Callable[[str], str], Callable[..., str | bytes]]] = {
    "markdown": (_markdown_text, _markdown),
    "latex": (lambda text: text.translate(_LATEX), _latex),
    "html": (html.escape, _html),
    "docx": (str, _docx),
}


def _typeset(table: pd.DataFrame, format: str, right: list[bool], foot: Rows) -> Any:
    text, lay_out = _TYPESETTERS[format]
    head, *below = ([text(_one_line(c)) for c in row] for row in (table.columns, *foot))
    return lay_out(head, readable(table, text).to_numpy().tolist(), below, right)


def export_frame(table: pd.DataFrame, format: str) -> str:
    """Any table; a named index becomes its first column. CSV keeps every column and digit."""
    table = table.reset_index(drop=table.index.name is None)
    if format != "csv":
        return _typeset(table, format, list(map(pd.api.types.is_numeric_dtype, table.dtypes)), [])
    out, rows = io.StringIO(), [table.columns, *table.itertuples(index=False)]
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return out.getvalue()


def _columns(
    table: pd.DataFrame, name: str, start: str, show: Collection[str], level: float
) -> dict[str, list[str]]:
    """By heading. Under a `name` it brackets its errors. The others begin with `start`."""

    def rounded(column: str) -> list[str]:
        return list(map(to_precision, table[column], table["std_error"]))

    def joined(form: str, first: str, second: str) -> list[str]:
        pairs = zip(rounded(first), rounded(second), strict=True)
        return [one if other == MISSING else form.format(one, other) for one, other in pairs]

    is_bracketed = name and "std_error" in show
    estimates = joined("{} ({})", "estimate", "std_error") if is_bracketed else rounded("estimate")
    found = {
        "std_error": ("SE", [] if name else rounded("std_error")),
        "conf_int": (f"{level_text(level)} CI", joined("{} to {}", "conf_low", "conf_high")),
        "p_value": ("p", list(map(p_value, table["p_value"]))),
    }
    shown = (found[kind] for kind in SHOWN if kind in show)
    others = {start + heading: cells for heading, cells in shown if set(cells) - {MISSING}}
    return {name or "Estimate": estimates} | others


def _fact(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _csv(tables: Tables, facts: Facts, order: Sequence[str] | None, show: Show) -> str:
    if show is not None:
        kept = [c for kind in SHOWN if kind in show for c in _IN_CSV.get(kind, [kind])]
        tables = {name: table[["estimate", *kept]] for name, table in tables.items()}
    if len(tables) == 1 and not facts:
        return export_frame(next(iter(tables.values())), "csv")
    filled = (t.dropna(axis=1, how="all") if len(t) else t[["estimate"]] for t in tables.values())
    parts = [t.add_prefix(f"{name}_") for name, t in zip(tables, filled, strict=True)]
    joined = pd.concat(parts, axis=1).reindex(order)
    if facts:
        headings = [f"{name}_estimate" for name in tables]
        below = pd.DataFrame(list(facts.values()), list(facts), headings, object)
        joined = pd.concat([joined.astype(object), below])
    return export_frame(joined.rename_axis("term"), "csv")


def export(
    tables: Tables,
    format: str,
    facts: Facts | None = None,
    order: Sequence[str] | None = None,
    show: Show = None,
    level: float = 0.95,
) -> Any:
    """One model's table of estimates, or several side by side, standard errors in brackets.

    `facts` are further rows, with a value for each model; with them even one model is set out as a
    column. `order` is that of the terms. `show` is what stands beside the estimates.
    The table is text, or for Word bytes.
    """
    facts = facts or {}
    is_alone = len(tables) == 1 and not facts
    if format == "csv":
        return _csv(tables, facts, order, show)
    if is_alone and show is None and format != "docx":
        (table,) = (table.dropna(axis=1, how="all") for table in tables.values())
        has_one_df = "df" in table and table["df"].nunique() < 2
        return export_frame(table.drop(columns="df") if has_one_df else table, format)
    if show is None:
        show = SHOWN if is_alone else SHOWN[:1]
    parts = []
    for name, table in tables.items():
        heading, start = "" if is_alone else name, f"{name}: " * (len(tables) > 1)
        columns = _columns(table, heading, start, show, level)
        parts.append(pd.DataFrame(columns, table.index, dtype=object))
    joined = pd.concat(parts, axis=1).reindex(order).fillna("").rename_axis("term")
    foot = [[name] for name in facts]
    for row, values in zip(foot, facts.values(), strict=True):
        for part, value in zip(parts, values, strict=True):
            row += [_fact(value), *[""] * (part.shape[1] - 1)]
    right = [False, *[True] * joined.shape[1]]
    return _typeset(joined.reset_index(allow_duplicates=True), format, right, foot)
