"""Which model predicts best, and whether the difference is real."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, power_of_two, ratio
from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.data.design.new_rows import scored_rows
from inferreg.errors import InferregError
from inferreg.formatting import count, listing
from inferreg.inference.covariance.scores import cluster_products, sum_by
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fitted, Resampling
from inferreg.models.display import Display, Printable
from inferreg.models.fitting import default_models, fit_together, refuse_leave_one_out
from inferreg.moments.products import pieces_of
from inferreg.notes import Note, remark, warn
from inferreg.options.declared import Request, checked
from inferreg.options.docstrings import documented
from inferreg.progress import announce
from inferreg.registry import MEAN, MLE, OLS
from inferreg.results.building import rows_of
from inferreg.results.records import ComparisonRecord, Score
from inferreg.tuning.nested import MeanProcedure, outer_fits
from inferreg.tuning.pieces import Pieces

_FEW_SPARE_ROWS = 1  # with no more, the expected error of least squares is infinite


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """The result of `compare`.

    Attributes
    ----------
    best : str
        The model of least held-out error. Where `tied` has others too, it is no clear winner.
    tied : list of str
        The best model and those that are not clearly worse, from the least error up.
    notes : tuple of Note
        What was decided on your behalf, and what to be careful about.
    """

    _record: ComparisonRecord
    best: str
    tied: list[str]
    notes: tuple[Note, ...]

    def table(self) -> pd.DataFrame:
        """By model: held-out `rmse`, its `difference` from the best's, and `train_rmse`."""
        return pd.DataFrame(map(vars, self._record.scores)).set_index("model")

    def _display(self) -> Display:
        verdict = f"{self.best} is clearly best."
        if len(self.tied) > 1:
            verdict = f"There is no clear winner: {listing(self.tied)} are tied."
        title = f"Prediction error, by {self._record.method}"
        return Display([title, verdict], self.table(), self.notes)


def _weighted_losses(coefs: Array, unit: float, x: Array, y: Array, w: Array) -> Array:
    """A column of weighted squared errors for each model, and last the weights themselves."""
    errors = (y[:, None] - x @ coefs[:, 1:].T - coefs[:, 0]) / unit
    return np.column_stack([errors**2, np.ones(len(y))]) * w[:, None]


def _fold_losses(folds: Folds, coefs: Array, unit: float, block: Block) -> Array:
    split = pieces_of(folds, block) - folds.splits()[0][1]
    losses = np.zeros((len(block), len(coefs) + 1))
    for at in np.unique(split[split >= 0]):
        rows = block.take(np.flatnonzero(split == at))
        losses[split == at] = _weighted_losses(coefs[:, at], unit, rows.x, rows.y, rows.weights)
    return losses


def _row_sums(losses: Array) -> tuple[Array, Array, int]:
    return losses.sum(axis=0), losses.T @ losses, int(np.count_nonzero(losses[:, -1]))


def _block_sums(
    folds: Folds, outer: Array, full: Array, unit: float, block: Block
) -> tuple[Any, ...]:
    training = _weighted_losses(full, unit, block.x, block.y, block.weights).sum(axis=0)
    return training, *(
        _row_sums(_fold_losses(folds, outer, unit, block)) if outer.size else (0, 0, 0)
    )


def _cluster_sums(
    folds: Folds, outer: Array, unit: float, passes: int, turn: int, block: Block
) -> tuple[Array, Array]:
    losses = _fold_losses(folds, outer, unit, block)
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


