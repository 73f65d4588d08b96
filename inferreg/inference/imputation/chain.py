"""Chained equations that agree with the model being fitted.

Bartlett, Seaman, White and Carpenter (2015), "Multiple imputation of covariates by fully
conditional specification: accommodating the substantive model". A missing value is drawn in
proportion to its probability given the other predictors, times the likelihood of the row's
response under the formula. So a square or an interaction follows its columns, and also shapes them.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from inferreg.arrays import Array, ratio
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.formula.encoding import Encoding
from inferreg.data.rows.inputs import InputRows
from inferreg.inference.covariance.scores import membership
from inferreg.inference.estimates import Estimates, Estimator, less_groups
from inferreg.inference.imputation.conditionals import Conditionals, Variable

_REDUNDANT = 1e-11  # of a column's variance
_CANDIDATES = 20  # for a value that the formula bends; random steps then refine the choice
_STEPS = (0.3, 0.03, 0.003)  # in deviations
_TURNS = 4  # in which a group's gaps in one column are drawn
_NEIGHBOURS = 10  # rows of like fitted value, one of which lends a response its residual


class _Terms:
    """The terms that use one predictor, in the rows that lack it."""

    def __init__(self, encoding: Encoding, variable: Variable, rows: Array) -> None:
        at = [i for i, t in enumerate(encoding.terms) if variable.name in encoding.columns_of(t)]
        self.encoding = replace(encoding, terms=tuple(encoding.terms[i] for i in at))
        self.columns = np.array([j for i in at for j in encoding.spans[i]], dtype=int)
        self.variable, self.rows = variable, rows
        self.factors = {i: encoding.factors[i] for t in self.encoding.terms for i in t.factors}
        self.inputs = [item.name for item in encoding.inputs_of(self.factors)]

    @property
    def is_linear(self) -> bool:
        """In the variable's own scale, with the other predictors fixed."""
        name, is_logged = self.variable.name, self.variable.is_logged
        nodes = {i: f.node for i, f in self.factors.items() if name in f.node.columns()}
        unscaled = (node.args[0] if node.op == "scale" else node for node in nodes.values())
        once = all(len(nodes.keys() & set(term.factors)) == 1 for term in self.encoding.terms)
        return once and all(n.log_base if is_logged else n.op == "column" for n in unscaled)

    def at(self, inputs: InputRows, values: Array) -> Array:
        """Their columns, with the predictor at these values; NaN where they do not exist."""
        known = {name: inputs.values[name][self.rows] for name in self.inputs}
        rows = InputRows(inputs.items, known | {self.variable.name: values}, len(values))
        found = {i: factor.values(rows) for i, factor in self.factors.items()}
        x = self.encoding.matrix(found, slice(None), rows.size)
        for i in (i for i, factor in self.factors.items() if factor.categorical):
            x[found[i] < 0] = np.nan
        return x


def _chosen(scores: Array, rng: np.random.Generator) -> Array:
    """In each row, a column with probability in proportion to the exponential of its score."""
    return np.asarray(np.argmax(scores + rng.gumbel(size=scores.shape), axis=1))


def related(design: Design) -> list[Grouping]:
    """The groups within which rows are alike: those that have effects, and the clusters."""
    return list({g.name: g for g in (*design.clusters, *design.groupings)}.values())


def _variance_ratio(residuals: Array, weights: Array, clusters: Array) -> float:
    """Of the clusters' levels to the noise, by the analysis of variance."""
    sizes = np.bincount(clusters, weights)
    means = np.nan_to_num(ratio(np.bincount(clusters, weights * residuals), sizes))
    groups = np.count_nonzero(sizes)
    within = weights @ (residuals - means[clusters]) ** 2 / max(len(residuals) - groups, 1)
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 - (groups - 1) * within
    share = ratio(between, within * (sizes.sum() - sizes @ sizes / sizes.sum()))
    return float(np.clip(np.nan_to_num(share), 0, 1e6))


