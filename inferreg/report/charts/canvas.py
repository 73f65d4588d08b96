"""What all charts share: their size, lettering, style and colours, and their form as inline SVG."""

import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, ClassVar

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from inferreg.arrays import Array
from inferreg.formatting import escaped, short
from inferreg.parallel import can_fork, forked_map, process_settings, warnings_ignored
from inferreg.report.tables import minus, slug
from inferreg.report.words import GREY, model_entry

SIZE = 8.5  # points: over 11 px where a chart fills a phone's width
LINE = 1.2 * SIZE / 72  # inches, as are all lengths here
# Where a label is best broken in two.
_JOINTS = {" × ": " ×\n", ", ": ",\n", ": ": ":\n", " up by ": "\nup by "}


@cache
def _ems(character: str) -> float:
    """No less than it takes in DejaVu Sans, which is wider than the browsers' fonts."""
    if unicodedata.east_asian_width(character) in "WF":
        return 1.2
    if character in "mwMW%@":
        return 1.0
    if character in " iljtfrI.,:;()|'":
        return 0.38
    return 0.72 if character.isupper() or character in "+−×=<>" else 0.63


def width(text: str) -> float:
    return max(sum(map(_ems, line)) for line in text.split("\n")) * SIZE / 72


def room_for(labels: Iterable[str]) -> float:
    """The margin that these labels need."""
    return 0.12 + max(map(width, labels), default=0)


def lines_in(text: str) -> int:
    return text.count("\n") + 1


def _pieces(text: str, room: float) -> Iterator[str]:
    """Words; or where one does not fit, its parts, or else its characters."""
    for word in re.findall(r"\S+ ?", text):
        for part in [word] if width(word) <= room else re.split(r"(?<=[_./(-])", word):
            yield from [part] if width(part) <= room else part


