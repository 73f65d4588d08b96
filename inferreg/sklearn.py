"""scikit-learn estimators, for pipelines. Needs the `sklearn` extra.

After `fit`, each has `coef_` and `intercept_`, and the whole inferreg fit as `fit_`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from inferreg.arrays import Array
from inferreg.fits.linear import LinearFit
from inferreg.fits.penalized import PenalizedFit
from inferreg.models.fitting import fit_alone
from inferreg.notes import warn
from inferreg.options.declared import Request, checked

__all__ = ["ElasticNetCV", "GaussianMLE", "LassoCV", "RidgeCV"]


class _Regressor(RegressorMixin, BaseEstimator):
    # `fit` takes no sample_weight: scikit-learn's weights are frequencies, and ours are inverse
    # variances, which give other standard errors and other folds.
    _model: str

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model; with a DataFrame, `fit_` names the terms after its columns."""
        x, y = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2, copy=True
        )
        options, names = self.get_params(), getattr(self, "feature_names_in_", None)
        request = Request(X=x, y=y, intercept=options.pop("fit_intercept"), names=names)
        model = fit_alone(self._model, request, checked(**options))
        warn(model.notes)
        self.intercept_, self.coef_ = float(model.coef[0]), model.coef[1:].copy()
        self._keep(model)
        return self

    def predict(self, X: Any) -> Array:
        """The fitted response for each row of X."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_


@dataclass(kw_only=True, repr=False, eq=False)
class GaussianMLE(_Regressor):
    """`inferreg.mle`. An aliased column has a coefficient of zero.

    >>> GaussianMLE().fit([[i] for i in range(99)], [i + i % 2 for i in range(99)]).coef_.round(3)
    array([1.])
    """

    _model = "mle"

    fit_intercept: bool = True
    cov: str = "classical"

    def _keep(self, model: Any) -> None:
        self.fit_ = LinearFit(model)


@dataclass(kw_only=True, repr=False, eq=False)
class _Penalized(_Regressor):
    lam: float | None = None
    lambdas: Iterable[float] | None = None
    folds: object = 10
    rule: str = "min"
    standardize: bool = True
    fit_intercept: bool = True
    seed: int = 0

    def _keep(self, model: Any) -> None:
        self.fit_ = PenalizedFit(model)
        self.lam_ = self.fit_.lam


class RidgeCV(_Penalized):
    """`inferreg.ridge`; the chosen lambda is `lam_`."""

    _model = "ridge"


class LassoCV(_Penalized):
    """`inferreg.lasso`; the chosen lambda is `lam_`."""

    _model = "lasso"


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(_Penalized):
    """`inferreg.elastic_net`; the chosen lambda is `lam_`."""

    _model = "elastic_net"

    l1_ratio: float | Iterable[float] | str | None = None
