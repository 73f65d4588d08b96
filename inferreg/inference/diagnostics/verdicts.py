"""Verdicts on a fit's assumptions. A departure is a problem only if it is both clear and large.

A problem becomes a caution on a report's first screen, so the findings use its words.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.formatting import MOST_LISTED, figure, percent, quoted, row_list
from inferreg.inference.covariance.base import BY_DESIGN
from inferreg.inference.covariance.scores import Whitened, judged_terms
from inferreg.inference.diagnostics import dependence, influence
from inferreg.inference.diagnostics.residual_tests import ADDED_SQUARE, Outcome, ResidualTests
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import term_columns
from inferreg.notes import CLEAR, Diagnostic, Remedy

# The sizes at which a departure matters; see `residual_tests` for how each is measured.
_CURVE, _SPREAD, _SKEWNESS, _KURTOSIS, _SERIAL = 0.02, 0.35, 0.8, 2.0, 0.2
_WIDENING, _CONDITION = 30, 1e6  # of an interval by overlap; and of the scaled columns
_WANDERING = 0.7  # a serial correlation with which a series makes curves of its own
_EXTREME = 2.0  # a standardised residual
_OUTLIER = 0.25  # one row's share of the residual sum of squares


def _passed(code: str, check: str, outcome: Outcome, finding: str) -> Diagnostic:
    statistic, p_value = float(outcome.statistic), float(outcome.p_value)
    finding = "There is too little variety in the data to tell." if np.isnan(p_value) else finding
    size = float(outcome.size)
    return Diagnostic(code, check, outcome.test, statistic, p_value, size, "ok", finding)


def diagnose(estimates: Estimates, tests: ResidualTests, seed: int) -> list[Diagnostic]:
    """The check of groups is there only if it finds some."""
    terms = judged_terms(estimates.design, estimates.fit)
    grouped = dependence.undeclared_groups(estimates, terms, seed)
    checks = (_linearity, _variance, _normality, _independence, _influence)
    found = [check(estimates, tests) for check in checks]
    return [*found, _collinearity(estimates), *group_checks(estimates, grouped)]


def group_checks(estimates: Estimates, found: dependence.Grouped | None) -> list[Diagnostic]:
    if not (found and found.p_value < CLEAR):
        return []
    design, cluster = estimates.design, Remedy("cluster", found.column)
    remedy = f"Use {cluster}."
    if design.origin.has_formula and not design.absorbed and found.test != "clustered errors":
        formula = Remedy("formula", found.added_to(design.origin.formula))
        either = f"Fit a mixed model, with {formula}; or keep this one, with {cluster}."
        remedy = f"Use {formula}." if design.random else either
    if not found.are_units:
        remedy = (
            "If it is a cause of the response, add it to the formula. If it only groups the "
            f"rows, {remedy[0].lower()}{remedy[1:]}"
        )
    width = "narrow" if found.design_effect > 1 else "wide"
    outcome = Outcome(found.test, found.statistic, found.p_value, found.design_effect)
    check = _passed("grouped_residuals", "Independent groups", outcome, "").found(
        "problem",
        f"The residuals of rows with the same '{found.column}' are correlated.",
        f"The intervals take them as independent, so that of '{found.term}' is too {width} (design "
        f"effect {figure(found.design_effect, 2)}).",
        remedy,
    )
    return [replace(check, names=(found.column, found.term))]


def _log_may_help(estimates: Estimates, tests: ResidualTests) -> bool:
    return estimates.design.encoding.response.node.op == "column" and tests.proportional


def _linearity(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    curve = tests.curvature
    log = "the log of the response, " if _log_may_help(estimates, tests) else ""
    passed = _passed("nonlinearity", "Linearity", curve, "The residuals show no curvature.")
    where = f"'{curve.where}'" if curve.test == ADDED_SQUARE else curve.where
    is_joint = estimates.design.encoding.smooths and curve.test != ADDED_SQUARE
    fault = "The model misses a curve" if is_joint else "The relationship is not linear"
    return replace(passed, names=(curve.where,)).judged(
        curve.size > _CURVE,
        f"{fault}: curvature along {where} accounts for {percent(curve.size, 1)} of the residual "
        "variance.",
        "Slopes are averages, and this formula's predictions are biased at the extremes.",
        f"Try {log}an interaction, or a curve in a predictor x: log(x), poly(x, 2) or s(x).",
    )


def _variance(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    tried = [tests.by_predictors, tests.by_fitted]
    log = ", or the log of the response" if _log_may_help(estimates, tests) else ""
    remedy = f"Use robust errors ({Remedy('cov', 'robust')}){log}."
    if estimates.design.weights is not None:
        tried.append(tests.by_weights)
        remedy = f"The weights do not act as inverse variances. {remedy}"
    spread = min(
        (replace(o, p_value=min(len(tried) * o.p_value, 1)) for o in tried),
        key=lambda o: (o.p_value >= CLEAR or o.size <= _SPREAD, o.p_value, -o.size),
    )
    finding = "The residual variance looks constant."
    result = _passed("unequal_variance", "Equal variance", spread, finding).judged(
        spread.size > _SPREAD,
        f"The residual variance is unequal: it changes with {spread.where}.",
        "The usual intervals can be too narrow or too wide.",
        remedy,
    )
    if estimates.choice.kind == "classical":
        return result
    return result.handled("For new rows, use scaled conformal intervals.")


def _most_extreme(estimates: Estimates, tests: ResidualTests) -> tuple[int, ...]:
    """The rows, counted from 1. On large data, they are sought in a sample and the influential."""
    blocks = estimates.design.working_sample(0)[0], tests.influential.block
    rows = Whitened.of(estimates.fit, Block.join(blocks))
    sizes = pd.Series(np.abs(influence.standardized(estimates.fit, rows)), rows.rows + 1)
    sizes = sizes[~sizes.index.duplicated() & (sizes > _EXTREME)]
    return tuple(sorted(sizes.nlargest(3).index.tolist()))


def check_rows(rows: Sequence[int]) -> str:
    return f"Check the most extreme: data {row_list(row - 1 for row in rows)}." if rows else ""


def _normality(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    skewness, kurtosis = tests.skewness, tests.normality.size
    lopsided, heavy = abs(skewness) > _SKEWNESS, kurtosis > _KURTOSIS
    if lopsided or (not heavy and skewness**2 > kurtosis**2 / 4):
        shape = f"are skewed to the {'right' if skewness > 0 else 'left'}"
    else:
        shape = f"have {'heavy' if kurtosis > 0 else 'light'} tails"
    also = ", and so are those for coefficients" if estimates.fit.df_resid < 50 else ""
    finding = "The residuals look normal."
    passed = _passed("non_normality", "Normal residuals", tests.normality, finding)
    rows = _most_extreme(estimates, tests) if lopsided or heavy else ()
    return replace(passed, rows=rows).judged(
        lopsided or heavy,
        f"The residuals are not normal: they {shape}.",
        f"The usual prediction intervals are unreliable{also}.",
        f"{check_rows(rows)} When you predict, ask for {Remedy('kind', 'conformal')}.".strip(),
    )


def _is_in_time(design: Design) -> bool:
    return bool(design.time or set(design.origin.date_orders().values()) - {"mixed"})


def _has_floor_apart(estimates: Estimates) -> bool:
    """Whether the many rows at the least response come together, as in a file sorted by it."""
    y = estimates.design.working_sample(0)[0].response
    is_least = y == y.min()
    runs = np.count_nonzero(np.diff(is_least, prepend=False) & is_least)
    return bool(min(is_least.sum(), (~is_least).sum()) > 20 * runs and runs <= estimates.fit.rank)


def _is_merely_sorted(estimates: Estimates, tests: ResidualTests) -> bool:
    """Unless the user, or a column of dates, says that the order is that of time."""
    if estimates.design.time or estimates.choice.kind == "HAC":
        return False
    is_sorted = tests.sorted_by_response or _has_floor_apart(estimates)
    return is_sorted and not _is_in_time(estimates.design)


def _independence(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    serial, design, choice = tests.serial, estimates.design, estimates.choice
    if design.origin.counts and not design.time:  # counted rows have no order
        serial = replace(serial, statistic=np.nan, p_value=np.nan)
    finding = "Neighbouring residuals look uncorrelated."
    passed = _passed("serial_correlation", "Independent rows", serial, finding)
    if serial.p_value < CLEAR and serial.size > 0 and _is_merely_sorted(estimates, tests):
        return replace(passed, is_sorted=True).found(
            "minor",
            "The rows are sorted by the response, or nearly, which makes neighbours alike.",
            "Sorting does not affect the intervals, but it hides any serial correlation.",
            f"If the rows are a series, name its column in {Remedy('time')}.",
        )
    rows = "Residuals one period apart" if design.time else "The residuals of neighbouring rows"
    finding = f"{rows} are correlated (correlation {serial.size:.2f})."
    consequence = "If the rows are in time order or in groups, the intervals are wrong."
    remedy = (
        f"For a series, use {Remedy('time')} with {Remedy('cov', 'robust')}; for groups, "
        f"{Remedy('cluster')}."
    )
    if design.time:
        consequence = "The intervals take them as independent, so they are wrong."
        remedy = f"Use {Remedy('cov', 'robust')}."
    if unit := dependence.shared_by_neighbours(design) if serial.p_value < CLEAR else None:
        remedy = f"Use {Remedy('cluster', unit.name if ':' not in unit.name else None)}."
    is_allowed_for = choice.kind == BY_DESIGN and bool(design.clusters)
    if choice.kind == "HAC":
        is_allowed_for = all(note.code != "too_few_lags" for note in estimates.covariance.notes)
        consequence = "The correlation outlasts the lags, so the intervals are too narrow."
        remedy = f"Use {Remedy('cov', 'robust')} with {Remedy('time')}, and no {Remedy('lags')}."
    elif choice.clustered:
        across = tests.serial_across_clusters
        is_allowed_for = abs(across.size) <= _SERIAL or not across.p_value < CLEAR
        consequence = (
            "Such rows can be of different clusters, which the intervals take as independent."
        )
        remedy = (
            "If the clusters share a larger group or a time, their errors must allow for that too."
        )
    result = passed.judged(abs(serial.size) > _SERIAL, finding, consequence, remedy)
    if is_allowed_for or result.verdict != "problem":
        return result.handled("None needed.")
    curve = tests.curvature
    explained = min(_SERIAL + (1 - _SERIAL) * curve.size, _WANDERING)
    is_the_curve = curve.p_value < CLEAR and curve.size > _CURVE and 0 < serial.size < explained
    if is_the_curve and not _is_in_time(design):
        consequence = "The non-linearity may be the cause: mend that first."
        return result.found("minor", finding, consequence)
    if choice.clustered and unit and dependence.is_a_time(design, unit.name):
        return result.found("minor", finding, "They are only different units at one time.")
    return result


def _resting_terms(estimates: Estimates, tests: ResidualTests) -> tuple[list[str], list[int]]:
    """Numeric terms that one row of leverage 1 all but decides, and those rows."""
    encoding, pinned = estimates.design.encoding, tests.pinned
    numeric = [
        j
        for term, at in zip(encoding.terms, term_columns(estimates), strict=True)
        if not any(encoding.factors[i].categorical for i in term.factors)
        for j in at
    ]
    numeric_terms = estimates.fit.kept[numeric]
    t = estimates.fit.loadings[numeric_terms]
    decides = (t @ pinned.u.T) ** 2 > 0.9 * row_squares(t)[:, None]
    names = np.array(encoding.coefficient_names)[numeric_terms]
    return names[decides.any(axis=1)].tolist(), pinned.rows[decides.any(axis=0)].tolist()


def _outlier(estimates: Estimates, tests: ResidualTests) -> tuple[int, float] | None:
    """A row with a large share of the residual sum, and that share.

    Cook's distance can miss such a row, because the row inflates the variance that scales it.
    """
    fit = estimates.fit
    rows = Whitened.of(fit, tests.influential.block)
    shares = np.minimum(influence.standardized(fit, rows) ** 2 / fit.df_resid, 1)
    if fit.df_resid < 3 or not shares.max(initial=0) > _OUTLIER:
        return None
    p_value = special.betaincc(0.5, (fit.df_resid - 1) / 2, shares.max())
    return (rows.rows[shares.argmax()], shares.max()) if p_value * fit.n < CLEAR else None


def _influence(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    distance, rows = tests.influential.distance, tests.influential.block.rows
    largest = float(distance.max(initial=0))
    passed = Diagnostic(
        "influential_rows", "No influential row", "Cook's distance", largest, np.nan, largest, "ok",
        "No single row moves the fit much.",
    )  # fmt: skip

    def about(positions: Sequence[int] | Array, names: Sequence[str] = ()) -> Diagnostic:
        rows = tuple(int(position) + 1 for position in positions[:MOST_LISTED])
        return replace(passed, names=tuple(names), rows=rows)

    terms, deciding = _resting_terms(estimates, tests)
    if terms:
        return about(deciding, terms).found(
            "problem",
            f"The estimate of {quoted(terms, 4)} rests on data {row_list(deciding)} alone.",
            "The other rows carry no information on it.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if outlier := _outlier(estimates, tests):
        return about(outlier[:1]).found(
            "problem",
            f"Data {row_list(outlier[:1])} alone accounts for {percent(outlier[1])} of the "
            "residual variance.",
            "It pulls on the estimates, and widens the intervals.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if largest > 0.5:
        return about(rows[distance > 0.5]).found(
            "problem" if largest > 1 else "minor",
            f"The fit is strongly influenced by data {row_list(rows[distance > 0.5])}.",
            "Leaving out one such row moves some estimates by about their standard error or more.",
            "Check those values for errors.",
        )
    if len(tests.pinned.rows):
        return about(tests.pinned.rows).found(
            "minor",
            f"The fit passes exactly through data {row_list(tests.pinned.rows)}, as it does for a "
            "level with one row.",
            "Such a row decides a coefficient alone, and an error in it cannot be seen.",
            "Merge rare levels, if their coefficients matter.",
        )
    return passed


def _collinearity(estimates: Estimates) -> Diagnostic:
    sizes = [max(len(at), 1) for at in term_columns(estimates)]
    widening = (influence.variance_inflation(estimates) ** (0.5 / np.array(sizes))).dropna()
    condition = influence.condition_number(estimates)
    passed = Diagnostic(
        "collinearity", "No collinearity", "condition number", condition, np.nan,
        float(widening.max()), "ok", "The predictors carry separate information.",
    )  # fmt: skip
    if not widening.max() ** 2 > 10:
        return passed
    # A power or an interaction overlaps its own column, but they are read together.
    encoding = estimates.design.encoding
    uses = {term.label: encoding.columns_of(term) for term in encoding.terms}
    times = Counter(name for names in uses.values() for name in names)
    lone = [label for label, names in uses.items() if all(times[name] == 1 for name in names)]
    severe = widening[widening.index.isin(lone) & (widening > _WIDENING)]
    worst = severe if len(severe) else widening
    remedy = "That matters only if you need them apart: then drop or combine some."
    return replace(passed, names=(str(worst.idxmax()),)).found(
        "problem" if len(severe) or condition > _CONDITION else "minor",
        f"Collinearity makes the interval of '{worst.idxmax()}' "
        f"{figure(worst.max(), 2)} times as wide.",
        "The intervals allow for that, but collinear terms cannot be told apart.",
        remedy if worst.idxmax() in lone else "Centre the columns in powers and products.",
    )
