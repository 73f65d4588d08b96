"""The result of `additive`; and the candidates with smooths and logs that a comparison derives."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from inferreg.arrays import row_squares
from inferreg.crosscheck.penalized import check_additive
from inferreg.data.design import smooths as expanding
from inferreg.data.formula.grammar import tokenize
from inferreg.formatting import figure, p_value
from inferreg.inference.absorbing import absorb
from inferreg.inference.effects.shapes import NO_TREND, shape
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses import ENOUGH_DF, anova
from inferreg.models.dataset import Dataset
from inferreg.models.linear import LinearFit
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import Settings
from inferreg.registry import ADDITIVE, LOG_PREDICTORS, LOG_RESPONSE
from inferreg.results import records as r
from inferreg.results.structure import SmoothTerm, Structure
from inferreg.tuning.validation import LeastSquaresProcedure, Procedure

_FEWEST_ROWS = 50
# For a candidate that nobody asked for: its columns, its rows, and rows times squared columns.
_MOST_COLUMNS, _MOST_ROWS, _MOST_WORK = 600, 5e6, 2e10


def curved_candidates(dataset: Dataset, thorough: bool) -> tuple[list[str], list[Note]]:
    """Those that suit the rows, and differ from the models that are fitted already."""
    design = dataset.design.as_read
    if design.sparse or design.n_obs < max(_FEWEST_ROWS, expanding.ROWS_PER_COLUMN * design.width):
        return [], []
    smooths = {} if design.encoding.smooths else expanding.usual_smooths(design, logs=True)
    names = [ADDITIVE] * bool(smooths)
    names += [LOG_PREDICTORS] * any(smooth.is_logged for smooth in smooths.values())
    if design.encoding.response.node.op == "column" and design.width and design.encoding.intercept:
        y = design.working_sample(dataset.seed)[0].y
        names += [LOG_RESPONSE] * (expanding.is_skewed(y, y.min()) and dataset.least_response > 0)
    width = design.width + sum(smooth.knots - 2 for smooth in smooths.values())
    is_slow = width > _MOST_COLUMNS or design.n_obs > min(_MOST_ROWS, _MOST_WORK / (width**2 or 1))
    if names and is_slow and not thorough:
        message = "To save time, no model with curves or logs was compared."
        return [], [remark("work_reduced", f"{message} {Remedy('thorough', True)} does so.")]
    return names, []


class AdditiveFit(LinearFit):
    """A Gaussian model with smooths, whose smoothness is chosen by REML.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.additive("body_mass_g ~ s(flipper_length_mm) + sex", ir.datasets.penguins())
    >>> fit.smooths["p_value"].item() < 0.001
    True
    """

    _public: ClassVar[str] = "effective_df smooths"

    @classmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> Self:
        design = given = dataset.design.as_read
        has_dot = any(token.text == "." for token in tokenize(design.origin.formula))
        if not design.encoding.smooths and (has_dot or settings.compared or name != ADDITIVE):
            smooths = expanding.usual_smooths(design, logs=name != ADDITIVE)
            design = expanding.with_smooths(design, smooths)
        if name == LOG_RESPONSE:
            if design.encoding.response.node.op != "column" or not dataset.least_response > 0:
                raise InferregError(f"{name} needs a response that is one column, above zero.")
            design = expanding.with_log_response(design)
        elif not design.encoding.smooths:
            message = (
                "No term is a smooth, so this is least squares. Write s(x) for one. Under '.', a "
                "number gets one if it has 5 distinct values, and the rows are enough."
            )
            design = replace(design, notes=(*design.notes, remark("no_smooth", message)))
        own = dataset if design is given else replace(dataset, design=absorb(design))
        return super().of(name, own, settings)

    @property
    def settled(self) -> Procedure:
        return LeastSquaresProcedure(self.estimates.fit.ridge)

    def smooth_terms(self, level: float = 0.95) -> list[SmoothTerm]:
        fit, encoding, found = self.estimates.fit, self.design.encoding, []
        if not encoding.smooths:
            return []
        assert fit.ridge is not None
        tests = anova(self.estimates)
        each = np.isin(np.arange(len(fit.coef)), fit.kept) - fit.ridge * row_squares(fit.basis)
        for at, factor in encoding.smooths.items():
            test, df = tests.iloc[at], float(each[1:][encoding.spans[at]].sum())
            q, *figures = test[["df", "statistic", "df_resid", "p_value"]]
            if self.estimates.choice.robust and q > 1 and not figures[1] >= ENOUGH_DF:
                figures = [np.nan] * 3  # such a test has next to no power
            said = NO_TREND
            if not figures[2] >= 1 - level:
                said = shape(self.estimates, self.dataset.inputs, at, int(q), level)
            is_line = df < 1.05 and factor.node.args[0].op == "column"
            said += " in a straight line" * (is_line and said in ("rises", "falls"))
            names = factor.label, factor.node.columns()[0]
            found.append(SmoothTerm(*names, df, int(q), figures[0], figures[1], figures[2], said))
        return found

    @cached_property
    def smooths(self) -> pd.DataFrame:
        """For each smooth: its `effective_df`, the F test that it is flat, and its `shape`.

        One that has shrunk to a line has an `effective_df` of 1.
        """
        columns = ["term", "effective_df", "df", "statistic", "df_resid", "p_value", "shape"]
        return pd.DataFrame(map(vars, self.smooth_terms()), columns=columns).set_index("term")

    def summary_lines(self, level: float) -> list[str]:
        smooths = (
            f"{s.term}: {figure(s.effective_df, 3)} effective df, p-value {p_value(s.p_value)}"
            + f"; {s.shape}" * bool(s.shape)
            for s in self.smooth_terms(level)
        )
        return [*super().summary_lines(level), *smooths]

    def printed_table(self, level: float) -> pd.DataFrame:
        return self.table(level).drop(self.design.encoding.smooth_names, errors="ignore")

    def statistics(self) -> dict[str, float]:
        return super().statistics() | {"effective_df": self.effective_df}

    def structure(self, level: float | None = None) -> tuple[Structure, list[Note]]:
        found, notes = super().structure(level)
        return replace(found, smooths=self.smooth_terms(level or 0.95)), notes

    def _cross_check(self, estimates: Estimates, level: float) -> list[r.Check]:
        return check_additive(self.name, estimates, self.dataset.seed)
