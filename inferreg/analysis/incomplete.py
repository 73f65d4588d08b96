"""The steps that ask what the incomplete rows would change."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from inferreg.analysis.kinds import Noted, Ols
from inferreg.catalogue import DOUBTFUL_IMPUTATION
from inferreg.data.design.blocks import Design
from inferreg.errors import InferregError
from inferreg.formatting import figure, quoted
from inferreg.models.base import Fitted, Resampling
from inferreg.models.fitting import fit_model
from inferreg.notes import Note, remark
from inferreg.options.declared import DROP, MULTIPLE, Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.registry import OLS
from inferreg.results import records as r

_NOTABLE = 0.05  # of the rows read
_MOST_VALUES, _MOST_COLUMNS = 1_000_000, 300  # for an imputed view that nobody asked for
_LISTED = 200


def _share_dropped(design: Design, *causes: str) -> float:
    origin = design.origin
    return sum(item.rows for item in origin.dropped if item.cause in causes) / origin.rows_read


def compare_dropped(resampling: Resampling) -> Noted[list[r.Balance]]:
    """The response first, and then the predictors that differ most."""
    design = resampling.design
    if not design.origin.balance or _share_dropped(design, "missing", "undefined") <= _NOTABLE:
        return [], []
    found = []
    for own in design.origin.balance():
        gap = (own.dropped - own.kept) / own.spread if own.spread else 0 * own.dropped
        found.append(r.Balance(own.column, own.level, own.kept, own.dropped, own.dropped_rows, gap))
    responses = design.encoding.response.node.columns()
    found.sort(key=lambda own: (own.column not in responses, -np.nan_to_num(abs(own.gap))))
    return found[:_LISTED], []


def _other_fit(fit: Fitted, request: Request, settings: Settings) -> Fitted:
    """Imputed if `fit` is of complete rows, and the reverse; with its knots and references."""
    design, missing = fit.design, DROP if fit.resampling.imputations else MULTIPLE
    size = design.origin.rows_read * design.width
    is_large = size > _MOST_VALUES or design.width > _MOST_COLUMNS
    if missing == MULTIPLE and is_large and not settings.thorough:
        raise InferregError(
            f"It is made for up to {_MOST_COLUMNS} terms, and {_MOST_VALUES:,} values in all. For "
            f"a larger model, use {Remedy('thorough', True)} or {Remedy('missing', MULTIPLE)}."
        )
    rows = Resampling.of(replace(request, missing=missing), settings, design.encoding)
    if missing == MULTIPLE and not rows.imputations:
        raise InferregError("No predictor has a gap that could be imputed.")
    pairs = zip(design.encoding.factors, rows.design.encoding.factors, strict=True)
    for own, theirs in pairs:
        if (own.summed and own.levels != theirs.levels) or own.pooled != theirs.pooled:
            raise InferregError(f"The two sets of rows give '{own.label}' different levels.")
    return fit_model(OLS, rows, replace(settings, solver="direct"))


def _moved_notes(own: pd.DataFrame, imputed: pd.DataFrame, rows: int) -> list[Note]:
    beyond = (imputed["estimate"] - own["estimate"]).abs() / (own["conf_high"] - own["estimate"])
    if not len(moved := beyond[beyond > 1].drop("Intercept", errors="ignore").nlargest(4).index):
        return []
    before, after = (figure(table["estimate"][moved[0]], 3) for table in (own, imputed))
    also = f" So do those of {quoted(moved[1:])}." if len(moved) > 1 else ""
    message = (
        f"The rows left out matter. With their gaps imputed, {rows:,} rows move the coefficient of "
        f"'{moved[0]}' from {before} to {after}, outside its interval.{also} Use "
        f"{Remedy('missing', MULTIPLE)}."
    )
    return [remark("dropped_rows_matter", message)]


def _side_of_zero(low: float, high: float) -> int:
    """0 for an interval that takes in zero, or is undefined."""
    if low > 0:
        return 1
    return -1 if high < 0 else 0


@dataclass(frozen=True)
class OtherView:
    record: r.OtherRows
    table: pd.DataFrame | None = None


def fit_other_rows(ols: Ols, request: Request, settings: Settings) -> Noted[OtherView | None]:
    if not (ols and ols.sigma and settings.shows("sensitivity")):
        return None, []
    is_imputed = bool(ols.resampling.imputations)
    is_lossy = request.missing == DROP and _share_dropped(ols.design, "missing") > _NOTABLE
    if not (is_imputed or is_lossy):
        return None, []
    kind = "complete" if is_imputed else "imputed"
    try:
        other = _other_fit(ols, request, settings)
    except InferregError as error:
        return OtherView(r.OtherRows(kind, obstacle=str(error))), []
    doubt = " ".join(note.message for note in other.notes if note.code in DOUBTFUL_IMPUTATION)
    sizes = other.design.n_obs, len(other.resampling.imputations or ())
    return OtherView(r.OtherRows(kind, *sizes, doubt=doubt), other.table(settings.level)), []


def with_other_rows(
    examined: r.Linear | None, ols: Ols, other_view: OtherView | None, settings: Settings
) -> Noted[r.Linear | None]:
    """One more view in the table of sensitivity."""
    if not (ols and examined and examined.sensitivity and other_view):
        return examined, []
    view = other_view.record
    if other_view.table is None:
        return replace(examined, other_rows=view), []
    own = ols.table(settings.level)
    theirs, rows = other_view.table.reindex(own.index), []
    ends = theirs[["estimate", "conf_low", "conf_high"]].to_numpy().tolist()
    for row, (estimate, low, high), (_, usual) in zip(
        examined.sensitivity, ends, own.iterrows(), strict=True
    ):
        differs = _side_of_zero(low, high) != _side_of_zero(usual["conf_low"], usual["conf_high"])
        changes = row.changes or (np.isfinite(low) and differs)
        figures = {"other_estimate": estimate, "other_low": low, "other_high": high}
        rows.append(replace(row, changes=bool(changes), **figures))
    is_news = view.kind == "imputed" and not view.doubt
    notes = _moved_notes(own, theirs, view.rows) if is_news else []
    return replace(examined, sensitivity=rows, other_rows=view), notes
