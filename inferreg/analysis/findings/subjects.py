"""What is tested as a whole: all the terms that use one predictor, or one set of predictors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from inferreg.data.formula.encoding import Encoding
from inferreg.inference.regression import Regression

Names = frozenset[str]


@dataclass(frozen=True)
class Subjects:
    """`x + I(x^2)` is one subject. `x:g` is three, even if the formula lacks x and g alone."""

    columns: dict[Names, list[int]]  # those of the design that are the subject's own

    @classmethod
    def of(cls, encoding: Encoding) -> "Subjects":
        columns: dict[Names, list[int]] = {}
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            if names := encoding.columns_of(term):
                columns.setdefault(names, []).extend(span)
        for names in [names for names in columns if len(names) > 1]:
            for size in (1, 2) if len(names) <= 4 else (1,):
                for fewer in combinations(sorted(names), size):
                    columns.setdefault(frozenset(fewer), [])
        return cls(columns)

    def above(self, subjects: Collection[Names]) -> list[int]:
        """The columns of the other subjects that contain one of these."""
        larger = (
            n for n in self.interactions if n not in subjects and any(n > s for s in subjects)
        )
        return [j for names in larger for j in self.columns[names]]

    @cached_property
    def interactions(self) -> list[Names]:
        return [names for names in self.columns if len(names) > 1]

    def entangled(self, regression: Regression, lost: Sequence[Names]) -> list[list[Names]]:
        """The sets of subjects that exact relations tie together, where one of them is `lost`."""
        owner = {j + 1: names for names, columns in self.columns.items() for j in columns}
        sets: list[set[Names]] = []
        for aliased, others in regression.partners().items():
            tied = {owner[j] for j in np.r_[aliased, others].tolist() if j in owner}
            sets = [s for s in sets if not s & tied] + [tied.union(*(s for s in sets if s & tied))]
        return [sorted(s, key=sorted) for s in sets if len(s) > 1 and not s.isdisjoint(lost)]
