"""Outer cross-validation: each model is tuned and fitted again without each fold."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from inferreg.arrays import Array
from inferreg.errors import InferregError
from inferreg.parallel import in_order
from inferreg.tuning.pieces import Pieces


class Procedure(Protocol):
    def fit(self, pieces: Pieces, within: tuple[int, ...]) -> Array:
        """Coefficients, intercept first, from the pieces `within` and no others."""


@dataclass(frozen=True)
class LeastSquaresProcedure:
    def fit(self, pieces: Pieces, within: tuple[int, ...]) -> Array:
        return pieces.least_squares(within).coef


@dataclass(frozen=True)
class MeanProcedure:
    def fit(self, pieces: Pieces, within: tuple[int, ...]) -> Array:
        moments = pieces.response_moments(within)
        mean = moments.shift[-1] + moments.products[0, -1] / moments.weight
        return np.r_[mean, np.zeros(pieces.design.width)]


def outer_fits(pieces: Pieces, procedure: Procedure) -> Array:
    """A row of coefficients for each split."""
    if len(pieces.folds.tested) < 3 and not pieces.folds.forward:
        raise InferregError(
            "Comparisons and conformal intervals tune a model inside each fold, so they need at "
            f"least 3 folds{' and 3 clusters' if pieces.design.clusters else ''}."
        )
    # The first runs here, so that any further pass over the rows is made once, and in parallel.
    first, *others = (training for training, _ in pieces.folds.splits())
    fit = partial(procedure.fit, pieces)
    return np.array([fit(first), *in_order(fit, others, pieces.worth_threads)])
