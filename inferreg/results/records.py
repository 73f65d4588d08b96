"""The records. Their fields are the keys of results.json, so they may only be added to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan

import numpy as np
from scipy import special

from inferreg.arrays import Array
from inferreg.registry import OLS
from inferreg.results.grouped import Absorbed, Correlation, LevelEffects, Variance
from inferreg.results.naming import Naming
from inferreg.results.predictive import Encoding, Geometry, GroupEffects, Member
from inferreg.results.rows import Distribution, LeftOutRow, NamedRow
from inferreg.results.statements import Answer, Effect, EffectCurve, Estimate, Finding

FORMAT_VERSION = 1
_FEWEST_POOLED = 5  # rows; a mean of fewer all but shows them


@dataclass(frozen=True)
class Note:
    code: str
    severity: str
    message: str

    def __str__(self) -> str:
        return f"{'Caution' if self.severity == 'caution' else 'Note'}: {self.message}"


@dataclass(frozen=True)
class Check:
    model: str
    quantity: str
    status: str  # agrees, convention, reference_unreliable or disagrees
    difference: float
    detail: str = ""


@dataclass(frozen=True)
class Dropped:
    cause: str  # missing, zero_weight, no_earlier, undefined or alone
    rows: int
    by_column: dict[str, int]


@dataclass(frozen=True)
class Conformal:
    members: list[Member]
    notes: list[Note]


@dataclass(frozen=True)
class Diagnostic:
    code: str
    check: str
    test: str
    statistic: float
    p_value: float
    size: float
    verdict: str  # ok, minor, handled or problem
    finding: str
    consequence: str = "None."
    remedy: str = "None needed."


@dataclass(frozen=True)
class Variable:
    """A summary of one input column over the sampled rows; the range is over all rows used."""

    name: str
    kind: str
    typical: str
    low: float = nan
    high: float = nan
    levels: int = 0
    reference: str = ""  # none under sum coding
    counts: dict[str, int] = field(default_factory=dict)  # of True and False, in all rows used
    median: float = nan  # of a number: `typical`, unrounded


@dataclass(frozen=True)
class Logged:
    """A response that is the logarithm of a column."""

    column: str
    base: float  # the natural log of the logarithm's base


@dataclass(frozen=True)
class Balance:
    """A column's mean, or a level's share, in the rows kept and in those left out."""

    column: str
    level: str | None
    kept: float
    dropped: float
    dropped_rows: int  # that have a value
    gap: float  # in standard deviations


@dataclass(frozen=True)
class Data:
    label: str
    rows_read: int
    rows_used: int
    rows_sampled: int
    dropped: list[Dropped]
    sha256: str
    hashed: str  # "file" or "values"
    weights: str | None
    clusters: list[str]
    variables: list[Variable]
    deviations: Array  # of each column of the design
    response_median: float
    logged: Logged | None
    notes: list[Note]  # those that came from reading and encoding
    labels: dict[str, str] = field(default_factory=dict)  # display names for the columns in use
    time: str = ""  # the column that orders the rows
    missing: str = "drop"  # or indicator, or multiple
    filled_rows: int = 0  # of those used
    filled_by_column: dict[str, int] = field(default_factory=dict)
    balance: list[Balance] = field(default_factory=list)  # if many rows are left out
    response: Distribution | None = None  # of the formula's left side
    unlogged: Distribution | None = None  # and if that is `logged`, of its column
    left_out: list[LeftOutRow] = field(default_factory=list)  # the first of the dropped rows
    named: list[NamedRow] = field(default_factory=list)
    shows_rows: bool = True  # False once `Results.without_rows` has been through
    rows_asked: bool = False  # older files hold rows that nobody asked for


@dataclass(frozen=True)
class Reseeding:
    seeds: int
    lam_low: float
    lam_high: float
    always: int
    sometimes: list[str]


@dataclass(frozen=True)
class Tuning:
    """A penalised model's path; for best subset, `grid` holds the sizes."""

    chosen_by: str
    grid: Array
    chosen: int
    cv_mse: Array | None
    cv_std_error: Array | None
    one_se: int | None
    paths: dict[str, Array] = field(default_factory=dict)  # leading terms, standardised
    subsets: list[list[str]] = field(default_factory=list)
    proven: bool = True
    translations: dict[str, str] = field(default_factory=dict)
    reseeding: Reseeding | None = None
    # Ridge only, along the grid.
    variance: Array | None = None
    squared_bias: Array | None = None
    condition_number: Array | None = None
    squared_bias_error: float = nan  # at the chosen lambda; only where least squares exists
    notes: list[Note] = field(default_factory=list)  # on the variance
    folds: str = ""  # that it was cross-validated on, if it was
    factors: dict[str, float] = field(default_factory=dict)  # on the penalty, where not 0 or 1
    left_out: list[str] = field(default_factory=list)  # by an infinite factor
    adaptive: bool = False  # whether a first fit gave the factors


