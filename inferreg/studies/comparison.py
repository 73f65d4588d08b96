"""Which model predicts best, and whether the difference is real."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, power_of_two, ratio, row_squares
from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.data.design.grouping import nested_columns
from inferreg.data.design.held_out import scored_rows
from inferreg.errors import InferregError
from inferreg.formatting import count, listing, row_list
from inferreg.inference.covariance.scores import cluster_products, sum_by
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fitted, Resampling
from inferreg.models.display import Display, Printable
from inferreg.models.fitting import default_models, fit_together, refuse_leave_one_out
from inferreg.notes import Note, remark, warn
from inferreg.options.declared import USUAL_FOLDS, Request, checked
from inferreg.options.docstrings import documented
from inferreg.progress import announce
from inferreg.registry import MEAN, MLE, MODELS, OLS
from inferreg.results.building import rows_of
from inferreg.results.records import ComparisonRecord, Score
from inferreg.results.verdicts import judged, tied_models
from inferreg.studies.losses import (
    Largest,
    errors_of,
    fold_errors,
    is_heavy_tailed,
    median_misses,
    weighted_losses,
)
from inferreg.studies.training import obstacle, training_loadings
from inferreg.tuning.nested import MeanProcedure, outer_fits
from inferreg.tuning.pieces import Pieces

_COLUMNS = ("rmse", "std_error", "difference", "difference_std_error", "train_rmse")
_VERDICTS = {"same": "About the same", "unsure": "Too few rows to tell", "worse": "Worse"}
_FEW_SPARE_ROWS = 1  # with no more, the expected error of least squares is infinite


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """The result of `compare`.

    Attributes
    ----------
    recommended : str
        The model to use: the easiest to explain of those that are tied. It may be "mean".
    best : str
        The model of least held-out error.
    tied : list of str
        The best model and those whose gap from it is small, from the least error up.
    verdicts : dict
        For each model: "best", "same", "unsure" (too few rows to tell) or "worse".
    notes : tuple of Note
        What was decided on your behalf, and what to be careful about.
    """

    _record: ComparisonRecord
    recommended: str
    best: str
    tied: list[str]
    verdicts: dict[str, str]
    notes: tuple[Note, ...]

    def table(self) -> pd.DataFrame:
        """By model: held-out `rmse`, its `difference` from the best's, and `train_rmse`."""
        return pd.DataFrame(map(vars, self._record.scores)).set_index("model")[list(_COLUMNS)]

    def _display(self) -> Display:
        advice = f"Use {self.recommended}, the simplest that comes close to {self.best}."
        if self.recommended == self.best:
            is_clear = set(self.verdicts.values()) <= {"best", "worse"}
            advice = f"Use {self.best}: it {'is clearly best' if is_clear else 'has least error'}."
        lines = [f"Prediction error, by {self._record.method}", advice]
        if self._record.baseline != MEAN:
            lines.append(f"Here '{MEAN}' is the absorbed effects alone.")
        for verdict, words in _VERDICTS.items():
            if names := [name for name, found in self.verdicts.items() if found == verdict]:
                lines.append(f"{words}: {listing(names)}.")
        return Display(lines, self.table(), self.notes)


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


def _training_variation(pieces: Pieces, fits: Mapping[str, Fitted]) -> tuple[Array, list[Note]]:
    """Its loadings, and a note on any that are missing. It is small where rows are plentiful."""
    loadings, whose = np.zeros((len(fits) + 1, 0)), ""
    if not (why := obstacle(pieces)):
        announce("Measuring the variation from the training rows")
        loadings = training_loadings(pieces, [MeanProcedure(), *(f.settled for f in fits.values())])
        lost = list(compress(["the mean", *fits], np.isnan(loadings[:, 0])))
        if not lost:
            return loadings, []
        whose, why = f" for {listing(lost)}", "the rows are too few to leave out a second fold"
    message = (
        f"The standard errors of held-out error{whose} leave out the variation from the training "
        f"rows, since {why}. So they are too small, most of all for the gaps between models."
    )
    note = remark("training_variation_left_out", message)
    matters = any(fit.effective_df > pieces.design.n_obs / 10 for fit in fits.values())
    return np.nan_to_num(loadings), [note if matters else replace(note, severity="info")]


def _heavy_tail_notes(losses: Array, rows: int) -> list[Note]:
    message = (
        "A few large misses make much of the held-out error. Its standard error leaves out rarer "
        "and larger ones that these rows may not hold, so the true RMSE can be well above the "
        "interval."
    )
    return [remark("heavy_tailed_losses", message)] if is_heavy_tailed(losses, rows) else []


