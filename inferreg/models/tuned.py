"""What the models that penalise or select have in common."""

from dataclasses import dataclass
from functools import cached_property

from inferreg.arrays import Array
from inferreg.inference.likelihood import log_likelihood
from inferreg.models.base import Fitted
from inferreg.results import records as r
from inferreg.tuning.pieces import Pieces
from inferreg.tuning.validation import Curve


@dataclass(frozen=True, eq=False)
class TunedModel(Fitted):
    pieces: Pieces  # that it was tuned on

    @property
    def absorbed_df(self) -> int:
        return self.design.within.rank - 1 if self.design.within else 0

    def residual_sum(self, coef: Array) -> float:
        """From the moments, unless it is so small that they would give rounding."""
        pieces = self.pieces
        rss = sum(pieces.squared_errors(piece, coef[None])[0] for piece in pieces.everything)
        scale = pieces.response_moments().products[-1, -1]
        if rss > 1e-5 * scale:
            return float(rss)
        rss = self.design.total(lambda b: b.weights @ (b.y - b.x @ coef[1:] - coef[0]) ** 2)
        size = scale + pieces.weights.sum() * self.design.pivot[-1] ** 2
        return float(rss) if rss > 1e-28 * size else 0.0

    @cached_property
    def log_likelihood(self) -> float:
        rss = self.residual_sum(self.coef)
        return log_likelihood(rss, self.design.n_obs, self.pieces.log_weights)


def tuning_record(how: str, folds: str, grid: Array, chosen: int, curve: Curve | None) -> r.Tuning:
    if curve is None:
        return r.Tuning(how, grid, chosen, None, None, None, folds=folds)
    return r.Tuning(how, grid, chosen, curve.mse, curve.std_error, curve.one_se, folds=folds)
