"""Each term's effect, whatever the coding: type III tests, and effect sizes.

A term's effect is the change across its own factors, with equal weight on the levels of the factors
that it interacts with. Those are the coefficients that sum coding would give it.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.data.formula.encoding import Encoding, Factor, Term, crossed
from inferreg.data.rows.inputs import InputRows
from inferreg.formatting import quoted
from inferreg.inference import hypotheses
from inferreg.inference.covariance.base import CovarianceChoice
from inferreg.inference.effects.grids import Inputs
from inferreg.inference.effects.questions import Functions
from inferreg.inference.estimates import Estimates
from inferreg.inference.tables import Answer
from inferreg.notes import remark


def _levels(encoding: Encoding, factor: Factor) -> int:
    """Zero for a number."""
    if factor.node.op != "column":
        return len(factor.levels)
    return 2 * any(i.name == factor.node.text and i.kind == "boolean" for i in encoding.inputs)


def _margins(encoding: Encoding, term: Term) -> Iterator[list[int]]:
    """The sets of factors whose effects it holds. A factor coded in full may be left out."""
    for item in term.products:
        pairs = zip(item.factors, item.reduced, strict=True)
        full = [i for i, reduced in pairs if encoding.factors[i].categorical and not reduced]
        for size in range(len(full) + 1):
            for without in combinations(full, size):
                yield sorted(set(item.factors) - set(without))


def _effects(encoding: Encoding, margin: list[int], held: Mapping[int, Array]) -> Array:
    """As rows of the design. Other numbers are `held` at these values, or else at zero."""
    factors = encoding.factors
    levels = {i: _levels(encoding, factors[i]) for i in margin}
    sizes = [n - 1 if n else factors[i].width(False) for i, n in levels.items()]
    cells = dict(zip(margin, np.indices(sizes).reshape(len(sizes), math.prod(sizes)), strict=True))
    rows, end = np.zeros((math.prod(sizes), encoding.width)), 0

    def part(i: int, reduced: bool) -> Array:
        if n := _levels(encoding, factors[i]):
            coded = 1.0 * factors[i].coded(np.arange(n), reduced)
            steps, centre = coded[:, 1:] - coded[:, :1], coded.mean(axis=1)
        else:
            steps = np.eye(factors[i].width(reduced))
            centre = held.get(i, np.zeros(len(steps)))
        return steps[:, cells[i]] if i in cells else np.tile(centre[:, None], len(rows))

    for item in (item for term in encoding.terms for item in term.products):
        pairs = zip(item.factors, item.reduced, strict=True)
        width = math.prod(factors[i].width(reduced) for i, reduced in pairs)
        if set(margin) <= set(item.factors):
            rows[:, end : end + width] = reduce(crossed, map(part, item.factors, item.reduced)).T
        end += width
    return rows


def _effect(estimates: Estimates, term: Term, held: Mapping[int, Array]) -> Functions:
    encoding = estimates.design.encoding
    rows = [_effects(encoding, margin, held) for margin in _margins(encoding, term)]
    return Functions.of(estimates.fit, np.vstack([np.zeros((0, encoding.width)), *rows]), False)


def anova(estimates: Estimates, type: int) -> Answer:
    """The two types differ only for a term that is part of an interaction."""
    table, encoding = hypotheses.anova(estimates), estimates.design.encoding
    crossings = [set(term.factors) for term in encoding.terms if term.factors[1:] and type == 3]
    unknown, at_zero = [], []
    for term in encoding.terms:
        partners = {i for each in crossings if each > set(term.factors) for i in each}
        if not (partners := partners - set(term.factors)) or not table.loc[term.label, "df"]:
            continue
        if not (effect := _effect(estimates, term, {})).estimable.all():
            table.loc[term.label, ["sum_sq", "statistic", "p_value"]] = np.nan
            table.loc[term.label, "df"] = 0
            unknown.append(term.label)
            continue
        values, t = hypotheses.orthonormal(effect.values, effect.t)
        test = hypotheses.wald(estimates, values, t)
        sum_sq = values @ values
        table.loc[term.label] = sum_sq, test.df_num, test.statistic, test.df_den, test.p_value
        others = (encoding.factors[i] for i in partners)
        at_zero += [factor.label for factor in others if not _levels(encoding, factor)]
    notes = []
    if unknown:
        message = f"There is no type III test of {quoted(unknown)}: "
        message += "it needs a combination of levels that no row has. Use type II."
        notes.append(remark("not_estimable", message, unknown))
    if numbers := list(dict.fromkeys(at_zero)):
        message = (
            f"Type III tests each term that interacts with {quoted(numbers)} where that is zero. "
            "If zero means nothing, centre it; if it is a code, write it in C()."
        )
        notes.append(remark("tested_at_zero", message, numbers))
    return table, notes


def _sums(values: Array, w: Array, shift: Array) -> Array:
    """For each row of values: the weight, two moments about `shift`, the least and the greatest."""
    x = values - shift[:, None]
    return np.array([np.full(len(x), w.sum()), x @ w, x**2 @ w, x.min(1), x.max(1)])


def _factor_sums(factor: Factor, shift: Array, rows: InputRows) -> Array:
    return _sums(factor.coded(factor.values(rows), False), rows.weights, shift)


def _spread(parts: Iterator[Array], n: int) -> tuple[Array, Array, Array]:
    """The mean, the standard deviation, and the gap between the values if there are just two."""
    sums = np.array(list(parts))
    weight, first, second = sums[:, :3].sum(axis=0)
    low, high, mean = sums[:, 3].min(axis=0), sums[:, 4].max(axis=0), first / weight
    variance = second / weight - mean**2
    is_binary = np.isclose(variance, (mean - low) * (high - mean), rtol=1e-9, atol=0)  # its bound
    return mean, np.sqrt(variance * n / (n - 1)), np.where(is_binary, high - low, np.nan)


def _standardized(estimates: Estimates, inputs: Inputs) -> Iterator[float]:
    """Within an interaction, the other numbers are at their means."""
    design, encoding, means, units = inputs.design, inputs.encoding, {}, {}
    for i, factor in enumerate(encoding.factors):
        if not _levels(encoding, factor) and factor.node.op != "offset":
            shift = factor.coded(factor.values(inputs.sample), False).mean(axis=1)
            sums = inputs.map(factor.node.columns(), partial(_factor_sums, factor, shift))
            mean, deviation, gap = _spread(sums, design.n_obs)
            means[i], units[i] = mean + shift, np.where(np.isnan(gap), deviation, gap)[0]
    shift = design.as_read.working_sample(0)[0].response.mean(keepdims=True)
    sums = design.as_read.map(lambda block: _sums(block.response[None], block.weights, shift))
    (of_response,) = _spread(sums, design.n_obs)[1]
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        if len(span) == 1 and (effect := _effect(estimates, term, means)).estimable.all():
            yield effect.values[0] * math.prod(units.get(i, 1) for i in term.factors) / of_response
        else:
            yield math.nan


def _noncentrality(table: pd.DataFrame, below: float) -> Array:
    """At which this share of the F distribution lies below each statistic."""
    from scipy.optimize import brentq  # which is slow to load

    def solved(df: float, df_resid: float, statistic: float) -> float:
        def excess(noncentrality: float) -> float:
            share = special.ncfdtr(df, df_resid, noncentrality, statistic)
            return float(np.nan_to_num(share) - below)

        if not excess(0) > 0:
            return 0 if statistic >= 0 else math.nan
        return float(brentq(excess, 0, 100 + 100 * df * statistic))

    return np.array(list(map(solved, table["df"], table["df_resid"], table["statistic"])))


def effect_sizes(estimates: Estimates, inputs: Inputs, type: int, level: float) -> Answer:
    """The interval inverts the noncentral F distribution (Steiger, 2004)."""
    tests, notes = anova(estimates.with_errors(CovarianceChoice()), type)
    explained, df_resid = tests["statistic"] * tests["df"], tests["df_resid"]
    table = pd.DataFrame({"standardized": list(_standardized(estimates, inputs))}, tests.index)
    table["partial_eta_squared"] = explained / (explained + df_resid)
    for end, below in (("conf_low", (1 + level) / 2), ("conf_high", (1 - level) / 2)):
        found = np.nan if estimates.choice.robust else _noncentrality(tests, below)
        table[end] = found / (found + df_resid)
    unexplained = 1 - estimates.r_squared if estimates.examined is estimates else np.nan
    table["r_squared_change"] = explained / df_resid * unexplained
    if estimates.choice.robust:
        message = (
            "Partial η² has no interval under robust errors, since its interval needs independent "
            "residuals of equal variance. The coefficients' own intervals allow for that."
        )
        notes.append(remark("interval_undefined", message))
    return table, notes
