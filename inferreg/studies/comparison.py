"""Which model predicts best, and whether the difference is real."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import Folds
from inferreg.data.design.new_rows import scored_rows
from inferreg.errors import InferregError, choice
from inferreg.formatting import count, listing
from inferreg.inference.covariance.scores import cluster_products, sum_by
from inferreg.inference.regression import NoMaximum
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fit, Printable, Resampling
from inferreg.models.linear import LinearFit
from inferreg.models.settings import MODELS, Settings, fit_model, split_arguments
from inferreg.moments.products import pieces_of
from inferreg.notes import Note, caution, info, warn
from inferreg.progress import announce
from inferreg.tuning.nested import MeanProcedure, outer_fits
from inferreg.tuning.pieces import Pieces

_CHEAP_SUBSETS = 15  # columns
_SEARCH_WORK = 1e9
_FEW_SPARE_ROWS = 1  # with no more, the expected error of least squares is infinite
_PASSED_ON = ("not_optimal", "lambda_out_of_reach", "subset_not_proven", "constant_response")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """The result of `compare`.

    Attributes
    ----------
    best : str
        The model of least held-out error. Where `tied` has others too, it is no clear winner.
    tied : list of str
        The best model and those that are not clearly worse, from the least error up.
    """

    _table: pd.DataFrame
    _method: str
    _notes: tuple[Note, ...]
    best: str
    tied: list[str]

    @property
    def notes(self) -> tuple[Note, ...]:
        return self._notes

    def table(self) -> pd.DataFrame:
        """By model: held-out `rmse`, its `difference` from the best's, and `train_rmse`."""
        return self._table.copy()

    def _heading(self) -> list[str]:
        verdict = f"{self.best} is clearly best."
        if len(self.tied) > 1:
            verdict = f"There is no clear winner: {listing(self.tied)} are tied."
        return [f"Prediction error, by {self._method}", verdict]


def default_models(design: Design) -> list[str]:
    models = ["ols", "ridge", "lasso", "elastic_net"] if design.width else ["ols"]
    return models + ["best_subset"] * (0 < design.width <= _CHEAP_SUBSETS)


def model_names(models: Any, allowed: Sequence[str]) -> list[str]:
    given = models.split(",") if isinstance(models, str) else models
    given = given if isinstance(given, Iterable) else [given]
    return list(dict.fromkeys(choice("A model", str(name).strip(), allowed) for name in given))


def fit_models(
    names: Iterable[str], resampling: Resampling, settings: Settings
) -> tuple[dict[str, Fit], list[Note]]:
    """Several models on the same folds, and a note on any that does not exist."""
    # One mix for the elastic net, unless asked: ridge and the lasso already are the two ends.
    settings = replace(settings, search_work=_SEARCH_WORK, usual_ratios=(0.5,))
    fits, notes = {}, []
    for name in names:
        try:
            fits[name] = fit_model(name, resampling, settings)
        except NoMaximum as error:
            notes = [caution("mle_does_not_exist", str(error))]
    if notes and not fits:
        raise InferregError(notes[0].message)
    return fits, notes


def _weighted_losses(coefs: Array, x: Array, y: Array, w: Array) -> Array:
    """A column of weighted squared errors for each model, and last the weights themselves."""
    return (
        np.column_stack([(y[:, None] - x @ coefs[:, 1:].T - coefs[:, 0]) ** 2, np.ones(len(y))])
        * w[:, None]
    )


def _fold_losses(folds: Folds, coefs: Array, block: Block) -> Array:
    split = pieces_of(folds, block) - folds.splits()[0][1]
    losses = np.zeros((len(block), len(coefs) + 1))
    for at in np.unique(split[split >= 0]):
        rows = block.take(np.flatnonzero(split == at))
        losses[split == at] = _weighted_losses(coefs[:, at], rows.x, rows.y, rows.weights)
    return losses


def _row_sums(losses: Array) -> tuple[Array, Array, int]:
    return losses.sum(axis=0), losses.T @ losses, int(np.count_nonzero(losses[:, -1]))


def _block_sums(folds: Folds, outer: Array, full: Array, block: Block) -> tuple[Any, ...]:
    training = _weighted_losses(full, block.x, block.y, block.weights).sum(axis=0)
    return training, *(_row_sums(_fold_losses(folds, outer, block)) if outer.size else (0, 0, 0))


