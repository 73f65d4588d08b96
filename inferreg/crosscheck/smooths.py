"""An additive model as penalised least squares: statsmodels gets the penalty as further rows."""

from dataclasses import replace

import numpy as np

from inferreg.arrays import root, row_squares
from inferreg.crosscheck.checks import checked_rows, judged, relative
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.sandwich import LEVERAGE_POWER
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import regress
from inferreg.results.records import Check

_AGREEMENT = 1e-6
_STATIONARY = 1e-3  # degrees of freedom


def check_additive(name: str, estimates: Estimates, seed: int) -> list[Check]:
    """Absorbed effects are out of the rows already, and count for their degrees of freedom."""
    from statsmodels.regression.linear_model import OLS

    block, subset = checked_rows(design := estimates.design, seed)
    fit = estimates.fit
    if subset:
        fit = regress(replace(design.with_rows(block), within=None), CovarianceChoice()).fit
    ridge = np.zeros(len(fit.coef)) if fit.ridge is None else fit.ridge
    x = np.column_stack([np.ones(len(block)), block.x - fit.shift[1:-1]])
    x, y = (x.T * np.sqrt(block.weights)).T, (block.y - fit.shift[-1]) * np.sqrt(block.weights)
    rows = np.vstack([x, np.diag(np.sqrt(ridge))[ridge > 0]])[:, fit.kept]
    units = np.sqrt(row_squares(rows.T))
    theirs = OLS(np.r_[y, np.zeros(len(rows) - len(y))], rows / units).fit(method="qr")
    coef, variances = np.zeros((2, len(ridge)))
    coef[fit.kept] = theirs.params / units
    variances[fit.kept] = theirs.normalized_cov_params.diagonal() / units**2
    df = fit.rank + fit.absorbed - ridge @ variances
    noise = np.sum(theirs.resid[: len(y)] ** 2) / (len(y) - df)
    errors, ours = root(noise * variances), root(fit.rss / fit.df_resid * row_squares(fit.basis))
    gaps = {"coefficients": relative(fit.shifted_coef, coef, root(np.mean(y**2) * variances))}
    if fit.rss > 1e-12 * fit.tss:
        kind = "classical " * estimates.choice.robust
        gaps[f"{kind}standard errors"] = relative(ours, errors)
    gaps["effective degrees of freedom"] = relative(fit.parameters, df)
    checks = [judged(name, quantity, gap, subset, _AGREEMENT) for quantity, gap in gaps.items()]
    stated, bread = estimates.covariance, theirs.normalized_cov_params
    if stated.kind in LEVERAGE_POWER and not (subset or design.within or np.any(stated.blind)):
        pulls, residuals = rows / units @ bread, theirs.resid[: len(y)]
        room = 1 - np.sum(pulls * rows / units, axis=1)[: len(y)]
        squares = residuals**2 / room ** (2 * LEVERAGE_POWER[stated.kind])
        squares *= len(y) / (len(y) - df) if stated.kind == "HC1" else 1
        plain = np.r_[squares, np.full(len(rows) - len(y), noise)] @ pulls**2 / units**2
        gap = relative(stated.variances(fit.basis[fit.kept]), plain)
        found = judged(name, f"{stated.kind} standard errors", gap, "", _AGREEMENT)
        checks.append(replace(found, against="formula"))
    if not (bends := [np.add(span, 1) for span in design.encoding.bends]) or len(gaps) < 3:
        return checks
    # At REML's maximum each smooth's penalty, over the noise, equals its df beyond a line.
    excess = ridge * (coef**2 / noise + variances) - 1
    slope = max(abs(excess[columns].sum()) for columns in bends)
    return [*checks, judged(name, "optimality", slope, subset, _STATIONARY)]
