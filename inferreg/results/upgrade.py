"""Fields that the first files of version 1 lack, recovered from the words that those files hold."""

import re
from typing import Any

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
