"""Ridge, the lasso and the elastic net: one search for lambda, over different penalties."""

import math
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.crosscheck.penalized import OPTIMALITY, check_penalized
from inferreg.errors import InferregError
from inferreg.formatting import figure
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.regression import descend, descent_notes, regress
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.selection.shrinkage import bias_and_variance, squared_bias_error
from inferreg.models.base import Resampling
from inferreg.models.factors import scaling_of
from inferreg.models.penalized_notes import (
    collinearity_notes,
    degenerate_notes,
    edge_notes,
    rule_notes,
)
from inferreg.models.translation import TOOLS, Objective, Translated, translate
from inferreg.models.tuned import TunedModel, tuning_record
from inferreg.notes import Note, remark
from inferreg.options.declared import ForwardFolds, Settings
from inferreg.options.remedies import Remedy
from inferreg.registry import MODELS
from inferreg.results import records as r
from inferreg.results.building import saved_notes
from inferreg.solvers.problem import Scaling
from inferreg.tuning.lambdas import LambdaSearch, Tuned
from inferreg.tuning.paths import fit_path
from inferreg.tuning.penalties import LASSO, RIDGE, Penalty, mixture
from inferreg.tuning.pieces import Pieces

# A fold's fit only helps to choose among lambdas, which are several percent apart.
_FOLD_OPTIMALITY = 1e-3
_PLOTTED_PATHS = 40
_MIXES, _EVEN = (0.1, 0.5, 0.9, 1.0), 0.5  # for a response of unit deviation


