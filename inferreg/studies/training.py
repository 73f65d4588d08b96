"""The part of a held-out error's uncertainty that comes from the training rows.

Each fold is scored by a fit that the other folds trained, so the folds' losses are not independent
(Bates, Hastie and Tibshirani, 2024). Let D[k, l] be the change in fold k's loss when fold l is also
left out of its training. Once D is centred, the covariance of the two folds' losses is the mean of
D[k, l] D[l, k]. We sum the squares of D's symmetric part instead, which is never negative, and on
average no smaller.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement, compress

import numpy as np

from inferreg.arrays import Array
from inferreg.formatting import listing
from inferreg.models.base import Fit
from inferreg.notes import Note, Remedy, remark
from inferreg.parallel import in_order
from inferreg.progress import announce, counted
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.validation import MeanProcedure, Procedure

_FEWEST_FOLDS, _MOST_FOLDS = 4, 10  # more are merged into so many
_MOST_WORK = 1e9  # operations in one fit
_COLLAPSE = 2  # times the loss, when a second fold is left out
_ROUNDING = 1e-10  # of the response's sum of squares


def _obstacle(by_fold: FoldData, thorough: bool) -> str:
    """Why that variation cannot be measured here, if it cannot."""
    n, p = by_fold.design.n_obs, by_fold.design.width
    if by_fold.folds.forward:
        return "forward folds cannot measure it"
    if len(by_fold.folds.tested) < _FEWEST_FOLDS:
        return f"measuring it needs {_FEWEST_FOLDS} folds"
    if min(n, p) ** 2 * p > _MOST_WORK and not thorough:
        return f"measuring it is slow at this size ({Remedy('thorough', True)} does so)"
    return ""


def _losses(by_fold: FoldData, procedure: Procedure, folds: Sequence[tuple[int, ...]]) -> Array:
    """In row k and column l, the loss on fold k of a fit without k and l."""

    def losses(pair: tuple[int, int]) -> list[float]:
        held_out = {part for k in pair for part in folds[k]}
        training = tuple(part for part in by_fold.everything if part not in held_out)
        coef = procedure.fit(by_fold, training)[None]
        errors = partial(by_fold.held_out_errors, training, coefs=coef)
        return [sum(errors(part)[0] for part in folds[k]) for k in pair]

    pairs = list(combinations_with_replacement(range(len(folds)), 2))
    table = np.empty((len(folds), len(folds)))
    results = in_order(losses, pairs, by_fold.worth_threads)
    for (k, other), found in zip(pairs, results, strict=True):
        table[k, other], table[other, k] = found
    return table


def _loadings(by_fold: FoldData, procedure: Procedure) -> Array:
    """A row of L, such that LL' adds to the covariance of the models' mean squares.

    It is NaN if the model has too few rows to spare a second fold.
    """
    size = min(len(by_fold.folds.tested), _MOST_FOLDS)
    folds = [by_fold.folds.tested[k::size] for k in range(size)]
    weights = np.array([by_fold.weights[list(fold)].sum() for fold in folds])
    shares = weights[:, None] * (1 - np.eye(size))
    shares /= shares.sum(axis=0)
    losses = _losses(by_fold, procedure, folds)
    changes = (losses - losses.diagonal()[:, None]) / weights.sum()
    # Less training raises every fold's loss. That part is no covariance.
    changes -= shares * changes.sum(axis=0)
    row = (changes + changes.T).ravel() / 2 * np.sqrt((size - 1) / (size - 2))
    one_out, total = np.trace(losses), by_fold.response_moments().products[-1, -1]
    two_out = (losses.sum() - one_out) / (size - 1)
    # Least squares collapses when the rows run out. Its changes then say nothing of the real fit.
    return np.full_like(row, np.nan) if two_out > _COLLAPSE * one_out + _ROUNDING * total else row


def training_variation(
    fits: Mapping[str, Fit], by_fold: Mapping[str, FoldData], thorough: bool, why: str = ""
) -> tuple[Array | None, list[Note]]:
    """The loadings of the mean and of each fit, and a note on any that are missing.

    `why` is a reason that none can be had. They matter little where rows are plentiful.
    """
    why = next(filter(None, (_obstacle(rows, thorough) for rows in by_fold.values())), why)
    loadings, whose = None, ""
    if not why:
        announce("Measuring the variation from the training rows")
        # Its mean stands for the baseline, so it is best one with no offset in its response.
        first = min(by_fold.values(), key=lambda p: p.design.encoding.response.node.op == "-")
        pairs = [(first, MeanProcedure()), *((by_fold[n], fit.settled) for n, fit in fits.items())]
        loadings = np.array([_loadings(*pair) for pair in counted(pairs)])
        if not (lost := list(compress(["the mean", *fits], np.isnan(loadings[:, 0])))):
            return loadings, []
        whose, why = f" for {listing(lost)}", "the rows are too few to leave out a second fold"
        loadings = np.nan_to_num(loadings)
    message = (
        f"The standard errors of held-out error{whose} leave out the variation from the training "
        f"rows, since {why}. So they are too small, most of all for the gaps between models."
    )
    note = remark("training_variation_left_out", message)
    rows = min(fit.n_obs for fit in fits.values())
    matters = any(fit.effective_df > rows / 10 for fit in fits.values())
    return loadings, [note if matters else replace(note, severity="info")]
