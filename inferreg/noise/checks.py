"""Checks of a model of the noise, on its whitened residuals within groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Grouping, Noise
from inferreg.data.design.grouping import is_nested, outermost
from inferreg.data.formula.rewriting import with_slope
from inferreg.inference.covariance.scores import Whitened, sum_by
from inferreg.inference.diagnostics.residual_tests import ResidualTests
from inferreg.inference.diagnostics.verdicts import check_rows, diagnose
from inferreg.inference.estimates import Estimates
from inferreg.noise.likelihood import Solution
from inferreg.noise.residuals import in_time_order
from inferreg.notes import Diagnostic, Remedy
from inferreg.solvers.least_squares import LeastSquares

_ENOUGH_GROUPS, _ENOUGH_PAIRS, _MOST_LAGS = 8, 20, 12
_LARGE = 1.5  # the robust variance over the model's


def _scores(fit: LeastSquares, t: Array, grouping: Grouping, block: Block) -> tuple[Array, Array]:
    rows = Whitened.of(fit, block)
    pulls = rows.u @ t.T
    scores = np.hstack([pulls * rows.residual[:, None], pulls**2])
    return sum_by(block.groups[:, grouping.position], scores)


def _by_grouping(fit: Solution, within: Estimates, grouping: Grouping) -> tuple[Array, Array]:
    """For each coefficient: its clustered variance over the model's, and the p-value of that."""
    t = fit.general.loadings[fit.plain.shown]
    t = t / np.sqrt(row_squares(t))[:, None]
    t = np.linalg.solve(fit.reduced.root[:-1, :-1].T, t.T).T  # weights on least squares' columns
    sums = np.zeros((grouping.size, 2 * len(t)))
    for ids, part in within.design.map(partial(_scores, within.fit, t, grouping)):
        sums[ids] += part
    scores, shares = np.hsplit(sums, 2)
    groups = np.maximum(shares.sum(axis=0) ** 2 / np.sum(shares**2, axis=0), 1)
    inflation = np.sum(scores**2, axis=0) / fit.variance
    return inflation, special.chdtrc(groups, inflation * groups)


def _clustered(fit: Solution) -> str:
    """Crossed groupings fit in no one cluster, so only least squares can cluster by them."""
    if (outer := outermost(fit.plain.design)) or not fit.random.terms:
        return str(Remedy("cluster", outer.name if outer else None))
    return f"ols with {Remedy('cluster')} in place of the random effects"


def _slopes(fit: Solution, within: Estimates) -> Diagnostic:
    """A slope that differs between groups shows as a clustered error well above the model's."""
    passed = Diagnostic(
        "slope_varies", "Slopes as modelled", "clustered errors", np.nan, np.nan, 0.0, "ok",
        "There are too few groups or terms to tell.",
    )  # fmt: skip
    design, shown = fit.plain.design, fit.plain.shown
    groupings = fit.random.groupings
    found = [
        (p_value, -inflation, int(j), grouping)
        for grouping in groupings
        # The levels of one that lies within another are not independent of each other.
        if not any(h.size < grouping.size and is_nested(design, grouping, h) for h in groupings)
        if grouping.size >= _ENOUGH_GROUPS
        for inflation, p_value, j in zip(*_by_grouping(fit, within, grouping), shown, strict=True)
        if j
    ]
    if not found:
        return passed
    p_value, inflation, j, grouping = min(found, key=lambda item: (-item[1] < _LARGE, *item[:3]))
    pairs = zip(design.encoding.terms, design.encoding.spans, strict=True)
    term = next(term for term, span in pairs if j - 1 in span)
    label, widening = term.label, np.sqrt(-inflation)
    passed = replace(passed, statistic=widening, p_value=min(p_value * len(found), 1))
    finding = "Errors clustered by group agree with the model's."
    passed = replace(passed, size=widening, finding=finding, names=(label, grouping.name))
    formula = with_slope(design.origin.formula, grouping.name, label)
    remedy = f"For errors that allow for it, use {_clustered(fit)}."
    if formula and len(term.factors) == 1:
        sample = within.design.working_sample(0)[0]
        by_group = pd.Series(sample.x[:, j - 1]).groupby(sample.groups[:, grouping.position])
        if by_group.nunique().max() > 1:
            remedy = f"Let it vary, with {Remedy('formula', formula)}."
    result = passed.judged(
        -inflation > _LARGE,
        f"The association with '{label}' differs between levels of '{grouping.name}' more than the "
        f"model allows: a clustered standard error is {widening:.1f} times the model's.",
        "Its interval is too narrow.",
        remedy,
    )
    return result.handled("None needed.") if within.choice.clustered else result


