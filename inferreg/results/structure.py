"""What is particular to a kind of fit. Each record has a module of `descriptions` to word it."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import nan
from typing import Any

from inferreg.arrays import Array
from inferreg.formatting import listing
from inferreg.results.naming import Naming
from inferreg.results.statements import Estimate

SMOOTHS = "Smooths (effective df)"
KINDS = {
    "us": "an unstructured covariance",
    "cs": "an exchangeable correlation",
    "toep": "a Toeplitz correlation",
    "ar1": "an AR(1) correlation",
}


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
class NoisePart:
    method: str  # REML or ML
    kind: str  # of correlation; empty if there is none
    time: str
    subject: str
    subjects: int
    variance: list[str]  # its terms
    parameters: list[Estimate]
    visits: list[str]
    correlation: Array  # between those; or without any, at whole numbers of `step`
    step: float
    spread: Array  # for some rows, the variance's first column and their SD
    aic: dict[str, float]  # of simpler structures

    def in_words(self, naming: Naming) -> str:
        within = f" within {naming.column(self.subject)}" if self.subject else ""
        parts = [f"{KINDS[self.kind]} over {naming.column(self.time)}{within}"] if self.kind else []
        if self.variance:
            parts.append(f"an SD that varies with {listing(map(naming.column, self.variance))}")
        return ", and ".join(parts)


@dataclass(frozen=True)
class SurveyPart:
    strata: str
    n_strata: int
    units: int  # that have a row in use


@dataclass(frozen=True)
class Imputation:
    data_sets: int  # that the fit is pooled over
    missing_information: list[float]  # for each coefficient


@dataclass(frozen=True)
class SmoothTerm:
    term: str
    variable: str
    effective_df: float
    df: int  # of the test that it is flat
    statistic: float
    df_resid: float
    p_value: float
    shape: str  # to follow the response's name, such as "rises, then levels off"


@dataclass(frozen=True)
class Structure:
    absorbed: Absorbed | None = None
    random: RandomPart | None = None
    imputation: Imputation | None = None
    noise: NoisePart | None = None
    survey: SurveyPart | None = None
    smooths: list[SmoothTerm] = field(default_factory=list)

    def labelled(self, naming: Naming, has_errors: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        """For the foot of a table of fits: shares of the variation, and the other facts."""
        absorbed, random = self.absorbed, self.random
        terms = defaultdict[str, list[str]](list)
        for effect in random.variances[:-1] if random else ():
            terms[naming.column(effect.group)].append(naming.label(effect.term))
        groups = [naming.column(name) for name in absorbed.levels] if absorbed else []
        smooths = (f"{naming.column(s.variable)} ({s.effective_df:.1f})" for s in self.smooths)
        return {"Within R²": absorbed.within_r_squared if absorbed and has_errors else nan}, {
            "Absorbed effects": listing(groups, len(groups)),
            "Random effects": "; ".join(f"{listing(each)} by {g}" for g, each in terms.items()),
            SMOOTHS: "; ".join(smooths),
            "Residuals": self.noise.in_words(naming) if self.noise else "",
            "Fitted by": part.method if (part := random or self.noise) else "",
            "Imputations": self.imputation.data_sets if self.imputation else "",
        }
