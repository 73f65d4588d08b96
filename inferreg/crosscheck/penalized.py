"""Penalised fits against their optimality conditions on the rows, and against statsmodels.

statsmodels' coordinate descent can stop at a wrong lasso solution and call it converged, so the
conditions are the certificate, and its objective is only something that ours must not exceed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, root, row_squares
from inferreg.crosscheck.checks import AGREEMENT, checked_rows, judged, relative
from inferreg.crosscheck.plain import by_formula
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.folds import UNDIVIDED
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.covariance.sandwich import LEVERAGE_POWER
from inferreg.inference.estimates import Estimates
from inferreg.inference.regression import regress
from inferreg.results.records import Check
from inferreg.tuning.fold_data import divide
from inferreg.tuning.lambdas import Tuned
from inferreg.tuning.penalties import fit_path

OPTIMALITY = 1e-6
_MOST_COORDINATES = 100  # that statsmodels may move; each costs it a Python-level model
_SWEEPS = 3
_AGREEMENT = 1e-6
_STATIONARY = 1e-3  # degrees of freedom


def _sums(pivot: Array, coef: Array, block: Block) -> tuple[Array, Array, Array]:
    """Sums of w, w z and w z² over z = [1, x, residual] less a shift, and of w z times residual."""
    shifted = block.x - pivot[:-1]
    level = pivot[-1] - pivot[:-1] @ coef[1:] - coef[0]
    residual = (block.y - pivot[-1]) - shifted @ coef[1:] + level
    z = np.column_stack([np.ones(len(block)), shifted, block.y - pivot[-1]])
    return block.weights @ z, block.weights @ z**2, (block.weights * residual) @ z


class RowObjective:
    """The problem as the rows state it, with nothing taken from the moments that solved it."""

    def __init__(self, fit: Tuned, design: Design, coef: Array) -> None:
        scaling, pivot = fit.path.problem.scaling, design.pivot
        first, second, pull = design.total(partial(_sums, pivot, coef))
        mean, square, pull = first[1:] / first[0], second[1:] / first[0], pull / first[0]
        deviation = np.sqrt(np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0))
        self.centre = (mean + pivot) * scaling.intercept  # of [x, y]
        fallback = np.where(pivot[:-1] * (not scaling.intercept), np.abs(pivot[:-1]), 1)
        self.scale = np.where(deviation[:-1] > 0, deviation[:-1], fallback) ** scaling.standardize
        self.spread = deviation[-1] or abs(pivot[-1]) or 1.0  # of the response
        factors = scaling.penalty_factors(design.width)
        self.left_out = np.isinf(factors)
        penalty = fit.lam * np.where(self.left_out, 1, factors)
        self.l1, self.l2 = np.outer(fit.path.penalty.shares, penalty)
        centred = pull[1:-1] + (pivot - self.centre)[:-1] * pull[0]
        self.gradient = centred / self.scale * ~self.left_out  # of the loss, negated
        self.mean_residual = pull[0] * scaling.intercept

    def violations(self, b: Array) -> Array:
        smooth = self.gradient - self.l2 * b
        return np.where(b != 0, np.abs(smooth - self.l1 * np.sign(b)), np.abs(smooth) - self.l1)

    def rows(self, block: Block) -> tuple[Array, Array]:
        """Centred, so that statsmodels has no intercept to penalise; weighted; and scaled."""
        root = np.sqrt(block.weights / block.weights.mean())
        z = (block.x - self.centre[:-1]) / self.scale * ~self.left_out
        return z * root[:, None], (block.y - self.centre[-1]) * root

    def value(self, z: Array, y: Array, b: Array) -> float:
        return float(np.mean((y - z @ b) ** 2) / 2 + self.l1 @ np.abs(b) + self.l2 @ b**2 / 2)


def _optimality(name: str, fit: Tuned, objective: RowObjective, b: Array) -> Check:
    violations, yardstick = objective.violations(b), fit.lam * fit.path.penalty.shares[0]
    detail = "The KKT conditions, recomputed from all rows, relative to lambda."
    violations = violations / fit.path.problem.strength**2
    if fit.path.relaxed:
        violations = np.abs(objective.gradient[b != 0])
    if fit.path.relaxed or not yardstick:
        yardstick, detail = objective.spread, "The gradient, recomputed from all rows."
        if not fit.path.problem.scaling.standardize:
            yardstick *= fit.path.problem.deviation.max() or 1
    worst = violations.max(initial=0) / yardstick
    worst = max(worst, abs(objective.mean_residual) / objective.spread)
    return judged(name, "optimality", worst, detail, OPTIMALITY)


def check_penalized(name: str, design: Design, fit: Tuned, coef: Array, seed: int) -> list[Check]:
    objective = RowObjective(fit, design, coef)
    checks = [_optimality(name, fit, objective, coef[1:] * objective.scale)]
    if fit.path.relaxed or not fit.lam:
        return checks
    block, detail = checked_rows(design, seed)
    if detail:
        design = design.with_rows(block)
        problem = divide(design, UNDIVIDED).problem((0,), fit.path.problem.scaling)
        coef = fit_path(problem, np.array([fit.lam]), fit.path.penalty).coefs()[0]
        objective = RowObjective(fit, design, coef)
    compare = _by_descent if fit.path.penalty.selects else _by_ridge
    try:
        check = compare(name, fit, objective, block, coef[1:] * objective.scale)
    except np.linalg.LinAlgError:  # statsmodels cannot solve for unpenalised terms that repeat
        return checks
    return [*checks, replace(check, detail=f"{detail} {check.detail}".strip())]


def _by_ridge(name: str, fit: Tuned, objective: RowObjective, block: Block, b: Array) -> Check:
    from statsmodels.regression.linear_model import OLS

    z, y = objective.rows(block)
    scaling = fit.path.problem.scaling
    alpha = objective.l2 if scaling.free or scaling.factors else fit.lam
    theirs = OLS(y, z, hasconst=False).fit_regularized(alpha=alpha, L1_wt=0).params
    floor = max(np.abs(theirs).max(), 1e-8 * objective.spread)
    check = judged(name, "coefficients", relative(b, theirs, floor))
    gradients = (z.T @ (y - z @ v) / len(y) - objective.l2 * v for v in (b, theirs))
    ours, others = (np.abs(gradient).max() for gradient in gradients)
    if check.status == "disagrees" and ours < others:
        return replace(check, status="reference_unreliable", detail="Our gradient is the smaller.")
    return check


def _by_descent(name: str, fit: Tuned, objective: RowObjective, block: Block, b: Array) -> Check:
    """The objective is convex, so if coordinate descent cannot improve on a point, nothing can."""
    from statsmodels.regression.linear_model import OLS

    z, y = objective.rows(block)
    order = np.argsort(-objective.violations(b), kind="stable")
    moved = np.sort(order[np.count_nonzero(z, axis=0)[order] > 0][:_MOST_COORDINATES])
    theirs = b.copy()
    if len(moved):
        model = OLS(y - z @ b + z[:, moved] @ b[moved], z[:, moved], hasconst=False)
        alpha, share = (objective.l1 + objective.l2)[moved], fit.path.penalty.shares[0]
        descend = partial(model.fit_regularized, alpha=alpha, L1_wt=share, maxiter=_SWEEPS)
        theirs[moved] = descend(start_params=b[moved].copy()).params
    ours, others = objective.value(z, y, b), objective.value(z, y, theirs)
    part = "" if len(b) <= _MOST_COORDINATES else f", in the {len(moved)} least settled terms"
    detail = f"statsmodels' coordinate descent, started from our solution{part}."
    check = judged(name, "objective", relative(ours, others, 1e-20 * objective.spread**2), detail)
    if check.difference > AGREEMENT and ours < others:
        detail += " Ours is the smaller."
        return replace(check, status="reference_unreliable", detail=detail)
    return check


_NULL = 1e-10  # an eigenvalue of a group's correlations
_ROUNDING = 16 * np.finfo(float).eps


def _violation(products: Array, gradient: Array, b: Array, lam: float, spread: float) -> float:
    """Less what rounding in the group's own cross-products can explain."""
    values, vectors = np.linalg.eigh(products)
    lengths, vectors = np.sqrt(values[values > _NULL]), vectors[:, values > _NULL]
    pull, theta = gradient @ vectors / lengths, b @ vectors * lengths
    limit = lam * np.sqrt(len(lengths))
    if not 0 < limit < np.inf:
        return 0.0
    rounding = _ROUNDING * spread / lengths.min() ** 2
    if not theta.any():
        return float((np.linalg.norm(pull) - rounding) / limit - 1)
    return float((np.linalg.norm(pull - limit * theta / np.linalg.norm(theta)) - rounding) / limit)


