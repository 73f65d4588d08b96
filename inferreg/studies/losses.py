"""Each model's errors on held-out rows: their sums, their median, and the very largest."""

from dataclasses import dataclass

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.moments.products import pieces_of

_MOST_NAMED = 5
_KURTOSIS = 5  # of the errors: Gaussian ones pass this about once in a hundred
_SKEWNESS = 0.35  # of the mean of their squares


def errors_of(coefs: Array, block: Block) -> Array:
    """A column for each model."""
    return np.asarray(block.y[:, None] - block.x @ coefs[:, 1:].T - coefs[:, 0])


def fold_errors(folds: Folds, coefs: Array, block: Block, positions: Array | None = None) -> Array:
    """NaN for a row that no fold holds out. A sample's rows need their `positions` among all."""
    pieces = (
        pieces_of(folds, block) if positions is None else folds.piece_of(positions, block.groups)
    )
    split = pieces - folds.tested[0]
    errors = np.full((len(block), len(coefs)), np.nan)
    for at in np.unique(split[split >= 0]):
        errors[split == at] = errors_of(coefs[:, at], block.take(np.flatnonzero(split == at)))
    return errors


def weighted_losses(errors: Array, unit: float, block: Block) -> Array:
    """Weighted squared errors, and last the weights themselves: 0 for a row with no errors."""
    losses = np.column_stack([(errors / unit) ** 2, np.ones(len(block))]) * block.weights[:, None]
    losses[np.isnan(errors[:, 0])] = 0
    return losses


def median_misses(errors: Array, log_base: float) -> dict[str, Array | float]:
    """Every row counts once. For a logged response, also as a share of its own value."""
    errors = errors[~np.isnan(errors[:, 0])]
    shares = np.abs(np.expm1(np.minimum(-errors * log_base, 700)))
    return {
        "median_error": np.median(np.abs(errors), axis=0),
        "median_share": np.median(shares, axis=0) if log_base else np.nan,
    }


def is_heavy_tailed(losses: Array, rows: int) -> bool:
    """Whether the mean of so many `rows` of losses like these is far from normal."""
    if not losses.std() > 0:
        return False
    losses = losses / losses.mean()
    skewness = np.mean((losses - 1) ** 3) / losses.std() ** 3 / np.sqrt(rows)
    return bool(np.mean(losses**2) > _KURTOSIS and skewness > _SKEWNESS)


@dataclass(frozen=True)
class Largest:
    """The rows on which some model has one of its largest losses; merges with `+`."""

    rows: Array
    losses: Array

    @classmethod
    def of(cls, rows: Array, losses: Array) -> "Largest":
        beyond = max(len(rows) - _MOST_NAMED, 0)
        kept = np.unique(np.argpartition(losses[:, :-1], beyond, axis=0)[beyond:])
        return cls(rows[kept], losses[kept])

    def __add__(self, other: "Largest") -> "Largest":
        return self.of(np.r_[self.rows, other.rows], np.r_[self.losses, other.losses])

    def blowing_up(self, model: int, best: int, totals: Array, scored: int) -> list[int]:
        """The few rows, if any, that make most of a model's error and of its gap from the best."""
        if totals[model] <= 1.25**2 * totals[best]:
            return []
        order = np.argsort(-self.losses[:, model], kind="stable")[: min(scored // 20, _MOST_NAMED)]
        own, theirs = (np.cumsum(self.losses[order, at]) for at in (model, best))
        enough = (own > totals[model] / 2) & (own - theirs > 0.8 * (totals[model] - totals[best]))
        return self.rows[order[: enough.argmax() + 1]].tolist() if enough.any() else []
