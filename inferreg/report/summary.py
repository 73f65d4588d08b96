"""The first screen, in plain words: no Greek letters and no p-values."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from inferreg.catalogue import (
    CATALOGUE,
    FEW_UNITS,
    NARROW_INTERVALS,
    NOT_OF_LEAST_SQUARES,
    UNTESTABLE_TERMS,
)
from inferreg.formatting import count, listing, percent
from inferreg.registry import MIXED, OLS
from inferreg.report import words
from inferreg.report.accuracy import accuracy_sentence, model_sentence
from inferreg.report.blocks import Paragraph
from inferreg.report.candidates import candidates_sentence
from inferreg.report.groups import absorbed_sentence, mixed_facts
from inferreg.report.left_out import balance_sentence
from inferreg.report.messages import evidence, first_on_page, message, message_of
from inferreg.report.sentences import Sentence, sentence, signed
from inferreg.results.records import Note, Results
from inferreg.results.statements import Finding

_MOST_FINDINGS, _MOST_CAUTIONS = 5, 3
_MOST_DETAILS, _MOST_OF_INTEREST = 4, 6  # statements beneath a finding
_DOUBTS = {
    "codes": "is not stated as a slope, since the numbers may be codes",
    "row": "rests on a single row, so it is not claimed",
    "covariance": "is not claimed, since it depends on the choice of standard errors",
    "untestable": "cannot be tested with these standard errors",
}
_FACT_SECTIONS = {
    "Data": "data", "Groups": "estimates", "Imputation": "estimates", "Accuracy": "comparison",
    "Model": "comparison", "Formula": "comparison",
}  # fmt: skip
_CAUSES = {
    "missing": "missing values",
    "zero_weight": "a weight of zero",
    "no_earlier": "having no earlier value",
    "undefined": "a transform that is undefined there",
    "alone": "being alone in a group",
}


@dataclass(frozen=True)
class Point(Sentence):
    details: tuple[Sentence, ...] = ()
    evidence: str = ""  # here and below, the id of a part of the page


@dataclass(frozen=True)
class Summary:
    question: str
    facts: list[Paragraph]
    findings: list[Point]
    about_findings: str
    not_claimed: str
    cautions: list[str]
    more_cautions: str
    agrees: bool
    verdict: str
    caution_evidence: list[str]  # for each of `cautions`
    not_claimed_evidence: str
    verdict_evidence: str

    def lines(self, cautions: bool = True) -> list[str]:
        lines = [self.question]
        for point in self.findings:
            lines += [f"- {point}", *(f"  {detail}" for detail in point.details)]
        lines += [self.not_claimed, self.about_findings, *(fact.text for fact in self.facts)]
        lines += [f"Caution: {caution}" for caution in self.cautions if cautions]
        return [*filter(None, lines), self.verdict]


def worst_first(results: Results) -> list[Note]:
    """By the harm to the findings."""
    rank = {code: entry.rank for code, entry in CATALOGUE.items()}
    for code in NOT_OF_LEAST_SQUARES if results.linear else ():
        rank[code] += len(CATALOGUE)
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
    named = [name for f in results.findings if f.focus for name in f.variables]
    own = list(dict.fromkeys(named)) or results.focus
    controls = [words.name(results, name) for name in results.controls if name not in own]
    controls = [count(len(controls), "control")] if controls[3:] else controls
    controls += [
        words.group_name(results, g) for g in (results.absorbed.levels if results.absorbed else ())
    ]
    allowing = f", allowing for {listing(controls)}" if controls else ""
    if results.focus:
        return f"How does {outcome} vary with {words.names(results, own)}{allowing}?"
    groups = results.absorbed.levels if results.absorbed else {}
    names = [name for name in names if name not in (*results.controls, *groups)] or names
    listed = words.names(results, names) if len(names) <= 4 else f"{len(names):,} predictors"
    return f"How does {outcome} vary with {listed}{allowing}?"


def rows_sentence(results: Results) -> str:
    data = results.data
    text = f"{data.rows_used:,} of {count(data.rows_read, 'row')} were used."
    for dropped in data.dropped:
        columns = [name for name, _ in Counter(dropped.by_column).most_common()]
        how = "most often in" if len(columns) > 1 else "in"
        where = f", {how} {words.name(results, columns[0])}" if columns else ""
        where = "" if dropped.cause in ("no_earlier", "alone") else where
        verb = "was" if dropped.rows == 1 else "were"
        text += f" {dropped.rows:,} {verb} left out for {cause_phrase(dropped.cause)}{where}."
    filled = ""
    if data.filled_rows:
        how = f"imputed {results.imputations} times over" if results.imputations else "filled in"
        filled = f"Gaps in {data.filled_rows:,} of the rows used were {how}."
    return " ".join(filter(None, [text, balance_sentence(results), filled]))


def _stated(results: Results) -> list[list[Finding]]:
    return [p for p in words.points(results.findings) if p[0].focus or p[0].status == "found"]


def _shortened(point: list[Finding]) -> tuple[list[Finding], int]:
    """Further pairs of levels stay in the table, unless they are of interest.

    With the statements to show comes the number of others worth a mention.
    """
    lead, *rest = point
    if not lead.focus and not any(finding.given for finding in point):
        others = [f for f in rest if f.change and f.change.form != "category"]
        rest = others if lead.change else rest[:1]
    most = _MOST_OF_INTEREST if lead.focus else _MOST_DETAILS
    more = len(rest[most:])
    if more and rest[-1].given:  # they come by size, so keep both ends
        rest = [*rest[: most - 1], rest[-1]]
    return [lead, *rest[:most]], more


def _listed(results: Results) -> list[list[Finding]]:
    return _stated(results)[: None if results.focus else _MOST_FINDINGS]


def listed_findings(results: Results) -> list[list[Finding]]:
    """Those on the first screen, each with the statements beneath it."""
    return [_shortened(point)[0] for point in _listed(results)]


def _point(results: Results, point: list[Finding], anchors: Collection[str]) -> Point:
    shown, more = _shortened(point)
    first, *details = (sentence(results, finding) for finding in shown)
    details += [Sentence(f"Estimates has {more} more.", "", "")] if more else []
    link = first_on_page(anchors, words.anchor(point[0]))
    return Point(first.before, first.variable, first.after, tuple(details), link)


def _unclear_interactions(results: Results, leads: list[Finding]) -> list[str]:
    unclear = [f for f in leads if f.kind == "interaction" and f.status in words.CHANCE]
    if len(unclear) > 2:
        return [f"{len(unclear):,} of the model's interactions are not clear."]
    return [
        f"There is no clear sign that the association with {words.name(results, f.variables[0])} "
        f"differs by {words.names(results, f.variables[1:])}."
        for f in unclear
    ]


def _mean(results: Results) -> str:
    if not ((results.linear or results.mixed) and results.encoding.intercept):
        return ""
    (term,) = results.models[MIXED if results.mixed else OLS].terms
    mean = signed(results, term.estimate, term.conf_low, term.conf_high)
    return f" The mean of {words.response(results)} is {mean}."


def _not_claimed(results: Results, stated: int) -> str:
    """What a reader would otherwise take to be absent, or would look for."""
    codes = {note.code for note in results.notes if note.severity == "caution"}
    if codes & {"exact_fit", "constant_response"} and not stated:
        return "The fit is exact, so there is no uncertainty by which to judge associations."
    if not results.encoding.predictors:
        return f"The model has no predictor, so there is no association to report.{_mean(results)}"
    if results.focus and results.findings and not stated:
        return f"These rows cannot show how it varies with {words.names(results, results.focus)}."
    if not (results.linear or results.mixed or results.selection or stated):
        return "None of the fitted models gives the intervals by which associations are judged."
    leads, said = [f for f in words.leads(results) if not f.focus], []
    if any(f.status in _DOUBTS and f.kind != "together" for f in leads):
        leads = [f for f in leads if f.kind != "together"]
    for status, why in _DOUBTS.items():
        if subjects := [words.subject(results, f) for f in leads if f.status == status]:
            said.append(f"An association with {listing(subjects, 4)} {why}.")
    if stated:
        said += _unclear_interactions(results, leads)
    elif results.folded_terms and (unclear := [f for f in leads if f.status in words.CHANCE]):
        named = listing((words.subject(results, finding) for finding in unclear), 4)
        said.insert(
            0, f"No association is clear for {named}. That is not proof that there is none."
        )
    elif said:
        said += ["No other is clear."] if any(f.status in words.CHANCE for f in leads) else []
    else:
        several = any(f.status == "multiplicity" for f in leads)
        allowing = ", once the number of tests is allowed for" if several else ""
        said.append(f"No association is clear{allowing}. That is not proof that there is none.")
    return " ".join(said)


def _is_mended(results: Results) -> bool:
    """The findings allow for few rows or clusters, though the table of coefficients does not."""
    return results.finding_df and words.has_other_errors(results)


def _narrowness(results: Results) -> list[str]:
    codes = {note.code for note in results.notes if note.severity == "caution"}
    if codes & NARROW_INTERVALS or (codes & FEW_UNITS and not results.finding_df):
        return ["The intervals may be too narrow here."]
    if codes & FEW_UNITS and _is_mended(results):
        units = "clusters" if results.data.clusters else "rows"
        return [f"Unlike the table of coefficients, they allow for how few {units} decide a term."]
    return []


def _about_findings(results: Results, leads: list[Finding], more: int) -> str:
    said = []
    if leads:
        said.append("These are associations, not evidence of cause.")
        compares = any(f.change and (f.focus or f.status == "found") for f in results.findings)
        if compares and len(results.encoding.predictors) > 1:
            moves = any(f.moves for f in results.findings if f.status == "found")
            where = ", where that is possible" if moves else ""
            said.append(f"Each compares rows that are alike in the other predictors{where}.")
        if results.absorbed:
            said.append("They come from variation within the groups, not between them.")
        said += [words.interval_kind(results), *words.widening(leads)]
        said += [
            *_narrowness(results),
            *filter(None, [message_of(results, "lagged_response")]),
        ]
    if more:
        said.append(f"Estimates has {more:,} more.")
    if results.findings and not results.focus:
        said.append(
            "With no focus, this report is exploring, and allows for testing every term. If you "
            "came with one in mind, name it with focus= or --focus."
        )
    return " ".join(said)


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


def _leading_cautions(results: Results, cautions: list[Note]) -> list[Note]:
    """One of each kind."""
    tested = [f for f in results.findings if f.status != "control"]
    of_interest = [f for f in tested if f.focus or results.folded_terms]
    if any(note.code == "grouped_residuals" for note in cautions):  # which explains the other
        cautions = [note for note in cautions if note.code != "serial_correlation"]
    spared = of_interest and all(
        f.status == "found" or f.status in words.CHANCE for f in of_interest
    )
    by_kind: dict[str, Note] = {}
    for note in cautions:
        if note.code in FEW_UNITS and _is_mended(results):
            mended = f"{note.message} The findings already allow for this."
            by_kind.setdefault("mended", replace(note, message=mended))
        elif not (spared and note.code in UNTESTABLE_TERMS):
            by_kind.setdefault(note.code, note)
    return list(by_kind.values())[:_MOST_CAUTIONS]


def _imputation_sentence(results: Results) -> str:
    assert results.linear
    shares = results.linear.missing_information
    most = max((s for s in shares[results.encoding.intercept :] or shares if s == s), default=0)
    return (
        "The intervals allow for the imputation, if what is missing depends only on the model's "
        f"observed values. The gaps cost a coefficient up to {percent(most)} of its information."
    )


def _facts(results: Results) -> list[Paragraph]:
    if results.mixed:
        return mixed_facts(results, results.mixed)
    if results.imputations:
        return [Paragraph(_imputation_sentence(results), "Imputation")]
    facts = [
        Paragraph(accuracy_sentence(results), "Accuracy"),
        Paragraph(model_sentence(results, most_named=2), "Model"),
    ]
    if results.absorbed:
        facts.insert(0, Paragraph(absorbed_sentence(results, results.absorbed), "Groups"))
    if results.candidates:
        facts.append(Paragraph(candidates_sentence(results.candidates), "Formula"))
    return facts


def _doubts_evidence(results: Results, anchors: Collection[str]) -> str:
    """The row of the first statement that is withheld, which the others follow."""
    leads = [f for f in words.leads(results) if f.status != "found" and not f.focus]
    doubted = [f for f in leads if f.status in _DOUBTS and f.kind != "together"]
    if doubted and all(finding.status == "covariance" for finding in doubted):
        return first_on_page(anchors, "table-choice-of-errors", words.anchor(doubted[0]))
    return first_on_page(anchors, *map(words.anchor, doubted or leads))


def summarize(results: Results, anchors: Collection[str] = ()) -> Summary:
    """`anchors` are the ids that the rest of the page has."""
    stated, listed, cautions = _stated(results), _listed(results), worst_first(results)
    shown = _leading_cautions(results, cautions)
    hidden = len(cautions) - len(shown)
    sections = _FACT_SECTIONS | ({"Model": "estimates"} if results.mixed else {})
    facts = [Paragraph(rows_sentence(results), "Data"), *_facts(results)]
    return Summary(
        question=_question(results),
        facts=[replace(f, evidence=first_on_page(anchors, sections[f.lead])) for f in facts],
        findings=[_point(results, point, anchors) for point in listed],
        about_findings=_about_findings(results, [p[0] for p in listed], len(stated) - len(listed)),
        not_claimed=_not_claimed(results, len(stated)),
        cautions=[message(results, note) for note in shown],
        more_cautions=count(hidden, "lesser caution") if hidden > 0 else "",
        agrees=all(check.status != "disagrees" for check in results.checks),
        verdict=check_sentence(results),
        caution_evidence=[evidence(results, note, anchors) for note in shown],
        not_claimed_evidence=_doubts_evidence(results, anchors),
        verdict_evidence=first_on_page(anchors, "crosscheck"),
    )
