"""Dates are days since 1970 in UTC. These go between that and the clock of a time zone."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from inferreg.arrays import Array

UTC, SEVERAL = "UTC", "several"
_ENDING = re.compile(r":\d\d(?:\.\d+)? ?(?:[AP]M ?)?(Z|UTC|([-+]\d\d):?(\d\d)?)$", re.IGNORECASE)


def zone_of(text: str) -> str:
    """The zone that a typed moment ends with, if any."""
    if not (match := _ENDING.search(text)):
        return ""
    offset = f"{match[2] or '+00'}:{match[3] or '00'}"
    return UTC if offset[1:] == "00:00" else offset


def zone_name(dtype: Any) -> str:
    """Of a pandas type, as text that pandas takes back."""
    if not isinstance(dtype, pd.DatetimeTZDtype):
        return ""
    name = pa.timestamp("s", dtype.tz).tz
    return UTC if name in ("+00:00", "Etc/UTC") else name


def is_local(zone: str) -> bool:
    return zone not in ("", UTC, SEVERAL)


def moments_of(days: Any) -> pd.DatetimeIndex:
    """In UTC, to the millisecond."""
    return pd.DatetimeIndex(np.round(np.atleast_1d(days) * 86_400e3).astype("datetime64[ms]"))


def days_of(moments: Any) -> Array:
    return (moments.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def years_of(days: Any) -> Array:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970


def on_the_clock(days: float, zone: str) -> float:
    if not is_local(zone):
        return days
    return float(days_of(moments_of(days).tz_localize(UTC).tz_convert(zone).tz_localize(None))[0])


def from_the_clock(days: Any, zone: str) -> Array:
    """An hour that the clock repeats is its first; one that it skips is the next."""
    local = moments_of(days).tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return days_of(local.tz_convert(None))
