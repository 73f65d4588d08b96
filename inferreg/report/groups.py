"""What the first screen and the methods say of absorbed and random effects."""

import math

from inferreg.formatting import level_text, listing
from inferreg.report import words
from inferreg.report.blocks import Paragraph
from inferreg.report.numbers import figure
from inferreg.results.grouped import Absorbed, Variance
from inferreg.results.records import Mixed, Results

_MOST_STATED = 3  # deviations, on the first screen


def with_levels(results: Results, levels: dict[str, int]) -> str:
    return listing(f"{words.group_name(results, g)} ({n:,} levels)" for g, n in levels.items())


def absorbed_sentence(results: Results, absorbed: Absorbed) -> str:
    text = f"The effects of {with_levels(results, absorbed.levels)} are absorbed."
    if math.isfinite(absorbed.within_r_squared) and results.encoding.width > len(absorbed.lost):
        text += (
            f" Of the variation that they leave, the predictors account for "
            f"{words.share(absorbed.within_r_squared)}."
        )
    return text


def interval_ends(variance: Variance) -> list[str]:
    is_unbounded = math.isnan(variance.conf_high) and not math.isnan(variance.conf_low)
    return [figure(variance.conf_low, 3), "∞" if is_unbounded else figure(variance.conf_high, 3)]


def _deviation(results: Results, variance: Variance) -> str:
    group, what = (
        words.group_name(results, variance.group),
        words.effect_name(results, variance.term),
    )
    size: str = figure(variance.sd, 3)
    if not variance.sd:
        bound = ""
        if variance.conf_high > 0:
            bound = (
                f", though its standard deviation could be as much as "
                f"{figure(variance.conf_high, 3)} ({level_text(results.level)} CI)"
            )
        start = f"From one {group} to another, the {what}"
        return f"{start} varies no more than noise would make it{bound}."
    if not math.isnan(variance.conf_low):
        size += f" ({level_text(results.level)} CI {' to '.join(interval_ends(variance))})"
    return f"From one {group} to another, the {what} has a standard deviation of {size}."


def mixed_facts(results: Results, mixed: Mixed) -> list[Paragraph]:
    *own, noise = mixed.variances
    sloped = {variance.group for variance in own if variance.term != "Intercept"}
    # With slopes, the intercept's deviation depends on where their zeros lie, so it says little.
    stated = [v for v in own if v.term != "Intercept" or v.group not in sloped][:_MOST_STATED]
    left = (
        "that the predictors leave" if results.encoding.width else f"in {words.response(results)}"
    )
    groups = [
        f"Differences between levels of {with_levels(results, mixed.levels)} make up "
        f"{words.share(sum(mixed.icc.values()))} of the variation {left}.",
        *(_deviation(results, variance) for variance in stated),
    ]
    if not any(mixed.icc.values()):
        named = with_levels(results, mixed.levels)
        groups[0] = f"The variance between levels of {named} is estimated as zero."
    if results.data.weights is None:
        groups.append(f"The noise has a standard deviation of {figure(noise.sd, 3)}.")
    if words.has_note(results, "variance_unidentified"):
        groups = ["The data cannot determine how much the groups differ: see the cautions."]
    model = f"A linear mixed model, fitted by {mixed.method}."
    if results.encoding.width:
        model += (
            f" The predictors account for {words.share(mixed.marginal_r_squared)} of the variation "
            f"in {words.response(results)}, and with the groups' effects, "
            f"{words.share(mixed.conditional_r_squared)}."
        )
    return [Paragraph(" ".join(groups), "Groups"), Paragraph(model, "Model")]


def mixed_methods(results: Results, mixed: Mixed) -> list[str]:
    effects = []
    for group in mixed.levels:
        terms = [v.term for v in mixed.variances[:-1] if v.group == group]
        parts = [
            "intercepts" if t == "Intercept" else f"slopes of {results.naming.label(t)}"
            for t in terms
        ]
        effects.append(f"{listing(parts)} for {with_levels(results, {group: mixed.levels[group]})}")
    method = "restricted maximum likelihood" if mixed.method == "REML" else "maximum likelihood"
    said = [
        f"A linear mixed model was fitted by {method}, with random {'; and '.join(effects)}.",
        f"Coefficients have {level_text(results.level)} t intervals on Satterthwaite's degrees of "
        "freedom.",
    ]
    if not math.isnan(mixed.variances[0].conf_low):
        said.append("Standard deviations have profile-likelihood intervals.")
    return said
