"""How the arithmetic was checked, and the notes that no other part of the report has."""

from collections.abc import Collection

from inferreg.catalogue import OF_THE_REQUEST
from inferreg.report import words
from inferreg.report.blocks import Block, Bullets, Fold, Paragraph, Section
from inferreg.report.messages import linked, message
from inferreg.report.summary import check_sentence, worst_first
from inferreg.report.tables import Row, table, tiny
from inferreg.results.records import Results


def notes(results: Results, anchors: set[str], said: str, asked: Collection[str]) -> Section | None:
    """Those that are not yet `said`. Notes on how the work was done are only evidence."""
    unsaid = (note for note in results.notes if message(results, note) not in said)
    left = [note for note in unsaid if note.code not in _IN_SUMMARY]
    items = [linked(results, n, anchors, "Caution") for n in worst_first(results) if n in left]
    infos = [note for note in left if note.severity != "caution"]
    decided = [n for n in infos if n in results.data.notes or n.code in OF_THE_REQUEST]
    items += [linked(results, note, anchors) for note in decided]
    items += [Paragraph(why) for name, why in results.inapplicable.items() if name in asked]
    others = [linked(results, note, anchors) for note in infos if note not in decided]
    technical = Fold(f"Technical notes ({len(others)})", [Bullets(others)])
    return Section("", [Bullets(items, "notes"), technical]) if items or others else None


_STATUSES = {
    "agrees": "Within 1e-8 of statsmodels, or 1e-6 of the optimality conditions or the formula.",
    "convention": "statsmodels uses another convention; the figures agree after the stated "
    "conversion.",
    "reference_unreliable": "The figures differ, and a test on the rows shows that ours is the "
    "better solution.",
    "disagrees": "The figures differ, and nothing explains why.",
}
_WITH_GROUPS = "Within 1e-6; for a deviance, within 1e-4, and for derivatives and df, 1e-3."
_IN_SUMMARY = ("missing_rows", "rows_excluded")
_AGAINST = {"rows": "The rows", "formula": "The plain formula"}


def _status(status: str) -> str:
    return words.capital(status.replace("_", " "))


def crosscheck(results: Results) -> Section | None:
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
    statuses = _STATUSES | ({"agrees": _WITH_GROUPS} if results.groups or results.forecast else {})
    meanings = [Paragraph(text, _status(name)) for name, text in statuses.items() if name in seen]
    if not words.agrees(results):
        return Section(check_sentence(results), [compared, Bullets(meanings)])
    about = Paragraph("This checks the arithmetic, and not whether the model suits the data.")
    blocks: list[Block] = [about, compared, Bullets(meanings)]
    return Section("", blocks, "Each figure that was compared") if checks else None
