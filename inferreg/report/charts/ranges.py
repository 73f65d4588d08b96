"""Charts with a named row for each estimate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from inferreg.arrays import Array
from inferreg.formatting import short
from inferreg.report.charts import canvas
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.lettering import LINE, lines_in, room_for, wrapped

_LABEL_ROOM, _GAP, _MARGINS = 1.65, 0.08, 0.62  # inches


@dataclass(frozen=True)
class NamedRows:
    """Each row is as deep as its label. Positions are in inches from the top."""

    labels: list[str]
    depths: Array

    @classmethod
    def of(cls, names: Sequence[str], least: float = 0) -> "NamedRows":
        labels = [wrapped(name, _LABEL_ROOM) for name in names]
        return cls(labels, np.maximum([LINE * lines_in(label) + _GAP for label in labels], least))

    @property
    def at(self) -> Array:
        return np.cumsum(self.depths) - self.depths / 2

    @property
    def height(self) -> float:
        return float(self.depths.sum()) + _MARGINS

    @property
    def left(self) -> float:
        return room_for(self.labels)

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
    rows = NamedRows.of([item.name for item in ranges])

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
        canvas.label(axes, axis)

    spoken = "; ".join(f"{r.name}, {short(r.low, 3)} to {short(r.high, 3)}" for r in ranges[:8])
    alternative = f"{axis}: {spoken}{'; and others' if len(ranges) > 8 else ''}."
    how = f"{how_to_read} {hollow}".strip() if any(map(is_hollow, ranges)) else how_to_read
    return Chart(name, title, how, alternative, draw, True, rows.height, rows.left)
