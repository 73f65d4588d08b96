"""The options of every model, and the fitting of a named model to a design."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from inferreg.data.design.blocks import Design
from inferreg.data.design.folds import UNDIVIDED, fold_labels
from inferreg.data.design.request import Request
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError, choice, number, positive, suggestion, whole_number
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.regression import descend, regress
from inferreg.models.base import Fit, Resampling
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.subset import SubsetFit
from inferreg.progress import announce
from inferreg.solvers.problem import Scaling
from inferreg.tuning.lambdas import Penalty
from inferreg.tuning.pieces import Pieces, divide
from inferreg.tuning.sizes import SubsetSearch

LINEAR = ("mle", "ols")
PENALIZED = ("ridge", "lasso", "elastic_net")
MODELS = (*LINEAR, *PENALIZED, "best_subset")
_L1_RATIOS = (0.1, 0.5, 0.9, 1.0)


def _listed(value: Any) -> list[Any]:
    """One value or several, as a list."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InferregError(f"{name} is {value!r}, but must be True or False.")
    return bool(value)


def _free_columns(design: Design, names: list[Any]) -> tuple[int, ...]:
    """Each name is a term of the formula, one of its columns, or a column's position."""
    if not names:
        return ()
    encoding = design.encoding
    known = {name: range(j, j + 1) for j, name in enumerate(encoding.names)}
    known |= {term.label: span for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    finder, free = Names(list(known)), set[int]()
    for name in names:
        if isinstance(name, bool | np.bool_):
            raise InferregError("unpenalized takes the names of terms, not True or False.")
        if found := finder.get(str(name).strip("`")):
            free.update(known[found])
        elif isinstance(name, int | np.integer) and 0 <= name < design.width:
            free.add(int(name))
        elif name != "Intercept":
            hint = suggestion(str(name), known)
            raise InferregError(f"unpenalized names '{name}', which is not a term.{hint}")
    return tuple(sorted(free))


@dataclass(frozen=True)
class Settings:
    """As the user gave them. Each is checked by the model that uses it."""

    cov: Any = None
    lags: Any = None
    solver: Any = "direct"
    lam: Any = None
    lambdas: Any = None
    l1_ratio: Any = None
    rule: Any = "min"
    standardize: bool = True
    unpenalized: Any = None
    relax: bool = False
    max_size: Any = None
    time_limit: Any = 60.0
    folds: Any = 10
    seed: Any = 0
    # Replaces the time limit by a count of operations, where results must repeat exactly.
    search_work: float | None = None
    usual_ratios: tuple[float, ...] = _L1_RATIOS  # the elastic net's, when none is asked for

    @property
    def leave_one_out(self) -> bool:
        return isinstance(self.folds, str) and self.folds == "loo"

    def resampling(self, request: Request) -> Resampling:
        design = replace(request, fold_labels=fold_labels(self.folds)).design()
        return Resampling(
            design, 10 if self.leave_one_out else self.folds, whole_number("seed", self.seed, 0)
        )

    def scaling(self, design: Design) -> Scaling:
        free = _free_columns(design, _listed(self.unpenalized))
        if len(free) == design.width:
            raise InferregError("There is no term to penalise or select. Use mle or ols.")
        return Scaling(design.encoding.intercept, _flag("standardize", self.standardize), free)

    def penalty(self, name: str, design: Design) -> Penalty:
        ratios, ours = [float(name == "lasso")], False
        if name == "elastic_net":
            own = {"None": self.usual_ratios, "cv": _L1_RATIOS}.get(str(self.l1_ratio))
            ratios, ours = _listed(own or self.l1_ratio), own is not None
        lambdas = {number("A lambda", value, 0) for value in _listed(self.lambdas)}
        if not ratios or (self.lambdas is not None and not lambdas):
            raise InferregError("lambdas and l1_ratio cannot be empty.")
        leave_one_out = self.leave_one_out and name == "ridge"
        if leave_one_out and design.clusters:
            raise InferregError("folds='loo' would split the clusters. Give a number of folds.")
        return Penalty(
            tuple(number("l1_ratio", ratio, 0, 1) for ratio in ratios),
            self.scaling(design),
            None if self.lam is None else number("lam", self.lam, 0),
            tuple(sorted(lambdas, reverse=True)) or None,
            choice("rule", self.rule, ("min", "1se")),
            _flag("relax", self.relax) and name != "ridge",
            leave_one_out,
            unit_free=ours and self.lam is None and not lambdas,
        )

    def search(self, design: Design) -> SubsetSearch:
        scaling = replace(self.scaling(design), standardize=True)
        usual = min(design.width if design.width <= 40 else 20, max(design.n_obs * 3 // 4 - 2, 1))
        largest = usual if self.max_size is None else whole_number("max_size", self.max_size, 0)
        return SubsetSearch(
            min(largest, design.width - len(scaling.free), design.n_obs - 2),
            scaling,
            None if self.lam is None else number("lam", self.lam, 0),
            choice("rule", self.rule, ("min", "1se")),
            np.inf if self.search_work else positive("time_limit", self.time_limit),
            self.search_work or np.inf,
        )

    def checked_solver(self) -> str:
        return choice("solver", self.solver, ("direct", "gd", "sgd"))


def split_arguments(arguments: Mapping[str, Any]) -> tuple[Request, Settings]:
    """A public function's arguments: those about the data, and those about the model."""

    def pick(record: Any) -> Any:
        return record(**{f.name: arguments[f.name] for f in fields(record) if f.name in arguments})

    return pick(Request), pick(Settings)


def fit_linear(name: str, resampling: Resampling, settings: Settings) -> LinearFit:
    design = resampling.design
    chosen = CovarianceChoice.checked(settings.cov, settings.lags, len(design.clusters))
    regression = regress(design, chosen, settings.checked_solver(), resampling.seed)
    return LinearFit(name, resampling, regression.as_mle() if name == "mle" else regression)


def _pieces(resampling: Resampling, validated: bool) -> Pieces:
    if resampling.design.n_obs < 3:
        raise InferregError(f"There are too few rows to fit: {resampling.design.n_obs}.")
    return resampling.pieces if validated else divide(resampling.design, UNDIVIDED)


def fit_penalized(name: str, resampling: Resampling, settings: Settings) -> PenalizedFit:
    design = resampling.design
    penalty, solver = settings.penalty(name, design), settings.checked_solver()
    validated = (penalty.lam is None or len(penalty.l1_ratios) > 1) and not penalty.leave_one_out
    pieces = _pieces(resampling, validated)
    tuned = penalty.tune(pieces)
    coef, problem, descent, notes = tuned.coef, tuned.path.problem, None, []
    if name == "ridge" and solver != "direct":
        descent = descend(
            design, problem, tuned.lam, solver, resampling.seed, np.arange(design.width)
        )
        coef = problem.restore(descent.b[None])[0]
    elif penalty.lam == 0 or (tuned.lam == 0 and not problem.wide):
        plain = regress(design, CovarianceChoice())
        coef, notes = plain.fit.coef, [note for note in plain.notes() if note.code == "aliased"]
    return PenalizedFit(name, resampling, penalty, pieces, tuned, coef, descent, tuple(notes))


def fit_subset(resampling: Resampling, settings: Settings) -> SubsetFit:
    pieces = _pieces(resampling, settings.lam is None)
    search = settings.search(resampling.design)
    return SubsetFit("best_subset", resampling, search, pieces, search.tune(pieces))


def fit_model(name: str, resampling: Resampling, settings: Settings) -> Fit:
    announce(f"Fitting {name.replace('_', ' ')}")
    if name in LINEAR:
        return fit_linear(name, resampling, settings)
    return (
        fit_penalized(name, resampling, settings)
        if name in PENALIZED
        else fit_subset(resampling, settings)
    )


def fit_alone(name: str, request: Request, settings: Settings) -> Any:
    """A model on its own, where an option that it cannot honour is a mistake."""
    if settings.leave_one_out and name != "ridge":
        raise InferregError("folds='loo' is for ridge alone. Give a number of folds.")
    if name in ("lasso", "elastic_net", "best_subset") and settings.checked_solver() != "direct":
        raise InferregError(f"solver='{settings.solver}' is for mle, ols and ridge.")
    return fit_model(name, settings.resampling(request), settings)
