"""Least squares against statsmodels, with the rows as the judge where the two differ."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from inferreg.arrays import Array, root, row_squares
from inferreg.crosscheck.checks import AGREEMENT, checked_rows, judged, relative
from inferreg.crosscheck.plain import MOST_DENSE_ROWS, check_bias_reduced, needs_formula
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.grouping import renumbered
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.covariance.series import periods_in, spaced_periods
from inferreg.inference.estimates import Estimates
from inferreg.inference.imputation.pooling import Pooled
from inferreg.inference.regression import NoMaximum, regress
from inferreg.notes import InferregError
from inferreg.results.records import Check
from inferreg.solvers.least_squares import LeastSquares
from inferreg.tuning.fold_data import Columns, FoldData

_EPS = np.finfo(float).eps
_OF_ERRORS = ("standard errors", "intervals", "p-values")


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's product, in NumPy: the judge shares no code with our own extended precision."""
    a_high, b_high = ((v * 134217729.0) - ((v * 134217729.0) - v) for v in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


class Reference:
    """statsmodels on centred, scaled columns: its pseudo-inverse would truncate the raw ones."""

    def __init__(self, block: Block, kept: Array) -> None:
        from statsmodels.regression.linear_model import WLS

        self.block, self.x = block, np.column_stack([np.ones(len(block)), block.x])[:, kept]
        centre = self.x.mean(axis=0) * (kept > 0) * (kept[0] == 0)
        scale = np.sqrt(np.mean((self.x - centre) ** 2, axis=0))
        self.back = np.diag(1 / scale)  # takes their coefficients back to the data's units
        self.back[0] -= centre / scale
        self.model = WLS(block.y, (self.x - centre) / scale, block.weights)
        self.plain = self.model.fit()
        self.coef: Array = self.back @ self.plain.params

    def result(self, ours: Estimates) -> Any:
        """Set to our convention: the covariance, the noise variance and the distribution."""
        kind, use_t = ours.choice.kind, not ours.is_mle
        if kind == "classical":
            scale = self.plain.ssr / (ours.fit.n if ours.is_mle else ours.fit.df_resid)
            return self._with_errors("fixed scale", {"scale": scale}, use_t)
        options: dict[str, Any] = {}
        if kind == "CR1":
            labels = (self.block.groups[:, way.position] for way in ours.design.clusters)
            ways = [np.unique(each, return_inverse=True)[1] for each in labels]
            kind, options = "cluster", {"groups": np.column_stack(ways).squeeze()}
        elif kind == "HAC":
            rule = math.floor(4 * (periods_in(ours.design) / 100) ** (2 / 9))
            lags = rule if ours.choice.lags is None else ours.choice.lags
            options = {"maxlags": lags, "use_correction": False}
            if time := ours.design.time:
                periods = spaced_periods(time, lags)[self.block.groups[:, time.grouping.position]]
                return self._by_period(periods, lags, ours)
        return self._with_errors(kind, options, use_t)

    def _with_errors(self, kind: str, options: dict[str, Any], use_t: bool) -> Any:
        """What `fit` gives, without decomposing the columns again."""
        from statsmodels.regression.linear_model import RegressionResults

        params, bread = self.plain.params, self.plain.normalized_cov_params
        return RegressionResults(self.model, params, bread, 1.0, kind, options, use_t)

    def _by_period(self, periods: Array, lags: int, ours: Estimates) -> Any:
        """Its own form for panels closes wide gaps, so it is given each period's scores."""
        from statsmodels.stats.sandwich_covariance import S_hac_simple

        sums = np.zeros((periods.max() + 1, len(self.coef)))
        np.add.at(sums, periods, self.model.wexog * self.plain.wresid[:, None])
        bread = self.plain.normalized_cov_params
        result = self._with_errors("nonrobust", {}, not ours.is_mle)
        result.cov_params_default = bread @ S_hac_simple(sums, lags) @ bread
        result.df_resid_inference = ours.covariance.df
        return result

    def distance(self, coef: Array) -> float:
        """How far `coef` is from the optimum: one Newton step on an exactly summed gradient."""
        parts = np.column_stack([self.block.y, *_exact_product(self.x, -coef)])
        high = np.array([math.fsum(row) for row in parts.tolist()])
        low = np.array([math.fsum(row) for row in np.column_stack([parts, -high]).tolist()])
        high, lost = _exact_product(high, self.block.weights)
        low = lost + low * self.block.weights
        sums = (np.r_[(*_exact_product(column, high), column * low)] for column in self.x.T)
        gradient = np.array([math.fsum(terms.tolist()) for terms in sums])
        root = self.back @ self.model.pinv_wexog
        return float(np.linalg.norm(np.linalg.solve(self.back, root @ (root.T @ gradient))))

    def rounding(self) -> float:
        """The relative error that float64 can explain in statsmodels' figures."""
        lengths = np.linalg.svd(self.model.wexog, compute_uv=False)
        spread = np.linalg.norm(self.model.wendog) / np.sqrt(self.plain.ssr)
        return float(1e3 * _EPS * (lengths[0] / lengths[-1]) * (lengths[0] / lengths[-1] + spread))


def _refit(whole: Estimates, block: Block, choice: CovarianceChoice) -> Estimates:
    estimates = regress(renumbered(whole.design, block), choice)
    return estimates.as_mle() if whole.is_mle else estimates


def _slant(design: Design, fit: LeastSquares, coef: Array, columns: Columns = None) -> float:
    """How far the residuals of all rows are from orthogonal to the columns, which `fit` has."""

    def of_block(block: Block) -> tuple[Array, float]:
        block = block if columns is None else block.with_columns(columns)
        residual = (block.y - block.x @ coef[1:] - coef[0]) * np.sqrt(block.weights)
        size = np.abs(block.y) + np.abs(block.x) @ np.abs(coef[1:]) + abs(coef[0])
        return residual @ Whitened.of(fit, block).u, float(block.weights @ size**2)

    gradient, size = design.total(of_block)
    return math.hypot(*gradient) / (math.sqrt(size) or 1)


def _by_formula(name: str, ours: Estimates, seed: int) -> list[Check]:
    block, detail = ours.design.sample(MOST_DENSE_ROWS, seed)[0], ""
    if len(block) < ours.design.n_obs:
        detail = f"Both refitted to a random {len(block):,} of the {ours.design.n_obs:,} rows."
        try:
            ours = _refit(ours, block, ours.choice)
        except InferregError:
            return []
    reference = Reference(block, ours.fit.kept)
    if reference.rounding() > 1e-5:
        return []
    x, back = reference.model.exog, reference.back
    return list(check_bias_reduced(name, ours, x, block.y, block.weights, back, detail))


def check_linear(name: str, ours: Estimates, seed: int, level: float) -> list[Check]:
    if needs_formula(ours):  # statsmodels lacks these errors, so it checks the classical ones
        classical = ours.with_errors(CovarianceChoice())
        checks = check_linear(name, classical.as_mle() if ours.is_mle else classical, seed, level)
        for i, check in enumerate(checks):
            if check.quantity in _OF_ERRORS:
                checks[i] = replace(check, quantity=f"classical {check.quantity}")
        return [*checks, *_by_formula(name, ours, seed)]
    (block, detail), checks = checked_rows(ours.design, seed), []
    choice, pinned = ours.choice, Whitened.of(ours.fit, block).leverage == 1
    if choice.kind in ("HC2", "HC3") and pinned.any():
        block = block.take(np.flatnonzero(~pinned))
        detail += " Without the rows of leverage 1, where statsmodels divides by zero."
    if detail:
        claim = "The residuals of all rows are orthogonal to the columns."
        checks = [judged(name, "optimality", _slant(ours.design, ours.fit, ours.fit.coef), claim)]
        try:
            ours = _refit(ours, block, choice)
        except NoMaximum:
            return checks
    reference = Reference(block, ours.fit.kept)
    differences = _differences(ours, reference, level)
    checks += [judged(name, quantity, gap, detail.strip()) for quantity, gap in differences.items()]
    if all(gap <= AGREEMENT for gap in differences.values()):
        return checks
    printed = ours.table(level)["estimate"].to_numpy()
    if not reference.distance(printed) <= reference.distance(reference.coef):
        return checks
    limit, why = reference.rounding(), "On the rows, our coefficients are nearer the optimum."
    for i, check in enumerate(checks):
        # Better coefficients vouch for the other figures only as far as rounding can reach.
        explained = check.quantity == "coefficients" or check.difference <= limit
        if check.status == "disagrees" and check.quantity in differences and explained:
            detail = f"{check.detail} {why}".strip()
            checks[i] = replace(check, status="reference_unreliable", detail=detail)
    return checks


def _differences(ours: Estimates, reference: Reference, level: float) -> dict[str, float]:
    table = ours.table(level)
    unit = np.sqrt(row_squares(ours.loadings))  # a standard error, for each unit of noise
    if not ours.fit.rss:  # beyond the coefficients, statsmodels prints rounding noise
        size = 1e-3 * np.linalg.norm(reference.model.wendog) * unit
        return {"coefficients": relative(table["estimate"], reference.coef, size)}
    # Where we give no robust error, statsmodels' is noise or a number that we warn against.
    known = table["std_error"].notna().to_numpy() | (ours.choice.kind == "classical")
    error = np.sqrt(reference.plain.scale) * unit
    differences = {"coefficients": relative(table["estimate"].to_numpy(), reference.coef, error)}
    if known.any():
        test, table = reference.result(ours).t_test(reference.back[known]), table[known]
        ends = table[["conf_low", "conf_high"]].to_numpy()
        logs = np.log(np.maximum([table["p_value"].to_numpy(), np.ravel(test.pvalue)], 1e-280))
        differences |= {
            "standard errors": relative(table["std_error"].to_numpy(), np.ravel(test.sd)),
            "intervals": relative(ends, test.conf_int(1 - level), error[known, None]),
            "p-values": relative(logs[0], logs[1], 1.0),
        }
    return differences | {"log-likelihood": relative(ours.log_likelihood, reference.plain.llf, 1.0)}


def check_selected(name: str, by_fold: FoldData, coef: Array, seed: int) -> list[Check]:
    """That the coefficients are those of least squares on the columns that they use."""
    design, columns = by_fold.design, np.flatnonzero(coef[1:])
    block, subset = checked_rows(design, seed)
    kept = np.r_[np.zeros(int(design.encoding.intercept), dtype=int), columns + 1]
    if not len(kept):
        return []
    if subset:
        least = by_fold.least_squares(by_fold.everything, columns)
        slant = _slant(design, least, coef[np.r_[0, columns + 1]], columns)
        detail = "The residuals of all rows are orthogonal to the selected columns."
        return [judged(name, "optimality", slant, detail)]
    reference = Reference(block, kept)
    gap = (reference.x @ (coef[kept] - reference.coef)) * np.sqrt(block.weights)
    difference = float(np.linalg.norm(gap) / (np.linalg.norm(reference.model.wendog) or 1))
    return [judged(name, "fitted values", difference, "Least squares on the selected terms.")]


def _classical(pooled: Pooled, number: int) -> tuple[Array, Array, float]:
    """One set's coefficients, their variances, and the rounding in those."""
    ours = pooled.each[number]
    # They are statsmodels', unless there are groups: its fit of those is checked on the first set.
    if pooled.groups:
        return ours.coef, ours.covariance.variance * row_squares(ours.loadings), 0.0
    theirs = Reference(pooled.imputations.completed(number).gather(), ours.fit.kept)
    variances = np.diag(theirs.back @ theirs.plain.cov_params() @ theirs.back.T)
    return theirs.coef, variances, 0.0 if number else theirs.rounding()


def check_pooled(name: str, pooled: Pooled, first: list[Check], seed: int) -> list[Check]:
    where = "On the first completed data set."
    checks = [replace(check, detail=f"{where} {check.detail}".strip()) for check in first]
    if pooled.is_ml or checked_rows(pooled.design, seed)[1] or not pooled.fit.rss:
        return checks
    m = len(pooled.each)
    coefs, variances, rounding = zip(*(_classical(pooled, i) for i in range(m)), strict=True)
    errors = np.sqrt(np.mean(variances, axis=0) + (1 + 1 / m) * np.var(coefs, axis=0, ddof=1))
    ours = root(pooled.under(CovarianceChoice()).variances(pooled.loadings))
    gaps = {"pooled coefficients": relative(pooled.coef, np.mean(coefs, axis=0), errors)}
    gaps["pooled standard errors"] = relative(ours, errors)
    # Where statsmodels' own rounding is too coarse for our standard, it is no judge of the pooling.
    judges = {what: gap for what, gap in gaps.items() if not 1e-8 < gap <= max(rounding)}
    whose, against = ("our", "formula") if pooled.groups else ("statsmodels'", "statsmodels")
    detail = f"Rubin's rules, over {whose} classical fits to every completed data set."
    pooling = (judged(name, what, gap, detail) for what, gap in judges.items())
    return [*checks, *(replace(check, against=against) for check in pooling)]
