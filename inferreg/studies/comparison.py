"""Which of the package's models predicts best on one design, and whether the gap is real."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.arrays import Array, power_of_two
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.data.design.held_out import scored_rows
from inferreg.formatting import count
from inferreg.inference.covariance.scores import cluster_products, sum_by
from inferreg.models.base import Fitted, Resampling
from inferreg.notes import Note, remark
from inferreg.options.declared import Settings
from inferreg.progress import announce, counted
from inferreg.registry import MEAN, MLE, MODELS, OLS
from inferreg.results.records import ComparisonRecord
from inferreg.studies.losses import (
    Largest,
    errors_of,
    fold_errors,
    weighted_losses,
)
from inferreg.studies.scoring import Losses, scored, verdict_notes
from inferreg.studies.training import left_out_note, obstacle, training_loadings
from inferreg.tuning.nested import MeanProcedure, outer_fits
from inferreg.tuning.pieces import Pieces

_FEW_SPARE_ROWS = 1  # with no more, the expected error of least squares is infinite


def _row_sums(rows: Array, losses: Array) -> tuple[Array, Array, int, Largest]:
    scored = int(np.count_nonzero(losses[:, -1]))
    return losses.sum(axis=0), losses.T @ losses, scored, Largest.of(rows, losses)


def _training_sums(full: Array, unit: float, block: Block) -> Array:
    return weighted_losses(errors_of(full, block), unit, block).sum(axis=0)


def _held_out_sums(folds: Folds, outer: Array, unit: float, block: Block) -> tuple[Any, ...]:
    return _row_sums(block.rows, weighted_losses(fold_errors(folds, outer, block), unit, block))


def _cluster_sums(
    folds: Folds, outer: Array, unit: float, passes: int, turn: int, block: Block
) -> tuple[Array, Array]:
    losses = weighted_losses(fold_errors(folds, outer, block), unit, block)
    mine = (block.groups[:, 0] % passes == turn) & (losses[:, -1] > 0)
    return sum_by(block.groups[mine, 0], losses[mine])


def _starved_folds(pieces: Pieces, fits: Mapping[str, Fitted]) -> list[Note]:
    """Least squares collapses as the rows run out, so a fold says little about the full fit."""
    fewest = min(int(pieces.counts[list(training)].sum()) for training, _ in pieces.folds.splits())
    for name, fit in fits.items():
        if name in (MLE, OLS) and fewest - fit.effective_df <= _FEW_SPARE_ROWS:
            message = (
                f"A training fold has {count(fewest, 'row')} for {name}'s "
                f"{count(int(fit.effective_df), 'coefficient')}, so its held-out error is erratic "
                "and can far exceed that of the fit to all rows. Use fewer terms, or held-out data."
            )
            return [remark("folds_too_small", message)]
    return []


def _training_variation(
    pieces: Pieces, fits: Mapping[str, Fitted], thorough: bool
) -> tuple[Array, list[Note]]:
    """Its loadings, and a note on any that are missing."""
    loadings = np.zeros((len(fits) + 1, 0))
    if not (why := obstacle(pieces, thorough)):
        announce("Measuring the variation from the training rows")
        loadings = training_loadings(pieces, [MeanProcedure(), *(f.settled for f in fits.values())])
    notes = left_out_note(list(fits), loadings, why, fits.values(), pieces.design.n_obs)
    return np.nan_to_num(loadings), notes


def _as_errors(folds: Folds, outer: Array, block: Block) -> Block:
    return replace(block, x=fold_errors(folds, outer, block))


def _sampled_errors(pieces: Pieces, outer: Array, seed: int) -> tuple[Block, Array]:
    """The working sample, and each model's held-out errors in it."""
    design, folds = pieces.tested, pieces.folds
    if design.sparse:
        block = design.transformed(partial(_as_errors, folds, outer)).working_sample(seed)[0]
        return block, block.x
    block, positions = design.working_sample(seed)
    return block, fold_errors(folds, outer, block, positions)


def compare_fits(
    resampling: Resampling, fits: Mapping[str, Fitted], settings: Settings, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    design, pieces, is_nested = resampling.design, resampling.pieces, settings.test is None
    fits = {name: fit for name, fit in fits.items() if name != MLE or OLS not in fits}
    full = np.array(
        [MeanProcedure().fit(pieces, pieces.everything), *(fit.coef for fit in fits.values())]
    )
    moments, loadings, with_training = pieces.response_moments(), np.zeros((len(full), 0)), False
    # Errors are taken in a unit near the response's spread, so that fourth powers stay in range.
    unit = power_of_two(np.sqrt(moments.products[-1, -1] / moments.weight))
    if is_nested:
        refits = [outer_fits(pieces, MeanProcedure())]
        with pieces.remembering():
            for fit in counted(list(fits.values())):
                announce(f"Cross-validating {fit.title}")
                refits.append(fit.outer_coefs)
            loadings, said = _training_variation(pieces, fits, settings.thorough)
        outer = np.array(refits)
        with_training, notes = not said, [*_starved_folds(pieces, fits), *said]
        sums = pieces.tested.total(partial(_held_out_sums, pieces.folds, outer, unit))
        sample, errors = _sampled_errors(pieces, outer, resampling.seed)
        method = f"nested cross-validation on {pieces.folds.description}"
    else:
        sample, notes = scored_rows(design, settings.test, read, bool(settings.unseen))
        errors = errors_of(full, sample)
        sums = _row_sums(sample.rows, weighted_losses(errors, unit, sample))
        method = f"{count(sums[2], 'row')} of held-out data"
    totals, products, rows, largest = sums
    units = rows
    if is_nested and design.clusters:
        products, units = cluster_products(
            lambda *turn: pieces.tested.map(
                partial(_cluster_sums, pieces.folds, outer, unit, *turn)
            ),
            design.clusters[0].size * len(totals),
        )
    training = design.total(partial(_training_sums, full, unit))
    sampled = weighted_losses(errors, unit, sample)
    losses = Losses(
        unit, totals, products, units, rows, largest, training, sampled, errors, loadings
    )
    folds, log_base = pieces.folds if is_nested else None, design.encoding.response.node.log_base
    record, said = scored([MEAN, *fits], losses, method, folds, log_base)
    record = replace(record, with_training=with_training)
    record = replace(record, baseline="effects") if design.absorbed else record
    titles = {name: MODELS[name].title for name in fits}
    return record, [*pieces.folds.notes, *notes, *said, *verdict_notes(record, titles)]
