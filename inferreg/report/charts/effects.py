"""The fitted response along a predictor: alone, with its data, or for each value of a partner."""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from inferreg.arrays import Array
from inferreg.formatting import level_text, short
from inferreg.registry import OLS
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import LINE, Chart, lines_in, room_for, width, wrapped
from inferreg.report.charts.intervals import NamedRows
from inferreg.report.description import described
from inferreg.results.records import Results
from inferreg.results.statements import EffectCurve, Estimate

# Colour and marker together, so that lines stay apart in grey.
_LINES = [("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#e69f00", "v")]


def _unlogged(results: Results, *values: Array) -> list[Array]:
    logged = results.data.logged
    return [np.exp(np.minimum(v * logged.base, 700)) if logged else v for v in values]


def _labels(results: Results, curve: EffectCurve) -> list[str]:
    """Those of a number may be tests on it, such as 'not x > 0'."""
    labels = [results.naming.level(curve.variable, label) for label in curve.labels]
    if labels != curve.labels or words.is_of_kind(results, curve.variable, "text"):
        return labels
    return list(map(results.naming.expression, labels))


def _mean(results: Results, is_adjusted: bool) -> str:
    kind = "adjusted " * is_adjusted + "geometric " * bool(results.data.logged)
    return words.capital(f"{kind}mean")


def _left_out(name: str, drawn: int, levels: int) -> str:
    said = f"Of the {levels:,} levels of {name}, {levels - drawn:,} are left out."
    return said if drawn < levels else ""


def _along(axes: Axes, results: Results, curve: EffectCurve) -> None:
    axes.locator_params(axis="x", integer=not np.any(curve.values % 1))
    if curve.is_date:
        axes.locator_params(axis="x", nbins=3)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda days, _: words.date(days)))
    axes.set(xlabel=words.name(results, curve.variable), ylabel=words.outcome(results))


def _limits(points: Array, *drawn: Array) -> tuple[float, float]:
    """They hold the fit, and all points but those so far out that they would flatten it."""
    low, high = np.quantile(points, [0.02, 0.98]) if len(points) > 100 else (-np.inf, np.inf)
    near = points[(points >= 2 * low - high) & (points <= 2 * high - low)]
    values = np.concatenate([near, *drawn])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.06 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def _effect_chart(results: Results, curve: EffectCurve) -> Chart:
    mean, low, high = _unlogged(results, curve.mean, curve.low, curve.high)
    x = np.zeros(0) if curve.points_x is None else curve.points_x
    (y,) = _unlogged(results, np.zeros(0) if curve.points_y is None else curve.points_y)
    outcome, labels = words.outcome(results), _labels(results, curve)
    rows = NamedRows(labels, least=1.3 / max(len(labels), 1))
    name, tint = words.name(results, curve.variable), canvas.colour(OLS)
    limits = _limits(y, low, mean, high)
    drawn, total = int(np.sum((limits[0] <= y) & (y <= limits[1]))), results.data.rows_used
    which = "the observations" if drawn == total else f"{drawn:,} of the {total:,} observations"
    dots = {"s": 6, "c": words.GREY, "alpha": 0.4, "linewidths": 0, "rasterized": True}

    def draw(axes: Axes) -> None:
        if labels:
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) * rows.depths.min()
            axes.scatter(y, rows.at[np.searchsorted(curve.values, x)] + jitter, **dots)  # type: ignore[arg-type]
            axes.hlines(rows.at, low, high, tint, linewidth=1.4)
            axes.scatter(np.r_[low, high], np.tile(rows.at, 2), 36, tint, marker="|", linewidths=1)
            axes.scatter(mean, rows.at, 9, tint, zorder=3)  # small, so as to hide no short bar
            rows.draw(axes)
            axes.set(xlim=limits, xlabel=outcome)
            return
        axes.scatter(x, y, **dots)  # type: ignore[arg-type]
        axes.fill_between(curve.values, low, high, color=tint, alpha=0.22, linewidth=0)
        axes.plot(curve.values, mean, color=tint)
        axes.set_ylim(limits)
        _along(axes, results, curve)

    fit, is_adjusted = described(results), bool(results.encoding.predictors[1:] or results.groups)
    how = [
        f"{'Bars' if labels else 'Bands'} are {level_text(results.level)} confidence intervals.",
        _left_out(name, len(labels), curve.levels),
        "A level without a bar has no valid interval." if labels and np.isnan(low).any() else "",
        fit.about_narrowed if curve.narrowed else "",
        f"Dots are {which}{f', adjusted for {fit.adjusted_for}' * is_adjusted}." if len(x) else "",
        fit.about_level(),
    ]
    title = f"{_mean(results, is_adjusted)} of {words.outcome(results, True)} by {name}{fit.within}"
    least, most = short(mean.min(), 3), short(mean.max(), 3)
    spoken = f"Along {name}, the fitted {outcome} lies between {least} and {most}."
    height, left = (rows.height, rows.left) if labels else (2.2, 0.7)
    chart_name, said = f"effect:{curve.variable}", " ".join(filter(None, how))
    return Chart(chart_name, title, said, spoken, draw, height=height, left=left, right=0.2)