def compare_fits(
    resampling: Resampling, fits: Mapping[str, Fitted], test: Any = None, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    design, pieces, notes = resampling.design, resampling.pieces, []
    fits = {name: fit for name, fit in fits.items() if name != MLE or OLS not in fits}
    full = np.array(
        [MeanProcedure().fit(pieces, pieces.everything), *(fit.coef for fit in fits.values())]
    )
    moments, outer, loadings = pieces.response_moments(), [], np.zeros((len(full), 0))
    with_training = False
    # Errors are taken in a unit near the response's spread, so that fourth powers stay in range.
    unit = power_of_two(np.sqrt(moments.products[-1, -1] / moments.weight))
    if test is None:
        outer.append(outer_fits(pieces, MeanProcedure()))
        for fit in fits.values():
            announce(f"Cross-validating {fit.title}")
            outer.append(fit.outer_coefs)
        loadings, said = _training_variation(pieces, fits)
        with_training = not said
        notes += [*_starved_folds(pieces, fits), *said]
    training = design.total(partial(_training_sums, full, unit))
    if test is None:
        sums = pieces.tested.total(partial(_held_out_sums, pieces.folds, np.array(outer), unit))
        sample = pieces.tested.working_sample(resampling.seed)[0]
        errors = fold_errors(pieces.folds, np.array(outer), sample)
    else:
        sample, notes = scored_rows(design, test, read)
        errors = errors_of(full, sample)
        sums = _row_sums(sample.rows, weighted_losses(errors, unit, sample))
    totals, products, scored, largest = sums
    units, method = scored, f"nested cross-validation on {pieces.folds.description}"
    if test is not None:
        method = f"{count(units, 'row')} of held-out data"
    elif design.clusters:
        products, units = cluster_products(
            lambda *turn: pieces.tested.map(
                partial(_cluster_sums, pieces.folds, np.array(outer), unit, *turn)
            ),
            design.clusters[0].size * len(totals),
        )
    critical = float(critical_value(0.95, units - 1))
    table, best, clearly_worse = _paired(
        [MEAN, *fits], totals, products, loadings / unit**2, units, critical
    )
    losses = weighted_losses(errors, unit, sample)
    if totals[best] > 1e-10 * totals[0]:  # below that, the misses are rounding
        notes += _heavy_tail_notes(losses[losses[:, -1] > 0, best], scored)
    table["train_rmse"] = np.sqrt(training[:-1] / training[-1])
    blown: list[list[int]] = [[]]  # the mean cannot blow up
    blown += [largest.blowing_up(i, best, totals, scored) for i in range(1, len(table))]
    medians = median_misses(errors, design.encoding.response.node.log_base)
    table = (table * unit).assign(
        **medians, verdict="", rows=[[row + 1 for row in rows] for rows in blown]
    )
    record = ComparisonRecord(method, table.index[best], [], rows_of(Score, table), test is None)
    record = judged(record, clearly_worse, critical, scored)
    record = replace(record, tied=tied_models(record), with_training=with_training)
    record = replace(record, baseline="effects") if design.absorbed else record
    if test is None:
        record = replace(record, held_out=_what_is_held_out(pieces.folds))
    return record, [*pieces.folds.notes, *notes, *_verdict_notes(record)]


def _what_is_held_out(folds: Folds) -> str:
    if folds.forward:
        return "later"
    return "clusters" if folds.whole_clusters else "rows"


def _verdict_notes(record: ComparisonRecord) -> Iterator[Note]:
    if len(close := [s.model for s in record.scores if s.verdict != "worse"]) > 1:
        yield remark("no_clear_winner", f"There is no clear winner among {listing(close)}.")
    for score in (score for score in record.scores if score.rows):
        rows = row_list(row - 1 for row in score.rows)
        where = f"data {rows}" if record.nested else f"{rows} of the held-out data"
        message = (
            f"The held-out error of {MODELS[score.model].title} comes mostly from {where}, which "
            "it predicts wildly. Look there for a value far from those of the other rows."
        )
        yield remark("rows_blow_up_model", message)


def _paired(
    names: list[str], totals: Array, products: Array, loadings: Array, units: int, critical: float
) -> tuple[pd.DataFrame, int, list[str]]:
    """The scores, the best model's position, and the models whose gap from it is clear.

    Each error is a ratio of sums over rows or clusters; the delta method carries it to RMSE.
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


@documented
def compare(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    models: Sequence[str] | None = None,
    folds: Any = USUAL_FOLDS,
    test: Any = None,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare models by nested cross-validation: each is tuned again without each outer fold.

    The default models are ols, ridge, lasso, elastic_net (an even mix) and, for up to 15 columns,
    best_subset. The mean alone is always there as a baseline.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> result = ir.compare("progression ~ .", ir.datasets.diabetes(), models=["ols", "lasso"])
    >>> sorted(result.tied), result.recommended
    (['lasso', 'ols'], 'ols')
    """
    request = Request(formula, data, X, y, intercept, weights, cluster, read, time=time)
    settings = checked(models=models, folds=folds, test=test, seed=seed)
    if X is not None and isinstance(test, np.ndarray):
        raise InferregError("test needs the responses too: give it as a pair, (X, y).")
    refuse_leave_one_out(settings)
    resampling = Resampling.of(request, settings)
    if resampling.design.random:
        raise InferregError(
            "A formula with random effects cannot be compared by held-out error. Absorb the groups "
            "instead, as in y ~ x | g; or test two mixed models by their likelihood ratio."
        )
    if free := nested_columns(resampling.design):
        settings = replace(settings, unpenalized=free)
    names = default_models(resampling.design.width) if settings.models is None else settings.models
    fits, missing = fit_together([name for name in names if name != MEAN], resampling, settings)
    doubts = (note for fit in fits.values() for note in fit.notes if note.code in DOUBTFUL_FIT)
    record, said = compare_fits(resampling, fits, settings.test, read)
    notes = (*resampling.design.notes, *missing, *dict.fromkeys(doubts), *said)
    warn(notes)
    verdicts = {score.model: score.verdict for score in record.scores}
    return Comparison(record, record.recommended, record.best, list(record.tied), verdicts, notes)
