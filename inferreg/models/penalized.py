"""The result of `ridge`, `lasso` and `elastic_net`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.folds import ForwardFolds
from inferreg.errors import InferregError, choice, confidence_level, positive, whole_number
from inferreg.formatting import figure
from inferreg.inference.likelihood import information_criteria, log_likelihood
from inferreg.inference.regression import descent_notes
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.selection.shrinkage import bias_and_variance, ridge_loadings
from inferreg.inference.tables import estimates_table, explained
from inferreg.models.base import Fit, selected_names
from inferreg.models.linear import trace_table
from inferreg.models.penalized_notes import collinearity_notes, degenerate_notes, edge_notes
from inferreg.models.translation import Objective, Translated, translate
from inferreg.notes import Note, caution, warn
from inferreg.solvers.gradient import Descent
from inferreg.tuning.lambdas import Penalty, Tuned
from inferreg.tuning.nested import Procedure
from inferreg.tuning.pieces import Pieces

OPTIMALITY = 1e-6


def residual_sum(pieces: Pieces, coef: Array) -> float:
    """From the moments, unless it is so small that they would give rounding."""
    rss = sum(pieces.squared_errors(piece, coef[None])[0] for piece in pieces.everything)
    scale = pieces.moments(pieces.everything, columns=np.zeros(0, dtype=int)).products[-1, -1]
    if rss > 1e-5 * scale:
        return float(rss)
    rss = pieces.design.total(lambda b: b.weights @ (b.y - b.x @ coef[1:] - coef[0]) ** 2)
    size = scale + pieces.weights.sum() * pieces.design.pivot[-1] ** 2
    return float(rss) if rss > 1e-28 * size else 0.0


@dataclass(frozen=True, repr=False, eq=False)
class PenalizedFit(Fit):
    """A ridge, lasso or elastic-net fit, with its path and its cross-validation.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=10)
    >>> fit.selected
    ['bmi', 'bp', 'hdl', 'ltg']
    >>> fit.infer("polyhedral").index.tolist()
    ['bmi', 'bp', 'hdl', 'ltg']
    """

    _penalty: Penalty
    _pieces: Pieces
    _tuned: Tuned
    _coefficients: Array
    _descent: Descent | None = None
    _fitting_notes: tuple[Note, ...] = ()

    @property
    def _coef(self) -> Array:
        return self._coefficients

    @property
    def _procedure(self) -> Procedure:
        return self._penalty

    @cached_property
    def _selection(self) -> Selection:
        weight, seed = float(self._pieces.weights.sum()), self._resampling.seed
        forward = isinstance(self._resampling.folds, ForwardFolds)
        return Selection(self._design, self._penalty, self._tuned, weight, seed, forward)

    @property
    def lam(self) -> float:
        return self._tuned.lam

    @property
    def l1_ratio(self) -> float:
        return self._tuned.path.l1_ratio

    @property
    def lam_min(self) -> float:
        """The lambda of least cross-validated error; NaN if lambda was fixed."""
        curve = self._tuned.curve
        return float(self._tuned.path.lambdas[curve.minimum]) if curve else math.nan

    @property
    def lam_1se(self) -> float:
        """The largest lambda within one standard error of that; NaN if lambda was fixed."""
        curve = self._tuned.curve
        return float(self._tuned.path.lambdas[curve.one_se]) if curve else math.nan

    @property
    def selected(self) -> list[str]:
        """The terms whose coefficient is not zero, the intercept aside."""
        return selected_names(self._design, self._coef)

    @cached_property
    def effective_df(self) -> float:
        """The trace of the smoother at this lambda, the intercept included."""
        return self._tuned.path.effective_df(self._tuned.index)

    @cached_property
    def log_likelihood(self) -> float:
        """The unpenalised likelihood at these coefficients, with noise variance RSS/n."""
        return log_likelihood(
            residual_sum(self._pieces, self._coef), self.n_obs, self._pieces.log_weights
        )

    @property
    def aic(self) -> float:
        """With `effective_df` as the count. It makes no charge for the choice of lambda."""
        return information_criteria(self.log_likelihood, self.effective_df, self.n_obs)[0]

    @property
    def bic(self) -> float:
        return information_criteria(self.log_likelihood, self.effective_df, self.n_obs)[1]

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each lambda, from the largest down."""
        path, skip = self._tuned.path, int(not self._design.encoding.intercept)
        return pd.DataFrame(
            path.coefs()[:, skip:], pd.Index(path.lambdas, name="lam"), self.coef.index
        )

    @property
    def cv(self) -> pd.DataFrame | None:
        """Cross-validated error at each lambda; None if lambda was fixed."""
        path, curve = self._tuned.path, self._tuned.curve
        if curve is None:
            return None
        sizes = np.count_nonzero(path.coefs()[:, 1:], axis=1)
        return pd.DataFrame(
            {
                "lam": path.lambdas,
                "mse": curve.mse,
                "std_error": curve.std_error,
                "n_selected": sizes,
            }
        )

    @cached_property
    def optimality(self) -> float:
        """The worst violation of the KKT conditions on the path, relative to lambda."""
        return self._tuned.path.optimality()

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        return trace_table(self._descent)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        notes = [*self._design.notes, *self._pieces.folds.notes, *descent_notes(self._descent)]
        problem, worst = self._tuned.path.problem, max(self.optimality, self._tuned.fold_violation)
        if not worst <= OPTIMALITY:
            message = (
                f"The {self._title} optimality conditions are met only to {worst:.1e} of lambda. "
                "Use a larger lambda, or drop nearly duplicate columns."
            )
            notes.append(caution("not_optimal", message))
        names = self._design.encoding.names
        return (
            *notes,
            *degenerate_notes(problem, self.log_likelihood, names),
            *self._fitting_notes,
            *collinearity_notes(self._tuned, names),
            *edge_notes(self._tuned, self._penalty, self._title),
        )

    @property
    def _title(self) -> str:
        return ("relaxed " * self._tuned.path.relaxed) + self._name.replace("_", " ")

    def table(self) -> pd.DataFrame:
        """The estimates. They are biased on purpose, so the other columns are NaN: see `infer`."""
        return estimates_table(self.coef.index, self.coef.to_numpy())

    def infer(
        self, method: str = "debiased", level: float = 0.95, sigma: float | None = None
    ) -> pd.DataFrame:
        """Intervals and p-values that allow for the penalty and the selection.

        Parameters
        ----------
        method
            "debiased" gives every term's coefficient in the full model. "polyhedral" and "split"
            give the selected terms' coefficients in the model of those terms alone.
        sigma
            The noise's standard deviation (in a row of weight 1), if it is known.

        Returns
        -------
        DataFrame
            With `p_holm` and `p_bh` added. Its ``attrs`` give the `target` and the `assumptions`.
        """
        method = choice("method", method, ("debiased", "polyhedral", "split"))
        sigma = None if sigma is None else positive("sigma", sigma)
        table, notes = getattr(self._selection, method)(confidence_level(level), sigma)
        warn(notes)
        return table

    def stability(self) -> pd.DataFrame:
        """How often each term is selected in half-samples, and the bound on false selections."""
        return self._selection.stability()

    def _require_ridge(self, what: str) -> None:
        if self.l1_ratio:
            raise InferregError(f"{what} is for ridge. For the {self._title}, use infer().")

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

    def reseeded(self, repeats: int = 10) -> pd.DataFrame:
        """The chosen `lam` and the `selected` terms under this fold seed and the next ones."""
        if self._tuned.curve is None or not self._pieces.folds.random:
            raise InferregError("This fit has no random folds, so the seed makes no difference.")
        first, rows = self._resampling.seed, {}
        for seed in range(first, first + whole_number("repeats", repeats, 1)):
            tuned = (
                self._tuned
                if seed == first
                else self._penalty.tune(replace(self._resampling, seed=seed).pieces)
            )
            selected = selected_names(self._design, tuned.coef)
            rows[seed] = {"lam": tuned.lam, "n_selected": len(selected), "selected": selected}
        return pd.DataFrame(rows.values(), pd.Index(rows, name="seed"))

    def lam_for(self, tool: str) -> Translated:
        """The penalty that gives this fit in "sklearn", "statsmodels", "glmnet" or a "textbook".

        The number has the attributes `l1_ratio`, that tool's mixing value, and `call`, in which Z
        is the columns as they were penalised: centred if there is an intercept, and divided by
        their standard deviation if standardised. For a relaxed fit it gives the selection only.
        """
        moments = self._pieces.moments(self._pieces.everything, columns=np.zeros(0, dtype=int))
        mean, square = moments.products[1] / moments.weight
        spread = math.sqrt(max(square - mean**2 * self._design.encoding.intercept, 0))
        design, scaling = self._design, self._penalty.scaling
        weighted = design.weights is not None
        return translate(
            tool,
            Objective(self.lam, self.l1_ratio, self.n_obs, design.width, spread, scaling, weighted),
        )

    @property
    def _chosen_by(self) -> str:
        if self._penalty.lam is not None:
            return "fixed"
        folds = "leave-one-out" if self._penalty.leave_one_out else self._pieces.folds.description
        rule = "least error" if self._penalty.rule == "min" else "one-standard-error rule"
        return f"{rule}, {folds}"

    def _shown(self) -> pd.DataFrame:
        table = super()._shown()
        return table[self.coef.to_numpy() != 0] if len(table) > 30 else table

    def _heading(self) -> list[str]:
        mix = f", l1_ratio {self.l1_ratio:.10g}" if self._name == "elastic_net" else ""
        return [
            f"{self._title.capitalize()}: {self._design.origin.formula[:200]}",
            f"{self._rows_line()}; lambda {figure(self.lam)}{mix} ({self._chosen_by})",
            f"{len(self.selected):,} of {self._design.width:,} terms are not zero; effective df "
            f"{figure(self.effective_df, 3)}, log-likelihood {figure(self.log_likelihood, 6)}",
        ]
