"""What is particular to a kind of fit. Each record has a module of `descriptions` to word it."""

from collections import defaultdict
from dataclasses import dataclass
from math import nan
from typing import Any

from inferreg.arrays import Array
from inferreg.formatting import listing
from inferreg.results.naming import Naming


@dataclass(frozen=True)
class Absorbed:
    levels: dict[str, int]  # of each grouping
    rank: int  # the effects that are free, the intercept among them
    nested: list[str]  # the groupings that lie within the clusters
    lost: list[str]  # the terms that the effects give exactly
    within_r_squared: float = nan


@dataclass(frozen=True)
class Variance:
    group: str
    term: str
    sd: float
    conf_low: float = nan
    conf_high: float = nan  # with a `conf_low`, a missing one is infinite


@dataclass(frozen=True)
class Correlation:
    group: str
    term: str
    other: str
    correlation: float


@dataclass(frozen=True)
class LevelEffects:
    """One random effect, for a bounded number of levels, spread evenly from lowest to highest."""

    group: str
    term: str
    labels: list[str]
    estimate: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class RandomPart:
    method: str  # REML or ML
    levels: dict[str, int]
    variances: list[Variance]  # the noise's is last
    correlations: list[Correlation]
    icc: dict[str, float]
    marginal_r_squared: float
    conditional_r_squared: float
    effects: list[LevelEffects]


@dataclass(frozen=True)
class Imputation:
    data_sets: int  # that the fit is pooled over
    missing_information: list[float]  # for each coefficient


@dataclass(frozen=True)
class Structure:
    absorbed: Absorbed | None = None
    random: RandomPart | None = None
    imputation: Imputation | None = None

    def labelled(self, naming: Naming, has_errors: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        """For the foot of a table of fits: shares of the variation, and the other facts."""
        absorbed, random = self.absorbed, self.random
        terms = defaultdict[str, list[str]](list)
        for effect in random.variances[:-1] if random else ():
            terms[naming.column(effect.group)].append(naming.label(effect.term))
        groups = [naming.column(name) for name in absorbed.levels] if absorbed else []
        return {"Within R²": absorbed.within_r_squared if absorbed and has_errors else nan}, {
            "Absorbed effects": listing(groups, len(groups)),
            "Random effects": "; ".join(f"{listing(each)} by {g}" for g, each in terms.items()),
            "Fitted by": random.method if random else "",
            "Imputations": self.imputation.data_sets if self.imputation else "",
        }
