"""What the page says of absorbed effects."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from inferreg.formatting import listing
from inferreg.registry import MLE
from inferreg.report import words
from inferreg.report.blocks import Paragraph
from inferreg.report.description import Coefficients, Description, Fact
from inferreg.report.tables import to_precision, whole
from inferreg.results.structure import Absorbed


class AbsorbedEffects(Description):
    within = " within groups"
    also_counted = " and effects"
    also_in_model = ", plus an effect for each of its groups,"
    adjusted_for = "the groups and any other predictors"
    baseline, baseline_label = "the fixed effects alone", "Fixed effects alone"
    about_findings = "They come from variation within the groups, not between them."
    about_refits = "Each fit estimates the groups' effects from its own training rows, unpenalised."
    about_narrowed = "Only the variation that the groups and other predictors leave is drawn."
    about_predictions = (
        "Conformal intervals take their width from held-out errors, and the scaled kind lets it "
        "follow the residual variance. These are for further rows of the known groups. A new group "
        "has no prediction, since its effect is not known."
    )
    explained = math.nan

    @property
    def mle_sigma(self) -> str:  # type: ignore[override]
        rows = self.linear.df_resid + self.linear.rank
        rss = self.results.tested.sigma**2 * self.linear.df_resid
        is_within = math.isclose(self.results.models[MLE].sigma ** 2 * rows, rss, rel_tol=1e-5)
        return "from the likelihood within groups" if is_within else Description.mle_sigma

    @property
    def absorbed(self) -> Absorbed:
        assert self.results.structure.absorbed
        return self.results.structure.absorbed

    @property
    def _levels(self) -> str:
        return words.with_levels(self.results, self.absorbed.levels)

    @property
    def allowed_for(self) -> list[str]:
        return list(self.absorbed.levels)

    def _named(self, groups: Iterable[str]) -> str:
        return listing(words.group_name(self.results, group) for group in groups)

    def why_lost(self, term: str) -> str:
        why = f"Absorbed: it follows from the effects of {self._named(self.absorbed.levels)}."
        return why if term in self.absorbed.lost else ""

    def redundant(self, names: Sequence[str]) -> str:
        if set(names) <= set(self.absorbed.lost):
            return "has no estimate: it follows from the absorbed effects and the other terms."
        return "cannot be told apart from the absorbed effects and the other terms."

    def about_level(self) -> str:
        unseen = "The interval leaves out the uncertainty of the overall level."
        return unseen if self.absorbed.nested else ""

    def facts(self) -> list[Paragraph]:
        return [Paragraph(f"The model has fixed effects of {self._levels}.", "Groups")]

    def conclusion(self) -> str:
        if not self.linear.rank:
            return "The model has no coefficient beyond its absorbed effects."
        share = words.share(self.absorbed.within_r_squared)
        return f"The predictors account for {share} of the variance within groups (within R²)."

    def coefficients(self) -> Coefficients:
        found = super().coefficients()
        if not (self.absorbed.nested and "CR1" in self.linear.covariance):
            return found
        nested = self._named(self.absorbed.nested)
        uncounted = f"CR1 does not count the effects of {nested}, which lie within the clusters."
        return replace(found, footnote=f"{found.footnote} {uncounted}")

    def fit_facts(self) -> list[Fact]:
        share = to_precision(self.absorbed.within_r_squared, 0.001)
        within = "Within R²", share, "of what the effects leave; the two above include them"
        absorbed = "Absorbed effects", whole(self.absorbed.rank), self._levels
        return [*super().fit_facts(), within, absorbed]

    def fitted(self) -> list[str]:
        return [f"Fixed effects for {self._levels} were absorbed.", *super().fitted()]