def wrapped(text: str, room: float) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if (joint := next((joint for joint in _JOINTS if joint in text), "")) and width(text) > room:
        halves = text.replace(joint, _JOINTS[joint], 1)
        if width(halves) <= room:
            return halves
    lines = [""]
    for piece in _pieces(text, room):
        if lines[-1] and width((lines[-1] + piece).rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


_FONT, _SMALLER = "DejaVu Sans", 0.85  # matplotlib brings it; and the ratio between sizes
INK, FAINT = "#1f2428", "#c9ced3"
_STYLE = {
    "font.family": "sans-serif", "font.sans-serif": [_FONT], "font.size": SIZE,
    "text.color": INK, "text.parse_math": False,
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": GREY,
    "axes.linewidth": 0.6, "axes.labelcolor": INK, "axes.labelpad": 4, "lines.linewidth": 1.3,
    "xtick.color": GREY, "ytick.color": GREY, "xtick.labelcolor": INK, "ytick.labelcolor": INK,
    "xtick.major.size": 2.5, "ytick.major.size": 2.5, "xtick.major.width": 0.6,
    "ytick.major.width": 0.6, "legend.frameon": False, "legend.fontsize": SIZE,
    "svg.fonttype": "none", "axes.titley": 1.0,
}  # fmt: skip
WIDTH = 3.6  # inches. Every chart has it, so that its text is legible on a phone.
_BOTTOM, _TOP, _BELOW_TICKS, _EDGE = 0.46, 0.1, 0.26, 0.06
_MISSING_GLYPH = "Glyph|Matplotlib currently does not support"
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


def colour(model: str) -> str:
    return model_entry(model).colour


def _tick_labels(axis: Axis) -> list[str]:
    low, high = sorted(axis.get_view_interval())
    ticks = [at for at in axis.get_majorticklocs() if low <= at <= high]
    return axis.get_major_formatter().format_ticks(ticks)


def _thin_ticks(axis: Axis, room: float) -> None:
    """Until their labels stand apart."""
    locator = axis.get_major_locator()
    for bins in (4, 3, 2, 1) if isinstance(locator, MaxNLocator) else ():
        labels = _tick_labels(axis)
        if len(labels) * room_for(labels) <= room:
            break
        locator.set_params(nbins=bins)  # type: ignore[call-arg]


def _fonts_for(text: str) -> list[str]:
    """Those of this machine that have the characters which ours lacks, such as Chinese ones."""
    ours, names = font_manager.get_font(font_manager.findfont(_FONT)), []
    wanted = {ord(c) for c in text if c.isprintable() and not ours.get_char_index(ord(c))}
    paths = sorted(font_manager.findSystemFonts()) if wanted else []
    for path in sorted(paths, key=lambda path: ("Bold" in path, "Serif" in path)):
        with suppress(RuntimeError, OSError):  # a font that FreeType cannot scale
            if had := {code for code in wanted if font_manager.get_font(path).get_char_index(code)}:
                font_manager.fontManager.addfont(path)  # its cache may be older than the font
                names.append(font_manager.get_font(path).family_name)
                wanted -= had
    return names


def _saved(figure: Figure, format: str) -> bytes:
    out = io.BytesIO()
    settings: Any = {"metadata": _NO_METADATA} if format == "svg" else {"dpi": 300}
    figure.savefig(out, format=format, **settings)
    # XML has no way to write a control character.
    return escaped(out.getvalue().decode()).encode() if format == "svg" else out.getvalue()


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, whether or not pyplot was ever imported."""
        out = io.BytesIO()
        self.savefig(out, format="png")
        return out.getvalue()


@dataclass(frozen=True)
class Chart:
    kind: ClassVar = "chart"
    name: str
    title: str
    how_to_read: str
    alternative: str  # for a reader who cannot see it
    draw: Callable[[Axes], None]
    wide: bool = False  # it stands on a row of its own
    height: float = 2.5  # inches, as are the margins
    left: float = 0.7
    right: float = 0.14
    key: float = 0  # beneath the axis, for whatever `draw` puts at the figure's foot
    _drawn: list[str] = field(default_factory=list, init=False, compare=False)

    @property
    def file_name(self) -> str:
        return slug(self.name)

    @contextmanager
    def _styled(self, fonts: Sequence[str] = ()) -> Iterator[None]:
        """The same drawing whatever the user's own settings. A browser has the missing glyphs."""
        with process_settings:  # even to read its defaults, matplotlib swaps the warning filters
            style: Any = {**matplotlib.rcParamsDefault, **_STYLE, "svg.hashsalt": self.name}
            style |= {"font.family": [_FONT, *fonts]} if fonts else {}
            del style["backend"]
            with matplotlib.rc_context(style), warnings_ignored(_MISSING_GLYPH):
                yield

    def _figure(self) -> Figure:
        figure = _Figure(figsize=(WIDTH, self.height), dpi=150)
        axes = figure.add_axes((0, 0, 1, 1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
        self.draw(axes)
        self._lay_out(figure, axes)
        return figure

    def _lay_out(self, figure: Figure, axes: Axes) -> None:
        """By estimated widths, since matplotlib is slow to measure every tick's text."""
        tall = self.height - _BOTTOM - _TOP
        across, up = wrapped(axes.get_xlabel(), WIDTH - 2 * _EDGE), wrapped(axes.get_ylabel(), tall)
        beside = _EDGE + LINE * lines_in(up)
        left = max(self.left, beside + room_for(_tick_labels(axes.yaxis)) if up else 0)
        _thin_ticks(axes.xaxis, WIDTH - left - self.right)
        ticks = _tick_labels(axes.xaxis)
        broad, deep = room_for(ticks), LINE * max(map(lines_in, ticks), default=1)
        if axes.xaxis.get_tick_params().get("rotation"):
            broad, deep = deep, broad
        left, right, deeper = max(left, broad / 2), max(self.right, broad / 2), deep - LINE
        bottom = _BOTTOM + deeper + LINE * (lines_in(across) - 1) + self.key
        long, height = WIDTH - left - right, bottom + tall + _TOP
        figure.set_figheight(height)
        axes.set_position((left / WIDTH, bottom / height, long / WIDTH, tall / height))
        centre = min(left + long / 2, WIDTH - _EDGE - width(across) / 2)
        centre = max(centre, _EDGE + width(across) / 2)
        axes.set(xlabel=across, ylabel=up)
        axes.xaxis.set_label_coords((centre - left) / long, -(_BELOW_TICKS + deeper) / tall)
        axes.yaxis.set_label_coords((beside - left) / long, 0.5)

    def _with_caption(self, figure: Figure) -> None:
        """The title above, and the key below. What is drawn keeps its size and its place."""
        room = WIDTH - 2 * _EDGE
        title = wrapped(self.title, room * _SMALLER)
        how = wrapped(self.how_to_read, room / _SMALLER)
        above = LINE / _SMALLER * lines_in(title) + 0.12
        below = _SMALLER * LINE * lines_in(how) + 0.12
        drawn = figure.get_figheight()
        figure.set_figheight(height := above + drawn + below)
        (axes,) = figure.axes
        left, bottom, long, tall = axes.get_position().bounds
        axes.set_position((left, (below + bottom * drawn) / height, long, tall * drawn / height))
        for key in figure.legends:
            key.set_bbox_to_anchor((0.5, below / height))
        for text in figure.texts:
            text.set_y(below / height)
        at = _EDGE / WIDTH
        figure.text(at, 1 - _EDGE / height, title, va="top", size=SIZE / _SMALLER)
        figure.text(at, _EDGE / height, how, va="bottom", size=_SMALLER * SIZE, color=GREY)

    def figure(self, captioned: bool = True) -> Figure:
        """With its title and its key, in fonts that have its characters."""
        with self._styled():
            figure = self._figure()
            texts = [self.title, self.how_to_read, *(t.get_text() for t in figure.findobj(Text))]
        with self._styled(fonts := _fonts_for("".join(texts))):
            figure = self._figure() if fonts else figure
            if captioned:
                self._with_caption(figure)
            return figure

    def svg(self) -> str:
        """Fit to stand in a page beside others: no prologue, repeated ids or global CSS."""
        if self._drawn:
            return self._drawn[0]
        with self._styled():
            text = _saved(self._figure(), "svg").decode()
        text = re.sub(r'\A.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r"<svg \1>", text, flags=re.S)
        text = re.sub(r"<style.*?</style>", "", text, count=1, flags=re.S)
        return re.sub(r"\s*\n\s*", " ", re.sub(r'<g id="[^"]*"', "<g", text))

    @staticmethod
    def draw_ahead(charts: Sequence["Chart"]) -> None:
        """Half of them in another process, where that is possible."""
        if len(charts) > 1 and can_fork():
            for chart, text in zip(charts, forked_map(Chart.svg, charts), strict=True):
                chart._drawn.append(text)

    def file(self, format: str, captioned: bool = True) -> bytes:
        """As an "svg" or a "png" that stands alone."""
        figure = self.figure(captioned)
        with self._styled():
            return _saved(figure, format)


def _tick(value: float, position: int | None = None, most: float = 1e6) -> str:
    if value and not 1e-3 <= abs(value) < most:
        return minus(re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:.9e}"))
    return minus(short(value, 9))


def logarithmic(axes: Axes, which: str) -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    subs, ticks = ((1, 2, 5), 10) if high < 60 * low else ((1,), 5)
    axis.set_major_locator(LogLocator(subs=subs, numticks=ticks))
    axis.set_major_formatter(FuncFormatter(partial(_tick, most=1e4)))  # these stand closer
    axis.set_minor_locator(NullLocator())


def points(axes: Axes, x: Array, y: Array, model: str) -> None:
    """Rasterised, so that the page's size does not grow with the rows."""
    size, alpha = (14, 0.85) if len(x) < 100 else (7, 0.5) if len(x) < 800 else (4, 0.35)
    axes.scatter(x, y, size, colour(model), alpha=alpha, linewidths=0, rasterized=True)


def guide(axes: Axes, *, x: float | None = None, y: float | None = None, line: str = "-") -> None:
    style: Any = {"color": GREY, "lw": 0.7, "ls": line, "zorder": 0}
    if x is not None:
        axes.axvline(x, clip_on=False, **style)  # or at the very edge it would not show
    if y is not None:
        axes.axhline(y, **style)


def diagonal(axes: Axes) -> None:
    centre = sum(axes.get_xlim()) / 2
    axes.axline((centre, centre), slope=1, color=GREY, linewidth=0.7, zorder=0)
