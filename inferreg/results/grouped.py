"""The records of grouped rows. As in `records`, fields may only be added."""

from dataclasses import dataclass
from math import nan

from inferreg.arrays import Array


@dataclass(frozen=True)
class Absorbed:
    levels: dict[str, int]  # of each grouping
    rank: int  # the effects that are free, the intercept among them
    nested: list[str]  # the groupings that lie within the clusters
    lost: list[str]  # the terms that the effects give exactly
    within_r_squared: float = nan


@dataclass(frozen=True)
class Variance:
    group: str
    term: str
    sd: float
    conf_low: float = nan
    conf_high: float = nan  # with a `conf_low`, a missing one is infinite


@dataclass(frozen=True)
class Correlation:
    group: str
    term: str
    other: str
    correlation: float


@dataclass(frozen=True)
class LevelEffects:
    """One random effect, for a bounded number of levels, spread evenly from lowest to highest."""

    group: str
    term: str
    labels: list[str]
    estimate: Array
    low: Array
    high: Array
