"""Between `findings` and `effects`: their short form, which is all that the first files hold."""

from collections.abc import Sequence

from inferreg.formatting import short
from inferreg.results.statements import Change, Effect, Finding

_FORMS = {"test": "category", **{form: form for form in ("linear", "log", "curve", "category")}}


def effects_of(findings: Sequence[Finding]) -> list[Effect]:
    """The first comparison of two values of each predictor."""
    effects: dict[str, Effect] = {}
    for f in findings:
        if f.kind == "difference" and (change := f.change) and change.form in _FORMS:
            end = short(change.step) if change.form == "linear" else change.end
            given = {partner.variable: partner.end for partner in f.given}
            figures = *f.figures, f.strength
            effect = Effect(
                change.variable, _FORMS[change.form], change.start, end, given, [], *figures,
                f.status, f.row,
            )  # fmt: skip
            effects.setdefault(change.variable, effect)
    return list(effects.values())


def findings_of(effects: Sequence[Effect]) -> list[Finding]:
    findings = []
    for point, e in enumerate(effects):
        names, change = [e.variable, *e.given], Change(e.variable, e.form, e.start, e.end)
        if e.form == "linear":
            step = float(e.end.split()[0].replace(",", ""))
            change = Change(e.variable, e.form, e.start, e.end, step)
        given = [Change(name, "category", value, value) for name, value in e.given.items()]
        findings.append(
            Finding(
                "difference", names, names, e.status, point, change, given=given, moves=e.moves,
                estimate=e.estimate, low=e.low, high=e.high, strength=e.strength, row=e.row,
            )
        )  # fmt: skip
    return findings
