"""How prediction intervals fare on rows that their model did not see."""

import math

import numpy as np

from inferreg.analysis.recording import thinned
from inferreg.arrays import Array, row_squares
from inferreg.inference.prediction.conformal import HeldOut
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fitted
from inferreg.results.records import Coverage, Example, Predictions


def _classical_margins(fit: Fitted, level: float) -> Array:
    held, pieces = fit.held_out, fit.resampling.pieces
    margins = np.full(len(held.block), np.nan)
    for split, (training, _) in enumerate(pieces.folds.splits()):
        least, own = pieces.least_squares(training), held.split == split
        if least.df_resid:
            reach = row_squares(
                (held.block.x[own] - least.shift[1:-1]) @ least.basis[1:] + least.basis[0]
            )
            variance = least.rss / least.df_resid * (reach + 1 / held.block.weights[own])
            margins[own] = critical_value(level, least.df_resid) * np.sqrt(variance)
    return margins


def _conformal_margins(held: HeldOut, level: float, scaled: bool) -> Array:
    """Each fold is judged by the scores of the others."""
    scale = np.ones(len(held.block))
    for split in np.unique(held.split) if scaled else ():
        own = held.split == split
        scale[own] = held.members[split].noise.at(held.block.x[own], held.prediction[own])
    scores, margins = held.sizes / scale, np.full(len(scale), np.inf)
    for split in np.unique(held.split):
        others = np.sort(scores[held.split != split])
        if (rank := math.ceil(level * (len(others) + 1))) <= len(others):
            margins[held.split == split] = others[rank - 1]
    return margins * scale / np.sqrt(held.block.weights)


def _coverage(kind: str, model: str, held: HeldOut, margins: Array) -> list[Coverage]:
    if not np.isfinite(margins).all():
        return []
    covered = np.abs(held.block.y - held.prediction) <= margins
    fifths = np.array_split(covered[np.argsort(held.predicted, kind="stable")], 5)
    shares = np.array([part.mean() for part in fifths])
    return [Coverage(kind, model, covered.mean(), shares, 2 * float(np.median(margins)))]


def held_out_predictions(fit: Fitted, linear: Fitted | None, level: float) -> Predictions:
    name, held = fit.name, fit.held_out
    margins = {scaled: _conformal_margins(held, level, scaled) for scaled in (False, True)}
    coverage = []
    if linear and not linear.design.absorbed:  # whose effects are not kept for each fold
        classical = _classical_margins(linear, level)
        coverage += _coverage("observation", linear.name, linear.held_out, classical)
    coverage += _coverage("conformal", name, held, margins[False])
    coverage += _coverage("conformal_scaled", name, held, margins[True])
    order, y, centre = (
        np.argsort(held.predicted, kind="stable"),
        held.block.response,
        held.predicted,
    )
    low, high = centre - margins[True], centre + margins[True]
    examples = [
        Example(held.block.rows[i] + 1, y[i], centre[i], low[i], high[i])
        for i in order[(np.array([0.1, 0.3, 0.5, 0.7, 0.9]) * len(order)).astype(int)]
    ]
    shown = thinned(len(y), fit.resampling.seed)
    return Predictions(name, len(y), coverage, examples, y[shown], centre[shown])
