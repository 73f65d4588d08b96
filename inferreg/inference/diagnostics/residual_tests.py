"""Tests of the model's assumptions, each with a measure of the departure's size, in one pass."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design.blocks import Block, Design, Task, level_starts, levels_of
from inferreg.inference.covariance.scores import Consecutive, Whitened, sum_by
from inferreg.inference.diagnostics.influence import Influential, cooks_distance, standardized
from inferreg.inference.estimates import Estimates
from inferreg.inference.tables import f_test_p, two_sided_p
from inferreg.solvers.fixed_effects import level_sums, summed_effects
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.problem import whitener

_MOST_VALUES = 2e7  # past which the columns' part in tying the residuals is too small to matter
ADDED_SQUARE = "added square"  # the test of one column's curve
_CROWDED = 1 / 7  # parameters for each row
_MOST_SQUARED = 100  # columns whose squares are tried


@dataclass(frozen=True)
class Outcome:
    test: str
    statistic: float
    p_value: float
    size: float
    where: str = ""


class _Pairs:
    """How far the residuals of pairs of rows go together, beyond what fitting makes them."""

    def __init__(self, design: Design) -> None:
        weights = design.within.weights if design.within else np.zeros(0)
        parts = np.split(weights, level_starts(design.absorbed)[1:-1])
        # For each absorbed grouping, by position, its levels' weights.
        self.totals = {g.position: part for g, part in zip(design.absorbed, parts, strict=False)}
        self.ways = len(design.clusters)
        # The columns of `Block.groups` that it needs.
        self.width = max([self.ways, *(position + 1 for position in self.totals)])

    def rows(self, block: Block, scaled_residuals: Array, u: Array) -> Array:
        return np.column_stack([block.groups[:, : self.width], scaled_residuals, u, block.weights])

    def sums(self, before: Array, after: Array) -> Array:
        """Of the products; of those whose rows share no cluster; and of their squares."""
        first, second = (rows[:, : self.width].astype(np.int64) for rows in (before, after))
        # Fitting alone correlates residuals: their covariance is minus the hat matrix's entry.
        excess = np.einsum("ij,ij->i", before[:, self.width : -1], after[:, self.width : -1])
        for at, totals in self.totals.items():  # the effects' part, as if the groupings were even
            ties = (first[:, at] == second[:, at]) / totals[first[:, at]] - 1 / totals.sum()
            excess += ties * np.sqrt(before[:, -1] * after[:, -1])
        apart = np.all(first[:, : self.ways] != second[:, : self.ways], axis=1)
        return np.array([excess.sum(), excess[apart].sum(), excess @ excess])

    def of_neighbours(self, rows: Array) -> Array:
        return self.sums(rows[:-1], rows[1:])


def _steps(rows: Array) -> Array:
    """From a column of responses and one of their fits; see `_is_sorted`."""
    response, fitted = np.diff(rows, axis=0).T
    return np.array([np.sum(response > 0), np.sum(response < 0), fitted @ fitted])


def _standardised_fit(fit: LeastSquares, centre: float, x: Array) -> Array:
    explained = fit.tss - fit.rss
    spread = np.sqrt(explained / fit.weight) if explained > 1e-12 * fit.rss else np.inf
    return -fit.residuals(x, np.full(len(x), centre)) / spread


def _bends(design: Design, fit: LeastSquares, squared: Array) -> Task:
    """For a block: the square and the cube of the fitted value, and the squares of some columns."""
    groupings, centre = design.absorbed, design.pivot[-1]
    effects = design.within.effects if design.within else None

    def bends(block: Block) -> Array:
        x = block.x
        if effects is not None:  # a square is of the column as it was read, and is then absorbed
            x = x + summed_effects(levels_of(groupings, block), effects)[:, :-1]
        fitted = _standardised_fit(fit, centre, x)
        scaled = (x[:, squared - 1] - fit.shift[squared]) / fit.spreads[squared]
        return np.column_stack([fitted**2, fitted**3, scaled**2])

    return bends


def _sums(fit: LeastSquares, centre: float, bends: Task, pairs: _Pairs, block: Block) -> tuple:
    rows, root = Whitened.of(fit, block), np.sqrt(block.weights)
    e, free = rows.residual / np.sqrt(fit.rss / fit.df_resid), rows.leverage < 1
    fitted = _standardised_fit(fit, centre, block.x)
    log_weight = np.log(block.weights) - fit.log_weights / fit.n
    predictors = rows.u * (np.sqrt(fit.weight / fit.n) / root)[:, None]
    level, squares = fitted, e**2
    if block.taken is not None:  # the noise may follow the groups' own levels
        level = (block.response - centre - rows.residual / root) / np.sqrt(fit.tss / fit.weight)
    if block.effect_leverage is not None:  # a small group's residuals are small
        room = (1 - block.effect_leverage) * fit.n / (fit.n - fit.absorbed)
        squares = np.where(free, squares / np.maximum(room, 1e-8), 1)
    z = np.column_stack([np.ones(len(e)), level, level**2, log_weight, predictors, squares])
    curves = bends(block) * root[:, None]
    return (
        z.T @ z,
        rows.u.T @ curves,
        curves.T @ curves,
        e @ curves,
        np.vander(standardized(fit, rows)[free], 5, increasing=True).sum(axis=0),
        Consecutive.of(pairs.of_neighbours, pairs.rows(block, e, rows.u)),
        Consecutive.of(_steps, np.column_stack([block.response, fitted])),
        Influential.of(block, cooks_distance(fit, rows)),
        rows.take(~free),
        [block.response.min(initial=np.inf)],
    )


@dataclass(frozen=True)
class ResidualTests:
    by_predictors: Outcome
    by_fitted: Outcome
    by_weights: Outcome
    curvature: Outcome
    normality: Outcome
    skewness: float
    serial: Outcome
    serial_across_clusters: Outcome  # from the neighbours that share no cluster
    sorted_by_response: bool
    proportional: bool  # the response is positive, and its noise grows with the fitted value
    least_response: float
    most_curved: list[str]  # the columns whose squares would help, the most first
    influential: Influential
    pinned: Whitened  # the rows of leverage 1


def residual_tests(estimates: Estimates) -> ResidualTests:
    """For a fit with some residual."""
    fit, design, encoding = estimates.fit, estimates.design, estimates.design.encoding
    terms = zip(encoding.terms, encoding.spans, strict=True)
    single = {span.stop: t.factors[0] for t, span in terms if len(t.factors) == len(span) == 1}
    plain = [j for j, factor in single.items() if not encoding.factors[factor].categorical]
    squared = np.intersect1d(plain, fit.kept).astype(int)[:_MOST_SQUARED]
    bends = _bends(design, fit, squared)
    sums = design.total(partial(_sums, fit, design.pivot[-1], bends, _Pairs(design)))
    spread, cross, curves, pull, powers, neighbours, steps, influential, pinned, lowest = sums
    names = [encoding.coefficient_names[j] for j in squared]
    (products, products_apart, squares), pairs = neighbours.sums, float(fit.df_resid)
    if design.time:
        products, products_apart, squares, pairs = _lagged_products(design, fit)
    left = curves - _explained(design, bends, cross)
    new = left.diagonal() > 1e-9 * curves.diagonal()
    gains = np.where(new, ratio(pull**2, left.diagonal()), 0)[2:]
    growth = _koenker(fit, spread, np.r_[1], "the fitted value")
    is_rising = spread[1, -1] * fit.n > spread[0, 1] * spread[0, -1]
    return ResidualTests(
        _koenker(fit, spread, np.r_[4 : 4 + fit.rank], "the predictors"),
        _koenker(fit, spread, np.r_[1, 2], "the fitted value"),
        _koenker(fit, spread, np.r_[3], "the weights"),
        _curve(fit, left, curves.diagonal(), pull, names),
        *_jarque_bera(powers),
        _autocorrelation(products, squares, pairs),
        _autocorrelation(products_apart, squares, pairs),
        not design.time and _is_sorted(fit, *steps.sums),
        bool(min(lowest) > 0 and growth.p_value < 0.01 and is_rising),
        float(min(lowest)),
        [names[j] for j in np.argsort(-gains, kind="stable") if gains[j] > 4],
        influential,
        pinned,
    )


def _explained(design: Design, bends: Task, cross: Array) -> Array:
    """The part of the curves' products that the model gives. `cross` has those with its `u`."""
    if not (within := design.within):
        return cross.T @ cross
    groupings, by_level = design.absorbed, np.zeros((len(within.weights), cross.shape[1]))
    for part in design.map(lambda b: (levels_of(groupings, b), bends(b), b.weights)):
        present, sums = level_sums(len(by_level), *part)
        by_level[present] += sums
    # The first coordinate, the constant, is among the effects.
    explained = by_level.T @ within.solve(by_level) + cross[1:].T @ cross[1:]
    return (explained + explained.T) / 2


