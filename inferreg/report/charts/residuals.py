"""Charts of a fit's residuals, and of any structure that was fitted to them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from inferreg.arrays import Array
from inferreg.formatting import level_text, short
from inferreg.notes import Diagnostic
from inferreg.registry import GLS, OLS
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import INK, Chart
from inferreg.report.charts.intervals import Range, range_chart
from inferreg.report.description import described
from inferreg.results.records import Residuals, Results
from inferreg.results.structure import NoisePart

_PER_MEAN = 15  # rows
_MOST_NUMBERED = 8  # visits
_CORRELATION = "Correlation of the residuals"


def _trend(axes: Axes, x: Array, y: Array) -> None:
    """Means over equal shares of the rows. Rows with one fitted value stay together."""
    if (groups := min(len(x) // _PER_MEAN, 12)) >= 3:
        tied = np.round((x - x.min()) / (np.ptp(x) or 1), 9)
        part = np.searchsorted(np.sort(tied), tied) * groups // len(x)
        part = np.unique(part, return_inverse=True)[1]
        axes.plot(*(np.bincount(part, v) / np.bincount(part) for v in (x, y)), color=INK, lw=1)


def _number(axes: Axes, rows: Residuals) -> None:
    """Rows that lie close together share a label."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    labels: dict[tuple[float, float], list[str]] = {}
    for i in rows.strongest if len(rows.row) else ():
        x, y = rows.leverage[i], rows.standardized[i]
        beside = (at for at in labels if abs(x - at[0]) < 0.2 * (right - left))
        near = (at for at in beside if abs(y - at[1]) < 0.08 * (top - bottom))
        labels.setdefault(next(near, (x, y)), []).append(f"{rows.row[i]:.0f}")
    for at, numbers in labels.items():
        side, shift = ("right", -3) if at[0] > (left + right) / 2 else ("left", 3)
        axes.annotate(", ".join(numbers), at, (shift, 2), textcoords="offset points", ha=side)


def residual_charts(results: Results, rows: Residuals, checks: list[Diagnostic]) -> list[Chart]:
    known = np.flatnonzero(np.isfinite(rows.standardized))
    sample = known[known < rows.sampled]
    z, fitted = rows.standardized, f"Fitted {words.response(results)}"

    def residuals(axes: Axes) -> None:
        canvas.points(axes, rows.fitted, rows.residual, OLS)
        _trend(axes, rows.fitted[: rows.sampled], rows.residual[: rows.sampled])
        canvas.guide(axes, y=0)
        axes.set(xlabel=fitted, ylabel="Residual")

    def quantiles(axes: Axes) -> None:
        normal = special.ndtri((np.arange(len(sample)) + 0.5) / max(len(sample), 1))
        canvas.points(axes, normal, np.sort(z[sample]), OLS)
        canvas.diagonal(axes)
        axes.set(xlabel="Normal quantile", ylabel="Standardised residual")

    def scale(axes: Axes) -> None:
        size = np.sqrt(np.abs(z))
        canvas.points(axes, rows.fitted[known], size[known], OLS)
        _trend(axes, rows.fitted[sample], size[sample])
        axes.set(xlabel=fitted, ylabel="√|standardised residual|")

    def leverage(axes: Axes) -> None:
        canvas.points(axes, rows.leverage[known], z[known], OLS)
        canvas.guide(axes, y=0)
        axes.margins(x=0.1, y=0.12)
        _number(axes, rows)
        axes.set(xlabel="Leverage", ylabel="Standardised residual")

    found = {item.code: item.finding for item in checks}

    def chart(name: str, title: str, code: str, draw: Callable[[Axes], None], how: str) -> Chart:
        return Chart(name, title, how, found.get(code, title), draw)

    bend = "A level band is good; a bend in the dark line of means shows non-linearity."
    tails = "Points along the line mean normal residuals; "
    tails += "ends that peel away mean outliers or skew."
    level = "dark line"
    pull = "Rows far to the right and far from zero pull on the fit."
    pull += " The strongest have their row numbers." if len(rows.row) else ""
    if len(sample) < 3 * _PER_MEAN:  # too few for the dark line
        bend = "A level band of points is good; a bend in it shows non-linearity."
        level = "band of points"
    slope = f"A level {level} means equal variance; a slope means that it grows or shrinks."
    charts = [
        chart("residuals", "Residuals against fitted values", "nonlinearity", residuals, bend),
        chart("qq", "Normal Q-Q plot", "non_normality", quantiles, tails),
        chart("scale", "Scale-location plot", "unequal_variance", scale, slope),
        chart("leverage", "Residuals against leverage", "influential_rows", leverage, pull),
    ]
    return charts if described(results).has_leverage_chart else charts[:-1]


def _dots(name: str, title: str, how: str, points: Array, across: str, up: str) -> Chart:
    def draw(axes: Axes) -> None:
        axes.scatter(points[:, 0], points[:, 1], 12, canvas.colour(GLS))
        canvas.guide(axes, y=0)
        axes.set(xlabel=across, ylabel=up)

    ends = f"{up} runs from {short(points[0, 1], 2)} to {short(points[-1, 1], 2)}."
    return Chart(name, title, how, ends, draw)


def _matrix(noise: NoisePart, time: str) -> Chart:
    at, matrix = range(len(noise.visits)), noise.correlation

    def draw(axes: Axes) -> None:
        axes.pcolormesh(at, at, matrix, cmap="RdBu", vmin=-2, vmax=2)
        for (i, j), value in np.ndenumerate(matrix) if len(at) <= _MOST_NUMBERED else ():
            axes.text(j, i, f"{value:.2f}".replace("-", "−"), ha="center", va="center")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(at[:: len(at) // 12 + 1], noise.visits[:: len(at) // 12 + 1])
        axes.set(xlabel=time, ylabel=time, ylim=(len(at) - 0.5, -0.5))

    how = "As fitted, within one subject. Blue is positive, and deeper is stronger."
    ends = f"Correlations from {matrix.min():.2f} to {np.triu(matrix, 1).max():.2f}."
    return Chart("correlation", _CORRELATION, how, ends, draw)


def noise_charts(results: Results, noise: NoisePart) -> Iterator[Chart]:
    if sds := [p for p in noise.parameters if p.term[:3] == "sd["]:
        ranges = [Range(p.term[3:-1], p.estimate, p.conf_low, p.conf_high, GLS) for p in sds]
        how = f"Bars are {level_text(results.level)} confidence intervals."
        chart = range_chart("spread", "SD of the residuals", how, ranges, "Standard deviation", 0)
        yield replace(chart, wide=False, height=max(chart.height, Chart.height))
    if any(p.term.startswith("log_sd") for p in noise.parameters):
        across, how = results.naming.column(noise.variance[0]), "Each dot is a row."
        yield _dots("variance", "Fitted SD of the residuals", how, noise.spread, across, "SD")
    time = results.naming.column(noise.time)
    if noise.visits:
        yield _matrix(noise, time)
    elif noise.kind:
        points = np.c_[noise.step * np.arange(len(noise.correlation)), noise.correlation[0]]
        how = "As fitted: it falls by the same factor with each step."
        yield _dots("correlation", _CORRELATION, how, points, f"Gap in {time}", "Correlation")
