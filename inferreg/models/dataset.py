"""The rows that models are fitted to: their design, folds and imputations, and what suits them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import UNTYPED, Design
from inferreg.data.design.folds import UNDIVIDED, make_folds, usual_folds
from inferreg.data.design.group_effects import GroupEffects, absorbed_effects
from inferreg.data.design.request import read_design
from inferreg.data.formula.encoding import Encoding
from inferreg.data.rows.filling import MissingHandling
from inferreg.formatting import count
from inferreg.inference.absorbing import absorb
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.effects.grids import Inputs
from inferreg.inference.estimates import Estimates, Estimator
from inferreg.inference.imputation.completing import Imputations, impute, not_imputable
from inferreg.inference.imputation.pooling import Pooled
from inferreg.inference.regression import regress
from inferreg.noise.mixed import fit_mixed
from inferreg.noise.survey import SurveyEstimates
from inferreg.notes import InferregError, Remedy, remark
from inferreg.options import declared
from inferreg.options.declared import MULTIPLE, ForwardFolds, GivenFolds, Request, Settings
from inferreg.registry import CURVED, GLS, MIXED, OLS
from inferreg.tuning.fold_data import FoldData, fold_data

# What a kind of design lacks, by section of the report or kind of interval, and why.
_OF_MIXED = {
    "comparison": "There is no other model to compare with: ridge, the lasso and best subset "
    "cannot fit {}. To test a smaller formula, name it with against= or --against.",
    "regularization": "Ridge, the lasso and best subset cannot fit {}.",
    "selection": "No terms were selected, so no interval needs to allow for that.",
    "predictions": "Predictions were not tried on held-out rows. Their intervals come from the "
    "model.",
    "conformal": "A model with {} has no conformal intervals, since its rows are not "
    "exchangeable. Use its intervals for the mean or for an observation.",
    "sensitivity": "The errors already allow for {}, so no robust form stands beside them.",
}
_OF_ABSORBED = {
    "selection": "The debiased lasso does not allow for absorbed effects. The findings come from "
    "least squares on every term, so they involve no selection.",
    "audit": "The audit does not simulate absorbed effects. To audit this model, write them as "
    "C(g).",
}
_OF_SMOOTHS = {
    "regularization": _OF_MIXED["regularization"].format("smooths"),
    "selection": _OF_MIXED["selection"],
    "audit": "The audit does not simulate the choice of smoothness.",
}
_NOT_HELD_OUT = (
    "After imputation, a report neither penalises nor predicts. For that, use "
    'missing="indicator" or --missing indicator.'
)
_OF_IMPUTED = {
    **dict.fromkeys(("comparison", "regularization", "predictions"), _NOT_HELD_OUT),
    "selection": _OF_MIXED["selection"],
    "conformal": "A fit that is pooled over several completed data sets has no conformal "
    "interval. Its t intervals allow for the imputation.",
    "audit": "The audit does not simulate missing values, so it cannot judge pooled intervals.",
}


def which_weights() -> str:
    kinds = declared.PRECISION, declared.FREQUENCY, declared.SAMPLING
    question = "Say if the weights are inverse variances ({}), counts ({}) or a survey's ({})."
    return question.format(*(Remedy("weight_type", kind) for kind in kinds))


def estimator(choice: CovarianceChoice, settings: Settings) -> Estimator:
    """From a design to its estimates, under the noise that its formula declares."""
    return partial(_estimate, choice, settings)


def _estimate(choice: CovarianceChoice, settings: Settings, design: Design) -> Estimates:
    if design.is_modelled:
        is_adjusted = settings.df == declared.KENWARD_ROGER
        return fit_mixed(design, choice, settings.method == "reml", is_adjusted)
    if design.survey:
        return SurveyEstimates.of(absorb(design))
    return regress(absorb(design), choice, settings.solver, settings.seed)


def _checked(design: Design, request: Request, settings: Settings) -> Design:
    """Robust errors take a structure's subjects as their clusters, unless others are named."""
    if design.survey and design.is_modelled:
        raise InferregError("A survey's errors allow for its design. Leave the noise's terms out.")
    if request.missing == MULTIPLE and (design.survey or design.noise):
        raise InferregError(
            f"{Remedy('missing', MULTIPLE)} does not allow for a survey's design, or for a "
            "structure in the residuals. Without it, a subject's complete rows are still used."
        )
    if request.where and "test" in settings.given:
        raise InferregError(
            f"{Remedy('where')} does not select among the rows of {Remedy('test')}. Select the "
            "rows of both tables first."
        )
    if design.weight_type == UNTYPED and design.is_modelled:
        raise InferregError(which_weights())
    is_robust = str(settings.given.get("cov")).lower() in ("robust", "cr1", "cr2")
    subject = is_robust and not design.clusters and design.noise and design.noise.subject
    return replace(design, clusters=(subject,)) if subject else design


def _read(request: Request, settings: Settings, like: Encoding | None) -> Design:
    """With stand-ins in any gaps that are to be imputed."""
    is_related = request.cluster is not None or request.time is not None or settings.declares_series
    is_classical = str(settings.given.get("cov", "classical")).lower() == "classical"
    imputes_response = is_classical and not is_related
    handling = MissingHandling(request.missing, request.min_count, imputes_response, (), like)
    labels = settings.folds.labels if isinstance(settings.folds, GivenFolds) else None
    design = _checked(read_design(request, labels, handling), request, settings)
    if request.missing != MULTIPLE:
        message = f"{Remedy('imputations')} is not used without {Remedy('missing', MULTIPLE)}."
        unused = [remark("option_unused", message)] if "imputations" in settings.given else []
        return replace(design, notes=(*design.notes, *unused))
    if handling.imputes_response and design.groupings:
        design = read_design(request, labels, handling := replace(handling, imputes_response=False))
    unfilled, notes = not_imputable(design) if design.origin.filled else ([], [])
    if unfilled:
        design = read_design(request, labels, replace(handling, unfilled=tuple(unfilled)))
    lacking = {name for item in design.origin.dropped for name in item.by_column}
    if not handling.imputes_response and lacking & set(design.encoding.response.node.columns()):
        message = (
            "Rows without a response are left out. It would be imputed with independent errors, "
            "which robust errors, groups and series do not assume."
        )
        notes.append(remark("response_not_imputed", message))
    return replace(design, notes=(*design.notes, *notes))


