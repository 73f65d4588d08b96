"""From the sums of held-out losses to each model's error, its gap from the best, and a verdict."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design.folds import Folds
from inferreg.formatting import listing, row_list
from inferreg.inference.tables import critical_value
from inferreg.notes import Note, remark
from inferreg.results.building import rows_of
from inferreg.results.records import ComparisonRecord, Score
from inferreg.results.verdicts import judged, tied_models
from inferreg.studies.losses import Largest, is_heavy_tailed, median_misses


@dataclass(frozen=True)
class Losses:
    """A column for each model, the mean first, and last the weights. Errors are in `unit`s."""

    unit: float
    totals: Array
    products: Array  # summed over rows, or over clusters
    units: int  # of those
    rows: int
    largest: Largest
    training: Array  # the totals on the rows that were fitted
    sample: Array  # the losses of some of the held-out rows
    errors: Array  # and their errors, in the response's own units
    loadings: Array  # see `training`


def _paired(
    names: list[str], losses: Losses, critical: float
) -> tuple[pd.DataFrame, int, list[str]]:
    """The scores, the best model's position, and the models whose gap from it is clear.

    Each error is a ratio of sums over rows or clusters; the delta method carries it to RMSE.
    The `loadings` add the variation from the training rows.
    """
    totals, units, loadings = losses.totals, losses.units, losses.loadings / losses.unit**2
    mse = totals[:-1] / totals[-1]
    best, rmse = int(np.argmax(mse <= mse.min() * (1 + 1e-12))), np.sqrt(mse)

    def error(contrasts: Array) -> Array:
        v = np.column_stack([contrasts, -contrasts @ mse])
        variance = np.maximum(np.einsum("ij,jk,ik->i", v, losses.products, v), 0)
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
        "train_rmse": np.sqrt(losses.training[:-1] / losses.training[-1]),
    }
    return pd.DataFrame(columns, pd.Index(names, name="model")), best, list(compress(names, worse))


def scored(
    names: list[str],
    losses: Losses,
    method: str,
    folds: Folds | None,
    log_base: float,
    efforts: Mapping[str, float] | None = None,
) -> tuple[ComparisonRecord, list[Note]]:
    """There are no `folds` for held-out data. `efforts` ranks models that `MODELS` does not."""
    critical, totals, notes = float(critical_value(0.95, losses.units - 1)), losses.totals, []
    table, best, clearly_worse = _paired(names, losses, critical)
    is_real = totals[best] > 1e-10 * totals[0]  # below that, the misses are rounding
    if is_real and is_heavy_tailed(losses.sample[losses.sample[:, -1] > 0, best], losses.rows):
        message = (
            "A few large misses make much of the held-out error. Its standard error leaves out "
            "rarer and larger ones that these rows may not hold, so the true RMSE can be well "
            "above the interval."
        )
        notes.append(remark("heavy_tailed_losses", message))
    blown: list[list[int]] = [[]]  # the mean cannot blow up
    blown += [losses.largest.blowing_up(i, best, totals, losses.rows) for i in range(1, len(table))]
    table = (table * losses.unit).assign(
        **median_misses(losses.errors, log_base),
        verdict="",
        rows=[[row + 1 for row in rows] for rows in blown],
    )
    record = ComparisonRecord(method, names[best], [], rows_of(Score, table), folds is not None)
    record = judged(record, clearly_worse, critical, losses.rows, efforts)
    held_out = _what_is_held_out(folds) if folds else ""
    return replace(record, tied=tied_models(record), held_out=held_out), notes


def _what_is_held_out(folds: Folds) -> str:
    if folds.forward:
        return "later"
    return "clusters" if folds.whole_clusters else "rows"


def verdict_notes(record: ComparisonRecord, titles: Mapping[str, str]) -> Iterator[Note]:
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
        yield remark("rows_blow_up_model", message)
