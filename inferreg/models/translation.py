"""Our lambda in other tools' terms, with the call that gives the same fit there."""

import math

from inferreg.data.design.blocks import Design
from inferreg.notes import InferregError
from inferreg.options.checks import choice
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.lambdas import Tuned


class Translated(float):
    """The other tool's penalty, with its mixing value and the `call` that uses them."""

    l1_ratio: float
    call: str

    def __repr__(self) -> str:
        return f"{float(self)!r}  # {self.call}"

    def __str__(self) -> str:
        return repr(float(self))


class Objective:
    """Whatever the other tools' penalties depend on."""

    def __init__(self, design: Design, by_fold: FoldData, tuned: Tuned) -> None:
        self.lam, self.l1_ratio = tuned.lam, tuned.path.penalty.shares[0]
        self.n, self.width, self.weighted = design.n_obs, design.width, design.weights is not None
        self.scaling, moments = tuned.path.problem.scaling, by_fold.response_moments()
        mean, square = moments.products[1] / moments.weight
        self.response_sd = math.sqrt(max(square - mean**2 * design.encoding.intercept, 0))


def _sklearn(fit: Objective) -> tuple[float, float, str]:
    if fit.scaling.free:
        raise InferregError("scikit-learn cannot leave terms unpenalised. statsmodels can.")
    if fit.scaling.factors:
        raise InferregError("scikit-learn has no penalty factors. statsmodels and glmnet have.")
    value = fit.lam if fit.l1_ratio else fit.n * fit.lam
    model = f"ElasticNet(l1_ratio={fit.l1_ratio:.10g}, "
    if fit.l1_ratio in (0, 1):
        model = "Lasso(" if fit.l1_ratio else "Ridge("
    intercept = "" if fit.scaling.intercept else ", fit_intercept=False"
    weights = ", sample_weight=w / w.mean()" if fit.weighted else ""
    return value, fit.l1_ratio, f"{model}alpha={value:.10g}{intercept}).fit(Z, y{weights})"


def _statsmodels(fit: Objective) -> tuple[float, float, str]:
    """It would penalise a column of ones, so the response is centred instead."""
    mean = "np.average(y, weights=w)" if fit.weighted else "y.mean()"
    response = f"y - {mean}" if fit.scaling.intercept else "y"
    model = f"WLS({response}, Z, w / w.mean())" if fit.weighted else f"OLS({response}, Z)"
    alpha = f"{fit.lam:.10g}"
    if math.inf in fit.scaling.factors:
        raise InferregError("statsmodels cannot take an infinite penalty factor. glmnet can.")
    if fit.scaling.factors:
        alpha += " * f"
    elif fit.scaling.free:
        alpha += f" * ~np.isin(range({fit.width}), {list(fit.scaling.free)})"
    call = f"{model}.fit_regularized(alpha={alpha}, L1_wt={fit.l1_ratio:.10g})"
    return fit.lam, fit.l1_ratio, call


def _glmnet(fit: Objective) -> tuple[float, float, str]:
    """It divides the ridge part by the response's deviation, and its factors by their mean."""
    factor, free = fit.l1_ratio + (1 - fit.l1_ratio) * fit.response_sd, fit.scaling.free
    factors = [1 if f == math.inf else f for f in fit.scaling.factors]  # as it counts them
    value = fit.lam * factor * (sum(factors) if factors else fit.width - len(free)) / fit.width
    mix = fit.l1_ratio / factor if factor else 0.0
    positions = ", ".join(str(j + 1) for j in free)
    options = {
        "weights=w": fit.weighted,
        "standardize=FALSE": not fit.scaling.standardize,
        "intercept=FALSE": not fit.scaling.intercept,
        f"penalty.factor=replace(rep(1, {fit.width}), c({positions}), 0)": free and not factors,
        "penalty.factor=f": factors,
    }
    rest = "".join(f", {option}" for option, used in options.items() if used)
    return value, mix, f"glmnet(X, y, alpha={mix:.10g}, lambda={value:.10g}{rest})"


def _textbook(fit: Objective) -> tuple[float, float, str]:
    value, mix = fit.n * fit.lam * (1 + fit.l1_ratio), 2 * fit.l1_ratio / (1 + fit.l1_ratio)
    penalty = {0.0: "|b|^2", 1.0: "|b|_1"}.get(mix, f"({mix:.10g} |b|_1 + {1 - mix:.10g} |b|^2)")
    penalty += ", each term times its factor f" if fit.scaling.factors else ""
    weights = ", with weights that sum to n" if fit.weighted else ""
    return value, mix, f"RSS + {value:.10g} {penalty}, on Z{weights}"


TOOLS = {
    "scikit-learn": _sklearn,
    "statsmodels": _statsmodels,
    "glmnet": _glmnet,
    "textbook": _textbook,
}


def translate(tool: str, fit: Objective) -> Translated:
    tools = {"sklearn": _sklearn, **TOOLS}
    value, mix, call = tools[choice("tool", tool, tools)](fit)
    result = Translated(value)
    result.l1_ratio, result.call = mix, call
    return result
