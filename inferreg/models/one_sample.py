"""Maximum likelihood for a proportion, and for the mean of Gaussian data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.data.design.request import shape_of
from inferreg.data.formula.terms import require_numbers
from inferreg.data.sources.tables import table_source
from inferreg.formatting import count, figure, quoted
from inferreg.inference.tables import critical_value, estimates_table, normal_coverage
from inferreg.models.display import Display, Printable
from inferreg.notes import InferregError, Note, remark, warn
from inferreg.options.checks import number, positive
from inferreg.options.declared import ReadOptions


@dataclass(frozen=True, repr=False, eq=False)
class SampleFit(Printable):
    """The result of `proportion` and `gaussian_mean`.

    Attributes
    ----------
    notes : tuple of Note
        What was left out, and what to be careful about.
    log_likelihood : float
        At the estimates.
    n_obs : int
        The number of rows used.
    covariance : DataFrame
        The covariance matrix of the estimates.
    """

    _title: str
    _table: Callable[[float], pd.DataFrame]
    notes: tuple[Note, ...]
    log_likelihood: float
    n_obs: int
    covariance: pd.DataFrame

    @property
    def coef(self) -> pd.Series:
        """The estimates."""
        return self.table()["estimate"]

    @property
    def std_error(self) -> pd.Series:
        """Their asymptotic standard errors."""
        return self.table()["std_error"]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each estimate, with its standard error and confidence interval."""
        return self._table(level)

    def _display(self) -> Display:
        size = f"{count(self.n_obs, 'row')}; log-likelihood {figure(self.log_likelihood, 6)}"
        return Display([self._title, size], self.table(), self.notes)


def _unmasked(values: Any) -> Any:
    return values.tolist() if np.ma.isMaskedArray(values) else values


def _dropped(kept: int, given: int) -> list[Note]:
    if kept < 1:
        raise InferregError("There are no values to estimate from.")
    message = f"{given - kept:,} of {count(given, 'row')} left out for a missing value."
    return [remark("missing_rows", message)] if kept < given else []


def _proportion_table(hits: int, n: int, level: float) -> pd.DataFrame:
    p = hits / n
    wald = estimates_table(["p"], [p], math.sqrt(p * (1 - p) / n), np.inf, level)
    z = float(critical_value(level, np.inf))
    centre, reach = hits + z**2 / 2, z * math.sqrt(hits * (1 - p) + z**2 / 4)
    return wald.assign(
        statistic=np.nan,  # that p is zero is no hypothesis to test
        p_value=np.nan,
        conf_low=wald["conf_low"].clip(0),
        conf_high=wald["conf_high"].clip(upper=1),
        wilson_low=(centre - reach) / (n + z**2) if hits else 0.0,
        wilson_high=(centre + reach) / (n + z**2) if hits < n else 1.0,
    )


def proportion(values: Any, success: Any = None) -> SampleFit:
    """The MLE of a Bernoulli probability, with Wald's interval and Wilson's (1927).

    Parameters
    ----------
    values
        Booleans, 0 and 1, or -1 and 1; or any labels, with `success`.
    success
        The value that counts as a success.

    Examples
    --------
    >>> table = proportion(["a", "b", "b", "b"] * 10, success="a").table()
    >>> table.loc["p", ["estimate", "wilson_low", "wilson_high"]].round(3).tolist()
    [0.25, 0.142, 0.402]
    """
    if len(shape_of(values)) != 1:
        raise InferregError("values must be one sequence of outcomes.")
    if not pd.api.types.is_scalar(success):
        raise InferregError(f"success is {success!r}, but must be one value.")
    outcomes = pd.Series(list(_unmasked(values)), dtype=object)
    present = outcomes.dropna()
    n, distinct, notes = len(present), set(present), _dropped(len(present), len(outcomes))
    if success is None and not (distinct <= {0, 1} or distinct <= {-1, 1}):
        found = quoted(present.unique())
        raise InferregError(f"The values are {found}. Say which counts with success=.")
    if success is not None and success not in distinct and len(distinct) > 1:
        found = quoted(present.unique())
        raise InferregError(f"success is {success!r}, but the values are {found}.")
    hits = int((present == (1 if success is None else success)).sum())
    p = hits / n
    if min(hits, n - hits) < 10:
        message = (
            f"With {count(hits, 'success', 'successes')} in {n:,}, Wald's interval covers less "
            "often than it says. Use Wilson's: wilson_low and wilson_high."
        )
        notes.append(remark("wald_unreliable", message))

    warn(notes)
    likelihood = float(special.xlogy(hits, p) + special.xlogy(n - hits, 1 - p))
    covariance = pd.DataFrame(p * (1 - p) / n, ["p"], ["p"])
    title, table = "Proportion, by maximum likelihood", partial(_proportion_table, hits, n)
    return SampleFit(title, table, tuple(notes), likelihood, n, covariance)


