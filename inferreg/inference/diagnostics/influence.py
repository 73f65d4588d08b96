"""How much single rows matter, how much columns overlap, and whether conclusions survive both."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.estimates import Estimates, between_coordinates
from inferreg.inference.hypotheses import term_columns
from inferreg.inference.tables import critical_value
from inferreg.moments.products import Moments, block_moments
from inferreg.notes import InferregError
from inferreg.solvers.least_squares import LeastSquares, least_squares
from inferreg.tuning.fold_data import AbsorbedFoldData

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


def influence(estimates: Estimates) -> pd.DataFrame:
    return pd.concat(estimates.design.map(partial(row_table, estimates.fit)))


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


def _column_factor(estimates: Estimates) -> tuple[Array, int]:
    """R of the QR decomposition of the columns, centred if there is an intercept, unit length."""
    fit, skip = estimates.fit, int(estimates.design.encoding.intercept)
    factor = np.linalg.inv(fit.basis[fit.kept])[skip:, skip:]
    return factor / np.sqrt(row_squares(factor.T)), skip


def condition_number(estimates: Estimates) -> float:
    factor = _column_factor(estimates)[0]
    return float(np.linalg.cond(factor)) if factor.size else 1.0


def variance_inflation(estimates: Estimates) -> pd.Series:
    """Fox and Monette's (1992) generalised VIF, for each term of the formula."""
    factor, skip = _column_factor(estimates)
    inverse = np.linalg.inv(factor)

    def log_volume(columns: Array) -> float:
        return 2 * np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum()

    logs = [
        log_volume(factor[:, at - skip]) + log_volume(inverse[at - skip].T) if len(at) else np.nan
        for at in term_columns(estimates)
    ]
    labels = pd.Index([term.label for term in estimates.design.encoding.terms], name="term")
    return pd.Series(np.exp(np.minimum(logs, 700)), labels, dtype=float, name="vif")


_COLUMNS = [
    "estimate", "classical_low", "classical_high", "robust_low", "robust_high", "trimmed_low",
    "trimmed_high", "changes", "small_sample_low", "small_sample_high", "small_sample_df",
]  # fmt: skip


def without_rows(estimates: Estimates, rows: Array) -> tuple[Array, Array, float]:
    """The coefficients, their classical errors and df; NaN for what the other rows cannot give.

    A refit, since the deletion formulas lose every digit on just the rows that matter most.
    """
    design, kept = estimates.design, estimates.fit.kept
    columns, shift = kept[kept > 0] - 1, estimates.fit.shift

    def of_others(precise: bool, block: Block) -> Moments:
        left_out = np.isin(block.rows, rows)
        others = np.flatnonzero(~left_out) if left_out.any() else None
        return block_moments(block, shift, precise, others)

    def remaining(precise: bool) -> Moments:
        return design.total(partial(of_others, precise)).subset(columns)

    sums, work = partial(remaining), float(design.n_obs * len(kept) ** 2)
    if design.within:  # the effects are estimated again too
        positions = np.concatenate(list(design.map(lambda b: b.positions[np.isin(b.rows, rows)])))
        folds = Folds(2, lambda at, _: np.isin(at, positions).astype(np.int64), "")
        by_fold = AbsorbedFoldData(design, folds)
        if by_fold.obstacle:
            unknown = np.full(len(estimates.shown), np.nan)
            return unknown, unknown, np.nan
        sums, work = partial(by_fold.moments, (0,), columns=columns), np.inf
    ridge = None if estimates.fit.ridge is None else estimates.fit.ridge[np.r_[0, columns + 1]]
    fit = least_squares(sums, design.encoding.intercept, work, ridge=ridge)
    fit = replace(fit, absorbed=estimates.fit.absorbed)
    spreads = np.maximum(fit.spreads[:-1], estimates.fit.spreads[np.r_[0, columns + 1]])
    sizes = np.abs(fit.relations) * spreads
    sizes[:, 0] = np.abs(fit.relations[:, 0] - fit.relations[:, 1:] @ fit.shift[1:-1])
    lost = np.any(sizes > 1e-7 * sizes.max(axis=1, keepdims=True), axis=0)
    df = fit.df_resid if fit.df_resid > 0 else np.nan
    errors = np.sqrt(fit.rss / df * row_squares(fit.loadings))
    coef, errors = np.where(lost, np.nan, [fit.coef, errors])[:, len(lost) - len(estimates.shown) :]
    return coef, errors, df


