"""Verdicts on a fit's assumptions. A departure is a problem only if it is both clear and large."""

from dataclasses import dataclass

import numpy as np

from inferreg.formatting import figure, percent, row_list
from inferreg.inference.hypotheses import term_columns
from inferreg.inference.influence import condition_number, variance_inflation
from inferreg.inference.regression import Regression
from inferreg.inference.residual_tests import Outcome, ResidualTests
from inferreg.notes import Note, caution

_CLEAR = 0.01


@dataclass(frozen=True)
class Diagnostic:
    code: str
    check: str
    test: str
    statistic: float
    p_value: float
    verdict: str  # ok; minor (detectable, but small); handled (by the covariance); or problem
    finding: str
    consequence: str
    remedy: str

    def notes(self) -> list[Note]:
        message = f"{self.finding} {self.consequence} {self.remedy}"
        return [caution(self.code, message)] if self.verdict == "problem" else []


def _judged(
    code: str,
    check: str,
    outcome: Outcome,
    large: bool,
    handled: bool,
    texts: tuple[str, str, str, str],
) -> Diagnostic:
    """`texts` are the finding if all is well, and the finding, consequence and remedy if not."""
    well, finding, consequence, remedy = texts
    if not outcome.p_value < _CLEAR:
        verdict, finding, consequence, remedy = "ok", well, "None.", "None needed."
    elif not large:
        verdict, consequence, remedy = "minor", "Too small to matter much.", "None needed."
    elif handled:
        verdict, consequence = "handled", "The chosen standard errors allow for it."
        remedy = "For predictions, use conformal intervals."
    else:
        verdict = "problem"
    return Diagnostic(
        code,
        check,
        outcome.test,
        float(outcome.statistic),
        float(outcome.p_value),
        verdict,
        finding,
        consequence,
        remedy,
    )


def diagnose(regression: Regression, tests: ResidualTests) -> list[Diagnostic]:
    kind = regression.choice.kind
    spread = min(tests.by_predictors, tests.by_fitted, key=lambda o: (o.p_value, -o.size))
    spread = Outcome(
        spread.test, spread.statistic, min(2 * spread.p_value, 1), spread.size, spread.where
    )
    curve, shape, serial = tests.curvature, tests.normality, tests.serial
    return [
        _judged(
            "nonlinearity", "Straight-line form", curve, curve.size > 0.02, False,
            (
                "No curve shows in the residuals.",
                f"The residuals curve along {curve.where}; the curve is {percent(curve.size, 1)} of their variance.",
                "Slopes are averages over a bend, and predictions are off at the ends.",
                "Try a log, poly(x, 2) or ns(x, 3).",
            ),
        ),
        _judged(
            "unequal_variance", "Equal variance", spread, spread.size > 0.35, kind != "classical",
            (
                "The noise is about the same size throughout.",
                f"The noise's variance changes with {spread.where}, typically by {percent(spread.size)}.",
                "Classical intervals can be too narrow or too wide.",
                "Use --cov HC3, or the log of the response.",
            ),
        ),
        _judged(
            "non_normality", "Normal noise", shape, abs(tests.skewness) > 0.8 or shape.size > 2, False,
            (
                "The residuals look normal.",
                f"The residuals are not normal (skewness {tests.skewness:.1f}, excess kurtosis {shape.size:.1f}).",
                "Classical intervals for new observations are unreliable"
                + (", and so are those for coefficients." if regression.fit.df_resid < 50 else "."),
                "Use conformal intervals, and check the most extreme rows.",
            ),
        ),
        _judged(
            "serial_correlation", "Independent rows", serial, abs(serial.size) > 0.2, kind in ("HAC", "CR1", "CR2"),
            (
                "Neighbouring rows have unrelated residuals.",
                f"Neighbouring rows have correlated residuals ({serial.size:.2f}).",
                "If the rows are in time order or in groups, the intervals are wrong.",
                "Use --cov HAC for a series, or --cluster for groups.",
            ),
        ),
        _influence(tests),
        _collinearity(regression),
    ]  # fmt: skip


def _influence(tests: ResidualTests) -> Diagnostic:
    distance, rows = tests.influential.distance, tests.influential.block.rows
    largest = float(distance.max(initial=0))
    verdict = "problem" if largest > 1 else "minor" if largest > 0.5 else "ok"
    texts = ("No single row moves the fit much.", "None.", "None needed.")
    if verdict != "ok":
        texts = (
            f"The fit leans on data {row_list(rows[distance > 0.5])} (Cook's distance up to {figure(largest, 2)}).",
            "Some estimates would move by more than their standard error without it.",
            "Check those values for errors, and see the sensitivity table.",
        )
    return Diagnostic(
        "influential_rows", "No dominant row", "Cook's distance", largest, np.nan, verdict, *texts
    )


def _collinearity(regression: Regression) -> Diagnostic:
    sizes = [max(len(at), 1) for at in term_columns(regression)]
    widening = (variance_inflation(regression) ** (0.5 / np.array(sizes))).dropna()
    verdict, texts = "ok", ("The predictors carry separate information.", "None.", "None needed.")
    if len(widening) and widening.max() ** 2 > 10:
        verdict = "minor"  # the intervals stay valid; they are only wide
        texts = (
            f"Overlap with other predictors makes the interval of '{widening.idxmax()}' "
            f"{figure(widening.max(), 2)} times as wide.",
            "The intervals are valid, but overlapping terms cannot be told apart.",
            "Drop or combine them, or use ridge for prediction.",
        )
    condition = condition_number(regression)
    return Diagnostic(
        "collinearity",
        "Distinct predictors",
        "condition number",
        condition,
        np.nan,
        verdict,
        *texts,
    )