def compare_fits(
    resampling: Resampling, fits: Mapping[str, Fitted], test: Any = None, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    design, pieces, notes = resampling.design, resampling.pieces, []
    fits = {name: fit for name, fit in fits.items() if name != MLE or OLS not in fits}
    full = np.array(
        [MeanProcedure().fit(pieces, pieces.everything), *(fit.coef for fit in fits.values())]
    )
    moments, outer = pieces.response_moments(), []
    # Errors are taken in a unit near the response's spread, so that fourth powers stay in range.
    unit = power_of_two(np.sqrt(moments.products[-1, -1] / moments.weight))
    if test is None:
        outer.append(outer_fits(pieces, MeanProcedure()))
        for fit in fits.values():
            announce(f"Cross-validating {fit.title}")
            outer.append(fit.outer_coefs)
        notes += _starved_folds(pieces, fits)
    training, totals, products, units = design.total(
        partial(_block_sums, pieces.folds, np.array(outer), full, unit)
    )
    method = f"nested cross-validation on {pieces.folds.description}"
    if test is not None:
        x, y, w, notes = scored_rows(design, test, read)
        totals, products, units = _row_sums(_weighted_losses(full, unit, x, y, w))
        method = f"{count(units, 'row')} of held-out data"
    elif design.clusters:
        products, units = cluster_products(
            lambda *turn: design.map(
                partial(_cluster_sums, pieces.folds, np.array(outer), unit, *turn)
            ),
            design.clusters[0].size * len(totals),
        )
    table, tied = _paired([MEAN, *fits], totals, products, units)
    table["train_rmse"] = np.sqrt(training[:-1] / training[-1])
    if len(tied) > 1:
        notes.append(remark("no_clear_winner", f"There is no clear winner among {listing(tied)}."))
    record = ComparisonRecord(
        method, tied[0], tied, rows_of(Score, table * unit), nested=test is None
    )
    return record, [*pieces.folds.notes, *notes]


def _paired(
    names: list[str], totals: Array, products: Array, units: int
) -> tuple[pd.DataFrame, list[str]]:
    """Each error is a ratio of sums over rows or clusters; the delta method carries it to RMSE."""
    mse = totals[:-1] / totals[-1]
    best, rmse = int(np.argmax(mse <= mse.min() * (1 + 1e-12))), np.sqrt(mse)

    def error(contrasts: Array) -> Array:
        v = np.column_stack([contrasts, -contrasts @ mse])
        variance = np.maximum(np.einsum("ij,jk,ik->i", v, products, v), 0)
        return np.sqrt(variance * units / (units - 1 or math.nan)) / totals[-1]

    gradients = np.diag(np.where(rmse > 0, ratio(0.5, rmse), 0))
    difference, paired = np.maximum(rmse - rmse[best], 0), error(gradients - gradients[best])
    worse = difference > critical_value(0.95, units - 1) * paired
    worse &= mse - mse[best] > 1e-10 * mse[0]  # of the baseline's: less than that is rounding
    columns = {
        "rmse": rmse,
        "std_error": error(gradients),
        "difference": difference,
        "difference_std_error": paired,
    }
    others = [names[i] for i in np.argsort(mse, kind="stable") if not worse[i] and i != best]
    return pd.DataFrame(columns, pd.Index(names, name="model")), [names[best], *others]


@documented
def compare(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    models: Sequence[str] | None = None,
    folds: Any = 10,
    test: Any = None,
    weights: Any = None,
    cluster: Any = None,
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
    >>> sorted(result.tied)
    ['lasso', 'ols']
    """
    request = Request(formula, data, X, y, intercept, weights, cluster, read)
    settings = checked(models=models, folds=folds, test=test, seed=seed)
    if X is not None and isinstance(test, np.ndarray):
        raise InferregError("test needs the responses too: give it as a pair, (X, y).")
    refuse_leave_one_out(settings)
    resampling = Resampling.of(request, settings)
    names = default_models(resampling.design.width) if settings.models is None else settings.models
    fits, missing = fit_together([name for name in names if name != MEAN], resampling, settings)
    doubts = (note for fit in fits.values() for note in fit.notes if note.code in DOUBTFUL_FIT)
    record, said = compare_fits(resampling, fits, settings.test, read)
    notes = (*resampling.design.notes, *missing, *dict.fromkeys(doubts), *said)
    warn(notes)
    return Comparison(record, record.best, list(record.tied), notes)
