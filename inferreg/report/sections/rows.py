"""Single rows: those that were left out, and those that the report names."""

import numpy as np

from inferreg.formatting import figure
from inferreg.report import words
from inferreg.report.blocks import Block, Fold, Heading, Paragraph
from inferreg.report.numbers import Number, percent, whole
from inferreg.report.summary import cause_phrase
from inferreg.report.tables import Table, table
from inferreg.results.records import Results
from inferreg.results.rows import NamedRow

_SWITCH = "--show-rows, or show_rows=True"
_COUNTING = "Data rows are counted from 1, without the header or any lines that are not data."
_REASONS = {
    "finding": "An association rests on it",
    "check": "Named under Checks",
    "pinned": "The fit passes exactly through it",
    "wild": "A model predicts it very badly",
    "influential": "One of the most influential",
    "example": "An example under Predictions",
}


def _rows_table(
    name: str,
    caption: str,
    head: list[str],
    rows: list[tuple[int, str, str, str]],
    footnote: str = "",
) -> Table:
    """Each row has its number, its place, and two texts. A column of blanks is left out."""
    head, styles = ["Data row", "In the data", *head], ["number", "place", "name", "name"]
    lines = [(Number(str(row), row), *texts) for row, *texts in rows]
    kept = [j for j in range(len(head)) if any(line[j] for line in lines)]
    return table(
        name,
        caption,
        [head[j] for j in kept],
        ([line[j] for j in kept] for line in lines),
        styles=[styles[j] for j in kept],
        footnote=f"{_COUNTING} {footnote}",
    )


def rows_left_out(results: Results) -> list[Block]:
    data = results.data
    if not data.dropped:
        return []
    causes = [
        (
            cause_phrase(item.cause).capitalize(),
            ", ".join(f"{words.name(results, name)} ({n:,})" for name, n in item.by_column.items()),
            whole(item.rows),
            percent(item.rows / data.rows_read, 1),
        )
        for item in data.dropped
    ]
    counted = table(
        "left-out",
        f"Rows left out, of the {data.rows_read:,} read.",
        ["Cause", "Where, and how often", "Rows", "Share"],
        causes,
        styles=("text", "name"),
        footnote="One row can be incomplete in several columns.",
    )
    if not data.left_out:
        return [counted]
    rows = [
        (
            own.row,
            own.place,
            cause_phrase(own.cause).capitalize(),
            words.names(results, own.columns),
        )
        for own in data.left_out
    ]
    total, label, rest = data.rows_read - data.rows_used, "Each row left out", ""
    if len(rows) < total:
        label = f"The first {len(rows):,} of the {total:,} rows left out"
        rest = "In Python, a fit's residuals are indexed by the rows that it used."
    return [
        counted,
        Fold(label, [_rows_table("rows-left-out", f"{label}.", ["Cause", "Where"], rows, rest)]),
    ]


def _influence(results: Results, named: NamedRow) -> str:
    record, said = results.linear or results.mixed, []
    if record and record.residuals and len(record.residuals.row):
        distances = record.residuals.cooks_distance[record.residuals.row == named.row]
        said = [f"Cook's distance {figure(d, 3)}" for d in distances if np.isfinite(d)]
    if named.share > 0.1:
        said.append(f"{percent(named.share)} of the unexplained variation")
    return f" ({'; '.join(said)})" if said else ""


def _why(results: Results, named: NamedRow) -> str:
    reasons = [r for r in named.reasons if not (r == "influential" and "check" in named.reasons)]
    said = ". ".join(_REASONS.get(reason, reason) for reason in reasons)
    return said + ("" if reasons == ["example"] else _influence(results, named))


def _cells(named: NamedRow) -> str:
    return "; ".join(f"{name} = {text or '(empty)'}" for name, text in named.cells.items())


def _rows_to_check(results: Results) -> list[Block]:
    named = (own for own in results.data.named if own.needs_checking)
    if not (rows := [(own.row, own.place, _why(results, own), "") for own in named]):
        return []
    footnote = f"Their values are shown only on request, with {_SWITCH}."
    listed = _rows_table("named-rows", "The rows to check.", ["Why", "Values"], rows, footnote)
    return [Heading("Single rows"), listed]


def rows_named(results: Results) -> list[Block]:
    data = results.data
    if not (data.shows_rows and data.named):
        return _rows_to_check(results)
    rows = [(own.row, own.place, _why(results, own), _cells(own)) for own in data.named]
    shown, footnote = {name for own in data.named for name in own.cells}, ""
    if any(
        not shown.intersection(results.encoding.predictors) <= set(own.cells) for own in data.named
    ):
        footnote = "Of the predictors, each row shows those in which it is most unusual."
    caption = "The rows that this report names"
    listed = _rows_table("named-rows", f"{caption}.", ["Why", "Values"], rows, footnote)
    is_routine = not any(own.needs_checking for own in data.named)
    reveals = "The table below shows real rows of the data."
    if not is_routine:
        reveals += (
            " A row that needs checking also shows up to three columns that the model does not "
            "use, which may identify it."
        )
    reveals += f" To share a report on confidential data, make it without {_SWITCH}."
    shown_as = Fold(f"{caption} ({len(rows)})", [listed]) if is_routine else listed
    return [Heading("Single rows"), Paragraph(reveals), shown_as]
