"""Which model predicts best."""

from collections.abc import Mapping

from inferreg.catalogue import ON_COMPARISON
from inferreg.formatting import MISSING
from inferreg.registry import MEAN
from inferreg.report import words
from inferreg.report.accuracy import model_sentence
from inferreg.report.blocks import Block, Charts, Heading, Paragraph, Section
from inferreg.report.candidates import candidates_sentence
from inferreg.report.charts.ranges import Range, range_chart
from inferreg.report.messages import message
from inferreg.report.numbers import percent, rounded_alike, to_precision
from inferreg.report.tables import Table, table
from inferreg.results.records import ComparisonRecord, Results
from inferreg.results.verdicts import NOTABLE, SMALL, TRIVIAL

_VERDICTS = {
    "best": "Least error",
    "same": "About the same",
    "unsure": "Too few rows to tell",
    "worse": "Worse",
}


def _scores(
    name: str, record: ComparisonRecord, labels: Mapping[str, str], kind: str, unit: str
) -> Table:
    scores, rows = sorted(record.scores, key=lambda score: score.rmse), []
    error = next(score.std_error for score in scores if score.model == record.best)
    for s in scores:
        best, paired = s.model == record.best, s.difference_std_error or error
        verdict = _VERDICTS[s.verdict]
        gap = [MISSING] * 2 if best else rounded_alike(paired, s.difference, s.difference_std_error)
        own = (to_precision(value, error) for value in (s.train_rmse, s.rmse, s.std_error))
        rows.append([labels[s.model], verdict, *own, *gap])
    return table(
        name,
        f"Root mean squared error, in units of {unit}.",
        [
            kind,
            "Verdict",
            "Training",
            "Held out|error",
            "Held out|std. error",
            "Behind the best|by",
            "Behind the best|std. error",
        ],
        rows,
        styles=("text", "text"),
        marked=[i for i, s in enumerate(scores) if s.model == record.recommended],
        mark=f"the {kind.lower()} to use.",
        footnote=f"Worse: the gap is over {percent(TRIVIAL)} "
        "of the best error, and its 95% paired interval leaves out zero, or it more than doubles "
        "that error, or a few rows blow the model up. About "
        f"the same: a sure gap smaller than that, or one under {percent(SMALL)} whose interval "
        f"stops short of {percent(NOTABLE)}.",
    )


def _candidates(results: Results) -> list[Block]:
    if not (found := results.candidates):
        return []
    record, is_unlogged = found.comparison, any(n.code == "compared_unlogged" for n in found.notes)
    labels = {score.model: score.model for score in record.scores} | {MEAN: words.model_label(MEAN)}
    unit = words.outcome(results) if is_unlogged else words.response(results)
    about = f"{candidates_sentence(found)} Each is fitted again, and scored by {record.method}."
    notes = [Paragraph(message(results, note)) for note in found.notes]
    return [
        Heading("The formulas"),
        Paragraph(about),
        _scores("formulas", record, labels, "Formula", unit),
        *notes,
    ]


def comparison(results: Results) -> Section:
    record = results.comparison
    if not record:
        return Section(results.skipped.get("comparison") or model_sentence(results))
    scores = sorted(record.scores, key=lambda score: score.rmse)
    labels = {score.model: words.model_label(score.model) for score in scores}
    labels |= {MEAN: "Group effects alone"} if results.absorbed else {}
    unit = (
        "groups of rows"
        if results.data.clusters and record.held_out in ("", "clusters")
        else "rows"
    )
    method = f"Held-out error is measured on {record.method}."
    if record.nested:
        method = (
            f"Held-out error comes from {record.method}: each model is tuned again without the "
            "fold that it is scored on, so tuning cannot flatter it."
        )
    scored = _scores("comparison", record, labels, "Model", words.response(results))
    chart = range_chart(
        "comparison",
        "Held-out error, with one standard error either side",
        "Further left is better. Judge close calls by the table's paired gaps, not by overlap.",
        [
            Range(
                labels[s.model],
                s.rmse,
                s.rmse - s.std_error,
                s.rmse + s.std_error,
                s.model,
            )
            for s in scores
        ],
        f"Root mean squared error of {words.response(results)}",
        None,
    )
    pairing = (
        f"All models are scored on the same {unit}, so their differences are known better than "
        "their errors."
    )
    if results.absorbed and record.nested:
        pairing += (
            " Each fit estimates the groups' effects from its own training rows, unpenalised."
        )
    if record.with_training:
        pairing += " The standard errors include the variation from the rows that trained each fit."
    wild = [
        Paragraph(message(results, note)) for note in results.notes if note.code in ON_COMPARISON
    ]
    blocks: list[Block] = [Paragraph(f"{method} {pairing}"), scored, *wild, Charts([chart])]
    blocks += _candidates(results)
    return Section(model_sentence(results), blocks)
