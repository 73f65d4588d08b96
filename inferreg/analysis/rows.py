"""The rows that a report names or leaves out, looked up in the data."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.rows.inputs import number_text
from inferreg.formatting import MOST_LISTED
from inferreg.inference.effects.grids import Inputs
from inferreg.models.wald import WaldFit
from inferreg.results.records import ROUTINE, LeftOutRow, NamedRow, Results

_MOST_LEFT_OUT = 1_000
_MOST_PREDICTORS = 10  # shown of a row; in a larger model, those in which it is most unusual
_MOST_UNUSED = 3  # of the data's other columns, which may say whose row it is


def _mentions(results: Results, fit: WaldFit | None) -> Iterator[tuple[int, str]]:
    """Each row, counted from 1, with a reason."""
    yield from ((f.row, "finding") for f in results.findings if f.row)
    if fit and results.linear and results.linear.residuals:
        yield from ((row, "check") for row in fit.checks["influential_rows"].rows)
        for note in (note for note in results.notes if note.code == "non_normality"):
            yield from ((row, "extreme") for row in note.rows)
        notes = (*results.notes, *(results.selection.notes if results.selection else ()))
        if any(note.code == "leverage_one" for note in notes):
            yield from ((row + 1, "pinned") for row in fit.residual_tests.pinned.rows[:MOST_LISTED])
    for scored in (results.comparison, results.candidates and results.candidates.comparison):
        for score in scored.scores if scored and scored.nested else ():
            yield from ((row, "wild") for row in score.rows[:MOST_LISTED])
    if results.linear and (residuals := results.linear.residuals):
        numbered = residuals.row[residuals.strongest].tolist()
        yield from ((row, "influential") for row in (*results.linear.trimmed_rows, *numbered))
    if results.predictions:
        yield from ((example.row, "example") for example in results.predictions.examples)


def _oddness(inputs: Inputs, name: str, values: Array) -> Array:
    """In standard deviations; for a label, those of its own 0/1 column."""
    usual = inputs.sample.values[name]
    if inputs.is_categorical(name):
        shares = np.array([max(np.sum(usual == value), 1) / len(usual) for value in values])
        return np.sqrt(1 / shares - 1)
    return np.abs(values.astype(float) - usual.mean()) / (usual.std() or 1)


def _telling(inputs: Inputs, predictors: list[str], rows: Array) -> list[list[str]]:
    """For each row, the predictors to show."""
    if len(predictors) <= _MOST_PREDICTORS:
        return [predictors for _ in rows]
    assert inputs.design.origin.inputs
    table = inputs.design.origin.inputs(rows)
    values = dict(zip(table.columns, table.to_numpy().T, strict=True))
    oddness = np.array([_oddness(inputs, name, values[name]) for name in predictors]).T
    order = np.argsort(-oddness, axis=1, kind="stable")[:, :_MOST_PREDICTORS]
    return [[predictors[j] for j in chosen] for chosen in order]


def _named_rows(results: Results, inputs: Inputs, fit: WaldFit | None) -> list[NamedRow]:
    reasons: dict[int, list[str]] = {}
    for row, reason in dict.fromkeys(_mentions(results, fit)):
        reasons.setdefault(int(row), []).append(reason)
    if not reasons:
        return []
    design, rows = inputs.design, np.sort([*reasons]) - 1
    lookup = None if design.sparse else design.origin.lookup  # whose source lacks X
    used = lookup.used if lookup else [design.encoding.response.label, *design.encoding.names]
    predictors = set(results.encoding.predictors).intersection(used)
    unused = [n for n in lookup.source.names if n not in lookup.source.columns] if lookup else []
    shown: dict[int, Collection[str]] = {}
    telling = _telling(inputs, [name for name in used if name in predictors], rows)
    always = [name for name in used if name not in predictors]
    for row, names in zip((rows + 1).tolist(), telling, strict=True):
        about = (f for f in results.findings if f.row == row and f.kind != "together")
        resting = (name for finding in about for name in finding.columns)
        others = [] if set(reasons[row]) <= ROUTINE else unused[:_MOST_UNUSED]
        shown[row] = {*names, *resting, *others, *always}
    if lookup:
        wanted = set().union(*shown.values())
        cells = lookup.cells([name for name in lookup.source.names if name in wanted], rows)
        places = lookup.places(rows)
    else:
        block, places = design.only(rows).gather(), ["" for _ in rows]
        table = np.column_stack([block.y, block.x]).tolist()
        cells = [dict(zip(used, map(number_text, values), strict=True)) for values in table]
    # A row's share is of the residual sum of squares, that leaving it out would remove.
    shares, found = {}, {}
    if fit and results.linear and (residuals := results.linear.residuals):
        parts = np.minimum(residuals.standardized**2 / fit.estimates.examined.fit.df_resid, 1)
        shares = dict(zip(residuals.row.tolist(), parts.tolist(), strict=True))
    for row, place, texts in zip(shown, places, cells, strict=True):
        kept = {name: text for name, text in texts.items() if name in shown[row]}
        found[row] = NamedRow(row, place, reasons[row], kept, shares.get(row, np.nan))
    return [found[row] for row in reasons]


def _left_out_rows(design: Design) -> list[LeftOutRow]:
    if not (lookup := design.origin.lookup) or not (losses := lookup.left_out(_MOST_LEFT_OUT)):
        return []
    places = lookup.places(np.array([row for row, _, _ in losses]))
    pairs = zip(losses, places, strict=True)
    return [LeftOutRow(row + 1, place, cause, columns) for (row, cause, columns), place in pairs]


def with_rows(results: Results, inputs: Inputs, fit: WaldFit | None, asked: bool) -> Results:
    """`fit` is the one whose residuals were examined."""
    named, left_out = _named_rows(results, inputs, fit), _left_out_rows(inputs.design)
    data = replace(results.data, named=named, left_out=left_out, rows_asked=asked)
    return replace(results, data=data)
