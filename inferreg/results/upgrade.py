"""From the JSON of an older format to today's. No other module knows an older one.

A field that is added with a default needs nothing here. Any other change to a saved record is a
new version, with a step of its own.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from inferreg.registry import MIXED, OLS
from inferreg.results.records import FORMAT_VERSION, Results
from inferreg.results.studies import average_verdict, judged

Document = dict[str, Any]

_STEPS = {
    "comparison": "Skipped the comparison.",
    "selection": "Skipped intervals after selection.",
    "audit": "Skipped the coverage audit.",
}
# An option's value is no name, so the first two kinds of match are passed over.
_QUOTED = re.compile(r"""[=(]"(?:[^"\\]|\\.)*"|--[\w-]+[ =]'[^']*'|(?<!\w)'(.+?)'(?!\w)""")
_ROWS = re.compile(r"\b[Dd]ata rows? (\d+(?:, \d+)*(?: and \d+(?![\d,]* more))?)")
_NO_CONFORMAL = "A mixed or an imputed fit has no conformal intervals. Use its t intervals."


def _first_files(document: Document) -> None:
    """The first release left some facts in words alone, and had only the short form of findings."""
    said = [note["message"] for note in document["notes"] if note["code"] == "step_skipped"]
    document["skipped"] = {step: s for step in _STEPS for s in said if s.startswith(_STEPS[step])}
    if linear := document["linear"]:
        is_unequal = any(note["code"] == "unequal_variance" for note in document["notes"])
        errors = "HC3" if is_unequal else linear["covariance"]
        document["finding_errors"] = "" if errors == "classical" else errors
    if comparison := document["comparison"]:
        comparison["nested"] = comparison["method"].startswith("nested")
    for tuning in filter(None, (model.get("tuning") for model in document["models"].values())):
        not_folds = r"^(fixed$|L0 penalty .*|least error, |one-standard-error rule, )"
        tuning["folds"] = re.sub(not_folds, "", tuning["chosen_by"])


def _finding(point: int, effect: Document) -> Document:
    change = {key: effect[key] for key in ("variable", "form", "start", "end")}
    if effect["form"] == "linear":
        change["step"] = float(effect["end"].split()[0].replace(",", ""))
    names, held = [effect["variable"], *effect["given"]], effect["given"].items()
    given = [{"variable": name, "form": "category", "start": at, "end": at} for name, at in held]
    whose = {"kind": "difference", "variables": names, "columns": names, "point": point}
    return effect | whose | {"change": change, "given": given}


def _one_record_for_every_fit(document: Document) -> None:
    structure = document["structure"] = {"absorbed": document.get("absorbed")}
    if linear := document["linear"]:
        linear["model"] = OLS
        if m := linear.get("imputations"):
            shares = linear["missing_information"]
            structure["imputation"] = {"data_sets": m, "missing_information": shares}
        if other := linear.get("other_rows"):
            other["data_sets"] = other["imputations"]
    if mixed := document.get("mixed"):
        structure["random"], rank = mixed, len(document["models"][MIXED]["terms"])
        kind = {"model": MIXED, "covariance": "model-based", "centred": True}
        sizes = {"rank": rank, "df_resid": document["data"]["rows_used"] - rank}
        overall = {"term": "overall", "df": 0, "statistic": None, "df_resid": None, "p_value": None}
        unknown = dict.fromkeys(("r_squared", "adj_r_squared", "normal_coverage"))
        document["linear"] = mixed | kind | sizes | unknown | {"overall": overall}
    if mixed or "imputation" in structure:
        document["inapplicable"]["conformal"] = _NO_CONFORMAL


def _with_mentions(part: Any, terms: Sequence[str]) -> None:
    """Each note and check gets the names and rows that were only in its words."""
    if isinstance(part, dict) and "code" in part:
        text = part.get("message") or f"{part['finding']} {part['remedy']}"
        with_quotes = [name for name in terms if "'" in name and f"'{name}'" in text]
        part["names"] = [*with_quotes, *filter(None, _QUOTED.findall(text))]
        part["rows"] = [int(row) for run in _ROWS.findall(text) for row in re.findall(r"\d+", run)]
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _with_mentions(inner, terms)


def _from_version_1(document: Document) -> None:
    if "skipped" not in document:
        _first_files(document)
    if not document.get("findings"):
        document["findings"] = list(starmap(_finding, enumerate(document["effects"])))
    for variable in (v for v in document["data"]["variables"] if v["kind"] == "number"):
        variable.setdefault("median", float(variable["typical"].replace(",", "")))
    for table in (document.get("groups") or {}).get("tables", ()):
        table["variance"] = table["own"]
    for check in document["checks"]:
        check["against"] = "rows" if check["quantity"] == "optimality" else "statsmodels"
    if audit := document["audit"]:
        audit["stated"] = audit.get("own", "")
    _with_mentions(document, document["encoding"].get("names", ()))
    _one_record_for_every_fit(document)


def upgrade(document: Document) -> None:
    for step in (_from_version_1,)[document["format_version"] - 1 :]:
        step(document)
    document["format_version"] = FORMAT_VERSION


def completed(results: Results) -> Results:
    """The first files have no verdicts, and their `tied` is all that are not clearly worse."""
    if (record := results.comparison) and not record.recommended:
        worse = [score.model for score in record.scores if score.model not in record.tied]
        rows = results.data.rows_used if record.nested else 0
        results = replace(results, comparison=judged(record, worse, 1.96, rows))
    if (audit := results.audit) and not audit.verdicts:
        averages = [average_verdict(row, results.level) for row in audit.methods]
        results = replace(results, audit=replace(audit, verdicts=averages))
    return results
