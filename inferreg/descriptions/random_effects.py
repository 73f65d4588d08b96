"""What the page says of a mixed model. Charts are imported late, as a terminal needs none."""

import math
from typing import TYPE_CHECKING

from inferreg.descriptions.noise import Modelled
from inferreg.formatting import level_text, listing
from inferreg.registry import MIXED
from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Fold, Paragraph
from inferreg.report.description import Fact, interval_cells
from inferreg.report.messages import message_of
from inferreg.report.tables import figure, table, to_precision
from inferreg.results.records import Results
from inferreg.results.structure import RandomPart, Variance

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart

_MOST_STATED = 3  # deviations, on the first screen


def _interval_ends(variance: Variance) -> list[str]:
    is_unbounded = math.isnan(variance.conf_high) and not math.isnan(variance.conf_low)
    return [figure(variance.conf_low, 3), "∞" if is_unbounded else figure(variance.conf_high, 3)]


def _deviation(results: Results, variance: Variance) -> str:
    group = words.group_name(results, variance.group)
    what = words.effect_name(results, variance.term)
    start, level = f"From one {group} to another, the {what}", level_text(results.level)
    size: str = figure(variance.sd, 3)
    if not variance.sd:
        most = f"{figure(variance.conf_high, 3)} ({level} CI)"
        bound = f", though its standard deviation could be as much as {most}"
        bound = bound if variance.conf_high > 0 else ""
        return f"{start} varies no more than chance would make it{bound}."
    if not math.isnan(variance.conf_low):
        size += f" ({level} CI {' to '.join(_interval_ends(variance))})"
    return f"{start} has a standard deviation (SD) of {size}."