def _interaction_chart(results: Results, lines: list[EffectCurve]) -> Chart:
    first, outcome = lines[0], words.outcome(results)
    name, partner = words.name(results, first.variable), words.name(results, first.by)
    ticks = {x: t for c in lines for x, t in zip(c.values, _labels(results, c), strict=False)}
    title = wrapped(partner, 2.8)
    keys = [wrapped(results.naming.level(c.by, c.by_value), 2.8) for c in lines]
    across = len(keys) if len(keys) * (0.4 + room_for(keys)) < canvas.WIDTH else 1
    depth = lines_in(title) + (sum if across == 1 else max)(map(lines_in, keys))
    # Where the levels' names would not fit along the bottom, they stand on end.
    room = 2.5 / max(len(ticks), 1) - 0.05
    stands = any(width(word) > room for text in ticks.values() for word in text.split())
    along = [wrapped(text, 1.6 if stands else room) for text in ticks.values()]

    def draw(axes: Axes) -> None:
        drawn = []
        for i, (line, (tint, marker)) in enumerate(zip(lines, _LINES, strict=False)):
            mean, low, high = _unlogged(results, line.mean, line.low, line.high)
            x = line.values
            if ticks:
                x = x + 0.07 * (i - (len(lines) - 1) / 2)
                axes.vlines(x, low, high, tint, linewidth=1.2)
            else:
                axes.fill_between(x, low, high, color=tint, alpha=0.16, linewidth=0)
            if line.points_x is not None and line.points_y is not None:
                axes.scatter(line.points_x, _unlogged(results, line.points_y)[0], 9, tint)
            every = None if ticks else [0, -1]
            drawn += axes.plot(x, mean, color=tint, marker=marker, ms=4, markevery=every)
        _along(axes, results, first)
        if ticks:
            axes.set_xticks(list(ticks), along)
            axes.tick_params(axis="x", labelrotation=90 if stands else 0)
            axes.set_xlim(min(ticks) - 0.4, max(ticks) + 0.4)
        spacing: Any = {"labelspacing": 0.2, "columnspacing": 1, "borderaxespad": 0}
        axes.figure.legend(drawn, keys, title=title, loc="lower center", ncols=across, **spacing)

    about = "" if results.data.logged else "Lines that are not parallel show an interaction."
    about = about if first.points_x is None else "Dots are the means of bins of equally many rows."
    means = (_unlogged(results, line.mean)[0] for line in lines)
    ends = (f"from {short(mean[0], 3)} to {short(mean[-1], 3)}" for mean in means)
    spoken = (f"where {partner} is {c.by_value}, {run}" for c, run in zip(lines, ends, strict=True))
    how = [
        f"{'Bars' if ticks else 'Bands'} are {level_text(results.level)} confidence intervals.",
        about,
        _left_out(name, len(ticks), first.levels),
        _left_out(partner, len(lines), first.lines),
    ]
    heading = f"{_mean(results, True)} of {words.outcome(results, True)} by {name} and {partner}"
    runs = f"Along {name}, the fitted {outcome} runs: {'; '.join(spoken)}."
    said, key = " ".join(filter(None, how)), 0.08 + 1.1 * LINE * depth
    chart_name = f"interaction:{first.variable}:{first.by}"
    return Chart(chart_name, heading, said, runs, draw, height=2.4, key=key)


def event_chart(periods: list[Estimate], outcome: str, level: float) -> Chart:
    figures = [(int(e.term), e.estimate, e.conf_low, e.conf_high) for e in periods]
    since, estimate, low, high = np.array([*figures, (-1, 0, 0, 0)]).T

    def draw(axes: Axes) -> None:
        axes.vlines(since, low, high, canvas.colour(OLS), linewidth=1.2)
        axes.scatter(since, estimate, 14, canvas.colour(OLS), zorder=3)
        canvas.guide(axes, y=0)
        canvas.guide(axes, x=-0.5, line=":")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Periods since adoption", ylabel=f"Difference in {outcome}")

    how = f"Bars are {level_text(level)} confidence intervals. Period −1 is the reference."
    first, last = (short(value, 3) for value in estimate[since >= 0][[0, -1]])
    spoken = f"After adoption it runs from {first} to {last}."
    return Chart("events", f"Effect on {outcome}, by time since adoption", how, spoken, draw)


def effect_charts(results: Results) -> list[Chart]:
    runs = (list(run) for _, run in groupby(results.curves, lambda c: (c.variable, c.by)))
    events = (answer.rows for answer in results.answers if answer.kind == "events")
    return [event_chart(rows, words.response(results, True), results.level) for rows in events] + [
        _interaction_chart(results, lines) if lines[0].by else _effect_chart(results, lines[0])
        for lines in runs
    ]
