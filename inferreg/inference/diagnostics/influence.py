"""How much single rows matter, and how much columns overlap."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.data.design.blocks import Block
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.hypotheses import term_columns
from inferreg.inference.regression import Regression
from inferreg.solvers.least_squares import LeastSquares

MOST_INFLUENTIAL = 50


def standardized(fit: LeastSquares, rows: Whitened) -> Array:
    return ratio(rows.residual, np.sqrt(fit.rss / fit.df_resid * (1 - rows.leverage)))


def cooks_distance(fit: LeastSquares, rows: Whitened) -> Array:
    return standardized(fit, rows) ** 2 * ratio(rows.leverage, 1 - rows.leverage) / fit.parameters


def row_table(fit: LeastSquares, block: Block) -> pd.DataFrame:
    """Indexed by position in the source. A row of leverage 1 has no standardised residual."""
    rows = Whitened.of(fit, block)
    residual, scaled = rows.residual / np.sqrt(block.weights), standardized(fit, rows)
    without = ratio(fit.df_resid - scaled**2, fit.df_resid - 1)
    columns = {
        "fitted": block.response - residual,
        "residual": residual,
        "leverage": rows.leverage,
        "standardized_residual": scaled,
        "studentized_residual": ratio(scaled, root(np.where(without > 1e-14, without, 0))),
        "cooks_distance": cooks_distance(fit, rows),
    }
    return pd.DataFrame(columns, index=block.rows)


def influence(regression: Regression) -> pd.DataFrame:
    return pd.concat(regression.design.map(partial(row_table, regression.fit)))


@dataclass(frozen=True)
class Influential:
    """The rows with the largest Cook's distances, largest first; merges with `+`."""

    block: Block
    distance: Array

    @classmethod
    def of(cls, block: Block, distance: Array) -> "Influential":
        order = np.argsort(-np.nan_to_num(distance), kind="stable")[:MOST_INFLUENTIAL]
        order = order[~np.isnan(distance[order])]
        return cls(block.take(order), distance[order])

    def __add__(self, other: "Influential") -> "Influential":
        return self.of(Block.join([self.block, other.block]), np.r_[self.distance, other.distance])


def _column_factor(regression: Regression) -> tuple[Array, int]:
    """R of the QR decomposition of the columns, centred if there is an intercept, unit length."""
    fit, skip = regression.fit, int(regression.design.encoding.intercept)
    factor = np.linalg.inv(fit.basis[fit.kept])[skip:, skip:]
    return factor / np.sqrt(row_squares(factor.T)), skip


def condition_number(regression: Regression) -> float:
    factor = _column_factor(regression)[0]
    return float(np.linalg.cond(factor)) if factor.size else 1.0


def variance_inflation(regression: Regression) -> pd.Series:
    """Fox and Monette's (1992) generalised VIF, for each term of the formula."""
    factor, skip = _column_factor(regression)
    inverse = np.linalg.inv(factor)

    def log_volume(columns: Array) -> float:
        return 2 * np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum()

    logs = [
        log_volume(factor[:, at - skip]) + log_volume(inverse[at - skip].T) if len(at) else np.nan
        for at in term_columns(regression)
    ]
    labels = pd.Index([term.label for term in regression.design.encoding.terms], name="term")
    return pd.Series(np.exp(np.minimum(logs, 700)), labels, dtype=float, name="vif")
