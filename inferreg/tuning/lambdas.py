"""Choosing lambda, and the mix of penalties, for ridge, the lasso and the elastic net."""

from dataclasses import dataclass, field

import numpy as np

from inferreg.arrays import Array
from inferreg.solvers.problem import Problem, Scaling
from inferreg.tuning.leave_one_out import leave_one_out
from inferreg.tuning.paths import Path, default_grid, fit_path, further_grid
from inferreg.tuning.pieces import Pieces
from inferreg.tuning.validation import Curve, cross_validate


@dataclass(frozen=True)
class Tuned:
    path: Path
    index: int  # of the chosen lambda
    curve: Curve | None = None
    fold_violation: float = 0.0

    @property
    def is_lasso(self) -> bool:
        return self.path.l1_ratio == 1 and not self.path.relaxed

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
class Penalty:
    """A penalised model, and how its lambda is to be chosen."""

    l1_ratios: tuple[float, ...]
    scaling: Scaling = field(default_factory=Scaling)
    lam: float | None = None
    lambdas: tuple[float, ...] | None = None  # decreasing
    rule: str = "min"
    relax: bool = False
    leave_one_out: bool = False
    unit_free: bool = False  # the ratios are those for a response of unit deviation

    def tune(self, pieces: Pieces, within: tuple[int, ...] | None = None) -> Tuned:
        """Fit to all pieces; or to those `within` an outer training set, seeing no others."""
        problem = pieces.problem(within or pieces.everything, self.scaling)
        if self.lam is not None and len(self.l1_ratios) == 1:
            return self._fixed(problem, whole_path=within is None)
        unit = float(np.sqrt(problem.yy) or 1) if self.unit_free else 1.0
        ratios = [r if unit == 1 else r * unit / (r * unit + (1 - r)) for r in self.l1_ratios]
        fits = [self._validated(pieces, within, problem, ratio) for ratio in ratios]
        return min(fits, key=lambda fit: fit.curve.mse.min() if fit.curve else 0)

    def fit(self, pieces: Pieces, within: tuple[int, ...]) -> Array:
        return self.tune(pieces, within).coef

    def _fixed(self, problem: Problem, whole_path: bool) -> Tuned:
        (ratio,), lam = self.l1_ratios, np.array([self.lam])
        grid = np.array(self.lambdas or ())
        if whole_path and not self.lambdas:
            grid = default_grid(problem, ratio)
            grid = grid[grid > lam * (1 + 1e-9)]
        lambdas = np.union1d(grid, lam)[::-1]
        return Tuned(fit_path(problem, lambdas, ratio, self.relax), int(np.argmax(lambdas == lam)))

    def _validated(
        self, pieces: Pieces, within: tuple[int, ...] | None, problem: Problem, ratio: float
    ) -> Tuned:
        given = self.lambdas if self.lam is None else (self.lam,)
        lambdas = np.array(given) if given else default_grid(problem, ratio)
        violations = [0.0]

        def curve_over(lambdas: Array) -> Curve:
            if self.leave_one_out and within is None:
                return leave_one_out(pieces.design, problem, lambdas, pieces.weights.sum())

            def candidates(training: tuple[int, ...]) -> Array:
                path = fit_path(pieces.problem(training, self.scaling), lambdas, ratio, self.relax)
                violations.append(float(path.violation.max()))
                return path.coefs()

            return cross_validate(pieces, pieces.folds.splits(within), candidates)

        curve = curve_over(lambdas)
        if not given and ratio and curve.minimum == len(lambdas) - 1:
            lambdas = further_grid(lambdas)
            curve = curve_over(lambdas)
        path = fit_path(problem, lambdas, ratio, self.relax)
        return Tuned(path, curve.choose(self.rule), curve, max(violations))
