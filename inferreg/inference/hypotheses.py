"""Joint tests of coefficients: Wald's, and type II analysis of variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.regression import Regression
from inferreg.inference.tables import estimates_table, f_test_p
from inferreg.solvers.least_squares import LeastSquares


@dataclass(frozen=True)
class Wald:
    """An F test. For the MLE, `df_den` is infinite and F times `df_num` is chi-squared."""

    statistic: float
    df_num: int
    df_den: float
    p_value: float


def _orthonormal(values: Array, t: Array) -> tuple[Array, Array]:
    """The same contrasts, each cleared of those before it, so that units no longer matter."""
    basis, triangle = np.linalg.qr(t.T)
    # Reversed, the system is upper triangular, and is solved without pivoting.
    return np.linalg.solve(triangle.T[::-1, ::-1], values[::-1])[::-1], basis.T


def _is_definite(matrix: Array) -> bool:
    return not np.isnan(matrix).any() and np.linalg.eigvalsh(matrix)[0] > 1e-11 * np.trace(matrix)


def wald(regression: Regression, values: Array, t: Array) -> Wald:
    """That the contrasts `t`, estimated as `values`, are all zero. NaN if no test exists."""
    q, covariance = len(t), regression.covariance
    clusters = [way.size for way in regression.design.clusters if covariance.kind != "classical"]
    if not 0 < q < min(clusters, default=np.inf):
        return Wald(np.nan, q, covariance.df, np.nan)
    values, t = _orthonormal(values, t)
    matrix, df = covariance.for_joint_test(t), covariance.df
    if not _is_definite(matrix):
        return Wald(np.nan, q, df, np.nan)
    statistic = float(values @ np.linalg.solve(matrix, values)) / q
    if covariance.satterthwaite and not regression.is_mle:
        df = found = covariance.satterthwaite.of(t)
        if covariance.is_hotelling:
            df = found - q + 1 if found > q - 1 else np.nan
            statistic *= df / found
    return Wald(statistic, q, df, f_test_p(statistic, q, df))


def joint_table(label: str, joint: Wald) -> pd.DataFrame:
    return estimates_table([label], [np.nan]).assign(
        statistic=joint.statistic, df=joint.df_den, p_value=joint.p_value, restrictions=joint.df_num
    )


def _constant(fit: LeastSquares, block: Block) -> tuple[Array, Array]:
    """Its normal equations: a mixed model's coordinates are not orthonormal over the rows."""
    u = Whitened.of(fit, block).u
    return u.T @ u, np.sqrt(block.weights) @ u


def overall_contrasts(regression: Regression) -> Array:
    """Against the mean alone; or against zero, if the model does not span a constant."""
    fit = regression.fit
    t = np.eye(fit.rank)
    if regression.design.encoding.intercept:
        t = t[1:]
    elif fit.spans_constant:
        constant = np.linalg.solve(*regression.design.total(partial(_constant, fit)))
        t = np.linalg.qr(constant[:, None], mode="complete")[0][:, 1:].T
    return t


def overall_test(regression: Regression) -> Wald:
    t = overall_contrasts(regression)
    return wald(regression, t @ regression.fit.effects, t)


def term_columns(regression: Regression) -> list[Array]:
    """For each term of the formula, its positions among the estimated coefficients."""
    kept = regression.fit.kept
    return [
        np.flatnonzero((kept > span.start) & (kept <= span.stop))
        for span in regression.design.encoding.spans
    ]


def _estimable(fit: LeastSquares, columns: Array) -> Array:
    """As rows: the combinations of these coefficients that no choice of aliased column affects."""
    scale = np.where(fit.spreads[:-1] > 0, fit.spreads[:-1], 1)
    relations = fit.relations * scale
    relations /= np.abs(relations).max(axis=1, keepdims=True)
    if not np.any(np.abs(relations := relations[:, columns]) > 1e-7):
        return np.eye(len(columns))
    _, sizes, directions = np.linalg.svd(np.where(np.abs(relations) > 1e-7, relations, 0))
    return directions[np.count_nonzero(sizes > 1e-7) :]


def _after_higher(
    fit: LeastSquares, own: Sequence[int], higher: Sequence[int]
) -> tuple[Array, Array, int]:
    """Estimates and orthonormal contrasts: so many for `higher`, and then those of `own`."""
    both = np.r_[higher, own].astype(int) + 1
    above, together = _estimable(fit, both[: len(higher)]), _estimable(fit, both)
    m, q = len(above), len(together) - len(above)
    if q <= 0:  # the other terms already give all that it could
        return np.zeros(0), np.zeros((0, fit.rank)), 0
    estimates, loadings = fit.coef[both], fit.loadings[both]
    if len(together) < len(both):
        above = np.pad(above, ((0, 0), (0, len(own))))
        beyond = np.linalg.svd(together - together @ above.T @ above, full_matrices=False)[2][:q]
        contrasts = np.r_[above, beyond] * np.where(fit.spreads[both] > 0, fit.spreads[both], 1)
        estimates, loadings = contrasts @ estimates, contrasts @ loadings
    return *_orthonormal(estimates, loadings), m


def type_two_contrasts(regression: Regression, own: Sequence[int], higher: Sequence[int]) -> Array:
    """Of these columns of the design, in the part that is orthogonal to the `higher` ones."""
    _, t, m = _after_higher(regression.fit, own, higher)
    return t[m:]


def _type_two(regression: Regression, own: range, higher: list[int]) -> tuple[float, Wald]:
    """The sum of squares and the test of `own`, in the part uncorrelated with `higher`."""
    values, t, m = _after_higher(regression.fit, own, higher)
    if not (q := len(values) - m):
        return np.nan, Wald(np.nan, 0, regression.covariance.df, np.nan)
    sum_sq, slopes = float(values[m:] @ values[m:]), np.zeros((q, m))
    if m and regression.covariance.meat is not None:
        matrix = regression.covariance.matrix(t)
        if _is_definite(matrix[:m, :m]) and not np.isnan(matrix).any():
            slopes = np.linalg.solve(matrix[:m, :m], matrix[:m, m:]).T
    return sum_sq, wald(regression, values[m:] - slopes @ values[:m], t[m:] - slopes @ t[:m])


def anova(regression: Regression) -> pd.DataFrame:
    """Type II: each term after all others except those that contain it, as in car's Anova."""
    terms, columns = regression.design.encoding.terms, regression.design.encoding.spans
    interactions = [
        (set(term.factors), at)
        for term, at in zip(terms, columns, strict=True)
        if len(term.factors) > 1
    ]
    rows = []
    for term, own in zip(terms, columns, strict=True):
        higher = [j for factors, at in interactions if factors > set(term.factors) for j in at]
        sum_sq, test = _type_two(regression, own, higher)
        rows.append((sum_sq, test.df_num, test.statistic, test.df_den, test.p_value))
    return pd.DataFrame(
        rows,
        pd.Index([term.label for term in terms], name="term"),
        ["sum_sq", "df", "statistic", "df_resid", "p_value"],
    )
