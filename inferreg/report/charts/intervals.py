"""Charts with a named row for each interval: of the findings, of groups, or of anything else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from inferreg.formatting import level_text, short
from inferreg.registry import OLS, PREDICT
from inferreg.report import sentences, words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import LINE, Chart, lines_in, room_for, wrapped
from inferreg.report.description import described
from inferreg.report.summary import listed_findings
from inferreg.results.records import Results
from inferreg.results.statements import Finding
from inferreg.results.structure import LevelEffects
from inferreg.results.studies import ComparisonRecord

_LABEL_ROOM, _GAP, _MARGINS = 1.65, 0.08, 0.62  # inches


class NamedRows:
    """Each row is as deep as its label. Positions are in inches from the top."""

    def __init__(self, names: Sequence[str], least: float = 0) -> None:
        self.labels = [wrapped(name, _LABEL_ROOM) for name in names]
        self.depths = np.maximum([LINE * lines_in(label) + _GAP for label in self.labels], least)
        self.at = np.cumsum(self.depths) - self.depths / 2
        self.height, self.left = float(self.depths.sum()) + _MARGINS, room_for(self.labels)

    def draw(self, axes: Axes) -> None:
        """A tick for each line of text, so that the browser aligns each in its own font."""
        ticks = {
            at + LINE * (i - (lines_in(label) - 1) / 2): line
            for at, label in zip(self.at, self.labels, strict=True)
            for i, line in enumerate(label.split("\n"))
        }
        axes.set_yticks(list(ticks), list(ticks.values()), parse_math=False)
        axes.set_ylim(self.depths.sum() + 0.04, -0.02)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)


@dataclass(frozen=True)
class Range:
    name: str
    centre: float
    low: float
    high: float
    model: str
    is_hollow: bool | None = None  # by default, where the interval includes the reference


def range_chart(
    name: str,
    title: str,
    how_to_read: str,
    ranges: Sequence[Range],
    axis: str,
    reference: float | None,
    hollow: str = "A hollow point's interval includes zero.",
    is_logarithmic: bool = False,
) -> Chart:
    """A point and its interval on each row. `hollow` is said only if some point is."""
    rows = NamedRows([item.name for item in ranges])

    def is_hollow(r: Range) -> bool:
        if r.is_hollow is not None:
            return r.is_hollow
        return reference is not None and not (r.low > reference or r.high < reference)

    def draw(axes: Axes) -> None:
        tints = [canvas.colour(item.model) for item in ranges]
        faces = ["white" if is_hollow(r) else tint for r, tint in zip(ranges, tints, strict=True)]
        lows, highs = [r.low for r in ranges], [r.high for r in ranges]
        axes.hlines(rows.at, lows, highs, tints, linewidth=1.4)
        axes.scatter([r.centre for r in ranges], rows.at, 22, faces, edgecolors=tints, zorder=3)
        canvas.guide(axes, x=reference)
        if is_logarithmic:
            canvas.logarithmic(axes, "x")
        rows.draw(axes)
        axes.set(xlabel=axis)

    spoken = "; ".join(f"{r.name}, {short(r.low, 3)} to {short(r.high, 3)}" for r in ranges[:8])
    alternative = f"{axis}: {spoken}{'; and others' if len(ranges) > 8 else ''}."
    how = f"{how_to_read} {hollow}".strip() if any(map(is_hollow, ranges)) else how_to_read
    return Chart(name, title, how, alternative, draw, True, rows.height, rows.left)


_MOST_ROWS, _MOST_UNCLAIMED = 8, 5
FINDINGS_CHART = "findings"


def _has_interval(finding: Finding) -> bool:
    return bool(finding.change) and all(map(math.isfinite, finding.figures))


def _differences(results: Results, findings: Sequence[Finding]) -> Chart:
    """Rows that are all of one factor leave its name to the title."""
    changes = {(f.change.variable, f.change.form) for f in findings if f.change}
    (name, form), title = changes.pop(), "Estimated differences"
    named = bool(changes) or form != "category"
    title += "" if named else f", by {words.name(results, name)}"
    outcome, logged = words.outcome(results), results.data.logged
    axis, scale = f"Difference in {outcome}", (lambda value: value)
    as_factors = any(sentences.is_said_as_factor(results, finding) for finding in findings)
    if logged and as_factors:
        axis, scale = f"Ratio of {outcome}", lambda value: words.unlogged(value, logged.base)
    elif logged or results.data.is_binary:
        axis += ", in percent" if logged else ", in percentage points"
        scale = partial(sentences.relative, results)
    ranges = []
    for finding in findings:
        estimate, low, high = map(scale, finding.figures)
        label = sentences.brief(results, finding, named)
        ranges.append(Range(label, estimate, low, high, OLS, finding.status != "found"))
    how = f"Bars are {level_text(results.level)} confidence intervals."
    is_chance = all(f.status == "found" or f.status in words.CHANCE for f in findings)
    hollow = f"A hollow point is not significant{'' if is_chance else ', or is in doubt'}."
    null = int(as_factors)
    return range_chart(FINDINGS_CHART, title, how, ranges, axis, null, hollow, as_factors)


def _gain(results: Results, finding: Finding) -> Chart:
    assert results.comparison
    model, baseline = results.comparison.quoted, described(results).baseline
    how = f"The bar is a {level_text(results.level)} confidence interval."
    ranges = [Range(words.model_label(model), *finding.figures, model)]
    axis = f"Fall in the RMSE of {words.response(results)}, from that of {baseline}"
    return range_chart(FINDINGS_CHART, "Reduction in prediction error", how, ranges, axis, 0)


def _errors(results: Results, record: ComparisonRecord) -> Chart:
    ranges = []
    for s in sorted(record.scores, key=lambda score: score.rmse):
        low, high = s.rmse - s.std_error, s.rmse + s.std_error
        ranges.append(Range(words.model_label(s.model), s.rmse, low, high, s.model))
    how = "Bars are one standard error either side. Further left is better."
    axis = f"Held-out RMSE of {words.response(results)}"
    return range_chart(FINDINGS_CHART, "Prediction error of each model", how, ranges, axis, None)


def summary_chart(results: Results) -> Chart | None:
    """Where nothing is significant, it shows the comparisons that come nearest."""
    if results.purpose == PREDICT and results.comparison:
        return _errors(results, results.comparison)
    points = [list(filter(_has_interval, point)) for point in listed_findings(results)]
    if sum(map(len, points)) > _MOST_ROWS:  # each finding keeps a row before any has a second
        depth = max(_MOST_ROWS // sum(map(bool, points)), 1)
        points = [point[:depth] for point in points]
    if stated := [finding for point in points for finding in point]:
        return _differences(results, stated)
    for finding in (f for f in results.findings if f.kind == "prediction" and f.status == "found"):
        return _gain(results, finding)
    tested = (f for f in words.leads(results) if f.status not in ("control", "codes"))
    if nearest := list(filter(_has_interval, tested))[:_MOST_UNCLAIMED]:
        return _differences(results, nearest)
    return described(results).summary_chart()


_NAMED = 30  # levels


def group_chart(results: Results, effects: LevelEffects, levels: int) -> Chart:
    group, shown = words.group_name(results, effects.group), len(effects.labels)
    what = words.effect_name(results, effects.term)
    name, title = f"groups:{effects.group}:{effects.term}", f"Random {what} for each {group}"
    axis = f"Difference from the average {what}"
    how = f"Predicted effects, with {level_text(results.level)} intervals. "
    how += "Each is shrunk towards zero, and more so where a group has few rows."
    if levels <= _NAMED:
        each = zip(effects.labels, effects.estimate, effects.low, effects.high, strict=True)
        ranges = [Range(*item, OLS) for item in each][::-1]
        return range_chart(name, title, how, ranges, axis, 0)

    def draw(axes: Axes) -> None:
        ranks, tint = np.linspace(1, levels, shown), canvas.colour(OLS)
        axes.vlines(ranks, effects.low, effects.high, tint, alpha=0.35, linewidth=0.8)
        axes.plot(ranks, effects.estimate, color=tint)
        canvas.guide(axes, y=0)
        axes.set(xlabel=f"Levels of {group}, lowest to highest", ylabel=axis)

    if shown < levels:
        how += f" Of the {levels:,} levels, {shown} are shown, evenly spaced in rank."
    ends = f"{short(effects.estimate[0], 3)} to {short(effects.estimate[-1], 3)}"
    return Chart(name, title, how, f"{title} runs from {ends}.", draw, wide=True)
