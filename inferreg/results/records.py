"""The records of an analysis. Their fields are the keys of results.json: see `upgrade`."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import nan
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.formula.encoding import Encoding
from inferreg.data.formula.expression import Node
from inferreg.data.rows.inputs import INDEX, Balance
from inferreg.data.rows.screening import Dropped
from inferreg.inference.conformal import Conformal
from inferreg.inference.forecast import Forecast
from inferreg.inference.predictor import Geometry
from inferreg.inference.tables import COLUMNS
from inferreg.notes import Diagnostic, Note
from inferreg.registry import BOTH, MLE
from inferreg.results import studies
from inferreg.results.naming import Naming
from inferreg.results.statements import Answer, EffectCurve, Estimate, Finding
from inferreg.results.structure import SmoothTerm, Structure

T = TypeVar("T")

FORMAT_VERSION = 2
_FEWEST_POOLED = 5  # rows; a mean of fewer all but shows them


ROUTINE = {"influential", "example"}


@dataclass(frozen=True)
class NamedRow:
    """A row that the report mentions."""

    row: int  # counted from 1
    place: str  # such as "line 21"; empty if the data has nothing but the count
    reasons: list[str]  # of finding, check, extreme, pinned, wild, influential and example
    cells: dict[str, str]  # some of its columns, as the data has them
    share: float = nan  # of the residual sum of squares, that leaving it out would remove

    @property
    def needs_checking(self) -> bool:
        """Every report has its examples, and rows that are the most influential."""
        return not set(self.reasons) <= ROUTINE

    def withheld(self) -> "NamedRow":
        """Its share stays only as a caution gives it: all its digits would single out a dot."""
        place = "" if self.place.startswith(INDEX) else self.place
        share = round(self.share, 2) if self.needs_checking else nan
        return replace(self, place=place, cells={}, share=share)


@dataclass(frozen=True)
class LeftOutRow:
    row: int
    place: str
    cause: str  # as in `Dropped`
    columns: list[str]


@dataclass(frozen=True)
class Distribution:
    """Of the response, over the sampled rows and without weights."""

    quantiles: Array  # the least, the three quartiles, and the greatest
    mean: float
    sd: float
    edges: Array  # of a histogram
    counts: Array


@dataclass(frozen=True)
class Check:
    model: str
    quantity: str
    status: str  # agrees, convention, reference_unreliable or disagrees
    difference: float
    detail: str = ""
    against: str = "statsmodels"  # or rows, for a certificate; or formula, written out plainly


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

    @classmethod
    def of(cls, response: Node) -> "Logged | None":
        return cls(response.args[0].text, response.log_base) if response.log_base else None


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
    is_binary: bool = False  # the response is 0 or 1
    time: str = ""  # the column that orders the rows
    counts: str = ""  # the column of frequency weights, by which the rows were repeated
    missing: str = "drop"  # or indicator, or multiple
    filled_rows: int = 0  # of those used
    filled_by_column: dict[str, int] = field(default_factory=dict)
    balance: list[Balance] = field(default_factory=list)  # if many rows are left out
    response: Distribution | None = None  # of the formula's left side
    unlogged: Distribution | None = None  # and if that is `logged`, of its column
    left_out: list[LeftOutRow] = field(default_factory=list)  # the first of the dropped rows
    named: list[NamedRow] = field(default_factory=list)
    shows_rows: bool = True  # False once `Results.without_rows` has been through
    rows_asked: bool = False  # whether a page shows them unless it is told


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
class OwnDesign:
    """Of a model that has smooths, or a logged response, where the report's formula has not."""

    encoding: Encoding
    groups: GroupEffects | None
    smooths: list[SmoothTerm]  # these, and their curves, only if its accuracy is quoted
    curves: list[EffectCurve]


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
    noise_df: float = nan  # of sigma, where it has more than the mean's robust error does
    solver: str = "direct"
    trace: Array | None = None
    smearing: float = nan  # of a logged response: Duan's factor, from a median to a mean
    own: OwnDesign | None = None

    def untied(self) -> "Model":
        own = self.own and replace(self.own, curves=[curve.untied() for curve in self.own.curves])
        return replace(self, own=own)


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
    data_sets: int = 0  # that an imputed view is pooled over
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
    """The inference of the fit that has standard errors, whatever its noise."""

    model: str  # the one with t intervals; the MLE, if it is there, shares this record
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
    against_method: str = ""  # if its p-value is not the exact F test's
    mle_covariance: str = ""  # that of the request, where the report chose another for itself


