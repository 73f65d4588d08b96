"""Fields that the first files of version 1 lack, recovered from what those files do hold."""

import re
from dataclasses import replace
from typing import Any

from inferreg.results.effects import findings_of
from inferreg.results.records import Results
from inferreg.results.verdicts import average_verdict, judged

_STEPS = {
    "comparison": "Skipped the comparison.",
    "selection": "Skipped intervals after selection.",
    "audit": "Skipped the coverage audit.",
}


def upgrade(document: dict[str, Any]) -> None:
    if "skipped" in document:
        return
    said = [note["message"] for note in document["notes"] if note["code"] == "step_skipped"]
    document["skipped"] = {
        step: text for step, start in _STEPS.items() for text in said if text.startswith(start)
    }
    if comparison := document["comparison"]:
        comparison["nested"] = comparison["method"].startswith("nested")
    for tuning in filter(None, (model.get("tuning") for model in document["models"].values())):
        not_folds = r"^(fixed$|L0 penalty .*|least error, |one-standard-error rule, )"
        tuning["folds"] = re.sub(not_folds, "", tuning["chosen_by"])


def completed(results: Results) -> Results:
    """In the first files, `tied` holds every model that is not clearly worse."""
    if (record := results.comparison) and not record.recommended:
        worse = [score.model for score in record.scores if score.model not in record.tied]
        rows = results.data.rows_used if record.nested else 0
        results = replace(results, comparison=judged(record, worse, 1.96, rows))
    if (audit := results.audit) and not audit.verdicts:
        averages = [average_verdict(row, results.level) for row in audit.methods]
        results = replace(results, audit=replace(audit, verdicts=averages))
    return replace(results, findings=results.findings or findings_of(results.effects))
