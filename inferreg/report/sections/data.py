"""The account of the data: its variables, the rows left out, and the rows to check."""

from matplotlib.axes import Axes

from inferreg.formatting import count, short
from inferreg.report import words
from inferreg.report.blocks import Charts, Fold, Section
from inferreg.report.charts.canvas import Chart
from inferreg.report.rows import balance, filled, rows_and_share, rows_left_out, rows_named
from inferreg.report.tables import Number, Row, Table, figure, table
from inferreg.results.records import Distribution, Results, Variable

_MOST_PRINTED = 20  # predictors
_QUANTILES = ("Minimum", "Lower quartile", "Median", "Upper quartile", "Maximum")


def _values(results: Results, item: Variable) -> str:
    if item.kind == "categorical":
        reference = results.naming.level(item.name, item.reference)
        coding = f"the reference is {reference}" if item.reference else "their terms sum to 0"
        return f"{count(item.levels, 'level')}; {coding}"
    if item.kind == "date":
        return f"{words.date(item.low)} to {words.date(item.high)}"
    return f"{short(item.low, 5)} to {short(item.high, 5)}"


def _sample(results: Results) -> str:
    sampled = results.data.rows_sampled
    return f", in a sample of {sampled:,} rows" if sampled < results.data.rows_used else ""


def _summarised(name: str, values: Distribution) -> dict[str, str]:
    cells = {"Response": name, "Mean": figure(values.mean), "SD": figure(values.sd)}
    quantiles = zip(_QUANTILES, values.quantiles, strict=True)
    return cells | {heading: Number(short(value), value) for heading, value in quantiles}


def _response(results: Results) -> Table:
    data = results.data
    scales = (words.outcome(results), data.unlogged), (words.response(results), data.response)
    rows = [_summarised(name, values) for name, values in scales if values]
    unweighted = "" if data.weights is None else ", without weights"
    return table("response", f"The response{_sample(results)}{unweighted}.", rows)


def _variables(results: Results) -> Table:
    variables, total = results.data.variables, len(results.encoding.predictors)
    caption = "The predictors."
    if len(variables) < total:
        caption = f"The first {len(variables)} of the {total:,} predictors."
    rows = []
    for v in variables:
        label = words.name(results, v.name)  # with the data's own name, if it was given another
        name = f"{v.name} ({label})" if v.name in results.data.labels else label
        level = results.naming.level(v.name, v.typical)
        typical = Number(v.typical, v.median) if v.kind == "number" else level
        values = _values(results, v)
        rows.append({"Column": name, "Kind": v.kind, "Typical": typical, "Values": values})
    footnote = f"Typical is the median, or the commonest level{_sample(results)}."
    return table("predictors", caption, rows, footnote, styles={"Typical": "text"})


def _levels(results: Results) -> Table:
    naming, counted = results.naming, []
    for f in (f for f in results.encoding.factors if f.counts):
        counted.append((naming.factor(f), dict(zip(naming.levels(f), f.counts, strict=True))))
    counted += [(words.name(results, v.name), v.counts) for v in results.data.variables]
    rows = []
    for name, counts in counted:
        for level, n in counts.items():
            cells = {"Level": f"{name}: {level}", **rows_and_share(n, results.data.rows_used)}
            rows.append(Row(cells, group=name, prefix=f"{name}: "))
    return table("levels", "The rows used, at each level.", rows)


def data(results: Results) -> Section:
    tables = [_response(results), _variables(results), _levels(results)]
    gaps = [filled(results), *rows_left_out(results), *balance(results)]
    is_few = len(results.encoding.predictors) <= _MOST_PRINTED
    folds = [Fold("The variables", tables, is_few), Fold("Rows left out or filled", gaps, is_few)]
    if response := results.data.response:
        histogram = Charts([_response_chart(results, response)])
        folds.append(Fold("The response's histogram", [histogram]))
    return Section("", [*rows_named(results), *folds])


def _response_chart(results: Results, values: Distribution) -> Chart:
    name, (least, _, median, _, greatest) = words.response(results), values.quantiles

    def draw(axes: Axes) -> None:
        axes.stairs(values.counts, values.edges, fill=True, color=words.GREY, alpha=0.6)
        axes.locator_params(axis="y", integer=True)
        axes.set(xlabel=name, ylabel="Rows")

    how = "A bar's height is the number of rows with such a value."
    ends = f"{name} runs from {short(least)} to {short(greatest)}"
    spoken = f"{ends}, with a median of {short(median)}."
    return Chart("response", f"Distribution of {name}", how, spoken, draw, wide=True, height=1.6)
