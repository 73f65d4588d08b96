"""The public fitting functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from inferreg.models.fitting import fit_alone
from inferreg.models.linear import LinearFit
from inferreg.models.mixed import MixedFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.subset import SubsetFit
from inferreg.notes import warned
from inferreg.options.declared import USUAL_FOLDS, split
from inferreg.options.public import public


def _fit(name: str, arguments: dict[str, Any]) -> Any:
    fit = fit_alone(name, *split(arguments))
    return warned(fit, fit.notes)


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
    return _fit("mle", locals())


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
    return _fit("ols", locals())


@public
def mixed(
    formula: str | None = None,
    data: Any = None,
    method: str = "reml",
    *,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    cov: str | None = None,
    imputations: int = 20,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> MixedFit:
    """Fit a linear mixed model, written as in lme4: ``y ~ x + (1 + x | g)``.

    With `cluster`, which must hold each group whole, its errors are robust to a misfit of the
    random effects: `cov` is "CR2" unless you ask for "CR1".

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
    return _fit("mixed", locals())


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
    return _fit("lasso", locals())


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
    return _fit("group_lasso", locals())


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
    return _fit("ridge", locals())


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
    return _fit("elastic_net", locals())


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
    return _fit("best_subset", locals())
