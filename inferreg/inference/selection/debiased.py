"""The debiased lasso: an interval for each coefficient of the full model, even on wide data.

Zhang and Zhang (2014), "Confidence intervals for low dimensional parameters in high dimensional
linear models", with a degrees-of-freedom adjustment after Bellec and Zhang (2022).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design.blocks import Block
from inferreg.inference.selection.robust import robust_errors
from inferreg.parallel import can_fork, forked_map, in_order, single_blas_thread
from inferreg.solvers.active_set import ActiveSet
from inferreg.solvers.problem import Problem, whitener
from inferreg.solvers.wide import RowProblem, working_set_path

_NODE_PENALTY = 0.25  # times sqrt(log(p) / n): light, since bias costs more coverage than variance
_LIGHTENINGS = 3
_DETERMINED = 0.05  # the share of a column's variance that a few others leave unexplained
_FEW = 1 / 3  # times the rows
_NOTHING = 1e-9  # of a column's variance
_MOST_GRAM = 5_000


def is_exact(n: int, columns: int) -> bool:
    """Whether there are rows enough to remove the bias entirely, which gives least squares."""
    return n - columns >= columns / 2


@dataclass(frozen=True)
class Scores:
    """Row j of `theta` combines the columns into z_j: column j's lasso residual on the others."""

    theta: sparse.csr_array
    apart: sparse.csr_array  # x_j, less its projection on any columns that all but determine it
    product: Array  # z_j'x_j / n; zero for a column that is constant, or follows from a few others
    square: Array  # z_j'z_j / n


@dataclass(frozen=True)
class _Node:
    columns: Array
    theta: Array
    apart: Array  # over the first few columns
    product: float
    square: float
    relation: Array  # columns, this one first, of which each all but follows from the rest


def _relation(columns: Array, products: Array, n: int) -> Array:
    """If a few of the columns all but determine the first: it, and those that are needed."""
    if not 1 < len(columns) <= n * _FEW + 1:
        return columns[:0]
    white = whitener(products[1:, 1:])
    effects = products[0, 1:] @ white
    left = max(products[0, 0] - effects @ effects, _NOTHING)
    if left >= _DETERMINED * products[0, 0] * (1 - len(effects) / n):
        return columns[:0]
    needed = (white @ effects) ** 2 > left * row_squares(white)  # without it, `left` would double
    return columns[np.r_[True, needed]]


class _Nodes:
    """Lasso regressions of one column on the others."""

    def __init__(self, problem: Problem) -> None:
        self.n, self.chance = problem.n, np.sqrt(np.log(max(problem.width, 2)) / problem.n)
        huge = problem.width > _MOST_GRAM
        self.rows = problem if huge and isinstance(problem, RowProblem) else None
        self.gram = np.zeros((0, 0)) if self.rows else problem.gram
        self.diagonal = self.gram.diagonal().copy()

    def products(self, columns: Array) -> Array:
        return self.rows.submatrix(columns) if self.rows else self.gram[columns[:, None], columns]

    def slopes(self, columns: Array, theta: Array, lambdas: Array, state: ActiveSet) -> Array:
        """The lasso of a combination of columns on all but the first of them."""
        penalties, barred = np.outer(lambdas, [1, 0]), int(columns[0])
        if self.rows:
            y = theta @ self.rows.columns(columns)
            return working_set_path(self.rows, y, penalties, barred)[0][-1]
        c = theta @ self.gram[columns]
        return state.solve(self.gram, c, penalties, self.n, barred, diagonal=self.diagonal)[0][-1]

    def fit(self, given: Array) -> _Node:
        """The score of column `given[0]`, exactly orthogonal to the others that are given."""
        products, at = self.products(given), slice(1, len(given))
        white = whitener(products[at, at])
        apart = np.r_[1, -white @ (products[0, at] @ white)]
        if (square := apart @ products @ apart) < _NOTHING:
            return _Node(given, apart, apart, 0, 0, given[:0])
        lambdas = _NODE_PENALTY * self.chance * np.sqrt(square) * np.array([4, 2, 1])
        state = ActiveSet()
        for attempt in range(1 + _LIGHTENINGS):
            slopes = self.slopes(given, apart, lambdas, state)
            slopes[given] = 0
            columns = np.r_[given, np.flatnonzero(slopes)]
            theta, products = np.r_[1, -slopes[columns[1:]]], self.products(columns)
            theta[at] -= white @ (products[at] @ theta @ white)
            if not attempt:
                relation = _relation(columns, products, self.n)
            length = np.sqrt(max(theta @ products @ theta, 0))
            if lambdas[-1] <= self.chance * length or not length:
                break
            lambdas = np.array([0.8 * self.chance * length])
        return _Node(columns, theta, apart, products[0] @ theta, length**2, relation)


