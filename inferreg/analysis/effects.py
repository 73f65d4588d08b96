"""Which associations may be claimed. A claim must survive every doubt that we can test."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inferreg.analysis.contrasts import Contrast, Inputs
from inferreg.arrays import Array, ratio, root, row_squares
from inferreg.formatting import quoted, row_list, short
from inferreg.inference.tables import critical_value, two_sided_p
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import Note, remark
from inferreg.results.records import AfterSelection, Effect, EffectCurve

_MOST_VARIABLES = 200
_MOST_LEVELS = 30  # of one variable, as contrasts
_CURVES = 6


def _differences(inputs: Inputs, names: Sequence[str]) -> tuple[list[Contrast], Array]:
    """The contrasts of these variables, and each as a difference of the design's columns."""
    contrasts: list[Contrast] = []
    for name in names:
        contrasts += sorted(inputs.contrasts(name), key=lambda c: -c.typical_change)[:_MOST_LEVELS]
    if not contrasts:
        return [], np.zeros((0, inputs.encoding.width))
    x = inputs.encode([(c.variable, value) for c in contrasts for value in (c.start, c.end)])
    gaps = x[1::2] - x[::2]
    usable = np.isfinite(gaps).all(axis=1) & gaps.any(axis=1)
    return [c for c, ok in zip(contrasts, usable, strict=True) if ok], gaps[usable]


def _effect(
    inputs: Inputs, contrast: Contrast, estimate: float, low: float, high: float, status: str
) -> Effect:
    name = contrast.variable
    start, end = inputs.show(name, contrast.start), inputs.show(name, contrast.end)
    if contrast.form == "linear":
        step = float(f"{float(contrast.end) - float(contrast.start):.1g}")
        size = f"{step:,.0f}" if 1 <= step < 1e10 else short(step)
        end = size + ((" day" if step == 1 else " days") if inputs.is_date(name) else "")
    strength = max(low, -high, 0) * contrast.typical_change
    return Effect(
        name,
        contrast.form,
        start,
        end,
        inputs.partners(name),
        [],
        estimate,
        low,
        high,
        strength,
        status,
    )


def _one_for_each_variable(effects: Sequence[Effect]) -> list[Effect]:
    rank = ("found", "row", "covariance", "multiplicity", "normal", "unclear")
    chosen: dict[str, Effect] = {}
    for effect in sorted(effects, key=lambda e: (rank.index(e.status), -np.nan_to_num(e.strength))):
        chosen.setdefault(effect.variable, effect)
    return list(chosen.values())


def _leading(inputs: Inputs, scores: Array, most: int) -> list[str]:
    """The input columns behind the design's columns of highest score."""
    encoding = inputs.encoding
    best: dict[str, float] = {}
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        for name in (name for i in term.factors for name in encoding.factors[i].node.columns()):
            best[name] = max(
                best.get(name, 0), np.nan_to_num(scores[span.start : span.stop]).max(initial=0)
            )
    return sorted(best, key=lambda name: -best[name])[:most]


def linear_effects(
    inputs: Inputs, fit: LeastSquaresModel, level: float, robust_ranges: bool
) -> list[Effect]:
    """`fit` has some residual. Ranges are t intervals, robust ones if `robust_ranges`."""
    regression, view, least = fit.regression, fit.sensitivity, fit.regression.fit
    scores = np.abs(ratio(least.coef, np.sqrt(row_squares(least.loadings))))[1:]
    contrasts, gaps = _differences(inputs, _leading(inputs, scores, _MOST_VARIABLES))
    estimates, t = gaps @ least.coef[1:], gaps @ least.basis[1:]
    errors = [root(covariance.variances(t)) for covariance in (view.classical, view.robust)]
    degrees = [view.classical.degrees(t), view.robust.degrees(t)]
    p_values = [two_sided_p(ratio(estimates, e), df) for e, df in zip(errors, degrees, strict=True)]
    chosen = int(regression.choice.robust)
    margins = (
        critical_value(level, degrees[chosen or robust_ranges]) * errors[chosen or robust_ranges]
    )
    normal = (
        critical_value(level, np.inf)
        * errors[chosen]
        * (1 if chosen else math.sqrt(least.df_resid / least.n))
    )
    alpha, tests = 1 - level, max(len(contrasts), least.rank - 1)
    confined = any(note.code == "term_within_cluster" for note in fit.notes)
    broken = (
        np.abs(gaps @ least.relations[:, 1:].T)
        > 1e-6 * np.abs(gaps) @ np.abs(least.relations[:, 1:].T)
        + 1e-7 * least.spreads[least.aliased]
    )
    effects = []
    for i, contrast in enumerate(contrasts):
        if not t[i].any():
            continue
        p, row = p_values[chosen if np.isfinite(p_values[chosen][i]) else 0][i], None
        if p >= alpha:
            status = "normal" if abs(estimates[i]) > normal[i] else "unclear"
        elif p * tests >= alpha:  # Bonferroni
            status = "multiplicity"
        elif (row := view.decisive_row(estimates[i], t[i], level)) is not None:
            status = "row"
        elif not p_values[1][i] * tests < alpha or (confined and contrast.form == "category"):
            status = "covariance"
        else:
            status = "found"
        effect = _effect(
            inputs,
            contrast,
            estimates[i],
            estimates[i] - margins[i],
            estimates[i] + margins[i],
            status,
        )
        moves = [inputs.encoding.coefficient_names[j] for j in least.aliased[broken[i]]]
        effects.append(replace(effect, moves=moves, row=None if row is None else row + 1))
    return _one_for_each_variable(effects)


