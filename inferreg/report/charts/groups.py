"""A mixed model's predicted effects, level by level."""

import numpy as np
from matplotlib.axes import Axes

from inferreg.formatting import level_text, short
from inferreg.registry import MIXED
from inferreg.report import words
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.ranges import Range, range_chart
from inferreg.results.grouped import LevelEffects
from inferreg.results.records import Results

_NAMED = 30  # levels


def group_chart(results: Results, effects: LevelEffects, levels: int) -> Chart:
    group, shown = words.group_name(results, effects.group), len(effects.labels)
    what = words.effect_name(results, effects.term)
    name, title = f"groups:{effects.group}:{effects.term}", f"The {what} for each {group}"
    axis = f"Difference from the average {what}"
    how = (
        f"Predicted effects, with {level_text(results.level)} intervals. Each is drawn towards "
        "zero, and more so where a group has few rows."
    )
    if levels <= _NAMED:
        each = zip(effects.labels, effects.estimate, effects.low, effects.high, strict=True)
        ranges = [Range(*item, MIXED) for item in each][::-1]
        return range_chart(name, title, how, ranges, axis, 0)

    def draw(axes: Axes) -> None:
        ranks = np.linspace(1, levels, shown)
        axes.vlines(
            ranks, effects.low, effects.high, canvas.colour(MIXED), alpha=0.35, linewidth=0.8
        )
        axes.plot(ranks, effects.estimate, color=canvas.colour(MIXED))
        canvas.guide(axes, y=0)
        canvas.label(axes, f"Levels of {group}, lowest to highest", axis)

    if shown < levels:
        how += f" Of the {levels:,} levels, {shown} are shown, evenly spaced in rank."
    ends = f"{short(effects.estimate[0], 3)} to {short(effects.estimate[-1], 3)}"
    return Chart(name, title, how, f"{title} runs from {ends}.", draw, wide=True)
