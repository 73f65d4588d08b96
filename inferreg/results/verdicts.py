"""What the studies' figures say: of each model, which to use, and whether an interval held."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from inferreg.registry import MEAN, MODELS
from inferreg.results.records import AuditRow, AuditVerdict, ComparisonRecord, Score

# Gaps from the best model, as shares of its error.
TRIVIAL = 0.02  # not worth a harder model, however sure
SMALL = 0.05  # not worth one, unless it is sure
NOTABLE = 0.10  # for "about the same", the gap's interval must stop short of this
_GROSS = 1.0  # worse, however unsure: so large a gap is unsure only where single rows explode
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
        scores.append(
            replace(score, verdict=verdict, rows=score.rows if verdict == "worse" else [])
        )
    record = replace(record, scores=scores)
    baseline = record.score(MEAN).rmse
    tied = sorted(tied_models(record), key=partial(_effort, efforts or {}))
    recommended = next((name for name in tied if record.score(name).rmse <= baseline), MEAN)
    in_line = [recommended, *tied, *(s.model for s in sorted(scores, key=lambda s: s.rmse))]
    quoted = next((name for name in in_line if name != MEAN), MEAN)
    return replace(record, recommended=recommended, quoted=quoted)
