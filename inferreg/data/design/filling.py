"""Filling a predictor's gaps as it is read: for good, or as a start for imputation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column, marker_of
from inferreg.data.design.blocks import Filled
from inferreg.data.design.inputs import input_of
from inferreg.data.design.medians import medians
from inferreg.data.design.screening import Screen
from inferreg.data.formula.encoding import MISSING_LEVEL, Encoding
from inferreg.data.sources.source import Chunk, Source
from inferreg.errors import InferregError
from inferreg.formatting import count, listing, percent
from inferreg.notes import Note, remark
from inferreg.options.declared import DROP, INDICATOR, MULTIPLE
from inferreg.options.remedies import Remedy

_DONORS = 1009  # values that a column's gaps start from; a prime, so that no cycle lines up


@dataclass(frozen=True)
class Handling:
    """What is to be done about missing values and rare levels."""

    missing: str = DROP
    min_count: int | None = None
    imputes_response: bool = False
    unfilled: tuple[str, ...] = ()  # columns whose gaps drop their rows all the same
    like: Encoding | None = None  # whose knots, scales and reference levels are to be kept


def _lacking(screen: Screen, uses: Mapping[str, bool], chunk: Chunk) -> set[str]:
    keep = screen.keep(chunk)
    return {name for name, labels in uses.items() if np.any(chunk.missing(name, labels) & keep)}


def _none_left(name: str) -> InferregError:
    return InferregError(f"Column '{name}' has no value in the rows used. Leave it out.")


def with_indicators(
    source: Source, screen: Screen, uses: Mapping[str, bool]
) -> tuple[Source, list[str]]:
    """Also gives the new columns that mark gaps. `uses` is True for a column of labels.

    A complete column gets its median too, for the sake of new rows.
    """
    numbers = [name for name in uses if not uses[name]]
    found, columns = medians(source, screen, uses, numbers), dict(source.columns)
    incomplete = {name: False for name in numbers if columns[name].present < source.n_rows}
    parts = source.map(partial(_lacking, screen.without(uses), incomplete)) if incomplete else ()
    lacking = set[str]().union(*parts)
    for name in (name for name in numbers if name not in found):
        raise _none_left(name)
    for name in uses:
        columns[name] = replace(columns[name], fills=(found.get(name, MISSING_LEVEL),))
    markers = [marker_of(name) for name in numbers if name in lacking]
    for name in (marker.name for marker in markers if marker.name in source.names):
        raise InferregError(f"A column is already named '{name}'. Rename it.")
    columns |= {marker.name: marker for marker in markers}
    return replace(source, columns=columns), [marker.name for marker in markers]


def _observed(
    screen: Screen, filled: Sequence[str], columns: Sequence[Column], chunk: Chunk
) -> list[Array]:
    """Each one's values in the rows that will be used."""
    keep, found = screen.without(filled).keep(chunk), []
    for name, is_text in ((c.name, input_of(c).kind == "text") for c in columns):
        values = chunk.labels(name).text() if is_text else chunk.numbers(name)
        found.append(values[keep & ~chunk.missing(name, is_text) & screen.is_defined(chunk, name)])
    return found


def with_donors(source: Source, screen: Screen, names: Sequence[str]) -> Source:
    """Each gap takes one of the column's own values, so knots and levels follow those."""
    lacking = [source.columns[name] for name in names if name in screen.incomplete]
    parts = source.map(partial(_observed, screen, names, lacking))
    columns, rng = dict(source.columns), np.random.default_rng(0)
    for column, own in zip(lacking, zip(*parts, strict=True), strict=True):
        if not len(values := np.concatenate(own)):
            raise _none_left(column.name)
        columns[column.name] = replace(column, fills=tuple(rng.choice(values, _DONORS).tolist()))
    return replace(source, columns=columns)


def _gaps(screen: Screen, names: Sequence[str], chunk: Chunk) -> list[Array]:
    keep = screen.keep(chunk)
    return [chunk.gaps(name)[keep] for name in names]


def gaps_in(source: Source, screen: Screen, names: Sequence[str]) -> dict[str, Array]:
    """For each of these columns, which of the rows used were filled."""
    by_column = zip(*source.map(partial(_gaps, screen, names)), strict=True)
    return dict(zip(names, map(np.concatenate, by_column), strict=True))


def filled_notes(filled: Filled | None, missing: str, n_obs: int) -> list[Note]:
    if not filled:
        return []
    names = [f"'{name}' ({n:,})" for name, n in filled.by_column.items()]
    where = listing(names, 4) if names[1:] else f"'{next(iter(filled.by_column))}'"
    rows = f"{filled.rows:,} of the {count(n_obs, 'row')} used ({percent(filled.rows / n_obs, 1)})"
    if missing == INDICATOR:
        message = (
            f"In {rows}, a missing value is filled in and marked: {where}. That suits prediction, "
            f"but it can bias the coefficients. For inference, use {Remedy('missing', MULTIPLE)}."
        )
        return [remark("filled_in", message)]
    message = (
        f"In {rows}, a missing value is imputed: {where}. That assumes that the model's observed "
        "columns account for which values are missing, which the data cannot show."
    )
    return [remark("imputed", message)]
