"""What every model gives the layers above it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.folds import UNDIVIDED, make_folds, usual_folds
from inferreg.data.design.group_effects import GroupEffects, absorbed_effects
from inferreg.data.design.request import read_design
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.inference.absorbed.absorbing import absorb
from inferreg.inference.effects.columns import Inputs
from inferreg.inference.likelihood import information_criteria
from inferreg.inference.prediction.conformal import Conformal, HeldOut, calibrate
from inferreg.inference.prediction.predictor import Predictor
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.tables import estimates_table
from inferreg.models.display import Display
from inferreg.notes import Note
from inferreg.options.declared import ForwardFolds, GivenFolds, Request, Settings, UsualFolds
from inferreg.registry import MODELS
from inferreg.results import records as r
from inferreg.results.building import rows_of
from inferreg.results.statements import Estimate
from inferreg.solvers.gradient import Descent
from inferreg.tuning.absorbed import pieces_for
from inferreg.tuning.nested import Procedure, outer_fits
from inferreg.tuning.pieces import Pieces


@dataclass(frozen=True)
class Resampling:
    """The user's `folds` and `seed`, and the pieces that they give, made when first needed."""

    design: Design
    folds: int | ForwardFolds | GivenFolds
    seed: int

    @classmethod
    def of(cls, request: Request, settings: Settings) -> "Resampling":
        folds = settings.folds
        design = read_design(request, folds.labels if isinstance(folds, GivenFolds) else None)
        if isinstance(folds, UsualFolds):
            folds = usual_folds(design, settings.declares_series)
        design = absorb(design) if design.absorbed else design
        return cls(design, 10 if folds == "loo" else folds, settings.seed)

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
        return outer_fits(self.resampling.pieces, self.procedure)

    @cached_property
    def held_out(self) -> HeldOut:
        pieces, seed = self.resampling.pieces, self.resampling.seed
        return HeldOut.of(pieces.tested, pieces.folds, self.outer_coefs, seed)

    @cached_property
    def conformal(self) -> Conformal:
        pieces, seed = self.resampling.pieces, self.resampling.seed
        return calibrate(pieces, self.procedure, seed, lambda: self.held_out, self.coef)


def selected_names(design: Design, coef: Array) -> list[str]:
    return [design.encoding.names[j] for j in np.flatnonzero(coef[1:])]
