"""The comparison's engine: from each model's errors to its gap from the best, and a verdict.

Each fold is scored by a fit that the other folds trained, so the folds' losses are not independent
(Bates, Hastie and Tibshirani, 2024). Let D[k, l] be the change in fold k's loss when fold l is also
left out of its training. Once D is centred, the covariance of the two folds' losses is the mean of
D[k, l] D[l, k]. We sum the squares of D's symmetric part instead, which is never negative, and on
average no smaller.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, compress

import numpy as np
import pandas as pd

from inferreg.arrays import Array, power_of_two, ratio, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.formatting import count, listing, row_list
from inferreg.inference.covariance.scores import cluster_products, sum_by
from inferreg.inference.covariance.series import in_stretches, periods_in, stretch_count
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fit
from inferreg.notes import Note, Remedy, remark
from inferreg.parallel import in_order
from inferreg.progress import announce
from inferreg.registry import MEAN
from inferreg.results.records import rows_of
from inferreg.results.studies import ComparisonRecord, Score, judged, tied_models
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.validation import MeanProcedure, Procedure

_MOST_NAMED = 5
_KURTOSIS = 5  # of the errors: Gaussian ones pass this about once in a hundred
_SKEWNESS = 0.35  # of the mean of their squares
_MOST_HELD = 10_000_000  # errors; more are calculated again for each pass
_FEWEST_FOLDS, _MOST_FOLDS = 4, 10  # more are merged into so many
_MOST_WORK = 1e9  # operations in one fit
_COLLAPSE = 2  # times the loss, when a second fold is left out
_ROUNDING = 1e-10  # of the response's sum of squares


@dataclass(frozen=True)
class Errors:
    """The columns of these rows are each model's errors, the mean's first. NaN is not scored."""

    held_out: Design  # rows of one of its clusters are scored together
    training: Design  # of the fits to all the rows
    folds: Folds | None = None  # None for held-out data
    loadings: Array | None = None  # see `training_variation`


def errors_of(coefs: Array, block: Block) -> Array:
    """A column for each model."""
    return np.asarray(block.y[:, None] - block.x @ coefs[:, 1:].T - coefs[:, 0])


def rescaled(errors: Array, y: Array, base: float, smearing: Array | float) -> Array:
    """Errors in a logarithm, as errors in the column itself."""
    if not base:
        return errors
    return np.exp(y * base) * (1 - smearing * np.exp(np.minimum(-errors * base, 100)))


def _losses(unit: float, block: Block) -> Array:
    """Weighted squared errors, and last the weights themselves: 0 for a row with no errors."""
    losses = np.column_stack([(block.x / unit) ** 2, np.ones(len(block))]) * block.weights[:, None]
    losses[np.isnan(block.x).any(axis=1)] = 0
    return losses


def _is_heavy_tailed(losses: Array, rows: int) -> bool:
    """Whether the mean of so many `rows` of losses like these is far from normal."""
    if not losses.std() > 0:
        return False
    losses = losses / losses.mean()
    skewness = np.mean((losses - 1) ** 3) / losses.std() ** 3 / np.sqrt(rows)
    return bool(np.mean(losses**2) > _KURTOSIS and skewness > _SKEWNESS)


def _row_sums(unit: float, block: Block) -> tuple[Array, Array, int, list[Block]]:
    """Last come the rows on which some model has one of its largest losses."""
    losses, beyond = _losses(unit, block), max(len(block) - _MOST_NAMED, 0)
    largest = block.take(np.unique(np.argpartition(losses[:, :-1], beyond, axis=0)[beyond:]))
    return losses.sum(axis=0), losses.T @ losses, int(np.count_nonzero(losses[:, -1])), [largest]


def _blowing_up(losses: Array, model: int, best: int, totals: Array, scored: int) -> Array:
    """Those few of the `losses`, if any, that make most of a model's error and of its gap."""
    order = np.argsort(-losses[:, model], kind="stable")[: min(scored // 20, _MOST_NAMED)]
    ours, theirs = (np.cumsum(losses[order, at]) for at in (model, best))
    enough = (ours > totals[model] / 2) & (ours - theirs > 0.8 * (totals[model] - totals[best]))
    is_blown = totals[model] > 1.25**2 * totals[best] and enough.any()
    return order[: enough.argmax() + 1 if is_blown else 0]


def _by_stretch(held_out: Design, unit: float) -> Design:
    """A series' losses are as persistent as its errors, so its stretches are scored together."""

    def by_period(block: Block) -> tuple[Array, Array]:
        periods = held_out.time.of(block) if held_out.time else block.positions
        return sum_by(periods, _losses(unit, block))

    sums = sum_by(*map(np.concatenate, zip(*held_out.map(by_period), strict=True)))[1]
    sums = sums[sums[:, -1] > 0]
    totals = sums.sum(axis=0)
    gaps = sums[:, :-1] - sums[:, [totals[:-1].argmin()]]
    gaps -= np.outer(sums[:, -1], gaps.sum(axis=0) / totals[-1])
    rho = np.nan_to_num(ratio(np.sum(gaps[1:] * gaps[:-1], axis=0), row_squares(gaps.T))).max()
    share = len(sums) / periods_in(held_out)  # the earliest only train
    size = math.ceil(stretch_count(max(rho, 0), len(sums)) / share)
    return in_stretches(held_out, size)


def _paired(
    names: list[str], totals: Array, products: Array, units: int, loadings: Array, critical: float
) -> tuple[pd.DataFrame, int, list[str]]:
    """The scores, the best model's position, and the models whose gap from it is clear.

    Each error is a ratio of sums over rows or clusters; the delta method carries it to RMSE.
    `totals` and `products` sum the losses of so many `units`: each model's, and last the weights.
    The `loadings` add the variation from the training rows.
    """
    mse = totals[:-1] / totals[-1]
    best, rmse = int(np.argmax(mse <= mse.min() * (1 + 1e-12))), np.sqrt(mse)

    def error(contrasts: Array) -> Array:
        v = np.column_stack([contrasts, -contrasts @ mse])
        variance = np.maximum(np.einsum("ij,jk,ik->i", v, products, v), 0)
        variance *= units / (units - 1 or math.nan) / totals[-1] ** 2
        return np.sqrt(variance + row_squares(contrasts @ loadings))

    gradients = np.diag(np.where(rmse > 0, ratio(0.5, rmse), 0))
    difference, paired = np.maximum(rmse - rmse[best], 0), error(gradients - gradients[best])
    worse = difference > critical * paired
    worse &= mse - mse[best] > 1e-10 * mse[0]  # of the baseline's: less than that is rounding
    columns = {
        "rmse": rmse,
        "std_error": error(gradients),
        "difference": difference,
        "difference_std_error": paired,
        "gain_std_error": error(gradients - gradients[0]),
    }
    return pd.DataFrame(columns, pd.Index(names, name="model")), best, list(compress(names, worse))


def scored(
    titles: Mapping[str, str],
    errors: Errors,
    seed: int,
    log_base: float = 0,
    efforts: Mapping[str, float] | None = None,
) -> tuple[ComparisonRecord, list[Note]]:
    """`titles` has each model but the mean. `efforts` ranks those that `MODELS` does not."""
    names, held_out, folds = [MEAN, *titles], errors.held_out, errors.folds
    trained = errors.training.total(lambda block: _losses(1, block).sum(axis=0))
    train_rmse = np.sqrt(trained[:-1] / trained[-1])
    unit = power_of_two(train_rmse[0])  # the response's spread, so that fourth powers stay in range
    if held_out.n_obs * (len(names) + 4) <= _MOST_HELD:
        held_out = held_out.held()
    if folds and folds.forward and not held_out.clusters:
        held_out = _by_stretch(held_out, unit)
    totals, products, n, largest = held_out.total(partial(_row_sums, unit))
    units = n
    if held_out.clusters:
        way = held_out.clusters[0]

        def sums(passes: int, turn: int, block: Block) -> tuple[Array, Array]:
            losses, clusters = _losses(unit, block), block.groups[:, way.position]
            mine = (clusters % passes == turn) & (losses[:, -1] > 0)
            return sum_by(clusters[mine], losses[mine])

        products, units = cluster_products(held_out, sums, way.size * len(totals))
    sample = held_out.working_sample(seed)[0]
    critical, notes = float(critical_value(0.95, units - 1)), []
    loadings = np.zeros((len(names), 0)) if errors.loadings is None else errors.loadings
    table, best, worse = _paired(names, totals, products, units, loadings / unit**2, critical)
    is_real = totals[best] > 1e-10 * totals[0]  # below that, the misses are rounding
    sampled = _losses(unit, sample)
    if is_real and _is_heavy_tailed(sampled[sampled[:, -1] > 0, best], n):
        message = (
            "A few large errors make much of the held-out error. Its standard error leaves out "
            "rarer and larger ones that these rows may not hold, so the true RMSE can be well "
            "above the interval."
        )
        notes.append(remark("heavy_tailed_losses", message))
    top = Block.join(largest)
    blown = [_blowing_up(_losses(unit, top), i, best, totals, n) for i in range(1, len(names))]
    # In a median every row counts once. For a logged response, also as a share of its own value.
    misses = sample.x[~np.isnan(sample.x).any(axis=1)]
    shares = np.abs(np.expm1(np.minimum(-misses * log_base, 700)))
    table = (table * unit).assign(
        median_error=np.median(np.abs(misses), axis=0),
        median_share=np.median(shares, axis=0) if log_base else np.nan,
        train_rmse=train_rmse,
        verdict="",
        rows=[[], *((top.rows[at] + 1).tolist() for at in blown)],  # the mean cannot blow up
    )
    method, what = f"{count(n, 'row')} of held-out data", ""
    if folds:
        method = f"nested cross-validation on {folds.description}"
        what = "later" if folds.forward else "clusters" if folds.whole_clusters else "rows"
    record = ComparisonRecord(method, names[best], [], rows_of(Score, table), folds is not None)
    record = judged(record, worse, critical, n, efforts)
    record = replace(record, tied=tied_models(record), held_out=what)
    return record, [*notes, *_verdict_notes(record, titles)]


def _verdict_notes(record: ComparisonRecord, titles: Mapping[str, str]) -> Iterator[Note]:
    if len(close := [s.model for s in record.scores if s.verdict != "worse"]) > 1:
        named = listing((titles.get(name, "the mean alone") for name in close), len(close))
        yield remark("no_clear_winner", f"There is no clear winner among {named}.")
    for score in (score for score in record.scores if score.rows):
        rows = row_list(row - 1 for row in score.rows)
        where = f"data {rows}" if record.nested else f"{rows} of the held-out data"
        message = (
            f"The held-out error of {titles[score.model]} comes mostly from {where}, which "
            "it predicts wildly. Look there for a value far from those of the other rows."
        )
        yield remark("rows_blow_up_model", message, rows=score.rows if record.nested else ())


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


def _pair_losses(
    by_fold: FoldData, procedure: Procedure, folds: Sequence[tuple[int, ...]]
) -> Array:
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
    losses = _pair_losses(by_fold, procedure, folds)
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
        loadings = np.array([_loadings(*pair) for pair in pairs])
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
