"""scikit-learn estimators, for pipelines. Needs the `sklearn` extra.

After `fit`, each has `coef_` and `intercept_`, and the whole inferreg fit as `fit_`.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from inferreg.arrays import Array
from inferreg.data.design.request import Request
from inferreg.models.settings import Settings, fit_alone
from inferreg.notes import warn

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
        settings = self.get_params()
        intercept = settings.pop("fit_intercept")
        request = Request(
            X=x, y=y, intercept=intercept, names=getattr(self, "feature_names_in_", None)
        )
        self.fit_ = fit_alone(self._model, request, Settings(**settings))
        warn(self.fit_.notes)
        self.intercept_, self.coef_ = float(self.fit_._coef[0]), self.fit_._coef[1:].copy()
        if self._model != "mle":
            self.lam_ = self.fit_.lam
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_


class GaussianMLE(_Regressor):
    """`inferreg.mle`. An aliased column has a coefficient of zero.

    >>> GaussianMLE().fit([[i] for i in range(99)], [i + i % 2 for i in range(99)]).coef_.round(3)
    array([1.])
    """

    _model = "mle"

    def __init__(self, *, fit_intercept: bool = True, cov: str = "classical") -> None:
        self.fit_intercept, self.cov = fit_intercept, cov


class _Penalized(_Regressor):
    def __init__(
        self,
        *,
        lam: float | None = None,
        lambdas: Any = None,
        folds: Any = 10,
        rule: str = "min",
        standardize: bool = True,
        fit_intercept: bool = True,
        seed: int = 0,
    ) -> None:
        self.lam, self.lambdas, self.folds, self.rule = lam, lambdas, folds, rule
        self.standardize, self.fit_intercept, self.seed = standardize, fit_intercept, seed


class RidgeCV(_Penalized):
    """`inferreg.ridge`; the chosen lambda is `lam_`."""

    _model = "ridge"


class LassoCV(_Penalized):
    """`inferreg.lasso`; the chosen lambda is `lam_`."""

    _model = "lasso"


class ElasticNetCV(_Penalized):
    """`inferreg.elastic_net`; the chosen lambda is `lam_`."""

    _model = "elastic_net"

    def __init__(
        self,
        *,
        l1_ratio: Any = None,
        lam: float | None = None,
        lambdas: Any = None,
        folds: Any = 10,
        rule: str = "min",
        standardize: bool = True,
        fit_intercept: bool = True,
        seed: int = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        super().__init__(
            lam=lam,
            lambdas=lambdas,
            folds=folds,
            rule=rule,
            standardize=standardize,
            fit_intercept=fit_intercept,
            seed=seed,
        )
