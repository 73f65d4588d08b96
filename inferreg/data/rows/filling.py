"""Filling a predictor's gaps as it is read: for good, or as a start for imputation."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from inferreg.arrays import Array
from inferreg.data.cells.columns import marker_of
from inferreg.data.formula.encoding import MISSING_LEVEL, Encoding, Factor
from inferreg.data.rows.inputs import input_of
from inferreg.data.rows.screening import Filled, Screen
from inferreg.data.sources.source import Chunk, Source, Uses
from inferreg.formatting import count, listing, percent
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.declared import DROP, INDICATOR, MULTIPLE

_DONORS = 1009  # values that a column's gaps start from; a prime, so that no cycle lines up
_RUNS = 128  # that each part's sorted values are cut into


@dataclass(frozen=True)
class MissingHandling:
    """What is to be done about missing values and rare levels."""

    missing: str = DROP
    min_count: int | None = None
    imputes_response: bool = False
    unfilled: tuple[str, ...] = ()  # columns whose gaps drop their rows all the same
    like: Encoding | None = None  # whose knots, scales and reference levels are to be kept


def _observed(screen: Screen, filled: Collection[str], uses: Uses, chunk: Chunk) -> Iterator[Array]:
    """The values of each of `uses`, in the rows that will be used once some columns are filled."""
    keep = screen.without(filled).keep(chunk)
    for name, as_labels in uses.items():
        present = ~chunk.missing(name, as_labels) & screen.is_defined(chunk, name)
        yield chunk.values(name, as_labels)[keep & present]


def _none_left(name: str) -> InferregError:
    return InferregError(f"Column '{name}' has no value in the rows used. Leave it out.")


def with_indicators(source: Source, screen: Screen, uses: Uses) -> tuple[Source, list[Factor]]:
    """Also gives the factors that mark gaps. A complete column gets a median too, for new rows."""
    numbers, columns = {name: False for name in uses if not uses[name]}, dict(source.columns)
    middles = _medians(source, partial(_observed, screen, uses, numbers)) if numbers else []
    found = dict(zip(numbers, middles, strict=True))
    for name in (name for name in numbers if np.isnan(found[name])):
        raise _none_left(name)
    incomplete = [name for name in numbers if columns[name].present < source.n_rows]
    count_gaps = screen.without(uses).applied(
        lambda chunk, rows: tuple(np.sum(chunk.missing(name, False) & rows) for name in incomplete)
    )
    lacking = compress(incomplete, source.total(count_gaps) if incomplete else ())
    for name in uses:
        columns[name] = replace(columns[name], fills=(found.get(name, MISSING_LEVEL),))
    markers = {marker.name: marker for marker in map(marker_of, lacking)}
    for name in (name for name in markers if name in source.names):
        raise InferregError(f"A column is already named '{name}'. Rename it.")
    return replace(source, columns=columns | markers), list(map(Factor.of_column, markers))


def with_donors(source: Source, screen: Screen, names: Sequence[str]) -> Source:
    """Each gap takes one of the column's own values, so knots and levels follow those."""
    columns, rng = dict(source.columns), np.random.default_rng(0)
    lacking = {n: input_of(columns[n]).kind == "text" for n in names if n in screen.incomplete}
    observed = source.gather(lambda chunk: list(_observed(screen, names, lacking, chunk)))
    for name, values in zip(lacking, observed, strict=True):
        if not len(values):
            raise _none_left(name)
        columns[name] = replace(columns[name], fills=tuple(rng.choice(values, _DONORS).tolist()))
    return replace(source, columns=columns)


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
        return [remark("filled_in", message, filled.by_column)]
    message = (
        f"In {rows}, a missing value is imputed: {where}. That assumes that the model's observed "
        "columns account for which values are missing, which the data cannot show."
    )
    return [remark("imputed", message, filled.by_column)]


def _runs(values: Array) -> Array:
    """Three rows: each sorted run's least value, its greatest, and its length."""
    values, edges = np.sort(values), np.unique(np.arange(_RUNS + 1) * len(values) // _RUNS)
    return np.array([values[edges[:-1]], values[edges[1:] - 1], np.diff(edges)])


def _middles(values: Array, counts: Array) -> Array:
    """The two in the middle, where each value occurs so many times."""
    order, n = np.argsort(values), counts.sum()
    return values[order][np.searchsorted(np.cumsum(counts[order]), [(n - 1) // 2, n // 2], "right")]


def _tally(values: Array, low: float, high: float) -> Array:
    """Distinct values and their counts, with those outside the bracket taken as infinite."""
    values = np.where(values < low, -np.inf, np.where(values > high, np.inf, values))
    return np.array(np.unique(values, return_counts=True))


def _medians(source: Source, columns: Callable[[Chunk], Iterable[Array]]) -> list[float]:
    """Exactly, in two passes and little memory. NaN for a column that has no value."""
    sketches = source.gather(lambda chunk: list(map(_runs, columns(chunk))))
    # No value is below its run's least, or above its greatest. So the middle ones lie between.
    lows = [_middles(least, sizes)[0] if len(sizes) else 0 for least, _, sizes in sketches]
    highs = [_middles(greatest, sizes)[1] if len(sizes) else 0 for _, greatest, sizes in sketches]
    tallies = source.gather(lambda chunk: list(map(_tally, columns(chunk), lows, highs)))
    return [float(_middles(*tally).mean()) if tally.size else np.nan for tally in tallies]
