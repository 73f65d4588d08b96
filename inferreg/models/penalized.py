"""The result of `ridge`, `lasso`, `group_lasso` and `elastic_net`: one search for lambda."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.penalized import OPTIMALITY, check_penalized
from inferreg.data.design.focus import focus_of
from inferreg.formatting import figure
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.estimates import descent_notes
from inferreg.inference.regression import descend, regress
from inferreg.inference.selection import full_model, intervals
from inferreg.inference.selection.full_model import IntervalOptions
from inferreg.inference.tables import explained
from inferreg.models.base import Fit, selected_names
from inferreg.models.dataset import Dataset
from inferreg.models.translation import TOOLS, Objective, Translated, translate
from inferreg.models.tuned import TunedFit, collinearity_notes, edge_notes, scaling_of
from inferreg.notes import InferregError, Note, Remedy, remark, warn, warned
from inferreg.options.checks import choice, confidence_level, number, positive, texts, whole_number
from inferreg.options.declared import ForwardFolds, Settings
from inferreg.progress import showing_progress
from inferreg.registry import MODELS
from inferreg.results import records as r
from inferreg.solvers.problem import Scaling
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.lambdas import LambdaSearch, Tuned
from inferreg.tuning.penalties import Penalty, fit_path

# A fold's fit only helps to choose among lambdas, which are several percent apart.
_FOLD_OPTIMALITY = 1e-3
_PLOTTED_PATHS = 40
_METHODS = ("debiased", "double_selection", "polyhedral", "split")


@dataclass(frozen=True, repr=False, eq=False)
class PenalizedFit(TunedFit):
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

    _public: ClassVar[str] = (
        "aic bias_variance bic cv effective_df infer l1_ratio lam lam_1se lam_for lam_min "
        "optimality path penalty_factor reseeded sampling_covariance selected stability trace"
    )

    sole_penalty: ClassVar[Penalty]  # of a model that has no `penalised` of its own

    procedure: LambdaSearch
    tuned: Tuned
    fitting_notes: tuple[Note, ...]

    @classmethod
    def penalised(cls, scaling: Scaling, by_fold: FoldData, settings: Settings) -> LambdaSearch:
        """A search with this model's penalties, and the pilot that it would adapt them by."""
        return LambdaSearch((cls.sole_penalty,), scaling, pilot=cls.sole_penalty)

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> "PenalizedFit":
        design, lam, is_adaptive = dataset.design, settings.lam, settings.is_adaptive
        leave_one_out = settings.folds == "loo" and MODELS[name].leaves_one_out
        faults = {
            "split the clusters": design.clusters,
            "not estimate the effects again": design.absorbed,
            "not learn the factors again": is_adaptive,
        }
        for fault, applies in faults.items():
            if leave_one_out and applies:
                raise InferregError(f"{Remedy('folds', 'loo')} would {fault}. Give a number.")
        lambdas, scaling = sorted(set(settings.lambdas or ())), scaling_of(design, settings)
        by_fold = dataset.divided(lam is None and not leave_one_out)
        search = cls.penalised(scaling, by_fold, settings)
        search = replace(
            search,
            lam=lam,
            lambdas=tuple(lambdas[::-1]) or None,
            rule=settings.rule,
            relax=settings.relax,
            leave_one_out=leave_one_out,
            unit_free=search.unit_free and lam is None and not lambdas,
            pilot=search.pilot if is_adaptive else None,
        )
        by_fold = dataset.divided(True) if len(search.penalties) > 1 else by_fold
        if settings.compared and not settings.thorough:
            search = search.for_comparison(by_fold)
        tuned = search.tune(by_fold)
        coef, problem, descent, notes = tuned.coef, tuned.path.problem, None, []
        if settings.solver != "direct":
            columns = np.arange(design.width)
            descent = descend(design, problem, tuned.lam, settings.solver, dataset.seed, columns)
            coef = problem.restore(descent.b[None])[0]
        elif np.inf in problem.scaling.factors:
            pass  # least squares would bring back the columns that are left out
        elif lam == 0 or (tuned.lam == 0 and not problem.wide):
            plain = regress(design, CovarianceChoice())
            coef, notes = plain.fit.coef, plain.alias_notes()
        return cls(name, dataset, coef, search, descent, by_fold, tuned, tuple(notes))

    @property
    def lam(self) -> float:
        """The penalty: as given, or as cross-validation chose it."""
        return self.tuned.lam

    @property
    def l1_ratio(self) -> float:
        """The share of the penalty on absolute values: 0 for ridge, and 1 for the lasso."""
        return self.penalty.shares[0]

    @property
    def lam_min(self) -> float:
        """The lambda of least cross-validated error; NaN if lambda was fixed."""
        curve = self.tuned.curve
        return float(self.tuned.path.lambdas[curve.minimum]) if curve else math.nan

    @property
    def lam_1se(self) -> float:
        """The largest lambda within one standard error of that; NaN if lambda was fixed."""
        curve = self.tuned.curve
        return float(self.tuned.path.lambdas[curve.one_se]) if curve else math.nan

    @property
    def penalty_factor(self) -> pd.Series:
        """Each column's factor on the penalty, as given or as learnt. 0 is none; inf leaves out."""
        names = pd.Index(self.design.encoding.names, name="term")
        factors = self.tuned.path.problem.scaling.penalty_factors(self.design.width)
        return pd.Series(factors, names, name="penalty_factor")

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each lambda, from the largest down."""
        path, skip = self.tuned.path, self.design.first_shown
        lambdas = pd.Index(path.lambdas, name="lam")
        return pd.DataFrame(path.coefs()[:, skip:], lambdas, self.coef.index)

    @property
    def cv(self) -> pd.DataFrame | None:
        """Cross-validated error at each lambda; None if lambda was fixed."""
        path, curve = self.tuned.path, self.tuned.curve
        if curve is None:
            return None
        sizes = np.count_nonzero(path.coefs()[:, 1:], axis=1)
        columns = {"lam": path.lambdas, "mse": curve.mse, "std_error": curve.std_error}
        return pd.DataFrame(columns).assign(n_selected=sizes)

    def predict(
        self,
        new: Any = None,
        *,
        lam: float | None = None,
        read: Mapping[str, Any] | None = None,
        unseen: str | None = None,
        original: Any = None,
    ) -> pd.Series:
        """As for any fit. With `lam`, the model is solved at that penalty, not interpolated.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.lasso("progression ~ .", ir.datasets.diabetes())
        >>> fit.predict({"bmi": [30], "ltg": [5]}, lam=40).round().tolist()
        [157.0]
        """
        fit = self if lam is None else replace(self, beta=self.coef_at(number("lam", lam)))
        return Fit.predict(fit, new, read=read, unseen=unseen, original=original)

    @property
    def _selection(self) -> intervals.Selection:
        if self.selection is None:
            raise InferregError(
                "With absorbed effects, a penalised fit has no intervals, variances or stability. "
                "Use ols for intervals, or write the effects as C(g), unpenalised."
            )
        return self.selection

    @showing_progress()
    def infer(
        self,
        method: str | None = None,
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
            terms alone. By default every term is debiased, but the focus and any clear term that
            others predict take double selection.
        sigma
            The noise's standard deviation (in a row of weight 1), if it is known.
        cov
            "robust", the default, which is by cluster if the fit has clusters; or "classical".
        focus
            The columns or terms of interest.

        Returns
        -------
        DataFrame
            With `p_holm` and `p_bh` added. Its ``attrs`` give the `target` and the `assumptions`.
        """
        after, level = self._selection, confidence_level(level)
        chosen = choice("method", "debiased" if method is None else method, _METHODS)
        sigma = None if sigma is None else positive("sigma", sigma)
        cov = None if cov is None else choice("cov", cov, ("robust", "classical"))
        if cov == "robust" and sigma is not None:
            fault = f"{Remedy('sigma')} says that the variance is equal"
            raise InferregError(f"{fault}, so it cannot go with {Remedy('cov', 'robust')}.")
        encoding = self.design.encoding
        named = focus_of(encoding, () if focus is None else texts("focus", focus))
        options = replace(IntervalOptions.about(named, encoding, level), cov=cov, sigma=sigma)
        if chosen == "debiased":
            return warned(*full_model.debiased_table(after, options, alone=method is not None))
        if chosen == "double_selection":
            return warned(*full_model.double_selection_table(after, options))
        if named.names or cov == "robust":
            option = Remedy("focus") if named.names else Remedy("cov", "robust")
            raise InferregError(f"{option} is for debiased and double_selection, not {chosen}.")
        of_selected = after.polyhedral if chosen == "polyhedral" else after.split
        return warned(*of_selected(level, sigma))

    @showing_progress()
    def stability(self) -> pd.DataFrame:
        """How often each term is selected in half-samples, and the bound on false selections."""
        message = (
            "The half-samples treat the rows as independent, so for a series in time the "
            "frequencies may be too high, and the bound on false selections may not hold."
        )
        is_series = self._selection.in_time_order and not self.design.clusters
        warn([remark("time_order_ignored", message)] if is_series else [])
        return self._selection.stability()

    def _of_ridge(self, what: str) -> intervals.Selection:
        if self.penalty.selects:
            raise InferregError(f"{what} is for ridge. For the {self.title}, use infer().")
        return warned(self._selection, self._selection.dependence_ignored("ridge variances"))

    def sampling_covariance(self) -> pd.DataFrame:
        """Ridge's covariance at a fixed lambda, about its shrunken mean and not the truth."""
        selection, terms = self._of_ridge("sampling_covariance()"), self.coef.index
        loadings = intervals.ridge_loadings(selection)[-len(terms) :]
        return explained(
            pd.DataFrame(loadings @ loadings.T, terms, terms),
            target="the spread of the ridge estimates about their own shrunken mean. It is not "
            "centred on the true coefficients, so it gives no interval for them: use infer().",
            assumptions="a fixed lambda, and independent rows with errors of equal variance.",
        )

    def bias_variance(self) -> pd.DataFrame:
        """Ridge's total variance, estimated squared bias and condition number at each lambda."""
        return intervals.bias_and_variance(self._of_ridge("bias_variance()"))[0]

    @showing_progress()
    def reseeded(self, repeats: int = 10) -> pd.DataFrame:
        """The chosen `lam` and the `selected` terms under this fold seed and the next ones."""
        if self.tuned.curve is None or not self.by_fold.folds.random:
            raise InferregError("This fit has no random folds, so the seed makes no difference.")
        return reseeded([self], whole_number("repeats", repeats, 1))[0]

    def lam_for(self, tool: str) -> Translated:
        """The penalty that gives this fit in "sklearn", "statsmodels", "glmnet" or a "textbook".

        The number has the attributes `l1_ratio`, that tool's mixing value, and `call`, in which Z
        is the columns as they were penalised: centred if there is an intercept, and divided by
        their standard deviation if standardised. For a relaxed fit it gives the selection only.
        """
        return translate(tool, Objective(self.design, self.by_fold, self.tuned))

    @property
    def title(self) -> str:
        title = f"adaptive {super().title}" if self.procedure.pilot else super().title
        return f"relaxed {title}" if self.tuned.path.relaxed else title

    @property
    def penalty(self) -> Penalty:
        return self.tuned.path.penalty

    @property
    def settled(self) -> LambdaSearch:
        scaling, relax, pilot = self.procedure.scaling, self.procedure.relax, self.procedure.pilot
        return LambdaSearch((self.penalty,), scaling, self.lam, relax=relax, pilot=pilot)

    def coef_at(self, lam: float) -> Array:
        """Solved afresh, unless it is on the path."""
        path = self.tuned.path
        if lam == self.lam:
            return self.beta
        if lam not in path.lambdas:
            path = fit_path(path.problem, np.array([lam]), path.penalty, path.relaxed)
        return path.coefs([int(np.argmax(path.lambdas == lam))])[0]

    @cached_property
    def effective_df(self) -> float:
        """The trace of the smoother at this lambda, the intercept included."""
        return self.tuned.path.effective_df(self.tuned.index) + self.absorbed_df

    @cached_property
    def optimality(self) -> float:
        """The worst violation of the KKT conditions on the path, relative to lambda."""
        path = self.tuned.path
        return path.penalty.optimality(path.problem, path.lambdas, path.b, path.violation)

    @cached_property
    def selection(self) -> intervals.Selection | None:
        if self.design.absorbed:
            return None
        weight, seed = float(self.by_fold.weights.sum()), self.dataset.seed
        forward = isinstance(self.dataset.folds, ForwardFolds)
        return intervals.Selection(self.design, self.procedure, self.tuned, weight, seed, forward)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about."""
        tuned, names = self.tuned, self.design.encoding.names
        notes = [*self.design.notes, *self.by_fold.folds.notes, *descent_notes(self.descent)]
        if not (self.optimality <= OPTIMALITY and tuned.fold_violation <= _FOLD_OPTIMALITY):
            worst = np.maximum(self.optimality, tuned.fold_violation)
            message = (
                f"The {self.title} optimality conditions are met only to {worst:.1e} of lambda. "
                "Use a larger lambda, or drop nearly duplicate columns."
            )
            notes.append(remark("not_optimal", message))
        notes += self.search_notes(tuned.path.problem, self.procedure.lam, self.procedure.rule)
        notes += [*self.fitting_notes, *collinearity_notes(tuned, names)]
        return (*notes, *edge_notes(tuned, self.procedure, self.title))

    def translations(self) -> dict[str, Translated]:
        """Lambda for each tool that can make this fit."""
        found = {}
        for tool in TOOLS:
            with suppress(InferregError):
                found[tool] = self.lam_for(tool)
        return found

    def _choice(self) -> tuple[str, str]:
        """How lambda was chosen, and on which folds."""
        search = self.procedure
        if search.lam is not None:
            return "fixed", ""
        folds = "leave-one-out" if search.leave_one_out else self.by_fold.folds.description
        rule = "least error" if search.rule == "min" else "one-standard-error rule"
        return f"{rule}, {folds}", folds

    def printed_table(self, level: float) -> pd.DataFrame:
        table = self.table()
        return table[table["estimate"] != 0] if len(table) > 30 else table

    def summary_lines(self, level: float) -> list[str]:
        penalty = f"lambda {figure(self.lam)}"
        if "l1_ratio" in MODELS[self.name].options:
            penalty += f", l1_ratio {self.l1_ratio:.10g}"
        df, likelihood = figure(self.effective_df, 3), figure(self.log_likelihood, 6)
        fit = f"{self.kept()} are not zero; effective df {df}, log-likelihood {likelihood}"
        return [f"{self.rows_used}; {penalty} ({self._choice()[0]})", fit]

    def kept(self) -> str:
        return f"{len(self.selected):,} of {self.design.width:,} terms"

    def statistics(self) -> dict[str, float]:
        names = ("aic", "bic", "lam", "l1_ratio", "effective_df")
        return super().statistics() | {name: getattr(self, name) for name in names}

    def record(self, level: float, deviations: Array) -> r.Model:
        tuned, names = self.tuned, self.design.encoding.names
        paths = tuned.path.coefs()[:, 1:] * deviations
        leading = np.lexsort((-np.abs(paths).max(axis=0), -np.abs(paths[tuned.index])))
        uneven = {name: f for name, f in self.penalty_factor.items() if f not in (0, 1)}
        finite = {name: factor for name, factor in uneven.items() if factor < math.inf}
        tuning = replace(
            self.tuning_record(*self._choice(), tuned.path.lambdas, tuned.index, tuned.curve),
            paths={names[j]: paths[:, j] for j in leading[:_PLOTTED_PATHS]},
            translations={tool: value.call for tool, value in self.translations().items()},
            factors=finite,
            left_out=[name for name in uneven if name not in finite],
            adaptive=self.procedure.pilot is not None,
        )
        if not self.penalty.selects and self.selection:
            tuning = replace(tuning, notes=self.selection.dependence_ignored("ridge variances"))
            with suppress(InferregError):  # if the noise cannot be estimated, nor can the variance
                table, error = intervals.bias_and_variance(self.selection)
                columns = {name: table[name].to_numpy() for name in table.columns.drop("lam")}
                tuning = replace(tuning, squared_bias_error=error, **columns)
        model = super().record(level, deviations)
        return replace(model, lam=tuned.lam, l1_ratio=self.l1_ratio, tuning=tuning)

    def cross_check(self, level: float) -> list[r.Check]:
        return check_penalized(self.name, self.design, self.tuned, self.beta, self.dataset.seed)


def reseeded(fits: Sequence[PenalizedFit], repeats: int) -> list[pd.DataFrame]:
    """A table for each of these fits, which have the same rows and folds."""
    dataset, runs = fits[0].dataset, [[fit.tuned for fit in fits]]
    seeds = range(dataset.seed, dataset.seed + repeats)
    for seed in seeds[1:]:
        by_fold = replace(dataset, seed=seed).by_fold
        with by_fold.remembering():
            runs.append([fit.procedure.tune(by_fold) for fit in fits])
    tables = []
    for by_seed in zip(*runs, strict=True):
        terms = [selected_names(dataset.design, tuned.coef) for tuned in by_seed]
        columns = {"lam": [tuned.lam for tuned in by_seed], "n_selected": list(map(len, terms))}
        tables.append(pd.DataFrame(columns | {"selected": terms}, pd.Index(seeds, name="seed")))
    return tables
