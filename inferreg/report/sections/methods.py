"""What was done, in words fit for a paper; how it was checked; and what it raised."""

from collections.abc import Collection

from inferreg.formatting import count, listing
from inferreg.options.declared import INDICATOR
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Heading, Paragraph, Section
from inferreg.report.description import described
from inferreg.report.messages import linked, message_of
from inferreg.report.rows import cause_phrase
from inferreg.report.summary import check_sentence, worst_first
from inferreg.report.tables import Row, table, tiny
from inferreg.results.records import Results


def _testing(results: Results) -> list[str]:
    if not any(finding.p_adjusted >= 0 for finding in results.findings):
        return []
    family, said = "all terms but the controls" if results.controls else "all terms", []
    if results.focus:
        family = "the terms of interest"
        said.append(f"Our interest was in {words.terms(results, results.focus, 12)}.")
    if not any(finding.df for finding in results.findings):
        tested, record = "Debiased estimates", results.double_selection or results.selection
        if results.double_selection:
            tested = "Estimates by double selection of controls"
        errors = "robust errors and " if record and record.robust else ""
        return [*said, f"{tested} were tested with {errors}Holm's correction over {family}."]
    errors = ""
    if results.finding_errors and (words.has_other_errors(results) or not results.linear):
        errors = f", with robust errors ({results.finding_errors})"
    return [
        *said,
        f"Each term was tested as a whole, with Holm's correction over {family}, and described "
        f"by contrasts of average predictions{errors}.",
    ]


def _incomplete(results: Results) -> list[str]:
    said, rows = [], count(results.data.filled_rows, "row")
    if results.data.filled_rows and results.data.missing == INDICATOR:
        said.append(
            f"In {rows}, a missing number was replaced by its median and marked by an indicator, "
            "or a missing label was given a level of its own."
        )
    if pooled := [results.naming.factor(f) for f in results.encoding.factors if f.pooled]:
        said.append(f"Rare levels of {listing(pooled)} were pooled.")
    return said


def _paragraph(results: Results) -> str:
    data, linear, versions = results.data, results.linear, results.provenance.versions
    dropped = listing(f"{item.rows:,} for {cause_phrase(item.cause)}" for item in data.dropped)
    labels = list(results.naming.terms.values())
    on = listing(labels, 12) if 0 < len(labels) <= 12 else count(len(labels), "predictor")
    size = count(results.encoding.width, "term")
    if results.encoding.intercept:
        size += " and an intercept"
    sentences = [
        f"We regressed {words.response(results)} on {on} ({size}), using "
        f"{count(data.rows_used, 'row')}" + (f" after excluding {dropped}." if dropped else ".")
    ]
    if data.weights:
        sentences.append(
            f"Rows were weighted by {words.name(results, data.weights)}, as inverse variances."
        )
    sentences += _incomplete(results)
    sentences += filter(None, [message_of(results, "formula_amended")])
    sentences += described(results).methods()
    sentences += filter(None, [message_of(results, "errors_chosen", "double_selection_used")])
    if not linear and words.has_note(results, "mle_does_not_exist"):
        sentences.append("There were too few rows for the maximum-likelihood estimate to exist.")
    sentences += _testing(results)
    if tuned := [name for name, model in results.models.items() if model.tuning]:
        how = "at a fixed penalty"
        if any(model.tuning and model.tuning.folds for model in results.models.values()):
            rules = "; ".join(words.tuning_rules(results))
            how = f"choosing the penalty by cross-validation ({rules})"
        verb = "also fitted" if linear else "fitted"
        sentences.append(f"We {verb} {listing(map(words.model_phrase, tuned))}, {how}.")
        sentences += filter(None, [words.factor_sentence(results)])
    if results.comparison:
        method = results.comparison.method
        sentences.append(
            f"Models were compared by paired differences in squared error, using {method}."
        )
    if found := results.candidates:
        others = [score.model for score in found.comparison.scores[2:]]
        how = "in the same way"
        if not results.comparison:
            how = f"by paired differences in squared error, using {found.comparison.method},"
        sentences.append(f"The formula was compared {how} with {listing(others, 12)}.")
    if results.selection:
        sentences.append("Intervals after selection came from the debiased lasso.")
    outcome = "passed" if words.agrees(results) else "did not pass"
    checked = f"; a check of the solution on the rows {outcome}" if results.checks else ""
    if any(check.against == "statsmodels" for check in results.checks):
        checked = f"; a cross-check against statsmodels {versions.get('statsmodels', '')} {outcome}"
    sentences.append(f"The analysis used inferreg {versions.get('inferreg', '')}{checked}.")
    return " ".join(sentences)


