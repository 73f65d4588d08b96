"""The public fitting functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from inferreg.fits.linear import LinearFit
from inferreg.fits.mixed import MixedFit
from inferreg.fits.penalized import PenalizedFit
from inferreg.fits.subset import SubsetFit
from inferreg.models.fitting import fit_alone
from inferreg.notes import warn
from inferreg.options.declared import USUAL_FOLDS, Request, checked
from inferreg.options.public import public


def _fit(name: str, request: Request, **options: object) -> Any:
    model = fit_alone(name, request, checked(**options))
    warn(model.notes)
    return model


@public
def mle(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    cov: str | None = None,
    lags: int | None = None,
    imputations: int = 20,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> LinearFit:
    """Fit a Gaussian linear model by maximum likelihood, with asymptotic-normal intervals.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> round(ir.mle("progression ~ .", ir.datasets.diabetes()).log_likelihood, 2)
    -2385.99
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "mle", request, cov=cov, lags=lags, imputations=imputations, solver=solver, seed=seed
    )
    return LinearFit(model)


@public
def ols(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    cov: str | None = None,
    lags: int | None = None,
    imputations: int = 20,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> LinearFit:
    """Fit by least squares, with the unbiased noise variance and Student's t intervals.

    The coefficients and the log-likelihood are those of maximum likelihood.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ols("body_mass_g ~ species", ir.datasets.penguins(), cov="HC3")
    >>> fit.coef.round().to_dict()
    {'Intercept': 3701.0, 'species[T.Chinstrap]': 32.0, 'species[T.Gentoo]': 1375.0}
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "ols", request, cov=cov, lags=lags, imputations=imputations, solver=solver, seed=seed
    )
    return LinearFit(model)


@public
def mixed(
    formula: str | None = None,
    data: Any = None,
    method: str = "reml",
    *,
    intercept: bool = True,
    weights: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> MixedFit:
    """Fit a linear mixed model, written as in lme4: ``y ~ x + (1 + x | g)``.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.mixed("body_mass_g ~ sex + (1 | species:island)", ir.datasets.penguins())
    >>> fit.table()["df"].round().tolist()
    [4.0, 327.0]
    """
    request = Request(
        formula, data, None, None, intercept, weights, None, read, None, time, missing, min_count
    )
    return MixedFit(_fit("mixed", request, method=method, seed=seed))


@public
def lasso(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = USUAL_FOLDS,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    penalty_factor: Any = None,
    relax: bool = False,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * |b|_1``, with lambda cross-validated unless it is given.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=40).selected
    ['bmi', 'ltg']
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "lasso", request, lam=lam, lambdas=lambdas, folds=folds, rule=rule, standardize=standardize,
        unpenalized=unpenalized, penalty_factor=penalty_factor, relax=relax, seed=seed,
    )  # fmt: skip
    return PenalizedFit(model)


@public
def group_lasso(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    groups: Any = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = USUAL_FOLDS,
    rule: str = "min",
    unpenalized: str | Sequence[str] | None = None,
    penalty_factor: Any = None,
    relax: bool = False,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """The lasso for whole terms: a categorical or a spline stays or goes as one.

    It minimises ``RSS/(2n) + lam * sum(sqrt(rank_g) * norm(X_g b_g) / sqrt(n))`` over centred
    columns, so neither their units nor a categorical's reference level matter.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> formula = "body_mass_g ~ species + island + flipper_length_mm"
    >>> ir.group_lasso(formula, ir.datasets.penguins(), lam=60).selected
    ['species[T.Chinstrap]', 'species[T.Gentoo]', 'flipper_length_mm']
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "group_lasso", request, groups=groups, lam=lam, lambdas=lambdas, folds=folds, rule=rule,
        unpenalized=unpenalized, penalty_factor=penalty_factor, relax=relax, seed=seed,
    )  # fmt: skip
    return PenalizedFit(model)


@public
def ridge(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = USUAL_FOLDS,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    penalty_factor: Any = None,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam/2 * |b|^2``, with lambda cross-validated unless it is given.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ridge("progression ~ .", ir.datasets.diabetes(), lam=0.5)
    >>> float(fit.lam_for("sklearn"))
    221.0
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "ridge", request, lam=lam, lambdas=lambdas, folds=folds, rule=rule, standardize=standardize,
        unpenalized=unpenalized, penalty_factor=penalty_factor, solver=solver, seed=seed,
    )  # fmt: skip
    return PenalizedFit(model)


@public
def elastic_net(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    l1_ratio: Any = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = USUAL_FOLDS,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    penalty_factor: Any = None,
    relax: bool = False,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2)``.

    `l1_ratio` is a number, or a list to choose from by cross-validation. Its effect depends on the
    response's units, so the default list is what 0.1, 0.5, 0.9 and 1 would be for a response of
    unit deviation.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.elastic_net("progression ~ .", ir.datasets.diabetes(), l1_ratio=0.5).optimality < 1e-6
    True
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "elastic_net", request, l1_ratio=l1_ratio, lam=lam, lambdas=lambdas, folds=folds, rule=rule,
        standardize=standardize, unpenalized=unpenalized, penalty_factor=penalty_factor,
        relax=relax, seed=seed,
    )  # fmt: skip
    return PenalizedFit(model)


@public
def best_subset(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    max_size: int | None = None,
    lam: float | None = None,
    folds: Any = USUAL_FOLDS,
    rule: str = "min",
    unpenalized: str | Sequence[str] | None = None,
    time_limit: float = 60.0,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> SubsetFit:
    """Find the best subset of each size exactly, and choose a size by cross-validation.

    With `lam`, the size is chosen by minimising ``RSS/(2n) + lam * size`` instead.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.best_subset("progression ~ .", ir.datasets.diabetes(), lam=100).selected
    ['bmi', 'ltg']
    """
    request = Request(
        formula, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    model = _fit(
        "best_subset", request, max_size=max_size, lam=lam, folds=folds, rule=rule,
        unpenalized=unpenalized, time_limit=time_limit, seed=seed,
    )  # fmt: skip
    return SubsetFit(model)
