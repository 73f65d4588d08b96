"""Joint tests of coefficients: Wald's, type II analysis of variance, and the likelihood ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.formatting import quoted
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.estimates import Estimates
from inferreg.inference.tables import estimates_table, f_test_p
from inferreg.notes import InferregError
from inferreg.solvers.least_squares import LeastSquares

Columns = Sequence[int]
ENOUGH_DF = 5  # for a robust test of several contrasts to have some power


@dataclass(frozen=True)
class Wald:
    """An F test. For the MLE, `df_den` is infinite and F times `df_num` is chi-squared."""

    statistic: float
    df_num: int
    df_den: float
    p_value: float


def orthonormal(values: Array, t: Array) -> tuple[Array, Array]:
    """The same contrasts, each cleared of those before it, so that units no longer matter."""
    basis, triangle = np.linalg.qr(t.T)
    # Reversed, the system is upper triangular, and is solved without pivoting.
    return np.linalg.solve(triangle.T[::-1, ::-1], values[::-1])[::-1], basis.T


def _is_definite(matrix: Array) -> bool:
    return not np.isnan(matrix).any() and np.linalg.eigvalsh(matrix)[0] > 1e-11 * np.trace(matrix)


def wald(estimates: Estimates, values: Array, t: Array) -> Wald:
    """That the contrasts `t`, estimated as `values`, are all zero. NaN if no test exists."""
    q, covariance = len(t), estimates.covariance
    clusters = [way.size for way in estimates.design.clusters if covariance.kind != "classical"]
    if q:
        values, whole = orthonormal(values, t)
        if (t := estimates.fit.informed(whole)) is not whole:
            values, q = t @ whole.T @ values, len(t)
    if q > 1 and 0 < len(seen := covariance.seen_part(t)) < q:
        values, t, q = seen @ values, seen @ t, len(seen)
    if not 0 < q < min(clusters, default=np.inf):
        return Wald(np.nan, q, covariance.df, np.nan)
    matrix, df = covariance.for_joint_test(t), covariance.df
    if not _is_definite(matrix):
        return Wald(np.nan, q, df, np.nan)
    statistic = float(values @ np.linalg.solve(matrix, values)) / q
    if covariance.satterthwaite and not estimates.is_mle:
        df = found = covariance.satterthwaite.of(t)
        if covariance.is_hotelling:
            df = found - q + 1 if found > q - 1 else np.nan
            statistic *= df / found
        elif covariance.joint and q > 1:
            statistic *= covariance.joint(t)[1]
    return Wald(statistic, q, df, f_test_p(statistic, q, df))


def joint_table(label: str, joint: Wald) -> pd.DataFrame:
    return estimates_table([label], [np.nan]).assign(
        statistic=joint.statistic, df=joint.df_den, p_value=joint.p_value, restrictions=joint.df_num
    )


def _constant(fit: LeastSquares, block: Block) -> tuple[Array, Array]:
    """Its normal equations: a mixed model's coordinates are not orthonormal over the rows."""
    u = Whitened.of(fit, block).u
    return u.T @ u, np.sqrt(block.weights) @ u


def overall_contrasts(estimates: Estimates) -> Array:
    """Against the mean alone; or against zero, if the model does not span a constant."""
    if estimates.design.encoding.intercept:
        return np.eye(estimates.fit.rank)[1:]
    if not estimates.fit.spans_constant:
        return np.eye(estimates.fit.rank)
    constant = np.linalg.solve(*estimates.design.total(partial(_constant, estimates.fit)))
    return np.linalg.qr(constant[:, None], mode="complete")[0][:, 1:].T


def overall_test(estimates: Estimates) -> Wald:
    t = overall_contrasts(estimates)
    return wald(estimates, t @ estimates.fit.effects, t)


def term_columns(estimates: Estimates) -> list[Array]:
    """For each term of the formula, its positions among the estimated coefficients."""
    kept, spans = estimates.fit.kept, estimates.design.encoding.spans
    return [np.flatnonzero((kept > span.start) & (kept <= span.stop)) for span in spans]


def _estimable(fit: LeastSquares, columns: Array) -> Array:
    """As rows: the combinations of these coefficients that no choice of aliased column affects."""
    scale = np.where(fit.spreads[:-1] > 0, fit.spreads[:-1], 1)
    relations = fit.relations * scale
    relations /= np.abs(relations).max(axis=1, keepdims=True)
    if not np.any(np.abs(relations := relations[:, columns]) > 1e-7):
        return np.eye(len(columns))
    _, sizes, directions = np.linalg.svd(np.where(np.abs(relations) > 1e-7, relations, 0))
    return directions[np.count_nonzero(sizes > 1e-7) :]


def _after_higher(fit: LeastSquares, columns: Columns, higher: Columns) -> tuple[Array, Array, int]:
    """Estimates and orthonormal contrasts: so many for `higher`, and then those of `columns`."""
    both = np.r_[higher, columns].astype(int) + 1
    above, together = _estimable(fit, both[: len(higher)]), _estimable(fit, both)
    m, q = len(above), len(together) - len(above)
    if q <= 0:  # the other terms already give all that it could
        return np.zeros(0), np.zeros((0, fit.rank)), 0
    estimates, loadings = fit.coef[both], fit.loadings[both]
    if len(together) < len(both):
        above = np.pad(above, ((0, 0), (0, len(columns))))
        beyond = np.linalg.svd(together - together @ above.T @ above, full_matrices=False)[2][:q]
        contrasts = np.r_[above, beyond] * np.where(fit.spreads[both] > 0, fit.spreads[both], 1)
        estimates, loadings = contrasts @ estimates, contrasts @ loadings
    return *orthonormal(estimates, loadings), m