@dataclass(frozen=True)
class Sensitivity:
    """Up to four views of one fit, all with t intervals."""

    estimates: Estimates
    influential: Whitened  # rows of the examined fit

    @classmethod
    def of(cls, estimates: Estimates, influential: Influential) -> "Sensitivity":
        return cls(estimates, Whitened.of(estimates.examined.fit, influential.block))

    @cached_property
    def robust(self) -> Covariance:
        return self.estimates.under(self.estimates.usual_robust)

    @cached_property
    def small_sample(self) -> Covariance:
        """Or the robust one, where the model is too large for it."""
        try:
            return self.estimates.under(self.estimates.choice.for_small_samples)
        except InferregError:
            return self.robust

    @property
    def can_refit(self) -> bool:
        """Or else leaving out a row would mean imputing, or finding the variances, again."""
        return self.estimates.examined is self.estimates

    @property
    def trimmed_rows(self) -> Array:
        return self.influential.rows[: min(max(self.estimates.fit.n // 100, 1), 5) * self.can_refit]

    def table(self, level: float) -> pd.DataFrame:
        """A view that the fit lacks is NaN."""
        coef, t = self.estimates.coef, self.estimates.loadings

        def view(errors: Covariance) -> tuple[Array, Array, Array | float]:
            return coef, root(errors.variances(t)), errors.degrees(t)

        classical = self.estimates.under(CovarianceChoice())
        views = {"classical": view(classical), "robust": view(self.robust)}
        if self.can_refit:
            views["trimmed"] = without_rows(self.estimates, self.trimmed_rows)
        views["small_sample"] = view(self.small_sample)
        table, signs = pd.DataFrame({"estimate": coef}, self.estimates.names), []
        for name, (centre, error, degrees) in views.items():
            margin = critical_value(level, degrees) * error
            table[f"{name}_low"], table[f"{name}_high"] = centre - margin, centre + margin
            signs.append(np.sign(centre) * (abs(centre) > margin))
            if name == "small_sample":
                table["small_sample_df"] = np.where(np.isnan(margin), np.nan, degrees)
        table["changes"] = np.ptp(np.nan_to_num(signs), axis=0) > 0
        return table.reindex(columns=_COLUMNS).rename_axis("term")

    def decisive_row(self, values: Array, t: Array, level: float) -> int | None:
        """A row without which these orthonormal contrasts would not be clear, if there is one.

        Any result that is barely clear has such a row. So it must also move the estimates, by
        more than a standard error.
        """
        stated, fit = self.estimates.fit, self.estimates.examined.fit
        rows, q = self.influential, len(t)
        if not (self.estimates.judges_rows and np.array_equal(stated.kept, fit.kept)):
            return None
        if fit is not stated:
            t = np.linalg.qr((t @ between_coordinates(stated, fit)).T)[0].T
            values = t @ fit.effects
        room, reach, df = 1 - rows.leverage, rows.u @ t.T, fit.df_resid - 1
        critical = q * special.fdtri(q, df or np.nan, level)
        if not values @ values > critical * fit.rss / fit.df_resid:
            return None
        shift = reach * (rows.residual / room)[:, None]
        noise = np.maximum(fit.rss - rows.residual**2 / room, 0) / df
        left = values - shift
        # Without the row their covariance is I + reach reach' / room, which inverts in closed form.
        size = row_squares(left) - np.sum(left * reach, axis=1) ** 2 / (room + row_squares(reach))
        slack = np.where(left @ values > 0, size, 0) - critical * noise
        decisive = (slack < 0) & (row_squares(shift) > noise)
        return int(rows.rows[np.where(decisive, slack, 0).argmin()]) if decisive.any() else None
