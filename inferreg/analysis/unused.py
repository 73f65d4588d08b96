"""Options that were given to an analysis, and that nothing in it reads."""

from collections.abc import Collection
from dataclasses import replace

from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.declared import Settings, is_for_models
from inferreg.options.remedies import Remedy
from inferreg.registry import MIXED, MODELS, OLS, models_taking


def unused_options(
    settings: Settings, fitted: Collection[str], has_groups: bool = False
) -> list[Note]:
    """A caution for each that was meant for a model; an info if it would change no figure."""
    meant = {Remedy(name): models_taking(name) for name in settings.given if is_for_models(name)}
    if settings.folds == "loo":
        meant[Remedy("folds", "loo")] = [name for name in MODELS if MODELS[name].leaves_one_out]
    notes = []
    for option, models in meant.items():
        if not set(models) & set(fitted):
            message = f"{option} is not used: it is for {listing(models)}, not fitted here."
            notes.append(remark("option_unused", message))
    idle = {} if OLS in fitted else {"intervals": "there is no least-squares fit"}
    if settings.test is None:
        idle["unseen"] = "there is no held-out data"
    if MIXED in fitted:
        idle["folds"] = "a mixed model is not cross-validated"
    if has_groups:
        idle |= dict.fromkeys(("repeats", "noise"), "a model with group effects has no audit")
    if not settings.shows("audit"):
        idle |= dict.fromkeys(("repeats", "noise"), "the audit is not among the sections")
    for name in (name for name in idle if name in settings.given):
        note = remark("option_unused", f"{Remedy(name)} is not used: {idle[name]}.")
        notes.append(replace(note, severity="info"))
    return notes