def _formulas(results: Results) -> list[Block]:
    blocks = described(results).formulas("σ² / w" if results.data.weights else "σ²")
    penalized = [
        words.model_entry(n) for n, model in results.models.items() if model.lam is not None
    ]
    if any(not entry.needs_groups for entry in penalized):
        blocks += [
            Paragraph("Ridge (α = 0), the lasso (α = 1) and the elastic net minimise"),
            Paragraph("RSS(β) / (2n) + λ [ α ‖β‖₁ + (1 − α) ‖β‖₂² / 2 ]", style="formula"),
            Paragraph(
                "The intercept is not penalised. Unless scaling was turned off, β is on columns of "
                "unit standard deviation, scaled again within each training fold."
            ),
        ]
    if any(entry.needs_groups for entry in penalized):
        text = "The group lasso, with X a group's centred columns and r their rank, minimises"
        objective = "RSS(β) / (2n) + λ Σ √r ‖Xβ‖₂ / √n,  summed over the groups"
        blocks += [Paragraph(text), Paragraph(objective, style="formula")]
    return blocks


def methods(results: Results) -> Section:
    made, data = results.provenance, results.data
    facts = [
        ("Seed", str(made.seed)),
        ("Folds", made.folds),
        ("Versions", ", ".join(f"{name} {version}" for name, version in made.versions.items())),
        (f"SHA-256 of the {data.hashed}", data.sha256),
    ]
    rows = [{"Item": item, "Value": value} for item, value in facts]
    blocks = [
        Paragraph(_paragraph(results), style="quote"),
        Heading("The model"),
        *_formulas(results),
        Heading("To make this report again"),
        Paragraph(made.command, style="command"),
        table("provenance", "How it was made.", rows, styles={"Value": "code"}),
    ]
    return Section("This paragraph describes the analysis, and can be pasted into a paper.", blocks)


def notes(results: Results, anchors: Collection[str]) -> Section:
    """`anchors` are the ids that the other sections have."""
    cautions = worst_first(results)
    others = [note for note in results.notes if note.severity != "caution"]
    items = [linked(results, note, anchors, "Caution") for note in cautions]
    items += [linked(results, note, anchors) for note in others]
    counted = f"{count(len(cautions), 'caution')} and {count(len(others), 'note')}"
    conclusion = f"The analysis raised {counted}.".replace(" 0 ", " no ")
    if len(cautions) > 1:
        conclusion += " The most serious come first."
    return Section(conclusion, [Bullets(items)])


_STATUSES = {
    "agrees": "Within 1e-8 of statsmodels, or 1e-6 of the optimality conditions or the formula.",
    "convention": "statsmodels uses another convention; the figures agree after the stated "
    "conversion.",
    "reference_unreliable": "The figures differ, and a test on the rows shows that ours is the "
    "better solution.",
    "disagrees": "The figures differ, and nothing explains why.",
}
_WITH_GROUPS = "Within 1e-6; for a deviance, within 1e-4, and for Satterthwaite's df, 1e-3."
_AGAINST = {"rows": "The rows", "formula": "The plain formula"}


def _status(status: str) -> str:
    return words.capital(status.replace("_", " "))


def crosscheck(results: Results) -> Section:
    checks, version = results.checks, results.provenance.versions.get("statsmodels", "")
    details = list(dict.fromkeys(check.detail for check in checks if check.detail))
    rows = []
    for c in checks:
        see = f" ({details.index(c.detail) + 1})" if c.detail else ""
        cells = {
            "Model": words.model_label(c.model),
            "Quantity": words.capital(c.quantity).replace("P-", "p-") + see,
            "Against": _AGAINST.get(c.against, f"statsmodels {version}"),
            "Status": _status(c.status),
            "Relative difference": tiny(c.difference),
        }
        rows.append(Row(cells, c.status == "disagrees"))
    caption = "Our figures against others that were computed for this report."
    footnote = " ".join(f"({i}) {detail}" for i, detail in enumerate(details, 1))
    compared = table("crosscheck", caption, rows, footnote)
    seen = {check.status for check in checks}
    statuses = _STATUSES | ({"agrees": _WITH_GROUPS} if results.groups else {})
    meanings = [Paragraph(text, _status(name)) for name, text in statuses.items() if name in seen]
    about = "This checks the arithmetic. Whether the model suits the data is another matter."
    return Section(check_sentence(results), [Paragraph(about), compared, Bullets(meanings)])