@dataclass(frozen=True)
class Model:
    terms: list[Estimate]
    log_likelihood: float
    aic: float
    bic: float
    effective_df: float
    conformal: Conformal | None
    lam: float | None = None
    l1_ratio: float | None = None
    tuning: Tuning | None = None
    sigma: float = nan
    sigma_low: float = nan
    sigma_high: float = nan
    prediction_df: float = nan
    solver: str = "direct"
    trace: Array | None = None


@dataclass(frozen=True)
class TermTest:
    term: str
    df: int
    statistic: float
    df_resid: float
    p_value: float
    vif: float = nan


@dataclass(frozen=True)
class SensitivityRow:
    term: str
    estimate: float
    classical_low: float
    classical_high: float
    robust_low: float
    robust_high: float
    trimmed_low: float
    trimmed_high: float
    changes: bool
    small_sample_low: float = nan
    small_sample_high: float = nan
    small_sample_df: float = nan
    other_estimate: float = nan  # see `OtherRows`
    other_low: float = nan
    other_high: float = nan


@dataclass(frozen=True)
class OtherRows:
    """The same model with the incomplete rows imputed; or, if they already are, without them."""

    kind: str  # imputed or complete
    rows: int = 0
    imputations: int = 0
    obstacle: str = ""  # why there is no such fit
    doubt: str = ""  # about the imputation


@dataclass(frozen=True)
class Residuals:
    """A bounded sample of rows, then any of the most influential that it missed."""

    sampled: int
    row: Array  # counted from 1; empty if the dots are not to be tied to rows
    fitted: Array
    residual: Array
    standardized: Array
    leverage: Array
    cooks_distance: Array

    @property
    def strongest(self) -> Array:
        """The positions of the three that pull most on the fit."""
        known = np.flatnonzero(np.isfinite(self.standardized))
        return known[np.argsort(-self.cooks_distance[known], kind="stable")[:3]]

    def untied(self) -> "Residuals":
        """Sorted, since a dot's position would give away its row."""
        columns = self.fitted, self.residual, self.standardized, self.leverage, self.cooks_distance
        order = np.lexsort((*columns[::-1], np.arange(len(self.fitted)) >= self.sampled))
        return Residuals(self.sampled, self.row[:0], *(values[order] for values in columns))


@dataclass(frozen=True)
class Linear:
    """What `mle` and `ols` share."""

    covariance: str
    rank: int
    df_resid: int
    r_squared: float
    adj_r_squared: float
    centred: bool
    normal_coverage: float
    aliased: list[str]
    overall: TermTest
    anova: list[TermTest]
    requested: list[Estimate]  # the user's hypotheses and derived quantities
    geometry: Geometry
    against: TermTest | None = None  # the likelihood-ratio test against a smaller formula
    diagnostics: list[Diagnostic] = field(default_factory=list)
    sensitivity: list[SensitivityRow] = field(default_factory=list)
    robust: str = ""
    trimmed_rows: list[int] = field(default_factory=list)
    residuals: Residuals | None = None
    small_sample: str = ""  # the covariance of that view, if it is not the robust one itself
    other_rows: OtherRows | None = None
    imputations: int = 0  # that the fit is pooled over
    missing_information: list[float] = field(default_factory=list)  # for each coefficient


