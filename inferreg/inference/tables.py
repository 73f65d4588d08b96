"""The Gaussian likelihood, the distributions of estimates, and the one table that gives them."""

import html
from collections.abc import Sequence
from math import inf, log, nan, pi, sqrt
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, ratio
from inferreg.data.design.group_effects import GroupEffects
from inferreg.formatting import for_console
from inferreg.notes import Note
from inferreg.options.checks import confidence_level

COLUMNS = ("estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high")
Answer = tuple[pd.DataFrame, list[Note]]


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
    terms: Sequence[str], estimate: Any, std_error: Any = nan, df: Any = nan, level: float = 0.95
) -> pd.DataFrame:
    estimate, std_error, df = np.broadcast_arrays(np.asarray(estimate, float), std_error, df)
    statistic, margin = ratio(estimate, std_error), critical_value(level, df) * std_error
    values = (estimate, std_error, statistic, df, two_sided_p(statistic, df))
    table = np.column_stack([*values, estimate - margin, estimate + margin])
    return pd.DataFrame(table, pd.Index(list(terms), name="term", dtype="str"), list(COLUMNS))


def holm(p: Array) -> Array:
    """Holm's (1979) adjusted p-values. A test that does not exist is not counted."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def with_adjusted_p(table: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's, and Benjamini and Hochberg's (1995), adjusted p-values."""
    p = table["p_value"].to_numpy()
    order = np.argsort(p)[: np.isfinite(p).sum()]
    ranks, bh = np.arange(1, len(order) + 1), np.full(len(p), nan)
    bh[order] = np.minimum.accumulate((p[order] * len(order) / ranks)[::-1])[::-1]
    return table.assign(p_holm=holm(p), p_bh=np.minimum(bh, 1))


def legend(table: pd.DataFrame) -> list[str]:
    texts = ((key, text) for key, text in table.attrs.items() if isinstance(text, str))
    return [f"{key.replace('_', ' ').capitalize()}: {text}" for key, text in texts]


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


def log_likelihood(rss: float, n: int, log_weights: float) -> float:
    """At the best noise variance, RSS/n. Row i has variance sigma²/w_i. An exact fit has none."""
    return nan if rss <= 0 else (log_weights - n * (log(2 * pi * rss / n) + 1)) / 2


def information_criteria(log_likelihood: float, df: float, n: int) -> tuple[float, float]:
    """AIC and BIC. `df` counts coefficients only, as statsmodels does; R adds one for sigma."""
    return 2 * df - 2 * log_likelihood, log(n) * df - 2 * log_likelihood


def normal_coverage(n: int, rank: int, level: float) -> float:
    """How often the MLE's asymptotic interval covers, when the model is true."""
    reach = critical_value(level, inf) * sqrt((n - rank) / n)
    return float(1 - 2 * special.stdtr(n - rank, -reach))


def level_effects(groups: GroupEffects, coef: Array) -> list[Array]:
    """For each table, its levels' effects under these coefficients, intercept first."""
    effects = [t.taken[..., -1] - t.taken[..., 1:-1] @ coef[1:] for t in groups.tables]
    if not groups.are_random:
        effects[0] = effects[0] + groups.centre[-1] - groups.centre[:-1] @ coef[1:]
    return effects


def effects_table(
    groups: GroupEffects, coef: Array, errors: list[Array] | None, df: float, level: float
) -> pd.DataFrame:
    """The standard columns, and then the `group`, `level` and `effect` of each row."""
    # A variance of zero gives errors of zero, which would claim a certainty that no data has.
    errors = [np.where(part > 0, part, nan) for part in errors or ()]
    tables = []
    for i, values in enumerate(level_effects(groups, coef)):
        table = groups.tables[i]
        levels = list(map(":".join, zip(*table.labels, strict=True)))
        for j, effect in enumerate(table.effects):
            slope = "" if table.columns[j] < 0 else f":{effect}"
            names = [f"{table.name}[{name}]{slope}" for name in levels]
            error = errors[i][:, j] if errors else nan
            found = estimates_table(names, values[:, j], error, df, level)
            tables.append(found.assign(group=table.name, level=levels, effect=effect))
    return pd.concat(tables)
