"""The rows that lack a value: how those left out differ from the rest, and what was filled in."""

import math

from inferreg.formatting import MISSING
from inferreg.options.declared import INDICATOR
from inferreg.report import words
from inferreg.report.blocks import Block, Heading, Paragraph
from inferreg.report.numbers import Number, figure, percent, whole
from inferreg.report.tables import table
from inferreg.results.records import Balance, Results

_LARGE = 0.25  # standard deviations
_CLEAR = 2.5  # standard errors


def _named(results: Results, item: Balance) -> str:
    name = words.name(results, item.column)
    return name if item.level is None else f"{name} is {item.level}"


def _value(results: Results, item: Balance, value: float) -> str:
    if math.isnan(value):
        return MISSING
    if any(own.name == item.column and own.kind == "date" for own in results.encoding.inputs):
        return words.date(value) if item.level is None else percent(value)
    return figure(value) if item.level is None else percent(value)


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
    rows = [
        (
            _named(results, item),
            *(_value(results, item, value) for value in (item.kept, item.dropped)),
            whole(item.dropped_rows),
            Number(f"{item.gap:.2f}", item.gap) if math.isfinite(item.gap) else MISSING,
        )
        for item in items
    ]
    listed = table(
        "balance",
        "Means and shares, in the rows kept and in those left out.",
        ["Column", "Kept", "Left out|value", "Left out|rows with one", "Difference"],
        rows,
        marked=[i for i, item in enumerate(items) if _stands_out(results, item)],
        mark=f"a difference that is over {_LARGE}, and over {_CLEAR} standard errors.",
        footnote="The difference is in standard deviations. For labels, the level that differs "
        "most is shown.",
    )
    verdict = (
        balance_sentence(results) or "No column shows a difference that is both large and clear."
    )
    meaning = (
        "A difference in a predictor changes whom the results describe. Coefficients are biased "
        "if being left out goes with the response, among rows that are alike in the predictors. "
        "Values that are missing cannot be compared."
    )
    return [Heading("Rows kept, and rows left out"), Paragraph(f"{verdict} {meaning}"), listed]


def filled(results: Results) -> list[Block]:
    data = results.data
    if not data.filled_rows:
        return []
    counts = {words.name(results, name): n for name, n in data.filled_by_column.items()}
    counts |= {"Any of these": data.filled_rows} if len(counts) > 1 else {}
    rows = [(name, whole(n), percent(n / data.rows_used, 1)) for name, n in counts.items()]
    caption = "Values imputed."
    footnote = "Typical values, and the dots in charts, include the first set of imputed ones."
    if data.missing == INDICATOR:
        caption = "Values filled in."
        footnote = (
            "A number takes its median, and a further term marks the row as missing it. A label "
            "takes the level (missing)."
        )
    return [table("filled", caption, ["Column", "Rows", "Share"], rows, footnote=footnote)]