@dataclass(frozen=True)
class Mixed:
    """What a mixed model has beyond its table, in place of `Linear`."""

    method: str  # REML or ML
    levels: dict[str, int]
    variances: list[Variance]  # the noise's is last
    correlations: list[Correlation]
    icc: dict[str, float]
    marginal_r_squared: float
    conditional_r_squared: float
    effects: list[LevelEffects]
    aliased: list[str]
    anova: list[TermTest]
    requested: list[Estimate]
    geometry: Geometry
    diagnostics: list[Diagnostic]
    residuals: Residuals
    against: TermTest | None = None
    against_method: str = ""


@dataclass(frozen=True)
class Score:
    model: str
    rmse: float
    std_error: float
    difference: float
    difference_std_error: float
    train_rmse: float
    gain_std_error: float = nan  # of its gap from the mean's error
    median_error: float = nan  # of the absolute errors on held-out rows
    median_share: float = nan  # for a logged response: of those errors, relative to its value
    verdict: str = ""  # best, same, unsure (too few rows to tell) or worse
    rows: list[int] = field(default_factory=list)  # counted from 1: the few that blow it up


@dataclass(frozen=True)
class ComparisonRecord:
    method: str
    best: str
    tied: list[str]
    scores: list[Score]
    nested: bool  # cross-validation, as opposed to held-out data
    recommended: str = ""  # may be the mean
    quoted: str = ""  # whose accuracy is stated: that model, or the next in line after the mean
    with_training: bool = False  # the standard errors include the variation from the training rows
    held_out: str = ""  # by the folds: rows, clusters or later
    baseline: str = "mean"  # what the model of that name is: the mean, or absorbed effects

    def score(self, model: str) -> Score:
        return {score.model: score for score in self.scores}[model]


@dataclass(frozen=True)
class Candidates:
    """Several formulas under one model. Each score is named by its formula, the report's first."""

    model: str
    comparison: ComparisonRecord
    notes: list[Note]


@dataclass(frozen=True)
class Debiased:
    term: str
    estimate: float
    std_error: float
    conf_low: float
    conf_high: float
    p_holm: float
    p_bh: float
    frequency: float = nan
    false_selection_bound: float = nan
    p_value: float = nan


@dataclass(frozen=True)
class AfterSelection:
    model: str
    target: str
    assumptions: str
    exact: bool
    terms: list[Debiased]
    notes: list[Note]
    robust: bool = False  # whether the errors allow for unequal noise, and for any clusters


@dataclass(frozen=True)
class Coverage:
    kind: str
    model: str
    overall: float
    by_fifth: Array
    median_width: float


@dataclass(frozen=True)
class Example:
    row: int
    observed: float
    prediction: float
    low: float
    high: float


@dataclass(frozen=True)
class Predictions:
    model: str
    rows: int
    coverage: list[Coverage]
    examples: list[Example]
    observed: Array  # a bounded sample
    predicted: Array

    def untied(self) -> "Predictions":
        at = np.lexsort((self.observed, self.predicted))
        return replace(self, examples=[], observed=self.observed[at], predicted=self.predicted[at])


@dataclass(frozen=True)
class AuditRow:
    method: str
    coverage: float
    std_error: float
    median_width: float
    nonzero_coverage: float
    repeats: int


@dataclass(frozen=True)
class AuditVerdict:
    method: str
    scope: str  # average, worst or focus
    term: str  # none for the average
    coverage: float
    high: float  # the most that it may be, given the simulation's error
    repeats: int
    short: bool