def _numeric_rows(values: Any) -> tuple[list[str], Array]:
    if not hasattr(values, "columns") and not isinstance(values, dict):
        if (dimensions := len(shape_of(values))) not in (1, 2):
            raise InferregError("values must be one or several columns of numbers.")
        single = dimensions == 1
        values = pd.DataFrame({"mean": list(values)} if single else values).infer_objects()
        values.columns = ["mean"] if single else [f"x{j + 1}" for j in range(values.shape[1])]
    source = table_source(values, ReadOptions())
    source = source.surveyed(source.names)
    for column in source.columns.values():
        require_numbers(column, "a mean")
    names = list(source.names)
    parts = source.map(lambda chunk: np.column_stack([chunk.numbers(name) for name in names]))
    return names, np.concatenate(list(parts))


def _known_variances(sigma: Any, names: list[str]) -> Array:
    if isinstance(sigma, dict | pd.Series):
        by_name = {str(name): value for name, value in sigma.items()}
        if set(by_name) != set(names):
            raise InferregError(f"sigma names {quoted(by_name)}, but must name {quoted(names)}.")
        sigma = [by_name[name] for name in names]
    if np.shape(np.array(sigma, object)) not in ((), (1,), (len(names),)):
        raise InferregError("sigma must be one standard deviation, or one for each column.")
    given = [positive("sigma", value) for value in np.array(sigma, object).ravel()]
    return np.broadcast_to([number("sigma", s, 1e-140, 1e140) ** 2 for s in given], len(names))


def gaussian_mean(values: Any, sigma: Any = None) -> SampleFit:
    """The MLE of a Gaussian mean, with asymptotic-normal intervals.

    Parameters
    ----------
    values
        One column of numbers, or a table of several, which are taken as jointly Gaussian.
    sigma
        The known standard deviation, one for all columns or one for each, in order or by name; the
        columns are then independent. By default the covariance is estimated, with divisor n.

    Examples
    --------
    >>> gaussian_mean([1, 2, 3, 6], sigma=2).table().loc["mean", ["estimate", "std_error"]].tolist()
    [3.0, 1.0]
    """
    names, rows = _numeric_rows(_unmasked(values))
    x = rows[~np.isnan(rows).any(axis=1)]
    (n, k), notes = x.shape, _dropped(len(x), len(rows))
    mean = x[0] + (x - x[0]).mean(axis=0)
    reach = np.abs(x - mean).max(axis=0)
    if np.any((reach > 1e140) | ((reach < 1e-140) & (reach > 0))):
        raise InferregError("A column's spread is beyond 1e140 or below 1e-140. Rescale it.")
    scatter = (x - mean).T @ (x - mean) / n
    if sigma is not None:
        known = _known_variances(sigma, names)
        spread, misfit = np.diag(known), np.sum(np.log(known) + scatter.diagonal() / known)
    elif n < 2:
        raise InferregError("One value cannot give its own spread. Pass sigma, or more values.")
    else:
        spread, scale = scatter, np.sqrt(scatter.diagonal())
        least = np.linalg.eigvalsh(scatter / scale / scale[:, None])[0] if scale.all() else 0
        singular = least < 1e-13
        misfit = np.nan if singular else np.linalg.slogdet(scatter)[1] + k
        if singular:
            cause = "A column is constant or follows from the others"
            message = f"{cause}, so the likelihood has no maximum. Leave that column out."
            notes.append(remark("exact_fit", message))
        elif (coverage := normal_coverage(n, 1, 0.95)) < 0.94:
            message = f"With {n} rows, the 95% normal interval covers {coverage:.1%} of the time."
            message += " ols('y ~ 1') gives the t interval."
            notes.append(remark("normal_interval_short", message))
    warn(notes)
    title = "Gaussian mean, by maximum likelihood"
    table = partial(estimates_table, names, mean, np.sqrt(spread.diagonal() / n), np.inf)
    likelihood = float(-n / 2 * (k * math.log(2 * math.pi) + misfit))
    covariance = pd.DataFrame(spread / n, names, names)
    return SampleFit(title, table, tuple(notes), likelihood, n, covariance)
