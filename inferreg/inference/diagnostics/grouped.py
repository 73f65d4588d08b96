"""Whether the residuals follow a column that the model does not use, as those of one subject do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.inference.regression import Regression

_FEWEST_GROUPS = 5
_CLEAR = 0.001  # a p-value, after Bonferroni's correction
_LEAST_CORRELATION, _LEAST_INFLATION = 0.1, 1.5  # the second is of the variance of a mean


@dataclass(frozen=True)
class Grouped:
    column: str
    correlation: float  # between the residuals of two rows in one group
    statistic: float
    p_value: float


def _by_column(name: str, values: pd.Series, residuals: Array, scale: float) -> Grouped | None:
    """One-way analysis of variance. `scale` takes a group's size from the sample to the data."""
    codes, distinct = pd.factorize(values)
    e, codes, groups = residuals[codes >= 0], codes[codes >= 0], len(distinct)
    if groups < _FEWEST_GROUPS or len(e) < groups + 10 or (scale == 1 and len(e) < 1.5 * groups):
        return None
    curve = np.ones((len(e), 1))
    if values.dtype.kind == "f":  # a smooth trend is that of an omitted predictor, not of groups
        x = distinct.to_numpy()[codes]
        curve = np.vander((x - x.mean()) / x.std(), 3)
    e = e - curve @ np.linalg.lstsq(curve, e)[0]
    sizes, spare = np.bincount(codes), groups - curve.shape[1]
    between = np.sum(np.bincount(codes, e) ** 2 / sizes)
    within = max(e @ e - between, 1e-12 * between, 1e-300) / (len(e) - groups)
    statistic, typical = between / spare / within, (len(e) - sizes @ sizes / len(e)) / (groups - 1)
    correlation = (statistic - 1) / (statistic - 1 + typical)
    others = (sizes @ sizes / len(e) - 1) * scale
    if correlation < _LEAST_CORRELATION or 1 + others * correlation < _LEAST_INFLATION:
        return None
    return Grouped(name, correlation, statistic, special.fdtrc(spare, len(e) - groups, statistic))


def grouped_residuals(regression: Regression, seed: int) -> Grouped | None:
    """The column that they follow most clearly, for errors that take the rows as independent."""
    design, kind = regression.design, regression.choice.kind
    if not design.origin.other_groups or design.clusters or design.absorbed or kind == "HAC":
        return None
    sample = design.working_sample(seed)[0]
    residuals = regression.fit.residuals(sample.x, sample.y) * np.sqrt(sample.weights)
    residuals /= np.abs(residuals).max() or 1
    table, scale = design.origin.other_groups(sample.rows), design.n_obs / len(sample)
    # A column that all but gives the response is a copy of it, such as its rounded value.
    columns = [n for n, v in table.items() if not _gives(v, sample.y)]
    found = filter(None, (_by_column(str(n), table[n], residuals, scale) for n in columns))
    clear = [item for item in found if item.p_value * len(columns) < _CLEAR]
    return min(clear, key=lambda item: (item.p_value, -item.statistic), default=None)


def _gives(values: pd.Series, y: Array) -> bool:
    ranks = (
        pd.DataFrame({"x": values, "y": y}).dropna().rank() if values.dtype.kind == "f" else None
    )
    return ranks is not None and abs(ranks.corr().iloc[0, 1]) > 0.9
