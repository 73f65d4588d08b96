"""The first screen: the answer, what to beware of, and the cross-check's verdict."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from inferreg import catalogue
from inferreg.formatting import count, listing
from inferreg.notes import Note
from inferreg.registry import MLE, PREDICT
from inferreg.report import accuracy, words
from inferreg.report.blocks import Block, Bullets, Entries, Entry, Paragraph, Span, not_empty
from inferreg.report.description import described
from inferreg.report.messages import first_on_page, linked, message_of
from inferreg.report.rows import rows_sentence
from inferreg.report.sentences import detail, sentence, signed
from inferreg.results.records import Results
from inferreg.results.statements import Finding

if TYPE_CHECKING:
    from inferreg.report.charts.canvas import Chart


_MOST_FINDINGS, _MOST_CAUTIONS = 5, 3
_MOST_DETAILS, _MOST_OF_INTEREST = 4, 6  # statements beneath a finding
_DOUBTS = {
    "codes": "is not stated as a slope, since the numbers may be codes",
    "row": "is significant only because of a single row",
    "covariance": "depends on the choice of standard errors",
    "untestable": "has no valid test",
}
_CAUSE = {
    "event_study": "These are effects only if, untreated, all would have moved in parallel.",
    "threshold": "These are effects only if nothing else changes at the threshold.",
}
_NO_PROOF = "That is no proof that there is none."
_FACT_SECTIONS = {
    "Data": "data", "Groups": "estimates", "Imputation": "estimates", "Accuracy": "comparison",
    "Model": "comparison", "Formula": "comparison", "Checked": "crosscheck",
    "Residuals": "structures", "Survey": "methods",
}  # fmt: skip


@dataclass(frozen=True)
class Summary:
    chart: "Chart | None"
    findings: list[Paragraph]
    remarks: list[Paragraph]  # on the findings
    cautions: list[Paragraph]
    lesser_cautions: int
    facts: list[Paragraph]
    verdict: Paragraph  # of the cross-check
    agrees: bool

    @property
    def blocks(self) -> list[Block]:
        """For a page. A cross-check that disagrees moves to the top."""
        blocks: list[Block] = [] if self.agrees else [Paragraph(self.verdict.text, style="alarm")]
        found: list[Block] = [self.chart] if self.chart else []
        found += not_empty([Bullets(self.findings, "findings"), *self.remarks])
        entries = [Entry(Span("Findings"), found, "found")]
        if self.cautions:
            ahead = Span("Read the cautions below before you rely on this.", link="cautions")
            blocks.append(Paragraph([ahead], style="ahead"))
            warned: list[Block] = [Bullets(self.cautions, "cautions", numbered=True)]
            if self.lesser_cautions:
                more = Span(count(self.lesser_cautions, "lesser caution"), link="notes")
                warned.append(Paragraph([Span("And "), more, Span(".")], style="aside"))
            entries.append(Entry(Span("Cautions"), warned, anchor="cautions"))
        for fact in [*self.facts, self.verdict] if self.agrees else self.facts:
            entries.append(Entry(Span(fact.lead, link=fact.evidence), [Paragraph(fact.text)]))
        return [*blocks, Entries(entries)]

    def lines(self, cautions: bool = True) -> list[str]:
        """For a terminal."""
        lines = []
        for point in self.findings:
            lines += [f"- {point}", *(f"  {detail}" for detail in point.details)]
        lines += map(str, [*self.remarks, *self.facts])
        lines += [f"Caution: {caution}" for caution in self.cautions if cautions]
        return [*filter(None, lines), str(self.verdict)]


def worst_first(results: Results) -> list[Note]:
    """By the harm to the findings."""
    rank = {code: entry.rank for code, entry in catalogue.CATALOGUE.items()}
    for code in catalogue.NOT_OF_LEAST_SQUARES if results.linear else ():
        rank[code] += len(catalogue.CATALOGUE)
    if MLE in results.models and results.normal_coverage > results.level - 0.04:
        del rank["normal_interval_short"]  # a slight shortfall, with its cure in the same table
    cautions = [note for note in results.notes if note.severity == "caution"]
    return sorted(cautions, key=lambda note: (rank.get(note.code, math.inf), note.code))


def _stated(results: Results) -> list[list[Finding]]:
    """Several interactions that come with a focus, and are not significant, share a sentence."""
    lists_all, points = results.purpose != PREDICT, words.points(results.findings)
    stated = [p for p in points if p[0].focus or (lists_all and p[0].status == "found")]
    null = [p for p in stated if p[0].kind == "interaction" and p[0].status in words.CHANCE]
    is_incidental = 1 < len(null) < len(stated) and not any(":" in name for name in results.focus)
    return [point for point in stated if not (is_incidental and point in null)]


def _shortened(point: list[Finding]) -> tuple[list[Finding], int]:
    """Further pairs of levels stay in the table, unless they are of interest.

    With the statements to show comes the number of others worth a mention.
    """
    lead, *rest = point
    if lead.across and lead.df > 1 and lead.status in words.CHANCE:  # it was picked from many
        lead = replace(lead, change=None, across=None, adjustment="")
    if not lead.focus and not any(finding.is_conditional for finding in point):
        others = [f for f in rest if f.change and f.change.form != "category"]
        rest = others if lead.change else rest[:1]
    most = _MOST_OF_INTEREST if lead.focus else _MOST_DETAILS
    more = len(rest[most:])
    if more and rest[-1].is_conditional:  # they come by size, so keep both ends
        rest = [*rest[: most - 1], rest[-1]]
    return [lead, *rest[:most]], more


def _listed(results: Results) -> list[list[Finding]]:
    return _stated(results)[: None if results.focus else _MOST_FINDINGS]


def listed_findings(results: Results) -> list[list[Finding]]:
    """Those on the first screen, each with the statements beneath it."""
    return [_shortened(point)[0] for point in _listed(results)]


def _point(results: Results, point: list[Finding], anchors: Collection[str]) -> Paragraph:
    (lead, *rest), more = _shortened(point)
    said = sentence(results, lead, again=lead.point > 0)
    of_whole = ["table-comparison"] if lead.kind == "prediction" else []
    others = ["table-double-selection", "table-debiased"] if lead.change else of_whole
    details = [detail(results, finding, lead) for finding in rest]
    for smooth in (s for s in results.structure.smooths if lead.variables == [s.variable]):
        if (
            lead.status == "found"
            and " " in smooth.shape
            and not smooth.p_value >= 1 - results.level
        ):
            along = f"As {words.name(results, smooth.variable)} increases"
            details.insert(0, f"{along}, {words.response(results, True)} {smooth.shape}.")
    return Paragraph(
        [Span(said.before), Span(said.variable, "strong"), Span(said.after)],
        evidence=first_on_page(anchors, words.anchor(lead), *others),
        details=[*details, f"Estimates has {more} more."] if more else details,
    )


def _unclear_interactions(results: Results, leads: list[Finding]) -> list[str]:
    unclear = [f for f in leads if f.kind == "interaction" and f.status in words.CHANCE]
    if len(unclear) > 2:
        return [f"{len(unclear):,} of the model's interactions were not significant."]
    return [
        f"The interaction of {words.names(results, f.variables)} was not significant"
        + (" after Holm's correction." if f.status == "multiplicity" else ".")
        for f in unclear
    ]


def _not_found(results: Results, stated: int) -> str:
    """What a reader would otherwise take to be absent, or would look for."""
    codes = {note.code for note in results.notes if note.severity == "caution"}
    if codes & {"exact_fit", "constant_response"} and not stated:
        return "The fit is exact, so there is no uncertainty by which to judge associations."
    if not results.encoding.predictors:
        text = "The model has no predictor, so there is no association to report."
        if results.linear and results.encoding.intercept:
            (term,) = results.tested.terms
            mean = signed(results, term.estimate, term.conf_low, term.conf_high)
            text += f" The mean of {words.response(results)} is {mean}."
        return text
    if results.focus and results.findings and not stated:
        return f"These rows cannot show an association with {words.names(results, results.focus)}."
    if results.purpose == PREDICT:
        return results.skipped.get("comparison", "")
    if not (results.linear or results.selection or stated):
        return "None of the fitted models gives the intervals by which associations are judged."
    listed, said = {point[0].point for point in _stated(results)}, []
    leads = [f for f in words.leads(results) if not (f.focus and f.point in listed)]
    if any(f.status in _DOUBTS and f.kind != "together" for f in leads):
        leads = [f for f in leads if f.kind != "together"]
    for status, why in _DOUBTS.items():
        if subjects := [words.subject(results, f) for f in leads if f.status == status]:
            said.append(f"An association with {listing(subjects, 4)} {why}.")
    if stated:
        said += _unclear_interactions(results, leads)
    elif results.folded_terms and (unclear := [f for f in leads if f.status in words.CHANCE]):
        named = listing((words.subject(results, finding) for finding in unclear), 4)
        said.insert(0, f"No association with {named} was statistically significant. {_NO_PROOF}")
    elif said:
        if any(f.status in words.CHANCE for f in leads):
            said.append("No other was significant.")
    else:
        several = any(f.status == "multiplicity" for f in leads)
        allowing = " after correction for multiple testing" if several else ""
        said.append(f"No association was statistically significant{allowing}. {_NO_PROOF}")
    return " ".join(said)


def _about_findings(results: Results, points: list[list[Finding]], more: int) -> str:
    stated = [finding for point in points for finding in point if finding.kind != "prediction"]
    if not stated:
        return ""
    cause = (
        text for code, text in _CAUSE.items() if results.focus and words.has_note(results, code)
    )
    said, fit = [next(cause, "These are associations, not evidence of cause.")], described(results)
    compares = any(finding.change for finding in stated)
    if compares and len(results.encoding.predictors) > 1 and not results.focus:
        moves = any(finding.moves for finding in stated)
        said.append(f"Each is adjusted for the other predictors{', where possible' * moves}.")
    said += [
        fit.about_findings,
        message_of(results, "formula_amended", "lagged_response", *catalogue.OF_DESIGN),
    ]
    if compares:
        said.append("A confidence interval (CI) is the range of values compatible with the data.")
        said += ["Percentages and ratios compare geometric means."] * bool(results.data.logged)
    counts = [f.counts for f in stated if f.counts]
    if any(c.rates for c in counts) and (results.encoding.predictors[1:] or results.groups):
        said.append("The rates in brackets are not adjusted.")
    units = dict.fromkeys(c.unit for c in counts if c.unit and not c.rates)
    if counted := listing(words.group_name(results, unit) for unit in units):
        said.append(f"Each n counts the levels of {counted}.")
    said += [fit.interval_kind(), *words.widening(stated)]
    codes = {note.code for note in results.notes if note.severity == "caution"}
    is_small = results.finding_df or (results.linear and "CR2" in results.linear.covariance)
    if codes & catalogue.NARROW_INTERVALS or (codes & catalogue.FEW_UNITS and not is_small):
        said.append("The intervals may be too narrow here.")
    if not results.focus:
        said.append(
            "With no focus named, the analysis is exploratory. It lists what stays significant "
            "after Holm's correction for testing every term, though the figures are without it."
        )
    return " ".join(filter(None, [*said, f"Estimates has {more:,} more." if more else ""]))


def check_sentence(results: Results) -> str:
    """It says what each kind of reference was asked, and no more."""
    statuses, total = Counter(check.status for check in results.checks), len(results.checks)
    if statuses["disagrees"]:
        return (
            f"The cross-check disagrees in {statuses['disagrees']} of {total} comparisons. "
            "Do not use these figures until the cause is found."
        )
    against, said = Counter(check.against for check in results.checks), []
    if unreliable := statuses["reference_unreliable"]:
        said.append(
            f"The cross-check against statsmodels passed: {against['statsmodels'] - unreliable} of "
            f"{against['statsmodels']} comparisons agree, and in the rest a test on the rows "
            "favours our solution."
        )
    elif against["statsmodels"]:
        every = f" in all {n} comparisons" if (n := against["statsmodels"]) > 2 else ""
        said.append(f"The cross-check against statsmodels agrees{every}.")
    elif against["rows"]:
        said.append(
            "The solution meets its optimality conditions, recomputed from the rows. It was not "
            "compared with statsmodels."
        )
    if by_formula := dict.fromkeys(c.quantity for c in results.checks if c.against == "formula"):
        figures = listing(by_formula)
        said.append(f"The {figures} agree with the plain formula, recomputed from the rows.")
    stated = [c.quantity for c in results.checks if results.linear and c.model == results.stated]
    is_checked = any(q.endswith("standard errors") and "classical" not in q for q in stated)
    if results.linear and not is_checked and any(t.std_error > 0 for t in results.tested.terms):
        said.append("The stated standard errors were not checked.")
    return " ".join(said) or "The cross-check had nothing to compare."


def _leading_cautions(results: Results, cautions: list[Note]) -> list[Note]:
    """One of each kind."""
    tested = [f for f in results.findings if f.status != "control"]
    statuses = {f.status for f in tested if f.focus or results.folded_terms}
    spared = statuses and statuses <= {"found", *words.CHANCE}
    by_kind: dict[str, Note] = {}
    for note in cautions:
        if not (spared and note.code in catalogue.UNTESTABLE_TERMS):
            by_kind.setdefault(note.code, note)
    return list(by_kind.values())[:_MOST_CAUTIONS]


def _on_prediction(results: Results) -> list[Paragraph]:
    if not (comparison := results.comparison):
        return []
    advice = Paragraph(accuracy.model_sentence(results, comparison), "Model")
    return [advice, Paragraph(accuracy.accuracy_sentence(results, comparison), "Accuracy")]


def _facts(results: Results) -> list[Paragraph]:
    facts = [Paragraph(rows_sentence(results), "Data"), *described(results).facts()]
    facts += _on_prediction(results) if results.purpose != PREDICT else []
    if results.candidates:
        facts.append(Paragraph(accuracy.candidates_sentence(results.candidates), "Formula"))
    return [*facts, Paragraph(check_sentence(results), "Checked")]


def _answers(results: Results, anchors: Collection[str]) -> list[Paragraph]:
    """A report for prediction leads with the model, its error and the penalty."""
    found = [_point(results, point, anchors) for point in _listed(results)]
    if results.purpose != PREDICT:
        return found
    scored = first_on_page(anchors, "table-comparison")
    leading = [replace(said, evidence=scored) for said in _on_prediction(results)]
    if penalty := accuracy.penalty_sentence(results):
        tuned = first_on_page(anchors, "table-models")
        leading.append(Paragraph(penalty, "Penalty", evidence=tuned))
    return [*leading, *found]


def _doubts_evidence(results: Results, anchors: Collection[str]) -> str:
    """The row of the first statement that is withheld, which the others follow."""
    leads = [f for f in words.leads(results) if f.status != "found" and not f.focus]
    doubted = [f for f in leads if f.status in _DOUBTS and f.kind != "together"]
    return first_on_page(anchors, *map(words.anchor, doubted or leads), "table-debiased")


def summarize(
    results: Results, anchors: Collection[str] = (), chart: "Chart | None" = None
) -> Summary:
    """`anchors` are those that the rest of the page has."""
    stated, listed, cautions = _stated(results), listed_findings(results), worst_first(results)
    shown = _leading_cautions(results, cautions)
    *facts, verdict = (
        replace(f, evidence=first_on_page(anchors, _FACT_SECTIONS[f.lead])) for f in _facts(results)
    )
    doubts, why = _not_found(results, len(stated)), _doubts_evidence(results, anchors)
    about = _about_findings(results, listed, len(stated) - len(listed))
    return Summary(
        chart,
        _answers(results, anchors),
        [Paragraph(doubts, style="withheld", evidence=why), Paragraph(about, style="aside")],
        [linked(results, note, anchors) for note in shown],
        len(cautions) - len(shown),
        facts,
        verdict,
        agrees=words.agrees(results),
    )
