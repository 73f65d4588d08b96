"""What a user may say about how a file is to be read."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from inferreg.errors import InferregError, choice, whole_number


@dataclass(frozen=True)
class ReadOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    na: tuple[str, ...] = ()
    date_order: str | None = None
    # For prediction: every row gets an answer, so none is skipped as blank or as a total.
    every_row: bool = False


def read_options(given: Mapping[str, Any] | None, every_row: bool = False) -> ReadOptions:
    """Check the user's `read={...}`."""
    if not isinstance(given or {}, Mapping):
        raise InferregError("read must be a dictionary, such as read={'sep': ';'}.")
    allowed = [field.name for field in fields(ReadOptions) if field.name != "every_row"]
    values = {
        choice("An option of read", key, allowed): value
        for key, value in (given or {}).items()
        if value is not None
    }
    if "sep" in values:
        sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(values["sep"]), str(values["sep"]))
        if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
            raise InferregError(f"sep is {sep!r}, but must be one character, or 'tab'.")
        values["sep"] = sep
    if "decimal" in values:
        values["decimal"] = choice("decimal", values["decimal"], (".", ","))
    if "date_order" in values:
        values["date_order"] = choice("date_order", values["date_order"], ("dmy", "mdy"))
    if "header_row" in values:
        whole_number("header_row", values["header_row"], 1)
    if "encoding" in values:
        try:
            values["encoding"] = codecs.lookup(str(values["encoding"])).name
            "".encode(values["encoding"])
        except (LookupError, ValueError):
            raise InferregError(
                f"--encoding {values['encoding']!r} is not a text encoding. "
                "The usual ones are utf-8, cp1252, latin-1 and utf-16."
            ) from None
    na = values.pop("na", ())
    tokens = na if isinstance(na, Iterable) and not isinstance(na, str) else [na]
    return ReadOptions(**values, na=tuple(str(t).strip() for t in tokens), every_row=every_row)
