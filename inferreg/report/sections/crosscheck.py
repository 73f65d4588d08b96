"""The comparison with statsmodels."""

from inferreg.report import words
from inferreg.report.blocks import Bullets, Paragraph, Section
from inferreg.report.numbers import tiny
from inferreg.report.summary import check_sentence
from inferreg.report.tables import table
from inferreg.results.records import Results

_STATUSES = {
    "agrees": "Within 1e-8 of statsmodels, or 1e-6 of the optimality conditions.",
    "convention": "statsmodels uses another convention; the figures agree after the stated "
    "conversion.",
    "reference_unreliable": "The figures differ, and a test on the rows shows that ours is the "
    "better solution.",
    "disagrees": "The figures differ, and nothing explains why.",
}
_WITH_GROUPS = "Within 1e-6 of statsmodels, or of the optimum; for a deviance, within 1e-4."


def _status(status: str) -> str:
    return words.capital(status.replace("_", " "))


def crosscheck(results: Results) -> Section:
    checks = results.checks
    details = list(dict.fromkeys(check.detail for check in checks if check.detail))
    rows = [
        (
            words.model_label(c.model),
            words.capital(c.quantity).replace("P-", "p-")
            + (f" ({details.index(c.detail) + 1})" if c.detail else ""),
            _status(c.status),
            tiny(c.difference),
        )
        for c in checks
    ]
    compared = table(
        "crosscheck",
        f"Our figures against statsmodels {results.provenance.versions.get('statsmodels', '')}, "
        "computed for this report.",
        ["Model", "Quantity", "Status", "Relative difference"],
        rows,
        styles=("text", "text", "text"),
        marked=[i for i, check in enumerate(checks) if check.status == "disagrees"],
        footnote=" ".join(f"({i}) {detail}" for i, detail in enumerate(details, 1)),
    )
    seen = {check.status for check in checks}
    statuses = _STATUSES | ({"agrees": _WITH_GROUPS} if results.groups else {})
    meanings = [Paragraph(text, _status(name)) for name, text in statuses.items() if name in seen]
    about = "This checks the arithmetic. Whether the model suits the data is another matter."
    return Section(check_sentence(results), [Paragraph(about), compared, Bullets(meanings)])
