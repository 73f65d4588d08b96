"""The effect plots, with their data, and the tables of adjusted means, contrasts and slopes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from inferreg.analysis.findings.axes import Axis, as_partner, level_of_rows, sampled_values
from inferreg.analysis.findings.evidence import MarginalMeans
from inferreg.analysis.recording import thinned
from inferreg.arrays import Array, root, row_squares
from inferreg.data.formula.expression import has_slope
from inferreg.inference.effects.grids import FEW_VALUES
from inferreg.inference.effects.questions import Functions, Questions
from inferreg.inference.tables import critical_value
from inferreg.results.records import rows_of
from inferreg.results.statements import Answer, EffectCurve, Estimate, Finding

_CHARTS, _INTERACTIONS, _LINES, _POINTS = 6, 3, 5, 300
_LEVELS, _LEVELS_ALONG = 40, 10  # in a chart of one factor; and along one of an interaction
_BINS, _IN_A_BIN = 20, 10  # the most on one side of a threshold, and the fewest rows in one
_REACH = 3  # deviations of a predictor with the others fixed


def _grid(margins: MarginalMeans, axis: Axis, rows: Array) -> Array:
    """The values that these rows of the sample have, but for the outermost."""
    values = margins.inputs.sample.numbers(axis.name)[rows]
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    if len(distinct := np.unique(values)) <= FEW_VALUES or low == high:
        return distinct[np.unique(np.linspace(0, len(distinct) - 1, 40).round().astype(int))]
    sides = [side for sides in axis.jumps.values() for side in sides if low <= side <= high]
    if any(factor.node.op == "s" for factor in margins.inputs.factors[axis.name]):
        sides += np.quantile(values, np.linspace(0.01, 0.99, 40)).clip(low, high).tolist()
    return np.union1d(np.linspace(low, high, 40), sides)


def _band(margins: MarginalMeans, axis: Axis, grid: Array, means: Functions) -> EffectCurve | None:
    """Without the points that the fit knows less well than it would one more row."""
    evidence, known = margins.evidence, means.estimable
    if not axis.has_levels:
        fit = evidence.estimates.fit
        known &= row_squares(np.nan_to_num(evidence.over_rows(means))) * fit.weight / fit.n <= 1
    if known.sum() < 2:
        return None
    at, means = np.flatnonzero(known), means[known]
    margin = critical_value(evidence.level, evidence.estimates.covariance.degrees(means.t))
    margin = margin * root(evidence.estimates.covariance.variances(means.t))
    labels = [axis.labels[i] for i in at] if axis.has_levels else []
    is_date = not labels and margins.inputs.item(axis.name).kind == "date"
    values, mean = at if labels else grid[at], means.values
    return EffectCurve(axis.name, values, labels, is_date, mean, mean - margin, mean + margin)


def _narrowed(margins: MarginalMeans, axis: Axis, spread: float, rows: Array) -> EffectCurve | None:
    """An added-variable plot: each row at the part of its value that the others leave open."""
    fit = margins.evidence.estimates.fit
    centre = margins.inputs.sample.numbers(axis.name).mean()
    grid = centre + _REACH * spread * np.linspace(-1, 1, 40)
    if not (curve := _band(margins, axis, grid, margins.means({axis.name: grid}))):
        return None
    step = margins.changes({axis.name: np.array([centre, centre + spread])})[[1]]
    u = margins.evidence.over_rows(Functions.of(fit, margins.sample.x[rows], is_mean=True))
    direction = margins.evidence.over_rows(step)
    shifts = u @ direction[0] / row_squares(direction)
    middle = margins.means({axis.name: np.array([centre])}).values
    y = middle + shifts * step.values + margins.residuals[rows]
    return replace(curve, points_x=centre + spread * shifts, points_y=y, narrowed=True)


def _curve(margins: MarginalMeans, axis: Axis) -> EffectCurve | None:
    """Each row is drawn at its own value, at the curve's height plus its residual."""
    inputs, rows = margins.inputs, thinned(margins.inputs.sample.size, 0, _POINTS)
    if axis.form == "linear":
        spread = margins.free_spread(axis)
        is_within = inputs.design.is_within_groups and np.isfinite(spread)
        if is_within or spread < inputs.sample.numbers(axis.name).std() / _REACH:
            return _narrowed(margins, axis, spread, rows)
    levels, axis = len(axis.values) * axis.has_levels, margins.commonest(axis, _LEVELS)
    grid = axis.values if axis.has_levels else _grid(margins, axis, np.arange(inputs.sample.size))
    if not (curve := _band(margins, axis, grid, margins.means({axis.name: grid}))):
        return None
    x = (level_of_rows(inputs, axis) if axis.has_levels else inputs.sample.numbers(axis.name))[rows]
    inside = (curve.values[0] <= x) & (x <= curve.values[-1])
    if axis.has_levels:
        inside = np.isin(x, curve.values)
    y = np.interp(x, curve.values, curve.mean) + margins.residuals[rows]
    return replace(curve, points_x=x[inside], points_y=y[inside], levels=levels)


