"""A table of intervals after selection, together with its target, assumptions and notes."""

import pandas as pd

from inferreg.formatting import count, quoted
from inferreg.inference.tables import explained, with_adjusted_p
from inferreg.notes import Note, remark

Stated = tuple[pd.DataFrame, list[Note]]
EQUAL_NOISE = "independent rows with Gaussian noise of equal variance"


def stated(table: pd.DataFrame, target: str, assumptions: str, notes: list[Note]) -> Stated:
    attrs = {"target": target, "assumptions": assumptions, "notes": tuple(map(str, notes))}
    if table.empty:
        attrs["result"] = "no term was selected, so there is no interval."
    return explained(with_adjusted_p(table), **attrs), notes


def undefined(table: pd.DataFrame, cause: str) -> list[Note]:
    terms = table.index[table["estimate"].isna()].tolist()
    if not terms:
        return []
    message = (
        f"No interval (NaN) for {count(len(terms), 'term')} ({quoted(terms, 3)}): each {cause}. "
        "Drop or merge such terms."
    )
    return [remark("interval_undefined", message)]


def noiseless(table: pd.DataFrame) -> list[Note]:
    message = (
        "The fit is exact: there is no noise, so there are no p-values. Check whether the "
        "response is constant, or was calculated from the predictors."
    )
    return [remark("exact_fit", message)] if (table["std_error"] == 0).any() else []
