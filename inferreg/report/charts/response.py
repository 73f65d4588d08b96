"""The response's values."""

from matplotlib.axes import Axes

from inferreg.formatting import short
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import Chart
from inferreg.results.records import Results
from inferreg.results.rows import Distribution


def response_chart(results: Results, values: Distribution) -> Chart:
    name, (least, _, median, _, greatest) = words.response(results), values.quantiles

    def draw(axes: Axes) -> None:
        axes.stairs(values.counts, values.edges, fill=True, color=words.GREY, alpha=0.6)
        axes.locator_params(axis="y", integer=True)
        canvas.label(axes, name, "Rows")

    return Chart(
        "response",
        "The response",
        "A bar's height is the number of rows with such a value.",
        f"{name} runs from {short(least)} to {short(greatest)}, with a median of {short(median)}.",
        draw,
        wide=True,
        height=1.6,
    )
