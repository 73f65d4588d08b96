"""The debiased lasso: an interval for each coefficient of the full model, even on wide data.

Zhang and Zhang (2014), "Confidence intervals for low dimensional parameters in high dimensional
linear models", with a degrees-of-freedom adjustment after Bellec and Zhang (2022).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from inferreg.arrays import Array, ratio, row_squares
from inferreg.parallel import in_order
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.lasso import working_set_path
from inferreg.solvers.problem import Problem, RowProblem, whitener

_NODE_PENALTY = 0.25  # times sqrt(log(p) / n): light, since bias costs more coverage than variance
_LIGHTENINGS = 3
_TWIN = 0.9  # a score still this correlated with another column cannot tell the two apart
_MOST_GRAM = 5_000


def is_exact(n: int, columns: int) -> bool:
    """Whether there are rows enough to remove the bias entirely, which gives least squares."""
    return n - columns >= columns / 2


@dataclass(frozen=True)
class Scores:
    """Row j of `theta` combines the columns into z_j: column j's lasso residual on the others."""

    theta: sparse.csr_array
    own: Array  # z_j'x_j / n; zero for a column that is constant, or has a twin
    square: Array  # z_j'z_j / n


def node_scores(problem: Problem) -> Scores:
    """These depend on X alone. `problem` is standardised, with every column penalised.

    The bias that is left in an estimate grows with lambda / |z_j|, which is z_j's greatest
    correlation with another column. Where that is high, the penalty is lightened.
    """
    p, most = problem.width, problem.n + 1
    chance = np.sqrt(np.log(max(p, 2)) / problem.n)
    rows = problem if isinstance(problem, RowProblem) and p > _MOST_GRAM else None
    gram = np.zeros((0, 0)) if rows else problem.gram

    def node(j: int) -> tuple[Array, Array, float, float]:
        state, lambdas = ActiveSet.empty(), _NODE_PENALTY * chance * np.array([4, 2, 1])
        for _ in range(1 + _LIGHTENINGS):
            penalties = np.column_stack([lambdas, np.zeros(len(lambdas))])
            if rows:
                slopes = working_set_path(rows, rows.columns([j])[0], penalties, most, j)[0][-1]
            else:
                slopes = state.solve(gram, gram[j], penalties, most, j)[0][-1]
            columns = np.r_[j, np.flatnonzero(slopes)]
            theta = np.r_[1, -slopes[columns[1:]]]
            products = (rows.submatrix(columns) if rows else gram[np.ix_(columns, columns)]) @ theta
            length, lam = np.sqrt(max(products @ theta, 0)), lambdas[-1]
            if lam <= chance * length or not length:
                break
            lambdas = np.array([0.8 * chance * length])
        return columns, theta, products[0] * (lam < _TWIN * length), length**2

    columns, thetas, own, square = zip(*in_order(node, range(p), p > 200), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    theta = sparse.csr_array((np.concatenate(thetas), np.concatenate(columns), starts), (p, p))
    return Scores(theta, np.array(own), np.array(square))


def debias(problem: Problem, scores: Scores, b: Array, variance: float) -> tuple[Array, Array]:
    """Estimates and standard errors on the problem's scale, from the lasso's `b`.

    `variance` is the noise's, over the sum of the weights. The lasso absorbs whatever lies in the
    span of its selected columns, so each correction is scaled by what is left outside that span.
    """
    selected = np.flatnonzero(b)
    cross = problem.gram_rows(selected)
    gradient = problem.c - b[selected] @ cross
    white = whitener(cross[:, selected])
    x_part, z_part = cross.T @ white, scores.theta @ cross.T @ white
    # A selected column does not count against itself: take its own direction out of the span.
    own = white / np.sqrt(row_squares(white))[:, None]
    for part in (x_part, z_part):
        part[selected] -= own * np.einsum("ij,ij->i", part[selected], own)[:, None]
    slope = scores.own - np.einsum("ij,ij->i", x_part, z_part)
    slope = np.where((slope > 1e-9) & (scores.own > 0), slope, 0)
    spread = np.sqrt(variance * np.maximum(scores.square - row_squares(z_part), 0))
    return b + ratio(scores.theta @ gradient, slope), ratio(spread, slope)
