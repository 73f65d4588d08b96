"""The one table in which every estimate is given, and the distributions behind it."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, ratio
from inferreg.inert import for_console
from inferreg.options.checks import confidence_level

COLUMNS = ("estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high")


def critical_value(level: float, df: Any) -> Any:
    """The two-sided quantile of Student's t; of the normal where `df` is infinite."""
    tail = (1 - confidence_level(level)) / 2
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(df, tail))


def two_sided_p(statistic: Any, df: Any) -> Any:
    far = -np.abs(statistic)
    return 2 * np.where(np.isinf(df), special.ndtr(far), special.stdtr(df, far))


def f_test_p(statistic: float, df_num: float, df_den: float) -> float:
    if np.isinf(df_den):
        return float(special.chdtrc(df_num, statistic * df_num))
    return float(special.fdtrc(df_num, df_den, statistic))


def estimates_table(
    terms: Sequence[str],
    estimate: Any,
    std_error: Any = np.nan,
    df: Any = np.nan,
    level: float = 0.95,
) -> pd.DataFrame:
    estimate, std_error, df = np.broadcast_arrays(np.asarray(estimate, float), std_error, df)
    statistic, margin = ratio(estimate, std_error), critical_value(level, df) * std_error
    values = (estimate, std_error, statistic, df, two_sided_p(statistic, df))
    return pd.DataFrame(
        np.column_stack([*values, estimate - margin, estimate + margin]),
        pd.Index(list(terms), name="term", dtype="str"),
        list(COLUMNS),
    )


def holm(p: Array) -> Array:
    """Holm's (1979) adjusted p-values. A test that does not exist is not counted."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def with_adjusted_p(table: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's, and Benjamini and Hochberg's (1995), adjusted p-values."""
    p = table["p_value"].to_numpy()
    order = np.argsort(p)[: np.isfinite(p).sum()]
    ranks, bh = np.arange(1, len(order) + 1), np.full(len(p), np.nan)
    bh[order] = np.minimum.accumulate((p[order] * len(order) / ranks)[::-1])[::-1]
    return table.assign(p_holm=holm(p), p_bh=np.minimum(bh, 1))


def legend(table: pd.DataFrame) -> list[str]:
    return [
        f"{key.replace('_', ' ').capitalize()}: {text}"
        for key, text in table.attrs.items()
        if isinstance(text, str)
    ]


class Explained(pd.DataFrame):
    """A DataFrame that prints its `attrs`, such as its target and assumptions, below itself."""

    def __repr__(self) -> str:
        return for_console("\n".join([repr(pd.DataFrame(self)), *legend(self)]))

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in legend(self))
        return (super()._repr_html_() or "") + paragraphs


def explained(table: pd.DataFrame, **attrs: Any) -> pd.DataFrame:
    result = Explained(table)
    result.attrs = attrs
    return result