class MixedModel(Modelled):
    about_findings = "They come from a linear mixed model."

    @property
    def random(self) -> RandomPart:
        assert self.results.structure.random
        return self.results.structure.random

    def facts(self) -> list[Paragraph]:
        results, mixed = self.results, self.random
        *effects, noise = mixed.variances
        sloped = {variance.group for variance in effects if variance.term != "Intercept"}
        # With slopes, an intercept's deviation depends on where their zeros lie, and says little.
        stated = [v for v in effects if v.term != "Intercept" or v.group not in sloped]
        named = words.with_levels(results, mixed.levels)
        left = " that the predictors leave" if results.encoding.width else ""
        groups = [
            f"Differences between levels of {named} make up "
            f"{words.share(sum(mixed.icc.values()))} of the variance{left}.",
            *(_deviation(results, variance) for variance in stated[:_MOST_STATED]),
        ]
        if not any(mixed.icc.values()):
            groups[0] = f"The variance between levels of {named} is estimated as zero."
        if results.data.weights is None:
            groups.append(f"The residual SD is {figure(noise.sd, 3)}.")
        if words.has_note(results, "variance_unidentified"):
            groups = ["The data cannot determine how much the groups differ: see the cautions."]
        return [Paragraph(" ".join(groups), "Groups")]

    def conclusion(self) -> str:
        marginal, conditional = self.random.marginal_r_squared, self.random.conditional_r_squared
        if not self.results.encoding.width:
            return "The model has no predictor: it estimates the mean and the variances."
        alone = f"The predictors account for {words.share(marginal)} of the variance"
        return f"{alone}, and with the random effects {words.share(conditional)}."

    def blocks(self) -> list[Block]:
        results, mixed, label = self.results, self.random, self.results.naming.label
        *effects, noise = mixed.variances
        named = [(words.group_name(results, v.group), label(v.term), v) for v in effects]
        footnote = f"The intervals profile the {mixed.method} likelihood."
        if math.isnan(results.tested.log_likelihood):
            footnote = "The variances are averaged over the imputations, and have no intervals."
        if {v.term == "Intercept" for v in effects} == {True, False}:
            footnote += (
                " Beside a slope, the intercept is the level where that slope's column is zero."
            )
        if results.data.weights is not None:
            footnote += " The residual SD is that of a row of weight one."
        deviations = [
            {"Group": group, "Effect": effect, "Std. deviation": figure(v.sd, 3)}
            | interval_cells(results, _interval_ends(v))
            for group, effect, v in [*named, ("Residual", "", noise)]
        ]
        correlations = []
        for c in mixed.correlations:
            group = words.group_name(results, c.group)
            pair, size = words.terms(results, [c.term, c.other]), to_precision(c.correlation, 0.1)
            correlations.append({"Group": group, "Effects": pair, "Correlation": size})
        related = table("correlations", "Correlations of the random effects.", correlations)
        return [
            table("variances", "Random effects.", deviations, footnote),
            Paragraph(message_of(results, "variance_zero", "variance_unidentified")),
            Fold("More on the random effects", [related, Charts(MixedModel.charts(self))]),
        ]

    def charts(self) -> "list[Chart]":
        from inferreg.report.charts.intervals import group_chart

        levels = self.random.levels
        return [group_chart(self.results, e, levels[e.group]) for e in self.random.effects]

    def summary_chart(self) -> "Chart | None":
        from inferreg.report.charts.intervals import FINDINGS_CHART, Range, range_chart

        results, variances = self.results, self.random.variances
        names = [
            f"{words.group_name(results, v.group)}: {words.effect_name(results, v.term)}"
            for v in variances[:-1]
        ]
        named = zip([*names, "Residual"], variances, strict=True)
        ranges = [Range(n, v.sd, v.conf_low, v.conf_high, MIXED, is_hollow=False) for n, v in named]
        if not all(math.isfinite(item.high) for item in ranges):
            return None
        how = f"Bars are {level_text(results.level)} confidence intervals."
        title = "Variance components"
        return range_chart(FINDINGS_CHART, title, how, ranges, "Standard deviation", 0)

    def fit_facts(self) -> list[Fact]:
        mixed, facts = self.random, []
        sloped = {v.group for v in mixed.variances[:-1] if v.term != "Intercept"}
        for group, share in mixed.icc.items():
            name = f"Intraclass correlation, {words.group_name(self.results, group)}"
            what = "its share of what the terms leave"
            what = "averaged over the rows" if group in sloped else what
            facts.append((name, to_precision(share, 0.01), what))
        marginal, conditional = mixed.marginal_r_squared, mixed.conditional_r_squared
        facts.append(("Marginal R²", to_precision(marginal, 0.01), "of the terms alone"))
        return [*facts, ("Conditional R²", to_precision(conditional, 0.01), "with the groups")]

    def about_residuals(self) -> list[str]:
        return ["The residuals are those within groups: less each group's effects."]

    def fitted(self) -> list[str]:
        results, mixed, effects = self.results, self.random, []
        label = results.naming.label
        for group, n in mixed.levels.items():
            terms = [v.term for v in mixed.variances[:-1] if v.group == group]
            parts = ["intercepts" if t == "Intercept" else f"slopes of {label(t)}" for t in terms]
            effects.append(f"{listing(parts)} for {words.with_levels(results, {group: n})}")
        said = [
            "We used a linear mixed model (Laird and Ware 1982) with random "
            f"{', and random '.join(effects)}, fitted by {self.method_in_words}.",
            *self.weights(),
        ]
        if not math.isnan(mixed.variances[0].conf_low):
            said.append("Its standard deviations have profile-likelihood intervals.")
        return said

    def formulas(self, variance: str) -> list[Block]:
        text = (
            "The response is a linear function of the terms X, plus the effects b of each row's "
            f"groups, plus independent normal errors of variance {variance}. The effects are "
            "normal too, and independent between levels and groupings."
        )
        how = "G and σ maximise the likelihood; for REML, that of the residuals from the terms. "
        how += "The coefficients are then those of generalised least squares."
        formula = Paragraph("y = Xβ + Zb + ε,  b ~ N(0, G)", style="formula")
        return [Paragraph(text), formula, Paragraph(how)]
