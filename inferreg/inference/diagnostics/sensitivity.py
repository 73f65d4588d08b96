"""Whether conclusions survive a robust covariance, and the loss of the most influential rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, root, row_squares
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.inference.covariance.base import Covariance, CovarianceChoice
from inferreg.inference.covariance.sandwich import covariance, for_small_samples, robust_kind
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.diagnostics.influence import Influential
from inferreg.inference.regression import Regression
from inferreg.inference.tables import critical_value
from inferreg.moments.products import Moments, block_moments
from inferreg.solvers.least_squares import least_squares
from inferreg.tuning.absorbed import AbsorbedPieces


def _moments_without(rows: Array, shift: Array, precise: bool, block: Block) -> Moments:
    left_out = np.isin(block.rows, rows)
    return block_moments(
        block, shift, precise, np.flatnonzero(~left_out) if left_out.any() else None
    )


def _positions(rows: Array, block: Block) -> Array:
    return block.start + np.flatnonzero(np.isin(block.rows, rows))


def _is_among(chosen: Array, positions: Array, groups: Array) -> Array:
    return np.isin(positions, chosen).astype(np.int64)


def without_rows(regression: Regression, rows: Array) -> tuple[Array, Array, float]:
    """The coefficients, their classical errors and df; NaN for what the other rows cannot give.

    A refit, since the deletion formulas lose every digit on just the rows that matter most.
    """
    design, kept = regression.design, regression.fit.kept
    columns = kept[kept > 0] - 1

    def remaining(precise: bool) -> Moments:
        task = partial(_moments_without, rows, regression.fit.shift, precise)
        return design.total(task).subset(columns)

    if design.within:  # the effects are estimated again too
        positions = np.concatenate(list(design.map(partial(_positions, rows))))
        pieces = AbsorbedPieces(design, Folds(2, partial(_is_among, positions), ""))
        if pieces.obstacle:
            unknown = np.full(len(regression.shown), np.nan)
            return unknown, unknown, np.nan
        fit = replace(pieces.least_squares((0,), columns), absorbed=regression.fit.absorbed)
    else:
        fit = least_squares(remaining, design.encoding.intercept, design.n_obs * len(kept) ** 2)
    sizes = np.abs(fit.relations) * np.maximum(
        fit.spreads[:-1], regression.fit.spreads[np.r_[0, columns + 1]]
    )
    sizes[:, 0] = np.abs(fit.relations[:, 0] - fit.relations[:, 1:] @ fit.shift[1:-1])
    lost = np.any(sizes > 1e-7 * sizes.max(axis=1, keepdims=True), axis=0)
    df = fit.df_resid if fit.df_resid > 0 else np.nan
    errors = np.sqrt(fit.rss / df * row_squares(fit.loadings))
    coef, errors = np.where(lost, np.nan, [fit.coef, errors])[
        :, len(lost) - len(regression.shown) :
    ]
    return coef, errors, df


@dataclass(frozen=True)
class Sensitivity:
    """Four views of one fit, all with t intervals."""

    regression: Regression
    classical: Covariance
    robust: Covariance
    influential: Whitened
    trimmed: int  # how many of the influential rows are left out

    @classmethod
    def of(cls, regression: Regression, influential: Influential) -> "Sensitivity":
        design, fit, robust = regression.design, regression.fit, regression.covariance
        if robust.kind == "classical" or regression.is_mle:
            usual = CovarianceChoice(robust_kind(design))
            chosen = usual if robust.kind == "classical" else regression.choice
            robust = covariance(design, fit, chosen)
        classical = covariance(design, fit, CovarianceChoice())
        rows = Whitened.of(fit, influential.block)
        return cls(regression, classical, robust, rows, min(max(fit.n // 100, 1), 5, len(rows.u)))

    @classmethod
    def of_one_view(cls, regression: Regression) -> "Sensitivity":
        """For a model that has no robust errors, and whose rows cannot be judged one by one."""
        own, rank, none = regression.covariance, regression.fit.rank, np.zeros(0)
        same = replace(own, meat=own.variance * np.eye(rank))
        return cls(regression, own, same, Whitened(np.zeros((0, rank)), none, none, none), 0)

    @cached_property
    def small_sample(self) -> Covariance:
        return for_small_samples(self.regression.design, self.regression.fit, self.robust)

    @property
    def trimmed_rows(self) -> Array:
        return self.influential.rows[: self.trimmed]

    def table(self, level: float) -> pd.DataFrame:
        fit, coef, t = self.regression.fit, self.regression.coef, self.regression.loadings
        own_df = self.small_sample.degrees(t)
        views = {
            "classical": (coef, root(self.classical.variances(t)), fit.df_resid),
            "robust": (coef, root(self.robust.variances(t)), self.robust.degrees(t)),
            "trimmed": without_rows(self.regression, self.trimmed_rows),
            "small_sample": (coef, root(self.small_sample.variances(t)), own_df),
        }
        ends, signs = [], []
        for name, (centre, error, degrees) in views.items():
            margin = critical_value(level, degrees) * error
            ends.append({f"{name}_low": centre - margin, f"{name}_high": centre + margin})
            signs.append(np.sign(centre) * (abs(centre) > margin))
        changes = np.ptp(np.nan_to_num(signs), axis=0) > 0
        columns = {"estimate": coef, **ends[0], **ends[1], **ends[2], "changes": changes, **ends[3]}
        columns["small_sample_df"] = np.where(np.isnan(ends[3]["small_sample_low"]), np.nan, own_df)
        return pd.DataFrame(columns, pd.Index(self.regression.names, name="term"))

    def decisive_row(self, values: Array, t: Array, level: float) -> int | None:
        """A row without which these orthonormal contrasts would not be clear, if there is one.

        Any result that is barely clear has such a row. So it must also move the estimates, by
        more than a standard error.
        """
        fit, rows, q = self.regression.fit, self.influential, len(values)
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
