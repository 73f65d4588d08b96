"""Whether an interval fell short: on average, for its worst term, and for each term of interest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from inferreg.arrays import Array, ratio
from inferreg.formatting import level_text, percent
from inferreg.notes import Note, remark
from inferreg.results.records import AuditRecord, AuditRow, AuditVerdict
from inferreg.results.verdicts import SLIGHT, average_verdict
from inferreg.studies.audit.simulation import Intervals, Truth

_CHANCE = 0.025  # of calling a sound method short, in each scope
_SERIOUS = 0.03  # a shortfall that is worth a caution


@dataclass(frozen=True)
class Tally:
    """A method's intervals from all repeats, less those that are undefined."""

    repeats: int
    repeat: Array
    columns: Array
    covered: Array
    width: Array

    @classmethod
    def of(cls, runs: Sequence[Intervals]) -> "Tally":
        repeat = np.repeat(np.arange(len(runs)), [len(run.columns) for run in runs])
        columns = np.concatenate([run.columns for run in runs]).astype(int)
        error = np.concatenate([run.error for run in runs])
        width = np.concatenate([run.width for run in runs])
        known, covered = np.isfinite(width + error), np.abs(error) <= width / 2
        return cls(len(runs), repeat[known], columns[known], covered[known], width[known])


def summary(tally: Tally, truth: Truth) -> dict[str, float]:
    """Terms within a repeat are dependent, so the Monte Carlo error is taken between repeats."""
    hits = np.bincount(tally.repeat, tally.covered, tally.repeats)
    sizes = np.bincount(tally.repeat, minlength=tally.repeats)
    coverage = float(ratio(hits.sum(), sizes.sum()))
    spread = np.sum((hits - coverage * sizes) ** 2) * tally.repeats / (tally.repeats - 1)
    if not spread:  # no miss at all is no proof of perfection: allow for one
        spread = 1.0
    real = tally.covered[truth.coef[tally.columns + 1] != 0]
    widths = tally.width * truth.deviation[tally.columns]
    return {
        "coverage": coverage,
        "std_error": float(ratio(np.sqrt(spread), sizes.sum())),
        "median_width": float(np.median(widths)) if len(widths) else np.nan,
        "nonzero_coverage": float(ratio(real.sum(), len(real))),
        "repeats": tally.repeats,
    }


def _at_most(hits: Array, tries: Array) -> Array:
    """Clopper and Pearson's upper limit for each term, with Bonferroni's allowance for them all."""
    limits = special.betaincinv(hits + 1, np.maximum(tries - hits, 1), 1 - _CHANCE / len(hits))
    return np.where(hits < tries, limits, 1.0)


def verdicts(
    average: AuditRow, tally: Tally, truth: Truth, focus: Sequence[int], level: float
) -> list[AuditVerdict]:
    """The least of many coverages is low by chance alone, so each is judged by an upper limit."""
    names, method = truth.design.encoding.names, average.method
    tries = np.bincount(tally.columns, minlength=len(names))
    hits = np.bincount(tally.columns, tally.covered, len(names))

    def judged(scope: str, terms: Array) -> list[AuditVerdict]:
        terms = terms[tries[terms] > 0]
        limits = _at_most(hits[terms], tries[terms]).tolist() if len(terms) else []
        return [
            AuditVerdict(
                method, scope, names[j], hits[j] / tries[j], at, int(tries[j]), at < level - SLIGHT
            )
            for j, at in zip(terms, limits, strict=True)
        ]

    worst = sorted(judged("worst", np.arange(len(names))), key=lambda v: (v.high, v.coverage))[:1]
    return [average_verdict(average, level), *worst, *judged("focus", np.array(focus, dtype=int))]


def shortfall_notes(record: AuditRecord, stated: Collection[str], level: float) -> list[Note]:
    """Of the summary's kind of interval, where that bears on the `stated` coefficients."""
    own = [verdict for verdict in record.verdicts if verdict.method == record.own and stated]
    in_focus = [verdict for verdict in own if verdict.scope == "focus"]
    own = in_focus or [v for v in own if v.scope == "average" or v.term in stated]
    if not (short := [verdict for verdict in own if verdict.high < level - _SERIOUS]):
        return []
    worst = min(short, key=lambda verdict: verdict.coverage)
    where = f"for '{worst.term}'" if worst.term else "on average"
    message = (
        f"In simulations on this design, the summary's kind of {level_text(level)} interval "
        f"covered only {percent(worst.coverage)} of the time {where}. See the coverage audit."
    )
    return [remark("audit_short", message)]
