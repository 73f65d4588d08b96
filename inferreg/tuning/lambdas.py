"""Choosing lambda, and the mix of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem, Scaling
from inferreg.tuning import penalties
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.penalties import FOLD_TOLERANCE, LASSO, Path, Penalty, fit_path, mixture
from inferreg.tuning.validation import Curve, cross_validate, leave_one_out

_MOST_USED = 0.6  # of the rows, by a first fit that selects; beyond it, GCV is erratic
INNER_FOLDS, _MANY_COLUMNS, _MANY_ROWS = 3, 100, 1_000
Outer = tuple[int, ...] | None  # the folds of an outer training set; None for all


@dataclass(frozen=True)
class Tuned:
    path: Path
    index: int  # of the chosen lambda
    curve: Curve | None = None
    fold_violation: float = 0.0

    @property
    def is_lasso(self) -> bool:
        path = self.path
        return path.penalty == LASSO and not (path.relaxed or path.problem.scaling.factors)

    @property
    def lam(self) -> float:
        return float(self.path.lambdas[self.index])

    @property
    def b(self) -> Array:
        return self.path.b[self.index]

    @property
    def coef(self) -> Array:
        return self.path.coefs([self.index])[0]


@dataclass(frozen=True)
class LambdaSearch:
    """A penalised model, and how its lambda is to be chosen."""

    penalties: tuple[Penalty, ...]
    scaling: Scaling = field(default_factory=Scaling)
    lam: float | None = None
    lambdas: tuple[float, ...] | None = None  # decreasing
    rule: str = "min"
    relax: bool = False
    leave_one_out: bool = False
    unit_free: bool = False  # the mixes are those for a response of unit deviation
    pilot: Penalty | None = None  # of a first fit, from which each training set learns its factors
    inner_folds: int = 0  # that an outer training set's folds are merged into, if they are

    def for_comparison(self, data: FoldData) -> "LambdaSearch":
        """With fewer inner folds, if paths are slow and the rows so many that it hardly matters."""
        n, p, folds = data.design.n_obs, data.design.width, data.folds
        is_slow = self.lam is None and self.penalties[0].selects and p > _MANY_COLUMNS
        can_merge = not folds.forward and len(folds.tested) > INNER_FOLDS + 1
        is_merged = is_slow and can_merge and n >= max(INNER_FOLDS * p, _MANY_ROWS)
        return replace(self, inner_folds=INNER_FOLDS if is_merged else 0)

    def problem(self, data: FoldData, training: Sequence[int]) -> Problem:
        problem = data.problem(training, self.scaling)
        if self.pilot is None:
            return problem
        factors = _adaptive_factors(problem, self.pilot)
        return data.problem(training, replace(self.scaling, factors=factors))

    def tune(self, data: FoldData, within: Outer = None) -> Tuned:
        """Fit to all folds; or to those `within` an outer training set, seeing no others."""
        problem = self.problem(data, within or data.everything)
        if self.lam is not None and len(self.penalties) == 1:
            return self._fixed(problem, whole_path=within is None)
        mixes = self.penalties
        if self.unit_free:
            unit = float(np.sqrt(problem.yy) or 1)
            mixes = tuple(mixture(penalty.shares[0], unit) for penalty in mixes)
        fits = [self._validated(data, within, problem, penalty) for penalty in mixes]
        return min(fits, key=lambda fit: fit.curve.mse.min() if fit.curve else 0)

    def fit(self, data: FoldData, within: tuple[int, ...]) -> Array:
        return self.tune(data, within).coef

    def _fixed(self, problem: Problem, whole_path: bool) -> Tuned:
        (penalty,), lam = self.penalties, np.array([self.lam])
        grid = np.array(self.lambdas or ())
        if whole_path and not self.lambdas:
            grid = penalty.grid(problem)
            grid = grid[grid > lam * (1 + 1e-9)]
        lambdas = np.union1d(grid, lam)[::-1]
        path = fit_path(problem, lambdas, penalty, self.relax)
        return Tuned(path, int(np.argmax(lambdas == lam)))

    def _validated(
        self, data: FoldData, within: Outer, problem: Problem, penalty: Penalty
    ) -> Tuned:
        given = self.lambdas if self.lam is None else (self.lam,)
        lambdas = np.array(given) if given else penalty.grid(problem)
        violations = [0.0]

        def curve_over(lambdas: Array) -> Curve:
            if self.leave_one_out and within is None:
                return leave_one_out(data.design, problem, lambdas, data.weights.sum())

            def candidates(training: tuple[int, ...]) -> Array:
                fold = self.problem(data, training)
                path = fit_path(fold, lambdas, penalty, self.relax, FOLD_TOLERANCE)
                violations.append(float(path.violation.max()))
                return path.coefs()

            splits = data.folds.splits(within, self.inner_folds if within else 0)
            return cross_validate(data, splits, candidates)

        curve = curve_over(lambdas)
        if not given and penalty.selects and curve.minimum == len(lambdas) - 1:
            lambdas = penalties.further_grid(lambdas)
            curve = curve_over(lambdas)
        index = curve.choose(self.rule)
        path = fit_path(problem, lambdas[: index + 1] if within else lambdas, penalty, self.relax)
        return Tuned(path, index, curve, float(np.max(violations)))


def _adaptive_factors(problem: Problem, pilot: Penalty) -> tuple[float, ...]:
    """The response's deviation over each coefficient's size, and infinite where that is zero.

    The first fit has the lambda of least generalised cross-validation, which needs no folds. So a
    training set learns its factors from its own rows alone. After Zou (2006), and Bühlmann and
    van de Geer (2011, 2.8).
    """
    lambdas = pilot.grid(problem)[::2]
    b = fit_path(problem, lambdas, pilot, tol=FOLD_TOLERANCE).b
    used = np.count_nonzero(b, axis=1)
    used = used if pilot.selects else penalties.ridge_df(problem.eigenvalues, lambdas)
    left = 1 - (used + problem.free_df) / problem.n
    is_allowed = left > (1 - _MOST_USED if pilot.selects else 0)
    errors = np.where(is_allowed, problem.mean_squares(b) / np.maximum(left, 1e-9) ** 2, np.inf)
    sizes = pilot.sizes(problem, b[errors.argmin()])
    factors = np.full(problem.width, np.inf)
    np.divide(np.sqrt(problem.yy), sizes, out=factors, where=sizes > 0)
    factors[problem.free] = 0
    return tuple(factors.tolist())
