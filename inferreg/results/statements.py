"""The records of what a report says of its predictors."""

from dataclasses import dataclass, field, replace
from math import nan

import numpy as np

from inferreg.arrays import Array


@dataclass(frozen=True)
class Estimate:
    term: str
    estimate: float
    std_error: float = nan
    statistic: float = nan
    df: float = nan  # also NaN for the normal distribution
    p_value: float = nan
    conf_low: float = nan
    conf_high: float = nan


@dataclass(frozen=True)
class Change:
    """From one value of a predictor to another."""

    variable: str
    form: str  # category, test, linear, log, curve, jump; or coefficient, of the term in `variable`
    start: str
    end: str
    step: float = nan  # for linear


@dataclass(frozen=True)
class Counts:
    """Of the two groups that a change compares: that at its end, and then that at its start."""

    rows: list[int]
    units: list[int] = field(default_factory=list)  # such as patients, if each is in one group
    unit: str = ""  # the column that names them
    rates: list[float] = field(default_factory=list)  # of a 0/1 response, unadjusted


@dataclass(frozen=True)
class Finding:
    """A statement that was weighed. Its figures are on the scale of the formula's left side."""

    kind: str  # difference, interaction, nested, combination, entangled, together or prediction
    variables: list[str]  # the predictors that it is about; a lone I(a / b) is one
    columns: list[str]  # the data's, behind those
    status: str  # found; or why it is not claimed, as in docs/findings.md
    point: int = 0  # shared with the statements that explain it; the first of them leads
    change: Change | None = None  # None if it is a test with no one figure
    across: Change | None = None  # for an interaction, the partner's change
    given: list[Change] = field(default_factory=list)  # partners, each held at its `end`
    held: str = ""  # why, if it is stated there in place of an average: cut, or overlap
    averaged_over: list[str] = field(default_factory=list)  # partners in a clear interaction
    moves: list[str] = field(default_factory=list)  # columns that must change with it
    turn: str = ""  # peak or trough, if the change ends at one
    pairs: int = 0  # of levels, if this one leads among several
    clear_pairs: int = 0
    estimate: float = nan
    low: float = nan
    high: float = nan
    adjustment: str = ""  # Tukey, Dunnett or Scheffé, for a choice among contrasts
    df: int = 0  # of the test of the term as a whole
    p_value: float = nan
    p_adjusted: float = nan
    strength: float = 0.0  # for ranking
    focus: bool = False
    row: int | None = None  # the one that it rests on, counted from 1
    std_error: float = nan
    p_comparison: float = nan  # of its own figure, with the `adjustment`
    by_comparison: bool = False  # `p_value` is the clearest comparison's, for want of a joint test
    counts: Counts | None = None
    # Where only the correction for many tests withholds it: their number, and its interval then.
    tests: int = 1
    corrected_low: float = nan
    corrected_high: float = nan
    # Only in files of version 1, whose verdict could depend on the errors: Holm's p-value under
    # the fit's own errors, and the p-value under the others.
    p_adjusted_own: float = nan
    p_other: float = nan

    @property
    def own_p_value(self) -> float:
        """That of its figure, or of the test if it has none."""
        return self.p_comparison if self.change else self.p_value

    @property
    def is_conditional(self) -> bool:
        """Whether it is one of the effects that explain an interaction."""
        return bool(self.given and not self.held)

    @property
    def figures(self) -> tuple[float, float, float]:
        return self.estimate, self.low, self.high


@dataclass(frozen=True)
class EffectCurve:
    variable: str
    values: Array
    labels: list[str]  # if it is categorical
    is_date: bool
    mean: Array
    low: Array
    high: Array
    by: str = ""  # the partner, if this is one line of an interaction plot
    by_value: str = ""
    points_x: Array | None = None  # some rows
    points_y: Array | None = None  # the curve's height there, plus each row's residual
    narrowed: bool = False  # to the part of the predictor that the others do not determine
    levels: int = 0  # of a factor in all, though some may not be drawn
    lines: int = 0  # likewise of its partner

    def untied(self) -> "EffectCurve":
        """With its points out of the order of the rows."""
        if self.points_x is None or self.points_y is None:
            return self
        order = np.lexsort((self.points_y, self.points_x))
        return replace(self, points_x=self.points_x[order], points_y=self.points_y[order])


@dataclass(frozen=True)
class Answer:
    kind: str  # means, contrasts or slopes; or events, by periods since adoption
    variable: str
    by: str
    levels: int
    rows: list[Estimate]
    adjustment: str = "Tukey"  # of contrasts among more than two levels
