"""Whether conclusions survive a robust covariance, and the loss of the most influential rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from inferreg.arrays import Array, root, row_squares
from inferreg.inference.covariance import Covariance, CovarianceChoice
from inferreg.inference.influence import Influential
from inferreg.inference.regression import Regression
from inferreg.inference.sandwich import covariance
from inferreg.inference.scores import Whitened
from inferreg.inference.tables import critical_value
from inferreg.solvers.least_squares import LeastSquares


def without_rows(fit: LeastSquares, rows: Whitened, t: Array) -> tuple[Array, Array, int]:
    """The change in each contrast, its new classical error, and the df, by the deletion formulas."""
    values, vectors = np.linalg.eigh(np.eye(len(rows.u)) - rows.u @ rows.u.T)
    seen = values > 1e-8
    white = vectors[:, seen] / np.sqrt(values[seen])
    reach, residual, df = t @ rows.u.T, rows.residual @ white, fit.df_resid - int(seen.sum())
    lost = row_squares(reach @ vectors[:, ~seen]) > 1e-12 * row_squares(t)
    noise = max(fit.rss - residual @ residual, 0) / df if df > 0 else np.nan
    errors = root(noise * (row_squares(t) + row_squares(reach @ white)))
    return np.where(lost, np.nan, -(reach @ white) @ residual), np.where(lost, np.nan, errors), df


@dataclass(frozen=True)
class Sensitivity:
    """Three views of one fit, all with t intervals."""

    regression: Regression
    classical: Covariance
    robust: Covariance
    influential: Whitened
    trimmed: int  # how many of the influential rows are left out

    @classmethod
    def of(cls, regression: Regression, influential: Influential) -> "Sensitivity":
        design, fit, robust = regression.design, regression.fit, regression.covariance
        if robust.kind == "classical" or regression.is_mle:
            chosen = CovarianceChoice("HC3") if robust.kind == "classical" else regression.choice
            robust = covariance(design, fit, chosen)
        classical = covariance(design, fit, CovarianceChoice())
        rows = Whitened.of(fit, influential.block)
        return cls(regression, classical, robust, rows, min(max(fit.n // 100, 1), 5, len(rows.u)))

    @property
    def trimmed_rows(self) -> Array:
        return self.influential.rows[: self.trimmed]

    def table(self, level: float) -> pd.DataFrame:
        fit, coef, t = self.regression.fit, self.regression.coef, self.regression.loadings
        change, errors, df = without_rows(fit, self.influential.take(np.arange(self.trimmed)), t)
        views = {
            "classical": (coef, root(self.classical.variances(t)), fit.df_resid),
            "robust": (coef, root(self.robust.variances(t)), self.robust.degrees(t)),
            "trimmed": (coef + change, errors, df),
        }
        columns, signs = {"estimate": coef}, []
        for name, (centre, error, degrees) in views.items():
            margin = critical_value(level, degrees) * error
            columns |= {f"{name}_low": centre - margin, f"{name}_high": centre + margin}
            signs.append(np.sign(centre) * (abs(centre) > margin))
        columns["changes"] = np.ptp(np.nan_to_num(signs), axis=0) > 0
        return pd.DataFrame(columns, pd.Index(self.regression.names, name="term"))

    def decisive_row(self, estimate: float, t: Array, level: float) -> int | None:
        """A row without which the contrast's interval would take in zero, if there is one."""
        fit, rows = self.regression.fit, self.influential
        room, reach, df = 1 - rows.leverage, rows.u @ t, fit.df_resid - 1
        left = (estimate - reach * rows.residual / room) * np.sign(estimate)
        noise = np.maximum(fit.rss - rows.residual**2 / room, 0) / (df or np.nan)
        slack = left - critical_value(level, df) * np.sqrt(noise * (t @ t + reach**2 / room))
        return int(rows.rows[slack.argmin()]) if np.any(slack < 0) else None
