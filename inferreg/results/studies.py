"""The studies' records and verdicts: which model to use, and whether an interval held."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import nan

import numpy as np

from inferreg.arrays import Array
from inferreg.notes import Note
from inferreg.registry import MEAN, MODELS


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

    model: str  # empty if each has the one that suits it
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
    df: float = nan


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
    score: float = nan  # the mean interval score of Gneiting and Raftery (2007); less is better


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
    stated: str = ""  # the method behind the summary's intervals
    tabled: str = ""  # and the one that leads in the table of coefficients
    simulates: list[str] = field(default_factory=list)  # the checks whose faults its noise keeps


# Gaps from the best model, as shares of its error.
TRIVIAL = 0.02  # not worth a harder model, however sure
SMALL = 0.05  # not worth one, unless it is sure
NOTABLE = 0.10  # for "about the same", the gap's interval must stop short of this
_GROSS = 1.0  # worse, however unsure: so large a gap is unsure only where single rows explode
VERDICTS = {"same": "About the same", "unsure": "Too few rows to tell", "worse": "Worse"}
SLIGHT = 0.01  # a shortfall in coverage that is not worth naming


def average_verdict(row: AuditRow, level: float) -> AuditVerdict:
    high = min(row.coverage + 2 * row.std_error, 1.0)
    short = bool(high < level and row.coverage < level - SLIGHT)
    return AuditVerdict(row.method, "average", "", row.coverage, high, row.repeats, short)


def _unit(record: ComparisonRecord) -> float:
    """The best model's error; but between fits that are all but exact, a gap means nothing."""
    return max(record.score(record.best).rmse, 1e-6 * record.score(MEAN).rmse)


def _verdict(score: Score, unit: float, is_clear: bool, critical: float, rows: int) -> str:
    gap = score.difference
    if gap > TRIVIAL * unit and (is_clear or score.rows or (gap > _GROSS * unit and rows >= 30)):
        return "worse"
    narrow = gap + critical * score.difference_std_error <= NOTABLE * unit
    return "same" if is_clear or gap == 0 or (narrow and gap <= SMALL * unit) else "unsure"


def _effort(given: Mapping[str, float], name: str) -> float:
    if name == MEAN or name in given:
        return given.get(name, 0)
    return MODELS[name].effort if name in MODELS else float("inf")


def tied_models(record: ComparisonRecord) -> list[str]:
    """The best, then those whose gap is small. An unsure gain over the mean counts for less."""
    close = [
        score
        for score in record.scores
        if score.verdict != "worse"
        and score.difference <= (NOTABLE if score.model == MEAN else SMALL) * _unit(record)
    ]
    return [s.model for s in sorted(close, key=lambda s: (s.verdict != "best", s.rmse))]


def judged(
    record: ComparisonRecord,
    clearly_worse: Collection[str],
    critical: float,
    rows: int,
    efforts: Mapping[str, float] | None = None,
) -> ComparisonRecord:
    """With each model's verdict, and the easiest of the tied models recommended."""
    scores = []
    for score in record.scores:
        verdict = _verdict(score, _unit(record), score.model in clearly_worse, critical, rows)
        verdict = "best" if score.model == record.best else verdict
        scores.append(replace(score, verdict=verdict, rows=score.rows * (verdict == "worse")))
    record = replace(record, scores=scores)
    baseline = record.score(MEAN).rmse
    tied = sorted(tied_models(record), key=partial(_effort, efforts or {}))
    recommended = next((name for name in tied if record.score(name).rmse <= baseline), MEAN)
    in_line = [recommended, *tied, *(s.model for s in sorted(scores, key=lambda s: s.rmse))]
    quoted = next((name for name in in_line if name != MEAN), MEAN)
    return replace(record, recommended=recommended, quoted=quoted)
