"""Held-out error over a list of candidates, and the two rules for choosing among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array, power_of_two
from inferreg.data.design.folds import Split
from inferreg.parallel import in_order
from inferreg.tuning.pieces import Pieces


@dataclass(frozen=True)
class Curve:
    """Candidates run from the simplest to the most complex."""

    mse: Array
    std_error: Array

    @property
    def minimum(self) -> int:
        """The simplest of those whose error is least, to within rounding."""
        return int(np.argmax(self.mse <= self.mse.min() * (1 + 1e-12)))

    @property
    def one_se(self) -> int:
        best = self.minimum
        return int(np.argmax(self.mse <= self.mse[best] + np.nan_to_num(self.std_error[best])))

    def choose(self, rule: str) -> int:
        return self.minimum if rule == "min" else self.one_se


def cross_validate(
    pieces: Pieces,
    splits: list[Split],
    candidates: Callable[[tuple[int, ...]], Array],
    threads: bool = False,
) -> Curve:
    """`candidates` fits to the training pieces, and gives a row of coefficients for each.

    The mean and its standard error are cv.glmnet's: folds count in proportion to their weight.
    """

    def held_out(split: Split) -> Array:
        return pieces.held_out_errors(*split, candidates(split[0])) / pieces.weights[split[1]]

    errors = np.array(list(in_order(held_out, splits, threads or pieces.worth_threads)))
    share = pieces.weights[[piece for _, piece in splits]]
    share = share / share.sum()
    mse = share @ errors
    unit = power_of_two(errors.max(axis=0))  # their squares could leave float64's range
    variance = share @ ((errors - mse) / unit) ** 2 / (len(splits) - 1 or np.nan)
    return Curve(mse, unit * np.sqrt(variance))
