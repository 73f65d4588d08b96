"""From tables and notes to their records."""

from collections.abc import Iterable
from dataclasses import fields
from typing import TypeVar

import pandas as pd

from inferreg.notes import Note
from inferreg.results import records as r

T = TypeVar("T")


def rows_of(record: type[T], table: pd.DataFrame) -> list[T]:
    """A record for each row. Its first field is the index, and every other must be a column."""
    _, *columns = (field.name for field in fields(record))  # type: ignore[arg-type]
    return [record(*row) for row in table[columns].itertuples(name=None)]


def saved_notes(notes: Iterable[Note]) -> list[r.Note]:
    return [r.Note(note.code, note.severity, note.message) for note in dict.fromkeys(notes)]


def live_notes(notes: Iterable[r.Note]) -> list[Note]:
    return [Note(note.code, note.severity, note.message) for note in notes]
