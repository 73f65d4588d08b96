"""The account of the data: what was read, what was left out, and what was decided."""

import math

from inferreg.formatting import count, short
from inferreg.report import left_out, words
from inferreg.report.blocks import Block, Bullets, Charts, Heading, Paragraph, Section
from inferreg.report.charts.response import response_chart
from inferreg.report.groups import with_levels
from inferreg.report.messages import message
from inferreg.report.numbers import Number, figure, percent, whole
from inferreg.report.sections.rows import rows_left_out, rows_named
from inferreg.report.summary import rows_sentence
from inferreg.report.tables import Line, table
from inferreg.results.records import Results, Variable
from inferreg.results.rows import Distribution


def _values(item: Variable) -> str:
    if item.kind == "categorical":
        coding = f"the reference is {item.reference}" if item.reference else "their terms sum to 0"
        return f"{count(item.levels, 'level')}; {coding}"
    if item.kind == "date":
        return f"{words.date(item.low)} to {words.date(item.high)}"
    return f"{short(item.low, 5)} to {short(item.high, 5)}"


def _typical(item: Variable) -> str:
    """Older files have only its text."""
    if item.kind != "number":
        return item.typical
    rounded = float(item.typical.replace(",", ""))
    return Number(item.typical, rounded if math.isnan(item.median) else item.median)


def _named(results: Results, column: str) -> str:
    """With the data's own name for it, if it was given another."""
    label = words.name(results, column)
    return f"{column} ({label})" if column in results.data.labels else label


def _sample(results: Results) -> str:
    data = results.data
    return (
        f", in a sample of {data.rows_sampled:,} rows" if data.rows_sampled < data.rows_used else ""
    )


def _summarised(name: str, values: Distribution) -> list[str]:
    quantiles = (Number(short(value), value) for value in values.quantiles)
    return [name, figure(values.mean), figure(values.sd), *quantiles]


def _response(results: Results) -> list[Block]:
    data = results.data
    if not data.response:
        return []
    rows = [_summarised(words.outcome(results), data.unlogged)] if data.unlogged else []
    rows.append(_summarised(words.response(results), data.response))
    quartiles = ["Lower quartile", "Median", "Upper quartile"]
    head = ["Response", "Mean", "Std. deviation", "Minimum", *quartiles, "Maximum"]
    unweighted = "" if data.weights is None else ", without weights"
    described = table("response", f"The response{_sample(results)}{unweighted}.", head, rows)
    return [described, Charts([response_chart(results, data.response)])]


def _variables(results: Results) -> list[Block]:
    variables, total = results.data.variables, len(results.encoding.predictors)
    if not variables:
        return []
    caption = "The predictors."
    if len(variables) < total:
        caption = f"The first {len(variables)} of the {total:,} predictors."
    listed = table(
        "predictors",
        caption,
        ["Column", "Kind", "Typical", "Values"],
        [(_named(results, v.name), v.kind, _typical(v), _values(v)) for v in variables],
        styles=("name", "text", "name", "name"),
        footnote=f"Typical is the median, or the commonest level{_sample(results)}.",
    )
    return [listed]


def _levels(results: Results) -> list[Block]:
    counted = [
        (results.naming.factor(factor), dict(zip(factor.levels, factor.counts, strict=True)))
        for factor in results.encoding.factors
        if factor.counts
    ]
    counted += [(words.name(results, v.name), v.counts) for v in results.data.variables]
    lines = []
    for name, counts in counted:
        for level, n in counts.items():
            texts = [f"{name}: {level}", whole(n), percent(n / results.data.rows_used, 1)]
            lines.append(Line(texts, group=name, prefix=f"{name}: "))
    head = ["Level", "Rows", "Share"]
    return [table("levels", "The rows used, at each level.", head, lines)] if lines else []


def _about(results: Results) -> str:
    record, encoding = results.data, results.encoding
    terms, columns = count(encoding.width, "term"), count(len(encoding.predictors), "predictor")
    about = (
        f"The data is {record.label}. The response is {_named(results, encoding.response.label)}, "
        f"and the model makes {terms} from {columns}."
    )
    if record.weights:
        weights = words.name(results, record.weights)
        about += f" Each row is weighted by {weights}, taken as the inverse of its variance."
    if record.clusters:
        about += f" Rows are grouped by {words.names(results, record.clusters)}."
    if results.absorbed:
        about += f" The effects of {with_levels(results, results.absorbed.levels)} are absorbed."
    if results.mixed:
        about += f" It has random effects for {with_levels(results, results.mixed.levels)}."
    if record.time:
        about += f" Rows are ordered by {words.name(results, record.time)}."
    return about


def data(results: Results) -> Section:
    blocks = [Paragraph(_about(results)), *_response(results), *_variables(results)]
    blocks += [*_levels(results), *left_out.filled(results), *rows_left_out(results)]
    blocks += [*left_out.balance(results), *rows_named(results)]
    if said := [note for note in results.data.notes if note.code != "missing_rows"]:
        items = [
            Paragraph(message(results, note), "Caution" if note.severity == "caution" else "")
            for note in said
        ]
        blocks += [Heading("Decisions made in reading"), Bullets(items)]
    return Section(rows_sentence(results), blocks)