@dataclass(frozen=True, eq=False)
class PenalizedModel(TunedModel):
    procedure: LambdaSearch
    tuned: Tuned
    fitting_notes: tuple[Note, ...]
    floor: float = 0.0  # of the lambdas that its refits try first

    @staticmethod
    @abstractmethod
    def penalised(scaling: Scaling, pieces: Pieces, settings: Settings) -> LambdaSearch:
        """A search with this model's penalties, and the pilot that it would adapt them by."""

    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> "PenalizedModel":
        design, lam, is_adaptive = resampling.design, settings.lam, settings.is_adaptive
        leave_one_out = settings.folds == "loo" and MODELS[name].leaves_one_out
        if leave_one_out and design.clusters:
            raise InferregError(
                f"{Remedy('folds', 'loo')} would split the clusters. Give a number."
            )
        if leave_one_out and design.absorbed:
            raise InferregError(
                f"{Remedy('folds', 'loo')} would not estimate the effects again. Give a number."
            )
        if leave_one_out and is_adaptive:
            raise InferregError(
                f"{Remedy('folds', 'loo')} would not learn the factors again. Give a number."
            )
        lambdas, scaling = sorted(set(settings.lambdas or ())), scaling_of(design, settings)
        pieces = resampling.pieces_for(lam is None and not leave_one_out)
        search = cls.penalised(scaling, pieces, settings)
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
        pieces = resampling.pieces_for(True) if len(search.penalties) > 1 else pieces
        tuned = search.tune(pieces)
        coef, problem, descent, notes = tuned.coef, tuned.path.problem, None, []
        if settings.solver != "direct":
            columns = np.arange(design.width)
            descent = descend(design, problem, tuned.lam, settings.solver, resampling.seed, columns)
            coef = problem.restore(descent.b[None])[0]
        elif np.inf in problem.scaling.factors:
            pass  # least squares would bring back the columns that are left out
        elif lam == 0 or (tuned.lam == 0 and not problem.wide):
            plain = regress(design, CovarianceChoice())
            coef, notes = plain.fit.coef, plain.alias_notes()
        return cls(name, resampling, coef, search, descent, pieces, tuned, tuple(notes))

    @property
    def title(self) -> str:
        title = f"adaptive {super().title}" if self.procedure.pilot else super().title
        return f"relaxed {title}" if self.tuned.path.relaxed else title

    @property
    def penalty(self) -> Penalty:
        return self.tuned.path.penalty

    @property
    def refitting(self) -> LambdaSearch:
        return replace(self.procedure, floor=self.floor)

    @property
    def settled(self) -> LambdaSearch:
        search, lam = self.procedure, self.tuned.lam
        return LambdaSearch(
            (self.penalty,), search.scaling, lam, None, "min", search.relax, pilot=search.pilot
        )

    @property
    def factors(self) -> Array:
        """On each column's penalty, in the fit to all rows."""
        return self.tuned.path.problem.scaling.penalty_factors(self.design.width)

    def coef_at(self, lam: float) -> Array:
        """Solved afresh, unless it is on the path."""
        path = self.tuned.path
        if lam == self.tuned.lam:
            return self.coef
        if lam not in path.lambdas:
            path = fit_path(path.problem, np.array([lam]), path.penalty, path.relaxed)
        return path.coefs([int(np.argmax(path.lambdas == lam))])[0]

    @cached_property
    def effective_df(self) -> float:
        return self.tuned.path.effective_df(self.tuned.index) + self.absorbed_df

    @cached_property
    def optimality(self) -> float:
        return self.tuned.path.optimality()

    @cached_property
    def selection(self) -> Selection | None:
        if self.design.absorbed:
            return None
        weight, seed = float(self.pieces.weights.sum()), self.resampling.seed
        forward = isinstance(self.resampling.folds, ForwardFolds)
        return Selection(self.design, self.procedure, self.tuned, weight, seed, forward)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        tuned, names = self.tuned, self.design.encoding.names
        notes = [*self.design.notes, *self.pieces.folds.notes, *descent_notes(self.descent)]
        if not (self.optimality <= OPTIMALITY and tuned.fold_violation <= _FOLD_OPTIMALITY):
            worst = np.maximum(self.optimality, tuned.fold_violation)
            message = (
                f"The {self.title} optimality conditions are met only to {worst:.1e} of lambda. "
                "Use a larger lambda, or drop nearly duplicate columns."
            )
            notes.append(remark("not_optimal", message))
        notes += degenerate_notes(tuned.path.problem, self.log_likelihood, names)
        notes += rule_notes(self.procedure.lam, self.procedure.rule)
        notes += [*self.fitting_notes, *collinearity_notes(tuned, names)]
        return (*notes, *edge_notes(tuned, self.procedure, self.title))

    @property
    def objective(self) -> Objective:
        design, moments = self.design, self.pieces.response_moments()
        mean, square = moments.products[1] / moments.weight
        spread = math.sqrt(max(square - mean**2 * design.encoding.intercept, 0))
        sizes, weighted = (design.n_obs, design.width, spread), design.weights is not None
        scaling = self.tuned.path.problem.scaling
        return Objective(self.tuned.lam, self.penalty.shares[0], *sizes, scaling, weighted)

    def translations(self) -> dict[str, Translated]:
        """Lambda for each tool that can make this fit."""
        found = {}
        for tool in TOOLS:
            with suppress(InferregError):
                found[tool] = translate(tool, self.objective)
        return found

    def _choice(self) -> tuple[str, str]:
        """How lambda was chosen, and on which folds."""
        search = self.procedure
        if search.lam is not None:
            return "fixed", ""
        folds = "leave-one-out" if search.leave_one_out else self.pieces.folds.description
        rule = "least error" if search.rule == "min" else "one-standard-error rule"
        return f"{rule}, {folds}", folds

    def printed_table(self, level: float) -> pd.DataFrame:
        table = self.table()
        return table[table["estimate"] != 0] if len(table) > 30 else table

    def summary_lines(self, level: float) -> list[str]:
        penalty = f"lambda {figure(self.tuned.lam)}"
        if "l1_ratio" in MODELS[self.name].options:
            penalty += f", l1_ratio {self.penalty.shares[0]:.10g}"
        return [
            f"{self.rows_used}; {penalty} ({self._choice()[0]})",
            f"{self.kept()} are not zero; effective df {figure(self.effective_df, 3)}, "
            f"log-likelihood {figure(self.log_likelihood, 6)}",
        ]

    def kept(self) -> str:
        return f"{len(self.selected):,} of {self.design.width:,} terms"

    def statistics(self) -> dict[str, float]:
        (aic, bic), mix = self.criteria, self.penalty.shares[0]
        own = {"aic": aic, "bic": bic, "lam": self.tuned.lam, "l1_ratio": mix}
        return super().statistics() | own | {"effective_df": self.effective_df}

    def record(self, level: float, deviations: Array) -> r.Model:
        tuned, names = self.tuned, self.design.encoding.names
        paths = tuned.path.coefs()[:, 1:] * deviations
        leading = np.lexsort((-np.abs(paths).max(axis=0), -np.abs(paths[tuned.index])))
        tuning = replace(
            tuning_record(*self._choice(), tuned.path.lambdas, tuned.index, tuned.curve),
            paths={names[j]: paths[:, j] for j in leading[:_PLOTTED_PATHS]},
            translations={tool: value.call for tool, value in self.translations().items()},
        )
        if not self.penalty.selects and self.selection:
            tuning = _with_shrinkage(tuning, self.selection)
        model = super().record(level, deviations)
        uneven = {names[j]: f for j, f in enumerate(self.factors.tolist()) if f not in (0, 1)}
        is_adaptive = self.procedure.pilot is not None
        finite = {name: factor for name, factor in uneven.items() if factor < math.inf}
        tuning = replace(tuning, factors=finite, adaptive=is_adaptive)
        tuning = replace(tuning, left_out=[name for name in uneven if name not in finite])
        return replace(model, lam=tuned.lam, l1_ratio=self.penalty.shares[0], tuning=tuning)

    def cross_check(self, level: float) -> list[r.Check]:
        return check_penalized(self.name, self.design, self.tuned, self.coef, self.resampling.seed)