def _is_sorted(fit: LeastSquares, rises: float, falls: float, fit_steps: float) -> bool:
    """Whether the response runs one way, perhaps in a few stretches, while its fit jumps about.

    `fit_steps` sums the squared steps of the standardised fitted values. Sorting leaves each near
    2 (1 - R²). A series may also run one way, but its predictors usually move more smoothly.
    """
    one_way = max(rises, falls) >= max(20, 9 * min(rises, falls))
    return bool(one_way and fit_steps / (2 * fit.n) > 0.5 * fit.rss / fit.tss)


def _jarque_bera(powers: Array) -> tuple[Outcome, float]:
    """From sums of powers of the standardised residuals. Also gives their skewness."""
    n, (mean, second, third, fourth) = powers[0], powers[1:] / powers[0]
    variance = second - mean**2 if second - mean**2 > 1e-10 else np.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    statistic = n / 6 * (skewness**2 + kurtosis**2 / 4)
    # The size is their excess kurtosis.
    return Outcome("Jarque-Bera", statistic, special.chdtrc(2, statistic), kurtosis), skewness


def _autocorrelation(products: float, squares: float, df: float) -> Outcome:
    """Durbin and Watson's statistic as a correlation, less the mean that the design gives it."""
    if not df:
        return Outcome("lag-1 autocorrelation", np.nan, np.nan, 0.0)
    # Noisy rows that come together give it more variance, which the products' `squares` show.
    z = products / np.sqrt(max(df, squares - products**2 / df))
    size = float(np.clip(products / df, -1, 1))
    return Outcome("lag-1 autocorrelation", z, float(two_sided_p(z, np.inf)), size)


