"""Charts of how a model was tuned and solved."""

import numpy as np
from matplotlib.axes import Axes

from inferreg.arrays import Array
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import FAINT, INK, LINE, Chart, lines_in, room_for, wrapped
from inferreg.report.tables import figure, tiny
from inferreg.report.words import GREY
from inferreg.results.records import Model, Results, Tuning

_LABELLED = 6


def _lambda_axis(axes: Axes, tuning: Tuning, y: str) -> None:
    canvas.logarithmic(axes, "x")
    axes.invert_xaxis()
    if tuning.grid[tuning.chosen] > 0:
        canvas.guide(axes, x=tuning.grid[tuning.chosen])
    axes.set(xlabel="Penalty λ, from strong to weak", ylabel=y)


def _choice(tuning: Tuning) -> str:
    if tuning.subsets or tuning.grid[tuning.chosen] > 0:
        return "The solid vertical line is the choice."
    return "The choice is no penalty, which lies beyond the right edge."


def _cv_chart(results: Results, name: str, tuning: Tuning, mse: Array, error: Array) -> Chart:
    sizes, tint = bool(tuning.subsets), canvas.colour(name)
    at = np.flatnonzero((tuning.grid > 0) | sizes)
    simplest = tuning.one_se if tuning.one_se != tuning.chosen and tuning.one_se in at else None
    how = f"Lower is better; the band is one standard error. {_choice(tuning)}"
    if simplest is not None:
        how += " The dashed line is the simplest fit within a standard error of the best."
    up = f"Held-out squared error of {words.response(results)}"

    def draw(axes: Axes) -> None:
        x = tuning.grid[at]
        axes.fill_between(x, (mse - error)[at], (mse + error)[at], color=tint, alpha=0.18, lw=0)
        axes.plot(x, mse[at], color=tint, marker="o" if sizes else "", markersize=3)
        if simplest is not None:
            canvas.guide(axes, x=tuning.grid[simplest], line="--")
        if sizes:
            axes.locator_params(axis="x", integer=True)
            canvas.guide(axes, x=tuning.chosen)
            axes.set(xlabel="Number of terms", ylabel=up)
        else:
            _lambda_axis(axes, tuning, up)

    first, chosen = figure(mse[0], 3), figure(mse[tuning.chosen], 3)
    errors = f"{first} for the simplest fit and {chosen} for the chosen one"
    title = f"{words.model_label(name)}: cross-validation"
    spoken = f"The held-out squared error is {errors}."
    return Chart(f"cv:{name}", title, how, spoken, draw, left=0.78)


def _spread(values: Array, gap: float) -> Array:
    """Positions in the same order and at least `gap` apart, near the values."""
    order = np.argsort(values, kind="stable")
    steps = gap * np.arange(len(values))
    free = values[order] - steps
    placed = (np.maximum.accumulate(free) + np.minimum.accumulate(free[::-1])[::-1]) / 2 + steps
    return placed[np.argsort(order)]


def _path_chart(results: Results, name: str, tuning: Tuning) -> Chart:
    """The largest terms are named at the ends of their lines; or if names are long, numbered."""
    at, tint = np.flatnonzero(tuning.grid > 0), canvas.colour(name)
    kept = [term for term, path in tuning.paths.items() if path[tuning.chosen]]
    terms = kept[:_LABELLED]
    labels, key = [wrapped(results.naming.label(term), 3.1) for term in terms], []
    if room_for(labels) > 0.75:
        key = [f"{i}  {label}" for i, label in enumerate(labels, 1)]
        labels = [str(i) for i in range(1, len(key) + 1)]

    def draw(axes: Axes) -> None:
        for term, path in tuning.paths.items():
            colour, order = (tint, 3) if term in kept else (FAINT, 2)
            weight = 1.4 if term in terms else 0.6
            axes.plot(tuning.grid[at], path[at], color=colour, lw=weight, zorder=order)
        axes.margins(x=0)
        _lambda_axis(axes, tuning, "Coefficient, per standard deviation of its term")
        (low, high), end = axes.get_ylim(), at[-1]
        ends = np.array([(tuning.paths[term][end] - low) / (high - low) for term in terms])
        placed = _spread(ends, 0.07)
        placed -= max(placed.max(initial=0) - 1, 0) + min(placed.min(initial=0), 0)
        for text, y, position in zip(labels, ends, placed, strict=True):
            leader = [1.005, 1.04], [y, position]
            axes.plot(*leader, color=GREY, lw=0.4, transform=axes.transAxes, clip_on=False)
            axes.text(1.05, position, text, transform=axes.transAxes, va="center")
        axes.figure.text(0.02, 0.01, "\n".join(key), va="bottom")

    how = f"Each line is a term, growing as the penalty weakens. {_choice(tuning)}"
    if len(kept) < len(tuning.paths):
        how += " Grey terms are dropped there."
    if len(tuning.paths) < results.encoding.width:
        how += f" Of the {results.encoding.width:,} terms, {len(tuning.paths)} are drawn."
    title = f"{words.model_label(name)}: coefficient paths"
    largest = words.terms(results, terms) or "all zero"
    spoken = f"At the chosen penalty the largest terms are {largest}."
    below = LINE * sum(map(lines_in, key)) + (0.05 if key else 0)
    return Chart(f"path:{name}", title, how, spoken, draw, right=0.05 + room_for(labels), key=below)


