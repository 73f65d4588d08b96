"""The public fitting functions."""

from typing import Any, Unpack

from inferreg.models.additive import AdditiveFit
from inferreg.models.fitting import fit_alone
from inferreg.models.linear import LinearFit
from inferreg.models.mixed import MixedFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.subset import SubsetFit
from inferreg.notes import warned
from inferreg.options.declared import split
from inferreg.options.keywords import Additive, Errors, Lasso, Linear, Path, Ridge, Tuning
from inferreg.options.public import public


def _fit(name: str, options: Any, **arguments: Any) -> Any:
    fit = fit_alone(name, *split(arguments | options))
    return warned(fit, fit.notes)


@public
def mle(formula: str | None = None, data: Any = None, **options: Unpack[Linear]) -> LinearFit:
    """Fit a Gaussian linear model by maximum likelihood, with asymptotic-normal intervals.

    Examples
    --------
    >>> import inferreg as ir
    >>> round(ir.mle("progression ~ .", ir.datasets.diabetes()).log_likelihood, 2)
    -2385.99
    """
    return _fit("mle", **locals())


@public
def ols(formula: str | None = None, data: Any = None, **options: Unpack[Linear]) -> LinearFit:
    """Fit by least squares, with the unbiased noise variance and Student's t intervals.

    The coefficients and the log-likelihood are those of maximum likelihood.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ols("body_mass_g ~ species", ir.datasets.penguins(), cov="HC3")
    >>> fit.coef.round().to_dict()
    {'Intercept': 3701.0, 'species[T.Chinstrap]': 32.0, 'species[T.Gentoo]': 1375.0}
    """
    return _fit("ols", **locals())


@public
def mixed(
    formula: str | None = None,
    data: Any = None,
    method: str = "reml",
    *,
    variance: str | None = None,
    df: str = "satterthwaite",
    **options: Unpack[Errors],
) -> MixedFit:
    """Fit a linear mixed model, written as in lme4: ``y ~ x + (1 + x | g)``.

    With `cluster`, which must hold each group whole, its errors are robust to a misfit of the
    random effects: `cov` is "CR2" unless you ask for "CR1".

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.mixed("body_mass_g ~ sex + (1 | species:island)", ir.datasets.penguins())
    >>> fit.table()["df"].round().tolist()
    [4.0, 327.0]
    """
    return _fit("mixed", **locals())


@public
def gls(
    formula: str | None = None,
    data: Any = None,
    variance: str | None = None,
    method: str = "reml",
    df: str = "satterthwaite",
    **options: Unpack[Errors],
) -> MixedFit:
    """Fit a linear model whose residuals are correlated, or unequal in `variance`.

    Add ``us(visit | id)``, ``cs(...)``, ``toep(...)`` or ``ar1(...)`` to the formula for repeated
    visits, and ``ar1(time)`` for one series.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.gls("body_mass_g ~ species", ir.datasets.penguins(), variance="~ species")
    >>> fit.noise["estimate"].round().tolist()
    [459.0, 384.0, 504.0]
    """
    return _fit("gls", **locals())


@public
def additive(
    formula: str | None = None, data: Any = None, **options: Unpack[Additive]
) -> AdditiveFit:
    """Fit smooth curves, written ``s(x)``, beside any other terms. REML chooses their smoothness.

    Under ``.``, each number with 5 or more distinct values gets one.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.additive("progression ~ s(bmi) + s(ltg) + sex", ir.datasets.diabetes())
    >>> fit.smooths.index.tolist()
    ['s(bmi)', 's(ltg)']
    """
    return _fit("additive", **locals())


@public
def lasso(formula: str | None = None, data: Any = None, **options: Unpack[Lasso]) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * |b|_1``, with lambda cross-validated unless it is given.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=40).selected
    ['bmi', 'ltg']
    """
    return _fit("lasso", **locals())


@public
def group_lasso(
    formula: str | None = None,
    data: Any = None,
    *,
    groups: Any = None,
    relax: bool = False,
    **options: Unpack[Path],
) -> PenalizedFit:
    """The lasso for whole terms: a categorical or a spline stays or goes as one.

    It minimises ``RSS/(2n) + lam * sum(sqrt(rank_g) * norm(X_g b_g) / sqrt(n))`` over centred
    columns, so neither their units nor a categorical's reference level matter.

    Examples
    --------
    >>> import inferreg as ir
    >>> formula = "body_mass_g ~ species + island + flipper_length_mm"
    >>> ir.group_lasso(formula, ir.datasets.penguins(), lam=60).selected
    ['species[T.Chinstrap]', 'species[T.Gentoo]', 'flipper_length_mm']
    """
    return _fit("group_lasso", **locals())


@public
def ridge(formula: str | None = None, data: Any = None, **options: Unpack[Ridge]) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam/2 * |b|^2``, with lambda cross-validated unless it is given.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ridge("progression ~ .", ir.datasets.diabetes(), lam=0.5)
    >>> float(fit.lam_for("sklearn"))
    221.0
    """
    return _fit("ridge", **locals())


@public
def elastic_net(
    formula: str | None = None, data: Any = None, *, l1_ratio: Any = None, **options: Unpack[Lasso]
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2)``.

    `l1_ratio` is a number, or a list to choose from by cross-validation. Its effect depends on the
    response's units, so the default list is what 0.1, 0.5, 0.9 and 1 would be for a response of
    unit deviation.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.elastic_net("progression ~ .", ir.datasets.diabetes(), l1_ratio=0.5).optimality < 1e-6
    True
    """
    return _fit("elastic_net", **locals())


@public
def best_subset(
    formula: str | None = None,
    data: Any = None,
    *,
    max_size: int | None = None,
    time_limit: float = 60.0,
    **options: Unpack[Tuning],
) -> SubsetFit:
    """Find the best subset of each size exactly, and choose a size by cross-validation.

    With `lam`, the size is chosen by minimising ``RSS/(2n) + lam * size`` instead.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.best_subset("progression ~ .", ir.datasets.diabetes(), lam=100).selected
    ['bmi', 'ltg']
    """
    return _fit("best_subset", **locals())
