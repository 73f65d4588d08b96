"""What all charts share: their size, style and colours, and their form as inline SVG."""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from inferreg.arrays import Array
from inferreg.forks import can_fork, in_halves
from inferreg.formatting import short
from inferreg.parallel import process_settings
from inferreg.report.blocks import minus
from inferreg.report.words import GREY, model_entry

INK, FAINT = "#1f2428", "#c9ced3"
_STYLE = {
    "font.family": "DejaVu Sans", "font.size": 8.5, "text.color": INK, "text.parse_math": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": GREY,
    "axes.linewidth": 0.6, "axes.labelcolor": INK, "axes.labelpad": 4, "lines.linewidth": 1.3,
    "xtick.color": GREY, "ytick.color": GREY, "xtick.labelcolor": INK, "ytick.labelcolor": INK,
    "xtick.major.size": 2.5, "ytick.major.size": 2.5, "xtick.major.width": 0.6,
    "ytick.major.width": 0.6, "legend.frameon": False, "legend.fontsize": 8,
    "svg.fonttype": "none", "axes.titley": 1.0,
}  # fmt: skip
_CHARACTER = 0.066  # inches, a little over the average
_BOTTOM, _TOP, _BELOW_TICKS, _LABEL_ROOM = 0.46, 0.1, 0.26, 0.18


def colour(model: str) -> str:
    return model_entry(model).colour


def _width(text: str) -> float:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + 0.9 * wide + 0.25 * sum(c.isupper() for c in text)


def clipped(text: str, most: int = 28) -> str:
    """A label of bounded width. Its middle goes, since both ends tell names apart."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if _width(text) <= most:
        return text
    cuts = (f"{text[:keep]}…{text[-keep:]}" for keep in range(most // 2, 0, -1))
    return next(cut for cut in cuts if _width(cut) <= most)


def room_for(labels: Sequence[str]) -> float:
    """The margin, in inches, that these labels need."""
    return 0.16 + _CHARACTER * max(map(_width, labels), default=0)


def _room_for_ticks(axes: Axes) -> float:
    low, high = sorted(axes.get_ylim())
    ticks = [at for at in axes.yaxis.get_majorticklocs() if low <= at <= high]
    return room_for(axes.yaxis.get_major_formatter().format_ticks(ticks))


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    how_to_read: str
    alternative: str  # for a reader who cannot see it
    draw: Callable[[Axes], None]
    wide: bool = False
    height: float = 2.5  # inches, as are the margins
    left: float = 0.7
    right: float = 0.14
    _drawn: list[str] = field(default_factory=list, init=False, compare=False)

    @contextmanager
    def _styled(self) -> Iterator[None]:
        """The same drawing whatever the user's own settings. The browser has the missing glyphs."""
        style: Any = {**matplotlib.rcParamsDefault, **_STYLE, "svg.hashsalt": self.name}
        del style["backend"]
        with process_settings, matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            yield

    def _figure(self) -> Figure:
        width, height = 4.7 if self.wide else 3.6, self.height
        figure = Figure(figsize=(width, height), dpi=150)
        axes = figure.add_axes(self._box(width, self.left))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
        self.draw(axes)
        # The labels have fixed places, since otherwise matplotlib would measure every tick's text.
        left = max(self.left, _LABEL_ROOM + _room_for_ticks(axes) if axes.get_ylabel() else 0)
        axes.set_position(self._box(width, left))
        axes.xaxis.set_label_coords(0.5, -_BELOW_TICKS / (height - _BOTTOM - _TOP))
        axes.yaxis.set_label_coords((_LABEL_ROOM - left) / (width - left - self.right), 0.5)
        return figure

    def _box(self, width: float, left: float) -> tuple[float, float, float, float]:
        inner = (width - left - self.right) / width, (self.height - _BOTTOM - _TOP) / self.height
        return left / width, _BOTTOM / self.height, *inner

    def figure(self) -> Figure:
        with self._styled():
            return self._figure()

    def svg(self) -> str:
        """Fit to stand in a page beside others: no prologue, repeated ids or global CSS."""
        return self._drawn[0] if self._drawn else self._svg()

    @staticmethod
    def draw_ahead(charts: Sequence["Chart"]) -> None:
        """Half of them in another process, where that is possible."""
        if len(charts) > 1 and can_fork():
            for chart, text in zip(charts, in_halves(Chart._svg, charts), strict=True):
                chart._drawn.append(text)

    def _svg(self) -> str:
        out = io.StringIO()
        with self._styled():
            self._figure().savefig(
                out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        text = out.getvalue()
        text = re.sub(r'\A.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r"<svg \1>", text, flags=re.S)
        text = re.sub(r"<style.*?</style>", "", text, count=1, flags=re.S)
        return re.sub(r"\s*\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", text))


def _tick(value: float, position: int | None = None, most: float = 1e6) -> str:
    if value and not 1e-3 <= abs(value) < most:
        return minus(re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:.9e}"))
    return minus(short(value, 9))


def label(axes: Axes, x: str, y: str = "") -> None:
    axes.set_xlabel(clipped(x, 46))
    axes.set_ylabel(clipped(y, 32))


def logarithmic(axes: Axes, which: str) -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=5 + 5 * (high < 60 * low))
    )
    axis.set_major_formatter(FuncFormatter(partial(_tick, most=1e4)))  # these stand closer
    axis.set_minor_locator(NullLocator())


