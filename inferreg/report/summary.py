"""The first screen, in plain words: no Greek letters and no p-values."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from inferreg.catalogue import CATALOGUE, NARROW_INTERVALS
from inferreg.formatting import count, figure, level_text, listing, short
from inferreg.registry import MEAN, OLS
from inferreg.report import words
from inferreg.report.blocks import Paragraph
from inferreg.results.records import Note, Results

_MOST_FINDINGS, _MOST_CAUTIONS = 5, 3
_CAUSES = {
    "missing": "missing values",
    "zero_weight": "a weight of zero",
    "undefined": "a transform that is undefined there",
}


@dataclass(frozen=True)
class Finding:
    """A sentence, in three parts so that the predictor's name can stand out."""

    before: str
    variable: str
    after: str

    def __str__(self) -> str:
        return self.before + self.variable + self.after


@dataclass(frozen=True)
class Summary:
    question: str
    facts: list[Paragraph]
    findings: list[Finding]
    about_findings: str
    cautions: list[str]
    more_cautions: str
    agrees: bool
    verdict: str

    def lines(self, cautions: bool = True) -> list[str]:
        return [
            self.question,
            *(fact.text for fact in self.facts),
            *(f"- {finding}" for finding in self.findings),
            self.about_findings,
            *(f"Caution: {caution}" for caution in self.cautions if cautions),
            self.verdict,
        ]


def worst_first(results: Results) -> list[Note]:
    rank = {code: entry.rank for code, entry in CATALOGUE.items()}
    if results.linear and results.normal_coverage > results.level - 0.04:
        del rank["normal_interval_short"]  # a slight shortfall, with its cure in the same table
    cautions = [note for note in results.notes if note.severity == "caution"]
    return sorted(cautions, key=lambda note: (rank.get(note.code, math.inf), note.code))


def cause_phrase(cause: str) -> str:
    return _CAUSES.get(cause, cause)


def _question(results: Results) -> str:
    names, outcome = results.encoding.predictors, words.outcome(results)
    if not names:
        return f"What is the typical value of {outcome}?"
    few = len(names) <= 4
    return (
        f"How does {outcome} vary with {listing(names) if few else f'{len(names):,} predictors'}?"
    )


def rows_sentence(results: Results) -> str:
    data = results.data
    text = f"{data.rows_used:,} of {count(data.rows_read, 'row')} were used."
    for dropped in data.dropped:
        columns = [name for name, _ in Counter(dropped.by_column).most_common()]
        how = "most often in" if len(columns) > 1 else "in"
        where = f", {how} {columns[0]}" if columns else ""
        verb = "was" if dropped.rows == 1 else "were"
        text += f" {dropped.rows:,} {verb} left out for {cause_phrase(dropped.cause)}{where}."
    return text


def _error(results: Results) -> str:
    if not results.comparison:
        return "Prediction error could not be measured on held-out rows."
    rmse = {score.model: score.rmse for score in results.comparison.scores}
    baseline = rmse.pop(MEAN)
    error = rmse[results.comparison.recommended or min(rmse, key=rmse.__getitem__)]
    outcome = words.outcome(results)
    if error <= 1e-10 * baseline:
        return f"The model predicts {outcome} exactly, even for rows that it has not seen."
    miss, guess = figure(error, 3), figure(baseline, 3)
    if logged := results.data.logged:
        typical = words.unlogged(results.data.response_median, logged.base)
        rate, other = (words.unlogged(v, logged.base) - 1 for v in (error, baseline))
        amount = short(float(f"{rate * typical:.2g}"))
        miss = f"{figure(100 * rate, 2)}% (about {amount} at a typical {short(typical, 3)})"
        guess = f"{figure(100 * other, 2)}%"
        if max(rate, other) >= 1:  # nothing can be too low by 100% or more
            miss, guess = (f"a factor of {figure(1 + v, 3)}" for v in (rate, other))
    elif results.data.weights:
        miss += " (weighted)"
    gain = 1 - error / baseline if baseline else math.nan
    better = f": {words.share(gain)} less error" if gain >= 0.005 and not logged else ""
    if MEAN in results.comparison.tied:
        better = ", a gap that could be chance" if gain >= 0.005 else ""
    return (
        f"For rows that the model has not seen, predictions of {outcome} typically miss by "
        f"{miss}, against {guess} for guessing the mean{better}."
    )