def node_scores(problem: Problem) -> Scores:
    """These depend on X alone. `problem` is standardised, with every column penalised.

    The bias that is left in an estimate grows with lambda / |z_j|, which is z_j's greatest
    correlation with another column. Where that is high, the penalty is lightened.

    Between a total and its parts, or near twins, the lasso's error can be as large as the
    coefficients themselves. So their scores are made exactly orthogonal to each other's columns.
    """
    p, fit = problem.width, _Nodes(problem).fit
    alone, large = list(np.arange(p)[:, None]), p > 200
    with single_blas_thread():
        nodes = forked_map(fit, alone) if large and can_fork() else [*in_order(fit, alone, large)]
    related: dict[int, set[int]] = {}
    for node in sorted(nodes, key=lambda node: node.square):  # the tightest relations first
        for j in node.relation.tolist():
            joined = related.get(j, set()) | set(node.relation.tolist()) - {j}
            if 0 < len(joined) <= problem.n * _FEW:
                related[j] = joined
    again = [np.array([j, *sorted(others)]) for j, others in related.items()]
    for j, node in zip(related, in_order(fit, again, large), strict=True):
        nodes[j] = node
    theta = _by_rows([node.columns for node in nodes], [node.theta for node in nodes])
    apart = _by_rows([n.columns[: len(n.apart)] for n in nodes], [n.apart for n in nodes])
    return Scores(theta, apart, *np.array([(node.product, node.square) for node in nodes]).T)


def _by_rows(columns: list[Array], values: list[Array]) -> sparse.csr_array:
    starts, p = np.cumsum([0, *map(len, columns)]), len(columns)
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), (p, p))


class Debiased:
    """The lasso's `b`, corrected, on the problem's scale.

    The lasso absorbs whatever lies in the span of its selected columns, so each correction is
    scaled by what is left outside that span.
    """

    def __init__(self, problem: Problem, scores: Scores, b: Array) -> None:
        self.scores, self.b, selected = scores, b, np.flatnonzero(b)
        cross = problem.gram_rows(selected)
        gradient = problem.c - b[selected] @ cross
        self.white = white = whitener(cross[:, selected])  # makes those columns orthonormal
        # Each column and its score, along those orthonormal columns.
        x_part, self.z_part = (rows @ (cross.T @ white) for rows in (scores.apart, scores.theta))
        # A selected column does not count against itself: take its own direction out of the span.
        unit = white / np.sqrt(row_squares(white))[:, None]
        for part in (x_part, self.z_part):
            part[selected] -= unit * np.einsum("ij,ij->i", part[selected], unit)[:, None]
        # Of what is left of each score, on its own column; zero if there is no estimate.
        slope = scores.product - np.einsum("ij,ij->i", x_part, self.z_part)
        self.slope = np.where((np.abs(slope) > _NOTHING) & (scores.product != 0), slope, 0)
        self.estimate = b + ratio(scores.theta @ gradient, self.slope)

    def classical_errors(self, variance: float) -> Array:
        """`variance` is the noise's, over the sum of the weights."""
        left = np.maximum(self.scores.square - row_squares(self.z_part), 0)
        return ratio(np.sqrt(variance * left), np.abs(self.slope))

    def robust_errors(self, problem: Problem, rows: Block, clusters: int) -> tuple[Array, Array]:
        """With their degrees of freedom. `clusters` is the number of ways of clustering."""
        root = np.sqrt(rows.weights / rows.weights.sum())
        columns = np.subtract(rows.x.T, problem.centre[:-1, None], order="C")
        columns *= problem.unscale[:, None]
        columns *= root
        residuals = (rows.y - problem.centre[-1]) * root - self.b @ columns
        span = columns[np.flatnonzero(self.b)].T @ self.white
        left = self.scores.theta @ columns - self.z_part @ span.T
        basis = np.column_stack([root, span]) if problem.scaling.intercept else span
        errors, df = robust_errors(basis, left, residuals, list(rows.groups.T[:clusters]))
        return ratio(errors, np.abs(self.slope)), np.where(self.slope != 0, df, np.nan)
