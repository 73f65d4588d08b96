"""The result of `ridge`, `lasso`, `group_lasso` and `elastic_net`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.design.focus import focus_of
from inferreg.errors import InferregError
from inferreg.fits.base import Fit, trace_table
from inferreg.inference.selection.full_model import Asked, debiased_table, double_selection_table
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.selection.shrinkage import bias_and_variance, ridge_loadings
from inferreg.inference.tables import explained
from inferreg.models.penalized import PenalizedModel
from inferreg.models.reseeding import reseeded
from inferreg.models.translation import Translated, translate
from inferreg.notes import remark, warn
from inferreg.options.checks import choice, confidence_level, number, positive, texts, whole_number
from inferreg.options.remedies import Remedy
from inferreg.status import with_progress


class PenalizedFit(Fit[PenalizedModel]):
    """A ridge, lasso, group-lasso or elastic-net fit, with its path and its cross-validation.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=10)
    >>> fit.selected
    ['bmi', 'bp', 'hdl', 'ltg']
    >>> fit.infer("polyhedral").index.tolist()
    ['bmi', 'bp', 'hdl', 'ltg']
    """

    @property
    def lam(self) -> float:
        """The penalty: as given, or as cross-validation chose it."""
        return self._model.tuned.lam

    @property
    def l1_ratio(self) -> float:
        """The share of the penalty on absolute values: 0 for ridge, and 1 for the lasso."""
        return self._model.penalty.shares[0]

    @property
    def lam_min(self) -> float:
        """The lambda of least cross-validated error; NaN if lambda was fixed."""
        curve = self._model.tuned.curve
        return float(self._model.tuned.path.lambdas[curve.minimum]) if curve else math.nan

    @property
    def lam_1se(self) -> float:
        """The largest lambda within one standard error of that; NaN if lambda was fixed."""
        curve = self._model.tuned.curve
        return float(self._model.tuned.path.lambdas[curve.one_se]) if curve else math.nan

    @property
    def selected(self) -> list[str]:
        """The terms whose coefficient is not zero, the intercept aside."""
        return self._model.selected

    @property
    def penalty_factor(self) -> pd.Series:
        """Each column's factor on the penalty, as given or as learnt. 0 is none; inf leaves out."""
        names = pd.Index(self._model.design.encoding.names, name="term")
        return pd.Series(self._model.factors, names, name="penalty_factor")

    @property
    def effective_df(self) -> float:
        """The trace of the smoother at this lambda, the intercept included."""
        return self._model.effective_df

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting `effective_df`. It makes no charge for choosing lambda."""
        return self._model.criteria[0]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count as `aic`."""
        return self._model.criteria[1]

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each lambda, from the largest down."""
        path, skip = self._model.tuned.path, self._model.design.first_shown
        return pd.DataFrame(
            path.coefs()[:, skip:], pd.Index(path.lambdas, name="lam"), self.coef.index
        )

    @property
    def cv(self) -> pd.DataFrame | None:
        """Cross-validated error at each lambda; None if lambda was fixed."""
        path, curve = self._model.tuned.path, self._model.tuned.curve
        if curve is None:
            return None
        sizes = np.count_nonzero(path.coefs()[:, 1:], axis=1)
        columns = {"lam": path.lambdas, "mse": curve.mse, "std_error": curve.std_error}
        return pd.DataFrame(columns).assign(n_selected=sizes)

    @property
    def optimality(self) -> float:
        """The worst violation of the KKT conditions on the path, relative to lambda."""
        return self._model.optimality

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        return trace_table(self._model)

    def table(self) -> pd.DataFrame:
        """The estimates. They are biased on purpose, so the other columns are NaN: see `infer`."""
        return self._model.table()

    def predict(
        self,
        new: Any = None,
        *,
        lam: float | None = None,
        read: Mapping[str, Any] | None = None,
        unseen: str | None = None,
    ) -> pd.Series:
        """As for any fit. With `lam`, the model is solved at that penalty, not interpolated.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.lasso("progression ~ .", ir.datasets.diabetes())
        >>> fit.predict({"bmi": [30], "ltg": [5]}, lam=40).round().tolist()
        [157.0]
        """
        if lam is None:
            return super().predict(new, read=read, unseen=unseen)
        coef = self._model.coef_at(number("lam", lam))
        return Fit(replace(self._model, coef=coef)).predict(new, read=read, unseen=unseen)

    @property
    def _selection(self) -> Selection:
        if self._model.selection is None:
            raise InferregError(
                "With absorbed effects, a penalised fit has no intervals, variances or stability. "
                "Use ols for intervals, or write the effects as C(g), unpenalised."
            )
        return self._model.selection

    @with_progress
    def infer(
        self,
        method: str = "debiased",
        level: float = 0.95,
        sigma: float | None = None,
        *,
        cov: str | None = None,
        focus: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Intervals and p-values that allow for the penalty and the selection.

        Parameters
        ----------
        method
            "debiased" gives every term's coefficient in the full model. "double_selection" gives
            the same for the `focus` alone, and is safer where other columns predict it.
            "polyhedral" and "split" give the selected terms' coefficients in the model of those
            terms alone.
        sigma
            The noise's standard deviation (in a row of weight 1), if it is known.
        cov
            "robust", by cluster if the fit has clusters, or "classical". The default is robust,
            except for a debiased table that is simply least squares, which takes `ols`'s errors.
        focus
            The columns or terms of interest. The debiased table checks these for confounding.

        Returns
        -------
        DataFrame
            With `p_holm` and `p_bh` added. Its ``attrs`` give the `target` and the `assumptions`.
        """
        after, level = self._selection, confidence_level(level)
        of_full = {"debiased": debiased_table, "double_selection": double_selection_table}
        of_selected = {"polyhedral": after.polyhedral, "split": after.split}
        method = choice("method", method, {**of_full, **of_selected})
        sigma = None if sigma is None else positive("sigma", sigma)
        cov = None if cov is None else choice("cov", cov, ("robust", "classical"))
        if cov == "robust" and sigma is not None:
            raise InferregError(
                f"{Remedy('sigma')} says that the noise is of one size, so it cannot go with "
                f"{Remedy('cov', 'robust')}."
            )
        encoding = self._model.design.encoding
        named = focus_of(encoding, () if focus is None else texts("focus", focus))
        if method in of_full:
            table, notes = of_full[method](after, Asked.about(named, encoding, level, cov, sigma))
        elif named.names or cov == "robust":
            option = Remedy("focus") if named.names else Remedy("cov", "robust")
            raise InferregError(f"{option} is for debiased and double_selection, not {method}.")
        else:
            table, notes = of_selected[method](level, sigma)
        warn(notes)
        return table

    @with_progress
    def stability(self) -> pd.DataFrame:
        """How often each term is selected in half-samples, and the bound on false selections."""
        message = (
            "The half-samples treat the rows as independent, so for a series in time the "
            "frequencies may be too high, and the bound on false selections may not hold."
        )
        is_series = self._selection.in_time_order and not self._model.design.clusters
        warn([remark("time_order_ignored", message)] if is_series else [])
        return self._selection.stability()

    def _require_ridge(self, what: str) -> None:
        if self._model.penalty.selects:
            raise InferregError(f"{what} is for ridge. For the {self._model.title}, use infer().")

    def sampling_covariance(self) -> pd.DataFrame:
        """Ridge's covariance at a fixed lambda, about its shrunken mean and not the truth."""
        self._require_ridge("sampling_covariance()")
        warn(self._selection.dependence_ignored("ridge variances"))
        terms = self.coef.index
        loadings = ridge_loadings(self._selection)[-len(terms) :]
        return explained(
            pd.DataFrame(loadings @ loadings.T, terms, terms),
            target="the spread of the ridge estimates about their own shrunken mean. It is not "
            "centred on the true coefficients, so it gives no interval for them: use infer().",
            assumptions="a fixed lambda, and independent rows with noise of equal variance.",
        )

    def bias_variance(self) -> pd.DataFrame:
        """Ridge's total variance, estimated squared bias and condition number at each lambda."""
        self._require_ridge("bias_variance()")
        warn(self._selection.dependence_ignored("ridge variances"))
        return bias_and_variance(self._selection)

    @with_progress
    def reseeded(self, repeats: int = 10) -> pd.DataFrame:
        """The chosen `lam` and the `selected` terms under this fold seed and the next ones."""
        if self._model.tuned.curve is None or not self._model.pieces.folds.random:
            raise InferregError("This fit has no random folds, so the seed makes no difference.")
        return reseeded([self._model], whole_number("repeats", repeats, 1), afresh=True)[0]

    def lam_for(self, tool: str) -> Translated:
        """The penalty that gives this fit in "sklearn", "statsmodels", "glmnet" or a "textbook".

        The number has the attributes `l1_ratio`, that tool's mixing value, and `call`, in which Z
        is the columns as they were penalised: centred if there is an intercept, and divided by
        their standard deviation if standardised. For a relaxed fit it gives the selection only.
        """
        return translate(tool, self._model.objective)