@dataclass(frozen=True)
class ErrorSplit:
    model: str
    squared_bias: float
    variance: float


@dataclass(frozen=True)
class AuditRecord:
    truth: str
    methods: list[AuditRow]
    estimation: list[ErrorSplit]
    quantiles: Array  # rows of the normal's, and the simulated
    variance_to_bound: Array
    growth: Array  # rows of n, the simulated error, and the theory's
    verdicts: list[AuditVerdict] = field(default_factory=list)
    own: str = ""  # the method behind the summary's intervals
    tabled: str = ""  # and the one that leads in the table of coefficients
    simulates: list[str] = field(default_factory=list)  # the checks whose faults its noise keeps


@dataclass(frozen=True)
class Provenance:
    seed: int
    folds: str
    versions: dict[str, str]
    command: str


@dataclass(frozen=True)
class Results:
    format_version: int
    title: str
    formula: str
    level: float
    intervals: str  # normal or t
    sections: list[str]
    data: Data
    models: dict[str, Model]
    checks: list[Check]
    notes: list[Note]
    linear: Linear | None
    effects: list[Effect]
    curves: list[EffectCurve]
    comparison: ComparisonRecord | None
    selection: AfterSelection | None
    predictions: Predictions | None
    audit: AuditRecord | None
    provenance: Provenance
    encoding: Encoding
    skipped: dict[str, str]  # the sections that the data did not support, and why
    findings: list[Finding] = field(default_factory=list)
    finding_errors: str = ""  # the covariance behind their intervals, if it is not the classical
    finding_df: bool = False  # whether any that few rows or clusters decide allows for that
    answers: list[Answer] = field(default_factory=list)
    double_selection: AfterSelection | None = None  # of the focus, without least squares
    focus: list[str] = field(default_factory=list)  # the columns and terms of interest
    focus_terms: list[str] = field(default_factory=list)  # their coefficients
    controls: list[str] = field(default_factory=list)  # the predictors that are not tested
    folded_terms: list[str] = field(default_factory=list)  # their coefficients, without a focus
    absorbed: Absorbed | None = None
    mixed: Mixed | None = None
    groups: GroupEffects | None = None  # for prediction
    inapplicable: dict[str, str] = field(default_factory=dict)  # sections that the model lacks
    candidates: Candidates | None = None

    @cached_property
    def naming(self) -> Naming:
        return Naming(self.encoding, self.data.labels)

    @property
    def imputations(self) -> int:
        return self.linear.imputations if self.linear else 0

    @property
    def normal_coverage(self) -> float:
        """Of the MLE's interval; with clusters, about that of the term with the fewest df."""
        assert self.linear
        degrees = [term.df for term in self.models[OLS].terms if term.df > 0]
        if not degrees or not (self.data.clusters or min(degrees) < self.linear.df_resid):
            return self.linear.normal_coverage
        return float(1 - 2 * special.stdtr(min(degrees), special.ndtri((1 - self.level) / 2)))

    @property
    def deviations(self) -> dict[str, float]:
        return dict(zip(self.encoding.names, self.data.deviations.tolist(), strict=True))

    def without_rows(self) -> "Results":
        """A row that is named keeps its line. No value can be traced to a row."""
        balance = [own for own in self.data.balance if not 0 < own.dropped_rows < _FEWEST_POOLED]
        named = [own.withheld() for own in self.data.named if own.reasons != ["example"]]
        data = replace(self.data, named=named, left_out=[], balance=balance)
        linear, mixed = self.linear, self.mixed
        return replace(
            self,
            data=replace(data, shows_rows=False, rows_asked=False),
            linear=linear and replace(linear, residuals=(r := linear.residuals) and r.untied()),
            mixed=mixed and replace(mixed, residuals=mixed.residuals.untied()),
            curves=[curve.untied() for curve in self.curves],
            predictions=self.predictions and self.predictions.untied(),
        )