def _with_shrinkage(tuning: r.Tuning, selection: Selection) -> r.Tuning:
    notes = saved_notes(selection.dependence_ignored("ridge variances"))
    try:
        table = bias_and_variance(selection)
    except InferregError:  # the noise cannot be estimated, so neither can the variance
        return replace(tuning, notes=notes)
    columns = ("variance", "squared_bias", "condition_number")
    tuning = replace(tuning, squared_bias_error=squared_bias_error(selection))
    return replace(tuning, notes=notes, **{name: table[name].to_numpy() for name in columns})


class RidgeModel(PenalizedModel):
    @staticmethod
    def penalised(scaling: Scaling, pieces: Pieces, settings: Settings) -> LambdaSearch:
        return LambdaSearch((RIDGE,), scaling, pilot=RIDGE)


class LassoModel(PenalizedModel):
    @staticmethod
    def penalised(scaling: Scaling, pieces: Pieces, settings: Settings) -> LambdaSearch:
        return LambdaSearch((LASSO,), scaling, pilot=LASSO)


class ElasticNetModel(PenalizedModel):
    @staticmethod
    def penalised(scaling: Scaling, pieces: Pieces, settings: Settings) -> LambdaSearch:
        given = settings.l1_ratio if isinstance(settings.l1_ratio, tuple) else None
        mixes = given or ((_EVEN,) if _has_one_mix(settings) else _MIXES)
        return LambdaSearch(tuple(map(mixture, mixes)), scaling, unit_free=not given, pilot=LASSO)

    @classmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> PenalizedModel:
        model = super().fit(name, resampling, settings)
        message = (
            "The elastic net here has one even mix of the two penalties, since ridge and the lasso "
            f"are the ends. Fitted alone it chooses among {len(_MIXES)} mixes, so it can differ."
        )
        notes = [remark("even_mix", message)] if _has_one_mix(settings) else []
        return replace(model, fitting_notes=(*model.fitting_notes, *notes))


def _has_one_mix(settings: Settings) -> bool:
    return settings.l1_ratio is None and settings.compared
