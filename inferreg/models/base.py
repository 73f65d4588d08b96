"""What every model gives the layers above it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.filling import Handling
from inferreg.data.design.folds import UNDIVIDED, make_folds, usual_folds
from inferreg.data.design.group_effects import GroupEffects, absorbed_effects
from inferreg.data.design.request import read_design
from inferreg.data.formula.encoding import Encoding
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.inference.absorbed.absorbing import absorb
from inferreg.inference.effects.columns import Inputs
from inferreg.inference.imputation.completing import Imputations, impute
from inferreg.inference.imputation.obstacles import not_imputable
from inferreg.inference.likelihood import information_criteria
from inferreg.inference.prediction.conformal import Conformal, HeldOut, calibrate
from inferreg.inference.prediction.predictor import Predictor
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.tables import estimates_table
from inferreg.models.display import Display
from inferreg.notes import Note, remark
from inferreg.options.declared import (
    MULTIPLE,
    ForwardFolds,
    GivenFolds,
    Request,
    Settings,
    UsualFolds,
)
from inferreg.options.remedies import Remedy
from inferreg.registry import MODELS
from inferreg.results import records as r
from inferreg.results.building import rows_of
from inferreg.results.statements import Estimate
from inferreg.solvers.gradient import Descent
from inferreg.tuning.absorbed import pieces_for
from inferreg.tuning.nested import Procedure, outer_fits
from inferreg.tuning.pieces import Pieces


def _design_of(
    request: Request, settings: Settings, like: Encoding | None
) -> tuple[Design, Imputations | None]:
    is_related = request.cluster is not None or request.time is not None or settings.declares_series
    is_classical = str(settings.given.get("cov", "classical")).lower() == "classical"
    handling = Handling(
        request.missing, request.min_count, is_classical and not is_related, (), like
    )
    labels = settings.folds.labels if isinstance(settings.folds, GivenFolds) else None
    design = read_design(request, labels, handling)
    if request.missing != MULTIPLE:
        message = f"{Remedy('imputations')} is not used without {Remedy('missing', MULTIPLE)}."
        unused = [remark("option_unused", message)] if "imputations" in settings.given else []
        return replace(design, notes=(*design.notes, *unused)), None
    unfilled, notes = not_imputable(design) if design.origin.filled else ([], [])
    if unfilled:
        design = read_design(request, labels, replace(handling, unfilled=tuple(unfilled)))
    lacking = {name for item in design.origin.dropped for name in item.by_column}
    if not handling.imputes_response and lacking & set(design.encoding.response.node.columns()):
        message = (
            "Rows without a response are left out. It would be imputed as independent noise, which "
            "robust errors and series do not assume."
        )
        notes.append(remark("response_not_imputed", message))
    design = replace(design, notes=(*design.notes, *notes))
    if not design.origin.filled:
        return design, None
    imputations = impute(design, settings.imputations, settings.seed)
    return imputations.completed(0), imputations


@dataclass(frozen=True)
class Resampling:
    """The user's `folds` and `seed`, and the pieces that they give, made when first needed."""

    design: Design
    folds: int | ForwardFolds | GivenFolds
    seed: int
    imputations: Imputations | None = None  # then `design` is the first completed data set

    @classmethod
    def of(cls, request: Request, settings: Settings, like: Encoding | None = None) -> "Resampling":
        """With `like`, the terms have the knots, scales and reference levels of that encoding."""
        folds = settings.folds
        design, imputations = _design_of(request, settings, like)
        if isinstance(folds, UsualFolds):
            folds = usual_folds(design, settings.declares_series)
        if isinstance(folds, GivenFolds) and not isinstance(folds.labels, str):
            folds = replace(folds, labels=None)  # the design has them, and without their index
        design = absorb(design) if design.absorbed else design
        return cls(design, 10 if folds == "loo" else folds, settings.seed, imputations)

    @cached_property
    def pieces(self) -> Pieces:
        return pieces_for(self.design, make_folds(self.design, self.folds, self.seed))

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of(self.design, self.seed)

    @cached_property
    def absorbed_effects(self) -> GroupEffects | None:
        return absorbed_effects(self.design)

    def pieces_for(self, validated: bool) -> Pieces:
        """A fit that holds nothing out needs no folds."""
        if self.design.n_obs < 3:
            raise InferregError(f"There are too few rows to fit: {self.design.n_obs}.")
        return self.pieces if validated else pieces_for(self.design, UNDIVIDED)


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    """A fitted model. Nothing here warns: notes are returned, for the caller to pass on."""

    name: str  # its key in `MODELS`
    resampling: Resampling
    coef: Array  # intercept first, with zeros for whatever the model lacks
    procedure: Procedure  # how to make this fit again on part of the rows
    descent: Descent | None  # if an iterative solver found it

    @classmethod
    @abstractmethod
    def fit(cls, name: str, resampling: Resampling, settings: Settings) -> "Fitted":
        """`settings` has the options that the model's row names, and defaults for the others."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def effective_df(self) -> float: ...

    @abstractmethod
    def cross_check(self, level: float) -> list[r.Check]: ...

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.design.notes

    @property
    def selection(self) -> Selection | None:
        """What intervals after selection start from, if this model has them."""
        return None

    @property
    def refitting(self) -> Procedure:
        """The procedure, with any short cut that this fit shows to be safe."""
        return self.procedure

    @property
    def settled(self) -> Procedure:
        """The procedure, with whatever it tunes held at this fit's choice."""
        return self.procedure

    def summary_lines(self, level: float) -> list[str]:
        """What is printed between the title and the table."""
        return [self.rows_used]

    def statistics(self) -> dict[str, float]:
        """The figures of `inferreg fit --format json`."""
        return {"log_likelihood": self.log_likelihood}

    def table(self, level: float = 0.95) -> pd.DataFrame:
        first = self.design.first_shown
        return estimates_table(self.design.encoding.coefficient_names[first:], self.coef[first:])

    def printed_table(self, level: float) -> pd.DataFrame:
        return self.table(level)

    def display(self, level: float = 0.95) -> Display:
        title = f"{self.title.capitalize()}: {self.design.origin.formula[:200]}"
        return Display([title, *self.summary_lines(level)], self.printed_table(level), self.notes)

    def record(self, level: float, deviations: Array) -> r.Model:
        """`deviations` are the columns'. The analysis adds the conformal scores."""
        terms = rows_of(Estimate, self.table(level))
        solved = (self.descent.solver, self.descent.trace) if self.descent else ("direct", None)
        figures = (self.log_likelihood, *self.criteria, self.effective_df)
        return r.Model(terms, *figures, conformal=None, solver=solved[0], trace=solved[1])

    def residuals(self) -> tuple[Array, Array, Array]:
        """For the rows used: their positions in the source, fitted values, and residuals."""
        return residuals_of(self.design, self.coef)

    def predictor(self) -> Predictor:
        design = self.design
        return Predictor(
            design.encoding, design.weights, self.coef, lambda: self.conformal, groups=self.groups
        )

    @property
    def groups(self) -> GroupEffects | None:
        return self.resampling.absorbed_effects

    @property
    def design(self) -> Design:
        return self.resampling.design

    @property
    def title(self) -> str:
        return MODELS[self.name].title

    @property
    def rows_used(self) -> str:
        design = self.design
        effects = listing(f"{g.name} ({g.size:,})" for g in design.absorbed)
        used = f"{design.n_obs:,} of {design.origin.rows_read:,} rows used"
        return f"{used}; absorbed effects: {effects}" if effects else used

    @property
    def selected(self) -> list[str]:
        return selected_names(self.design, self.coef)

    @property
    def criteria(self) -> tuple[float, float]:
        """AIC and BIC."""
        return information_criteria(self.log_likelihood, self.effective_df, self.design.n_obs)

    @cached_property
    def outer_coefs(self) -> Array:
        """The model fitted again without each fold."""
        return outer_fits(self.resampling.pieces, self.refitting)

    @cached_property
    def held_out(self) -> HeldOut:
        pieces, seed = self.resampling.pieces, self.resampling.seed
        return HeldOut.of(pieces.tested, pieces.folds, self.outer_coefs, seed)

    @cached_property
    def conformal(self) -> Conformal:
        pieces, seed = self.resampling.pieces, self.resampling.seed
        return calibrate(pieces, self.refitting, seed, lambda: self.held_out, self.coef)


def _residuals(pivot: Array, coef: Array, block: Block) -> tuple[Array, Array, Array]:
    level = pivot[-1] - pivot[:-1] @ coef[1:] - coef[0]
    residuals = block.y - pivot[-1] - (block.x - pivot[:-1]) @ coef[1:] + level
    return block.rows, block.response - residuals, residuals


def residuals_of(design: Design, coef: Array) -> tuple[Array, Array, Array]:
    if held := design.sparse:
        fitted = held.x @ coef[1:] + coef[0]
        return held.rest.rows, fitted, held.rest.y - fitted
    parts = design.map(partial(_residuals, design.pivot, coef))
    rows, fitted, residuals = map(np.concatenate, zip(*parts, strict=True))
    return rows, fitted, residuals


def selected_names(design: Design, coef: Array) -> list[str]:
    return [design.encoding.names[j] for j in np.flatnonzero(coef[1:])]