class Chain:
    """`block` and `inputs` start with any values in the `gaps`, and are changed in place."""

    def __init__(
        self,
        design: Design,
        block: Block,
        inputs: InputRows,
        gaps: Mapping[str, Array],
        has_response: Array,
        estimator: Estimator,
        rng: np.random.Generator,
    ) -> None:
        encoding, self._design, self._estimator = design.encoding, design, estimator
        self._levels = [block.groups[:, grouping.position] for grouping in related(design)]
        self._ratio = 0.0  # of the variance between clusters to that within them
        variables = {name: Variable.of(name, inputs, encoding) for name in inputs.values}
        self.block, self.inputs, self.has_response, self.rng = block, inputs, has_response, rng
        self.conditionals = Conditionals(variables, inputs, self._levels)
        turns = ((name, rows) for name in gaps for rows in self._turns(np.flatnonzero(gaps[name])))
        self.terms = [_Terms(encoding, variables[name], rows) for name, rows in turns]
        self._effects = np.zeros(len(block))  # of each row's groups
        self._intercept = encoding.intercept
        self._shift = np.r_[block.x.mean(axis=0), block.y[has_response].mean()] * encoding.intercept
        is_open = np.any([~has_response, *gaps.values()], axis=0)
        self._open = np.flatnonzero(is_open & has_response)
        self._settled = self._products(np.flatnonzero(~is_open))
        self._draw_model()

    def _turns(self, rows: Array) -> list[Array]:
        """A value is drawn given those of its group, so few of a group are drawn at once."""
        if not self._levels:
            return [rows] if len(rows) else []
        finest = max(self._levels, key=np.max)
        turn = pd.Series(rows).groupby(finest[rows]).cumcount().to_numpy() % _TURNS
        return [rows[turn == i] for i in np.unique(turn)]

    def _table(self, rows: Array) -> Array:
        """[1, x, y], less the shift."""
        table = np.empty((len(rows), len(self._shift) + 1))
        table[:, 0], table[:, -1] = self._intercept, self.block.y[rows] - self._shift[-1]
        np.subtract(self.block.x[rows], self._shift[:-1], out=table[:, 1:-1])
        return table

    def _products(self, rows: Array) -> Array:
        table = self._table(rows)
        table *= np.sqrt(self.block.weights[rows])[:, None]
        return np.asarray(table.T @ table)

    def _draw_model(self) -> None:
        """The coefficients and the noise, from the rows that have a response."""
        if self._design.groupings:
            self._draw_with_groups(self._estimator(self._design.with_rows(self.block)))
        elif self._levels:
            self._draw_with_clusters(self._levels[0])
        else:
            self._draw_coefficients(self._settled + self._products(self._open))

    def _draw_coefficients(self, products: Array) -> None:
        scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))[:-1]
        upper, order, rank, _ = dpstrf(products[:-1, :-1] / np.outer(scale, scale), _REDUNDANT)
        upper, kept, n = upper[:rank, :rank], order[:rank] - 1, int(self.has_response.sum())
        effects = solve_triangular(upper, products[-1, kept] / scale[kept], trans="T")
        rss = max(products[-1, -1] - effects @ effects, 1e-14 * products[-1, -1], 1e-300)
        self._sigma = np.sqrt(rss / self.rng.chisquare(n - len(effects)))
        effects += self._sigma * self.rng.standard_normal(rank)
        self._coef = np.zeros(len(scale))
        self._coef[kept] = solve_triangular(upper, effects) / scale[kept]

    def _draw_with_clusters(self, clusters: Array) -> None:
        """A random intercept stands for what a cluster's rows share. Each has a response."""
        table, weights = self._table(np.arange(len(clusters))), self.block.weights
        sums = membership(clusters, clusters.max() + 1) @ (table * weights[:, None])
        shrinkage = self._ratio / (1 + self._ratio * np.bincount(clusters, weights))
        products = self._settled + self._products(self._open)
        self._draw_coefficients(products - (sums.T * shrinkage) @ sums)
        misses, shocks = np.r_[-self._coef, 1], self.rng.standard_normal(len(sums))
        effects = shrinkage * (sums @ misses) + self._sigma * np.sqrt(shrinkage) * shocks
        self._effects = effects[clusters]
        self._ratio = _variance_ratio(table @ misses, weights, clusters)
        self.conditionals.follow(self._effects)

    def _draw_with_groups(self, estimates: Estimates) -> None:
        """Also the groups' effects, given the coefficients. Their variances stay as estimated."""
        fit, groups, block, rng = estimates.fit, estimates.groups, self.block, self.rng
        assert groups
        self._sigma = estimates.sigma * np.sqrt(fit.df_resid / rng.chisquare(fit.df_resid))
        move = fit.basis @ rng.standard_normal(fit.rank) * self._sigma
        self._coef = np.r_[0, fit.coef[1:] + move[1:]]
        common, tables = rng.standard_normal(groups.tables[0].shared.shape[2]), []
        for table in groups.tables:
            sizes, axes = np.linalg.eigh(table.variance)
            shocks = np.sqrt(np.maximum(sizes, 0)) * rng.standard_normal(sizes.shape)
            errors, taken = np.einsum("gij,gj->gi", axes, shocks), table.taken.copy()
            taken[..., -1] += self._sigma * (errors + table.shared @ common)
            tables.append(replace(table, taken=taken))
        rows = less_groups(self._design, replace(groups, tables=tuple(tables)), block)
        fitted = (rows.x - groups.centre[:-1]) @ self._coef[1:] + groups.centre[-1] + rows.taken
        fitted += rows.one * move[0]
        self._effects = fitted - self._shift[-1] - (block.x - self._shift[:-1]) @ self._coef[1:]
        self.conditionals.follow(self._effects)

    def _residuals(self, rows: Array) -> Array:
        return self._table(rows) @ np.r_[-self._coef, 1] - self._effects[rows]

    def _redraw(self, terms: _Terms) -> Array:
        rows, variable, rng = terms.rows, terms.variable, self.rng
        coef = self._coef[terms.columns + 1]
        # What these terms have to explain, and how closely, in each row.
        target = self._residuals(rows) + self.block.x[np.ix_(rows, terms.columns)] @ coef
        precision = self.has_response[rows] * self.block.weights[rows] / self._sigma**2

        def misses(values: Array) -> Array:
            return np.asarray(target - terms.at(self.inputs, values) @ coef)

        def likelihood(values: Array) -> Array:
            return np.nan_to_num(-precision * misses(values) ** 2 / 2, nan=-np.inf, neginf=-np.inf)

        if (levels := variable.levels) is not None:
            scores = self.conditionals.log_shares(variable.name, rows, rng)
            for k in range(len(levels)):
                scores[:, k] += likelihood(levels[np.full(len(rows), k)])
            return np.asarray(levels[_chosen(scores, rng)])
        mean, deviation = self.conditionals.normal(variable.name, rows, rng)

        def value(u: Array) -> Array:
            return variable.restored(mean + deviation * u)

        if terms.is_linear:
            miss = misses(value(np.zeros(len(rows))))
            slope = miss - misses(value(np.ones(len(rows))))
            sharpness = 1 + precision * slope**2
            noise = rng.standard_normal(len(rows)) / np.sqrt(sharpness)
            return value(precision * slope * miss / sharpness + noise)
        tried = rng.standard_normal((_CANDIDATES, len(rows)))
        tried[0] = (self.conditionals.standard(variable.name, rows) - mean) / deviation
        scores = np.array([likelihood(value(u)) for u in tried])
        best = _chosen(scores.T, rng), np.arange(len(rows))
        u, score = tried[best], scores[best] - tried[best] ** 2 / 2
        for step in _STEPS:
            moved = u + step * rng.standard_normal(len(rows))
            moved_score = likelihood(value(moved)) - moved**2 / 2
            is_taken = moved_score - score > np.log(rng.random(len(rows)))
            u, score = np.where(is_taken, moved, u), np.where(is_taken, moved_score, score)
        return value(u)

    def cycle(self) -> None:
        for terms in self.terms:
            with np.errstate(over="ignore", invalid="ignore"):
                values, name = self._redraw(terms), terms.variable.name
                x, before = terms.at(self.inputs, values), self.inputs.values[name][terms.rows]
            is_defined = np.isfinite(x).all(axis=1)
            values = np.where(is_defined, values, before)
            self.block.x[np.ix_(terms.rows[is_defined], terms.columns)] = x[is_defined]
            self.inputs.values[name][terms.rows] = values
            self.conditionals.update(name, terms.rows, values)
        self._draw_model()

    def responses(self) -> Array:
        """For the rows without one: the fit, plus the residual of a row with a like fit.

        That keeps any bend or unequal noise that the model misses. The lenders are resampled, so
        that the imputations also vary by how little is known of those.
        """
        seen, lacking = np.flatnonzero(self.has_response), np.flatnonzero(~self.has_response)
        y, root = self.block.y, np.sqrt(self.block.weights)
        if not len(lacking):
            return y[:0]
        seen = self.rng.choice(seen, len(seen))
        residuals = self._residuals(seen)
        fitted, expected = y[seen] - residuals, y[lacking] - self._residuals(lacking)
        order = np.lexsort((self.rng.random(len(seen)), fitted))
        tie = 1e-9 * np.ptp(y[seen])
        # Among rows of one fitted value, as in a model of labels alone, any may lend.
        low, high = (np.searchsorted(fitted[order], expected + side) for side in (-tie, tie))
        place, span = self.rng.integers(low, high, endpoint=True), min(_NEIGHBOURS, len(seen))
        first = np.clip(place - span // 2, 0, len(seen) - span)
        lenders = order[first + self.rng.integers(span, size=len(lacking))]
        return np.asarray(expected + (residuals * root[seen])[lenders] / root[lacking])