def _type_two(estimates: Estimates, tested: Columns, higher: Columns) -> tuple[float, Array, Array]:
    """The sum of squares, estimates and contrasts of `tested`, uncorrelated with `higher`."""
    values, t, m = _after_higher(estimates.fit, tested, higher)
    slopes = np.zeros((len(values) - m, m))
    # In the form for small samples they stay orthogonal, since its df take them as fixed.
    if m and estimates.covariance.meat is not None and not estimates.choice.small_sample:
        matrix = estimates.covariance.matrix(t)
        if _is_definite(matrix[:m, :m]) and not np.isnan(matrix).any():
            slopes = np.linalg.solve(matrix[:m, :m], matrix[:m, m:]).T
    sum_sq = float(values[m:] @ values[m:]) if len(slopes) else np.nan
    return sum_sq, values[m:] - slopes @ values[:m], t[m:] - slopes @ t[:m]


def type_two_contrasts(estimates: Estimates, columns: Columns, higher: Columns) -> Array:
    """Those that `anova` tests, made orthonormal."""
    return np.asarray(np.linalg.qr(_type_two(estimates, columns, higher)[2].T)[0].T)


def anova(estimates: Estimates) -> pd.DataFrame:
    """Type II: each term after all others except those that contain it, as in car's Anova."""
    terms = estimates.design.encoding.terms
    pairs, rows = list(zip(terms, estimates.design.encoding.spans, strict=True)), []
    interactions = [(set(term.factors), at) for term, at in pairs if len(term.factors) > 1]
    for term, span in pairs:
        higher = [j for factors, at in interactions if factors > set(term.factors) for j in at]
        sum_sq, values, t = _type_two(estimates, span, higher)
        test = wald(estimates, values, t)
        rows.append((sum_sq, test.df_num, test.statistic, test.df_den, test.p_value))
    labels = pd.Index([term.label for term in terms], name="term")
    return pd.DataFrame(rows, labels, ["sum_sq", "df", "statistic", "df_resid", "p_value"])


WRONG_WAY = (
    "The fit to test against must be the smaller. Call likelihood_ratio on the larger fit; in a "
    "report or a command, give the larger one as the formula."
)


def _probed(estimates: Estimates) -> Array:
    """Each row's response and weight, and its values of random combinations of the columns."""
    fit = estimates.fit
    mix = np.random.default_rng(0).standard_normal((fit.rank, 4))
    parts = estimates.design.map(
        lambda block: np.column_stack([block.y, block.weights, Whitened.of(fit, block).u @ mix])
    )
    return np.concatenate(list(parts))


def _effects_of(design: Design) -> set[frozenset[str]]:
    return {frozenset(g.coding.columns) for g in design.absorbed if g.coding}


def require_nested(larger: Estimates, smaller: Estimates) -> None:
    """That these least-squares fits are of the same rows, and that the larger spans the other."""
    if _effects_of(larger.design) != _effects_of(smaller.design):
        raise InferregError(
            "A likelihood ratio needs the same absorbed effects in both fits. To test a set of "
            "effects, write it as C(g) before the bar."
        )
    outer, inner = _probed(larger), _probed(smaller)
    factors = (*larger.design.encoding.factors, *smaller.design.encoding.factors)
    offsets = any(factor.node.op == "offset" for factor in factors)  # which move the response
    is_alike = outer.shape == inner.shape and np.array_equal(outer[:, 1], inner[:, 1])
    if is_alike and not offsets:  # absorbed along with other columns, it may be rounded otherwise
        slack = larger.design.within.error[-1] * 100 if larger.design.within else 0
        is_alike = bool(np.all(np.abs(outer[:, 0] - inner[:, 0]) <= slack))
    if not is_alike:
        raise InferregError(
            f"The two fits are on different rows, responses or weights ({len(outer):,} and "
            f"{len(inner):,} rows), so their likelihoods cannot be compared. Drop incomplete rows "
            "before fitting."
        )
    if smaller.fit.rank > larger.fit.rank:
        raise InferregError(WRONG_WAY)
    mixtures = inner[:, 2:]  # they lie in the larger model's span only if all the columns do
    if offsets:  # so must any difference between the two offsets
        mixtures = np.column_stack([mixtures, (outer[:, 0] - inner[:, 0]) * np.sqrt(inner[:, 1])])
    fit = larger.fit
    inside = larger.design.total(
        lambda block: mixtures[block.start : block.start + len(block)].T @ Whitened.of(fit, block).u
    )
    if np.any(row_squares(inside) < (1 - 1e-7) * row_squares(mixtures.T)):
        extra = quoted([name for name in smaller.names if name not in larger.names]) or "a term"
        raise InferregError(f"The fits are not nested: the larger one lacks {extra}.")


def likelihood_ratio(larger: Estimates, smaller: Estimates) -> pd.DataFrame:
    big, small = larger.fit, smaller.fit
    require_nested(larger, smaller)
    if small.rank == big.rank:
        raise InferregError(WRONG_WAY)
    if not big.rss:
        raise InferregError("The larger fit is exact, so its likelihood has no maximum.")
    gain, df = max(small.rss - big.rss, 0) / big.rss, big.rank - small.rank
    statistic = big.n * np.log1p(gain)
    row = {"statistic": statistic, "df": df, "p_value": special.chdtrc(df, statistic)}
    row["p_exact"] = f_test_p(gain * big.df_resid / df, df, big.df_resid)
    return pd.DataFrame([row], pd.Index(["likelihood ratio"], name="term"))