def _bias_variance_chart(name: str, tuning: Tuning, variance: Array, bias: Array) -> Chart:
    at = np.flatnonzero(tuning.grid > 0)

    def draw(axes: Axes) -> None:
        x, tint = tuning.grid[at], canvas.colour(name)
        axes.plot(x, variance[at], color=tint, label="variance")
        axes.plot(x, bias[at], color=tint, linestyle="--", label="estimated bias²")
        axes.plot(x, (variance + bias)[at], color=INK, linewidth=0.8, label="their sum")
        _lambda_axis(axes, tuning, "Squared error of coefficients")
        axes.margins(y=0.05)
        axes.figure.legend(loc="lower center", ncols=3, columnspacing=0.8, borderaxespad=0)

    title = f"{words.model_label(name)}: bias against variance"
    how = "A stronger penalty steadies the coefficients but pulls them to zero. "
    how += f"The bias is estimated from these rows, and only roughly. {_choice(tuning)}"
    spoken = f"At the chosen penalty the variance is {figure(variance[tuning.chosen], 3)} "
    spoken += f"and the estimated squared bias {figure(bias[tuning.chosen], 3)}"
    error = tuning.squared_bias_error
    spoken += f" (standard error {figure(error, 3)})." if np.isfinite(error) else "."
    return Chart("bias_variance", title, how, spoken, draw, key=0.22)


def trace_charts(name: str, model: Model) -> list[Chart]:
    """Empty for a direct solution."""
    if model.trace is None or not len(trace := model.trace):
        return []
    step = "Epoch" if model.solver == "sgd" else "Iteration"

    def draw(axes: Axes) -> None:
        axes.plot(trace[:, 0], np.maximum(trace[:, 2], 1e-16), color=canvas.colour(name))
        canvas.logarithmic(axes, "y")
        axes.set(xlabel=step, ylabel="Gradient, relative to the start")

    method = "stochastic gradient descent" if model.solver == "sgd" else "gradient descent"
    how = "The gradient is zero at the solution, so lower is closer."
    last, _, gradient = trace[-1]
    ending = f"The gradient falls to {tiny(gradient)} by {step.lower()} {last:,.0f}."
    return [Chart(f"trace:{name}", f"{words.model_label(name)}: {method}", how, ending, draw)]


def tuning_charts(results: Results, name: str) -> list[Chart]:
    model, found = results.models[name], []
    tuning = model.tuning
    if tuning and len(tuning.grid) > 1 and (tuning.subsets or (tuning.grid > 0).sum() > 1):
        if tuning.cv_mse is not None and tuning.cv_std_error is not None:
            found.append(_cv_chart(results, name, tuning, tuning.cv_mse, tuning.cv_std_error))
        if tuning.paths:
            found.append(_path_chart(results, name, tuning))
        if tuning.variance is not None and tuning.squared_bias is not None:
            found.append(_bias_variance_chart(name, tuning, tuning.variance, tuning.squared_bias))
    return found + trace_charts(name, model)
