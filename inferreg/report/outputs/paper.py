"""A table for a paper: which coefficients of which fits, under what names, with what facts."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from inferreg.formatting import quoted
from inferreg.notes import InferregError, Note, remark, suggestion
from inferreg.options import checks
from inferreg.report.outputs.exports import FORMATS, SHOWN, export
from inferreg.results.naming import Naming
from inferreg.results.output import PathLike
from inferreg.results.structure import SMOOTHS, Structure

_ERRORS = "Standard errors"
_EXTENSIONS = {".md": "markdown", ".tex": "latex", ".html": "html", ".csv": "csv", ".docx": "docx"}


@dataclass(frozen=True)
class FitColumn:
    table: pd.DataFrame
    naming: Naming | None = None
    rows: int | None = None
    weights: str | None = None
    structure: Structure = Structure()
    errors: str = ""  # their kind, if the fit has any
    r_squared: float = math.nan
    is_centred: bool = True

    def meaning_of(self, coefficient: str) -> object:
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return known.meaning if known else coefficient

    def names_of(self, coefficient: str) -> set[str]:
        """Its own, its term's, and those of the columns behind it."""
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return {coefficient, known.term, *known.columns} if known else {coefficient}


@dataclass(frozen=True)
class TableOptions:
    keep: tuple[str, ...] | None
    drop: tuple[str, ...]
    labels: Mapping[str, str] | None
    statistics: bool
    show: tuple[str, ...] | None

    @classmethod
    def checked(cls, keep: Any, drop: Any, labels: Any, statistics: Any, show: Any) -> Self:
        return cls(
            None if keep is None else checks.texts("keep", keep),
            () if drop is None else checks.texts("drop", drop),
            None if labels is None else checks.text_mapping("labels", labels),
            checks.true_or_false("statistics", statistics),
            None if show is None else checks.choices("show", show, SHOWN) if show else (),
        )

    def rank(self, names: set[str]) -> int | None:
        """Of a row with these names; None if it is not shown."""
        if not names.isdisjoint(self.drop):
            return None
        if self.keep is None:
            return 0
        return next((i for i, name in enumerate(self.keep) if name in names), None)


def _check_names(columns: Mapping[str, FitColumn], options: TableOptions) -> list[Note]:
    known = sorted({n for c in columns.values() for row in c.table.index for n in c.names_of(row)})
    for option, names in (("keep", options.keep or ()), ("drop", options.drop)):
        if unknown := [name for name in names if name not in known]:
            raise InferregError(
                f"{option} names {quoted(unknown)}, but no fit has such a coefficient, term or "
                f"column.{suggestion(unknown[0], known)}"
            )
    # Labels for a whole data set are no mistake, but one that differs only slightly may be.
    unlabelled = [name for name in known if name not in (options.labels or ())]
    strays = (n for n in options.labels or () if {n, n.partition("[")[0]}.isdisjoint(known))
    hints = {name: hint for name in strays if (hint := suggestion(name, unlabelled))}
    said = (f"labels names '{name}', which is in no row.{hint}" for name, hint in hints.items())
    return [remark("option_unused", message) for message in said]


def _row_names(column: FitColumn, labels: Mapping[str, str] | None) -> list[str]:
    names = column.table.index.tolist()
    if labels is None:
        return names
    naming = column.naming
    shown = [labels.get(name, naming.label(name) if naming else name) for name in names]
    for label in (label for label, times in Counter(shown).items() if times > 1):
        raise InferregError(f"labels gives two coefficients of one fit the name '{label}'.")
    return shown


def _facts(column: FitColumn) -> dict[str, Any]:
    if not (naming := column.naming):
        return {}
    shares, others = column.structure.labelled(naming, has_errors=bool(column.errors))
    return {
        "Response": naming.factor(naming.encoding.response),
        "Rows": column.rows,
        "R²": column.r_squared if column.is_centred else math.nan,
        "R², about zero": math.nan if column.is_centred else column.r_squared,
        **shares,
        _ERRORS: column.errors,
        **others,
        "Weights": "" if column.weights is None else naming.column(column.weights or "given"),
    }


def table_format(format: str | None, path: PathLike | None) -> str:
    """A path's extension gives the format, or must agree with it."""
    suffix = "" if path is None else Path(path).suffix.lower()
    if suffix not in ("", ".txt", *_EXTENSIONS):
        raise InferregError(f"'{path}' cannot be written. Use one of: {', '.join(_EXTENSIONS)}.")
    format = format or _EXTENSIONS.get(suffix, "markdown")
    format = checks.choice("format", format, (*FORMATS, "docx"))
    if format == "docx" and suffix != ".docx":
        raise InferregError('A table in Word needs a file, such as path="table.docx".')
    if _EXTENSIONS.get(suffix, format) != format:
        raise InferregError(f"'{path}' does not have the extension of the format '{format}'.")
    return format


def paper_table(
    columns: Mapping[str, FitColumn], format: str, options: TableOptions, level: float
) -> tuple[str | bytes, list[Note]]:
    notes = _check_names(columns, options)
    tables, ranks, shown = {}, dict[str, int](), []
    # One fit's a:b is another's b:a. Their row has the first's name, and answers to both.
    spellings, first_names = defaultdict[object, set[str]](set), dict[object, str]()
    for column in columns.values():
        for row in column.table.index:
            spellings[column.meaning_of(row)] |= column.names_of(row)
            if options.labels and row in options.labels:
                first_names.setdefault(column.meaning_of(row), options.labels[row])
    for title, column in columns.items():
        meanings = list(map(column.meaning_of, column.table.index))
        if column.naming and options.labels:
            labels = {**column.naming.labels, **options.labels}
            column = replace(column, naming=replace(column.naming, labels=labels))
        row_names = _row_names(column, options.labels)
        names = list(map(first_names.setdefault, meanings, row_names))
        names = names if len(set(names)) == len(names) else row_names
        placed = (options.rank(spellings[meaning]) for meaning in meanings)
        kept = {name: rank for name, rank in zip(names, placed, strict=True) if rank is not None}
        table = column.table.set_axis(pd.Index(names, name=column.table.index.name))
        tables[title], ranks = table.loc[sorted(kept, key=kept.__getitem__)], ranks | kept
        shown.append(column)
    if not ranks and (options.drop or options.keep is not None):
        raise InferregError("keep and drop leave no coefficient to show.")
    each = [_facts(column) for column in shown]  # the foot has only the facts that some fit has
    rows = {name: [facts.get(name, "") for facts in each] for name in max(each, key=len)}
    foot = {name: row for name, row in rows.items() if any(v != "" and v == v for v in row)}
    kinds = list(dict.fromkeys(column.errors for column in shown if column.errors))
    if not options.statistics:
        # A program may be reading the CSV, so that gets a caution rather than another row.
        needed = [SMOOTHS, *[_ERRORS] * bool(kinds[1:])] if format != "csv" else []
        foot = {name: row for name, row in foot.items() if name in needed}
        message = f"These fits have different kinds of standard errors: {'; '.join(kinds)}. "
        message += "To say so in the table, pass statistics=True."
        notes += [remark("errors_differ", message)] if kinds[1:] and not needed else []
    order = sorted(ranks, key=ranks.__getitem__)
    return export(tables, format, foot, order, options.show, level), notes