def _lines(margins: MarginalMeans, axis: Axis, partner: Axis) -> Iterator[EffectCurve]:
    """A line for each value of the partner. A number goes along the bottom, if there is one."""
    if axis.has_levels and (not partner.has_levels or len(partner.values) > len(axis.values)):
        axis, partner = partner, axis
    levels, lines = (len(each.values) * each.has_levels for each in (axis, partner))
    inputs, axis = margins.inputs, margins.commonest(axis, _LEVELS_ALONG)
    partner = as_partner(inputs, margins.commonest(partner, _LINES))
    level = level_of_rows(inputs, partner) if partner.has_levels else None
    for i, label in enumerate(partner.labels):
        rows = np.arange(inputs.sample.size) if level is None else np.flatnonzero(level == i)
        if not len(rows):
            continue
        grid = axis.values if axis.has_levels else _grid(margins, axis, rows)
        means = margins.means({partner.name: partner.values[[i]], axis.name: grid})
        if curve := _band(margins, axis, grid, means):
            yield replace(curve, by=partner.name, by_value=label, levels=levels, lines=lines)


def either_side(margins: MarginalMeans, name: str, at: dict[str, Array]) -> Iterator[EffectCurve]:
    """The fit up to a threshold from each side, with the means of bins of equally many rows."""
    groups, axis = margins.axis(name), margins.axis(running := next(iter(at)))
    level, x = level_of_rows(margins.inputs, groups), margins.inputs.sample.numbers(running)
    for i, label in enumerate(groups.labels):
        rows = np.flatnonzero(level == i)[np.argsort(x[level == i], kind="stable")]
        grid = np.linspace(min(x[rows[0]], *at[running]), max(x[rows[-1]], *at[running]), 40)
        means = margins.means(at | {name: groups.values[[i]], running: grid})
        if curve := _band(margins, axis, grid, means):
            y = np.interp(x, grid, means.values) + margins.residuals
            bins = np.array_split(rows, np.clip(len(rows) // _IN_A_BIN, 1, _BINS))
            across, up = np.array([[x[part].mean(), y[part].mean()] for part in bins]).T
            yield replace(curve, by=name, by_value=label, points_x=across, points_y=up)


def _leading(findings: Sequence[Finding]) -> list[str]:
    """With a focus, its predictors alone; and never those of which no average is stated."""
    stated = [f for f in findings if f.kind in ("difference", "interaction") and f.df]
    stated = [f for f in stated if f.focus] or [f for f in stated if f.status != "control"]
    names = dict.fromkeys(name for f in stated for name in f.variables)
    held = {n for f in findings if f.held for n in (*f.variables, *(at.variable for at in f.given))}
    return [name for name in names if name not in held][:_CHARTS]


def _pairs(findings: Sequence[Finding]) -> list[list[str]]:
    """The interactions of two predictors that are clear, or of interest."""
    shown = (f for f in findings if f.kind == "interaction" and (f.focus or f.status == "found"))
    pairs = dict.fromkeys(tuple(f.variables) for f in shown if len(f.variables) == 2)
    return [list(pair) for pair in pairs][:_INTERACTIONS]


def effect_curves(margins: MarginalMeans, findings: Sequence[Finding]) -> list[EffectCurve]:
    pairs = (map(margins.axis, pair) for pair in _pairs(findings))
    lines = [line for pair in pairs for line in _lines(margins, *pair)]
    smooth = (factor.node.columns()[0] for factor in margins.inputs.encoding.smooths.values())
    names = dict.fromkeys([*_leading(findings), *smooth])
    curves = (_curve(margins, margins.axis(name)) for name in names)
    return [*lines, *filter(None, curves)]


def _values(margins: MarginalMeans, axis: Axis) -> list[str | float]:
    """As a user would give them in `at`."""
    inputs = margins.inputs
    if inputs.is_categorical(axis.name) or inputs.item(axis.name).kind == "date":
        return [inputs.show(axis.name, value) for value in axis.values]
    return axis.values.tolist()


def _is_tabulated(margins: MarginalMeans, axis: Axis, most: int) -> bool:
    """Whether each of its levels is one value of the column, and they are few."""
    inputs = margins.inputs
    if not axis.has_levels or not 2 <= len(axis.values) <= most:
        return False
    return bool(inputs.labelled(axis.name)) or (
        inputs.item(axis.name).kind != "text"
        and len(sampled_values(inputs, axis.name)) == len(axis.values)
    )


def answers(margins: MarginalMeans, findings: Sequence[Finding]) -> Iterator[Answer]:
    """For the leading predictors; by its partner, for one whose interaction is drawn."""
    evidence, inputs = margins.evidence, margins.inputs
    ask = Questions(evidence.estimates, margins.averages, evidence.level, adds_offset=False)
    ask, pairs = replace(ask, keeps_to_overlap=False), _pairs(findings)
    for name in _leading(findings):
        axis, at, by = margins.axis(name), {}, ""
        partners = (margins.axis(other) for pair in pairs if name in pair for other in pair)
        for partner in (p for p in partners if p.name != name and not by):
            if not partner.has_levels or _is_tabulated(margins, partner, _LINES):
                by, at = partner.name, {partner.name: _values(margins, as_partner(inputs, partner))}
        tables = {}
        if _is_tabulated(margins, axis, 30):
            at[name] = _values(margins, axis)
            if not evidence.estimates.design.level_is_unseen and not any(
                name == second and _is_tabulated(margins, margins.axis(first), 30)
                for first, second in pairs
            ):
                tables["means"] = ask.means(name, at=at)[0]
            if len(axis.values) <= 6:
                tables["contrasts"] = ask.contrasts(name, at=at, against=axis.control)[0]
        elif not axis.has_levels and any(has_slope(f.node, name) for f in inputs.factors[name]):
            tables["slopes"] = ask.slopes(name, at=at)[0]
        for kind, table in tables.items():
            if table["estimate"].notna().any():
                adjustment = "Tukey" if axis.control is None else "Dunnett"
                yield Answer(kind, name, by, len(axis.values), rows_of(Estimate, table), adjustment)
