"""What each predictor goes with: the effect plots, and the claims made and withheld."""

from inferreg.report import words
from inferreg.report.blocks import Block, Charts, Fold, Heading, Paragraph, table
from inferreg.report.charts.linear import effect_chart
from inferreg.results.records import Results

_WITHHELD = {
    "normal": "Clear only under the normal approximation",
    "multiplicity": "Could be chance, with so many terms tested",
    "row": "Rests on a single row",
    "covariance": "Depends on the choice of standard errors",
}


def _claims(results: Results) -> list[Block]:
    """Every association that is claimed, and each one that is withheld, with the reason."""
    rows = [
        (
            e.variable + words.change(results, e),
            words.difference(results, e),
            _WITHHELD.get(e.status, "Claimed") + (f" (data row {e.row})" if e.row else ""),
        )
        for e in results.effects
        if e.status != "unclear"
    ]
    if not rows:
        return []
    robust = any(note.code == "unequal_variance" for note in results.notes)
    kind = "debiased-lasso" if not results.linear else "robust (HC3) t" if robust else "t"
    claims = table(
        "Associations, and whether the summary may claim them.",
        ["Where", "The response is", "Verdict"],
        rows,
        styles=("name", "text", "text"),
        footnote=f"Ranges are {kind} intervals. A predictor inside an interaction is taken at "
        "typical values of its partners.",
    )
    if len(rows) <= 12:
        return [claims]
    return [Fold(f"All {len(rows)} associations, claimed and withheld", [claims])]


def associations(results: Results) -> list[Block]:
    if not results.curves:
        return _claims(results)
    return [
        Heading("What each predictor goes with"),
        Paragraph(
            "Each chart varies one predictor, with the others at their typical values. They show "
            "associations, not causes."
        ),
        Charts([effect_chart(results, curve) for curve in results.curves]),
        *_claims(results),
    ]