def debiased_effects(inputs: Inputs, selection: AfterSelection, level: float) -> list[Effect]:
    """Without least squares there is no covariance, so only one-column contrasts are judged."""
    terms = selection.terms
    scores = np.abs(ratio([t.estimate for t in terms], [t.std_error for t in terms]))
    effects = []
    for contrast, gap in zip(*_differences(inputs, _leading(inputs, scores, 10)), strict=True):
        if np.count_nonzero(gap) == 1:
            term, size = terms[np.flatnonzero(gap)[0]], gap.sum()
            low, high = sorted([term.conf_low * size, term.conf_high * size])
            status = (
                "found"
                if term.p_holm < 1 - level
                else "multiplicity"
                if low * high > 0
                else "unclear"
            )
            effects.append(_effect(inputs, contrast, term.estimate * size, low, high, status))
    return _one_for_each_variable(effects)


def effect_notes(effects: Sequence[Effect]) -> list[Note]:
    notes = []
    if resting := [effect for effect in effects if effect.status == "row"]:
        rows = row_list(dict.fromkeys((effect.row or 0) - 1 for effect in resting))
        message = (
            f"The association with {quoted((e.variable for e in resting), 4)} rests on a single "
            "row "
            f"(data {rows}): without it, the association is no longer clear. Check the values "
            "there."
        )
        notes.append(remark("rests_on_one_row", message))
    if fragile := [effect.variable for effect in effects if effect.status == "covariance"]:
        message = (
            f"The association with {quoted(fragile, 4)} depends on the choice of standard errors, "
            "so the summary does not claim it. See the sensitivity table."
        )
        notes.append(remark("rests_on_covariance", message))
    return notes


def effect_curves(
    inputs: Inputs, fit: LeastSquaresModel | None, effects: Sequence[Effect], level: float
) -> list[EffectCurve]:
    """The fitted mean along each leading variable, with the others at their typical values."""
    if not (fit and effects):
        return []
    grids: dict[str, list] = {}
    for name in (effect.variable for effect in effects[:_CURVES]):
        if inputs.is_categorical(name):
            common = inputs.frame[name].value_counts().index[:10]
            grids[name] = [value for value in inputs.levels(name) if value in common]
        else:
            distinct = np.unique(inputs.values[name].astype(float))
            low, high = np.quantile(inputs.values[name].astype(float), [0.01, 0.99])
            grids[name] = list(
                distinct if len(distinct) <= 12 or low == high else np.linspace(low, high, 40)
            )[:40]
    regression, least = fit.regression, fit.regression.fit
    x = inputs.encode([(name, value) for name, grid in grids.items() for value in grid])
    t = (x - least.shift[1:-1]) @ least.basis[1:] + least.basis[0]
    means = x @ least.coef[1:] + least.coef[0]
    margins = critical_value(level, fit.predictor().df) * root(regression.covariance.variances(t))
    curves, at = [], 0
    for name, grid in grids.items():
        mean, margin = means[at : at + len(grid)], margins[at : (at := at + len(grid))]
        labels = [inputs.show(name, value) for value in grid] if inputs.is_categorical(name) else []
        values = np.arange(len(grid)) if labels else np.array(grid)
        curves.append(
            EffectCurve(
                name, values, labels, inputs.is_date(name), mean, mean - margin, mean + margin
            )
        )
    return curves
