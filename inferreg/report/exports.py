"""Tables for a paper, as Markdown, LaTeX, HTML and CSV, in which users' text stays text."""

import csv
import html
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from inferreg.errors import InferregError, suggestion
from inferreg.formatting import escaped, figure, for_spreadsheet, p_value, quoted, to_precision
from inferreg.notes import Note, remark
from inferreg.options import checks
from inferreg.results.naming import Naming
from inferreg.results.structure import Structure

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
    format, facts = checks.choice("format", format, FORMATS), facts or {}
    if len(tables) == 1 and not facts:
        (table,) = tables.values()
        if format != "csv":
            table = table.dropna(axis=1, how="all")
            if "df" in table and table["df"].nunique() < 2:
                table = table.drop(columns="df")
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
    cells = {
        name: pd.Series(map(_with_error, t["estimate"], t["std_error"]), t.index, object)
        for name, t in tables.items()
    }
    joined = pd.concat(cells, axis=1).reindex(order).fillna("").rename_axis("term")
    foot = [[name, *map(_fact, values)] for name, values in facts.items()]
    return _typeset(joined.reset_index(allow_duplicates=True), format, len(tables), foot)


_ERRORS = "Standard errors"


@dataclass(frozen=True)
class FitColumn:
    table: pd.DataFrame
    naming: Naming | None = None
    rows: int | None = None
    weights: str | None = None
    structure: Structure = Structure()
    errors: str = ""  # their kind, if the fit has any
    r_squared: float = math.nan
    is_centred: bool = True

    def meaning_of(self, coefficient: str) -> object:
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return known.meaning if known else coefficient

    def names_of(self, coefficient: str) -> set[str]:
        """Its own, its term's, and those of the columns behind it."""
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return {coefficient, known.term, *known.columns} if known else {coefficient}


@dataclass(frozen=True)
class TableOptions:
    keep: tuple[str, ...] | None
    drop: tuple[str, ...]
    labels: Mapping[str, str] | None
    statistics: bool

    @classmethod
    def checked(cls, keep: Any, drop: Any, labels: Any, statistics: Any) -> "TableOptions":
        return cls(
            None if keep is None else checks.texts("keep", keep),
            () if drop is None else checks.texts("drop", drop),
            None if labels is None else checks.text_mapping("labels", labels),
            checks.true_or_false("statistics", statistics),
        )

    def rank(self, names: set[str]) -> int | None:
        """Of a row with these names; None if it is not shown."""
        if not names.isdisjoint(self.drop):
            return None
        if self.keep is None:
            return 0
        return next((i for i, name in enumerate(self.keep) if name in names), None)


def _check_names(columns: Mapping[str, FitColumn], options: TableOptions) -> list[Note]:
    known = sorted({n for c in columns.values() for row in c.table.index for n in c.names_of(row)})
    for option, names in (("keep", options.keep or ()), ("drop", options.drop)):
        if unknown := [name for name in names if name not in known]:
            raise InferregError(
                f"{option} names {quoted(unknown)}, but no fit has such a coefficient, term or "
                f"column.{suggestion(unknown[0], known)}"
            )
    # Labels for a whole data set are no mistake, but one that differs only slightly may be.
    unlabelled = [name for name in known if name not in (options.labels or ())]
    return [
        remark("option_unused", f"labels names '{name}', which is in no row.{hint}")
        for name in options.labels or ()
        if name not in known and (hint := suggestion(name, unlabelled))
    ]


def _row_names(column: FitColumn, labels: Mapping[str, str] | None) -> list[str]:
    names = column.table.index.tolist()
    if labels is None:
        return names
    naming = column.naming
    shown = [labels.get(name, naming.label(name) if naming else name) for name in names]
    for label in (label for label, times in Counter(shown).items() if times > 1):
        raise InferregError(f"labels gives two coefficients of one fit the name '{label}'.")
    return shown


def _facts(column: FitColumn) -> dict[str, Any]:
    if not (naming := column.naming):
        return {}
    shares, others = column.structure.labelled(naming, has_errors=bool(column.errors))
    return {
        "Response": naming.factor(naming.encoding.response),
        "Rows": column.rows,
        "R²": column.r_squared if column.is_centred else math.nan,
        "R², about zero": math.nan if column.is_centred else column.r_squared,
        **shares,
        _ERRORS: column.errors,
        **others,
        "Weights": "" if column.weights is None else naming.column(column.weights or "given"),
    }


def _foot(columns: Sequence[FitColumn]) -> dict[str, list[Any]]:
    """Only the facts that some fit has."""
    each = [_facts(column) for column in columns]
    rows = {name: [facts.get(name, "") for facts in each] for name in max(each, key=len)}
    return {name: row for name, row in rows.items() if any(v != "" and v == v for v in row)}


def paper_table(
    columns: Mapping[str, FitColumn], format: str, options: TableOptions
) -> tuple[str, list[Note]]:
    format = checks.choice("format", format, FORMATS)
    notes = _check_names(columns, options)
    tables, ranks, shown = {}, dict[str, int](), []
    # One fit's a:b is another's b:a. Their row has the first's name, and answers to both.
    spellings, first_names = defaultdict[object, set[str]](set), dict[object, str]()
    for column in columns.values():
        for row in column.table.index:
            spellings[column.meaning_of(row)] |= column.names_of(row)
            if options.labels and row in options.labels:
                first_names.setdefault(column.meaning_of(row), options.labels[row])
    for title, column in columns.items():
        if column.naming and options.labels:
            labels = {**column.naming.labels, **options.labels}
            column = replace(column, naming=replace(column.naming, labels=labels))
        meanings = list(map(column.meaning_of, column.table.index))
        row_names = _row_names(column, options.labels)
        names = list(map(first_names.setdefault, meanings, row_names))
        names = names if len(set(names)) == len(names) else row_names
        placed = (options.rank(spellings[meaning]) for meaning in meanings)
        kept = {name: rank for name, rank in zip(names, placed, strict=True) if rank is not None}
        table = column.table.set_axis(pd.Index(names, name=column.table.index.name))
        tables[title], ranks = table.loc[sorted(kept, key=kept.__getitem__)], ranks | kept
        shown.append(column)
    if not ranks and (options.drop or options.keep is not None):
        raise InferregError("keep and drop leave no coefficient to show.")
    foot = _foot(shown)
    kinds = list(dict.fromkeys(column.errors for column in shown if column.errors))
    if not options.statistics:
        # A program may be reading the CSV, so that gets a caution rather than another row.
        foot = {_ERRORS: foot[_ERRORS]} if kinds[1:] and format != "csv" else {}
        message = (
            f"These fits have different kinds of standard errors: {'; '.join(kinds)}. To say so in "
            "the table, pass statistics=True."
        )
        notes += [remark("errors_differ", message)] if kinds[1:] and not foot else []
    return export(tables, format, foot, sorted(ranks, key=ranks.__getitem__)), notes
