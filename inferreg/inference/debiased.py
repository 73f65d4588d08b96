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
_MOST_GRAM = 5_000


def is_exact(n: int, columns: int) -> bool:
    """Whether there are rows enough to remove the bias entirely, which gives least squares."""
    return n - columns >= max(columns / 2, 5)


@dataclass(frozen=True)
class Scores:
    """Row j of `theta` combines the columns into z_j: column j's lasso residual on the others."""

    theta: sparse.csr_array
    own: Array  # z_j'x_j / n
    square: Array  # z_j'z_j / n


def node_scores(problem: Problem) -> Scores:
    """These depend on X alone. `problem` is standardised, with every column penalised."""
    p, most = problem.width, problem.n + 1
    lam = _NODE_PENALTY * np.sqrt(np.log(max(p, 2)) / problem.n)
    penalties = np.column_stack([lam * np.array([4, 2, 1]), np.zeros(3)])
    gram = None if isinstance(problem, RowProblem) and p > _MOST_GRAM else problem.gram

    def node(j: int) -> tuple[Array, Array, float, float]:
        if gram is None:
            assert isinstance(problem, RowProblem)
            slopes = working_set_path(problem, problem.columns([j])[0], penalties, most, j)[0][-1]
        else:
            slopes = ActiveSet.empty().solve(gram, gram[j], penalties, most, j)[0][-1]
        columns = np.r_[j, np.flatnonzero(slopes)]
        theta = np.r_[1, -slopes[columns[1:]]]
        products = (
            problem.submatrix(columns) if gram is None else gram[np.ix_(columns, columns)]
        ) @ theta
        return columns, theta, products[0], products @ theta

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
    slope = np.where(slope > 1e-9, slope, 0)
    spread = np.sqrt(variance * np.maximum(scores.square - row_squares(z_part), 0))
    return b + ratio(scores.theta @ gradient, slope), ratio(spread, slope)
