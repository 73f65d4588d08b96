"""The part of a held-out error's uncertainty that comes from the training rows.

Each fold is scored by a fit that the other folds trained, so the folds' losses are not independent
(Bates, Hastie and Tibshirani, 2024). Let D[k, l] be the change in fold k's loss when fold l is also
left out of its training. Once D is centred, the covariance of the two folds' losses is the mean of
D[k, l] D[l, k]. We sum the squares of D's symmetric part instead, which is never negative, and on
average no smaller.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement, compress

import numpy as np

from inferreg.arrays import Array
from inferreg.formatting import listing
from inferreg.models.base import Fitted
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy
from inferreg.parallel import in_order
from inferreg.progress import counted
from inferreg.tuning.nested import Procedure
from inferreg.tuning.pieces import Pieces

_FEWEST_FOLDS, _MOST_FOLDS = 4, 10  # more are merged into so many
_MOST_WORK = 1e9  # operations in one fit
_COLLAPSE = 2  # times the loss, when a second fold is left out
_ROUNDING = 1e-10  # of the response's sum of squares


def obstacle(pieces: Pieces, thorough: bool) -> str:
    """Why that variation cannot be measured here, if it cannot."""
    n, p = pieces.design.n_obs, pieces.design.width
    if pieces.folds.forward:
        return "forward folds cannot measure it"
    if len(pieces.folds.tested) < _FEWEST_FOLDS:
        return f"measuring it needs {_FEWEST_FOLDS} folds"
    if min(n, p) ** 2 * p > _MOST_WORK and not thorough:
        return f"measuring it is slow at this size ({Remedy('thorough', True)} does so)"
    return ""


def _losses(pieces: Pieces, procedure: Procedure, folds: Sequence[tuple[int, ...]]) -> Array:
    """In row k and column l, the loss on fold k of a fit without k and l."""

    def losses(pair: tuple[int, int]) -> list[float]:
        held_out = {piece for k in pair for piece in folds[k]}
        training = tuple(piece for piece in pieces.everything if piece not in held_out)
        coef = procedure.fit(pieces, training)[None]
        errors = partial(pieces.held_out_errors, training, coefs=coef)
        return [sum(errors(piece)[0] for piece in folds[k]) for k in pair]

    pairs = list(combinations_with_replacement(range(len(folds)), 2))
    table = np.empty((len(folds), len(folds)))
    for (k, other), found in zip(pairs, in_order(losses, pairs, pieces.worth_threads), strict=True):
        table[k, other], table[other, k] = found
    return table


def _collapses(pieces: Pieces, losses: Array) -> bool:
    """As least squares does when the rows run out. Its changes then say nothing of the real fit."""
    one_out, total = np.trace(losses), pieces.response_moments().products[-1, -1]
    two_out = (losses.sum() - one_out) / (len(losses) - 1)
    return bool(two_out > _COLLAPSE * one_out + _ROUNDING * total)


def training_loadings(pieces: Pieces, procedures: Sequence[Procedure]) -> Array:
    """L, with a row for each model, such that LL' adds to the covariance of their mean squares.

    A model's row is NaN if it has too few rows to spare a second fold.
    """
    size = min(len(pieces.folds.tested), _MOST_FOLDS)
    folds = [pieces.folds.tested[k::size] for k in range(size)]
    weights = np.array([pieces.weights[list(fold)].sum() for fold in folds])
    shares = weights[:, None] * (1 - np.eye(size))
    shares /= shares.sum(axis=0)
    loadings = []
    for procedure in counted(procedures):
        losses = _losses(pieces, procedure, folds)
        changes = (losses - losses.diagonal()[:, None]) / weights.sum()
        # Less training raises every fold's loss. That part is no covariance.
        changes -= shares * changes.sum(axis=0)
        row = (changes + changes.T).ravel() / 2
        loadings.append(np.full_like(row, np.nan) if _collapses(pieces, losses) else row)
    return np.array(loadings) * np.sqrt((size - 1) / (size - 2))


def left_out_note(
    names: Sequence[str], loadings: Array, why: str, fits: Iterable[Fitted], rows: int
) -> list[Note]:
    """On any `loadings` that are missing. It matters little where rows are plentiful."""
    whose = ""
    if not why:
        if not (lost := list(compress(["the mean", *names], np.isnan(loadings[:, 0])))):
            return []
        whose, why = f" for {listing(lost)}", "the rows are too few to leave out a second fold"
    message = (
        f"The standard errors of held-out error{whose} leave out the variation from the training "
        f"rows, since {why}. So they are too small, most of all for the gaps between models."
    )
    note = remark("training_variation_left_out", message)
    matters = any(fit.effective_df > rows / 10 for fit in fits)
    return [note if matters else replace(note, severity="info")]
