"""The request, read back: its labels, the options that nothing used, and its command."""

import os
import shlex
from collections.abc import Collection
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

from inferreg.data.formula.encoding import Encoding
from inferreg.data.sources.names import Names
from inferreg.formatting import listing, quoted, short
from inferreg.models.dataset import Dataset
from inferreg.notes import Note, Remedy, flag_words, remark, suggestion
from inferreg.options import declared
from inferreg.options.checks import texts
from inferreg.options.declared import ForwardFolds, Request, Settings
from inferreg.registry import MODELS, OLS, models_taking


def _levels(encoding: Encoding, column: str) -> list[str]:
    """Of a number, the two ends."""
    found = {level for f in encoding.factors if f.node.columns() == [column] for level in f.levels}
    for item in (item for item in encoding.inputs if item.name == column and item.kind != "text"):
        is_boolean = item.kind == "boolean"
        found |= {"False", "True"} if is_boolean else {short(item.low), short(item.high)}
    return sorted(found)


def display_names(asked: Settings, dataset: Dataset) -> tuple[dict[str, str], list[Note]]:
    """The user's labels, over the file's own."""
    design, encoding, given = dataset.design, dataset.design.encoding, asked.labels or {}
    used = [*encoding.response.node.columns(), *(item.name for item in encoding.inputs)]
    used += [encoding.response.label, *(f.label for f in encoding.factors if f.node.columns()[1:])]
    used += [*filter(None, [design.weights]), *(way.name for way in design.clusters)]
    used += [name for shift in encoding.shifts for name in shift.columns()]
    used += [design.time.grouping.name] if design.time else []
    used += [i.name for i in e.inputs] if design.noise and (e := design.noise.encoding) else []
    used += [name for g in design.dependent if g.coding for name in g.coding.columns]
    used += [item.name for item in design.slopes.inputs] if design.slopes else []
    finder, labels, unknown = Names(list(dict.fromkeys(used))), dict(design.origin.titles), []
    for name, text in given.items():
        of, _, level = name.removesuffix("]").partition("[")
        if column := finder.get(name):
            labels[column] = text
        elif (column := finder.get(of)) and level in _levels(encoding, column):
            labels[f"{column}[{level}]"] = text
        else:
            unknown.append(name)
    if not unknown:
        return labels, []
    hint = suggestion(unknown[0], [name for name in finder.all if name not in labels])
    if column := finder.get(unknown[0].partition("[")[0]):
        hint = f" The levels of '{column}' are {quoted(_levels(encoding, column))}."
    named = f"{Remedy('labels')} names {quoted(unknown, 4)}"
    note = remark("option_unused", f"{named}, but the model has no such column or level.{hint}")
    # A dictionary for the whole data set is no mistake.
    is_slip = hint or len(unknown) == len(given)
    return labels, [note if is_slip else replace(note, severity="info")]


def unused_options(settings: Settings, fits: Collection[str], lacks: Collection[str]) -> list[Note]:
    """A caution for each that was meant for a model; an info if it would change no figure."""
    of_models = filter(declared.is_for_models, settings.given)
    meant = {Remedy(name): models_taking(name) for name in of_models}
    if settings.folds == "loo":
        meant[Remedy("folds", "loo")] = [name for name in MODELS if MODELS[name].leaves_one_out]
    notes = []
    for option, models in meant.items():
        if not set(models) & set(fits):
            message = f"{option} is not used: it is for {listing(models)}, not fitted here."
            notes.append(remark("option_unused", message))
    idle = {} if OLS in fits else {"intervals": "there is no least-squares fit"}
    if settings.test is None:
        idle["unseen"] = "there is no held-out data"
    if "comparison" in lacks and not settings.candidates:
        idle["folds"] = "this model is not cross-validated"
    if "audit" in lacks:
        idle |= dict.fromkeys(("repeats", "noise"), "this model has no audit")
    if not settings.shows("audit"):
        idle |= dict.fromkeys(("repeats", "noise"), "the audit is not among the sections")
    for name in (name for name in idle if name in settings.given):
        note = remark("option_unused", f"{Remedy(name)} is not used: {idle[name]}.")
        notes.append(replace(note, severity="info"))
    return notes


_BY_ROW = ("X", "y", "weights", "cluster", "strata", "time", "folds")


def _simple(name: str, value: Any) -> bool:
    """Whether to spell it out. A value for each row is data, however short the list."""
    if name in _BY_ROW and isinstance(value, list | tuple) and len(value) > 3:
        return False
    value = list(value.values()) if isinstance(value, dict) else value
    items = value if isinstance(value, list | tuple) and len(value) <= 200 else [value]
    return all(isinstance(item, str | int | float | ForwardFolds | os.PathLike) for item in items)


def _in_python(name: str, value: Any) -> str:
    if isinstance(value, ForwardFolds):
        return f"{name}=ir.forward_folds({value.k})"
    return f"{name}={value!r}" if _simple(name, value) else f"{name}={name}"


def rerun_command(request: Request, settings: Settings) -> str:
    """Files are named without their folders, so that a report is the same wherever it is made."""
    given: dict[str, Any] = {**vars(request), **settings.given}
    formula, data, read = (given.pop(name) for name in ("formula", "data", "read"))
    named = (name for name in declared.OPTIONS if name in given)
    changed = {name: given[name] for name in named if not declared.is_default(name, given[name])}
    if isinstance(changed.get("test"), str | os.PathLike):
        changed["test"] = Path(changed["test"]).name
    read = {name: value for name, value in (read or {}).items() if value not in (None, [], ())}
    if isinstance(data, str | os.PathLike) and all(starmap(_simple, changed.items())):
        others = flag_words("formula", texts("candidates", changed.pop("candidates", ())))
        flags = (word for item in (changed | read).items() for word in flag_words(*item))
        return shlex.join(["inferreg", "report", Path(data).name, *others, "-f", formula, *flags])
    words = [repr(formula), "data"] if formula else []
    words += [_in_python(name, value) for name, value in changed.items()]
    words += [f"read={read!r}"] if read else []
    return f"ir.analyze({', '.join(words)})"
