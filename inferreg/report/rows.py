"""The data's rows: those left out and how they differ, those filled in, and those named."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from inferreg.data.rows.inputs import Balance
from inferreg.formatting import MISSING, count
from inferreg.options.declared import INDICATOR
from inferreg.report import words
from inferreg.report.blocks import Block, Fold, Paragraph
from inferreg.report.description import described
from inferreg.report.tables import Number, Row, Table, figure, percent, table, whole
from inferreg.results.records import NamedRow, Results

_LARGE = 0.25  # standard deviations
_CLEAR = 2.5  # standard errors


def _balance_row(results: Results, item: Balance) -> Row:
    def shown(value: float) -> str:
        if math.isnan(value):
            return MISSING
        if item.level is not None:
            return percent(value)
        return (words.date if words.is_of_kind(results, item.column, "date") else figure)(value)

    name = words.name(results, item.column)
    if item.level is not None:
        name += f" is {results.naming.level(item.column, item.level)}"
    cells = {
        "Column": name,
        "Kept": shown(item.kept),
        "Left out|value": shown(item.dropped),
        "Left out|rows with one": whole(item.dropped_rows),
        "Difference": Number(f"{item.gap:.2f}", item.gap) if math.isfinite(item.gap) else MISSING,
    }
    return Row(cells, _stands_out(results, item))


def _stands_out(results: Results, item: Balance) -> bool:
    error = math.sqrt(1 / results.data.rows_used + 1 / (item.dropped_rows or math.nan))
    return abs(item.gap) > max(_LARGE, _CLEAR * error)


def balance_sentence(results: Results) -> str:
    """Empty unless the rows left out are clearly unlike the others."""
    unlike = [item for item in results.data.balance if _stands_out(results, item)]
    unlike.sort(key=lambda item: -abs(item.gap))
    names = words.names(results, (item.column for item in unlike), 3)
    return f"Those left out differ from the rest in {names}." if unlike else ""


def balance(results: Results) -> list[Block]:
    if not (items := results.data.balance):
        return []
    caption = "Means and shares, in the rows kept and in those left out."
    rows = [_balance_row(results, item) for item in items]
    footnote = "The difference is in standard deviations. "
    footnote += "For labels, the level that differs most is shown."
    mark = f"a difference that is over {_LARGE}, and over {_CLEAR} standard errors."
    styles = {"Kept": "number", "Left out|value": "number"}  # though they may be dates
    listed = table("balance", caption, rows, footnote, mark, styles)
    alike = "No column shows a difference that is both large and significant."
    meaning = (
        "A difference in a predictor changes whom the results describe. Coefficients are biased "
        "if being left out goes with the response, among rows that are alike in the predictors. "
        "Values that are missing cannot be compared."
    )
    return [Paragraph(f"{balance_sentence(results) or alike} {meaning}"), listed]


def rows_and_share(rows: int, total: int) -> dict[str, str]:
    return {"Rows": whole(rows), "Share": percent(rows / total, 1)}


def filled(results: Results) -> Table:
    data = results.data
    counts = {words.name(results, name): n for name, n in data.filled_by_column.items()}
    counts |= {"Any of these": data.filled_rows} if len(counts) > 1 else {}
    rows = [{"Column": name, **rows_and_share(n, data.rows_used)} for name, n in counts.items()]
    caption = "Values imputed."
    footnote = "Typical values, and the dots in charts, include the first set of imputed ones."
    if data.missing == INDICATOR:
        caption = "Values filled in."
        footnote = "A number takes its median, and a further term marks the row as missing it. "
        footnote += "A label takes the level (missing)."
    return table("filled", caption, rows if data.filled_rows else [], footnote)


_SWITCH = "--show-rows, or show_rows=True"
_COUNTING = "Data rows are counted from 1, without the header or any lines that are not data."
_REASONS = {
    "finding": "An association rests on it",
    "check": "It is influential",
    "extreme": "It has an extreme residual",
    "pinned": "The fit passes exactly through it",
    "wild": "A model predicts it very badly",
    "influential": "One of the most influential",
    "example": "An example of a prediction",
}


def _rows_table(
    name: str, caption: str, rows: Sequence[tuple[int, str, dict[str, str]]], footnote: str
) -> Table:
    """Each row has its number, its place, and further cells. A column of blanks is left out."""
    full = [{"Data row": Number(str(n), n), "In the data": at, **rest} for n, at, rest in rows]
    kept = [key for key in full[0] if any(cells[key] for cells in full)]
    shown = ({key: cells[key] for key in kept} for cells in full)
    return table(name, caption, shown, f"{_COUNTING} {footnote}", styles={"In the data": "place"})


def rows_left_out(results: Results) -> list[Block]:
    data, causes, rows = results.data, [], []
    for item in data.dropped:
        where = ", ".join(f"{words.name(results, c)} ({n:,})" for c, n in item.by_column.items())
        cells = {"Cause": cause_phrase(item.cause).capitalize(), "Where, and how often": where}
        causes.append(cells | rows_and_share(item.rows, data.rows_read))
    caption = f"Rows left out, of the {data.rows_read:,} read."
    counted = table("left-out", caption, causes, "One row can be incomplete in several columns.")
    if not (causes and data.left_out):
        return [counted]
    for row in data.left_out:
        cause, where = cause_phrase(row.cause).capitalize(), words.names(results, row.columns)
        rows.append((row.row, row.place, {"Cause": cause, "Where": where}))
    total, label, rest = data.rows_read - data.rows_used, "Each row left out", ""
    if len(rows) < total:
        label = f"The first {len(rows):,} of the {total:,} rows left out"
        rest = "In Python, a fit's residuals are indexed by the rows that it used."
    return [counted, Fold(label, [_rows_table("rows-left-out", f"{label}.", rows, rest)])]


def _why(results: Results, named: NamedRow) -> str:
    reasons = [r for r in named.reasons if not (r == "influential" and "check" in named.reasons)]
    why, record, said = ". ".join(_REASONS.get(r, r) for r in reasons), results.linear, []
    if record and record.residuals and len(record.residuals.row):
        distances = record.residuals.cooks_distance[record.residuals.row == named.row]
        said = [f"Cook's distance {figure(d, 3)}" for d in distances if np.isfinite(d)]
    if named.share > 0.1:
        said.append(f"{percent(named.share)} of the residual variance")
    return f"{why} ({'; '.join(said)})" if said and reasons != ["example"] else why


def _cells(named: NamedRow) -> str:
    return "; ".join(f"{name} = {text or '(empty)'}" for name, text in named.cells.items())


def _rows_to_check(results: Results) -> list[Block]:
    named = (row for row in results.data.named if row.needs_checking)
    if not (rows := [(row.row, row.place, {"Why": _why(results, row)}) for row in named]):
        return []
    footnote = f"Their values are shown only on request, with {_SWITCH}."
    listed = _rows_table("named-rows", "The rows to check.", rows, footnote)
    return [Fold(f"The rows to check ({len(rows)})", [listed], printed=True)]


def rows_named(results: Results) -> list[Block]:
    data = results.data
    if not (data.shows_rows and data.named):
        return _rows_to_check(results)
    rows = [(r.row, r.place, {"Why": _why(results, r), "Values": _cells(r)}) for r in data.named]
    shown = {name for row in data.named for name in row.cells} & set(results.encoding.predictors)
    footnote = ""
    if not all(shown <= set(row.cells) for row in data.named):
        footnote = "Of the predictors, each row shows those in which it is most unusual."
    caption = "The rows that this report names"
    listed = _rows_table("named-rows", f"{caption}.", rows, footnote)
    is_routine = not any(row.needs_checking for row in data.named)
    reveals = "The table below shows real rows of the data."
    if not is_routine:
        reveals += (
            " A row that needs checking also shows up to three columns that the model does not "
            "use, which may identify it."
        )
    reveals += f" To share a report on confidential data, make it without {_SWITCH}."
    shown_as = Fold(f"{caption} ({len(rows)})", [listed]) if is_routine else listed
    return [Paragraph(reveals), shown_as]


_CAUSES = {
    "excluded": "not meeting the condition",
    "missing": "missing values",
    "zero_weight": "a weight of zero",
    "no_earlier": "having no earlier value",
    "undefined": "a transform that is undefined there",
    "alone": "being alone in a group",
}


def cause_phrase(cause: str) -> str:
    return _CAUSES.get(cause, cause)


def rows_sentence(results: Results) -> str:
    data = results.data
    text = f"{data.rows_used:,} of {count(data.rows_read, 'row')} were used."
    for dropped in data.dropped:
        columns = [name for name, _ in Counter(dropped.by_column).most_common()]
        how = "most often in" if len(columns) > 1 else "in"
        is_outcome = columns[:1] == results.encoding.response.node.columns()
        name = words.outcome(results, True) if is_outcome else words.names(results, columns[:1])
        where = f", {how} {name}" if columns else ""
        where = f" {columns[0]}" if dropped.cause == "excluded" else where
        where = "" if dropped.cause in ("no_earlier", "alone") else where
        verb = "was" if dropped.rows == 1 else "were"
        text += f" {dropped.rows:,} {verb} left out for {cause_phrase(dropped.cause)}{where}."
    filled = ""
    if data.filled_rows:
        how = described(results).filled()
        filled = f"Gaps in {data.filled_rows:,} of the rows used were {how}."
    if data.weights:
        text += f" Rows are weighted by {words.name(results, data.weights)}."
    if data.counts:
        text += f" Each row of the data counts as often as {words.name(results, data.counts)} says."
    return " ".join(filter(None, [text, balance_sentence(results), filled]))
