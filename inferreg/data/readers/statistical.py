"""Stata, SPSS and SAS files: the stored values, and apart from them what the file says of them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.cells.columns import ColumnMetadata
from inferreg.data.cells.raw import label_of, without_codes
from inferreg.data.cells.zones import moments_of
from inferreg.data.readers.snapshot import decoding
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import table_source
from inferreg.formatting import listing
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import ReadOptions

# For each extension: the program, and pyreadstat's reader.
PACKAGES = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
# Each format's name, less its width; and the days in its unit, or 0 for a duration in seconds.
# pyreadstat knows fewer, and refuses a whole file for one value that is out of range.
_SECOND = 1 / 86_400
_SPSS_DATE = re.compile("[AEJS]?DATE|MOYR|QYR|WKYR")
_FORMATS = {
    "SAS": {
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*|EURDFDT"
        r"|([BE]|IS)8601(D[NTXZ]|LX)": _SECOND,
        r"DATE|NLDATE[A-Z]*|([BE]|IS)8601DA|(YYMMDD|MMDDYY|DDMMYY|YYMM|MMYY|YYQR?)[BCDNPS]?|MONYY"
        r"|YYMON|(WORD|WEEK)DAT[EX]|JUL(IAN|DAY)|PDJUL[GI]|(YY)?WEEK[UVW]|EURDF(D[DEN]|DWN|MN|MY"
        r"|WDX|WKX)|MINGUO|NENGO|YEAR|QTRR?|MONTH|MONNAME|DAY|DOWNAME|WEEKDAY": 1,
        r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM(E|AP)|([BE]|IS)8601(T[MXZ]|LZ)": 0,
    },
    "SPSS": {f"{_SPSS_DATE.pattern}|DATETIME|YMDHMS": _SECOND, r"[DM]?TIME": 0},
}
_MONTHS = {"tm": 1, "tq": 3, "th": 6}  # in a unit of each of Stata's formats
_EPOCHS = {"Stata": -3653, "SAS": -3653, "SPSS": -141_428}  # 1960-01-01 and 1582-10-14
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_897  # the years 1 to 9999
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh"}


def statistical_source(path: Path, where: str, options: ReadOptions) -> Source:
    import pyreadstat

    (package, reader), encoding = PACKAGES[path.suffix.lower()], options.encoding
    keywords: dict[str, Any] = {"disable_datetime_conversion": True}
    if encoding and reader != "read_por":  # Python's euc_kr is EUC-KR to iconv
        keywords["encoding"] = _ICONV_NAMES.get(encoding, encoding).replace("_", "-").upper()
    with decoding(where, package):
        try:
            stored, meta = getattr(pyreadstat, reader)(path, **keywords)
        except pyreadstat.ReadstatError as error:
            if not re.search("encoding|character set", str(error)):
                raise
            raise InferregError(
                f"The text in {where} is not {encoding or 'in the encoding that it names'}. "
                f"Name the right one with {Remedy('encoding')}, such as cp1252 or cp949."
            ) from None
    columns, described = {}, {}
    for name, values in stored.items():
        if meta.readstat_variable_types[name] == "float":
            values = values.astype(np.float32)
        about = ColumnMetadata(title=meta.column_names_to_labels.get(name) or "")
        if values.dtype.kind in "fiu" and (format := meta.original_variable_types[name]):
            values, fault = _as_formatted(values, format, package)
            about = replace(about, fault=fault)
        if (labels := meta.variable_value_labels.get(name)) and values.dtype.kind not in "mM":
            values, about = _labelled(name, values, labels, about, options.na)
        columns[name], described[name] = values, about
    return replace(table_source(pd.DataFrame(columns), options), described=described)


def _as_formatted(values: pd.Series, format: str, package: str) -> tuple[pd.Series, str]:
    """Dates or durations, if the format says so; and the fault, if a value can be neither."""
    counts, name = values.to_numpy(np.float64), format.upper().rstrip("0123456789.")
    units = (unit for form, unit in _FORMATS.get(package, {}).items() if re.fullmatch(form, name))
    if (unit := next(units, None)) is None:
        if package != "Stata" or (days := _stata_days(counts, format)) is None:
            return values, ""
    else:
        days = _EPOCHS[package] + counts * unit if unit else counts * _SECOND
        days = np.floor(days + 1e-9) if unit == 1 or _SPSS_DATE.fullmatch(name) else days
    if len(beyond := np.flatnonzero((days < _FIRST_DAY) | (days >= _LAST_DAY))):
        return values, (
            f"Column '{values.name}' has the format {format}, but {counts[beyond[0]]:g} in row "
            f"{beyond[0] + 1} is no date or time. Correct it, or change the format."
        )
    if unit == 0:
        return pd.Series(np.round(counts * 1e6).astype("timedelta64[us]")), ""
    return pd.Series(moments_of(days)), ""


def _stata_days(counts: Array, format: str) -> Array | None:
    """Each period is its first day. A year stays a number."""
    unit = format.lstrip("%-").lower()[:2]
    if unit in ("tw", *_MONTHS):
        months = np.clip(counts // 52 * 12 if unit == "tw" else counts * _MONTHS[unit], -1e9, 1e9)
        starts = (months - 120).astype("datetime64[M]") - np.datetime64("1970-01-01")
        return starts / np.timedelta64(1, "D") + (counts % 52 * 7 if unit == "tw" else 0)
    if unit in ("tc", "td") or unit.startswith("d"):
        return _EPOCHS["Stata"] + (counts / 86_400e3 if unit == "tc" else counts)
    return None


def _labelled(
    name: str, values: pd.Series, labels: dict[Any, str], about: ColumnMetadata, na: tuple[str, ...]
) -> tuple[pd.Series, ColumnMetadata]:
    """A categorical if every value has a label; otherwise the values as they are stored."""
    values = values.mask(values.isin([code for code in labels if labels[code].strip() in na]))
    numeric, named = values.dtype.kind in "fiu", {text.strip() for text in labels.values()}
    na = tuple(token for token in na if token not in named)  # a label such as '3' is not code 3
    values = pd.Series(without_codes(values.values, na)) if numeric else values.mask(values == "")
    present = sorted(values.dropna().unique().tolist())
    names = {code: labels[code].strip() for code in present if labels.get(code, "").strip()}
    times = Counter([*names.values(), *(label_of(code) for code in present if code not in names)])
    names |= {c: f"{text} ({label_of(c)})" for c, text in names.items() if times[text] > 1}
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
