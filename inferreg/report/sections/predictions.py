"""How prediction intervals fared on held-out rows."""

import math

from inferreg.formatting import level_text
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Paragraph, Section
from inferreg.report.charts.studies import KINDS, coverage_chart, prediction_chart
from inferreg.report.numbers import Number, figure, percent, to_precision
from inferreg.report.tables import Table, table
from inferreg.results.records import Coverage, Predictions, Results

_FIFTHS = ("lowest", "2nd", "3rd", "4th", "highest")


def _conclusion(results: Results, held: Predictions) -> str:
    level, first = results.level, held.coverage[0]
    text = (
        f"On held-out rows, the {level_text(level)} {KINDS.get(first.kind, first.kind).lower()} "
        f"interval covered {percent(first.overall)} of responses"
    )
    floor = level - 2.6 * math.sqrt(level * (1 - level) * 5 / held.rows)  # chance, over five parts
    if first.by_fifth.min() >= min(floor, level - 0.02):
        return f"{text}, and no fifth of the predictions fell clearly short."
    worst, best = int(first.by_fifth.argmin()), max(held.coverage, key=lambda c: c.by_fifth.min())
    text += (
        f", but only {percent(first.by_fifth[worst])} in the {_FIFTHS[worst]} fifth of the "
        "predictions."
    )
    if best is not first:
        kind = KINDS.get(best.kind, best.kind).lower()
        text += (
            f" The {kind} interval covered at least {percent(best.by_fifth.min())} in every fifth."
        )
    return text


def _coverage_row(item: Coverage) -> list[str]:
    shares = (percent(value) for value in item.by_fifth)
    kind = f"{KINDS.get(item.kind, item.kind)}, {words.model_label(item.model).lower()}"
    return [kind, figure(item.median_width, 3), percent(item.overall, 1), *shares]


def _examples(results: Results, held: Predictions) -> Table:
    rows, logged = [], results.data.logged
    for e in held.examples:
        values = [e.observed, e.prediction, e.low, e.high]
        scales = [values, [words.unlogged(v, logged.base) for v in values]] if logged else [values]
        rows.append(
            [
                Number(str(e.row), e.row),
                *(to_precision(v, (s[3] - s[2]) / 4) for s in scales for v in s),
            ]
        )
    groups = [""]
    footnote = f"Low and High bound the {level_text(results.level)} scaled conformal interval."
    if logged:
        groups = ["As modelled|", "On its own scale|"]
        footnote += " On the response's own scale, the prediction is a median rather than a mean."
    head = [group + name for group in groups for name in ("Observed", "Predicted", "Low", "High")]
    caption = f"Five rows' {words.response(results)}, each predicted by a fit that did not see it."
    return table("examples", caption, ["Data row", *head], rows, styles=(), footnote=footnote)


def predictions(results: Results) -> Section:
    held = results.predictions
    if not held:
        return Section("There are too few held-out rows or folds to measure prediction intervals.")
    blocks: list[Block] = [Charts([prediction_chart(results, held)])]
    if not held.coverage:
        return Section(
            "There are too few rows to calibrate a prediction interval at this level.", blocks
        )
    about = (
        "Classical intervals assume Gaussian noise of one size. Conformal intervals take their "
        "width from held-out errors instead, and the scaled kind lets it follow the noise. They "
        "hold "
        "on average for new rows like these; a new row outside the fitted data is flagged."
    )
    if results.absorbed:
        about = (
            "Conformal intervals take their width from held-out errors, and the scaled kind lets "
            "it follow the noise. These are for further rows of the known groups. A new group "
            "has no prediction, since its effect is not known."
        )
    elif results.data.clusters:
        about += (
            " Rows in a group are related, so the guarantee fails: the coverage of any one new "
            "group can be far lower."
        )
    covered = table(
        "prediction-coverage",
        f"Coverage of {held.rows:,} held-out rows"
        + (", a random sample." if results.data.rows_sampled < results.data.rows_used else "."),
        [
            "Interval",
            "Width",
            "Overall",
            *(f"By fifth of the prediction|{name}" for name in _FIFTHS),
        ],
        map(_coverage_row, held.coverage),
        styles=("text",),
        footnote=f"Width is the median, in {words.response(results)}. Each fold is judged by "
        "intervals made from the other folds' errors.",
    )
    charts = Charts([prediction_chart(results, held), coverage_chart(results, held)])
    examples = [_examples(results, held)] if held.examples else []
    return Section(_conclusion(results, held), [Paragraph(about), covered, charts, *examples])
