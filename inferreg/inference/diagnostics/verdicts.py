"""Verdicts on a fit's assumptions. A departure is a problem only if it is both clear and large.

A problem becomes a caution on a report's first screen, so the findings avoid technical terms.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, row_squares
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_added
from inferreg.formatting import MOST_LISTED, figure, percent, quoted, row_list
from inferreg.inference.covariance.sandwich import robust_kind
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.diagnostics.influence import (
    condition_number,
    standardized,
    variance_inflation,
)
from inferreg.inference.diagnostics.residual_tests import ADDED_SQUARE, Outcome, ResidualTests
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import term_columns
from inferreg.notes import CLEAR, Diagnostic
from inferreg.options.remedies import Remedy

# The sizes at which a departure matters; see `residual_tests` for how each is measured.
_CURVE, _SPREAD, _SKEWNESS, _KURTOSIS, _SERIAL = 0.02, 0.35, 0.8, 2.0, 0.2
_WIDENING, _CONDITION = 30, 1e6  # of an interval by overlap; and of the scaled columns
_OUTLIER = 0.25  # one row's share of the residual sum of squares


_FEWEST_GROUPS = 5
_CLEAR = 0.001  # a p-value, after Bonferroni's correction
_LEAST_CORRELATION, _LEAST_INFLATION = 0.1, 1.5  # the second is of the variance of a mean


@dataclass(frozen=True)
class Grouped:
    column: str
    correlation: float  # between the residuals of two rows in one group
    statistic: float
    p_value: float


def _by_column(name: str, values: pd.Series, residuals: Array, scale: float) -> Grouped | None:
    """One-way analysis of variance. `scale` takes a group's size from the sample to the data."""
    codes, distinct = pd.factorize(values)
    e, codes, groups = residuals[codes >= 0], codes[codes >= 0], len(distinct)
    if groups < _FEWEST_GROUPS or len(e) < groups + 10 or (scale == 1 and len(e) < 1.5 * groups):
        return None
    curve = np.ones((len(e), 1))
    if values.dtype.kind == "f":  # a smooth trend is that of an omitted predictor, not of groups
        x = distinct.to_numpy()[codes]
        curve = np.vander((x - x.mean()) / x.std(), 3)
    e = e - curve @ np.linalg.lstsq(curve, e)[0]
    sizes, spare = np.bincount(codes), groups - curve.shape[1]
    between = np.sum(np.bincount(codes, e) ** 2 / sizes)
    within = max(e @ e - between, 1e-12 * between, 1e-300) / (len(e) - groups)
    statistic, typical = between / spare / within, (len(e) - sizes @ sizes / len(e)) / (groups - 1)
    correlation = (statistic - 1) / (statistic - 1 + typical)
    others = (sizes @ sizes / len(e) - 1) * scale
    if correlation < _LEAST_CORRELATION or 1 + others * correlation < _LEAST_INFLATION:
        return None
    return Grouped(name, correlation, statistic, special.fdtrc(spare, len(e) - groups, statistic))


def grouped_residuals(estimates: Estimates, seed: int) -> Grouped | None:
    """The column that they follow most clearly, for errors that take the rows as independent."""
    design, kind = estimates.design, estimates.choice.kind
    if not design.origin.other_groups or design.clusters or design.absorbed or kind == "HAC":
        return None
    sample = design.working_sample(seed)[0]
    residuals = estimates.fit.residuals(sample.x, sample.y) * np.sqrt(sample.weights)
    residuals /= np.abs(residuals).max() or 1
    table, scale = design.origin.other_groups(sample.rows), design.n_obs / len(sample)
    # A column that all but gives the response is a copy of it, such as its rounded value.
    columns = [n for n, v in table.items() if not _gives(v, sample.y)]
    found = filter(None, (_by_column(str(n), table[n], residuals, scale) for n in columns))
    clear = [item for item in found if item.p_value * len(columns) < _CLEAR]
    return min(clear, key=lambda item: (item.p_value, -item.statistic), default=None)


def _gives(values: pd.Series, y: Array) -> bool:
    ranks = (
        pd.DataFrame({"x": values, "y": y}).dropna().rank() if values.dtype.kind == "f" else None
    )
    return ranks is not None and abs(ranks.corr().iloc[0, 1]) > 0.9


