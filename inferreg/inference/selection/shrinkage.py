"""What ridge does to an estimator: its variance, its bias, and the problem's condition."""

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.inference.selection.intervals import Selection
from inferreg.solvers.problem import Problem


def ridge_loadings(selection: Selection) -> Array:
    """L such that LL' is the sampling covariance of the coefficients, intercept first."""
    problem, lam = selection.tuned.path.problem, selection.tuned.lam
    values, vectors = problem.spectrum
    penalized = problem.directions((vectors * (np.sqrt(values) / (values + lam))).T)
    mean = np.eye(1, problem.width + 1) * problem.scaling.intercept
    directions = np.vstack([mean, problem.free_directions(), penalized])
    return directions.T * np.sqrt(selection.noise(None)[0] / selection.weight)


def condition_numbers(problem: Problem, lambdas: Array) -> Array:
    """Of the penalised columns stacked on sqrt(lam) I: the root of the ratio of eigenvalues."""
    values = problem.eigenvalues
    varying = np.count_nonzero(np.delete(problem.unscale, problem.free))
    least = values.min() if 0 < varying <= len(values) else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((values.max(initial=0) + lambdas) / (least + lambdas))


def squared_bias_error(selection: Selection) -> float:
    """The standard error of the estimated squared bias, at the chosen lambda.

    It is large where columns overlap: there ridge shrinks most, and least squares is least sure.
    """
    if not selection.full:
        return np.nan
    problem, lam = selection.tuned.path.problem, selection.tuned.lam
    values = problem.eigenvalues
    variances = selection.noise(None)[0] / selection.weight / values
    squares = np.maximum((problem.effects / values) ** 2 - variances, 0)
    return float(np.sqrt((lam / (values + lam)) ** 4 @ (variances * (4 * squares + 2 * variances))))


def bias_and_variance(selection: Selection) -> pd.DataFrame:
    """Totals over the penalised coefficients, on their scaled columns, at each lambda.

    Along an eigenvector with eigenvalue d, the variance is s²d/(d + lam)² and the bias is
    -lam/(d + lam) times the true coefficient. The square of that coefficient is estimated without
    bias where least squares exists, and by the fit's own coefficient where it does not.
    """
    path = selection.tuned.path
    (values, vectors), lam = path.problem.spectrum, path.lambdas[:, None]
    noise = selection.noise(None)[0] / selection.weight
    if selection.full:
        squares = (path.problem.effects / values) ** 2 - noise / values
    else:
        squares = (selection.tuned.b @ vectors) ** 2
    variance = noise * (values / (values + lam) ** 2).sum(axis=1)
    bias = np.maximum((lam / (values + lam)) ** 2 @ squares, 0)
    condition = condition_numbers(path.problem, path.lambdas)
    columns = {"variance": variance, "squared_bias": bias, "condition_number": condition}
    return pd.DataFrame({"lam": path.lambdas, **columns})
