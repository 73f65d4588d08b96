"""The live cross-check of every fit, against statsmodels and against the rows themselves."""

import warnings
from collections.abc import Mapping

import numpy as np

from inferreg.models.base import Fit
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.progress import announce
from inferreg.studies.check_linear import check_linear, check_subset
from inferreg.studies.check_penalized import check_penalized
from inferreg.studies.checks import Check


def cross_check(fits: Mapping[str, Fit], level: float) -> list[Check]:
    announce("Checking against statsmodels")
    import statsmodels.regression.linear_model  # noqa: F401  (it changes the warning filters)

    checks = []
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for name, fit in fits.items():
            if isinstance(fit, LinearFit):
                checks += check_linear(name, fit, level)
            elif isinstance(fit, PenalizedFit):
                checks += check_penalized(name, fit)
            else:
                checks += check_subset(name, fit)
    return checks
