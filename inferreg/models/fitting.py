"""The public fitting functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.settings import fit_alone, split_arguments
from inferreg.models.subset import SubsetFit
from inferreg.notes import warn


def _fit(name: str, arguments: Mapping[str, Any]) -> Any:
    fit = fit_alone(name, *split_arguments(arguments))
    warn(fit.notes, stacklevel=4)
    return fit


def mle(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    cov: str | None = None,
    lags: int | None = None,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> LinearFit:
    """Fit a Gaussian linear model by maximum likelihood, with asymptotic-normal intervals.

    Parameters
    ----------
    formula, data
        A formula such as ``"log(y) ~ x + g"``, and a table (pandas, Polars, Arrow or Dask) or the
        path of a file.
    X, y, intercept
        Arrays, in place of a formula and data. The columns are named x1, x2, ...
    weights
        Inverse variances: a column's name, or a value for each row. Zero drops the row.
    cluster
        One or two columns (or arrays) that name groups of dependent rows. Implies ``cov="CR1"``.
    cov
        "classical", "HC0" to "HC3", "CR1", "CR2" or "HAC" (Newey-West, with `lags`).
    solver, seed
        "direct", "gd" or "sgd"; and the seed of anything random.
    read
        Options of `read_table`, as a dictionary.

    Examples
    --------
    >>> import inferreg as ir
    >>> round(ir.mle("progression ~ .", ir.datasets.diabetes()).log_likelihood, 2)
    -2385.99
    """
    return _fit("mle", locals())


def ols(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    cov: str | None = None,
    lags: int | None = None,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> LinearFit:
    """Fit by least squares, with the unbiased noise variance and Student's t intervals.

    The parameters, the coefficients and the log-likelihood are those of `mle`.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ols("body_mass_g ~ species", ir.datasets.penguins(), cov="HC3")
    >>> fit.coef.round().to_dict()
    {'Intercept': 3701.0, 'species[T.Chinstrap]': 32.0, 'species[T.Gentoo]': 1375.0}
    """
    return _fit("ols", locals())


def lasso(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = 10,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    relax: bool = False,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * |b|_1``, with lambda cross-validated unless it is given.

    Parameters
    ----------
    formula, data, X, y, intercept, weights, read
        As for `mle`.
    cluster
        Groups whose rows stay together in one fold.
    lam, lambdas
        A fixed lambda; or the values to choose among, in place of the default grid.
    folds, seed
        A number of random folds, a column's name, a label for each row, or `forward_folds`.
    rule
        "min" for the least error, or "1se" for the largest lambda within a standard error of it.
    standardize
        Whether the penalty applies to the columns divided by their standard deviations. The
        coefficients come back in the data's units either way.
    unpenalized
        Terms to leave free, by name or by a column's position from 0.
    relax
        Whether to refit the selected terms by least squares, in each fold too.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=40).selected
    ['bmi', 'ltg']
    """
    return _fit("lasso", locals())


def ridge(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = 10,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    solver: str = "direct",
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam/2 * |b|^2``, with lambda cross-validated unless it is given.

    The parameters are those of `lasso`, with ``folds="loo"`` for exact leave-one-out, and `solver`
    as for `mle`.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ridge("progression ~ .", ir.datasets.diabetes(), lam=0.5)
    >>> float(fit.lam_for("sklearn"))
    221.0
    """
    return _fit("ridge", locals())


def elastic_net(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    l1_ratio: Any = None,
    lam: float | None = None,
    lambdas: Any = None,
    folds: Any = 10,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    relax: bool = False,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> PenalizedFit:
    """Minimise ``RSS/(2n) + lam * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2)``.

    `l1_ratio` is a number, or a list to choose from by cross-validation. Its effect depends on the
    response's units, so the default list is what 0.1, 0.5, 0.9 and 1 would be for a response of
    unit deviation. The other parameters are those of `lasso`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.elastic_net("progression ~ .", ir.datasets.diabetes(), l1_ratio=0.5).optimality < 1e-6
    True
    """
    return _fit("elastic_net", locals())


def best_subset(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    max_size: int | None = None,
    lam: float | None = None,
    folds: Any = 10,
    rule: str = "min",
    unpenalized: str | Sequence[str] | None = None,
    time_limit: float = 60.0,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> SubsetFit:
    """Find the best subset of each size exactly, and choose a size by cross-validation.

    Parameters
    ----------
    max_size
        The largest size searched: by default all of up to 40 columns, and otherwise 20.
    lam
        Choose the size by minimising ``RSS/(2n) + lam * size`` instead.
    time_limit
        Seconds allowed for proofs. After that, the best subsets found are marked as not proven.

    The other parameters are those of `lasso`.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.best_subset("progression ~ .", ir.datasets.diabetes(), lam=100).selected
    ['bmi', 'ltg']
    """
    return _fit("best_subset", locals())
