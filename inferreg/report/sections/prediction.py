"""Prediction on held-out rows: which model does best, and how the intervals fare."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from inferreg.formatting import MISSING, level_text
from inferreg.registry import MEAN, PREDICT
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Fold, Paragraph, Section
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.effects import effect_charts
from inferreg.report.description import described, smooth_table
from inferreg.report.messages import message
from inferreg.report.tables import Number, Row, Table, figure, percent, table, to_precision
from inferreg.results import studies
from inferreg.results.records import Results
from inferreg.results.studies import ComparisonRecord, Coverage, Predictions

_VERDICTS = {"best": "Least error", **studies.VERDICTS}


def _scores(
    name: str, record: ComparisonRecord, labels: Mapping[str, str], kind: str, unit: str
) -> Table:
    rows, error = [], record.score(record.best).std_error
    for s in sorted(record.scores, key=lambda score: score.rmse):
        cells = {
            kind: labels[s.model],
            "Verdict": _VERDICTS[s.verdict],
            "Training": to_precision(s.train_rmse, error),
            "Held out|RMSE": to_precision(s.rmse, error),
            "Held out|std. error": to_precision(s.std_error, error),
        }
        for heading, value in (("RMSE", s.difference), ("std. error", s.difference_std_error)):
            gap = to_precision(value, max(s.difference_std_error, error / 1000))
            cells[f"Excess over the best|{heading}"] = MISSING if s.model == record.best else gap
        rows.append(Row(cells, s.model == record.recommended))
    trivial, small, notable = map(percent, (studies.TRIVIAL, studies.SMALL, studies.NOTABLE))
    footnote = (
        f"Worse: significantly so and by over {trivial}, or by over double, or with a few wild "
        f"predictions. About the same: within {small}, with a 95% CI that stops short of {notable}."
    )
    caption = f"Prediction error (RMSE) of each {kind.lower()}, in units of {unit}."
    return table(name, caption, rows, footnote, f"the {kind.lower()} to use.")


def _candidates(results: Results) -> list[Block]:
    if not (found := results.candidates):
        return []
    record, is_unlogged = found.comparison, any(n.code == "compared_unlogged" for n in found.notes)
    labels = {score.model: score.model for score in record.scores} | {MEAN: words.model_label(MEAN)}
    unit = words.outcome(results) if is_unlogged else words.response(results)
    about = f"Each formula is fitted again, and scored by {record.method}."
    notes = [Paragraph(message(results, note)) for note in found.notes]
    return [Paragraph(about), _scores("formulas", record, labels, "Formula", unit), *notes]


def comparison(results: Results) -> Section | None:
    if not (record := results.comparison):
        return Section("", _candidates(results)) if results.candidates else None
    labels = {score.model: words.model_label(score.model) for score in record.scores}
    fit = described(results)
    labels[MEAN] = fit.baseline_label or labels[MEAN]
    method = f"The errors are measured on {record.method}."
    if record.nested:
        method = f"The errors come from {record.method}, "
        method += "so no model is scored on rows that tuned it."
    scored = _scores("comparison", record, labels, "Model", words.response(results))
    if fit.about_refits and record.nested:
        scored = replace(scored, footnote=f"{scored.footnote} {fit.about_refits}")
    return Section(method, [scored, *_curves(results, record.quoted), *_candidates(results)])


def _curves(results: Results, model: str) -> list[Block]:
    if model == MEAN or model in results.alike:
        return []
    own, title = results.of_model(model), words.model_phrase(model)
    charts = [replace(chart, name=f"{model}:{chart.name}") for chart in effect_charts(own)]
    shapes = smooth_table(own, f"{model}-smooths", f", in {title}")
    return [shapes, Fold(f"The curves of {title}", [Charts(charts)])]


_KINDS = {
    "observation": "Classical",
    "conformal": "Conformal",
    "conformal_scaled": "Scaled conformal",
}
_MARKS = {"observation": "o:", "conformal": "s--", "conformal_scaled": "^-"}


def _kind(item: Coverage) -> str:
    return _KINDS.get(item.kind, item.kind)


def _prediction_chart(results: Results, held: Predictions) -> Chart:
    def draw(axes: Axes) -> None:
        canvas.points(axes, held.predicted, held.observed, held.model)
        canvas.diagonal(axes)
        axes.set(xlabel=f"Predicted {words.response(results)}", ylabel="Observed")

    miss = figure(float(np.sqrt(np.mean((held.observed - held.predicted) ** 2))), 3)
    title = f"{words.model_label(held.model)}: held-out predictions"
    how = "Each row is predicted by a fit that did not see it. Closer to the line is better."
    spoken = f"The points lie about {miss} from the line of perfect prediction."
    return Chart("predictions", title, how, spoken, draw)


def _coverage_chart(results: Results, held: Predictions) -> Chart:
    def draw(axes: Axes) -> None:
        for item in held.coverage:
            marks, tint = _MARKS.get(item.kind, "o-"), canvas.colour(item.model)
            axes.plot(100 * item.by_fifth, marks, color=tint, ms=4, lw=1, label=_kind(item))
        canvas.guide(axes, y=100 * results.level)
        low = axes.get_ylim()[0]
        axes.set_ylim(low - max(0.45 * (101 - low), 4), 101)
        axes.set_xticks(range(5), _FIFTHS)
        axes.legend(loc="lower left", labelspacing=0.25, borderaxespad=0.2)
        axes.set(xlabel="Fifth of the predictions", ylabel="Rows covered (%)")

    least = min(item.by_fifth.min() for item in held.coverage)
    how = f"A good interval stays near the {level_text(results.level)} line in every fifth."
    spoken = f"The lowest coverage in any fifth is {percent(least)}."
    return Chart("prediction_coverage", "Coverage by size of prediction", how, spoken, draw)


_FIFTHS = ("lowest", "2nd", "3rd", "4th", "highest")


def _coverage_sentence(results: Results, held: Predictions) -> str:
    level, usual = results.level, results.usual_prediction
    default = "observation" if results.linear_of(held.model) else "conformal"
    kind = (usual and usual.kind) or default
    first = next((item for item in held.coverage if item.kind == kind), held.coverage[0])
    text = (
        f"On held-out rows, the {level_text(level)} {_kind(first).lower()} prediction interval "
        f"covered {percent(first.overall)} of responses"
    )
    floor = level - 2.6 * math.sqrt(level * (1 - level) * 5 / held.rows)  # chance, over five parts
    if first.by_fifth.min() >= min(floor, level - 0.02):
        return f"{text}, and no fifth of the predictions fell significantly short."
    least, worst = percent(first.by_fifth.min()), _FIFTHS[first.by_fifth.argmin()]
    return f"{text}, but only {least} in the {worst} fifth of the predictions."


def _coverage_row(item: Coverage) -> dict[str, str]:
    fifths = zip(_FIFTHS, item.by_fifth, strict=True)
    return {
        "Interval": f"{_kind(item)}, {words.model_label(item.model).lower()}",
        "Width": figure(item.median_width, 3),
        "Overall": percent(item.overall, 1),
        **{f"By fifth of the prediction|{name}": percent(share) for name, share in fifths},
    }


def _examples(results: Results, held: Predictions) -> Table:
    def rounded(group: str, values: Mapping[str, float]) -> dict[str, str]:
        error = (values["High"] - values["Low"]) / 4
        return {group + name: to_precision(value, error) for name, value in values.items()}

    rows, logged = [], results.data.logged
    for e in held.examples:
        values = {"Observed": e.observed, "Predicted": e.prediction, "Low": e.low, "High": e.high}
        cells = rounded("As modelled|" if logged else "", values)
        if logged:
            unlogged = {name: words.unlogged(value, logged.base) for name, value in values.items()}
            cells |= rounded("On its own scale|", unlogged)
        rows.append({"Data row": Number(str(e.row), e.row), **cells})
    footnote = f"Low and High bound the {level_text(results.level)} scaled conformal interval."
    if logged:
        footnote += " On the response's own scale, the prediction is a median rather than a mean."
    caption = f"Five rows' {words.response(results)}, each predicted by a fit that did not see it."
    return table("examples", caption, rows, footnote)


def predictions(results: Results) -> Section | None:
    if not (held := results.predictions):
        return None
    scatter = _prediction_chart(results, held)
    if not held.coverage:
        too_few = "There are too few rows to calibrate a prediction interval at this level."
        return Section(too_few, [Charts([scatter])])
    about = (
        "Classical intervals assume normal errors of equal variance. Conformal intervals take "
        "their width from held-out errors instead, and the scaled kind lets it vary. They "
        "hold on average for new rows like these; a new row outside the fitted data is flagged."
    )
    if particular := described(results).about_predictions:
        about = particular
    elif results.data.clusters:
        about += (
            " Rows in a group are related, so the guarantee fails: the coverage of any one new "
            "group can be far lower."
        )
    sample = ", a random sample" if results.data.rows_sampled < results.data.rows_used else ""
    caption = f"Coverage of {held.rows:,} held-out rows{sample}."
    footnote = f"Width is the median, in {words.response(results)}. "
    footnote += "Each fold is judged by intervals made from the other folds' errors."
    covered = table("prediction-coverage", caption, map(_coverage_row, held.coverage), footnote)
    charts = Charts([scatter, _coverage_chart(results, held)])
    blocks: list[Block] = [Paragraph(about), covered, charts, _examples(results, held)]
    evidence = "" if results.purpose == PREDICT else "The coverage of each kind of interval"
    return Section(_coverage_sentence(results, held), blocks, evidence)
