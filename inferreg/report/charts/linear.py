"""Charts of a least-squares fit: its effects and its residuals."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from scipy import special

from inferreg.arrays import Array
from inferreg.formatting import level_text, short
from inferreg.registry import OLS
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import INK, Chart
from inferreg.results.records import Diagnostic, EffectCurve, Residuals, Results


def effect_chart(results: Results, curve: EffectCurve) -> Chart:
    mean, low, high, tint = curve.mean, curve.low, curve.high, canvas.colour(OLS)
    if logged := results.data.logged:
        mean, low, high = (np.exp(np.minimum(v * logged.base, 700)) for v in (mean, low, high))
    outcome, labels = words.outcome(results), [canvas.clipped(text, 16) for text in curve.labels]

    def draw(axes: Axes) -> None:
        if labels:
            axes.hlines(curve.values, low, high, tint, linewidth=1.4)
            axes.scatter(mean, curve.values, 22, tint)
            canvas.named_rows(axes, labels)
            axes.locator_params(axis="x", nbins=4)
            canvas.label(axes, outcome)
            return
        if len(mean) > 2:
            axes.fill_between(curve.values, low, high, color=tint, alpha=0.18, linewidth=0)
            axes.plot(curve.values, mean, color=tint)
            axes.locator_params(axis="x", integer=not np.any(curve.values % 1))
        else:
            axes.errorbar(curve.values, mean, [mean - low, high - mean], fmt="o", ms=4, color=tint)
            axes.set_xticks(curve.values)
            axes.margins(x=0.5)
        if curve.is_date:
            axes.locator_params(axis="x", nbins=3)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda days, _: words.date(days)))
        canvas.label(axes, curve.variable, outcome)

    return Chart(
        f"effect:{curve.variable}",
        curve.variable,
        f"The fitted {outcome}, with its {level_text(results.level)} interval.",
        f"Along {curve.variable}, the fitted {outcome} lies between {short(mean.min(), 3)} and "
        f"{short(mean.max(), 3)}.",
        draw,
        height=2.2,
        left=max(canvas.room_for(labels), 0.4) if labels else 0.78,
        right=0.2,
    )


def _trend(axes: Axes, x: Array, y: Array) -> None:
    """Means over equal shares of the rows."""
    if (groups := min(len(x) // 15, 12)) >= 3:
        parts = np.array_split(np.argsort(x, kind="stable"), groups)
        axes.plot([x[p].mean() for p in parts], [y[p].mean() for p in parts], color=INK, lw=1)


def residual_charts(
    results: Results, rows: Residuals, diagnostics: list[Diagnostic]
) -> list[Chart]:
    known = np.flatnonzero(np.isfinite(rows.standardized))
    sample = known[known < rows.sampled]
    z, fitted = rows.standardized, f"Fitted {words.response(results)}"

    def residuals(axes: Axes) -> None:
        canvas.points(axes, rows.fitted, rows.residual, OLS)
        _trend(axes, rows.fitted[sample], rows.residual[sample])
        canvas.guide(axes, y=0)
        canvas.label(axes, fitted, "Residual")

    def quantiles(axes: Axes) -> None:
        normal = special.ndtri((np.arange(len(sample)) + 0.5) / max(len(sample), 1))
        canvas.points(axes, normal, np.sort(z[sample]), OLS)
        canvas.diagonal(axes)
        canvas.label(axes, "Normal quantile", "Standardised residual")

    def scale(axes: Axes) -> None:
        size = np.sqrt(np.abs(z))
        canvas.points(axes, rows.fitted[known], size[known], OLS)
        _trend(axes, rows.fitted[sample], size[sample])
        canvas.label(axes, fitted, "√|standardised residual|")

    def leverage(axes: Axes) -> None:
        canvas.points(axes, rows.leverage[known], z[known], OLS)
        canvas.guide(axes, y=0)
        axes.margins(x=0.12, y=0.08)
        for i in known[np.argsort(-rows.cooks_distance[known], kind="stable")[:3]]:
            at, text = (rows.leverage[i], z[i]), f"{rows.row[i]:.0f}"
            axes.annotate(text, at, xytext=(3, 2), textcoords="offset points", fontsize=7.5)
        canvas.label(axes, "Leverage", "Standardised residual")

    found = {item.code: item.finding for item in diagnostics}

    def chart(name: str, title: str, code: str, draw: Callable[[Axes], None], how: str) -> Chart:
        return Chart(name, title, how, found.get(code, title), draw)

    bend = "A level band is good; a bend in the dark line is a missed curve."
    tails = "Points along the line mean normal noise; ends that peel away mean outliers or skew."
    slope = "A level dark line means equal noise; a slope means that it grows or shrinks."
    pull = "Rows far to the right and far from zero pull on the fit; the strongest are numbered."
    return [
        chart("residuals", "Residuals", "nonlinearity", residuals, bend),
        chart("qq", "Normal quantiles", "non_normality", quantiles, tails),
        chart("scale", "Size of the noise", "unequal_variance", scale, slope),
        chart("leverage", "Leverage", "influential_rows", leverage, pull),
    ]