def _koenker(fit: LeastSquares, products: Array, columns: Array, where: str) -> Outcome:
    """Koenker's (1981) form of the Breusch-Pagan test: n R² of the squared residuals."""
    n = products[0, 0]
    centred = products - np.outer(products[0], products[0]) / n
    columns = columns[centred.diagonal()[columns] > 1e-10 * products.diagonal()[columns]]
    explained = centred[-1, columns] @ whitener(centred[np.ix_(columns, columns)])
    if not len(explained) or centred[-1, -1] <= 1e-10 * n:
        return Outcome("Breusch-Pagan", 0.0, 1.0, 0.0, where)
    statistic, df = n * (explained @ explained) / centred[-1, -1], len(explained)
    # Fitting ties the squares together: in a group of two, the residuals are of one size.
    apart = statistic * (fit.df_resid / fit.n if fit.parameters > _CROWDED * fit.n else 1)
    # The size is the standard deviation of the explained variance, as a share of the mean variance.
    size = np.sqrt(max(apart - df, 0) * centred[-1, -1]) / products[0, -1]
    return Outcome("Breusch-Pagan", statistic, special.chdtrc(df, apart), size, where)


def _curve(fit: LeastSquares, left: Array, before: Array, pull: Array, names: list[str]) -> Outcome:
    """The strongest of Ramsey's RESET and each column's square, with Bonferroni's correction."""
    outcomes = []
    trials = [("RESET", "the fitted value", [0, 1])]
    for test, where, columns in trials + [(ADDED_SQUARE, x, [j]) for j, x in enumerate(names, 2)]:
        columns = [j for j in columns if left[j, j] > 1e-9 * before[j]]
        explained = pull[columns] @ whitener(left[np.ix_(columns, columns)])
        q, share = len(explained), min(explained @ explained / fit.df_resid, 1 - 1e-12)
        if 0 < q < fit.df_resid:
            statistic = share / (1 - share) * (fit.df_resid - q) / q
            p_value = f_test_p(statistic, q, fit.df_resid - q)
            # The size is the share of the residual variance that the curve would explain.
            outcomes.append(Outcome(test, statistic, p_value, share, where))
    if not outcomes:
        return Outcome("RESET", np.nan, np.nan, 0.0)
    worst = min(outcomes, key=lambda outcome: (outcome.p_value, -outcome.size))
    return replace(worst, p_value=min(worst.p_value * len(outcomes), 1))


def _lagged_products(design: Design, fit: LeastSquares) -> tuple[float, ...]:
    """Over rows one period apart: the sum of their residuals' products, less what fitting gives.

    Also that sum over the pairs that share no cluster, the sum of squares, and the number of pairs
    in effect. In a panel a pair is of one unit. Where no grouping tells apart the rows of a time,
    they are pooled.
    """
    assert design.time
    time, pairs = design.time, _Pairs(design)
    columns = fit.rank if fit.n * fit.rank <= _MOST_VALUES else 0

    def of_block(block: Block) -> tuple[Array, Array]:
        rows = Whitened.of(fit, block)
        scaled = rows.residual / np.sqrt(fit.rss / fit.df_resid)
        return pairs.rows(block, scaled, rows.u[:, :columns]), block.groups

    values, groups = map(np.concatenate, zip(*design.map(of_block), strict=True))
    periods = time.periods[groups[:, time.grouping.position]]
    units = [0, *(groups[:, unit.position] for unit in time.units)]
    for keys in (unit * (periods.max() + 2) + periods for unit in units):
        order = np.argsort(keys, kind="stable")
        if np.all(steps := np.diff(keys[order])):
            before, after = order[:-1][steps == 1], order[1:][steps == 1]
            in_effect = len(before) * fit.df_resid / (fit.n - 1)
            return *pairs.sums(values[before], values[after]), in_effect
    # The sums of a time share any shock that is common to it, so they are scaled by their own size.
    ids, sums = sum_by(periods, np.column_stack([values[:, pairs.width], np.ones(len(values))]))
    shocks, follows = sums[:, 0] / np.sqrt(sums[:, 1]), np.diff(ids) == 1
    size = row_squares(shocks[None])[0] / len(shocks)
    if size < 1e-12:  # each time has its own effect
        return 0.0, 0.0, 0.0, 0.0
    total = float(shocks[:-1][follows] @ shocks[1:][follows] / size)
    return total, total, 0.0, float(follows.sum())