@dataclass(frozen=True)
class Dataset:
    design: Design  # with any effects absorbed; after imputation, the first completed set
    folds: int | ForwardFolds | GivenFolds
    seed: int
    imputations: Imputations | None = None

    @classmethod
    def of(cls, request: Request, settings: Settings, like: Encoding | None = None) -> "Dataset":
        """With `like`, the terms have the knots, scales and reference levels of that encoding."""
        folds, design, imputations = settings.folds, _read(request, settings, like), None
        if request.missing == MULTIPLE and design.origin.filled:
            classical = estimator(CovarianceChoice(), Settings())
            imputations = impute(design, classical, settings.imputations, settings.seed)
            design = imputations.completed(0)
        if isinstance(folds, declared.UsualFolds):
            folds = usual_folds(design, settings.declares_series)
        if isinstance(folds, GivenFolds) and not isinstance(folds.labels, str):
            folds = replace(folds, labels=None)  # the design has them, and without their index
        return cls(absorb(design), 10 if folds == "loo" else folds, settings.seed, imputations)

    def only(self, rows: Array) -> "Dataset":
        """Some of its rows, which are rising positions in the source. Gaps are imputed afresh."""
        if not self.imputations:
            return replace(self, design=self.design.only(rows))
        imputations = self.imputations.only(np.searchsorted(self.imputations.block.rows, rows))
        return replace(self, design=imputations.completed(0), imputations=imputations)

    def incomplete_rows(self, of_response: bool = False) -> Array:
        """Those with a value that was imputed. They can have no prediction to score."""
        if not (found := self.imputations):
            return np.zeros(0, dtype=int)
        gaps = [~found.has_response, *(() if of_response else found.gaps.values())]
        return np.asarray(found.block.rows[np.any(gaps, axis=0)])

    def estimates(self, estimate: Estimator) -> Estimates:
        if self.imputations:
            return Pooled.of(self.imputations, estimate, self.design)
        return estimate(self.design)

    @cached_property
    def by_fold(self) -> FoldData:
        return fold_data(self.design, make_folds(self.design, self.folds, self.seed))

    def divided(self, validated: bool) -> FoldData:
        """A fit that holds nothing out needs no folds."""
        if self.design.n_obs < 3:
            raise InferregError(f"There are too few rows to fit: {self.design.n_obs}.")
        return self.by_fold if validated else fold_data(self.design, UNDIVIDED)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of(self.design, self.seed)

    @cached_property
    def absorbed_effects(self) -> GroupEffects | None:
        return absorbed_effects(self.design)

    @property
    def unpenalized_model(self) -> str:
        """The one with t intervals that suits the formula."""
        return self.able_models[0] if self.special else OLS

    @property
    def able_models(self) -> tuple[str, ...]:
        """Those that can fit what is `special`, the usual one first."""
        if self.design.is_modelled:
            return (MIXED, GLS) if self.design.random else (GLS, MIXED)
        return (OLS,) if self.design.survey else CURVED

    @cached_property
    def least_response(self) -> float:
        """Exactly, unless it is below zero."""
        if self.design.sparse:
            return float(self.design.sparse.rest.y.min())
        if (least := self.design.working_sample(self.seed)[0].response.min()) < -1e-9:
            return float(least)
        return min(self.design.as_read.map(lambda block: float(block.y.min(initial=np.inf))))

    @property
    def special(self) -> str:
        """What the rows have that ridge and the lasso cannot fit."""
        if self.design.is_modelled:
            return "random effects" if self.design.random else "a structure in the residuals"
        return "a survey's design" if self.design.survey else "smooths" * self.has_smooths

    @property
    def has_smooths(self) -> bool:
        return bool(self.design.encoding.smooths)

    @property
    def by_cross_products(self) -> bool:
        """Whether a fit to some of the folds follows from their moments, as tuning needs."""
        return not (self.design.is_modelled or self.design.survey or self.imputations)

    @property
    def kept_in_training(self) -> set[str]:
        """The groupings whose levels cannot be predicted unless they have a row in the fit."""
        return {grouping.name for grouping in self.design.absorbed}

    @property
    def size(self) -> str:
        """Of the unpenalised model, in words."""
        design = self.design
        if not design.within:
            return count(design.width + design.encoding.intercept, "coefficient")
        return f"{count(design.width, 'coefficient')} and {count(design.within.rank, 'effect')}"

    @cached_property
    def lacks(self) -> dict[str, str]:
        design, lacks = self.design, dict[str, str]()
        if design.absorbed:
            lacks |= _OF_ABSORBED
            if self.by_cross_products and (obstacle := self.by_fold.obstacle):
                lacks |= dict.fromkeys(("regularization", "predictions"), obstacle)
        if self.has_smooths:
            lacks |= _OF_SMOOTHS
        elif self.special:
            lacks |= {name: why.format(self.special) for name, why in _OF_MIXED.items()}
        if design.survey:
            lacks["audit"] = "The audit does not simulate the drawing of a sample."
        elif design.clusters:
            lacks.pop("sensitivity", None)
        return _OF_IMPUTED | lacks | {"audit": _OF_IMPUTED["audit"]} if self.imputations else lacks