def model_sentence(results: Results) -> str:
    if not (comparison := results.comparison):
        return "The models were not compared."
    choice = comparison.recommended
    if not choice:
        return (
            "Guessing the mean predicts clearly better than every model. Do not use them to "
            "predict."
        )
    if MEAN in comparison.tied:
        return "There is no clear winner: no model predicts clearly better than guessing the mean."
    if len(comparison.tied) == 1:
        others = "every other model" if len(comparison.scores) > 2 else "guessing the mean"
        return f"Use {words.model_phrase(choice)}: it predicts clearly better than {others}."
    why = "the simplest to explain" if choice == OLS else "which has the least error"
    return (
        f"There is no clear winner: {listing(map(words.model_phrase, comparison.tied))} predict "
        f"about equally well. Use {words.model_phrase(choice)}, {why}."
    )


def _about_findings(results: Results, found: int) -> str:
    codes = {note.code for note in results.notes if note.severity == "caution"}
    if codes & {"exact_fit", "constant_response"}:
        return "The fit is exact, so there is no uncertainty by which to judge associations."
    if not results.encoding.predictors:
        return "The model has no predictor, so there is no association to report."
    if not (results.linear or results.selection):
        return "None of the fitted models gives the intervals by which associations are judged."
    if not found:
        return (
            "No association is clear enough to report on its own. That is not proof that there "
            "is none."
        )
    text = "These are associations, not evidence of cause."
    if len(results.encoding.predictors) > 1:
        text += " Each compares rows that are alike in the other predictors"
        moves = any(effect.moves for effect in results.effects if effect.status == "found")
        text += ", where that is possible." if moves else "."
    text += f" Ranges are {level_text(results.level)} confidence intervals"
    doubtful = codes & NARROW_INTERVALS or not (
        results.linear or results.selection and results.selection.exact
    )
    text += ", and may be too narrow here." if doubtful else "."
    if found > _MOST_FINDINGS:
        text += f" Estimates has {found - _MOST_FINDINGS:,} more."
    return text


def check_sentence(results: Results) -> str:
    statuses, total = Counter(check.status for check in results.checks), len(results.checks)
    if statuses["disagrees"]:
        return (
            f"The cross-check disagrees in {statuses['disagrees']} of {total} comparisons. "
            "Do not use these figures until the cause is found."
        )
    if not total:
        return "The cross-check had nothing to compare."
    if unreliable := statuses["reference_unreliable"]:
        return (
            f"The cross-check against statsmodels passed: {total - unreliable} of {total} "
            "comparisons agree, and in the rest a test on the rows favours our solution."
        )
    return f"The cross-check against statsmodels agrees in all {count(total, 'comparison')}."


def summarize(results: Results) -> Summary:
    found = [effect for effect in results.effects if effect.status == "found"]
    cautions = worst_first(results)
    shown = [next(same) for _, same in groupby(cautions, lambda note: note.code)][:_MOST_CAUTIONS]
    hidden = len(cautions) - len(shown)
    return Summary(
        question=_question(results),
        facts=[
            Paragraph(rows_sentence(results), "Data"),
            Paragraph(_error(results), "Accuracy"),
            Paragraph(model_sentence(results), "Model"),
        ],
        findings=[
            Finding("Where ", effect.variable, words.effect_sentence(results, effect))
            for effect in found[:_MOST_FINDINGS]
        ],
        about_findings=_about_findings(results, len(found)),
        cautions=[note.message for note in shown],
        more_cautions=count(hidden, "lesser caution") if hidden > 0 else "",
        agrees=all(check.status != "disagrees" for check in results.checks),
        verdict=check_sentence(results),
    )
