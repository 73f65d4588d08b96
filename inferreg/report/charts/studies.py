"""Charts of held-out predictions and of the coverage audit."""

import numpy as np
from matplotlib.axes import Axes

from inferreg.arrays import Array
from inferreg.formatting import figure, level_text, percent
from inferreg.registry import MLE
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import INK, Chart
from inferreg.results.records import Predictions, Results

KINDS = {
    "observation": "Classical",
    "conformal": "Conformal",
    "conformal_scaled": "Scaled conformal",
}
_MARKS = {"observation": "o:", "conformal": "s--", "conformal_scaled": "^-"}


def prediction_chart(results: Results, held: Predictions) -> Chart:
    def draw(axes: Axes) -> None:
        canvas.points(axes, held.predicted, held.observed, held.model)
        canvas.diagonal(axes)
        canvas.label(axes, f"Predicted {words.response(results)}", "Observed")

    miss = figure(float(np.sqrt(np.mean((held.observed - held.predicted) ** 2))), 3)
    return Chart(
        "predictions",
        f"{words.model_label(held.model)}: held-out predictions",
        "Each row is predicted by a fit that did not see it. Closer to the line is better.",
        f"The points lie about {miss} from the line of perfect prediction.",
        draw,
    )


def coverage_chart(results: Results, held: Predictions) -> Chart:
    def draw(axes: Axes) -> None:
        for item in held.coverage:
            tint, name = canvas.colour(item.model), KINDS.get(item.kind, item.kind)
            axes.plot(
                100 * item.by_fifth, _MARKS.get(item.kind, "o-"), color=tint, ms=4, lw=1, label=name
            )
        canvas.guide(axes, y=100 * results.level)
        low = axes.get_ylim()[0]
        axes.set_ylim(low - max(0.45 * (101 - low), 4), 101)
        axes.set_xticks(range(5), ["lowest", "2nd", "3rd", "4th", "highest"])
        axes.legend(loc="lower left", labelspacing=0.25, borderaxespad=0.2)
        canvas.label(axes, "Fifth of the predictions", "Rows covered (%)")

    least = min(item.by_fifth.min() for item in held.coverage)
    return Chart(
        "prediction_coverage",
        "Coverage by size of prediction",
        f"A good interval stays near the {level_text(results.level)} line in every fifth.",
        f"The lowest coverage in any fifth is {percent(least)}.",
        draw,
    )


def normality_chart(quantiles: Array) -> Chart:
    def draw(axes: Axes) -> None:
        axes.plot(*quantiles.T, "o", markersize=2.5, color=canvas.colour(MLE))
        canvas.diagonal(axes)
        canvas.label(axes, "Normal quantile", "Error ÷ standard error")

    gap = figure(float(np.abs(quantiles[:, 0] - quantiles[:, 1]).max()), 2)
    return Chart(
        "audit_normality",
        "Is the MLE's error normal?",
        "Points along the line support the normal intervals; a steeper run means that they are too "
        "narrow.",
        f"The simulated quantiles are within {gap} of the normal's.",
        draw,
    )


def growth_chart(growth: Array) -> Chart:
    rows, simulated, theory = growth.T

    def draw(axes: Axes) -> None:
        axes.plot(rows, theory, color=INK, linewidth=0.8, label="theory")
        axes.plot(rows, simulated, "o", markersize=4, color=canvas.colour(MLE), label="simulated")
        axes.set_ylim(bottom=0)
        axes.set_xlim(left=0)
        axes.legend()
        canvas.label(axes, "Rows used", "Error of the coefficients")

    return Chart(
        "audit_growth",
        "What more rows buy",
        "The error should fall as the line does: by about half for four times the rows.",
        f"The error is {figure(simulated[0], 3)} with {rows[0]:,.0f} rows and "
        f"{figure(simulated[-1], 3)} with {rows[-1]:,.0f}.",
        draw,
    )
