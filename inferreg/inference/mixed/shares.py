"""How a mixed model divides the response's variance: Nakagawa and Schielzeth (2013).

With random slopes a group's part depends on the row, so it is averaged over them (Johnson, 2014).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from inferreg.arrays import ratio
from inferreg.inference.hypotheses import overall_contrasts
from inferreg.inference.mixed.estimation import Estimated


@dataclass(frozen=True)
class Shares:
    """In units of the noise's variance, in a row of average weight."""

    fixed: float
    groups: dict[str, float]

    @classmethod
    def of(cls, fit: Estimated) -> "Shares":
        groups: dict[str, float] = {}
        for term, factor in zip(fit.layout.terms, fit.factors, strict=True):
            name = term.grouping.name  # the whitened columns have a mean square of one
            groups[name] = groups.get(name, 0) + float(np.sum(factor**2))
        plain = fit.plain.fit
        fitted = overall_contrasts(fit.plain) @ (plain.effects + fit.shift)
        return cls(float(fitted @ fitted) / plain.n / fit.variance, groups)

    @property
    def icc(self) -> dict[str, float]:
        """Each grouping's share of what the terms leave unexplained."""
        return {name: own / (1 + sum(self.groups.values())) for name, own in self.groups.items()}

    @property
    def r_squared(self) -> tuple[float, float]:
        """Of the terms alone, and with the groups' effects."""
        total = self.fixed + sum(self.groups.values()) + 1
        return self.fixed / total, 1 - 1 / total


def deviations(fit: Estimated) -> pd.DataFrame:
    rows = [
        (term.grouping.name, name, float(np.sqrt(variance)))
        for term, covariance in zip(fit.layout.terms, fit.covariances, strict=True)
        for name, variance in zip(term.names, covariance.diagonal(), strict=True)
    ]
    rows.append(("Residual", "", float(np.sqrt(fit.variance))))
    return pd.DataFrame(rows, columns=["group", "term", "sd"])


def correlations(fit: Estimated) -> pd.DataFrame:
    rows = []
    for term, covariance in zip(fit.layout.terms, fit.covariances, strict=True):
        sizes = np.sqrt(covariance.diagonal())
        for i, j in combinations(range(len(sizes)), 2):
            value = float(np.clip(ratio(covariance[i, j], sizes[i] * sizes[j]), -1, 1))
            rows.append((term.grouping.name, term.names[i], term.names[j], value))
    table = pd.DataFrame(rows, columns=["group", "term", "other", "correlation"])
    return table.astype({"correlation": float})
