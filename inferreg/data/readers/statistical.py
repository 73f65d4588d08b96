"""Stata, SPSS and SAS files: the stored values, and apart from them what the file says of them."""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.cells.columns import Described
from inferreg.data.cells.raw import label_of, without_codes
from inferreg.data.cells.zones import moments_of
from inferreg.data.sources.snapshot import decoding
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import table_source
from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.declared import ReadOptions
from inferreg.options.remedies import Remedy

# For each extension: the program, and pyreadstat's reader.
PACKAGES = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
# Formats of dates in SPSS and SAS that pyreadstat leaves as numbers.
_MORE_DATES = re.compile(
    r"(MOYR|QYR|WKYR|MONYY|YYMON|YYQR?[CDNPS]?|YYMM[CDNPS]?|MMYY[CDNPS]?|WORDDAT[EX]|WEEKDAT[EX]"
    r"|(YYMMDD|MMDDYY|DDMMYY)[BCDNPS]?|DATE|JULIAN)[0-9.]*"
)
_MONTHS = {"tm": 1, "tq": 3, "th": 6}  # in a unit of each of Stata's formats
_STATA_EPOCH = -3653  # 1960-01-01, in days since 1970


def statistical_source(path: Path, where: str, options: ReadOptions) -> Source:
    import pyreadstat

    package, reader = PACKAGES[path.suffix.lower()]
    encoding = {"encoding": options.encoding} if options.encoding and reader != "read_por" else {}
    with decoding(where, package):
        stored, meta = getattr(pyreadstat, reader)(
            path, disable_datetime_conversion=True, **encoding
        )
        shown = stored
        if package != "Stata":  # whose formats are few, and are read below
            formats = filter(None, meta.original_variable_types.values())
            more = [format for format in formats if _MORE_DATES.fullmatch(format)]
            shown = getattr(pyreadstat, reader)(path, extra_date_formats=more, **encoding)[0]
    columns, described = {}, {}
    for name, values in stored.items():
        if meta.readstat_variable_types[name] == "float":
            values = values.astype(np.float32)
        if package == "Stata":
            values = _stata_dates(values, meta.original_variable_types[name] or "")
        else:
            values = _as_shown(values, shown[name])
        about = Described(title=meta.column_names_to_labels.get(name) or "")
        if (labels := meta.variable_value_labels.get(name)) and values.dtype.kind not in "mM":
            values, about = _labelled(name, values, labels, about, options.na)
        columns[name], described[name] = values, about
    return replace(table_source(pd.DataFrame(columns), options), described=described)


def _as_shown(values: pd.Series, shown: pd.Series) -> pd.Series:
    first = next(iter(shown.dropna()), None)
    if isinstance(first, datetime.time):  # which would wrap round after 24 hours
        return pd.to_timedelta(values, unit="s")
    if isinstance(first, datetime.date):
        return pd.Series(shown.where(shown.notna(), None).to_numpy().astype("datetime64[ms]"))
    return values


def _stata_dates(values: pd.Series, format: str) -> pd.Series:
    """Each period is its first day. A year stays a number."""
    unit = format.lstrip("%-").lower()[:2]
    if not (unit in ("tc", "td", "tw", *_MONTHS) or unit.startswith("d")):
        return values
    counts = values.to_numpy(np.float64)
    if unit in ("tw", *_MONTHS):
        months = counts // 52 * 12 if unit == "tw" else counts * _MONTHS[unit]
        starts = (months - 120).astype("datetime64[M]") - np.datetime64("1970-01-01")
        days = starts / np.timedelta64(1, "D") + (counts % 52 * 7 if unit == "tw" else 0)
    else:
        days = _STATA_EPOCH + (counts / 86_400e3 if unit == "tc" else counts)
    return pd.Series(moments_of(days))


def _labelled(
    name: str, values: pd.Series, labels: Mapping[Any, str], about: Described, na: tuple[str, ...]
) -> tuple[pd.Series, Described]:
    """A categorical if every value has a label; otherwise the values as they are stored."""
    values = values.mask(values.isin([code for code in labels if labels[code].strip() in na]))
    numeric, named = values.dtype.kind in "fiu", {text.strip() for text in labels.values()}
    na = tuple(token for token in na if token not in named)  # a label such as '3' is not code 3
    values = (
        pd.Series(without_codes(values.to_numpy(), na)) if numeric else values.mask(values == "")
    )
    present = sorted(values.dropna().unique().tolist())
    names = {code: labels[code].strip() for code in present if labels.get(code, "").strip()}
    times = Counter([*names.values(), *(label_of(code) for code in present if code not in names)])
    names = {
        c: text if times[text] == 1 else f"{text} ({label_of(c)})" for c, text in names.items()
    }
    if not names:
        return values, about
    if len(names) == len(present) or not numeric:
        levels = {code: names.get(code, code) for code in present}
        about = replace(about, codes={text: code for code, text in names.items() if numeric})
        return pd.Series(pd.Categorical(values.map(levels), list(levels.values()))), about
    note = _partly_labelled(name, present, names)
    order = tuple(names.get(code, label_of(code)) for code in present)
    return values, replace(about, value_names=names, order=order, notes=(note,))


def _partly_labelled(name: str, present: list[float], names: Mapping[float, str]) -> Note:
    """An info if just a scale's two ends, or its zero, have labels. Others may be of codes."""
    plain = [code for code in present if code not in names]
    step = max(np.diff(plain), default=1)
    low, high = present[0], present[-1]
    joined = not low < 0 <= plain[0] and plain[0] - 2 * step <= low and high <= plain[-1] + 2 * step
    at_the_ends = joined and (set(names) == {low, high} or set(names) == {low} == {0})
    listed = listing(f"{label_of(code)} '{text}'" for code, text in names.items())
    note = remark(
        "partly_labelled",
        f"Column '{name}' is read as its stored numbers, since only some have labels: {listed}. "
        f"If one means missing, pass it to {Remedy('na')}; if all are kinds, write C({name}).",
    )
    return replace(note, severity="info") if at_the_ends else note
