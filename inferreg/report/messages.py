"""Notes as the page shows them: with labels for names, and with the way to their evidence."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from inferreg.catalogue import CATALOGUE, NAMING_MODELS, OF_COLUMNS
from inferreg.formatting import listing
from inferreg.notes import Note
from inferreg.report import words
from inferreg.report.blocks import Paragraph
from inferreg.results.records import Results

# In place of the named rows, where the page lacks those, or they are of a file of held-out data.
_WITHOUT_ROWS = {
    "rests_on_one_row": "table-statements",
    "influential_rows": "table-checks",
    "non_normality": "table-checks",
    "leverage_one": "table-coefficients",
    "rows_blow_up_model": "table-comparison",
}
_MOST_PLACED = 3  # rows; the table of named rows has them all


def _label(results: Results, name: str) -> str:
    label, parts = results.naming.label(name), name.split(":")
    if label == name and parts[1:] and set(parts) <= set(results.encoding.predictors):
        return " × ".join(map(results.naming.column, parts))
    return label


def with_places(results: Results, text: str, named: Iterable[int]) -> str:
    """A text that names these data rows goes on to say where they are in the file."""
    places = {row.row: row.place for row in results.data.named if row.place}
    rows = [row for row in dict.fromkeys(named) if row in places]
    if not 0 < len(rows) <= _MOST_PLACED:
        return text
    subject = f"Rows {listing(rows)} are" if rows[1:] else f"Row {rows[0]} is"
    return f"{text} {subject} at {listing(dict.fromkeys(places[row] for row in rows))}."


def _labelled(label: Callable[[str], str], text: str, names: Sequence[str]) -> str:
    """A name that follows a flag is to be typed as it stands."""
    if not names:
        return text
    quoted = f"((?<![^ ])--[^ ]* )?'({'|'.join(map(re.escape, names))})'"
    return re.sub(quoted, lambda found: found[0] if found[1] else f"'{label(found[2])}'", text)


def worded(results: Results, text: str, names: Sequence[str], rows: Iterable[int]) -> str:
    """A sentence that was written with the API's names."""
    return with_places(results, _labelled(partial(_label, results), text, names), rows)


def message(results: Results, note: Note) -> str:
    if note.code in NAMING_MODELS:
        return words.with_titles(note.message)
    has_table = note.code in CATALOGUE and CATALOGUE[note.code].table
    if note.severity != "caution" and note in results.data.notes and not has_table:
        return note.message  # it is about the file, so it keeps the file's names
    text, names = note.message, note.names
    # These mean the column, where a coefficient has the same name.
    if note in results.data.notes or note.code in OF_COLUMNS:
        columns = [name for name in names if name in results.encoding.predictors]
        text = _labelled(results.naming.column, text, columns)
        names = tuple(name for name in names if name not in columns)
    return worded(results, text, names, note.rows)


def message_of(results: Results, *codes: str) -> str:
    return " ".join(message(results, note) for note in results.notes if note.code in codes)


def first_on_page(anchors: Collection[str], *wanted: str) -> str:
    return next((anchor for anchor in wanted if anchor in anchors), "")


def _evidence(results: Results, note: Note, anchors: Collection[str]) -> str:
    """The table that shows it; failing that its section, if the page has that."""
    if not (entry := CATALOGUE.get(note.code)):
        return ""
    is_listed = "table-named-rows" in anchors and note.rows
    if entry.table == "named-rows" and not is_listed:
        return first_on_page(anchors, _WITHOUT_ROWS[note.code])
    named = [name for name in note.names if name in results.naming.coefficients]
    is_of_controls = named and not words.in_focus(results, named)[0]
    tables = [f"table-{entry.table}-controls"] if is_of_controls else []
    return first_on_page(anchors, *tables, f"table-{entry.table}", entry.section)


def linked(results: Results, note: Note, anchors: Collection[str], lead: str = "") -> Paragraph:
    return Paragraph(message(results, note), lead, evidence=_evidence(results, note, anchors))
