"""Double selection: least squares on one column and on the controls that two lassos choose.

Belloni, Chernozhukov and Hansen (2014), "Inference on treatment effects after selection among
high-dimensional controls". A control that is left out biases the estimate, and one too many only
widens the interval. So the column's own lasso is followed well past its best prediction.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, typical_row
from inferreg.data.design.folds import random_folds
from inferreg.inference.selection.robust import robust_errors
from inferreg.solvers.problem import Scaling
from inferreg.tuning.fold_data import divide
from inferreg.tuning.lambdas import LambdaSearch, Tuned
from inferreg.tuning.penalties import LASSO, fit_path, further_grid

# Numbers of controls, as shares of the spare rows.
_EXTRA, _FEWEST, _MOST = 1 / 4, 1 / 3, 2 / 3  # for the column
_FOR_RESPONSE = 1 / 6
_MANY, _PREDICTED = 5, 0.15  # controls, and the share of a column's variance that they predict
_NOTHING = 1e-9  # of a column's variance
Columns = Collection[int]


def _lasso(design: Design, target: Array, barred: Columns, kept: Columns, seed: int) -> Tuned:
    """Of `target`, on the columns that are not `barred`, with those `kept` unpenalised."""
    rows = design.sample(design.n_obs, 0)[0]
    x = rows.x.copy()
    x[:, list(barred)] = 0
    rows = replace(rows, x=x, y=target)
    data = replace(design.with_rows(rows), pivot=typical_row(rows))
    free = tuple(sorted(set(kept) - set(barred)))
    search = LambdaSearch((LASSO,), Scaling(design.encoding.intercept, free=free))
    return search.tune(divide(data, random_folds(data, 10, seed)))


def _up_to(path: Array, most: float) -> Array:
    """The columns in use just before the path first has more than `most`."""
    beyond = np.flatnonzero(np.count_nonzero(path, axis=1) > most)
    return np.flatnonzero(path[max(beyond[0] - 1, 0) if len(beyond) else -1])


class Controls:
    """Those that predict one column. They depend on X alone."""

    def __init__(self, design: Design, column: int, kept: Columns, seed: int) -> None:
        values = design.sample(design.n_obs, 0)[0].x[:, column]
        tuned, spare = _lasso(design, values, [column], kept, seed), design.n_obs - len(kept)
        path, curve = tuned.path, tuned.curve
        assert curve
        wanted = np.count_nonzero(tuned.b) + _EXTRA * spare
        size, b = np.clip(wanted, _FEWEST * spare, _MOST * spare), path.b
        if np.count_nonzero(b, axis=1).max() <= size:
            b = fit_path(path.problem, further_grid(path.lambdas), LASSO).b
        if np.count_nonzero(b, axis=1).max() <= size:
            # Fewer columns fit it exactly, as when it and they vary only between clusters.
            b = b[: tuned.index + 1]
        self.columns = _up_to(b, size)
        # A smaller set, which gives a more precise estimate and a more biased one.
        self.leading = _up_to(b, _EXTRA * spare)
        needed = np.count_nonzero(path.b[curve.one_se])
        self.is_predicted = needed >= _MANY and curve.mse.min() < (1 - _PREDICTED) * curve.mse[0]
        self.is_crowded = self.is_predicted and wanted > _MOST * spare  # more than the rows allow


def response_controls(design: Design, focus: Columns, kept: Columns, seed: int) -> Array:
    """Those that predict the response, without the columns of interest to take their credit."""
    tuned = _lasso(design, design.sample(design.n_obs, 0)[0].y, focus, kept, seed)
    assert tuned.curve
    most = _FOR_RESPONSE * (design.n_obs - len(kept))
    return _up_to(tuned.path.b[: tuned.curve.one_se + 1], most)


@dataclass(frozen=True)
class ControlledFit:
    """Least squares on one column and its controls, in rows times the root of their weight."""

    rows: Block
    basis: Array  # orthonormal, the column's own part included
    weights: Array  # of the rows in the estimate
    estimate: float
    residuals: Array
    searched: int  # controls that only the response chose

    @classmethod
    def of(cls, design: Design, column: int, given: Array, by_response: Array) -> Self | None:
        """None if the controls leave nothing of the column, or no rows."""
        rows, intercept = design.sample(design.n_obs, 0)[0], design.encoding.intercept
        controls = np.setdiff1d(np.union1d(given, by_response), [column]).astype(int)
        table = np.column_stack([rows.x[:, controls], rows.x[:, column], rows.y])
        if intercept:
            table = np.column_stack([np.ones(len(table)), table - table[0]])
        table *= np.sqrt(rows.weights)[:, None]
        others, (x, y) = table[:, :-2], table[:, -2:].T
        lengths = np.linalg.norm(others, axis=0)
        basis, sizes, _ = np.linalg.svd(others[:, lengths > 0] / lengths[lengths > 0], False)
        basis = basis[:, sizes > 1e-7]
        left = x - basis @ (x @ basis)
        if left @ left <= _NOTHING * (x @ x) or basis.shape[1] + 1 >= len(x):
            return None
        basis, weights = np.column_stack([basis, left / np.linalg.norm(left)]), left / (left @ left)
        searched = len(np.setdiff1d(by_response, given))
        return cls(rows, basis, weights, float(weights @ y), y - basis @ (y @ basis), searched)

    def error(self, robust: bool, clusters: int) -> tuple[float, float]:
        """The standard error and its df.

        A control that was chosen for fitting the response also fits its noise, so the residuals
        are too small. Each such control is charged a second degree of freedom.
        """
        df = len(self.basis) - self.basis.shape[1]
        charge = np.sqrt(1 + self.searched / df)
        if not robust:
            sigma = np.linalg.norm(self.residuals) / np.sqrt(df)
            return float(charge * sigma * np.linalg.norm(self.weights)), df
        labels = list(self.rows.groups.T[:clusters])
        errors, degrees = robust_errors(self.basis, self.weights[None], self.residuals, labels)
        return float(charge * errors[0]), float(degrees[0])