@dataclass(frozen=True)
class UsualPrediction:
    """What predicts where the caller names no model, and the kind of interval that holds."""

    model: str
    kind: str  # empty for the model's usual one
    never_negative: bool = False  # the response, in rows enough to rely on that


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
    curves: list[EffectCurve]
    comparison: studies.ComparisonRecord | None
    selection: studies.AfterSelection | None
    predictions: studies.Predictions | None
    audit: studies.AuditRecord | None
    provenance: Provenance
    encoding: Encoding
    skipped: dict[str, str]  # the sections that the data did not support, and why
    findings: list[Finding] = field(default_factory=list)
    finding_errors: str = ""  # the covariance behind their intervals, if it is not the classical
    finding_df: bool = False  # in version 1: they allow for few rows or clusters, unlike the table
    answers: list[Answer] = field(default_factory=list)
    double_selection: studies.AfterSelection | None = None  # of the focus, without least squares
    focus: list[str] = field(default_factory=list)  # the columns and terms of interest
    focus_terms: list[str] = field(default_factory=list)  # their coefficients
    controls: list[str] = field(default_factory=list)  # the predictors that are not tested
    folded_terms: list[str] = field(default_factory=list)  # their coefficients, without a focus
    structure: Structure = Structure()
    groups: GroupEffects | None = None  # for prediction
    forecast: Forecast | None = None  # likewise
    inapplicable: dict[str, str] = field(default_factory=dict)  # what the model lacks, and why
    candidates: studies.Candidates | None = None
    usual_prediction: UsualPrediction | None = None
    purpose: str = BOTH
    asked_sections: list[str] = field(default_factory=list)  # by name or by an option

    @cached_property
    def naming(self) -> Naming:
        return Naming(self.encoding, self.data.labels)

    @property
    def tested(self) -> Model:
        """The one with t intervals."""
        assert self.linear
        return self.models[self.linear.model]

    @property
    def stated(self) -> str:
        """The model whose table the page states."""
        assert self.linear
        return MLE if self.intervals == "normal" and MLE in self.models else self.linear.model

    @property
    def alike(self) -> dict[str, Model]:
        """The models that have the formula's own terms."""
        return {name: model for name, model in self.models.items() if not model.own}

    def of_model(self, name: str) -> "Results":
        """With that model's terms, groups and curves in place of the formula's."""
        if not (own := self.models[name].own):
            return self
        node, structure = own.encoding.response.node, replace(self.structure, smooths=own.smooths)
        data = replace(self.data, logged=Logged.of(node))
        parts = {"encoding": own.encoding, "groups": own.groups, "curves": own.curves}
        return replace(self, data=data, structure=structure, linear=None, **parts)  # type: ignore[arg-type]

    def covariance_of(self, model: str) -> str:
        assert self.linear
        return (self.linear.mle_covariance if model == MLE else "") or self.linear.covariance

    def linear_of(self, model: str) -> Linear | None:
        return self.linear if self.linear and model in (MLE, self.linear.model) else None

    def table(self, model: str) -> pd.DataFrame:
        table = pd.DataFrame(map(vars, self.models[model].terms), columns=["term", *COLUMNS])
        table = table.set_index("term").astype(float)
        if pooled := self.structure.imputation:
            return table.assign(fmi=pooled.missing_information)
        return table.assign(df=np.inf) if model == MLE else table

    @property
    def normal_coverage(self) -> float:
        """Of the MLE's interval; with clusters, about that of the term with the fewest df."""
        assert self.linear
        degrees = [term.df for term in self.tested.terms if term.df > 0]
        is_classical = self.covariance_of(MLE) == "classical"
        has_fewer = degrees and (self.data.clusters or min(degrees) < self.linear.df_resid)
        if is_classical or not has_fewer:
            return self.linear.normal_coverage
        return float(1 - 2 * special.stdtr(min(degrees), special.ndtri((1 - self.level) / 2)))

    @property
    def deviations(self) -> dict[str, float]:
        return dict(zip(self.encoding.names, self.data.deviations.tolist(), strict=True))

    def without_rows(self) -> "Results":
        """A row that is named keeps its line. No value can be traced to a row."""
        balance = [item for item in self.data.balance if not 0 < item.dropped_rows < _FEWEST_POOLED]
        named = [item.withheld() for item in self.data.named if item.reasons != ["example"]]
        data = replace(self.data, named=named, left_out=[], balance=balance)
        linear = self.linear
        return replace(
            self,
            data=replace(data, shows_rows=False, rows_asked=False),
            linear=linear and replace(linear, residuals=(r := linear.residuals) and r.untied()),
            curves=[curve.untied() for curve in self.curves],
            models={name: model.untied() for name, model in self.models.items()},
            predictions=self.predictions and self.predictions.untied(),
        )


def rows_of(record: type[T], table: pd.DataFrame) -> list[T]:
    """A record for each row. Its first field is the index, and every other must be a column."""
    _, *columns = (field.name for field in fields(record))  # type: ignore[arg-type]
    return [record(*row) for row in table[columns].itertuples(name=None)]
