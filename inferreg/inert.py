"""Users' text, in a form that a terminal or a spreadsheet shows and does not obey."""

import codecs
import re
import sys

# Control characters but for newline and tab, and those that reorder the text after them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A spreadsheet may start a cell after any of these separators, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[-=+@＝＋－＠])""")
_NEGATIVE = re.compile(r"-(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_PLAINER = {"²": "^2", "³": "^3", "–": "-", "−": "-", "×": "x", "…": "...", "√": "sqrt"}

PLAINLY = "inferreg.plainly"  # as `errors`, for an encoding that lacks a character


def _plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _PLAINER.get(character) or ascii(character)[1:-1], error.start + 1


codecs.register_error(PLAINLY, _plainly)


def escaped(text: str) -> str:
    """With each control character spelt out, as Python would."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def for_console(text: str) -> str:
    """Text that `print` can always write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return escaped(text).encode(encoding, PLAINLY).decode(encoding)


def for_spreadsheet(text: str) -> str:
    """With an apostrophe wherever a formula could start. A negative number is left as one."""
    return text if _NEGATIVE.fullmatch(text) else _FORMULA.sub(r"\1'", escaped(text))
