"""How much room text takes in a chart. A label is wrapped, and never cut."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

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
