"""Labels as typed: "north" is a slip for "North", but 1.1 and 1.10 may be two households."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from inferreg.arrays import Array
from inferreg.data.cells.columns import Column
from inferreg.data.cells.survey import MOST_LABELS
from inferreg.data.cells.values import TIME_FORMS, read_cells
from inferreg.data.formula.expression import Node
from inferreg.data.sources.source import Chunk, Source, Uses
from inferreg.formatting import count, listing, quoted
from inferreg.notes import Note, remark

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
# Aa, AaBb, A/a or Adh/adh, as the whole label or as one of its words.
_GENOTYPE = re.compile(r"\b((([a-z])\3+)+|([a-z]\w*)[/|]\4)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{4,}|yes|no", re.IGNORECASE)
_MANY_LABELS, _ODD_SHARE = 20, 0.2


def _read_labels(source: Source, *columns: Column) -> list[Array]:
    """The distinct labels of each."""
    return source.narrowed(*columns).distinct(
        lambda chunk: [np.array(chunk.labels(name).names, dtype=object) for name in chunk.columns]
    )


def _all_labels(source: Source, column: Column) -> Sequence[str]:
    is_surveyed = column.distinct < MOST_LABELS
    return column.examples if is_surveyed else list(_read_labels(source, column)[0])


def _counts(name: str, labels: Collection[str], chunk: Chunk) -> Counter[str]:
    counts = chunk.labels(name).counts(np.arange(chunk.size))
    return Counter({label: n for label, n in counts.items() if label in labels})


def _merged_note(name: str, slips: Sequence[str]) -> Note:
    alike = "labels that differ only in case, spacing, a full stop or Unicode form"
    return remark("labels_merged", f"In '{name}', {alike} are read as one: {listing(slips, 4)}.")


def _respelled(source: Source, column: Column, nodes: Sequence[Node]) -> tuple[Column, list[Note]]:
    """Over every row, since a slip makes a group of one row, which may then be dropped."""
    name, labels = column.name, _all_labels(source, column)
    if not (alike := {label for group in look_alikes(labels) for label in group}):
        return column, []
    counts = source.narrowed(column).total(partial(_counts, name, alike))
    # The labels that the formula spells out for this column.
    calls = (part for node in nodes for part in node.walk() if part.op in ("C", "is"))
    own = [call for call in calls if call.args[0] == Node("column", text=name)]
    named = {node.text for call in own for node in (call.args[1:] if call.op == "C" else [call])}
    # Labels that stand for different codes were declared to differ.
    found = {} if column.described.codes else respellings(counts, labels, named)
    slips = [f"'{a}' ({count(counts[a], 'row')}) as '{b}'" for a, b in sorted(found.items())]
    notes = [_merged_note(name, slips)] if found else []
    if left := look_alikes(sorted(counts.keys() - found.keys())):
        message = (
            f"In '{name}', some labels look alike, but may really differ: "
            f"{'; '.join(map(quoted, left[:4]))}. They are fitted as different levels. If they "
            "mean the same, spell them the same."
        )
        notes.append(remark("similar_labels", message, [name]))
    return replace(column, respelled=found), notes


def spelt_as_known(source: Source, column: Column, known: Collection[str]) -> Column:
    """A column of new rows, whose slips are read as the labels that the fit has."""
    unseen = [label for label in _all_labels(source, column) if label not in known]
    if not unseen:
        return replace(column, respelled={}, notes=())
    found, case_is_data = {}, _case_is_data(known)
    for alike in look_alikes([*known, *unseen]):
        fitted = [label for label in alike if label in known]
        for label in alike[len(fitted) :]:
            closest = [usual for usual in fitted if _typed_alike(usual) == _typed_alike(label)]
            if len(same := closest or fitted) == 1 and _is_slip(label, same[0], True, case_is_data):
                found[label] = same[0]
    slips = [f"'{label}' as '{usual}'" for label, usual in sorted(found.items())]
    notes = (_merged_note(column.name, slips),) if found else ()
    return replace(column, respelled=found, notes=notes)


def with_spellings(source: Source, uses: Uses, nodes: Sequence[Node]) -> tuple[Source, list[Note]]:
    """Text loses its slips. `nodes` are the formula's, whose own spellings are kept.

    Where one number is spelt in two ways, the column's labels are its cells as they were typed.
    Elsewhere they are the numbers, so that 2.0 in a file and 2 in a new row are one level.
    """
    columns = dict(source.columns)
    for name in (name for name in columns if columns[name].value_names and not uses.get(name)):
        columns[name] = replace(columns[name], value_names={})
    labelled = ((name, c) for name, c in columns.items() if uses.get(name) and c.from_text)
    exact = ((name, c) for name, c in labelled if c.kind == "number" and not c.tally.inexact)
    typed = {name: replace(column, plain=False, spelled=True) for name, column in exact}
    found = _read_labels(source, *typed.values()) if typed else []
    notes = []
    for name in (name for name, column in columns.items() if column.kind == "text"):
        columns[name], more = _respelled(source, columns[name], nodes)
        notes += more
    for name, cells in zip(typed, found, strict=True):
        if typed[name].form in TIME_FORMS:  # a level is named 09:30:00, and not by its seconds
            columns[name] = typed[name]
        alike: dict[float, list[str]] = {}
        numbers = read_cells(pa.array(spellings := sorted(cells), pa.string()), typed[name].form)
        for cell, number in zip(spellings, numbers.tolist(), strict=True):
            alike.setdefault(number, []).append(cell)
        if twins := [quoted(group) for group in alike.values() if len(group) > 1]:
            columns[name] = typed[name]
            message = (
                f"In '{name}', some labels are one number spelt in different ways: "
                f"{'; '.join(twins[:4])}. They are kept apart. If they mean the same, spell them "
                "the same."
            )
            notes.append(remark("similar_labels", message, [name]))
    return replace(source, columns=columns), notes


def _typed_alike(label: str) -> str:
    """Without what the eye hardly sees. NFKC would go further, and make 10² into 102."""
    if not label.isascii():
        label = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), label)
        label = unicodedata.normalize("NFC", label).translate(_INVISIBLE).replace("’", "'")
    return " ".join((label.rstrip(".。") or label).split())


def look_alikes(labels: Iterable[str]) -> list[list[str]]:
    """Sets that differ only in case, spacing, a full stop or Unicode form. Genotypes do differ."""
    sets: dict[str, list[str]] = {}
    for label in labels:
        sets.setdefault(_typed_alike(label).casefold(), []).append(label)
    found: dict[tuple[object, ...], list[str]] = {}
    for key, label in ((key, label) for key, alike in sets.items() if alike[1:] for label in alike):
        found.setdefault((key, *_GENOTYPE.findall(_typed_alike(label))), []).append(label)
    return [alike for alike in found.values() if len(alike) > 1]


def _has_usual_case(label: str) -> bool:
    return label in (label.lower(), label.upper(), label.capitalize(), label.title())


def _case_is_data(labels: Collection[str]) -> bool:
    """As it is in identifiers such as aB3x."""
    odd = sum(not _has_usual_case(label) for label in labels if label.isalnum())
    return len(labels) > _MANY_LABELS and odd > _ODD_SHARE * len(labels)


def _is_slip(label: str, usual: str, is_rare: bool, case_is_data: bool) -> bool:
    """A word is the same in any usual case. A code, such as Co beside CO, only if it is rare."""
    label, usual = _typed_alike(label), _typed_alike(usual)
    if label == usual or case_is_data or not _has_usual_case(label):
        return label == usual
    pairs = zip(re.findall(r"\w+", label), re.findall(r"\w+", usual), strict=False)
    is_word = any(_WORD.fullmatch(word) for word, other in pairs if word != other)
    return (is_word or is_rare) if _has_usual_case(usual) else (is_word and is_rare)


def respellings(counts: Counter[str], labels: Collection[str], named: set[str]) -> dict[str, str]:
    """The usual spelling of each slip. `counts` has the rows of the look-alikes among `labels`."""
    found, case_is_data = {}, _case_is_data(labels)
    for alike in look_alikes(counts):
        kept: list[str] = []
        # A spelling that is `named` stays, and is preferred to a commoner one.
        for label in sorted(alike, key=lambda text: (text not in named, -counts[text], text)):
            for usual in () if label in named else kept:
                fewer, more = sorted([counts[label], counts[usual]])
                if _is_slip(label, usual, more >= (3 if fewer == 1 else 10 * fewer), case_is_data):
                    found[label] = usual
                    break
            else:
                kept.append(label)
    return found
