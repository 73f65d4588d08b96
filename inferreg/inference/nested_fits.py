"""Whether one fit lies within another, and the likelihood ratio of two that do."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.regression import Regression
from inferreg.inference.tables import f_test_p
from inferreg.solvers.least_squares import LeastSquares

WRONG_WAY = (
    "The fit to test against must be the smaller. Call likelihood_ratio on the larger fit; in a "
    "report or a command, give the larger one as the formula."
)


def _probe(fit: LeastSquares, block: Block) -> Array:
    """Each row's response and weight, and its values of random combinations of the columns."""
    mix = np.random.default_rng(0).standard_normal((fit.rank, 4))
    return np.column_stack([block.y, block.weights, Whitened.of(fit, block).u @ mix])


def _projected(fit: LeastSquares, columns: Array, block: Block) -> Array:
    return columns[block.start : block.start + len(block)].T @ Whitened.of(fit, block).u


def _probed(fit: Regression) -> Array:
    return np.concatenate(list(fit.design.map(partial(_probe, fit.fit))))


def _effects_of(design: Design) -> set[frozenset[str]]:
    return {frozenset(g.coding.columns) for g in design.absorbed if g.coding}


def require_nested(larger: Regression, smaller: Regression) -> None:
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
    if {larger.choice.kind, smaller.choice.kind} != {"classical"}:
        raise InferregError("A likelihood ratio assumes classical errors. Use test() or anova().")
    if smaller.fit.rank > larger.fit.rank:
        raise InferregError(WRONG_WAY)
    mixtures = inner[:, 2:]  # they lie in the larger model's span only if all the columns do
    if offsets:  # so must any difference between the two offsets
        mixtures = np.column_stack([mixtures, (outer[:, 0] - inner[:, 0]) * np.sqrt(inner[:, 1])])
    inside = larger.design.total(partial(_projected, larger.fit, mixtures))
    if np.any(row_squares(inside) < (1 - 1e-7) * row_squares(mixtures.T)):
        extra = [name for name in smaller.names if name not in larger.names]
        raise InferregError(
            f"The fits are not nested: the larger one lacks {quoted(extra) or 'a term'}."
        )


def likelihood_ratio(larger: Regression, smaller: Regression) -> pd.DataFrame:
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
