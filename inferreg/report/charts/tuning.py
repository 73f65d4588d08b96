"""Charts of how a model was tuned and solved."""

import numpy as np
from matplotlib.axes import Axes

from inferreg.arrays import Array
from inferreg.formatting import figure, listing
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import FAINT, GREY, INK, Chart
from inferreg.results.records import Model, Tuning

_LABELLED = 6
_LAMBDA = "Penalty λ, from strong to weak"


def _lambda_axis(axes: Axes, tuning: Tuning, y: str) -> None:
    canvas.logarithmic(axes, "x")
    axes.invert_xaxis()
    if tuning.grid[tuning.chosen] > 0:
        canvas.guide(axes, x=tuning.grid[tuning.chosen])
    canvas.label(axes, _LAMBDA, y)


def validation_chart(name: str, tuning: Tuning, mse: Array, error: Array) -> Chart:
    sizes, tint = bool(tuning.subsets), canvas.colour(name)
    at = np.flatnonzero((tuning.grid > 0) | sizes)

    def draw(axes: Axes) -> None:
        x = tuning.grid[at]
        axes.fill_between(x, (mse - error)[at], (mse + error)[at], color=tint, alpha=0.18, lw=0)
        axes.plot(x, mse[at], color=tint, marker="o" if sizes else "", markersize=3)
        if tuning.one_se is not None and tuning.one_se in at:
            canvas.guide(axes, x=tuning.grid[tuning.one_se], dashed=True)
        if sizes:
            axes.locator_params(axis="x", integer=True)
            canvas.guide(axes, x=tuning.chosen)
            canvas.label(axes, "Number of terms", "Held-out squared error")
        else:
            _lambda_axis(axes, tuning, "Held-out squared error")

    return Chart(
        f"cv:{name}",
        f"{words.model_label(name)}: cross-validation",
        "Lower is better. The solid line is the choice; the dashed one is the simplest fit within "
        "a standard error of the best.",
        f"The held-out squared error is {figure(mse[0], 3)} for the simplest fit and "
        f"{figure(mse[tuning.chosen], 3)} for the chosen one.",
        draw,
        left=0.78,
    )


def _spread(values: Array, gap: float) -> Array:
    """Positions in the same order and at least `gap` apart, near the values."""
    order = np.argsort(values, kind="stable")
    steps = gap * np.arange(len(values))
    free = values[order] - steps
    placed = (np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]) / 2 + steps
    return placed[np.argsort(order)]


def path_chart(name: str, tuning: Tuning) -> Chart:
    at, tint = np.flatnonzero(tuning.grid > 0), canvas.colour(name)
    terms = [term for term, path in tuning.paths.items() if path.any()][:_LABELLED]
    labels = [canvas.clipped(term, 15) for term in terms]

    def draw(axes: Axes) -> None:
        for term, path in tuning.paths.items():
            style = (tint, 1.2, 3) if term in terms else (FAINT, 0.7, 2)
            axes.plot(tuning.grid[at], path[at], color=style[0], lw=style[1], zorder=style[2])
        axes.margins(x=0)
        _lambda_axis(axes, tuning, "Coefficient × deviation")
        (low, high), end = axes.get_ylim(), at[-1]
        ends = np.array([(tuning.paths[term][end] - low) / (high - low) for term in terms])
        placed = _spread(ends, 0.065)
        placed -= max(placed.max(initial=0) - 1, 0) + min(placed.min(initial=0), 0)
        for text, y, position in zip(labels, ends, placed, strict=True):
            frame = axes.transAxes
            axes.plot(
                [1.005, 1.04], [y, position], color=GREY, lw=0.4, transform=frame, clip_on=False
            )
            axes.text(1.05, position, text, transform=frame, va="center", fontsize=7.5)

    return Chart(
        f"path:{name}",
        f"{words.model_label(name)}: coefficient paths",
        "Each line is a term, growing as the penalty weakens. The vertical line is the choice.",
        f"At the chosen penalty the largest terms are {listing(terms) or 'all zero'}.",
        draw,
        left=0.72,
        right=canvas.room_for(labels) * 0.9,
    )


def bias_variance_chart(name: str, tuning: Tuning, variance: Array, bias: Array) -> Chart:
    at = np.flatnonzero(tuning.grid > 0)

    def draw(axes: Axes) -> None:
        x, tint = tuning.grid[at], canvas.colour(name)
        axes.plot(x, variance[at], color=tint, label="variance")
        axes.plot(x, bias[at], color=tint, linestyle="--", label="estimated bias²")
        axes.plot(x, (variance + bias)[at], color=INK, linewidth=0.8, label="their sum")
        _lambda_axis(axes, tuning, "Squared error of coefficients")
        axes.margins(y=0.05)
        axes.set_ylim(top=1.25 * axes.get_ylim()[1])
        axes.legend(
            loc="upper center",
            ncols=3,
            columnspacing=0.8,
            handlelength=1.4,
            handletextpad=0.4,
            frameon=True,
            edgecolor="white",
            framealpha=1,
            borderaxespad=0,
        )

    return Chart(
        "bias_variance",
        f"{words.model_label(name)}: bias against variance",
        "A stronger penalty steadies the coefficients but pulls them to zero. The bias is "
        "estimated from these rows, and only roughly.",
        f"At the chosen penalty the variance is {figure(variance[tuning.chosen], 3)} and the "
        f"estimated squared bias {words.estimated_bias(tuning)}.",
        draw,
        left=0.78,
    )


def trace_charts(name: str, model: Model) -> list[Chart]:
    """Empty for a direct solution."""
    if model.trace is None or not len(trace := model.trace):
        return []
    step = "Epoch" if model.solver == "sgd" else "Iteration"

    def draw(axes: Axes) -> None:
        axes.plot(trace[:, 0], np.maximum(trace[:, 2], 1e-16), color=canvas.colour(name))
        canvas.logarithmic(axes, "y")
        canvas.label(axes, step, "Gradient, relative to the start")

    method = "stochastic gradient descent" if model.solver == "sgd" else "gradient descent"
    how = "The gradient is zero at the solution, so lower is closer."
    last, _, gradient = trace[-1]
    ending = f"The gradient falls to {words.tiny(gradient)} by {step.lower()} {last:,.0f}."
    return [Chart(f"trace:{name}", f"{words.model_label(name)}: {method}", how, ending, draw)]
