"""Data that can be fitted, but that probably does not mean what the fit takes it to."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import compress, islice

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.formula.encoding import Encoding
from inferreg.data.rows.screening import Screen
from inferreg.data.sources.source import Chunk, Source
from inferreg.formatting import count
from inferreg.notes import Note, Remedy, remark

# 99, 98, 97, 88 and 77, with more digits or decimals; and their negatives, with -9, -8 and -7.
_NINES = [10**digits - 1 for digits in range(2, 10)]
_SIZES = [c for n in _NINES for c in (n, n - 1, n - 2, n // 9 * 8, n // 9 * 7, n + 0.9, n + 0.99)]
_CODES = np.round([*_SIZES, *(-code for code in _SIZES), -9, -8, -7, -9.9, -9.99], 2)


def is_code(values: Array) -> Array:
    """To the precision of float32."""
    with np.errstate(over="ignore"):
        return np.isin(np.asarray(values).astype(np.float32), _CODES.astype(np.float32))


def code_tally(values: Array) -> Counter[float]:
    """How often a column has each likely code; and the two ends of its other values."""
    coded = is_code(values)
    others = values[~coded & ~np.isnan(values)]
    return Counter(values[coded].tolist() + ([others.min(), others.max()] if len(others) else []))


def far_code_notes(name: str, tally: Counter[float]) -> list[Note]:
    """A code is far if the gap to it is much wider than the rest, or if it alone is below 0."""
    low, high, counts, far = math.inf, -math.inf, Counter[float](), []
    for value, coded in zip(tally, is_code(np.array(list(tally))), strict=True):
        if coded:
            counts[float(np.round(value, 2))] += tally[value]
        else:
            low, high = min(low, value), max(high, value)
    for code in sorted(counts, key=lambda code: max(low - code, code - high)):
        if max(low - code, code - high) > 1.5 * (high - low) or code <= -9 < 0 <= low:
            far.append(code)
        else:
            low, high = min(low, code), max(high, code)
    notes = []
    for code in (code for code in far if counts[code] > 1 and high > low):
        message = (
            f"Column '{name}' has {code:.12g} in {counts[code]:,} rows, apart from its "
            f"other values ({low:.6g} to {high:.6g}), and it is read as a number. If it means "
            f"missing, pass {Remedy('na', f'{code:.12g}')}."
        )
        notes.append(remark("likely_missing_code", message, [name]))
    return notes


def code_notes(source: Source, names: Iterable[str]) -> list[Note]:
    """Only a column that begins or ends at a likely code is read again."""
    columns = [c for name in names if (c := source.columns[name]).kind == "number"]
    ends = is_code(np.reshape([(c.tally.low, c.tally.high) for c in columns], (-1, 2)))
    if not (suspects := list(compress(columns, map(any, ends)))):
        return []
    source = source.narrowed(*suspects)
    tallies = source.total(lambda c: tuple(code_tally(c.numbers(name)) for name in c.columns))
    pairs = zip(suspects, tallies, strict=True)
    return [note for column, tally in pairs for note in far_code_notes(column.name, tally)]


def empty_cell_notes(source: Source, screen: Screen, encoding: Encoding) -> list[Note]:
    """Combinations of levels that an interaction needs, and that no row has."""
    factors, notes = encoding.factors, []
    crossed = (tuple(i for i in term.factors if factors[i].categorical) for term in encoding.terms)
    crossings = sorted({c for c in crossed if len(c) > 1}, key=lambda c: (len(c), c))

    def cells(chunk: Chunk, rows: Array, crossing: tuple[int, ...]) -> set[tuple[int, ...]]:
        codes = pd.DataFrame({i: factors[i].values(chunk)[rows] for i in crossing})
        return set(codes.drop_duplicates().itertuples(index=False, name=None))

    task = screen.applied(lambda chunk, rows: [cells(chunk, rows, each) for each in crossings])
    parts = source.map(task) if crossings else ()
    named: list[set[int]] = []
    for crossing, found in zip(crossings, zip(*parts, strict=True), strict=True):
        filled, shape = set().union(*found), [len(factors[i].levels) for i in crossing]
        if len(filled) == math.prod(shape) or any(simpler <= set(crossing) for simpler in named):
            continue
        alone = {term.factors[0] for term in encoding.terms if len(term.factors) == 1}
        if len(filled) == max(shape) and not alone >= set(crossing):
            continue  # one factor is nested in the others, and the formula says so
        named.append(set(crossing))
        empty = (cell for cell in np.ndindex(*shape) if cell not in filled)
        shown = (zip(crossing, cell, strict=True) for cell in islice(empty, 2))
        words = ([f"{factors[i].label} '{factors[i].levels[j]}'" for i, j in at] for at in shown)
        examples = list(map(" with ".join, words))
        if more := math.prod(shape) - len(filled) - len(examples):
            examples.append(count(more, "more combination"))
        message = (
            f"No row has {', or '.join(examples)}, so the interaction has no estimate there, and "
            "its terms do not all compare what their names say. Merge levels, or leave it out."
        )
        notes.append(remark("empty_cell", message))
    return notes
