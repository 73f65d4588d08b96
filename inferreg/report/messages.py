"""Notes as the page shows them: with labels for names, and with the way to their evidence."""

import re
from collections.abc import Collection

from inferreg.catalogue import CATALOGUE, NAMING_MODELS
from inferreg.formatting import listing
from inferreg.report import words
from inferreg.results.records import Note, Results

# An option's value is to be typed as it stands, so the first two kinds of match are left alone.
_QUOTED = re.compile(r"""[=(]"(?:[^"\\]|\\.)*"|--[\w-]+[ =]'[^']*'|(?<!\w)'(.+?)'(?!\w)""")
# In place of the named rows, where the page lacks those, or they are of a file of held-out data.
_WITHOUT_ROWS = {
    "rests_on_one_row": "table-statements",
    "influential_rows": "table-checks",
    "leverage_one": "table-coefficients",
    "rows_blow_up_model": "table-comparison",
}
_MOST_PLACED = 3  # rows; the table of named rows has them all
_ROWS = re.compile(r"\b[Dd]ata rows? (\d+(?:, \d+)*(?: and \d+(?![\d,]* more))?)")


def _label(results: Results, name: str) -> str:
    label, parts = results.naming.label(name), name.split(":")
    if label == name and parts[1:] and set(parts) <= set(results.encoding.predictors):
        return " × ".join(map(results.naming.column, parts))
    return label


def with_places(results: Results, text: str) -> str:
    """A text that names data rows goes on to say where they are in the file."""
    places = {str(named.row): named.place for named in results.data.named if named.place}
    named = (row for rows in _ROWS.findall(text) for row in re.findall(r"\d+", rows))
    rows = [row for row in dict.fromkeys(named) if row in places]
    if not 0 < len(rows) <= _MOST_PLACED:
        return text
    subject = f"Rows {listing(rows)} are" if rows[1:] else f"Row {rows[0]} is"
    return f"{text} {subject} at {listing(places[row] for row in rows)}."


def worded(results: Results, text: str) -> str:
    """A sentence that was written with the API's names."""
    for name in (name for name in results.encoding.names if "'" in name):  # as _QUOTED cannot
        text = text.replace(f"'{name}'", f"'{_label(results, name)}'")
    text = _QUOTED.sub(lambda m: f"'{_label(results, m[1])}'" if m[1] else m[0], text)
    return with_places(results, text)


def message(results: Results, note: Note) -> str:
    if note.code in NAMING_MODELS:
        return words.with_titles(note.message)
    has_table = note.code in CATALOGUE and CATALOGUE[note.code].table
    if note.severity != "caution" and note in results.data.notes and not has_table:
        return note.message  # it is about the file, so it keeps the file's names
    return worded(results, note.message)


def message_of(results: Results, *codes: str) -> str:
    return " ".join(message(results, note) for note in results.notes if note.code in codes)


def first_on_page(anchors: Collection[str], *wanted: str) -> str:
    return next((anchor for anchor in wanted if anchor in anchors), "")


def evidence(results: Results, note: Note, anchors: Collection[str]) -> str:
    """The table that shows it; failing that its section, if the page has that."""
    if not (entry := CATALOGUE.get(note.code)):
        return ""
    is_listed = "table-named-rows" in anchors and _ROWS.search(note.message)
    if entry.table == "named-rows" and not is_listed:
        return first_on_page(anchors, _WITHOUT_ROWS[note.code])
    named = [name for name in _QUOTED.findall(note.message) if name in results.naming.coefficients]
    is_of_controls = named and not words.in_focus(results, named)[0]
    tables = [f"table-{entry.table}-controls"] if is_of_controls else []
    return first_on_page(anchors, *tables, f"table-{entry.table}", entry.section)
