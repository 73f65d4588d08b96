"""The account of the data: what was read, what was left out, and what was decided."""

from inferreg.formatting import count, listing, short
from inferreg.report import left_out, words
from inferreg.report.blocks import Block, Bullets, Fold, Heading, Paragraph, Section, table
from inferreg.report.groups import with_levels
from inferreg.report.summary import cause_phrase, rows_sentence
from inferreg.results.records import Results, Variable

_SHOWN = 15


def _values(item: Variable) -> str:
    if item.kind == "categorical":
        coding = f"the reference is {item.reference}" if item.reference else "their terms sum to 0"
        return f"{count(item.levels, 'level')}; {coding}"
    if item.kind == "date":
        return f"{words.date(item.low)} to {words.date(item.high)}"
    return f"{short(item.low, 5)} to {short(item.high, 5)}"


def _named(results: Results, column: str) -> str:
    label = results.data.labels.get(column)
    return f"{column} ({label})" if label else column


def _variables(results: Results) -> list[Block]:
    variables, total = results.data.variables, len(results.encoding.predictors)
    if not variables:
        return []
    caption = (
        "The predictors." if len(variables) == total else f"The first {len(variables)} predictors."
    )
    sample = results.data.rows_sampled < results.data.rows_used
    listed = table(
        caption,
        ["Column", "Kind", "Typical", "Values"],
        [(_named(results, v.name), v.kind, v.typical, _values(v)) for v in variables],
        styles=("name", "text", "name", "name"),
        footnote="Typical is the median, or the commonest level"
        + (f", in a sample of {results.data.rows_sampled:,} rows." if sample else "."),
    )
    return [listed if total <= _SHOWN else Fold(f"The {total:,} predictors", [listed])]


def data(results: Results) -> Section:
    record, encoding = results.data, results.encoding
    terms, columns = count(encoding.width, "term"), count(len(encoding.predictors), "predictor")
    about = (
        f"The data is {record.label}. The response is {_named(results, encoding.response.label)}, "
        f"and the model makes {terms} from {columns}."
    )
    if record.weights:
        about += f" Each row is weighted by {record.weights}, taken as the inverse of its variance."
    if record.clusters:
        about += f" Rows are grouped by {listing(record.clusters)}."
    if results.absorbed:
        about += f" The effects of {with_levels(results, results.absorbed.levels)} are absorbed."
    if results.mixed:
        about += f" It has random effects for {with_levels(results, results.mixed.levels)}."
    if record.time:
        about += f" Rows are ordered by {record.time}."
    blocks: list[Block] = [Paragraph(about)]
    if record.dropped:
        rows = [
            (
                cause_phrase(item.cause).capitalize(),
                ", ".join(f"{name} ({n:,})" for name, n in item.by_column.items()),
                f"{item.rows:,}",
            )
            for item in record.dropped
        ]
        blocks.append(
            table(
                "Rows left out.",
                ["Cause", "Where, and how often", "Rows"],
                rows,
                styles=("text", "name"),
                footnote="One row can be incomplete in several columns.",
            )
        )
    blocks += [*left_out.filled(results), *_variables(results), *left_out.balance(results)]
    if said := [note for note in record.notes if note.code != "missing_rows"]:
        items = [Paragraph(n.message, "Caution" if n.severity == "caution" else "") for n in said]
        blocks += [Heading("Decisions made in reading"), Bullets(items)]
    return Section(rows_sentence(results), blocks)
