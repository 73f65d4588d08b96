"""Verdicts on a fit's assumptions. A departure is a problem only if it is both clear and large.

A problem becomes a caution on a report's first screen, so the findings avoid technical terms.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from inferreg.arrays import row_squares
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_added
from inferreg.formatting import figure, percent, quoted, row_list
from inferreg.inference.covariance.sandwich import robust_kind
from inferreg.inference.covariance.scores import Whitened
from inferreg.inference.diagnostics.grouped import Grouped, grouped_residuals
from inferreg.inference.diagnostics.influence import (
    condition_number,
    standardized,
    variance_inflation,
)
from inferreg.inference.diagnostics.residual_tests import Outcome, ResidualTests
from inferreg.inference.hypotheses import term_columns
from inferreg.inference.regression import Regression
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy

_CLEAR = 0.01  # a p-value
# The sizes at which a departure matters; see `residual_tests` for how each is measured.
_CURVE, _SPREAD, _SKEWNESS, _KURTOSIS, _SERIAL = 0.02, 0.35, 0.8, 2.0, 0.2
_WIDENING, _CONDITION = 30, 1e6  # of an interval by overlap; and of the scaled columns
_OUTLIER = 0.25  # one row's share of the residual sum of squares


@dataclass(frozen=True)
class Diagnostic:
    code: str
    check: str
    test: str
    statistic: float
    p_value: float
    size: float  # of the departure; see `residual_tests`
    verdict: str  # ok; minor (detectable, but small); handled (by the covariance); or problem
    finding: str
    consequence: str = "None."
    remedy: str = "None needed."
    is_sorted: bool = False  # the rows are, by the response
    rows: tuple[int, ...] = ()  # the positions of those that the finding names

    def notes(self) -> list[Note]:
        message = f"{self.finding} {self.consequence} {self.remedy}"
        if self.is_sorted:
            return [remark("sorted_by_response", message)]
        return [remark(self.code, message)] if self.verdict == "problem" else []

    def found(self, verdict: str, finding: str, consequence: str, remedy: str) -> "Diagnostic":
        return replace(
            self, verdict=verdict, finding=finding, consequence=consequence, remedy=remedy
        )

    def judged(self, large: bool, finding: str, consequence: str, remedy: str) -> "Diagnostic":
        """The verdict of a test, given what to say if it finds a large departure."""
        if not self.p_value < _CLEAR:
            return self
        if not large:
            return self.found("minor", finding, "Too small to matter much.", self.remedy)
        return self.found("problem", finding, consequence, remedy)

    def handled(self, remedy: str) -> "Diagnostic":
        if self.verdict != "problem":
            return self
        return self.found("handled", self.finding, "The chosen errors allow for it.", remedy)


def _passed(code: str, check: str, outcome: Outcome, finding: str) -> Diagnostic:
    statistic, p_value = float(outcome.statistic), float(outcome.p_value)
    finding = "There is too little variety in the data to tell." if np.isnan(p_value) else finding
    return Diagnostic(
        code, check, outcome.test, statistic, p_value, float(outcome.size), "ok", finding
    )


def diagnose(regression: Regression, tests: ResidualTests, seed: int) -> list[Diagnostic]:
    """The check of groups is there only if it finds some."""
    grouped = grouped_residuals(regression, seed)
    return [
        _linearity(regression, tests),
        _variance(regression, tests),
        _normality(regression, tests),
        _independence(regression, tests),
        _influence(regression, tests),
        _collinearity(regression),
        *([_groups(regression, grouped)] if grouped else []),
    ]


def _groups(regression: Regression, found: Grouped) -> Diagnostic:
    origin, name = regression.design.origin, quote_name(found.column)
    remedy = f"Use {Remedy('cluster', found.column)}."
    if origin.has_formula:
        formula = Remedy("formula", with_added(origin.formula, f"(1 | {name})"))
        other = f"keep this one, with {Remedy('cluster', found.column)}"
        remedy = f"Fit a mixed model, with {formula}; or {other}."
        if regression.design.random:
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
    )


def _log_may_help(regression: Regression, tests: ResidualTests) -> bool:
    return regression.design.encoding.response.node.op == "column" and tests.proportional


def _linearity(regression: Regression, tests: ResidualTests) -> Diagnostic:
    curve = tests.curvature
    log = "the log of the response, " if _log_may_help(regression, tests) else ""
    passed = _passed("nonlinearity", "Straight-line form", curve, "The residuals show no curve.")
    return passed.judged(
        curve.size > _CURVE,
        f"The model misses a curve along {curve.where}, worth {percent(curve.size, 1)} of the "
        "variation that it leaves unexplained.",
        "Slopes are averages over a bend, and predictions are off at the ends.",
        f"Try {log}an interaction, or a curve in a predictor x: log(x), poly(x, 2) or ns(x, 3).",
    )


def _variance(regression: Regression, tests: ResidualTests) -> Diagnostic:
    tried = [tests.by_predictors, tests.by_fitted]
    log = ", or the log of the response" if _log_may_help(regression, tests) else ""
    remedy = f"Use robust errors ({Remedy('cov', robust_kind(regression.design))}){log}."
    if regression.design.weights is not None:
        tried.append(tests.by_weights)
        remedy = f"The weights do not act as inverse variances. {remedy}"
    spread = min(
        (replace(o, p_value=min(len(tried) * o.p_value, 1)) for o in tried),
        key=lambda o: (o.p_value >= _CLEAR or o.size <= _SPREAD, o.p_value, -o.size),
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
    if regression.choice.kind == "classical":
        return result
    return result.handled("For new rows, use scaled conformal intervals.")


def _normality(regression: Regression, tests: ResidualTests) -> Diagnostic:
    skewness, kurtosis = tests.skewness, tests.normality.size
    lopsided, heavy = abs(skewness) > _SKEWNESS, kurtosis > _KURTOSIS
    if lopsided or (not heavy and skewness**2 > kurtosis**2 / 4):
        side = "above" if skewness > 0 else "below"
        shape = f"the largest misses lie mostly {side} the fit"
    else:
        shape = f"large misses are {'more' if kurtosis > 0 else 'less'} common than it allows"
    also = ", and so are those for coefficients" if regression.fit.df_resid < 50 else ""
    passed = _passed("non_normality", "Normal noise", tests.normality, "The residuals look normal.")
    return passed.judged(
        lopsided or heavy,
        f"The noise does not follow a bell curve: {shape}.",
        f"The usual intervals for new rows are unreliable{also}.",
        f"Check the most extreme rows. When you predict, ask for {Remedy('kind', 'conformal')}.",
    )


def _is_merely_sorted(regression: Regression, tests: ResidualTests) -> bool:
    """Unless the user, or a column of dates, says that the order is that of time."""
    if not tests.sorted_by_response or regression.choice.kind == "HAC":
        return False
    return set(regression.design.origin.date_orders().values()) <= {"mixed"}


def _independence(regression: Regression, tests: ResidualTests) -> Diagnostic:
    serial = tests.serial
    passed = _passed(
        "serial_correlation", "Independent rows", serial, "Neighbouring rows show no link."
    )
    if serial.p_value < _CLEAR and serial.size > 0 and _is_merely_sorted(regression, tests):
        return replace(passed, is_sorted=True).found(
            "minor",
            "The rows are sorted by the response, or nearly, which makes neighbours alike.",
            "Sorting does not affect the intervals, but it hides any real link between rows.",
            f"If the order is that of time, the intervals are wrong: use {Remedy('cov', 'HAC')}.",
        )
    way = "the same direction" if serial.size > 0 else "opposite directions"
    finding = f"Neighbouring rows miss the fit in {way} (correlation {serial.size:.2f})."
    remedy = f"Use {Remedy('cov', 'HAC')} for a series, or {Remedy('cluster')} for groups."
    if regression.choice.kind == "HAC":
        remedy = f"Use more lags ({Remedy('lags')}), or take differences with diff()."
    consequence = "If the rows are in time order or in groups, the intervals are wrong."
    if regression.design.time:
        finding = finding.replace("Neighbouring rows", "Rows one period apart")
        consequence = "The intervals take them as independent, so they are wrong."
    if regression.design.absorbed and not (regression.choice.clustered or regression.choice.lags):
        largest = max(regression.design.absorbed, key=lambda grouping: grouping.size)
        remedy = f"Use {Remedy('cluster', largest.name if ':' not in largest.name else None)}."
    result = passed.judged(abs(serial.size) > _SERIAL, finding, consequence, remedy)
    across = tests.serial_across_clusters
    within = regression.choice.clustered and (
        abs(across.size) <= _SERIAL or not across.p_value < _CLEAR
    )
    lagged = regression.choice.kind == "HAC" and not any(
        note.code == "too_few_lags" for note in regression.covariance.notes
    )
    return result.handled("None needed.") if lagged or within else result


def _resting_terms(regression: Regression, tests: ResidualTests) -> tuple[list[str], list[int]]:
    """Numeric terms that one row of leverage 1 all but decides, and those rows."""
    encoding, pinned = regression.design.encoding, tests.pinned
    numeric = [
        j
        for term, at in zip(encoding.terms, term_columns(regression), strict=True)
        if not any(encoding.factors[i].categorical for i in term.factors)
        for j in at
    ]
    numeric_terms = regression.fit.kept[numeric]
    t = regression.fit.loadings[numeric_terms]
    decides = (t @ pinned.u.T) ** 2 > 0.9 * row_squares(t)[:, None]
    names = np.array(encoding.coefficient_names)[numeric_terms]
    return names[decides.any(axis=1)].tolist(), pinned.rows[decides.any(axis=0)].tolist()


def _outlier(regression: Regression, tests: ResidualTests) -> tuple[int, float] | None:
    """A row with a large share of the residual sum, and that share.

    Cook's distance can miss such a row, because the row inflates the variance that scales it.
    """
    fit = regression.fit
    rows = Whitened.of(fit, tests.influential.block)
    shares = np.minimum(standardized(fit, rows) ** 2 / fit.df_resid, 1)
    if fit.df_resid < 3 or not shares.max(initial=0) > _OUTLIER:
        return None
    p_value = special.betaincc(0.5, (fit.df_resid - 1) / 2, shares.max())
    return (rows.rows[shares.argmax()], shares.max()) if p_value * fit.n < _CLEAR else None


def _influence(regression: Regression, tests: ResidualTests) -> Diagnostic:
    distance, rows = tests.influential.distance, tests.influential.block.rows
    largest = float(distance.max(initial=0))
    passed = Diagnostic(
        "influential_rows", "No dominant row", "Cook's distance", largest, np.nan, largest, "ok",
        "No single row moves the fit much.",
    )  # fmt: skip
    terms, deciding = _resting_terms(regression, tests)
    if terms:
        return replace(passed, rows=tuple(deciding)).found(
            "problem",
            f"The estimate of {quoted(terms, 4)} rests on data {row_list(deciding)} alone.",
            "The other rows have no say in it.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if outlier := _outlier(regression, tests):
        return replace(passed, rows=outlier[:1]).found(
            "problem",
            f"Data {row_list(outlier[:1])} alone makes {percent(outlier[1])} of the variation "
            "that the model leaves unexplained.",
            "It pulls on the estimates, and widens the intervals.",
            "Check that row for a typing error, or a code for a missing value.",
        )
    if largest > 0.5:
        return replace(passed, rows=tuple(rows[distance > 0.5])).found(
            "problem" if largest > 1 else "minor",
            f"The fit leans on data {row_list(rows[distance > 0.5])}.",
            "Leaving out one such row moves some estimates by about their standard error or more.",
            "Check those values for errors, and see the sensitivity table.",
        )
    if len(tests.pinned.rows):
        return replace(passed, rows=tuple(tests.pinned.rows)).found(
            "minor",
            f"The fit passes exactly through data {row_list(tests.pinned.rows)}, as it does for a "
            "level with one row.",
            "Such a row decides a coefficient alone, and an error in it cannot be seen.",
            "Merge rare levels, if their coefficients matter.",
        )
    return passed


def _collinearity(regression: Regression) -> Diagnostic:
    sizes = [max(len(at), 1) for at in term_columns(regression)]
    widening = (variance_inflation(regression) ** (0.5 / np.array(sizes))).dropna()
    passed = Diagnostic(
        "collinearity", "Distinct predictors", "condition number", condition_number(regression),
        np.nan, float(widening.max()), "ok", "The predictors carry separate information.",
    )  # fmt: skip
    if not widening.max() ** 2 > 10:
        return passed
    # A power or an interaction overlaps its own column, but they are read together.
    encoding = regression.design.encoding
    uses = {term.label: encoding.columns_of(term) for term in encoding.terms}
    times = Counter(name for names in uses.values() for name in names)
    lone = [label for label, names in uses.items() if all(times[name] == 1 for name in names)]
    severe = widening[widening.index.isin(lone) & (widening > _WIDENING)]
    worst = severe if len(severe) else widening
    remedy = "That matters only if you need them apart: then drop or combine some."
    return passed.found(
        "problem" if len(severe) or passed.statistic > _CONDITION else "minor",
        f"Overlap with other terms makes the interval of '{worst.idxmax()}' "
        f"{figure(worst.max(), 2)} times as wide.",
        "The intervals allow for that, but overlapping terms cannot be told apart.",
        remedy if worst.idxmax() in lone else "Centre the columns in powers and products.",
    )
