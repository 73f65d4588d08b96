"""Prediction intervals from held-out residuals, with no assumption about the noise's shape.

CV+ is from Barber, Candès, Ramdas and Tibshirani (2021), "Predictive inference with the
jackknife+". With one fold it is split conformal, which is used for large data.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from inferreg.arrays import Array, power_of_two, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.notes import Note, remark
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.validation import Procedure

_SPLIT_ABOVE = 10_000  # rows of the working sample
_MOST_FEATURES = 300


@dataclass(frozen=True)
class NoiseScale:
    """The typical size of a residual: linear in a few values, or in their distance from a centre.

    Column -1 is the prediction itself.
    """

    base: float
    floor: float
    columns: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    folded: tuple[bool, ...] = ()
    slopes: tuple[float, ...] = ()

    def at(self, x: Array, prediction: Array) -> Array:
        scale = np.full(len(x), self.base)
        features = zip(self.columns, self.centres, self.folded, self.slopes, strict=True)
        for j, centre, folded, slope in features:
            gap = (prediction if j < 0 else x[:, j]) - centre
            scale += slope * (np.abs(gap) if folded else gap)
        return np.maximum(scale, self.floor)


def fit_noise_scale(x: Array, prediction: Array, sizes: Array) -> NoiseScale:
    """Forward selection of up to three features, each of which must beat the best of chance."""
    if len(sizes) < 20 or not sizes.any():
        return NoiseScale(1.0, 1.0)
    values = np.column_stack([prediction, x if x.shape[1] <= _MOST_FEATURES else x[:, :0]])
    centres = np.median(values[:: len(values) // 200 + 1], axis=0)
    features = np.empty((2, *values.T.shape))
    np.abs(np.subtract(values.T, centres[:, None], out=features[0]), out=features[1])
    features = features.reshape(-1, len(values))
    # In units near their own sizes, since fourth powers follow.
    units = power_of_two(np.abs(features).max(axis=1))
    features /= units[:, None]
    means, target = features.mean(axis=1), (sizes - sizes.mean()) / power_of_two(sizes.max())
    features -= means[:, None]
    before, chosen, basis = row_squares(features), [], np.zeros((len(sizes), 0))
    # A feature that few rows carry, such as a rare level, would be fitted to their luck.
    spread = before**2 >= 20 * row_squares(features * features)
    for _ in range(3):
        left = before - row_squares(features @ basis)
        usable = spread & (left > 1e-8 * before)
        gain = usable * (features @ target) ** 2 / np.where(usable, left, 1)
        best = int(gain.argmax())
        if len(sizes) * gain[best] <= (2 * math.log(len(features)) + 4) * (target @ target):
            break
        chosen.append(best)
        basis = np.linalg.qr(features[chosen].T)[0]
        target = target - basis @ (target @ basis)
    lengths, means = np.sqrt(before[chosen]), means[chosen]
    slopes = np.linalg.lstsq(features[chosen].T / lengths, sizes)[0] / lengths
    means, slopes = means * units[chosen], slopes / units[chosen]
    folded, columns = np.divmod(np.array(chosen, dtype=int), values.shape[1])
    parts = (tuple(part.tolist()) for part in (columns - 1, centres[columns], folded > 0, slopes))
    return NoiseScale(float(sizes.mean() - slopes @ means), 0.2 * float(sizes.mean()), *parts)


@dataclass(frozen=True)
class Member:
    """A model fitted without one fold, and the sizes of its errors on that fold, sorted."""

    coef: Array
    scores: Array
    noise: NoiseScale
    scaled_scores: Array


@dataclass(frozen=True)
class Conformal:
    members: tuple[Member, ...]
    notes: tuple[Note, ...]

    @property
    def columns_used(self) -> Array:
        """A mask, of those that any member's fit or noise depends on."""
        used = np.any([member.coef[1:] != 0 for member in self.members], axis=0)
        used[[j for member in self.members for j in member.noise.columns if j >= 0]] = True
        return np.asarray(used)

    def interval(self, x: Array, w: Array, level: float, scaled: bool) -> tuple[Array, Array]:
        n = sum(len(member.scores) for member in self.members)
        rank = math.ceil(level * (n + 1) - 1e-9)  # of the score that bounds the interval
        if rank > n:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        centres = np.column_stack([x @ m.coef[1:] + m.coef[0] for m in self.members])
        widths = np.ones_like(centres) / np.sqrt(w)[:, None]
        if scaled:
            for i, member in enumerate(self.members):
                widths[:, i] *= member.noise.at(x, centres[:, i])
        # Only a member's largest scores can be among the largest overall.
        top = [(m.scaled_scores if scaled else m.scores)[-(n - rank + 1) :] for m in self.members]
        owner, scores = np.repeat(np.arange(len(top)), list(map(len, top))), np.concatenate(top)
        at, step = len(scores) - (n - rank + 1), max(1_000_000 // len(scores), 1)
        ends = np.empty((2, len(x)))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            reach, centre = widths[rows][:, owner] * scores, centres[rows][:, owner]
            for end, side in zip(ends, (-1, 1), strict=True):
                end[rows] = side * np.partition(reach + side * centre, at, axis=1)[:, at]
        return ends[0], ends[1]


def _as_predictions(coefs: Array, block: Block) -> Block:
    return replace(block, x=block.x @ coefs[:, 1:].T + coefs[:, 0])


@dataclass(frozen=True)
class HeldOut:
    """Rows of the working sample, each predicted by the model that did not see its fold."""

    block: Block
    split: Array
    prediction: Array
    coefs: Array  # a row for each split

    @classmethod
    def of(cls, design: Design, folds: Folds, coefs: Array, seed: int) -> "HeldOut":
        """Columns that are too many for a scale of the noise are dropped from sparse rows."""
        predict = partial(_as_predictions, coefs)
        if design.sparse and design.width > _MOST_FEATURES:
            block, positions = design.transformed(predict).working_sample(seed)
            block, predictions = replace(block, x=block.x[:, :0]), block.x
        else:
            block, positions = design.working_sample(seed)
            predictions = predict(block).x
        split = folds.fold_of(positions, block.groups) - folds.tested[0]
        rows = np.flatnonzero(split >= 0)
        return cls(block.take(rows), split[rows], predictions[rows, split[rows]], coefs)

    @property
    def predicted(self) -> Array:
        """With any absorbed effects."""
        return self.prediction if self.block.taken is None else self.prediction + self.block.taken

    @property
    def sizes(self) -> Array:
        return np.abs(self.block.y - self.prediction) * np.sqrt(self.block.weights)

    @cached_property
    def members(self) -> dict[int, Member]:
        return {split: self.member(split) for split in np.unique(self.split).tolist()}

    def member(self, split: int) -> Member:
        """The noise's scale is learnt from the rows outside the split."""
        tested, x, sizes = self.split == split, self.block.x, self.sizes
        noise = fit_noise_scale(x[~tested], self.prediction[~tested], sizes[~tested])
        scaled = sizes[tested] / noise.at(x[tested], self.prediction[tested])
        return Member(self.coefs[split], np.sort(sizes[tested]), noise, np.sort(scaled))


def calibrate(
    by_fold: FoldData, procedure: Procedure, seed: int, held_out: Callable[[], HeldOut], coef: Array
) -> Conformal:
    """`held_out` refits the model without each fold, which large data does not need."""
    design, folds = by_fold.design, by_fold.folds
    # A few clusters, or one stretch of time, would not stand for the rest.
    exchangeable = folds.random and not design.clusters and not folds.anchored
    if exchangeable and folds.size > 2 and design.working_size > _SPLIT_ABOVE:
        # Two fifths of the folds calibrate: 4,000 scores fix the coverage to within a point.
        training = by_fold.everything[: -(2 * folds.size // 5)]
        side = np.isin(by_fold.everything, training, invert=True).astype(int)
        two = Folds(2, lambda at, groups: side[folds.fold_of(at, groups)], "training and the rest")
        coefs = np.array([procedure.fit(by_fold, training)] * 2)
        return Conformal((HeldOut.of(design, two, coefs, seed).member(1),), ())
    rows, notes = held_out(), []
    if design.clusters or folds.forward or folds.anchored:
        how = "held out whole clusters" if folds.whole_clusters else "held out rows of each group"
        how = "held out later rows" if folds.forward else how
        message = (
            f"Calibration {how}, but the rows are not exchangeable, so the conformal guarantee "
            "does not hold and coverage is approximate."
        )
        notes.append(remark("conformal_approximate", message))
    elif not folds.random:
        message = "The conformal guarantee holds only if the given folds were drawn at random."
        notes.append(remark("conformal_given_folds", message))
    members = tuple(rows.members.values())
    # A fold's own effects are not kept, and an early fold's fit is out of date.
    if design.within or folds.forward:  # so its scores go around the whole fit
        members = tuple(replace(member, coef=coef) for member in members)
    return Conformal(members, tuple(notes))
