"""The steps that ask what the incomplete rows would change."""

from dataclasses import replace

import numpy as np
import pandas as pd

from inferreg.analysis.choosing import Chosen
from inferreg.analysis.running import Main, Noted
from inferreg.catalogue import DOUBTFUL_IMPUTATION
from inferreg.data.design.blocks import Design
from inferreg.data.rows.inputs import Balance, balance
from inferreg.formatting import figure, quoted
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import fit_other_rows
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import DROP, MULTIPLE, Settings
from inferreg.results import records as r

_NOTABLE = 0.05  # of the rows read
_LISTED = 200
OtherView = tuple[r.OtherRows, pd.DataFrame | None]  # with its table, if it could be fitted


def _share_dropped(design: Design, *causes: str) -> float:
    origin = design.origin
    wanted = origin.rows_read - sum(i.rows for i in origin.dropped if i.cause == "excluded")
    return sum(item.rows for item in origin.dropped if item.cause in causes) / wanted


def compare_dropped(dataset: Dataset) -> Noted[list[Balance]]:
    """The response first, and then the predictors that differ most."""
    design = dataset.design
    lookup = None if design.sparse else design.origin.lookup  # whose source lacks X
    if not lookup or _share_dropped(design, "missing", "undefined") <= _NOTABLE:
        return [], []
    found, responses = balance(lookup, design.encoding), design.encoding.response.node.columns()
    found.sort(key=lambda item: (item.column not in responses, -np.nan_to_num(abs(item.gap))))
    return found[:_LISTED], []


def _moved_notes(complete: pd.DataFrame, imputed: pd.DataFrame, rows: int) -> list[Note]:
    margin = complete["conf_high"] - complete["estimate"]
    beyond = (imputed["estimate"] - complete["estimate"]).abs() / margin
    if not len(moved := beyond[beyond > 1].drop("Intercept", errors="ignore").nlargest(4).index):
        return []
    before, after = (figure(table["estimate"][moved[0]], 3) for table in (complete, imputed))
    also = f" So do those of {quoted(moved[1:])}." if len(moved) > 1 else ""
    message = (
        f"The rows left out matter. With their gaps imputed, {rows:,} rows move the coefficient of "
        f"'{moved[0]}' from {before} to {after}, outside its interval.{also} Use "
        f"{Remedy('missing', MULTIPLE)}."
    )
    return [remark("dropped_rows_matter", message, moved)]


def _sides_of_zero(table: pd.DataFrame) -> pd.Series:
    """0 for an interval that takes in zero, or is undefined."""
    return (table["conf_low"] > 0).astype(int) - (table["conf_high"] < 0).astype(int)


def other_view(main: Main, chosen: Chosen, settings: Settings) -> Noted[OtherView | None]:
    if not (main and main.sigma and settings.shows("sensitivity")):
        return None, []
    is_pooled = len(main.estimates.each) > 1
    is_lossy = chosen.request.missing == DROP and _share_dropped(main.design, "missing") > _NOTABLE
    if not (is_pooled or is_lossy) or "sensitivity" in main.dataset.lacks:
        return None, []
    kind = "complete" if is_pooled else "imputed"
    try:
        other = fit_other_rows(main, chosen.request, settings)
    except InferregError as error:
        return (r.OtherRows(kind, obstacle=str(error)), None), []
    doubt = " ".join(note.message for note in other.notes if note.code in DOUBTFUL_IMPUTATION)
    record = r.OtherRows(kind, other.n_obs, 0 if is_pooled else settings.imputations, doubt=doubt)
    return (record, other.table_at(settings.level)), []


def with_other_rows(
    examined: r.Linear | None, main: Main, other_view: OtherView | None, settings: Settings
) -> Noted[r.Linear | None]:
    """One more view in the table of sensitivity."""
    if not (main and examined and examined.sensitivity and other_view):
        return examined, []
    view, table = other_view
    if table is None:
        return replace(examined, other_rows=view), []
    plain_table = main.table(settings.level)
    theirs, rows = table.reindex(plain_table.index), []
    ends = theirs[["estimate", "conf_low", "conf_high"]].to_numpy().tolist()
    flips = _sides_of_zero(theirs) != _sides_of_zero(plain_table)
    for row, (estimate, low, high), differs in zip(examined.sensitivity, ends, flips, strict=True):
        changes = row.changes or (np.isfinite(low) and differs)
        figures = {"other_estimate": estimate, "other_low": low, "other_high": high}
        rows.append(replace(row, changes=bool(changes), **figures))
    is_news = view.kind == "imputed" and not view.doubt
    notes = _moved_notes(plain_table, theirs, view.rows) if is_news else []
    return replace(examined, sensitivity=rows, other_rows=view), notes
