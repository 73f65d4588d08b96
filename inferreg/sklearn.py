"""scikit-learn estimators, for pipelines. Needs the `sklearn` extra.

After `fit`, each has `coef_` and `intercept_`, and the whole inferreg fit as `fit_`. Once
pickled, `fit_` has the estimates alone, and no row of the data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from inferreg.arrays import Array
from inferreg.data.design.folds import folds_of_splits
from inferreg.data.design.request import read_design
from inferreg.formatting import for_console
from inferreg.inference.regression import NoMaximum
from inferreg.models.fitting import fit_alone
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.moments.products import moments
from inferreg.notes import InferregError, remark, warn
from inferreg.options.declared import Request, checked
from inferreg.options.public import refuse_foreign
from inferreg.solvers.least_squares import least_squares

__all__ = ["ElasticNetCV", "GaussianMLE", "GroupLassoCV", "LassoCV", "RidgeCV"]

_MOST_UNIDENTIFIED = 500  # columns, for which an exact fit is given where there is no MLE


def _weights(sample_weight: Any, n: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,):
        raise InferregError(f"sample_weight has the shape {weights.shape}, but X has {n:,} rows.")
    if not weights.any():
        raise InferregError("Every sample weight is zero.")
    return np.asarray(weights)


class _Estimates:
    """What a pickled estimator keeps of its fit: nothing that grows with the rows."""

    _KEPT = (
        "coef", "n_obs", "log_likelihood", "aic", "bic", "notes", "std_error", "sigma", "aliased",
        "r_squared", "adj_r_squared", "df_resid", "lam", "lam_min", "lam_1se", "l1_ratio",
        "selected", "effective_df", "cv",
    )  # fmt: skip

    def __init__(self, fit: LinearFit | PenalizedFit) -> None:
        vars(self).update({name: getattr(fit, name) for name in self._KEPT if hasattr(fit, name)})
        self._table = fit.table()

    def table(self) -> pd.DataFrame:
        return self._table.copy()

    def __repr__(self) -> str:
        return for_console(repr(self._table.dropna(axis=1, how="all")))

    def __getattr__(self, name: str) -> Any:
        cause = f"A pickled estimator keeps no rows, so its fit_ has no '{name}'."
        raise AttributeError(f"{cause} Fit it again, or pickle fit_ itself.")


class _Regressor(RegressorMixin, BaseEstimator):
    _model: str

    def __new__(cls, **options: Any) -> Self:
        refuse_foreign(name for name in options if not hasattr(cls, name))
        return super().__new__(cls)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(state.get("fit_"), LinearFit | PenalizedFit):
            state["fit_"] = _Estimates(state["fit_"])
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model; with a DataFrame, `fit_` names the terms after its columns.

        `sample_weight` is each row's inverse variance. `groups` labels the rows that belong
        together: it goes to the splitter if there is one, and is otherwise `cluster`.
        """
        x, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True, ensure_min_samples=2,
            copy=True,
        )  # fmt: skip
        options, names = self.get_params(deep=False), getattr(self, "feature_names_in_", None)
        intercept, weights = options.pop("fit_intercept"), _weights(sample_weight, len(y))
        request = Request(None, None, x, y, intercept, weights, cluster=groups, names=names)
        self._fit(request, options)
        return self

    def _fit(self, request: Request, options: dict[str, Any]) -> Any:
        model = fit_alone(self._model, request, checked(**options))
        warn(model.notes)
        self.intercept_, self.coef_ = float(model.beta[0]), model.beta[1:].copy()
        return model

    def predict(self, X: Any) -> Array:
        """The fitted response for each row of X."""
        check_is_fitted(self)
        x = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return np.asarray(x @ self.coef_ + self.intercept_)


@dataclass(kw_only=True, repr=False, eq=False)
class GaussianMLE(_Regressor):
    """`inferreg.mle`. An aliased column has a coefficient of zero.

    With too few rows there is no MLE. It then warns, gives one exact fit, and `fit_` is None.

    >>> GaussianMLE().fit([[i] for i in range(99)], [i + i % 2 for i in range(99)]).coef_.round(3)
    array([1.])
    """

    _model = "mle"

    fit_intercept: bool = True
    cov: str = "classical"

    def _fit(self, request: Request, options: dict[str, Any]) -> None:
        if request.cluster is not None and self.cov == "classical":
            options = options | {"cov": "CR1"}
        try:
            self.fit_: LinearFit | None = super()._fit(request, options)
        except NoMaximum as error:
            if (design := read_design(request)).width > _MOST_UNIDENTIFIED:
                raise
            coef = least_squares(partial(moments, design), request.intercept, 0).coef
            self.intercept_, self.coef_, self.fit_ = float(coef[0]), coef[1:], None
            warn([remark("mle_does_not_exist", f"{error} coef_ is one exact fit among many.")])


@dataclass(kw_only=True, repr=False, eq=False)
class _Penalized(_Regressor):
    lam: float | None = None
    lambdas: Iterable[float] | None = None
    folds: object = 10
    rule: str = "min"
    penalty_factor: object = None
    fit_intercept: bool = True
    seed: int = 0
    cv: object = None  # scikit-learn's own tools set this, so here it stands for `folds`

    def _fit(self, request: Request, options: dict[str, Any]) -> None:
        folds = options["folds"] if (cv := options.pop("cv")) is None else cv
        if cv is not None and not (isinstance(self.folds, Integral) and self.folds == 10):
            raise InferregError("cv is another name for folds. Give one of them.")
        folds = list(folds) if isinstance(folds, Iterator) else folds
        is_listed = isinstance(folds, list | tuple | np.ndarray) and len(folds)
        is_listed = is_listed and isinstance(folds[0], tuple | list | np.ndarray)
        if is_listed or (hasattr(folds, "split") and not isinstance(folds, str)):
            splits = check_cv(folds).split(request.X, request.y, request.cluster)
            folds = folds_of_splits(splits, np.size(request.y))  # type: ignore[arg-type]
        self.fit_ = super()._fit(request, options | {"folds": folds})
        self.lam_ = self.fit_.lam


@dataclass(kw_only=True, repr=False, eq=False)
class _Scaled(_Penalized):
    standardize: bool = True


class RidgeCV(_Scaled):
    """`inferreg.ridge`; the chosen lambda is `lam_`."""

    _model = "ridge"


class LassoCV(_Scaled):
    """`inferreg.lasso`; the chosen lambda is `lam_`."""

    _model = "lasso"


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(_Scaled):
    """`inferreg.elastic_net`; the chosen lambda is `lam_`, and the chosen mix `l1_ratio_`."""

    _model = "elastic_net"

    l1_ratio: float | Iterable[float] | str | None = None

    def _fit(self, request: Request, options: dict[str, Any]) -> None:
        super()._fit(request, options)
        self.l1_ratio_ = self.fit_.l1_ratio


@dataclass(kw_only=True, repr=False, eq=False)
class GroupLassoCV(_Penalized):
    """`inferreg.group_lasso`. Its own `groups` labels columns; that of `fit` labels rows."""

    _model = "group_lasso"

    groups: object = None
