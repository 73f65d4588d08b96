"""A fit to multiple imputations: one completed set against statsmodels, and then the pooling."""

from dataclasses import replace

import numpy as np

from inferreg.arrays import root
from inferreg.crosscheck.checks import checked_rows, judged, relative
from inferreg.crosscheck.linear import Reference, check_linear
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.imputation.pooling import Pooled
from inferreg.registry import MLE
from inferreg.results.records import Check

_FIRST = "On the first completed data set."
_POOLED = "Rubin's rules, over statsmodels' classical fits to every completed data set."


def check_pooled(name: str, pooled: Pooled, seed: int, level: float) -> list[Check]:
    first = pooled.first.as_mle() if name == MLE else pooled.first
    checks = [
        replace(check, detail=f"{_FIRST} {check.detail}".strip())
        for check in check_linear(name, first, seed, level)
    ]
    if name == MLE or checked_rows(first.design, seed)[1] or not first.fit.rss:
        return checks
    coefs, variances, m, tolerance = [], [], len(pooled.fits), 1e-8
    for number in range(m):
        theirs = Reference(pooled.imputations.completed(number).gather(), first.fit.kept)
        coefs.append(theirs.coef)
        variances.append(np.diag(theirs.back @ theirs.plain.cov_params() @ theirs.back.T))
        tolerance = max(tolerance, theirs.rounding()) if not number else tolerance
    errors = np.sqrt(np.mean(variances, axis=0) + (1 + 1 / m) * np.var(coefs, axis=0, ddof=1))
    ours = root(pooled.under(CovarianceChoice()).variances(pooled.regression.loadings))
    gaps = {
        "pooled coefficients": relative(pooled.regression.coef, np.mean(coefs, axis=0), errors),
        "pooled standard errors": relative(ours, errors),
    }
    # Where statsmodels' own rounding is too coarse for our standard, it is no judge of the pooling.
    judges = {what: gap for what, gap in gaps.items() if not 1e-8 < gap <= tolerance}
    return [*checks, *(judged(name, what, gap, _POOLED) for what, gap in judges.items())]
