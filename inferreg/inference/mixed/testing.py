"""The likelihood ratio of a mixed model against a smaller one, which may be least squares.

A variance of zero is on the boundary, so the usual chi-squared is too strict. With one variance
more, the statistic is an even mixture of that and one with a degree of freedom less (Stram and Lee,
1994). With several, the same mixture is an upper bound on the p-value (Kodde and Palm, 1986).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from inferreg.data.design.blocks import RandomEffects
from inferreg.errors import InferregError
from inferreg.formatting import quoted
from inferreg.inference.mixed.estimation import Estimated
from inferreg.inference.nested_fits import WRONG_WAY, require_nested
from inferreg.inference.regression import Regression
from inferreg.inference.tables import explained

Parameter = tuple[frozenset[str], frozenset[str]]  # a grouping, and one effect or a pair of them


def _parameters(terms: Sequence[RandomEffects]) -> set[Parameter]:
    return {
        (frozenset(term.grouping.coding.columns), frozenset([first, second]))
        for term in terms
        if term.grouping.coding
        for first in term.names
        for second in term.names
    }


def _tail(statistic: float, df: int) -> float:
    return float(special.chdtrc(df, statistic)) if df else float(statistic == 0)


def mixed_likelihood_ratio(larger: Estimated, smaller: Estimated | Regression) -> pd.DataFrame:
    plain = smaller.plain if isinstance(smaller, Estimated) else smaller
    own, theirs = _parameters(larger.layout.terms), _parameters(plain.design.random)
    if own < theirs:
        raise InferregError(WRONG_WAY)
    if lacking := {":".join(sorted(group)) for group, _ in theirs - own}:
        raise InferregError(
            f"The fits are not nested: the larger one lacks a random effect of {quoted(lacking)}."
        )
    require_nested(larger.plain, plain)
    terms = larger.plain.fit.rank - plain.fit.rank
    if not (df := terms + len(own - theirs)):
        raise InferregError("The two fits are the same model, so there is nothing to test.")
    # REML compares only fits with the same terms. Each deviance is relative to least squares'.
    is_reml = larger.criterion.is_reml and not terms
    gain = plain.fit.n * np.log(plain.fit.rss / larger.plain.fit.rss)
    if abs(gain) > 1e-6 and is_reml:  # the offsets differ
        is_reml = False
    gain -= larger.by(is_reml).minimum.value
    gain += smaller.by(is_reml).minimum.value if isinstance(smaller, Estimated) else 0
    statistic, variances = gain if gain > 1e-7 else 0.0, sum(len(e) == 1 for _, e in own - theirs)
    p_value, law = _tail(statistic, df), f"chi-squared on {df} df"
    if variances:
        p_value = (p_value + _tail(statistic, df - 1)) / 2
        law = f"an even mixture of chi-squared on {df - 1} and {df} df, as a variance of zero is "
        law += "on the boundary" + (
            ". With several, that errs on the safe side" if variances > 1 else ""
        )
    method = "REML" if is_reml else "ML"
    if larger.criterion.is_reml and not is_reml:
        method = "ML, refitted since REML cannot compare fits whose terms differ"
    row = {"statistic": statistic, "df": df, "p_value": p_value}
    table = pd.DataFrame([row], pd.Index(["likelihood ratio"], name="term"))
    return explained(table, method=f"{method}.", distribution=f"{law}.")