def _passed(code: str, check: str, outcome: Outcome, finding: str) -> Diagnostic:
    statistic, p_value = float(outcome.statistic), float(outcome.p_value)
    finding = "There is too little variety in the data to tell." if np.isnan(p_value) else finding
    return Diagnostic(
        code, check, outcome.test, statistic, p_value, float(outcome.size), "ok", finding
    )


def diagnose(estimates: Estimates, tests: ResidualTests, seed: int) -> list[Diagnostic]:
    """The check of groups is there only if it finds some."""
    grouped = grouped_residuals(estimates, seed)
    return [
        _linearity(estimates, tests),
        _variance(estimates, tests),
        _normality(estimates, tests),
        _independence(estimates, tests),
        _influence(estimates, tests),
        _collinearity(estimates),
        *([_groups(estimates, grouped)] if grouped else []),
    ]


def _groups(estimates: Estimates, found: Grouped) -> Diagnostic:
    origin, name = estimates.design.origin, quote_name(found.column)
    remedy = f"Use {Remedy('cluster', found.column)}."
    if origin.has_formula:
        formula = Remedy("formula", with_added(origin.formula, f"(1 | {name})"))
        other = f"keep this one, with {Remedy('cluster', found.column)}"
        remedy = f"Fit a mixed model, with {formula}; or {other}."
        if estimates.design.random:
            remedy = f"Use {formula}."
    return Diagnostic(
        "grouped_residuals",
        "Independent groups",
        "analysis of variance",
        found.statistic,
        found.p_value,
        found.correlation,
        "problem",
        f"Rows with the same '{found.column}' miss the fit in the same direction (correlation "
        f"{found.correlation:.2f}).",
        "The intervals take them as independent, so they can be far too narrow, or too wide.",
        remedy,
        names=(found.column,),
    )


def _log_may_help(estimates: Estimates, tests: ResidualTests) -> bool:
    return estimates.design.encoding.response.node.op == "column" and tests.proportional