def check_group_lasso(
    name: str, design: Design, fit: Tuned, coef: Array, groups: Sequence[Sequence[int]]
) -> list[Check]:
    if fit.path.relaxed or not fit.lam:
        return check_penalized(name, design, fit, coef, 0)
    rows, free = RowObjective(fit, design, coef), fit.path.problem.free
    centre, scale = rows.centre[:-1], rows.scale

    def of_block(block: Block) -> tuple[Array, ...]:
        z = (block.x - centre) / scale * np.sqrt(block.weights)[:, None]
        return block.weights.sum(), *(z[:, members].T @ z[:, members] for members in groups)

    weight, *products = design.total(of_block)
    b, violations = coef[1:] * rows.scale, [abs(rows.mean_residual) / rows.spread]
    violations += np.abs(rows.gradient[free] / fit.lam).tolist()
    for members, block in zip(map(list, groups), products, strict=True):
        state = block / weight, rows.gradient[members], b[members]
        violations.append(_violation(*state, rows.l1[members[0]], rows.spread))
    detail = "The KKT conditions of each group, recomputed from all rows, relative to its penalty."
    return [judged(name, "optimality", float(np.max(violations)), detail, OPTIMALITY)]


def check_additive(name: str, estimates: Estimates, seed: int) -> list[Check]:
    """statsmodels gets the penalty as further rows. Absorbed effects are out of them already."""
    from statsmodels.regression.linear_model import OLS

    block, subset = checked_rows(design := estimates.design, seed)
    fit = estimates.fit
    if subset:
        fit = regress(replace(design.with_rows(block), within=None), CovarianceChoice()).fit
    ridge = np.zeros(len(fit.coef)) if fit.ridge is None else fit.ridge
    x = np.column_stack([np.ones(len(block)), block.x - fit.shift[1:-1]])
    x, y = (x.T * np.sqrt(block.weights)).T, (block.y - fit.shift[-1]) * np.sqrt(block.weights)
    rows = np.vstack([x, np.diag(np.sqrt(ridge))[ridge > 0]])[:, fit.kept]
    units = np.sqrt(row_squares(rows.T))
    theirs = OLS(np.r_[y, np.zeros(len(rows) - len(y))], rows / units).fit(method="qr")
    coef, variances = np.zeros((2, len(ridge)))
    coef[fit.kept] = theirs.params / units
    variances[fit.kept] = theirs.normalized_cov_params.diagonal() / units**2
    df = fit.rank + fit.absorbed - ridge @ variances
    noise = np.sum(theirs.resid[: len(y)] ** 2) / (len(y) - df)
    errors, ours = root(noise * variances), root(fit.rss / fit.df_resid * row_squares(fit.basis))
    gaps = {"coefficients": relative(fit.shifted_coef, coef, root(np.mean(y**2) * variances))}
    if fit.rss > 1e-12 * fit.tss:
        kind = "classical " * estimates.choice.robust
        gaps[f"{kind}standard errors"] = relative(ours, errors)
    gaps["effective degrees of freedom"] = relative(fit.parameters, df)
    checks = [judged(name, quantity, gap, subset, _AGREEMENT) for quantity, gap in gaps.items()]
    stated, bread = estimates.covariance, theirs.normalized_cov_params
    if stated.kind in LEVERAGE_POWER and not (subset or design.within or np.any(stated.blind)):
        pulls, residuals = rows / units @ bread, theirs.resid[: len(y)]
        room = 1 - np.sum(pulls * rows / units, axis=1)[: len(y)]
        squares = residuals**2 / room ** (2 * LEVERAGE_POWER[stated.kind])
        squares *= len(y) / (len(y) - df) if stated.kind == "HC1" else 1
        plain = np.r_[squares, np.full(len(rows) - len(y), noise)] @ pulls**2 / units**2
        gap = relative(stated.variances(fit.basis[fit.kept]), plain)
        checks.append(by_formula(name, f"{stated.kind} standard errors", gap, "", _AGREEMENT))
    if not (bends := [np.add(span, 1) for span in design.encoding.bends]) or len(gaps) < 3:
        return checks
    # At REML's maximum each smooth's penalty, over the noise, equals its df beyond a line.
    excess = ridge * (coef**2 / noise + variances) - 1
    slope = max(abs(excess[columns].sum()) for columns in bends)
    return [*checks, judged(name, "optimality", slope, subset, _STATIONARY)]
