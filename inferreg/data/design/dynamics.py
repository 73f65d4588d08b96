"""What a lagged response does to the meaning of the other estimates, and to its own."""

from collections.abc import Iterator

from inferreg.data.design.blocks import Design
from inferreg.data.design.grouping import label_terms
from inferreg.data.formula.shifts import stored_columns
from inferreg.formatting import quoted, short
from inferreg.notes import Note, remark

_LONG = 4  # rows in a unit, for each unit: the bias is then under about one standard error


def _units(design: Design) -> dict[frozenset[str], int]:
    """The columns whose levels have effects of their own, and how many levels there are."""
    groupings = (*design.absorbed, *(term.grouping for term in design.random))
    units = {frozenset(g.coding.columns): g.size for g in groupings if g.coding}
    terms = label_terms(design.encoding).items()
    return units | {frozenset(group): len(design.encoding.spans[i]) + 1 for i, group in terms}


def lagged_response_notes(design: Design) -> Iterator[Note]:
    encoding = design.encoding
    response = stored_columns(encoding.response.node.columns(), encoding.shifts)
    inputs = {item.name for item in encoding.inputs}
    lags = [
        shift
        for shift in encoding.shifts
        if shift.name in inputs and response & stored_columns([shift.name], encoding.shifts)
    ]
    if not lags:
        return
    names = quoted(shift.name for shift in lags)
    message = (
        f"With {names} held fixed, another predictor's estimate is for the same period only. "
        "More can build up over the periods that follow."
    )
    if len(inputs) > len(lags):
        yield remark("lagged_response", message)
    by = {frozenset(shift.by) for shift in encoding.shifts}
    for group, size in ((g, size) for g, size in _units(design).items() if g in by):
        if design.n_obs / size < _LONG * size:
            way, rows = "upwards" if design.random else "downwards", short(design.n_obs / size, 2)
            message = (
                f"Beside an effect for each '{':'.join(sorted(group))}', the coefficient of "
                f"{names} is biased {way}, and the other estimates with it. With {rows} rows in "
                "each, that alone can make it look clear, however many groups there are (Nickell, "
                "1981). Leave out the lag or the effects: inferreg has no estimator for both."
            )
            yield remark("dynamic_panel_bias", message)