def _left_over(noise: Noise, within: Estimates) -> Diagnostic:
    """Box and Pierce's test, of each subject's residuals in the order of time."""
    residuals = Whitened.of(within.fit, block := within.design.gather()).residual
    _, later, earlier = in_time_order(noise, block)
    before, sizes, pairs = np.full(len(block), -1), list[float](), list[int]()
    before[later] = earlier
    while len(later) >= _ENOUGH_PAIRS and len(sizes) < min(_MOST_LAGS, len(block) // 8):
        sizes.append(np.mean(residuals[later] * residuals[earlier]) / np.mean(residuals**2))
        pairs.append(len(later))
        later, earlier = later[before[earlier] >= 0], before[earlier][before[earlier] >= 0]
    statistic, size = float(np.square(sizes) @ pairs), max(sizes, key=abs, default=0.0)
    p_value = special.chdtrc(len(sizes), statistic) if sizes else np.nan
    remedy = f"Use {Remedy('cov', 'robust')}, or a richer structure."
    if not noise.subject:
        remedy = f"Add any season, or use ols with {Remedy('time')} and {Remedy('cov', 'robust')}."
    result = Diagnostic(
        "serial_correlation", "Correlation as modelled", "Box-Pierce", statistic, p_value, size,
        "ok", "No correlation is left." if sizes else "There are too few rows to tell.",
    ).judged(
        abs(size) > 0.2,
        f"The residuals are still correlated after {noise.kind}() (up to {size:.2f}).",
        "The intervals can be too narrow.",
        remedy,
    )  # fmt: skip
    return result.handled("None needed.") if within.choice.clustered else result


def mixed_diagnostics(
    fit: Solution, within: Estimates, tests: ResidualTests, seed: int
) -> Iterator[Diagnostic]:
    design = fit.plain.design
    can_log = design.encoding.response.node.op == "column" and tests.least_response > 0
    log = ", or try the log of the response" if can_log else ""
    logging = "Try the log of the response." if can_log and tests.skewness > 0 else ""
    # In place of those for least squares, which name options that a mixed model lacks.
    remedies = {
        "unequal_variance": f"Use {Remedy('variance')} or {Remedy('cov', 'robust')}{log}.",
        "serial_correlation": f"Add ar1(time | id) to the formula; or use {_clustered(fit)}.",
    }
    for check in diagnose(within, tests, seed):
        if check.code == "serial_correlation" and design.noise and design.noise.kind:
            check = _left_over(design.noise, within)
        elif check.code == "serial_correlation" and design.random and check.size < 0:
            # The effects alone cause that.
            finding = "Neighbouring rows are no more alike than their groups make them."
            check = replace(check, p_value=np.nan).found("ok", finding)
        elif check.code == "non_normality" and check.verdict == "problem":
            remedy = f"{check_rows(check.rows)} {logging}".strip()
            check = replace(check, remedy=remedy or "Try another scale for the response.")
        elif check.verdict == "handled":
            check = replace(check, remedy=Diagnostic.remedy)
        elif check.remedy != Diagnostic.remedy:
            check = replace(check, remedy=remedies.get(check.code, check.remedy))
        yield check
    if design.random and not design.noise:
        yield _slopes(fit, within)