def _cluster_sums(
    folds: Folds, outer: Array, passes: int, turn: int, block: Block
) -> tuple[Array, Array]:
    losses = _fold_losses(folds, outer, block)
    mine = (block.groups[:, 0] % passes == turn) & (losses[:, -1] > 0)
    return sum_by(block.groups[mine, 0], losses[mine])


def _starved_folds(pieces: Pieces, fits: Mapping[str, Fit]) -> list[Note]:
    """Least squares collapses as the rows run out, so a fold says little about the full fit."""
    fewest = min(int(pieces.counts[list(training)].sum()) for training, _ in pieces.folds.splits())
    for name, fit in fits.items():
        if isinstance(fit, LinearFit) and fewest - len(fit.coef) <= _FEW_SPARE_ROWS:
            message = (
                f"A training fold has {count(fewest, 'row')} for {name}'s "
                f"{count(len(fit.coef), 'coefficient')}, so its held-out error is erratic and can "
                "far exceed that of the fit to all rows. Use fewer terms, or held-out data."
            )
            return [caution("folds_too_small", message)]
    return []


def compare_fits(
    resampling: Resampling, fits: Mapping[str, Fit], test: Any = None, read: Any = None
) -> Comparison:
    design, pieces, notes = resampling.design, resampling.pieces, []
    fits = {name: fit for name, fit in fits.items() if name != "mle" or "ols" not in fits}
    full = np.array(
        [MeanProcedure().fit(pieces, pieces.everything), *(fit._coef for fit in fits.values())]
    )
    outer = []
    if test is None:
        outer.append(outer_fits(pieces, MeanProcedure()))
        for name, fit in fits.items():
            announce(f"Cross-validating {name.replace('_', ' ')}")
            outer.append(fit._outer_coefs)
        notes += _starved_folds(pieces, fits)
    training, totals, products, units = design.total(
        partial(_block_sums, pieces.folds, np.array(outer), full)
    )
    method = f"nested cross-validation on {pieces.folds.description}"
    if test is not None:
        x, y, w, notes = scored_rows(design, test, read)
        totals, products, units = _row_sums(_weighted_losses(full, x, y, w))
        method = f"{count(units, 'row')} of held-out data"
    elif design.clusters:
        products, units = cluster_products(
            lambda *turn: design.map(partial(_cluster_sums, pieces.folds, np.array(outer), *turn)),
            design.clusters[0].size * len(totals),
        )
    table, tied = _paired(["mean", *fits], totals, products, units)
    table["train_rmse"] = np.sqrt(training[:-1] / training[-1])
    if len(tied) > 1:
        notes.append(info("no_clear_winner", f"There is no clear winner among {listing(tied)}."))
    return Comparison(table, method, (*pieces.folds.notes, *notes), tied[0], tied)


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

    Parameters
    ----------
    models
        By default ols, ridge, lasso, elastic_net (an even mix) and, for up to 15 columns,
        best_subset. The mean alone is always there as a baseline.
    test
        Held-out data, to score the models on instead; for arrays, a pair ``(X, y)``.

    The other parameters are those of `lasso`.

    Examples
    --------
    >>> import inferreg as ir
    >>> result = ir.compare("progression ~ .", ir.datasets.diabetes(), models=["ols", "lasso"])
    >>> sorted(result.tied)
    ['lasso', 'ols']
    """
    request, settings = split_arguments(locals())
    if X is not None and isinstance(test, np.ndarray):
        raise InferregError("test needs the responses too: give it as a pair, (X, y).")
    if settings.leave_one_out:
        raise InferregError("folds='loo' is for ridge alone. Give a number of folds.")
    resampling = settings.resampling(request)
    names = (
        default_models(resampling.design)
        if models is None
        else model_names(models, ("mean", *MODELS))
    )
    fits, notes = fit_models([name for name in names if name != "mean"], resampling, settings)
    notes += [note for fit in fits.values() for note in fit.notes if note.code in _PASSED_ON]
    result = compare_fits(resampling, fits, test, read)
    result = replace(
        result, _notes=(*resampling.design.notes, *dict.fromkeys(notes), *result.notes)
    )
    warn(result.notes)
    return result