def _linearity(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    curve = tests.curvature
    log = "the log of the response, " if _log_may_help(estimates, tests) else ""
    passed = _passed("nonlinearity", "Straight-line form", curve, "The residuals show no curve.")
    where = f"'{curve.where}'" if curve.test == ADDED_SQUARE else curve.where
    return replace(passed, names=(curve.where,)).judged(
        curve.size > _CURVE,
        f"The model misses a curve along {where}, worth {percent(curve.size, 1)} of the "
        "variation that it leaves unexplained.",
        "Slopes are averages over a bend, and predictions are off at the ends.",
        f"Try {log}an interaction, or a curve in a predictor x: log(x), poly(x, 2) or ns(x, 3).",
    )


def _variance(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    tried = [tests.by_predictors, tests.by_fitted]
    log = ", or the log of the response" if _log_may_help(estimates, tests) else ""
    remedy = f"Use robust errors ({Remedy('cov', robust_kind(estimates.design))}){log}."
    if estimates.design.weights is not None:
        tried.append(tests.by_weights)
        remedy = f"The weights do not act as inverse variances. {remedy}"
    spread = min(
        (replace(o, p_value=min(len(tried) * o.p_value, 1)) for o in tried),
        key=lambda o: (o.p_value >= CLEAR or o.size <= _SPREAD, o.p_value, -o.size),
    )
    passed = _passed(
        "unequal_variance", "Equal variance", spread, "The noise shows no change in size."
    )
    larger = "much larger" if spread.size > 1 else "larger"
    result = passed.judged(
        spread.size > _SPREAD,
        f"The noise is {larger} for some rows than for others: its "
        f"variance changes with {spread.where}.",
        "The usual intervals can be too narrow or too wide.",
        remedy,
    )
    if estimates.choice.kind == "classical":
        return result
    return result.handled("For new rows, use scaled conformal intervals.")


def _normality(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    skewness, kurtosis = tests.skewness, tests.normality.size
    lopsided, heavy = abs(skewness) > _SKEWNESS, kurtosis > _KURTOSIS
    if lopsided or (not heavy and skewness**2 > kurtosis**2 / 4):
        side = "above" if skewness > 0 else "below"
        shape = f"the largest misses lie mostly {side} the fit"
    else:
        shape = f"large misses are {'more' if kurtosis > 0 else 'less'} common than it allows"
    also = ", and so are those for coefficients" if estimates.fit.df_resid < 50 else ""
    passed = _passed("non_normality", "Normal noise", tests.normality, "The residuals look normal.")
    return passed.judged(
        lopsided or heavy,
        f"The noise does not follow a bell curve: {shape}.",
        f"The usual intervals for new rows are unreliable{also}.",
        f"Check the most extreme rows. When you predict, ask for {Remedy('kind', 'conformal')}.",
    )


def _is_merely_sorted(estimates: Estimates, tests: ResidualTests) -> bool:
    """Unless the user, or a column of dates, says that the order is that of time."""
    if not tests.sorted_by_response or estimates.choice.kind == "HAC":
        return False
    return set(estimates.design.origin.date_orders().values()) <= {"mixed"}


def _independence(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    serial = tests.serial
    passed = _passed(
        "serial_correlation", "Independent rows", serial, "Neighbouring rows show no link."
    )
    if serial.p_value < CLEAR and serial.size > 0 and _is_merely_sorted(estimates, tests):
        return replace(passed, is_sorted=True).found(
            "minor",
            "The rows are sorted by the response, or nearly, which makes neighbours alike.",
            "Sorting does not affect the intervals, but it hides any real link between rows.",
            f"If the order is that of time, the intervals are wrong: use {Remedy('cov', 'HAC')}.",
        )
    way = "the same direction" if serial.size > 0 else "opposite directions"
    finding = f"Neighbouring rows miss the fit in {way} (correlation {serial.size:.2f})."
    remedy = f"Use {Remedy('cov', 'HAC')} for a series, or {Remedy('cluster')} for groups."
    if estimates.choice.kind == "HAC":
        remedy = f"Use more lags ({Remedy('lags')}), or take differences with diff()."
    consequence = "If the rows are in time order or in groups, the intervals are wrong."
    if estimates.design.time:
        finding = finding.replace("Neighbouring rows", "Rows one period apart")
        consequence = "The intervals take them as independent, so they are wrong."
    if estimates.design.absorbed and not (estimates.choice.clustered or estimates.choice.lags):
        largest = max(estimates.design.absorbed, key=lambda grouping: grouping.size)
        remedy = f"Use {Remedy('cluster', largest.name if ':' not in largest.name else None)}."
    result = passed.judged(abs(serial.size) > _SERIAL, finding, consequence, remedy)
    across = tests.serial_across_clusters
    within = estimates.choice.clustered and (
        abs(across.size) <= _SERIAL or not across.p_value < CLEAR
    )
    lagged = estimates.choice.kind == "HAC" and not any(
        note.code == "too_few_lags" for note in estimates.covariance.notes
    )
    return result.handled("None needed.") if lagged or within else result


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
    shares = np.minimum(standardized(fit, rows) ** 2 / fit.df_resid, 1)
    if fit.df_resid < 3 or not shares.max(initial=0) > _OUTLIER:
        return None
    p_value = special.betaincc(0.5, (fit.df_resid - 1) / 2, shares.max())
    return (rows.rows[shares.argmax()], shares.max()) if p_value * fit.n < CLEAR else None


def _influence(estimates: Estimates, tests: ResidualTests) -> Diagnostic:
    distance, rows = tests.influential.distance, tests.influential.block.rows
    largest = float(distance.max(initial=0))
    passed = Diagnostic(
        "influential_rows", "No dominant row", "Cook's distance", largest, np.nan, largest, "ok",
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
            "The other rows have no say in it.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if outlier := _outlier(estimates, tests):
        return about(outlier[:1]).found(
            "problem",
            f"Data {row_list(outlier[:1])} alone makes {percent(outlier[1])} of the variation "
            "that the model leaves unexplained.",
            "It pulls on the estimates, and widens the intervals.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if largest > 0.5:
        return about(rows[distance > 0.5]).found(
            "problem" if largest > 1 else "minor",
            f"The fit leans on data {row_list(rows[distance > 0.5])}.",
            "Leaving out one such row moves some estimates by about their standard error or more.",
            "Check those values for errors, and see the sensitivity table.",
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
    widening = (variance_inflation(estimates) ** (0.5 / np.array(sizes))).dropna()
    passed = Diagnostic(
        "collinearity", "Distinct predictors", "condition number", condition_number(estimates),
        np.nan, float(widening.max()), "ok", "The predictors carry separate information.",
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
        "problem" if len(severe) or passed.statistic > _CONDITION else "minor",
        f"Overlap with other terms makes the interval of '{worst.idxmax()}' "
        f"{figure(worst.max(), 2)} times as wide.",
        "The intervals allow for that, but overlapping terms cannot be told apart.",
        remedy if worst.idxmax() in lone else "Centre the columns in powers and products.",
    )