def points(axes: Axes, x: Array, y: Array, model: str) -> None:
    """Rasterised, so that the page's size does not grow with the rows."""
    size, alpha = (14, 0.85) if len(x) < 100 else (7, 0.5) if len(x) < 800 else (4, 0.35)
    axes.scatter(x, y, size, colour(model), alpha=alpha, linewidths=0, rasterized=True)


def guide(
    axes: Axes, *, x: float | None = None, y: float | None = None, dashed: bool = False
) -> None:
    style: Any = {"color": GREY, "lw": 0.7, "ls": "--" if dashed else "-", "zorder": 0}
    if x is not None:
        axes.axvline(x, **style)
    if y is not None:
        axes.axhline(y, **style)


def diagonal(axes: Axes) -> None:
    centre = sum(axes.get_xlim()) / 2
    axes.axline((centre, centre), slope=1, color=GREY, linewidth=0.7, zorder=0)


def named_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


@dataclass(frozen=True)
class Range:
    name: str
    centre: float
    low: float
    high: float
    model: str


def range_chart(
    name: str,
    title: str,
    how_to_read: str,
    ranges: Sequence[Range],
    axis: str,
    reference: float | None,
) -> Chart:
    """A point and its interval on each row; hollow where the interval takes in `reference`."""
    labels = [clipped(item.name) for item in ranges]

    def draw(axes: Axes) -> None:
        tints = [colour(item.model) for item in ranges]
        hollow = [
            reference is not None and not (r.low > reference or r.high < reference) for r in ranges
        ]
        faces = ["white" if empty else tint for empty, tint in zip(hollow, tints, strict=True)]
        rows = range(len(ranges))
        axes.hlines(rows, [r.low for r in ranges], [r.high for r in ranges], tints, linewidth=1.4)
        axes.scatter([r.centre for r in ranges], rows, 22, faces, edgecolors=tints, zorder=3)
        guide(axes, x=reference)
        named_rows(axes, labels)
        label(axes, axis)

    spoken = "; ".join(f"{r.name}, {short(r.low, 3)} to {short(r.high, 3)}" for r in ranges[:6])
    alternative = f"{axis}: {spoken}{'; and others' if len(ranges) > 6 else ''}."
    height = 0.75 + 0.2 * len(ranges)
    return Chart(name, title, how_to_read, alternative, draw, True, height, room_for(labels))
